import pickle

import casadi as ca
import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import wellposed as wp

ROUTES = ["cyipopt", "casadi-ipopt"]


def hs071():
    m = wp.Model("hs071")
    x = m.variable("x", 4, lower=1, upper=5, start=[1, 5, 5, 1])
    m.minimize({"product": x[0] * x[3] * (x[0] + x[1] + x[2]), "linear": x[2]})
    m.constraint("product", x[0] * x[1] * x[2] * x[3] >= m.parameter("c", value=25))
    m.constraint("sphere", x.T @ x == 40)
    return m


def test_the_two_routes_to_ipopt_agree_on_hs071(capfd):
    first, second = (hs071().solve(route) for route in ROUTES)
    assert [first.solver, second.solver] == ROUTES
    assert first.status is second.status is wp.Status.CONVERGED
    assert first.objective == pytest.approx(17.0140173, abs=1e-6)
    assert first.iterations == second.iterations
    np.testing.assert_allclose(first["x"], second["x"], atol=1e-9)
    for name in ("product", "sphere", "x"):
        np.testing.assert_allclose(first.dual(name), second.dual(name), atol=1e-8)
    assert capfd.readouterr() == ("", "")


def test_a_solution_reports_by_name():
    m = hs071()
    s, x = m.solve(), m["x"]
    assert s.terms == pytest.approx({"product": s.objective - s["x"][2], "linear": s["x"][2]})
    assert isinstance(s.value(x[0] + x[1]), float) and s.value(2 * x).shape == (4,)
    assert s.parameters == {"c": 25} and s.violations() == {}
    assert len(s.history) == s.iterations + 1
    np.testing.assert_allclose(s.history["x"][-1], s["x"], atol=1e-8)
    assert s.history.objective[-1] == pytest.approx(s.objective)
    assert "x.T @ x == 40" in repr(m) and "CONVERGED" in repr(s) and "0.552" in repr(s)


@pytest.mark.parametrize("sense", ["minimize", "maximize"])
@pytest.mark.parametrize(
    ("comparison", "dual"),
    [
        (lambda x, p: x >= 1, 2),
        (lambda x, p: -x <= -1, 2),
        (lambda x, p: x >= p, 2),
        (lambda x, p: x == 1, -2),
        (lambda x, p: x == p, -2),
        (lambda x, p: p == x, 2),
        (lambda x, p: x == 2 * p - 1, -2),
        (lambda x, p: 2 * x == x + 1, -2),
        (lambda x, p: x <= 1, 0),
    ],
)
def test_duals_have_one_convention(sense, comparison, dual):
    m = wp.Model()
    x = m.variable("x")
    getattr(m, sense)(x**2 if sense == "minimize" else -(x**2))
    m.constraint("row", comparison(x, m.parameter("p", value=1)))
    assert m.solve().dual("row") == pytest.approx(dual, abs=1e-6)


def test_a_two_sided_constraint_has_a_dual_for_each_side():
    m = wp.Model()
    x = m.variable("x", 3)
    m.minimize(ca.sumsqr(x - [-3, 0, 2]))
    m.constraint("band", x, lower=-m.constant("width", [1, 1, 1]), upper=1)
    s = m.solve()
    np.testing.assert_allclose(s.dual("band"), [4, 0, 2], atol=1e-6)
    np.testing.assert_allclose(s.dual("band", side="upper"), [0, 0, 2], atol=1e-6)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 1000))
def test_matrices_keep_numpys_shape_and_order(rows, columns, seed):
    start, floor, cap, target = np.random.default_rng(seed).normal(size=(4, rows, columns))
    cap = floor + 0.5 + cap**2
    m = wp.Model()
    X = m.variable("X", (rows, columns), lower=floor, start=start)
    m.minimize(ca.sumsqr(X - m.parameter("T", (rows, columns))))
    m.constraint("cap", cap >= X)
    s = m.solve("highs", parameters={"T": target})
    np.testing.assert_allclose(s["X"], np.clip(target, floor, cap), atol=1e-6)
    np.testing.assert_allclose(s.dual("X"), 2 * np.maximum(floor - target, 0), atol=1e-6)
    pushed = np.reshape(s.dual("cap"), cap.shape)
    np.testing.assert_allclose(pushed, 2 * np.maximum(target - cap, 0), atol=1e-6)
    first = m.solve("slsqp", parameters={"T": target}, max_iter=0).history["X"][0]
    np.testing.assert_array_equal(first, np.maximum(start, floor))


@pytest.mark.parametrize("route", ROUTES)
def test_a_new_solve_builds_nothing_again(route, monkeypatch):
    m = hs071()
    first = m.solve(route)
    for builder in ("gradient", "jacobian", "hessian"):
        monkeypatch.delattr(ca, builder)
    m.solve(route, start=first)  # CasADi fixes a solver's options, and a warm one has others.
    monkeypatch.delattr(ca, "nlpsol")
    second = m.solve(route, parameters={"c": 25.001}, start=first)
    assert second.objective - first.objective == pytest.approx(1e-3 * first.dual("product"), 1e-2)
    assert m.solve(route, start={"x": [2, 4, 4, 2]}).objective == pytest.approx(first.objective)


def test_a_solution_outlives_changes_to_its_model():
    m = hs071()
    before = m.solve()
    m.remove("product")
    m.constraint("new", m.variable("y") >= m["x"][0])
    assert m.solve().objective < before.objective - 1
    assert before.dual("product") > 0.5 and "new" not in before.model.constraints


