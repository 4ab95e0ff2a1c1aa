"""A Model seen as a landscape: a solver finds its minima, and its samples are feasible."""

from dataclasses import replace
from functools import cached_property

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from wellposed._types import Floats, Mask
from wellposed.analysis.multistart import multistart
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.landscapes.descent import SAME, End
from wellposed.landscapes.space import Box
from wellposed.landscapes.symmetry import Copies
from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import ROUNDING

EVALUATIONS_PER_SOLVE = 200
_FEASIBLE = 1e-6
_TARGET = "point to project"


def _problem(model: Model) -> Problem:
    declared = model.declaration
    return declared.problem(declared.flat_point(), declared.flat_parameters())


class ModelObjective:
    """A model's objective as a function of its variables, each flattened as NumPy does.

    It is negated if the model maximizes, and NaN where a constraint fails.
    """

    def __init__(self, model: Model, lower: ArrayLike | None, upper: ArrayLike | None) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"the objective must be a function or a Model, not {type(model)}")
        self.model = model.copy()
        self.negated = self.model.declaration.sign < 0
        columns = self.model.declaration.columns
        places = columns.split(np.arange(columns.size, dtype=float))
        self.order = np.concatenate([[], *map(np.ravel, places.values())]).astype(int)
        self.names = [columns.label(i) for i in self.order]
        own = _problem(self.model)
        self._solver = "bonmin" if own.discrete.any() else "ipopt"
        given = Box(-np.inf if lower is None else lower, np.inf if upper is None else upper)
        if given.lower.size not in (1, columns.size):
            raise ValueError(
                f"lower and upper have {given.lower.size} entries for {columns.size} inputs"
            )
        self.box = Box(
            np.maximum(given.lower, own.lower[self.order]),
            np.minimum(given.upper, own.upper[self.order]),
        )
        low, high = self._flat(self.box.lower), self._flat(self.box.upper)
        for name, part in columns.slices.items():
            boxed = replace(self.model.variables[name], lower=low[part], upper=high[part])
            self.model.edit().variables[name] = boxed

    def __call__(self, X: Floats) -> Floats:
        problem = self._problem
        values = [problem.objective(self._flat(x)) for x in X]
        return np.where(self.feasible(X), values, np.nan)

    def slack(self, height: float, share: float = 1e-4) -> float:
        """Return by how much two solves that end at one optimum may differ in height."""
        return share * max(1, self._problem.magnitude(height)) + ROUNDING * abs(height)

    def gradient(self, X: Floats) -> Floats:
        """Return the objective's exact gradient at each row."""
        return np.array([self._problem.gradient(self._flat(x))[self.order] for x in X])

    def linearized(self, x: Floats) -> tuple[Floats, Floats]:
        """Return each side of each constraint as a value that must be >= 0, and their Jacobian."""
        problem, at = self._problem, self._flat(x)
        values, J = problem.constraints(at), problem.jacobian(at).toarray()[:, self.order]
        room = np.append(values - problem.row_lower, problem.row_upper - values)
        sided = np.isfinite(np.append(problem.row_lower, problem.row_upper))
        return room[sided], np.nan_to_num(np.vstack([J, -J])[sided])

    def inputs(self, point: ArrayLike | Solution) -> ArrayLike:
        """Return a Solution's variables as one array, and any other point as it is."""
        if not isinstance(point, Solution):
            return point
        return np.concatenate([np.ravel(point[name]) for name in self.model.variables])

    def descend(self, x: Floats) -> tuple[Floats, float]:
        """Solve from x. The height is NaN if the solver did not converge."""
        end, f = self._point(self.model.solve(self._solver, start=self._named(x)))
        u = self.box.to_unit(end[None])[0]
        seam = (self.box.period > 0) & (np.abs(u - 0.5) > 0.5 - SAME)
        if seam.any():  # to the solver it is a wall, so go on from its other side
            across = self.box.from_unit(np.where(seam, u + 2 * SAME * np.sign(u - 0.5), u)[None])[0]
            other, lower = self._point(self.model.solve("slsqp", start=self._named(across)))
            return (other, lower) if lower < f else (end, f)
        return end, f

    def search(
        self,
        count: int,
        seed: int,
        starts: Floats,
        copies: Copies | None,
        n_jobs: int | None,
        progress: bool,
    ) -> tuple[list[End], bool]:
        """Return the distinct optima, lowest first, and whether there were starts to spare."""
        optima = multistart(self.model, starts=count, seed=seed, n_jobs=n_jobs, progress=progress)
        found = [*map(self._point, optima)]
        found = [self.descend(x) for x, _ in found] if self.box.period.any() else found
        found += map(self.descend, self.box.from_unit(starts))
        ends = [End(self.box.to_unit(x[None])[0], f, True) for x, f in found if np.isfinite(f)]
        if not ends:
            raise ValueError(f"none of {count} starts converged on model {self.model.name!r}")
        distinct: list[End] = []
        for end in sorted(ends, key=lambda end: end.f):
            if not any(copies and copies.same(end, b, self.slack(end.f)) for b in distinct):
                distinct.append(end)
        ends = self._one_per_valley(distinct)
        return ends, count >= 3 * len(ends)

    def place(self, U: Floats) -> Floats:
        """Turn infeasible points into NaN or, where feasible ones are rare, project them."""
        X = self.box.from_unit(U)
        infeasible = np.flatnonzero(~self.feasible(X))
        if len(infeasible) < 0.8 * len(X):
            X[infeasible] = np.nan
            return self.box.to_unit(X)
        for i in infeasible:
            target = {_TARGET: self._flat(X[i])}
            x, f = self._point(
                self._projection.solve(self._solver, start=self._named(X[i]), parameters=target)
            )
            X[i] = x if np.isfinite(f) else np.nan
        return self.box.to_unit(X)

    def _one_per_valley(self, ends: list[End]) -> list[End]:
        """Keep one of the optima that a level valley joins."""
        U, f = np.array([end.u for end in ends]), np.array([end.f for end in ends])
        apart = self.box.apart(U[:, None], U)
        tolerance = max(self.slack(height, 1e-6) for height in f)
        level = np.abs(f - f[:, None]) <= tolerance
        valleys = DisjointSet(range(len(ends)))
        for a, b in zip(*minimum_spanning_tree((1 + apart) * level).nonzero(), strict=True):
            if apart[a, b] < SAME or self._joined(U[[a, b]], f[a] + tolerance):
                valleys.merge(a, b)
        return [ends[i] for i in sorted(map(min, valleys.subsets()))]

    def _joined(self, pair: Floats, height: float, halvings: int = 3) -> bool:
        """Say whether solves from halfway keep stopping between the two, and below `height`.

        After `halvings`, only one half is followed: evenly spaced wells pass any fixed number.
        """
        apart = np.linalg.norm(pair[0] - pair[1])
        if apart < 4 * SAME:
            return True
        # An interior-point method would slide along the valley, away from the bounds.
        start = self._named(self.box.from_unit(pair).mean(axis=0))
        x, f = self._point(self.model.solve("slsqp", start=start))
        middle = self.box.to_unit(x[None])
        return bool(f <= height and cdist(middle, pair).max() < 0.9 * apart) and all(
            self._joined(np.vstack([middle, end]), height, halvings - 1)
            for end in pair[: 1 + (halvings > 1)]
        )

    @cached_property
    def _projection(self) -> Model:
        nearest = self.model.copy()
        x, width = nearest.declaration.x, self._flat(self.box.upper - self.box.lower)
        target = nearest.parameter(_TARGET, len(width))
        nearest.minimize(ca.sumsqr((x - target) / np.where(width > 0, width, 1)))
        return nearest

    @cached_property
    def _problem(self) -> Problem:
        return _problem(self.model)

    def feasible(self, X: Floats) -> Mask:
        """Say for each row whether it satisfies the constraints."""
        problem = self._problem
        return np.array([problem.violation(self._flat(x)).max() <= _FEASIBLE for x in X], bool)

    def broken(self, x: Floats) -> str | None:
        """Say which constraint a point breaks most, or None if it breaks none."""
        problem = self._problem
        amounts = problem.violation(self._flat(x))[: len(problem.row_lower)]
        if np.all(amounts <= _FEASIBLE):
            return None
        worst = int(amounts.argmax())
        fault = "is undefined" if np.isnan(amounts[worst]) else f"fails by {amounts[worst]:.3g}"
        return f"constraint {self.model.declaration.rows.label(worst)!r} {fault}"

    def rows(self, X: Floats) -> tuple[Floats, Floats]:
        """Return the constraints at each point: values that must be 0, and that must be >= 0."""
        problem = self._problem
        values = np.array([problem.constraints(self._flat(x)) for x in X])
        lower, upper = problem.row_lower, problem.row_upper
        room = np.hstack([values - lower, upper - values])
        sided = np.isfinite(np.append(lower, upper)) & np.tile(lower < upper, 2)
        return (values - lower)[:, lower == upper], room[:, sided]

    def _flat(self, x: Floats) -> Floats:
        return x[np.argsort(self.order)]

    def _named(self, x: Floats) -> dict[str, Floats]:
        return self.model.declaration.columns.split(self._flat(x))

    def _point(self, solution: Solution) -> tuple[Floats, float]:
        height = self.model.declaration.sign * solution.objective
        return np.asarray(
            self.inputs(solution)
        ), height if solution.status is Status.CONVERGED else np.nan
