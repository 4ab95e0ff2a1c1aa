"""A sketch of the picture: where the minima go, and roughly what g looks like between them.

The sketch gives the solver its start, and fixes where the rows on g's shape are imposed. Lengths
are in units of sigma_z, and heights in standard deviations of f, below a ceiling at 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial import KDTree
from scipy.spatial.distance import squareform

from wellposed.landscapes.graph import merge_tree
from wellposed.models.lme.samples import Floats, LabelledSamples, Rows

_HALF_GAP = 2.0  # the least distance from a minimum to a peak
_PROBE_STEP = 0.33


@dataclass(frozen=True)
class Layout:
    """A sketch of the picture, for k minima in q dimensions.

    Attributes:
        positions: Where the minima sit, (k, q).
        reach: How far below and above its minimum's position a neighbour may go, (2, k, q).
        curvature: The least curvature of g at each minimum, (k,).
        probes: The points at which g must rise away from a minimum, (m, q).
        outward: For each probe the direction of that rise, (m, q).
        slopes: The least slope in that direction, (m,).
        peaks: The positions of the peaks between the wells of a curve, (b, q).
        passes: Their heights, (b,).
        box: The region that a grid of centres has to cover, (2, q).
        g: The sketch of g.
    """

    positions: Floats
    reach: Floats
    curvature: Floats
    probes: Floats
    outward: Floats
    slopes: Floats
    peaks: Floats
    passes: Floats
    box: Floats
    g: Callable[[Floats], Floats]

    def cropped(self, box: Floats) -> Layout:
        """Return the same sketch, without its probes outside a box."""
        keep = np.all((box[0] <= self.probes) & (self.probes <= box[1]), axis=1)
        return replace(
            self, probes=self.probes[keep], outward=self.outward[keep], slopes=self.slopes[keep]
        )

    def shifted(self, step: Floats) -> Layout:
        """Return the same sketch, moved along z."""
        return replace(
            self,
            positions=self.positions + step,
            probes=self.probes + step,
            peaks=self.peaks + step,
            box=self.box + step,
            g=partial(_shifted, self.g, step),
        )


def _shifted(g: Callable[[Floats], Floats], step: Floats, Z: Floats) -> Floats:
    return g(Z - step)


@dataclass(frozen=True)
class Sketch:
    """A layout with a place for every sample.

    Attributes:
        layout: The layout.
        targets: Where each sample would ideally be, (n, q).
        handicap: What to add to its held-out error, as a share of f's variance, in a comparison.
    """

    layout: Layout
    targets: Floats
    handicap: float = 0.0


@dataclass(frozen=True)
class Tree:
    """The wells of the picture from left to right.

    Attributes:
        wells: Their lowest samples: the minima, and any suspected ones.
        passes: The value of f at the pass between each two.
        well_of: For every sample, the position in `wells` of its basin.
    """

    wells: Rows
    passes: Floats
    well_of: Rows


def heights(samples: LabelledSamples, f: Floats | None = None) -> Floats:
    """Return f in standard deviations below a ceiling, to which g returns far from its centres."""
    return ((samples.f if f is None else f) - ceiling(samples)) / samples.f.std()


def ceiling(samples: LabelledSamples) -> float:
    """Return a level above every sample: close above, if f is a plateau with wells in it."""
    spread = samples.f[samples.others].std() if len(samples.others) > 1 else np.inf
    return float(samples.f.max() + np.clip(spread, *np.ptp(samples.f) * np.array([0.01, 0.25])))


def least_depth(samples: LabelledSamples, y: Floats) -> Floats:
    """Return for each minimum how deep its well should be drawn, at the least."""
    rises = [y[samples.owner == a] - y[row] for a, row in enumerate(samples.minima)]
    floor = max(0.02 * samples.typical_rise / samples.f.std(), 1e-3)
    return np.array([max(np.median(rise), floor) if len(rise) else floor for rise in rises])


def order_wells(samples: LabelledSamples, passes: Floats | None, *, suspects: bool) -> Tree:
    """Order the minima as the leaves of their merge tree, or of the tree that `passes` implies."""
    wells = np.append(samples.minima, _suspects(samples)) if suspects else samples.minima
    tree = merge_tree(samples.X, samples.f, wells)
    order, tops = tree.order, tree.passes
    if passes is not None and len(wells) > 1:
        merges = linkage(squareform(passes, checks=False) - samples.f.min(), "single")
        order = leaves_list(merges)
        tops = passes[order[:-1], order[1:]]
    basin = np.where(samples.owner >= 0, samples.owner, tree.basin)
    return Tree(wells[order], tops, np.argsort(order)[basin])


def _suspects(samples: LabelledSamples, most: int = 5) -> Rows:
    """Return unmarked samples that are lower than all those around them, lowest first."""
    points, first = np.unique(samples.X * samples.per_spread, axis=0, return_index=True)
    rows = np.intersect1d(samples.others, first)
    count = min(len(points), max(5, min(20, round(len(rows) ** 0.5))))
    _, around = KDTree(points).query(samples.X[rows] * samples.per_spread, count)
    rows = rows[samples.f[rows] < samples.f[first[around[:, 1:]]].min(axis=1)]
    return rows[np.argsort(samples.f[rows], kind="stable")[:most]]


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

    def climb(self, well: Rows, side: Rows, y: Floats) -> Floats:
        """Return where a walk from each well, to the side -1 or 1, first reaches the height y."""
        peak = 2 * well + 1 + side
        for _ in range(len(self.z) // 2):
            peak = np.where(self.y[peak] < y, peak + 2 * side, peak)
        foot = peak - side
        share = np.clip((y - self.y[foot]) / (self.y[peak] - self.y[foot]), 0, 1)
        return self.z[foot] + (self.z[peak] - self.z[foot]) * np.arccos(1 - 2 * share) / np.pi

    def _locate(self, z: Floats) -> tuple[Rows, Floats]:
        knots = np.interp(z, self.z, np.arange(len(self.z)))
        piece = np.minimum(knots.astype(np.intp), len(self.z) - 2)
        return piece, np.pi * (knots - piece)


def lay_out(curve: Curve, wells: Rows, *, share: float, extra_minima: bool) -> Layout:
    """Return the layout of a curve whose well number `wells[a]` holds minimum a.

    g has to be at least `share` times as steep, and as curved, as the curve.
    """
    z, y, knot = curve.z, curve.y, 2 * wells + 1
    room = np.array([z[knot - 1] - z[knot], z[knot + 1] - z[knot]])
    rise = np.array([y[knot - 1] - y[knot], y[knot + 1] - y[knot]])
    reach = np.sign(room) * np.maximum(np.abs(room) - 0.6, 0.6 * np.abs(room))
    if extra_minima:
        reach = np.clip(reach, -_HALF_GAP, _HALF_GAP)
    curvature = share * (rise * np.pi**2 / (2 * room**2)).min(axis=0)

    walls = np.abs(reach) + 0.2 if extra_minima else np.abs(room) - 0.2
    steps = np.maximum(np.ceil(walls / _PROBE_STEP).astype(int), 2)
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
    return Layout(
        positions=z[knot, None],
        reach=reach[:, :, None],
        curvature=curvature,
        probes=probes[:, None],
        outward=np.sign(slopes)[:, None],
        slopes=share * np.abs(slopes),
        peaks=z[2:-2:2, None],
        passes=y[2:-2:2],
        box=z[[0, -1], None],
        g=curve,
    )


def _flank(rise: Floats) -> Floats:
    """Return the distance over which g climbs by `rise`, so that all wells are about as curved."""
    return np.maximum(_HALF_GAP, 4 * np.sqrt(rise))


def line_sketches(
    samples: LabelledSamples, tree: Tree, *, barriers: bool, extra_minima: bool, stretch: float
) -> list[Sketch]:
    """Return ways to place the samples on one curve, whose peaks are the passes of the tree.

    A sample goes where the curve has its height, to the left or the right of its well. One that is
    above a pass walks on over that peak: at its height the two basins are one. The sketches differ
    in which samples go left.
    """
    y = heights(samples)
    wells = tree.well_of[samples.minima]
    depth = np.full(len(tree.wells), 1e-4 * samples.typical_rise / samples.f.std())
    if not barriers:
        depth[:] = least_depth(samples, y).min()
        depth[wells] = least_depth(samples, y)
    brim = np.minimum(y[tree.wells] + depth, y.max() / 2)
    knots = np.zeros(2 * len(tree.wells) + 1)
    knots[1::2] = y[tree.wells]
    knots[2:-1:2] = np.max([heights(samples, tree.passes), brim[:-1], brim[1:]], axis=0)
    lengths = _flank(np.abs(np.diff(knots)))
    lengths[1:-1] = np.minimum(lengths[1:-1], 1.25 * _HALF_GAP)
    curve = Curve(np.append(0, np.cumsum(stretch * lengths)), knots)
    layout = lay_out(curve, wells, share=0.15 / stretch**2, extra_minima=extra_minima)

    points = (samples.X - samples.X.mean(axis=0)) * samples.per_spread
    sites = points[tree.wells]
    offsets = points - sites[tree.well_of]
    spread, axes = np.linalg.eigh(points.T @ points)
    splits = [offsets @ axis for axis in axes.T[spread > 1e-9 * spread[-1]][-3:]]
    splits += [-split for split in splits]
    if len(sites) > 1:
        splits.append((offsets * np.gradient(sites, axis=0)[tree.well_of]).sum(axis=1))
    # With every sample on one side the map is smoother, but the wells are drawn half empty.
    walks = [(tree.well_of, np.where(split.round(9) > 0, 1, -1), 0.0) for split in splits]
    walks += [(tree.well_of, np.full(len(y), side), 0.03) for side in (1, -1)]
    # Among many wells, a smooth map cannot send the others to theirs, but to an outer flank it can.
    far = samples.owner < 0
    far[tree.wells] = False
    for end, out in ((0, -1), (len(sites) - 1, 1)):
        # That misleads where it takes a sample over a pass that is higher than the sample.
        on_the_way = np.maximum.accumulate(np.append(-np.inf, knots[2:-1:2][::-out]))[::-out]
        misled = np.sum(far & (y < on_the_way[tree.well_of])) / max(far.sum(), 1)
        price = 0.1 + (10 if barriers else 1) * misled
        for _, side, handicap in (walks[0], (None, np.full(len(y), out), 0.03)):
            well = np.where(far, end, tree.well_of)
            walks.append((well, np.where(far, out, side), handicap + price))

    near = samples.neighbours
    limits = (layout.positions + 0.8 * layout.reach)[:, samples.owner[near]]
    sketches = []
    for well, side, handicap in walks:
        targets = curve.climb(well, side, y)[:, None]
        targets[near] = np.clip(targets[near], *limits)
        targets[samples.minima] = layout.positions
        sketches.append(Sketch(layout, targets, handicap))
    return sketches
