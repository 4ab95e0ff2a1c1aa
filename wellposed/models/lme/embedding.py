"""The map from x to z, and the features P in which it is linear: Z = P w."""

from __future__ import annotations

from dataclasses import dataclass

import casadi as ca
import numpy as np

from wellposed.models.lme.samples import Floats, Rows
from wellposed.models.lme.surface import gaussian, in_blocks


@dataclass(frozen=True)
class Basis:
    """The functions of x that an embedding combines.

    With landmarks, function j is k_x(x, landmark j), where k_x is a weighted sum of Gaussians.
    With none, the functions are the standardized inputs themselves.

    Attributes:
        origin: The point from which x and the landmarks are measured, (p,).
        per_width: One over each Gaussian's width along each input, (terms, p).
        shares: The weight of each Gaussian, (terms,).
        landmarks: The points at which the kernels sit, (m, p), or None for a linear embedding.
    """

    origin: Floats
    per_width: Floats
    shares: Floats
    landmarks: Floats | None = None

    def __call__(self, X: Floats) -> Floats:
        """Return the functions' values at the rows of X, (n, m)."""
        if self.landmarks is None:
            return (X - self.origin) * self.per_width[0]
        values = np.zeros((len(X), len(self.landmarks)))
        for share, scale in zip(self.shares, self.per_width, strict=True):
            values += share * gaussian((X - self.origin) * scale, self.landmarks * scale)
        return values

    def symbolic(self, x: ca.MX) -> ca.MX:
        """Return the functions of a CasADi column x, as a column."""
        if self.landmarks is None:
            return (x - self.origin) * self.per_width[0]
        steps = ca.repmat((x - self.origin).T, len(self.landmarks), 1) - self.landmarks
        return ca.exp(-(steps**2) @ ca.DM(self.per_width.T**2) / 2) @ ca.DM(self.shares)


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


def nystrom(basis: Basis) -> Embedding:
    """Return the features P of a kernel, such that P P' approximates K_x.

    When every sample is a landmark, P is K_x's eigenvectors times the roots of its eigenvalues.
    K_x is numerically singular, so the directions that it cannot resolve are left out.
    """
    assert basis.landmarks is not None
    values, vectors = np.linalg.eigh(basis(basis.landmarks + basis.origin))
    resolved = values > 1e-8 * values[-1]
    return Embedding(basis, vectors[:, resolved] / np.sqrt(values[resolved]))


def laplacian_form(features: Floats, P: Floats) -> Floats:
    """Return P' L P for the affinities K_x = features features', without forming K_x.

    L = diag(K_x 1) - K_x is divided by the sum of K_x, so that the form does not grow with n.
    """
    degree = features @ features.sum(axis=0)
    overlap = features.T @ P
    return (P.T @ (degree[:, None] * P) - overlap.T @ overlap) / degree.sum()


def spread_out(points: Floats, first: Rows, count: int) -> Rows:
    """Return up to `count` distinct rows: `first`, then always the farthest from those chosen."""
    chosen: list[int] = []
    distance = np.full(len(points), np.inf)
    while len(chosen) < count and (len(chosen) < len(first) or distance.max() > 0):
        chosen.append(int(first[len(chosen)] if len(chosen) < len(first) else distance.argmax()))
        # Rounding lets ties fall the same way whatever the units of X were.
        distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1).round(10))
    return np.array(chosen, dtype=np.intp)
