"""2-norms against CVXPY with Clarabel, and black boxes against SciPy's SLSQP.

    python benchmarks/nonsmooth.py [CBLIB_FOLDER]

The folder holds gzipped files in the Conic Benchmark Format, and an optima.csv with the columns
`file`, `primal` and, where that is not published, `reproduced`.
Times are of declaring and solving, ours with the verdict. An evaluation is a
call at a new point, of one function that gives the objective and all the constraints.
"""

import gzip
import sys
import time
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from _report import table, target
from scipy.optimize import Bounds, NonlinearConstraint, minimize

import wellposed as wp

NUMBERS = "1 6 7 10 12 13 15 21 26 27 28 35 39 40 43 44 46 56 65 71 76 100 106 113"


def group_lasso(rng):
    A = rng.normal(size=(500, 1000))
    b = A[:, :50] @ rng.normal(size=50) + rng.normal(size=500)

    def ours(m):
        w = m.continuous("w", (200, 5))
        return ((A @ w.ravel() - b) ** 2).sum() / 2 + 100 * np.linalg.norm(w, axis=1).sum()

    def theirs():
        w = cp.Variable((200, 5))
        return cp.sum_squares(A @ cp.vec(w, "C") - b) / 2 + 100 * cp.sum(cp.norm(w, axis=1))

    return ours, theirs


def total_variation(rng):
    i, j = np.indices((64, 64))
    noisy = (np.hypot(i - 30, j - 25) < 15) + 0.5 * (j > 45) + 0.1 * rng.normal(size=i.shape)

    def slopes(u):
        return u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]

    def ours(m):
        u = m.continuous("u", noisy.shape)
        return ((u - noisy) ** 2).sum() / 2 + 0.1 * np.hypot(*slopes(u)).sum()

    def theirs():
        u = cp.Variable(noisy.shape)
        return cp.sum_squares(u - noisy) / 2 + 0.1 * cp.tv(u)

    return ours, theirs


def against_cvxpy(make):
    ours, theirs = make(np.random.default_rng(0))
    times = []
    for _ in range(3):
        began, m = time.process_time(), wp.Model()
        m.minimize(ours(m))
        confirmed = (s := m.solve()).verdict is wp.Verdict.LOCAL_OPTIMUM
        middle = time.process_time()
        value = cp.Problem(cp.Minimize(theirs())).solve(cp.CLARABEL, max_threads=1)
        times.append((middle - began, time.process_time() - middle))
    mine, other = np.min(times, axis=0)
    right = confirmed and wp.audit(s).scope == "global" and np.isclose(s.objective, value, 1e-6)
    return {
        "model": make.__name__,
        "global": right,
        "s": mine,
        "CVXPY": other,
        "ratio": mine / other,
    }


def cone_program(path):
    """Cones of one kind and size are one array of norms."""
    text = gzip.decompress(path.read_bytes()).decode()
    blocks = [
        [line.split() for line in block.splitlines() if not line.startswith("#")]
        for block in text.split("\n\n")
    ]
    parts = {block[0][0]: block[1:] for block in blocks if block}
    n, rows, m = int(parts["VAR"][0][0]), int(parts["CON"][0][0]), wp.Model(path.name)

    def entries(key, *shape):
        *places, values = np.array(parts.get(key, [0])[1:], float).reshape(-1, len(shape) + 1).T
        return sp.coo_array((values, tuple(np.array(places, int))), shape)

    x = m.continuous("x", n)
    m.minimize(x @ entries("OBJACOORD", n).toarray() + float(parts.get("OBJBCOORD", [[0]])[0][0]))
    slack = entries("ACOORD", rows, n).tocsr() @ x + entries("BCOORD", rows).toarray()
    for key, values in [("VAR", x), ("CON", slack)]:
        starts, start = {}, 0
        for kind, size in parts[key][1:]:
            starts.setdefault((kind, int(size)), []).append(start)
            start += int(size)
        for (kind, size), own in starts.items():
            v, name = values[np.add.outer(own, np.arange(size))], f"{key} {kind} {size}"
            if kind == "QR":
                v = np.hstack([v[:, :2] @ [[1, 1], [1, -1]] / np.sqrt(2), v[:, 2:]])
            if kind.startswith("Q"):
                m.constraint(name, np.linalg.norm(v[:, 1:], axis=1) <= v[:, 0])
            elif kind != "F":
                m.constraint(name, {"L+": v >= 0, "L-": v <= 0, "L=": v == 0}[kind])
    return m


def cblib(folder):
    optima = pd.read_csv(folder / "optima.csv", index_col="file")
    for name, best in optima["primal"].fillna(optima["reproduced"]).items():
        began = time.process_time()
        s = cone_program(folder / name).solve(time_limit=20)
        error, seconds = abs(s.objective / best - 1), time.process_time() - began
        verdict = s.verdict if s.status is wp.Status.CONVERGED else s.status
        yield {"file": name, "ended": verdict, "error": error, "s": seconds}


def as_black_box(model):
    problem, points = model.declaration.posed(), set()
    best = model.solve().objective

    def simulate(x):
        points.add(x.tobytes())
        return np.append(problem.objective(x), problem.constraints(x))

    def reached(x):
        near = problem.objective(x) <= best + 1e-5 * max(1, abs(best))
        return bool(near and problem.violation(x).max() <= 1e-5)

    limits = problem.row_lower, problem.row_upper
    rows = [
        NonlinearConstraint(lambda x, k=k: simulate(x)[1 + k], *np.transpose(limits)[k])
        for k in range(problem.m)
    ]
    box = Bounds(problem.lower, problem.upper)
    theirs = minimize(
        lambda x: simulate(x)[0], problem.x0, method="SLSQP", bounds=box, constraints=rows
    )
    row = {"problem": model.name, "SLSQP reached": reached(theirs.x), "SLSQP": len(points)}
    points.clear()
    m = wp.Model()
    x = m.continuous("x", problem.n, lower=problem.lower, upper=problem.upper, start=problem.x0)
    z = wp.function(simulate, shape=1 + problem.m)(x)
    m.minimize(z[0])
    m.constraint("rows", z[1:], lower=limits[0], upper=limits[1])
    verdict = wp.audit(s := m.solve()).verdict
    return row | {
        "reached": reached(s["x"]),
        "verdict": verdict,
        "ours": len(points),
        "ratio": len(points) / row["SLSQP"],
    }


def main(folder=None):
    table(speeds := [against_cvxpy(make) for make in (group_lasso, total_variation)])
    table(boxes := [as_black_box(wp.problems.hs(int(k))) for k in NUMBERS.split()])
    count = {key: sum(row[key] for row in boxes) for key in ("reached", "SLSQP reached")}
    met = [
        target(
            "cone programs confirmed as global", sum(row["global"] for row in speeds), at_least=2
        ),
        *(target(f"{row['model']}, time over CVXPY's", row["ratio"], at_most=1) for row in speeds),
        target("black boxes solved", count["reached"], at_least=count["SLSQP reached"]),
        target(
            "median evaluations over SLSQP's", np.median([r["ratio"] for r in boxes]), at_most=3
        ),
    ]
    if folder:
        table(rows := list(cblib(Path(folder))))
        false = sum(r["error"] > 1e-4 and r["ended"] is wp.Verdict.LOCAL_OPTIMUM for r in rows)
        met.append(target("CBLIB within 1e-4", sum(r["error"] <= 1e-4 for r in rows), at_least=13))
        met.append(target("CBLIB confirmed at another value", false, at_most=0))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
