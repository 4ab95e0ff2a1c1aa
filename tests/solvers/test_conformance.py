"""One suite for every solver. A test that needs more than a convex QP runs on NLP solvers."""

import os
import signal
import threading
import time

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wellposed as wp
from wellposed import Status
from wellposed.solvers import registry

TEXTBOOK = ["penalty", "augmented-lagrangian", "barrier"]
NLP = ["cyipopt", "casadi-ipopt", "uno", "sqp", "slsqp", "trust-constr", *TEXTBOOK]
ITERATING = [*NLP, "highs", "osqp", "piqp", "clarabel"]
BRANCHING = ["scip", "bonmin"]  # They count nodes: test_branching.py has their limits and starts.
every = pytest.mark.parametrize("solver", ITERATING + BRANCHING)
iterating = pytest.mark.parametrize("solver", ITERATING)
nonlinear = pytest.mark.parametrize("solver", NLP)
senses = pytest.mark.parametrize("sign", [1, -1], ids=["min", "max"])


def near(expected):
    return pytest.approx(expected, abs=2e-5)


def aim(model, objective, sign):
    """Minimize the objective, or maximize its negative: the duals must not differ."""
    (model.minimize if sign > 0 else model.maximize)(sign * objective)


def solved(model, solver, **settings):
    solution = model.solve(solver, **settings)
    assert solution.status is Status.CONVERGED, solution
    return solution


def hs071():
    m = wp.Model("hs071")
    x = m.variable("x", 4, lower=1, upper=5, start=[1, 5, 5, 1])
    m.minimize(x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2])
    m.constraint("product", x[0] * x[1] * x[2] * x[3] >= 25)
    m.constraint("sphere", x.T @ x == 40)
    return m


def random_qp(n, rows, seed=0):
    rng = np.random.default_rng(seed)
    m = wp.Model()
    x = m.variable("x", n, lower=-1, upper=1)
    root = rng.normal(size=(n, n)) + 2 * np.eye(n)
    m.minimize(ca.sumsqr(root @ x - 3 * rng.normal(size=n)) + ca.sumsqr(x))
    m.constraint("rows", rng.normal(size=(rows, n)) @ x <= rng.uniform(0.1, 1, rows))
    return m


def long_job(solver):
    """A model that takes this solver a good while, in short iterations."""
    if solver not in NLP:
        n, rng = 300, np.random.default_rng(0)
        m = wp.Model()
        x = m.variable("x", n, lower=-10, upper=10)
        m.minimize(ca.dot(x, rng.normal(size=n)))
        m.constraint("rows", rng.normal(size=(2 * n, n)) @ x <= 1)
        return m
    m = wp.Model()
    x = m.variable("x", 2, start=[-1.2, 1])
    m.minimize(100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2)

    def value(v):
        time.sleep(0.05)
        return 100 * (v[1] - v[0] ** 2) ** 2 + (1 - v[0]) ** 2

    from scipy.optimize import rosen_der, rosen_hess

    m.set_derivatives("objective", [x], value=value, gradient=rosen_der, hessian=rosen_hess)
    return m


def test_the_suite_covers_every_solver():
    assert {*ITERATING, *BRANCHING, "ipopt", "auto"} <= set(wp.available_solvers())
    # Fatrop takes only differential equations, and is tested with those.
    assert {*ITERATING, *BRANCHING, "ipopt", "auto", "fatrop"} == set(registry._BUILT_IN)


@every
@senses
@pytest.mark.parametrize(
    ("declare", "x", "dual"),
    [
        (lambda m, x: m.constraint("c", x >= 1), 1, 2),
        (lambda m, x: m.constraint("c", -x <= -1), 1, 2),
        (lambda m, x: m.constraint("c", x <= -2), -2, 4),
        (lambda m, x: m.constraint("c", x <= 3), 0, 0),
        (lambda m, x: m.constraint("c", x == 1), 1, -2),
        (lambda m, x: m.constraint("c", x == -1), -1, 2),
        (lambda m, x: m.constraint("c", x == m.parameter("p", value=1)), 1, -2),
        (lambda m, x: m.constraint("c", m.parameter("p", value=1) == x), 1, 2),
        (lambda m, x: m.constraint("c", x, lower=1, upper=2), 1, 2),
        (lambda m, x: m.constraint("c", x, lower=-3, upper=-2), -2, 4),
        (lambda m, x: m.constraint("c", x <= np.inf), 0, 0),
    ],
)
def test_each_kind_of_constraint(solver, sign, declare, x, dual):
    m = wp.Model()
    v = m.variable("x", start=0.5)
    aim(m, v**2, sign)
    declare(m, v)
    s = solved(m, solver)
    assert (s["x"], s.objective, s.dual("c")) == near((x, sign * x**2, dual))


