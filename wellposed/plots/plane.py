"""A model on the line or the plane through a point that one or two of its scalars span."""

import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import NDArray

from wellposed._types import Floats
from wellposed.declaration.layout import Layout
from wellposed.expressions.bridge import Compiled
from wellposed.frontend.solution import Solution

Limits = Sequence[Any]
_GRID_SECONDS = 2.0
_SMALL = 50  # variables and rows of a model whose whole mesh fits in memory at once
_FEWEST, _MOST = (200, 25), (801, 141)  # mesh points along each axis, of a line and of a plane


def checked_limits(limits: Limits, count: int, form: str) -> Floats:
    """`count` rising pairs of finite numbers."""
    window = np.array(limits, dtype=float, ndmin=2)
    if window.shape != (count, 2) or not (np.diff(window) > 0).all() or np.isinf(window).any():
        raise ValueError(f"limits must be {form}, not {limits!r}.")
    return window


def iterates(solution: Solution) -> list[Floats]:
    """The iterates that a solver recorded. Some record none."""
    steps = [x for _, x, _ in solution.outcome.steps if isinstance(x, np.ndarray)]
    return steps if len(steps) > 1 else []


def chosen(
    layout: Layout, coordinates: Sequence[str] | None, weights: Floats | None = None
) -> list[int]:
    """The columns to draw: those named, or else the two of most weight, or the first two."""
    if coordinates is None:
        order = np.arange(layout.size) if weights is None else np.argsort(-weights, kind="stable")
        return sorted(order[:2].tolist())
    names = [coordinates] if isinstance(coordinates, str) else coordinates
    columns = [layout.position(str(name), "variable") for name in names]
    if len(set(columns)) != len(columns) or len(columns) not in (1, 2):
        raise ValueError(f"coordinates must name one or two different scalars: {coordinates!r}.")
    return columns


@dataclass(frozen=True, eq=False)
class Grid:
    """On a mesh, the objective and each row or variable that varies. Variables follow the rows."""

    mesh: list[Floats]
    objective: Floats
    rows: dict[int, Floats]


