"""A graph as numbered scalar entries, grouped so that NumPy can take many at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.graph import spans
from wellposed.expressions.operations import BY_NAME, TABLE, Operation, define

# Beside the operations on numbers, an entry can be a leaf or take any number of operands.
_KINDS = [
    Operation("input"),
    Operation("constant"),
    Operation(
        "sum", described="an operation"
    ),  # weighted; also for products with constant matrices
    Operation(
        "linear", described="a matrix operation that is too large to write out, or has no formula"
    ),
    Operation(
        "smooth", described="a matrix function such as solve, inv or det", fails=lambda a, b: True
    ),
    Operation(
        "opaque",
        described="a callback, a spline or an integrator",
        fails=lambda a, b: True,
        kink=lambda a, b: True,
    ),
]
define(*_KINDS)
INPUT, CONSTANT, SUM, LINEAR, SMOOTH, OPAQUE = (kind.number for kind in _KINDS)
_TIMES = BY_NAME["mul"].number
_COMPARED = 6  # The factors of a product are compared to this depth.


class Stage(NamedTuple):
    """Entries of one operation, whose operands all come from earlier stages."""

    op: int  # its number in the table
    entries: Indices
    operands: Indices  # those of the first entry, then of the second, and so on
    weights: Floats  # one for each operand
    starts: Indices  # where each entry's operands begin

    @property
    def first(self) -> Indices:
        return self.operands[self.starts]

    @property
    def last(self) -> Indices:
        return self.operands[1::2] if self.operation.arity == 2 else self.first

    @property
    def operation(self) -> Operation:
        return TABLE[self.op]

    def sum(self, counts: Indices | Mask) -> Indices:
        """For each entry, the total of its operands' numbers."""
        return np.add.reduceat(counts, self.starts, dtype=np.intp)

    def any(self, flags: Mask) -> Mask:
        """For each entry, whether a flag of one of its operands is set."""
        return np.logical_or.reduceat(flags, self.starts)

    def all(self, flags: Mask) -> Mask:
        """For each entry, whether the flags of all its operands are set."""
        return np.logical_and.reduceat(flags, self.starts)


