"""A model's functions: their graph, which tells what they are, and an evaluator for numbers."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._copies import altered, with_data
from wellposed._types import Expression, Floats, Indices
from wellposed.expressions.properties import Properties
from wellposed.expressions.record import record
from wellposed.expressions.scalars import as_scalars
from wellposed.expressions.tape import Tape
from wellposed.nlp.evaluators import (
    Evaluator,
    Pattern,
    UserTerm,
    WithUserTerms,
    column,
    evaluator_of,
)

_FEW = 1000  # Up to this many nonzeros, SciPy's checks cost more than its products save.


class _ByRows(NamedTuple):
    """Where a matrix's nonzeros lie row by row, and which of some values each of them takes."""

    sources: Indices
    zeros: sp.csr_array

    @classmethod
    def of(
        cls, rows: np.ndarray, columns: np.ndarray, sources: Indices, shape: tuple[int, int]
    ) -> _ByRows:
        order = np.argsort(rows.astype(np.int64) * shape[1] + columns)
        starts = np.searchsorted(rows[order], np.arange(shape[0] + 1))
        parts = np.zeros(len(order)), columns[order].astype(np.int32), starts.astype(np.int32)
        return cls(sources[order], sp.csr_array(parts, shape))

    def matrix(self, values: Floats) -> sp.csr_array:
        return with_data(self.zeros, values[self.sources])


class Functions(Properties):
    """min f(x, p) with the rows g(x, p), which are declared in `blocks`.

    `x`, `p`, `f` and `g` are MX, or SX for a model made of many scalar operations. f is `objective`
    plus the `user_terms`. `as_declared` has x, p and, without such terms, f before any expansion to
    SX. `cache` holds what solvers and reductions keep between solves.
    """

    def __init__(
        self,
        x: Expression,
        p: Expression,
        objective: Expression,
        blocks: Sequence[Expression],
        user_terms: Sequence[UserTerm] = (),
        evaluator: Evaluator | None = None,
    ) -> None:
        f = sum((term.expression for term in user_terms), objective)
        super().__init__(x, p, f, column(blocks, type(x)))
        self.cache: dict[str, Any] = {}
        self._declared, self._blocks = self.function, blocks
        self.as_declared = x, p, None if user_terms else f
        if user_terms:
            self._rest = Functions(x, p, objective, blocks)
            evaluator = WithUserTerms(self._rest.evaluator, user_terms, self.n)
        if evaluator is not None:
            self.evaluator = evaluator
        elif (expanded := as_scalars(self.function)) is not None:
            self.x, self.p = ca.SX.sym("x", self.n), ca.SX.sym("p", p.numel())
            self.f, self.g = expanded(self.x, self.p)
            self.function, self._blocks = expanded, [self.g]

    @cached_property
    def evaluator(self) -> Evaluator:
        # A cycle would keep the solvers in `cache`, whose size the garbage collector cannot see.
        return evaluator_of(weakref.proxy(self), self._blocks)

    @cached_property
    def declared_tape(self) -> Tape:
        """The tape of the model as it was given. Expanding it to SX folds and rounds constants."""
        return self.tape if self._declared is self.function else record(self._declared)

    @property
    def jacobian_pattern(self) -> Pattern:
        return self.evaluator.jacobian.pattern

    @property
    def hessian_pattern(self) -> Pattern:
        return self.evaluator.hessian.pattern

    @cached_property
    def _jacobians(self) -> tuple[sp.csc_array, sp.csr_array]:
        rows, columns = self.jacobian_pattern
        starts = np.searchsorted(columns, np.arange(self.n + 1)).astype(rows.dtype)
        parts = np.zeros(len(rows)), rows, starts
        return sp.csc_array(parts, (self.m, self.n)), sp.csr_array(parts, (self.n, self.m))

    def product(self, jacobian: Floats, vector: Floats, *, transposed: bool = False) -> Floats:
        """J @ vector or J' @ vector, from the Jacobian's nonzeros."""
        if len(jacobian) > _FEW:
            return np.asarray(altered(self._jacobians[transposed], data=jacobian) @ vector)
        i, j = self.jacobian_pattern[:: -1 if transposed else 1]
        sums = np.bincount(i, jacobian * vector[j], self.n if transposed else self.m)
        return np.asarray(sums, float)

    @cached_property
    def _normals(self) -> _ByRows:
        (i, j), every = self.jacobian_pattern, np.arange(self.n)
        sources = np.minimum(np.arange(len(i) + self.n), len(i))
        places = np.append(i, self.m + every), np.append(j, every)
        return _ByRows.of(*places, sources, (self.m + self.n, self.n))

    def normals(self, jacobian: Floats) -> sp.csr_array:
        """The gradients of the rows and then of the variables, from the Jacobian's nonzeros."""
        return self._normals.matrix(np.append(jacobian, 1))

    @cached_property
    def _symmetric(self) -> _ByRows:
        i, j = self.hessian_pattern
        off = np.flatnonzero(i != j)
        places = np.append(i, j[off]), np.append(j, i[off])
        return _ByRows.of(*places, np.append(np.arange(len(i)), off), (self.n, self.n))

    def symmetric(self, hessian: Floats) -> sp.csr_array:
        """The whole Hessian without its zeros, from the nonzeros of its upper triangle."""
        matrix = self._symmetric.matrix(hessian)
        if not hessian.all():
            matrix.eliminate_zeros()
        return matrix
