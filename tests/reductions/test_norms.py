"""2-norms at and away from their corners, against closed forms and first-order methods."""

import pickle

import casadi as ca
import numpy as np
import pytest
from scipy.special import expit

import wellposed as wp

V, AIM = wp.Verdict, np.array([3.0, 4.0])
NAMES = {"np": np, "ca": ca}
SPELLINGS = [
    "np.linalg.norm(x)",
    "np.hypot(x[0], x[1])",
    "np.sqrt((x**2).sum())",
    "np.sqrt(x @ x)",
    "(x[0] ** 2 + x[1] ** 2) ** 0.5",
    "np.linalg.norm(np.stack([x, 2 * x]), axis=1).sum() / 3",
    "ca.norm_2(x)",
]


def assert_global(s):
    assert s.status is wp.Status.CONVERGED and s.verdict is V.LOCAL_OPTIMUM
    assert wp.audit(s).scope == "global"


@pytest.mark.parametrize("solver", ["auto", "ipopt"])
@pytest.mark.parametrize("weight", [4, 20])
@pytest.mark.parametrize("norm", SPELLINGS)
def test_shrinkage(norm, weight, solver):
    m = wp.Model()
    x = m.continuous("x", 2)
    m.minimize(weight * eval(norm, NAMES | {"x": x}) + ((x - AIM) ** 2).sum())
    s = m.solve(solver)
    assert s["x"] == pytest.approx(AIM * max(1 - weight / 10, 0), abs=1e-7)
    assert_global(s)
    assert (s.solver == "clarabel") == (solver == "auto") and repr(s)


@pytest.mark.parametrize("square", ["# ** 2", "# * #", "np.square(#)", "(2 * #) ** 2 / 4"])
@pytest.mark.parametrize("norm", SPELLINGS[:3])
def test_a_squared_norm_at_its_zero(square, norm):
    m = wp.Model()
    m.minimize(eval(square.replace("#", norm), NAMES | {"x": m.continuous("x", 2) - AIM}))
    s = m.solve()
    assert s["x"] == pytest.approx(AIM)
    assert_global(s)


@pytest.mark.parametrize("unit, price", [(1, 1), (1e-7, 1e5), (1e8, 1e-9)])
def test_a_bound_on_a_norm_has_its_dual_in_any_units(unit, price):
    m = wp.Model()
    v = m.continuous("v", ["east", "north"])
    m.maximize(price * v @ AIM + 1e6 * price * unit)
    m.constraint("speed", np.linalg.norm(v) <= m.data("limit", 2 * unit))
    s = pickle.loads(pickle.dumps(m.solve()))
    assert s["v"].tolist() == pytest.approx(0.4 * unit * AIM, 1e-6, 0)
    assert s.dual("speed") == pytest.approx(5 * price, 1e-6, 0)
    assert_global(s)


def group_lasso(loss, groups):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(60, 3 * groups))
    b = 1.0 * (A[:, :3] @ [1, -2, 1.5] + rng.normal(size=60) > 0)
    link, best = expit if loss == "logistic" else np.positive, np.zeros((groups, 3))
    step = 1 / np.linalg.norm(A, 2) ** 2
    for _ in range(3000):
        best = best - step * (A.T @ (link(A @ best.ravel()) - b)).reshape(-1, 3)
        best *= np.maximum(0, 1 - 8 * step / np.linalg.norm(best, axis=1, keepdims=True))
    m = wp.Model()
    w = m.continuous("w", (groups, 3))
    z = A @ w.ravel()
    fit = np.logaddexp(0, z) - b * z if loss == "logistic" else (z - b) ** 2 / 2
    m.minimize(fit.sum() + 8 * np.linalg.norm(w, axis=1).sum())
    return m, best


@pytest.mark.parametrize("loss, groups", [("squares", 4), ("squares", 40), ("logistic", 6)])
def test_group_lasso(loss, groups):
    m, best = group_lasso(loss, groups)
    s = m.solve()
    assert s["w"] == pytest.approx(best, abs=1e-4) and not best.all()
    assert_global(s)
    assert wp.audit(m.copy(), {"w": best}).scope == "global"
    for wrong in (0 * best, 0.98 * best, best + 0.01):
        assert wp.audit(m, {"w": wrong}).verdict is not V.LOCAL_OPTIMUM


