import casadi as ca
import numpy as np
import pytest
from matplotlib.text import Annotation

import wellposed as wp
from wellposed.solvers import registry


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


def declare(objective, constraints, shape=2, *, sense="minimize", kind="continuous", **bounds):
    m = wp.Model()
    x = getattr(m, kind)("x", shape, **bounds)
    getattr(m, sense)(objective(x))
    for name, constraint in constraints(x).items():
        m.constraint(name, constraint)
    return m


def arrows(ax):
    notes = [note for note in ax.texts if isinstance(note, Annotation) and note.arrow_patch]
    return np.array([[note.xyann, note.xy] for note in notes])


def test_one_variable_is_drawn_as_a_graph():
    m = declare(lambda x: (x - 3) ** 2, lambda x: {"cap": x**2 <= 4}, ())
    ax = wp.plots.contours(m, limits=(-3, 4))
    x, height = line(ax, "objective").T
    np.testing.assert_allclose(height, (x - 3) ** 2)
    np.testing.assert_allclose(line(ax, "end"), [[2, 1]], atol=1e-6)
    walls = [edge.get_xdata()[0] for edge in ax.lines if list(edge.get_ydata()) == [0, 1]]
    assert walls == pytest.approx([-2, 2], abs=1e-4) and "cap (active)" in legend(ax)
    x, height = line(wp.plots.central_path(m, barriers=[1, 0.1]), "central path")[1:].T
    np.testing.assert_allclose((3 - x) * (4 - x**2) / x, [0.1, 1], rtol=1e-5)


def test_labels_name_coordinates():
    m = declare(lambda x: ((x - [1, 2, 3]) ** 2).sum(), lambda x: {}, ["a", "b, c", "d"])
    ax = wp.plots.contours(m, coordinates=["x[d]", "x[b, c]"])
    np.testing.assert_allclose(line(ax, "end"), [[3, 2]])


def test_a_textbook_path_on_a_model_with_a_kink():
    m = declare(lambda x: abs(x[0] - 1) + x[0] / 2 - x[1], lambda x: {"cap": x[1] <= 2})
    ax = wp.plots.contours(m.solve("penalty"), limits=[(0, 3), (0, 3)])
    assert "cap (active)" in legend(ax) and line(ax, "penalty")[-1] == pytest.approx([1, 2])


def test_an_infeasible_model_shows_its_conflict_and_the_gap():
    m = declare(lambda x: x[0], lambda x: {"a": x @ x <= 1, "b": x.sum() >= 2, "c": x[1] <= 1.2})
    ax = wp.plots.contours(m.solve("slsqp"))
    assert [text for text in sorted(legend(ax)) if "holds" in text] == ["a holds", "b holds"]
    np.testing.assert_allclose(np.sort(arrows(ax)[0], axis=0), [[0.5**0.5] * 2, [1, 1]], atol=1e-3)


def test_a_conflict_among_many_variables_chooses_its_coordinates():
    m = declare(lambda x: x @ x, lambda x: {"a": x[3] >= x[2] + 2, "b": x[3] <= 1}, 5, lower=0)
    ax = wp.plots.contours(m)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x[2]", "x[3]") and "3 constr" in ax.get_title()


def test_a_conflict_with_a_kink_is_shown_in_the_declared_rows():
    ax = wp.plots.contours(
        declare(lambda x: x[0], lambda x: {"a": abs(x).sum() <= 1, "b": x[0] >= 2})
    )
    assert {"a holds", "b holds"} <= set(legend(ax)) and "2 constraints" in ax.get_title()
    assert np.ptp(arrows(ax)[0], axis=0) == pytest.approx([1, 0], abs=0.1)


def test_a_stall_is_not_drawn_as_a_conflict():
    ax = wp.plots.contours(
        declare(lambda x: x @ x, lambda x: {"circle": x @ x == 1}).solve("ipopt")
    )
    assert np.linalg.norm(line(ax, "a feasible point")) == pytest.approx(1, abs=1e-5)


