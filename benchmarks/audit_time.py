"""The audit's time beside the solve's, on sparse models of 10,000 variables.

python benchmarks/audit_time.py [VARIABLES]
"""

import sys
import tracemalloc

import casadi as ca
import numpy as np
from _report import table, target, timed

import wellposed as wp
from wellposed.problems.teaching import hanging_chain, rocket_car


def vector(name, n, **bounds):
    m = wp.Model(name)
    return m, m.variable("x", n, **bounds)


def rosenbrock(n):
    m, x = vector("Rosenbrock pairs, no constraints", n, start=-1)
    m.minimize(100 * ca.sumsqr(x[1::2] - x[::2] ** 2) + ca.sumsqr(1 - x[::2]))
    return m


def smoothing(n):
    m, x = vector("least squares, solved in one step", n)
    m.minimize(ca.sumsqr(x - np.sin(np.arange(n))) + ca.sumsqr(ca.diff(x)))
    return m


def obstacle(n):
    t = np.linspace(0, 1, n)
    m, x = vector("string on an obstacle", n, lower=-0.05 - (t - 0.5) ** 2 / 10)
    m.minimize(n * ca.sumsqr(ca.diff(ca.vertcat(0, x, 0))) / 2 + 2 * ca.sum1(x) / n)
    return m


def simplex(n):
    m, x = vector("projection on a simplex (a dense row)", n, lower=0)
    m.minimize(ca.sumsqr(x - np.random.default_rng(0).standard_normal(n)))
    m.constraint("total", ca.sum1(x) == n / 4)
    return m


def sphere(n):
    m, x = vector("lowest eigenvector (a dense row)", n, start=np.eye(1, n)[0] + 1e-3)
    m.minimize(ca.dot(np.r_[-1, np.linspace(1, 2, n - 1)], x**2))
    m.constraint("unit", ca.sumsqr(x) == 1)
    return m


def saddle(n):
    m, x = vector("a saddle", n, start=np.r_[0, 0, np.full(n - 2, 3)])
    m.minimize(ca.sum1((x**2 - 1) ** 2))
    m.constraint("pairs", x[::2] == x[1::2])
    return m


def repeated(n):
    m, x = vector("a repeated constraint", n)
    m.minimize(ca.sum1(ca.cosh(x - np.sin(np.arange(n)))))
    m.constraint("pairs", x[::2] + x[1::2] == 1)
    m.constraint("again", 2 * (x[0] + x[1]) == 2)
    return m


def transport(n):
    k, rng = round(n**0.5), np.random.default_rng(0)
    m, x = vector("transport LP", (k, k), lower=0)
    m.minimize(ca.dot(rng.random((k, k)), x))
    m.constraint("supply", ca.sum2(x) <= rng.uniform(1, 2, k))
    m.constraint("demand", rng.uniform(0.5, 1.5, k) <= ca.sum1(x).T)
    return m


def heating(n):
    k = round((n / 2) ** 0.5)
    m = wp.Model("control of a 2-D Poisson equation")
    y, u = m.variable("y", (k, k)), m.variable("u", (k, k), lower=-10, upper=10)
    D = ca.sparsify(ca.DM(2 * np.eye(k) - np.eye(k, k=1) - np.eye(k, k=-1)))
    m.minimize(ca.sumsqr(y - 0.3) + 1e-3 * ca.sumsqr(u))
    m.constraint("heat", D @ y + y @ D + y**3 / k**2 == u / k**2)
    return m


def conflict(n):
    m, x = vector("an infeasible model", n)
    m.minimize(ca.sumsqr(x))
    m.constraint("rising", ca.diff(x) >= 0)
    m.constraint("early", x[3] >= 1)
    m.constraint("late", x[6] <= 0)
    return m


def main(n):
    builders = [lambda n: hanging_chain(n // 2 + 1), lambda n: rocket_car(n // 3), rosenbrock]
    builders += [
        smoothing,
        obstacle,
        simplex,
        sphere,
        saddle,
        repeated,
        transport,
        heating,
        conflict,
    ]
    wp.audit(hanging_chain(300).solve())  # so that no import is timed
    rows = []
    for build in builders:
        times = []
        for _ in range(2):
            model = build(n)
            solving, solution = timed(model.solve)
            auditing, audit = timed(lambda: wp.audit(solution))  # noqa: B023
            times.append((solving, solution.solve_time, auditing))
        solving, solver, auditing = np.min(times, axis=0)
        tracemalloc.start()
        wp.audit(solution)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append({
            "model": model.name, "verdict": audit.verdict, "iterations": solution.iterations,
            "solve (s)": solving, "in Ipopt (s)": solver, "audit (s)": auditing,
            "audit / solve": auditing / solving, "audit / Ipopt": auditing / solver,
            "arrays (MB)": peak / 1e6,
        })  # fmt: skip
    table(rows)
    worst = max(row["audit / solve"] for row in rows)
    return target("the audit's time over the solve's, at worst", worst, at_most=5)


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000))