@every
@senses
def test_each_kind_of_bound(solver, sign):
    m = wp.Model()
    x = m.variable("x", 5, lower=[1, -np.inf, -1, 3, -np.inf], upper=[np.inf, -2, 1, 3, np.inf])
    aim(m, ca.sumsqr(x), sign)
    s = solved(m, solver)
    assert s["x"] == near([1, -2, 0, 3, 0])
    assert s.dual("x") == near([2, 4, 0, -6, 0])
    assert s.dual("x", side="upper") == near([0, 4, 0, 0, 0])


@every
def test_linear_program(solver):
    m = wp.Model()
    x = m.variable("x", 2, lower=0)
    m.maximize(3 * x[0] + 5 * x[1] + 1)
    m.constraint("plants", np.array([[1, 0], [0, 2], [3, 2]]) @ x <= [4, 12, 18])
    s = solved(m, solver)
    assert (s.objective, *s["x"]) == near((37, 2, 6))
    assert s.dual("plants") == near([0, 1.5, 1])


@every
def test_model_without_an_objective(solver):
    m = wp.Model()
    x = m.variable("x", 2)
    m.constraint("system", np.array([[2, 1], [1, -1]]) @ x == [4, -1])
    assert solved(m, solver)["x"] == near([1, 2])


@every
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000))
def test_solvers_agree_on_strictly_convex_qps(solver, seed):
    m = random_qp(4, 3, seed)
    ours, reference = solved(m, solver), solved(m, "ipopt", tol=1e-11)
    assert ours["x"] == pytest.approx(reference["x"], abs=1e-4)
    assert ours.dual("rows") == pytest.approx(reference.dual("rows"), abs=1e-3)


@nonlinear
@pytest.mark.parametrize("hessian", ["exact", "limited-memory"])
def test_hs071(solver, hessian):
    s = solved(hs071(), solver, hessian=hessian, tol=1e-8 if hessian == "exact" else 1e-7)
    assert s.objective == near(17.0140173)
    assert (s.dual("product"), s.dual("sphere")) == near((0.5522937, 0.1614686))
    assert s.solver == solver
    assert s.evaluations > 0


def test_the_two_ipopt_routes_agree():
    a, b = solved(hs071(), "cyipopt"), solved(hs071(), "casadi-ipopt")
    assert a.iterations == b.iterations
    assert a.history["x"] == pytest.approx(b.history["x"], abs=1e-9)
    for name in ("product", "sphere", "x"):
        assert a.dual(name) == pytest.approx(b.dual(name), abs=1e-9)


@nonlinear
def test_history_runs_from_the_start_to_the_answer(solver):
    s = solved(hs071(), solver)
    assert s.history["x"].shape == (len(s.history), 4)
    assert s.history["x"][0] == pytest.approx([1, 5, 5, 1], abs=0.06)
    assert s.history["x"][-1] == near(s["x"])
    assert s.history.objective[-1] == near(s.objective)
    assert s.history.violation[0] > 1 > s.history.violation[-1]


@nonlinear
@pytest.mark.parametrize("side", [-1, 1])
def test_the_start_is_used(solver, side):
    m = wp.Model()
    x = m.variable("x")
    m.minimize((x**2 - 4) ** 2)
    assert solved(m, solver, start={"x": 1.9 * side})["x"] == near(2 * side)


@every
def test_infeasible_result_names_a_violated_constraint(solver):
    m = wp.Model()
    x = m.variable("x", start=0.3)
    m.minimize(x**2)
    m.constraint("floor", x >= 1)
    m.constraint("ceiling", x <= 0)
    s = m.solve(solver)
    assert s.status is Status.LOCALLY_INFEASIBLE
    assert s.violations().keys() & {"floor", "ceiling"}
    assert repr(next(iter(s.violations()))) in s.message


