"""The range of an operation over ranges of its operands, with ends rounded to nearest."""

from collections.abc import Callable

import numpy as np

from wellposed._types import Floats, Mask

Range = tuple[Floats, Floats]
Truth = tuple[Mask, Mask]  # whether something surely holds, and whether it can
IntervalForm = Callable[[Range, Range], Range | Truth]
Function = Callable[[Floats], Floats]


def hull(*values: Floats) -> Range:
    return np.minimum.reduce(values), np.maximum.reduce(values)


def choose(test: Mask, then: tuple[Floats | float, Floats | float], otherwise: Range) -> Range:
    return np.where(test, then[0], otherwise[0]), np.where(test, then[1], otherwise[1])


def has_zero(a: Range) -> Mask:
    return (a[0] <= 0) & (a[1] >= 0)


def overlap(a: Range, b: Range) -> Mask:
    return (a[0] <= b[1]) & (b[0] <= a[1])


def switches(a: Range) -> Mask:
    return has_zero(a) & (a[0] < a[1])


def is_whole(b: Range) -> Mask:
    """Whether a range is a single whole number."""
    return (b[0] == b[1]) & (b[0] == np.floor(b[0]))


def meets(a: Range, at: Floats | float, period: Floats | float) -> Mask:
    """Whether a range holds `at` plus some multiple of the period."""
    return ~(np.ceil((a[0] - at) / period) > np.floor((a[1] - at) / period))


def magnitude(a: Range) -> Range:
    return np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])


def truth(a: Range) -> Truth:
    return ~has_zero(a), (a[0] != 0) | (a[1] != 0)


def negation(holds: Truth) -> Truth:
    return ~holds[1], ~holds[0]


def equal(a: Range, b: Range) -> Truth:
    return (a[0] == b[1]) & (a[1] == b[0]), overlap(a, b)


def monotone(function: Function) -> IntervalForm:
    return lambda a, _: hull(function(a[0]), function(a[1]))


def turning(function: Function, at: float = 0) -> IntervalForm:
    """Of a function that is monotone on each side of one point."""
    return lambda a, _: hull(function(a[0]), function(a[1]), function(np.clip(at, *a)))


def rising(function: Callable[..., Floats], of: Callable[[Range], Range | Truth]) -> IntervalForm:
    """Of a function that never falls in something of each operand."""
    return lambda a, b: tuple(map(function, of(a), of(b)))  # type: ignore[return-value]


def wave(function: Function, crest: float) -> IntervalForm:
    def form(a: Range, _: Range) -> Range:
        lower, upper = hull(function(a[0]), function(a[1]))
        trough = meets(a, crest + np.pi, 2 * np.pi)
        return np.where(trough, -1, lower), np.where(meets(a, crest, 2 * np.pi), 1, upper)

    return form


def tangent(a: Range, _: Range) -> Range:
    return choose(meets(a, np.pi / 2, np.pi), (np.nan, np.nan), (np.tan(a[0]), np.tan(a[1])))


def times(a: Range | Truth, b: Range) -> Range:
    return hull(*(np.where((u == 0) | (v == 0), 0, u * v) for u in a for v in b))


def inverse(a: Range, _: Range) -> Range:
    across = (a[0] < 0) & (a[1] > 0)
    return (
        np.where(across | (a[1] == 0), -np.inf, 1 / a[1]),
        np.where(across | (a[0] == 0), np.inf, 1 / a[0]),
    )


def quotient(a: Range, b: Range) -> Range:
    exact = (b[0] == b[1]) & (b[0] != 0)
    return choose(exact, hull(a[0] / b[0], a[1] / b[0]), times(a, inverse(b, b)))


def power(a: Range, b: Range) -> Range:
    whole = is_whole(b)
    even, odd = whole & (b[0] % 2 == 0), whole & (b[0] % 2 == 1)
    # Adding 0 turns -0.0 into 0.0, whose odd negative powers have the sign of the range.
    base = np.where(even, magnitude(a), np.where(odd, a, np.maximum(a, 0))) + 0.0
    wild = odd & (b[0] < 0) & (a[0] < 0) & (a[1] >= 0)
    wild |= (b[0] < b[1]) & (a[0] < 0)  # A negative base has powers at whole exponents.
    return choose(wild, (-np.inf, np.inf), hull(*(u**v for u in base for v in b)))


def copied_sign(a: Range, b: Range) -> Range:
    return times(magnitude(a), (np.where(b[0] > 0, 1.0, -1.0), np.where(b[1] < 0, -1.0, 1.0)))


def on_cut(a: Range, b: Range) -> Mask:
    return has_zero(a) & (b[0] <= 0)


def angle(a: Range, b: Range) -> Range:
    return choose(on_cut(a, b), (-np.pi, np.pi), hull(*(np.arctan2(u, v) for u in a for v in b)))


def wraps(a: Range, b: Range, *, nearest: bool) -> Mask:
    return (b[0] != b[1]) | meets(a, b[0] / 2 if nearest else 0, np.abs(b[0]))


def remainder(a: Range, b: Range, *, nearest: bool) -> Range:
    most = magnitude(b)[1]
    low, high = (end - b[0] * np.rint(end / b[0]) if nearest else np.fmod(end, b[0]) for end in a)
    wild = wraps(a, b, nearest=nearest) & (a[0] < a[1]) | (b[0] < b[1])
    return choose(wild, (-most, most), (low, high))
