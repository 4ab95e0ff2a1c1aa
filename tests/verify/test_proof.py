"""The parts of a proof, against CasADi's floating point, sampled values and exact fractions."""

import math
from fractions import Fraction

import casadi as ca
import numpy as np
import pytest
from flint import arb

import wellposed as wp
from tests.expression_cases import CONVEX, CONVEX_IF_POSITIVE, NOT_CONVEX, random_source, read
from wellposed.expressions import record
from wellposed.expressions.operations.ball_forms import enclosure
from wellposed.verify.proof import balls
from wellposed.verify.proof.convexity import RigorousCurvature
from wellposed.verify.proof.failure import Cause, NoProof
from wellposed.verify.proof.inertia import Congruence
from wellposed.verify.proof.sweep import Program, Sweep

INF = np.inf


@pytest.fixture(autouse=True)
def precise():
    with balls.precise():
        yield


def program(source, p=2.0, kind=ca.MX):
    return Program(read(source, kind)[0].tape, np.array([p]))


def test_enclosures_round_outwards():
    for top, bottom in [(1, 3), (-2, 3), (1, 10**330), (-1, 10**400), (1, 2), (0, 1)]:
        lower, upper = enclosure(arb(top) / bottom)
        assert lower <= Fraction(top, bottom) <= upper <= math.nextafter(lower, INF)
    assert enclosure(arb(10) ** 400) == (np.finfo(float).max, INF)
    assert enclosure(balls.NAN) == (-INF, INF)


def check_derivatives(seed):
    rng = np.random.default_rng(seed)
    source, x, p = random_source(rng, 3), rng.uniform(-1, 2, 3), rng.choice([-1.5, 2])
    found, function = read(source, ca.SX if seed % 3 == 0 else ca.MX)
    compiled = Program(found.tape, np.array([p]))

    def at(point, radius=0.0):
        return Sweep(compiled, [arb(value, radius) for value in point], [True] * 3)

    try:
        sweep, wide = at(x), at(x, 1e-9)
    except NoProof:
        return False
    values = list(map(float, sweep.rows))
    if not np.abs(values).max() < 1e6:
        return False
    np.testing.assert_allclose(values, function(x, p).nonzeros(), 1e-6, 1e-9, err_msg=source)
    # By the mean value theorem, difference quotients lie within the derivatives over the box.
    y, step = {0: arb(0.5)}, arb(2) ** -40
    matrix, slopes = wide.kkt_matrix(y, range(3)), wide.gradient({})
    for k in range(3):
        there = at([arb(value) + step * (k == j) for j, value in enumerate(x)])
        assert slopes[k].overlaps((there.objective - sweep.objective) / step), source
        changes = zip(
            [*there.gradient(y), there.rows[0]], [*sweep.gradient(y), sweep.rows[0]], strict=True
        )
        for j, (after, before) in enumerate(changes):
            assert matrix[j, k].overlaps((after - before) / step), source
    return True


def test_derivatives_of_random_expressions_enclose_their_difference_quotients():
    assert sum(map(check_derivatives, range(200))) > 100


def test_long_gradients_are_multiplied_as_matrices():
    rng, x = np.random.default_rng(0), ca.MX.sym("x", 12)
    A, B = rng.normal(size=(2, 200, 12))
    tape = record.record(
        ca.Function("f", [x], [ca.dot(ca.exp(A @ x), B @ x + 1) + ca.sumsqr(A @ x)])
    )
    matrix = Sweep(Program(tape, np.zeros(0)), [arb(0)] * 12, [True] * 12).kkt_matrix({}, range(12))
    found = [[float(matrix[i, j]) for j in range(12)] for i in range(12)]
    np.testing.assert_allclose(found, 3 * A.T @ A + A.T @ B + B.T @ A)


@pytest.mark.parametrize(
    "cause, sources",
    [
        (
            Cause.KINK,
            ["fabs(x)", "fmax(x, 0)", "sign(x)", "floor(x)", "ceil(y)", "x < 0", "y == 1"],
        ),
        (Cause.KINK, ["if_else(x, y, z)", "atan2(x, -1)", "copysign(y, x)", "hypot(x, y - 1)"]),
        (Cause.KINK, ["fmod(y, 0.5)", "remainder(y, 2)", "floor(10 * p)", "logic_and(x, y)"]),
        (Cause.EDGE, ["sqrt(x)", "x**2.5", "log(x)", "1 / x", "asin(y)", "acosh(y)", "x**y"]),
        (
            Cause.EDGE,
            ["fmax(log(x - 1), 0)", "y * inf", "(x - 1)**y", "fmod(y, x)", "norm_2(x * v)"],
        ),
        (Cause.OPAQUE, ["table(y)", "solve(MX(A), v)", "det(diag(v) + A)"]),
        (None, ["x**4", "if_else(y > 0, y, log(-y))", "sqrt(fmax(y - 5, 0))", "fabs(p - 0.3) * x"]),
        (None, ["fmod(x, 2)", "if_else(p >= 0.3, x, y)", "(x - 1)**(p > 0)", "atan2(x, y)"]),
    ],
)
def test_what_is_not_smooth_is_refused_even_at_a_single_point(cause, sources):
    def refusal(source):
        try:
            Sweep(program(source, 0.3), [arb(0), arb(1), arb(2)], [True] * 3)
        except NoProof as failure:
            return failure.cause

    assert {source: refusal(source) for source in sources} == dict.fromkeys(sources, cause)


