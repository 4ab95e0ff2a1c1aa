"""Convexity over the variables' bounds, by the rules of composition with nothing rounded inwards.

`expressions.curvature` forgives rounding error, so a proof cannot rest on it. As there, an entry
is convex if the points where it is defined form a convex set, and it is convex on that set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import casadi as ca
from flint import arb

from wellposed._interrupt import checkpoint
from wellposed.expressions.tape import SUM
from wellposed.nlp.problem import Problem
from wellposed.verify.proof.balls import ONE, ZERO, Ball, down, enclosure, up
from wellposed.verify.proof.failure import NoProof
from wellposed.verify.proof.operations import SMOOTH, apply, is_true
from wellposed.verify.proof.quadratics import CONSTANT, Product, is_semidefinite
from wellposed.verify.proof.sweep import MAX_PRODUCTS, Program, Vector, combination

UP, DOWN = 1, -1  # convex and concave; also rising and falling
_BOTH, _NEITHER = frozenset({UP, DOWN}), frozenset[int]()
_UNIT = {CONSTANT: ONE}
_DEFINED_EVERYWHERE = (ca.OP_SIN, ca.OP_COS, ca.OP_ATAN, ca.OP_SINH, ca.OP_TANH, ca.OP_ERF)
Signs = frozenset[int]


def _signs(up: Any = False, down: Any = False) -> Signs:
    return frozenset([UP] * bool(up) + [DOWN] * bool(down))


@dataclass
class Shape:
    """What is proved of one entry. The defaults say nothing.

    The entry is the sum of `products` and of a rest. `bend`, `rest` and `log` say which way the
    entry, that rest and the logarithm of a positive entry curve.
    """

    low: float = -math.inf
    high: float = math.inf
    bend: Signs = _NEITHER
    total: bool = False  # It is defined on the whole box.
    log: Signs = _NEITHER
    square: bool = False  # It is the square of a convex function that is not negative.
    number: Ball = None
    affine: Vector | None = None
    products: list[Product] = field(default_factory=list)
    rest: Signs = _NEITHER
    quadratic: bool = False  # There is no rest.
    power_of: tuple[Shape, int] | None = None
    log_of: Vector | None = None  # v, if the entry is w log(v) + c for an affine v and w > 0
    _tested: Signs = _NEITHER

    def bends(self, sign: int) -> bool:
        if sign in self.rest - self.bend - self._tested:
            self._tested |= {sign}
            self.bend |= {sign} if is_semidefinite(self.products, sign) else _NEITHER
        return sign in self.bend

    def is_square(self) -> bool:
        return self.square or (self.quadratic and is_semidefinite(self.products, UP, whole=True))


def _affine(form: Vector, low: float, high: float) -> Shape:
    products = [Product(ONE, form, _UNIT)]
    return Shape(low, high, _BOTH, True, affine=form, products=products, rest=_BOTH, quadratic=True)


def _number(value: Ball) -> Shape:
    if not value.is_finite():
        return Shape()
    found = _affine({CONSTANT: value}, *enclosure(value))
    found.number, found.square, found.log = value, value >= 0, _BOTH if value > 0 else _NEITHER
    return found


def _image(function: Callable[[Ball], Ball], *ends: float) -> tuple[float, float]:
    """The range of a monotone function, from the ends at which it is least and greatest."""
    return down(function(arb(ends[0]))), up(function(arb(ends[1])))


def _sum(weights: Sequence[Ball], terms: Sequence[Shape]) -> Shape:
    if all(term.number is not None for term in terms):
        return _number(sum((w * t.number for w, t in zip(weights, terms, strict=True)), ZERO))
    signs = [UP if weight > 0 else DOWN if weight < 0 else 0 for weight in weights]
    if 0 in signs or not all(weight.is_finite() for weight in weights):
        return Shape()
    low = high = ZERO
    for weight, sign, term in zip(weights, signs, terms, strict=True):
        least, most = (term.low, term.high)[::sign]
        low, high = low + weight * least, high + weight * most
    forms: list[Any] = [term.affine for term in terms]
    if all(form is not None for form in forms):
        return _affine(combination(weights, forms), down(low), up(high))
    found = Shape(down(low), up(high), _BOTH, True, _signs(up=True), True, rest=_BOTH)
    found.quadratic = all(term.quadratic for term in terms)
    for weight, sign, term in zip(weights, signs, terms, strict=True):
        if not weight.is_exact():  # The last chance for an exact test of a singular matrix.
            term.bends(UP), term.bends(DOWN)
        found.bend &= {sign * way for way in term.bend}
        found.rest &= {sign * way for way in (term.rest if term.products else term.bend)}
        found.products += [Product(weight * w, u, v) for w, u, v in term.products]
        found.total &= term.total
        positive = term.number is not None and weight * term.number >= 0
        found.square &= positive or (sign == UP and term.square)
        found.log &= _signs(up=positive or (sign == UP and UP in term.log))
    if len(terms) == 1 and signs == [UP]:
        found.log = terms[0].log
    varying = [(sign, term) for sign, term in zip(signs, terms, strict=True) if term.number is None]
    if len(varying) == 1 and varying[0][0] == UP:
        found.log_of = varying[0][1].log_of
    return found


def _compose(inner: Shape, bend: Signs, slope: Signs) -> Signs:
    """How a function curves, given how it curves and slopes in its operand.

    Where the operand can leave the function's domain, `slope` may only ask for a concave one.
    """
    return frozenset(
        way for way in bend if inner.bend == _BOTH or any(inner.bends(way * s) for s in slope)
    )


def _bowl(inner: Shape, function: Callable[[Ball], Ball]) -> Shape:
    """An even convex function."""
    bend = _compose(inner, _signs(up=True), _signs(inner.low >= 0, inner.high <= 0))
    low, high = _image(function, max(inner.low, -inner.high, 0), max(-inner.low, inner.high))
    return Shape(max(low, 0), high, bend, inner.total)


def _power(base: Shape, k: Ball) -> Shape:
    if k == 1:
        return base
    if k < 0 and base.power_of and base.power_of[0].low >= 0:
        return _power(base.power_of[0], k * base.power_of[1])
    whole = bool(k.is_integer())
    if k > 0 and (k / 2).is_integer():
        found = _bowl(base, lambda u: u**k)
    elif (base.low >= 0 or not k.contains_integer()) and (k > 0 or k < 0):
        ends = (max(base.low, 0), base.high)[:: 1 if k > 0 else -1]
        low, high = _image(lambda u: u**k, *ends)
        slope = _signs(k > 0 and (base.low >= 0 or k < 1), k < 0)
        bend = _compose(base, _signs(k > 1 or k < 0, k > 0 and k < 1), slope)
        found = Shape(max(low, 0), high, bend, base.total and (base.low > 0 or k > 0 <= base.low))
    else:
        found = Shape(total=base.total and whole and k > 0)
    found.square = k >= 2 and UP in found.bend
    if UP not in found.bend and k >= 0.5 and base.is_square():
        found.bend |= {UP}
        found.total = base.total
    if k > 0 or k < 0:
        found.log = frozenset(way if k > 0 else -way for way in base.log)
        found.bend |= found.log & {UP}
    if whole and k > 0:
        root, exponent = base.power_of or (base, 1)
        found.power_of = root, exponent * int(k.unique_fmpz())
    if k == 2 and base.affine is not None:
        return _with_product(found, base.affine, base.affine)
    return found


def _with_product(found: Shape, left: Vector, right: Vector) -> Shape:
    return replace(found, products=[Product(ONE, left, right)], rest=_BOTH, quadratic=True)


def _is_multiple(u: Vector, v: Vector) -> bool:
    """Whether u is a positive multiple of v."""
    pairs = [(u.get(k, ZERO), v.get(k, ZERO)) for k in u.keys() | v.keys()]
    *pairs, (top, bottom) = sorted(pairs, key=lambda pair: abs(float(pair[1])))
    return bool(top * bottom > 0 and all(a * bottom == b * top for a, b in pairs))


def _product(a: Shape, b: Shape) -> Shape:
    for factor, other in [(a, b), (b, a)]:
        if factor.number is not None:
            if factor.number.is_zero():
                return _number(ZERO) if other.total else Shape()
            return _sum([factor.number], [other])
        if factor.affine and other.log_of and _is_multiple(factor.affine, other.log_of):
            return Shape(bend=_signs(up=True))
    (left, i), (right, j) = a.power_of or (a, 1), b.power_of or (b, 1)
    if left is right:
        return _power(left, arb(i + j))
    found = Shape(0 if a.low >= 0 <= b.low else -math.inf, total=a.total and b.total)
    if a.affine is not None and b.affine is not None:
        return _with_product(found, a.affine, b.affine)
    return replace(found, log=a.log & b.log, bend=a.log & b.log & {UP})


def _quotient(a: Shape, b: Shape) -> Shape:
    if b.number is not None:
        return _sum([1 / b.number], [a])
    found = _product(a, _power(b, -ONE))
    if a.number is None and b.low >= 0 and b.bends(DOWN) and a.is_square():
        return Shape(0, bend=_signs(up=True))
    return found


def _exponential(inner: Shape) -> Shape:
    low, high = _image(arb.exp, inner.low, inner.high)
    log = _signs(inner.bends(UP), DOWN in inner.bend)
    return Shape(max(low, 0), high, log & {UP}, inner.total, log)


def _logarithm(inner: Shape) -> Shape:
    bend = inner.log | _signs(down=inner.bends(DOWN))
    total = inner.total and (inner.low > 0 or bool(inner.log))
    return Shape(*_image(arb.log, inner.low, inner.high), bend, total, log_of=inner.affine)


def _by_derivatives(op: int, inner: Shape) -> Shape:
    """Any smooth function, if the signs of its derivatives show over its operand's whole range."""
    with suppress(NoProof):
        if math.isfinite(inner.low) and math.isfinite(inner.high):
            span = arb(inner.low).union(arb(inner.high))
            jet = apply(op, span, span, True, True)
            bend, slope = (_signs(part >= 0, part <= 0) for part in (jet.aa, jet.a))
            return Shape(*enclosure(jet.value), _compose(inner, bend, slope), inner.total)
    return Shape(total=inner.total and op in _DEFINED_EVERYWHERE)


