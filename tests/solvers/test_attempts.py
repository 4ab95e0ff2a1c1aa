"""Several attempts within one run, each in its own units and with its own share."""

import time
from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

import wellposed as wp
from wellposed.nlp.reduction import Units
from wellposed.nlp.residuals import Groups
from wellposed.reductions.presolve import presolved
from wellposed.solvers import registry
from wellposed.solvers.run import Run

SOLVERS = [n for n in wp.available_solvers() if n not in ("ipopt", "auto", "fatrop")]


def call(name, problem, run, units=None):
    solver = registry.resolve(name)
    return registry.call(solver, problem, run, presolved(problem, solver.traits, units))


def standard(model, **settings):
    declared = model.declaration
    problem = declared.problem(declared.flat_point(None), declared.flat_parameters(None))
    return problem, Run(problem, **settings)


@pytest.mark.parametrize("solver", [n for n in SOLVERS if not registry.resolve(n).traits.searches])
@pytest.mark.parametrize("rows", [True, False])
def test_a_solver_works_in_the_units_given_and_answers_in_the_models(solver, rows):
    sizes = np.array([1e-9, 1e22, 1e3])
    m = wp.Model()
    x = m.variable("x", 3, start=sizes / 2, upper=sizes * [9, 9, 1]) / sizes
    m.minimize(1e-14 * (ca.sumsqr(x - 2) + (x[0] - x[1]) ** 2))
    if rows:
        m.constraint("sum", 1e-12 * (x[0] + x[1]) <= m.parameter("p", value=2e-12))
    for stretch in (1, 4):  # The second time, a kept solver must not keep the units.
        problem, run = standard(m)
        units = Units(1e-14 * stretch, sizes / stretch, np.full(problem.m, 1e-12))
        found = call(solver, problem, run, units)
        assert found.x / sizes == pytest.approx([1, 1, 1] if rows else [2, 2, 1], abs=1e-5)
        if rows:
            assert found.y == pytest.approx([2e-2], rel=1e-4)
        if found.z is not None:
            assert found.z * sizes / 1e-14 == pytest.approx([0, 0, 2], abs=1e-4)
        if registry.resolve(solver).traits.iterates:
            assert run.steps[-1][1] / sizes == pytest.approx(found.x / sizes, abs=1e-5)


@pytest.mark.parametrize("route", ["cyipopt", "casadi-ipopt"])
def test_units_with_more_equalities_than_variables(route):
    m = wp.Model()
    x = m.variable("x")
    m.constraint("twice", ca.vertcat(x, 2 * x) == [1e-9, 2e-9])
    problem, run = standard(m)
    units = Units(1e-5, np.array([1e-9]), np.array([1e-9, 1e-9]))
    assert call(route, problem, run, units).x * 1e9 == pytest.approx([1])


def test_attempts_share_the_iterations_and_the_history():
    problem, run = standard(wp.problems.hs(71), max_iter=5)
    with run.attempt(iterations=2, tol=1e-3, options={"mu_init": 1.0}):
        first = call("ipopt", problem, run)
    assert (first.status, first.iterations) == (wp.Status.ITERATION_LIMIT, 2) and not run.spent
    assert (run.tol, run.options, run.iteration_limit()) == (1e-8, {}, 3)
    assert call("ipopt", replace(problem, x0=first.x), run).iterations == 3
    assert run.spent and len(run.steps) == 7


def test_the_end_of_a_share_of_time_is_not_the_end_of_the_run():
    problem, run = standard(wp.problems.hs(71), time_limit=1000)
    with run.attempt(seconds=0):
        assert call("ipopt", problem, run).status is wp.Status.TIME_LIMIT
    assert run.stopped is None and run.time_left() > 900
    assert call("ipopt", problem, run).status is wp.Status.CONVERGED


def test_building_counts_against_the_time_limit():
    _, run = standard(wp.problems.hs(71), time_limit=0.01)
    with run.building():
        time.sleep(0.02)
    assert run.should_stop() and run.stopped is wp.Status.TIME_LIMIT


@pytest.mark.parametrize("seed", range(5))
def test_tied_sets_are_the_connected_components(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(60, size=20 * seed), rng.integers(40, size=20 * seed)
    graph = sp.coo_array((np.ones(len(rows)), (rows, 60 + columns)), (100, 100))
    ours, theirs = Groups(rows, columns, 60, 40).of_rows, connected_components(graph, False)[1]
    assert (np.equal.outer(ours, ours) == np.equal.outer(theirs, theirs)).all()


def test_uno_is_silent_about_fixed_variables_after_a_verbose_solve(model, capfd):
    m = model(lambda x: x[0] ** 4 + x[1], n=2, lower=[0, 1], upper=1, start=1)
    m.solve("uno", verbose=True)
    capfd.readouterr()
    assert m.solve("uno").status == "CONVERGED"
    assert capfd.readouterr() == ("", "")
