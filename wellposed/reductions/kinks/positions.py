"""Which entries of a tape a model only wants smaller, and which only larger.

An entry that is only wanted smaller can be replaced by any number above it: that never helps, so
the optimum stays. The wish passes down through sums and through convex, monotone functions. Other
monotone functions can go flat, where a solver would stop with a value that is too large.
"""

from functools import cached_property

import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.curvature import Curvature
from wellposed.expressions.intervals import Ranges
from wellposed.expressions.linear import Linear
from wellposed.expressions.tape import SUM, Stage, Tape

SMALLER, LARGER = 0, 1


class Positions:
    """`wanted[SMALLER]` and `wanted[LARGER]` for each entry. Both are set where neither is sure.

    `roots` gives those flags for the first outputs of the tape, and `kinks` lists the entries
    that are asked about.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, tape: Tape, degrees: Floats, ranges: Ranges, roots: Mask, kinks: Indices
    ) -> None:
        self._tape, self._fixed, self._ranges = tape, degrees == 0, ranges
        above = np.zeros(len(tape), bool)
        above[kinks] = True
        stages = []
        for stage in tape.stages:
            if (uses := stage.any(above[stage.operands])).any():
                above[stage.entries] |= uses
                stages.append((stage, uses))
        self.wanted: Mask = np.zeros((2, len(tape)), bool)
        for side in (SMALLER, LARGER):
            self.wanted[side, tape.outputs[: roots.shape[1]][roots[side]]] = True
        for stage, uses in reversed(stages):
            wanted, operands = self.wanted[:, stage.entries] & uses, stage.operands
            passed = self._passed(stage, wanted, *(box := ranges.of(operands)))
            if stage.op != SUM:  # The claims must hold wherever the replaced operands can go.
                free = above[operands] & ~self._fixed[operands] & ~passed
                passed |= self._passed(stage, wanted, *np.where(free, [[-np.inf], [np.inf]], box))
            for side in (SMALLER, LARGER):
                self.wanted[side, operands[passed[side]]] = True

    @cached_property
    def _proved(self) -> Mask:
        found = Curvature(Linear(self._tape, self._ranges))
        return np.array([found.convex, found.concave])

    def _passed(self, stage: Stage, wanted: Mask, low: Floats, high: Floats) -> Mask:
        """The wishes for each operand, given those for the entries and the operands' ranges."""
        counts, shape = self._tape.counts[stage.entries], self._shape(stage, low, high)
        wanted, (rises, falls) = wanted.repeat(counts, axis=1), shape[2:]
        doubt = wanted & ~shape[:2]
        if not stage.operation.extreme and (doubt & (rises | falls)).any():
            doubt &= ~self._proved[:, stage.entries].repeat(counts, axis=1)  # as of a norm's root
        return doubt.any(axis=0) | wanted & ~falls | wanted[::-1] & ~rises

    def _shape(self, stage: Stage, low: Floats, high: Floats) -> Mask:
        """In each operand, the four flags of a `Shape`."""
        operation, found = stage.operation, np.ones((4, len(low)), bool)
        if stage.op == SUM:
            found[2:] = stage.weights >= 0, stage.weights <= 0
            return found
        step = operation.arity
        a, b = ((low[k::step], high[k::step]) for k in (0, step - 1))
        for k, form in enumerate([operation.shape, operation.second][:step]):
            for row, flag in zip(found, form(a, b), strict=True):
                row[k::step] = flag
        if step == 2:
            alone = self._fixed[stage.operands].reshape(-1, 2)[:, ::-1].ravel()
            found[:2] &= alone | operation.joint
        if operation.selects:  # A row of its own would not hide a NaN in a branch not taken.
            found[:, 1::2] &= (a[0] != 0) | ~self._ranges.partial[stage.last]
        return found
