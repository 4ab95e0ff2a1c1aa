"""start=solution begins at its point and its duals, and falls back on colder starts."""

import casadi as ca
import numpy as np
import pytest

import wellposed as wp
from wellposed import Status
from wellposed.strategy import local

ROUTES = ["cyipopt", "casadi-ipopt"]


@pytest.mark.parametrize("solver", [*ROUTES, "auto"])
@pytest.mark.parametrize("model", [wp.problems.rocket_car(30), wp.problems.hs(71)])
def test_ipopt_has_nothing_to_do_at_its_own_solution(solver, model):
    first = model.solve(solver)
    again = model.solve(solver, start=first)
    assert again.status is Status.CONVERGED and again.objective == pytest.approx(first.objective)
    assert again.iterations <= 1 < 4 <= model.solve(solver, start=first.values).iterations


@pytest.mark.parametrize("solver", [*ROUTES, "osqp"])
def test_the_duals_save_iterations_after_a_small_change(solver):
    m, rng = wp.Model(), np.random.default_rng(0)
    x, p = m.variable("x", 8, lower=0, upper=1, start=0.5), m.parameter("p", value=1)
    m.maximize(ca.dot(3 * rng.normal(size=8), x) - 0.1 * ca.sumsqr(x))
    m.constraint("budget", (ca.sum1(x) if solver == "osqp" else ca.sumsqr(x)) <= 1.5 * p)
    first, changed = m.solve(solver), {"p": 1.001}
    hot, tepid = (m.solve(solver, start=s, parameters=changed) for s in (first, first.values))
    assert hot.status is Status.CONVERGED and hot.iterations < tepid.iterations
    assert hot.dual("budget") == pytest.approx(tepid.dual("budget"), rel=1e-4)


def test_sqp_knows_its_own_solution_by_the_duals():
    m = wp.problems.hs(71)
    first = m.solve("sqp")
    assert (
        m.solve("sqp", start=first).iterations == 0 < m.solve("sqp", start=first.values).iterations
    )


def test_duals_follow_their_names_into_a_changed_model():
    m = wp.problems.rocket_car(20)
    first, other = m.solve(), m.copy()
    other.remove("motion")
    other.constraint("loose", other["time"] <= 100)
    position, speed = other["position"], other["speed"]
    other.constraint("motion", ca.diff(position) == m["time"] / 20 * (speed[:-1] + speed[1:]) / 2)
    again = other.solve(start=first)
    assert again.iterations <= 2 and again.objective == pytest.approx(first.objective)


@pytest.mark.parametrize("route", ROUTES)
def test_large_changes_end_where_a_cold_start_does(route):
    m = wp.problems.rocket_car(20)
    last = m.solve(route)
    for distance, limit in [(100, 0.8), (0.01, 5), (30, 30), (1, 0.02)]:
        changed = {"distance": distance, "speed_limit": limit}
        last = m.solve(route, start=last, parameters=changed)
        assert last.status is Status.CONVERGED
        assert last.objective == pytest.approx(m.solve(route, parameters=changed).objective, 1e-5)


def above_a_floor():
    m = wp.Model()
    x, floor = m.variable("x", start=10), m.parameter("floor", value=0)
    m.minimize(x - ca.log(x - floor))
    return m


@pytest.mark.parametrize("solver", [*ROUTES, "uno", "sqp", "slsqp", "trust-constr", "auto"])
def test_an_earlier_point_outside_the_new_domain_gives_way_to_the_declared_start(solver):
    m = above_a_floor()
    s = m.solve(solver, start=m.solve(), parameters={"floor": 8.5})
    assert s.status is Status.CONVERGED and s["x"] == pytest.approx(9.5)
    assert s.attempts[0].status is Status.EVALUATION_ERROR
    assert any("as declared" in attempt.reason for attempt in s.attempts)


def test_a_warm_run_that_takes_long_is_given_up(monkeypatch):
    monkeypatch.setattr(local, "_WARM_ITERATIONS", (2, 2))
    m = wp.problems.rocket_car(20)
    s = m.solve(start=m.solve(), parameters={"distance": 9})
    assert [attempt.status for attempt in s.attempts] == [Status.ITERATION_LIMIT, Status.CONVERGED]
    assert s.iterations == sum(attempt.iterations for attempt in s.attempts)


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"options": {"max_iter": 2}}])
def test_a_limit_holds_for_all_the_starts_together(limit):
    m = wp.problems.rocket_car(20)
    s = m.solve(start=m.solve(), parameters={"distance": 9}, **limit)
    assert (s.status, s.iterations, len(s.attempts)) == (Status.ITERATION_LIMIT, 2, 1)


def test_linear_rows_that_conflict_are_not_tried_again():
    m = wp.Model()
    x = m.variable("x", upper=1)
    m.minimize(ca.exp(x))
    m.constraint("floor", x >= m.parameter("p", value=0))
    s = m.solve(start=m.solve(), parameters={"p": 2})
    assert s.status is Status.LOCALLY_INFEASIBLE and len(s.attempts) == 1
