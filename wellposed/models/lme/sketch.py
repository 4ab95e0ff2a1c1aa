"""Places for the samples, from which a smooth map starts: it cannot find them by itself."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist, pdist

from wellposed.landscapes.graph import merge_tree
from wellposed.landscapes.space import Floats, Rows, nearest
from wellposed.models.lme import layout as plan
from wellposed.models.lme.layout import HALF_GAP, Curve, heights, in_plane, least_depth
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.start import Sketch, ridge_path, scored, trial_rows
from wellposed.models.lme.surface import box_around, gaussian, in_blocks

_GAP = 3.0  # the least distance between two minima in the plane
_REACH = 0.9  # the half-side of the square around a minimum that holds its neighbours
_SIDE = 6.0  # how far a funnel takes to climb from its brim to the ceiling
_SUSPECTS = 5


def _middle(samples: LabelledSamples, targets: Floats) -> Floats:
    """The map sends points that are far from all samples to z = 0, so that should be typical."""
    return (targets[samples.others] if len(samples.others) else targets).mean(axis=0)


def line_sketches(samples: LabelledSamples, s: Settings, stretch: float) -> list[Sketch]:
    """Return ways to place the samples on one curve, whose peaks are the passes of the tree.

    A sample goes where the curve has its height, to the left or the right of its well. One that is
    above a pass walks on over that peak: at its height the two basins are one.
    """
    y, tree, rows, k = heights(samples), samples.tree, samples.minima, len(samples.minima)
    basin = samples.basins
    if s.extra_minima and not s.barriers and not tree.measured:
        rows = np.append(rows, _suspects(samples))
        tree = merge_tree(samples.X, samples.f, rows, period=samples.period)
        basin = np.where(samples.owner >= 0, samples.owner, tree.basin)
    depth, place = least_depth(samples, y), np.argsort(tree.order)
    brim = y[rows] + np.pad(depth, (0, len(rows) - k), constant_values=depth.min())
    brim = np.minimum(brim, y.max() / 2)[tree.order]
    tops = np.max([heights(samples, tree.passes), brim[:-1], brim[1:]], axis=0)
    passes = np.where(s.barriers, tree.known, np.nan)
    curve = plan.curve_through(
        samples, y[rows[tree.order]], tops, passes, 1.25 * HALF_GAP * stretch
    )

    points = (samples.X - samples.X.mean(axis=0)) * samples.per_spread
    sites, well = points[rows[tree.order]], place[basin]
    ways = [np.linalg.eigh(points.T @ points)[1][:, -1]]
    ways += [-ways[0], *([np.gradient(sites, axis=0)[well]] if len(sites) > 1 else [])]
    splits = [((points - sites[well]) * way).sum(axis=1).round(9) for way in ways]
    walks = [(well, np.where(split > 0, 1, -1), 0.0) for split in splits]
    # With every sample on one side the map is smoother, but the wells are drawn half empty.
    walks += [(well, np.full(len(y), side), 0.03) for side in (1, -1)]
    # Among many wells, a smooth map cannot send the others to theirs, but to an outer flank it can.
    far = (samples.owner < 0) & ~np.isin(np.arange(len(y)), rows)
    for end, out in () if s.barriers else ((0, -1), (len(sites) - 1, 1)):
        walks.append((np.where(far, end, well), np.full(len(y), out), 0.3))

    near, sketches, share = samples.neighbours, [], 0.15 / stretch**2
    for well, side, handicap in walks:
        targets = curve.climb(well, side, y)[:, None]
        moved = Curve(curve.z - (middle := _middle(samples, targets)), curve.y)
        layout = plan.lay_out(moved, place[:k], share=share, extra_minima=s.extra_minima)
        targets -= middle
        limits = (layout.positions + 0.8 * layout.reach)[:, samples.owner[near]]
        targets[near] = np.clip(targets[near], *limits)
        targets[samples.minima] = layout.positions
        sketches.append(Sketch(layout, targets, handicap))
    return sketches


def _suspects(samples: LabelledSamples) -> Rows:
    """Return unmarked samples that are lower than all those around them, lowest first."""
    points, first = np.unique(samples.X * samples.per_spread, axis=0, return_index=True)
    if not len(rows := np.intersect1d(samples.others, first)):
        return rows
    count = min(len(points), max(5, min(20, round(len(rows) ** 0.5))))
    around = nearest(points, samples.X[rows] * samples.per_spread, count)[1]
    rows = rows[samples.f[rows] < samples.f[first[around[:, 1:]]].min(axis=1)]
    return rows[np.argsort(samples.f[rows], kind="stable")[:_SUSPECTS]]


def plane_sketches(
    samples: LabelledSamples, rng: np.random.Generator, stretch: float
) -> list[Sketch]:
    """Return a map-like sketch, and for more than two inputs a funnel that sorts by height."""
    flat, few = samples.X @ plan.projection(samples), np.count_nonzero(samples.per_spread) <= 2
    flat *= stretch * max(10, _GAP * len(samples.minima) ** 0.5 + 1) / np.ptp(flat, axis=0).max()
    flat -= _middle(samples, flat)
    projected = flat[samples.minima]
    positions = plan.pushed_apart(projected, stretch * _GAP, rng)
    # Squeezing a neighbourhood bends a true map, so the first try gives it what room there is.
    reach = _REACH * (np.min(pdist(positions), initial=5) / _GAP if few and stretch == 1 else 1)

    pull = 1 / (cdist(flat, projected) ** 4 + 1e-12)
    targets = flat + pull / pull.sum(axis=1, keepdims=True) @ (positions - projected)
    for a, position in enumerate(positions):
        offsets = flat[samples.owner == a] - projected[a]
        squeeze = np.abs(offsets / (0.9 * reach)).max(initial=1)
        targets[samples.owner == a] = position + offsets / squeeze
    targets[samples.minima] = positions
    mapped = regression_sketch(samples, targets, rng, reach)
    # A projection folds f over itself, and the regression on it ripples with false minima.
    return [mapped] if few else [replace(mapped, handicap=0.4), _funnel_sketch(samples, targets)]


def regression_sketch(
    samples: LabelledSamples, targets: Floats, rng: np.random.Generator, reach: float = _REACH
) -> Sketch:
    """Return the sketch whose g is a regression of f on the given places of the samples."""
    rows = trial_rows(samples, rng, 500)
    trial, Z, y = samples.take(rows), targets[rows], heights(samples)[rows, None]
    fits = []
    for narrow in (1e-4, 1e-2, 1.0):
        values, vectors = np.linalg.eigh(_two_scales(Z, narrow, Z))
        P = vectors * np.sqrt(values.clip(0))
        path = ridge_path(P, np.ones(len(P)), [y - y.mean()], tuple(10.0 ** np.arange(-6, 1)))
        errors = ((fit[1] + y.mean() - y, ridge) for ridge, (fit,) in path)
        fits += [(scored(trial, y, miss**2), narrow, ridge) for miss, ridge in errors]
    _, narrow, ridge = min(fits)
    weights = np.linalg.solve(_two_scales(Z, narrow, Z) + ridge * np.eye(len(Z)), y - y.mean())
    g = partial(in_blocks, partial(_regression, Z, narrow, weights[:, 0], y.mean()))
    return Sketch(
        in_plane(samples, targets[samples.minima], box_around(targets, 2), g, reach), targets
    )


def _two_scales(sites: Floats, narrow: float, Z: Floats) -> Floats:
    return gaussian(Z / 5, sites / 5) + narrow * gaussian(Z / 1.4, sites / 1.4)


def _regression(sites: Floats, narrow: float, weights: Floats, mean: float, Z: Floats) -> Floats:
    return mean + _two_scales(sites, narrow, Z) @ weights


def _funnel_sketch(samples: LabelledSamples, mapped: Floats) -> Sketch:
    """Return wells at the bottom of a funnel, with the other samples up its side by height."""
    y, rest, targets = heights(samples), samples.others, mapped.copy()
    floors, last = y[samples.minima], max(mapped[samples.minima].tolist())
    brim = min((floors + least_depth(samples, y)).max(), (floors.max() + y.max()) / 2)
    distance = np.sqrt((1 + _SIDE * np.maximum(1 - y[rest] / brim, 0)) ** 2 - 1)
    targets[rest, 0] = last[0] + np.maximum(distance, 1.5)
    targets[rest, 1] = last[1] + 0.3 * (mapped[rest, 1] - mapped[:, 1].mean())
    targets -= _middle(samples, targets)
    at = targets[samples.minima]
    g = partial(_funnel, at, floors, brim)
    return Sketch(in_plane(samples, at, box_around(targets, 2), g, _REACH), targets)


def _funnel(at: Floats, floors: Floats, brim: float, Z: Floats) -> Floats:
    away = np.hypot(cdist(Z, at).min(axis=1), 1) - 1
    return brim * (1 - away / _SIDE) + gaussian(Z, at) @ (floors - brim)
