"""A sweep against cold solves with CasADi's Opti, and an LP's ranges against solving again.

    python benchmarks/what_if.py [SEED]

Each of Opti's solves begins at the declared start, on one model or on a model that is built anew.
Both sides include building their derivatives, and the sweep includes a verdict on every point.
"""

import sys
import warnings
from functools import partial

import casadi as ca
import numpy as np
from _report import cpu_timed, table, target
from scipy.optimize import linprog

import wellposed as wp

SWEEPS = [
    (wp.problems.tin_can, "volume", 100, 1000),
    (wp.problems.portfolio, "target", 0.05, 0.115),
    (wp.problems.hanging_chain, "length", 1.1, 2.5),
    (wp.problems.rocket_car, "distance", 0.5, 3),
    (partial(wp.problems.hanging_chain, 400), "length", 1.1, 2.5),
]
STEP = 1e-3  # inside and outside an end of a range, relative to 1 + |end|


def with_opti(model, name, values):
    declared = model.declaration
    problem, opti = declared.posed(), ca.Opti()
    x, p = opti.variable(problem.n), opti.parameter(len(problem.p))
    f, g = problem.functions.function(x, p)
    opti.minimize(f)
    opti.subject_to(opti.bounded(problem.row_lower, g, problem.row_upper))
    if bounded := np.flatnonzero(np.isfinite([problem.lower, problem.upper]).any(axis=0)).tolist():
        opti.subject_to(opti.bounded(problem.lower[bounded], x[bounded], problem.upper[bounded]))
    opti.set_initial(x, problem.x0)
    opti.solver("ipopt", {"print_time": False, "expand": True}, {"print_level": 0, "sb": "yes"})
    found = []
    for value in values:
        opti.set_value(p, declared.flat_parameters({name: value}))
        found.append(opti.solve_limited().value(f))
    return np.array(found)


def sweeps():
    rows = []
    (
        wp.sweep(wp.problems.tin_can(), {"volume": [1, 2]}),
        with_opti(wp.problems.tin_can(), "volume", [1e2]),
    )
    for build, name, low, high in SWEEPS:
        values, model = np.linspace(low, high, 100), build()
        ours, found = cpu_timed(partial(wp.sweep, model, {name: values}, progress=False))
        theirs, reached = cpu_timed(partial(with_opti, build(), name, values))
        model = build()
        anew = sum(cpu_timed(partial(with_opti, model, name, [value]))[0] for value in values)
        same = np.isclose(found.table.objective, reached, rtol=1e-5, atol=1e-7).sum()
        label = f"{model.name} ({model.declaration.columns.size})"
        rows.append({"model (variables)": label, "sweep s": ours, "Opti s": theirs})
        rows[-1] |= {"Opti, built anew s": anew, "ratio": theirs / ours, "same optimum": same}
    table(rows)
    target("median speed-up over Opti", np.median([row["ratio"] for row in rows]), at_least=3)


def random_lp(rng, ties):
    """Rows of all three kinds around a feasible point, and bounds that keep the optimum finite."""
    m, n = rng.integers(2, 9), rng.integers(3, 9)
    draw = (lambda *size: rng.integers(-2, 3, size) * 1.0) if ties else rng.standard_normal
    A, c = np.reshape(draw(m * n), (m, n)), draw(n)
    A[~A.any(axis=1), 0] = 1
    kinds = np.append(rng.choice([-1, 0, 1]), rng.choice([-1, 1], m - 1))  # >=, == and <=
    return A, A @ np.abs(draw(n)).clip(0, 4) + kinds * np.abs(draw(m)), c, kinds


def mistakes(A, b, c, kinds, sense, units):
    """How many checks of the ranges fail, how many there are, and whether the LP is degenerate."""
    m, (rows, columns) = wp.Model(), units
    x = m.continuous("x", len(c), lower=0, upper=5 * columns)
    (m.minimize if sense > 0 else m.maximize)(c / columns @ x)
    for k, (row, limit) in enumerate(zip(rows[:, None] * A / columns, rows * b, strict=True)):
        m.constraint(f"r{k}", [row @ x >= limit, row @ x == limit, row @ x <= limit][kinds[k] + 1])
    s = m.solve()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        ranges = wp.sensitivity(s).ranges
    degenerate = bool(ranges.degenerate.all())
    wrong, checks = int(degenerate != any("degenerate" in str(w.message) for w in said)), 0
    duals = [-sense * (kinds[k] or 1) * s.dual(f"r{k}") * rows[k] for k in range(len(b))]
    slopes, data = np.append(duals, s["x"] / columns), np.append(b, c)
    ends = ranges[["lower", "upper"]].to_numpy() * np.append(1 / rows, columns)[:, None]
    for (k, side), end in np.ndenumerate(ends):
        out = 2 * side - 1
        tests = [(data[k] + 50 * out, True)]
        if np.isfinite(end):
            step = STEP * (1 + abs(end)) * out
            tests = [(np.clip(end - step, *ends[k]), True), (end + step, False)]
        for value, holds in tests:
            sides, costs = np.split(np.where(np.arange(len(data)) == k, value, data), [len(b)])
            under = kinds != 0
            limits = (kinds[:, None] * A)[under], (kinds * sides)[under], A[~under], sides[~under]
            lp = linprog(sense * costs, *limits, bounds=(0, 5))
            predicted = s.objective + slopes[k] * (value - data[k])
            agrees = lp.success and abs(sense * lp.fun - predicted) < 1e-9 * (
                1 + abs(value - data[k])
            )
            wrong, checks = wrong + (agrees != holds), checks + 1
    return wrong, checks, degenerate


def ranges(seed):
    rng, rows = np.random.default_rng(seed), []
    for kind, ties, decades in [
        ("real", False, 0),
        ("small whole", True, 0),
        ("real, units ±4 decades", False, 4),
    ]:
        results = []
        for _ in range(100):
            A, b, c, kinds = random_lp(rng, ties)
            units = [10.0 ** rng.uniform(-decades, decades, size) for size in A.shape]
            results.append(mistakes(A, b, c, kinds, rng.choice([-1, 1]), units))
        wrong, checks, degenerate = np.sum(results, axis=0)
        rows.append(
            {"100 LPs": kind, "degenerate": degenerate, "re-solves": checks, "wrong": wrong}
        )
    table(rows)
    target("re-solves that disagree with a range", sum(row["wrong"] for row in rows), at_most=0)


if __name__ == "__main__":
    sweeps()
    ranges(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
