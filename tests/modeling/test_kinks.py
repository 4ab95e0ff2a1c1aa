import pickle
import random
import warnings

import casadi as ca
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from sklearn.linear_model import Lasso

import wellposed as wp
from wellposed.modeling.comparisons import read_constraint
from wellposed.reductions.kinks.smooth import smoothed

RNG = np.random.default_rng(0)
A = RNG.normal(size=(30, 5))
B = A @ [2, 0, 0, -1, 0] + 0.3 * RNG.normal(size=30)
NAMES = list("abcde")


def lasso(weight=8.0):
    m = wp.Model()
    w = m.continuous("w", NAMES)
    m.minimize({"fit": ((A @ w - B) ** 2).sum(), "size": m.data("weight", weight) * abs(w).sum()})
    return m


def reference(weight):
    return Lasso(weight / 2 / len(B), fit_intercept=False, tol=1e-14).fit(A, B).coef_


@pytest.mark.parametrize("solver", ["ipopt", "highs", "slsqp", "uno", "piqp", "osqp", "auto"])
def test_a_lasso_is_solved_and_confirmed_as_global_in_the_users_terms(solver):
    seen = []
    s = lasso().solve(solver, callback=lambda iterate: seen.append(list(iterate.values)))
    found = wp.audit(s)
    assert s.status is wp.Status.CONVERGED and list(s.values) == seen[-1] == ["w"]
    np.testing.assert_allclose(s["w"], reference(8), atol=1e-5)
    assert s.objective == pytest.approx(sum(s.terms.values()), 1e-14)
    assert (found.verdict, found.scope, found.active) == (wp.Verdict.LOCAL_OPTIMUM, "global", [])
    assert "abs" not in repr(s) + repr(found) + str(s.to_frame().index)


def test_any_point_of_a_kinked_model_can_be_audited():
    m, best = lasso(), reference(8)
    assert wp.audit(m, {"w": best}).scope == "global"
    assert not wp.certify(m.solve()).proved
    with pytest.raises(ValueError, match="reformulated"):
        wp.audit(m, {"w": best}, duals={})
    off = wp.audit(m, {m["w"]: np.zeros(5)})
    assert off.verdict is wp.Verdict.NOT_STATIONARY and list(off.direction) == ["w"]
    assert wp.audit(m, {"w": best + 0.01 * (best == 0)}).verdict is wp.Verdict.NOT_STATIONARY


def test_a_path_of_weights_keeps_its_derivatives_and_has_sensitivities(monkeypatch):
    m = lasso()
    s = m.solve()
    slopes = wp.sensitivity(s)
    np.testing.assert_allclose(
        slopes["w", "weight"], (reference(8.1) - reference(8)) / 0.1, 0, 1e-7
    )
    assert slopes.objective["weight"] == pytest.approx(abs(s["w"]).sum())
    assert slopes["w", "weight"].index.tolist() == NAMES and "abs" not in repr(slopes)
    assert r"\ne" not in s.kkt().source()
    s = pickle.loads(pickle.dumps(s))
    for builder in ("gradient", "jacobian", "hessian"):
        monkeypatch.delattr(ca, builder)
    m.set_bounds("w", upper=9)
    for weight in (30, 1e-3, 0):
        s = m.solve(parameters={"weight": weight}, start=s)
        np.testing.assert_allclose(s["w"], reference(weight or 1e-9), atol=1e-5)


def test_a_weight_of_the_other_sign_is_not_rewritten():
    m = lasso()
    assert list(m.reformulated(parameters={"weight": -1}).variables) == ["w"]
    with pytest.raises(wp.UnsupportedModelError, match="the abs in term 'size'"):
        m.solve("highs", parameters={"weight": -1})


def linear_program(costs, spread):
    rows = np.block([[A, -spread], [-A, -spread]])
    return scipy.optimize.linprog(np.r_[np.zeros(5), costs], rows, np.r_[B, -B], bounds=(None,) * 2)


