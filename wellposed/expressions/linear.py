"""A tape at given values of its parameters: which entries are numbers, and which are sums."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.intervals import Ranges
from wellposed.expressions.tape import INPUT, SUM, Stage, Tape

# The most multiplications spent on writing sums out, which is a second or so.
MAX_WORK = 40_000_000


class TooLarge(Exception):
    """Writing the sums out would take too long."""


class Linear:
    """Each entry is `known` (a number), `linear` (a weighted sum of its operands) or an atom.

    A product with a known factor is linear. An entry is `affine` if its only atoms are inputs.
    A constant is known if its range is one number, or if `narrow` marks it.
    """

    def __init__(self, tape: Tape, ranges: Ranges, narrow: Mask | bool = False) -> None:
        self.tape, self.ranges = tape, ranges
        single = (ranges.lower == ranges.upper) & np.isfinite(ranges.lower) | narrow
        self.known: Mask = single & (tape.counts == 0)
        self.linear: Mask = np.zeros(len(tape), bool)
        self.affine: Mask = self.known | (tape.ops == INPUT)
        self.weights: list[Floats | None] = []  # by stage; None where no entry is linear
        for stage in tape.stages:
            entries, known = stage.entries, self.known[stage.operands]
            linear, weights = self._weigh(stage, known)
            # A range can also be one number through rounding, which proves nothing.
            fixed = stage.all(known) | stage.operation.boolean
            if weights is not None:
                fixed |= linear & stage.all(known | (weights == 0))
                self.affine[entries] = linear & stage.all(
                    self.affine[stage.operands] | (weights == 0)
                )
            fixed &= single[entries]
            self.known[entries], self.linear[entries] = fixed, linear & ~fixed
            self.affine[entries] |= fixed
            self.weights.append(weights)

    @np.errstate(all="ignore")
    def _weigh(self, stage: Stage, known: Mask) -> tuple[Mask | bool, Floats | None]:
        if stage.op == SUM:
            return stage.all(np.isfinite(stage.weights)), stage.weights
        if (slopes := stage.operation.slopes) is None or not known.any():
            return False, None
        weights = np.empty(len(known))
        weights[::2], weights[1::2] = slopes(*self.ranges.operands(stage))
        usable = known.reshape(-1, 2)[:, ::-1].ravel() & np.isfinite(weights)
        usable[1::2] &= ~usable[::2]
        return stage.any(usable), np.where(usable, weights, 0)

    @cached_property
    def _step(self) -> sp.csr_array:
        """Takes a linear entry to its operands, a number to the last column, an atom to itself."""
        tape, size = self.tape, len(self.tape)
        kept = np.flatnonzero(~self.linear)
        rows = [kept, np.array([size])]
        columns = [np.where(self.known[kept], size, kept), np.array([size])]
        values = [np.where(self.known[kept], self.ranges.lower[kept], 1), np.ones(1)]
        for stage, weights in zip(tape.stages, self.weights, strict=True):
            if weights is not None:
                owners = stage.entries.repeat(tape.counts[stage.entries])
                used = self.linear[owners] & (weights != 0)
                rows.append(owners[used])
                columns.append(stage.operands[used])
                values.append(weights[used])
        where = np.concatenate(rows), np.concatenate(columns)
        return sp.csr_array((np.concatenate(values), where), (size + 1, size + 1))

    def expand(self, entries: Indices) -> sp.csr_array:
        """Each entry as a sparse row of weights on atoms, whose last column is its constant."""
        step, pending = self._step, np.append(self.linear | self.known, False)
        lengths, found, work = np.diff(step.indptr), step[entries], 0
        while pending[found.indices].any():
            work += lengths[found.indices].sum() + len(pending)
            if work > MAX_WORK + 10 * step.nnz:
                raise TooLarge
            found = found @ step
        found.eliminate_zeros()
        return found