@dataclass(eq=False)
class Tape:
    """Entries 0 to `inputs` - 1 are the nonzeros of a function's inputs, and the next is zero.

    Entry k applies `ops[k]` to `counts[k]` earlier entries, listed in `operands`. A constant
    has none, and its value is `values[k]`. `outputs` are the entries of the nonzeros of
    the function's outputs. No number is rounded on the way here.
    """

    inputs: int
    ops: Indices
    values: Floats
    counts: Indices
    operands: Indices
    weights: Floats
    outputs: Indices

    def __len__(self) -> int:
        return len(self.ops)

    @cached_property
    def starts(self) -> Indices:
        return self.counts.cumsum() - self.counts

    def operand(self, entries: Indices, which: int | Indices = 0) -> Indices:
        """The first or the second operand of each of these entries."""
        return self.operands[self.starts[entries] + which]

    def __iter__(self) -> Iterator[tuple[int, Operation, list[int], list[float]]]:
        """Each computed entry that an output needs, with its operation, operands and weights."""
        for stage in self.stages:
            operands, weights = stage.operands.tolist(), stage.weights.tolist()
            edges = pairwise([*stage.starts.tolist(), len(operands)])
            for entry, (start, end) in zip(stage.entries.tolist(), edges, strict=True):
                yield entry, stage.operation, operands[start:end], weights[start:end]

    def fused(self) -> Tape:
        """With each sum that is only added to one other sum made part of it.

        A Python loop's running total is otherwise as deep as the loop is long.
        """
        size, is_sum = len(self), self.ops == SUM
        links = np.flatnonzero(is_sum[self.operands])
        inner = self.operands[links]
        uses = np.bincount(np.concatenate([inner, self.outputs]), minlength=size)
        outer = np.searchsorted(self.starts, links, "right") - 1
        taken = is_sum[outer] & (uses[inner] == 1) & (np.abs(self.weights[links]) == 1)
        if taken.sum() == 0:
            return self
        links, inner = links[taken], inner[taken]
        root, sign = np.arange(size), np.ones(size)
        root[inner], sign[inner] = outer[taken], self.weights[links]
        while (root[above := root[inner]] != above).any():
            sign[inner] *= sign[above]
            root[inner] = root[above]
        order = np.argsort(root, kind="stable")
        edges = spans(self.starts[order], self.counts[order])
        kept = np.ones(len(self.operands), bool)
        kept[links] = False
        edges = edges[kept[edges]]
        own = self.counts - np.bincount(outer[taken], minlength=size)
        counts = np.bincount(root, own, size).astype(np.intp)
        weights = (self.weights * sign.repeat(self.counts))[edges]
        operands = self.operands[edges]
        return Tape(self.inputs, self.ops, self.values, counts, operands, weights, self.outputs)

    def with_squares(self) -> Tape:
        """With both factors of a product as one entry, where they were written out alike."""
        products = np.flatnonzero(self.ops == _TIMES)
        squares = products[
            self._alike(self.operand(products), self.operand(products, 1), _COMPARED)
        ]
        self.operands[self.starts[squares] + 1] = self.operand(squares)
        return self

    def _alike(self, first: Indices, second: Indices, depth: int) -> Mask:
        ops, counts, same = self.ops[first], self.counts[first], first == second
        match = ~same & (ops == self.ops[second]) & (counts == self.counts[second])
        same |= match & (ops == CONSTANT) & (self.values[first] == self.values[second])
        match &= (counts > 0) & (ops != LINEAR) & (ops != SMOOTH) & (ops != OPAQUE)
        if depth and 0 < (counts := counts[match]).sum() <= len(self):
            ours, theirs = (spans(self.starts[side[match]], counts) for side in (first, second))
            below = self._alike(self.operands[ours], self.operands[theirs], depth - 1)
            below &= self.weights[ours] == self.weights[theirs]
            same[match] = np.logical_and.reduceat(below, counts.cumsum() - counts)
        return np.asarray(same)

    @cached_property
    def stages(self) -> list[Stage]:
        """The computed entries that the outputs need, in an order of evaluation."""
        computed, needed = self.counts > 0, np.zeros(len(self), bool)
        needed[self.outputs] = True
        users = np.bincount(self.operands, minlength=len(self))
        ready, stages = np.flatnonzero((users == 0) & computed), []
        while len(ready):
            checkpoint()
            freed = []
            kinds = self.ops[ready] * 2 + needed[ready]
            for kind in np.flatnonzero(np.bincount(kinds)).tolist():
                entries = ready[kinds == kind]
                counts = self.counts[entries]
                edges = spans(self.starts[entries], counts)
                operands = self.operands[edges]
                inner = operands[computed[operands]]
                if kind % 2:
                    needed[inner] = True
                    starts = counts.cumsum() - counts
                    stages.append(Stage(kind // 2, entries, operands, self.weights[edges], starts))
                np.subtract.at(users, inner, 1)
                freed.append(inner[users[inner] == 0])
            ready = np.sort(np.concatenate(freed))
            if len(ready) > 1:
                ready = ready[np.concatenate([[True], ready[1:] != ready[:-1]])]
        return stages[::-1]

    def degrees(self, variables: int) -> Floats:
        """Each entry's degree in the first inputs, or infinity where it is no polynomial."""
        degree = np.zeros(len(self))
        degree[:variables] = 1
        for stage in self.stages:
            operation, found = (
                stage.operation,
                np.maximum.reduceat(degree[stage.operands], stage.starts),
            )
            if operation.exponents == (1, 1):
                found = degree[stage.first] + degree[stage.last]
            elif operation.exponents:  # Only the first operand may vary, under a whole power.
                power = operation.powers(self.values[stage.last])[0]
                whole = (power >= 1) & (power < np.inf) & (power == np.floor(power))
                whole = whole & ((operation.arity == 1) | (degree[stage.last] == 0))
                found = np.where(whole | (found == 0), np.where(whole, power, 1) * found, np.inf)
            elif stage.op not in (SUM, LINEAR):
                linear = operation.selects & (degree[stage.first] == 0)
                found = np.where(linear | (found == 0), found, np.inf)
            degree[stage.entries] = found
        return degree

    def reached(self, entries: Indices) -> Mask:
        """Which entries these depend on, themselves included."""
        found = np.zeros(len(self), bool)
        found[entries] = True
        for stage in reversed(self.stages):
            found[stage.operands[found[stage.entries].repeat(self.counts[stage.entries])]] = True
        return found
