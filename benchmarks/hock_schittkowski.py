"""Every solver on the 24 Hock-Schittkowski problems, from the published starts.

python benchmarks/hock_schittkowski.py [FIGURE.png]
"""

import sys

from _report import table, target

import wellposed as wp
from wellposed.plots.style import panels, save

SOLVERS = {
    "cyipopt": {},
    "casadi-ipopt": {},
    "ipopt, L-BFGS": {"solver": "ipopt", "hessian": "limited-memory"},
    **{name: {} for name in ("uno", "sqp", "slsqp", "trust-constr", "highs", "osqp")},
    **{name: {} for name in ("penalty", "augmented-lagrangian", "barrier")},
}
CLOSE = 1e-4  # The published value of problem 106 is itself off by 1.2e-5.


def cell(run):
    if run.outcome in ("best", "unsupported"):
        return run.iterations if run.outcome == "best" else ""
    return f"**{run.outcome}** ({run.objective:.6g})"


def main(figure=None):
    optima = {name: wp.problems.published_optimum(name) for name in wp.problems.names()}
    optima = {name: value for name, value in optima.items() if value is not None}
    solvers = {k: v for k, v in SOLVERS.items() if v or k in wp.available_solvers()}
    models = [wp.problems.get(name) for name in optima]
    result = wp.compare(models, solvers, optima=optima, progress=False)
    runs, ipopt = result.table.copy(), next(iter(solvers))
    # `compare` excuses a run's own estimated error, which is large at a cusp. This does not.
    published = runs.model.map(optima).astype(float)
    off = (runs.objective - published).abs() > CLOSE * published.abs().clip(lower=1)
    runs["outcome"] = runs.outcome.astype(str).mask(off & (runs.outcome == "best"), "inexact")
    rows = [
        {"problem": name, "published": f"{optima[name]:.10g}"}
        | {run.solver: cell(run) for run in group.itertuples()}
        for name, group in runs.groupby("model")
    ]
    best = (runs.outcome == "best").groupby(runs.solver).sum()
    tried = runs[runs.outcome != "unsupported"].solver.value_counts()
    table([*rows, {"problem": "reached"} | {s: f"{best[s]} of {tried[s]}" for s in solvers}])
    for name in runs[(runs.solver == ipopt) & (runs.outcome != "best")].model:
        print(f"{name}: {wp.audit(result.solutions[name, ipopt]).summary}\n")
    if figure:
        general = wp.compare(models, optima=optima, progress=False)
        drawing, (left, right) = panels(1, 2, figsize=(9, 3.6))
        wp.plots.convergence(general, "hs100", ax=left)
        wp.plots.performance_profile(general, "iterations", ax=right)
        save(drawing, figure)
    goals = {ipopt: 22, "augmented-lagrangian": 20}
    met = [target(f"published optima that {s} reaches", best[s], at_least=goals[s]) for s in goals]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