def in_a_function(r):
    e = ca.SX.sym("e")
    return ca.sum2(ca.Function("size", [e], [ca.fabs(e)]).map(30)(r.T))


@pytest.mark.parametrize(
    ("loss", "extra"),
    [
        (lambda r: abs(wp.Array(r)).sum(), 30),
        (lambda r: np.linalg.norm(wp.Array(r), 1), 30),
        (lambda r: sum(np.maximum(e, -e) for e in wp.Array(r)), 30),
        (lambda r: -ca.sum1(ca.fmin(r, 0)) + ca.sum1(ca.fmax(r, 0)), 60),
        (ca.norm_1, 30),
        (in_a_function, 30),
        (ca.norm_inf, 1),
        (lambda r: np.linalg.norm(wp.Array(r), np.inf), 1),
        (lambda r: abs(wp.Array(r)).reshape(5, 6).max(axis=1).max(), 1),
        (lambda r: -ca.mmin(ca.vertcat(r, -r)), 1),
    ],
)
def test_a_fit_in_the_1_norm_or_the_maximum_norm_is_a_linear_program(loss, extra):
    m = wp.Model()
    m.minimize(loss(A @ m.variable("w", 5) - B))
    best = linear_program(*((np.ones(30), np.eye(30)) if extra > 1 else ([1], np.ones((30, 1)))))
    s = m.solve("highs")
    assert s.objective == pytest.approx(best.fun) and wp.audit(s).scope == "global"
    assert sum(len(v.start) for v in m.reformulated().variables.values()) == 5 + extra


def test_the_smooth_model_reads_as_a_textbook_has_it():
    m = wp.Model()
    x = m.continuous("x", 5)
    m.minimize({"fit": abs(m.data("A", A) @ x - m.data("b", B)).sum()})
    smooth = m.reformulated()
    assert list(m.variables) == ["x"] and list(smooth.constraints) == ["fit.abs.1", "fit.abs.2"]
    assert r"t \ge A\,x - b" in smooth.latex() and "|" not in smooth.latex()
    s = smooth.solve("highs")
    np.testing.assert_allclose(s["fit.abs"], abs(A @ s["x"] - B), atol=1e-9)


def test_a_kinked_constraint_has_its_dual_its_label_and_its_conflict():
    m, target = wp.Model(), pd.Series({"a": 3.0, "b": -0.5, "c": 0.1})
    x = m.continuous("x", target.index)
    m.maximize(-((x - target) ** 2).sum())
    m.constraint("box", abs(x) <= m.data("limit", pd.Series(1.0, target.index)))
    s = m.solve()
    assert s.dual("box").to_dict() == pytest.approx({"a": 4, "b": 0, "c": 0}, abs=1e-6)
    assert wp.audit(s).active == ["box[a]"] and wp.audit(s).scope == "global"
    assert wp.sensitivity(s)["x", "limit"].loc["a"].tolist() == pytest.approx([1, 0, 0])
    m.constraint("far", x["b"] >= 2)
    assert sorted(wp.audit(m.solve()).conflict) == ["box[b]", "far"]


def test_a_nonlinear_minimax_fit_is_confirmed():
    t = np.linspace(0, 1, 21)
    m = wp.Model()
    a, k = m.continuous("a", start=1), m.continuous("k")
    errors = a * np.exp(k * t) - (1 + t)
    m.minimize(abs(errors).max())
    m.constraint("slack", abs(a) + abs(k) <= 9)
    s = m.solve()
    assert np.isclose(abs(s.value(errors)), s.objective).sum() == 3  # It equioscillates.
    assert wp.audit(s).verdict is wp.Verdict.LOCAL_OPTIMUM and len(wp.multistart(m, 3)) == 1