def _apply(op: int, a: Shape, b: Shape) -> Shape:
    if a.number is not None and b.number is not None:
        return _number(apply(op, a.number, b.number, False, False).value)
    match op:
        case ca.OP_MUL:
            return _product(a, b)
        case ca.OP_DIV:
            return _quotient(a, b)
        case ca.OP_SQ | ca.OP_SQRT | ca.OP_INV:
            return _power(a, arb({ca.OP_SQ: 2, ca.OP_SQRT: 0.5, ca.OP_INV: -1}[op]))
        case ca.OP_POW | ca.OP_CONSTPOW if b.number is not None:
            return _power(a, b.number)
        case ca.OP_POW | ca.OP_CONSTPOW if a.number is not None and a.number > 0:
            return _exponential(_sum([a.number.log()], [b]))
        case ca.OP_EXP:
            return _exponential(a)
        case ca.OP_EXPM1:
            return _sum([ONE, -ONE], [_exponential(a), _number(ONE)])
        case ca.OP_LOG:
            return _logarithm(a)
        case ca.OP_LOG1P:
            return _logarithm(_sum([ONE, ONE], [a, _number(ONE)]))
        case ca.OP_FABS | ca.OP_COSH:
            return _bowl(a, abs if op == ca.OP_FABS else arb.cosh)
        case ca.OP_HYPOT:
            return _power(_sum([ONE, ONE], [_power(side, arb(2)) for side in (a, b)]), arb(0.5))
        case ca.OP_FMAX | ca.OP_FMIN if a.total and b.total:  # fmax(NaN, 0) is 0.
            way, pick = (UP, max) if op == ca.OP_FMAX else (DOWN, min)
            bend = frozenset([way] * (a.bends(way) and b.bends(way)))
            return Shape(pick(a.low, b.low), pick(a.high, b.high), bend, True)
        case ca.OP_IF_ELSE_ZERO if a.number is not None:
            return b if is_true(a.number, False) else _number(ZERO)
    return _by_derivatives(op, a) if op in SMOOTH else Shape()


