import casadi as ca
import numpy as np
import pytest

import wellposed as wp


def himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2 + 0.1 * x[0]


def test_each_optimum_comes_once_best_first_with_its_count(model):
    optima = wp.multistart(model(himmelblau, n=2, lower=-5, upper=5), starts=24)
    assert [round(s["x"][0], 1) for s in optima] == [-3.8, -2.8, 3.0, 3.6]
    assert sum(optima.counts) == optima.starts == 24
    assert optima.verdicts == [wp.Verdict.LOCAL_OPTIMUM] * 4
    assert "4 optima" in repr(optima)


def test_the_best_of_a_maximized_model_is_the_highest():
    m = wp.Model()
    x = m.variable("x", lower=-1, upper=2)
    m.maximize(x**2)
    assert [s.objective for s in wp.multistart(m, 8)] == pytest.approx([4, 1])


def test_saddles_inflections_and_failures_are_left_out(model):
    well = wp.multistart(model(lambda x: (x**2 - 1) ** 2), [{"x": 0}, {"x": 2}, {"x": 3}])
    assert (well.counts, well.rejected) == ([2], {wp.Verdict.NOT_OPTIMUM: 1})
    assert len(wp.multistart(model(lambda x: x**3), [{"x": 1}, {"x": 2}])) == 0
    assert len(wp.multistart(model(lambda x: ca.exp(-x)), 3)) == 0
    nothing = wp.multistart(model(lambda x: x, lambda x: x**2 <= -1), 2)
    assert "0 optima" in repr(nothing) and "0 optima" in nothing._repr_html_()
    with pytest.raises(IndexError, match="2 LOCALLY_INFEASIBLE"):
        nothing[0]


def test_a_flat_optimum_counts_once(model):
    quartic = wp.multistart(model(lambda x: (x**2 - 1) ** 4), 8)
    assert (len(quartic), quartic.verdicts[0]) == (2, "LOCAL_OPTIMUM")
    valley = wp.multistart(model(lambda x: (x[0] + x[1] - 1) ** 2, n=2), 8)
    assert valley.counts == [8]


def test_the_box_limits_the_starts_but_not_the_solves(model):
    m = model(lambda x: ca.cos(x), start=3)
    far = wp.multistart(m, 4, box={"x": (102, 103)})
    assert [s["x"] for s in far] == pytest.approx([33 * np.pi])


def test_the_seed_decides_and_workers_change_nothing(model):
    m = model(himmelblau, n=2)
    runs = [wp.multistart(m, 8, seed=s, n_jobs=n) for s, n in [(1, 1), (1, 2), (2, 1)]]
    serial, parallel, other = ([s.history["x"].tolist() for s in run] for run in runs)
    assert serial == parallel != other
    assert runs[0].counts == runs[1].counts
    assert runs[1][0].value(2 * m["x"][0]) == 2 * runs[0][0]["x"][0]


def test_settings_reach_the_solver():
    (can,) = wp.multistart(wp.problems.tin_can(), 3, solver="slsqp", parameters={"volume": 500})
    assert (can.solver, can["volume"]) == ("slsqp", 500)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"starts": 0}, "starts must be"),
        ({"starts": 10**9}, "starts must be"),
        ({"starts": []}, "starts must be"),
        ({"starts": [{"q": 1}]}, "no variable 'q'"),
        ({"start": {"r": 1}}, "starts="),
        ({"box": {"q": (0, 1)}}, "not a variable"),
        ({"box": {"r": (20, 30)}}, "outside its bounds"),
        ({"box": {"r": 1}}, "pair"),
        ({"solver": "ipop"}, "Did you mean"),
        ({"solver": "highs"}, "cannot take"),
        ({"distance": -1}, "distance"),
    ],
)
def test_wrong_calls(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wp.multistart(wp.problems.tin_can(), **arguments)


def test_the_declared_start_is_among_the_starts():
    m = wp.Model()
    x = m.continuous("x", ["a"], lower=-100, upper=100, start=70)
    m.minimize((x**2 / 1e4 - np.exp(-1e4 * (x - 70) ** 2)).sum())  # Draws miss this narrow well.
    found = wp.multistart(m, 3, progress=False)
    assert found.starts == 3 and found[0]["x"]["a"] == pytest.approx(70)
    assert len(wp.multistart(m, 3, box={"x": ({"a": -9}, {"a": 9})}, progress=False)) == 1
