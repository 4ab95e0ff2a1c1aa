"""What every adapter must survive: bad numbers, far bounds, limits, forks and callbacks."""

import multiprocessing
import sys
import threading
import time
from types import SimpleNamespace

import casadi as ca
import numpy as np
import pytest

import wellposed as wp
from wellposed import Status, _interrupt
from wellposed.solvers import registry
from wellposed.solvers.adapters import piqp

NLP = ["cyipopt", "casadi-ipopt", "uno", "sqp", "slsqp", "trust-constr"]
QP = ["highs", "osqp", "piqp"]
every = pytest.mark.parametrize("solver", NLP + QP)
nonlinear = pytest.mark.parametrize("solver", NLP)


def small_qp():
    m = wp.Model()
    x = m.variable("x", 2, lower=0, start=3)
    m.minimize(ca.sumsqr(x - m.parameter("p", value=1)))
    m.constraint("sum", x[0] + x[1] <= 1)
    return m


@nonlinear
@pytest.mark.parametrize(
    "objective",
    [
        lambda x: x[0] ** 1.5 + 2 * x[0] + x[1] * ca.log(x[1]),
        lambda x: ca.sqrt(x[0]) + ca.sqrt(x[1]),
        lambda x: -ca.exp(ca.exp(3 * x[0])) + x[1],
        lambda x: ca.log(x[0] - x[1]),
    ],
    ids=["infinite curvature", "infinite slope", "overflow", "edge of the domain"],
)
@pytest.mark.parametrize("options", [False, True])
def test_a_numerical_failure_is_a_status_at_a_point_within_the_bounds(solver, objective, options):
    m = wp.Model()
    x = m.variable("x", 2, lower=0, upper=7, start=[2.7, 0.9])
    m.minimize(objective(x))
    m.constraint("sum", x[0] + x[1] <= 5)
    key = {"uno": "max_iterations", "slsqp": "maxiter", "trust-constr": "maxiter"}
    limit = {"options": {key.get(solver, "max_iter"): 12}} if options else {"max_iter": 12}
    s = m.solve(solver, **limit)
    assert ((s["x"] >= 0) & (s["x"] <= 7)).all()


def test_sqp_evaluates_nothing_outside_the_bounds():
    for start in np.random.default_rng(0).uniform(0.1, 3, (5, 4)):
        m = wp.Model()
        x = m.variable("x", 4, lower=0, start=start)
        m.minimize(ca.sum1(x**2.5) + x[0] + 0.3 * x[1] + ca.sumsqr(x[2:] - x[:2] - 1))
        s = m.solve("sqp")
        assert s.status is Status.CONVERGED and s.history["x"].min() >= 0


# CasADi's SQP takes steps of at most 1e4 on an LP, so it reaches no far bound.
@pytest.mark.parametrize("solver", [name for name in NLP + QP if name != "sqp"])
@pytest.mark.parametrize("size", [1e19, 6.02e23, 1e35])
def test_a_far_bound_holds(solver, size):
    m = wp.Model()
    m.maximize(m.variable("x", lower=0, upper=size))
    s = m.solve(solver)
    assert s.status is Status.CONVERGED and s["x"] == pytest.approx(size, rel=1e-6)


@pytest.mark.parametrize("solver", ["cyipopt", "casadi-ipopt", "uno", *QP])
@pytest.mark.parametrize("forced", [False, True])
def test_a_far_side_of_a_row_holds(solver, forced):
    m = wp.Model()
    x, y = m.variable("x", lower=0), m.variable("y")
    (m.minimize if forced else m.maximize)(x + y)
    m.constraint("tie", y == 2 * x)
    m.constraint("far", x + y >= 3e22 if forced else x + y <= 3e22)
    s = m.solve(solver)
    assert s.status is Status.CONVERGED
    assert (s["x"], s.dual("far")) == pytest.approx((1e22, 1), rel=1e-5)


@pytest.mark.parametrize("solver", ["cyipopt", "uno", *QP])
def test_a_far_bound_hides_no_ray_beside_it(solver):
    m = wp.Model()
    m.maximize(ca.sum1(m.variable("x", 2, lower=0, upper=[1e20, np.inf])))
    assert m.solve(solver).status is Status.UNBOUNDED


@every
def test_a_far_bound_that_does_not_bind_costs_nothing(solver):
    found = []
    for far in (np.inf, 1e20):
        m = wp.Model()
        x = m.variable("x", 2, lower=-far, upper=far, start=1)
        m.minimize(ca.sumsqr(x - 2))
        m.constraint("sum", x[0] + x[1], lower=-far, upper=1)
        found.append(m.solve(solver))
    assert found[1].status is Status.CONVERGED and found[1].iterations == found[0].iterations


