"""Degrees, ranges, kinks and convexity, against known cases and against sampled values."""

import casadi as ca
import numpy as np
import pytest
import scipy.sparse as sp

from tests.expression_cases import CONVEX, CONVEX_IF_POSITIVE, NOT_CONVEX, random_source, read
from wellposed.expressions.intervals import ranges
from wellposed.expressions.properties import Properties

INF = np.inf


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
