"""The KKT conditions with a solution's numbers filled in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from wellposed.modeling.answer import Answer
from wellposed.modeling.typeset.kkt_page import Lagrangian, Side
from wellposed.modeling.typeset.latex import SIGNS, bracket
from wellposed.modeling.typeset.page import Page, Row, limited, wrapped
from wellposed.modeling.typeset.symbols import decimal, word

_SHORT = 6  # entries of a vector that is written out


class _Filled:
    """Numbers have four digits, and those below the solution's tolerance are shown as 0."""

    def __init__(self, solution: Answer) -> None:
        self.solution, self.declared = solution, solution._declared
        self.outcome, self.problem = solution._outcome, solution._problem
        self.lagrangian = Lagrangian(self.declared)
        self.gradient = self.declared.sign * self.problem.gradient(self.outcome.x)
        self.jacobian = self.problem.jacobian(self.outcome.x).tocsr()
        self.values = self.problem.constraints(self.outcome.x)
        self.violated = solution._violations()

    def number(self, value: float) -> str:
        return decimal(0.0 if abs(value) <= self.outcome.tolerance else value, 4)

    def column(self, values: Any) -> str:
        return self.number(values[0]) if len(values) == 1 else bracket(map(self.number, values))

    def equals(self, name: str, value: Any) -> str:
        """`x = (1, 2)`, or the range of the entries of a long vector or a matrix."""
        array = np.asarray(value)
        if array.size == 1:
            return f"{name} = {self.number(array.item())}"
        if array.ndim == 1 and array.size <= _SHORT:
            return f"{name} = ({', '.join(map(self.number, array))})"
        low, high = self.number(array.min()), self.number(array.max())
        return rf"{name} \in [{low}, {high}]^{{{array.size}}}"

    def dual(self, side: Side) -> Any:
        which = {">=": "lower", "<=": "upper"}.get(side.relation)
        part = self.declared.constraints.get(side.name)
        one_sided = part is not None and part.sides is not None
        dual = self.solution.dual(side.name, side=None if one_sided else which)
        return np.reshape(np.asarray(dual), (part or self.declared.variables[side.name]).shape)

    def slack(self, side: Side) -> Any:
        """How far each row is inside this side's limit, column by column."""
        declared = self.declared
        if side.name in declared.variables:
            variable = declared.variables[side.name]
            value = self.outcome.x[declared.columns.slices[side.name]]
            return value - variable.lower if side.relation == ">=" else variable.upper - value
        part, value = declared.constraints[side.name], self.values[declared.rows.slices[side.name]]
        if part.sides is not None:
            return np.fmin(value - part.lower, part.upper - value)
        return value - part.lower if side.relation == ">=" else part.upper - value

    def point(self, name: str) -> Iterable[Row]:
        yield self.equals(self.lagrangian.writer.name(name), self.solution[name]), ""

    def multiplier(self, side: Side) -> Iterable[Row]:
        yield self.equals(self.lagrangian.writer.write(side.multiplier), self.dual(side)), ""

    def stationarity(self, name: str) -> Iterable[Row]:
        declared, outcome = self.declared, self.outcome
        where, by = declared.columns.slices[name], self.lagrangian.writer.name(name)
        block = self.jacobian[:, where]
        y, z = declared.sign * outcome.y, declared.sign * outcome.z[where]
        gradient = self.gradient[where]
        residual = gradient + block.T @ y + z
        scale = max(1.0, np.abs(self.gradient).max(), (abs(block).T @ np.abs(y)).max())
        holds = np.abs(residual).max() <= outcome.tolerance * scale
        label = rf"(\nabla_{{{by}}} \mathcal{{L}})"
        if len(gradient) > _SHORT or self.lagrangian.hidden:
            norm = rf"\| \nabla_{{{by}}} \mathcal{{L}} \|_\infty"
            size = decimal(np.abs(residual).max(), 2)
            yield rf"{norm} = {size} " + (r"\approx 0" if holds else r"\ne 0"), label
            return
        pieces = [rf"\underbrace{{{self.column(gradient)}}}_{{{word('objective')}}}"]
        for row_name, rows in declared.rows.slices.items():
            if block[rows].nnz:
                weights, normals = y[rows], block[rows].toarray()
                if len(weights) == 1:
                    sign = "-" if weights[0] < -outcome.tolerance else "+"
                    normal = self.column(normals[0])
                    normal = rf"\cdot ({normal})" if len(gradient) == 1 else normal
                    pull = f"{self.number(abs(weights[0]))} {normal}"
                else:
                    sign, pull = "+", self.column(weights @ normals)
                pieces.append(rf"{sign} \underbrace{{{pull}}}_{{{word(row_name)}}}")
        if any(side.name == name for side in self.lagrangian.sides):
            pieces.append(rf"+ \underbrace{{{self.column(z)}}}_{{{word('bounds')}}}")
        pieces[-1] += r" \approx 0" if holds else rf" = {self.column(residual)} \ne 0"
        yield wrapped(pieces), label

    def feasibility(self, name: str) -> Iterable[Row]:
        part = self.declared.constraints.get(name)
        text = r"\text{holds}"
        if name in self.violated:
            text = rf"\text{{violated by }} {decimal(self.violated[name], 4)}"
        if part is not None and not part.shape and part.sides is not None:
            left, right = (self.solution.value(side) for side in part.sides[::2])
            (relation,) = self.lagrangian.condition(name).limits
            left, right = (left, right) if relation == part.sides[1] else (right, left)
            text = rf"{self.number(left)} {SIGNS[relation]} {self.number(right)} \quad {text}"
        yield text, self.lagrangian.note(name)

    def complementarity(self, side: Side) -> Iterable[Row]:
        dual, slack = np.ravel(self.dual(side), order="F"), self.slack(side)
        finite = np.isfinite(slack)
        worst = np.abs(dual[finite] * slack[finite]).max(initial=0)
        steepest = max(1.0, np.abs(self.gradient).max())
        holds = finite.any() and worst <= self.outcome.tolerance * steepest
        result = r"\approx 0" if holds else rf"= {decimal(worst, 4)} \ne 0"
        multiplier = self.lagrangian.writer.write(side.multiplier)
        active = int((np.abs(slack) <= self.outcome.tolerance**0.5).sum())
        if len(dual) == 1:
            filled = rf"{self.number(dual[0])} \cdot {self.number(slack[0])}"
            text = rf"{multiplier} \cdot \text{{slack}} = {filled} {result}"
        else:
            text = rf"\| {multiplier} \odot \text{{slack}} \|_\infty {result}"
            text += rf" \quad \text{{{active:,} of {finite.sum():,} active}}"
        yield text, self.lagrangian.note(side.name)


def solution_page(solution: Answer) -> Page:
    with np.errstate(all="ignore"):
        filled = _Filled(solution)
        variables, sides = list(filled.declared.variables), filled.lagrangian.sides
        conditions = [*filled.declared.constraints, *filled.lagrangian.bounded()]
        conditions.sort(key=lambda name: name not in filled.violated)
        inequalities = [side for side in sides if side.relation != "=="]
        sections = {
            "point": limited(variables, filled.point),
            "multipliers": limited(sides, filled.multiplier),
            "stationarity": limited(variables, filled.stationarity),
            "feasibility": limited(conditions, filled.feasibility),
            "complementarity": limited(inequalities, filled.complementarity),
        }
    return Page((rf"\text{{{title}}}", rows) for title, rows in sections.items())
