"""A model as it would stand on a blackboard."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Axes
from wellposed.typeset.latex import SIGNS, Writer, matrix, tupled
from wellposed.typeset.page import MAX_ROWS, Page, Row, limited, wrapped
from wellposed.typeset.statement import Statement
from wellposed.typeset.subscripts import by_entry
from wellposed.typeset.symbols import decimal, word

_SHORT = 4  # entries along an axis of data whose values are written out
_SPACES = {"integer": r"\mathbb{Z}", "binary": r"\{0, 1\}"}


def listed(items: Sequence[str], limit: int = 6) -> str:
    return ", ".join(items if len(items) <= limit else [*items[:2], r"\dots", items[-1]])


class Typesetter(Statement):
    """The LaTeX of a model's parts, with the user's own wherever they gave some."""

    def __init__(self, declared: Declaration) -> None:
        super().__init__(declared)
        symbols = {*declared.variables, *declared.parameters, *declared.constants}
        own = symbols - {*declared.terms}
        self.writer = Writer({key: text for key, text in declared.latex.items() if key in own})

    def note(self, name: str) -> str:
        """The label of a constraint, or of a variable's bounds."""
        if name in self.declared.variables:
            return rf"(\text{{bounds on }} {self.writer.name(name)})"
        return f"({word(name)})"

    def variables(self) -> list[str]:
        dynamics = self.declared.dynamics
        names = (name for name in self.declared.variables if not dynamics or name != dynamics.time)
        return [self._applied(name, r"\cdot") for name in names]

    def _applied(self, name: str, argument: str) -> str:
        """A name, with an argument if it is that of a function of time."""
        dynamics = self.declared.dynamics
        return self.writer.name(name) + f"({argument})" * bool(
            dynamics and name in dynamics.varying
        )

    def term_pieces(self, name: str, *, first: bool) -> list[str]:
        if (own := self.declared.latex.get(name)) is None:
            return self.writer.terms(self.term(name), first=first)
        return [own if first or own.lstrip().startswith(("-", "+")) else f"+ {own}"]

    def objective_rows(self) -> list[Row]:
        names = list(self.declared.terms)

        def row(name: str) -> Iterable[Row]:
            pieces = self.term_pieces(name, first=name == names[0])
            yield wrapped(pieces), "" if names == ["objective"] else f"({word(name)})"

        return limited(names, row) or [("0", "")]

    def condition_latex(self, name: str) -> str:
        if name in self.declared.constraints and name in self.declared.latex:
            return self.declared.latex[name]
        pieces, relation = [], ""
        entries = by_entry(chain := self.condition(name).chain())
        for item in entries or chain:
            if isinstance(item, str):
                relation = f"{SIGNS[item]} "
            else:
                first, *others = self.writer.terms(item)
                pieces += [relation + first, *others]
        return wrapped(pieces + [r"\quad \text{for all } i, j"] * bool(entries))

    def condition_rows(self) -> list[Row]:
        names = list(self.declared.constraints)
        rows = limited(names, lambda name: [(self.condition_latex(name), self.note(name))])
        variables = self.declared.variables
        bounded = [n for n in self.bounded() if variables[n].kind != "binary"]
        rows += limited(bounded, lambda name: [(self.condition_latex(name), "")])
        whole = [name for name, part in variables.items() if part.integer is not None]
        return rows + limited(whole, lambda name: [(self._whole(name), "")])

    def _whole(self, name: str) -> str:
        part = self.declared.variables[name]
        if part.integer is None or part.integer.all():
            return self.member(name, part.shape)
        entries = rf"\text{{for {part.integer.sum():,} of its {part.integer.size:,} entries}}"
        return rf"{{{self.writer.name(name)}}}_i \in \mathbb{{Z}} \;\; {entries}"

    def member(self, name: str, shape: Sequence[int]) -> str:
        """`x ∈ ℝ^{3×2}`; a shape that ends in 0 marks a list of indices."""
        space = r"\mathbb{R}" if all(shape) else r"\mathbb{N}"
        if part := self.declared.variables.get(name):
            space = _SPACES.get(part.kind, space)
        time = self.declared.dynamics
        if time and name == time.time:
            ends = (self.writer.write(self.formula(name, end)) for end in (time.begin, time.end))
            return rf"{self.writer.name(name)} \in [{', '.join(ends)}]"
        sizes = r" \times ".join(map(str, shape if len(shape) < 2 or shape[1] > 1 else shape[:1]))
        return (
            rf"{self._applied(name, self.writer.name(time.time) if time else '')} \in {space}"
            + (f"^{{{sizes}}}" * (sizes not in ("", "1")))
        )

    def legend(self, shown: Iterable[Row]) -> list[Row]:
        """The sizes and values of the symbols. Invented names count only if `shown` uses them."""
        declared, source = self.declared, " ".join(formula for formula, _ in shown)

        def described(name: str, shape: Sequence[int], value: Any = None, axes: Axes = ()) -> str:
            shape = [size for k, size in enumerate(shape) if size != 1 or k == 0 or len(shape) > 2]
            if value is None or len(shape) > 2 or not all(0 < size <= _SHORT for size in shape):
                return self.member(name, shape)
            table = np.reshape(
                value.to_DM().full() if name in declared.constants else value, shape, order="F"
            )
            if table.size == 1:
                shown = self.writer.write(self.reader.array(table))
            elif table.ndim == 1:
                shown = tupled(map(decimal, table), axes)
            else:
                shown = matrix([list(map(decimal, row)) for row in table], axes)
            return f"{self.writer.name(name)} = {shown}"

        def used(name: str) -> bool:
            return self.writer.name(name) in source

        own = declared.latex.keys() - declared.variables.keys()  # which may spell them otherwise
        constants = {n: v for n, v in declared.constants.items() if own or used(n) or v.is_scalar()}
        given = [(n, p.shape, p.value, p.axes, p.is_array) for n, p in declared.parameters.items()]
        groups: dict[str, list[Any]] = {
            "variables": [(name, part.shape) for name, part in declared.variables.items()],
            "data": [item[:-1] for item in given if item[-1]],
            "parameters": [item[:-1] for item in given if not item[-1]],
            "constants": [(name, value.shape, value) for name, value in constants.items()]
            + [item for item in self.reader.unnamed.items() if used(item[0])],
        }
        rows = []
        for title, items in groups.items():
            pieces = [described(*item) + "," for item in items[:MAX_ROWS]]
            if len(items) > MAX_ROWS:
                pieces.append(rf"\text{{and {len(items) - MAX_ROWS:,} more}}")
            if pieces:
                pieces[-1] = pieces[-1].removesuffix(",")
                rows.append((wrapped(pieces, r" \;\; "), f"({word(title)})"))
        return rows


def model_page(declared: Declaration) -> Page:
    typesetter = Typesetter(declared)
    sense = "minimize" if declared.sign > 0 else "maximize"
    objective, conditions = typesetter.objective_rows(), typesetter.condition_rows()
    return Page([
        (rf"\underset{{{listed(typesetter.variables())}}}{{\text{{{sense}}}}}", objective),
        (r"\text{subject to}", conditions),
        (r"\text{where}", typesetter.legend(objective + conditions)),
    ])  # fmt: skip
