"""Constraints that hold only where a binary is 1."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import wellposed as wp


@pytest.fixture
def plant():
    """Opening costs 5, and then at least `least` is made at 1 each. Buying costs 3 each."""
    m = wp.Model()
    opened, made = m.binary("opened"), m.continuous("made", lower=0, upper=50)
    bought = m.continuous("bought", lower=0)
    m.minimize(5 * opened + made + 3 * bought)
    m.constraint("demand", made + bought >= m.data("need", 10))
    m.constraint("least_run", made >= m.data("least", 20), when=opened)
    m.constraint("closed", made == 0, when=1 - opened)
    return m


def test_it_holds_only_when_switched_on(plant):
    s = plant.solve()
    assert (s.objective, s["made"], s.dual("least_run")) == pytest.approx((25, 20, 1))
    s = plant.solve(parameters={"need": 4})
    assert (s.objective, s["made"], s.dual("least_run")) == pytest.approx((12, 0, 0), abs=1e-7)
    assert wp.audit(s).scope == "global"


def test_m_follows_the_data_and_the_bounds(plant):
    assert plant.solve(parameters={"least": 1000}).objective == pytest.approx(30)
    plant.set_bounds("made", upper=500)
    s = pickle.loads(pickle.dumps(plant)).solve(parameters={"need": 400})
    assert s.objective == pytest.approx(405) and 500 <= s["closed.upper.M"] < 510
    assert plant.solve(parameters=s.parameters).objective == pytest.approx(405)
    plant.set_bounds("made", upper=None)
    with pytest.raises(ValueError, match="Give 'made' an upper bound"):
        plant.solve()


def test_it_is_declared_again_replaced_and_removed_as_one(plant):
    made, opened = plant["made"], plant["opened"]
    plant.constraint("closed", made == 0, when=1 - opened)
    for other in ({"when": opened}, {}):
        with pytest.raises(ValueError, match="replace=True"):
            plant.constraint("closed", made == 0, **other)
    plant.constraint("closed", made <= 2, replace=True)
    plant.remove("least_run")
    assert list(plant.constraints) == ["demand", "closed"]
    assert list(plant.parameters) == ["need", "least"]
    assert plant.solve().objective == pytest.approx(26)


@pytest.mark.parametrize("suffix", ["lp", "mps", "nl"])
def test_it_is_typeset_and_exported(plant, tmp_path, suffix):
    assert "opened" in plant.latex()
    plant.write(tmp_path / f"a.{suffix}", parameters={"least": 1000})
    assert wp.read(tmp_path / f"a.{suffix}").solve().objective == pytest.approx(30)


def test_conditions_are_matched_by_label_and_kinks_are_rewritten():
    m = wp.Model()
    x, on = m.continuous("x", ["a", "b"], lower=-9, upper=9), m.binary("on", ["b", "a"])
    m.maximize(x.sum() + on @ pd.Series({"a": 1, "b": 100}))
    m.constraint("near", abs(x - 1) <= pd.Series({"a": 2, "b": 3}), when=on)
    assert m.solve()["x"].to_dict() == pytest.approx({"a": 9, "b": 4})


@pytest.mark.parametrize("seed", range(8))
def test_random_models_agree_with_trying_every_case(seed):
    rng = np.random.default_rng(seed)
    A, b, c, prize = rng.normal(size=(4, 3)), *(rng.normal(size=n) for n in (4, 3, 4))
    m = wp.Model()
    x, z = m.continuous("x", 3, lower=-2, upper=3), m.binary("z", 4)
    m.minimize(c @ x - abs(prize) @ z)
    m.constraint("band", A @ x, lower=b, upper=b + 0.5, when=z)
    best = np.inf
    for on in map(np.array, itertools.product([False, True], repeat=4)):
        lp = linprog(c, np.vstack([A[on], -A[on]]), np.r_[b[on] + 0.5, -b[on]], bounds=(-2, 3))
        best = min(best, lp.fun - abs(prize) @ on) if lp.success else best
    assert m.solve().objective == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    ("row", "when", "message"),
    [
        (lambda m: m["x"] - m["y"] <= 1, lambda m: m["z"][0], "Give 'y' a lower bound.$"),
        (lambda m: m["x"] >= 1, lambda m: m["x"], "binary variable"),
        (lambda m: m["x"] >= 1, lambda m: m["z"][0] / 2, "binary variable"),
        (lambda m: m["x"] >= 1, lambda m: m["z"][0] == 1, "binary variable"),
        (lambda m: m["x"] >= 1, lambda m: True, "binary variable"),
        (lambda m: m["x"] >= 1, lambda m: m["z"].sum(), "other than 0 or 1"),
        (lambda m: m["x"] >= 1, lambda m: m["z"], "has shape"),
        (lambda m: np.sqrt(m["x"]) <= 1, lambda m: m["z"][0], "undefined"),
    ],
)
def test_what_cannot_be_switched_is_refused_and_leaves_nothing(row, when, message):
    m = wp.Model()
    m.continuous("x", lower=-1, upper=4), m.continuous("y"), m.binary("z", 2)
    with pytest.raises(ValueError, match=message):
        m.constraint("c", row(m), when=when(m))
    assert not m.constraints and not m.parameters


def test_displays_leave_the_big_m_out(plant):
    s = plant.solve()
    shown = " ".join(repr(s).split())
    assert "closed.upper off" in shown and "least_run active" in shown
    table = " ".join(repr(wp.sensitivity(s)).split())
    assert "derivative of by need by least objective 0 1" in table


def test_a_condition_stays_a_binary(plant):
    with pytest.raises(ValueError, match="must stay a binary"):
        plant.continuous("opened", lower=0, upper=1, replace=True)
    assert plant.relaxed().solve().objective < plant.solve().objective


@pytest.mark.parametrize("logic", [False, True])
def test_opposite_inequalities_do_not_push_against_each_other(logic):
    m = wp.Model()
    x, z = m.continuous("x", lower=0, upper=10), m.binary("z") if logic else 0
    m.minimize((x - 1) ** 2 + x**4 / 64 - 30 * z)
    if logic:
        m.constraint("c", x == 4, when=z)
    else:
        m.constraint("c.lower", x >= 4)
        m.constraint("c.upper", x <= 4)
    s = m.solve()
    for found in (s, wp.audit(s)):
        assert (found.dual("c.lower"), found.dual("c.upper")) == pytest.approx((10, 0), abs=1e-6)
