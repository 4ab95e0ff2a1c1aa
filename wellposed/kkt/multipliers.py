"""The multipliers of a point: the solver's if they will do, and otherwise estimates."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Mask
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.kkt.reduced_hessian import row_max, scaled
from wellposed.kkt.reduced_hessian_sparse import DENSE_SIZE, projector
from wellposed.nlp.point import Point, positive
from wellposed.nlp.residuals import Balance, groups
from wellposed.nlp.tolerances import CLEAR, EXACT, SHARED_FORCE, reach

_PIVOTS = 12  # rounds of block pivoting, each a factorization


def best(
    at: Point, given: Floats | None, tolerance: float, *, search: bool
) -> tuple[Balance, bool]:
    """The first multipliers within the tolerance or else the best, and whether they are estimates.

    Without `search`, those that are given stand.
    """
    found = []
    for y, estimated in _candidates(at, given, tolerance):
        found.append((Balance(at, y, tolerance), estimated))
        if found[-1][0].worst <= tolerance or not search:
            return found[-1]
    return min(found, key=lambda pair: np.nan_to_num(pair[0].worst, nan=np.inf))


def _candidates(at: Point, given: Floats | None, tolerance: float) -> Iterator[tuple[Floats, bool]]:
    if given is not None and np.isfinite(given).all():
        functions = at.problem.functions
        # No multiplier pushes against a missing bound, or where there is no objective to resist.
        resists = groups(functions).largest((at.gradient != 0).astype(float)) > 0
        if given[~resists].any():  # Only the graph tells a slope of zero from none.
            resists |= groups(functions).largest(functions.column_support.astype(float)) > 0
        y = np.where(resists & np.isfinite(at.target(given)), given, 0)
        yield y, False
        # An interior-point method leaves small ones on the rows that are far from active.
        far = ~at.equal & (at.room()[1] > CLEAR * reach(tolerance))
        if y[far].any():
            yield np.where(far, 0, y), False
    yield estimate(at, tolerance) if at.finite else np.zeros(len(at.lower)), True


def without_cancelling(local: QuadraticModel, tolerance: float) -> Floats:
    """The multipliers of a KKT point, or smaller ones that do as well.

    Inequalities that leave no room between them, as x <= 4 and x >= 4 do, can push against each
    other with any force, and an interior-point method makes that huge.
    """
    at, y, held = local.at, local.signed_multipliers, local.held

    def force(y: Floats) -> float:
        return float((np.abs(y) * at.steepness)[~at.equal].max(initial=0))

    if not force(y) > CLEAR * np.abs(at.gradient) @ at.size > 0:
        return y
    cancelling, rows = np.zeros(len(y)), local.scales[1]
    cancelling[held] = local.reduced.torn_part(y[held] / rows) * rows
    if not force(cancelling) > force(y) / 2:
        return y
    other = np.where(at.equal | (y != 0), estimate(at, tolerance), 0)
    smaller = CLEAR * force(other) < force(y)
    return other if smaller and Balance(at, other, tolerance).worst <= tolerance else y


def completed(at: Point, y: Floats, tolerance: float) -> Floats:
    """The rows' multipliers, followed by those that the active bounds then need."""
    m = at.problem.m
    left = -at.stationarity(np.concatenate([y, np.zeros(at.problem.n)]))
    near = np.abs(at.x - at.target(np.concatenate([y, left]))[m:]) <= tolerance * at.size
    return np.concatenate([y, np.where(near, left, 0)])


def descent(at: Point, tolerance: float) -> Floats:
    """The steepest descent that the active rows allow, with the variables in their own sizes."""
    return -at.stationarity(estimate(at, tolerance, np.ones(len(at.x)))) * at.size**2


def estimate(at: Point, tolerance: float, weights: Floats | None = None) -> Floats:
    """Multipliers of the right signs that minimize the dual and complementarity residuals.

    Rows that are near their bounds take part, at the price of their slack, because an
    interior-point method never quite reaches a bound.
    """
    side, distance = at.room()
    near = at.equal | (distance <= CLEAR * reach(tolerance))
    rows, y = np.flatnonzero(near & (at.steepness > 0)), np.zeros(len(side))
    if not len(rows) or not at.gradient.any():
        return y
    price = np.where(at.equal, 0, np.maximum(distance, 0))[rows]
    normals = scaled(at.normals[rows], side[rows] / at.steepness[rows], at.size)
    # The variables' equations count as in the dual residual, and each tied set has its own unit.
    if weights is None:
        weights = 1 / np.maximum(row_max(sp.csr_array(normals.T)), SHARED_FORCE)
    unit = positive(groups(at.problem.functions).largest(np.abs(at.gradient) * at.size))
    gradient = weights * at.gradient * at.size / unit[at.problem.m :]
    terms = scaled(normals, np.ones(len(rows)), weights)
    terms = sp.hstack([terms, sp.diags_array(price, format="csr")[:, price > 0]], "csr")
    gradient = np.concatenate([gradient, np.zeros(terms.shape[1] - len(gradient))])
    small = len(rows) <= 2 * DENSE_SIZE and len(gradient) <= 8 * DENSE_SIZE
    fit = (_by_nnls if small else _by_pivoting)(terms, gradient, at.equal[rows])
    y[rows] = fit * side[rows] / at.steepness[rows] * unit[rows]
    return y


def _by_nnls(terms: sp.csr_array, gradient: Floats, free: Mask) -> Floats:
    from scipy.optimize import nnls

    # Taking the equalities out first keeps their multipliers short where they are dependent.
    dense = terms.toarray().T
    inverse = np.linalg.pinv(dense[:, free], rcond=EXACT)
    y, signed = np.zeros(len(free)), dense[:, ~free]
    if not free.all():
        left = signed - dense[:, free] @ (inverse @ signed)
        left[:, np.abs(left).max(axis=0) <= EXACT] = 0
        try:
            rest = gradient - dense[:, free] @ (inverse @ gradient)
            y[~free] = nnls(left, -rest, maxiter=30 * len(free))[0]
        except RuntimeError:  # Rounding can make it cycle.
            return _by_pivoting(terms, gradient, free)
    y[free] = -inverse @ (gradient + signed @ y[~free])
    return y


def _by_pivoting(terms: sp.csr_array, gradient: Floats, free: Mask) -> Floats:
    """Block pivoting: drop the rows of the wrong sign, and take back those that would help."""
    kept, best, least = np.ones(len(free), bool), np.zeros(len(free)), np.linalg.norm(gradient)
    tiny = EXACT * np.abs(gradient).max()
    for _ in range(_PIVOTS):
        y = np.zeros(len(free))
        y[kept] = projector(terms[kept]).solve(gradient, np.zeros(kept.sum()))[1]
        signed = np.where(free, y, np.maximum(y, 0))
        if (residual := np.linalg.norm(gradient + signed @ terms)) < least:
            best, least = signed, residual
        revised = free | np.where(kept, y >= -tiny, terms @ (gradient + y @ terms) < -tiny)
        if np.array_equal(revised, kept):
            break
        kept = revised
    return best
