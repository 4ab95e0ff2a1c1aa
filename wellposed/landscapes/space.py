"""Boxes, and distances where some inputs are angles. A period of 0 marks an input that is none."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors import NearestNeighbors

from wellposed._types import Floats, Indices, Mask

Angles = Mapping[Hashable, float | None] | Sequence[Hashable] | int | str | None

MAX_MINIMA = 30
MAX_SAMPLES = 500_000
TREE_INPUTS = 7  # with more, a k-d tree is no quicker than comparing all pairs


def wrapped(steps: Floats, period: Floats) -> Floats:
    """Return the steps, each taken the shorter way round."""
    return steps - period * np.round(steps / np.where(period, period, 1)) if period.any() else steps


def radii(X: Floats, centre: Floats, radius: Floats | float, period: Floats) -> Floats:
    """Return the distances from a centre, in the radii of an ellipsoid around it."""
    return np.linalg.norm(wrapped(X - centre, period) / radius, axis=-1)


def lifted(X: Floats, period: Floats) -> Floats:
    """Return the points with each angle on a circle, where plain distances know no seam."""
    if not (turns := period > 0).any():
        return X
    radius = period[turns] / (2 * np.pi)
    angles = X[:, turns] / radius
    return np.hstack([X[:, ~turns], radius * np.cos(angles), radius * np.sin(angles)])


def unit(vectors: Floats) -> Floats:
    """Return the rows at length one, or zero if they have none."""
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(length > 0, length, 1)


def nearest(points: Floats, queries: Floats, k: int) -> tuple[Floats, Indices]:
    """Return the distances and rows of each query's k nearest points."""
    algorithm = "kd_tree" if points.shape[1] <= TREE_INPUTS else "brute"
    index = NearestNeighbors(n_neighbors=k, algorithm=algorithm).fit(points)
    size = min(2000, 1 + 10**10 // points.size)  # short blocks, so that Ctrl-C is heard
    blocks = [index.kneighbors(queries[i : i + size]) for i in range(0, len(queries), size)]
    return np.vstack([block[0] for block in blocks]), np.vstack([block[1] for block in blocks])


def chosen_inputs(chosen: Angles | Hashable, inputs: Iterable[Hashable]) -> Mask:
    """Return a mask of the inputs that `periodic=` lists, by position or by name."""
    mask = np.zeros(len(names := list(inputs)), dtype=bool)
    chosen = list(chosen) if isinstance(chosen, Mapping) else chosen
    for each in np.atleast_1d(np.array([] if chosen is None else chosen, dtype=object)):
        numbered = isinstance(each, int | np.integer) and -len(names) <= each < len(names)
        if isinstance(each, bool) or not (numbered or each in names):
            raise ValueError(f"periodic lists inputs by position or name; there is no {each!r}")
        mask[each if numbered else names.index(each)] = True
    return mask


class Box:
    """Maps between a box and the unit cube of the inputs that are free to vary.

    A point may leave the cube along a periodic axis, and stands for the one a whole turn away.
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        lower, upper = (np.array(bound, dtype=float, ndmin=1) for bound in (lower, upper))
        sizes = {lower.size, upper.size}
        if lower.ndim > 1 or upper.ndim > 1 or len(sizes - {1}) > 1 or 0 in sizes:
            raise ValueError(
                "lower and upper need one number for each input; "
                f"their shapes are {lower.shape} and {upper.shape}"
            )
        self.lower, self.upper = (np.array(bound) for bound in np.broadcast_arrays(lower, upper))
        self.free = self.upper > self.lower
        self.width = (self.upper - self.lower)[self.free]
        self.period = np.zeros(len(self.width))  # in the cube, so 1 or 0

    def from_unit(self, U: Floats) -> Floats:
        """Return the points of the box, exactly on a bound where U is 0 or 1."""
        X, U = np.tile(self.lower, (len(U), 1)), U - self.period * np.floor(U)
        X[:, self.free] = (1 - U) * self.lower[self.free] + U * self.upper[self.free]
        return X.clip(self.lower, self.upper)

    def to_unit(self, X: Floats) -> Floats:
        """Return the points of the unit cube."""
        return self.clip((X - self.lower)[:, self.free] / self.width)

    def clip(self, U: Floats) -> Floats:
        """Stop points at the cube's walls."""
        return np.where(self.period, U, U.clip(0, 1))

    def step(self, start: Floats, end: Floats) -> Floats:
        """Return the shortest way between points of the cube."""
        return wrapped(end - start, self.period)

    def apart(self, start: Floats, end: Floats) -> Floats:
        """Return the length of that way."""
        return np.linalg.norm(self.step(start, end), axis=-1)
