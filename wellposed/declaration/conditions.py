"""A constraint that holds only where a binary is 1, and the big M that lifts it elsewhere.

g <= b becomes g - M (1 - z) <= b. M is a parameter, which each solve works out again from the
bounds and the data, so that no later edit can leave it too small.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from wellposed._display import some
from wellposed._types import Floats, Mask
from wellposed.declaration.layout import Layout
from wellposed.declaration.parts import Constraint, Parts, Variable
from wellposed.declaration.shapes import label
from wellposed.expressions import intervals
from wellposed.expressions.properties import Properties

# M is this much larger than it must be. A row that is switched off is then never active, and has
# no dual that belongs to a variable's bound.
_ROOM = 1.01
_BLAMED = 50  # missing bounds that are tried as the cause of an infinite M


@dataclass(frozen=True, eq=False)
class Indicator:
    """`row` holds where `switch` is 1.

    `uses` names the variables and parameters in the two, and `rows` the constraint that stands for
    each side of `row`: 1 is the upper, and -1 the lower.
    """

    name: str
    row: Constraint
    switch: ca.MX
    uses: dict[str, ca.MX]
    rows: dict[int, str]

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_graph"}

    @cached_property
    def _graph(self) -> Properties:
        both = ca.veccat(self.row.body, self.switch)
        return Properties(ca.veccat(*self.uses.values()), ca.MX.sym("none", 0), ca.MX(0), both)

    def _needed(self, lower: Floats, upper: Floats) -> tuple[dict[int, Floats], Mask, Mask]:
        """Over a box: each side's worst violation, where the body may be NaN or z not in [0, 1]."""
        tape, row = self._graph.tape, self.row
        found, (body, switch) = intervals.ranges(tape, lower, upper), np.split(tape.outputs[1:], 2)
        with np.errstate(invalid="ignore"):
            excess = {
                1: np.where(row.upper < np.inf, found.upper[body] - row.upper, 0),
                -1: np.where(row.lower > -np.inf, row.lower - found.lower[body], 0),
            }
        return excess, found.partial[body], (found.lower[switch] < 0) | (found.upper[switch] > 1)

    def big_m(self, parts: Parts, values: Mapping[str, Floats | None]) -> dict[str, Floats]:
        """Each M by its parameter's name, from the variables' bounds and the values of the data."""
        used = {name: parts.variables.get(name) or parts.parameters[name] for name in self.uses}
        parts.symbols_in(self.row.body + self.switch, f"Constraint {self.name!r}")
        ends = [
            (part.lower, part.upper) if isinstance(part, Variable) else (values[name],) * 2
            for name, part in used.items()
        ]
        box: Floats = np.hstack(ends)  # type: ignore[arg-type]
        excess, undefined, stray = self._needed(*box)
        if stray.any():
            raise ValueError(
                f"The condition of {self._entry(stray)} can be other than 0 or 1 within the "
                "bounds. Give when= a binary variable, or 1 minus one."
            )
        for side in self.rows:
            if (endless := ~(excess[side] < np.inf)).any():
                missing = self._missing(Layout(used), box, side, int(endless.argmax()))
                raise ValueError(
                    f"To switch {self._entry(endless)} off, its violation must be bounded. "
                    + (f"Give {missing}." if missing else "Narrow the bounds of its variables.")
                )
        if undefined.any():
            raise ValueError(
                f"{self._entry(undefined)} may be undefined within the bounds, which would rule "
                "those points out even where it is switched off. Narrow the bounds."
            )
        return {f"{row}.M": _ROOM * np.maximum(excess[side], 0) for side, row in self.rows.items()}

    def _entry(self, mask: Mask) -> str:
        return repr(label(self.name, self.row.shape, int(mask.argmax()), self.row.axes))

    def _missing(self, layout: Layout, box: Floats, side: int, entry: int) -> str:
        """The missing bounds of which each, alone, leaves this entry unbounded."""
        tape, blamed = self._graph.tape, []
        inside = tape.reached(tape.outputs[1 + entry : 2 + entry])[: layout.size]
        nearest = np.clip(0.0, *box)
        closed = np.where(np.isinf(box), [nearest - 1, nearest + 1], box)
        for end, column in np.argwhere(np.isinf(box) & inside)[:_BLAMED]:
            trial = closed.copy()
            trial[end, column] = box[end, column]
            if not self._needed(*trial)[0][side][entry] < np.inf:
                blamed.append(f"{layout.label(column)!r} {('a lower', 'an upper')[end]} bound")
        return some(blamed)
