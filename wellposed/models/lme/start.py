"""Choose the sketch, sigma_x and the ridge by leave-one-out error, and fit the start from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from wellposed.landscapes.space import Floats, Rows
from wellposed.models.lme.layout import Layout, heights
from wellposed.models.lme.maps import Basis, Embedding, Rays, nystrom, spread_out
from wellposed.models.lme.samples import LabelledSamples

_WIDTHS = (0.45, 1.0, 2.4)  # sigma_x over the root of the number of inputs
_NARROW = (1.2, 0.5)  # the widths of the two narrow Gaussians in k_x, in radii of a neighbourhood
_SHARES = ((1, 0.01, 0.001), (1, 0.1, 0.04))  # the weights of the wide one and of those two
_PLATEAU_SHARES = ((0.001, 1, 0.02), (0.01, 0.1, 1))  # for wells that say nothing of the rest
RIDGES = tuple(10.0 ** np.arange(-5, -0.9, 0.5))
_PINNED = 1e5  # the weight of a minimum in the regression
_TRAINING_SHARE = 0.3  # where nothing predicts well, the samples should at least lie on the curve


@dataclass(frozen=True)
class Start:
    """A layout, the features of a map, and their weights at the start."""

    layout: Layout
    features: Any  # an Embedding or a BasinMap, which `times(w)` turns into the map
    P: Floats  # the samples' features, (n, r)
    w: Floats
    ridge: float  # the penalty on w that predicts left-out samples best
    sigma_x: float | None  # the kernel's width in standard deviations, if there is a kernel
    error: float  # the mean squared error on left-out samples, in variances of f
    rays: Rays | None = None  # the samples' rays, if each basin has its own well

    def place(self, levels: Any, library: Any = np) -> Any:
        """Return Z for a value of P w."""
        return levels if self.rays is None else self.rays(levels, library)

    @cached_property
    def Z(self) -> Floats:
        """Where the samples start."""
        return self.place(self.P @ self.w)


@dataclass(frozen=True)
class Sketch:
    """A layout with a place for every sample, which a smooth map starts from."""

    layout: Layout
    targets: Floats
    handicap: float = 0.0  # added to its held-out error in a comparison


def outside(samples: LabelledSamples, layout: Layout, Z: Floats) -> Floats:
    """Return how far each neighbour is from its minimum, as a share of the reach it is allowed."""
    near = samples.neighbours
    owner = samples.owner[near]
    return ((Z[near] - Z[samples.minima][owner]) / layout.reach[:, owner]).max(axis=(0, 2))


def trial_rows(samples: LabelledSamples, rng: np.random.Generator, count: int = 1500) -> Rows:
    """Return the minima and about `count` distinct samples, with neighbours and others alike."""
    distinct = np.unique(samples.X, axis=0, return_index=True)[1]
    near, far = (
        rng.permutation(np.intersect1d(rows, distinct))
        for rows in (samples.neighbours, samples.others)
    )
    near = near[: max(count // 2, count - len(far))]
    return np.union1d(samples.minima, np.append(near, far[: count - len(near)]))


def scored(samples: LabelledSamples, y: Floats, squares: Floats) -> float:
    """Return the error of a fit. The others stand for new points, and count as in a held-out R²."""
    far, near = samples.others, samples.neighbours
    error = squares[far].mean() / max(y[far].var(), 0.05) if len(far) else 0.0
    return round(error + squares[near].sum() / max(len(near), 1) / (2 * max(y.var(), 0.05)), 8)


def landmarks(samples: LabelledSamples, inner_share: float) -> Floats:
    """Return the samples on which the kernels sit, with this share in the neighbourhoods."""
    count, inner = 170 + 12 * len(samples.minima), np.append(samples.minima, samples.neighbours)
    near = samples.X[inner] / np.median(samples.radius, axis=0)
    chosen = inner[spread_out(near, np.arange(len(samples.minima)), int(inner_share * count))]
    return samples.X[spread_out(samples.X * samples.per_spread, chosen, count)]


def kernel_start(
    samples: LabelledSamples,
    sketches: list[Sketch],
    rng: np.random.Generator,
    *,
    sigma_x: float | None,
    ridge: float | None,
) -> Start:
    """Return the start that predicts left-out samples best and keeps the neighbours at home."""
    rows = trial_rows(samples, rng)
    trial = samples.take(rows)
    y = heights(samples)[rows]
    layouts, targets = [s.layout for s in sketches], [s.targets[rows] for s in sketches]

    def error(index: int, Z: Floats, Z_left_out: Floats) -> float:
        g = layouts[index].g
        squares = (g(Z_left_out) - y) ** 2 + _TRAINING_SHARE * (g(Z) - y) ** 2
        strays = np.sum(outside(trial, layouts[index], Z) > 1) / max(len(trial.neighbours), 1)
        return round(scored(trial, y, squares) + strays + sketches[index].handicap, 8)

    weights = np.ones(len(rows))
    weights[trial.minima] = _PINNED
    ranked = []
    for width, features in _kernels(trial, sigma_x):
        P = features(trial.X)
        scores = {
            (index, penalty): error(index, *fitted)
            for penalty, fits in ridge_path(P, weights, targets, (ridge,) if ridge else RIDGES)
            for index, fitted in enumerate(fits)
        }
        index, penalty = min(scores, key=scores.__getitem__)
        w, heavier = _fit_at_home(trial, layouts[index], P, targets[index], penalty)
        ((_, (fitted,)),) = ridge_path(P, heavier, [targets[index]], (penalty,))
        strays = int(np.sum(outside(trial, layouts[index], P @ w) > 1))
        noise = float(np.mean((layouts[index].g(fitted[1]) - y) ** 2))
        ranked.append(((strays, error(index, *fitted)), index, penalty, width, features, noise))

    _, index, penalty, width, features, noise = min(ranked, key=lambda entry: entry[0])
    P = features(samples.X)
    w, _ = _fit_at_home(samples, layouts[index], P, sketches[index].targets, penalty)
    return Start(layouts[index], features, P, w, penalty, width, noise)


def _kernels(samples: LabelledSamples, sigma_x: float | None) -> Iterator[tuple[float, Embedding]]:
    """Yield the kernels to try: a wide Gaussian, plus two about the size of a neighbourhood."""
    origin, wide = samples.X.mean(axis=0), samples.per_spread
    narrow = (wide > 0) / np.median(samples.radius, axis=0)
    sites, root = landmarks(samples, 0.6) - origin, np.count_nonzero(wide) ** 0.5
    widths = [sigma_x] if sigma_x else [root * share for share in _WIDTHS]
    for width, shares in [*product(widths, _SHARES), *product([sigma_x or root], _PLATEAU_SHARES)]:
        per_width = np.array([wide / width, *(narrow / radii for radii in _NARROW)])
        yield width, nystrom(Basis(origin, per_width, np.array(shares), sites, samples.period))


def ridge_path(
    P: Floats, weights: Floats, targets: list[Floats], ridges: tuple[float, ...]
) -> Iterator[tuple[float, list[tuple[Floats, Floats]]]]:
    """Yield for each ridge every target's fitted values and their leave-one-out versions."""
    values, vectors = np.linalg.eigh(P.T @ (weights[:, None] * P))
    rotated, wanted = P @ vectors, np.hstack(targets)
    projected, squares = rotated.T @ (weights[:, None] * wanted), rotated**2
    for ridge in ridges:
        shrink = 1 / (np.maximum(values, 0) + ridge)
        fitted = rotated @ (shrink[:, None] * projected)
        leverage = np.minimum(weights * (squares @ shrink), 1 - 1e-9)
        left_out = wanted + (fitted - wanted) / (1 - leverage[:, None])
        pairs = zip(np.hsplit(fitted, len(targets)), np.hsplit(left_out, len(targets)), strict=True)
        yield ridge, list(pairs)


def _fit_at_home(
    samples: LabelledSamples, layout: Layout, P: Floats, targets: Floats, ridge: float
) -> tuple[Floats, Floats]:
    """Ridge regression that raises the weights of straying neighbours until none strays."""
    weights = np.ones(len(P))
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
    return w, weights
