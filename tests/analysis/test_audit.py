import json
import pickle

import casadi as ca
import numpy as np
import pytest

import wellposed as wp
from wellposed.files.atomic import to_json
from wellposed.models.lme.literal import LiteralLME

HS71 = [1, 4.74299963, 3.82114998, 1.37940829]


def test_a_solution_and_its_bare_point_get_the_same_findings():
    m = wp.problems.hs(71)
    s = m.solve()
    solved, bare = wp.audit(s), wp.audit(m, {"x": HS71})
    assert (solved.estimated, bare.estimated) == (False, True)
    for a in (solved, bare):
        assert a.verdict is wp.Verdict.LOCAL_OPTIMUM
        assert a.active == ["c1", "c2", "x[0] >= 1"]
        assert a.weakly_active == a.dependent == a.vanishing == a.scaling == a.conflict == []
        assert a.direction is None
        assert a.residuals.within(1e-6)
        for name in ("c1", "c2", "x"):
            assert a.dual(name) == pytest.approx(s.dual(name), abs=1e-6)


def test_a_rounded_point_needs_a_looser_tolerance():
    m, point = wp.problems.hs(71), {"x": np.round(HS71, 4)}
    assert wp.audit(m, point).verdict is wp.Verdict.INFEASIBLE
    assert "raise the tolerance" in wp.audit(m, point).summary
    assert wp.audit(m, point, tolerance=1e-3).verdict is wp.Verdict.LOCAL_OPTIMUM


def test_success_at_a_maximum_is_refuted_with_a_direction(model):
    m = model(lambda x: -(x**2), lower=-1, upper=1)
    s = m.solve("ipopt")
    a = wp.audit(s)
    assert (s.status, a.verdict) == (wp.Status.CONVERGED, wp.Verdict.NOT_OPTIMUM)
    assert a.curvature == pytest.approx(-2)
    assert m.solve(start={"x": 0.1 * a.direction["x"]}).objective == pytest.approx(-1)


def test_curvature_is_the_least_eigenvalue_in_the_users_units(model):
    Q = np.array([[900.0, 20, 1], [20, 3, 1], [1, 1, 2]])
    a = wp.audit(model(lambda x: ca.bilin(Q, x, x) / 2, n=3), {"x": 0})
    assert a.curvature == pytest.approx(np.linalg.eigvalsh(Q)[0])


def test_a_maximized_model_is_judged_in_its_own_sense():
    m = wp.Model()
    x = m.variable("x", 2)
    m.maximize(x[1])
    m.constraint("circle", ca.sumsqr(x) == 1)
    top, bottom, side = (wp.audit(m, {x: p}) for p in ([0, 1], [0, -1], [1, 0]))
    assert (top.verdict, top.objective) == ("LOCAL_OPTIMUM", 1)
    assert "local maximum" in top.summary
    assert top.dual("circle") == pytest.approx(0.5)
    assert bottom.verdict == "NOT_OPTIMUM"
    assert np.abs(bottom.direction["x"]) == pytest.approx([1, 0])
    assert side.verdict == "NOT_STATIONARY"
    assert side.direction["x"] == pytest.approx([0, 1])


@pytest.mark.parametrize("solver", ["ipopt", "uno", "slsqp"])
def test_a_weakly_active_bound_is_found_whichever_solver_ran(model, solver):
    m = model(lambda x: x[0] ** 2 + x[1], n=2, lower=0, start=1)
    a = wp.audit(m.solve(solver))
    assert a.verdict == "LOCAL_OPTIMUM"
    assert (a.active, a.weakly_active) == (["x[0] >= 0", "x[1] >= 0"], ["x[0] >= 0"])


@pytest.mark.parametrize(("cross", "verdict"), [(4, "LOCAL_OPTIMUM"), (-4, "NOT_OPTIMUM")])
def test_curvature_counts_only_inside_the_cone(model, cross, verdict):
    m = model(lambda x: ca.sumsqr(x) + cross * x[0] * x[1], n=2, lower=0)
    a = wp.audit(m, {"x": 0})
    assert a.verdict == verdict
    assert a.direction is None or (a.direction["x"] > 0).all()


def test_many_weak_rows_give_a_direction_or_an_honest_undecided(model):
    assert (
        wp.audit(model(lambda x: -ca.sumsqr(x), n=40, lower=0), {"x": 0}).verdict == "NOT_OPTIMUM"
    )
    copositive = model(lambda x: ca.sum1(x) ** 2 - 0.5 * ca.sumsqr(x), n=40, lower=0)
    a = wp.audit(copositive, {"x": 0})
    assert a.verdict == "UNDECIDED"
    assert "too many active constraints have a dual of zero" in a.summary


@pytest.mark.parametrize("x", [0, 1e-12, 1e-8, 1e-4])
@pytest.mark.parametrize(
    "objective",
    [
        lambda x: x**3,
        lambda x: -(x**4),
        lambda x: (x + 1) ** 3 - 3 * (x + 1) ** 2 + 3 * (x + 1),
    ],
)
def test_a_point_that_only_looks_like_a_minimum_is_not_called_one(model, objective, x):
    a = wp.audit(model(objective), {"x": x})
    assert a.verdict in ("UNDECIDED", "NOT_OPTIMUM")
    assert objective(x + 0.1 * a.direction["x"]) < objective(x)


