import casadi as ca
import numpy as np
import pytest
from matplotlib.text import Annotation

import wellposed as wp


def workshop():
    m = wp.Model("workshop $1$")
    chairs, tables = m.variable("chairs", lower=0), m.variable("_tables $\\x$", lower=0)
    m.maximize(45 * chairs + 80 * tables)
    m.constraint("wood $\\x$", 5 * chairs + 20 * tables <= m.parameter("stock", value=400))
    m.constraint("labour", 10 * chairs + 15 * tables <= 450)
    m.constraint("shop", chairs <= 30)
    return m


def legend(ax):
    ax.figure.canvas.draw()  # fails if a name is taken for mathematics
    return [text.get_text() for text in ax.get_legend().get_texts()]


def line(ax, start):
    return next(line.get_xydata() for line in ax.lines if line.get_label().startswith(start))


def test_contours_show_the_region_the_paths_and_gradients_that_balance():
    ax = wp.plots.contours(workshop(), solvers=["ipopt", "slsqp"])
    assert {"infeasible", "labour (active)", "shop (inactive)"} <= set(legend(ax))
    assert ax.get_xlabel() == "chairs"
    np.testing.assert_allclose(line(ax, "slsqp")[[0, -1]], [[0, 0], [24, 14]], atol=1e-6)
    arrows = [np.subtract(a.xy, a.xyann) for a in ax.texts if isinstance(a, Annotation)]
    assert len(arrows) == 3 and min(map(np.linalg.norm, arrows)) > 0.5
    np.testing.assert_allclose(sum(arrows), 0, atol=1e-5)


def test_a_larger_model_is_sliced():
    m = wp.Model()
    X = m.variable("X", (2, 3))
    m.minimize(ca.sumsqr(X - np.arange(6).reshape(2, 3)))
    s = m.solve()
    ax = wp.plots.contours(s, coordinates=["X[0, 2]", "X[1,0]"], limits=[(0, 4), (1, 5)])
    np.testing.assert_allclose(line(ax, "end"), [[2, 3]], atol=1e-6)
    assert "slice" in ax.get_title() and ax.get_ylim() == (1, 5)
    for wrong in (["X", "X[0, 0]"], ["X[5, 0]", "X[0, 0]"], ["y", "X[0, 0]"]):
        with pytest.raises(ValueError, match="not one scalar variable"):
            wp.plots.contours(s, coordinates=wrong)


def test_an_infeasible_model_with_undefined_parts_is_drawn():
    m = wp.Model()
    x = m.variable("x", 2, start=1)
    m.minimize(ca.sqrt(x[0]) + x[1] ** 2)
    m.constraint("far", x[0] + x[1] >= 5)
    m.constraint("near", ca.sumsqr(x) <= 1)
    assert any("INFEASIBLE" in label for label in legend(wp.plots.contours(m)))


def test_the_central_path_is_the_textbook_one():
    m = wp.Model()
    x = m.variable("x", 2, lower=[0, -np.inf], start=1)
    m.minimize(2000 * x[0] + x[1])
    m.constraint("floor", x[1] >= 3)
    path = line(wp.plots.central_path(m, barriers=[10, 1, 0.1]), "central path")
    mu = np.array([0, 0.1, 1, 10])
    np.testing.assert_allclose(path, np.column_stack([mu / 2000, 3 + mu]), atol=1e-6)


def test_the_default_central_path_runs_from_the_centre_to_the_optimum():
    path = line(wp.plots.central_path(workshop()), "central path")
    assert np.linalg.norm(path[1] - [24, 14]) < 0.1 and np.linalg.norm(path[-1] - [24, 14]) > 5


def test_the_dual_is_the_tangent_of_the_optimum():
    ax = wp.plots.optimum_against(workshop(), "stock", [-50, 350, 400, 450])
    np.testing.assert_allclose(line(ax, "optimum")[:, 1], [np.nan, 2150, 2200, 2250], rtol=1e-6)
    run, rise = np.diff(line(ax, "tangent"), axis=0)[0]
    assert rise / run == pytest.approx(1)
    assert "no optimum found" in legend(ax) and "= dual of wood" in legend(ax)[1]
    with pytest.raises(ValueError, match="not one scalar parameter"):
        wp.plots.optimum_against(workshop(), "wood")


def test_the_arrows_balance_at_a_kink():
    m = wp.Model()
    x = m.continuous("x", 2)
    m.minimize(((x - [2, 0.3]) ** 2).sum())
    m.constraint("ball", abs(x).sum() <= 1)
    ax = wp.plots.contours(m)
    arrows = [np.subtract(a.xy, a.xyann) for a in ax.texts if getattr(a, "arrow_patch", None)]
    assert len(arrows) == 2 and sum(arrows) == pytest.approx([0, 0], abs=1e-9)
