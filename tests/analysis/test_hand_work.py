"""Multipliers and KKT points, against answers that were worked out on paper."""

import json

import numpy as np
import pytest

import wellposed as wp
from wellposed import Verdict


def line(sign=1, scale=1.0):
    """The optimum is (2/3, 1/3), where `line` has the dual -4/3 and `cap` is slack."""
    m = wp.Model()
    x = m.continuous("x", 2)
    (m.minimize if sign > 0 else m.maximize)(sign * scale * (x[0] ** 2 + 2 * x[1] ** 2))
    m.constraint("line", x.sum() == 1)
    m.constraint("cap", x[0] <= 2)
    return m


BEST = {"x": [2 / 3, 1 / 3]}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("scale", [1, 1e-9])
@pytest.mark.parametrize(
    ("duals", "broken", "slips"),
    [
        ({"line": -4 / 3}, [], {}),
        ({"line": 4 / 3}, ["stationarity"], {"opposite sign": ["line"]}),
        ({"line": -1.33}, ["stationarity"], {"rounded": ["line"]}),
        ({"line": -1}, ["stationarity"], {"wrong value": ["line"]}),
        ({"line": -1.36}, ["stationarity"], {"wrong value": ["line"]}),
        ({"cap": 0}, ["stationarity"], {"missing": ["line"]}),
        ({"line": -4 / 3, "cap": 1}, ["stationarity", "complementarity"], {"inactive": ["cap"]}),
    ],
)
def test_each_slip_is_recognized(sign, scale, duals, broken, slips):
    duals = {name: float(f"{value * scale:.15g}") for name, value in duals.items()}
    found = wp.audit(line(sign, scale), BEST, duals=duals)
    assert (list(found.duals.broken), found.duals.slips) == (broken, slips)
    assert found.duals.correct == (not broken) and found.verdict is Verdict.LOCAL_OPTIMUM


def test_the_amounts_are_in_the_models_units():
    found = wp.audit(line(), BEST, duals={"line": -1, "cap": -3})
    assert found.duals.broken == {
        "stationarity": pytest.approx({"x[0]": -8 / 3, "x[1]": 1 / 3}),
        "sign": {"cap": -3},
        "complementarity": pytest.approx({"cap": -4}),
    }
    assert "Stationarity fails" in repr(found) and "Stationarity fails" in found._repr_html_()
    assert json.loads(json.dumps(found.to_dict()))["duals"]["correct"] is False


def test_a_rounded_point_is_recognized_and_still_judged_as_it_is():
    found = wp.audit(line(), {"x": [0.67, 0.33]}, duals={"line": -1.33})
    assert found.verdict is Verdict.NOT_STATIONARY
    assert found.duals.slips == {"rounded": ["x[0]", "x[1]", "line"]}
    assert "LOCAL_OPTIMUM" in found.duals.sentences[-1]
    wrong = wp.audit(line(), {"x": [0.7, 0.3]}, duals={"line": -1.4}).duals
    assert not wrong.slips and "not a KKT point" in wrong.sentences[-1]


def test_a_negative_multiplier_is_a_convention_only_at_a_kkt_point():
    m = wp.Model()
    x = m.continuous("x")
    m.minimize((x - m.data("target", 3)) ** 2)
    m.constraint("cap", x <= 1)
    assert wp.audit(m, {"x": 1}, duals={"cap": -4}).duals.slips == {"opposite sign": ["cap"]}
    case = wp.audit(m, {"x": 1}, duals={"cap": -2}, parameters={"target": 0}).duals
    assert case.broken == {"sign": {"cap": -2}} and not case.slips


def test_any_of_many_multipliers_is_right_and_bounds_may_be_left_out():
    m = wp.Model()
    x = m.continuous("x", ["a", "b"], lower=0)
    m.minimize(x.loc["b"] - 4 * x.loc["a"])
    m.constraint("twice", {"one": x.loc["a"] <= 1, "two": x.loc["a"] <= 1})

    def check(**duals):
        return wp.audit(m, {"x": [1, 0]}, duals=duals).duals

    assert check(twice={"two": 1, "one": 3}).correct and check(twice=[0, 4], x=[0, 1]).correct
    assert check(twice=[-3, -1]).slips == {"opposite sign": ["twice[one]", "twice[two]"]}
    assert check(twice=[0, 4], x=0).slips == {"wrong value": ["x[b] >= 0"]}
    with pytest.raises(ValueError, match="no constraint or variable 'thrice'"):
        check(thrice=1)


def test_a_solutions_own_duals_are_correct():
    for number in (15, 44, 71):
        s = wp.problems.hs(number).solve()
        duals = {name: s.dual(name) for name in [*s.model.constraints, "x"]}
        assert wp.audit(s, duals=duals).duals.correct


