"""Multipliers for a point that came without any, or with poor ones."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls

from wellposed.analysis.local import Linear, positive, row_max, scaled
from wellposed.analysis.reduced_sparse import DENSE_SIZE, reduce
from wellposed.expressions.bridge import Array


def estimate(at: Linear, tolerance: float) -> Array:
    """Multipliers of the right signs that minimize the dual and complementarity residuals.

    Rows that are near their bounds take part, at the price of their slack, because an
    interior-point method never quite reaches a bound.
    """
    side, distance = at.room()
    slack = np.where(at.equal, 0, np.maximum(side * (at.target(side) - at.values), 0)) / at.scale
    near = at.equal | (distance <= 10 * tolerance**0.5) | (slack <= tolerance)
    rows, y = np.flatnonzero(near & (at.steepness > 0)), np.zeros(len(side))
    if not len(rows):
        return y
    terms = sp.hstack([at.normals[rows], sp.diags_array(slack[rows])], "csr")
    factors = side[rows] / positive(row_max(terms))
    terms = scaled(terms, factors, np.ones(terms.shape[1]))
    used = np.concatenate([np.ones(at.problem.n, bool), slack[rows] > 0])
    gradient = np.concatenate([at.gradient, np.zeros(len(rows))])
    fit = _by_nnls if len(rows) <= 2 * DENSE_SIZE and used.sum() <= 8 * DENSE_SIZE else _by_pivoting
    y[rows] = factors * fit(terms[:, used], gradient[used], at.equal[rows])
    return y


def _by_nnls(terms: sp.csr_array, gradient: Array, free: Array) -> Array:
    both = np.vstack([terms.toarray(), -terms[free].toarray()])
    try:
        weights = nnls(both.T, -gradient, maxiter=30 * len(both))[0]
    except RuntimeError:  # Rounding can make it cycle.
        return _by_pivoting(terms, gradient, free)
    y = weights[: len(free)]
    y[free] -= weights[len(free) :]
    return np.asarray(y)


def _by_pivoting(terms: sp.csr_array, gradient: Array, free: Array) -> Array:
    """Block pivoting: drop the rows of the wrong sign, and take back those that would help."""
    nothing = sp.csr_array((len(gradient), len(gradient)))
    kept, best, least = np.ones(len(free), bool), np.zeros(len(free)), np.linalg.norm(gradient)
    for _ in range(12):
        y = np.zeros(len(free))
        y[kept] = reduce(nothing, terms[kept]).fit(gradient)
        signed = np.where(free, y, np.maximum(y, 0))
        if (residual := np.linalg.norm(gradient + signed @ terms)) < least:
            best, least = signed, residual
        tiny = 1e-12 * np.abs(gradient).max()
        revised = free | np.where(kept, y >= -tiny, terms @ (gradient + y @ terms) < -tiny)
        if np.array_equal(revised, kept):
            break
        kept = revised
    return best
