"""The coordinates in which the coding kernel works.

A Gram matrix of data far from the origin has lost the differences between anchors to rounding. So
the kernel sees anchors W and points z of size about 1, and one extra row, aᵀφ = b:

    minimize  ½‖z - Wᵀφ‖² + ½ stiffness (b - aᵀφ)² + Σ wⱼ|φⱼ|

- Codes that sum to one do not change when all is translated. The data are centred, a = b = 1, and
  the stiffness is infinite. A constant column in W and z changes nothing on that plane, and makes
  affinely independent anchors linearly independent.
- Other codes, of data far from the origin: the direction of the anchors' centre is shrunk, and the
  row holds what that takes out of the error. This is the same problem, exactly.
- Otherwise the data are only scaled, and the stiffness is 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellposed._types import Floats
from wellposed.models.lcc.coder.compiling import compiled
from wellposed.models.lcc.coder.simd import LANES

# The anchors are far from the origin when their centre is this many times their radius.
_FAR = 30.0
_MOST = 0.8
_NARROW = 8  # columns up to which the kernel forms a point's products itself
_WIDE = 64  # columns from which it pays to pass over zeros
LIFT = 0.5  # the constant column of codes that sum to one


class Frame(NamedTuple):
    """The map from a point x to z = (x - centre) / unit, with `axis` shrunk if it is far."""

    centre: Floats
    axis: Floats
    unit: float
    distance: float  # of the centre from the origin, in units, if the axis is shrunk; else 0
    stiffness: float

    @property
    def width(self) -> int:
        """The number of columns of z."""
        return len(self.centre) + int(self.stiffness == np.inf)

    def rows(self, count: int) -> Floats:
        """Zeros for z. Long rows are padded, so that the kernel's loops have no remainder."""
        width = self.width if self.width < _WIDE else -(-self.width // LANES) * LANES
        return aligned(count, 2 * width).view(np.float64)


class Codebook(NamedTuple):
    """Anchors in a frame. The float32 arrays, which only screen, are padded to whole vectors."""

    W: Floats
    gram: Floats
    norm: Floats
    offset: Floats  # what `place` returns for each anchor
    a: Floats
    W32: NDArray[np.float32]
    columns32: NDArray[np.float32]  # Wᵀ if it has so few rows that BLAS would not pay; else empty
    panels32: NDArray[np.float32]  # Wᵀ cut every LANES anchors, if points can be sparse; else empty
    gram32: NDArray[np.float32]
    norm32: NDArray[np.float32]
    offset32: NDArray[np.float32]
    a32: NDArray[np.float32]


def _unit(values: Floats, share: float = 1.0) -> float:
    """A power of two, so that dividing is exact, that is no shorter than this share of the rows."""
    peak = np.abs(values).max()
    if peak < 1e-290:
        return 1.0
    lengths = np.linalg.norm(values / peak, axis=1)
    length = np.quantile(lengths[lengths > 0], share, method="higher")
    return float(2.0 ** np.ceil(np.log2(peak) + np.log2(length)))


def frame_of(anchors: Floats, sum_to_one: bool) -> Frame:
    """Choose a frame that suits most of the anchors, so that an outlier costs them no digits."""
    zero, longest = np.zeros(anchors.shape[1]), _unit(anchors)
    if (anchors == anchors[0]).all():
        return Frame(zero, zero, longest, 0.0, np.inf if sum_to_one else 0.0)
    centre = np.median(anchors[:: 1 + len(anchors) // 128], axis=0)
    unit = max(_unit(anchors - centre, _MOST), 2.0**-32 * longest)
    if sum_to_one:
        # Centring fills in zeros, and gains no digits if the origin is among the anchors.
        near = len(centre) >= _WIDE and np.linalg.norm(centre / unit) <= 1
        return Frame(zero if near else centre, zero, unit, 0.0, np.inf)
    distance = float(np.linalg.norm(centre / unit))
    if distance < _FAR:
        return Frame(zero, zero, unit, 0.0, 0.0)
    return Frame(centre, centre / unit / distance, unit, distance, distance**2 - 1)


@compiled(error_model="numpy")
def place(X: np.ndarray, frame: Frame, Z: np.ndarray, Z32: np.ndarray, offset: np.ndarray) -> None:
    """Write the rows of X in the frame. A row's b is 1 + offset / √stiffness."""
    centre, axis, scale, d = frame.centre, frame.axis, 1 / frame.unit, X.shape[1]
    for i in range(len(X)):
        for c in range(d):
            Z[i, c] = (X[i, c] - centre[c]) * scale
        offset[i] = 0.0
        if frame.stiffness == np.inf:
            Z[i, d] = LIFT
        elif frame.stiffness > 0:
            along = 0.0
            for c in range(d):
                along += Z[i, c] * axis[c]
            for c in range(d):
                Z[i, c] += (1 + along / frame.distance - along) * axis[c]
            offset[i] = along / frame.distance * np.sqrt(frame.stiffness)
        for c in range(Z32.shape[1]):
            Z32[i, c] = Z[i, c]


def aligned(*shape: int) -> NDArray[np.float32]:
    """Zeros that start on a cache line, where a vector load is quickest."""
    size = int(np.prod(shape))
    spare = np.zeros(size + LANES, np.float32)
    start = -spare.ctypes.data % (4 * LANES) // 4
    return spare[start : start + size].reshape(shape)


def codebook_of(anchors: Floats, frame: Frame) -> Codebook:
    """Put anchors in the frame, and form their Gram matrix."""
    count = len(anchors)
    padded = -(-count // LANES) * LANES
    W, W32, offset = frame.rows(count), aligned(padded, frame.width), np.empty(count)
    place(anchors, frame, W, W32, offset)
    gram = np.empty((count, count))
    for start in range(0, count, 512):  # in strips, between which Ctrl-C is heard
        strip = slice(start, start + 512)
        gram[strip, start:] = W[strip] @ W[start:].T
        gram[strip.stop :, strip] = gram[strip, strip.stop :].T
    # Rows a power of two apart would all fall in the same few sets of the cache.
    gram32 = aligned(count, padded + LANES * (padded // LANES % 2 == 0))
    gram32[:, :count] = gram
    norm = np.sqrt(gram.diagonal())
    a = 1 + offset / np.sqrt(frame.stiffness) if frame.stiffness else np.zeros(count)
    rows = aligned(3, padded)
    rows[:, :count] = norm, offset, a
    columns32 = aligned(frame.width * (frame.width <= _NARROW), padded)
    columns32[:] = W32.T[: len(columns32)]
    zeros_stay = len(frame.centre) >= _WIDE and not frame.centre.any()
    panels32 = aligned(padded // LANES * zeros_stay, frame.width, LANES)
    panels32[:] = W32.reshape(-1, LANES, frame.width).transpose(0, 2, 1)[: len(panels32)]
    return Codebook(W, gram, norm, offset, a, W32, columns32, panels32, gram32, *rows)
