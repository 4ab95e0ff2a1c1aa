"""The start for the paper's smooth map, which cannot find places for the samples by itself.

A *sketch* proposes a place for every sample, and a regression on it gives the map. The sketch,
sigma_x and the ridge are chosen together, by leave-one-out error.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist, pdist

from wellposed._types import Floats, Indices
from wellposed.landscapes.graph import merge_tree
from wellposed.landscapes.space import nearest
from wellposed.models.lme import layout as plan
from wellposed.models.lme import start
from wellposed.models.lme.layout import (
    HALF_GAP,
    Curve,
    PictureLayout,
    heights,
    in_plane,
    least_depth,
)
from wellposed.models.lme.maps import Kernel, KernelMap, nystrom
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.start import Start, outside, ridge_path, trial_rows
from wellposed.models.lme.surface import box_around, gaussian

_WIDTHS = (0.45, 1.0, 2.4)  # sigma_x over the root of the number of inputs
_NARROW = (1.2, 0.5)  # the widths of the two narrow Gaussians in k_x, in radii of a neighbourhood
_SHARES = ((1, 0.01, 0.001), (1, 0.1, 0.04))  # the weights of the wide one and of those two
_PLATEAU_SHARES = ((0.001, 1, 0.02), (0.01, 0.1, 1))  # for wells that say nothing of the rest
_PINNED = 1e5  # the weight of a minimum in the regression
_TRAINING_SHARE = 0.3  # where nothing predicts well, the samples should at least lie on the curve
_SURFACE_RIDGES = tuple(10.0 ** np.arange(-6, 1))
_GAP = 3.0  # the least distance between two minima in the plane
_REACH = 0.9  # the half-side of the square around a minimum that holds its neighbours
_SIDE = 6.0  # how far a funnel takes to climb from its brim to the ceiling
_SUSPECTS = 5


class _Sketch(NamedTuple):
    layout: PictureLayout
    targets: Floats
    handicap: float = 0.0  # added to its held-out error in a comparison


def smooth_start(
    samples: LabelledSamples, s: Settings, rng: np.random.Generator, stretch: float
) -> Start:
    """Return the start that predicts left-out samples best and keeps the neighbours at home."""
    flat = s.n_components == 2
    sketches = _in_plane(samples, rng, stretch**0.5) if flat else _on_line(samples, s, stretch)
    rows, ridges = trial_rows(samples, rng), (s.ridge,) if s.ridge else start.RIDGES
    trial, y = samples.take(rows), heights(samples)[rows]
    targets, weights = np.array([each.targets[rows] for each in sketches]), np.ones(len(rows))
    weights[trial.minima] = _PINNED

    ranked = []
    for width, features in _kernels(trial, s.sigma_x):
        for ridge, *fits in ridge_path(features(trial.X), weights, targets, ridges):
            for sketch, Z, left_out in zip(sketches, *fits, strict=True):
                error, noise = _errors(trial, y, sketch, Z, left_out)
                ranked.append((error, noise, sketch, features, ridge, width))
    _, noise, sketch, features, ridge, width = min(ranked, key=lambda entry: entry[0])
    P = features(samples.X)
    w = _fit_at_home(samples, sketch, P, ridge)
    return Start(sketch.layout, features, P, w, ridge, width, noise, features.rays(P))


def _errors(
    trial: LabelledSamples, y: Floats, sketch: _Sketch, Z: Floats, left_out: Floats
) -> tuple[float, float]:
    """Return the error that ranks a regression on a sketch, and its plain leave-one-out error."""
    seen, unseen = ((sketch.layout.g(places) - y) ** 2 for places in (Z, left_out))
    strays = np.sum(outside(trial, sketch.layout, Z) > 1) / max(len(trial.neighbours), 1)
    error = start.scored(trial, y, unseen + _TRAINING_SHARE * seen)
    return round(error + strays + sketch.handicap, 8), float(unseen.mean())


def _kernels(samples: LabelledSamples, sigma_x: float | None) -> Iterator[tuple[float, KernelMap]]:
    """Yield the kernels to try: a wide Gaussian, plus two about the size of a neighbourhood."""
    origin, wide = samples.X.mean(axis=0), samples.per_spread
    narrow = (wide > 0) / np.median(samples.radius, axis=0)
    sites, root = start.landmarks(samples, 0.6) - origin, samples.spread
    widths = [sigma_x] if sigma_x else [root * share for share in _WIDTHS]
    for width, shares in [*product(widths, _SHARES), *product([sigma_x or root], _PLATEAU_SHARES)]:
        per_width = np.array([wide / width, *(narrow / radii for radii in _NARROW)])
        yield width, nystrom(Kernel(origin, per_width, np.array(shares), sites, samples.period))


def _fit_at_home(samples: LabelledSamples, sketch: _Sketch, P: Floats, ridge: float) -> Floats:
    """Ridge regression that raises the weights of straying neighbours until none strays."""
    layout, targets, weights = sketch.layout, sketch.targets, np.ones(len(P))
    gram, moment = P.T @ P + ridge * np.eye(P.shape[1]), P.T @ targets
    rows, added = samples.minima, np.full(len(samples.minima), _PINNED - 1)
    for _ in range(16):
        weights[rows] += added
        gram += P[rows].T @ (added[:, None] * P[rows])
        moment += P[rows].T @ (added[:, None] * targets[rows])
        w = cho_solve(cho_factor(gram), moment)
        rows = samples.neighbours[outside(samples, layout, P @ w) > 0.97]
        rows = rows[weights[rows] < _PINNED]
        if not len(rows):
            break
        added = 2 * weights[rows]
    return w


def _middle(samples: LabelledSamples, targets: Floats) -> Floats:
    """The map sends points that are far from all samples to z = 0, so that should be typical."""
    return (targets[samples.others] if len(samples.others) else targets).mean(axis=0)


def _on_line(samples: LabelledSamples, s: Settings, stretch: float) -> list[_Sketch]:
    """Return ways to place the samples on one curve, whose peaks are the passes of the tree.

    A sample goes where the curve has its height, to the left or the right of its well. One that is
    above a pass walks on over that peak: at its height the two basins are one.
    """
    y, tree, rows, k = heights(samples), samples.tree, samples.minima, len(samples.minima)
    basin = samples.basins
    if s.extra_minima and not s.at_passes and not tree.measured:
        rows = np.append(rows, _suspects(samples))
        tree = merge_tree(samples.X, samples.f, rows, period=samples.period)
        basin = np.where(samples.owner >= 0, samples.owner, tree.basin)
    depth, place = least_depth(samples, y), np.argsort(tree.order)
    brim = y[rows] + np.pad(depth, (0, len(rows) - k), constant_values=depth.min())
    brim = np.minimum(brim, y.max() / 2)[tree.order]
    tops = np.max([heights(samples, tree.passes), brim[:-1], brim[1:]], axis=0)
    passes = np.where(s.at_passes, tree.known, np.nan)
    curve = plan.curve_through(
        samples, y[rows[tree.order]], tops, passes, 1.25 * HALF_GAP * stretch
    )

    points = (samples.X - samples.X.mean(axis=0)) * samples.per_spread
    well, widest = place[basin], np.linalg.eigh(points.T @ points)[1][:, -1]
    split = ((points - points[rows[basin]]) @ widest).round(9)
    walks = [(well, np.where(way * split > 0, 1, -1), 0.0) for way in (1, -1)]
    # With every sample on one side the map is smoother, but the wells are drawn half empty.
    walks += [(well, np.full(len(y), side), 0.03) for side in (1, -1)]
    # Among many wells, a smooth map cannot send the others to theirs, but to an outer flank it can.
    far = (samples.owner < 0) & ~np.isin(np.arange(len(y)), rows)
    for end, out in () if s.at_passes else ((0, -1), (len(rows) - 1, 1)):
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
        sketches.append(_Sketch(layout, targets, handicap))
    return sketches


def _suspects(samples: LabelledSamples) -> Indices:
    """Return unmarked samples that are lower than all those around them, lowest first."""
    points, first = np.unique(samples.X * samples.per_spread, axis=0, return_index=True)
    if not len(rows := np.intersect1d(samples.others, first)):
        return rows
    count = min(len(points), max(5, min(20, round(len(rows) ** 0.5))))
    around = nearest(points, samples.X[rows] * samples.per_spread, count)[1]
    rows = rows[samples.f[rows] < samples.f[first[around[:, 1:]]].min(axis=1)]
    return rows[np.argsort(samples.f[rows], kind="stable")[:_SUSPECTS]]


def _in_plane(samples: LabelledSamples, rng: np.random.Generator, stretch: float) -> list[_Sketch]:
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
    layout = regressed_layout(samples, targets, rng, reach)
    if few:
        return [_Sketch(layout, targets)]
    # A projection folds f over itself, and the regression on it ripples with false minima.
    return [_Sketch(layout, targets, handicap=0.4), _funnel_sketch(samples, targets)]


def regressed_layout(
    samples: LabelledSamples, Z: Floats, rng: np.random.Generator, reach: float = _REACH
) -> PictureLayout:
    """Return the layout of a surface whose g is a regression of f on the samples' places."""
    rows = trial_rows(samples, rng, 500)
    y, per_width = heights(samples)[rows, None], np.outer([1 / 5, 1 / 1.4], np.ones(2))
    features = nystrom(Kernel(np.zeros(2), per_width, np.array([1, 0.01]), Z[rows], np.zeros(2)))
    P, wanted = features(Z[rows]), y - y.mean()
    ridge = start.best_ridge(samples.take(rows), y, P, wanted, _SURFACE_RIDGES)[1]
    g = partial(_around_mean, features.times(start.regression(P, wanted, ridge)), y.mean())
    return _surface(samples, Z, g, reach)


