"""The least curvature on the critical cone: the directions with A d = 0 and B d <= 0.

The least value on the unit sphere is the lowest eigenvalue on one of the cone's faces, with its
eigenvector inside the cone. The faces are searched depth first, the likeliest ones first.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.kkt.reduced_hessian import Reduced
from wellposed.kkt.reduced_hessian_sparse import reduce
from wellposed.nlp.tolerances import FLAT, PROBE, SOFT

# Faces searched: all those of ten weak rows, unless that takes more than this many operations.
_EFFORT, _FEWEST, _MOST = 3e7, 6, 1100
_AMPLE = SOFT**0.5  # A face with this much curvature is a good enough bound for the smaller ones.


@dataclass(frozen=True)
class Least:
    """`value` is the curvature along `direction`, and `bound` is below that of every direction."""

    value: float
    direction: Floats | None
    bound: float


def least_curvature(tangent: Reduced, B: sp.csr_array) -> Least:
    """Search until a negative direction turns up, the faces run out, or the budget does."""
    budget = int(np.clip(tangent.exact * _EFFORT / tangent.H.shape[0] ** 3, _FEWEST, _MOST))
    best: tuple[float, Floats | None] = (np.inf, None)
    bound = np.inf if tangent.exact else -np.inf
    waiting: list[frozenset[int]] = [frozenset()]
    seen = set(waiting)
    while waiting and budget and best[0] >= -FLAT:
        checkpoint()
        face, budget = waiting.pop(), budget - 1
        space = (
            reduce(tangent.H, sp.vstack([tangent.A, B[sorted(face)]], "csr")) if face else tangent
        )
        value, v = space.lowest
        if v is None:
            continue
        crossing = B @ v
        if np.maximum(crossing, 0).sum() > np.maximum(-crossing, 0).sum():
            v, crossing = -v, -crossing
        outside = np.flatnonzero(crossing > PROBE).tolist()
        if not outside and value < best[0]:
            best = value, v
        if not outside or value > _AMPLE:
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
