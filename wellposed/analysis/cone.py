"""The least curvature on the critical cone: the directions with A d = 0 and B d <= 0.

The least value on the unit sphere is the lowest eigenvalue on one of the cone's faces, with its
eigenvector inside the cone. The faces are searched depth first, the likeliest ones first.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from wellposed.analysis.reduced import FLAT, Reduced
from wellposed.analysis.reduced_sparse import reduce
from wellposed.expressions.bridge import Array

_INSIDE = 1e-7


@dataclass(frozen=True)
class Least:
    """`value` is the curvature along `direction`, and `bound` is below that of every direction."""

    value: float
    direction: Array | None
    bound: float


def least_curvature(tangent: Reduced, B: sp.csr_array) -> Least:
    """Search until a negative direction turns up, the faces run out, or the budget does."""
    n = tangent.H.shape[0]
    budget = max(8, min(1100, int(3e7 / n**3))) if tangent.exact else 4
    best: tuple[float, Array | None] = (np.inf, None)
    bound = np.inf if tangent.exact else -np.inf
    waiting: list[frozenset[int]] = [frozenset()]
    seen = set(waiting)
    while waiting and budget and best[0] >= -FLAT:
        face, budget = waiting.pop(), budget - 1
        space = reduce(tangent.H, sp.vstack([tangent.A, B[sorted(face)]])) if face else tangent
        value, v = space.lowest
        if v is None:
            continue
        crossing = B @ v
        if np.maximum(crossing, 0).sum() > np.maximum(-crossing, 0).sum():
            v, crossing = -v, -crossing
        outside = np.flatnonzero(crossing > _INSIDE).tolist()
        if not outside and value < best[0]:
            best = value, v
        if not outside or value > 1e-3:  # No smaller face has less.
            bound = min(bound, value)
            continue
        smaller = [face | {row} for row in range(min(B.shape[0], budget + 1)) if row not in face]
        if B.shape[0] > budget:
            bound = -np.inf
        for child in [*smaller, face.union(outside)]:
            if child not in seen:
                seen.add(child)
                waiting.append(child)
    return Least(*best, -np.inf if waiting else bound)
