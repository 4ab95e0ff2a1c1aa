"""The classical methods take the steps that their textbook statements give."""

import pickle

import casadi as ca
import numpy as np
import pytest

import wellposed as wp

METHODS = ["penalty", "augmented-lagrangian", "barrier"]


def floor(sign=1):
    """min x² subject to x >= 1, whose dual is 2."""
    m = wp.Model()
    x = m.variable("x", start=3)
    (m.minimize if sign > 0 else m.maximize)(sign * x**2)
    m.constraint("floor", x >= 1)
    return m


@pytest.mark.parametrize("sign", [1, -1])
def test_penalty_steps(sign):
    history = floor(sign).solve("penalty", options={"rho": 2, "factor": 5}, max_iter=4).history
    rho = np.array([2, 10, 50, 250])
    assert history.parameter[1:] == pytest.approx(rho)
    assert history["x"][1:] == pytest.approx(rho / (rho + 2))
    assert history.dual("floor")[1:] == pytest.approx(2 * rho / (rho + 2))
    assert np.isnan([history.parameter[0], history.dual("floor")[0]]).all()


def test_the_multipliers_converge_at_a_fixed_rho():
    s = floor().solve("augmented-lagrangian", options={"rho": 2, "factor": 1})
    steps = np.arange(1, len(s.history))
    assert s.status is wp.Status.CONVERGED and (s.history.parameter[1:] == 2).all()
    assert s.history.dual("floor")[1:] == pytest.approx(2 - 2 * 0.5**steps)


def test_barrier_steps_lie_on_the_central_path():
    history = floor().solve("barrier", max_iter=4).history
    mu = history.parameter[1:]
    assert mu == pytest.approx([1, 0.1, 0.01, 0.001])
    assert history["x"][1:] == pytest.approx((1 + np.sqrt(1 + 2 * mu)) / 2)
    assert history.dual("floor")[1:] * (history["x"][1:] - 1) == pytest.approx(mu)


@pytest.mark.parametrize("method", METHODS)
def test_estimates_end_at_the_duals_in_their_shapes(method):
    m, target = wp.Model(), np.array([[1.0, 2, 3], [-4, -5, 6]])
    x = m.variable("x", (2, 3), lower=-1)
    m.minimize(ca.sumsqr(x - target))
    m.constraint("cap", x <= 0.5)
    s = pickle.loads(pickle.dumps(m.solve(method, tol=1e-7)))
    assert s.history.dual("cap")[-1] == pytest.approx(2 * (target - 0.5).clip(0), abs=1e-4)
    assert s.history.dual("x")[-1] == pytest.approx(2 * (-1 - target).clip(0), abs=1e-4)
    assert "dual of cap[0, 0]" in repr(s.history)


@pytest.mark.parametrize("method", METHODS)
def test_a_penalty_that_is_too_weak_is_raised(method):
    m = wp.Model()
    x = m.variable("x", start=3)
    m.minimize(-20 * x**2)
    m.constraint("one", x == 1)
    s = m.solve(method)
    assert s.status is wp.Status.CONVERGED and s.dual("one") == pytest.approx(40, rel=1e-5)
    assert s.history.parameter[1] == pytest.approx(0.01 if method == "barrier" else 100)


def test_a_barrier_needs_an_interior():
    m = floor()
    m.constraint("ceiling", m["x"] <= 1)
    m.minimize((m["x"] - 3) ** 2)
    assert "strictly inside" in m.solve("barrier").message


def test_a_warm_start_hands_over_the_multipliers():
    m = wp.problems.hs(71)
    assert m.solve("augmented-lagrangian", start=m.solve(tol=1e-11)).iterations == 1


@pytest.mark.parametrize("options", [{"rho": 0}, {"rho": "1"}, {"factor": 0.1}, {"mu": 1}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        floor().solve("penalty", options=options)


def test_compare_runs_them_only_when_asked():
    assert not set(METHODS) & set(wp.compare(floor(), progress=False).table.solver)
    assert list(wp.compare(floor(), METHODS, progress=False).table.outcome) == ["best"] * 3


def test_estimates_survive_the_rewriting_of_a_kink():
    m = wp.Model()
    x = m.continuous("x", 2, lower=[1, -np.inf])
    m.minimize(3 * abs(x[0]) - x[1])
    m.constraint("cap", 2 * x[1] <= 1)
    history = m.solve("augmented-lagrangian").history
    assert [history.dual("cap")[-1], *history.dual("x")[-1]] == pytest.approx([0.5, 3, 0], abs=1e-6)
