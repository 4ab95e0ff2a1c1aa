"""The Lagrangian and the KKT conditions, with multipliers that equal `Solution.dual`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from wellposed.declaration.declaration import Declaration
from wellposed.expressions.differentiate import gradient
from wellposed.typeset import formula as fm
from wellposed.typeset.formula import Formula
from wellposed.typeset.model_page import Typesetter, listed
from wellposed.typeset.page import MAX_ROWS, Page, Row, limited, wrapped
from wellposed.typeset.symbols import symbol

_MAX_DIFFERENTIATED = 400  # nodes of a graph whose gradient is still worked out
_MAX_GRADIENT = 120  # nodes of a gradient that is still written out


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a constraint or bound. The Lagrangian holds `sign * multiplier' gap`.

    `expression` differs from `gap` by a constant. `gap` is the body less its limit, or the slack
    of a constraint that has its own LaTeX. Where some limits are infinite, `gap` and `priced` hold
    the other entries only, and `idle` is the rest of the multiplier, which is zero.
    """

    name: str
    relation: str
    multiplier: Formula
    sign: int
    gap: Formula
    expression: Any
    abstract: bool
    priced: Formula
    idle: Formula | None

    @property
    def term(self) -> Formula:
        gap = self.gap
        if gap.shape != self.priced.shape:
            gap = fm.product([gap, fm.ones(self.priced.shape)])
        return fm.product([fm.number(self.sign), fm.inner(self.priced, gap)])


def held_row(declared: Declaration) -> list[Row]:
    """The remark that multipliers mean something only once the integers are chosen."""
    remark = r"\text{the integers are fixed, and only the other entries vary}"
    return [] if declared.integer is None else [(remark, "")]


