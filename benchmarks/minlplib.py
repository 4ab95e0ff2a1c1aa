"""SCIP through wellposed on MINLPLib problems, beside SCIP reading each file itself.

    python benchmarks/minlplib.py FOLDER [TABLE.csv]

The folder holds .nl files, and optima.csv with the columns name and optimum. Each run gets 20
seconds, in a process of its own. A table that exists already is completed, not begun again.
"""

import sys
import time
from pathlib import Path

import pandas as pd
import pyscipopt
from _report import isolated, table, target

import wellposed as wp

SECONDS = 20
SAME = 1e-4  # in the objective, relative to max(1, |optimum|)
CLOSED = 1e-4
SLOW = 0.5  # seconds of SCIP alone, from which times are compared


def ours(path):
    """The time covers reading, translating, solving, polishing and the status check."""
    began = time.process_time()
    s = wp.read(path).solve("scip", time_limit=SECONDS)
    seconds, found = time.process_time() - began, wp.audit(s)
    row = {"status": s.status.name, "verdict": found.verdict.name, "scope": found.scope}
    return row | {"objective": s.objective, "bound": s.bound, "gap": s.gap, "seconds": seconds}


def alone(path):
    """With the gap limits that we set."""
    began, model = time.process_time(), pyscipopt.Model()
    model.hideOutput()
    model.readProblem(str(path))
    model.setParams({"limits/time": SECONDS, "limits/gap": 1e-6, "limits/absgap": 1e-8})
    model.optimize()
    done = model.getStatus() in ("optimal", "gaplimit")
    return {"alone_done": done, "alone_seconds": time.process_time() - began}


def warm_up():
    """Load the libraries, which neither side is charged for."""
    m = wp.Model()
    m.minimize((m.integer("n", lower=0, upper=3) - m.continuous("x", lower=0.2, upper=0.4)) ** 2)
    wp.audit(m.solve("scip"))


def main(folder, saved=None):
    optima = pd.read_csv(folder / "optima.csv")
    rows = pd.read_csv(saved).to_dict("records") if saved and saved.exists() else []
    warm_up()
    for name, optimum in optima[["name", "optimum"]].values[len(rows) :]:
        rows.append({"name": name, "optimum": optimum})
        for run in (ours, alone):
            rows[-1] |= isolated(run, folder / f"{name}.nl", seconds=3 * SECONDS)
        if saved:
            pd.DataFrame(rows).to_csv(saved, index=False)
    runs = pd.DataFrame(rows)
    right = (runs.objective - runs.optimum).abs() <= SAME * runs.optimum.abs().clip(lower=1)
    closed = right & (runs.status == "CONVERGED") & (runs.gap <= CLOSED)
    called = (runs.scope == "global") | (runs.gap <= CLOSED)
    table(runs[~closed | (runs.verdict != "LOCAL_OPTIMUM")].to_dict("records"))
    slow = runs[runs.alone_seconds > SLOW]
    print(f"SCIP alone finishes {runs.alone_done.sum()} of {len(runs)}.")
    print(f"The audit confirms {(closed & (runs.verdict == 'LOCAL_OPTIMUM')).sum()} closed ones.")
    quick = runs[runs.alone_seconds <= SLOW]
    print(
        f"We add a median of {(quick.seconds - quick.alone_seconds).median():.3f} s to the others."
    )
    both = slow[slow.alone_done & (slow.status == "CONVERGED")]
    ratio = (both.seconds / both.alone_seconds).median()
    print(f"On the {len(both)} slow ones that both finish, the median ratio is {ratio:.3g}.")
    met = [
        target("published optima reached with a closed gap", closed.sum(), at_least=64),
        target("called global at a wrong value", (called & ~right).sum(), at_most=0),
        target(
            f"median time over SCIP's own, on the {len(slow)} that take it over {SLOW} s",
            (slow.seconds / slow.alone_seconds).median(),
            at_most=1.5,
        ),
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*map(Path, sys.argv[1:])))
