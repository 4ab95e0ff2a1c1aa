"""Declare and solve a hanging chain with wellposed and with CasADi's Opti, and build it in Pyomo.

Usage: python benchmarks/modeling_speed.py
"""

import casadi as ca
import numpy as np
import pyomo.environ as pyo
from _report import cpu_timed, table, target

import wellposed as wp
from wellposed.problems.teaching import hanging_chain

LENGTHS = (1.5, 1.6)  # declared, then solved again


def with_wellposed(links, route):
    model = hanging_chain(links)

    def solve(length):
        found = model.solve(route, parameters={"length": length})
        assert found.status is wp.Status.CONVERGED
        return found.objective, found.iterations

    return solve


def with_opti(links, _):
    opti, along = ca.Opti(), np.arange(1, links) / links
    x, y, length = opti.variable(links - 1), opti.variable(links - 1), opti.parameter()
    opti.set_initial(x, along)
    opti.set_initial(y, -2 * along * (1 - along))
    dx, dy = ca.diff(ca.vertcat(0, x, 1)), ca.diff(ca.vertcat(0, y, 0))
    opti.minimize(ca.sum1(y) / links)
    opti.subject_to(links**2 * (dx**2 + dy**2) == length**2)
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})

    def solve(value):
        opti.set_value(length, value)
        found = opti.solve()
        return found.value(opti.f), found.stats()["iter_count"]

    return solve


def in_pyomo(links):
    p = pyo.ConcreteModel()
    p.x = pyo.Var(range(1, links), initialize=lambda _, k: k / links)
    p.y = pyo.Var(range(1, links), initialize=lambda _, k: -2 * k / links * (1 - k / links))
    p.length = pyo.Param(initialize=LENGTHS[0], mutable=True)
    x, y = [0, *p.x.values(), 1], [0, *p.y.values(), 0]
    p.height = pyo.Objective(expr=sum(y) / links)
    p.links = pyo.Constraint(
        range(links),
        rule=lambda p, k: (
            links**2 * ((x[k + 1] - x[k]) ** 2 + (y[k + 1] - y[k]) ** 2) == p.length**2
        ),
    )
    return p


def one_round(declare, links, route):
    declaring, solve = cpu_timed(lambda: declare(links, route))
    first, (objective, iterations) = cpu_timed(lambda: solve(LENGTHS[0]))
    return declaring + first, cpu_timed(lambda: solve(LENGTHS[1]))[0], objective, iterations


def main():
    tools = {"Opti": with_opti, "cyipopt": with_wellposed, "casadi-ipopt": with_wellposed}
    for name, declare in tools.items():  # loads the libraries
        one_round(declare, 10, name)
    rows = []
    for links, rounds in [(100, 41), (10_000, 3)]:
        runs = [[one_round(f, links, name) for name, f in tools.items()] for _ in range(rounds)]
        medians = np.median(runs, axis=0)
        np.testing.assert_allclose(medians[:, 2], medians[0, 2], rtol=1e-5)
        for name, (first, again, _, iterations) in zip(tools, medians, strict=True):
            rows.append({
                "links": links,
                "tool": name,
                "declare and solve, s": first,
                "first / Opti": first / medians[0, 0],
                "re-solve, s": again,
                "re-solve / Opti": again / medians[0, 1],
                "iterations": int(iterations),
            })  # fmt: skip
        building = np.median([cpu_timed(lambda n=links: in_pyomo(n))[0] for _ in range(3)])
        rows.append({"links": links, "tool": "Pyomo, build only", "declare and solve, s": building})
    table(rows)
    for row in rows:
        if row["tool"].endswith("ipopt"):
            for ratio in ("first / Opti", "re-solve / Opti"):
                target(f"{row['tool']}, {row['links']} links, {ratio}", row[ratio], at_most=1)


if __name__ == "__main__":
    main()
