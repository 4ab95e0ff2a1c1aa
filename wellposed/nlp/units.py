"""A problem in other units, on the derivatives that it already has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import casadi as ca
import numpy as np

from wellposed._types import Floats
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem, Result


def _power_of_two(size: Any) -> Any:
    if not np.all((np.asarray(size) > 0) & np.isfinite(size)):
        raise ValueError("Units must be positive and finite.")
    return np.exp2(np.round(np.log2(size)))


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
            object.__setattr__(self, name, _power_of_two(getattr(self, name)))

    def then(self, inner: Units) -> Units:
        """These units, followed by others for `express`'s problem."""
        parts: Any = (
            self.objective * inner.objective,
            self.columns * inner.columns,
            self.rows * inner.rows,
        )
        objective, columns, rows = (np.clip(part, 1e-300, 1e300) for part in parts)
        return Units(float(objective), columns, rows)

    def express(self, problem: Problem) -> Problem:
        """The problem in x / columns, with the objective f / objective and the rows g / rows."""
        columns, rows, multipliers = self.columns, self.rows, problem.multipliers
        if multipliers is not None:
            multipliers = multipliers * np.concatenate([rows, columns]) / self.objective
        return Problem(
            cast(Functions, _Rescaled(problem.functions, self)),
            problem.x0 / columns,
            np.concatenate([problem.p, [self.objective], columns, rows]),
            problem.lower / columns,
            problem.upper / columns,
            problem.row_lower / rows,
            problem.row_upper / rows,
            multipliers=multipliers,
        )

    def restore(self, result: Result) -> Result:
        """A result of `express`'s problem, as one of the original."""
        y, z = result.y, result.z
        with np.errstate(over="ignore"):
            return replace(
                result,
                x=result.x * self.columns,
                y=None if y is None else y * (self.objective / self.rows),
                z=None if z is None else z * (self.objective / self.columns),
            )


def with_idle(problem: Problem, count: int) -> Problem:
    """The problem with more variables, which are free and only want to be zero."""
    functions, p, zeros = problem.functions, problem.p, np.zeros(count)
    if isinstance(functions, _Rescaled):
        old = functions._units
        columns = np.append(old.columns, np.full(count, np.sqrt(old.objective)))
        units = Units(old.objective, columns, old.rows)
        p = np.concatenate([p[: -functions._tail], [units.objective], units.columns, units.rows])
        functions = cast(Functions, _Rescaled(functions._base.with_idle(count), units))
    else:
        functions = functions.with_idle(count)
    return Problem(
        functions,
        np.append(problem.x0, zeros),
        p,
        np.append(problem.lower, zeros - np.inf),
        np.append(problem.upper, zeros + np.inf),
        problem.row_lower,
        problem.row_upper,
        multipliers=None if problem.multipliers is None else np.append(problem.multipliers, zeros),
    )


class _Rescaled:
    """As much of `Functions` as adapters use, in other units.

    The units follow the parameters in p, so a solver that CasADi has built serves any units.
    """

    def __init__(self, base: Functions, units: Units) -> None:
        self._base, self._units = base, units
        self.n, self.m = base.n, base.m
        self._tail = 1 + base.n + base.m
        self.solvers = base.solvers.setdefault("in units", {})

    @property
    def jacobian_pattern(self) -> Any:
        return self._base.jacobian_pattern

    @property
    def hessian_pattern(self) -> Any:
        return self._base.hessian_pattern

    # Numbers

    def _scaled(self, evaluate: Any, factor: Any) -> Any:
        columns, tail = self._units.columns, self._tail
        return lambda x, p: evaluate(x * columns, p[:-tail]) * factor

    @cached_property
    def evaluate_value(self) -> Any:
        return self._scaled(self._base.evaluate_value, 1 / self._units.objective)

    @cached_property
    def evaluate_gradient(self) -> Any:
        units = self._units
        return self._scaled(self._base.evaluate_gradient, units.columns / units.objective)

    @cached_property
    def evaluate_rows(self) -> Any:
        return self._scaled(self._base.evaluate_rows, 1 / self._units.rows)

    @cached_property
    def evaluate_jacobian(self) -> Any:
        (i, j), units = self.jacobian_pattern, self._units
        return self._scaled(self._base.evaluate_jacobian, units.columns[j] / units.rows[i])

    @cached_property
    def evaluate_hessian(self) -> Any:
        (i, j), units, tail = self.hessian_pattern, self._units, self._tail
        evaluate, factor = self._base.evaluate_hessian, units.columns[i] * units.columns[j]
        return lambda x, p, sigma, y: (
            factor * evaluate(x * units.columns, p[:-tail], sigma / units.objective, y / units.rows)
        )

    # Symbols

    @cached_property
    def x(self) -> Any:
        return ca.MX.sym("x", self.n)

    @cached_property
    def p(self) -> Any:
        return ca.MX.sym("p", self._base.p.numel() + self._tail)

    @cached_property
    def sigma(self) -> Any:
        return ca.MX.sym("sigma")

    @cached_property
    def y(self) -> Any:
        return ca.MX.sym("y", self.m)

    @cached_property
    def _parts(self) -> Any:
        """The parameters, and the units of the objective, the columns and the rows."""
        edges = np.cumsum([0, self._base.p.numel(), 1, self.n, self.m])
        return ca.vertsplit(self.p, edges.tolist())

    def _call(self, output: Any) -> Any:
        base, (p, _, columns, _) = self._base, self._parts
        return ca.Function("base", [base.x, base.p], [output])(self.x * columns, p)

    @cached_property
    def f(self) -> Any:
        return self._call(self._base.f) / self._parts[1]

    @cached_property
    def value(self) -> Any:
        return self._call(self._base.value) / self._parts[1]

    @cached_property
    def g(self) -> Any:
        return self._call(self._base.g) / self._parts[3] if self.m else ca.MX(0, 1)

    @cached_property
    def gradient(self) -> Any:
        return self._call(self._base.gradient) * self._parts[2] / self._parts[1]

    @cached_property
    def jacobian(self) -> Any:
        _, _, columns, rows = self._parts
        return _between(1 / rows, self._call(self._base.jacobian), columns)

    @cached_property
    def hessian(self) -> Any:
        base, (p, objective, columns, rows) = self._base, self._parts
        hessian = ca.Function("base", [base.x, base.p, base.sigma, base.y], [base.hessian])
        inner = hessian(self.x * columns, p, self.sigma / objective, self.y / rows)
        return _between(columns, inner, columns)


def _between(left: Any, matrix: Any, right: Any) -> Any:
    """diag(left) matrix diag(right), with the matrix's own pattern."""
    pattern = matrix.sparsity()
    if not pattern.nnz():
        return ca.MX(*pattern.shape)
    i, j = pattern.get_triplet()
    return matrix * ca.sparsity_cast(ca.vec(left[i]) * ca.vec(right[j]), pattern)