class Lagrangian(Typesetter):
    """The sides of the first constraints and bounds; `hidden` counts the others."""

    def __init__(self, declared: Declaration) -> None:
        super().__init__(declared)
        constraints, bounded = list(declared.constraints), self.continuous(self.bounded())
        self.hidden = sum(max(len(names) - MAX_ROWS, 0) for names in (constraints, bounded))
        names = (*declared.variables, *declared.parameters, *declared.constants)
        used = " ".join([*map(self.writer.name, names), *declared.latex.values()])
        self._letters = {
            equality: next((letter for letter in letters if letter not in used), letters[0])
            for equality, letters in [
                (False, (r"\lambda", r"\mu", r"\eta", r"\gamma")),
                (True, (r"\nu", r"\omega", r"\xi")),
            ]
        }
        shown = constraints[:MAX_ROWS] + bounded[:MAX_ROWS]
        self.sides = [side for name in shown for side in self._sides(name)]

    def continuous(self, names: Iterable[str]) -> list[str]:
        """These variables, without those that are whole numbers throughout."""
        parts = self.declared.variables
        return [n for n in names if parts[n].kind not in ("binary", "integer")]

    def _named(self, latex: str, shape: fm.Size = fm.SCALAR) -> Formula:
        key = f"\t{latex}"  # unlike any name of the user's
        self.writer.symbols[key] = latex
        return Formula("name", shape, data=key)

    def _sides(self, name: str) -> Iterable[Side]:
        declared, condition = self.declared, self.condition(name)
        constraint = declared.constraints.get(name)
        body = declared.variables[name].symbol if constraint is None else constraint.body
        if constraint is not None and constraint.sides is not None:
            flipped = constraint.sides[1] not in condition.limits
            body = -body if flipped else body
        label = self.writer.name(name) if constraint is None else symbol(name)
        for relation, limit in condition.limits.items():
            mark = {">=": r"\underline", "<=": r"\overline"}.get(relation, "")
            mark = mark if len(condition.limits) == 2 else ""
            letter = self._letters[relation == "=="]
            multiplier = self._named(f"{mark}{{{letter}}}_{{{label}}}", body.shape)
            sign = -declared.sign if relation == ">=" else declared.sign
            gap, expression = fm.total([condition.body, fm.negated(limit)]), body
            if abstract := constraint is not None and name in declared.latex:
                gap = self._named(
                    f"{mark}{{{'h' if relation == '==' else 's'}}}_{{{label}}}", body.shape
                )
                if relation == "<=":
                    sign, expression = -sign, -body
            priced, idle, numbers = multiplier, None, condition.numbers.get(relation, [])
            finite, entries = np.isfinite(numbers), self.reader.entries
            if finite.any() and not finite.all():
                priced, idle = entries(multiplier, finite), entries(multiplier, ~finite)
                limits = fm.negated(self.reader.array(numbers[finite]))
                gap = (
                    entries(gap, finite)
                    if abstract
                    else fm.total([entries(condition.body, finite), limits])
                )
            yield Side(name, relation, multiplier, sign, gap, expression, abstract, priced, idle)

    @cached_property
    def heading(self) -> str:
        multipliers = [self.writer.write(side.multiplier) for side in self.sides]
        letters = [letter for letter in self._letters.values() if letter in " ".join(multipliers)]
        return rf"\mathcal{{L}}({listed(self.variables(), 4)}{''.join(f', {x}' for x in letters)})"

    def _more(self) -> list[Row]:
        return [(r"\vdots", rf"\text{{and {self.hidden:,} more}}")] * bool(self.hidden)

    def rows(self) -> list[Row]:
        sides = [
            (wrapped(self.writer.terms(side.term, first=False)), self.note(side.name))
            for side in self.sides
        ]
        return self.objective_rows() + sides + self._more()

    def remarks(self) -> list[Row]:
        kinds = {side.relation == "==" for side in self.sides if side.abstract}
        texts = {
            False: r"s \text{ is an inequality's slack}",
            True: r"h \text{ is an equality's left side less its right}",
        }
        return [(texts[kind], "") for kind in sorted(kinds)] + held_row(self.declared)

    def sign_rows(self) -> list[Row]:
        signed = [side.priced for side in self.sides if side.relation != "=="]
        pieces = [rf"{self.writer.write(multiplier)} \ge 0" for multiplier in signed]
        pieces += [f"{self.writer.write(side.idle)} = 0" for side in self.sides if side.idle]
        return [(wrapped([f"{p}," for p in pieces[:-1]] + pieces[-1:], r" \;\; "), "")] * bool(
            pieces
        )

    def _gradient(self, expression: Any, variable: Any) -> Formula | None:
        if ca.n_nodes(expression) > _MAX_DIFFERENTIATED:
            return None
        try:
            slopes = gradient(expression, variable)
        except RuntimeError:  # A user's callback may have no derivatives.
            return None
        found = self.reader.read(slopes)
        short = found is not None and found.weight <= _MAX_GRADIENT
        return (
            found if found and short and not found.kinds & {"dots", "cases", "relation"} else None
        )

    def _side_gradient(self, side: Side, variable: Any) -> Formula | None:
        if side.abstract:
            return None
        if side.multiplier.scalar:
            found = self._gradient(side.expression, variable)
            return found and fm.product([fm.number(side.sign), side.multiplier, found])
        multiplier = ca.MX.sym(side.multiplier.data, *side.multiplier.shape)
        found = self._gradient(ca.dot(multiplier, side.expression), variable)
        return found and fm.product([fm.number(side.sign), found])

    def gradients(self, name: str) -> list[Formula]:
        """What each term and side adds to the Lagrangian's gradient in one variable."""
        declared, variable = self.declared, self.declared.variables[name].symbol
        by = Formula("name", variable.shape, data=name)
        terms = [n for n, term in declared.terms.items() if ca.depends_on(term, variable)]
        parts = []
        for term in terms[:MAX_ROWS]:
            own = term in declared.latex
            found = None if own else self._gradient(declared.terms[term], variable)
            shown = fm.ZERO if found else self._objective(term)
            parts.append(found or Formula("gradient", by.shape, (by, shown)))
        for side in self.sides:
            if ca.depends_on(side.expression, variable):
                found = self._side_gradient(side, variable)
                inner = fm.product([fm.number(side.sign), side.term])
                unworked = Formula("gradient", by.shape, (by, inner))
                parts.append(found or fm.product([fm.number(side.sign), unworked]))
        return parts + [fm.dots()] * bool(self.hidden or len(terms) > MAX_ROWS)

    def stationarity(self, name: str) -> Iterable[Row]:
        parts = self.gradients(name) or [fm.ZERO]
        pieces = [p for k, part in enumerate(parts) for p in self.writer.terms(part, first=not k)]
        yield (
            wrapped([*pieces[:-1], f"{pieces[-1]} = 0"]),
            rf"(\nabla_{{{self.writer.name(name)}}} \mathcal{{L}})",
        )

    def _objective(self, term: str) -> Formula:
        """A term under a gradient sign: written out if it is short, else by name."""
        found = None if term in self.declared.latex else self.term(term)
        return found if found and found.weight <= 40 else self._named(symbol(term))

    def complementarity(self, side: Side) -> Iterable[Row]:
        times = r"\," if side.priced.scalar else r" \odot "
        product = self.writer.write(side.priced) + times + self.writer.operand(side.gap)
        yield f"{product} = 0", self.note(side.name)


def lagrangian_page(declared: Declaration) -> Page:
    lagrangian = Lagrangian(declared)
    rows = lagrangian.rows()
    where = lagrangian.sign_rows() + lagrangian.remarks() + lagrangian.legend(rows)
    return Page([(f"{lagrangian.heading} =", rows), (r"\text{where}", where)])


def kkt_page(declared: Declaration) -> Page:
    lagrangian = Lagrangian(declared)
    inequalities = [side for side in lagrangian.sides if side.relation != "=="]
    sections = {
        "stationarity": limited(lagrangian.continuous(declared.variables), lagrangian.stationarity),
        "feasibility": lagrangian.condition_rows(),
        "signs": lagrangian.sign_rows(),
        "complementarity": limited(inequalities, lagrangian.complementarity),
    }
    shown = [row for rows in sections.values() for row in rows]
    sections["where"] = lagrangian.remarks() + lagrangian.legend(shown)
    return Page((rf"\text{{{title}}}", rows) for title, rows in sections.items())