def _surface(
    samples: LabelledSamples, Z: Floats, g: Callable[[Floats], Floats], reach: float
) -> PictureLayout:
    curvature = 0.2 * least_depth(samples, heights(samples))
    return in_plane(Z[samples.minima], curvature, box_around(Z, 2), g, reach)


def _around_mean(deviation: KernelMap, mean: float, Z: Floats) -> Floats:
    return mean + deviation(Z)[:, 0]


def _funnel_sketch(samples: LabelledSamples, mapped: Floats) -> _Sketch:
    """Return wells at the bottom of a funnel, with the other samples up its side by height."""
    y, rest, targets = heights(samples), samples.others, mapped.copy()
    floors, last = y[samples.minima], max(mapped[samples.minima].tolist())
    brim = min((floors + least_depth(samples, y)).max(), (floors.max() + y.max()) / 2)
    distance = np.sqrt((1 + _SIDE * np.maximum(1 - y[rest] / brim, 0)) ** 2 - 1)
    targets[rest, 0] = last[0] + np.maximum(distance, 1.5)
    targets[rest, 1] = last[1] + 0.3 * (mapped[rest, 1] - mapped[:, 1].mean())
    targets -= _middle(samples, targets)
    g = partial(_funnel, targets[samples.minima], floors, brim)
    return _Sketch(_surface(samples, targets, g, _REACH), targets)


def _funnel(at: Floats, floors: Floats, brim: float, Z: Floats) -> Floats:
    away = np.hypot(cdist(Z, at).min(axis=1), 1) - 1
    return brim * (1 - away / _SIDE) + gaussian(Z, at) @ (floors - brim)
