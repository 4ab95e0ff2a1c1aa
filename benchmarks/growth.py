"""What ten times the size costs, for features that have grown too fast before.

python benchmarks/growth.py [NAME ...]

Each case declares a model, and returns the work that is timed. Memory is the peak of Python's and
NumPy's allocations, in a second run.
"""

import sys
import tracemalloc

import numpy as np
from _report import cpu_timed, table, target

import wellposed as wp


def _noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def _vector(n, **bounds):
    m = wp.Model()
    return m, m.continuous("x", n, **bounds)


def variance(n):
    m, x = _vector(3 * n, lower=0)
    m.minimize(x.var() + ((x - _noise(3 * n)) ** 2).mean())
    return m.solve


def cumulative_sum(n):
    m, x = _vector(3 * n, lower=0)
    m.minimize(((np.cumsum(x) - np.arange(3 * n) - _noise(3 * n)) ** 2).sum())
    return m.solve


def absolute_deviations(n):
    (m, x), A = _vector(5), _noise(10 * n, 5)
    m.minimize(abs(A @ x - A.sum(axis=1) - np.sin(np.arange(10 * n))).sum())
    return m.solve


def separable_milp(n):
    m, wanted = wp.Model(), 5 + _noise(3 * n)
    a, b = m.integer("a", 3 * n, lower=0, upper=9), m.continuous("b", 3 * n, lower=0)
    m.minimize((a + 1.7 * b).sum())
    m.constraint("enough", a + b >= wanted)
    return m.solve


def separable_certificate(n):
    m, x = _vector(n // 10, lower=-2, upper=2, start=-1)
    m.minimize((x**4 - x**2 + 0.3 * x).sum())
    s = m.solve()
    return lambda: wp.certify(s)


def bounds_in_a_loop(n):
    m, x = _vector(3 * n)
    return lambda: [m.set_bounds(x[k], lower=k) for k in range(3 * n)]


def values_in_a_loop(n):
    m, x = _vector(3 * n)
    m.minimize(((x - 1) ** 2).sum())
    s = m.solve()
    return lambda: [s.value(2 * x[k]) for k in range(3 * n)]


def runge_kutta_fit(n):
    (m, p), h = _vector(2, start=0.8), 50 / n
    state, path = 0.1, []
    for _ in range(n // 5):
        slopes = [0]
        for share in (0, 0.5, 0.5, 1):
            at = state + share * h * slopes[-1]
            slopes.append(p[0] * at * (1 - at / p[1]))
        path.append(state := state + h / 6 * np.dot([0, 1, 2, 2, 1], slopes))
    data = 1 / (1 + 9 * np.exp(-h * np.arange(1, n // 5 + 1))) + 0.01 * _noise(n // 5)
    m.minimize(((np.stack(path) - data) ** 2).sum())
    return m.solve


def covariance(n):
    m, x = _vector(5 * n)
    slope = m.continuous("slope")
    residuals = np.concatenate([x - _noise(5 * n), 3 * (np.diff(x) - slope)])
    m.minimize((residuals**2).sum())
    s = m.solve()
    return lambda: wp.covariance(s, residuals, of=[slope, x[:10]])


def sensitivity(n):
    s = wp.problems.hanging_chain(3 * n).solve()
    return lambda: wp.sensitivity(s)["y", "length"]


def trajectory(n):
    return wp.problems.rocket_car(3 * n).solve


CASES = [variance, cumulative_sum, absolute_deviations, separable_milp, separable_certificate]
CASES += [bounds_in_a_loop, values_in_a_loop, runge_kutta_fit, covariance, sensitivity, trajectory]


def cost(case, n):
    seconds, work = min(cpu_timed(case(n))[0] for _ in range(2)), case(n)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def main(*names):
    rows = []
    for case in (case for case in CASES if not names or case.__name__ in names):
        small, large = cost(case, 100), cost(case, 1000)
        time, memory = large / small
        rows.append({"case": case.__name__, "large (s)": large[0], "time": time, "memory": memory})
    table(rows)
    return all([  # noqa: C419
        target(f"{what} for ten times the size", max(row[what] for row in rows), at_most=limit)
        for what, limit in (("time", 20), ("memory", 12))
    ])  # fmt: skip


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
