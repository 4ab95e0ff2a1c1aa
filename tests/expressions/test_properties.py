"""Degrees, ranges, kinks and convexity, against known cases and against sampled values."""

import casadi as ca
import numpy as np
import pytest
import scipy.sparse as sp

from wellposed.expressions.intervals import ranges
from wellposed.expressions.properties import Properties

INF = np.inf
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


def box(lower=-INF, upper=INF, p=2.0):
    return np.array([p]), np.broadcast_to(lower, 3) * 1.0, np.broadcast_to(upper, 3) * 1.0


@pytest.mark.parametrize(
    "degree, sources",
    [
        (0, ["fabs(p)", "table(p)"]),
        (1, ["A @ v / p", "shift(v)", "cumsum(v)", "solve(MX(A), v)", "if_else(p > 0, x, y)"]),
        (2, ["bilin(S, v, v)", "square.map(2)(horzcat(v, v))", "kron(v, v)", "sin(p) * x * y"]),
        (8, ["square.mapaccum(3)(v)"]),
        (INF, ["fmax(x, 1 - x)", "fabs(x)", "hinge(v)", "if_else(x > 0, x, y)", "x**p", "x / y"]),
        (INF, ["table(x)", "norm_1(v)", "floor(x)", "x**-2", "x**1.5", "solve(diag(v), v)"]),
    ],
)
def test_degrees(degree, sources):
    assert {source: read(source)[0].degrees[0] for source in sources} == dict.fromkeys(
        sources, degree
    )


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
    *[f"1e{k} * (x + y)**2 - 1e-2 * (x - y)**2" for k in (0, 12, 14, 16, 30)],
    "bilin(1e12 * DM.ones(2, 2) - 1e-2 * DM([[1, -1], [-1, 1]]), v[:2], v[:2])",
    *["1e20 * x**2 - 1e-20 * y**2", "x * y", "-p * x**2", "(x**2 - 1)**2", "(x**2 - 1)**1.5"],
    *["sqrt(x**2 - 1)", "fmax(-log(x), 0)", "x * log(y)", "x * log(x + 1e-9 * y)", "table(x)"],
    *["log(exp(x) - 1)", "log(1 + x**2)", "-log(x**2)", "-log(x * y)", "sqrt(fabs(x))"],
    *["1e-200 * x * y + x**2", "sqrt(x**2 + 2 * x)", "x**2 + y**2 + 2.000001 * x * y"],
]


def test_rules_of_convexity():
    def convex(source, *bounds):
        kinds = [ca.MX] if "table" in source or "logsumexp" in source else [ca.MX, ca.SX]
        return [read(source, kind)[0].convexity(*box(*bounds)).objective for kind in kinds]

    assert [source for source in CONVEX if not all(convex(source))] == []
    assert [source for source in CONVEX_IF_POSITIVE if not all(convex(source, 0))] == []
    assert [source for source in CONVEX_IF_POSITIVE + NOT_CONVEX if any(convex(source))] == []
    assert not any(convex("1e30 - x**2", -1, 1))


def test_convexity_follows_the_parameters_and_is_by_row():
    found = read("vertcat(x - y, p * x**2, x * y, x * (y - x) - y**2)")[0]
    for p in (1, -1):
        proved = found.convexity(*box(p=p))
        assert proved.convex.tolist() == [True, p > 0, False, False]
        assert proved.concave.tolist() == [True, p < 0, False, True]