@pytest.mark.parametrize("seed", range(6))
def test_inertia_far_below_rounding_error(seed):
    rng = np.random.default_rng(seed)
    signs, Q = rng.choice([-1, 1], 6), rng.normal(size=(6, 6)) * 10 ** rng.uniform(-8, 8, 6)
    weights = signs * np.logspace(0, -24, 6)

    def matrix(weights):
        terms = list(zip(weights, Q, strict=True))
        return {
            (i, j): sum(arb(w) * q[i] * q[j] for w, q in terms) for i in range(6) for j in range(6)
        }

    basis = Congruence(matrix(weights), 6)
    assert basis.holds_for(matrix(weights)) and sorted(basis.signs) == sorted(signs)
    for last in (0, -weights[-1], arb(weights[-1], abs(weights[-1]))):
        assert not basis.holds_for(matrix([*weights[:-1], last]))


def is_convex(source, lower=-INF, upper=INF, kind=ca.MX):
    compiled = program(source, kind=kind)
    return RigorousCurvature(compiled, np.full(3, lower), np.full(3, upper)).convex[
        compiled.outputs[0]
    ]


def test_rules_of_convexity():
    assert [source for source in CONVEX if not is_convex(source)] == []
    assert [source for source in CONVEX_IF_POSITIVE if not is_convex(source, 0.0)] == []
    assert [source for source in CONVEX_IF_POSITIVE + NOT_CONVEX if is_convex(source)] == []
    assert is_convex("-sin(x) + x**3", 0.5, 2.5, ca.SX)
    assert is_convex("(x**2 + 4 * x * y + 4 * y**2) / 3")
    # Each of these is convex up to rounding error.
    assert not is_convex("x**2 + 0.2 * x * y + 0.01 * y**2")
    assert not is_convex("(x + 0.1 + 0.2 - 0.30000000000000004)**3", 0.0)
    assert not is_convex("(x + 0.3) * log(x + 0.1 + 0.2)")


def check_convexity(seed):
    rng = np.random.default_rng(seed)
    source, p = random_source(rng, 4), rng.choice([-1.5, 2])
    found, function = read(source, ca.SX if seed % 3 == 0 else ca.MX)
    lower = rng.choice([-3, -1, 0, 0.2, 1], 3)
    upper = lower + rng.choice([0.3, 1, 4], 3)
    ends = rng.uniform(lower, upper, (2, 60, 3))
    values = (function(points.T, p).full() for points in (*ends, ends.mean(axis=0)))
    shown, rows = (
        RigorousCurvature(Program(found.tape, np.array([p])), lower, upper),
        found.tape.outputs[1:],
    )
    with np.errstate(all="ignore"):
        for row, a, b, middle in zip(rows, *values, strict=True):
            slack, (low, high) = 1e-9 * (1 + np.abs(a) + np.abs(b)), shown.linear.ranges.of(row)
            assert not ((a < low - slack) | (a > high + slack)).any(), source
            for way in [1] * int(shown.convex[row]) + [-1] * int(shown.concave[row]):
                assert (way * ((a + b) / 2 - middle) >= -slack)[np.isfinite(a + b)].all(), source
    return (shown.convex[rows] != shown.concave[rows]).any()


def test_convexity_of_random_expressions_holds_at_sampled_points():
    assert sum(map(check_convexity, range(300))) > 40


def test_inertia_block_by_block_is_that_of_the_whole_and_misses_no_entry_between_blocks():
    rng, K = np.random.default_rng(0), np.zeros((60, 60))
    for rows in np.split(rng.permutation(60), [1, 2, 5, 25, 27, 40]):
        half = rng.normal(size=(len(rows),) * 2)
        K[np.ix_(rows, rows)] = half + half.T
    matrix = {(i, j): arb(K[i, j]) for i, j in np.argwhere(K).tolist()}
    basis, right = Congruence(matrix, 60), rng.normal(size=60)
    assert basis.holds_for(matrix)
    assert basis.signs.count(-1) == (np.linalg.eigvalsh(K) < 0).sum()
    solution = basis.times(basis.whitened(list(map(arb, right))))
    assert K @ np.array(list(map(float, solution))) == pytest.approx(right)
    for i, j in np.argwhere(K == 0)[::97].tolist():
        assert not basis.holds_for(matrix | {(i, j): arb(1e3), (j, i): arb(1e3)})


def test_a_coupling_that_vanishes_at_the_optimum_still_ties_its_variables():
    m = wp.Model()
    x, z = m.continuous("x", 40), m.continuous("z", start=1)
    m.minimize((x**2).sum() + (np.arange(1, 41) @ x) ** 4 + np.exp(z) - 3 * z)
    assert wp.certify(m.solve()).proved