def shapes(program: Program, lower: Sequence[float], upper: Sequence[float]) -> list[Shape]:
    """What is proved of the objective, then of each row."""
    known = {
        k: _number(arb(low)) if low == high else _affine({k: ONE}, low, high)
        for k, (low, high) in enumerate(zip(lower, upper, strict=True))
    }

    def shape(entry: int) -> Shape:
        if entry not in known:
            known[entry] = _number(program.values[entry])
        return known[entry]

    spent = 0
    for entry, op, operands, weights in program.steps:
        checkpoint()
        terms = list(map(shape, operands))
        spent += sum(len(term.affine or term.products) for term in terms)
        if spent > MAX_PRODUCTS:
            return [Shape() for _ in program.outputs]
        try:
            known[entry] = _sum(weights, terms) if op == SUM else _apply(op, terms[0], terms[-1])
        except NoProof:
            known[entry] = Shape()
    return list(map(shape, program.outputs))


def is_convex(problem: Problem, program: Program) -> bool:
    """Whether the objective and the feasible set are proved to be convex."""
    guess = problem.functions.convexity(problem.p, problem.lower, problem.upper)
    if not (guess.objective and (guess.convex | guess.concave).all()):
        return False  # The audit's rules are wider and far quicker.
    objective, *rows = shapes(program, problem.lower.tolist(), problem.upper.tolist())
    return objective.bends(UP) and all(
        (upper == math.inf or row.bends(UP)) and (lower == -math.inf or row.bends(DOWN))
        for row, lower, upper in zip(rows, problem.row_lower, problem.row_upper, strict=True)
    )
