"""Sweeps, Pareto fronts and the ranges of an LP."""

import itertools
import warnings

import numpy as np
import pytest
from scipy.optimize import linprog

import wellposed as wp


@pytest.fixture
def supply():
    m = wp.Model("supply")
    x = m.continuous("x", ["a", "b"], lower=0, upper=4)
    m.minimize(m.data("price", 1) * (x**2).sum())
    m.constraint("demand", x >= m.data("need", {"a": 1, "b": 2}))
    return m


def test_a_sweep_keeps_its_order_and_its_failures(supply):
    found = wp.sweep(supply, {"need[b]": [3, 9, 1]}, parameters={"price": 2})
    table = found.table
    assert list(table) == ["need[b]", "objective", "status", "verdict"]
    np.testing.assert_allclose(table.objective, [20, np.nan, 4], rtol=1e-6)
    assert table.verdict.tolist() == ["LOCAL_OPTIMUM", "INFEASIBLE", "LOCAL_OPTIMUM"]
    assert found.solutions[2]["x"]["b"] == pytest.approx(1) and "1 solve found no" in repr(found)
    curve, crosses = wp.plots.sweep(found, "x[b]").lines
    np.testing.assert_allclose(curve.get_xydata(), [[1, 1], [3, 3], [9, np.nan]], rtol=1e-6)
    assert crosses.get_xdata().tolist() == [9]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_grid(supply, n_jobs):
    found = wp.sweep(supply, {"price": [1, 2, 3], "need[a]": [2, 0.5]}, n_jobs=n_jobs)
    grid = np.array(list(itertools.product([1, 2, 3], [2, 0.5])))
    np.testing.assert_array_equal(found.table[found.varied], grid)
    np.testing.assert_allclose(found.table.objective, grid[:, 0] * (grid[:, 1] ** 2 + 4), rtol=1e-6)
    assert found.solutions[3].value(supply["x"]["a"]) == pytest.approx(0.5)
    drawn = wp.plots.sweep(found).collections[0].get_array()
    np.testing.assert_allclose(drawn, [[4.25, 8.5, 12.75], [8, 16, 24]], rtol=1e-6)


def test_a_sweep_follows_its_optimum_and_takes_whole_arrays(supply):
    m = wp.Model()
    x, shift = m.continuous("x"), m.data("shift", 0)
    m.minimize(-np.cos(x - shift))
    found = wp.sweep(m, {"shift": np.arange(12.0) / 1.5})
    assert [s["x"] for s in found.solutions] == pytest.approx(np.arange(12) / 1.5, abs=1e-5)
    found = wp.sweep(supply, {"need": [[1, 1], {"b": 3, "a": 0.5}]})
    assert found.table.objective.tolist() == pytest.approx([2, 9.25]) and "b" in repr(found)


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        ({"nead": [1]}, {}, "no parameter"),
        ({"price": 3}, {}, "list of one or more"),
        ({"price": [1, np.nan]}, {}, "NaN"),
        ({"price": range(1000), "need": range(1000)}, {}, "limit"),
        ({"price": [1, 2]}, {"tol": -1}, "tol must"),
    ],
)
def test_a_wrong_sweep_raises(supply, values, settings, message):
    with pytest.raises(ValueError, match=message):
        wp.sweep(supply, values, **settings)


def test_a_concave_front():
    m = wp.Model()
    x = m.continuous("x", 2, lower=0, upper=1, start=0.9)
    m.minimize({"cost": x[0], "risk": x[1]})
    m.constraint("outside", x @ x >= 1)
    front = wp.pareto(m, "cost", "risk", points=9)
    np.testing.assert_allclose(front.table.risk, np.linspace(1, 0, 9), atol=1e-3)
    np.testing.assert_allclose(np.hypot(front.table.cost, front.table.risk), 1, atol=1e-6)
    drawn = wp.plots.pareto(front).lines[0].get_xydata()
    np.testing.assert_array_equal(drawn, front.table[["cost", "risk"]])


def test_a_front_in_pieces():
    def wavy(t):
        return 1 - t - 0.15 * np.sin(6 * np.pi * t)

    m = wp.Model()
    x = m.continuous("x", lower=0, upper=0.9, start=0.4)
    m.minimize({"a": x, "b": wavy(x)})
    table, t = wp.pareto(m, "a", "b", points=15).table, np.linspace(0, 0.9, 9001)
    assert len(table) >= 12 and table.b.min() == pytest.approx(wavy(t).min(), abs=1e-6)
    assert all(
        wavy(t[t <= a]).min() > b - 1e-6 for a, b in zip(table.a + 1e-9, table.b, strict=True)
    )


