"""Each big M made no larger than it must be.

A solver takes 1e-9 for the whole number 0, and M = 1e9 then lets a flow through a closed valve.
"""

from dataclasses import replace

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.nlp import quadratic
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Reduction
from wellposed.nlp.tolerances import EXACT, ORDINARY, TOLERANCE
from wellposed.solvers.traits import Traits
from wellposed.verify import integers

_PASSES = 20  # of bound propagation
_SPARE = 2.0  # An M stays this many times what is needed, so that no rounding error makes it bind.


def _least(A: sp.coo_array, lower: Floats, upper: Floats) -> Floats:
    """For each entry, the least value of the other terms of its row, less any rounding error."""
    terms = A.data * np.where(A.data > 0, lower[A.col], upper[A.col])
    endless, count = np.isinf(terms), A.shape[0]
    terms = np.where(endless, 0, terms)
    total = np.bincount(A.row, terms - EXACT * np.abs(terms), count)[A.row]
    others = np.bincount(A.row, endless, count)[A.row] - endless
    return np.where(others > 0, -np.inf, total - terms)


def implied_bounds(
    A: sp.coo_array, b: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """Bounds that every solution of A x <= b within the given ones obeys."""
    rising = A.data > 0
    for _ in range(_PASSES):
        limits = (b[A.row] + EXACT * np.abs(b[A.row]) - _least(A, lower, upper)) / A.data
        low, high = lower.copy(), upper.copy()
        np.maximum.at(low, A.col[~rising], limits[~rising])
        np.minimum.at(high, A.col[rising], limits[rising])
        if (low > high).any() or ((low == lower) & (high == upper)).all():
            break
        lower, upper = low, high
    return lower, upper


@np.errstate(all="ignore")
def with_tight_big_m(problem: Problem, traits: Traits) -> Reduction | None:
    """For a MILP. A feasible start helps, since no point that is much worse needs to be kept."""
    binary = problem.discrete & (problem.lower == 0) & (problem.upper == 1)
    if not (binary.any() and problem.is_linear and (qp := quadratic.extract(problem)).finite):
        return None
    A = qp.A.tocoo()
    sign = np.isfinite(qp.upper) * 1.0 - np.isfinite(qp.lower)  # 0 unless a row has one side
    big = binary[A.col] & (sign[A.row] != 0) & (np.abs(A.data) > ORDINARY[1] / 100)
    if not big.any():
        return None
    cutoff = np.inf
    if integers.is_feasible(problem, problem.x0, TOLERANCE):
        cutoff = qp.q @ problem.x0 + np.abs(qp.q) @ np.abs(problem.x0)
    rows, b = sp.vstack([qp.A, -qp.A, qp.q[None]], "csr"), np.hstack([qp.upper, -qp.lower, cutoff])
    rows.eliminate_zeros()
    finite = np.isfinite(b)
    lower, upper = implied_bounds(rows[finite].tocoo(), b[finite], problem.lower, problem.upper)
    # Each row as a x <= side. Its largest binary switches it off at 1 if a < 0, and else at 0.
    order = np.flatnonzero(big)[np.argsort(-np.abs(A.data[big]), kind="stable")]
    chosen = order[np.unique(A.row[order], return_index=True)[1]]
    row, a = A.row[chosen], A.data[chosen] * sign[A.row[chosen]]
    rest = A.data * sign[A.row]
    rest[chosen] = 0
    terms = np.where(rest != 0, rest * np.where(rest > 0, upper[A.col], lower[A.col]), 0)
    most = np.bincount(A.row, terms + EXACT * np.abs(terms), problem.m)[row]
    side = np.where(sign > 0, qp.upper, -qp.lower)[row] - np.maximum(a, 0)  # when it is switched on
    needed = np.maximum(_SPARE * (most - side), 1)
    if not (shrinks := needed < np.abs(a) / _SPARE).any():
        return None
    row, a = row[shrinks], np.copysign(needed, a)[shrinks]
    data, sides = A.data.copy(), np.array([qp.lower, qp.upper])
    data[chosen[shrinks]] = a * sign[row]
    sides[(sign[row] > 0) * 1, row] = sign[row] * (side[shrinks] + np.maximum(a, 0))
    x, p = ca.MX.sym("x", problem.n), ca.MX.sym("p", len(problem.p))
    matrix = ca.DM.triplet(A.row.tolist(), A.col.tolist(), ca.DM(data.tolist()), *A.shape)
    f = ca.dot(ca.DM(qp.q.tolist()), x) + problem.objective(np.zeros(problem.n))
    functions = Functions(x, p, f, [matrix @ x])
    tight = replace(problem, functions=functions, row_lower=sides[0], row_upper=sides[1])
    return Reduction.extension(problem, tight)
