"""Values and exact sparse derivatives as numbers, by whichever means suits a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Protocol

import casadi as ca
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from wellposed._types import Expression, Floats, Indices, Mask, SparseMatrix
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.chain_rule import ChainRule, is_differentiable
from wellposed.expressions.dense import Lifted, lift
from wellposed.expressions.differentiate import gradient, hessian, jacobian
from wellposed.expressions.graph import pattern
from wellposed.expressions.linear import TooLarge
from wellposed.expressions.properties import Properties
from wellposed.expressions.scalars import is_entrywise

Pattern = tuple[NDArray[np.int32], NDArray[np.int32]]
Evaluate = Callable[..., Floats]

# Up to this many variables and rows, a graph with no product of matrices is light.
_LIGHT = 500
# A stage of a tape costs as much to start as this many of its entries do, and a tape as the second.
_STAGE, _TAPE = 300, 3000
_SCALARS = 4  # CasADi evaluates the derivatives of scalars this many times as fast as of arrays.


class Derivative(NamedTuple):
    """A sparse matrix: its nonzeros' rows and columns, column by column, and their values."""

    pattern: Pattern
    evaluate: Evaluate

    @classmethod
    def at(
        cls, rows: NDArray[np.integer], columns: NDArray[np.integer], evaluate: Evaluate
    ) -> Derivative:
        return cls((rows.astype(np.int32), columns.astype(np.int32)), evaluate)


class Evaluator(Protocol):
    """The objective f and the rows g as functions of (x, p). Each part is built when first needed.

    `hessian` is the upper triangle for the Lagrangian sigma f + y'g, and takes (x, p, sigma, y).
    """

    @property
    def value(self) -> Evaluate: ...
    @property
    def gradient(self) -> Evaluate: ...
    @property
    def rows(self) -> Evaluate: ...
    @property
    def jacobian(self) -> Derivative: ...
    @property
    def hessian(self) -> Derivative: ...


def column(parts: Sequence[Expression], kind: type[Expression] = ca.MX) -> Expression:
    """Stack expressions, each column by column, into one column; no parts give an empty one."""
    columns = [part if part.is_column() else ca.vec(part) for part in parts]
    if not columns:
        return kind(0, 1)
    return columns[0] if len(columns) == 1 else ca.vertcat(*columns)


def evaluator_of(graph: Properties, blocks: Sequence[Expression]) -> Evaluator:
    """The quickest evaluator of a graph, whose rows were declared in these blocks."""
    if isinstance(graph.x, ca.SX):
        light = graph.function.n_instructions() <= _TAPE
        return (Symbolic if light else Staged)(graph, blocks, read=False)
    # CasADi differentiates a light graph in less time than it takes to read it.
    small = graph.n + graph.m <= _LIGHT and graph.function.sz_w() <= _TAPE
    if small and is_entrywise(graph.function):
        return Symbolic(graph, blocks, read=False)
    if graph.matrices:
        return Symbolic(graph, blocks, read=True)
    lifted = lift(graph.x, graph.p, graph.f, graph.g)
    return Staged(graph, blocks, read=True) if lifted is None else DenseProducts(lifted)


def _places(matrix: SparseMatrix) -> tuple[Indices, Indices]:
    return matrix.indices, np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))


class Symbolic:
    """CasADi's automatic differentiation. With `read`, constant matrices are read off the graph."""

    def __init__(self, graph: Properties, blocks: Sequence[Expression], *, read: bool) -> None:
        self._graph, self._blocks, self._read = graph, blocks, read
        self._inputs = [graph.x, graph.p]

    @cached_property
    def value(self) -> Evaluate:
        return Compiled(self._inputs, self._graph.f)

    @cached_property
    def gradient(self) -> Evaluate:
        return Compiled(self._inputs, ca.densify(gradient(self._graph.f, self._graph.x)))

    @cached_property
    def rows(self) -> Evaluate:
        return Compiled(self._inputs, self._graph.g)

    @cached_property
    def _split(self) -> tuple[Mask, SparseMatrix, Expression]:
        """Which rows lie in blocks with a constant Jacobian, that Jacobian, and the other rows."""
        graph = self._graph
        fixed = np.zeros(graph.m, bool)
        if self._read and graph.matrices:
            return ~fixed, graph.matrices[1], column([])
        if not self._read or not (affine := graph.degrees[1] <= 1).any():
            return fixed, None, graph.g
        fixed[affine], slopes = graph.coefficients.slopes(graph.tape.outputs[1:][affine])
        sizes = [block.numel() for block in self._blocks]
        owners = np.arange(len(sizes)).repeat(sizes)
        varies = np.bincount(owners, ~fixed, len(sizes)) > 0
        fixed = ~varies[owners]
        slopes = sp.csc_array(slopes if fixed.all() else slopes[fixed[affine]])
        return fixed, slopes, column(list(compress(self._blocks, varies)))

    @cached_property
    def jacobian(self) -> Derivative:
        fixed, slopes, others = self._split
        if fixed.all():
            slopes = slopes if len(fixed) else sp.csc_array((0, self._graph.n))
            return Derivative.at(*_places(slopes), lambda x, p: slopes.data.copy())
        matrix = jacobian(others, self._graph.x)
        if fixed.any():
            sparsity = ca.Sparsity(*slopes.shape, slopes.indptr.tolist(), slopes.indices.tolist())
            constant = ca.DM(sparsity, slopes.data.tolist()) if slopes.nnz else ca.DM(sparsity)
            matrix, order = ca.vertcat(ca.MX(constant), matrix), np.argsort(~fixed, kind="stable")
            if (np.diff(order) != 1).any():
                matrix = matrix[np.argsort(order).tolist(), :]
        return Derivative.at(*pattern(matrix), Compiled(self._inputs, matrix))

    def _constant_hessian(self) -> SparseMatrix | None:
        graph = self._graph
        if graph.matrices:
            return graph.matrices[0]
        if graph.degrees[0] > 2 or (graph.degrees[1] > 1).any():
            return None
        return graph.coefficients.hessian(graph.tape.outputs[0])

    @cached_property
    def hessian(self) -> Derivative:
        if self._read and (constant := self._constant_hessian()) is not None:
            return Derivative.at(*_places(constant), lambda x, p, sigma, y: sigma * constant.data)
        graph, (fixed, _, others) = self._graph, self._split
        sigma, y = type(graph.x).sym("sigma"), type(graph.x).sym("y", graph.m)
        lagrangian = sigma * graph.f
        if not fixed.all():
            lagrangian += ca.dot(y[np.flatnonzero(~fixed).tolist()] if fixed.any() else y, others)
        matrix = ca.triu(hessian(lagrangian, graph.x))
        return Derivative.at(*pattern(matrix), Compiled([*self._inputs, sigma, y], matrix))


