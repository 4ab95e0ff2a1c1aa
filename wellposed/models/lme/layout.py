"""Where the minima go, and where the rows on g's shape are imposed.

Lengths are in units of sigma_z, and heights in standard deviations of f, below a ceiling at 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.spatial.distance import cdist, pdist

from wellposed._types import Floats, Indices, Mask
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.surface import box_around, lattice

HALF_GAP = 2.0  # the least distance from a minimum to a peak
WELL_RADIUS = 4.0  # of a basin's well in the plane
_PROBE_STEP = 0.33
_EVEN = 100  # the ratio of two adjoining flanks' rises up to which they need no extra length
_RINGS = ((0.45, 8), (0.9, 12), (1.35, 12))  # the radius of each ring of probes, and their number
_GENTLE = 0.02  # the least slope that is asked of g where it had an extra minimum in the plane


@dataclass(frozen=True)
class PictureLayout:
    """The plan of a picture, for k minima in q dimensions."""

    positions: Floats  # where the minima sit, (k, q)
    reach: Floats  # how far below and above that a neighbour may go, (2, k, q)
    curvature: Floats  # the least curvature of g at each minimum
    probes: Floats  # the points at which g must rise away from a minimum, (m, q)
    outward: Floats  # the direction of that rise, (m, q)
    slopes: Floats  # and its least slope
    peaks: Floats  # between the wells of a curve, (b, q)
    tops: Floats  # their heights
    box: Floats  # the region that the picture covers, (2, q)
    grid: Floats  # centres for g's kernels
    g: Callable[[Floats], Floats]  # roughly what g looks like

    def probing(self, keep: Mask) -> PictureLayout:
        """Return the layout with only some of its probes."""
        kept = {name: getattr(self, name)[keep] for name in ("probes", "outward", "slopes")}
        return replace(self, **kept)

    def carriers(self) -> Floats:
        """Return how much each probe moves with each minimum, (m, k)."""
        order = np.argsort(self.positions[:, 0])
        units, along = np.eye(len(order)), self.positions[order, 0]
        if self.probes.shape[1] == 2:
            return units[cdist(self.probes, self.positions).argmin(axis=1)]
        return np.transpose([np.interp(self.probes[:, 0], along, u) for u in units[:, order]])

    def against(self, extra: Floats) -> PictureLayout:
        """Return the layout with more probes, around these extra minima of g."""
        q = extra.shape[1]
        around = lattice(np.outer([-0.5, 0.5], np.ones(q)), 0.125 if q == 1 else 0.5)
        points = (extra[:, None] + around).reshape(-1, q)
        clear = cdist(points, np.vstack([self.peaks, self.positions])).min(axis=1) > 0.1
        nearest = cdist(points, self.probes if q == 1 else self.positions).argmin(axis=1)
        if q == 1:  # next to a turn, the nearest probe may lie on its other side
            outward, slopes = self.outward[nearest], self.slopes[nearest]
            clear &= (self.g(points + 0.05) - self.g(points - 0.05)) * outward[:, 0] >= 0
        else:
            away = points - self.positions[nearest]
            length = np.linalg.norm(away, axis=1)
            outward = away / np.maximum(length, 0.1)[:, None]
            slopes = np.where(length > 1.5, _GENTLE, np.minimum(self.curvature[nearest], _GENTLE))
        return replace(
            self,
            probes=np.vstack([self.probes, points[clear]]),
            outward=np.vstack([self.outward, outward[clear]]),
            slopes=np.append(self.slopes, slopes[clear]),
        )


def heights(samples: LabelledSamples, f: Floats | None = None) -> Floats:
    """Return f in standard deviations below a ceiling, to which g returns far from its centres."""
    return ((samples.f if f is None else f) - ceiling(samples)) / samples.f.std()


def ceiling(samples: LabelledSamples) -> float:
    """Return a level above every sample and pass: close above, if f is a plateau with wells."""
    spread = samples.f[samples.others].std() if len(samples.others) > 1 else np.inf
    top = samples.tree.passes.max(initial=samples.f.max())
    return float(top + np.clip(spread, *np.ptp(samples.f) * np.array([0.01, 0.25])))


def least_depth(samples: LabelledSamples, y: Floats) -> Floats:
    """Return for each minimum how deep its well should be drawn, at the least."""
    rises = [y[samples.owner == a] - y[row] for a, row in enumerate(samples.minima)]
    floor = max(0.02 * samples.typical_rise / samples.f.std(), 1e-3)
    return np.array([max(np.median(rise), floor) if len(rise) else floor for rise in rises])


@dataclass(frozen=True)
class Curve:
    """Half cosines through knots that are in turn a peak and a well; flat beyond the ends."""

    z: Floats
    y: Floats

    def __call__(self, Z: Floats) -> Floats:
        """Return the curve's height at the rows of Z."""
        piece, angle = self._locate(Z[:, 0])
        return self.y[piece] + np.diff(self.y)[piece] * (1 - np.cos(angle)) / 2

    def slope(self, z: Floats) -> Floats:
        """Return the curve's derivative."""
        piece, angle = self._locate(z)
        return (np.diff(self.y) / np.diff(self.z))[piece] * np.pi / 2 * np.sin(angle)

    def first_peak(self, well: Indices, side: Indices, y: Floats) -> Indices:
        """Return the first knot as high as y, or else the last, from each well to side -1 or 1."""
        peak = 2 * well + 1 + side
        for _ in range(len(self.z) // 2):
            peak = np.where(self.y[peak] < y, (peak + 2 * side).clip(0, len(self.z) - 1), peak)
        return peak

    def climb(self, well: Indices, side: Indices, y: Floats) -> Floats:
        """Return where a walk from each well, to the side -1 or 1, first reaches the height y."""
        peak = self.first_peak(well, side, y)
        foot = peak - side
        share = np.clip((y - self.y[foot]) / (self.y[peak] - self.y[foot]), 0, 1)
        return self.z[foot] + (self.z[peak] - self.z[foot]) * np.arccos(1 - 2 * share) / np.pi

    def _locate(self, z: Floats) -> tuple[Indices, Floats]:
        knots = np.interp(z, self.z, np.arange(len(self.z)))
        piece = np.minimum(knots.astype(np.intp), len(self.z) - 2)
        return piece, np.pi * (knots - piece)


def lay_out(curve: Curve, wells: Indices, *, share: float, extra_minima: bool) -> PictureLayout:
    """Return the layout of a curve whose well number `wells[a]` holds minimum a.

    g has to be at least `share` times as steep, and as curved, as the curve.
    """
    z, y, knot = curve.z, curve.y, 2 * wells + 1
    room = np.array([z[knot - 1] - z[knot], z[knot + 1] - z[knot]])
    rise = np.array([y[knot - 1] - y[knot], y[knot + 1] - y[knot]])
    reach = np.sign(room) * np.maximum(np.abs(room) - 0.6, 0.6 * np.abs(room))
    if extra_minima:
        reach = np.clip(reach, -HALF_GAP, HALF_GAP)
    curvature = share * (rise * np.pi**2 / (2 * room**2)).min(axis=0)

    walls = np.abs(reach) + 0.2 if extra_minima else np.abs(room) - 0.2
    # Beside a far steeper flank, g ripples between probes that are not closer.
    steepest = maximum_filter1d(np.abs(np.diff(y)), 3)[[knot - 1, knot]]
    spacing = np.where(steepest > _EVEN / 2 * rise, _PROBE_STEP / 4, _PROBE_STEP)
    steps = np.maximum(np.ceil(walls / spacing).astype(int), 2)
    probes = np.concatenate(
        [
            z[at] + sign * walls[side, a] * np.arange(1, steps[side, a] + 1) / steps[side, a]
            for a, at in enumerate(knot)
            for side, sign in enumerate((-1, 1))
        ]
    )
    slopes = curve.slope(probes)
    if not extra_minima:  # past the last centre, g must settle to the ceiling without a ripple
        beyond = np.arange(0.2, 2.3, 0.5)
        ends = curve.slope(np.array([z[0] + 0.2, z[-1] - 0.2]))
        probes = np.concatenate([probes, z[0] - beyond, z[-1] + beyond])
        slopes = np.concatenate([slopes, np.outer(ends, np.exp(-(beyond**2) - beyond)).ravel()])
    return PictureLayout(
        positions=z[knot, None],
        reach=reach[:, :, None],
        curvature=curvature,
        probes=probes[:, None],
        outward=np.sign(slopes)[:, None],
        slopes=share * np.abs(slopes),
        peaks=z[2:-2:2, None],
        tops=y[2:-2:2],
        box=z[[0, -1], None],
        grid=lattice(z[[0, -1], None], 0.7),
        g=curve,
    )


def curve_through(
    samples: LabelledSamples, floors: Floats, tops: Floats, passes: Floats, inner: float
) -> Curve:
    """Return a curve with these wells. A peak is at its pass if that is known, or else its top."""
    knots = np.zeros(2 * len(floors) + 1)
    knots[1::2] = floors
    brim = np.maximum(floors[:-1], floors[1:]) + 1e-4 * samples.typical_rise / samples.f.std()
    knots[2:-1:2] = np.maximum(np.where(np.isnan(passes), tops, heights(samples, passes)), brim)
    lengths = np.full(2 * len(floors), inner)
    # The outer flanks are longer, so that they curve about as much as the wells.
    lengths[[0, -1]] = np.maximum(inner, 1.6 * inner * np.sqrt(-floors[[0, -1]]))
    if not np.isnan(passes).all():  # Gaussians need room to go from a steep flank to a flat one
        rises = np.abs(np.diff(knots))
        ratio = maximum_filter1d(rises, 3) / minimum_filter1d(rises, 3)
        lengths *= np.clip((ratio / _EVEN) ** 0.2, 1, 4)
    return Curve(np.append(0, np.cumsum(lengths)), knots)


def line_of_wells(
    samples: LabelledSamples, basin: Indices, *, barriers: bool, stretch: float
) -> tuple[PictureLayout, Floats]:
    """Return wells in the merge tree's order, and rims, (k, 2), high enough for their samples."""
    y, order = heights(samples), samples.tree.order
    floors, tops = y[samples.minima], y[samples.minima] + least_depth(samples, y)
    np.maximum.at(tops, basin, y)
    tops = np.minimum(tops + 0.1 * (tops - floors), y.max() / 4)[order]
    passes = np.where(barriers, samples.tree.known, np.nan)
    inner = 1.5 * HALF_GAP * stretch
    curve = curve_through(samples, floors[order], np.maximum(tops[:-1], tops[1:]), passes, inner)
    layout = lay_out(curve, np.argsort(order), share=0.15, extra_minima=False)
    rims = 2 * np.argsort(order) + np.array([[0], [2]])
    return replace(layout, reach=curve.z[rims, None] - layout.positions), curve.y[rims].T


def projection(samples: LabelledSamples) -> Floats:
    """Return the two directions, (p, 2), in which the minima and then the samples spread most."""
    scale = samples.per_spread
    if np.count_nonzero(scale) <= 2:
        return np.pad(np.diag(scale)[:, scale > 0], [(0, 0), (0, 1)])[:, :2]
    points = samples.X * scale
    scatter = np.cov(points[samples.minima].T, bias=True) + 0.05 * np.cov(points.T, bias=True)
    axes = np.linalg.eigh(scatter)[1][:, :-3:-1]
    return scale[:, None] * axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])


