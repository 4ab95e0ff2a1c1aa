"""An operation with its first and second derivatives, over Arb's balls, which bring their own code.

An operand is `moving` unless it is constant around the box. A result holds for a neighbourhood of
the operands, so a kink is refused even where a ball only touches it. A comparison of balls is True
only if it holds for all of their points, so `not a > 0` is not `a <= 0`. Even zero is truthy.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from flint import arb

Ball: TypeAlias = "arb"
Enclosure = tuple[float, float]


class Jet(NamedTuple):
    """A value, and its derivatives in the operands a and b. None is zero all around the box."""

    value: Ball
    a: Ball | None = None
    b: Ball | None = None
    aa: Ball | None = None
    ab: Ball | None = None
    bb: Ball | None = None


BallForm = Callable[[Ball, Ball, bool, bool], Jet]  # of a, b, and whether each is moving


class Kink(Exception):
    """The balls hold a kink or a jump."""


def exactly(number: float, like: Ball) -> Ball:
    return type(like)(number + 0)


def down(ball: Ball) -> float:
    """A double that is no greater than any point of the ball."""
    if not ball.is_finite():
        return -math.inf
    end = ball.lower()
    found = min(float(end), sys.float_info.max)
    while math.isfinite(found) and not end >= found:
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
    return exactly(lower, ball) if lower == upper else exactly(lower, ball).union(upper)


def whole_power(base: Ball, exponent: int) -> Ball:
    """Arb's own does not give one for a ball around zero."""
    if exponent < 0:
        return 1 / whole_power(base, -exponent)
    found = exactly(1, base)
    while exponent:
        found, base, exponent = found * base if exponent % 2 else found, base * base, exponent // 2
    return found


def smooth(
    function: Callable[[Ball], Ball],
    slope: Callable[[Ball, Ball], Ball],
    bend: Callable[[Ball, Ball, Ball], Ball],
) -> BallForm:
    """From f(u), its slope d in terms of u and f, and its curvature in terms of u, f and d."""

    def form(u: Ball, _: Ball, moving: bool, __: bool) -> Jet:
        f = function(u)
        return Jet(f, d := slope(u, f), aa=bend(u, f, d)) if moving else Jet(f)

    return form


def cubic(sign: int) -> Callable[[Ball, Ball, Ball], Ball]:
    """The curvature of the inverse sines and cosines."""
    return lambda u, f, d: sign * u * d * d * d


def order(a: Ball, b: Ball | None, moving: bool) -> int:
    """The sign of a - b, or of a, which must be the same for the doubles on either side of each.

    Otherwise the model as a solver evaluates it could take the other branch.
    """
    (a_low, a_high), (b_low, b_high) = enclosure(a), (0, 0) if b is None else enclosure(b)
    if a_high < b_low or b_high < a_low:
        return -1 if a_high < b_low else 1
    if moving or not a_low == a_high == b_low == b_high:
        raise Kink
    return 0


def is_true(a: Ball, moving: bool) -> bool:
    return order(a, None, moving) != 0


def comparison(holds: Callable[[int, int], bool]) -> BallForm:
    return lambda a, b, *moving: Jet(exactly(holds(order(a, b, any(moving)), 0), a))


def logic(holds: Callable[[bool, bool], bool]) -> BallForm:
    return lambda a, b, i, j: Jet(exactly(holds(is_true(a, i), is_true(b, j)), a))


def choice(a: Ball, b: Ball, a_moves: bool, _: bool) -> Jet:
    return Jet(b, None, exactly(1, a)) if is_true(a, a_moves) else Jet(exactly(0, a))


def absolute(a: Ball, sign: int, moving: bool) -> Jet:
    return Jet(sign * abs(a), exactly(sign * order(a, None, True), a) if moving else None)


def extreme(sign: int) -> BallForm:
    def form(a: Ball, b: Ball, a_moves: bool, b_moves: bool) -> Jet:
        if not (a_moves or b_moves):
            return Jet(a.max(b) if sign > 0 else a.min(b))
        one = exactly(1, a)
        return Jet(a, one) if order(a, b, True) == sign else Jet(b, None, one)

    return form


def floor(a: Ball, moving: bool) -> Ball:
    found = widened(a).floor()
    if not found.is_exact() or (moving and a.contains_integer()):
        raise Kink
    return found


def remainder(a: Ball, b: Ball, a_moves: bool, b_moves: bool, *, nearest: bool) -> Jet:
    """a - k b, where k is a / b rounded to the nearest whole number, or else towards zero."""
    if not (ratio := a / b).is_finite():
        return Jet(ratio)
    if nearest:
        k = floor(ratio + 0.5, True)
    elif abs(ratio) < 0.5:
        k = exactly(0, a)
    else:
        k = ratio.sgn() * floor(abs(ratio), a_moves or b_moves)
    return Jet(a - k * b, exactly(1, a), -k)


def product(a: Ball, b: Ball, a_moves: bool, b_moves: bool) -> Jet:
    if (not a_moves and a.is_zero()) or (not b_moves and b.is_zero()):
        return Jet(exactly(0, a))
    return Jet(a * b, b, a, ab=exactly(1, a))


def quotient(a: Ball, b: Ball, *_: bool) -> Jet:
    f, d = a / b, 1 / b
    return Jet(f, d, -f * d, None, -d * d, 2 * f * d * d)


def power(a: Ball, b: Ball, a_moves: bool, b_moves: bool) -> Jet:
    if not b_moves and b.is_integer():
        k = int(b.unique_fmpz())  # type: ignore[arg-type]
        if not a_moves or k in (0, 1):
            return Jet(whole_power(a, k), b if k else None)
        lowered = whole_power(a, k - 2)
        return Jet(lowered * a * a, k * lowered * a, aa=k * (k - 1) * lowered)
    if not a > 0:
        return Jet(exactly(0 if not a_moves and a.is_zero() and b > 0 else math.nan, a))
    f, log = a**b, a.log()
    d = b * f / a
    return Jet(f, d, f * log, (b - 1) * d / a, f / a + d * log, f * log * log)


def angle(a: Ball, b: Ball, *_: bool) -> Jet:
    if not (b > 0 or a > 0 or a < 0):
        raise Kink
    square = a * a + b * b
    da, db = b / square, -a / square
    return Jet(type(a).atan2(a, b), da, db, 2 * da * db, db * db - da * da, -2 * da * db)


def length(a: Ball, b: Ball, *moving: bool) -> Jet:
    f = (a * a + b * b).sqrt()
    if any(moving) and not f > 0:
        raise Kink
    da, db = a / f, b / f
    return Jet(f, da, db, db * db / f, -da * db / f, da * da / f)