class Plane:
    """The other variables stay where `point` has them, which by default is the solution.

    With a `ray`, they move along that instead, so that the plane holds it. `held` says which.
    """

    def __init__(
        self,
        solution: Solution,
        columns: list[int],
        point: Floats | None = None,
        ray: Floats | None = None,
        held: str = "held at the solution",
    ) -> None:
        self.solution, self.columns, self.held = solution, columns, held
        self.problem, self.declared = solution.problem, solution.declaration
        self.point = solution.outcome.x if point is None else point
        if not np.isfinite(self.point).all():
            raise ValueError(f"{solution.solver} ended at a point that is not finite.")
        self.labels = [self.declared.columns.label(column) for column in columns]
        self.lower, self.upper = self.problem.lower[columns], self.problem.upper[columns]
        self.basis = np.zeros((len(columns), self.problem.n))
        if ray is not None and ray[columns].any():
            leading = np.abs(ray[columns]).argmax()
            self.basis[leading] = ray / ray[columns[leading]]
        self.basis[:, columns] = np.eye(len(columns))
        moving = np.flatnonzero(self.basis.any(axis=0))
        rows, among = self.problem.functions.jacobian_pattern
        self.varying: NDArray[np.intp] = np.append(
            np.unique(rows[np.isin(among, moving)]), self.problem.m + moving
        )

    @property
    def title(self) -> str:
        others = self.problem.n - len(self.columns)
        return self.declared.name + f": a slice, with {others:,} more {self.held}" * bool(others)

    def path(self, solution: Solution) -> Floats:
        """A solve's start, the iterates that it recorded, and its end."""
        steps = iterates(solution)
        return np.array(
            [x[self.columns] for x in (solution.problem.x0, *steps, solution.outcome.x)]
        )

    def window(self, paths: Sequence[Floats], limits: Limits | None) -> Floats:
        """(low, high) for each coordinate: around the paths, but for iterates that fly far off."""
        if limits is not None:
            form = "((left, right), (bottom, top))" if len(self.columns) == 2 else "(left, right)"
            return checked_limits(limits, len(self.columns), form)
        centre, points = self.point[self.columns], np.vstack(paths)
        ends = np.vstack([path[[0, -1]] for path in paths])
        size = np.abs(ends[np.isfinite(ends).all(axis=1)] - centre).max(axis=0)
        size = np.fmax(size, np.abs(centre) / 2)
        size[size < 1e-6 * size.max()] = size.max()
        size[size < 1e-6] = 1
        size = np.maximum(
            size, 3.0 * self.problem.discrete[self.columns] * np.isinf(self.upper - self.lower)
        )
        box = np.clip([self.lower, self.upper], centre - 1e9 * size, centre + 1e9 * size)
        near = [p[(np.abs(p - centre) <= 3 * size).all(axis=1)] for p in (points, box)]
        shown = np.vstack([*near, centre - size / 2, centre + size / 2])
        middle, half = (shown.max(axis=0) + shown.min(axis=0)) / 2, 0.65 * np.ptp(shown, axis=0)
        # Equal scales keep angles true. The entries of one array most likely share a unit.
        alike = len({self.declared.columns.owner(column) for column in self.columns}) == 1
        if half.max() <= (10 if alike else 3) * half.min():
            half[:] = half.max()
        # Little room goes to what lies beyond a bound, unless a path does.
        low = np.fmin(self.lower, near[0].min(axis=0, initial=np.inf)) - 0.2 * half
        high = np.fmax(self.upper, near[0].max(axis=0, initial=-np.inf)) + 0.2 * half
        up, down = np.maximum(low - middle + half, 0), np.maximum(middle + half - high, 0)
        middle += np.where(up > 0, up, -down)
        return np.column_stack([middle - half, middle + half])

    def embedded(self, at: Floats) -> Floats:
        """The whole of x at these coordinates."""
        x = self.point + (at - self.point[self.columns]) @ self.basis
        x[self.columns] = at
        return np.asarray(x)

    def _evaluate(self, at: Floats) -> Floats:
        x, problem = self.embedded(at), self.problem
        values = np.concatenate([problem.constraints(x), x])[self.varying]
        return np.concatenate([[problem.objective(x)], values])

    def _evaluate_all(self, points: Floats) -> Floats:
        """A row for each point: in one call if the model is small, and else point by point."""
        functions, count = self.problem.functions, len(points)
        if self.problem.n + self.problem.m > _SMALL or functions.as_declared[2] is None:
            return np.array([self._evaluate(at) for at in points])
        x = self.point + (points - self.point[self.columns]) @ self.basis
        x[:, self.columns] = points
        if (key := f"mesh of {count}") not in functions.cache:
            one = functions.function
            xs, p = ca.MX.sym("x", functions.n * count), ca.MX.sym("p", len(self.problem.p))
            values = one.map(count)(ca.reshape(xs, functions.n, count), p)
            functions.cache[key] = Compiled([xs, p], ca.vec(ca.vertcat(*values)))
        values = functions.cache[key](x.ravel(), self.problem.p).reshape(count, -1)
        return np.hstack([values, x])[:, np.append(0, 1 + self.varying)]

    @np.errstate(all="ignore")
    def on(self, mesh: list[Floats]) -> Grid:
        """The model at each point of a mesh."""
        values = self._evaluate_all(np.column_stack([m.flat for m in mesh]))
        objective, *others = values.T.reshape(-1, *mesh[0].shape)
        rows = dict(zip(self.varying.tolist(), others, strict=True))
        return Grid(mesh, self.declared.sign * objective, rows)

    def grid(self, window: Floats) -> Grid:
        """A mesh as fine as can be evaluated in about two seconds."""
        at, count = self.point[self.columns], len(self.columns)
        # The quickest counts: the first evaluation also builds, and any may be held up.
        each = min(timeit.repeat(lambda: self._evaluate(at), number=1, repeat=6))
        affordable = min(_GRID_SECONDS / each, 2e7 / (1 + len(self.varying)))
        side = int(np.clip(affordable ** (1 / count), _FEWEST[count - 1], _MOST[count - 1]))
        return self.on(list(np.meshgrid(*(np.linspace(low, high, side) for low, high in window))))

    def heights(self, path: Floats) -> Floats:
        """Points as they are drawn: on a line they lie on the objective's graph."""
        if len(self.columns) == 2:
            return path
        return np.column_stack([path[:, 0], self.on([path[:, 0]]).objective])
