"""Which entries of a tape a model only wants smaller, and which only larger.

An entry that is only wanted smaller can be replaced by any number above it: that never helps, so
the optimum stays. The wish passes down through sums and through convex, monotone functions. Other
monotone functions can go flat, where a solver would stop with a value that is too large.
"""

from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.curvature import Curvature
from wellposed.expressions.intervals import POWERS, Ranges
from wellposed.expressions.tape import SUM, Stage, Tape

SMALLER, LARGER = 0, 1
_BOWLS = (ca.OP_SQ, ca.OP_FABS, ca.OP_COSH, ca.OP_HYPOT)


class Wishes:
    """`wanted[SMALLER]` and `wanted[LARGER]` for each entry. Both are set where neither is sure.

    `roots` gives those flags for the first outputs of the tape, and `kinks` lists the entries
    that are asked about.
    """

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
            self._pass_down(stage, self.wanted[:, stage.entries] & uses)

    @cached_property
    def _proved(self) -> Mask:
        found = Curvature(self._tape, self._ranges)
        return np.array([found.convex, found.concave])

    def _pass_down(self, stage: Stage, wanted: Mask) -> None:
        counts = self._tape.counts[stage.entries]
        rises, falls, convex, concave = (
            np.broadcast_to(flag, len(stage.operands)) for flag in self._shape(stage)
        )
        wanted = wanted.repeat(counts, axis=1)
        doubt = wanted & ~np.array([convex, concave])
        if stage.op not in (ca.OP_FMAX, ca.OP_FMIN) and (doubt & (rises | falls)).any():
            doubt &= ~self._proved[:, stage.entries].repeat(counts, axis=1)  # as of a norm's root
        lost = doubt.any(axis=0)
        for side in (SMALLER, LARGER):
            passed = lost | wanted[side] & ~falls | wanted[1 - side] & ~rises
            self.wanted[side, stage.operands[passed]] = True

    def _shape(self, stage: Stage) -> tuple[Any, Any, Any, Any]:
        """In each operand: whether the entry never falls, never rises, is convex, is concave."""
        op, operands = stage.op, stage.operands
        low, high = self._ranges.of(operands)
        if op == SUM:
            return stage.weights >= 0, stage.weights <= 0, True, True
        if op in _BOWLS:
            return low >= 0, (high <= 0) & (low < 0), True, False
        if op in (ca.OP_EXP, ca.OP_EXPM1, ca.OP_FMAX):
            return True, False, True, False
        if op in (ca.OP_LOG, ca.OP_LOG1P, ca.OP_SQRT, ca.OP_FMIN):
            return True, False, False, True
        if op not in (ca.OP_MUL, ca.OP_DIV, ca.OP_IF_ELSE_ZERO, *POWERS):
            return False, False, False, False
        other = operands.reshape(-1, 2)[:, ::-1].ravel()
        first, fixed = np.arange(len(operands)) % 2 == 0, self._fixed[other]
        least, most = self._ranges.of(other)
        if op == ca.OP_IF_ELSE_ZERO:
            # A branch that is not taken may be NaN, which a row of its own would not hide.
            taken = ~first & fixed & ((least != 0) | ~self._ranges.partial[operands])
            return taken, taken & (least == 0), taken, taken
        if op in POWERS:
            rises = first & fixed & (least > 0) & ((low >= 0) | (most < 1))
            return rises, False, fixed & (least >= 1), fixed & (most <= 1)
        own, zero = first | (op == ca.OP_MUL), fixed & (least == 0)
        return own & ((least > 0) | zero), own & ((most < 0) | zero), fixed, fixed
