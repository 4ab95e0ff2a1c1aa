"""YAPSS on five of the problems of dynamics.py, on 1, 2, 4, ... even segments of ten points.

Run it with the Python of an environment that has yapss: python dynamics_yapss.py CONTROL_FOLDER
"""

import csv
import sys
from functools import partial
from pathlib import Path

import numpy as np
import yapss
from _report import cpu_timed, table
from yapss.math import cos, exp, sin

INF, G = np.inf, 9.80665
ENOUGH = 5  # seconds, after which no finer mesh is tried
# Rates, the objective's end term and its integrand; then T, the ends, the bounds and the guess.
PROBLEMS = {
    "brachistochrone": (
        lambda x, u: (x[2] * sin(u), -x[2] * cos(u), G * cos(u)), lambda x, T: T, None,
        (0.1, 2, INF), [0, 10, 0], [10, 5, None], [(-INF, INF)] * 3, (0, 1, np.pi), [10, 5, 10],
    ),
    "bryson-denham": (
        lambda x, u: (x[1], u), None, lambda x, u: u**2 / 2,
        (1, 1, 1), [0, 1], [0, -1], [(-INF, 1 / 9), (-INF, INF)], (-INF, 0, INF), [0, -1],
    ),
    "hypersensitive": (
        lambda x, u: (u - x[0] ** 3,), None, lambda x, u: x[0] ** 2 + u**2,
        (1e4, 1e4, 1e4), [1], [1.5], [(-INF, INF)], (-INF, 0, INF), [1.5],
    ),
    "goddard": (
        lambda x, u: (
            x[1], (u - 310 * x[1] ** 2 * exp(-500 * (x[0] - 1))) / x[2] - 1 / x[0] ** 2, -2 * u
        ),
        lambda x, T: -x[0], None, (0.01, 0.2, INF), [1, 0, 1], [None, None, 0.6],
        [(1, INF), (0, INF), (0.6, 1)], (0, 1.75, 3.5), [1.01, 0.05, 0.6],
    ),
    "van-der-pol": (
        lambda x, u: ((1 - x[1] ** 2) * x[0] - x[1] + u, x[0]), None,
        lambda x, u: x[0] ** 2 + x[1] ** 2 + u**2,
        (5, 5, 5), [0, 1], [None, None], [(-INF, INF)] * 2, (-0.3, 0, 1), [0, 1],
    ),
}  # fmt: skip


def solve(name, segments):
    rates, end, integrand, T, first, last, box, u, guess = PROBLEMS[name]
    problem = yapss.Problem(name=name, nx=[len(first)], nu=[1], nq=[int(end is None)])

    def objective(arg):
        phase = arg.phase[0]
        arg.objective = end(phase.final_state, phase.final_time) if end else phase.integral[0]

    def continuous(arg):
        phase = arg.phase[0]
        phase.dynamics[:] = rates(phase.state, phase.control[0])
        if integrand:
            phase.integrand[0] = integrand(phase.state, phase.control[0])

    problem.functions.objective, problem.functions.continuous = objective, continuous
    bounds, start = problem.bounds.phase[0], problem.guess.phase[0]
    bounds.initial_time.lower = bounds.initial_time.upper = 0
    bounds.final_time.lower, _, bounds.final_time.upper = T
    bounds.initial_state.lower[:] = bounds.initial_state.upper[:] = first
    bounds.state.lower[:], bounds.state.upper[:] = np.transpose(box)
    bounds.control.lower[:], _, bounds.control.upper[:] = u
    for k, value in enumerate(last):
        if value is not None:
            bounds.final_state.lower[k] = bounds.final_state.upper[k] = value
    start.time, start.control = [0, T[1]], [[u[1], u[1]]]
    start.state = np.transpose([first, guess]).astype(float)
    mesh = problem.mesh.phase[0]
    mesh.collocation_points, mesh.fraction = [10] * segments, [1 / segments] * segments
    problem.ipopt_options.print_level, problem.ipopt_options.sb = 0, "yes"
    return abs(problem.solve().objective)


if __name__ == "__main__":
    with (Path(sys.argv[1]) / "optima.csv").open(encoding="utf-8") as file:
        optima = {row["name"]: float(row["reproduced"]) for row in csv.DictReader(file)}
    solve("van-der-pol", 1)  # loads the libraries
    rows = []
    for name in PROBLEMS:
        for segments in 2 ** np.arange(9):
            seconds, value = cpu_timed(partial(solve, name, int(segments)))
            if (error := abs(value / optima[name] - 1)) <= 1e-5 or seconds > ENOUGH:
                break
        rows.append({"YAPSS": name, "segments": segments, "error": error, "seconds": seconds})
    table(rows)