def test_the_ends_of_a_front_are_not_dominated():
    m = wp.Model()
    x = m.continuous("x", 3)
    m.minimize({"a": x[0] ** 2, "b": (x[0] - 1) ** 2 + (x[1] - 5) ** 2, "other": x[2]})
    table = wp.pareto(m, "a", "b", points=5).table
    assert len(table) == 5
    np.testing.assert_allclose(np.sqrt(table.a) + np.sqrt(table.b.clip(0)), 1, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_front_of_a_knapsack_is_every_undominated_choice(seed):
    gain, joy, weight = np.random.default_rng(seed).integers(1, 6, (3, 7))
    m = wp.Model()
    take = m.binary("take", 7)
    m.maximize({"gain": take @ gain, "joy": take @ joy})
    m.constraint("room", take @ weight <= 9)
    every = np.array(list(itertools.product([0, 1], repeat=7)))
    pairs = {(c @ gain, c @ joy) for c in every if c @ weight <= 9}
    best = [p for p in pairs if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in pairs)]
    table = wp.pareto(m, "gain", "joy", points=12).table
    np.testing.assert_allclose(table[["gain", "joy"]], sorted(best, reverse=True))


def test_a_wrong_front_raises(supply):
    with pytest.raises(ValueError, match="Name two terms"):
        wp.pareto(supply, "objective", "risk")
    supply.minimize({"cost": supply.continuous("free"), "risk": supply["x"].sum()})
    with pytest.raises(ValueError, match="no end at the best 'cost'"):
        wp.pareto(supply, "cost", "risk")


@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_ranges_of_a_textbooks_lp(unit):
    m = wp.Model()
    x = m.continuous("x", ["doors", "windows"], lower=0, start=[1, unit])
    doors, windows = x["doors"], x["windows"] / unit
    m.maximize(3 * doors + 5 * windows)
    m.constraint("a", doors <= 4)
    m.constraint("b", m.data("hours", 12) >= 2 * windows)
    m.constraint("c", -m.data("more", 18) <= -3 * doors - 2 * windows)
    ranges = wp.sensitivity(m.solve("highs")).ranges
    assert list(ranges.index) == ["a", "b", "c", "x[doors]", "x[windows]"]
    expected = [
        [4, 2, np.inf],
        [12, 6, 18],
        [-18, -24, -12],
        [3, 0, 7.5],
        [5 / unit, 2 / unit, np.inf],
    ]
    np.testing.assert_allclose(ranges[["value", "lower", "upper"]], expected, rtol=1e-9, atol=1e-12)
    assert not ranges.degenerate.any()


@pytest.mark.parametrize("seed", range(12))
def test_ranges_agree_with_solving_again(seed):
    rng, whole = np.random.default_rng(seed), seed % 2  # Small whole numbers make ties.
    A, b, c = (rng.integers(1, 4, n) + (1 - whole) * rng.random(n) for n in [(4, 3), 4, 3])
    m = wp.Model()
    x = m.continuous("x", 3, lower=0)
    m.minimize(c @ x)
    m.constraint("need", A @ x >= b)
    s = m.solve()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        ranges = wp.sensitivity(s).ranges
    assert ranges.degenerate.all() == any("degenerate" in str(w.message) for w in said)
    slopes = np.append(s.dual("need"), s["x"])
    for k, row in enumerate(ranges.itertuples()):
        for end, out in [(row.lower, -1), (row.upper, 1)]:
            for value, holds in (
                [(end, True), (end + 1e-2 * out, False)]
                if np.isfinite(end)
                else [(100 * out, True)]
            ):
                data = np.append(b, c)
                data[k] = value
                lp = linprog(data[4:], -A, -data[:4])
                predicted = s.objective + slopes[k] * (value - row.value)
                assert (lp.success and abs(lp.fun - predicted) < 1e-6) == holds


def test_degenerate_and_other_models_say_so():
    m = wp.Model()
    x = m.continuous("x", 2, lower=0)
    m.maximize(x.sum())
    m.constraint("each", x <= 1)
    m.constraint("both", x.sum() <= 2)
    with pytest.warns(UserWarning, match="degenerate"):
        assert wp.sensitivity(m.solve()).ranges.degenerate.all()
    with pytest.raises(ValueError, match="need a linear program"):
        _ = wp.sensitivity(wp.problems.tin_can().solve()).ranges
