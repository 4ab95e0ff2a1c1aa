import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import wellposed as wp


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, x):
        self.calls += 1
        return self.function(x)


def bent(x):
    """Minima at (±1, 0), and a saddle of height 1 at (0, 1)."""
    return (x[0] ** 2 - 1) ** 2 + 5 * (x[1] + x[0] ** 2 - 1) ** 2


def bent_gradient(x):
    valley = 10 * (x[1] + x[0] ** 2 - 1)
    return [4 * x[0] * (x[0] ** 2 - 1) + 2 * x[0] * valley, valley]


def around(objective, minima=((1, 0), (-1, 0)), upper=2, gradient=None, **options):
    land = wp.Landscape(objective, [-2, -2], upper, gradient=gradient)
    return land.around(minima, n_others=40, **options)


def test_a_pass_is_a_saddle_and_a_gradient_makes_it_cheaper():
    costs = []
    for gradient in (None, Counted(bent_gradient)):
        s = around(f := Counted(bent), gradient=gradient)
        before = f.calls + getattr(gradient, "calls", 0)
        assert s.measured.heights[0, 1] == pytest.approx(1, abs=1e-6)
        assert s.measured.exact[0, 1]
        costs.append(f.calls + getattr(gradient, "calls", 0) - before)
    assert costs[1] < 0.6 * costs[0]


def test_a_pass_on_a_wall():
    top = -minimize_scalar(lambda x: -bent([x, 0.6]), bounds=(-0.3, 0.3), method="bounded").fun
    found = around(bent, upper=[2, 0.6]).measured
    assert (found.heights[0, 1], found.exact[0, 1]) == (pytest.approx(top, abs=1e-6), True)


def test_a_way_does_not_balance_on_a_summit():
    def moat(x):
        return 8 * (x @ x - 1) ** 2 + x[1] ** 2 / (x @ x + 1e-9)

    assert around(moat).passes()[0, 1] == pytest.approx(1, abs=1e-5)


def test_the_top_of_a_kink_is_only_an_estimate():
    s = around(lambda x: np.abs(np.abs(x[0]) - 1) + x[1] ** 2)
    assert (s.measured.heights[0, 1], s.measured.exact[0, 1]) == (pytest.approx(1, abs=0.02), False)
    assert wp.LME().fit(s).report_.estimated == (True,)


def test_minima_that_undefined_ground_parts_have_no_pass():
    s = around(lambda x: bent(x) if abs(x[0]) > 0.1 else np.nan)
    with pytest.warns(UserWarning, match="1 of 1 passes unknown"):
        assert wp.LME().fit(s).report_.passes == (None,)


@pytest.mark.parametrize("kind", ["on", "outside"])
@pytest.mark.parametrize("tilt", [0.3, -0.3])
def test_passes_lead_the_lower_way_round_a_constraint(kind, tilt):
    m = wp.Model()
    v = m.continuous("v", 2, lower=-2, upper=2)
    m.minimize(v[0] ** 2 + 2 * v[1] ** 2 + tilt * v[1] + 0.1 * v[0])
    m.constraint("circle", v @ v == 1 if kind == "on" else v @ v >= 1)
    land = wp.Landscape(m)
    s = land.around([land.descend([x, 0])[0] for x in (-1, 1)], n_neighbours=2, n_others=6)
    t = np.linspace(0, np.pi, 20_001)
    lower = np.max(1 + np.sin(t) ** 2 - 0.3 * np.sin(t) + 0.1 * np.cos(t))
    assert (s.measured.heights[0, 1], s.measured.exact[0, 1]) == (pytest.approx(lower), True)


@pytest.mark.filterwarnings("ignore::wellposed.models.lme.LMEWarning")
@pytest.mark.parametrize("budget", [0, 600, 3000])
def test_a_fit_keeps_to_its_allowance_and_pays_once(budget):
    s = around(f := Counted(bent), label_budget=budget)
    before = f.calls
    report = wp.LME().fit(s).report_
    assert (spent := f.calls - before) <= budget
    assert report.estimated == (budget < 3000,)
    wp.LME().formulate(s)
    assert f.calls - before == spent


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda x: -np.array(bent_gradient(x)), "not that of the objective"),
        (lambda x: bent_gradient(x)[::-1], "not that of the objective"),
        (lambda x: [1, 2, 3], "must return 2 numbers"),
    ],
)
def test_a_wrong_gradient_is_refused(gradient, message):
    with pytest.raises(ValueError, match=message):
        wp.Landscape(bent, [-2, -2], 2, gradient=gradient)


def test_a_search_with_a_gradient_finds_the_same_minima_in_any_units():
    units = np.array([1e-3, 1e4])
    land = wp.Landscape(
        lambda x: bent(x / units),
        -2 * units,
        2 * units,
        gradient=lambda x: bent_gradient(x / units) / units,
    )
    s = land.sample(budget=4000, n_others=30, progress=False)
    assert np.abs(s.X[s.minima] / units) == pytest.approx(np.array([[1, 0], [1, 0]]), abs=1e-4)
