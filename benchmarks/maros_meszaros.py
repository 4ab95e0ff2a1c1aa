"""The solver "auto" on Maros and Mészáros's QPs: min x'Px/2 + q'x + r with l <= Ax <= u.

    python benchmarks/maros_meszaros.py FOLDER [TABLE.csv]

The folder holds the .mat files of qpsolvers/maros_meszaros_qpbenchmark, and optima.csv with each
problem's name in its first column and its published value in the last. Each problem gets 60
seconds. Then a freshly declared model is solved with "piqp", beside PIQP on the bare matrices.
"""

import sys
from pathlib import Path

import casadi as ca
import numpy as np
import pandas as pd
import piqp
import scipy.sparse as sp
from _report import isolated, target, timed
from scipy.io import loadmat

import wellposed as wp

SECONDS = 60
NOT_CONVEX = "VALUES"
MATCH = 1e-5  # relative to max(1, |optimum|); the published values of HUESTIS are off by 7e-6


def load(path):
    """P, q, r, the rows with their sides, and the bounds, which are A's last n rows."""
    data = loadmat(path)
    q, r, lower, upper = (data[key].astype(float).ravel() for key in "qrlu")
    lower, upper = np.where(lower > -9e19, lower, -np.inf), np.where(upper < 9e19, upper, np.inf)
    P, A = (sp.csc_matrix(data[key], dtype=float).sorted_indices() for key in "PA")
    m = len(lower) - len(q)
    return P, q, r.item(), A[:m], lower[:m], upper[:m], lower[m:], upper[m:]


def declare(name, P, q, r, A, row_lower, row_upper, lower, upper):
    m = wp.Model(name)
    x = m.variable("x", len(q), lower=lower, upper=upper)
    m.minimize(ca.bilin(m.constant("P", P), x, x) / 2 + ca.dot(q, x) + r)
    m.constraint("rows", m.constant("A", A) @ x, lower=row_lower, upper=row_upper)
    return m


def bare(P, q, r, A, row_lower, row_upper, lower, upper):
    """PIQP's time to set up and solve, with its own defaults."""
    equal, solver = row_lower == row_upper, piqp.SparseSolver()
    rows = A[equal], row_lower[equal], A[~equal], row_lower[~equal], row_upper[~equal]
    return timed(lambda: (solver.setup(P, q, *rows, lower, upper), solver.solve()))[0]


def warm_up():
    m = wp.Model()
    m.minimize(ca.sumsqr(m.variable("x", 2, lower=1)))
    m.constraint("sum", ca.sum1(m["x"]) >= 3)
    wp.audit(m.solve("piqp")), m.solve()


def measure(path):
    data = load(path)
    warm_up()  # A forked process pays for its first touch of each page.
    m = declare(path.stem, *data)
    seconds, s = timed(lambda: m.solve(time_limit=SECONDS))
    a = wp.audit(s)
    row = {"status": s.status.name, "verdict": a.verdict.name, "scope": a.scope}
    row |= {"objective": s.objective, "attempts": len(s.attempts), "seconds": seconds}
    if path.stem == NOT_CONVEX:
        return row
    times = []
    while len(times) < 3 and np.sum(times) < 1:
        m = declare(path.stem, *data)
        ours, s = timed(lambda m=m: m.solve("piqp"))
        converged = s.status is wp.Status.CONVERGED
        times.append(
            (bare(*data), ours, timed(lambda s=s: wp.audit(s))[0] if converged else np.nan)
        )
    return row | dict(zip(("bare", "piqp", "audit"), np.median(times, axis=0), strict=True))


def main(folder, out=None):
    optima = pd.read_csv(Path(folder, "optima.csv"), index_col=0).iloc[:, -1]
    warm_up()
    paths = [Path(folder, f"{name}.mat") for name in optima.index]
    runs = pd.DataFrame([isolated(measure, path, seconds=10 * SECONDS) for path in paths])
    runs.index = optima.index
    runs["error"] = (runs.objective - optima).abs() / optima.abs().clip(lower=1)
    if out:
        runs.to_csv(out)
    confirmed, match = runs.verdict == "LOCAL_OPTIMUM", runs.error <= MATCH
    good = confirmed & match & (runs.scope == np.where(runs.index == NOT_CONVEX, "local", "global"))
    print(runs[~good].to_string(), "\n")
    print(f"The audit takes a median of {runs.audit.median():.3f} s, ", end="")
    print(f"{(runs.audit / runs.piqp).median():.1f} times the solve, ", end="")
    print(f"and at most {runs.audit.max():.0f} s.")
    print(f"Bare PIQP takes a median of {runs.bare.median():.4f} s.")
    return all([
        target("matched and confirmed, in the right scope", good.sum(), at_least=130),
        target("confirmed at another value", (confirmed & ~match).sum(), at_most=0),
        target('median of solve("piqp") / bare PIQP', (runs.piqp / runs.bare).median(), at_most=2),
        target("median of solve() / bare PIQP", (runs.seconds / runs.bare).median(), at_most=3),
    ])  # fmt: skip


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(not main(*sys.argv[1:]))
