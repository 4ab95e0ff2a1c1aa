"""The audit's time beside the solve's, on sparse models of 10,000 variables.

python benchmarks/audit_time.py [VARIABLES]
"""

import sys
import tracemalloc

import numpy as np
from _report import table, target, timed

import wellposed as wp
from tests.sparse_models import BUILDERS
from wellposed.problems.teaching import hanging_chain, rocket_car


def main(n):
    builders = [lambda n: hanging_chain(n // 2 + 1), lambda n: rocket_car(n // 3), *BUILDERS]
    wp.audit(hanging_chain(300).solve())  # so that no import is timed
    rows = []
    for build in builders:
        times = []
        for _ in range(2):
            model = build(n)
            solving, solution = timed(model.solve)
            auditing, audit = timed(lambda: wp.audit(solution))  # noqa: B023
            times.append((solving, solution.solve_time, auditing))
        solving, solver, auditing = np.min(times, axis=0)
        tracemalloc.start()
        wp.audit(solution)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append({
            "model": model.name, "verdict": audit.verdict, "iterations": solution.iterations,
            "solve (s)": solving, "in Ipopt (s)": solver, "audit (s)": auditing,
            "audit / solve": auditing / solving, "audit / Ipopt": auditing / solver,
            "arrays (MB)": peak / 1e6,
        })  # fmt: skip
    table(rows)
    worst = max(row["audit / solve"] for row in rows)
    return target("the audit's time over the solve's, at worst", worst, at_most=5)


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000))
