"""A slider's redraw against `contours` in an earlier checkout.

    git worktree add ../before bda916f && python benchmarks/sliders.py ../before

Each time is the median CPU time from new data to a PNG file's bytes: a solve, and its picture.
"""

import io
import json
import os
import subprocess
import sys
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from _report import cpu_timed, table, target

import wellposed as wp


def depot():
    m = wp.Model("depot")
    x = m.continuous("x", 2, start=-1)
    m.minimize((x[0] - m.data("east", 3)) ** 2 + (x[1] - 2) ** 2)
    m.constraint("range", x @ x <= 4)
    m.constraint("river", x[1] <= m.data("b", 0.8))
    m.constraint("border", x.sum() >= -2.5)
    return m


def bakery():
    m = wp.Model("bakery")
    x = m.continuous("x", 2, lower=0)
    m.maximize(30 * x[0] + 40 * x[1])
    m.constraint("flour", 3 * x[0] + x[1] <= 24)
    m.constraint("oven", x[0] + 2 * x[1] <= m.data("hours", 16))
    m.constraint("sugar", 2 * x[1] <= 14)
    return m


CASES = [
    (wp.problems.tin_can, "volume", 100, 500),
    (depot, "b", 0, 1.6),
    (depot, "east", -3, 3),
    (bakery, "hours", 4, 24),
]


def by_contours(model, values):
    figure = wp.plots.contours(model.solve(parameters=values)).figure
    figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")  # as a notebook does
    plt.close(figure)


def median_time(case, sliding):
    build, name, low, high = case
    model = build()
    move = wp.explore(model, {name: (low, high)}).update if sliding else partial(by_contours, model)
    values = np.linspace(low, high, 21).tolist()
    return np.median([cpu_timed(partial(move, {name: value}))[0] for value in values])


if __name__ == "__main__":
    if sys.argv[1] == "--contours":
        sys.exit(print(json.dumps(median_time(CASES[int(sys.argv[2])], False))))
    rows, earlier = [], os.environ | {"PYTHONPATH": sys.argv[1]}
    for number, case in enumerate(CASES):
        command = [sys.executable, __file__, "--contours", str(number)]
        before, now = (
            json.loads(subprocess.check_output(command, env=earlier)),
            median_time(case, True),
        )
        times = {
            "contours before, ms": 1e3 * before,
            "slider, ms": 1e3 * now,
            "ratio": now / before,
        }
        rows.append({"model": case[0]().name, "slider": case[1], **times})
    table(rows)
    sys.exit(not target("the worst ratio", max(row["ratio"] for row in rows), at_most=0.25))
