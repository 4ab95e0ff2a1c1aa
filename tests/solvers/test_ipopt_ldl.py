import os
import signal

import numpy as np
import pytest
import scipy.sparse as sp

import wellposed as wp
from wellposed.solvers.adapters import ipopt, ipopt_ldl, qdldl_routines
from wellposed.solvers.run import Run

routes = pytest.mark.parametrize("route", ["cyipopt", "casadi-ipopt"])


def used(solution):
    return [attempt.linear_solver for attempt in solution.attempts]


@pytest.mark.parametrize("seed", range(5))
def test_solutions_and_inertia_are_those_of_dense_algebra(seed):
    rng = np.random.default_rng(seed)
    A = sp.random_array((15, 40), density=0.1, rng=rng) + sp.eye_array(15, 40)
    K = sp.block_array([[sp.diags_array(rng.normal(size=40)), A.T], [A, None]]).tocoo()
    half = K.row >= K.col  # Ipopt repeats entries, and gives them from either triangle.
    i, j = np.append(K.row[half], K.col[half]), np.append(K.col[half], K.row[half])
    system, right = ipopt_ldl.System(i.astype(int), j.astype(int), 55, 15), rng.normal(size=55)
    for factor in (1, 30):
        negative = system.factorize(np.tile(factor * K.data[half] / 2, 2))
        assert negative == (np.linalg.eigvalsh(K.toarray()) < 0).sum()
        assert factor * K @ system.solve(right)[0] == pytest.approx(right, abs=1e-5)


@routes
def test_a_sparse_model_takes_qdldl_to_the_optimum_of_mumps(route):
    m = wp.problems.hanging_chain(150)
    ours, theirs = m.solve(route), m.solve(route, options={"linear_solver": "mumps"})
    assert (used(ours), used(theirs)) == (["qdldl"], ["mumps"])
    assert ours["y"] == pytest.approx(theirs["y"], abs=1e-7)
    assert "(qdldl)" in repr(ours.attempts)
    assert used(m.solve(route, start=ours, parameters={"length": 1.6})) == ["qdldl"]


def test_small_and_dense_models_and_a_users_own_settings_keep_mumps():
    assert used(wp.problems.tin_can().solve("ipopt")) == ["mumps"]
    chain = wp.problems.hanging_chain(150)
    assert used(chain.solve("ipopt", options={"mumps_pivtol": 1e-4})) == ["mumps"]
    m = wp.Model()
    x = m.continuous("x", 500)
    m.minimize(((np.random.default_rng(0).normal(size=(600, 500)) @ x - 1) ** 2).sum())
    assert used(m.solve("ipopt")) == ["mumps"]


@routes
def test_poor_solutions_send_it_back_to_mumps(route, monkeypatch):
    monkeypatch.setattr(ipopt_ldl.System, "solve", lambda _, right: (1e-3 * right, 1.0))
    s = wp.problems.hanging_chain(150).solve(route)
    assert used(s) == ["qdldl", "mumps"] and s.status is wp.Status.CONVERGED
    assert s.attempts[0].iterations < 10 and "MUMPS" in s.attempts[1].reason


@routes
def test_an_ipopt_without_the_hook_keeps_mumps(route, monkeypatch):
    assert ipopt_ldl.setter("no such library") is None
    monkeypatch.setattr(ipopt_ldl, "setter", lambda _: None)
    assert used(wp.problems.hanging_chain(150).solve(route)) == ["mumps"]


def test_a_qdldl_that_hides_its_routines_leaves_mumps_and_piqp(monkeypatch):
    monkeypatch.setitem(qdldl_routines._ARRAYS, "no_such_routine", 0)
    monkeypatch.setattr(qdldl_routines, "library", qdldl_routines.library.__wrapped__)
    s = wp.problems.hanging_chain(150).solve()
    assert used(s) == ["mumps"] and qdldl_routines.work(s.problem) == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_predicted_fill_is_close_above_that_of_elimination_in_its_order(seed):
    i, j = np.random.default_rng(seed).integers(0, 80, (2, 200))
    order, nonzeros, multiplications = qdldl_routines.ordering(i, j, 80)
    filled = np.zeros((80, 80), bool)
    filled[i, j] = filled[j, i] = True
    filled, counts = filled[np.ix_(order, order)], np.zeros(80)
    for k in range(80):
        later = k + 1 + np.flatnonzero(filled[k, k + 1 :])
        filled[np.ix_(later, later)], counts[k] = True, len(later)
    assert 1 <= nonzeros / counts.sum() < 1.1
    assert 1 <= multiplications / (counts @ (counts + 1) / 2) < 1.2


def test_a_flat_direction_and_a_zero_pivot_are_not_passed_for_the_right_inertia():
    every = np.arange(3)
    assert ipopt_ldl.System(every, every, 3, 0).factorize(np.array([1.0, 0, 1])) == 1
    factors = qdldl_routines.Factors(np.array([0, 1, 3]), np.array([0, 0, 1]))
    factors.values[:] = 1
    assert factors.factorize() is None


def _raise():
    raise MemoryError("in the factors")


@routes
@pytest.mark.parametrize("method", ["__init__", "factorize", "solve"])
@pytest.mark.parametrize(
    ("trouble", "error"),
    [(_raise, MemoryError), (lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt)],
)
def test_errors_and_ctrl_c_are_not_lost(route, method, trouble, error, monkeypatch, capfd):
    m, original = wp.problems.hanging_chain(150), getattr(ipopt_ldl.System, method)
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(ipopt_ldl.System, method, lambda *given: trouble() or original(*given))
        m.solve(route)
    assert capfd.readouterr() == ("", "")
    assert m.solve(route).status is wp.Status.CONVERGED


@routes
def test_ma27_is_left_to_the_users_hsl_and_solves_can_nest(route):
    inner = []

    def watch(*_):
        if not inner:
            inner.append(wp.problems.rocket_car(100).solve(route))
            with pytest.raises(ValueError, match="ma27"):  # There is no HSL here.
                wp.problems.tin_can().solve(route, options={"linear_solver": "ma27"})

    outer = wp.problems.hanging_chain(150).solve(route, callback=watch)
    assert used(outer) == ["qdldl"] and outer.status is inner[0].status is wp.Status.CONVERGED
    with pytest.raises(ValueError, match="ma27"):
        wp.problems.tin_can().solve(route, options={"linear_solver": "ma27"})


@pytest.mark.parametrize(("links", "paired"), [(20, False), (150, True)])
def test_mumps_pairs_the_pivots_of_a_large_model(links, paired):
    problem = wp.problems.hanging_chain(links).solve("ipopt", max_iter=0).problem
    assert (ipopt.options(problem, Run(problem)).get("mumps_permuting_scaling") != 0) == paired
