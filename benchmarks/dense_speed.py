"""Dense fits against CasADi's Opti and NumPy, and how time grows with a model's size.

Usage: python benchmarks/dense_speed.py
"""

import sys
import time

import casadi as ca
import numpy as np
from _report import table, target, timed

import wellposed as wp
from wellposed._parallel import OneThread

GROWTH = 4  # Each growing model is timed at one size, and at this many times that size.
ITERATIONS = 8


def solved(model):
    found = model.solve()
    assert found.status is wp.Status.CONVERGED, found.message
    return found


def logistic_loss(A, labels, w, intercept):
    return ca.sum1(ca.log1p(ca.exp(-labels * (A @ w + intercept)))) + ca.sumsqr(w) / 2


def logistic(A, labels):
    m = wp.Model()
    m.minimize(logistic_loss(A, labels, m.variable("w", A.shape[1]), m.variable("intercept")))
    return solved(m).objective


def logistic_in_opti(A, labels):
    opti = ca.Opti()
    opti.minimize(logistic_loss(A, labels, opti.variable(A.shape[1]), opti.variable()))
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    return opti.solve().value(opti.f)


def least_squares(A, b):
    m = wp.Model()
    m.minimize(ca.sumsqr(A @ m.variable("x", A.shape[1]) - b))
    return solved(m)["x"]


def dense_row(n):
    m, rng = wp.Model(), np.random.default_rng(0)
    x = m.variable("x", n, lower=0)
    m.minimize(ca.sumsqr(x - rng.uniform(size=n)))
    m.constraint("budget", ca.sum1(x) == n / 4)
    m.constraint("steps", ca.diff(x) <= 0.5)
    return m


def curved_dense_row(n):
    m, rng = wp.Model(), np.random.default_rng(0)
    x, t = m.variable("x", n), m.variable("t")
    m.minimize(ca.sumsqr(x - rng.uniform(size=n)) + t)
    m.constraint("ball", ca.sumsqr(x) <= n / 10)
    m.constraint("peak", x**2 <= t)
    return m


def rows_in_a_loop(n):
    m = wp.Model()
    x = m.variable("x", n, start=1)
    m.minimize(sum((x[k] - k / n) ** 2 for k in range(n)))
    for k in range(n - 1):
        m.constraint(f"pair{k}", x[k] * x[k + 1] >= 0.25)
    return m


def variables_in_a_loop(n):
    m = wp.Model()
    xs = [m.variable(f"x{k}", lower=0, start=1) for k in range(n)]
    m.minimize(sum(ca.exp(x) - (1 + k / n) * x for k, x in enumerate(xs)))
    m.constraint("budget", sum(xs) <= n / 4)
    return m


@OneThread.held()
def effort(declare, n):
    """Processor seconds to declare a model, and to build it and take a few iterations.

    BLAS wakes more threads only past some size, and their idle spinning would count as growth.
    """
    runs = []
    for _ in range(3):
        began = time.process_time()
        model = declare(n)
        declared = time.process_time()
        assert model.solve(max_iter=ITERATIONS).iterations == ITERATIONS
        runs.append([declared - began, time.process_time() - declared])
    return np.min(runs, axis=0)


def main():
    rng = np.random.default_rng(0)
    solved(dense_row(10))  # loads the libraries
    A = rng.normal(size=(3000, 250))
    labels = np.sign(A @ rng.normal(size=250) + 8 * rng.normal(size=3000))
    ours, objective = sorted(timed(lambda: logistic(A, labels)) for _ in range(3))[1]
    opti, expected = timed(lambda: logistic_in_opti(A, labels))
    np.testing.assert_allclose(objective, expected, rtol=1e-8)
    A, b = rng.normal(size=(1500, 1000)), rng.normal(size=1500)
    fits = [
        (timed(lambda: least_squares(A, b)), timed(lambda: np.linalg.lstsq(A, b))) for _ in "abc"
    ]
    np.testing.assert_allclose(fits[0][0][1], fits[0][1][1][0], atol=1e-8)
    fit, numpy = np.median([[run[0] for run in pair] for pair in fits], axis=0)
    table([
        {"model": "logistic, 3,000 x 250", "wellposed, s": ours, "peer": "Opti", "peer, s": opti},
        {"model": "linear, 1,500 x 1,000", "wellposed, s": fit, "peer": "lstsq", "peer, s": numpy},
    ])  # fmt: skip
    rows = []
    for declare, n in [
        (dense_row, 10_000),
        (curved_dense_row, 5000),
        (rows_in_a_loop, 2000),
        (variables_in_a_loop, 2000),
    ]:
        small, large = effort(declare, n), effort(declare, GROWTH * n)
        rows.append({
            "model": declare.__name__.replace("_", " "),
            "variables": GROWTH * n,
            "declare, s": large[0],
            "build and iterate, s": large[1],
            "growth": large.sum() / small.sum(),
        })  # fmt: skip
    table(rows)
    met = [
        target("Opti / wellposed, logistic regression", opti / ours, at_least=10),
        target("wellposed / lstsq, least squares", fit / numpy, at_most=20),
    ]
    for row in rows:  # Growth as the square would give 16.
        met.append(target(f"growth, {row['model']}", row["growth"], at_most=1.5 * GROWTH))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
