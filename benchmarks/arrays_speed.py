"""What arrays and labels cost: against Pyomo and linopy, against CasADi's symbols, and by size.

Usage: python benchmarks/arrays_speed.py [transport] [symbols] [growth]
Times are CPU seconds, the least of several rounds that take turns.
"""

import gc
import importlib.util
import sys
import time
from unittest import mock

import casadi as ca
import highspy
import numpy as np
import pandas as pd
import pyomo.environ as pyo
from _report import table, target

import wellposed as wp


def cpu(function):
    gc.collect()
    began = time.process_time()
    result = function()
    return time.process_time() - began, result


def fastest(functions, rounds):
    """Each function's least time and its result. The first round loads the libraries."""
    runs = [[cpu(function) for function in functions] for _ in range(rounds + 1)]
    return [min(column, key=lambda run: run[0]) for column in zip(*runs[1:], strict=True)]


def tables(size):
    rng = np.random.default_rng(0)
    plants = pd.Index([f"plant {k}" for k in range(size)], name="plant")
    markets = pd.Index([f"market {k}" for k in range(size)], name="market")
    cost = pd.DataFrame(rng.uniform(1, 10, (size, size)), plants, markets)
    supply, demand = rng.uniform([[20], [10]], [[30], [20]], (2, size))
    return cost, pd.Series(supply, plants), pd.Series(demand, markets)


def with_wellposed(cost, supply, demand):
    m = wp.Model()
    ship = m.continuous("ship", (cost.index, cost.columns), lower=0)
    m.minimize((cost * ship).sum())
    m.constraint("supply", ship.sum(axis=1) <= supply)
    m.constraint("demand", ship.sum(axis=0) >= demand)
    return m.solve("highs").objective


def in_pyomo(cost, supply, demand):
    p, price = pyo.ConcreteModel(), cost.stack().to_dict()
    plants, markets = list(cost.index), list(cost.columns)
    p.ship = pyo.Var(plants, markets, domain=pyo.NonNegativeReals)
    p.cost = pyo.Objective(expr=pyo.quicksum(price[key] * x for key, x in p.ship.items()))
    p.supply = pyo.Constraint(
        plants, rule=lambda p, i: pyo.quicksum(p.ship[i, j] for j in markets) <= supply[i]
    )
    p.demand = pyo.Constraint(
        markets, rule=lambda p, j: pyo.quicksum(p.ship[i, j] for i in plants) >= demand[j]
    )
    return p


def with_pyomo(*data):
    pyo.SolverFactory("highs").solve(p := in_pyomo(*data))
    return pyo.value(p.cost)


def with_linopy(cost, supply, demand):
    import linopy

    m = linopy.Model()
    ship = m.add_variables(lower=0, coords=[cost.index, cost.columns], name="ship")
    m.add_objective((ship * cost).sum())
    m.add_constraints(ship.sum("market") <= supply, name="supply")
    m.add_constraints(ship.sum("plant") >= demand, name="demand")
    m.solve("highs", io_api="direct", output_flag=False)
    return m.objective.value


def until_highs(tool, data):
    """The seconds until HiGHS's `run` is called, those until the answer, and the optimum."""
    called, run = [], highspy.Highs.run

    def noted(highs):
        called.append(time.process_time())
        return run(highs)

    gc.collect()
    with mock.patch.object(highspy.Highs, "run", noted):
        began = time.process_time()
        optimum = tool(*data)
    return called[0] - began, time.process_time() - began, optimum


def transport():
    tools = {"wellposed": with_wellposed, "Pyomo": with_pyomo}
    if importlib.util.find_spec("linopy"):
        tools["linopy"] = with_linopy
    data = tables(300)
    best = np.min([[until_highs(tool, data) for tool in tools.values()] for _ in range(4)], axis=0)
    np.testing.assert_allclose(best[:, 2], best[0, 2], rtol=1e-8)
    table([
        {"300 x 300 transport": name, "until HiGHS runs, s": handed, "until the answer, s": whole}
        for name, (handed, whole, _) in zip(tools, best, strict=True)
    ])  # fmt: skip
    target("Pyomo / wellposed, until HiGHS runs", best[1, 0] / best[0, 0], at_least=5)


