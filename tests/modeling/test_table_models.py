"""Five models from tables whose labels are shuffled, each against a solve by SciPy alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit, linprog, minimize

import wellposed as wp


def shuffled(table):
    for axis in range(table.ndim):
        table = table.iloc[::-1] if axis == 0 else table.iloc[:, np.roll(range(table.shape[1]), 1)]
    return table


def test_transport():
    rng, plants, markets = np.random.default_rng(1), list("PQRS"), list("wxyz")
    cost = pd.DataFrame(rng.uniform(1, 9, (4, 4)), plants, markets)
    supply = pd.Series(rng.uniform(30, 40, 4), plants)
    demand = pd.Series(rng.uniform(20, 30, 4), markets)

    m = wp.Model("transport")
    ship = m.continuous("ship", (plants, markets), lower=0)
    m.minimize((shuffled(cost) * ship).sum())
    m.constraint("supply", ship.sum(axis=1) <= shuffled(supply))
    m.constraint("demand", ship.sum(axis=0) >= shuffled(demand))
    s = m.solve()

    rows = np.vstack([np.kron(np.eye(4), np.ones(4)), -np.kron(np.ones(4), np.eye(4))])
    other = linprog(cost.to_numpy().ravel(), rows, np.r_[supply, -demand])
    np.testing.assert_allclose(s["ship"], other.x.reshape(4, 4), atol=1e-5)
    np.testing.assert_allclose(s.dual("demand"), -other.ineqlin.marginals[4:], atol=1e-6)


def test_blend():
    feeds = ["maize", "soy", "barley", "fish"]
    content = pd.DataFrame(
        {"protein": [9, 44, 12, 62], "fat": [4, 1.5, 2, 9], "fibre": [2, 7, 5, 1]}, feeds
    )
    price = pd.Series([21, 39, 18, 95], feeds)
    least = pd.Series({"protein": 20, "fat": 3, "fibre": 0})
    most = pd.Series({"protein": 25, "fat": 6, "fibre": 4})

    m = wp.Model("blend")
    share = m.continuous("share", feeds, lower=0)
    m.minimize(share @ shuffled(price))
    m.constraint("whole", share.sum() == 1)
    m.constraint("content", share @ shuffled(content), lower=shuffled(least), upper=most)
    s = m.solve("highs")

    other = linprog(price, np.vstack([content.T, -content.T]), np.r_[most, -least], [[1] * 4], [1])
    np.testing.assert_allclose(s["share"], other.x, atol=1e-9)
    prices = -other.ineqlin.marginals.reshape(2, 3).sum(axis=0)
    np.testing.assert_allclose(s.dual("content")[content.columns], prices, atol=1e-9)


def test_network_flow():
    listed = [
        ("s", "a", 2, 7),
        ("s", "b", 5, 9),
        ("a", "b", 1, 3),
        ("a", "t", 7, 6),
        ("b", "t", 2, 8),
    ]
    arcs = pd.DataFrame(listed, columns=["from", "to", "cost", "capacity"]).set_index(
        ["from", "to"]
    )
    supply = pd.Series({"t": -11, "s": 12, "b": -1, "a": 0})

    m = wp.Model("network")
    flow = m.continuous("flow", arcs.index, lower=0, upper=shuffled(arcs["capacity"]))
    leaving, arriving = flow.groupby("from").sum(), flow.groupby("to").sum()
    m.minimize(flow @ shuffled(arcs["cost"]))
    m.constraint("balance", leaving.sub(arriving, fill_value=0) == supply)
    s = m.solve("highs")

    incidence = [[(tail == n) - (head == n) for tail, head, *_ in listed] for n in supply.index]
    bounds = [(0, capacity) for *_, capacity in listed]
    other = linprog(arcs["cost"], A_eq=incidence, b_eq=supply, bounds=bounds)
    np.testing.assert_allclose(s["flow"], other.x, atol=1e-9)


def test_portfolio_with_turnover_costs():
    rng, assets = np.random.default_rng(2), list("ABCDE")
    returns = pd.DataFrame(rng.normal(0.05, 0.2, (60, 5)), columns=assets)
    mean, risk, held = returns.mean(), returns.cov(), pd.Series([0.1, 0.3, 0.2, 0.25, 0.15], assets)

    m = wp.Model("portfolio")
    w = m.continuous("w", assets, lower=0)
    turnover = abs(w - shuffled(held)).sum()
    m.maximize(w @ shuffled(mean) - 2 * w @ shuffled(risk) @ w - 0.015 * turnover)
    m.constraint("budget", w.sum() == 1)
    s = m.solve("highs")

    def after(trades):  # bought, then sold
        return held.to_numpy() + trades[:5] - trades[5:]

    other = minimize(
        lambda v: 2 * after(v) @ risk @ after(v) - after(v) @ mean + 0.015 * v.sum(),
        np.zeros(10),
        bounds=[(0, None)] * 5 + [(0, h) for h in held],
        constraints={"type": "eq", "fun": lambda v: after(v).sum() - 1},
        tol=1e-14,
    )
    np.testing.assert_allclose(s["w"], after(other.x), atol=1e-5)
    assert 0 < np.isclose(s["w"], held).sum() < 5 and wp.audit(s).scope == "global"


def test_constrained_curve_fit():
    hours = np.linspace(0.25, 12, 30)
    noise = 0.03 * np.random.default_rng(3).normal(size=30)
    data = pd.DataFrame({"t": hours, "y": 3 * np.exp(-1.5 * hours) + np.exp(-0.2 * hours) + noise})

    m = wp.Model("two phases")
    size = m.continuous("size", ["fast", "slow"], lower=0, start=2)
    rate = m.continuous("rate", ["slow", "fast"], lower=0, start={"fast": 2, "slow": 0.1})
    curve = sum(size[phase] * np.exp(-rate[phase] * data["t"]) for phase in size.index)
    residuals = curve - shuffled(data["y"])
    m.minimize((residuals**2).sum())
    m.constraint("dose", size.sum() == 4)
    s = m.solve()

    def reduced(t, a, fast, slow):
        return a * np.exp(-fast * t) + (4 - a) * np.exp(-slow * t)

    best, spread = curve_fit(reduced, data["t"], data["y"], [2, 2, 0.1])
    names = ["size[fast]", "rate[fast]", "rate[slow]"]
    assert s.to_frame().loc[names, "value"].tolist() == pytest.approx(best, 1e-5)
    np.testing.assert_allclose(wp.covariance(s, residuals).loc[names, names], spread, rtol=1e-3)
