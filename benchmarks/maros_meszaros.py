"""Every solver on Maros and Mészáros's convex QPs: min x'Px/2 + q'x + r with l <= Ax <= u.

    python benchmarks/maros_meszaros.py FOLDER

The folder holds the .mat files of qpsolvers/maros_meszaros_qpbenchmark, and optima.csv with each
problem's name in its first column and its published value in the last.
"""

import sys
from pathlib import Path

import casadi as ca
import numpy as np
import pandas as pd
from _report import table, target
from scipy.io import loadmat

import wellposed as wp


def read(path):
    data = loadmat(path)
    q, r, lower, upper = (data[key].astype(float).ravel() for key in "qrlu")
    m = wp.Model(path.stem)
    x = m.variable("x", len(q))
    P, A = (m.constant(key, data[key].astype(float)) for key in "PA")
    m.minimize(ca.bilin(P, x, x) / 2 + ca.dot(q, x) + r.item())
    lower, upper = np.where(lower > -9e19, lower, -np.inf), np.where(upper < 9e19, upper, np.inf)
    m.constraint("rows", A @ x, lower=lower, upper=upper)
    return m


def main(folder):
    optima = pd.read_csv(folder / "optima.csv", index_col=0).iloc[:, -1]
    models = [read(folder / f"{name}.mat") for name in optima.index]
    runs = wp.compare(models, time_limit=5, progress=False).table
    published = runs.model.map(optima)
    runs["error"] = (runs.objective - published).abs() / published.abs().clip(lower=1)
    runs["match"] = (runs.error <= 1e-5) & (runs.primal <= 1e-6)
    table([
        {
            "solver": solver,
            "match the optimum": group.match.sum(),
            "LOCAL_OPTIMUM": (group.verdict == "LOCAL_OPTIMUM").sum(),
            "LOCAL_OPTIMUM but no match": ((group.verdict == "LOCAL_OPTIMUM") & ~group.match).sum(),
            "largest error of a match": f"{group.error[group.match].max():.0e}",
            "misses": ", ".join(group.model[~group.match]),
        }
        for solver, group in runs.groupby("solver", sort=False)
    ])  # fmt: skip
    odd = runs[~runs.match | (runs.verdict != "LOCAL_OPTIMUM")]
    print(odd[["model", "solver", "status", "verdict", "error", "message"]].to_string(), "\n")
    matched = runs.match[runs.solver == "ipopt"].sum()
    return target("QPs that Ipopt matches to 1e-5", matched, at_least=len(models))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1])))
