"""The map that gives each basin a well of its own, and the crude start for it.

A classifier picks the well, and the way from its minimum to x picks a ray in it. The model decides
the *level* P(x) w, which says how far along that ray x goes.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import product
from typing import Self, cast

import numpy as np

from wellposed._types import Floats, Indices
from wellposed.landscapes.space import unit
from wellposed.models.lme import start
from wellposed.models.lme.classifier import Classifier, classifier
from wellposed.models.lme.layout import (
    WELL_RADIUS,
    Curve,
    PictureLayout,
    craters,
    heights,
    line_of_wells,
)
from wellposed.models.lme.maps import Flanks, Kernel, KernelMap, Map, Rays, nystrom
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.start import Start, landmarks, scored, trial_rows
from wellposed.models.lme.surface import in_blocks

_DIPS = np.array([0.25, 0.6, 1.5, 4.0])  # the widths of a basin's own Gaussians, in radii
_WIDTHS = (0.4, 0.8, 1.6)  # sigma_x over the root of the number of inputs
_MIXES = ((0.003, 0.1), (0.1, 3.0))  # a narrow Gaussian's share, and the size of own features
_LEAST_RISE = 0.05  # in standard deviations of f; a ray that is shorter in level stalls the solver
_CORE = 0.1  # within this many radii of a minimum, z closes in on the bottom of the well
_OVER = 1e-4  # a point goes this share of a flank over its peak, so that the peak has pre-images
_BORDER = 0.01  # within these log-odds of another basin, z closes in on the rim


@dataclass(frozen=True)
class BasinMap(Map):
    """z(x) for k basins, p inputs and q components. A table (k, 2) is for the left and right."""

    name = "basins"
    wells = True

    classifier: Classifier
    positions: Floats  # the bottoms of the wells, (k, q)
    axes: Floats  # from a step in x to its direction in z, (k, p, q)
    reach: Floats  # the length of a ray, (k, 2)
    rise: Floats  # the level at its end, (k, 2)
    shared: KernelMap  # the part of the level that all basins share
    own: Floats  # the weights of each basin's own features, (k, features, levels)

    def __call__(self, X: Floats) -> Floats:
        def block(X: Floats) -> Floats:
            rays = self.rays(X)
            return rays(self.levels(X, rays.basin))

        return in_blocks(block, X)

    def times(self, w: Floats) -> Self:
        return replace(self, shared=self.shared.times(w), own=self.own @ w)

    @cached_property
    def _at_minima(self) -> Floats:
        return self.shared(self.classifier.sites)

    def levels(self, X: Floats, basin: Indices) -> Floats:
        """Return the points' levels. That of a minimum is zero."""
        levels = self.shared(X) - self._at_minima[basin]
        features = _own_features(self.classifier, X, basin)
        for b in np.unique(basin):
            levels[basin == b] += features[basin == b] @ self.own[b]
        return levels

    def rays(self, X: Floats) -> Rays:
        scores = self.classifier.scores(X)
        basin, lead = scores.argmax(axis=1), np.diff(np.sort(scores)[:, -2:]).min(axis=1, initial=1)
        steps, bottom = self.classifier.steps(X, basin), self.positions[basin]
        way = np.einsum("ip,ipq->iq", steps, self.axes[basin])
        way[np.abs(way).max(axis=1) < 1e-12, 0] = 1
        way, side = unit(way), (way[:, 0] > 0).astype(int)
        reach = self.reach[basin, side, None]
        # On a border, z reaches the point halfway to the next well, so no z in between is skipped.
        others = self.positions - bottom[:, None]
        ahead = 2 * np.einsum("ikq,iq->ik", others, way) / ((others**2).sum(axis=2) + 1e-300)
        nearness = ahead.max(axis=1, keepdims=True)
        rim = np.where(nearness > 0.5 / reach, 1 / np.maximum(nearness, 1e-300), reach)
        border = np.maximum(1 - lead[:, None] / _BORDER, 0)
        radii = np.linalg.norm(steps / self.classifier.radius[basin], axis=1, keepdims=True)
        length = reach * (1 - border) * radii / np.hypot(radii, _CORE)
        origin, rise = bottom + way * rim * border, self.rise[basin, side, None]
        return Rays(2 * basin + (way[:, 0] * length[:, 0] > 0), basin, origin, way * length, rise)

    def aimed(self, steps: Floats, basin: int, way: Floats) -> Floats:
        scale = np.where(self.classifier.per_side > 0, self.classifier.per_side, 1)
        now, back = steps @ self.axes[basin], np.linalg.pinv(self.axes[basin] / scale[:, None])
        return steps + (np.linalg.norm(now, axis=1, keepdims=True) * way - now) @ back / scale


