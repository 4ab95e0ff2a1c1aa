"""The verdict on a model with black boxes, from a quadratic fit of each and its error."""

from dataclasses import replace

import numpy as np

from wellposed._types import Floats
from wellposed.nlp.differences import Quadratic, WithBoxes, surrogate
from wellposed.nlp.point import Point, positive
from wellposed.nlp.problem import Problem
from wellposed.nlp.sizes import size_at
from wellposed.nlp.tolerances import CLEAR, DOUBT, TOLERANCE, reach
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.optimality import examine
from wellposed.verify.verdict import Verdict

_STRICT = Reason.VERTEX, Reason.CURVED, Reason.CURVED_ON_CONE


def allowance(fit: Quadratic, size: Floats, tolerance: float) -> float:
    """The tolerance, raised to the share of their change by which the fit's slopes may be off."""
    lengths = size[fit.columns] / fit.steps
    change = np.abs(fit.first) @ lengths + np.abs(fit.second) @ lengths @ lengths
    error = DOUBT * fit.noise * lengths.max(initial=0) / positive(change) * (change > 0)
    return float(np.clip(np.nan_to_num(error).max(), tolerance, max(tolerance, reach(TOLERANCE))))


@np.errstate(all="ignore")
def examine_boxes(
    problem: Problem, own: WithBoxes, x: Floats, y: Floats | None, tolerance: float
) -> Finding:
    """A verdict must stand when the fit's error is turned against it."""
    found = _examine(problem, own, own.boxes.quadratic(x, problem.p), x, y, tolerance)
    if found.verdict is not Verdict.UNDECIDED:
        return found
    return _examine(problem, own, own.boxes.quadratic(x, problem.p, fine=True), x, y, tolerance)


def _examine(
    problem: Problem, own: WithBoxes, fit: Quadratic, x: Floats, y: Floats | None, tolerance: float
) -> Finding:
    size = size_at(problem, x)
    tolerance = allowance(fit, size, tolerance)
    found = replace(
        examine(surrogate(problem, fit), x, y, tolerance), convex="", differences=tolerance
    )
    if found.verdict is Verdict.INFEASIBLE:  # A search for a conflict goes far beyond the fit.
        return replace(found, at=Point(problem, x))
    if found.verdict is Verdict.UNDECIDED:
        return replace(found, direction=None)
    noisy = replace(found, reason=Reason.NOISE, isolated=False, direction=None)
    weights = own.weights(x, problem.p, 1.0, found.y[: problem.m])
    lengths, error = size[fit.columns] / fit.steps, DOUBT * np.abs(weights) * fit.noise
    # How much the objective may change in a move of the sizes, through the error of the slopes.
    unseen = error.sum() * lengths.max(initial=0)
    if found.reason is Reason.SLOPE:
        work = np.abs(found.at.stationarity(found.y)) @ size + found.at.gaps(found.y).sum()
        return found if work > CLEAR * unseen else noisy
    if not np.isfinite(fit.doubt).all():
        return noisy if found.reason is not Reason.VERTEX else _if_pressed(found, noisy, unseen)
    # The curvature must also keep the optimum within reach, whatever the error of the slopes.
    drift = DOUBT * fit.noise[:, None] * np.sqrt(len(lengths)) / (reach(tolerance) * lengths)
    against = np.sign(weights) * (1 if found.verdict is Verdict.NOT_OPTIMUM else -1)
    # It must last as far as the KKT point, which that of t³ beside 0 does not.
    doubt = fit.doubt + DOUBT * fit.cubic * np.abs(fit.way(found.whereabouts[0])).max(initial=0)
    shifts = against[:, None] * (doubt[:, None] + drift) * own.boxes.uses
    worst = examine(surrogate(problem, fit.bent(x, shifts)), x, found.y, tolerance)
    if found.verdict is Verdict.NOT_OPTIMUM:
        return found if worst.verdict is found.verdict else noisy
    return (
        _if_pressed(found, noisy, unseen)
        if worst.reason in _STRICT and found.reason in _STRICT
        else noisy
    )


def _if_pressed(found: Finding, noisy: Finding, unseen: float) -> Finding:
    """The finding, unless an inequality that it leans on may pull the other way."""
    assert found.local is not None and found.weak is not None
    strong = found.local.held & ~found.weak & ~found.at.equal
    return found if (np.abs(found.local.y * found.at.steepness)[strong] > unseen).all() else noisy