def test_the_cases_of_a_qp():
    m = wp.Model()
    x = m.continuous("x", lower=-1, upper=2)
    m.minimize(-(x**2))
    points = wp.kkt_points(m)
    assert [(p.values["x"], p.duals["x"], p.active) for p in points] == [
        (2, 4, ["x <= 2"]),
        (-1, 2, ["x >= -1"]),
        (0, 0, []),
    ]
    assert [p.verdict for p in points] == [Verdict.LOCAL_OPTIMUM] * 2 + [Verdict.NOT_OPTIMUM]
    assert points.complete
    m.minimize((x - 3) ** 2)
    reasons = [case.reason for case in wp.kkt_points(m).rejected]
    assert reasons == ["infeasible: it violates x <= 2 by 1", "negative multiplier on x >= -1"]


@pytest.mark.parametrize("seed", range(3))
def test_the_best_kkt_point_of_a_nonconvex_qp_beats_a_grid(seed):
    rng, m = np.random.default_rng(seed), wp.Model()
    x, H, c = m.continuous("x", 3, lower=-1, upper=1), rng.normal(size=(3, 3)), rng.normal(size=3)
    m.maximize(x @ H @ x + c @ x)
    m.constraint("cut", x.sum() <= 1)
    grid = np.mgrid[-1:1:41j, -1:1:41j, -1:1:41j].reshape(3, -1).T
    grid = grid[grid.sum(axis=1) <= 1 + 1e-12]
    best, points = ((grid @ H * grid).sum(axis=1) + grid @ c).max(), wp.kkt_points(m)
    assert best - 1e-9 <= points[0].objective <= best + 0.02
    assert all(wp.audit(m, p.values, duals=p.duals).duals.correct for p in points)


def test_a_nonlinear_list_says_that_it_may_be_incomplete():
    m = wp.Model()
    x, y = m.continuous("x"), m.continuous("y")
    m.minimize(x**2 + (y - 2) ** 2)
    m.constraint("parabola", y <= x**2)
    points = wp.kkt_points(m)
    assert sorted(p.values["x"] for p in points) == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])
    assert points[2].verdict is Verdict.NOT_OPTIMUM and points[2].duals == {
        "parabola": pytest.approx(4)
    }
    assert not points.complete and "may be incomplete" in repr(points)


def test_an_optimum_without_multipliers_is_listed_apart():
    points = wp.kkt_points(wp.problems.hs(13))
    assert len(points) == 0 and points.irregular[0].values["x"] == pytest.approx([1, 0], abs=1e-4)


@pytest.mark.parametrize("curved", [False, True])
def test_a_continuum_is_not_called_complete(curved):
    m = wp.Model()
    x = m.continuous("x", 2, lower=0)
    m.maximize(x @ x if curved else x.sum())
    m.constraint("rim", (x @ x if curved else x.sum()) <= 1)
    points = wp.kkt_points(m)
    assert not points.complete and "continuum" in points.note and len(points) <= 4


def test_without_an_objective_every_feasible_point_is_a_kkt_point():
    m = wp.Model()
    m.constraint("line", m.continuous("x", 2).sum() == 1)
    points = wp.kkt_points(m)
    assert len(points) == 1 and "continuum" in points.note


def test_huge_multipliers_on_a_squared_row_make_no_kkt_point():
    m = wp.Model()
    x = m.continuous("x")
    m.minimize(x)
    m.constraint("squared", (x - 1) ** 2 <= 0)
    points = wp.kkt_points(m)
    assert len(points) == 0 and [p.values["x"] for p in points.irregular] == pytest.approx([1])


def test_a_large_model_is_refused():
    for model in (wp.problems.hanging_chain(), wp.problems.circle_packing(4)):
        with pytest.raises(ValueError, match="too large"):
            wp.kkt_points(model)


@pytest.mark.parametrize(("weights", "unique"), [([1, 1], False), ([1, 0], True)])
def test_a_degenerate_vertex_names_every_active_row(weights, unique):
    m = wp.Model()
    x = m.continuous("x", 2)
    m.minimize(((x - 1 - np.array(weights) / 2) ** 2).sum())
    for name, row in {"a": x[0] <= 1, "b": x[1] <= 1, "c": x.sum() <= 2}.items():
        m.constraint(name, row)
    (point,) = points = wp.kkt_points(m)
    assert point.active == ["a", "b", "c"] and ("not unique" not in point.reason) == unique
    assert ("a: 1, b: 1, c: 0" in points._repr_html_()) != unique


@pytest.mark.parametrize(("power", "centre"), [(3, 0), (3, 2), (5, 0), (4, 2)])
def test_an_inflection_is_no_minimum(power, centre):
    m = wp.Model()
    m.minimize((m.continuous("x", lower=-1) - centre) ** power + 7)
    (flat,) = [point for point in wp.kkt_points(m) if not point.active]
    assert flat.reason.startswith("no minimum") == (power % 2 == 1)
    assert (flat.verdict is Verdict.NOT_OPTIMUM) == (power % 2 == 1)
