"""From samples to a checked picture: pose the problem, solve it, add rows, and start again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wellposed.modeling.model import Model
from wellposed.modeling.solution import Solution
from wellposed.models.lme.embedding import Embedding
from wellposed.models.lme.formulation import lme_model
from wellposed.models.lme.layout import line_sketches, order_wells
from wellposed.models.lme.linear import linear_start
from wellposed.models.lme.plane import plane_sketches
from wellposed.models.lme.problem import Problem, pose, tightened, without
from wellposed.models.lme.report import Inspection, inspect, r_squared
from wellposed.models.lme.samples import Floats, LabelledSamples
from wellposed.models.lme.shaping import in_shape
from wellposed.models.lme.start import kernel_start
from wellposed.models.lme.surface import Surface, basins, box_around
from wellposed.solvers.status import Status

MAX_CENTRES = 500  # with the samples as centres, an iteration costs n cubed
_AUTO_CENTRES = 100
_STRETCHES = (1.0, 1.4, 2.0)  # each new start gives g more room
_ROUNDS = 6
_SHAPINGS = 10
_MARGIN = 1.0  # how far beyond the samples g is checked
_FOLDS = 5
_IPOPT_OPTIONS = {
    # The usual first barrier weight and multipliers outweigh the objective, and lose the start.
    "mu_init": 1e-5,
    "bound_mult_init_method": "mu-based",
    # The matrices are dense and already scaled, so MUMPS's preparations only take time.
    "mumps_permuting_scaling": 0,
    "mumps_scaling": 0,
}


@dataclass(frozen=True)
class Settings:
    """The parameters of `LME`, checked."""

    n_components: int
    centres: str
    embedding: str
    extra_minima: bool
    barriers: bool
    max_minima: int | None
    solver: str
    sigma_x: float | None
    ridge: float | None
    smoothness: float
    random_state: Any

    def __post_init__(self) -> None:
        choices: dict[str, tuple[Any, ...]] = {
            "n_components": (1, 2),
            "centres": ("auto", "samples", "grid"),
            "embedding": ("kernel", "linear"),
            "extra_minima": (False, True),
            "barriers": (False, True),
        }
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {value!r}")
        for name, kind in {"max_minima": Integral, "sigma_x": Real, "ridge": Real}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and 0 < float(value) < np.inf):
                word = "integer" if kind is Integral else "number"
                raise ValueError(f"{name} must be None or a positive {word}, not {value!r}")
        if not (isinstance(self.smoothness, Real) and 0 <= self.smoothness < np.inf):
            raise ValueError(f"smoothness must be a number from 0 up, not {self.smoothness!r}")
        if self.barriers and (self.n_components, self.embedding) != (1, "kernel"):
            raise ValueError('barriers=True needs n_components=1 and embedding="kernel"')

    def on_grid(self, samples: LabelledSamples) -> bool:
        """Whether g's kernels are centred on a grid, and not on the samples."""
        n = len(samples.f)
        if self.centres == "samples" and n > MAX_CENTRES:
            raise ValueError(
                f'centres="samples" takes at most {MAX_CENTRES} samples, not {n}; use "grid"'
            )
        if self.centres != "auto":
            return self.centres == "grid"
        plain = self.n_components == 1 and self.embedding == "kernel" and not self.barriers
        return not (plain and 12 * len(samples.minima) <= n <= _AUTO_CENTRES)


@dataclass(frozen=True)
class Posed:
    """A problem, with what its picture will be checked against.

    Attributes:
        problem: The problem.
        passes: With barriers, the heights that g's peaks must have, from left to right.
        extra_allowed: Whether g may have minima of its own.
    """

    problem: Problem
    passes: Floats | None
    extra_allowed: bool


@dataclass(frozen=True)
class Outcome:
    """A solution of a posed problem, as a picture, with its checks."""

    posed: Posed
    solution: Solution
    embedding: Embedding
    g: Surface
    found: Inspection

    def reporting(self, **fields: Any) -> Outcome:
        """Return the outcome with some fields of its report set."""
        return replace(self, found=replace(self.found, report=replace(self.found.report, **fields)))


def pass_heights(samples: LabelledSamples, passes: ArrayLike | None) -> Floats | None:
    """Check a matrix of the passes between the minima, and return it with their own heights."""
    if passes is None:
        return None
    floor, tops = samples.f[samples.minima], np.array(passes, dtype=float)
    if tops.shape != (len(floor),) * 2:
        raise ValueError(f"passes must be {len(floor)} by {len(floor)}, one row for each minimum")
    tops = np.fmin(tops, tops.T)
    np.fill_diagonal(tops, floor)
    if not np.all(tops >= floor):
        a, b = samples.minima[np.argwhere(~(tops >= floor))[0]]
        raise ValueError(f"the pass between the minima in rows {a} and {b} must be above both")
    for via in range(len(floor)):  # the lowest way from a to b may lead through other basins
        tops = np.minimum(tops, np.maximum(tops[:, [via]], tops[[via]]))
    if not np.isfinite(tops).all():
        raise ValueError("the passes do not connect all the minima")
    return tops