def test_an_unbounded_model_shows_a_feasible_ray():
    m = declare(lambda x: -x[0], lambda x: {"wedge": x[1] == 2 * x[0] + 1}, lower=0)
    ((start, tip),) = arrows(wp.plots.contours(m))
    assert [start @ [-2, 1], tip @ [-2, 1]] == pytest.approx([1, 1]) and tip[0] > start[0] > -1e-9


def test_no_ray_is_drawn_where_the_way_out_is_curved():
    ax = wp.plots.contours(declare(lambda x: -x[0], lambda x: {"bowl": x[1] >= x[0] ** 2}))
    assert "solver's path" in ax.get_title() and not len(arrows(ax))


def test_a_mixed_model_shows_even_a_single_feasible_point():
    m = wp.Model()
    on, flow = m.binary("on"), m.continuous("flow", lower=0)
    m.maximize(flow - on)
    m.constraint("link", flow <= 3 * on)
    drawn = line(wp.plots.contours(m, limits=[(-0.5, 1.5), (-1, 4)]), "feasible")
    assert drawn[drawn[:, 0] == 0].tolist() == [[0, 0]]
    assert np.ptp(drawn[drawn[:, 0] == 1, 1]) == pytest.approx(3, abs=0.03)


def test_an_integer_model_shows_its_lattice_and_relaxation():
    rows = lambda x: {"a": 0.1 * x[0] + 0.2 * x[1] <= 0.3, "b": 2 * x[0] <= 3}  # noqa: E731
    m = declare(lambda x: x.sum(), rows, sense="maximize", kind="integer", lower=0)
    ax = wp.plots.contours(m)
    assert sorted(line(ax, "feasible whole").tolist()) == [[0, 0], [0, 1], [1, 0], [1, 1]]
    np.testing.assert_allclose(line(ax, "relaxed"), [[1.5, 0.75]], atol=1e-6)
    np.testing.assert_allclose(line(ax, "integer"), [[1, 1]])


@pytest.mark.parametrize("scip", [True, False])
def test_the_relaxation_is_global_or_says_that_it_may_not_be(scip, monkeypatch):
    m = declare(
        lambda x: (x**2 - 1) ** 2 + x / 2, lambda x: {"c": x <= 3}, (), kind="integer", start=2
    )
    s = m.solve()
    if not scip:
        monkeypatch.setattr(registry, "available_solvers", lambda: ["ipopt"])
    drawn = line(wp.plots.contours(s), "relaxed:" if scip else "relaxed, best found:")
    np.testing.assert_allclose(drawn, [[-1.0575, -0.5148]], atol=1e-3)


@pytest.mark.parametrize("sense", ["minimize", "maximize"])
@pytest.mark.parametrize(
    ("row", "gradient"),
    [(lambda x: x @ x == 2, 2), (lambda x: x @ x <= 2, 2), (lambda x: -(x @ x) >= -2, -2)],
)
def test_an_arrow_points_as_its_label_says(sense, row, gradient):
    m = declare(lambda x: x.sum(), lambda x: {"c": row(x)}, sense=sense, start=[1, -0.5])
    ax = wp.plots.contours(s := m.solve())
    (sign,) = [{"+": 1, "−": -1}[text[0]] for text in legend(ax) if "dual ×" in text]
    drawn, named = np.diff(arrows(ax)[1], axis=0)[0], sign * s.dual("c") * gradient * s["x"]
    assert drawn / np.linalg.norm(drawn) == pytest.approx(named / np.linalg.norm(named), abs=1e-5)


def test_unequal_axes_are_pointed_out():
    s = declare(lambda x: x.sum(), lambda x: {"c": x @ x <= 2}).solve()
    for top, unequal in [(2, False), (9, True)]:
        ax = wp.plots.contours(s, limits=[(-2, 2), (-2, top)])
        assert any("differ in scale" in text for text in legend(ax)) == unequal
