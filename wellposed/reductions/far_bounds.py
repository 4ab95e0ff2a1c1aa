"""Numbers that a solver does not see as they are, and units in which it does.

Solvers take a far bound for none, and HiGHS drops small coefficients. Mostly that is what the user
means, and it spares the solver. So other units are tried only if the answer may depend on them.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.nlp import quadratic
from wellposed.nlp.equilibration import balanced
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import Reduction, Units
from wellposed.nlp.status import Status
from wellposed.solvers.traits import Traits

# A far bound is brought down to this size. Less would hide the ordinary numbers beside it, and
# more would put its rounding error above a solver's absolute tolerance.
_ORDINARY = 1e3


def without_far_bounds(problem: Problem, traits: Traits) -> Reduction | None:
    """The problem without the bounds that are too far for the solver."""
    bounds = problem.lower, problem.upper, problem.row_lower, problem.row_upper
    sizes = np.abs(np.concatenate(bounds))
    if np.count_nonzero(sizes >= traits.infinity) == np.count_nonzero(sizes == np.inf):
        return None
    (lower, upper), m = problem.all_bounds(), problem.m
    low, high = (
        np.where((sign * side >= traits.infinity) & (lower != upper), sign * np.inf, side)
        for sign, side in [(-1, lower), (1, upper)]
    )
    wider = replace(problem, lower=low[m:], upper=high[m:], row_lower=low[:m], row_upper=high[:m])
    return Reduction.extension(problem, wider)


def coefficient_units(problem: Problem, traits: Traits, found: Result, tol: float) -> Units | None:
    """Units that bring the coefficients of a QP into range, unless `found` holds with them all."""
    least, most = traits.coefficients
    if (least == 0 and most == np.inf) or not (qp := quadratic.extract(problem)).finite:
        return None
    small = [(np.abs(matrix.data) <= least) & (matrix.data != 0) for matrix in (qp.A, qp.P)]
    large = any(np.abs(part).max(initial=0) >= most for part in (qp.A.data, qp.P.data, qp.q))
    if not (large or small[0].any() or small[1].any()):
        return None
    if found.status is Status.CONVERGED and found.y is not None and not large:
        A, P, x, y = abs(qp.A), abs(qp.P), np.abs(found.x), np.abs(found.y)
        lost_a, lost_p = A.copy(), P.copy()
        lost_a.data *= small[0]
        lost_p.data *= small[1]
        forces, lost = np.abs(qp.q) + P @ x + A.T @ y, lost_p @ x + lost_a.T @ y
        if (lost_a @ x <= tol * (A @ x)).all() and (lost <= tol * forces).all():
            return None
    return balanced(problem)


def _far(problem: Problem, traits: Traits) -> Floats:
    """For each row and then each variable, the size of its nearer far bound, or infinity."""
    sides = np.abs(problem.all_bounds())
    return np.asarray(np.where(sides >= traits.infinity, sides, np.inf).min(axis=0))


def _may_bind(problem: Problem, traits: Traits, found: Result) -> bool:
    """Whether a far bound may be why the solver ended as it did."""
    lower, upper = problem.all_bounds()
    if found.status is Status.UNBOUNDED or max(lower.max(), -upper.min()) >= traits.infinity:
        return found.status is not Status.CONVERGED
    values = np.concatenate([problem.constraints(found.x), found.x])
    return bool((np.abs(values) >= traits.infinity).any())


def bound_units(problem: Problem, traits: Traits, found: Result) -> Units | None:
    """Units that bring the nearest far bounds into range, if they may matter to `found`.

    Rows and variables that are tied together shrink together, which keeps the Jacobian as it is.
    """
    if found.status is Status.CONVERGED and np.abs(found.x).max() < traits.infinity**0.5:
        return None
    far = _far(problem, traits)
    if np.isinf(far).all() or not _may_bind(problem, traits, found):
        return None
    from scipy.sparse.csgraph import connected_components

    (i, j), m, size = problem.functions.jacobian_pattern, problem.m, len(far)
    ties = sp.coo_array((np.ones(len(i), bool), (i, m + j)), (size, size))
    count, group = connected_components(ties, directed=False)
    nearest = np.full(count, np.inf)
    np.minimum.at(nearest, group, far)
    # A way down that no bound ends must stay in sight beside them, or a ray would go unseen.
    slope = problem.gradient(np.clip(problem.x0, problem.lower, problem.upper))
    endless = np.isinf(np.where(slope > 0, problem.lower, problem.upper)) & (slope != 0)
    endless &= slope == problem.gradient(np.clip(problem.x0 - slope, problem.lower, problem.upper))
    open_ = group[m:][endless]
    nearest[open_] = np.where(nearest[open_] < np.inf, nearest[open_], nearest.min())
    sizes = np.where(nearest < np.inf, nearest / _ORDINARY, 1)[group]
    x = np.clip(np.where(sizes[m:] > 1, sizes[m:], problem.x0), problem.lower, problem.upper)
    slopes = np.nan_to_num(np.abs(problem.gradient(x)) * sizes[m:], posinf=0)
    return Units(slopes.max() or 1.0, sizes[m:], sizes[:m])
