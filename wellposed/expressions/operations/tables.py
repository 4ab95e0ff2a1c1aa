"""Tables and splines in one variable: each is a piecewise polynomial with a record of its own."""

from __future__ import annotations

import hashlib
import math
from functools import cached_property

import casadi as ca
import numpy as np
from scipy.interpolate import BPoly, PPoly

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.operations.interval_forms import Range
from wellposed.expressions.operations.shapes import Shape
from wellposed.expressions.operations.table import BY_NAME, Library, Operation, define

# A smaller jump, beside the values on its two sides, is the rounding of the coefficients.
_JUMP = 1e-10
_FAR = 1e30  # Here a polynomial has the sign that it keeps.


def looked_up(values: Floats, places: ca.MX) -> ca.MX:
    return ca.MX(ca.DM(values.tolist())).get_nz(False, places)


def cell(edges: Floats, a: ca.MX) -> ca.MX:
    """For each entry of a column, which two edges it lies between, or else the nearest two."""
    return ca.low(ca.MX(ca.DM(edges.tolist())), a)


class Table:
    """Piece k lies between knots k - 1 and k, so the first and the last go on without end.

    Column k of `coefficients` has its polynomial in the distance from `anchors[k]`, with the
    highest power first.
    """

    def __init__(self, name: str, knots: Floats, coefficients: Floats) -> None:
        self.name, self.knots, self.coefficients = name, knots, coefficients
        self.anchors = np.append(knots[0], knots)
        # The last knot belongs to the piece before it, whose slope holds at an upper bound.
        self._edges = np.append(knots[:-1], np.nextafter(knots[-1], np.inf))
        self._pieces, pieces = np.arange(len(knots) + 1), np.arange(len(knots))
        sides = np.array([[self._at(knots, pieces + k, d) for k in (0, 1)] for d in range(3)])
        sizes = np.abs(sides).max(axis=(1, 2))
        for d in (1, 2):
            sizes[d] += sizes[d - 1] / np.ptp(knots)
        jumps = sides[:, 1] - sides[:, 0]
        self._sides, self.jumps = (
            sides[0],
            np.where(np.abs(jumps) > _JUMP * sizes[:, None], jumps, 0),
        )
        self.is_linear = not (coefficients[:-2].any() or self.jumps[0].any())

    def __reduce__(self) -> tuple[object, ...]:
        return table, (self.name, self.knots, self.coefficients)

    def _at(self, a: Floats, pieces: Indices, order: int = 0) -> Floats:
        found, offset = np.zeros(np.shape(a)), a - self.anchors[pieces]
        for k, row in enumerate(self.coefficients[: max(len(self.coefficients) - order, 0)]):
            found = found * offset + math.perm(len(self.coefficients) - 1 - k, order) * row[pieces]
        return found

    @np.errstate(invalid="ignore")
    def __call__(self, a: Floats) -> Floats:
        pieces = self._edges.searchsorted(a, "right")
        found = self._at(np.where(np.isinf(a), np.sign(a) * _FAR, a), pieces)
        return np.where(
            np.isinf(a) & self.coefficients[:-1, pieces].any(axis=0), found * np.inf, found
        )

    def reach(self, a: Range) -> tuple[Indices, Indices]:
        """The first and the last piece in which ranges have more than an end."""
        first = self.knots.searchsorted(a[0], "right")
        return first, np.maximum(self.knots.searchsorted(a[1], "left"), first)

    def body(self, a: ca.MX) -> ca.MX:
        far = np.finfo(float).max / 4
        pieces = cell(np.concatenate([[-far], self._edges, [far]]), column := ca.vec(a))
        offset, found = column - looked_up(self.anchors, pieces), ca.MX(0)
        for row in self.coefficients:
            found = found * offset + looked_up(row, pieces)
        return ca.reshape(found, *a.shape)

    @cached_property
    def _turns(self) -> tuple[Floats, Floats]:
        """Every place where it may be least or greatest, in order, and the value there."""
        places, values = [self.knots, self.knots], [*self._sides]
        for piece in self._pieces if self.coefficients[:-2].any() else ():
            roots = np.roots(np.polyder(self.coefficients[:, piece])).real + self.anchors[piece]
            places.append(roots)
            values.append(self(roots))
        order = np.argsort(np.concatenate(places))
        return np.concatenate(places)[order], np.concatenate(values)[order]

    def interval(self, a: Range, _: Range) -> Range:
        (places, values), ends = self._turns, np.array([self(a[0]), self(a[1])])
        spans = np.array([places.searchsorted(a[0], "left"), places.searchsorted(a[1], "right")])
        some = (spans[0] < spans[1]) & (a[0] < a[1])
        low, high = (
            pick(
                pick(*ends),
                np.where(some, pick.reduceat(np.append(values, 0), spans.ravel("F"))[::2], ends[0]),
            )
            for pick in (np.minimum, np.maximum)
        )
        return low, high

    @cached_property
    def _breaches(self) -> Indices:
        """For each flag of a `Shape`, how often it has failed up to each piece and each knot."""
        inner = BPoly.from_power_basis(PPoly(self.coefficients[:, 1:-1], self.knots)).c
        slack, flags = (
            _JUMP / 1e4 * np.abs(inner).max(axis=0),
            np.zeros((4, 2 * len(self.knots) + 1), bool),
        )
        bends, rises = np.diff(inner, 2, axis=0), np.diff(inner, axis=0)
        flags[:, 2:-1:2] = [
            (signed >= -slack).all(axis=0) for signed in (bends, -bends, rises, -rises)
        ]
        for end in (0, -1):
            *higher, slope, _ = np.append(0, self.coefficients[:, end])
            flags[:, end] = np.array([True, True, slope >= 0, slope <= 0]) & (not any(higher))
        step, turn = self.jumps[:2]
        flags[:, 1::2] = (step == 0) & np.array([turn >= 0, turn <= 0, step == 0, step == 0])
        return np.pad((~flags).cumsum(axis=1), [(0, 0), (1, 0)])

    def shape(self, a: Range, _: Range) -> Shape:
        first, last = self.reach(a)
        flags = self._breaches[:, 2 * last + 1] == self._breaches[:, 2 * first]
        return Shape(*(flags & ~self.holds(a, self.jumps[0] != 0)))

    def holds(self, a: Range, chosen: Mask) -> Mask:
        knots = self.knots[chosen]
        return knots.searchsorted(a[0], "left") < knots.searchsorted(a[1], "right")

    def formula(self, m: Library, a: ca.MX) -> ca.MX:
        """A linear table as a line plus a multiple of abs at each knot."""
        slopes, turns = self.coefficients[-2], np.diff(self.coefficients[-2]) / 2
        level = self.coefficients[-1, 0] - turns @ (self.knots - self.knots[0])
        line = float(level) + float(slopes[0] + slopes[-1]) / 2 * (a - float(self.knots[0]))
        pairs = zip(self.knots.tolist(), turns.tolist(), strict=True)
        return sum((turn * m.fabs(a - knot) for knot, turn in pairs if turn), line)