@pytest.mark.parametrize("size, loss", [(4, np.square), (12, np.square), (4, np.cosh)])
def test_total_variation_whose_multipliers_are_not_unique(size, loss):
    noisy = 0.05 * np.random.default_rng(0).normal(size=(size, size))
    m = wp.Model()
    u = m.continuous("u", noisy.shape)
    slopes = u - np.roll(u, 1, 0), u - np.roll(u, 1, 1)
    m.minimize(loss(u - noisy).sum() + 0.3 * np.hypot(*slopes).sum())
    s = m.solve()
    assert s["u"] == pytest.approx(np.full(noisy.shape, noisy.mean()), abs=1e-4)
    assert_global(s)


@pytest.mark.parametrize("pull, verdict", [(0.9, True), (1, False), (1.1, False)])
def test_a_corner_of_a_model_that_is_not_convex(pull, verdict):
    m = wp.Model()
    x = m.continuous("x", 2, lower=-1, upper=1, start=0.01)
    m.minimize(np.linalg.norm(x) - pull * x[0] - x[0] ** 2)
    audit = wp.audit(m, {"x": [0, 0]})
    assert (audit.verdict is V.LOCAL_OPTIMUM) == verdict and audit.scope == "local"
    assert (
        m.solve(start={"x": 0})["x"] == pytest.approx([0, 0] if verdict else [1, 0], abs=1e-7)
        or pull == 1
    )


def test_a_norm_that_is_wanted_larger_is_no_cone():
    m = wp.Model()
    x = m.continuous("x", 2, start=[1, 0.5])
    m.minimize((x - [0.3, 0.4]) @ (x - [0.3, 0.4]))
    m.constraint("outside", np.linalg.norm(x) >= 1)
    s = m.solve()
    assert s["x"] == pytest.approx([0.6, 0.8]) and wp.audit(s).scope == "local"
    with pytest.raises(wp.UnsupportedModelError, match="convex position"):
        m.solve("clarabel")


def test_squares_in_a_row_and_a_matrix_in_the_objective():
    m, Q = wp.Model(), np.array([[2, 1], [1, 2.0]])
    x = m.continuous("x", 2)
    m.minimize(x @ Q @ x + np.linalg.norm(x - 5))
    m.constraint("disc", 2 - ((x - 3) ** 2).sum() >= 0)
    s = m.solve("clarabel")
    assert s["x"] == pytest.approx([2, 2], 1e-4) and s.dual("disc") == pytest.approx(
        6 - 0.5**1.5, 1e-3
    )
    assert_global(s)


@pytest.mark.parametrize("side, status", [(3, "LOCALLY_INFEASIBLE"), (None, "UNBOUNDED")])
def test_cone_programs_without_an_optimum(side, status):
    m = wp.Model()
    x = m.continuous("x", 2, lower=side)
    m.maximize(2 * x[0] - np.linalg.norm(x))
    m.constraint("near", np.hypot(x[1], 0 if side is None else x[0]) <= 1)
    assert m.solve().status.name == status


@pytest.mark.parametrize("loss", [np.square, np.cosh])
def test_the_deviation_of_a_long_vector_keeps_derivatives_sparse(loss):
    data = np.random.default_rng(0).normal(size=1500)
    m = wp.Model()
    x = m.continuous("x", len(data))
    m.minimize(loss(x - data).mean() + 0.5 * x.std())
    s = m.solve()
    assert_global(s)
    found = s.examined().found
    assert loss is np.square or len(found.at.problem.functions.hessian_pattern[0]) < 4 * len(data)
    slope = 2 * (s["x"] - data) if loss is np.square else np.sinh(s["x"] - data)
    assert slope == pytest.approx(-0.5 * (s["x"] - s["x"].mean()) / s["x"].std(), abs=1e-3)


@pytest.mark.parametrize("called", [False, True])
def test_the_huge_curvature_beside_a_corner_excuses_no_slope(called):
    a = ca.MX.sym("a", 2)
    norm = ca.Function("length", [a], [ca.norm_2(a)]) if called else np.linalg.norm
    for seed in range(4):
        rng, m = np.random.default_rng(seed), wp.Model()
        corner, turn = rng.uniform(0.5, 1, 3), np.linalg.qr(rng.normal(size=(3, 3)))[0]
        u = turn @ (m.continuous("x", 3, start=1) - corner)
        m.minimize(norm(u[:2]) - u[:2] @ [1.2, 1.6] + (u[:2] ** 2).sum() + np.cosh(u[2]))
        audit = wp.audit(m, {"x": corner + 2e-16 * rng.normal(size=3)})
        assert audit.verdict is not V.LOCAL_OPTIMUM
