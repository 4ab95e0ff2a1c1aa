"""Dates are large and their differences small, which no relative tolerance may hide."""

import casadi as ca
import numpy as np
import pytest

import wellposed as wp

NOW = 1.8e9
TIMES = NOW + 60.0 * np.arange(50)
NOISE = 0.05 * np.random.default_rng(0).normal(size=50)


def jobs(model, *more):
    return model(lambda t: t[2], lambda t: ca.diff(t) >= 1800, *more, n=3, lower=NOW, start=NOW)


@pytest.mark.parametrize("solver", ["highs", "auto"])
def test_a_deadline_that_is_a_hundredth_of_a_second_short(model, solver):
    s = jobs(model, lambda t: t[2] <= NOW + 3599.99).solve(solver)
    assert (s.status, wp.audit(s).verdict) == ("LOCALLY_INFEASIBLE", "INFEASIBLE")


def test_a_gap_counts_against_its_duration(model):
    def audit(*times):
        return wp.audit(jobs(model), {"x": NOW + np.array(times)})

    assert audit(0, 1800, 3600).verdict == "LOCAL_OPTIMUM"
    assert audit(0, 0, 0).verdict == "INFEASIBLE"
    assert audit(0, 1800, 7200).verdict != "LOCAL_OPTIMUM"
    assert "differs by 60 in the objective" in audit(60, 1860, 3660).summary


def test_a_peak_at_a_date(model):
    y = 3 * np.exp(-(((TIMES - NOW - 1400) / 300) ** 2)) + NOISE
    start = [2, NOW + 1200, 400]
    m = model(
        lambda x: ca.sumsqr(x[0] * ca.exp(-(((TIMES - x[1]) / x[2]) ** 2)) - y), n=3, start=start
    )
    s = m.solve()
    assert (s.status, wp.audit(s).verdict) == ("CONVERGED", "LOCAL_OPTIMUM")
    assert s["x"][1] - NOW == pytest.approx(1400, abs=10)


@pytest.mark.parametrize("solver", ["piqp", "osqp", "highs", "auto"])
def test_a_line_through_dates_has_converged_only_at_its_least_error(model, solver):
    y = 20 + 1e-3 * (TIMES - NOW) + NOISE
    least = np.polyfit(TIMES - NOW, y, 1, full=True)[1].item()
    s = model(lambda x: ca.sumsqr(x[0] + x[1] * TIMES - y), n=2).solve(solver)
    assert (s.status == "CONVERGED") == (s.objective < 1.01 * least)


def test_rounding_in_a_right_hand_side_is_not_taken_for_a_duration():
    m = wp.Model()
    x = m.continuous("x", 3, lower=0)
    m.minimize(x.sum())
    m.constraint("balance", x[0] + x[1] - x[2] == 0.1 + 0.2 - 0.3)
    # An interior-point method stops about this far from the bounds.
    assert wp.audit(m, {"x": [1e-11, 2e-11, 2.9e-11]}).verdict == "LOCAL_OPTIMUM"


def test_a_fixed_variable_in_a_narrow_well_leaves_an_undecided_point_undecided():
    m = wp.Model()
    x, tuned = m.continuous("x"), m.continuous("tuned", lower=5e9, upper=5e9)
    m.minimize(x**3 - np.exp(-(((tuned - 5e9) / 3e4) ** 2)))
    assert wp.audit(m, {"x": 0, "tuned": 5e9}).verdict == "UNDECIDED"
