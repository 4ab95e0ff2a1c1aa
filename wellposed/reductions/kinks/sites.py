"""The kinks of a model, entry by entry, and which of them can be rewritten."""

from __future__ import annotations

from typing import NamedTuple

import casadi as ca
import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.expressions import intervals
from wellposed.expressions.operations import Operation
from wellposed.expressions.operations.table import LAST
from wellposed.expressions.record import record
from wellposed.reductions.kinks import editing
from wellposed.reductions.kinks.positions import LARGER, SMALLER, Positions
from wellposed.reductions.reformulation import wishes


class Piece(NamedTuple):
    """Entries `places` of sign * operand, each of which competes for one of the kinks `kinks`."""

    operand: ca.MX
    sign: int
    places: Indices
    kinks: Indices
    entries: Indices  # on the tape


class Site(NamedTuple):
    """One node. Its nonzeros are the kinks `kinks`, and `owner` is a position in `Sites.names`."""

    node: ca.MX
    operation: Operation
    owner: int
    kinks: Indices
    pieces: list[Piece]

    @property
    def word(self) -> str:
        return self.operation.kink_name

    @property
    def is_least(self) -> bool:
        return self.operation.extreme < 0


class Sites:
    """What follows from a model's expressions alone. A kink is one nonzero of one site.

    `bodies` holds the terms without derivatives of their own, then the constraints, under `names`.
    `sides` holds the sides of comparisons, two for each of `compared`.
    """

    def __init__(self, declared: Declaration) -> None:
        terms = {k: term for k, term in declared.terms.items() if k not in declared.derivatives}
        rows = declared.constraints
        self.names, self.terms = [*terms, *rows], len(terms)
        self.compared = [name for name, part in rows.items() if part.sides is not None]
        sides = [side for part in rows.values() for side in (part.sides or ())[::2]]
        self.given = [*terms.values(), *(part.body for part in rows.values())]
        plain = editing.plain([*self.given, *sides])
        self.bodies, self.sides = plain[: len(self.names)], plain[len(self.names) :]
        nodes = editing.located(self.bodies, editing.EXTREMES)
        self._record(declared, [pair for pair in nodes if pair[0].nnz()])
        self._roots = wishes(declared)

    def _record(self, declared: Declaration, nodes: list[tuple[ca.MX, int]]) -> None:
        groups = [[node, *map(_operand, [node] * 2, range(node.n_dep()))] for node, _ in nodes]
        outputs = [*map(ca.densify, self.bodies), *(item for group in groups for item in group)]
        self._tape = tape = record(ca.Function("kinks", [declared.x, declared.p], outputs))
        self._degrees = tape.degrees(declared.columns.size)
        found = np.split(tape.outputs, np.cumsum([output.nnz() for output in outputs]))
        shown, after = np.concatenate(found[: len(self.bodies)]), iter(found[len(self.bodies) :])
        self.sites: list[Site] = []
        results, count = [np.zeros(0, np.intp)], 0
        for (node, owner), (_, *operands) in zip(nodes, groups, strict=True):
            results.append(next(after))
            kinks, count = np.arange(count, count + node.nnz()), count + node.nnz()
            pieces, operation = [], editing.OPERATIONS[node.op()]
            for operand, entries in zip(operands, after, strict=False):
                places, own = np.broadcast_arrays(np.arange(len(entries)), kinks)
                signs = (1, -1) if operation.arity == 1 else (1,)
                pieces += [Piece(operand, sign, places, own, entries[places]) for sign in signs]
            self.sites.append(Site(node, operation, owner, kinks, pieces))
        self._entries = np.concatenate(results)
        self.least: Mask = np.repeat([s.is_least for s in self.sites], list(map(len, results[1:])))
        self.least = self.least.astype(bool)
        self.used: Mask = tape.reached(shown)[self._entries]
        # A variable that stands for an abs under a fractional power must not go below zero.
        guarded = [np.zeros(0, np.intp)]
        for stage in tape.stages:
            if LAST in stage.operation.exponents:
                guarded.append(stage.first[tape.values[stage.last] % 1 != 0])
        self.guarded: Mask = tape.reached(np.concatenate(guarded))[self._entries]
        self._nest(np.bincount(np.append(tape.operands, shown), minlength=len(tape)))

    def _nest(self, uses: Indices) -> None:
        """A kink whose one use is in another of its kind, as in max(abs(r)), joins that one."""
        self.parent = np.arange(len(self._entries))
        self.kink_of = np.full(len(self._tape), -1)  # by entry of the tape
        self.kink_of[self._entries[::-1]] = self.parent[::-1]
        self._operands = [np.zeros((2, 0), np.intp)]
        for site in self.sites:
            for piece in site.pieces if site.word != "abs" else ():
                inner = self.kink_of[piece.entries]
                joins = (inner >= 0) & (uses[piece.entries] == 1)
                joins &= self.least[inner] == site.is_least
                self.parent[inner[joins]] = piece.kinks[joins]
                self._operands.append(np.array([piece.kinks, piece.entries]))

    def convex(self, p: Floats, lower: Floats, upper: Floats) -> tuple[Mask, bool]:
        """The kinks that are in a convex position, with these parameters and within these bounds.

        Also whether an operand of a max or min among them may be NaN, which CasADi's would skip.
        """
        ranges = intervals.ranges(self._tape, np.append(lower, p), np.append(upper, p))
        wanted = Positions(self._tape, self._degrees, ranges, self._roots, self._entries).wanted
        wrong = wanted[np.where(self.least, SMALLER, LARGER), self._entries]
        chosen = ~wrong & self.used & (self._degrees[self._entries] > 0)
        kinks, operands = np.hstack(self._operands)
        return chosen, bool((chosen[kinks] & ranges.partial[operands]).any())


def _operand(node: ca.MX, k: int) -> ca.MX:
    operand = node.dep(k)
    return operand if operand.nnz() else ca.MX(0)
