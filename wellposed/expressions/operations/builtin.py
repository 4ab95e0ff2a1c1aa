"""The records of CasADi's own operations. In a formula, `m` is the library it is written in."""

import math
import operator
from functools import partial
from typing import Any

import casadi as ca
import numpy as np
from scipy.special import erf, erfinv

from wellposed.expressions.graph import is_sum_of_squares, numbers
from wellposed.expressions.operations import ball_forms as balls
from wellposed.expressions.operations import interval_forms as ranges
from wellposed.expressions.operations import shapes
from wellposed.expressions.operations.ball_forms import Jet, exactly, order, smooth
from wellposed.expressions.operations.interval_forms import (
    has_zero,
    is_whole,
    monotone,
    switches,
    truth,
    turning,
)
from wellposed.expressions.operations.shapes import arch, bowl, growth, line, sigmoid
from wellposed.expressions.operations.table import LAST, Operation, define

_POSITIVE, _UNIT = (0, math.inf), (-1, 1)


def _has_bad_slopes(a: ca.MX, b: ca.MX) -> bool:
    """Whether a power may be 0**b for an unknown b, or have a derivative of 0 / 0 at a = 0."""
    if b.is_constant():
        powers = numbers(b)
        plain = not b.is_scalar() and np.isin(powers, (0, 1)).any()
        return bool(plain or ((powers > 1) & (powers < 2)).any())
    return not (a.is_constant() and numbers(a).all())


def _power(a: ca.MX, b: ca.MX) -> ca.MX:
    """At a = 0, CasADi's slope in b is 0 log 0, and for b = 0 or 1 a derivative in a is 0 / 0.

    For b between 1 and 2 only the curvature is infinite there. Solvers get 0, as at a kink.
    """
    zero = a == 0
    at_zero = (b == 0) + (b == 1) * a + (b == 2) * a * a + ca.if_else(b < 0, math.inf, 0)
    if not (a.is_constant() or (b.is_constant() and (numbers(b) >= 1).all())):
        steep = ca.logic_and(zero, ca.logic_and(b > 0, b < 1))
        at_zero += ca.if_else(steep, ca.sqrt(ca.if_else(steep, a, 1)), 0)
    return ca.if_else(zero, at_zero, ca.if_else(zero, 1, a) ** b)


def _may_be_negative(a: ca.MX) -> bool:
    """CasADi takes the square of a root for its operand, and so forgets the domain."""
    return not is_sum_of_squares(a)


def _erfinv(a: ca.MX) -> ca.MX:
    """Up to 0.7 CasADi's has eight digits, and a step of Newton's method gives the rest."""
    near = a * a < 0.5
    y = ca.erfinv(ca.if_else(near, a, 0))
    better = y - (ca.erf(y) - a) * ca.exp(y * y) * (math.sqrt(math.pi) / 2)
    return ca.if_else(near, better, ca.erfinv(a))


def _function(name: str, code: int, **fields: Any) -> Operation:
    """A function that NumPy, Pyomo and LaTeX all have, unless the fields say otherwise."""
    spelled = f"arc{name[1:]}" if name.startswith("a") else name
    usual: dict[str, Any] = {"numpy": spelled, "pyomo": name, "latex": f"\\{spelled}"}
    return Operation(name, codes=(code,), **usual | fields)


def _itself(node: Any) -> Any:
    return node


def _test(name: str, arity: int, code: int, **fields: Any) -> Operation:
    return Operation(
        name, arity, codes=(code,), boolean=True, hides_nan=True, step=_itself, **fields
    )


def _comparison(name: str, sign: str, code: int, **fields: Any) -> Operation:
    holds = getattr(operator, name)
    usual = {"pyomo": lambda m, a, b: m.if_else(holds(a, b), 1, 0), "described": "a comparison"}
    usual |= {"ball": balls.comparison(holds), "kink": ranges.overlap, "kink_name": "condition"}
    return _test(name, 2, code, relation=sign, **usual | fields)


def _remainder(name: str, code: int, nearest: bool, **fields: Any) -> Operation:
    fields["interval"] = partial(ranges.remainder, nearest=nearest)
    fields["kink"] = partial(ranges.wraps, nearest=nearest)
    fields["ball"] = partial(balls.remainder, nearest=nearest)
    fields |= {"fails": lambda a, b: has_zero(b), "kink_name": "rounding"}
    return Operation(
        name,
        2,
        codes=(code,),
        step=lambda node: ca.floor(node.dep(0) / node.dep(1) + nearest / 2),
        **fields,
    )


