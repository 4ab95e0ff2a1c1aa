"""From samples to a checked picture: pose the problem, solve it, add rows, and start again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wellposed._types import Floats
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.models.lme.classifier import left_out
from wellposed.models.lme.formulation import Formulation, pose, tightened
from wellposed.models.lme.linear import linear_start
from wellposed.models.lme.report import MARGIN, Drawing, agreement, in_words, inspect, r_squared
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.shape import in_shape, lme_model
from wellposed.models.lme.smooth import smooth_start
from wellposed.models.lme.start import trial_rows
from wellposed.models.lme.surface import basins, box_around
from wellposed.models.lme.wells import BasinMap, basin_start
from wellposed.nlp.status import Status

_STRETCHES = (1.0, 1.5)  # a second start gives g more room
_ROUNDS = 3  # solves from one start, each with rows against what the last one got wrong
_SHAPINGS = 10
_SCORED = 200  # samples, after which cross-validation stops
_FITTED = 6000  # the most samples in the objective of a basin map, which has some 300 weights
_IPOPT_OPTIONS = {
    # The usual first barrier weight and multipliers outweigh the objective, and lose the start.
    "mu_init": 1e-5,
    "bound_mult_init_method": "mu-based",
    "slack_bound_push": 1e-8,
    "tol": 1e-10,  # Ipopt's is absolute, and the objective is a small error
    "mumps_scaling": 0,  # the rows are of like size already
}

Watch = Callable[[object], None] | None
_STARTS = {"basins": basin_start, "kernel": smooth_start, "linear": linear_start}


def _faults(found: Drawing, solution: Solution, s: Settings) -> tuple[int, ...]:
    """Return what is wrong, the gravest first."""
    report, unsolved = found.report, solution.status is not Status.CONVERGED
    lost, extra = report.minima - report.minima_kept, 0 if s.extra_minima else report.extra_minima
    return lost, len(report.problems), extra, report.neighbours_strayed, unsolved


def prepare(samples: LabelledSamples, s: Settings, attempt: int = 0) -> Formulation:
    """Choose the start and the hyperparameters. A later attempt starts elsewhere."""
    stretch, rng = _STRETCHES[attempt], np.random.default_rng(s.random_state)
    rng = np.random.default_rng([attempt, int(rng.integers(2**32))])
    samples = replace(samples, f=samples.clipped(samples.f))
    grid = s.on_grid(samples) or (attempt > 0 and s.centres == "auto")
    if s.map == "basins" and len(samples.f) > _FITTED:
        samples = samples.take(np.append(trial_rows(samples, rng, _FITTED), samples.f.argmax()))
    start = _STARTS[s.map](samples, s, rng, stretch)
    p = pose(samples, s, start, grid=grid)
    sketched, extent = p.alpha, box_around(start.Z, MARGIN)
    for _ in range(_SHAPINGS):
        p = replace(p, alpha=in_shape(p, start.w, sketched))
        lows, basin = basins(p.surface(start.w, p.alpha), extent, start.Z[samples.minima])
        if s.extra_minima or not len(extra := np.delete(lows, basin[basin >= 0], axis=0)):
            break
        p = replace(p, layout=p.layout.against(extra))
    return p


def read_off(samples: LabelledSamples, p: Formulation, solution: Solution) -> Drawing:
    """Turn a solution into a picture, and check it on all the samples."""
    (embedding, g), start = p.picture(solution), p.start
    found = inspect(
        samples,
        embedding,
        g,
        extra_allowed=p.settings.extra_minima,
        passes=p.passes if p.settings.at_passes else None,
        cover=p.layout.box if embedding.wells else None,
    )
    first = r_squared(p.samples.f, p.surface(start.w, p.alpha)(start.Z))
    return found.reporting(status=in_words(solution.status), start_r2=first)


def with_agreement(found: Drawing) -> Drawing:
    """Cross-validate a basin map's agreement, since its classifier has seen the labels."""
    if not isinstance(found.map, BasinMap):
        return found
    kept = found.drawn == found.map.classifier(found.samples.X)
    right, tried = left_out(found.samples)
    some = found.samples.take(np.flatnonzero(tried))
    return found.reporting(**agreement(some, (kept & right)[tried], "cross-validated on"))


def run_solver(
    model: Model, solver: str, start: dict[str, Floats] | None = None, watch: Watch = None
) -> Solution:
    """Solve an LME model from its start, at which every row already holds."""
    options = _IPOPT_OPTIONS if solver in ("ipopt", "cyipopt", "casadi-ipopt") else None
    return model.solve(solver, start=start, tol=1e-7, max_iter=200, options=options, callback=watch)


def best_picture(
    samples: LabelledSamples, s: Settings, watch: Watch = None
) -> tuple[Formulation, Solution, Drawing]:
    """Return the first picture that converges and passes its checks, or else the least bad."""
    tried = []
    for attempt in range(len(_STRETCHES)):
        p, start = prepare(samples, s, attempt), None
        for _ in range(_ROUNDS):
            solution = run_solver(lme_model(p), s.solver, start, watch)
            tried.append((p, solution, found := read_off(samples, p, solution)))
            if not any(_faults(found, solution, s)):
                return p, solution, found.reporting(attempts=attempt + 1)
            if (tighter := tightened(p, found)) is None:
                break
            p, w = tighter, np.reshape(solution["w"], p.start.w.shape)
            start = {"w": w, "alpha": in_shape(p, w, solution["alpha"])}
            start["z"] = p.start.rays(p.start.P @ w)[p.tracked]
    p, solution, found = min(tried, key=lambda each: _faults(each[2], each[1], s))
    return p, solution, found.reporting(attempts=len(_STRETCHES))


def cross_validate(samples: LabelledSamples, s: Settings, watch: Watch) -> tuple[float | None, str]:
    """Return R² on samples left out of whole new fits, and which samples those were.

    Neighbours crowd around the minima, where the picture is pinned, and would flatter it. So the
    samples that are scored are the others, if there are enough of them.
    """
    folds, which = samples.folds(s.random_state), "samples"
    if len(np.unique(samples.X[samples.others], axis=0)) >= 10:
        folds[:, samples.neighbours], which = False, "samples away from the minima"
    s, f, predicted = replace(s, centres="grid", embedding=s.map), np.empty(0), np.empty(0)
    enough = len(np.unique(samples.X[folds.any(axis=0)], axis=0)) >= 10
    for out in filter(np.any, folds) if enough else ():
        rest = samples.take(np.flatnonzero(~out))
        if np.ptp(rest.f) == 0 or (len(f) >= _SCORED and np.ptp(f)):
            break
        p = prepare(rest, s)
        embedding, g = p.picture(run_solver(lme_model(p), s.solver, watch=watch))
        f = np.append(f, samples.clipped(samples.f[out]))
        predicted = np.append(predicted, g(embedding(samples.X[out])))
    if not len(f) or np.ptp(f) == 0:
        return None, "too few samples to hold any out"
    return r_squared(f, predicted), f"cross-validated on {len(f):,} {which}"
