"""The sparse path, and problems whose answer is known."""

import tracemalloc

import casadi as ca
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import wellposed as wp
from tests import known_answers, sparse_models
from wellposed.kkt.reduced_hessian import Dense
from wellposed.kkt.reduced_hessian_sparse import Pinned, Sparse


# Of the last ones, each has a trap of its own: a bent flat valley, tangent rows, a drifting polish.
@pytest.mark.parametrize(
    "seed", [*range(30), 38, 260, 404, 556, 1106, 1229, 1778, 10054, 10976, 21050, 30638]
)
def test_no_verdict_contradicts_a_known_answer(seed):
    kind, minimum, m, centre, scale = known_answers.known_problem(
        seed, None if seed >= 30 else 120 if seed < 6 else 2
    )
    verdicts = [audit.verdict for _, audit in known_answers.audits(m, centre, scale, seed)]
    assert ("NOT_OPTIMUM" if minimum else "LOCAL_OPTIMUM") not in verdicts
    if kind in ("strict minimum", "saddle") and centre.all():  # The start then tells the sizes.
        assert verdicts[0] == ("LOCAL_OPTIMUM" if minimum else "NOT_OPTIMUM")


@pytest.mark.parametrize(
    ("name", "verdict", "findings"),
    [
        ("obstacle", "LOCAL_OPTIMUM", {}),
        ("sphere", "LOCAL_OPTIMUM", {"active": ["unit"]}),
        ("transport", "LOCAL_OPTIMUM", {"dependent": []}),
        ("saddle", "NOT_OPTIMUM", {}),
        ("repeated", "LOCAL_OPTIMUM", {"dependent": ["pairs[0]", "again"]}),
        (
            "conflict",
            "INFEASIBLE",
            {"conflict": [*(f"rising[{i}]" for i in (3, 4, 5)), "early", "late"]},
        ),
    ],
)
def test_sparse_models(name, verdict, findings):
    m = getattr(sparse_models, name)(900)
    s = m.solve("ipopt")
    for a in (wp.audit(s), wp.audit(m, s.values)):
        assert a.verdict == verdict
        assert {key: getattr(a, key) for key in findings} == findings


def test_a_saddle_behind_a_dense_row(model):
    weights = np.r_[-1, -0.9, np.linspace(1, 2, 598)]
    m = model(lambda x: ca.dot(weights, x**2), lambda x: ca.sum1(x) == 0, n=600)
    d = wp.audit(m, {"x": 0}).direction["x"]
    assert d.sum() == pytest.approx(0, abs=1e-9)
    assert weights @ d**2 < 0


def test_a_fine_control_grid_whose_active_set_the_solver_left_unclear():
    assert wp.audit(wp.problems.rocket_car(1000).solve()).verdict == "LOCAL_OPTIMUM"


def test_ten_thousand_variables_need_no_dense_matrix():
    s = wp.problems.hanging_chain(5001).solve()
    tracemalloc.start()
    verdict = wp.audit(s).verdict
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdict == "LOCAL_OPTIMUM"
    assert peak < 50e6  # One dense matrix would take 800 MB.


@given(st.integers(0, 10**6), st.floats(-1, 1))
def test_the_three_linear_algebras_agree(seed, shift):
    rng, n = np.random.default_rng(seed), 40
    H = sp.random_array((n, n), density=0.05, rng=rng) / 4
    H = sp.csr_array(H + H.T + sp.diags_array(rng.uniform(0.5, 1, n) + shift))
    band = sp.eye_array(10, n, k=5) + sp.random_array((10, n), density=0.1, rng=rng)
    A = sp.vstack([sp.eye_array(3, n), band, rng.uniform(0.5, 1, (1, n))], "csr")
    g, c = rng.standard_normal(n), rng.standard_normal(14)
    dense = Dense(H, A)
    for other in (Sparse(H, A), Pinned(H, A, np.arange(3))):
        assert not other.exceeds(1e-11) or dense.lowest[0] > 0
        assert other.exceeds(1e-11) or dense.lowest[0] < 1e-3
        assert other.lowest[0] >= dense.lowest[0] - 1e-9
        assert other.lowest[0] < 0 or dense.lowest[0] > -1e-3
        for ours, theirs in zip(other.solve(g, c), dense.solve(g, c), strict=True):
            assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-6)
        assert np.abs(other.torn_part(c)).max() < 1e-9
    repeated = sp.vstack([A, A[[1]] - A[[5]]], "csr")
    for space in (Dense(H, repeated), Sparse(H, repeated), Pinned(H, repeated, np.arange(3))):
        assert np.flatnonzero(np.abs(space.torn_part(np.append(c, 1))) > 1e-6).tolist() == [
            1,
            5,
            14,
        ]


def test_one_of_many_separate_conflicts_is_reported(model):
    m = model(ca.sumsqr, lambda x: x[::2] + x[1::2] >= 3, n=3000, upper=1)
    assert len(wp.audit(m, {"x": 1}).conflict) == 3


def test_a_large_solve_that_was_cut_short_is_not_solved_again():
    a = wp.audit(wp.problems.hanging_chain(600).solve(max_iter=1))
    assert (a.verdict, a.feasible_point) == ("INFEASIBLE", None)
    assert "stopped by a limit" in a.summary


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(50280, id="rows that cannot all be tight"),
        pytest.param(70262, id="curvature lost in the digits of x"),
        # This one bites only with some BLAS kernels, such as OPENBLAS_CORETYPE=Nehalem.
        pytest.param(70718, id="a valley that turns"),
        pytest.param(90646, id="a saddle that is level within a narrow well"),
        pytest.param(70754, id="multipliers that cancel"),
    ],
)
def test_rounding_beside_an_offset_decides_no_verdict(seed):
    assert not any(map(known_answers.mistake, known_answers.cases(seed)))