@dataclass(frozen=True)
class Profile(BasinMap):
    """A basin map onto a curve whose peaks are the passes, where a level is a height.

    An inner well has no place above its two passes. A point that is higher goes outward to the
    first flank that reaches its height: at that height, the basins on its way are one with its own.
    """

    knots: Floats  # z and the height of the curve's ends, wells and peaks, (2, 2k + 1)

    def __call__(self, X: Floats) -> Floats:
        def block(X: Floats) -> Floats:
            levels = self.levels(X, basin := self.classifier(X))
            return self.flanks(X, basin, levels)(levels)

        return in_blocks(block, X)

    def flanks(self, X: Floats, basin: Indices, levels: Floats) -> Flanks:
        """Return each point's flank: the one it faces, else its well's other, else one outward."""
        curve, well = Curve(*self.knots), np.argsort(np.argsort(self.positions[:, 0]))[basin]
        way = np.einsum("ip,ip->i", self.classifier.steps(X, basin), self.axes[basin, :, 0])
        home, side = 2 * well + 1, np.where(way > -1e-12, 1, -1)
        y = curve.y[home] + levels[:, 0] - _OVER * np.abs(np.diff(curve.y)).min()
        side = np.where((curve.y[home + side] < y) & (y <= curve.y[home - side]), -side, side)
        peak = curve.first_peak(well, side, y)
        return Flanks.between(self.knots, basin, home, peak - side, peak)


def _own_features(found: Classifier, X: Floats, basin: Indices) -> Floats:
    """Return the distance from the basin's minimum, and Gaussian dips around it."""
    steps = found.steps(X, basin)
    radii = np.linalg.norm(steps / found.radius[basin], axis=1, keepdims=True)
    dips = -np.expm1(-0.5 * (radii / _DIPS) ** 2)
    return np.column_stack([np.linalg.norm(steps * found.per_side, axis=1), dips])


