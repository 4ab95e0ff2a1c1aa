"""Units in which the numbers of an LP or a QP are close to 1, whatever units it was stated in."""

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.nlp import quadratic
from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Units
from wellposed.nlp.tolerances import EXACT, NO_BOUND, ORDINARY, ROUNDING

_LARGEST_POWER = 300  # of two, for a unit: a product of three must not overflow
# A bound, or the coefficient of an integer, may be a big M. It only settles what nothing else does.
_HINT = 0.03
# The fit is repeated with less weight on numbers that are further off than this many powers of two,
# such as rounding error that stands for zero.
_REFITS, _OUTLIER = 4, 3.0


def linear_units(problem: Problem) -> Units | None:
    """Balanced units for a linear model whose own are far from them; otherwise None."""
    if not problem.is_linear:
        return None
    bounds = np.concatenate([problem.p, *problem.all_bounds(), problem.discrete]).tobytes()
    if (kept := problem.functions.cache.get("units")) is None or kept[0] != bounds:
        kept = problem.functions.cache["units"] = bounds, _if_needed(problem)
    units: Units | None = kept[1]
    return units


def _if_needed(problem: Problem) -> Units | None:
    qp, (least, most) = quadratic.extract(problem), ORDINARY
    limits = np.minimum(np.abs([problem.lower, problem.upper]), 1).ravel()
    numbers = np.abs(np.concatenate([qp.A.data, qp.q, qp.lower, qp.upper, limits]))
    numbers = numbers[(numbers > 0) & (numbers < np.inf)]
    if not qp.finite or ((least <= numbers) & (numbers <= most)).all():
        return None
    units = balanced(problem)
    # A solver's tolerance blurs a row that is shrunk, so none is shrunk further than it must be.
    rows = np.append(units.objective, units.rows)
    rows /= np.clip(rows, 1, most / 100)
    every = np.append(rows, units.columns)
    if ((10 * least <= every) & (every <= most / 1000)).all():
        return None
    return Units(rows[0], units.columns, rows[1:])


@np.errstate(divide="ignore")
def balanced(problem: Problem) -> Units:
    """Curtis and Reid's least squares of the logarithms of all the numbers, made robust.

    The objective is one more row, and the sides tie the units to 1. Integers keep their unit.
    """
    qp, m, n = quadratic.extract(problem), problem.m, problem.n
    A, P, each = qp.A.tocoo(), qp.P.tocoo(), np.arange(n)
    fixed = (problem.lower == problem.upper) & ~problem.discrete
    known = np.where(fixed & (problem.lower != 0), np.abs(problem.lower), 1.0)
    free = ~(problem.discrete | fixed)
    column, weight = np.where(free, m + 1 + each, -1), np.where(free, 1, _HINT)
    # Each number is divided by its row's unit and multiplied by two columns' units. Index -1 is 1.
    parts = [
        (A.data * known[A.col], weight[A.col], A.row, column[A.col], -1),
        (qp.q * known, weight, m, column, -1),
        (P.data * known[P.row] * known[P.col], 1, m, column[P.row], column[P.col]),
        *((side, 1, np.arange(m), -1, -1) for side in _sides(problem, qp)),
        *((1 / _near(side), _HINT, -1, column, -1) for side in (problem.lower, problem.upper)),
    ]
    table = np.concatenate([np.broadcast_arrays(*part) for part in parts], axis=1)
    values, weights, *places = table[:, np.isfinite(table[0]) & (table[0] != 0)]
    where, count = np.concatenate(places).astype(np.intp), len(values)
    powers, used = np.repeat([-1.0, 1.0, 1.0], count), where >= 0
    index = np.tile(np.arange(count), 3)[used], where[used]
    system = sp.csr_array((powers[used], index), shape=(count, m + 1 + n))
    logarithms = _fitted(system, -np.log2(np.abs(values)), weights)
    sizes = np.exp2(logarithms.clip(-_LARGEST_POWER, _LARGEST_POWER))
    return Units(sizes[m], np.where(free, sizes[m + 1 :], known), sizes[:m])


def _sides(problem: Problem, qp: quadratic.QuadraticProgram) -> Floats:
    """The rows' sides without any big M in them, and without rounding error that stands for 0."""
    A, sides = qp.A.tocoo(), _near(np.array([qp.lower, qp.upper]))
    whole, least = problem.discrete[A.col], np.full(problem.m, np.inf)
    for side in sides:
        left = side[A.row] - A.data
        holds_m = whole & (np.abs(left) < np.abs(side[A.row]) / 2)
        side[A.row[holds_m]] = np.where(np.abs(left) > EXACT * np.abs(A.data), left, 0)[holds_m]
    np.minimum.at(least, A.row[A.data != 0], np.abs(A.data[A.data != 0]))
    return np.where(np.abs(sides) > ROUNDING * least, sides, 0)


def _near(side: Floats) -> Floats:
    return np.where(np.abs(side) < NO_BOUND, side, np.inf)


def _fitted(system: sp.csr_array, target: Floats, weights: Floats) -> Floats:
    found, trust = np.zeros(system.shape[1]), weights
    for _ in range(_REFITS):
        weighted = sp.csr_array(system.T * trust)
        normal = weighted @ system
        jacobi = sp.diags_array(1 / np.where(normal.diagonal() > 0, normal.diagonal(), 1))
        if (right := weighted @ target).any():
            found = sp.linalg.cg(normal, right, found, maxiter=300, M=jacobi)[0]
        trust = weights / np.maximum(np.abs(system @ found - target) / _OUTLIER, 1)
    return found