def prepare(
    samples: LabelledSamples, settings: Settings, passes: Floats | None, attempt: int = 0
) -> Posed:
    """Choose the start and the hyperparameters. Later attempts start elsewhere."""
    s, stretch = settings, _STRETCHES[attempt]
    grid = s.on_grid(samples) or (attempt > 0 and s.centres == "auto")
    rng = np.random.default_rng(s.random_state)
    rng = np.random.default_rng([attempt, int(rng.integers(2**32))])
    tops = None
    if s.embedding == "linear":
        start = linear_start(samples, s.n_components, rng, extra_minima=s.extra_minima)
    else:
        if s.n_components == 2:
            sketches = plane_sketches(samples, rng, stretch=stretch**0.5)
        else:
            suspects = s.extra_minima and not s.barriers and passes is None
            tree = order_wells(samples, passes, suspects=suspects)
            tops = tree.passes if s.barriers else None
            sketches = line_sketches(
                samples, tree, barriers=s.barriers, extra_minima=s.extra_minima, stretch=stretch
            )
        start = kernel_start(samples, sketches, rng, sigma_x=s.sigma_x, ridge=s.ridge)
    problem = pose(samples, start, grid=grid, barriers=s.barriers, smoothness=s.smoothness)
    return Posed(_shaped(problem, extra_allowed=s.extra_minima), tops, s.extra_minima)


def _shaped(problem: Problem, *, extra_allowed: bool) -> Problem:
    """Make the start of g feasible, adding rows while it has extra minima and they are cheap."""
    Z, sketched = problem.P @ problem.w, problem.alpha
    extent, stars = (
        box_around(Z, _MARGIN),
        Z[problem.samples.minima],
    )
    for left in reversed(range(_SHAPINGS)):
        problem = replace(problem, alpha=in_shape(problem, problem.w, sketched))
        if extra_allowed or not left:
            break
        lows, basin = basins(problem.picture(problem.w, problem.alpha)[1], extent, stars)
        extra = np.delete(lows, basin[basin >= 0], axis=0)
        if not len(extra):
            break
        problem = without(problem, extra)
    return problem


def read_off(posed: Posed, solution: Solution) -> Outcome:
    """Turn a solution into a picture, and check it."""
    p = posed.problem
    w = np.reshape(solution["w"], p.w.shape)
    embedding, g = p.picture(w, np.ravel(solution["alpha"]))
    found = inspect(
        p.samples,
        embedding(p.samples.X),
        g,
        margin=_MARGIN,
        extra_allowed=posed.extra_allowed,
        passes=posed.passes,
    )
    status = solution.status.name.lower().replace("_", " ")
    return Outcome(posed, solution, embedding, g, found).reporting(status=status)


def run_solver(model: Model, solver: str, start: dict[str, Any] | None = None) -> Solution:
    """Solve an LME model from its start, which is already close to an answer."""
    options = _IPOPT_OPTIONS if solver in ("ipopt", "cyipopt", "casadi-ipopt") else None
    return model.solve(solver, start=start, tol=1e-6, max_iter=200, options=options)


def solve(posed: Posed, solver: str, rounds: int = _ROUNDS) -> Outcome:
    """Solve, add rows against what the checks find, and solve again from there."""
    outcome = read_off(posed, run_solver(lme_model(posed.problem), solver))
    for _ in range(rounds - 1):
        if outcome.found.report.passed or outcome.solution.status is not Status.CONVERGED:
            break
        problem = tightened(posed.problem, outcome.found, extra_allowed=posed.extra_allowed)
        if problem is None:
            break
        posed = replace(posed, problem=problem)
        w = outcome.solution["w"]
        alpha = in_shape(problem, w, outcome.solution["alpha"])
        start = {"w": w, "alpha": alpha, "z": problem.P[problem.tracked] @ w}
        outcome = read_off(posed, run_solver(lme_model(problem), solver, start))
    return outcome


def best_outcome(samples: LabelledSamples, settings: Settings, passes: Floats | None) -> Outcome:
    """Return the first outcome that converges and passes its checks, or else the least bad."""
    outcomes: list[Outcome] = []
    for attempt in range(len(_STRETCHES)):
        outcomes.append(solve(prepare(samples, settings, passes, attempt), settings.solver))
        if not any(_faults(outcomes[-1])):
            break
    return min(outcomes, key=_faults).reporting(attempts=len(outcomes))


def _faults(outcome: Outcome) -> tuple[int, ...]:
    report = outcome.found.report
    return (
        report.minima - report.minima_kept,
        len(report.problems),
        0 if outcome.posed.extra_allowed else report.extra_minima,
        report.neighbours_strayed,
        outcome.solution.status is not Status.CONVERGED,
    )


def cross_validate(
    samples: LabelledSamples, settings: Settings, passes: Floats | None
) -> tuple[float | None, str]:
    """Return R² on samples left out of whole new fits, and which samples those were.

    Neighbours crowd around the minima, where the picture is pinned, and would flatter it. So the
    samples that are scored are the others, if there are enough of them.
    """
    twin = np.unique(samples.X, axis=0, return_inverse=True)[1].ravel()  # copies share a fold
    free = np.flatnonzero(~np.isin(twin, twin[samples.minima]))
    far = np.intersect1d(free, samples.others)
    scored = far if len(np.unique(twin[far])) >= 10 else free
    if len(np.unique(twin[scored])) < 10 or np.ptp(samples.f[scored]) == 0:
        return None, "too few samples to hold any out"
    groups = np.random.default_rng(settings.random_state).permutation(np.unique(twin[scored]))
    settings = replace(settings, centres="grid")
    rows, predicted = np.empty(0, dtype=np.intp), np.empty(0)
    for fold in np.array_split(groups, _FOLDS):
        out = np.isin(twin, fold)
        rest = samples.take(np.flatnonzero(~out))
        if np.ptp(rest.f) == 0:
            return None, "too few samples to hold any out"
        outcome = solve(prepare(rest, settings, passes), settings.solver, rounds=1)
        rows = np.append(rows, np.flatnonzero(out))
        predicted = np.append(predicted, outcome.g(outcome.embedding(samples.X[out])))
        if len(rows) >= 200 and np.ptp(samples.f[rows]):
            break
    which = "samples outside the neighbourhoods" if scored is far else "samples"
    return r_squared(samples.f[rows], predicted), f"cross-validated on {len(rows):,} {which}"
