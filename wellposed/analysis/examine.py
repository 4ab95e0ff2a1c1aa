"""From a point to a verdict.

`LOCAL_OPTIMUM` needs a sufficient condition at the KKT point beside it, and `NOT_OPTIMUM` needs a
feasible point that really is better. Anything short of those is `UNDECIDED`.
"""

from dataclasses import replace

import numpy as np

from wellposed.analysis.finding import Finding, Reason
from wellposed.analysis.local import Linear
from wellposed.analysis.multipliers import estimate
from wellposed.analysis.polish import beginnings, polish
from wellposed.analysis.second_order import SecondOrder
from wellposed.expressions.bridge import Array
from wellposed.modeling.solution import Solution
from wellposed.solvers.form import Problem


def examine_solution(solution: Solution, tolerance: float | None = None) -> Finding:
    """Examine where a solver stopped, by default at the tolerance that decided its status."""
    outcome = solution._outcome
    y = np.concatenate([outcome.y, outcome.z])
    return examine(solution._problem, outcome.x, y, tolerance or outcome.tolerance)


def examine(problem: Problem, x: Array, y: Array | None, tolerance: float) -> Finding:
    """Judge x. Multipliers are estimated if there are none, or if estimates do better."""
    with np.errstate(all="ignore"):
        at = Linear(problem, x)
        first = _first_order(at, y, tolerance)
        if at.primal > tolerance:
            return replace(first, reason=Reason.VIOLATED)
        if not at.finite:
            return replace(first, reason=Reason.NOT_A_NUMBER)
        stationary = first.residuals.within(tolerance)
        # Under steep curvature, the last digits of x alone leave a large gradient.
        digits = np.zeros(problem.n)
        if not stationary:
            digits = np.nan_to_num(abs(problem.hessian(x, first.y[: problem.m])) @ np.abs(x))
            stationary = at.residuals(first.y, 1e-6 * digits).within(tolerance)
            if stationary:
                first = replace(first, residuals=at.residuals(first.y, 1e-6 * digits))
        if stationary or at.residuals(first.y, digits).within(tolerance):
            found = _best_attempt(first, tolerance)
            if stationary:
                return found
            gap = np.abs(found.whereabouts[0] - x)
            if found.settled and (gap <= tolerance * np.abs(x) + 1e-12).all():
                return replace(found, residuals=at.residuals(first.y, digits))
        return replace(first, direction=_downhill(at, tolerance))


def _first_order(at: Linear, given: Array | None, tolerance: float) -> Finding:
    found = []
    if given is not None and np.isfinite(given).all():
        y = at.signed(given)
        found.append(Finding(Reason.SLOPE, at, y, at.residuals(y), False))
    if not found or not (found[0].residuals.within(tolerance) or at.primal > tolerance):
        y = estimate(at, tolerance) if at.finite else np.zeros(len(at.values))
        found.append(Finding(Reason.SLOPE, at, y, at.residuals(y), True))
    return min(found, key=lambda one: max(one.residuals.dual, one.residuals.complementarity))


def _downhill(at: Linear, tolerance: float) -> Array | None:
    """Steepest descent, projected onto the directions that the active rows allow."""
    direction = -at.stationarity(estimate(at, tolerance**2 / 100))
    return direction if at.gradient @ direction < 0 else None


def _best_attempt(first: Finding, tolerance: float) -> Finding:
    reach, attempts = tolerance**0.5, []
    for at, y, side in beginnings(first.at, first.y, tolerance):
        if (local := polish(at, y, side, 30 * reach)) is not None:
            attempts.append(SecondOrder(first, local, reach).finding())
            if attempts[-1].settled:
                return attempts[-1]
    return attempts[0] if attempts else replace(first, reason=Reason.NOT_A_NUMBER)