def basin_start(
    samples: LabelledSamples, s: Settings, rng: np.random.Generator, stretch: float
) -> Start:
    """Lay the wells out, choose the kernel, and start each level as a function of the distance."""
    found, y, k = classifier(samples), heights(samples), len(samples.minima)
    basin, floors = found(samples.X), y[samples.minima]
    layout, axes, reach, rise = _wells(samples, s, found, basin, rng, stretch)
    above, rows = (y - floors[basin])[:, None], trial_rows(samples, rng)
    trial, ranked = samples.take(rows), list[tuple]()
    root, origin = samples.spread, samples.X.mean(axis=0)
    sites, count = landmarks(trial, 0.2) - origin, 1 + len(_DIPS)
    # The start has one weight for each basin, on whichever feature suits all of them best.
    radial, member = _own_features(found, samples.X, basin), np.eye(k)[basin]
    sizes = (member.T @ above) / np.maximum(member.T @ radial, 1e-9)
    left = (above - sizes[basin] * radial)[rows]
    shape = int(np.argmin([scored(trial, y[rows], column**2) for column in left.T]))
    wanted, ridges = left[:, [shape]], (s.ridge,) if s.ridge else (*start.RIDGES, 0.3, 1)

    def attempt(width: float, mix: tuple[float, float], scale: Floats) -> None:
        per_width = np.outer([1, 3], scale / width)
        shared = nystrom(Kernel(origin, per_width, np.array([1, mix[0]]), sites, samples.period))
        pick = np.eye(shared.beta.shape[1] + k * count)
        own = mix[1] * pick[-k * count :].reshape(k, count, -1)
        parts = found, layout.positions, axes, reach, rise, shared.times(pick[: -k * count]), own
        features = BasinMap(*parts)
        P = features.levels(trial.X, basin[rows])
        error, ridge = start.best_ridge(trial, y[rows], P, wanted, ridges)
        ranked.append((error, len(ranked), ridge, width, mix, features, P))

    widths = [s.sigma_x] if s.sigma_x else root * np.array(_WIDTHS)
    for width, mix in product(widths, _MIXES):
        attempt(width, mix, samples.per_spread)
    # Narrow the kernel along the inputs on which a first fit depends most.
    _, _, ridge, width, mix, features, P = min(ranked)
    if 1 < root**2 <= 30:
        pilot = features.shared.times(start.regression(P, above[rows], ridge))
        X, nudges = trial.X[:: 1 + len(P) // 200], np.diag(0.01 * samples.X.std(axis=0))
        change = np.array([np.linalg.norm(pilot(X + h) - pilot(X - h)) for h in nudges]) + 1e-12
        for power in (0.5, 1):
            weights = change**power
            attempt(width, mix, samples.per_spread * weights * root / np.linalg.norm(weights))
    error, _, ridge, width, mix, features, _ = min(ranked)

    P, rays = features.levels(samples.X, basin), features.rays(samples.X)
    w = np.zeros((P.shape[1], 1))
    w[shape - k * count :: count, 0] = sizes[:, shape] / mix[1]
    if s.at_passes:
        curve = cast(Curve, layout.g)
        own = {field.name: getattr(features, field.name) for field in fields(features)}
        features = Profile(knots=np.array([curve.z, curve.y]), **own)
        rays = features.flanks(samples.X, basin, above)
        # On a flank too low to matter to the fit, a sample stays at its true height.
        low = rays.rise < _LEAST_RISE
        origin, rise = np.where(low, rays(above), rays.origin), np.maximum(rays.rise, _LEAST_RISE)
        rays = replace(rays, origin=origin, direction=rays.direction * ~low, rise=rise)
        # A level picks the flank, so it must be near the height from the start.
        w += start.regression(P, above - P @ w, ridge)
    return Start(layout, features, P, w, ridge, width, min(error, 1), rays)


def _wells(
    samples: LabelledSamples,
    s: Settings,
    found: Classifier,
    basin: Indices,
    rng: np.random.Generator,
    stretch: float,
) -> tuple[PictureLayout, Floats, Floats, Floats]:
    """Return the layout, and the map's `axes`, `reach` and `rise`."""
    floors, scale = heights(samples)[samples.minima, None], found.per_side
    if s.n_components == 2:
        layout, plane = craters(samples, rng, stretch)
        both = np.ones((len(floors), 2))
        return layout, np.tile(plane, (len(floors), 1, 1)), WELL_RADIUS * both, -floors * both
    layout, rims = line_of_wells(samples, basin, barriers=s.at_passes, stretch=stretch)
    order, axes = samples.tree.order, np.zeros_like(found.sites)
    # The right of a well is the half of its basin that faces the next well, and not the last.
    axes[order[:-1]] += (onward := unit(found.steps(found.sites[order[1:]], order[:-1]) * scale))
    axes[order[1:]] += onward
    axes[np.abs(axes).max(axis=1) < 1e-6, np.argmax(scale > 0)] = 1
    rise = np.maximum(rims - floors, _LEAST_RISE)
    return layout, (axes * scale)[:, :, None], np.abs(layout.reach[:, :, 0].T), rise
