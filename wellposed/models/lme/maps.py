"""The maps from x to z. Each is z = rays(P(x) w), where the model decides the weights w."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from types import ModuleType
from typing import ClassVar, Self

import numpy as np

from wellposed._types import Floats, Indices
from wellposed.landscapes.space import lifted
from wellposed.models.lme.surface import gaussian, in_blocks
from wellposed.models.lme.symbolic import Operand


class Map(ABC):
    """z(x). A start's map has the identity for w, so that its levels are the features P."""

    name: ClassVar[str]  # as `LME(embedding=)` takes it
    pinned: ClassVar[bool] = True  # whether it can send each minimum to a place that we choose
    wells: ClassVar[bool] = False  # whether it keeps each basin in a well of its own

    @abstractmethod
    def __call__(self, X: Floats) -> Floats:
        """Return the embedded rows of X."""

    @abstractmethod
    def times(self, w: Floats) -> Self:
        """Return the map whose levels are this one's times the matrix w."""

    def rays(self, X: Floats) -> Direct:
        """Return how the z of each row of X follows from its levels, P w."""
        return Direct(np.zeros(len(X), dtype=np.intp))

    def aimed(self, steps: Floats, basin: int, way: Floats) -> Floats:
        """Turn steps from a minimum so that z moves this way, if the map can tell how."""
        return steps


@dataclass(frozen=True)
class LinearMap(Map):
    """z = B' x, as in the paper's equation (9), for standardized inputs."""

    name = "linear"
    pinned = False

    origin: Floats
    scale: Floats
    beta: Floats

    def __call__(self, X: Floats) -> Floats:
        return (X - self.origin) * self.scale @ self.beta

    def times(self, w: Floats) -> Self:
        return replace(self, beta=self.beta @ w)


@dataclass(frozen=True)
class Kernel:
    """k_x(x, landmark), a weighted sum of Gaussians."""

    origin: Floats  # from which x and the landmarks are measured, (p,)
    per_width: Floats  # one over each Gaussian's width along each input, (terms, p)
    shares: Floats  # the weight of each Gaussian
    landmarks: Floats
    period: Floats | float = 0  # of each input that is an angle

    def __call__(self, X: Floats) -> Floats:
        """Return its values, with a row for each x and a column for each landmark."""
        values = np.zeros((len(X), len(self.landmarks)))
        for share, scale in zip(self.shares, self.per_width, strict=True):
            ends = (
                lifted(A * scale, self.period * scale) for A in (X - self.origin, self.landmarks)
            )
            values += share * gaussian(*ends)
        return values


@dataclass(frozen=True)
class KernelMap(Map):
    """z = beta' k_x(x), as in the paper's equation (12)."""

    name = "kernel"

    basis: Kernel
    beta: Floats

    def __call__(self, X: Floats) -> Floats:
        return in_blocks(lambda x: self.basis(x) @ self.beta, X)

    def times(self, w: Floats) -> Self:
        return replace(self, beta=self.beta @ w)


@dataclass(frozen=True)
class Direct:
    """For each point, z is its levels."""

    cell: Indices  # z is continuous among the points that share this number

    def __call__(self, levels: Operand, library: ModuleType = np) -> Operand:
        """Return z for a row of levels for each point, by NumPy or by CasADi."""
        return levels

    def derivatives(self, levels: Floats) -> tuple[Floats, Floats]:
        """Return the first and the second derivative of z by each level, (levels, n, q)."""
        first = np.eye(levels.shape[1])[:, None].repeat(len(levels), axis=1)
        return first, 0 * first

    def take(self, rows: Indices | slice) -> Self:
        """Return those of some of the points."""
        return type(self)(*(part[rows] for part in vars(self).values()))


@dataclass(frozen=True)
class Rays(Direct):
    """For each point, z = origin + direction s(level / rise), where s runs from 0 to 1.

    s(t) is 2 asin(sqrt(t)) / pi with its ends rounded off. So in a well that is half a cosine, g is
    about the level above the floor.
    """

    soft: ClassVar = (0.01, 0.1)  # the shares of the rise over which the two ends are rounded off

    basin: Indices
    origin: Floats
    direction: Floats
    rise: Floats

    def __call__(self, levels: Operand, library: ModuleType = np) -> Operand:
        share = 2 / np.pi * library.arctan(library.exp(self._odds(levels / self.rise, library) / 2))
        return self.origin + (share @ np.ones((1, self.origin.shape[1]))) * self.direction

    def _odds(self, t: Operand, library: ModuleType) -> Operand:
        a, b = self.soft
        return library.arcsinh(t / a) - library.arcsinh((1 - t) / b) + np.log(a / b)

    def derivatives(self, levels: Floats) -> tuple[Floats, Floats]:
        t, (a, b) = levels / self.rise, self.soft
        half, low, high = self._odds(t, np) / 2, np.hypot(t, a), np.hypot(1 - t, b)
        slope, common = 1 / low + 1 / high, self.direction / (2 * np.pi * np.cosh(half) * self.rise)
        bend = (1 - t) / high**3 - t / low**3 - np.tanh(half) * slope**2 / 2
        return (common * slope)[None], (common * bend / self.rise)[None]


@dataclass(frozen=True)
class Flanks(Rays):
    """Rays that climb a curve's flanks, whose feet lie `shift` below the points' own minima."""

    soft: ClassVar = (0.003, 0.003)

    shift: Floats

    def __call__(self, levels: Operand, library: ModuleType = np) -> Operand:
        return super().__call__(levels + self.shift, library)

    def derivatives(self, levels: Floats) -> tuple[Floats, Floats]:
        return super().derivatives(levels + self.shift)

    @classmethod
    def between(
        cls, knots: Floats, basin: Indices, home: Indices, foot: Indices, peak: Indices
    ) -> Self:
        """Return those that run from exactly one knot of a curve, (2, knots), to another."""
        z, y = knots[:, :, None]
        short = 2 / np.pi * np.arctan(np.exp(-np.arcsinh(1 / cls.soft[0]) / 2))  # s(0), 1 - s(1)
        way = (z[peak] - z[foot]) / (1 - 2 * short)
        return cls(
            foot + peak, basin, z[foot] - short * way, way, y[peak] - y[foot], y[home] - y[foot]
        )


def nystrom(basis: Kernel) -> KernelMap:
    """Return the features P of a kernel, such that P P' approximates K_x.

    When every sample is a landmark, P is K_x's eigenvectors times the roots of its eigenvalues.
    K_x is numerically singular, so the directions that it cannot resolve are left out.
    """
    values, vectors = np.linalg.eigh(basis(basis.landmarks + basis.origin))
    resolved = values > 1e-8 * values[-1]
    return KernelMap(basis, vectors[:, resolved] / np.sqrt(values[resolved]))


def spread_out(points: Floats, first: Indices, count: int) -> Indices:
    """Return up to `count` distinct rows: `first`, then always the farthest from those chosen."""
    chosen: list[int] = []
    distance = np.full(len(points), np.inf)
    while len(chosen) < count and (len(chosen) < len(first) or distance.max() > 0):
        chosen.append(int(first[len(chosen)] if len(chosen) < len(first) else distance.argmax()))
        # Rounding lets ties fall the same way whatever the units of X were.
        distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1).round(10))
    return np.array(chosen, dtype=np.intp)
