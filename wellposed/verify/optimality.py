"""From a point to a verdict.

`LOCAL_OPTIMUM` needs a sufficient condition at the KKT point beside it, and `NOT_OPTIMUM` needs a
feasible point that really is better. Anything short of those is `UNDECIDED`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wellposed._types import Floats
from wellposed.kkt import multipliers
from wellposed.kkt.degenerate_multipliers import reweighed
from wellposed.kkt.polish import likely_active, polish, surely_active
from wellposed.kkt.quadratic_model import QuadraticModel, is_qp
from wellposed.nlp import sizes
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import Balance, infeasibility
from wellposed.nlp.tolerances import CLEAR, EXACT, PROBE, WIDE, reach, shortfall
from wellposed.verify import integers
from wellposed.verify.dual_bound import margin
from wellposed.verify.farkas import obstruction
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.first_order import Judgement
from wellposed.verify.second_order import SecondOrder
from wellposed.verify.verdict import Verdict

_REGAINED = 1000  # Past this many rows, the few rounds of a large polish cannot find them again.
_REWEIGHINGS = 6  # Each adds one direction that the multipliers must serve.


@np.errstate(all="ignore")
def examine(
    problem: Problem,
    x: Floats,
    y: Floats | None,
    tolerance: float,
    checked: Judgement | None = None,
) -> Finding:
    """Judge x. Multipliers are estimated if there are none, or if estimates do better.

    If a status has been `checked` at x and y, that work is not done again.
    """
    if problem.discrete.any():
        return _with_integers(problem, x, y, tolerance)
    at = checked.at if checked else Point(problem, x)
    outside = infeasibility(at, tolerance)
    violated = outside > tolerance
    balance, estimated = (
        (checked.balance, False)
        if checked
        else multipliers.best(at, y, tolerance, search=not violated.any())
    )
    residuals = balance.residuals(float(outside.max()))
    found = Finding(Reason.SLOPE, at, balance.y, residuals, estimated, violated)
    if violated.any():
        return replace(found, reason=Reason.VIOLATED)
    if not at.finite:
        return replace(found, reason=Reason.NOT_A_NUMBER)
    if residuals.within(tolerance):
        found = _second_order(found, balance, checked.begun if checked else None)
    near = found.near
    side = obstruction(at, None if near is None else at.moved(near.step))
    if side is not None:
        violated = (at.excess > 0) & (side != 0)
        violated = violated if violated.any() else at.excess > 0
        return Finding(Reason.IRREPARABLE, at, balance.y, residuals, estimated, violated)
    exact = near is not None and found.exact and near.local.error <= EXACT
    if near is not None and exact and near.gain * shortfall(tolerance) > reach(tolerance):
        # A violation that is small beside its row's terms can still buy much of the objective.
        bought = np.maximum(near.local.y * at.room()[0], 0) * at.excess
        if bought.sum() > near.improvement / 2:
            violated = bought > bought.max() / CLEAR
            return Finding(Reason.VIOLATED, at, balance.y, residuals, estimated, violated)
    if found.reason is Reason.SLOPE:
        return replace(found, direction=_downhill(at))
    return _in_its_well(found, tolerance) if found.verdict is Verdict.UNDECIDED else found


def _in_its_well(found: Finding, tolerance: float) -> Finding:
    """Judge again between bounds, where a variable's offset dwarfs the well that it lies in.

    Our probes are shares of a variable's size, and step over a resonance of 30 kHz at 5 GHz.
    """
    if found.local is None or is_qp(problem := found.at.problem):
        return found
    x, depth = found.at.x, abs(problem.objective(sizes.origin(problem)) - found.at.objective)
    width = CLEAR * np.sqrt(
        max(depth, problem.magnitude(found.at.objective)) / np.abs(found.local.H.diagonal())
    )
    narrow = (width < WIDE**2 * found.at.magnitude) & (width > PROBE**1.5 * np.abs(x))
    if not (narrow := narrow & (problem.lower < problem.upper)).any():
        return found
    lower, upper = np.where(narrow, x + np.outer([-1, 1], width), [[-np.inf], [np.inf]])
    boxed = replace(
        problem, lower=np.maximum(lower, problem.lower), upper=np.minimum(upper, problem.upper)
    )
    again = examine(boxed, x, found.y, tolerance)
    inside = again.local is not None and (np.abs(again.local.at.x - x) < width / 2)[narrow].all()
    # Within the box, a flat direction cannot be followed far enough to tell a saddle.
    curved = again.reason in (Reason.VERTEX, Reason.CURVED, Reason.CURVED_ON_CONE)
    return replace(again, convex="") if inside and curved else found


def _with_integers(problem: Problem, x: Floats, y: Floats | None, tolerance: float) -> Finding:
    """Check the whole numbers, fix them, and judge what remains. Its convexity proves no more."""
    if (fractional := integers.fractional(problem, x)).any():
        found = replace(examine(integers.relaxed(problem), x, y, tolerance), convex="")
        if found.violated.any() or not np.isfinite(x).all():
            return found
        primal = float(integers.fractions(problem, x).max())
        residuals, rows = replace(found.residuals, primal=primal), np.zeros(problem.m, bool)
        violated = np.append(rows, fractional)
        return Finding(Reason.FRACTIONAL, found.at, found.y, residuals, True, violated)
    rest = integers.fixed(problem, x, tolerance)
    found = replace(examine(rest, rest.x0, y, tolerance), convex="")
    if (violated := integers.violated(problem, rest.x0, tolerance) | found.violated).any():
        return Finding(Reason.VIOLATED, found.at, found.y, found.residuals, True, violated)
    if not np.isfinite(value := found.at.objective):
        return found
    if better := integers.better_neighbour(
        problem, rest.x0, value - margin(value, problem.constant)
    ):
        return replace(found, reason=Reason.NEIGHBOUR, neighbour=better)
    if (rest.lower == rest.upper).all():
        return replace(found, reason=Reason.RIGID, direction=None)
    return found


def _downhill(at: Point) -> Floats | None:
    """Steepest descent, projected onto the directions that the active rows allow."""
    direction = multipliers.descent(at, EXACT**2)
    return direction if at.gradient @ direction < 0 else None


def _beginnings(balance: Balance) -> Iterator[Floats]:
    """Active sets to polish from, the likeliest first."""
    yield (likely := likely_active(balance))
    if 0 < np.count_nonzero((sure := surely_active(balance.at, likely)) != likely) <= _REGAINED:
        yield sure


def _short_of_bounds(at: Point, side: Floats) -> Point:
    """The point with its held bounds moved up to it, since x log x has no slope at 0 itself.

    If one still pushes there, the optimum lies in the sliver that was cut off.
    """
    problem, held = at.problem, side[at.problem.m :]
    lower, upper = np.where(held < 0, at.x, problem.lower), np.where(held > 0, at.x, problem.upper)
    moved = Point(replace(problem, lower=lower, upper=upper), at.x)
    moved.size = at.size
    return moved


def _second_order(first: Finding, balance: Balance, begun: QuadraticModel | None) -> Finding:
    tolerance, attempts = balance.tolerance, []
    for side in _beginnings(balance):
        try:
            y, radius = np.where(side != 0, first.y, 0), CLEAR * reach(tolerance)
            local, begun = polish(begun or QuadraticModel(first.at, y, side), radius), None
            local = local or polish(
                QuadraticModel(_short_of_bounds(first.at, side), y, side), radius
            )
            if local is not None:
                tests = SecondOrder(first, local, tolerance)
                attempts.append(_with_any_multipliers(tests))
                if attempts[-1].reason is Reason.FAR and tests.is_the_only_optimum:
                    break
        except np.linalg.LinAlgError:
            attempts.append(replace(first, reason=Reason.ILL_CONDITIONED))
        if attempts and attempts[-1].settled:
            return attempts[-1]
    return attempts[0] if attempts else replace(first, reason=Reason.NOT_A_NUMBER)


def _with_any_multipliers(tests: SecondOrder) -> Finding:
    found, failed = tests.finding(), []
    if found.settled or found.direction is not None or not tests.may_be_reweighed:
        return found
    for _ in range(_REWEIGHINGS):
        if tests.least.direction is not None:
            failed.append(tests.least.direction * tests.relaxed.scales[2])
        if (y := reweighed(tests.local, tests.side, failed)) is None:
            break
        side = np.where(tests.at.equal | (y != 0), tests.side, 0)
        tests = SecondOrder(tests.first, QuadraticModel(tests.at, y, side), tests.tolerance)
        if (other := tests.finding()).verdict.name == "LOCAL_OPTIMUM":
            return other
        if not tests.least.value < 0:
            break
    return found
