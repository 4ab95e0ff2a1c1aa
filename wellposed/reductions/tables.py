"""A linear table as a sum over its pieces: a = a₀ + Σ dₖ has the value f₀ + Σ slopeₖ dₖ.

That is exact if the pieces fill up in order. They do by themselves in a convex position. Elsewhere
binaries make them, or the bounds of d leave only a window of pieces free.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.interpolate import PchipInterpolator

from wellposed._types import Floats, Indices, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.expressions import graph, intervals
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.operations import TABLE
from wellposed.expressions.operations.tables import Table, through
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import EXACT, TOLERANCE
from wellposed.reductions.kinks.positions import LARGER, SMALLER, Positions
from wellposed.reductions.reformulation import (
    Lifting,
    Reformulated,
    Survey,
    applied,
    bodies,
    kept,
    operands,
    wishes,
)

MAX_PIECES = 1_000_000  # for all entries of one lookup; a larger one stays as it is


class Lookup(NamedTuple):
    """One node. `own` are its places among the entries of all of them."""

    node: ca.MX
    table: Table
    own: slice
    is_convex: bool  # in its position, and over its range


class Window(NamedTuple):
    """For each entry, the first and the last piece that it may be in."""

    first: Indices
    last: Indices


def _filled(table: Table, a: Floats) -> Floats:
    """d, with a row for each operand."""
    edges = np.concatenate([[-np.inf], table.knots, [np.inf]])
    return np.clip(a[:, None], edges[:-1], edges[1:]) - table.anchors


class Lookups:
    """A model's linear tables of unknowns, or with `convex` only those in a convex position."""

    def __init__(self, declared: Declaration, problem: Problem, *, convex: bool = False) -> None:
        self.declared, self.p, self.sites = declared, problem.p, list[Lookup]()
        nodes = [
            (node, op.source, given[0])
            for node, op, given in applied(declared)
            if isinstance(op.source, Table)
            and op.source.is_linear
            and node.numel() * len(op.source.knots) <= MAX_PIECES
        ]
        if not nodes:
            return
        survey = kept(
            declared, "tables", None, partial(Survey, declared, [site[::2] for site in nodes])
        )
        ranges, every = survey.ranges(problem), np.concatenate([own for own, _ in survey.entries])
        wanted = Positions(survey.tape, survey.degrees, ranges, wishes(declared), every).wanted
        columns, count = [], 0
        for (node, table, _), (own, a) in zip(nodes, survey.entries, strict=True):
            box, used = ranges.of(a), survey.used[own] & (survey.degrees[own] > 0)
            shape = table.shape(box, box)
            suits = (shape.convex | ~wanted[SMALLER, own]) & (shape.concave | ~wanted[LARGER, own])
            if used.any() and (suits[used].all() or not convex):
                self.sites.append(
                    Lookup(node, table, slice(count, count := count + len(own)), suits[used].all())
                )
                columns.append([*box, *table.reach(box), used])
        if self.sites:
            self.low, self.high, first, last, self.used = map(
                np.concatenate, zip(*columns, strict=True)
            )
            self.whole, self._key = (
                Window(first, last),
                tuple(hash(site.node) for site in self.sites),
            )

    def operands(self, x: Floats) -> Floats:
        inputs = [self.declared.x, self.declared.p]

        def build() -> Compiled:
            return Compiled(
                inputs, ca.densify(ca.veccat(*(operands(site.node)[0] for site in self.sites)))
            )

        return kept(self.declared, "table operands", self._key, build)(x, self.p)

    def around(self, x: Floats, share: float) -> Window:
        """The piece of each entry, with the next if it is within this share of a piece's length."""
        a, ends = np.nan_to_num(self.operands(x)), []
        for _, table, own, _ in self.sites:
            widths = np.pad(np.diff(table.knots), 1, "edge")
            near = share * widths[table.knots.searchsorted(a[own])] + EXACT * np.abs(a[own]) * (
                share > 0
            )
            ends.append(
                [table.knots.searchsorted(a[own] + sign * near, "right") for sign in (-1, 1)]
            )
        return Window(*np.where(self.used, np.clip(np.hstack(ends), *self.whole), self.whole))

    def _lifting(self, finite: list[tuple[Floats, Floats]] | None = None) -> Lifting:
        lifting = Lifting(self.declared)

        def make(table: Table, d: ca.MX, node: ca.MX) -> ca.MX:
            lifting.row(
                "pieces", ca.sum2(d) - ca.vec(operands(node)[0]), -table.knots[0], -table.knots[0]
            )
            return table.coefficients[-1, 0] + d @ ca.DM(table.coefficients[-2])

        for k, (node, table, _, _) in enumerate(self.sites):
            a = ca.repmat(ca.vec(operands(node)[0]), 1, len(table.anchors))
            anchors, empty, full = (
                ca.repmat(ca.DM(row).T, a.size1())
                for row in (table.anchors, *_filled(table, np.array([-np.inf, np.inf])))
            )
            d = lifting.variable("piece", ca.fmin(ca.fmax(a - anchors, empty), full))
            lifting.replace(node, partial(make, table, d))
            if finite is not None:  # A piece has begun only if the one before it is full.
                past = lifting.variable("past", (a >= anchors)[:, 1:], whole=True)
                above, width = d - ca.DM(finite[k][0]), ca.DM(finite[k][1] - finite[k][0])
                lifting.row("full", width[:, :-1] * past - above[:, :-1], -np.inf)
                lifting.row("begun", above[:, 1:] - width[:, 1:] * past, -np.inf)
        return lifting

    @staticmethod
    def _sizes(table: Table, count: int) -> Floats:
        """A start for d, which only tells its size."""
        return np.tile(np.pad(np.diff(table.knots), 1, "edge"), (count, 1))

    def within(self, window: Window) -> Reformulated:
        """The model in a window. An edge that the variables' bounds already keep gets no bound."""
        numbers = []
        for _, table, own, _ in self.sites:
            first, last, every = (
                window.first[own],
                window.last[own],
                np.arange(own.stop - own.start),
            )
            edges = np.concatenate([[-np.inf], table.knots, [np.inf]])
            lower, upper = _filled(table, edges[first]), _filled(table, edges[last + 1])
            lower[every, first] -= np.where(first == self.whole.first[own], np.inf, 0)
            upper[every, last] += np.where(last == self.whole.last[own], np.inf, 0)
            numbers.append((lower, upper, self._sizes(table, len(every))))
        return kept(self.declared, "pieces", self._key, self._lifting).model(
            self.declared, self.p, numbers
        )

    def with_binaries(self) -> Reformulated | None:
        """The whole model, exactly. None unless the bounds keep every operand finite."""
        if not np.isfinite([self.low, self.high]).all():
            return None
        ends = [
            (_filled(table, self.low[own]), _filled(table, self.high[own]))
            for _, table, own, _ in self.sites
        ]
        numbers: list[tuple[np.ndarray | float, ...]] = []
        for (lower, upper), (_, table, own, _) in zip(ends, self.sites, strict=True):
            passed = (table.knots <= self.low[own, None], table.knots < self.high[own, None])
            numbers += [
                (lower, upper, upper - lower),
                (1.0 * passed[0], 1.0 * (passed[0] | passed[1]), 1),
            ]
        key = self._key, self.low.tobytes(), self.high.tobytes()
        return kept(self.declared, "binaries", key, partial(self._lifting, ends)).model(
            self.declared, self.p, numbers
        )

    def rounded(self) -> Reformulated:
        """The model with a smooth curve through each table's points, which tells where to begin."""

        def build() -> Lifting:
            lifting = Lifting(self.declared)
            for node, table, _, _ in self.sites:
                values = table(table.knots)
                ends = None if table.coefficients[-2, [0, -1]].any() else values[[0, -1]]
                curve = through(
                    table.name, table.knots, PchipInterpolator(table.knots, values).c + 0.0, ends
                )
                if not (isinstance(curve.source, Table) and curve.source.is_linear):
                    lifting.replace(node, lambda now, curve=curve: curve.build(operands(now)[0]))  # type: ignore[misc]
            return lifting

        return kept(self.declared, "rounded", self._key, build).model(self.declared, self.p)

    def pulls(self, z: Floats, pieces: Indices) -> Floats:
        """From numbers for all the new variables, that of one piece for each entry."""
        found, start = [], 0
        for _, table, own, _ in self.sites:
            count = own.stop - own.start
            found.append(z[start + pieces[own] * count + np.arange(count)])
            start += count * len(table.anchors)
        return np.concatenate(found)

    def on_knots(self, window: Window) -> Mask:
        return (window.first < window.last) & self.used


