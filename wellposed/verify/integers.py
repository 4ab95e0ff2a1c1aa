"""A problem with integer variables, seen from one point: what is whole, and what remains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Mask
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.tolerances import WHOLE

# Neighbours are tried while their number times the Jacobian's nonzeros stays below this.
_EFFORT, _MOST = 20_000_000, 2000


def fractions(problem: Problem, x: Floats) -> Floats:
    """How far each integer variable is from a whole number; 0 for the others."""
    return np.where(problem.discrete, np.abs(x - np.round(x)), 0)


def fractional(problem: Problem, x: Floats) -> Mask:
    """The integer variables that are not whole."""
    return np.asarray(~(fractions(problem, x) <= WHOLE))


def rounded(problem: Problem, x: Floats) -> Floats:
    return np.where(problem.discrete, np.round(x) + 0.0, x)


def relaxed(problem: Problem) -> Problem:
    return replace(problem, integer=None)


@np.errstate(all="ignore")
def violated(problem: Problem, x: Floats, tolerance: float) -> Mask:
    """The rows and bounds that x violates.

    The usual tolerance is what a slight move of the variables repairs. An integer makes no slight
    move, so a big M beside it must not excuse a violation: its share counts as 1 at the most.
    """
    at, whole = Point(problem, x), problem.integer
    usual = ~(infeasibility(at, tolerance) <= tolerance)
    if whole is None:
        return usual
    fixed_share = at.change(np.where(whole, at.size, 0))
    allowed = tolerance * (at.change(np.where(whole, 0, at.magnitude)) + np.minimum(fixed_share, 1))
    return np.asarray(usual | (fixed_share > 0) & (at.excess > allowed))


def is_feasible(problem: Problem, x: Floats, tolerance: float) -> bool:
    """Whether x is whole where it must be, satisfies every row, and has an objective."""
    if fractional(problem, x).any() or not np.isfinite(problem.objective(x := rounded(problem, x))):
        return False
    return not violated(problem, x, tolerance).any()


def fixed(problem: Problem, x: Floats, tolerance: float) -> Problem:
    """The continuous problem that remains with the integers at their nearest whole numbers.

    A row of integers alone is then a fact and no constraint, so it is freed if it holds. An
    integer outside its bounds keeps them.
    """
    if not (whole := problem.discrete).any():
        return problem
    x = rounded(problem, x)
    whole = whole & (problem.lower <= x) & (x <= problem.upper)
    lower, upper = np.where(whole, x, problem.lower), np.where(whole, x, problem.upper)
    rows, columns = problem.functions.jacobian_pattern
    moves = np.bincount(rows, (lower < upper)[columns], problem.m) > 0
    idle = ~moves & ~violated(problem, x, tolerance)[: problem.m]
    return replace(
        problem,
        x0=x,
        lower=lower,
        upper=upper,
        row_lower=np.where(idle, -np.inf, problem.row_lower),
        row_upper=np.where(idle, np.inf, problem.row_upper),
        multipliers=None,
        integer=None,
    )


@np.errstate(all="ignore")
def leaning(problem: Problem, x: Floats, tolerance: float) -> dict[int, float]:
    """For the rows that fail once x is rounded, the integer that weighs most and a step that helps.

    The one that weighs most of all comes first.
    """
    at, (rows, columns) = Point(problem, rounded(problem, x)), problem.functions.jacobian_pattern
    slopes = problem.functions.evaluator.jacobian.evaluate(at.x, problem.p)
    broken = np.flatnonzero(violated(problem, at.x, tolerance)[rows] & problem.discrete[columns])
    broken = broken[np.argsort(-np.abs(slopes[broken]) / at.violation[rows[broken]])]
    first = broken[np.sort(np.unique(rows[broken], return_index=True)[1])]
    steps = -np.sign(slopes[first]) * at.room()[0][rows[first]]
    return dict(zip(columns[first].tolist(), steps.tolist(), strict=True))


class Neighbour(NamedTuple):
    """A feasible point that differs in one integer variable."""

    entry: int
    value: float
    objective: float


@np.errstate(all="ignore")
def better_neighbour(problem: Problem, x: Floats, below: float) -> Neighbour | None:
    """A point one step from x in one integer, with an objective below some value, if we find one.

    It must violate no row more than x does. The steepest steps are tried first.
    """
    at, which = Point(problem, x), np.flatnonzero(problem.discrete)
    indices, steps = np.tile(which, 2), np.repeat([1.0, -1.0], len(which))
    values = x[indices] + steps
    inside = (problem.lower[indices] <= values) & (values <= problem.upper[indices])
    order = np.argsort(np.where(inside, np.nan_to_num(at.gradient[indices] * steps), np.inf))
    work = len(problem.functions.jacobian_pattern[0]) + problem.n
    for k in order[: min(inside.sum(), _MOST, _EFFORT // work)].tolist():
        checkpoint()
        other = x.copy()
        other[indices[k]] = values[k]
        objective = problem.objective(other)
        if -np.inf < objective < below and (problem.violation(other) <= at.violation).all():
            return Neighbour(int(indices[k]), float(values[k]), objective)
    return None
