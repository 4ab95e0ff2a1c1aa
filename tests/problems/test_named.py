import numpy as np
import pytest
from scipy.optimize import brentq

import wellposed as wp
from wellposed.problems.hock_schittkowski import OPTIMA

# 13 has no KKT point to converge to, and the published value of 106 is a little high.
LOOSER = {13: 1e-3, 106: 2e-5}


@pytest.mark.parametrize("number", OPTIMA)
def test_the_published_optimum_is_reached(number):
    m = wp.problems.hs(number)
    s = wp.multistart(m, 6)[0] if number == 44 else m.solve()
    published = wp.problems.published_optimum(m.name)
    assert s.objective == pytest.approx(published, rel=LOOSER.get(number, 1e-7), abs=1e-7)
    assert wp.audit(s).verdict == ("UNDECIDED" if number == 13 else "LOCAL_OPTIMUM")


def test_the_chain_is_a_catenary():
    s = wp.problems.hanging_chain(200).solve(parameters={"length": 2})
    a = brentq(lambda a: 2 * a * np.sinh(0.5 / a) - 2, 0.05, 5)
    assert s["y"] == pytest.approx(a * (np.cosh((s["x"] - 0.5) / a) - np.cosh(0.5 / a)), abs=1e-3)


@pytest.mark.parametrize(("limit", "time"), [(0.5, 2.5), (5, 2)])
def test_the_car_takes_the_least_time(limit, time):
    s = wp.problems.rocket_car(100).solve(parameters={"speed_limit": limit})
    assert s.objective == pytest.approx(time, abs=1e-3)
    assert s["thrust"][[0, -1]] == pytest.approx([1, -1], abs=1e-5)


def test_the_can_is_as_tall_as_it_is_wide():
    s = wp.problems.tin_can().solve()
    assert s["h"] == pytest.approx(2 * s["r"])


def test_four_circles_fill_the_corners():
    assert wp.multistart(wp.problems.circle_packing(4), 5)[0].objective == pytest.approx(0.25)


def test_names_are_forgiving_and_errors_helpful():
    assert {wp.problems.get(name).name for name in ("hs71", "HS071", "hs-71")} == {"hs071"}
    assert wp.problems.get("Hanging_chain").name == "hanging chain"
    assert wp.problems.published_optimum("portfolio") is None
    assert len(OPTIMA) == 24
    with pytest.raises(ValueError, match="Did you mean 'portfolio'"):
        wp.problems.get("portfolo")
    with pytest.raises(ValueError, match="not among ours"):
        wp.problems.hs(2)
    for links in (1, 2.5, 10**9):
        with pytest.raises(ValueError, match="links must be"):
            wp.problems.hanging_chain(links)


def test_ready_made_models_give_arrays():
    for name in set(wp.problems.names()) - {"lme-camel"}:
        m = wp.problems.get(name)
        assert all(isinstance(m[part], wp.Array) for part in {*m.variables, *m.parameters}), name
    m = wp.problems.circle_packing(2)
    m.constraint("left", m["centres"][1] <= [0.25, 1])  # a row, and not one entry
    assert m.solve().dual("left").shape == (2,)
