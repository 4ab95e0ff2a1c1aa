"""Sliders, animations, and what they need of the contours."""

import io
from types import SimpleNamespace

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image

import wellposed as wp
from wellposed.plots.plane import Plane


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def plan():
    m = wp.Model("plan")
    x = m.continuous("x", ["doors", "windows"], lower=0)
    m.maximize(m.data("profit", {"doors": 3, "windows": 5}) @ x)
    m.constraint("a", x["doors"] <= 4)
    m.constraint("b", 2 * x["windows"] <= 12)
    m.constraint("c", 3 * x["doors"] + 2 * x["windows"] <= m.data("hours", 18))
    return m


def test_a_slider_solves_again_and_its_picture_does_not_depend_on_the_way_there():
    can = wp.problems.tin_can()
    moved = wp.explore(can, volume=(100, 500))
    first = moved.png
    moved.update(volume=200)
    assert moved.solution["r"] == pytest.approx((200 / (2 * np.pi)) ** (1 / 3))
    assert moved.png != first and not plt.get_fignums()
    moved.update(volume=5000)  # No can within the bounds holds that.
    assert "objective" not in repr(moved)
    moved.update(volume=330)
    assert moved.png == first and can.solve()["volume"] == 330


def test_a_notebook_gets_sliders_and_a_picture_that_outlives_them(monkeypatch):
    shown, made, slider = [], [], ipywidgets.FloatSlider
    handle = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle))
    monkeypatch.setattr("IPython.display.display", lambda b, **_: shown.append(b) or handle)
    monkeypatch.setattr(
        ipywidgets, "FloatSlider", lambda *a, **k: made.append(slider(*a, **k)) or made[-1]
    )
    wp.explore(plan(), hours=(6, 24))._ipython_display_()
    made[0].value = 12
    assert "application/vnd.jupyter.widget-view+json" in shown[0]
    assert [bundle["text/plain"][-2:] for bundle in shown[1:]] == ["36", "30"]
    assert all(bundle["image/png"].startswith(b"\x89PNG") for bundle in shown[1:])


def test_a_slider_on_one_entry_and_ones_own_picture():
    seen = []
    moved = wp.explore(plan(), {"profit[doors]": (1, 10)}, draw=lambda s: seen.append(s.objective))
    moved.update({"profit[doors]": 10})
    assert seen == [36, 55]


@pytest.mark.parametrize(
    ("model", "name"), [(wp.problems.portfolio, "target"), (wp.problems.rocket_car, "distance")]
)
def test_a_larger_model_has_a_picture_too(model, name):
    moved = wp.explore(model(), {name: (0.05, 1)})
    assert np.ptp(Image.open(io.BytesIO(moved._repr_png_())).convert("L")) > 100


@pytest.mark.parametrize(
    ("ranges", "said"),
    [
        ({}, "Name some data"),
        ({"hour": (1, 2)}, "'hours'"),
        ({"profit": (1, 2)}, "not one scalar"),
        ({"hours": 3}, r"\(low, high\)"),
        ({"hours": (2, 1)}, "low < high"),
        ({"hours": (1, np.inf)}, "finite"),
        ({"hours": (1, 2, 0)}, "step"),
    ],
)
def test_a_bad_range_is_named(ranges, said):
    with pytest.raises(ValueError, match=said):
        wp.explore(plan(), **ranges)


def test_an_animation_plays_each_solvers_own_iterates(tmp_path):
    solutions = [plan().solve(name) for name in ("uno", "ipopt")]
    film = wp.plots.animate(solutions)
    film._func(3)
    for ax, solution in zip(film._fig.axes, solutions, strict=True):
        np.testing.assert_array_equal(ax.lines[-2].get_xydata(), solution.history["x"][:4])
    short = wp.plots.animate(solutions[0])
    short.save(tmp_path / "a.gif", writer="pillow")
    assert Image.open(tmp_path / "a.gif").n_frames == len(solutions[0].history)
    player = short._repr_html_()
    assert '<img src="data:image/png' in player and "https://" not in player
    with pytest.raises(ValueError, match="highs recorded no iterates"):
        wp.plots.animate(plan(), solvers="highs")


def test_a_mesh_in_one_call_has_the_values_of_each_point():
    solution = wp.problems.hs(71).solve()
    plane, mesh = Plane(solution, [1, 3]), np.meshgrid([1.0, 2.5], [1.5, 3.0, 4.0])
    grid = plane.on(mesh)
    for at in np.ndindex(3, 2):
        x = solution["x"].copy()
        x[[1, 3]] = mesh[0][at], mesh[1][at]
        assert grid.objective[at] == pytest.approx(x[0] * x[3] * x[:3].sum() + x[2])
        assert grid.rows[1][at] == pytest.approx(solution.problem.constraints(x)[1])


def test_contours_in_a_dark_style_with_round_levels_and_no_invented_path():
    with plt.style.context("dark_background"):
        ax = wp.plots.contours(plan(), solvers=["highs", "ipopt"])
    lines = {line.get_label().split(":")[0]: line for line in ax.lines}
    assert len(lines["highs"].get_xdata()) == 0
    assert "#000000" not in {to_hex(line.get_color()) for line in ax.lines}
    assert all(level % 5 == 0 for level in ax.collections[0].levels)
    assert -0.11 * np.ptp(ax.get_xlim()) < ax.get_xlim()[0] < 0
