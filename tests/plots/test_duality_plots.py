"""The figures of duality and of penalties, against their closed forms."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import wellposed as wp
from wellposed.solvers import registry


def line(ax, start):
    ax.figure.draw_without_rendering()
    return next(line.get_xydata() for line in ax.lines if line.get_label().startswith(start)).T


def floor(sign=1):
    m = wp.Model()
    x = m.continuous("x")
    (m.minimize if sign > 0 else m.maximize)(sign * x**2)
    m.constraint("floor", x, lower=1, upper=5)
    return m


def wells():
    m = wp.Model()
    x = m.continuous("x", lower=-2, upper=2)
    m.minimize((x**2 - 1) ** 2 + x / 2)
    m.constraint("pin", x == 0)
    return m


@pytest.mark.parametrize("sign", [1, -1])
def test_the_dual_function_of_a_convex_model(sign):
    ax = wp.plots.dual_function(floor(sign), values=[0, 1, 3, 12])
    price, bound = line(ax, "dual function")
    assert price == pytest.approx([0, 1, 2, 3, 12])
    # At the last price, the side of the constraint that was kept holds x at 5.
    assert sign * bound == pytest.approx([0, 0.75, 1, 0.75, -23], abs=1e-6)
    assert ax.get_title() == "model: no duality gap"


@pytest.mark.parametrize("scip", [True, False])
def test_a_gap_rests_on_global_minima_or_says_that_it_may_not(scip, monkeypatch):
    if not scip:
        monkeypatch.setattr(registry, "available_solvers", lambda: ["ipopt"])
    ax = wp.plots.dual_function(wells(), values=[-2, 1])
    x = np.linspace(-2, 2, 40001)[:, None]
    price, bound = line(ax, "dual function")
    assert bound == pytest.approx(((x**2 - 1) ** 2 + (price + 0.5) * x).min(axis=0), abs=1e-5)
    assert "duality gap: 1\n" in ax.get_title()
    assert ("may not be global" in ax.get_title()) == ("apparent" in ax.get_title()) == (not scip)


def test_no_gap_is_claimed_from_multipliers_that_miss_the_peak():
    assert "may improve" in wp.plots.dual_function(floor(), values=[0, 1]).get_title()


def test_an_lp_has_no_bound_past_its_price():
    m = wp.Model()
    x = m.continuous("x", ["a", "b"], lower=0)
    m.minimize(x.sum())
    m.constraint("need", 2 * x >= 1)
    ax = wp.plots.dual_function(m, "need[b]", [0.25, 0.75])
    assert line(ax, "q = −∞")[0] == pytest.approx([0.75])
    assert line(ax, "best bound").ravel() == pytest.approx([0.5, 1], abs=1e-6)
    with pytest.raises(ValueError, match="not be negative"):
        wp.plots.dual_function(m, "need[b]", [-1, 1])


def test_a_single_finite_bound_leaves_no_gap_of_rounding_size():
    m = wp.Model()
    m.minimize(m.continuous("x") / 3)
    m.constraint("floor", m["x"] >= 1)
    assert "no duality gap" in wp.plots.dual_function(m, values=[0, 1]).get_title()


def test_the_saddle():
    ax = wp.plots.saddle(floor(), ax=plt.subplots()[1])
    assert line(ax, "x* =").ravel() == pytest.approx([1, 2]) and "a saddle point" in ax.get_title()
    x, _, height = wp.plots.saddle(floor(-1)).lines[0].get_data_3d()
    assert height == pytest.approx(-(x**2) + 2 * (x - 1), abs=1e-6)
    assert "no saddle point" in wp.plots.saddle(wells()).get_title()


def test_only_the_plain_penalty_becomes_ill_conditioned():
    m = wp.Model()
    x = m.continuous("x", 2)
    m.minimize(x @ x)
    m.constraint("line", x.sum() == 1)
    ax = wp.plots.conditioning(m).axes[0]
    violation, condition = line(ax, "penalty")
    assert condition == pytest.approx(1 + 10.0 ** np.arange(len(condition)), rel=1e-4)
    assert condition * violation == pytest.approx(1, rel=1e-4)
    violation, condition = line(ax, "augmented")
    assert violation[-1] < 1e-8 and condition.max() == pytest.approx(11)


def test_solver_noise_is_not_drawn_as_a_gap():
    m = wp.Model()
    m.minimize(2 * m.continuous("x"))
    m.constraint("floor", m["x"] >= 1)
    ax = wp.plots.dual_function(m, values=[0, 4])
    assert abs(line(ax, "best bound")[1, 0] - 2) < 1e-3 * np.ptp(ax.get_ylim()) > 1e-6


@pytest.mark.parametrize("centre", [0, 1])
def test_without_a_multiplier_the_prices_stay_moderate(centre):
    m = wp.Model()
    m.minimize(m.continuous("x"))
    m.constraint("point", (m["x"] - centre) ** 2 <= 0)
    ax = wp.plots.dual_function(m)
    price, bound = line(ax, "dual function")[:, 1:]
    assert price.max() < 100 and bound == pytest.approx(centre - 1 / (4 * price), abs=1e-5)
    assert "none exists" in ax.get_title() and "gap" not in ax.get_title()


def test_the_conditioning_of_an_lp_is_flat():
    m = wp.Model()
    x = m.continuous("x", 2, lower=0)
    m.maximize(x @ [3, 5])
    m.constraint("rows", np.array([[3, 2], [0, 1]]) @ x <= [18, 6])
    curves, *pictures = wp.plots.conditioning(m).axes
    assert np.ptp(np.log10(curves.get_ylim())) > 1
    first, second = (float(ax.get_title().split()[-1]) for ax in pictures)
    assert 1 / 4 <= first / second <= 4