def chain(links, arrays):
    m, along = wp.Model(), np.arange(1, links) / links
    declare = m.continuous if arrays else m.variable
    x = declare("x", links - 1, start=along)
    y = declare("y", links - 1, start=-2 * along * (1 - along))
    if arrays:
        dx, dy = np.diff(x, prepend=0, append=1), np.diff(y, prepend=0, append=0)
    else:
        dx, dy = ca.diff(ca.vertcat(0, x, 1)), ca.diff(ca.vertcat(0, y, 0))
    m.minimize((y.sum() if arrays else ca.sum1(y)) / links)
    m.constraint("links", links**2 * (dx**2 + dy**2) == 1.5**2)
    return m.solve().objective


def least_squares(rows, arrays):
    rng, m = np.random.default_rng(0), wp.Model()
    A, b = rng.normal(size=(rows, 100)), rng.normal(size=rows)
    x = (m.continuous if arrays else m.variable)("x", 100, lower=0)
    m.minimize(((A @ x - b) ** 2).sum() if arrays else ca.sumsqr(A @ x - b))
    m.constraint("simplex", (x.sum() if arrays else ca.sum1(x)) == 1)
    return m.solve().objective


def assignment(size, arrays):
    cost, m = np.random.default_rng(0).random((size, size)), wp.Model()
    X = (m.continuous if arrays else m.variable)("X", (size, size), lower=0)
    m.minimize((cost * X).sum() if arrays else ca.dot(cost, X))
    m.constraint("rows", (X.sum(axis=1) if arrays else ca.sum2(X)) == 1)
    m.constraint("columns", (X.sum(axis=0) if arrays else ca.sum1(X)) == 1)
    return m.solve("highs").objective


def rosenbrock_in_a_loop(size, arrays):
    m = wp.Model()
    x = (m.continuous if arrays else m.variable)("x", size, start=1.2)
    terms = (100 * (x[k + 1] - x[k] ** 2) ** 2 + (1 - x[k]) ** 2 for k in range(size - 1))
    m.minimize(1 + sum(terms))
    return m.solve().objective


def symbols():
    rows = []
    for model, size, rounds in [
        (rosenbrock_in_a_loop, 4, 40),
        (rosenbrock_in_a_loop, 1000, 5),
        (chain, 100, 40),
        (chain, 10_000, 3),
        (least_squares, 2000, 7),
        (assignment, 100, 7),
    ]:
        both = [lambda m=model, n=size, a=a: m(n, a) for a in (True, False)]
        (ours, found), (theirs, expected) = fastest(both, rounds)
        np.testing.assert_allclose(found, expected, rtol=1e-6)
        name = f"{model.__name__.replace('_', ' ')}, {size:,}"
        rows.append(
            {"model": name, "arrays, s": ours, "symbols, s": theirs, "ratio": ours / theirs}
        )
    table(rows)
    target("arrays / symbols, at worst", max(row["ratio"] for row in rows), at_most=1.2)


def summed(count):
    m = wp.Model()
    x = m.continuous("x", count)
    m.minimize(sum((x[k] - k % 7) ** 2 for k in range(count)))
    return m


def growth():
    rows, sources = [], {n: in_pyomo(*tables(n)) for n in (112, 224)}
    for name, work, sizes in [
        ("sum() of 2,500 and 10,000 terms, declared", summed, (2500, 10_000)),
        ("the same, declared and solved", lambda n: summed(n).solve(), (2500, 10_000)),
        (
            "from_pyomo, 12,544 and 50,176 variables",
            lambda n: wp.Model.from_pyomo(sources[n]),
            sources,
        ),
    ]:
        (small, _), (large, _) = fastest([lambda n=n, f=work: f(n) for n in sizes], 2)
        rows.append({"work": name, "small, s": small, "large, s": large, "ratio": large / small})
    table(rows)
    for row in rows:  # Four times the size takes 4 times as long if linear, and 16 if quadratic.
        target(row["work"], row["ratio"], at_most=6)


if __name__ == "__main__":
    parts = {"transport": transport, "symbols": symbols, "growth": growth}
    for part in sys.argv[1:] or parts:
        parts[part]()