def _extreme(name: str, code: int, sign: int) -> Operation:
    """Pyomo's writers have no max or min, and global solvers take abs but no if-then-else."""
    shape, function = (growth, np.maximum) if sign > 0 else (arch, np.minimum)
    return Operation(
        f"f{name}", 2, f"f{name} {function.__name__}", codes=(code,), latex=f"\\{name}",
        extreme=sign, hides_nan=True, kink=ranges.overlap, kink_name=name,
        interval=ranges.rising(function, lambda a: a), ball=balls.extreme(sign),
        shape=shape, second=shape, jointly="convex" if sign > 0 else "concave",
        formula=lambda m, a, b: (a + b + sign * m.fabs(a - b)) / 2, pyomo=True, scip=True,
        repeats=True,
    )  # fmt: skip


# fmt: off
define(
    # Arithmetic. On a tape, the first four become weighted sums.
    Operation("add", 2, "add", codes=(ca.OP_ADD,), weights=(1, 1), nl=(0,)),
    Operation("sub", 2, "subtract", codes=(ca.OP_SUB,), weights=(1, -1), nl=(1,)),
    Operation("neg", 1, "negative", codes=(ca.OP_NEG,), weights=(-1,), nl=(16,)),
    Operation("twice", codes=(ca.OP_TWICE,), weights=(2,)),
    Operation("mul", 2, "multiply", codes=(ca.OP_MUL,), exponents=(1, 1), nl=(2,),
        interval=ranges.times, ball=balls.product, slopes=lambda a, b: (b[0], a[0]),
        shape=shapes.factor, second=shapes.swapped(shapes.factor),
        formula=lambda m, a, b: a * b, pyomo=True, scip=True),
    Operation("div", 2, "divide", "a division", codes=(ca.OP_DIV,), exponents=(1, -1), nl=(3,),
        fails=lambda a, b: has_zero(b), pole=lambda a, b: b,
        interval=ranges.quotient, ball=balls.quotient, slopes=lambda a, b: (1 / b[0], np.nan),
        shape=shapes.factor, second=lambda a, b: shapes.scaled(shapes.power_of(-1)(b, b), a),
        formula=lambda m, a, b: a / b, pyomo=True, scip=lambda m, a, b: a * b**-1),
    Operation("inv", 1, "reciprocal", "a division", codes=(ca.OP_INV,), exponents=(-1,),
        fails=lambda a, _: has_zero(a), pole=lambda a, _: a,
        interval=ranges.inverse, shape=shapes.power_of(-1),
        ball=smooth(lambda u: 1 / u, lambda u, f: -f * f, lambda u, f, d: -2 * f * d),
        pyomo=lambda m, a: 1 / a, scip=lambda m, a: a**-1),
    Operation("sq", 1, "square", codes=(ca.OP_SQ,), exponents=(2,),
        interval=turning(np.square), shape=bowl, formula=lambda m, a: a**2, pyomo=True, scip=True,
        ball=smooth(lambda u: u * u, lambda u, f: 2 * u, lambda u, f, d: exactly(2, u))),
    _function("sqrt", ca.OP_SQRT, described="a square root or a norm", latex=r"\sqrt{#}", nl=(39,),
        exponents=(0.5,), domain=_POSITIVE, edge="steep", interval=monotone(np.sqrt), shape=arch,
        ball=smooth(lambda u: u.sqrt(), lambda u, f: 0.5 / f, lambda u, f, d: -2 * d * d * d),
        body=ca.sqrt, needs_body=_may_be_negative, scip=lambda m, a: a**0.5),
    Operation("pow", 2, "power float_power", "a power", codes=(ca.OP_POW, ca.OP_CONSTPOW), nl=(5,),
        body=_power, needs_body=_has_bad_slopes, exponents=(LAST, 0),
        fails=lambda a, b: (a[0] < 0) & ~is_whole(b) | has_zero(a) & (b[0] < 0),
        pole=lambda a, b: np.where(b < 0, a, np.inf), kink=lambda a, b: (a[0] <= 0) & ~is_whole(b),
        interval=ranges.power, ball=balls.power, shape=shapes.power, second=shapes.exponential,
        shape_of_log=lambda a, b: shapes.exponential(a, b)._replace(concave=a[0] > 0),
        slopes=lambda a, b: (np.where((b[0] == 1) & (b[1] == 1), 1, np.nan), np.nan),
        formula=lambda m, a, b: a**b, pyomo=True,
        scip=lambda m, a, b: a**b if isinstance(b, float) else m.exp(b * m.log(a))),
    Operation("hypot", 2, "hypot", codes=(ca.OP_HYPOT,),
        kink=lambda a, b: has_zero(a) & has_zero(b), kink_name="2-norm",
        interval=ranges.rising(np.hypot, ranges.magnitude), ball=balls.length,
        shape=bowl, second=shapes.swapped(bowl), jointly="convex",
        pyomo=lambda m, a, b: m.sqrt(a**2 + b**2), scip=lambda m, a, b: (a**2 + b**2) ** 0.5),

    # Exponentials and logarithms
    _function("exp", ca.OP_EXP, nl=(44,), scip="exp",
        interval=monotone(np.exp), shape=growth, shape_of_log=line,
        ball=smooth(lambda u: u.exp(), lambda u, f: f, lambda u, f, d: f)),
    Operation("expm1", 1, "expm1", codes=(ca.OP_EXPM1,), interval=monotone(np.expm1), shape=growth,
        ball=smooth(lambda u: u.expm1(), lambda u, f: u.exp(), lambda u, f, d: d),
        formula=lambda m, a: m.exp(a) - 1, pyomo=True, scip=True),
    _function("log", ca.OP_LOG, nl=(43,), scip="log", logarithm=True, domain=_POSITIVE, edge="pole",
        interval=monotone(np.log), shape=arch, shape_in_log=line,
        ball=smooth(lambda u: u.log(), lambda u, f: 1 / u, lambda u, f, d: -d * d)),
    Operation("log1p", 1, "log1p", codes=(ca.OP_LOG1P,), domain=(-1, math.inf), edge="pole",
        interval=monotone(np.log1p), shape=arch, shape_in_log=growth,
        ball=smooth(lambda u: u.log1p(), lambda u, f: 1 / (1 + u), lambda u, f, d: -d * d),
        formula=lambda m, a: m.log(1 + a), pyomo=True, scip=True),

    # Circular and hyperbolic functions
    _function("sin", ca.OP_SIN, nl=(41,), scip="sin",
        interval=ranges.wave(np.sin, np.pi / 2), shape=shapes.wave(np.sin, np.cos),
        ball=smooth(lambda u: u.sin(), lambda u, f: u.cos(), lambda u, f, d: -f)),
    _function("cos", ca.OP_COS, nl=(46,), scip="cos",
        interval=ranges.wave(np.cos, 0), shape=shapes.wave(np.cos, lambda u: -np.sin(u)),
        ball=smooth(lambda u: u.cos(), lambda u, f: -u.sin(), lambda u, f, d: -f)),
    _function("tan", ca.OP_TAN, nl=(38,), scip=lambda m, a: m.sin(a) / m.cos(a), repeats=True,
        pole=lambda a, _: np.cos(a), interval=ranges.tangent, shape=shapes.steepening(np.pi / 2),
        ball=smooth(lambda u: u.tan(), lambda u, f: 1 + f * f, lambda u, f, d: 2 * f * d)),
    _function("asin", ca.OP_ASIN, nl=(51,), implicit=lambda m, y, a: [m.sin(y) - a == 0],
        domain=_UNIT, edge="steep", interval=monotone(np.arcsin), shape=shapes.steepening(1),
        ball=smooth(lambda u: u.asin(), lambda u, f: (1 - u * u).rsqrt(), balls.cubic(1))),
    _function("acos", ca.OP_ACOS, nl=(53,), implicit=lambda m, y, a: [m.cos(y) - a == 0],
        domain=_UNIT, edge="steep", interval=monotone(np.arccos),
        shape=shapes.negated(shapes.steepening(1)),
        ball=smooth(lambda u: u.acos(), lambda u, f: -(1 - u * u).rsqrt(), balls.cubic(1))),
    _function("atan", ca.OP_ATAN, nl=(49,), implicit=lambda m, y, a: [m.sin(y) - a * m.cos(y) == 0],
        interval=monotone(np.arctan), shape=sigmoid, ball=smooth(
            lambda u: u.atan(), lambda u, f: 1 / (1 + u * u), lambda u, f, d: -2 * u * d * d)),
    Operation("atan2", 2, "arctan2", codes=(ca.OP_ATAN2,), nl=(48,),
        kink=ranges.on_cut, interval=ranges.angle, ball=balls.angle,
        step=lambda node: ca.sign(node.dep(0))),
    _function("sinh", ca.OP_SINH, nl=(40,), scip=lambda m, a: (m.exp(a) - m.exp(-a)) / 2,
        interval=monotone(np.sinh), shape=shapes.steepening(math.inf), repeats=True,
        ball=smooth(lambda u: u.sinh(), lambda u, f: u.cosh(), lambda u, f, d: f)),
    _function("cosh", ca.OP_COSH, nl=(45,), scip=lambda m, a: (m.exp(a) + m.exp(-a)) / 2,
        interval=turning(np.cosh), shape=bowl, shape_of_log=bowl, repeats=True,
        ball=smooth(lambda u: u.cosh(), lambda u, f: u.sinh(), lambda u, f, d: f)),
    _function("tanh", ca.OP_TANH, nl=(37,), interval=monotone(np.tanh), shape=sigmoid,
        ball=smooth(lambda u: u.tanh(), lambda u, f: u.sech() * u.sech(),
            lambda u, f, d: -2 * f * d),
        # Unlike its usual formulas, this cannot overflow. The last two give y the sign of a.
        implicit=lambda m, y, a: [abs(y) - 2 / (1 + m.exp(-2 * abs(a))) == -1,
            2 * y - a - abs(a) <= 0, 2 * y - a + abs(a) >= 0]),
    _function("asinh", ca.OP_ASINH, latex="", nl=(50,), interval=monotone(np.arcsinh),
        shape=sigmoid, implicit=lambda m, y, a: [(m.exp(y) - m.exp(-y)) / 2 - a == 0],
        ball=smooth(lambda u: u.asinh(), lambda u, f: (1 + u * u).rsqrt(), balls.cubic(-1))),
    _function("acosh", ca.OP_ACOSH, latex="", nl=(52,), domain=(1, math.inf), edge="steep",
        interval=monotone(np.arccosh), shape=arch,
        ball=smooth(lambda u: u.acosh(), lambda u, f: (u * u - 1).rsqrt(), balls.cubic(-1)),
        scip=lambda m, a: m.log(a + (a**2 - 1) ** 0.5), repeats=True),
    _function("atanh", ca.OP_ATANH, latex="", nl=(47,), domain=_UNIT, edge="pole",
        interval=monotone(np.arctanh), shape=shapes.steepening(1), ball=smooth(
            lambda u: u.atanh(), lambda u, f: 1 / (1 - u * u), lambda u, f, d: 2 * u * d * d),
        scip=lambda m, a: (m.log(1 + a) - m.log(1 - a)) / 2, repeats=True),
    Operation("erf", 1, "erf", codes=(ca.OP_ERF,), interval=monotone(erf), shape=sigmoid,
        ball=smooth(lambda u: u.erf(), lambda u, f: 2 * (-u * u).exp() / u.const_sqrt_pi(),
            lambda u, f, d: -2 * u * d)),
    Operation("erfinv", 1, "erfinv", codes=(ca.OP_ERFINV,), body=_erfinv, domain=_UNIT, edge="pole",
        interval=monotone(erfinv), shape=shapes.steepening(1),
        ball=smooth(lambda u: u.erfinv(), lambda u, f: (f * f).exp() * u.const_sqrt_pi() / 2,
            lambda u, f, d: 2 * f * d * d)),

    # Kinks and jumps
    _extreme("max", ca.OP_FMAX, 1),
    _extreme("min", ca.OP_FMIN, -1),
    Operation("fabs", 1, "fabs absolute", codes=(ca.OP_FABS,), latex=r"\left| # \right|", nl=(15,),
        extreme=1, kink=lambda a, _: has_zero(a), kink_name="abs", pyomo="fabs", scip="fabs",
        interval=turning(np.abs), shape=shapes.vee,
        ball=lambda a, b, i, j: balls.absolute(a, 1, i)),
    Operation("sign", 1, "sign", codes=(ca.OP_SIGN,), kink=lambda a, _: has_zero(a),
        kink_name="sign", step=_itself, interval=monotone(np.sign),
        ball=lambda a, b, i, j: Jet(exactly(order(a, None, i), a)),
        pyomo=lambda m, a: m.if_else(a > 0, 1, 0) - m.if_else(a < 0, 1, 0), repeats=True),
    Operation("copysign", 2, "copysign", codes=(ca.OP_COPYSIGN,), hides_nan=True,
        kink=lambda a, b: has_zero(a) | has_zero(b), kink_name="sign", interval=ranges.copied_sign,
        ball=lambda a, b, i, j: balls.absolute(a, order(b, None, True), i),
        step=lambda node: ca.sign(node.dep(1))),
    _function("floor", ca.OP_FLOOR, latex=r"\left\lfloor # \right\rfloor", nl=(13,),
        kink=lambda a, _: ranges.meets(a, 0, 1), kink_name="rounding", interval=monotone(np.floor),
        ball=lambda a, b, i, j: Jet(balls.floor(a, i)), step=_itself),
    _function("ceil", ca.OP_CEIL, latex=r"\left\lceil # \right\rceil", nl=(14,),
        kink=lambda a, _: ranges.meets(a, 0, 1), kink_name="rounding", interval=monotone(np.ceil),
        ball=lambda a, b, i, j: Jet(-balls.floor(-a, i)), step=_itself),
    _remainder("fmod", ca.OP_FMOD, nearest=False, numpy="fmod", nl=(4,)),
    _remainder("remainder", ca.OP_REMAINDER, nearest=True),

    # Conditions
    _comparison("lt", "<", ca.OP_LT, numpy="less", nl=(22, 68),
        interval=lambda a, b: (a[1] < b[0], a[0] < b[1])),
    _comparison("le", "<=", ca.OP_LE, numpy="less_equal", nl=(23, 62),
        interval=lambda a, b: (a[1] <= b[0], a[0] <= b[1])),
    _comparison("eq", "==", ca.OP_EQ, numpy="equal", nl=(24, 66), interval=ranges.equal),
    _comparison("ne", "!=", ca.OP_NE, numpy="not_equal", nl=(30, 69),
        interval=lambda a, b: ranges.negation(ranges.equal(a, b)),
        pyomo=lambda m, a, b: m.if_else(a == b, 0, 1)),
    _test("logic_not", 1, ca.OP_NOT, numpy="logical_not", described="a condition", nl=(34,),
        kink=lambda a, _: switches(a), interval=lambda a, _: ranges.negation(truth(a)),
        ball=balls.logic(lambda a, _: not a), pyomo=lambda m, a: m.if_else(a == 0, 1, 0)),
    _test("logic_and", 2, ca.OP_AND, numpy="logical_and", described="a condition", nl=(21,),
        kink=lambda a, b: switches(a) | switches(b), interval=ranges.rising(np.logical_and, truth),
        ball=balls.logic(operator.and_),
        pyomo=lambda m, a, b: m.if_else(abs(a) > 0, 1, 0) * m.if_else(abs(b) > 0, 1, 0)),
    _test("logic_or", 2, ca.OP_OR, numpy="logical_or", described="a condition", nl=(20,),
        kink=lambda a, b: switches(a) | switches(b), interval=ranges.rising(np.logical_or, truth),
        ball=balls.logic(operator.or_), pyomo=lambda m, a, b: m.if_else(abs(a) + abs(b) > 0, 1, 0)),
    Operation("if_else_zero", 2, described="a condition", codes=(ca.OP_IF_ELSE_ZERO,), selects=True,
        hides_nan=True, kink=lambda a, _: switches(a), ball=balls.choice,
        interval=lambda a, b: ranges.times(truth(a), b), slopes=lambda a, b: (np.nan, a[0] != 0),
        second=lambda a, b: shapes.Shape(True, True, True, ~truth(a)[1]),
        pyomo=lambda m, a, b: m.if_else(a == 0, 0, b)),
)
# fmt: on
