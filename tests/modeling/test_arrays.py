import math
import pickle
import subprocess
import sys

import casadi as ca
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import wellposed as wp
from wellposed.expressions.properties import Properties


def nearest(m, x, target):
    m.minimize(((x - target) ** 2).sum())
    return m.solve("highs")


def test_a_vector_broadcasts_along_the_last_axis_of_a_square_matrix():
    m = wp.Model()
    X = m.continuous("X", (3, 3))
    m.constraint("cap", np.array([1.0, 2, 3]) >= X)
    s = nearest(m, X, 5)
    np.testing.assert_allclose(s["X"], [[1, 2, 3]] * 3, atol=1e-6)
    np.testing.assert_allclose(s.dual("cap"), [[8, 6, 4]] * 3, atol=1e-6)


def test_three_axes_keep_numpys_order_from_bounds_to_duals():
    floor, target = np.random.default_rng(0).normal(size=(2, 2, 3, 4))
    m = wp.Model()
    X = m.continuous("X", (2, 3, 4), lower=floor)
    m.constraint("cap", X.transpose(2, 0, 1) <= 1 + floor.transpose(2, 0, 1))
    s = nearest(m, X, m.data("T", target))
    np.testing.assert_allclose(s["X"], np.clip(target, floor, floor + 1), atol=1e-6)
    pushed = 2 * np.maximum(target - floor - 1, 0)
    np.testing.assert_allclose(s.dual("cap"), pushed.transpose(2, 0, 1), atol=1e-6)
    assert "cap[{}, {}, {}]".format(*np.argwhere(s.dual("cap") > 0.1)[0]) in wp.audit(s).active
    assert "X" in m.latex() and "X" in s.kkt().source() and "2 x 3 x 4" in repr(m)


@pytest.mark.parametrize(
    ("comparison", "dual"),
    [
        (lambda x, p, q: x == 1, -2),
        (lambda x, p, q: np.array(1.0) == x, -2),
        (lambda x, p, q: x == p, -2),
        (lambda x, p, q: p == x, 2),
        (lambda x, p, q: x == q, -2),
        (lambda x, p, q: q == x, 2),
        (lambda x, p, q: q <= x, 2),
        (lambda x, p, q: x >= p, 2),
    ],
)
def test_duals_keep_their_convention_whichever_kind_stands_on_the_left(comparison, dual):
    m = wp.Model()
    x = m.continuous("x")
    m.constraint("row", comparison(x, m.data("p", 1), m.parameter("q", value=1)))
    assert nearest(m, x, 0).dual("row") == pytest.approx(dual)


def test_arrays_mix_with_casadis_functions_and_symbols():
    m = wp.Model()
    x, y, X = m.continuous("x", 3), m.variable("y", 3), m.continuous("X", (3, 2))
    a = ca.SX.sym("a", 3)
    double = ca.Function("double", [a], [2 * a])
    m.minimize(ca.sumsqr(x - [1, 2, 3]) + ((y - double(x)) ** 2).T @ np.ones(3) + ca.sumsqr(X - y))
    assert isinstance(y * x, wp.Array) and ca.vertcat(x, 1).shape == (4, 1)
    s = m.solve(start={x: 1, y: 2})
    np.testing.assert_allclose(s["X"], [[2, 2], [4, 4], [6, 6]], atol=1e-6)
    assert s.value(y.T @ x) == pytest.approx(28) and s[x @ y] == pytest.approx(28)
    assert s.value(np.sqrt(np.array([x[0], 2 * x[1]])).sum()) == pytest.approx(3)
    np.testing.assert_allclose(s.value(np.array([x[0], 2 * x[1]]) + x[:2]), [2, 6], atol=1e-6)


def test_a_least_squares_fit_typesets_as_it_was_written():
    m = wp.Model()
    x = m.continuous("x", 3, lower=0)
    A, b = m.data("A", np.ones((5, 3))), m.data("b", np.ones(5))
    m.minimize(((A @ x - b) ** 2).sum())
    m.constraint("smooth", np.diff(x) <= 1)
    assert "sumsqr(A @ x - b)" in repr(m) and "diff(x) <= 1" in repr(m)


def test_logaddexp_has_exact_derivatives_at_a_tie_and_far_out():
    t = wp.Model().continuous("t")
    f = np.logaddexp(0, t).__MX__()
    derivatives = ca.Function("f", [t], [f, *ca.hessian(f, t)[::-1]])
    for at, expected in [(0, [math.log(2), 0.5, 0.25]), (900, [900, 1, 0]), (-900, [0, 0, 0])]:
        assert [float(v) for v in derivatives(at)] == pytest.approx(expected)


def test_a_model_owns_its_data():
    cap, weights, series = np.ones(2), np.array([1.0, 2]), pd.Series([3.0, 4], ["a", "b"])
    m = wp.Model()
    x = m.continuous("x", series.index, upper=cap)
    total, row = x @ weights, x <= m.data("d", series)
    cap[:], weights[:], series[:] = -1, -1, -1
    m.maximize(total)
    m.constraint("row", row)
    s = m.solve("highs")
    s["x"].index.name = "edited"
    assert s.objective == 3 and s["x"].index.name is None


def test_arrays_pickle_with_their_model_in_either_order(tmp_path):
    m = wp.Model()
    x = m.continuous("x", ["a", "b"])
    m.minimize(((x - pd.Series({"b": 2, "a": 1})) ** 2).sum())
    assert m.solve().value(pickle.loads(pickle.dumps(2 * x)))["b"] == pytest.approx(4)
    (tmp_path / "stored").write_bytes(pickle.dumps((x <= 1.5, m, x.sum())))
    code = (
        "import pickle, sys; row, m, total = pickle.load(open(sys.argv[1], 'rb'));"
        "m.constraint('cap', row); print(m.solve('slsqp').value(total))"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "stored"], capture_output=True)
    assert float(done.stdout) == pytest.approx(2.5), done.stderr


