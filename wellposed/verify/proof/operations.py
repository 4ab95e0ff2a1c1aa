"""Each scalar operation with its first and second derivatives, over balls.

An operand is `moving` unless it is constant around the box. A result holds for a neighbourhood of
the operands, so a kink or the edge of a domain is refused even where a ball only touches it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import casadi as ca
from flint import arb

from wellposed.verify.proof.balls import NAN, ONE, ZERO, Ball, enclosure, power, widened
from wellposed.verify.proof.failure import Cause, NoProof


class Jet(NamedTuple):
    """A value, and its derivatives in the operands a and b. None is zero all around the box."""

    value: Ball
    a: Ball = None
    b: Ball = None
    aa: Ball = None
    ab: Ball = None
    bb: Ball = None


def _cubed(u: Ball) -> Ball:
    return u * u * u


def _root_pi() -> Ball:
    return arb.const_sqrt_pi()


# The function f, then f' and f'' in terms of the operand u, of f and of f'.
SMOOTH: dict[int, tuple[Callable[..., Ball], ...]] = {
    ca.OP_SQ: (lambda u: u * u, lambda u, f: 2 * u, lambda u, f, d: arb(2)),
    ca.OP_INV: (lambda u: 1 / u, lambda u, f: -f * f, lambda u, f, d: -2 * f * d),
    ca.OP_SQRT: (arb.sqrt, lambda u, f: 0.5 / f, lambda u, f, d: -2 * _cubed(d)),
    ca.OP_EXP: (arb.exp, lambda u, f: f, lambda u, f, d: f),
    ca.OP_EXPM1: (arb.expm1, lambda u, f: u.exp(), lambda u, f, d: d),
    ca.OP_LOG: (arb.log, lambda u, f: 1 / u, lambda u, f, d: -d * d),
    ca.OP_LOG1P: (arb.log1p, lambda u, f: 1 / (1 + u), lambda u, f, d: -d * d),
    ca.OP_SIN: (arb.sin, lambda u, f: u.cos(), lambda u, f, d: -f),
    ca.OP_COS: (arb.cos, lambda u, f: -u.sin(), lambda u, f, d: -f),
    ca.OP_TAN: (arb.tan, lambda u, f: 1 + f * f, lambda u, f, d: 2 * f * d),
    ca.OP_ASIN: (arb.asin, lambda u, f: (1 - u * u).rsqrt(), lambda u, f, d: u * _cubed(d)),
    ca.OP_ACOS: (arb.acos, lambda u, f: -(1 - u * u).rsqrt(), lambda u, f, d: u * _cubed(d)),
    ca.OP_ATAN: (arb.atan, lambda u, f: 1 / (1 + u * u), lambda u, f, d: -2 * u * d * d),
    ca.OP_SINH: (arb.sinh, lambda u, f: u.cosh(), lambda u, f, d: f),
    ca.OP_COSH: (arb.cosh, lambda u, f: u.sinh(), lambda u, f, d: f),
    ca.OP_TANH: (arb.tanh, lambda u, f: power(u.sech(), 2), lambda u, f, d: -2 * f * d),
    ca.OP_ASINH: (arb.asinh, lambda u, f: (1 + u * u).rsqrt(), lambda u, f, d: -u * _cubed(d)),
    ca.OP_ACOSH: (arb.acosh, lambda u, f: (u * u - 1).rsqrt(), lambda u, f, d: -u * _cubed(d)),
    ca.OP_ATANH: (arb.atanh, lambda u, f: 1 / (1 - u * u), lambda u, f, d: 2 * u * d * d),
    ca.OP_ERF: (arb.erf, lambda u, f: 2 * (-u * u).exp() / _root_pi(), lambda u, f, d: -2 * u * d),
    ca.OP_ERFINV: (
        arb.erfinv,
        lambda u, f: (f * f).exp() * _root_pi() / 2,
        lambda u, f, d: 2 * f * d * d,
    ),
}
_COMPARISONS = {
    ca.OP_LT: operator.lt,
    ca.OP_LE: operator.le,
    ca.OP_EQ: operator.eq,
    ca.OP_NE: operator.ne,
}


def _order(a: Ball, b: Ball, moving: bool) -> int:
    """The sign of a - b, which must be the same for the doubles on either side of each.

    Otherwise the model as a solver evaluates it could take the other branch.
    """
    (a_low, a_high), (b_low, b_high) = enclosure(a), enclosure(b)
    if a_high < b_low or b_high < a_low:
        return -1 if a_high < b_low else 1
    if moving or not a_low == a_high == b_low == b_high:
        raise NoProof(Cause.KINK)
    return 0


def is_true(a: Ball, moving: bool) -> bool:
    return _order(a, ZERO, moving) != 0


def _floor(a: Ball, moving: bool) -> Ball:
    found = widened(a).floor()
    if not found.is_exact() or (moving and a.contains_integer()):
        raise NoProof(Cause.KINK)
    return found


def _remainder(op: int, a: Ball, b: Ball, moving: bool) -> Jet:
    """a - k b, where k is a / b rounded towards zero, or for OP_REMAINDER to the nearest."""
    quotient = a / b
    if not quotient.is_finite():
        return Jet(NAN)
    if op == ca.OP_REMAINDER:
        k = _floor(quotient + 0.5, True)
    elif abs(quotient) < 0.5:
        k = ZERO
    else:
        k = quotient.sgn() * _floor(abs(quotient), moving)
    return Jet(a - k * b, ONE, -k)


def _power(a: Ball, b: Ball, a_moves: bool, b_moves: bool) -> Jet:
    if not b_moves and b.is_integer():
        k = int(b.unique_fmpz())
        if k in (0, 1):
            return Jet(a, ONE) if k else Jet(ONE)
        if not a_moves:
            return Jet(power(a, k))
        lowered = power(a, k - 2)
        return Jet(lowered * a * a, k * lowered * a, aa=k * (k - 1) * lowered)
    if not a > 0:
        return Jet(ZERO if not a_moves and a.is_zero() and b > 0 else NAN)
    f, log = a**b, a.log()
    d = b * f / a
    return Jet(f, d, f * log, (b - 1) * d / a, f / a + d * log, f * log * log)


def _angle(a: Ball, b: Ball) -> Jet:
    if not (b > 0 or a > 0 or a < 0):
        raise NoProof(Cause.KINK)
    square = a * a + b * b
    da, db = b / square, -a / square
    return Jet(arb.atan2(a, b), da, db, 2 * da * db, db * db - da * da, -2 * da * db)


def _length(a: Ball, b: Ball, moving: bool) -> Jet:
    f = (a * a + b * b).sqrt()
    if moving and not f > 0:
        raise NoProof(Cause.KINK)
    da, db = a / f, b / f
    return Jet(f, da, db, db * db / f, -da * db / f, da * da / f)


def _piecewise(op: int, a: Ball, b: Ball, a_moves: bool, b_moves: bool) -> Jet:
    moving = a_moves or b_moves
    if op in _COMPARISONS:
        return Jet(arb(int(_COMPARISONS[op](_order(a, b, moving), 0))))
    match op:
        case ca.OP_FABS | ca.OP_COPYSIGN:
            sign = 1 if op == ca.OP_FABS else _order(b, ZERO, True)
            return Jet(sign * abs(a), arb(sign * _order(a, ZERO, True)) if a_moves else None)
        case ca.OP_FMIN | ca.OP_FMAX if not moving:
            return Jet(a.min(b) if op == ca.OP_FMIN else a.max(b))
        case ca.OP_FMIN | ca.OP_FMAX:
            first = (_order(a, b, True) < 0) == (op == ca.OP_FMIN)
            return Jet(a, ONE) if first else Jet(b, None, ONE)
        case ca.OP_IF_ELSE_ZERO:
            return Jet(b, None, ONE) if is_true(a, a_moves) else Jet(ZERO)
        case ca.OP_SIGN:
            return Jet(arb(_order(a, ZERO, moving)))
        case ca.OP_NOT:
            return Jet(arb(int(not is_true(a, moving))))
        case ca.OP_AND | ca.OP_OR:
            both: Any = is_true(a, a_moves), is_true(b, b_moves)
            return Jet(arb(int(all(both) if op == ca.OP_AND else any(both))))
        case ca.OP_FLOOR:
            return Jet(_floor(a, moving))
        case ca.OP_CEIL:
            return Jet(-_floor(-a, moving))
        case ca.OP_FMOD | ca.OP_REMAINDER:
            return _remainder(op, a, b, moving)
    raise NoProof(Cause.OPAQUE)


def _jet(op: int, a: Ball, b: Ball, a_moves: bool, b_moves: bool) -> Jet:
    if op in SMOOTH:
        function, slope, bend = SMOOTH[op]
        f = function(a)
        return Jet(f, d := slope(a, f), aa=bend(a, f, d)) if a_moves else Jet(f)
    match op:
        case ca.OP_MUL if (not a_moves and a.is_zero()) or (not b_moves and b.is_zero()):
            return Jet(ZERO)
        case ca.OP_MUL:
            return Jet(a * b, b, a, ab=ONE)
        case ca.OP_DIV:
            f, d = a / b, 1 / b
            return Jet(f, d, -f * d, None, -d * d, 2 * f * d * d)
        case ca.OP_POW | ca.OP_CONSTPOW:
            return _power(a, b, a_moves, b_moves)
        case ca.OP_ATAN2:
            return _angle(a, b)
        case ca.OP_HYPOT:
            return _length(a, b, a_moves or b_moves)
    return _piecewise(op, a, b, a_moves, b_moves)


def apply(op: int, a: Ball, b: Ball, a_moves: bool, b_moves: bool) -> Jet:
    """An operation on finite balls, with derivatives in its moving operands only.

    An operation of one operand takes it twice. Raises `NoProof` where it is not smooth.
    """
    jet = _jet(op, a, b, a_moves, b_moves)
    if not a_moves:
        jet = Jet(jet.value, None, jet.b, None, None, jet.bb)
    if not b_moves:
        jet = Jet(jet.value, jet.a, None, jet.aa)
    if not all(part is None or part.is_finite() for part in jet):
        raise NoProof(Cause.EDGE)
    return jet


def constant(value: float) -> Ball:
    return arb(value) if math.isfinite(value) else NAN
