"""The table's operations in Arb's ball arithmetic."""

import math
from contextlib import AbstractContextManager

from flint import arb, ctx

from wellposed.expressions.operations import Operation
from wellposed.expressions.operations.ball_forms import Jet, Kink
from wellposed.verify.proof.failure import Cause, NoProof

# Bits of each midpoint. It leaves room for a condition number of 1e30 beside a double's digits.
PRECISION = 192

ZERO, ONE, NAN = arb(0), arb(1), arb(math.nan)


def precise() -> AbstractContextManager[object]:
    """A context in which balls have our precision. Any other would be as rigorous, only coarser."""
    return ctx.workprec(PRECISION)


def apply(operation: Operation, a: arb, b: arb, a_moves: bool, b_moves: bool) -> Jet:
    """An operation with its derivatives in the moving operands. Raises `NoProof` unless smooth."""
    if operation.ball is None:
        raise NoProof(Cause.OPAQUE)
    try:
        jet = operation.ball(a, b, a_moves, b_moves)
    except Kink:
        raise NoProof(Cause.KINK) from None
    if not a_moves:
        jet = Jet(jet.value, None, jet.b, None, None, jet.bb)
    if not b_moves:
        jet = Jet(jet.value, jet.a, None, jet.aa)
    if not all(part is None or part.is_finite() for part in jet):
        raise NoProof(Cause.EDGE)
    return jet
