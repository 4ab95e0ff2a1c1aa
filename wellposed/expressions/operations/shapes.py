"""How an operation curves and slopes in one operand, over ranges of its operands.

Proofs rest on these claims, so each is exact. Outside its domain a convex function counts as +inf
and a concave one as -inf, and it must rise or fall so.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.expressions.operations.interval_forms import Function, Range, is_whole


class Shape(NamedTuple):
    """Rising and falling are meant in the wide sense."""

    convex: Mask | bool = False
    concave: Mask | bool = False
    rising: Mask | bool = False
    falling: Mask | bool = False


ShapeForm = Callable[[Range, Range], Shape]


def always(*words: str) -> ShapeForm:
    shape = Shape(**dict.fromkeys(words, True))
    return lambda a, b: shape


unknown, arch, growth = always(), always("concave", "rising"), always("convex", "rising")
line = always("convex", "concave", "rising")


def swapped(form: ShapeForm) -> ShapeForm:
    return lambda a, b: form(b, a)


def scaled(shape: Shape, factor: Range) -> Shape:
    """That of the function times a number in this range."""
    up, down = factor[0] >= 0, factor[1] <= 0
    convex, concave, rising, falling = shape
    pairs = (convex, concave), (concave, convex), (rising, falling), (falling, rising)
    return Shape(*(up & same | down & other | same & other for same, other in pairs))


def negated(form: ShapeForm) -> ShapeForm:
    return lambda a, b: scaled(form(a, b), (-np.ones(1),) * 2)


def factor(a: Range, b: Range) -> Shape:
    return Shape(True, True, b[0] >= 0, b[1] <= 0)


def bowl(a: Range, _: Range) -> Shape:
    return Shape(True, False, a[0] >= 0, (a[1] <= 0) & (a[0] < 0))


def vee(a: Range, b: Range) -> Shape:
    return bowl(a, b)._replace(concave=(a[0] >= 0) | (a[1] <= 0))


def sigmoid(a: Range, _: Range) -> Shape:
    return Shape(a[1] <= 0, a[0] >= 0, True)


def steepening(limit: float) -> ShapeForm:
    """Of an odd function that rises ever faster from 0 up to the limit."""

    def form(a: Range, _: Range) -> Shape:
        inside = (a[0] >= -limit) & (a[1] <= limit)
        return Shape(inside & (a[0] >= 0), inside & (a[1] <= 0), inside)

    return form


def wave(function: Function, slope: Function) -> ShapeForm:
    """A sine or cosine keeps its sign over under 4 if the ends and the middle agree on it."""

    def form(a: Range, _: Range) -> Shape:
        points, short = np.array([a[0], (a[0] + a[1]) / 2, a[1]]), a[1] - a[0] < 4
        f, d = function(points), slope(points)
        return Shape(*(short & (signed >= 0).all(axis=0) for signed in (-f, f, d, -d)))

    return form


def power(a: Range, b: Range) -> Shape:
    """Of a to the power b, in a."""
    whole, up, down = is_whole(b), b[0] > 0, b[1] < 0
    even, odd = whole & (b[0] % 2 == 0), whole & (b[0] % 2 == 1)
    positive, negative = a[0] >= 0, (a[1] <= 0) & (a[0] < 0)
    # A fraction is NaN below zero, where a whole power goes on.
    right = positive | (np.ceil(b[0]) > b[1])
    return Shape(
        right & ((b[0] >= 1) | down) | even & (up | negative),
        right & up & (b[1] <= 1) | odd & negative,
        up & (positive | odd | (b[1] < 1)) | down & even & negative,
        down & (right | odd & negative) | up & even & negative,
    )


def power_of(exponent: float) -> ShapeForm:
    fixed: Floats = np.array([exponent], float)
    return lambda a, _: power(a, (fixed, fixed))


def exponential(a: Range, _: Range) -> Shape:
    """Of a to the power b, in b."""
    return Shape(a[0] > 0, False, a[0] >= 1, (a[0] > 0) & (a[1] <= 1))