def test_models_and_solutions_pass_between_processes():
    m = hs071()
    (s,) = joblib.Parallel(2)([joblib.delayed(wp.Model.solve)(m, parameters={"c": 26})])
    assert s.value(ca.sumsqr(m["x"])) == pytest.approx(40) and s["c"] == 26
    stored, objective = pickle.dumps(s), s.objective
    del m, s
    loaded = pickle.loads(stored)
    assert loaded.model.solve(parameters=loaded.parameters).objective == pytest.approx(objective)


def test_a_sparse_constant_may_have_unsorted_indices():
    A = sp.csc_matrix(([3.0, 1.0, 2.0], [1, 0, 1], [0, 2, 3]), shape=(2, 2))
    m = wp.Model()
    m.constraint("solve", m.constant("A", A) @ m.variable("x", 2) == [1, 7])
    np.testing.assert_allclose(m.solve()["x"], [1, 2])
    assert list(A.indices) == [1, 0, 1]


def other():
    return wp.Model("other").variable("stranger")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m, x: m.variable("x"), "already has a variable named 'x'"),
        (lambda m, x: m.constraint("sphere", x >= 0), "already has a constraint named 'sphere'"),
        (lambda m, x: m.variable("y", 3, start=[1, 2]), r"start of 'y' has shape \(2,\)"),
        (lambda m, x: m.variable("y", -1), "shape of variable 'y'"),
        (lambda m, x: m.variable("y", (10**5, 10**5)), "the limit is"),
        (lambda m, x: m.variable("y", 2, lower=[0, 2], upper=1), r"'y\[1\]' are crossed"),
        (lambda m, x: m.variable("y", lower=np.nan), "lower bound of 'y' holds NaN"),
        (lambda m, x: m.variable("y", lower=x[0]), "lower bound of 'y' must be numbers"),
        (lambda m, x: m.constraint("band", x[0], lower=2, upper=1), "'band' are crossed"),
        (lambda m, x: m.constraint("band", 0 <= x[0] <= 1), "chained comparison"),
        (lambda m, x: m.constraint("band", (x[0] >= 0) <= x[1]), "'band' is a chained"),
        (lambda m, x: m.constraint("true", len("ab") <= 3), "'true' is constant"),
        (lambda m, x: m.constraint("given", m["c"] <= 3), "'given' is constant"),
        (lambda m, x: m.constraint("strict", x[0] < 1), "'strict' uses <"),
        (lambda m, x: m.constraint("bare", x[0] - 1), "'bare' is .* not one comparison"),
        (lambda m, x: m.constraint("alien", x[0] <= other()), "'stranger'.*another model"),
        (lambda m, x: m.minimize(hs071()["x"][0]), "'x'.*another model"),
        (lambda m, x: m.minimize({"spread": x**2}), r"'spread' has shape \(4, 1\)"),
        (lambda m, x: (m.parameter("q"), m.solve()), "'q' has no value"),
        (lambda m, x: m.solve(parameters={"d": 1}), "no parameter 'd'"),
        (lambda m, x: m.solve(start={"x": [1, 2]}), "start of 'x' has shape"),
        (lambda m, x: m.solve("ipotp"), "Did you mean 'ipopt'"),
        (lambda m, x: m.solve(options={"max_itr": 5}), "max_itr"),
        (lambda m, x: m.solve(tol=0), "tol must"),
        (lambda m, x: m.solve().dual("spere"), "no constraint or variable 'spere'"),
        (lambda m, x: m.solve().value(other()), "another model"),
        (lambda m, x: wp.Model("empty").solve(), "'empty' has no variables"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_model_usable(mistake, message):
    m = hs071()
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        mistake(m, m["x"])
    values = dict.fromkeys(m.parameters, 25)
    assert m.solve(parameters=values).objective == pytest.approx(17.0140173)


def with_own_derivatives(hessian=lambda W, s: 12 * s * np.diag(W.ravel() ** 2)):
    m = wp.Model()
    m.variable("unused", lower=1, upper=1)
    W, s = m.variable("W", (2, 3), start=np.arange(1, 7).reshape(2, 3)), m.parameter("s", value=2)
    m.minimize(
        {"own": s * ca.sumsqr(W**2), "pull": -ca.dot(W, 8 * np.arange(1, 7).reshape(2, 3) ** 3)}
    )
    m.set_derivatives(
        "own",
        [W, s],
        value=lambda W, s: s * (W**4).sum(),
        gradient=lambda W, s: 4 * s * W**3,
        hessian=hessian,
    )
    return m


@pytest.mark.parametrize("solver", [*ROUTES, "uno", "sqp", "trust-constr"])
def test_a_term_can_bring_its_own_derivatives(solver):
    m = with_own_derivatives()
    assert m.check_derivatives()["own"] < 1e-12
    found = m.solve(solver, start={"W": 3})
    np.testing.assert_allclose(found["W"], np.arange(1, 7).reshape(2, 3), atol=1e-5)


def test_wrong_derivatives_are_found_out():
    assert with_own_derivatives(lambda W, s: np.eye(6)).check_derivatives()["own"] > 0.5


@pytest.mark.parametrize("route", ROUTES)
def test_an_exception_in_a_hessian_is_not_lost(route):
    with pytest.raises(ZeroDivisionError):
        with_own_derivatives(lambda W, s: 1 // 0).solve(route, start={"W": 3})