def table(name: str, knots: Floats, coefficients: Floats) -> Operation:
    """The record of a `Table`, which is the same for the same name and numbers."""
    digest = hashlib.sha256(knots.tobytes() + coefficients.tobytes()).hexdigest()
    if (key := f"{name} {digest}") not in BY_NAME:
        found = Table(name, knots.copy(), coefficients.copy())
        rough = np.asarray(found.jumps.any(axis=0))
        define(Operation(
            key, label=name, described=f"the table {name!r}", source=found, body=found.body,
            interval=found.interval, shape=found.shape, formula=found.formula, repeats=True,
            kink=(lambda a, _: found.holds(a, rough)) if rough.any() else None,
            pyomo=found.is_linear, scip=found.is_linear,
        ))  # fmt: skip
    return BY_NAME[key]


def through(name: str, knots: Floats, inner: Floats, ends: Floats | None = None) -> Operation:
    """From SciPy's coefficients between the knots. Outside, it goes on or has the values `ends`."""
    inner = np.pad(inner, [(max(2 - len(inner), 0), 0), (0, 0)])
    outer = np.zeros((len(inner), 2))
    if ends is None:
        last = PPoly(inner[:, -1:], knots[-2:])
        outer[:, 0] = inner[:, 0]
        outer[::-1, 1] = [last(knots[-1], d) / math.factorial(d) for d in range(len(inner))]
    else:
        outer[-1] = ends
    return table(name, knots, np.hstack([outer[:, :1], inner, outer[:, 1:]]))
