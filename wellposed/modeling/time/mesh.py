"""A mesh on [0, 1], with three Radau points in each interval."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.polynomial.polynomial import polyvander

from wellposed._types import Floats, Indices

POINTS = np.array([4 - 6**0.5, 4 + 6**0.5, 10]) / 10
WEIGHTS = np.array([16 - 6**0.5, 16 + 6**0.5, 4]) / 36
# Where an interval has values, by their number: a state's cubic, a control's parabola, a constant.
SUPPORT = {4: np.append(0, POINTS), 3: POINTS, 1: np.array([0.5])}
_BASES = {count: np.linalg.inv(polyvander(at, count - 1)) for count, at in SUPPORT.items()}
# The slopes of a state's cubic at the Radau points, times their weights.
SLOPES = WEIGHTS[:, None] * (polyvander(POINTS, 2) * [1, 2, 3]) @ _BASES[4][1:]
# A control that changes by this share of its range at an edge has a switch there. Its time is known
# well enough between intervals of this width: the objective is off by the square of that.
JUMP, NARROW = 0.1, 2e-3


def basis(count: int, local: Floats) -> Floats:
    """Lagrange's polynomials for so many values, with a row for each place within an interval."""
    return np.asarray(polyvander(local, count - 1) @ _BASES[count])


class Mesh:
    """`nodes` are 0 and then the Radau points, the last of which ends its interval."""

    def __init__(self, edges: Floats) -> None:
        self.edges, self.widths, self.intervals = edges, np.diff(edges), len(edges) - 1
        self.nodes = np.append(0, self.inside(POINTS))
        self.nodes[::3] = edges
        self.weights = np.outer(self.widths, WEIGHTS).ravel()

    def inside(self, local: Floats) -> Floats:
        """These places in each interval."""
        return np.asarray(self.edges[:-1, None] + np.outer(self.widths, local)).ravel()

    def support(self, count: int) -> Floats:
        """Where a function with so many values in each interval has them."""
        return {4: self.nodes, 3: self.nodes[1:], 1: self.edges[:-1] + self.widths / 2}[count]

    def places(self, count: int) -> Indices:
        """For each interval, which of those values are its own."""
        return np.add.outer(np.arange(self.intervals) * min(count, 3), np.arange(count))

    def stencil(self, count: int, shares: Floats) -> tuple[Indices, Floats]:
        """For each share, which of a function's values give it, and their weights.

        An edge belongs to the interval that it ends.
        """
        cell = np.clip(np.searchsorted(self.edges, shares) - 1, 0, self.intervals - 1)
        weights = basis(count, (shares - self.edges[cell]) / self.widths[cell])
        columns = np.add.outer(cell * min(count, 3), np.arange(count))
        exact = self.support(count)[columns] == shares[:, None]
        return columns, np.where(exact.any(axis=1, keepdims=True), exact, weights)

    @cached_property
    def slopes(self) -> sp.coo_array:
        """From a state's values to its increments at the Radau points, which quadrature sums."""
        rows, columns = np.arange(3 * self.intervals).repeat(4), self.places(4).repeat(3, axis=0)
        return sp.coo_array((np.tile(SLOPES.ravel(), self.intervals), (rows, columns.ravel())))

    def split(self, parts: Indices, extra: Floats | None = None) -> "Mesh":
        """With each interval cut into so many equal parts, and at any extra shares."""
        cell = np.arange(self.intervals).repeat(parts)
        step = np.arange(len(cell)) - (parts.cumsum() - parts)[cell]
        edges = np.append(self.edges[cell] + self.widths[cell] * step / parts[cell], 1)
        return Mesh(edges if extra is None else np.union1d(edges, extra))

    def halved(self) -> "Mesh":
        return self.split(np.full(self.intervals, 2))
