"""Reductions chain, and what a solver finds at their end is right for the declared model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wellposed as wp
from wellposed.nlp.reduction import Units, transformed


@given(st.integers(0, 10_000))
def test_the_lagrangian_is_the_same_at_the_end_of_a_chain(seed):
    rng = np.random.default_rng(seed)
    source = wp.problems.hs(100).solve("ipopt").problem

    def step(problem):
        kept = np.sort(rng.choice(problem.m, problem.m - 1, replace=False))
        sizes = (10 ** rng.uniform(-3, 3, size) for size in ((), problem.n, problem.m))
        return transformed(problem, Units(*sizes), kept, idle=2)

    first = step(source)
    chain = first.then(step(first.problem))
    inner, unit = chain.problem, chain.units.objective
    u, v = rng.normal(size=inner.n), rng.normal(size=inner.m)
    u[: source.n] /= chain.units.columns
    u[source.n :] = 0
    x, y = chain.point(u), chain.row_duals(v)

    def lagrangian(problem, x, y):
        value = problem.objective(x) + y @ problem.constraints(x)
        return value, problem.gradient(x) + y @ problem.jacobian(x), problem.hessian(x, y).toarray()

    (value, slopes, curvature), expected = lagrangian(inner, u, v), lagrangian(source, x, y)
    columns, n = chain.units.columns, source.n
    assert np.count_nonzero(y) == source.m - 2
    assert value * unit == pytest.approx(expected[0])
    assert chain.bound_duals(slopes) == pytest.approx(expected[1])
    assert curvature[:n, :n] * unit / np.outer(columns, columns) == pytest.approx(expected[2])
    graph = inner.functions.function(u, inner.p)
    assert float(graph[0]) == pytest.approx(inner.objective(u))
    assert graph[1].full().ravel() == pytest.approx(inner.constraints(u))


@pytest.mark.parametrize("solver", ["cyipopt", "casadi-ipopt", "uno", "augmented-lagrangian"])
def test_a_kink_a_row_of_data_a_far_bound_and_surplus_equalities_together(solver):
    m = wp.Model()
    x = m.continuous("x", 2, upper=1e25, start=1)
    m.minimize(abs(x[0] - 5) + x[1] ** 2)
    m.constraint("idle", np.stack([m.data("p", 1.0), x[1]]) <= 9)
    m.constraint("fixed", np.stack([x[0] * k for k in (1, 2, 3, 4)]) == [2, 4, 6, 8])
    m.constraint("floor", x[1] >= 3)
    s = m.solve(solver)
    assert s.status == "CONVERGED" and s["x"] == pytest.approx([2, 3])
    assert s.dual("floor") == pytest.approx(6, 1e-5) and s.history["x"][-1] == pytest.approx([2, 3])
    assert s.dual("fixed") @ [1, 2, 3, 4] == pytest.approx(1, 1e-5)
