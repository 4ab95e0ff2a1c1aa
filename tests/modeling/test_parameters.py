"""Changing data for one solve: whole, by entry, and from a saved solution."""

import json

import numpy as np
import pandas as pd
import pytest

import wellposed as wp

COST = pd.DataFrame([[1.0, 2, 3], [4, 5, 6]], ["a", "b"], ["u", "v", "New York"], float)


@pytest.fixture
def m():
    m = wp.Model()
    cost, plain = m.data("cost", COST), m.data("plain", [[1.0, 2], [3, 4]])
    x = m.continuous("x", (COST.index, COST.columns))
    m.minimize(((x - cost) ** 2).sum() + plain.sum())
    return m


@pytest.mark.parametrize(
    "given", [{"cost[a, New York]": 9}, {"cost[a,New York]": 9}, {"cost": {("a", "New York"): 9}}]
)
def test_one_entry_changes_for_one_solve(m, given):
    wanted = COST.copy()
    wanted.loc["a", "New York"] = 9
    pd.testing.assert_frame_equal(m.solve(parameters=given)["x"], wanted)
    pd.testing.assert_frame_equal(m.solve()["x"], COST)


def test_an_entry_wins_over_the_whole(m):
    s = m.solve(parameters={"plain[1, 0]": 7, "plain": 0})
    assert s["plain"].tolist() == [[0, 0], [7, 0]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cost[a, w]": 1}, "not one scalar parameter"),
        ({"plain[2, 0]": 1}, "not one scalar parameter"),
        ({"plain[0]": 1}, "not one scalar parameter"),
        ({"plain[0, 0]": [1, 2]}, "has shape"),
        ({"plain[0, 0]": np.nan}, "NaN"),
        ({"price[0]": 1}, "has no parameter"),
        ({"cost": {("a", "w"): 1}}, "label"),
    ],
)
def test_a_wrong_entry_is_refused(m, given, message):
    with pytest.raises(ValueError, match=message):
        m.solve(parameters=given)


def test_a_saved_solution_is_judged_with_its_own_parameters(m):
    saved = json.loads(json.dumps(m.solve(parameters={"cost": 2 * COST}).to_dict()))
    assert wp.audit(m, saved).verdict is wp.Verdict.LOCAL_OPTIMUM and wp.certify(m, saved)
    assert wp.audit(m, saved, parameters={"plain": 0}).objective == pytest.approx(0, abs=1e-9)
    assert wp.audit(m, saved, parameters={"cost": COST}).verdict is wp.Verdict.NOT_STATIONARY