def with_convex_tables(declared: Declaration, problem: Problem) -> Reformulated | None:
    """As its pieces, each table that is convex where wanted smaller, or concave where larger."""
    found = Lookups(declared, problem, convex=True)
    return found.within(found.whole) if found.sites else None


@np.errstate(all="ignore")
def outside_tables(declared: Declaration, x: Floats, p: Floats) -> str:
    """A sentence on the tables that are read beyond their ends at x, if any are."""
    if not (tags := {op.tag for op in TABLE if op.source}) or not tags & kept(
        declared, "tags", None, lambda: graph.tags(bodies(declared))
    ):
        return ""
    tape, inputs, beyond = declared.functions.tape, np.append(x, p), {}
    stages = [stage for stage in tape.stages if isinstance(stage.operation.source, Table)]
    ranges = intervals.ranges(tape, inputs, inputs)
    for stage in stages:
        table = stage.operation.source
        assert isinstance(table, Table)
        (low, high), (first, last) = ranges.of(stage.first), table.knots[[0, -1]]
        excess = np.maximum(first - high, low - last)
        if excess.max() > TOLERANCE * (last - first):
            beyond[
                f"{table.name!r} is read at {low[excess.argmax()]:.6g}, outside its range from "
                f"{first:g} to {last:g}"
            ] = 0
    return f"The table {', and '.join(list(beyond)[:3])}." if beyond else ""
