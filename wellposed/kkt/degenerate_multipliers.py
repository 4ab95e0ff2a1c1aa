"""Where the active rows are dependent, other multipliers that may show a point to be optimal.

Any one set that satisfies the second-order condition will do. The curvature along a direction is
linear in the multipliers, so an LP finds those that serve best the directions that failed so far.
"""

import numpy as np
import scipy.linalg as la

from wellposed._types import Floats
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.kkt.reduced_hessian import row_max, scaled
from wellposed.kkt.reduced_hessian_sparse import DENSE_SIZE
from wellposed.nlp.point import positive
from wellposed.nlp.tolerances import CLEAR, DEPENDENT, PROBE, SOFT, reach

_SUPPORT = reach(SOFT)  # The worth of a multiplier that is clear of zero: it narrows the cone.


def reweighed(local: QuadraticModel, side: Floats, directions: list[Floats]) -> Floats | None:
    """Multipliers for the active sides that curve the most along all of these directions.

    None if the multipliers are unique, or too many for a dense search.
    """
    from scipy.optimize import linprog

    at, active, (unit, _, columns) = local.at, side != 0, local.scales
    if active.sum() > 3 * DENSE_SIZE or len(columns) > 5 * DENSE_SIZE:
        return None
    normals = scaled(at.normals[active], side[active], columns)
    rows = side[active] / positive(row_max(normals))
    matrix = scaled(normals, np.abs(rows), np.ones(len(columns))).toarray()
    free = la.null_space(matrix.T, DEPENDENT) if active.any() else np.zeros((0, 0))
    if not free.size:
        return None
    # The unknowns are the combination c, the least curvature t, and each inequality's support s.
    weights, signed = local.y[active] / rows / unit, ~at.equal[active]
    k, count = free.shape[1], int(signed.sum())
    blocks = [np.hstack([-free[signed], np.zeros((count, 1)), np.eye(count)])]
    limits = [np.maximum(weights[signed], 0)]
    for direction in directions:
        way = direction / np.linalg.norm(direction / columns)
        h = CLEAR * PROBE / at.length(way)
        ahead, behind = (at.moved(sign * h * way, clip=False).normals @ way for sign in (1, -1))
        bends = ((ahead - behind) / (2 * h))[active] * rows
        blocks.append(np.concatenate([-bends @ free, [1], np.zeros(count)])[None])
        limits.append([way @ local.H @ way / unit])
    cuts, most = np.vstack(blocks), CLEAR * max(1, np.abs(weights).max())
    if not np.isfinite(cuts).all():
        return None
    found = linprog(
        np.concatenate([np.zeros(k), [-1], np.full(count, -1 / max(count, 1))]),
        cuts,
        np.concatenate(limits),
        bounds=[(-most, most)] * k + [(None, 1)] + [(0, _SUPPORT)] * count,
    )
    if found.status != 0 or found.x[k] <= 0:
        return None
    weights = weights + free @ found.x[:k]
    y = np.zeros(len(side))
    y[active] = np.where(signed, np.maximum(weights, 0), weights) * rows * unit
    return y
