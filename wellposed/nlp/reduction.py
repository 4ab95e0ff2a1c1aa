"""A problem posed in another way, and the way back. `wellposed.reductions` chooses the ways."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import casadi as ca
import numpy as np

from wellposed._types import Floats, Indices
from wellposed.nlp.evaluators import Derivative
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem, Result


@dataclass(frozen=True, eq=False)
class Units:
    """The size of one unit of f, of each variable and of each row.

    Each is rounded to a power of two, so that a change of units rounds nothing: a point on a
    bound stays on it.
    """

    objective: float
    columns: Floats
    rows: Floats

    def __post_init__(self) -> None:
        for name in ("objective", "columns", "rows"):
            size = np.clip(getattr(self, name), 1e-300, 1e300)
            object.__setattr__(self, name, np.exp2(np.round(np.log2(size))))

    @classmethod
    def ones(cls, problem: Problem) -> Units:
        return cls(1.0, np.ones(problem.n), np.ones(problem.m))

    def __mul__(self, inner: Units) -> Units:
        """These units, followed by others for the problem that is in these."""
        parts = self.columns * inner.columns, self.rows * inner.rows
        return Units(self.objective * inner.objective, *parts)


@dataclass(frozen=True, eq=False)
class Reduction:
    """`problem` stands for another, its source.

    Its variables are those of the source, in `units`, and then any new ones. `rows` gives the place
    of each of the source's rows in it, or -1. A variable or a row so keeps its name.
    """

    problem: Problem
    units: Units
    rows: Indices

    @classmethod
    def extension(cls, source: Problem, problem: Problem) -> Reduction:
        """To a problem that has the source's variables and rows as they are, and perhaps more."""
        return cls(problem, Units.ones(source), np.arange(source.m))

    def then(self, inner: Reduction) -> Reduction:
        """This reduction, followed by one of its `problem`."""
        rows, units = np.append(inner.rows, -1)[self.rows], inner.units
        own = units.columns[: len(self.units.columns)], np.append(units.rows, 1)[self.rows]
        return Reduction(inner.problem, self.units * Units(units.objective, *own), rows)

    def point(self, x: Floats) -> Floats:
        """The source's point."""
        return np.ravel(x)[: len(self.units.columns)] * self.units.columns

    def row_duals(self, y: Floats, order: int = 1) -> Floats:
        """Derivatives of the objective in the rows, of this order, for the source's rows."""
        return np.append(y, 0)[self.rows] * (self.units.objective / self.units.rows**order)

    def bound_duals(self, z: Floats, order: int = 1) -> Floats:
        """The same in the variables."""
        columns = self.units.columns
        return np.ravel(z)[: len(columns)] * (self.units.objective / columns**order)

    def duals(self, both: Floats, order: int = 1) -> Floats:
        """The same for the rows followed by the variables."""
        y, z = np.split(both, [self.problem.m])
        return np.append(self.row_duals(y, order), self.bound_duals(z, order))

    @np.errstate(over="ignore")
    def result(self, found: Result) -> Result:
        """A solver's result for `problem`, as one for the source."""
        return replace(
            found,
            x=self.point(found.x),
            y=None if found.y is None else self.row_duals(found.y),
            z=None if found.z is None else self.bound_duals(found.z),
            bound=None if found.bound is None else float(found.bound * self.units.objective),
            resolution=found.resolution * self.units.objective,
        )


def transformed(
    source: Problem, units: Units, kept: Indices | None = None, idle: int = 0
) -> Reduction:
    """The problem in x / columns, with f / objective and the `kept` rows of g / rows.

    `idle` more variables are free, and only want to be zero. No derivative is built again.
    """
    kept = np.arange(source.m) if kept is None else kept
    columns, rows, zeros = units.columns, units.rows[kept], np.zeros(idle)
    key = np.concatenate([[units.objective, idle], columns, units.rows, kept]).tobytes()
    known, functions = source.functions.cache.get("transformed", (None, None))
    if known != key:
        u, p = ca.MX.sym("u", source.n + idle), ca.MX.sym("p", len(source.p))
        own, extra = ca.vertsplit(u, [0, source.n, source.n + idle])
        f, g = source.functions.function(own * ca.DM(columns.tolist()), p)
        blocks = [g[kept.tolist()] / ca.DM(rows.tolist())] if len(kept) else []
        evaluator = _Transformed(source.functions, units, kept, idle)
        functions = Functions(
            u, p, f / units.objective + ca.sumsqr(extra), blocks, evaluator=evaluator
        )
        source.functions.cache["transformed"] = key, functions
    multipliers, integer = source.multipliers, source.integer
    if multipliers is not None:
        y, z = np.split(multipliers / units.objective, [source.m])
        multipliers = np.concatenate([y[kept] * rows, z * columns, zeros])
    problem = Problem(
        functions,
        np.append(source.x0 / columns, zeros),
        source.p,
        np.append(source.lower / columns, zeros - np.inf),
        np.append(source.upper / columns, zeros + np.inf),
        source.row_lower[kept] / rows,
        source.row_upper[kept] / rows,
        multipliers=multipliers,
        stages=None if idle else source.stages,
        integer=None if integer is None else np.append(integer, zeros > 0),
    )
    places = np.full(source.m, -1)
    places[kept] = np.arange(len(kept))
    return Reduction(problem, units, places)


class _Transformed:
    """The evaluator of `transformed`'s problem."""

    def __init__(self, source: Functions, units: Units, kept: Indices, idle: int) -> None:
        self._source, self._units, self._kept, self._n = source, units, kept, len(units.columns)
        self._idle = self._n + np.arange(idle)

    def _x(self, u: Floats) -> Floats:
        return u[: self._n] * self._units.columns

    def value(self, u: Floats, p: Floats) -> Floats:
        idle = u[self._n :]
        return self._source.evaluator.value(self._x(u), p) / self._units.objective + idle @ idle

    def gradient(self, u: Floats, p: Floats) -> Floats:
        slopes = self._source.evaluator.gradient(self._x(u), p) * self._units.columns
        return np.append(slopes / self._units.objective, 2 * u[self._n :])

    def rows(self, u: Floats, p: Floats) -> Floats:
        return (self._source.evaluator.rows(self._x(u), p) / self._units.rows)[self._kept]

    @cached_property
    def jacobian(self) -> Derivative:
        ((i, j), evaluate), units = self._source.evaluator.jacobian, self._units
        taken, factor = np.isin(i, self._kept), units.columns[j] / units.rows[i]
        rows = np.searchsorted(self._kept, i[taken])
        return Derivative.at(rows, j[taken], lambda u, p: (evaluate(self._x(u), p) * factor)[taken])

    @cached_property
    def hessian(self) -> Derivative:
        ((i, j), source), units = self._source.evaluator.hessian, self._units
        factor = units.columns[i] * units.columns[j]

        def evaluate(u: Floats, p: Floats, sigma: float, y: Floats) -> Floats:
            every = np.zeros(len(units.rows))
            every[self._kept] = y
            own = source(self._x(u), p, sigma / units.objective, every / units.rows)
            return np.append(own * factor, np.full(len(self._idle), 2.0 * sigma))

        return Derivative.at(np.append(i, self._idle), np.append(j, self._idle), evaluate)
