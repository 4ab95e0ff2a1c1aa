"""The KKT conditions with a solution's numbers filled in."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from wellposed.declaration.labels import Axes
from wellposed.modeling.answer import Answer
from wellposed.nlp.point import Point, positive
from wellposed.nlp.residuals import Balance, infeasibility
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR
from wellposed.typeset.kkt_page import Lagrangian, Side, held_row
from wellposed.typeset.latex import SIGNS, bracket, matrix, tupled
from wellposed.typeset.page import Page, Row, limited, wrapped
from wellposed.typeset.symbols import decimal, word
from wellposed.verify.constraint_qualification import activity
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.optimality import examine

_SHORT = 6  # entries of a vector that is written out


class _Filled:
    """Numbers have four digits. Those that are negligible beside their own scale are shown as 0."""

    def __init__(self, solution: Answer) -> None:
        self.solution, self.declared = solution, solution.declaration
        self.outcome, self.problem = outcome, problem = solution.outcome, solution.problem
        self.lagrangian, self.tolerance = Lagrangian(self.declared), outcome.tolerance
        self.at, y = Point(problem, outcome.x), np.append(outcome.y, outcome.z)
        self.balance = Balance(self.at, y, self.tolerance)
        self.gradient = self.declared.sign * self.at.gradient
        self.jacobian, self.values = self.at.normals[: problem.m], self.at.values[: problem.m]
        self.violated = solution.violations(by_label=False)
        outside = infeasibility(self.at, self.tolerance) > self.tolerance
        found = outcome.finding or Finding(
            Reason.SLOPE, self.at, y, outcome.residuals, False, outside
        )
        if outcome.finding is None and solution.status is Status.CONVERGED:
            with suppress(RuntimeError):  # A user's callback may have no second derivatives.
                found = examine(problem, outcome.x, y, self.tolerance)
        _, self.active, weak = activity(found, self.tolerance)
        # A multiplier is shown where it pulls, or where it breaks complementarity.
        self.pulls = self.active & ~weak | (self.balance.complementarity > self.tolerance)
        self.y = self.declared.sign * np.where(self.pulls | found.violated, y, 0)

    def rows(self, name: str) -> slice:
        """Where a constraint or a variable's bounds stand among all the rows."""
        declared = self.declared
        if name in declared.constraints:
            return declared.rows.slices[name]
        where = declared.columns.slices[name]
        return slice(self.problem.m + where.start, self.problem.m + where.stop)

    def cleaned(self, values: Any, scale: Any) -> Any:
        return np.where(np.abs(values) <= self.tolerance * scale, 0.0, values)

    def number(self, value: float) -> str:
        return decimal(float(value) + 0.0, 4)

    def column(self, values: Any) -> str:
        return self.number(values[0]) if len(values) == 1 else bracket(map(self.number, values))

    def equals(self, name: str, value: Any, axes: Axes) -> str:
        """`x = (1, 2)`, a table with its labels, or the range of the entries of a large array."""
        array = np.asarray(value)
        if array.size == 1:
            return f"{name} = {self.number(array.item())}"
        if array.ndim == 1 and array.size <= _SHORT:
            return f"{name} = {tupled(map(self.number, array), axes)}"
        if array.ndim == 2 and max(array.shape) <= _SHORT:
            return f"{name} = {matrix([list(map(self.number, row)) for row in array], axes)}"
        low, high = self.number(array.min()), self.number(array.max())
        within = f"= {low}" if low == high else rf"\in [{low}, {high}]"
        return rf"{name} {within} \text{{ in all {array.size:,} entries}}"

    def dual(self, side: Side) -> Any:
        which = {">=": "lower", "<=": "upper"}.get(side.relation)
        part = self.declared.constraints.get(side.name)
        one_sided = part is not None and part.sides is not None
        dual = self.solution.dual(side.name, side=None if one_sided else which)
        shape = (part or self.declared.variables[side.name]).shape
        shown = (self.y[self.rows(side.name)] != 0).reshape(shape, order="F")
        return np.where(shown, np.reshape(np.asarray(dual), shape), 0.0)

    def slack(self, side: Side) -> Any:
        """How far each row is inside this side's limit, column by column."""
        declared = self.declared
        if side.name in declared.variables:
            variable = declared.variables[side.name]
            value = self.outcome.x[declared.columns.slices[side.name]]
            room = value - variable.lower if side.relation == ">=" else variable.upper - value
            return room if variable.integer is None else np.where(variable.integer, 0, room)
        part, value = declared.constraints[side.name], self.values[declared.rows.slices[side.name]]
        if part.sides is not None:
            return np.fmin(value - part.lower, part.upper - value)
        return value - part.lower if side.relation == ">=" else part.upper - value

    def point(self, name: str) -> Iterable[Row]:
        where = self.declared.columns.slices[name]
        shape = self.declared.variables[name].shape
        value = self.cleaned(self.at.x[where], self.at.size[where]).reshape(shape, order="F")
        if value.size:
            yield (
                self.equals(
                    self.lagrangian.writer.name(name), value, self.declared.columns.axes[name]
                ),
                "",
            )

    def multiplier(self, side: Side) -> Iterable[Row]:
        if np.size(dual := self.dual(side)):
            axes = self.declared.dual_of(side.name)[0].axes
            yield self.equals(self.lagrangian.writer.write(side.multiplier), dual, axes), ""

    def stationarity(self, name: str) -> Iterable[Row]:
        declared, m = self.declared, self.problem.m
        where, by = declared.columns.slices[name], self.lagrangian.writer.name(name)
        block, y, z = self.jacobian[:, where], self.y[:m], self.y[m:][where]
        residual = declared.sign * self.balance.imbalance[where]
        holds = self.balance.dual[where].max(initial=0) <= self.tolerance
        gradient = self.gradient[where]
        if holds:  # What is no larger than the imbalance is the solver's noise.
            gradient = np.where(np.abs(gradient) <= CLEAR * np.abs(residual), 0, gradient)
        label = rf"(\nabla_{{{by}}} \mathcal{{L}})"
        if len(gradient) > _SHORT or self.lagrangian.hidden:
            norm = rf"\| \nabla_{{{by}}} \mathcal{{L}} \|_\infty"
            size = decimal(np.abs(residual).max(), 2)
            yield rf"{norm} = {size} " + (r"\approx 0" if holds else r"\ne 0"), label
            return
        pieces = [rf"\underbrace{{{self.column(gradient)}}}_{{{word('objective')}}}"]
        if len(gradient) > 1 and (
            declared.columns.axes[name] or len(declared.columns.shapes[name]) > 1
        ):
            entries = declared.columns.labels(np.arange(where.start, where.stop))
            names = r" \\ ".join(word(entry[len(name) + 1 : -1]) for entry in entries)
            pieces[0] = rf"\begin{{matrix}} {names} \end{{matrix}} \;\; {pieces[0]}"
        for row_name, rows in declared.rows.slices.items():
            if block[rows].nnz:
                weights, normals = y[rows], block[rows].toarray()
                if len(weights) == 1:
                    sign = "-" if weights[0] < 0 else "+"
                    sizes = self.at.size[where] / positive(self.at.steepness[rows])
                    normal = self.column(self.cleaned(normals[0], 1 / sizes))
                    normal = rf"\cdot ({normal})" if len(gradient) == 1 else normal
                    pull = f"{self.number(abs(weights[0]))} {normal}"
                else:
                    sign, pull = (
                        "+",
                        self.column(
                            self.cleaned(weights @ normals, np.abs(weights) @ np.abs(normals))
                        ),
                    )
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
            if name not in self.violated:
                left, right = self.cleaned([left, right], self.at.steepness[self.rows(name)])
            (relation,) = self.lagrangian.condition(name).limits
            left, right = (left, right) if relation == part.sides[1] else (right, left)
            text = rf"{self.number(left)} {SIGNS[relation]} {self.number(right)} \quad {text}"
        rows = np.arange(len(self.active))[self.rows(name)]
        if name not in self.violated and not self.at.equal[rows].all():
            tight = rows[self.active[rows]] - (0 if part else self.problem.m)
            names = (self.declared.rows if part else self.declared.columns).labels(tight[:_SHORT])
            text += r"\text{, active}" if len(tight) else r"\text{, inactive}"
            if 0 < len(tight) < len(rows):
                keys = [f"[{word(entry[len(name) + 1 : -1])}]" for entry in names]
                more = [rf"\text{{ in {len(tight):,} of {len(rows):,} entries}}"]
                listed = [r"\text{ in }", *keys] if len(tight) <= _SHORT else more
                text = wrapped([text, *listed], r"\,")
        yield text, self.lagrangian.note(name)

    def complementarity(self, side: Side) -> Iterable[Row]:
        dual, slack = np.ravel(self.dual(side), order="F"), self.slack(side)
        finite, rows = np.isfinite(slack), self.rows(side.name)
        # Of a row's two sides, the nearer one is the active one.
        nearer = np.abs(slack) <= np.abs(self.at.values - self.at.target(self.at.room()[0]))[rows]
        active = self.active[rows] & nearer
        slack = np.where(active, 0, slack)
        worst = np.abs(dual[finite] * slack[finite]).max(initial=0)
        within = (self.balance.complementarity[rows] <= self.tolerance).all()
        holds = finite.any() and (worst == 0 or (within and side.name not in self.violated))
        result = r"\approx 0" if holds else rf"= {decimal(worst, 4)} \ne 0"
        multiplier = self.lagrangian.writer.write(side.multiplier)
        if len(dual) == 1:
            filled = rf"{self.number(dual[0])} \cdot {self.number(slack[0])}"
            text = rf"{multiplier} \cdot \text{{slack}} = {filled} {result}"
        else:
            text = rf"\| {multiplier} \odot \text{{slack}} \|_\infty {result}"
            text += rf" \quad \text{{{active.sum():,} of {finite.sum():,} active}}"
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
            "stationarity": limited(filled.lagrangian.continuous(variables), filled.stationarity),
            "feasibility": limited(conditions, filled.feasibility),
            "complementarity": limited(inequalities, filled.complementarity),
            "where": held_row(filled.declared),
        }
    return Page((rf"\text{{{title}}}", rows) for title, rows in sections.items())
