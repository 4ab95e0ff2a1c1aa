"""A tape at given values of its parameters: which entries are numbers, and which are sums."""

from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.intervals import POWERS, TESTS, Ranges
from wellposed.expressions.tape import SUM, Stage, Tape

# The most multiplications spent on writing sums out, which is a second or so.
MAX_WORK = 40_000_000


class TooLarge(Exception):
    """Writing the sums out would take too long."""


class Linear:
    """Each entry is `known` (a number), `linear` (a weighted sum of its operands) or an atom.

    A product with a known factor is linear. An entry is `affine` if its only atoms are inputs.
    """

    def __init__(self, tape: Tape, ranges: Ranges) -> None:
        self.tape, self.ranges = tape, ranges
        single = (ranges.lower == ranges.upper) & np.isfinite(ranges.lower)
        self.known: Mask = single & (tape.counts == 0)
        self.linear: Mask = np.zeros(len(tape), bool)
        self.affine: Mask = self.known | (tape.ops == ca.OP_INPUT)
        self.weights: list[Floats | None] = []  # by stage; None where no entry is linear
        for stage in tape.stages:
            entries, known = stage.entries, self.known[stage.operands]
            linear, weights = self._weigh(stage, known)
            # A range can also be one number through rounding, which proves nothing.
            fixed = stage.all(known) | (stage.op in TESTS)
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
    def _weigh(self, stage: Stage, known: Mask) -> tuple[Any, Floats | None]:
        if stage.op == SUM:
            return stage.all(np.isfinite(stage.weights)), stage.weights
        if stage.op not in (ca.OP_MUL, ca.OP_DIV, ca.OP_IF_ELSE_ZERO, *POWERS) or not known.any():
            return False, None
        a, b = self.ranges.lower[stage.first], self.ranges.lower[stage.second]
        weights = np.zeros(len(known))
        if stage.op == ca.OP_MUL:
            linear = known[::2] | known[1::2]
            weights[::2] = np.where(known[1::2], b, 0)
            weights[1::2] = np.where(known[::2] & ~known[1::2], a, 0)
        elif stage.op == ca.OP_DIV:
            linear = known[1::2] & np.isfinite(1 / b)
            weights[::2] = np.where(linear, 1 / b, 0)
        elif stage.op == ca.OP_IF_ELSE_ZERO:
            linear = known[::2]
            weights[1::2] = linear & (a != 0)
        else:
            weights[::2] = linear = known[1::2] & (b == 1)
        return linear, weights

    @cached_property
    def _step(self) -> Any:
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

    def expand(self, entries: Indices) -> Any:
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
