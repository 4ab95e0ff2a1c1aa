"""A model's functions and their exact sparse derivatives, each built once and when first needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import NDArray

from wellposed.expressions.bridge import Array, Evaluator, NumpyCallback
from wellposed.expressions.differentiate import jacobian
from wellposed.expressions.properties import Properties

# A graph of many small nodes is differentiated far faster after expansion to scalars (SX).
_EXPAND_FROM_NODES = 400
_EXPAND_WORK_PER_NODE = 50


@dataclass(frozen=True)
class StructuredTerm:
    """An objective term whose value and derivatives are NumPy functions of (x, p).

    The gradient and the dense Hessian cover the entries `columns` of x, which are ascending.
    """

    expression: Any
    columns: NDArray[np.intp]
    value: Callable[[Array, Array], float]
    gradient: Callable[[Array, Array], Array]
    hessian: Callable[[Array, Array], Array]


def column(parts: Sequence[Any], kind: Any = ca.MX) -> Any:
    """Stack expressions, each column by column, into one column; no parts give an empty one."""
    columns = [part if part.is_column() else ca.vec(part) for part in parts]
    if not columns:
        return kind(0, 1)
    return columns[0] if len(columns) == 1 else ca.vertcat(*columns)


def _is_scalar_graph(function: Any) -> bool:
    nodes = function.n_instructions()
    if nodes < _EXPAND_FROM_NODES or function.is_a("SXFunction"):
        return False
    work = function.nnz_in() + function.nnz_out()
    for k in range(nodes):
        operation = function.instruction_id(k)
        if operation in (ca.OP_CALL, ca.OP_SOLVE, ca.OP_INVERSE, ca.OP_DETERMINANT):
            return False
        if operation in (ca.OP_MTIMES, ca.OP_BILIN, ca.OP_CONST):
            node = function.instruction_MX(k)
            product = operation == ca.OP_MTIMES
            work += node.dep(1).nnz() * node.size2() if product else node.nnz()
    return bool(work <= _EXPAND_WORK_PER_NODE * nodes)


class Functions(Properties):
    """min f(x, p) with rows g(x, p), and the Lagrangian sigma f + y'g.

    `x`, `p`, `f` and `g` are CasADi expressions that can be differentiated further; they are MX,
    or SX for a model made of many scalar operations. `value`, `gradient`, `jacobian` and `hessian`
    are what solvers evaluate: there, structured terms run their own code.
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
        g = column(blocks)
        if not structured:
            whole = ca.Function("model", [x, p], [plain, g])
            if _is_scalar_graph(whole):
                try:
                    expanded = whole.expand()
                except RuntimeError:  # Splines and some other operations have no scalar form.
                    pass
                else:
                    x, p = ca.SX.sym("x", x.numel()), ca.SX.sym("p", p.numel())
                    plain, g = expanded(x, p)
                    blocks = [g]
        super().__init__(x, p, sum((term.expression for term in structured), plain), g)
        self.sigma, self.y = type(x).sym("sigma"), type(x).sym("y", self.m)
        self.solvers: dict[str, Any] = {}  # What adapters keep from one solve to the next.
        self._plain, self._blocks, self._structured = plain, blocks, structured
        self._callbacks: list[NumpyCallback] = []  # CasADi does not keep them alive.

    def with_idle(self, count: int) -> Functions:
        """The same functions of a longer x, whose last entries only want to be zero."""
        if (key := f"{count} idle") not in self.solvers:
            (x, p, plain, blocks), idle = self._given, ca.MX.sym("idle", count)
            wider = ca.vertcat(x, idle), p, plain + ca.sumsqr(idle)
            self.solvers[key] = Functions(*wider, blocks, self._structured)
        return self.solvers[key]

    def _call(self, function: Callable[[Array, Array], Any], rows: int, columns: int) -> Any:
        self._callbacks.append(NumpyCallback(function, [self.n, self.p.numel()], (rows, columns)))
        return self._callbacks[-1](self.x, self.p)

    @cached_property
    def value(self) -> Any:
        return sum((self._call(term.value, 1, 1) for term in self._structured), self._plain)

    @cached_property
    def gradient(self) -> Any:
        total = ca.densify(ca.gradient(self._plain, self.x))
        for term in self._structured:
            total[term.columns.tolist()] += self._call(term.gradient, len(term.columns), 1)
        return total

    @cached_property
    def _split(self) -> tuple[Any, Any, list[int], list[int]]:
        """The blocks whose Jacobian is constant, the other blocks, and the rows of each kind."""
        if len(self._blocks) < 2:
            return column([], type(self.x)), self.g, [], list(range(self.m))
        varying = ca.which_depends(self.g, ca.vertcat(self.x, self.p), 2, True)
        edges = np.cumsum([0, *(block.numel() for block in self._blocks)]).tolist()
        blocks: tuple[list[Any], list[Any]] = ([], [])
        rows: tuple[list[int], list[int]] = ([], [])
        for block, (first, last) in zip(self._blocks, pairwise(edges), strict=True):
            kind = any(varying[first:last])
            blocks[kind].append(block)
            rows[kind].extend(range(first, last))
        return column(blocks[0]), column(blocks[1]), *rows

    @cached_property
    def jacobian(self) -> Any:
        affine, curved, affine_rows, curved_rows = self._split
        varying = jacobian(curved, self.x)
        if not affine_rows:
            return varying
        constant = ca.Function("constant", [self.x, self.p], [jacobian(affine, self.x)])
        stacked = ca.vertcat(ca.MX(constant(0, 0)), varying)
        return stacked[np.argsort(affine_rows + curved_rows).tolist(), :]

    @cached_property
    def hessian(self) -> Any:
        """The upper triangle of the Lagrangian's Hessian."""
        _, curved, affine_rows, curved_rows = self._split
        lagrangian = self.sigma * self._plain
        if curved_rows:
            lagrangian += ca.dot(self.y[curved_rows] if affine_rows else self.y, curved)
        total = ca.triu(ca.hessian(lagrangian, self.x)[0])
        for term in self._structured:
            size, where = len(term.columns), term.columns.tolist()
            pattern = ca.Sparsity.dense(size, size)
            pattern.enlarge(self.n, self.n, where, where)
            block = ca.sparsity_cast(self._call(term.hessian, size, size), pattern)
            total += self.sigma * ca.triu(block)
        return total

    @cached_property
    def evaluate_value(self) -> Evaluator:
        return Evaluator([self.x, self.p], self.value)

    @cached_property
    def evaluate_gradient(self) -> Evaluator:
        return Evaluator([self.x, self.p], self.gradient)

    @cached_property
    def evaluate_rows(self) -> Evaluator:
        return Evaluator([self.x, self.p], self.g)

    @cached_property
    def evaluate_jacobian(self) -> Evaluator:
        return Evaluator([self.x, self.p], self.jacobian)

    @cached_property
    def evaluate_hessian(self) -> Evaluator:
        return Evaluator([self.x, self.p, self.sigma, self.y], self.hessian)

    @cached_property
    def jacobian_pattern(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Row and column of each nonzero of `jacobian`, column by column."""
        return _pattern(self.jacobian)

    @cached_property
    def hessian_pattern(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Row and column of each nonzero of `hessian`, column by column."""
        return _pattern(self.hessian)


def _pattern(matrix: Any) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    counts = np.diff(matrix.colind())
    return np.array(matrix.row(), np.int32), np.arange(len(counts), dtype=np.int32).repeat(counts)