def fill(x):
    out = np.zeros(3)
    out += x


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda m, x: np.sort(x), "numpy.sort does not take unknowns. Write"),
        (lambda m, x: x.diff(), r"no 'diff'. Write np.diff"),
        (lambda m, x: x.astype(int), "m.integer"),
        (lambda m, x: x[x > 0], r"write np.where"),
        (lambda m, x: max(x), "np.maximum"),
        (lambda m, x: 0 <= x <= 1, "lower=a, upper=b"),
        (lambda m, x: math.exp(x[0]), "np.exp in place of math.exp"),
        (lambda m, x: fill(x), r"a = a \+ x"),
        (lambda m, x: x.__setitem__(0, 1), r"x.copy\(\)"),
        (lambda m, x: x.sum(initial=1), "without initial="),
        (lambda m, x: (x * np.array([1, np.nan, 2])).sum(), r"data\[1\] is NaN"),
        (lambda m, x: x + np.ones(4), "broadcast"),
        (lambda m, x: x @ np.ones(4), "3 is not 4"),
        (lambda m, x: x * 1j, "real numbers"),
        (lambda m, x: x * sp.csr_matrix(np.eye(3)), "use @"),
        (lambda m, x: np.outer(x, x) + m.variable("y", 3), "either axis"),
        (lambda m, x: m.constraint("c", x < 1), "uses <"),
        (lambda m, x: m.minimize(x), r"shape \(3,\)"),
        (lambda m, x: m.continuous("y", lower=x[0]), "must be numbers"),
        (lambda m, x: m.continuous("y", ("a", "b")), "list of labels"),
    ],
)
def test_what_cannot_work_says_what_to_write(mistake, advice):
    m = wp.Model()
    with pytest.raises((TypeError, ValueError, AttributeError), match=advice):
        mistake(m, m.continuous("x", 3))


MASK = np.array([False, False, True, True])


@pytest.mark.parametrize(
    "select",
    [
        lambda x: x[MASK],
        lambda x: (x + 0.5)[MASK.tolist()] - 0.5,
        lambda x: x[pd.Series(MASK)],
        lambda x: x[MASK, :],
        lambda x: x.T[0, MASK],
        lambda x: x.nz[MASK],
        lambda x: ca.reshape(x, 2, 2)[MASK.reshape(2, 2).T],
    ],
)
def test_a_mask_on_a_casadi_symbol_is_a_mask(select):
    m = wp.Model()
    x = m.variable("x", 4)
    m.minimize(ca.sumsqr(x - 5))
    m.constraint("closed", select(x) == 0)
    np.testing.assert_allclose(m.solve("highs")["x"], [5, 5, 0, 0], atol=1e-6)


def test_a_mask_that_cannot_be_followed_is_refused():
    m = wp.Model()
    x = m.variable("x", 4)
    with pytest.raises(IndexError, match="does not fit"):
        x[MASK[1:]]
    with pytest.raises(TypeError, match="if_else"):
        x[x > 0]


def test_other_casadi_code_keeps_casadis_behaviour():
    wp.Model().variable("x", 4)
    x = ca.MX.sym("x", 4)
    assert x[MASK].shape == (4, 1)
    with pytest.raises(RuntimeError) as caught:
        bool(x[0] <= 1)
    assert type(caught.value) is RuntimeError


@pytest.mark.parametrize(
    "source, convex",
    [
        ("np.logaddexp(0, A @ x).sum()", True),
        ("np.logaddexp(x, x[::-1] ** 2) @ [1, 2] - x[0]", True),
        ("np.logaddexp.reduce(A @ x) + np.logaddexp2(x[0], 1)", True),
        ("-np.logaddexp(0, x).sum()", False),
        ("np.logaddexp(0, -(x**2)).sum()", False),
    ],
)
def test_logaddexp_is_seen_to_be_convex(source, convex):
    x = wp.Model().continuous("x", 2)
    f = eval(source, {"np": np, "x": x, "A": np.arange(6.0).reshape(3, 2)})
    found, free = Properties(x.__MX__(), ca.MX(0, 1), f.__MX__(), ca.MX(0, 1)), np.full(2, np.inf)
    assert found.convexity(np.zeros(0), -free, free).objective == convex


@pytest.mark.parametrize(
    "program",
    [
        "for row in Y: row *= 2",
        "z = Y[1:, ::-1]; z += 1",
        "z = Y.T; Y *= 2; Y = z",
        "z = Y[0]; Y[0, 1] = 9; Y[1, 1] = 8; Y = z",
        "z = Y.ravel(); z *= 3; z = Y.T.ravel(); z *= 5",
        "Y[0][1] = 0; Y[1][1:] += 1; Y.reshape(3, 2)[2] = 7",
        "a, b = np.split(Y, [1], 1); b -= a",
        "z = Y[[0]]; z += 1; z = np.roll(Y, 1); z += 1; z = Y[0, 0]; z += 1",
        "z = np.diagonal(Y); Y[:] = Y[::-1]; Y = z",
        "Y = Y[0]\nfor k, entry in enumerate(Y[:-1]): Y[k + 1] += entry",
    ],
)
def test_views_share_entries_as_numpys_do(program):
    X, values = wp.Model().continuous("X", (2, 3)), np.arange(1.0, 7).reshape(2, 3)
    ours, theirs = ({"np": np, "Y": 2 * start} for start in (X, values))
    for names in (ours, theirs):
        exec(program, names)
    found = ca.Function("f", [X], [ours["Y"]])(values).full()
    np.testing.assert_array_equal(found.reshape(ours["Y"].shape), theirs["Y"])
