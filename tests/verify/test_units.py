"""Statuses and verdicts do not depend on a model's units, nor on what else it holds."""

import casadi as ca
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import wellposed as wp

BEST = np.array([1, 4.74299963, 3.82114998, 1.37940829])
POINTS = {
    "LOCAL_OPTIMUM": BEST,
    "NOT_STATIONARY": np.sqrt([1, 20, 12, 7]),
    "INFEASIBLE": BEST * [1, 1, 1, 0.999],
}


def hs71(columns, rows, unit, more=0):
    m = wp.Model()
    start = np.array([1, 5, 5, 1]) / columns
    x = columns * m.variable("x", 4, lower=1 / columns, upper=5 / columns, start=start)
    extra = ca.sumsqr(m.variable("y", more) - 1e3) if more else 0
    m.minimize(unit * (x[0] * x[3] * ca.sum1(x[:3]) + x[2]) + extra)
    m.constraint("product", rows[0] * x[0] * x[1] * x[2] * x[3] >= rows[0] * 25)
    m.constraint("sphere", rows[1] * ca.sumsqr(x) == rows[1] * 40)
    return m


@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.sampled_from([0, 120]))
def test_a_verdict_holds_in_any_units_and_beside_more_variables(seed, more):
    rng = np.random.default_rng(seed)
    columns, rows = 10 ** rng.uniform(-8, 8, 4), 10 ** rng.uniform(-8, 8, 2)
    m = hs71(columns, rows, 10 ** rng.uniform(-12, 8), more)
    plain = hs71(np.ones(4), np.ones(2), 1)
    for verdict, point in POINTS.items():
        a = wp.audit(m, {"x": point / columns} | ({"y": 1e3} if more else {}))
        assert a.verdict == verdict
        same = wp.audit(plain, {"x": point}).residuals
        assert a.residuals.primal == pytest.approx(same.primal, rel=1e-3, abs=1e-12)
        assert a.residuals.dual == pytest.approx(same.dual, rel=1e-3, abs=1e-8)


@pytest.mark.parametrize("solver", ["ipopt", "slsqp", "osqp", "piqp"])
def test_least_variance_in_small_units(model, solver):
    variance = np.array([1, 2, 4]) * 1e-10
    m = model(lambda w: ca.dot(variance, w**2), lambda w: ca.sum1(w) == 1, n=3, lower=0, start=0.3)
    s = m.solve(solver)
    assert s.status == "CONVERGED"
    assert s["x"] == pytest.approx(np.array([4, 2, 1]) / 7, abs=1e-4)


@pytest.fixture
def nanoamperes():
    t, m = np.linspace(0, 4, 30), wp.Model()
    peak, rate = m.variable("peak", start=1e-9), m.variable("rate", start=0.3)
    m.minimize(ca.sumsqr(peak * ca.exp(-rate * t) - 3e-9 * np.exp(-1.2 * t)))
    return m


def test_a_solver_that_stops_early_goes_on_in_other_units(nanoamperes):
    s = nanoamperes.solve("ipopt")
    assert (s.status, s["rate"]) == ("CONVERGED", pytest.approx(1.2, abs=1e-4))
    assert s.attempts[0].status == "FAILED" and s.attempts[-1].kept
    assert "rescaled" in s.attempts[-1].reason and "attempts" in repr(s)
    assert s.iterations == sum(a.iterations for a in s.attempts)
    assert "3 \\times 10^{-9}" in s.kkt().source().replace("\\cdot", "\\times")


def test_going_on_stays_within_the_limits(nanoamperes):
    s = nanoamperes.solve(max_iter=3)
    assert s.status == "ITERATION_LIMIT" and s.iterations <= 3


def test_a_tolerance_of_the_users_own_is_obeyed_and_not_believed(nanoamperes):
    s = nanoamperes.solve(options={"tol": 1e-3})
    assert (s.status, len(s.attempts)) == ("FAILED", 1)
    assert "solve() with no solver" in repr(s)


def test_violations_count_against_the_rows_own_size(model):
    def stay(problem, run):
        return wp.Result(problem.x0, wp.Status.FAILED)

    tiny = model(ca.sumsqr, lambda x: x >= 2e-9, start=1e-9).solve(stay)
    assert tiny.violations() == {"c0": pytest.approx(1e-9)}
    assert tiny.violations(1e-6) == {}
    huge = model(ca.sumsqr, lambda x: 1e12 * x >= 1e12 + 1e-2, start=1).solve(stay)
    assert huge.violations() == {}


def test_compare_tells_optima_apart_in_small_units(model):
    m = model(lambda x: 1e-9 * ((x**2 - 1) ** 2 + 0.3 * x), start=1)
    runs = {name: {"solver": "ipopt", "start": {"x": x}} for name, x in [("a", -1), ("b", 1)]}
    outcomes = wp.compare(m, runs, progress=False).table["outcome"]
    assert list(outcomes) == ["best", "another local optimum"]


def test_the_summary_says_where_a_size_of_one_was_assumed(model):
    m = model(lambda x: (x[0] - 1.5) ** 2 + (x[1] - x[0] * 1e-8) ** 2 + x[0], n=2)
    a = wp.audit(m, {"x": [1, 3e-8]})
    assert a.verdict == "LOCAL_OPTIMUM" and "taken to be 1" in a.summary


def test_typeset_conditions_count_active_bounds_as_the_audit_does(model):
    s = model(lambda x: 1e6 * ca.sumsqr(x - np.array([-1, 5e-4, 5e-4, 1])), n=4, lower=0).solve()
    assert len(wp.audit(s).active) == 1 and "1 of 4 active" in s.kkt().source()