def pushed_apart(points: Floats, gap: float, rng: np.random.Generator) -> Floats:
    """Push points away from each other until no two are closer than `gap`."""
    if np.any(pdist(points) < 1e-3):  # parts those that coincide
        points = points + 1e-3 * rng.standard_normal(points.shape)
    while np.any(pdist(points) < gap):
        distance = cdist(points, points) + np.eye(len(points)) * 2 * gap
        push = np.maximum(1.02 * gap - distance, 0) / distance
        points = points + 0.25 * (push[:, :, None] * (points[:, None] - points)).sum(axis=1)
    return points


def _ring(radius: float, count: int) -> Floats:
    angles = 2 * np.pi * (np.arange(count) + radius) / count
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def in_plane(
    at: Floats, curvature: Floats, box: Floats, g: Callable[[Floats], Floats], reach: float
) -> PictureLayout:
    """Return the layout of a surface whose minima are at these places, and curve this much."""
    size = np.min(pdist(at) / 3, initial=1.0).clip(0.05)
    ring = size * np.vstack([_ring(*each) for each in _RINGS])
    radii = np.linalg.norm(ring, axis=1)
    return PictureLayout(
        positions=at,
        reach=size * reach * np.array([-np.ones_like(at), np.ones_like(at)]),
        curvature=curvature,
        probes=(at[:, None] + ring).reshape(-1, 2),
        outward=np.tile(ring / radii[:, None], (len(at), 1)),
        slopes=np.outer(curvature / 2, radii).ravel(),
        peaks=np.empty((0, 2)),
        tops=np.empty(0),
        box=box,
        grid=lattice(box, 1.0),
        g=g,
    )


def craters(
    samples: LabelledSamples, rng: np.random.Generator, stretch: float
) -> tuple[PictureLayout, Floats]:
    """Return round wells that lie about as their minima do in a projection, and the projection."""
    plane, gap = projection(samples), 2.25 * WELL_RADIUS * stretch
    sites = (samples.X[samples.minima] - samples.X[samples.minima].mean(axis=0)) @ plane
    sites *= gap * (len(sites) ** 0.5 - 1) / max(np.ptp(sites, axis=0).max(), 1e-9)
    at, floors = pushed_apart(sites, gap, rng), heights(samples)[samples.minima]
    g = partial(_craters, at, floors)
    layout = in_plane(at, -0.02 * floors, box_around(at, WELL_RADIUS), g, WELL_RADIUS)
    grid = (at[:, None] + np.vstack([[0, 0], _ring(1.6, 8)])).reshape(-1, 2)
    return replace(layout, grid=grid), plane


def _craters(at: Floats, floors: Floats, Z: Floats) -> Floats:
    return np.cos(np.pi / 2 * np.minimum(cdist(Z, at) / WELL_RADIUS, 1)) ** 2 @ floors