class Staged(Symbolic):
    """The chain rule on the tape, for a model that does the same few things to long arrays.

    CasADi still gives the values, and any derivative that it does for less.
    """

    @cached_property
    def _rule(self) -> ChainRule | None:
        graph = self._graph
        tape, objective, rows = graph.tape, *graph.degrees
        stage = _STAGE * (_SCALARS if isinstance(graph.x, ca.SX) else 1)
        wide = len(tape.operands) > _TAPE + stage * len(tape.stages)
        constant = self._read and objective <= 2 and (rows <= 1).all()
        if wide and not constant and is_differentiable(tape, graph.varies):
            with suppress(TooLarge), np.errstate(all="ignore"):
                return ChainRule(tape, graph.varies, graph.n)
        return None

    @cached_property
    def gradient(self) -> Evaluate:
        return super().gradient if self._rule is None else self._rule.gradient

    @cached_property
    def jacobian(self) -> Derivative:
        return super().jacobian if self._rule is None else Derivative.at(*self._rule.jacobian)

    @cached_property
    def hessian(self) -> Derivative:
        if self._rule is not None:
            with suppress(TooLarge):
                return Derivative.at(*self._rule.hessian)
        return super().hessian


class DenseProducts:
    """The chain rule in BLAS, for a model that is built on products with large dense matrices."""

    def __init__(self, lifted: Lifted) -> None:
        self._lifted = lifted

    @cached_property
    def value(self) -> Evaluate:
        return self._lifted.value()

    @cached_property
    def gradient(self) -> Evaluate:
        return self._lifted.gradient()

    @cached_property
    def rows(self) -> Evaluate:
        return self._lifted.rows()

    @cached_property
    def jacobian(self) -> Derivative:
        return Derivative.at(*self._lifted.jacobian())

    @cached_property
    def hessian(self) -> Derivative:
        return Derivative.at(*self._lifted.hessian())


@dataclass(frozen=True)
class UserTerm:
    """An objective term whose value and derivatives are NumPy functions of (x, p).

    The gradient and the dense Hessian cover the entries `columns` of x, which are ascending.
    """

    expression: Expression
    columns: Indices
    value: Callable[[Floats, Floats], float]
    gradient: Callable[[Floats, Floats], Floats]
    hessian: Callable[[Floats, Floats], Floats]


class WithUserTerms:
    """Another evaluator, plus terms of the objective that bring their own derivatives."""

    def __init__(self, rest: Evaluator, terms: Sequence[UserTerm], n: int) -> None:
        self._rest, self._terms, self._n = rest, terms, n

    def value(self, x: Floats, p: Floats) -> Floats:
        return self._rest.value(x, p) + sum(term.value(x, p) for term in self._terms)

    def gradient(self, x: Floats, p: Floats) -> Floats:
        total = self._rest.gradient(x, p)
        for term in self._terms:
            total[term.columns] += term.gradient(x, p)
        return total

    @property
    def rows(self) -> Evaluate:
        return self._rest.rows

    @property
    def jacobian(self) -> Derivative:
        return self._rest.jacobian

    @cached_property
    def hessian(self) -> Derivative:
        (rows, columns), rest = self._rest.hessian
        terms = [(term, *np.triu_indices(len(term.columns))) for term in self._terms]
        keys = [term.columns[j] * self._n + term.columns[i] for term, i, j in terms]
        keys.append(columns.astype(np.intp) * self._n + rows)
        places, where = np.unique(np.concatenate(keys), return_inverse=True)

        def evaluate(x: Floats, p: Floats, sigma: float, y: Floats) -> Floats:
            parts = [sigma * term.hessian(x, p)[i, j] for term, i, j in terms]
            return np.bincount(where, np.concatenate([*parts, rest(x, p, sigma, y)])).astype(float)

        return Derivative.at(places % self._n, places // self._n, evaluate)
