import gc
import subprocess
import sys
import weakref

import casadi as ca
import pytest

import wellposed as wp

pytestmark = pytest.mark.parametrize("route", ["cyipopt", "casadi-ipopt"])


def test_bounds_are_kept_exactly(route):
    m = wp.Model()
    x = m.variable("x", lower=0, start=1)
    m.minimize(x**1.5 + x)
    s = m.solve(route)
    assert s.status is wp.Status.CONVERGED and 0 <= s["x"] < 1e-7


def test_infeasibility_is_called_local_and_another_start_is_suggested(route):
    m = wp.Model()
    v = m.variable("v", 2)
    m.minimize(ca.sumsqr(v))
    m.constraint("circle", ca.sumsqr(v) == 1)
    s = m.solve(route)
    assert s.status is wp.Status.LOCALLY_INFEASIBLE and "'circle'" in s.message
    assert "start" in s.status.explain() and s.status.explain() in repr(s)
    assert m.solve(route, start={"v": [1, 2]}).objective == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"min_refinement_steps": 0}])
def test_a_repeated_equality_does_no_harm(route, options):
    m = wp.Model()
    x = m.variable("x", 3)
    m.minimize(ca.sumsqr(x))
    m.constraint("once", x[0] + x[1] == 1)
    m.constraint("floor", x[2] >= 1)
    m.constraint("twice", 2 * x[0] + 2 * x[1] == 2)
    assert m.solve(route, options=options).objective == pytest.approx(1.5)


def test_more_equalities_than_variables_are_taken_if_they_agree(route):
    m = wp.Model()
    x = m.variable("x")
    m.minimize(x**2)
    m.constraint("once", x == 1)
    m.constraint("twice", 2 * x == 2)
    s = m.solve(route)
    assert s.status is wp.Status.CONVERGED and s["x"] == pytest.approx(1)


def test_a_dropped_model_frees_its_solver_without_a_garbage_collection(route):
    m = wp.problems.hanging_chain(10)
    gc.disable()
    try:
        m.solve(route)
        kept = m.declaration.functions.cache["cyipopt" if route == "cyipopt" else "ipopt, cold"]
        solver = weakref.ref(kept[-1])
        del kept, m
        assert solver() is None
    finally:
        gc.enable()


def test_a_dense_row_among_thousands(route):
    m = wp.Model()
    x = m.variable("x", 2500)
    m.minimize(ca.sumsqr(x))
    m.constraint("total", ca.sum1(x) == 50)
    assert m.solve(route)["x"] == pytest.approx([0.02] * 2500)


def test_a_program_that_logs_is_not_flooded(route):
    code = "import logging; logging.basicConfig(level='INFO'); import wellposed as wp\n"
    code += f"wp.problems.tin_can().solve({route!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True)
    assert "_cb" not in done.stderr
