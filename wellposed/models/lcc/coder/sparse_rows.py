"""Points that are mostly zeros, such as digits or counts, by their other entries alone.

Their products with the anchors then cost in proportion to those entries. This needs a frame that
keeps zeros in place.
"""

from typing import NamedTuple

import numpy as np

from wellposed.models.lcc.coder.compiling import compiled
from wellposed.models.lcc.coder.frame import LIFT, Frame
from wellposed.models.lcc.coder.simd import LANES, load, splat, store

_SHARE = 0.4  # of entries that are not zero, past which BLAS on whole rows is as quick


class SparseRows(NamedTuple):
    """Row i has `values` at `places`, from starts[i] up to starts[i + 1]."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray
    values32: np.ndarray


def room_for(rows: int, width: int) -> SparseRows:
    """Allocate all that `compress` can write."""
    size = int(_SHARE * width * rows) + 3 * width
    kinds = np.uint32, np.float64, np.float32
    return SparseRows(np.zeros(rows + 1, np.uint64), *(np.empty(size, kind) for kind in kinds))


@compiled(error_model="numpy")
def compress(X: np.ndarray, frame: Frame, rows: SparseRows) -> bool:
    """Write the rows of X in the frame. Return False as soon as they have too few zeros."""
    starts, places, values, values32 = rows
    scale, d, at = 1 / frame.unit, X.shape[1], np.uint64(0)
    for i in range(len(X)):
        for c in range(d):  # without a branch, which could not be predicted
            places[at] = c
            at += np.uint64(X[i, c] != 0)
        for m in range(starts[i], at):
            values32[m] = values[m] = X[i, places[m]] * scale
        if frame.stiffness == np.inf:
            places[at], values[at], values32[at] = d, LIFT, LIFT
            at += np.uint64(1)
        starts[i + 1] = at
        if at > _SHARE * d * (i + 1) + d:
            return False
    return True


@compiled()
def correlate(rows: SparseRows, panels: np.ndarray, C32: np.ndarray) -> None:
    """Write Z Wᵀ, for one panel of anchors at a time, so that the panel stays in the cache."""
    starts, places, _, values32 = rows
    count, stride = C32.shape
    for p in range(len(panels)):
        panel = panels[p]
        for i in range(count):
            first, end = np.intp(starts[i]), np.intp(starts[i + 1])
            even = odd = splat(0.0)  # two sums, since each addition waits for the one before
            if (end - first) % 2:
                odd = splat(values32[first]) * load(panel, places[first] * LANES)
                first += 1
            for pair in range(np.uint64((end - first) // 2)):
                m = np.uint64(first + 2 * np.intp(pair))
                even = even + splat(values32[m]) * load(panel, places[m] * LANES)
                m += np.uint64(1)
                odd = odd + splat(values32[m]) * load(panel, places[m] * LANES)
            store(C32, i * stride + p * LANES, even + odd)
