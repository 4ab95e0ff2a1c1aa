"""From samples to a checked picture: pose the problem, solve it, add rows, and start again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wellposed.modeling.model import Model
from wellposed.modeling.solution import Solution
from wellposed.models.lme.embedding import Embedding
from wellposed.models.lme.formulation import lme_model
from wellposed.models.lme.layout import line_sketches, order_wells
from wellposed.models.lme.linear import linear_start
from wellposed.models.lme.plane import plane_sketches
from wellposed.models.lme.problem import Problem, pose, tightened, without
from wellposed.models.lme.report import Inspection, in_words, inspect
from wellposed.models.lme.samples import Floats, LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.shaping import in_shape
from wellposed.models.lme.start import kernel_start
from wellposed.models.lme.surface import Surface, basins, box_around
from wellposed.solvers.status import Status

_STRETCHES = (1.0, 1.4, 2.0)  # each new start gives g more room
_ROUNDS = 6
_SHAPINGS = 10
_MARGIN = 1.0  # how far beyond the samples g is checked
_IPOPT_OPTIONS = {
    # The usual first barrier weight and multipliers outweigh the objective, and lose the start.
    "mu_init": 1e-5,
    "bound_mult_init_method": "mu-based",
    "slack_bound_push": 1e-8,
    "mumps_scaling": 0,  # the rows are of like size already
}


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
    # Gaps between the samples can leave a g that is centred on them unable to take its shape.
    for on_grid in (False, True) if s.centres == "auto" and not grid else (grid,):
        problem = pose(samples, start, grid=on_grid, barriers=s.barriers, smoothness=s.smoothness)
        problem, clean = _shaped(problem, extra_allowed=s.extra_minima)
        if clean:
            break
    return Posed(problem, tops, s.extra_minima)


def _shaped(problem: Problem, *, extra_allowed: bool) -> tuple[Problem, bool]:
    """Make the start of g feasible, add rows against its extra minima, and say if none is left."""
    Z, sketched = problem.P @ problem.w, problem.alpha
    extent, stars = (
        box_around(Z, _MARGIN),
        Z[problem.samples.minima],
    )
    for left in reversed(range(_SHAPINGS)):
        problem = replace(problem, alpha=in_shape(problem, problem.w, sketched))
        lows, basin = basins(problem.picture(problem.w, problem.alpha)[1], extent, stars)
        extra = np.delete(lows, basin[basin >= 0], axis=0)
        if (clean := extra_allowed or not len(extra)) or not left:
            break
        problem = without(problem, extra)
    return problem, clean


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
    status = in_words(solution.status)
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
