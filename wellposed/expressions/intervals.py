"""The range of every entry of a tape over a box, and where a kink may lie in it.

Ends are rounded to nearest, so a range holds up to rounding error. It covers the points at which
the entry is a number.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import casadi as ca
import numpy as np
from scipy.special import erf, erfinv

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.tape import LINEAR, OPAQUE, SMOOTH, SUM, Stage, Tape

Range = tuple[Any, Any]
_INF, _LARGEST = np.inf, np.finfo(float).max
POWERS = (ca.OP_POW, ca.OP_CONSTPOW)

_MONOTONE: dict[int, Callable[[Floats], Floats]] = {
    ca.OP_EXP: np.exp,
    ca.OP_EXPM1: np.expm1,
    ca.OP_LOG: np.log,
    ca.OP_LOG1P: np.log1p,
    ca.OP_SQRT: np.sqrt,
    ca.OP_ASIN: np.arcsin,
    ca.OP_ACOS: np.arccos,
    ca.OP_ATAN: np.arctan,
    ca.OP_SINH: np.sinh,
    ca.OP_TANH: np.tanh,
    ca.OP_ASINH: np.arcsinh,
    ca.OP_ACOSH: np.arccosh,
    ca.OP_ATANH: np.arctanh,
    ca.OP_ERF: erf,
    ca.OP_ERFINV: erfinv,
    ca.OP_FLOOR: np.floor,
    ca.OP_CEIL: np.ceil,
    ca.OP_SIGN: np.sign,
}
_EVEN: dict[int, Callable[[Floats], Floats]] = {
    ca.OP_SQ: np.square,
    ca.OP_FABS: np.abs,
    ca.OP_COSH: np.cosh,
}
_DOMAINS = {
    ca.OP_LOG: (0, _INF),
    ca.OP_SQRT: (0, _INF),
    ca.OP_LOG1P: (-1, _INF),
    ca.OP_ACOSH: (1, _INF),
    **dict.fromkeys((ca.OP_ASIN, ca.OP_ACOS, ca.OP_ATANH, ca.OP_ERFINV), (-1, 1)),
}
TESTS = (ca.OP_LT, ca.OP_LE, ca.OP_EQ, ca.OP_NE, ca.OP_NOT, ca.OP_AND, ca.OP_OR)
# These can make a number of NaN, so a range says nothing of an operand that may be NaN.
_HIDE_NAN = (*TESTS, ca.OP_FMIN, ca.OP_FMAX, ca.OP_IF_ELSE_ZERO, ca.OP_COPYSIGN)


class Ranges(NamedTuple):
    """For each entry of a tape: its bounds, and whether it may be NaN somewhere in the box."""

    lower: Floats
    upper: Floats
    partial: Mask

    def of(self, entries: Indices) -> Range:
        return self.lower[entries], self.upper[entries]


def _hull(*values: Floats) -> Range:
    return np.minimum.reduce(values), np.maximum.reduce(values)


def _has_zero(a: Range) -> Mask:
    return (a[0] <= 0) & (a[1] >= 0)


def _magnitude(a: Range) -> Range:
    return np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])


def _times(a: Range, b: Range) -> Range:
    return _hull(*(np.where((u == 0) | (v == 0), 0, u * v) for u in a for v in b))


def _inverse(a: Range) -> Range:
    across = (a[0] < 0) & (a[1] > 0)
    return (
        np.where(across | (a[1] == 0), -_INF, 1 / a[1]),
        np.where(across | (a[0] == 0), _INF, 1 / a[0]),
    )


def _quotient(a: Range, b: Range) -> Range:
    exact = (b[0] == b[1]) & (b[0] != 0)
    return tuple(np.where(exact, _hull(a[0] / b[0], a[1] / b[0]), _times(a, _inverse(b))))


def is_whole(b: Range) -> Mask:
    """Whether a range is a single whole number."""
    return (b[0] == b[1]) & (b[0] == np.floor(b[0]))


def _power(a: Range, b: Range) -> Range:
    whole = is_whole(b)
    even, odd = whole & (b[0] % 2 == 0), whole & (b[0] % 2 == 1)
    base = np.where(even, _magnitude(a), np.where(odd, a, np.maximum(a, 0)))
    lower, upper = _hull(*(u**v for u in base for v in b))
    wild = odd & (b[0] < 0) & (a[0] < 0) & (a[1] >= 0)
    wild |= (b[0] < b[1]) & (a[0] < 0)  # A negative base has powers at whole exponents.
    return np.where(wild, -_INF, lower), np.where(wild, _INF, upper)


def _meets(a: Range, at: Any, period: Any) -> Mask:
    """Whether a range holds `at` plus some multiple of the period."""
    return ~(np.ceil((a[0] - at) / period) > np.floor((a[1] - at) / period))


def _wave(function: Callable[[Floats], Floats], crest: float, a: Range) -> Range:
    lower, upper = _hull(function(a[0]), function(a[1]))
    return (
        np.where(_meets(a, crest + np.pi, 2 * np.pi), -1, lower),
        np.where(_meets(a, crest, 2 * np.pi), 1, upper),
    )


def _truth(a: Range) -> Range:
    """Whether it is surely not zero, and whether it can be other than zero."""
    return ~_has_zero(a), (a[0] != 0) | (a[1] != 0)


def _on_cut(a: Range, b: Range) -> Mask:
    return _has_zero(a) & (b[0] <= 0)


def _wraps(op: int, a: Range, b: Range) -> Mask:
    return (b[0] != b[1]) | _meets(a, 0 if op == ca.OP_FMOD else b[0] / 2, np.abs(b[0]))


def _apply(op: int, a: Range, b: Range) -> Range:
    if op in _MONOTONE:
        return _hull(*_MONOTONE[op](np.clip(a, *_DOMAINS[op]) if op in _DOMAINS else np.array(a)))
    if op in _EVEN:
        return tuple(_EVEN[op](np.array(_magnitude(a))))
    match op:
        case ca.OP_MUL:
            return _times(a, b)
        case ca.OP_DIV:
            return _quotient(a, b)
        case ca.OP_INV:
            return _inverse(a)
        case ca.OP_POW | ca.OP_CONSTPOW:
            return _power(a, b)
        case ca.OP_SIN:
            return _wave(np.sin, np.pi / 2, a)
        case ca.OP_COS:
            return _wave(np.cos, 0, a)
        case ca.OP_TAN:
            return tuple(np.where(_meets(a, np.pi / 2, np.pi), np.nan, np.tan(a)))
        case ca.OP_FMIN:
            return tuple(np.minimum(a, b))
        case ca.OP_FMAX:
            return tuple(np.maximum(a, b))
        case ca.OP_HYPOT:
            return tuple(np.hypot(_magnitude(a), _magnitude(b)))
        case ca.OP_LT:
            return a[1] < b[0], a[0] < b[1]
        case ca.OP_LE:
            return a[1] <= b[0], a[0] <= b[1]
        case ca.OP_NE:
            return (a[1] < b[0]) | (b[1] < a[0]), (a[0] != b[1]) | (a[1] != b[0])
        case ca.OP_EQ:
            return (a[0] == b[1]) & (a[1] == b[0]), (a[1] >= b[0]) & (b[1] >= a[0])
        case ca.OP_NOT:
            return ~_truth(a)[1], ~_truth(a)[0]
        case ca.OP_AND:
            return tuple(np.logical_and(_truth(a), _truth(b)))
        case ca.OP_OR:
            return tuple(np.logical_or(_truth(a), _truth(b)))
        case ca.OP_IF_ELSE_ZERO:
            return _times(_truth(a), b)
        case ca.OP_COPYSIGN:
            return _times(_magnitude(a), (np.where(b[0] > 0, 1, -1), np.where(b[1] < 0, -1, 1)))
        case ca.OP_ATAN2:
            corners = _hull(*(np.arctan2(u, v) for u in a for v in b))
            return tuple(np.where(_on_cut(a, b), [[-np.pi], [np.pi]], corners))
        case ca.OP_FMOD | ca.OP_REMAINDER:
            most = _magnitude(b)[1]
            ends = np.fmod(a, b[0]) if op == ca.OP_FMOD else a - b[0] * np.rint(a / b[0])
            return tuple(
                np.where(_wraps(op, a, b) & (a[0] < a[1]) | (b[0] < b[1]), (-most, most), ends)
            )
    return np.nan, np.nan


def _may_fail(op: int, a: Range, b: Range) -> Any:
    """Whether the operation can be NaN or infinite for finite operands in these ranges."""
    if op in _DOMAINS:
        low, high = _DOMAINS[op]
        below = a[0] < low if op == ca.OP_SQRT else a[0] <= low
        return below | (a[1] >= high) & (high < _INF)
    if op in POWERS:
        return (a[0] < 0) & ~is_whole(b) | _has_zero(a) & (b[0] < 0)
    if op in (ca.OP_DIV, ca.OP_INV, ca.OP_FMOD, ca.OP_REMAINDER):
        return _has_zero(b)
    return False


def _operands(found: Ranges, stage: Stage) -> tuple[Range, Range]:
    """The ranges of the first and the last operands."""
    a = found.of(stage.first)
    return a, found.of(stage.second) if len(stage.operands) > len(stage.entries) else a


@np.errstate(all="ignore")
def ranges(tape: Tape, lower: Floats, upper: Floats, stages: list[Stage] | None = None) -> Ranges:
    """The range of each entry, given those of the inputs."""
    found = Ranges(np.fmax(tape.values, -_INF), np.fmin(tape.values, _INF), np.isnan(tape.values))
    found.lower[: tape.inputs], found.upper[: tape.inputs] = lower, upper
    found.partial[: tape.inputs] = False
    for stage in tape.stages if stages is None else stages:
        partial = stage.any(found.partial[stage.operands])
        low: Any
        high: Any
        if stage.op == SUM:
            ends = [stage.weights * end for end in found.of(stage.operands)]
            low = np.add.reduceat(np.minimum(*ends), stage.starts)
            high = np.add.reduceat(np.maximum(*ends), stage.starts)
        elif stage.op in (LINEAR, SMOOTH, OPAQUE):
            low, high, partial = -_INF, _INF, partial | (stage.op != LINEAR)
        else:
            a, b = _operands(found, stage)
            if stage.op in _HIDE_NAN and partial.any():
                a = tuple(np.where(found.partial[stage.first], [[-_INF], [_INF]], a))
                last = stage.operands[stage.starts + tape.counts[stage.entries] - 1]
                b = tuple(np.where(found.partial[last], [[-_INF], [_INF]], b))
            low, high = _apply(stage.op, a, b)
            if stage.op == ca.OP_MUL and (same := stage.first == stage.second).any():
                low = np.where(same, _magnitude(a)[0] ** 2, low)
            if stage.op in TESTS:
                low, high = low & ~partial, high | partial
            partial = partial | _may_fail(stage.op, a, b)
        # NaN means that nothing is known, and an end that overflowed is still finite.
        found.lower[stage.entries] = np.minimum(np.fmax(low, -_INF), _LARGEST)
        found.upper[stage.entries] = np.maximum(np.fmin(high, _INF), -_LARGEST)
        found.partial[stage.entries] = partial
    return found


def constants(tape: Tape, degrees: Floats) -> Ranges:
    """Ranges that hold for any inputs, with work spent only near the entries of degree zero."""
    free = np.full(tape.inputs, _INF)
    return ranges(tape, -free, free, [s for s in tape.stages if not degrees[s.entries].all()])


def _overlap(a: Range, b: Range) -> Mask:
    return (a[0] <= b[1]) & (b[0] <= a[1])


def _switches(a: Range) -> Mask:
    return _has_zero(a) & (a[0] < a[1])


# For each operation that is not smooth everywhere: whether operands in these ranges reach a kink.
KINKS: dict[int, Callable[[Range, Range], Any]] = {
    **dict.fromkeys((ca.OP_FMIN, ca.OP_FMAX, ca.OP_LT, ca.OP_LE, ca.OP_EQ, ca.OP_NE), _overlap),
    **dict.fromkeys((ca.OP_FABS, ca.OP_SIGN), lambda a, _: _has_zero(a)),
    **dict.fromkeys((ca.OP_FLOOR, ca.OP_CEIL), lambda a, _: _meets(a, 0, 1)),
    **dict.fromkeys((ca.OP_NOT, ca.OP_IF_ELSE_ZERO), lambda a, _: _switches(a)),
    **dict.fromkeys((ca.OP_AND, ca.OP_OR), lambda a, b: _switches(a) | _switches(b)),
    **dict.fromkeys((ca.OP_ASIN, ca.OP_ACOS), lambda a, _: _magnitude(a)[1] >= 1),
    **dict.fromkeys(POWERS, lambda a, b: (a[0] <= 0) & ~is_whole(b)),
    ca.OP_SQRT: lambda a, _: a[0] <= 0,
    ca.OP_ACOSH: lambda a, _: a[0] <= 1,
    ca.OP_HYPOT: lambda a, b: _has_zero(a) & _has_zero(b),
    ca.OP_COPYSIGN: lambda a, b: _has_zero(a) | _has_zero(b),
    ca.OP_ATAN2: _on_cut,
    ca.OP_FMOD: lambda a, b: _wraps(ca.OP_FMOD, a, b),
    ca.OP_REMAINDER: lambda a, b: _wraps(ca.OP_REMAINDER, a, b),
}


def has_kinks(tape: Tape, degrees: Floats) -> bool:
    """Whether an operation that is opaque, or not smooth everywhere, depends on a variable."""
    for stage in tape.stages:
        if stage.op in KINKS or stage.op == OPAQUE:
            found = degrees[stage.entries] > 0
            if stage.op in (*POWERS, ca.OP_IF_ELSE_ZERO):
                found = degrees[stage.first] > 0
            if stage.op in POWERS:
                found &= ~is_whole((tape.values[stage.second],) * 2)
            if found.any():
                return True
    return False


@np.errstate(all="ignore")
def kinked(tape: Tape, degrees: Floats, found: Ranges) -> Mask:
    """For each entry, whether it may have a kink or a jump in the box. An opaque one may."""
    flags = np.zeros(len(tape), bool)
    for stage in tape.stages:
        here = stage.any(flags[stage.operands]) | (stage.op == OPAQUE)
        if stage.op in KINKS:
            a, b = _operands(found, stage)
            here |= KINKS[stage.op](a, b)
            if stage.op == ca.OP_IF_ELSE_ZERO:  # A branch that is not taken has no say.
                here &= _truth(a)[1] | flags[stage.first] | found.partial[stage.first]
            elif stage.op in _HIDE_NAN:
                here |= stage.any(found.partial[stage.operands])
        flags[stage.entries] = here & (degrees[stage.entries] > 0)
    return flags
