"""A model's terms, constraints and bounds as formulas."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import casadi as ca
import numpy as np

from wellposed.declaration.declaration import Declaration
from wellposed.typeset import formula as fm
from wellposed.typeset.formula import Formula
from wellposed.typeset.reader import Reader


@dataclass(frozen=True)
class Condition:
    """A constraint, or a variable's bounds: `body` and what it is compared with, by relation.

    `numbers` has the limits that are constant, column by column.
    """

    name: str
    body: Formula
    limits: dict[str, Formula]
    numbers: dict[str, Any] = field(default_factory=dict, compare=False)

    def chain(self) -> list[Formula | str]:
        """The formulas and relations from left to right."""
        if len(self.limits) == 2:
            return [self.limits[">="], "<=", self.body, "<=", self.limits["<="]]
        return [self.body, *(item for pair in self.limits.items() for item in pair)]


class Statement:
    """Reads the parts of one model. What is too long is shown as `name(its symbols)`."""

    def __init__(self, declared: Declaration) -> None:
        self.declared, self.reader = declared, Reader(declared)

    def formula(self, name: str, expression: Any) -> Formula:
        found = self.reader.read(expression)
        return self.reader.matched(found)[0] if found else self.reader.summary(name, expression)

    def term(self, name: str) -> Formula:
        return self.formula(name, self.declared.terms[name])

    def condition(self, name: str) -> Condition:
        """The constraint of this name, or the bounds of the variable."""
        declared = self.declared
        if name in declared.variables:
            variable = declared.variables[name]
            return self._between(name, variable.symbol, variable.lower, variable.upper)
        part = declared.constraints[name]
        if part.sides is None:
            return self._between(name, part.body, part.lower, part.upper)
        left, relation, right = part.sides
        if relation == "<=" and not self._varies(left):
            left, relation, right = right, ">=", left
        limit = self.reader.read(right)
        if limit is None:
            gap = self.reader.summary(name, left - right)
            return Condition(name, gap, {relation: fm.ZERO})
        if right.is_constant() and limit.kind in ("ones", "product"):
            limit = self.reader.array(right.to_DM().full())
        numbers = {relation: right.to_DM().full().ravel("F")} if right.is_constant() else {}
        body, limit = self.reader.matched(
            self.reader.read(left) or self.reader.summary(name, left), limit
        )
        return Condition(name, body, {relation: limit}, numbers)

    def _varies(self, expression: Any) -> bool:
        return any(symbol.name() in self.declared.variables for symbol in ca.symvar(expression))

    def _between(self, name: str, body: Any, lower: Any, upper: Any) -> Condition:
        sides = {"==": lower} if (lower == upper).all() else {">=": lower, "<=": upper}
        limits = {
            relation: self.reader.array(flat.reshape(body.shape, order="F"))
            for relation, flat in sides.items()
            if np.isfinite(flat).any()
        }
        return Condition(name, self.formula(name, body), limits, sides)

    def bounded(self) -> list[str]:
        """The variables that have a bound."""
        return [
            name
            for name, part in self.declared.variables.items()
            if np.isfinite(part.lower).any() or np.isfinite(part.upper).any()
        ]