@every
@senses
def test_unbounded(solver, sign):
    m = wp.Model()
    x, y = m.variable("x"), m.variable("y")
    aim(m, x + y**2, sign)
    m.constraint("c", x <= 1)
    assert m.solve(solver).status is Status.UNBOUNDED


@every
def test_nan_names_the_term(solver):
    m = wp.Model()
    x, p = m.variable("x", start=1), m.parameter("p", value=-1)
    m.minimize({"fine": x**2, "root": ca.sqrt(p) * x})
    s = m.solve(solver)
    assert s.status is Status.EVALUATION_ERROR
    assert "value of term 'root'" in s.message


@nonlinear
def test_nan_names_the_row(solver):
    m = wp.Model()
    x = m.variable("x", 3, start=[1, -1, 1])
    m.minimize(ca.sumsqr(x))
    m.constraint("logs", ca.log(x) >= 0)
    s = m.solve(solver)
    assert s.status is Status.EVALUATION_ERROR
    assert "'logs[1]'" in s.message


@nonlinear
def test_nan_derivative_is_named(solver):
    m = wp.Model()
    v = m.variable("v", 2)
    m.minimize({"tilt": v[0], "size": -ca.norm_2(v)})
    s = m.solve(solver)
    assert s.status is Status.EVALUATION_ERROR
    assert "gradient of term 'size'" in s.message


@iterating
def test_iteration_limit(solver):
    s = (hs071() if solver in NLP else random_qp(30, 40)).solve(solver, max_iter=2)
    assert s.status is Status.ITERATION_LIMIT
    assert s.iterations <= 3 or solver == "highs"  # It also counts its search for a vertex.


@iterating
def test_time_limit(solver):
    assert long_job(solver).solve(solver, time_limit=0.02).status is Status.TIME_LIMIT


@iterating
def test_ctrl_c_raises_and_the_model_still_solves(solver):
    m, few = long_job(solver), int(solver not in TEXTBOOK)  # Their one step is a whole solve.
    m.solve(solver, max_iter=few)
    handler = signal.getsignal(signal.SIGINT)
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        for _ in range(100):
            m.solve(solver)
    timer.join()
    assert signal.getsignal(signal.SIGINT) is handler
    assert m.solve(solver, max_iter=few).status is Status.ITERATION_LIMIT


@every
def test_quiet_unless_verbose(solver, capfd):
    random_qp(3, 2).solve(solver)
    assert capfd.readouterr() == ("", "")
    random_qp(3, 2).solve(solver, verbose=True)
    assert capfd.readouterr().out


@every
def test_unknown_option_is_named(solver):
    with pytest.raises(ValueError, match="no_such_option"):
        random_qp(3, 2).solve(solver, options={"no_such_option": 1})


@iterating
def test_native_option_reaches_the_solver(solver):
    native = {"uno": "max_iterations", "slsqp": "maxiter", "trust-constr": "maxiter"}
    key = (native | {"highs": "qp_iteration_limit"}).get(solver, "max_iter")
    m = hs071() if solver in NLP else random_qp(30, 40)
    options = {"factor": 1e4} if solver in TEXTBOOK else {key: 1}
    options = {"rho": 1e3} if solver == "augmented-lagrangian" else options
    assert m.solve(solver, options=options).iterations < solved(m, solver).iterations


@nonlinear
@pytest.mark.parametrize("broken", ["value", "gradient"])
def test_an_exception_in_user_code_is_raised_as_it_is(solver, broken):
    m = wp.Model()
    x = m.variable("x", start=1)
    m.minimize(x**2)
    code = {"value": lambda v: v * v, "gradient": lambda v: 2 * v, "hessian": lambda v: 2}
    m.set_derivatives("objective", [x], **code | {broken: lambda v: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        m.solve(solver)


@every
def test_threads_can_share_a_model(solver):
    from concurrent.futures import ThreadPoolExecutor

    m = wp.Model()
    x, p = m.variable("x"), m.parameter("p")
    m.minimize(x**2)
    m.constraint("c", x >= p)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda v: m.solve(solver, parameters={"p": v})["x"], range(1, 7))
    assert list(found) == near([1, 2, 3, 4, 5, 6])
