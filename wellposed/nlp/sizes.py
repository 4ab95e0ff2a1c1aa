"""How large a variable is, by its start, its bounds, its coefficients and its value."""

import operator
from weakref import WeakKeyDictionary

import numpy as np

from wellposed._types import Floats
from wellposed.nlp.equilibration import linear_units
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import CLEAR, NO_BOUND, ROUNDING

_kept: WeakKeyDictionary[object, tuple[Floats, ...]] = WeakKeyDictionary()


def _declared_size(start: Floats, lower: Floats, upper: Floats) -> Floats:
    """The size of the start or, if that is zero, of the nearer bound; 0 where neither tells."""
    sides = np.abs([lower, upper])
    bound = np.where(sides > 0, sides, np.inf).min(axis=0)
    # A start such as sin(pi), among others of ordinary size, stands for zero.
    given = np.abs(start) > ROUNDING * min(np.abs(start).max(initial=0), 1)
    return np.where(given, np.abs(start), np.where(bound < NO_BOUND, bound, 0))


def assumed(problem: Problem) -> np.ndarray:
    """The variables whose declaration tells nothing of their size, which is then taken to be 1."""
    return _typical(problem) == 0


def origin(problem: Problem) -> Floats:
    """The declared start, which stays the same wherever a solve begins."""
    return problem.x0 if problem.origin is None else problem.origin


def _typical(problem: Problem) -> Floats:
    given = origin(problem), problem.lower, problem.upper
    if problem.origin is None:
        return _declared_size(*given)
    # A declaration hands the same arrays to each of its solves, and never changes them.
    kept = _kept.get(problem.functions)
    if kept is None or not all(map(operator.is_, given, kept)):
        kept = _kept[problem.functions] = (*given, _declared_size(*given))
    return kept[-1]


def within_bounds(problem: Problem, size: Floats) -> Floats:
    """No more than the distance between the bounds: a time of day is not as large as its date."""
    width = problem.upper - problem.lower
    if problem.nominal is not None:
        width = np.where(problem.nominal > 0, np.minimum(width, CLEAR * problem.nominal), width)
    return np.where(width > 0, np.minimum(size, width), size)


def size_at(problem: Problem, x: Floats) -> Floats:
    """The positive length against which a move from x is measured."""
    typical, units = _typical(problem), linear_units(problem)
    if problem.nominal is not None:
        typical = np.where(problem.nominal > 0, problem.nominal, typical)
    typical = np.where(typical > 0, typical, 1) if units is None else units.columns
    return within_bounds(problem, np.fmax(np.abs(x), typical))