def test_only_built_in_solvers_that_take_the_smooth_model_get_it():
    sizes = []

    def own(problem, run):
        sizes.append(problem.n)
        return wp.Result(reference(8), wp.Status.FAILED)

    s = lasso().solve(own)
    assert sizes == [5] and "the abs in term 'size'" in s.message and "reformulated" in s.message
    assert wp.audit(s).scope == "global"
    with pytest.raises(wp.UnsupportedModelError, match="reformulated"):
        lasso().solve("highs", reformulate=False)
    assert "highs" in set(wp.compare(lasso(), progress=False).table.solver)
    m = wp.Model()
    m.minimize(abs(m.continuous("x", start=2) - np.linspace(0, 1, 20_001)).mean())
    assert m.solve("slsqp")["x"] == pytest.approx(0.5, abs=1e-3)  # Too large once rewritten.


def test_a_term_with_its_own_derivatives_stays_as_declared():
    m = wp.Model()
    x = m.continuous("x")
    m.minimize({"own": abs(x - 1) ** 3, "other": abs(x)})
    m.set_derivatives(
        "own",
        [x],
        value=lambda x: abs(x - 1) ** 3,
        gradient=lambda x: 3 * (x - 1) * abs(x - 1),
        hessian=lambda x: 6 * abs(x - 1),
    )
    assert list(m.reformulated().variables) == ["x", "other.abs"]
    assert m.solve()["x"] == pytest.approx(1 - 3**-0.5)


@pytest.mark.parametrize(
    "objective",
    [
        lambda x, y: -abs(x),
        lambda x, y: y * abs(x),
        lambda x, y: np.minimum(abs(x), 1),
        lambda x, y: np.tanh(abs(x)),
        lambda x, y: (abs(x) - 1) ** 2,
        lambda x, y: 1 / np.minimum(y + 1, 2),
        lambda x, y: np.where(x**2 <= 1, x**2, 2 * abs(x) - 1),
    ],
)
def test_a_kink_in_any_other_position_stays(objective):
    m = wp.Model()
    m.minimize(objective(m.continuous("x"), m.continuous("y", lower=0)))
    assert list(m.reformulated().variables) == ["x", "y"]


def test_a_kink_that_stays_is_named_by_the_audit():
    m = wp.Model()
    m.minimize({"flat": np.tanh(abs(m.continuous("x"))), "other": m.continuous("y") ** 2})
    found = wp.audit(m, {"x": 0, "y": 0})
    assert found.verdict is wp.Verdict.UNDECIDED and "the abs in term 'flat'" in found.summary


def test_no_global_claim_where_casadis_max_skips_nan():
    m = wp.Model()
    x = m.variable("x", start=1)
    m.minimize(ca.fmax(-ca.log(x), 0) + (x + 1) ** 2)  # At x = -1 this is 0.
    assert wp.audit(m.solve()).scope == "local"


