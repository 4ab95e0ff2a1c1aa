"""Large NLPs from declaring to the verdict, beside CasADi's Opti from declaring to its answer.

    python benchmarks/large_models.py FOLDER [NAME ...]

The folder holds cases of PGLib-OPF, and optima.csv with the columns file, buses and ac_objective.
Opti detects simple bounds, and counts with the better of expanded or not. POUNCE, if installed,
gets our derivatives and has no audit. The tools take turns, and each counts its least CPU time.
"""

import importlib.util
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import _large_models
import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp
from _report import cpu_timed, table, target
from scipy.stats import gmean

import wellposed as wp
from wellposed.solvers import registry
from wellposed.strategy import local

ROUNDS, ENOUGH = 3, 5.0  # A tool that takes this many seconds runs only once.
spent = Counter()


class Ours:
    sin, cos, exp, sum, matrix = map(staticmethod, (np.sin, np.cos, np.exp, np.sum, sp.csc_array))

    def __init__(self):
        self.model = wp.Model()
        self.minimize = self.model.minimize

    def variable(self, n, lower=-np.inf, upper=np.inf, start=0):
        name = f"x{len(self.model.variables)}"
        return self.model.continuous(name, n, lower=lower, upper=upper, start=start)

    def equal(self, left, right):
        self.model.constraint(f"g{len(self.model.constraints)}", left == right)

    def between(self, lower, rows, upper):
        self.model.constraint(f"g{len(self.model.constraints)}", rows, lower=lower, upper=upper)


class Opti:
    sin, cos, exp, sum = map(staticmethod, (ca.sin, ca.cos, ca.exp, ca.sum1))

    def __init__(self):
        self.model = ca.Opti()
        self.minimize = self.model.minimize

    def matrix(self, A):
        return ca.DM(sp.csc_matrix(A))

    def variable(self, n, lower=-np.inf, upper=np.inf, start=0):
        x = self.model.variable(n)
        self.model.set_initial(x, start)
        if np.isfinite(lower).any() or np.isfinite(upper).any():
            self.between(lower, x, upper)
        return x

    def equal(self, left, right):
        self.model.subject_to(left == right)

    def between(self, lower, rows, upper):
        self.model.subject_to(self.model.bounded(lower, rows, upper))


def declared(write, tool=Ours):
    write(m := tool())
    return m.model


def with_opti(write, expand):
    opti = declared(write, Opti)
    settings = {"expand": expand, "detect_simple_bounds": True, "print_time": False}
    opti.solver("ipopt", settings, {"print_level": 0, "sb": "yes"})
    return opti.solve().value(opti.f)


def pounce(problem, run):
    import pounce

    evaluator, p = problem.functions.evaluator, problem.p
    callbacks = SimpleNamespace(
        objective=problem.objective,
        gradient=problem.gradient,
        constraints=problem.constraints,
        jacobian=lambda x: evaluator.jacobian.evaluate(x, p),
        jacobianstructure=lambda: evaluator.jacobian.pattern,
        hessian=lambda x, y, sigma: evaluator.hessian.evaluate(x, p, sigma, y),
        hessianstructure=lambda: evaluator.hessian.pattern[::-1],
    )
    sides = problem.lower, problem.upper, problem.row_lower, problem.row_upper
    nlp = pounce.Problem(problem.n, problem.m, callbacks, *sides)
    nlp.add_option("print_level", 0)
    # At a limit, the point is not checked.
    return wp.Result(nlp.solve(problem.x0)[0], wp.Status.ITERATION_LIMIT)


def clock(module, name, account):
    function = getattr(module, name)

    def timed(*arguments, **keywords):
        began = time.process_time()
        found = function(*arguments, **keywords)
        spent[account] += time.process_time() - began
        return found

    setattr(module, name, timed)


def measure(name, write, declare, others=()):
    def ours():
        spent.clear()
        return declare().solve(), spent["checks"] / spent["solver"]

    tools = {"ours": ours, "Opti": partial(with_opti, write, False)}
    tools |= {"expanded": partial(with_opti, write, True), **dict(others)}
    runs = {tool: [] for tool in tools}
    for _ in range(ROUNDS):
        for tool, earlier in runs.items():
            if not earlier or earlier[0][0] < ENOUGH:
                earlier.append(cpu_timed(tools[tool]))
    best = {tool: min(found, key=lambda run: run[0]) for tool, found in runs.items()}
    (seconds, (s, checks)), opti = best["ours"], min(best["Opti"], best["expanded"])
    return {
        "model": name, "variables": s.problem.n, "Opti (s)": opti[0],
        **{f"{tool} (s)": best[tool][0] for tool in dict(others)}, "ours (s)": seconds,
        "speed": opti[0] / seconds, "checks / solver": checks, "attempts": len(s.attempts),
        "verdict": s.verdict.name, "objective": s.objective, "Opti's": opti[1],
    }  # fmt: skip


def network(path):
    declare = partial(wp.problems.power_flow, path)
    others = {"POUNCE": lambda: declare().solve(pounce).objective}
    write = partial(_large_models.power_flow, path=path)
    name = path.name.removeprefix("pglib_opf_").split(".")[0]
    return measure(name, write, declare, others if importlib.util.find_spec("pounce") else {})


def main(folder, *names):
    clock(registry, "call", "solver")
    for check in ("judge", "examine", "restated"):
        clock(local, check, "checks")
    cases = pd.read_csv(Path(folder, "optima.csv"))
    network(Path(folder, cases.file[0]))  # so that no import is timed
    if names:
        table([network(Path(folder, f)) for f in cases.file if any(n in f for n in names)] or [{}])
    grids = [] if names else [network(Path(folder, file)) for file in cases.file]
    writers = (w for w in _large_models.OTHERS if not names or w.__name__ in names)
    others = [measure(write.__name__, write, partial(declared, write)) for write in writers]
    table(grids + others)
    if names:
        return True
    grids, others = pd.DataFrame(grids), pd.DataFrame(others)
    large, middle = grids[cases.buses >= 1000], grids[cases.buses.between(100, 999)]
    published = grids.objective.map("{:.4e}".format).astype(float) == cases.ac_objective
    checks = pd.concat([large, middle, others])["checks / solver"]
    return all([
        target("speed over Opti from 1,000 buses", gmean(large.speed), at_least=2),
        target("the same from 100 to 1,000 buses", gmean(middle.speed), at_least=1.2),
        target("published objectives", published.sum(), at_least=len(cases)),
        target("confirmed", (grids.verdict == "LOCAL_OPTIMUM").sum(), at_least=len(cases) - 1),
        target("speed on the other models, geometric mean", gmean(others.speed), at_least=1.5),
        target("the same at worst", others.speed.min(), at_least=1),
        target("checks over the solver's time, at worst", checks.max(), at_most=0.25),
    ])  # fmt: skip


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(not main(*sys.argv[1:]))