@pytest.mark.parametrize("objective", [lambda x: 1e-10 * (x - 1) ** 2, lambda x: 1e-9 * x])
def test_a_slope_in_small_units_is_still_a_slope(model, objective):
    a = wp.audit(model(objective), {"x": 0})
    assert a.verdict == "NOT_STATIONARY"
    assert objective(0.1 * a.direction["x"]) < objective(0)


@pytest.mark.parametrize(
    "objective",
    [
        lambda x: x**2 - ca.fabs(x),
        lambda x: -ca.fabs(x),
        lambda x: 0.01 * ca.tanh(ca.fabs(x)) - x**2,
        lambda x: x**2 + 2 * x * ca.fabs(x),
        lambda x: x**2 + ca.floor(x),
    ],
)
def test_derivatives_at_a_kink_are_not_believed(model, objective):
    a = wp.audit(model(objective), {"x": 0})
    assert a.verdict == "UNDECIDED"
    assert "not smooth" in a.summary


def test_a_slope_beside_a_kink_is_told_from_one_beside_a_smooth_minimum(model):
    kink = wp.audit(model(lambda x: ca.tanh(ca.norm_2(x)), n=2), {"x": [1e-9, 1e-9]})
    smooth = wp.audit(model(lambda x: 1e3 * ca.sumsqr(x), n=2), {"x": [1e-6, 1e-6]})
    assert kink.verdict == smooth.verdict == "NOT_STATIONARY"
    assert "kink" in kink.summary and kink.direction is None
    assert "kink" not in smooth.summary and (smooth.direction["x"] < 0).all()


@pytest.mark.parametrize("lower", [None, 0])
def test_a_flat_minimum_is_confirmed(model, lower):
    flat = wp.audit(model(lambda x: x**4, start=1, lower=lower).solve())
    assert (flat.verdict, flat.scope, flat.direction) == ("LOCAL_OPTIMUM", "global", None)


def test_a_fading_slope_is_no_optimum_though_it_is_convex(model):
    fading = wp.audit(model(lambda x: ca.exp(-x)).solve())
    assert (fading.verdict, fading.scope, fading.direction) == ("NOT_STATIONARY", "local", {"x": 1})


@pytest.mark.parametrize("objective", [lambda x: x**1.5 + x, lambda x: x * ca.log(x) + 11 * x])
def test_derivatives_may_blow_up_at_a_bound(model, objective):
    assert wp.audit(model(objective, lower=0, start=1).solve()).verdict == "LOCAL_OPTIMUM"


@pytest.mark.parametrize("solver", ["ipopt", "highs", "osqp"])
def test_any_point_on_an_optimal_face_of_an_lp_is_an_optimum(model, solver):
    m = model(lambda x: x[0] + x[1], lambda x: x[0] + x[1] >= 1, n=2, lower=0)
    assert wp.audit(m.solve(solver)).verdict == "LOCAL_OPTIMUM"


def test_unused_variables_and_a_constant_objective_do_not_hide_an_optimum(model):
    assert wp.audit(model(lambda x: ca.cosh(x[0] - 1), n=3).solve()).verdict == "LOCAL_OPTIMUM"
    feasibility = model(lambda x: 0, lambda x: ca.sumsqr(x) == 1, n=2, start=1)
    assert wp.audit(feasibility.solve()).verdict == "LOCAL_OPTIMUM"


def test_only_the_rows_that_depend_on_each_other_are_named(model):
    rows = (lambda x: x[0] + x[1] == 1, lambda x: x[2] >= 1, lambda x: 2 * x[0] + 2 * x[1] == 2)
    a = wp.audit(model(ca.sumsqr, *rows, n=3), {"x": [0.5, 0.5, 1]})
    assert (a.verdict, a.dependent) == ("LOCAL_OPTIMUM", ["c0", "c2"])


def test_a_vanishing_gradient_is_named_and_its_tangent_is_not_trusted(model):
    m = model(lambda x: -(x**2), lambda x: x**4 <= 0, start=1)
    for a in (wp.audit(m, {"x": 0}), wp.audit(m.solve("ipopt"))):
        assert (a.verdict, a.vanishing) == ("UNDECIDED", ["c0"])


def test_hs13_has_no_kkt_point_and_the_audit_says_why():
    m = wp.problems.hs(13)
    tip = wp.audit(m, {"x": [1, 0]})
    assert (tip.verdict, tip.direction) == ("NOT_STATIONARY", None)
    for a in (wp.audit(m.solve()), tip, wp.audit(m, {"x": [1 + 4e-6, 0]})):
        assert a.verdict in ("UNDECIDED", "NOT_STATIONARY")
        assert a.dependent == ["c1", "x[1] >= 0"]
        assert "constraint qualification fails" in a.summary


