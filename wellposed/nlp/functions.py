"""A model's functions: their graph, which tells what they are, and an evaluator for numbers."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import casadi as ca

from wellposed._types import Expression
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
