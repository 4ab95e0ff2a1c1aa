"""Arb's balls, and the doubles that enclose them.

A comparison of balls is True only if it holds for all of their points, so `not a > 0` is not
`a <= 0`. Every ball is truthy, even zero.
"""

import math
import sys
from typing import Any

from flint import arb, ctx

Ball = Any
Enclosure = tuple[float, float]

# Bits of each midpoint. It leaves room for a condition number of 1e30 beside a double's digits.
PRECISION = 192

ZERO, ONE, NAN = arb(0), arb(1), arb(math.nan)


def precise() -> Any:
    """A context in which balls have our precision. Any other would be as rigorous, only coarser."""
    return ctx.workprec(PRECISION)


def down(ball: Ball) -> float:
    """A double that is no greater than any point of the ball."""
    if not ball.is_finite():
        return -math.inf
    end = ball.lower()
    found = min(float(end), sys.float_info.max)
    while math.isfinite(found) and not arb(found) <= end:
        found = math.nextafter(found, -math.inf)
    return found


def up(ball: Ball) -> float:
    """A double that is no less than any point of the ball."""
    return -down(-ball) + 0.0


def enclosure(ball: Ball) -> Enclosure:
    return down(ball), up(ball)


def widened(ball: Ball) -> Ball:
    """A ball that holds the enclosure."""
    lower, upper = enclosure(ball)
    return arb(lower) if lower == upper else arb(lower).union(arb(upper))


def power(base: Ball, exponent: int) -> Ball:
    """A whole power, which Arb's own does not give for a ball around zero."""
    if exponent < 0:
        return 1 / power(base, -exponent)
    found = ONE
    while exponent:
        found, base, exponent = found * base if exponent % 2 else found, base * base, exponent // 2
    return found
