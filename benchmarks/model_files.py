"""Read .mps and .lp files, solve each with "auto", and compare with its known outcome.

    python benchmarks/model_files.py FOLDER

The folder's optima.csv has the columns file, outcome (optimal, infeasible or unbounded) and
optimum. Each solve gets 60 seconds.
"""

import math
import sys
from pathlib import Path

import pandas as pd
from _report import table, target

import wellposed as wp

MATCH = 1e-6  # relative to max(1, |optimum|)
STATUS = {"optimal": "CONVERGED", "infeasible": "LOCALLY_INFEASIBLE", "unbounded": "UNBOUNDED"}


def judged(path, outcome, optimum):
    try:
        model = wp.read(path)
    except ValueError as error:
        reason = str(error).removeprefix(f"{path}: ")
        return {"found": reason, "result": "refused" if "not supported" in reason else "WRONG"}
    s = model.solve("auto", time_limit=60)
    right = s.status.name == STATUS[outcome]
    if outcome == "optimal":
        right &= math.isclose(s.objective, optimum, rel_tol=MATCH, abs_tol=MATCH)
    return {"found": f"{s.status.name} by {s.solver}", "result": "right" if right else "WRONG"}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    rows = [
        {"file": k.file, "known": k.outcome, **judged(folder / k.file, k.outcome, k.optimum)}
        for k in pd.read_csv(folder / "optima.csv").itertuples()
    ]
    table(rows)
    wrong = sum(row["result"] == "WRONG" for row in rows)
    target("files with neither their outcome nor a named refusal", wrong, at_most=0)
