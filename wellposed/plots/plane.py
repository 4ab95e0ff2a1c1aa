"""A model on the plane through a point that two of its scalar variables span."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed.expressions.bridge import Array
from wellposed.modeling.declaration import Layout
from wellposed.modeling.solution import Solution

Limits = Sequence[Sequence[float]]
_GRID_SECONDS = 2.0


def entry(layout: Layout, label: str, kind: str) -> int:
    """The position of a scalar such as 'r', 'x[3]' or 'X[1, 2]'."""
    name, _, rest = (label, "", "") if label in layout.shapes else str(label).rpartition("[")
    if name in layout.shapes:
        try:
            index = [int(part) for part in rest.removesuffix("]").split(",") if part]
            positions = np.arange(layout.size)[layout.slices[name]]
            return int(positions.reshape(layout.shapes[name], order="F")[*index].item())
        except (ValueError, IndexError):
            pass
    known = ", ".join(repr(layout.label(k)) for k in range(min(layout.size, 6))) or "none"
    raise ValueError(f"{label!r} is not one scalar {kind}. The first ones are: {known}.")


@dataclass(frozen=True, eq=False)
class Grid:
    """The objective, and each row that varies on the plane, on a mesh."""

    x: Array
    y: Array
    objective: Array
    rows: dict[int, Array]


class Plane:
    """The other variables stay where `solution` has them."""

    def __init__(self, solution: Solution, coordinates: Sequence[str] | None) -> None:
        self.solution, self.problem = solution, solution._problem
        self.declared, self.point = solution._declared, solution._outcome.x
        if self.problem.n < 2:
            raise ValueError("This picture needs a model with at least two scalar variables.")
        self.columns = [0, 1]
        if coordinates is not None:
            names = [coordinates] if isinstance(coordinates, str) else coordinates
            self.columns = [entry(self.declared.columns, name, "variable") for name in names]
        if len(set(self.columns)) != 2 or len(self.columns) != 2:
            raise ValueError(f"coordinates must name two different scalars, not {coordinates!r}.")
        if not np.isfinite(self.point).all():
            raise ValueError(f"{solution.solver} ended at a point that is not finite.")
        self.labels = [self.declared.columns.label(column) for column in self.columns]
        self.lower, self.upper = self.problem.lower[self.columns], self.problem.upper[self.columns]

    def path(self, solution: Solution) -> Array:
        """A solve's iterates on the plane, from its start to its end."""
        steps = [x for _, x in solution._outcome.steps if isinstance(x, np.ndarray)]
        return np.array([x[self.columns] for x in (solution._x0, *steps, solution._outcome.x)])

    def window(self, paths: Sequence[Array], limits: Limits | None) -> Array:
        """((left, right), (bottom, top)): around the paths, but for iterates that fly far off."""
        if limits is not None:
            window = np.array(limits, dtype=float)
            if window.shape != (2, 2) or not (np.diff(window) > 0).all() or np.isinf(window).any():
                raise ValueError(f"limits must be ((left, right), (bottom, top)), not {limits!r}.")
            return window
        centre, points = self.point[self.columns], np.vstack(paths)
        ends = np.vstack([path[[0, -1]] for path in paths])
        size = np.abs(ends[np.isfinite(ends).all(axis=1)] - centre).max(axis=0)
        size = np.fmax(size, np.abs(centre) / 2)
        size[size < 1e-6 * size.max()] = size.max()
        size[size < 1e-6] = 1
        box = np.clip([self.lower, self.upper], centre - 1e9 * size, centre + 1e9 * size)
        near = [p[(np.abs(p - centre) <= 3 * size).all(axis=1)] for p in (points, box)]
        shown = np.vstack([*near, centre - size / 2, centre + size / 2])
        middle, half = (shown.max(axis=0) + shown.min(axis=0)) / 2, 0.65 * np.ptp(shown, axis=0)
        if half.max() <= 3 * half.min():
            half[:] = half.max()
        return np.column_stack([middle - half, middle + half])

    def grid(self, window: Array) -> Grid:
        """A mesh as fine as can be evaluated in about two seconds."""
        problem, point = self.problem, self.point.copy()
        rows, columns = problem.functions.jacobian_pattern
        varying = np.unique(rows[np.isin(columns, self.columns)])

        def evaluate(at: Any) -> Array:
            point[self.columns] = at
            objective = self.declared.sign * problem.objective(point)
            return np.concatenate([[objective], problem.constraints(point)[varying]])

        began = time.perf_counter()
        for _ in range(5):
            evaluate(self.point[self.columns])
        affordable = min(
            5 * _GRID_SECONDS / (time.perf_counter() - began), 2e7 / (1 + len(varying))
        )
        side = int(np.clip(affordable**0.5, 25, 141))
        x, y = np.meshgrid(*(np.linspace(low, high, side) for low, high in window))
        with np.errstate(all="ignore"):
            values = np.array([evaluate(at) for at in zip(x.flat, y.flat, strict=True)])
        objective, *others = values.T.reshape(-1, side, side)
        return Grid(x, y, objective, dict(zip(varying.tolist(), others, strict=True)))
