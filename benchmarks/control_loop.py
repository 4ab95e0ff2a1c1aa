"""Model-predictive control of a pendulum: one re-solve a step, from the solution before.

Usage: python benchmarks/control_loop.py

Opti is expanded to scalars and starts from its last point and duals, which Ipopt is told to use.
"Opti, tuned" also has our small first barrier and pushes, so it takes the same iterations as we do.
The tools take turns at each step, so that a busy machine slows them alike.
"""

import sys

import casadi as ca
import numpy as np
from _report import cpu_timed, table, target

import wellposed as wp

STEPS, DT, TORQUE, ROUNDS = 60, 0.05, 6.0, 5
START = np.array([0.6, 0.0])  # the angle from upright, and its rate


def advance(state, torque):
    """One Runge-Kutta step."""

    def rate(s):
        return ca.vertcat(s[1], 9.81 * ca.sin(s[0]) - 0.1 * s[1] + torque)

    k1 = rate(state)
    k2 = rate(state + DT / 2 * k1)
    k3 = rate(state + DT / 2 * k2)
    return state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + rate(state + DT * k3))


def cost_and_defects(X, u):
    defects = [X[:, k + 1] - advance(X[:, k], u[k]) for k in range(u.numel())]
    return 10 * ca.sumsqr(X[0, :]) + ca.sumsqr(X[1, :]) + 0.1 * ca.sumsqr(u), ca.vertcat(*defects)


def with_wellposed(horizon, route):
    m, last = wp.Model(), None
    X, u = m.variable("X", (2, horizon + 1)), m.variable("u", horizon, lower=-TORQUE, upper=TORQUE)
    cost, defects = cost_and_defects(X, u)
    m.minimize(cost)
    m.constraint("motion", defects == 0)
    m.constraint("now", X[:, 0] == m.parameter("state", 2))

    def control(state):
        nonlocal last
        last = m.solve(route, start=last, parameters={"state": state})
        assert last.status is wp.Status.CONVERGED
        return last["u"][0], last.iterations

    return control


def with_opti(horizon, name):
    opti = ca.Opti()
    X, u, now = opti.variable(2, horizon + 1), opti.variable(horizon), opti.parameter(2)
    cost, defects = cost_and_defects(X, u)
    opti.minimize(cost)
    opti.subject_to([defects == 0, X[:, 0] == now, opti.bounded(-TORQUE, u, TORQUE)])
    options = {"print_level": 0, "sb": "yes", "warm_start_init_point": "yes"}
    if name == "Opti, tuned":
        options["mu_init"] = 1e-6
        options |= {f"warm_start_{what}bound_push": 1e-9 for what in ("", "slack_", "mult_")}
    opti.solver("ipopt", {"print_time": False, "expand": True}, options)
    x, duals = opti.x, opti.lam_g

    def control(state):
        opti.set_value(now, state)
        found = opti.solve()
        opti.set_initial(x, found.value(x))
        opti.set_initial(duals, found.value(duals))
        return found.value(u)[0], found.stats()["iter_count"]

    return control


def one_loop(tools, horizon, seed):
    """Seconds, torque and iterations, by step and tool. Two that build come before."""
    controls = [declare(horizon, name) for name, declare in tools.items()]
    rng, state, steps = np.random.default_rng(seed), START, []
    for _ in range(STEPS + 2):
        runs = [cpu_timed(lambda control=control, at=state: control(at)) for control in controls]
        steps.append([(seconds, *found) for seconds, found in runs])
        state = advance(state, steps[-1][0][1]).full().ravel() + 0.01 * rng.normal(size=2)
    return np.array(steps[2:])


def main():
    tools = {"Opti": with_opti, "Opti, tuned": with_opti}
    tools |= {"cyipopt": with_wellposed, "casadi-ipopt": with_wellposed}
    rows = []
    for horizon in (10, 40, 160):
        loops = np.array([one_loop(tools, horizon, seed) for seed in range(ROUNDS)])
        assert np.ptp(loops[..., 1], axis=2).max() < 1e-3, "The tools disagree on a torque."
        seconds = loops[..., 0].mean(axis=1)
        for k, name in enumerate(tools):
            rows.append({
                "horizon": horizon,
                "tool": name,
                "ms a step": 1e3 * np.median(seconds[:, k]),
                "/ Opti": np.median(seconds[:, k] / seconds[:, 0]),
                "/ tuned": np.median(seconds[:, k] / seconds[:, 1]),
                "iterations a step": loops[:, :, k, 2].mean(),
            })  # fmt: skip
    table(rows)
    ours = [row for row in rows if row["tool"].endswith("ipopt")]
    met = [target(f"{r['tool']}, horizon {r['horizon']}", r["/ Opti"], at_most=1) for r in ours]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