def test_random_models_lose_nothing_and_gain_nothing():
    """At the kinks' own values all is as declared, and no other feasible choice does better."""
    r, rewritten = random.Random(0), 0
    steps = [
        lambda a, b: ca.fabs(a),
        lambda a, b: ca.fmax(a, b),
        lambda a, b: ca.fmin(a, b[1]),
        lambda a, b: ca.fmax(a, 0),
        lambda a, b: ca.mmax(a) + b,
        lambda a, b: b - ca.mmin(a),
        lambda a, b: ca.norm_1(ca.diag(a)) + b,
        lambda a, b: ca.norm_inf(a[:2]) + b,
        lambda a, b: ca.sum2(ca.fmax(ca.diag(a), b[0])) + ca.mmax(ca.diag(b)),
        lambda a, b: a + b,
        lambda a, b: r.choice([ca.fabs, ca.cosh, lambda e: e**2])(ca.fmax(a, b) / 9 - 0.1),
        lambda a, b: ca.mmax(inner := ca.fabs(a)) + inner,
        lambda a, b: a * np.array([r.choice([2, 1, 0, -1]) for _ in range(3)]),
        lambda a, b: ca.vertcat(a[2], b[0], a[2]),
        lambda a, b: r.choice([a**2, ca.exp(a / 9), a * b, ca.sqrt(ca.sumsqr(a)) + b, a / 3]),
    ]
    for _ in range(70):
        m = wp.Model()
        pool = [m.variable("x", 3, lower=r.choice([-9, 0])), m.variable("y", 3) - 0.5]
        pool.append(m.parameter("p", value=[1, -2, 0]) * pool[0])
        for _ in range(r.randint(2, 5)):
            pool.append(r.choice(steps)(pool[-1], r.choice(pool)))
        sign = r.choice([1, 1, -1])
        (m.minimize if sign > 0 else m.maximize)(ca.sum1(pool[-1]))
        m.add("row", read_constraint("row", r.choice(pool), None, [1, np.inf, 1]))
        smooth = m.reformulated()
        if len(smooth.variables) == 2:
            continue
        rewritten += 1
        x = RNG.uniform(0, 1, 6) * [1, 1, 1, -2, 2, 2]
        lifted = smoothed(m.declaration, p := m.declaration.flat_parameters())
        declared, tight = m.declaration.problem(x, p), lifted.point(x)
        posed = lifted.problem(tight, p)
        assert posed.objective(tight) == pytest.approx(declared.objective(x))
        assert posed.constraints(tight)[[0, 2]] == pytest.approx(declared.constraints(x)[[0, 2]])
        assert posed.violation(tight)[3 : posed.m].max() <= 1e-9 * abs(tight).max()
        looser = np.concatenate([
            np.full(len(part.start), ("max" in name or "abs" in name) - ("min" in name))
            for name, part in smooth.variables.items()
        ])  # fmt: skip
        for k in range(6, posed.n):
            other = tight + 0.01 * looser * (np.arange(posed.n) == k)
            if not posed.violation(other)[3 : posed.m].any():
                assert posed.objective(other) >= posed.objective(tight) - 1e-9
                assert (posed.constraints(other) >= posed.constraints(tight) - 1e-9)[[0, 2]].all()
    assert rewritten > 25


def test_a_solver_that_stalls_on_a_kink_is_told_of_it():
    m = wp.Model()
    x = m.continuous("x", 2)
    m.minimize(x @ x)
    m.constraint("outside", abs(x).sum() >= 1)
    assert "the abs in constraint 'outside'" in m.solve("ipopt").message


def test_the_smooth_model_warns_once_it_stands_for_another():
    m = wp.Model()
    x, y = m.continuous("x"), m.continuous("y", lower=0)
    m.minimize((abs(x) + y) ** 2 + (y + 4) ** 2 + m.data("p", 1) * abs(x - 1) + x**2)
    smooth = pickle.loads(pickle.dumps(m.reformulated()))
    with warnings.catch_warnings(action="error"):
        smooth.solve(parameters={"p": 2})
    with pytest.warns(UserWarning, match="convex position") as caught:
        smooth.solve("slsqp", parameters={"p": -1}, max_iter=1)
    assert caught[0].filename == __file__
    smooth.set_bounds("y", lower=-5)
    with pytest.warns(UserWarning, match="convex position"):
        smooth.solve()


def test_an_export_points_to_the_smooth_model(tmp_path):
    m = wp.Model()
    m.minimize(abs(A @ m.continuous("w", 5) - B).max())
    with pytest.raises(ValueError, match="reformulated"):
        m.write(tmp_path / "fit.lp")
    for export in (m.to_pyomo, lambda: m.write(tmp_path / "fit.nl")):
        with pytest.warns(UserWarning, match="reformulated") as caught:
            export()
        assert caught[0].filename == __file__
    m.reformulated().write(tmp_path / "fit.nl")
    assert wp.read(tmp_path / "fit.nl").solve().objective == pytest.approx(m.solve().objective)
