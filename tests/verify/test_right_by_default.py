"""`solve()` gives the right answer, in any units and whatever constant the objective holds."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.optimize import curve_fit, least_squares

import wellposed as wp
from tests import transformed_models


@pytest.mark.parametrize("kind", transformed_models.KINDS)
def test_restating_a_model_does_not_change_its_answer(kind):
    make = transformed_models.KINDS[kind]
    found = [transformed_models.outcome(make(np.random.default_rng(seed))) for seed in range(12)]
    assert set(found) == {"right"}


@pytest.mark.parametrize("kind", transformed_models.KINDS)
def test_a_named_solver_claims_no_wrong_answer(kind):
    make, solver = transformed_models.KINDS[kind], "highs" if kind == "milp" else "ipopt"
    cases = (make(np.random.default_rng(seed)) for seed in range(100, 106))
    assert "wrong" not in [transformed_models.outcome(case, solver) for case in cases]


def test_the_default_leaves_a_saddle_and_says_so_first():
    m = wp.Model("rectangle")
    side = m.continuous("side", 2)
    m.maximize(side[0] * side[1])
    m.constraint("circle", side @ side <= 50)
    s, alone = m.solve(), m.solve("ipopt")
    assert s.objective == pytest.approx(25) and s.verdict is wp.audit(s).verdict == "LOCAL_OPTIMUM"
    assert repr(s).startswith("Solution of 'rectangle': a local maximum")
    assert alone.verdict == "NOT_OPTIMUM" and "not a maximum" in repr(alone).splitlines()[0]
    assert pickle.loads(pickle.dumps(s)).verdict == s.to_dict()["verdict"] == "LOCAL_OPTIMUM"
    assert m.solve(options={"max_iter": 50}).verdict == "NOT_OPTIMUM"


def test_the_answer_is_exact_and_an_inactive_dual_is_zero():
    m = wp.Model()
    x = m.continuous("x", 2, lower=0, start=1)
    m.minimize(np.exp(x[0]) + (x[1] - 2) ** 2)
    m.constraint("loose", x.sum() <= 10)
    s = m.solve()
    assert (s["x"].tolist(), s.dual("loose"), s.objective) == ([0, 2], 0, 1)


def test_the_answer_is_never_worse_than_a_feasible_start():
    m = wp.Model()
    x = m.continuous("x", lower=0, upper=1, start=1e-4)
    m.minimize((x - 0.5) ** 2 - np.exp(-2000 * x))
    assert m.solve("ipopt")["x"] == pytest.approx(0.5)
    assert m.solve()["x"] == 0 and m.solve().verdict == "LOCAL_OPTIMUM"
    assert m.solve(max_iter=1).objective <= 0.4999**2 - np.exp(-0.2) + 1e-12


def test_a_plateau_is_not_converged():
    m, t = wp.Model(), np.linspace(0, 4, 9)
    p = m.continuous("p", 2, start=[1, 1])
    m.minimize(((p[0] * np.exp(-p[1] * t) - np.exp(-t)) ** 2).sum())
    s = m.solve("ipopt", start={"p": [1, 7e7]})
    assert s.status == "FAILED" and "plateau" in s.message


SQUARES = {
    "sum": lambda r: (r**2).sum(),
    "product": lambda r: r @ r,
    "mean": lambda r: 0.5 * np.mean(r * r) + 7,
    "loop": lambda r: sum(3 * entry**2 for entry in r),
    "norm": np.linalg.norm,
    "squared norm": lambda r: np.linalg.norm(r) ** 2,
    "root": lambda r: np.sqrt((r**2).mean()),
}


@pytest.mark.parametrize("form", SQUARES)
def test_a_sum_of_squares_begins_with_gauss_newton(form):
    residuals, _ = transformed_models.noisy_curve(np.random.default_rng(0), "decay")
    m = wp.Model()
    m.minimize(SQUARES[form](1e-4 * residuals(m.continuous("p", 2, start=[1, 1]))))
    s = m.solve()
    assert s.attempts[0].solver == "gauss-newton" and s.verdict == "LOCAL_OPTIMUM"
    assert s["p"] == pytest.approx(least_squares(residuals, [1, 1]).x, rel=1e-5)


def test_a_square_with_a_negative_weight_is_no_residual():
    m = wp.Model()
    x = m.continuous("x", lower=0, upper=2, start=1)
    m.minimize(np.sin(x) ** 2 - 2 * np.cos(x) ** 2)
    s = m.solve()
    assert "gauss-newton" not in [a.solver for a in s.attempts] and s["x"] == pytest.approx(0)


def test_a_row_must_hold_beside_its_own_terms():
    m = wp.Model()
    h, oh = (m.continuous(name, lower=0, start=0.1) for name in ("h", "oh"))
    m.constraint("water", h * oh == 1e-14)
    m.constraint("charge", h + 0.1 == oh)
    assert m.solve()["h"] == pytest.approx(1e-13, rel=1e-9, abs=0)
    wrong = {"h": 1e-9, "oh": 0.1 + 1e-9}
    assert wp.audit(m, wrong).verdict == "INFEASIBLE" and not wp.certify(m, wrong).proved


@pytest.mark.parametrize("solver", ["highs", "scip", "bonmin"])
@pytest.mark.parametrize(("demand", "big"), [(1e-8, 1e3), (1, 1e9), (1e-14, 1), (1e3, 1e19)])
def test_no_flow_passes_a_closed_valve(solver, demand, big):
    m = wp.Model()
    opened, flow = m.binary("opened"), m.continuous("flow", lower=0)
    m.minimize(1000 * opened + flow / demand)
    m.constraint("demand", flow >= demand)
    m.constraint("valve", flow <= big * opened)
    s = m.solve(solver)
    assert (s.status, s["opened"], s.objective) == ("CONVERGED", 1, pytest.approx(1001))


def test_a_big_m_in_a_nonlinear_model_is_branched_on():
    m = wp.Model()
    opened, made = m.binary("opened", 2), m.continuous("made", 2, lower=0)
    m.minimize(opened @ [1000, 1200] + made @ made)
    m.constraint("demand", made.sum() >= 0.01)
    m.constraint("plant", made <= 1e9 * opened)
    s = m.solve()
    assert s.status == "CONVERGED" and s["opened"].tolist() == [1, 0]


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_a_constant_does_not_close_a_gap(solver):
    rng = np.random.default_rng(3)
    weight = rng.integers(10, 100, 12)
    value, m = weight + rng.integers(0, 5, 12), wp.Model()
    take = m.binary("take", 12)
    m.maximize(m.data("base", 1e9) + take @ value)
    m.constraint("room", take @ weight <= 300)
    every = np.array(list(itertools.product([0, 1], repeat=12)))
    assert m.solve(solver)["take"] @ value == (every @ value)[every @ weight <= 300].max()


def test_a_constant_does_not_widen_the_audit_or_a_comparison():
    m = wp.Model()
    leave = m.continuous("leave", start=1.8e9)
    m.minimize(2 * (1e6 + ((leave - 1.8e9) / 600) ** 2))
    assert wp.audit(m, {"leave": 1.8e9 + 900}).verdict != "LOCAL_OPTIMUM"
    m = wp.Model()
    x = m.continuous("x", lower=-3, upper=6, start=5)
    m.minimize(1e6 + np.sin(3 * x) + 0.1 * x**2)
    runs = {"ipopt": {}, "other": {"solver": "ipopt", "start": {"x": -0.5}}}
    assert wp.compare(m, runs, progress=False).table.outcome.tolist()[0] == "another local optimum"


def test_an_unbounded_integer_model_has_no_optimum():
    m = wp.Model()
    n = m.integer("n", 2, lower=0)
    m.maximize(n[0])
    m.constraint("pairs", n[0] == n[1])
    s = m.solve()
    assert (s.status, s.verdict) == ("UNBOUNDED", "NOT_OPTIMUM")
    m = wp.Model()
    m.maximize(np.sqrt(m.integer("n", lower=1)))
    assert m.solve(time_limit=5).status != "CONVERGED"


def test_no_global_claim_beside_a_dip_that_the_solver_cannot_see():
    m = wp.Model()
    treat, c = m.binary("treat"), m.continuous("c", lower=0, upper=1, start=0.5)
    m.minimize(treat * (np.log(c) + 30) ** 2 + 50 * (1 - treat))
    s = m.solve(time_limit=10)
    assert s.objective < 1e-3 or wp.audit(s).scope == "local"


def test_own_derivatives_are_checked_against_the_term():
    m = wp.Model()
    x = m.continuous("x")
    m.minimize({"hill": np.cos(x)})
    own = {"value": np.cos, "gradient": lambda x: -np.sin(x), "hessian": lambda x: 1.0}
    m.set_derivatives("hill", [x], **own)
    assert m.solve("ipopt").verdict == wp.audit(m, {"x": 0}).verdict == "NOT_OPTIMUM"
    m.set_derivatives("hill", [x], **own | {"gradient": lambda x: x - 1})
    with pytest.raises(ValueError, match=r"gradient .* 'hill'"):
        m.solve()


def test_no_alarm_where_the_declared_gradients_are_independent():
    lasso, wire = wp.Model(), wp.Model()
    x = lasso.continuous("x", 2, lower=0)
    lasso.minimize(((x - [0.2, 2]) ** 2).sum() + abs(x).sum())
    side = wire.continuous("side", 2, lower=0, start=1)
    wire.minimize(side.sum())
    wire.constraint("area", side**2 >= [1, 4e-6])
    for m in (lasso, wire):
        a = wp.audit(m.solve())
        assert (a.verdict, a.dependent, a.vanishing) == ("LOCAL_OPTIMUM", [], [])


def test_a_square_that_is_written_out_twice_is_one():
    m = wp.Model()
    x = m.continuous("x", 3, start=[1, 2, 3])
    m.minimize(((x[0] - np.exp(x[1])) * (x[0] - np.exp(x[1]))) ** 3 + x[2] ** 6)
    assert m.solve().verdict == "LOCAL_OPTIMUM"
    m.minimize((x[0] - x[1] + 1) * (x[0] + x[1] + 1) + x @ x / 2)
    assert m.solve(max_iter=50).verdict != "LOCAL_OPTIMUM"


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_narrow_resonance_at_five_gigahertz(seed):
    detuning = np.linspace(-2e5, 2e5, 81)

    def peak(f, height, centre, width):
        return height / (1 + ((f - centre) / width) ** 2)

    y = peak(detuning, 3, 2e4, 3e4) + 0.05 * np.random.default_rng(seed).normal(size=81)
    spread = curve_fit(peak, detuning, y, [3, 2e4, 3e4])[1]
    m = wp.Model()
    p = m.continuous("p", 3, lower=0, start=[1e-9, 5e9, 1e5])
    residuals = peak(5e9 + detuning, *p) - 1e-9 * y
    m.minimize((residuals**2).sum())
    s = m.solve()
    assert s.verdict == "LOCAL_OPTIMUM"
    variances = np.diag(wp.covariance(s, residuals)) * [1e18, 1, 1]
    assert variances == pytest.approx(np.diag(spread), rel=1e-3)


def test_a_cent_over_a_budget_of_billions_is_not_converged():
    rng = np.random.default_rng(3)
    cost, m = rng.integers(1e10, 9e10, 14).astype(float), wp.Model()
    take, budget = m.binary("take", 14), cost[::2].sum() - 1
    m.maximize(take @ (cost + rng.integers(0, 1000, 14)))
    m.constraint("budget", take @ cost <= budget)
    s = m.solve("scip")
    assert s.status != "CONVERGED" or s["take"] @ cost <= budget


@pytest.mark.parametrize("groups", [1, 300])
def test_a_line_is_fitted_to_unix_times(groups):
    rng, m = np.random.default_rng(0), wp.Model()
    seconds = rng.uniform(0, 10, (groups, 8))
    y = 2 * seconds + rng.normal(size=(groups, 1)) + 0.01 * rng.normal(size=seconds.shape)
    level, slope = m.continuous("level", (groups, 1)), m.continuous("slope")
    m.minimize(((level + slope * (1.7e9 + seconds) - y) ** 2).sum())
    assert m.solve()["slope"] == pytest.approx(2, rel=1e-2)
