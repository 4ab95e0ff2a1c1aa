"""The solver "auto" and the audit on CUTEst problems, in their own units and in random ones.

    python benchmarks/cutest.py FOLDER [TABLE.csv]

The folder holds the problems as .nl files. Each gets 10 seconds, in a process of its own. Those
that are confirmed are solved again with their variables and rows scaled by 1e-3 to 1e3, and their
objective by 1e-8 to 1e4. CasADi's own Ipopt then starts from that answer, in the original units.
"""

import sys
import zlib
from pathlib import Path

import casadi as ca
import numpy as np
import pandas as pd
from _report import isolated, table, target, timed

import wellposed as wp

SECONDS = 10
NEARBY = 1e-2  # in each variable, relative to max(1, |x|)
BETTER = 1e-6  # in the objective, relative to max(1, |f|)


def flattened(m):
    """The model's objective and rows as one function of x, with the start and the bounds."""
    variables, rows = m.variables.values(), m.constraints.values()
    x = ca.vertcat(*(ca.vec(v.symbol) for v in variables))
    f = (1 if m.sense == "minimize" else -1) * sum(m.terms.values(), ca.MX(0))
    g = ca.vertcat(ca.MX(0, 1), *(ca.vec(row.body) for row in rows))

    def joined(parts, field):
        return np.concatenate([[], *(getattr(part, field) for part in parts)])

    fields = {"x0": "start", "lbx": "lower", "ubx": "upper"}
    data = {key: joined(variables, field) for key, field in fields.items()}
    data |= {"lbg": joined(rows, "lower"), "ubg": joined(rows, "upper")}
    return ca.Function("model", [x], [f, g]).expand(), data


def rescaled(m):
    """The model in random units, and the factors that take its variables back."""
    function, data = flattened(m)
    rng = np.random.default_rng(zlib.crc32(m.name.encode()))
    columns, rows = (10 ** rng.uniform(-3, 3, len(data[key])) for key in ("x0", "lbg"))
    start, lower, upper = (data[key] / columns for key in ("x0", "lbx", "ubx"))
    other, u = wp.Model(m.name), ca.SX.sym("u", len(start))
    f, g = function(columns * u)
    scaled = ca.Function("scaled", [u], [10 ** rng.uniform(-8, 4) * f, rows * g])
    f, g = scaled(other.variable("x", len(start), lower=lower, upper=upper, start=start))
    other.minimize(f)
    if len(rows):
        other.constraint("rows", g, lower=rows * data["lbg"], upper=rows * data["ubg"])
    return other, columns


def gain_nearby(m, x):
    """How much better a re-solve from x is, if it ends feasible and close by."""
    function, data = flattened(m)
    u = ca.SX.sym("u", len(x))
    f, g = function(u)
    options = {"print_level": 0, "sb": "yes", "bound_relax_factor": 0, "max_iter": 200}
    options |= {"tol": 1e-10, "mu_init": 1e-8, "bound_push": 1e-9, "slack_bound_push": 1e-9}
    quiet = {"print_time": False, "show_eval_warnings": False}
    again = ca.nlpsol("again", "ipopt", {"x": u, "f": f, "g": g}, {"ipopt": options} | quiet)
    found = again(**data | {"x0": x})
    end, values = found["x"].full().ravel(), found["g"].full().ravel()
    violation = np.abs(values - np.clip(values, data["lbg"], data["ubg"])).max(initial=0)
    if not (violation <= 1e-10 and np.abs((end - x) / np.maximum(1, np.abs(x))).max() <= NEARBY):
        return 0.0
    before = float(function(x)[0])
    return (before - float(function(end)[0])) / max(1, abs(before))


def solved(m):
    seconds, s = timed(lambda: m.solve("auto", time_limit=SECONDS))
    a = wp.audit(s)
    row = {"status": s.status.name, "verdict": a.verdict.name, "scope": a.scope}
    row |= {"objective": s.objective, "attempts": len(s.attempts), "seconds": seconds}
    return s, row | {"why": a.summary.split(". ")[0]}


def measure(path):
    m = wp.read(path)
    row = solved(m)[1]
    if row["verdict"] == "LOCAL_OPTIMUM":
        other, columns = rescaled(m)
        s, again = solved(other)
        row |= {f"scaled {key}": value for key, value in again.items()}
        if again["verdict"] == "LOCAL_OPTIMUM":
            row["gain nearby"] = gain_nearby(m, columns * s["x"])
    return row


def main(folder, out=None):
    wp.audit(wp.problems.hs(71).solve("auto"))  # loads the libraries
    paths = sorted(Path(folder).glob("*.nl"))
    runs = pd.DataFrame([isolated(measure, path, seconds=12 * SECONDS) for path in paths])
    runs.index = [path.stem for path in paths]
    if out:
        runs.to_csv(out)
    confirmed, kept = (runs[f"{key}verdict"] == "LOCAL_OPTIMUM" for key in ("", "scaled "))
    for key, rest in [("", runs[~confirmed]), ("scaled ", runs[confirmed & ~kept])]:
        cause = rest[f"{key}why"].str.replace(
            r"(violates|in|off by) \S+( by .*| in .*)?$", "", regex=True
        )
        groups = rest.groupby([rest[f"{key}status"], rest[f"{key}verdict"], cause.str[:110]])
        table([
            {f"{key}status": s, "verdict": v, "why": why, "count": len(g), "in": " ".join(g.index)}
            for (s, v, why), g in groups
        ])  # fmt: skip
    crashed = runs.get("crash", pd.Series()).dropna()
    print(crashed.to_string() if len(crashed) else "", f"{(runs.scope == 'global').sum()} global")
    print(f"median {runs.seconds.median():.2f} s, longest {runs.seconds.max():.1f} s")
    print(f"{(confirmed & (runs.attempts == 1)).sum()} confirmed at the first attempt")
    return all([
        target("converged", (runs.status == "CONVERGED").sum(), at_least=452),
        target("confirmed", confirmed.sum(), at_least=432),
        target("crashed", len(crashed), at_most=0),
        target("share confirmed again in random units", kept[confirmed].mean(), at_least=0.95),
        target("confirmed with better nearby", (runs["gain nearby"] > BETTER).sum(), at_most=0),
    ])  # fmt: skip


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(not main(*sys.argv[1:]))