@pytest.mark.parametrize("size", [5, 60, 300])
def test_singular_matrices_are_convex_in_any_units_and_barely_indefinite_ones_are_not(size):
    rng = np.random.default_rng(size)
    x, units = ca.MX.sym("x", size), 10 ** rng.uniform(-6, 6, size)
    band = sp.diags_array(rng.normal(size=(3, size - 2)), offsets=[0, 1, 2], shape=(size - 2, size))
    for B in (rng.normal(size=(size // 2, size)), band.toarray(), np.diff(np.eye(size), axis=0)):
        for dent, expected in [(0, True), (1e-11, False)]:
            P = B.T @ B
            P = ca.sparsify(ca.DM((P - dent * np.diag(np.diag(P))) * np.outer(units, units)))
            found = Properties(x, ca.MX(0, 1), ca.bilin(P, x, x), ca.MX(0, 1))
            free = np.full(size, INF)
            assert found.convexity(np.zeros(0), -free, free).objective == expected


def test_floor_support_and_kinks():
    assert read("(x - y)**4 + (y**2 - 1)**2 + p")[0].objective_floor(*box()) == 2
    assert read("x**3")[0].objective_floor(*box()) == -INF
    assert read("logsumexp(v)")[0].objective_floor(*box(800)) < 802
    assert read("hinge(v)[0] + z")[0].column_support.tolist() == [True, False, True]
    for source in ["x**4 * fabs(p)", "if_else(p > 0, x, y)", "vertcat(fabs(x), y)[1]"]:
        assert not read(source)[0].has_kinks
    for source in ["hinge(v)", "norm_2(v)", "atan2(x, -1)", "if_else(x > 0, y, z)", "floor(x)"]:
        found = read(source)[0]
        assert found.has_kinks and found.kinked(*box(-0.1, 0.1))[0]
        assert not found.kinked(*box(0.2, 0.4))[0]
    assert read("vertcat(table(x), y)")[0].kinked(*box(-0.1, 0.1))[1].tolist() == [True, False]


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


def check_against_samples(seed):
    rng = np.random.default_rng(seed)
    source = random_source(rng, 4)
    found, function = read(source, ca.SX if seed % 3 == 0 else ca.MX)
    lower = rng.choice([-3, -1, 0, 0.2, 1], 3)
    p, lower, upper = box(lower, lower + rng.choice([0.3, 1, 4], 3), rng.choice([-1.5, 2]))
    ends = rng.uniform(lower, upper, (2, 60, 3))
    a, b, middle = (function(points.T, p).full() for points in (*ends, ends.mean(axis=0)))
    bounds = ranges(found.tape, np.append(lower, p), np.append(upper, p))
    low, high = (side[:, None] for side in bounds.of(found.tape.outputs[1:]))
    proved = found.convexity(p, lower, upper)
    with np.errstate(all="ignore"):
        slack = 1e-9 * (1 + np.abs(a) + np.abs(b))
        assert not ((a < low - slack) | (a > high + slack)).any(), source
        gap, defined = (a + b) / 2 - middle, np.isfinite(a + b)
        assert (gap >= -slack)[defined & proved.convex[:, None]].all(), source
        assert (gap <= slack)[defined & proved.concave[:, None]].all(), source
        assert (np.abs(gap) <= slack)[defined & (found.degrees[1] <= 1)[:, None]].all(), source
    point = np.append(ends[0, 0], p)
    at_point = ranges(found.tape, point, point)
    sure = ~at_point.partial[found.tape.outputs[1:]] & (np.abs(a[:, 0]) < 1e6)
    if not any(jump in source for jump in ("copysign", "atan2")):  # They read the sign of a zero.
        for side in at_point.of(found.tape.outputs[1:]):
            np.testing.assert_allclose(side[sure], a[sure, 0], 1e-6, 1e-7, err_msg=source)
    return (proved.convex ^ proved.concave).any()


def test_claims_about_random_expressions_hold_at_sampled_points():
    assert sum(map(check_against_samples, range(400))) > 80


def test_a_long_loop_is_neither_deep_nor_recursive():
    x = ca.SX.sym("x", 5000)
    total = sum(entry**2 for entry in ca.vertsplit(x))
    found = Properties(x, ca.SX(0, 1), total, ca.SX(0, 1))
    assert found.degrees[0] == 2 and len(found.tape.stages) == 2
