"""Smooth maps from x to z, the features P in which they are linear, and rays in a well."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed.landscapes.space import Floats, Rows, lifted
from wellposed.models.lme.surface import gaussian, in_blocks

_SOFT = (0.01, 0.1)  # the shares of a ray's rise over which its two ends are rounded off


@dataclass(frozen=True)
class Basis:
    """The functions of x that an embedding combines.

    With landmarks, function j is k_x(x, landmark j), where k_x is a weighted sum of Gaussians.
    With none, the functions are the standardized inputs themselves.
    """

    origin: Floats  # from which x and the landmarks are measured, (p,)
    per_width: Floats  # one over each Gaussian's width along each input, (terms, p)
    shares: Floats  # the weight of each Gaussian
    landmarks: Floats | None = None
    period: Any = 0  # of each input that is an angle

    def __call__(self, X: Floats) -> Floats:
        """Return the functions' values at the rows of X, (n, m)."""
        if self.landmarks is None:
            return (X - self.origin) * self.per_width[0]
        values = np.zeros((len(X), len(self.landmarks)))
        for share, scale in zip(self.shares, self.per_width, strict=True):
            ends = (
                lifted(A * scale, self.period * scale) for A in (X - self.origin, self.landmarks)
            )
            values += share * gaussian(*ends)
        return values


@dataclass(frozen=True)
class Embedding:
    """z = beta' k_x(x), as in the paper's equation (12); or z = B' x."""

    basis: Basis
    beta: Floats

    def __call__(self, X: Floats) -> Floats:
        """Return the embedded rows of X, one column for each column of beta."""
        return in_blocks(lambda x: self.basis(x) @ self.beta, X)

    def times(self, w: Floats) -> Embedding:
        """Return the embedding whose output is this one's times the matrix w."""
        return Embedding(self.basis, self.beta @ w)


@dataclass(frozen=True)
class Rays:
    """For each point, z = origin + direction s(level / rise), where s runs from 0 to 1.

    s(t) is 2 asin(sqrt(t)) / pi with its ends rounded off. So in a well that is half a cosine, g is
    about the level above the floor.
    """

    basin: Rows
    origin: Floats
    direction: Floats
    rise: Floats

    def __call__(self, levels: Any, library: Any = np) -> Any:
        """Return z for a column of levels, by NumPy or by CasADi."""
        share = 2 / np.pi * library.arctan(library.exp(self._odds(levels / self.rise, library) / 2))
        return self.origin + (share @ np.ones((1, self.origin.shape[1]))) * self.direction

    @staticmethod
    def _odds(t: Any, library: Any) -> Any:
        a, b = _SOFT
        return library.arcsinh(t / a) - library.arcsinh((1 - t) / b) + np.log(a / b)

    def derivatives(self, levels: Floats) -> tuple[Floats, Floats]:
        """Return the first and the second derivative of each z by its level."""
        t = levels / self.rise
        half, low, high = self._odds(t, np) / 2, np.hypot(t, _SOFT[0]), np.hypot(1 - t, _SOFT[1])
        slope, common = 1 / low + 1 / high, self.direction / (2 * np.pi * np.cosh(half) * self.rise)
        bend = (1 - t) / high**3 - t / low**3 - np.tanh(half) * slope**2 / 2
        return common * slope, common * bend / self.rise

    def take(self, rows: Any) -> Rays:
        """Return the rays of some of the points."""
        return Rays(*(part[rows] for part in vars(self).values()))


def nystrom(basis: Basis) -> Embedding:
    """Return the features P of a kernel, such that P P' approximates K_x.

    When every sample is a landmark, P is K_x's eigenvectors times the roots of its eigenvalues.
    K_x is numerically singular, so the directions that it cannot resolve are left out.
    """
    assert basis.landmarks is not None
    values, vectors = np.linalg.eigh(basis(basis.landmarks + basis.origin))
    resolved = values > 1e-8 * values[-1]
    return Embedding(basis, vectors[:, resolved] / np.sqrt(values[resolved]))


def spread_out(points: Floats, first: Rows, count: int) -> Rows:
    """Return up to `count` distinct rows: `first`, then always the farthest from those chosen."""
    chosen: list[int] = []
    distance = np.full(len(points), np.inf)
    while len(chosen) < count and (len(chosen) < len(first) or distance.max() > 0):
        chosen.append(int(first[len(chosen)] if len(chosen) < len(first) else distance.argmax()))
        # Rounding lets ties fall the same way whatever the units of X were.
        distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1).round(10))
    return np.array(chosen, dtype=np.intp)
