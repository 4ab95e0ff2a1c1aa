"""The sparse factorization, and the verdicts on large models that rest on it."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import isotonic_regression, nnls

import wellposed as wp
from tests import known_answers
from wellposed.kkt import ldl, reduced_hessian_sparse
from wellposed.kkt.polish import polish
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.kkt.reduced_hessian_sparse import Sparse
from wellposed.nlp.point import Point
from wellposed.strategy import automatic
from wellposed.verify import flat_directions

N = 300


def factors(H, A, analysis, labels, shift=0.0):
    return ldl.Factors(H, A, np.full(len(labels), shift), analysis, labels)


def test_matrices_share_an_analysis_and_keep_their_own_numbers(monkeypatch):
    made, original = [], ldl.feral.Solver
    monkeypatch.setattr(ldl.feral, "Solver", lambda **given: made.append(1) or original(**given))
    rng, analysis = np.random.default_rng(0), ldl.Analysis()
    H = sp.diags_array(rng.normal(size=30), format="csr")
    A = sp.csr_array(sp.random_array((12, 30), density=0.2, rng=rng) + sp.eye_array(12, 30))
    chosen, counts, kept = [np.arange(10), np.arange(2, 9), np.arange(1, 12), np.arange(12)], [], []
    for rows in chosen:
        kept.append(factors(H, A[rows], analysis, np.append(np.arange(30), 30 + rows)))
        counts.append(len(made))
    assert counts == [1, 1, 2, 2]
    for rows, found in zip(chosen, kept, strict=True):
        K = sp.block_array([[H, A[rows].T], [A[rows], None]]).toarray()
        assert found.negative == (np.linalg.eigvalsh(K) < 0).sum()
        assert K @ found.solve(np.ones(len(K))) == pytest.approx(1)


def test_flat_variables_in_a_long_row_do_not_fill_the_factors():
    n, row = 2000, np.random.default_rng(0).uniform(0.5, 1, (1, 2000))
    space = Sparse(sp.csr_array((n, n)), sp.csr_array(row))
    v = space.flat_part(np.ones(n))
    assert v == pytest.approx(1 - row[0] * row.sum() / (row**2).sum(), abs=1e-9)
    assert space._factors._ordered.solver.factor_nnz < 5 * n


def test_factors_do_not_vouch_for_a_matrix_with_another_inertia():
    H = sp.diags_array(np.append(np.ones(N - 1), 1e-9), format="csr")
    found = factors(H, sp.csr_array((0, N)), ldl.Analysis(), np.arange(N))
    assert found.has_inertia_of(np.full(N, -1e-10))
    assert not found.has_inertia_of(np.full(N, -1.001e-9))


@pytest.mark.parametrize("curvature", [-1e-3, -1e-10, 0, 1e-9, 1e-3])
def test_the_least_curvature_is_told_behind_long_and_dependent_rows(curvature):
    # The null space is the constant vector, along which the large entries of H cancel.
    steps = sp.eye_array(N - 1, N) - sp.eye_array(N - 1, N, k=1)
    A = sp.vstack([steps, steps.tocsr()[[3]], [np.resize([1, -1], N) / N]])
    H = sp.diags_array(np.resize([1.0, -1.0], N) + curvature, format="csr")
    assert Sparse(H, sp.csr_array(A)).exceeds(1e-11) == (curvature > 0)


def test_rows_that_only_seem_independent_hide_no_negative_curvature():
    H = sp.diags_array(np.append(np.ones(N - 1), -1e-6), format="csr")
    A = sp.csr_array(([1, 1, 1e-8], ([0, 1, 1], [0, 0, N - 1])), (2, N))
    assert not Sparse(H, A).exceeds(1e-11, tilt=1e-8)


def plants(price=1.0, bend=1.0):
    """Each of N sites makes its demand in two identical units, or buys the rest."""
    m = wp.Model()
    a, b = (m.continuous(name, N, lower=0, upper=5, start=1) for name in "ab")
    bought = m.continuous("bought", N)
    bends = np.append(bend, np.ones(N - 1))
    m.minimize((a + price * b + np.sin(bought) + bends * bought**2).sum())
    m.constraint("demand", a + b + bought + (bought - np.roll(bought, 1)) ** 3 == 2)
    return m


def test_identical_units_make_one_optimum_of_many_and_hide_no_saddle():
    point = {"a": 1, "b": 1, "bought": 0}
    found = wp.audit(plants(), point)
    assert found.verdict == "LOCAL_OPTIMUM" and "one of many" in found.summary
    assert wp.audit(plants(bend=-1e-3), point).verdict == "NOT_OPTIMUM"
    assert wp.audit(plants(price=1 + 1e-7), point).verdict != "LOCAL_OPTIMUM"


@pytest.mark.parametrize(
    ("piece", "optimal"),
    [
        (lambda u, v: (v - np.sin(u)) ** 2, True),
        (lambda u, v: (v - np.sin(u)) ** 2 - u**8, False),
        (lambda u, v: (v - u**2) * (v - 2 * u**2), False),
        (lambda u, v: v**2 + 1e-6 * u**5, False),
    ],
)
def test_a_flat_direction_of_two_variables_among_many(piece, optimal, monkeypatch):
    m = wp.Model()
    x = m.continuous("x", N)
    m.minimize(piece(x[0], x[1]) + (np.sin(x[2:]) ** 2).sum() + np.sin(x[2] * x[3]))
    if optimal:
        monkeypatch.setattr(flat_directions._Together, "take", None)
    assert (wp.audit(m, {"x": 0}).verdict == "LOCAL_OPTIMUM") == optimal


def test_the_default_solve_of_a_sparse_model_is_one_attempt_and_one_analysis(monkeypatch):
    made, original = [], ldl.feral.Solver
    monkeypatch.setattr(ldl.feral, "Solver", lambda **given: made.append(1) or original(**given))
    s = wp.problems.hanging_chain(600).solve()
    assert [(a.solver, a.verdict) for a in s.attempts] == [("casadi-ipopt", "LOCAL_OPTIMUM")]
    assert len(made) == 1


def test_an_lp_with_a_dense_column_goes_to_an_interior_method():
    m, data = wp.Model(), np.random.default_rng(0).normal(size=1001)
    m.minimize(abs(m.continuous("middle") - data).sum())
    s = m.solve()
    assert s.solver == "piqp" and s["middle"] == pytest.approx(np.median(data), abs=1e-12)


@pytest.mark.parametrize("seed", [*range(300, 320), 1142])
def test_no_false_verdict_when_small_degenerate_models_take_the_sparse_way(seed, monkeypatch):
    monkeypatch.setattr(reduced_hessian_sparse, "DENSE_SIZE", 0)
    monkeypatch.setattr(reduced_hessian_sparse, "_FULL", np.inf)
    assert not any(map(known_answers.mistake, known_answers.cases(seed)))


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(("change", "serves"), [(1e-12, True), (-1e-7, False), (-1e-3, False)])
def test_factors_serve_another_matrix_only_if_its_softest_direction_is_alike(
    pinned, change, serves
):
    def hessian(last):
        return sp.diags_array(np.append(np.ones(N - 1), last), format="csr")

    A = sp.csr_array(([1.0, 1, pinned], ([0, 0, 1], [0, 1, 2])), (2, N))[: 1 + pinned]
    space = reduced_hessian_sparse.reduce(hessian(5e-4), A)
    near = space.nearby(hessian(5e-4 + change), A)
    assert (near is not None) == serves
    if serves:
        assert near.exceeds(3e-4) and not near.exceeds(6e-4)


def test_a_short_newton_step_takes_no_second_factorization(monkeypatch):
    made, original = [], ldl.Factors._factorize
    monkeypatch.setattr(ldl.Factors, "_factorize", lambda self: made.append(1) or original(self))
    m = wp.Model()
    x = m.continuous("x", 2 * N, upper=np.resize([0.5, 9], 2 * N))
    m.minimize((np.exp(x) - 3 * x).sum() + (np.diff(x) ** 4).sum())
    m.constraint("pair", x[1] ** 2 + x[3] ** 2 == 1)
    assert m.solve().verdict == "LOCAL_OPTIMUM" and len(made) == 1


def test_a_qp_whose_factors_fill_in_goes_to_ipopt(monkeypatch):
    def fit(A):
        m = wp.Model()
        m.minimize(((A @ m.continuous("x", N, lower=0) - 1) ** 2).sum())
        return m.solve()

    monkeypatch.setattr(automatic, "_FILLING", (N, 20))
    scattered = sp.random_array((N, N), density=4 / N, rng=0) + sp.eye_array(N)
    s = fit(scattered.tocsc())
    assert "ipopt" in s.solver and s.verdict == "LOCAL_OPTIMUM"
    assert s.objective == pytest.approx(nnls(scattered.toarray(), np.ones(N))[1] ** 2)
    assert fit(sp.csc_array(sp.eye_array(N) + sp.eye_array(N, k=1) / 2)).solver == "piqp"


def test_the_kkt_point_that_the_audit_has_reached_is_taken_before_any_second_run():
    m, wanted = wp.Model(), np.arange(900) + np.random.default_rng(0).normal(size=900)
    m.minimize(((np.cumsum(m.continuous("x", 900, lower=0)) - wanted) ** 2).sum())
    s = m.solve()
    assert [attempt.solver for attempt in s.attempts] == ["piqp", "Newton's method"]
    assert np.cumsum(s["x"]) == pytest.approx(np.maximum(isotonic_regression(wanted).x, 0))


def test_what_is_left_across_a_turning_valley_does_not_pass_for_a_rise(monkeypatch):
    def short_of_the_floor(local, v, length):
        at, y = along(local, v, length)
        return at.moved(np.array([0, -1e-13 * length])), y

    along, m = flat_directions._along, wp.Model()
    a, b = m.continuous("x", 2)
    m.minimize((b - a**2) ** 2 - a**8)
    monkeypatch.setattr(flat_directions, "_along", short_of_the_floor)
    monkeypatch.setattr(flat_directions, "fills_null_space", lambda _: False)
    assert wp.audit(m, {"x": 0}).verdict == "UNDECIDED"


def test_the_polish_leaves_a_bound_where_the_curvature_is_infinite():
    m, ones = wp.Model(), np.ones(5000)
    x = m.continuous("x", len(ones), lower=0)
    m.minimize((x**1.5 - 0.015 * x).sum())
    on_bound = Point(m.solve("ipopt", max_iter=0).problem, 0 * ones)
    with np.errstate(all="ignore"):
        end = polish(QuadraticModel(on_bound, 0.015 * ones, -ones), 0.03)
        assert polish(end, 0.03).at.x == pytest.approx(1e-4)


def test_a_warm_start_closes_the_gaps_of_many_bounds_as_a_cold_one_does():
    m = wp.Model()
    x, weights = m.continuous("x", 2 * N, lower=0, start=1), np.logspace(0, -5, 2 * N)
    m.minimize((weights * (np.cosh(x - m.data("shift", 0.0) * np.sin(np.arange(2 * N))))).sum())
    s = m.solve(start=m.solve(parameters={"shift": 1}), parameters={"shift": 1.05})
    assert [attempt.verdict for attempt in s.attempts] == ["LOCAL_OPTIMUM"]
    assert s["x"] == pytest.approx(np.maximum(1.05 * np.sin(np.arange(2 * N)), 0), abs=1e-8)