@pytest.mark.parametrize("size", [1e-30, 1e-10, 1e16, 1e30])
def test_highs_takes_a_coefficient_of_any_size(size):
    m = wp.Model()
    x, y = m.variable("x", lower=0), m.variable("y", lower=0, upper=1)
    m.minimize(size * x + y / 2)
    m.constraint("need", size * x + y >= 3)
    s = m.solve("highs")
    assert s.status is Status.CONVERGED
    assert (s["x"] * size, s["y"], s.dual("need")) == pytest.approx((2, 1, 1))


def test_highs_takes_slight_curvature_and_ignores_noise():
    m = wp.Model()
    x, y = m.variable("x"), m.variable("y")
    m.minimize(1e-12 * x**2 - x + y**2)
    assert m.solve("highs")["x"] == pytest.approx(5e11)
    m = small_qp()
    m.constraint("noisy", m["x"][0] + 1e-17 * m["x"][1] <= 0.25)
    s = m.solve("highs")
    assert s["x"] == pytest.approx([0.25, 0.75]) and len(s.attempts) <= 1


@pytest.mark.parametrize("solver", QP)
def test_coefficients_that_overflow_raise_nothing(solver):
    m = wp.Model()
    x = m.variable("x", 2, lower=-1, upper=1)
    m.minimize(1e300 * (x[0] + x[1]) ** 2 + 1e-300 * x[0])
    m.constraint("row", 1e300 * x[0] - 1e-300 * x[1] >= 1e299)
    assert np.abs(m.solve(solver, max_iter=200)["x"]).max() <= 1


@pytest.mark.parametrize("route", ["cyipopt", "casadi-ipopt"])
def test_ipopt_reads_no_options_from_the_working_folder(route, tmp_path, monkeypatch):
    (tmp_path / "ipopt.opt").write_text("max_iter 0\nobj_scaling_factor -1\n")
    monkeypatch.chdir(tmp_path)
    assert small_qp().solve(route)["x"] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("version", "problem"), [((3, 11, 9), SimpleNamespace(get_current_iterate=0)), ((3, 14, 0), 0)]
)
def test_an_old_cyipopt_is_passed_over(version, problem, monkeypatch):
    old = SimpleNamespace(IPOPT_VERSION=version, Problem=problem)
    monkeypatch.setitem(sys.modules, "cyipopt", old)
    monkeypatch.setattr(registry, "_has_cyipopt", registry._has_cyipopt.__wrapped__)
    assert small_qp().solve("ipopt").solver == "casadi-ipopt"
    with pytest.raises(ImportError, match=r"older than 3\.14"):
        small_qp().solve("cyipopt")


@every
def test_no_hessian_is_built_once_the_time_is_up(solver):
    m = small_qp()
    s = m.solve(solver, time_limit=1e-9)
    assert (s.status, s.iterations) == (Status.TIME_LIMIT, 0)
    assert "hessian" not in vars(m.declaration.functions.evaluator)
    assert m.solve(solver).status is Status.CONVERGED


@pytest.mark.parametrize("solver", [name for name in NLP if name != "slsqp"])
@pytest.mark.parametrize("event", ["time", "ctrl-c"])
def test_building_is_cut_short(solver, event, monkeypatch):
    """The event comes in the middle of the Hessian, where CasADi would lose an exception."""
    real = ca.gradient

    def gradient(expression, x):
        if "sigma" in map(str, ca.symvar(expression)):
            if event == "time":
                _interrupt._state.deadline = 0
            else:
                _interrupt._state.waiting = True
        return real(expression, x)

    m = wp.problems.hs(71)
    monkeypatch.setattr(ca, "gradient", gradient)
    if event == "time":
        assert m.solve(solver, time_limit=60).status is Status.TIME_LIMIT
    else:
        with pytest.raises(KeyboardInterrupt):
            m.solve(solver)
    assert "hessian" not in vars(m.declaration.functions)
    monkeypatch.undo()
    assert m.solve(solver, max_iter=1).status is Status.ITERATION_LIMIT


