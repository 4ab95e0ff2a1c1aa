"""The embedded function g, and where its minima and basins are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.spatial.distance import cdist

from wellposed._types import Floats, Indices

_BLOCK = 2000  # rows at a time, so that memory stays small and Ctrl-C is heard


class SmoothFunction(Protocol):
    """A function of z with a gradient. `width` is the length over which it can change."""

    @property
    def width(self) -> float:
        """The shortest length in z over which the function changes much."""

    def __call__(self, Z: Floats, /) -> Floats:
        """Return the values, (n,), at the rows of Z."""

    def gradient(self, Z: Floats, /) -> Floats:
        """Return the gradients, (n, q), at the rows of Z."""


def gaussian(A: Floats, B: Floats) -> Floats:
    """Return exp(-|a - b|^2 / 2) for every row a of A and b of B."""
    squared = cdist(A, B, "sqeuclidean")
    # The floor keeps exp, and products of its results, clear of slow subnormal numbers.
    np.minimum(squared, 300.0, out=squared)
    squared *= -0.5
    return np.exp(squared, out=squared)


def in_blocks(function: Callable[[Floats], Floats], rows: Floats) -> Floats:
    """Apply a function to a few thousand rows at a time, and stack the results."""
    return np.concatenate(
        [function(rows[i : i + _BLOCK]) for i in range(0, len(rows) or 1, _BLOCK)]
    )


def box_around(Z: Floats, margin: float) -> Floats:
    """Return the lower and upper corner, (2, q), of the box that holds Z with a margin."""
    return np.array([Z.min(axis=0) - margin, Z.max(axis=0) + margin])


def lattice(box: Floats, spacing: float) -> Floats:
    """Return the points, (m, q), of a regular grid that is centred on a box and covers it."""
    lower, upper = box
    counts = np.ceil((upper - lower) / spacing - 1e-6).astype(int) + 1
    axes = [spacing * (np.arange(count) - (count - 1) / 2) for count in counts]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return points + (lower + upper) / 2


@dataclass(frozen=True)
class Surface:
    """g(z) = level + sum_j weights_j exp(-|z - centres_j|^2 / 2), so that sigma_z = 1."""

    centres: Floats
    weights: Floats
    level: float = 0.0
    width: ClassVar[float] = 1.0

    def __call__(self, Z: Floats) -> Floats:
        """Return g at the rows of Z."""
        return self.level + in_blocks(lambda z: gaussian(z, self.centres) @ self.weights, Z)

    def gradient(self, Z: Floats) -> Floats:
        """Return the gradients of g, (n, q)."""

        def block(z: Floats) -> Floats:
            terms = gaussian(z, self.centres) * self.weights
            return np.einsum("ij,ija->ia", terms, self.centres - z[:, None])

        return in_blocks(block, Z)

    def hessian(self, Z: Floats) -> Floats:
        """Return the Hessians of g, (n, q, q)."""

        def block(z: Floats) -> Floats:
            terms, steps = gaussian(z, self.centres) * self.weights, self.centres - z[:, None]
            outer = (terms[:, :, None] * steps).transpose(0, 2, 1) @ steps
            return outer - terms.sum(axis=1)[:, None, None] * np.eye(z.shape[1])

        return in_blocks(block, Z)


def turning_points(g: SmoothFunction, start: Floats, end: Floats) -> tuple[Floats, Floats]:
    """Return g's strict minima and maxima along a segment, as shares of the way from its start."""
    step = end - start

    def rising(shares: Floats) -> Floats:
        return np.sign(g.gradient(start + shares[:, None] * step) @ step)

    count = int(np.clip(50 * np.linalg.norm(step) / g.width, 500, 50_000))
    shares = np.linspace(0, 1, count)
    signs = rising(shares)
    shares, signs = shares[signs != 0], signs[signs != 0]
    turns = np.flatnonzero(signs[1:] != signs[:-1])
    left, right = shares[turns], shares[turns + 1]
    for _ in range(40):
        middle = (left + right) / 2
        before = rising(middle) == signs[turns]
        left, right = np.where(before, middle, left), np.where(before, right, middle)
    return left[signs[turns] < 0], left[signs[turns] > 0]


def basins(g: SmoothFunction, extent: Floats, Z: Floats) -> tuple[Floats, Indices]:
    """Return g's strict local minima within the extent, and the one that each z descends to.

    A point that descends to the edge of the extent gets -1.
    """
    if isinstance(g, Surface) and Z.shape[1] == 2:
        return _basins_in_plane(g, extent, Z)
    lows, highs = (extent[0] + s * (extent[1] - extent[0]) for s in turning_points(g, *extent))
    between_peaks = np.full(len(highs) + 1, -1)
    between_peaks[np.searchsorted(highs, lows)] = np.arange(len(lows))
    return lows[:, None], between_peaks[np.searchsorted(highs, Z[:, 0])]


def _basins_in_plane(g: Surface, extent: Floats, Z: Floats) -> tuple[Floats, Indices]:
    """Descend on a fine raster, then let Newton's method decide where each sink really ends."""
    counts = np.clip(np.ceil(15 * (extent[1] - extent[0])), 100, 700).astype(int)
    u, v = (np.linspace(extent[0, a], extent[1, a], counts[a]) for a in (0, 1))
    across, along = (gaussian(axis[:, None], g.centres[:, [a]]) for a, axis in enumerate((u, v)))
    height = (across * g.weights) @ along.T
    cell = np.arange(height.size).reshape(height.shape)
    down, steepest = cell.copy(), np.zeros_like(height)
    walled = np.pad(height, 1, constant_values=np.inf)
    for i, j in [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]:
        drop = (height - walled[1 + i : 1 + i + len(u), 1 + j : 1 + j + len(v)]) / np.hypot(i, j)
        down = np.where(drop > steepest, cell + i * len(v) + j, down)
        steepest = np.maximum(steepest, drop)
    sink = down.ravel()
    while not np.array_equal(further := sink[sink], sink):
        sink = further
    sinks, sink = np.unique(sink, return_inverse=True)

    ends = np.column_stack([u[sinks // len(v)], v[sinks % len(v)]])
    for _ in range(200):
        curvature, axes = np.linalg.eigh(g.hessian(ends))
        slope = np.einsum("iab,ia->ib", axes, g.gradient(ends))
        step = np.clip(-slope / np.maximum(np.abs(curvature), 1e-300), -0.1, 0.1)
        ends, last = np.clip(ends + np.einsum("iab,ib->ia", axes, step), *extent), ends
        if np.abs(ends - last).max() < 1e-9:
            break
    strict = (np.abs(step).max(axis=1) < 1e-5) & (curvature[:, 0] > 1e-12 * np.ptp(height))
    same = (cdist(ends, ends) < 1e-3) & strict
    found, label = np.unique(same.argmax(axis=1)[strict], return_inverse=True)
    labels = np.full(len(ends), -1)
    labels[strict] = label
    index = np.rint((np.clip(Z, *extent) - extent[0]) / (extent[1] - extent[0]) * (counts - 1))
    return ends[found], labels[sink[cell[tuple(index.astype(int).T)]]]
