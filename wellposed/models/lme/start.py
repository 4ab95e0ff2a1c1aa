"""Choose the sketch, sigma_x and the ridge by leave-one-out error, and fit the start from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from wellposed.models.lme.embedding import Basis, Embedding, nystrom, spread_out
from wellposed.models.lme.layout import Layout, Sketch, heights
from wellposed.models.lme.samples import Floats, LabelledSamples, Rows

_WIDTHS = (0.45, 1.0, 2.4)  # sigma_x over the root of the number of inputs
_NARROW = (1.2, 0.5)  # the widths of the two narrow Gaussians in k_x, in radii of a neighbourhood
_SHARES = ((1, 0.01, 0.001), (1, 0.1, 0.04))  # the weights of the wide one and of those two
_PLATEAU_SHARES = ((0.001, 1, 0.02), (0.01, 0.1, 1))  # for wells that say nothing of the rest
_RIDGES = tuple(10.0 ** np.arange(-5, -0.9, 0.5))
_PINNED = 1e5  # the weight of a minimum in the regression
_TRAINING_SHARE = 0.3  # where nothing predicts well, the samples should at least lie on the curve
_TRIAL_ROWS = 1500


@dataclass(frozen=True)
class Start:
    """A map that places the samples about as a sketch does.

    Attributes:
        layout: The sketch's layout, moved so that z = 0 is a typical place.
        features: The map from x to a row of P.
        P: The features of the samples, (n, r).
        w: The start's weights, (r, q).
        ridge: The penalty on w that went with them.
        sigma_x: The kernel's width in standard deviations of the inputs; None if there is none.
        error: The sketch's mean squared error on left-out samples, in variances of f.
    """

    layout: Layout
    features: Embedding
    P: Floats
    w: Floats
    ridge: float
    sigma_x: float | None
    error: float


def outside(samples: LabelledSamples, layout: Layout, Z: Floats) -> Floats:
    """Return how far each neighbour is from its minimum, as a share of the reach it is allowed."""
    near = samples.neighbours
    owner = samples.owner[near]
    return ((Z[near] - Z[samples.minima][owner]) / layout.reach[:, owner]).max(axis=(0, 2))


def trial_rows(samples: LabelledSamples, rng: np.random.Generator, count: int) -> Rows:
    """Return the minima and about `count` distinct samples, with neighbours and others alike."""
    distinct = np.unique(samples.X, axis=0, return_index=True)[1]
    near, far = (
        rng.permutation(np.intersect1d(rows, distinct))
        for rows in (samples.neighbours, samples.others)
    )
    near = near[: max(count // 2, count - len(far))]
    return np.union1d(samples.minima, np.append(near, far[: count - len(near)]))


def kernel_start(
    samples: LabelledSamples,
    sketches: list[Sketch],
    rng: np.random.Generator,
    *,
    sigma_x: float | None,
    ridge: float | None,
) -> Start:
    """Return the start that predicts left-out samples best and keeps the neighbours at home."""
    rows = trial_rows(samples, rng, _TRIAL_ROWS)
    trial = samples.take(rows)
    y = heights(samples)[rows]
    # The map sends points that are far from all samples to z = 0, so that should be a typical z.
    typical = rows[trial.others] if len(trial.others) else rows
    middles = [sketch.targets[typical].mean(axis=0) for sketch in sketches]
    layouts = [s.layout.shifted(-middle) for s, middle in zip(sketches, middles, strict=True)]
    targets = [s.targets[rows] - middle for s, middle in zip(sketches, middles, strict=True)]

    # The others stand for new points, so their error counts as it would in a held-out R².
    groups = [(trial.others, max(y[trial.others].var(), 0.05))] if len(trial.others) else []
    groups += [(trial.neighbours, 2 * max(y.var(), 0.05))] if len(trial.neighbours) else []

    def error(index: int, Z: Floats, Z_left_out: Floats) -> float:
        g = layouts[index].g
        squares = (g(Z_left_out) - y) ** 2 + _TRAINING_SHARE * (g(Z) - y) ** 2
        errors = [squares[group].mean() / scale for group, scale in groups]
        strays = np.sum(outside(trial, layouts[index], Z) > 1) / max(len(trial.neighbours), 1)
        return round(sum(errors) + strays + sketches[index].handicap, 8)

    weights = np.ones(len(rows))
    weights[trial.minima] = _PINNED
    ranked = []
    for width, features in _kernels(trial, sigma_x):
        P = features(trial.X)
        scores = {
            (index, penalty): error(index, *fitted)
            for penalty, fits in _ridge_path(P, weights, targets, (ridge,) if ridge else _RIDGES)
            for index, fitted in enumerate(fits)
        }
        index, penalty = min(scores, key=scores.__getitem__)
        w, heavier = _fit_at_home(trial, layouts[index], P, targets[index], penalty)
        ((_, (fitted,)),) = _ridge_path(P, heavier, [targets[index]], (penalty,))
        strays = int(np.sum(outside(trial, layouts[index], P @ w) > 1))
        noise = float(np.mean((layouts[index].g(fitted[1]) - y) ** 2))
        ranked.append(((strays, error(index, *fitted)), index, penalty, width, features, noise))

    _, index, penalty, width, features, noise = min(ranked, key=lambda entry: entry[0])
    P = features(samples.X)
    wanted = sketches[index].targets - middles[index]
    w, _ = _fit_at_home(samples, layouts[index], P, wanted, penalty)
    return Start(layouts[index], features, P, w, penalty, width, noise)


def _kernels(samples: LabelledSamples, sigma_x: float | None) -> Iterator[tuple[float, Embedding]]:
    """Yield the kernels to try: a wide Gaussian, plus two about the size of a neighbourhood."""
    origin, wide = samples.X.mean(axis=0), samples.per_spread
    narrow = (wide > 0) / np.median(samples.radius, axis=0)
    X = samples.X - origin
    count = 170 + 12 * len(samples.minima)
    inner = np.append(samples.minima, samples.neighbours)
    chosen = inner[spread_out(X[inner] * narrow, np.arange(len(samples.minima)), int(0.6 * count))]
    landmarks = X[spread_out(X * wide, chosen, count)]
    root = np.count_nonzero(wide) ** 0.5
    widths = [sigma_x] if sigma_x else [root * share for share in _WIDTHS]
    for width, shares in [*product(widths, _SHARES), *product([sigma_x or root], _PLATEAU_SHARES)]:
        per_width = np.array([wide / width, *(narrow / radii for radii in _NARROW)])
        yield width, nystrom(Basis(origin, per_width, np.array(shares), landmarks))


def _ridge_path(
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
