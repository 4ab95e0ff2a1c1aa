"""A model's functions and their exact sparse derivatives, each built once and when first needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from wellposed._types import Floats
from wellposed.expressions.bridge import Compiled, NumpyCallback
from wellposed.expressions.dense import Lifted, SparseFunction, lift
from wellposed.expressions.differentiate import gradient, hessian, jacobian
from wellposed.expressions.graph import pattern
from wellposed.expressions.properties import Properties
from wellposed.expressions.record import record
from wellposed.expressions.scalars import as_scalars, is_entrywise
from wellposed.expressions.tape import Tape

Pattern = tuple[NDArray[np.int32], NDArray[np.int32]]
Evaluate = Callable[..., Floats]

# Up to this many variables and rows, a graph with no product of matrices is light.
_LIGHT = 500


@dataclass(frozen=True)
class StructuredTerm:
    """An objective term whose value and derivatives are NumPy functions of (x, p).

    The gradient and the dense Hessian cover the entries `columns` of x, which are ascending.
    """

    expression: Any
    columns: NDArray[np.intp]
    value: Callable[[Floats, Floats], float]
    gradient: Callable[[Floats, Floats], Floats]
    hessian: Callable[[Floats, Floats], Floats]


def column(parts: Sequence[Any], kind: Any = ca.MX) -> Any:
    """Stack expressions, each column by column, into one column; no parts give an empty one."""
    columns = [part if part.is_column() else ca.vec(part) for part in parts]
    if not columns:
        return kind(0, 1)
    return columns[0] if len(columns) == 1 else ca.vertcat(*columns)


class Functions(Properties):
    """min f(x, p) with rows g(x, p), and the Lagrangian sigma f + y'g.

    `x`, `p`, `f` and `g` are CasADi expressions that can be differentiated further; they are MX,
    or SX for a model made of many scalar operations. `value`, `gradient`, `jacobian` and `hessian`
    are what solvers evaluate, and `evaluate_*` give their nonzeros. Constant matrices among them
    are read off the graph, large dense products go through BLAS, structured terms run their own
    code, and CasADi differentiates the rest.
    """

    def __init__(
        self,
        x: Any,
        p: Any,
        plain: Any,
        blocks: Sequence[Any],
        structured: Sequence[StructuredTerm] = (),
    ) -> None:
        self._given = x, p, plain, blocks
        g = column(blocks, type(x))
        whole = ca.Function("model", [x, p], [ca.densify(plain), ca.densify(g)])
        expanded = None if structured else as_scalars(whole)
        if expanded is not None:
            x, p = ca.SX.sym("x", x.numel()), ca.SX.sym("p", p.numel())
            plain, g = expanded(x, p)
            blocks = [g]
        super().__init__(x, p, sum((term.expression for term in structured), plain), g)
        self._declared = self._function if structured else whole
        if expanded is None:
            self._function = self._declared
        self.sigma, self.y = type(x).sym("sigma"), type(x).sym("y", self.m)
        self.solvers: dict[str, Any] = {}  # What adapters keep from one solve to the next.
        self._plain, self._blocks, self._structured = plain, blocks, structured
        self._callbacks: list[NumpyCallback] = []  # CasADi does not keep them alive.

    def with_idle(self, count: int) -> Functions:
        """The same functions of a longer x, whose last entries only want to be zero."""
        if (key := f"{count} idle") not in self.solvers:
            x, p, plain, blocks = self._given
            idle = type(x).sym("idle", count)
            wider = ca.vertcat(x, idle), p, plain + ca.sumsqr(idle)
            self.solvers[key] = Functions(*wider, blocks, self._structured)
        return self.solvers[key]

    @cached_property
    def declared_tape(self) -> Tape:
        """The tape of the model as it was given. Expanding it to SX folds and rounds constants."""
        return self.tape if self._declared is self._function else record(self._declared)

    @cached_property
    def _is_light(self) -> bool:
        """Whether CasADi differentiates it in less time than it takes to read the graph."""
        if self.n + self.m > _LIGHT or isinstance(self.x, ca.SX):
            return isinstance(self.x, ca.SX)
        return is_entrywise(self._function)

    @cached_property
    def varying(self) -> tuple[NDArray[np.bool_], Functions] | None:
        """The rows that hold a variable, and the functions with those alone; None if all do."""
        kept = np.bincount(self.jacobian_pattern[0], minlength=self.m) > 0
        if kept.all() or (kept := kept | (self.degrees[1] > 0)).all():
            return None
        x, p, plain, blocks = self._given
        rows = [column(blocks, type(x))[np.flatnonzero(kept).tolist()]] if kept.any() else []
        return kept, Functions(x, p, plain, rows, self._structured)

    @cached_property
    def _lifted(self) -> Lifted | None:
        if self._structured or self._is_light or self._matrices:
            return None
        return lift(self.x, self.p, self.f, self.g)

    @cached_property
    def _split(self) -> tuple[NDArray[np.bool_], Any, Any]:
        """Which rows lie in blocks with a constant Jacobian, that Jacobian, and the other rows."""
        fixed = np.zeros(self.m, bool)
        if self._is_light or not (affine := self.degrees[1] <= 1).any():
            return fixed, None, self.g
        fixed[affine], slopes = self.coefficients.slopes(self.tape.outputs[1:][affine])
        if fixed.all():
            return fixed, slopes, column([])
        sizes = [block.numel() for block in self._blocks]
        owners = np.arange(len(sizes)).repeat(sizes)
        varies = np.bincount(owners, ~fixed, len(sizes)) > 0
        fixed = ~varies[owners]
        return fixed, slopes[fixed[affine]], column(list(compress(self._blocks, varies)))

    @cached_property
    def _constant_jacobian(self) -> Any:
        if not self._is_light and self._matrices:
            return self._matrices[1]
        if self._lifted or not self._split[0].all():
            return None
        return sp.csc_array(self._split[1] if self.m else (0, self.n))

    @cached_property
    def _constant_hessian(self) -> Any:
        """The upper triangle for the objective, if it is constant and the rows add nothing."""
        if self._lifted or self._structured or self._is_light:
            return None
        if self._matrices:
            return self._matrices[0]
        if self.degrees[0] > 2 or (self.degrees[1] > 1).any():
            return None
        return self.coefficients.hessian(self.tape.outputs[0])

    @cached_property
    def _numeric_jacobian(self) -> SparseFunction | None:
        if (matrix := self._constant_jacobian) is not None:
            return SparseFunction(*_places(matrix), lambda x, p: matrix.data.copy())
        return self._lifted.jacobian() if self._lifted else None

    @cached_property
    def _numeric_hessian(self) -> SparseFunction | None:
        if (matrix := self._constant_hessian) is not None:
            return SparseFunction(*_places(matrix), lambda x, p, sigma, y: sigma * matrix.data)
        return self._lifted.hessian() if self._lifted else None

    def _call(self, function: Callable[..., Any], rows: int, columns: int, *more: Any) -> Any:
        inputs = [self.x, self.p, *more]
        sizes = [symbol.numel() for symbol in inputs]
        self._callbacks.append(NumpyCallback(function, sizes, (rows, columns)))
        return self._callbacks[-1](*inputs)

    def _call_sparse(self, matrix: SparseFunction, height: int, *more: Any) -> Any:
        if not len(matrix.rows):
            return ca.MX(height, self.n)
        starts = np.searchsorted(matrix.columns, np.arange(self.n + 1))
        sparsity = ca.Sparsity(height, self.n, starts.tolist(), matrix.rows.tolist())
        return ca.sparsity_cast(self._call(matrix.evaluate, len(matrix.rows), 1, *more), sparsity)

    @cached_property
    def value(self) -> Any:
        if self._lifted:
            return self._call(self.evaluate_value, 1, 1)
        return sum((self._call(term.value, 1, 1) for term in self._structured), self._plain)

    @cached_property
    def gradient(self) -> Any:
        if self._lifted:
            return self._call(self.evaluate_gradient, self.n, 1)
        total = ca.densify(gradient(self._plain, self.x))
        for term in self._structured:
            total[term.columns.tolist()] += self._call(term.gradient, len(term.columns), 1)
        return total

    @cached_property
    def jacobian(self) -> Any:
        if self._constant_jacobian is not None:
            return type(self.x)(_constant(self._constant_jacobian))
        if self._numeric_jacobian is not None:
            return self._call_sparse(self._numeric_jacobian, self.m)
        fixed, slopes, others = self._split
        varying = jacobian(others, self.x)
        if not fixed.any():
            return varying
        stacked = ca.vertcat(ca.MX(_constant(sp.csc_array(slopes))), varying)
        order = np.argsort(~fixed, kind="stable")
        return stacked if (np.diff(order) == 1).all() else stacked[np.argsort(order).tolist(), :]

    @cached_property
    def hessian(self) -> Any:
        """The upper triangle of the Lagrangian's Hessian."""
        if self._constant_hessian is not None:
            return self.sigma * ca.MX(_constant(self._constant_hessian))
        if self._numeric_hessian is not None:
            return self._call_sparse(self._numeric_hessian, self.n, self.sigma, self.y)
        fixed, _, others = self._split
        lagrangian = self.sigma * self._plain
        if not fixed.all():
            y = self.y[np.flatnonzero(~fixed).tolist()] if fixed.any() else self.y
            lagrangian += ca.dot(y, others)
        total = ca.triu(hessian(lagrangian, self.x))
        for term in self._structured:
            size, where = len(term.columns), term.columns.tolist()
            sparsity = ca.Sparsity.dense(size, size)
            sparsity.enlarge(self.n, self.n, where, where)
            block = ca.sparsity_cast(self._call(term.hessian, size, size), sparsity)
            total += self.sigma * ca.triu(block)
        return total

    @cached_property
    def evaluate_value(self) -> Evaluate:
        return self._lifted.value() if self._lifted else Compiled([self.x, self.p], self.value)

    @cached_property
    def evaluate_gradient(self) -> Evaluate:
        if self._lifted:
            return self._lifted.gradient()
        return Compiled([self.x, self.p], self.gradient)

    @cached_property
    def evaluate_rows(self) -> Evaluate:
        return self._lifted.rows() if self._lifted else Compiled([self.x, self.p], self.g)

    @cached_property
    def evaluate_jacobian(self) -> Evaluate:
        if self._numeric_jacobian is not None:
            return self._numeric_jacobian.evaluate
        return Compiled([self.x, self.p], self.jacobian)

    @cached_property
    def evaluate_hessian(self) -> Evaluate:
        if self._numeric_hessian is not None:
            return self._numeric_hessian.evaluate
        return Compiled([self.x, self.p, self.sigma, self.y], self.hessian)

    @cached_property
    def jacobian_pattern(self) -> Pattern:
        """Row and column of each nonzero of `jacobian`, column by column."""
        return _narrow(self._numeric_jacobian or pattern(self.jacobian))

    @cached_property
    def hessian_pattern(self) -> Pattern:
        """Row and column of each nonzero of `hessian`, column by column."""
        return _narrow(self._numeric_hessian or pattern(self.hessian))


def _narrow(places: Sequence[Any]) -> Pattern:
    return places[0].astype(np.int32), places[1].astype(np.int32)


def _places(matrix: Any) -> tuple[Any, Any]:
    return matrix.indices, np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))


def _constant(matrix: Any) -> Any:
    sparsity = ca.Sparsity(*matrix.shape, matrix.indptr.tolist(), matrix.indices.tolist())
    return ca.DM(sparsity, matrix.data.tolist()) if matrix.nnz else ca.DM(sparsity)
