"""Sketches of a picture in two dimensions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist, pdist

from wellposed.models.lme.layout import Layout, Sketch, heights, least_depth
from wellposed.models.lme.samples import Floats, LabelledSamples
from wellposed.models.lme.start import trial_rows
from wellposed.models.lme.surface import box_around, gaussian, in_blocks

_GAP = 3.0  # the least distance between two minima, in units of sigma_z
_REACH = 0.9  # the half-side of the square around a minimum that holds its neighbours
_SIDE = 6.0  # how far a funnel takes to climb from its brim to the ceiling
_RINGS = ((0.45, 8), (0.9, 12), (1.35, 12))  # the radius of each ring of probes, and their number


def plane_sketches(
    samples: LabelledSamples, rng: np.random.Generator, *, stretch: float
) -> list[Sketch]:
    """Return a map-like sketch, and for more than two inputs a funnel that sorts by height.

    Both begin from a projection on the two axes along which the minima, and after them the
    samples, spread most.
    """
    points = (samples.X - samples.X.mean(axis=0)) * samples.per_spread
    sites = points[samples.minima] - points[samples.minima].mean(axis=0)
    if points.shape[1] <= 2:
        flat = np.pad(points, [(0, 0), (0, 2 - points.shape[1])])
    else:
        scatter = sites.T @ sites / len(sites) + 0.05 * points.T @ points / len(points)
        axes = np.linalg.eigh(scatter)[1][:, :-3:-1]
        flat = points @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]]))
    side = stretch * max(10, _GAP * len(sites) ** 0.5 + 1)
    flat *= side / np.ptp(flat, axis=0).max()
    projected = flat[samples.minima]
    positions = _apart(projected, stretch * _GAP, rng)

    # Squeezing a neighbourhood bends a true map, so the first try gives it what room there is.
    roomy = points.shape[1] <= 2 and stretch == 1
    reach = _REACH * (np.min(pdist(positions), initial=5) / _GAP if roomy else 1)

    pull = 1 / (cdist(flat, projected) ** 4 + 1e-12)
    targets = flat + pull / pull.sum(axis=1, keepdims=True) @ (positions - projected)
    for a, position in enumerate(positions):
        near = samples.owner == a
        offsets = flat[near] - projected[a]
        targets[near] = position + offsets / np.abs(offsets / (0.9 * reach)).max(initial=1)
    targets[samples.minima] = positions
    mapped = plane_sketch(samples, targets, rng, reach)
    if points.shape[1] <= 2:
        return [mapped]
    # A projection folds f over itself, and the regression on it ripples with false minima.
    return [replace(mapped, handicap=mapped.handicap + 0.3), _funnel_sketch(samples, targets)]


def plane_sketch(
    samples: LabelledSamples, targets: Floats, rng: np.random.Generator, reach: float = _REACH
) -> Sketch:
    """Return the sketch whose g is a regression of f on the given places of the samples."""
    rows = trial_rows(samples, rng, 500)
    g = _Regression(targets[rows], heights(samples)[rows], np.isin(rows, samples.others))
    return Sketch(_lay_out(samples, targets, g, reach), targets, handicap=g.optimism)


def _funnel_sketch(samples: LabelledSamples, mapped: Floats) -> Sketch:
    """Return wells at the bottom of a funnel, with the other samples up its side by height."""
    y, positions, rest = heights(samples), mapped[samples.minima], samples.others
    floors = y[samples.minima]
    brim = min((floors + least_depth(samples, y)).max(), (floors.max() + y.max()) / 2)
    g = _Funnel(positions, floors, brim)
    targets, last = mapped.copy(), positions[positions[:, 0].argmax()]
    targets[rest, 0] = last[0] + np.maximum(g.distance(y[rest]), 1.5)
    targets[rest, 1] = last[1] + 0.3 * (mapped[rest, 1] - mapped[:, 1].mean())
    return Sketch(_lay_out(samples, targets, g, _REACH), targets)


def _lay_out(
    samples: LabelledSamples, targets: Floats, g: Callable[[Floats], Floats], reach: float
) -> Layout:
    y, positions = heights(samples), targets[samples.minima]
    size = np.min(pdist(positions) / _GAP, initial=1.0).clip(0.05)
    turns = [np.exp(2j * np.pi * (np.arange(count) + radius) / count) for radius, count in _RINGS]
    ring = size * np.concatenate([r * turn for (r, _), turn in zip(_RINGS, turns, strict=True)])
    offsets = np.column_stack([ring.real, ring.imag])
    curvature = 0.2 * least_depth(samples, y)
    return Layout(
        positions=positions,
        reach=size * reach * np.array([-np.ones_like(positions), np.ones_like(positions)]),
        curvature=curvature,
        probes=(positions[:, None] + offsets).reshape(-1, 2),
        outward=np.tile(offsets / np.abs(ring[:, None]), (len(positions), 1)),
        slopes=np.outer(curvature / 2, np.abs(ring)).ravel(),
        peaks=np.empty((0, 2)),
        passes=np.empty(0),
        box=box_around(targets, 2.0),
        g=g,
    )


def _apart(points: Floats, gap: float, rng: np.random.Generator) -> Floats:
    """Push points away from each other until no two are closer than `gap`."""
    if np.all(pdist(points) >= gap):
        return points
    points = points + 1e-3 * rng.standard_normal(points.shape)  # parts those that coincide
    while np.any(pdist(points) < gap):
        distance = cdist(points, points) + np.eye(len(points)) * 2 * gap
        push = np.maximum(1.02 * gap - distance, 0) / distance
        points = points + 0.25 * (push[:, :, None] * (points[:, None] - points)).sum(axis=1)
    return points


@dataclass(frozen=True)
class _Funnel:
    """Gaussian wells below a brim, from which the ground climbs steadily to the ceiling."""

    positions: Floats
    floors: Floats
    brim: float

    def distance(self, y: Floats) -> Floats:
        """Return how far from the nearest well the ground has each height."""
        return np.sqrt((1 + _SIDE * np.maximum(1 - y / self.brim, 0)) ** 2 - 1)

    def __call__(self, Z: Floats) -> Floats:
        away = np.hypot(cdist(Z, self.positions).min(axis=1), 1) - 1
        wells = gaussian(Z, self.positions) @ (self.floors - self.brim)
        return self.brim * (1 - away / _SIDE) + wells


class _Regression:
    """Kernel ridge regression at two scales, tuned by its leave-one-out error.

    `optimism` is how much lower the training error is than that one.
    """

    def __init__(self, Z: Floats, y: Floats, far: np.ndarray) -> None:
        groups = [group for group in (far, ~far) if group.any()]
        self.Z, self.mean, best = Z, y[groups[0]].mean(), np.inf
        for shares in [(1.0, 1e-4), (1.0, 1e-2), (1.0, 1.0)]:
            values, vectors = np.linalg.eigh(self._kernel(Z, shares))
            for ridge in 10.0 ** np.arange(-6, 1):
                shrunk = vectors / (np.maximum(values, 0) + ridge)
                weights = shrunk @ (vectors.T @ (y - self.mean))
                left_out = weights / (shrunk * vectors).sum(axis=1)
                error = sum(np.mean(left_out[group] ** 2) for group in groups)
                if error < best:
                    best, self.shares, self.weights = error, shares, weights
                    seen = sum(np.mean((ridge * weights[group]) ** 2) for group in groups)
                    self.optimism = float(error - seen)

    def _kernel(self, Z: Floats, shares: tuple[float, float]) -> Floats:
        wide, narrow = (gaussian(Z / width, self.Z / width) for width in (5.0, 1.4))
        return shares[0] * wide + shares[1] * narrow

    def __call__(self, Z: Floats) -> Floats:
        return self.mean + in_blocks(lambda z: self._kernel(z, self.shares) @ self.weights, Z)
