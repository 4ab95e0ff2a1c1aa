"""A model's functions at given parameters, as weighted sums of variables and operations."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions import intervals
from wellposed.expressions.graph import spans
from wellposed.expressions.intervals import Ranges
from wellposed.expressions.linear import Linear
from wellposed.expressions.tape import LINEAR, OPAQUE, SMOOTH, SUM, Tape


def _ranges(tape: Tape, lower: Floats, upper: Floats) -> tuple[Ranges, Mask]:
    """The ranges, and which entries are constant.

    A range leaves out what is NaN, so the root of -1 would pass for 0. Such constants are computed.
    """
    found = intervals.ranges(tape, lower, upper)
    constant = tape.counts == 0
    constant[: tape.inputs] = lower == upper
    for stage in tape.stages:
        if stage.op in (LINEAR, SMOOTH, OPAQUE):
            continue
        constant[stage.entries] = stage.all(constant[stage.operands])
        if not (doubt := constant[stage.entries] & found.partial[stage.entries]).any():
            continue
        if stage.op == SUM:
            values = np.add.reduceat(stage.weights * found.lower[stage.operands], stage.starts)
        else:
            operands = found.lower[stage.operands].reshape(len(stage.entries), -1).T
            values = stage.operation.at(*operands)
        found.lower[stage.entries[doubt]] = found.upper[stage.entries[doubt]] = values[doubt]
    return found, constant


class Algebra:
    """Atoms are the variables, then the nonlinear operations, each after those that it uses.

    A sum is a sparse row of weights on the atoms, whose last column is a constant. Whatever the
    outputs do not need, such as a branch that the parameters rule out, is left out.

    Attributes:
        outputs: A sum for each output of the tape.
        ops: The operation of each atom after the variables, by its number in the table.
        operands: The sums that those apply to; `edges[k]` is the first of operation k.
        lower, upper: The range of each atom over the box.
        finite: Whether every number in all this is finite.

    Raises:
        TooLarge: If writing the sums out would take too long.
    """

    @np.errstate(all="ignore")
    def __init__(self, tape: Tape, p: Floats, lower: Floats, upper: Floats) -> None:
        self.n = len(lower)
        ranges, constant = _ranges(tape, np.append(lower, p), np.append(upper, p))
        linear = Linear(tape, ranges)
        inner = np.flatnonzero(tape.reached(tape.outputs) & ~linear.known & ~linear.linear)
        inner = inner[inner >= self.n]
        counts = tape.counts[inner]
        outputs = linear.expand(tape.outputs)
        operands = linear.expand(tape.operands[spans(tape.starts[inner], counts)])
        firsts = counts.cumsum() - counts
        kept = _needed(inner, outputs, operands, operands.indptr[np.append(firsts, counts.sum())])
        self._entries = np.concatenate([np.arange(self.n), inner[kept]])
        columns = np.append(self._entries, len(tape))
        self.outputs = sp.csr_array(outputs[:, columns])
        self.operands = sp.csr_array(operands[spans(firsts[kept], counts[kept])][:, columns])
        self.ops: Indices = tape.ops[inner[kept]]
        self.edges: Indices = np.append(0, counts[kept].cumsum())
        self.lower, self.upper = ranges.of(self._entries)
        # A constant that is left as an atom is not a number.
        numbers = np.append(self.outputs.data, self.operands.data)
        self.finite = bool(np.isfinite(numbers).all() and not constant[inner[kept]].any())
        self._tape, self._p = tape, p

    def values(self, x: Floats) -> Floats:
        """Each atom's value at a point."""
        inputs = np.append(x, self._p)
        return intervals.ranges(self._tape, inputs, inputs).lower[self._entries]

    @cached_property
    def operand_floors(self) -> Floats:
        """A lower bound of each row of `operands` over the box."""
        sums, low, high = self.operands, np.append(self.lower, 1), np.append(self.upper, 1)
        least = sums.data * np.where(sums.data > 0, low[sums.indices], high[sums.indices])
        rows = np.arange(sums.shape[0]).repeat(np.diff(sums.indptr))
        return np.asarray(np.bincount(rows, least, sums.shape[0]), float)

    def in_objective(self) -> Mask:
        """Which of the operations the first output uses."""
        inner = self.n + np.arange(len(self.ops))
        return _needed(inner, self.outputs[:1], self.operands, self.operands.indptr[self.edges])


def _needed(inner: Indices, outputs: sp.csr_array, operands: sp.csr_array, edges: Indices) -> Mask:
    """Which of these operations the outputs use, directly or through later ones."""
    used = np.zeros(outputs.shape[1], bool)
    used[outputs.indices] = True
    for k in reversed(range(len(inner))):
        if used[inner[k]]:
            used[operands.indices[edges[k] : edges[k + 1]]] = True
    return used[inner]
