"""The range of every entry of a tape over a box, and where a kink may lie in it.

Ends are rounded to nearest, so a range holds up to rounding error. It covers the points at which
the entry is a number.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.operations.interval_forms import Range, choose, truth
from wellposed.expressions.tape import SUM, Stage, Tape

_WHOLE_LINE, _LARGEST = (-np.inf, np.inf), np.finfo(float).max


class Ranges(NamedTuple):
    """For each entry of a tape: its bounds, and whether it may be NaN somewhere in the box."""

    lower: Floats
    upper: Floats
    partial: Mask

    def of(self, entries: Indices) -> Range:
        return self.lower[entries], self.upper[entries]

    def operands(self, stage: Stage) -> tuple[Range, Range]:
        """Those of the first and the last operands."""
        a = self.of(stage.first)
        return a, a if stage.operation.arity == 1 else self.of(stage.last)


def _leaves(tape: Tape) -> Ranges:
    """The constants, with nothing known of the other entries."""
    values = tape.values
    return Ranges(np.fmax(values, -np.inf), np.fmin(values, np.inf), np.isnan(values))


def _rounded(stage: Stage, a: Range, b: Range) -> Range:
    if stage.op != SUM:
        return stage.operation.bounds(a, b)
    ends = [stage.weights * end for end in a]
    low, high = np.minimum(*ends), np.maximum(*ends)
    return np.add.reduceat(low, stage.starts), np.add.reduceat(high, stage.starts)


@np.errstate(all="ignore")
def ranges(
    tape: Tape,
    lower: Floats,
    upper: Floats,
    stages: list[Stage] | None = None,
    bounds: Callable[[Stage, Range, Range], Range] = _rounded,
) -> Ranges:
    """The range of each entry, given those of the inputs.

    `bounds` gives a stage's from those of the first and the last operands or, for a sum, of all.
    """
    found = _leaves(tape)
    found.lower[: tape.inputs], found.upper[: tape.inputs] = lower, upper
    found.partial[: tape.inputs] = False
    for stage in tape.stages if stages is None else stages:
        operation, partial = stage.operation, stage.any(found.partial[stage.operands])
        if stage.op == SUM:
            low, high = bounds(stage, a := found.of(stage.operands), a)
        else:
            a, b = found.operands(stage)
            if operation.hides_nan and partial.any():  # A range says nothing of NaN.
                a = choose(found.partial[stage.first], _WHOLE_LINE, a)
                b = choose(found.partial[stage.last], _WHOLE_LINE, b)
            low, high = bounds(stage, a, b)
            if operation.exponents == (1, 1):
                low = np.where(stage.first == stage.last, np.fmax(low, 0), low)
            if operation.boolean:
                low, high = choose(partial, (0, 1), (low, high))
            partial = partial | operation.may_fail(a, b)
        # NaN means that nothing is known, and an end that overflowed is still finite.
        found.lower[stage.entries] = np.minimum(np.fmax(low, -np.inf), _LARGEST)
        found.upper[stage.entries] = np.maximum(np.fmin(high, np.inf), -_LARGEST)
        found.partial[stage.entries] = partial
    return found


def constants(tape: Tape, degrees: Floats) -> Ranges:
    """Ranges that hold for any inputs, with work spent only near the entries of degree zero."""
    free = np.full(tape.inputs, np.inf)
    return ranges(tape, -free, free, [s for s in tape.stages if not degrees[s.entries].all()])


@np.errstate(all="ignore")
def has_kinks(tape: Tape, degrees: Floats) -> bool:
    """Whether an operation that is opaque, or not smooth everywhere, depends on a variable."""
    found = None
    for stage in tape.stages:
        if not (operation := stage.operation).is_smooth:
            found = found or _leaves(tape)
            # A choice and a power are smooth in their last operand.
            moving = degrees[
                stage.first if operation.selects or operation.exponents else stage.entries
            ]
            if ((moving > 0) & operation.may_kink(*found.operands(stage))).any():
                return True
    return False


@np.errstate(all="ignore")
def kinked(tape: Tape, degrees: Floats, found: Ranges) -> Mask:
    """For each entry, whether it may have a kink or a jump in the box. An opaque one may."""
    flags = np.zeros(len(tape), bool)
    for stage in tape.stages:
        operation, here = stage.operation, stage.any(flags[stage.operands])
        if not operation.is_smooth:
            a, b = found.operands(stage)
            here |= operation.may_kink(a, b)
            if operation.selects:  # A branch that is not taken has no say.
                here &= truth(a)[1] | flags[stage.first] | found.partial[stage.first]
            elif operation.hides_nan:
                here |= stage.any(found.partial[stage.operands])
        flags[stage.entries] = here & (degrees[stage.entries] > 0)
    return flags
