"""Expressions in x, y, z (together v) and a parameter p, written as text: known and random ones."""

import casadi as ca
import numpy as np

from wellposed.expressions.properties import Properties

_a, _s = ca.MX.sym("a", 3), ca.SX.sym("s", 3)
NAMES = vars(ca) | {
    "np": np,
    "A": ca.DM([[1, -2, 0], [0.5, 1, 3], [-1, 0, 2]]),
    "S": ca.sparsify(ca.DM([[2, -1, 0], [-1, 2, -1], [0, -1, 1]])),
    "hinge": ca.Function("hinge", [_a], [ca.fmax(_a, 0)]),
    "square": ca.Function("square", [_s], [_s**2 + 1]),
    "shift": ca.Function("shift", [_a], [2 * _a - _a[0]]),
    "table": ca.interpolant("table", "linear", [[-9, 0, 9]], [1, 0, 1]),
}


def read(source, kind=ca.MX):
    v, p = ca.MX.sym("v", 3), ca.MX.sym("p")
    e = ca.vec(ca.MX(eval(source, NAMES | {"v": v, "x": v[0], "y": v[1], "z": v[2], "p": p})))
    function = ca.Function("f", [v, p], [ca.densify(e)])
    if kind is ca.SX:
        v, p = ca.SX.sym("v", 3), ca.SX.sym("p")
        e = function.expand()(v, p)
    return Properties(v, p, ca.sum1(e), e), function


CONVEX = [
    *["sumsqr(A @ v - 1)", "x * x", "(x - y)**4", "bilin(S, v, v)", "v.T @ S @ v + exp(x)"],
    *["logsumexp(A @ v)", "log(1 + exp(x - y))", "-log(1 / (1 + exp(x)))", "log1p(exp(x))"],
    *["norm_2(A @ v)", "norm_1(v)", "norm_inf(v)", "mmax(v)", "sqrt(sumsqr(v) + 1)", "hypot(x, y)"],
    *["sqrt(bilin(S, v, v))", "x * log(x)", "(1 - x) * log(1 - x)", "2 * x * (log(x / 3) - 1)"],
    *["-log(x)", "-sqrt(1 - x**2)", "p * x**2", "2**x", "hinge(v)**2", "square(v)**3", "x**p"],
    *["x**2 - 2 * x * y + y**2", "exp(x**2 + x * y + y**2)", "(x + 1) * (x - 3)", "x**1.5"],
    *[
        "1e-30 * x**2 + x * y + 1e30 * y**2",
        "(p - 2) * sin(x) + y**2",
        "if_else(p > 0, x**2, -x**2)",
    ],
]
CONVEX_IF_POSITIVE = [
    *["x**3", "1 / x", "p / (x + y)", "x**-2", "(x - y)**2 / z", "-sqrt(x * y)", "1 / (x * y)"],
    *["x * log(x / y)", "bilin(S, v, v) / z", "-tanh(x)"],
]
NOT_CONVEX = [
    *["(x + y)**2 + z**2 + 4 * (x + y) * z", "(1e-170 * x) * (1e-170 * y)"],
    *[f"1e{k} * (x + y)**2 - 1e-2 * (x - y)**2" for k in (0, 12, 14, 16, 30)],
    "bilin(1e12 * DM.ones(2, 2) - 1e-2 * DM([[1, -1], [-1, 1]]), v[:2], v[:2])",
    *["1e20 * x**2 - 1e-20 * y**2", "x * y", "-p * x**2", "(x**2 - 1)**2", "(x**2 - 1)**1.5"],
    *["sqrt(x**2 - 1)", "fmax(-log(x), 0)", "x * log(y)", "x * log(x + 1e-9 * y)", "table(x)"],
    *["log(exp(x) - 1)", "log(1 + x**2)", "-log(x**2)", "-log(x * y)", "sqrt(fabs(x))"],
    *["1e-200 * x * y + x**2", "sqrt(x**2 + 2 * x)", "x**2 + y**2 + 2.000001 * x * y"],
]


FUNCTIONS = (
    "exp log sqrt fabs sin cos tan tanh cosh sinh atan asin acos asinh acosh atanh erf log1p expm1 "
    "floor sign - sumsqr norm_2 norm_1 norm_inf mmax mmin sum1 cumsum"
)
UNARY = [
    *(f"{name}(#)" for name in FUNCTIONS.split()),
    *(f"(#)**{power}" for power in (2, 3, 4, 0.5, 1.5, 0.3, -1, -2, -3, -0.5)),
    *["1 / (#)", "-2 / (#)", "0.5**(#)", "(#) - 1", "(#) + 1", "p * (#)", "fmod(#, 0.7)"],
    *["A @ (# + 0 * v + v)", "S @ (v - (#))", "square(v - (#))", "hinge(v + (#))", "(#)[::-1]"],
    *["sum2(diag(v) + (#))", "sum1(kron(S, #))[0]", "remainder(#, 0.7)", "(S * (v - (#))).T @ v"],
]
BINARY = [
    *(f"(#) {sign} (#)" for sign in ["+", "+", "-", "*", "*", "/", "**", "<", "=="]),
    *(f"{name}(#, #)" for name in ["fmax", "fmin", "hypot", "atan2", "copysign"]),
    *["if_else(x > 0.5, #, #)", "(#) * log(#)"],
]


def random_source(rng, depth):
    if depth == 0:
        return rng.choice(["x", "y", "v", "x - y", "2 - z"])
    first, *rest = rng.choice(UNARY if rng.random() < 0.65 else BINARY).split("#")
    return first + "".join(f"({random_source(rng, rng.integers(depth))}){tail}" for tail in rest)