def test_piqp_gets_only_the_iterations_that_fit(monkeypatch):
    clock = iter([0, 30])  # The first iteration and the start take 15 s each.
    monkeypatch.setattr(piqp, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(piqp, "_FLOPS", 1)
    s = small_qp().solve("piqp", time_limit=50)
    assert (s.status, s.iterations) == (Status.TIME_LIMIT, 2)
    clock = iter([0, 1e-3])
    assert list(small_qp().solve("piqp", time_limit=50)["x"]) == list(small_qp().solve("piqp")["x"])


def solves_in_a_child(model, solvers, **settings):
    def child():
        statuses = {model.solve(name, **settings).status for name in solvers}
        sys.exit(statuses != {Status.CONVERGED})

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    return process.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_solves_while_a_thread_of_its_parent_does():
    m, running, done = small_qp(), threading.Event(), threading.Event()
    for name in NLP + QP:
        m.solve(name)

    def slowly(iterate):
        running.set()
        time.sleep(0.01)

    def work():
        while not done.is_set():
            m.solve("casadi-ipopt", callback=slowly)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        assert running.wait(60) and solves_in_a_child(m, NLP + QP)
    finally:
        done.set()
        thread.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_the_threads_of_highs():
    rng, m = np.random.default_rng(0), wp.Model()
    x = m.variable("x", 6, lower=0, upper=1)
    m.maximize(ca.dot(rng.random(6), x))
    m.constraint("rows", rng.random((6, 6)) @ x <= 1)
    options = {"threads": 2, "parallel": "on", "simplex_strategy": 3}
    assert m.solve("highs", options=options).status is Status.CONVERGED
    assert solves_in_a_child(m, ["highs"], options=options)
    assert m.solve("highs", options={"threads": 1}).status is Status.CONVERGED


@nonlinear
def test_the_callback_sees_the_history_by_name(solver):
    m, seen = wp.Model(), []
    a, B = m.variable("a", start=3), m.variable("B", (2, 2), start=[[1, 2], [3, 4]])
    m.maximize(-((a - 1) ** 2) - ca.sumsqr(B - a) - ca.exp(B[0, 1]))
    m.constraint("cap", a <= 0)
    s = m.solve(solver, callback=lambda iterate: [seen.append(iterate)])  # A list is not True.
    assert s.status is Status.CONVERGED
    assert [iterate.iteration for iterate in seen] == list(range(len(seen)))
    for iterate, B, objective, violation in zip(
        seen, s.history["B"], s.history.objective, s.history.violation, strict=False
    ):
        assert (iterate["B"] == B).all() and iterate.values.keys() == {"a", "B"}
        assert (iterate.objective, iterate.violation) == (objective, violation)
    assert len(seen) >= len(s.history) > 2
    with pytest.raises(KeyError, match="a, B"):
        seen[0]["b"]


@nonlinear
@pytest.mark.parametrize("last", [0, 2])
def test_the_callback_stops_the_solve_at_its_iterate(solver, last):
    seen = []
    s = wp.problems.hs(71).solve(
        solver, callback=lambda it: seen.append(it) or it.iteration == last
    )
    assert s.status is Status.ITERATION_LIMIT and "callback" in s.message
    assert len(seen) == last + 1 and s["x"] == pytest.approx(seen[-1]["x"])


@pytest.mark.parametrize("solver", QP)
def test_a_solver_without_iterates_shows_its_answer(solver):
    seen = []
    s = small_qp().solve(solver, callback=seen.append)
    assert s["x"] == pytest.approx(seen[-1]["x"])


@every
def test_an_exception_in_the_callback_is_raised(solver):
    m = small_qp()
    with pytest.raises(ZeroDivisionError):
        m.solve(solver, callback=lambda iterate: 1 / 0)
    assert m.solve(solver).status is Status.CONVERGED


@pytest.mark.parametrize("solver", ["cyipopt", "casadi-ipopt", "uno", "sqp"])
def test_the_callback_may_solve_the_same_model(solver):
    m, inner = small_qp(), []
    m.solve(solver)
    s = m.solve(solver, callback=lambda _: inner.append(m.solve(solver, parameters={"p": 0.25})))
    assert s["x"] == pytest.approx([0.5, 0.5]) and len(inner) == len(s.history)
    assert inner[-1]["x"] == pytest.approx([0.25, 0.25])


def test_a_dense_hessian_of_scalars_is_built_in_steps(monkeypatch):
    m, n, state, widths = wp.Model(), 150, 0, []
    u = m.variable("u", n)
    for k in range(n):
        state += u[k]
    m.minimize(ca.exp(state))
    real = ca.jacobian
    monkeypatch.setattr(ca, "jacobian", lambda f, x, o: widths.append(x.numel()) or real(f, x, o))
    hessian = m.declaration.problem(np.zeros(n), np.zeros(0)).hessian(np.zeros(n), np.zeros(0))
    assert (hessian.toarray() == 1).all() and max(widths) < n == sum(widths)


def test_a_qp_on_which_highs_cycles_ends_without_a_time_limit():
    rng, m = np.random.default_rng(1), wp.Model()
    factors, returns = 0.01 * rng.normal(size=(20, 20)), rng.uniform(0.01, 0.1, 20)
    w = m.continuous("w", 20, lower=0)
    m.minimize(w @ (factors @ factors.T) @ w)
    m.constraint("budget", w.sum() == 1e12)
    m.constraint("return", returns @ w >= 6e10)
    assert m.solve("highs").iterations < 200_000