def test_the_printed_lme_equation_fails_where_a_neighbour_sits_on_its_minimum():
    X = np.array([[-2.0], [-3], [-1], [2], [1], [3]])
    m = LiteralLME(sigma_x=0.5).formulate(X, [0, 1, 1, 0, 1, 1], minima=[0, 3], radius=1.2)
    K = ca.evalf(m["K_x"]).full()

    def audit(Z):
        # These weights make g level at both minima, up to a slope that the equation allows.
        slopes = (Z - Z[[0, 3], None]) * np.exp(-((Z - Z[[0, 3], None]) ** 2) / 2)
        alpha = np.array([-1.0, 0, 0, -1, 0, 0])
        alpha -= np.linalg.pinv(slopes) @ (slopes @ alpha - 1e-4)
        return wp.audit(m, {"alpha": alpha, "beta": np.linalg.solve(K, Z)})

    assert audit(np.array([-3.0, -4, -2, 3, 2, 4])).vanishing == []
    collapsed = audit(np.array([-3.0, -3, -2, 3, 2, 4]))
    assert collapsed.vanishing == ["neighbours[1]"]
    assert "neighbours[1]" in collapsed.summary


def test_a_conflict_is_cut_down_to_the_rows_that_it_needs(model):
    rows = [lambda x: ca.diff(x) >= 0, lambda x: x[2] >= 1, lambda x: x[4] <= 0]
    m = model(ca.sumsqr, *rows, lambda x: ca.sum1(x) <= 50, n=12)
    a = wp.audit(m.solve())
    assert a.verdict == "INFEASIBLE"
    assert a.conflict == ["c0[2]", "c0[3]", "c1", "c2"]
    assert a.feasible_point is None


def test_one_conflict_is_picked_among_several_and_may_hold_bounds(model):
    m = model(ca.sumsqr, lambda x: x[:2] + x[2:] >= 3, n=4, upper=1)
    conflicts = [[f"c0[{i}]", f"x[{i}] <= 1", f"x[{i + 2}] <= 1"] for i in (0, 1)]
    assert wp.audit(m.solve()).conflict in conflicts


def test_a_false_report_of_infeasibility_comes_with_a_feasible_start(model):
    m = model(ca.sumsqr, lambda x: ca.sumsqr(x) == 1, n=2)
    a = wp.audit(m.solve("ipopt"))
    assert (a.verdict, a.violated, a.conflict) == ("INFEASIBLE", {"c0": pytest.approx(1)}, [])
    assert a.vanishing == ["c0"]
    assert m.solve(start=a.feasible_point).status is wp.Status.CONVERGED


def test_a_point_outside_its_bounds(model):
    a = wp.audit(model(ca.sumsqr, n=(2, 3), upper=1), {"x": [[0, 0, 0], [0, 0, 3]]})
    assert a.violated == {"x[1, 2] <= 1": 2}


def test_bad_scaling_is_named(model):
    m = model(lambda x: (x[0] - 1) ** 2 + (x[1] / 1e7 - 1) ** 2, lambda x: 1e9 * x[0] <= 1e8, n=2)
    a = wp.audit(m, {"x": [0.1, 1e7]})
    assert a.verdict == "LOCAL_OPTIMUM"
    assert "'c0'" in a.scaling[0]
    assert "'x[1]'" in a.scaling[1]


def test_a_nan_is_traced_to_its_source(model):
    a = wp.audit(model(lambda x: x, lambda x: ca.log(x) <= 1), {"x": -1})
    assert a.verdict == "UNDECIDED"
    assert "'c0'" in a.summary


def test_parameters_are_those_of_the_solve_or_the_call():
    m = wp.problems.tin_can()
    s = m.solve(parameters={"volume": 500})
    assert wp.audit(s).verdict == "LOCAL_OPTIMUM"
    assert wp.audit(m, s.values, parameters={"volume": 500}).verdict == "LOCAL_OPTIMUM"
    assert wp.audit(m, s.values).verdict == "NOT_STATIONARY"


def test_wrong_calls_say_what_is_wrong():
    m = wp.problems.tin_can()
    with pytest.raises(TypeError, match=r"audit\(model, point\)"):
        wp.audit(m)
    with pytest.raises(ValueError, match="lacks a value for h"):
        wp.audit(m, {"r": 1})
    with pytest.raises(ValueError, match="no variable 'z'"):
        wp.audit(m, {"r": 1, "h": 1, "z": 1})
    with pytest.raises(TypeError, match="dict"):
        wp.audit(m, [1, 1])
    with pytest.raises(ValueError, match="tolerance"):
        wp.audit(m.solve(), tolerance=0)


def test_names_stay_text_and_a_long_list_is_summarized():
    m = wp.Model("<b>$x$</b>")
    x = m.variable("<i>", 500)
    m.minimize(ca.sumsqr(x))
    m.constraint("<script>", x >= 1)
    a = wp.audit(m.solve())
    html = a._repr_html_()
    assert not any(tag in html for tag in ("<b>", "<i>", "<script>", "$x$"))
    assert "<script> (500 entries" in repr(a)
    assert len(html) < 2000
    assert json.loads(to_json(a.to_dict()))["verdict"] == "LOCAL_OPTIMUM"
    assert pickle.loads(pickle.dumps(a)).active == a.active
