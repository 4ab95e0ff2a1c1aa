"""A solver's claim of infeasibility or of unboundedness is checked, like one of success."""

import casadi as ca
import numpy as np
import pytest

import wellposed as wp


def claiming(status):
    return lambda problem, run: wp.Result(problem.x0, wp.Status[status], "I am sure")


@pytest.mark.parametrize("claim", ["UNBOUNDED", "LOCALLY_INFEASIBLE", "CONVERGED"])
def test_a_false_claim_is_a_failure(model, claim):
    m = model(lambda x: x[0] - x[1], lambda x: ca.sum1(x) == 3, n=2, lower=0, start=1)
    s = m.solve(claiming(claim))
    assert s.status == "FAILED" and "The solver reported" in s.message


@pytest.mark.parametrize("solver", ["ipopt", "highs", "piqp", "auto"])
def test_a_ray_is_unbounded_and_a_far_bound_is_not(model, solver):
    ray = model(lambda x: -x[0], lambda x: x[0] - x[1] <= 1, n=2, lower=0)
    assert ray.solve(solver).status == "UNBOUNDED"
    assert model(lambda x: -x, lower=0, upper=6.02e23).solve(solver).status != "UNBOUNDED"


@pytest.mark.parametrize(
    ("objective", "unbounded"),
    [(ca.log, True), (lambda x: -ca.log(x), True), (lambda x: 1 / x, False)],
)
def test_a_logarithm_has_no_limit_and_an_asymptote_has_one(model, objective, unbounded):
    assert (model(objective, lower=0, start=1).solve("auto").status == "UNBOUNDED") == unbounded


def schedule(length):
    m = wp.Model()
    begin, end = (m.variable(name, start=1.8e9) for name in ("begin", "end"))
    m.minimize(end - begin)
    m.constraint("opens", begin >= 1.8e9)
    m.constraint("lasts", end - begin >= length)
    m.constraint("closes", end <= 1.8e9 + 60)
    return m


def test_a_second_too_few_is_seen_beside_the_date():
    point = {"begin": 1.8e9, "end": 1.8e9 + 60}
    a = wp.audit(schedule(61), point)
    assert (a.verdict, a.conflict) == ("INFEASIBLE", ["opens", "lasts", "closes"])
    assert "by very little" in a.summary and "feasible:" not in a.summary.replace("infeasible:", "")
    assert wp.audit(schedule(60), point).verdict == "LOCAL_OPTIMUM"
    for solver in ("ipopt", "highs", "auto"):
        s = schedule(61).solve(solver)
        assert s.status == "LOCALLY_INFEASIBLE" and s.violations()


def test_an_infeasible_model_written_in_loops():
    m = wp.Model()
    x = m.variable("x", 100, lower=0, upper=1, start=0.5)
    m.minimize(ca.sumsqr(x))
    for i in range(99):
        m.constraint(f"pair{i}", x[i] * x[i + 1] + x[i] / 2 >= 2)
    s = m.solve()
    assert (s.status, wp.audit(s).verdict) == ("LOCALLY_INFEASIBLE", "INFEASIBLE")
    assert np.all(s["x"] <= 1)


def test_rounding_in_a_right_hand_side_of_zero_is_no_conflict(model):
    m = model(lambda x: ca.sumsqr(x - 1), lambda x: x[0] + x[1] <= 0.3 - 3 * 0.1, n=3, lower=0)
    assert wp.audit(m, {"x": [0, 0, 1]}).verdict == "LOCAL_OPTIMUM"


def test_curved_rows_that_conflict_only_to_first_order(model):
    m = model(lambda x: x, lambda x: x**2 >= 1, lower=-1.2, upper=1.2, start=0.4)
    assert m.solve(claiming("FAILED")).status == "FAILED"
