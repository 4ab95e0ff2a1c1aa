"""What the starts of all maps share: trial samples, landmarks, and ridge regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from wellposed._types import Floats, Indices
from wellposed.models.lme.layout import PictureLayout
from wellposed.models.lme.maps import Direct, Map, spread_out
from wellposed.models.lme.samples import LabelledSamples

RIDGES = tuple(10.0 ** np.arange(-5, -0.9, 0.5))


@dataclass(frozen=True)
class Start:
    """A layout, the features of a map, and their weights at the start."""

    layout: PictureLayout
    features: Map  # which `times(w)` turns into the map
    P: Floats  # the samples' features, (n, r)
    w: Floats
    ridge: float  # the penalty on w that predicts left-out samples best
    sigma_x: float  # the width of K_x, in standard deviations
    error: float  # the mean squared error on left-out samples, in variances of f
    rays: Direct  # from P w to Z

    @cached_property
    def Z(self) -> Floats:
        """Where the samples start."""
        return self.rays(self.P @ self.w)


def outside(samples: LabelledSamples, layout: PictureLayout, Z: Floats) -> Floats:
    """Return how far each neighbour is from its minimum, as a share of the reach it is allowed."""
    near = samples.neighbours
    owner = samples.owner[near]
    return ((Z[near] - Z[samples.minima][owner]) / layout.reach[:, owner]).max(axis=(0, 2))


def trial_rows(samples: LabelledSamples, rng: np.random.Generator, count: int = 1500) -> Indices:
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


def ridge_path(
    P: Floats, weights: Floats, targets: Floats, ridges: Sequence[float]
) -> Iterator[tuple[float, Floats, Floats]]:
    """Yield each ridge with the fitted targets, (..., n, q), and their leave-one-out versions."""
    values, vectors = np.linalg.eigh(P.T @ (weights[:, None] * P))
    rotated = P @ vectors
    projected, squares = rotated.T @ (weights[:, None] * targets), rotated**2
    for ridge in ridges:
        shrink = 1 / (np.maximum(values, 0) + ridge)
        fitted = rotated @ (shrink[:, None] * projected)
        leverage = np.minimum(weights * (squares @ shrink), 1 - 1e-9)
        yield ridge, fitted, targets + (fitted - targets) / (1 - leverage[:, None])


def best_ridge(
    trial: LabelledSamples, y: Floats, P: Floats, wanted: Floats, ridges: Sequence[float]
) -> tuple[float, float]:
    """Return the least leave-one-out error of a regression of one column on P, and its ridge."""
    path = ridge_path(P, np.ones(len(P)), wanted, ridges)
    return min((scored(trial, y, (left_out - wanted) ** 2), ridge) for ridge, _, left_out in path)


def regression(P: Floats, wanted: Floats, ridge: float) -> Floats:
    """Return the weights of a ridge regression on P."""
    return cho_solve(cho_factor(P.T @ P + ridge * np.eye(P.shape[1])), P.T @ wanted)
