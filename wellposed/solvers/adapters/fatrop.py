"""Fatrop, from the casadi wheel: an interior-point method that works stage by stage in time.

It wants each stage's rows and costs in that stage's variables alone. So a stage gets copies of the
variables that it shares with the one before, and rows that make them equal.
"""

from itertools import pairwise

import casadi as ca
import numpy as np

from wellposed._interrupt import interruptible
from wellposed._types import Indices
from wellposed.expressions.bridge import Buffered
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters.nlpsol import QUIET, naming_options
from wellposed.solvers.run import Options, Run
from wellposed.solvers.traits import Traits

_SHARPER = 1e-2  # Its tolerance is for each bound, and a long horizon adds many of them up.
_ITERATIONS = 1000  # the most that it takes


def _row_stages(problem: Problem, stages: Indices) -> Indices:
    rows, columns = problem.functions.jacobian_pattern
    last = np.zeros(problem.m, np.intp)
    np.maximum.at(last, rows, stages[columns])
    return last


def _refusal(problem: Problem) -> str | None:
    if (stages := problem.stages) is None:
        return "it takes only differential equations, with no variable that is fixed in time"
    functions = problem.functions
    if "stagewise" not in functions.cache:
        rows, columns = functions.jacobian_pattern
        local = (_row_stages(problem, stages)[rows] - stages[columns] <= 1).all()
        functions.cache["stagewise"] = (
            local and np.equal(*stages[np.array(functions.hessian_pattern)]).all()
        )
    return None if functions.cache["stagewise"] else "a term or a constraint joins different times"


TRAITS = Traits(formulas=_refusal, iterates=False, infinity=1e19)


class _Staged:
    """The solver, and where the problem's variables and rows lie among its own."""

    def __init__(self, problem: Problem, stages: Indices, options: Options) -> None:
        (rows, columns), of_rows = problem.functions.jacobian_pattern, _row_stages(problem, stages)
        x, p = ca.SX.sym("x", problem.n), ca.SX.sym("p", len(problem.p))
        f, g = problem.functions.function.expand()(x, p)
        count, passed = stages.max() + 1, np.unique(columns[of_rows[rows] > stages[columns]])
        shared = [passed[stages[passed] == k - 1] for k in range(count + 1)]
        copies = [ca.SX.sym("copy", len(entries)) for entries in shared]
        own = [np.flatnonzero(stages == k) for k in range(count)]
        variables, bodies, places, order = [], [], list[int](), list[int]()
        for k, (copy, following) in enumerate(pairwise(copies)):
            held = np.flatnonzero(of_rows == k).tolist()
            variables += [copy, x[own[k].tolist(), 0]]
            bodies += [following - x[shared[k + 1].tolist(), 0]]
            bodies += [ca.substitute(g[held, 0], x[shared[k].tolist(), 0], copy)]
            places += [*~shared[k], *own[k]]
            order += [-1] * following.numel() + held
        equal = np.append(problem.row_lower == problem.row_upper, True)[order].tolist()
        structure = {"structure_detection": "manual", "N": int(count - 1), "equality": equal}
        structure |= {"nx": [len(s) for s in shared[:-1]], "nu": [len(s) for s in own]}
        structure["ng"] = np.bincount(of_rows, minlength=count).tolist()
        nlp = {"x": ca.vcat(variables), "p": p, "f": f, "g": ca.vcat(bodies)}
        self.solver = Buffered(
            ca.nlpsol("solver", "fatrop", nlp, QUIET | structure | {"fatrop": options})
        )
        self.columns, self.rows = np.array(places), np.array(order)


def solve(problem: Problem, run: Run) -> Result:
    assert problem.stages is not None
    options: Options = {"print_level": 5 * run.verbose, "tol": run.tol * _SHARPER}
    options["max_iter"] = min(run.iteration_limit(), _ITERATIONS)
    if run.cold_start is not None:
        options |= {"mu_init": 1e-5, "bound_push": 1e-7, "bound_frac": 1e-7}
    options |= run.options
    key = repr(options), (problem.row_lower == problem.row_upper).tobytes()
    kept = problem.functions.cache.setdefault("fatrop", {})
    with run.building(), naming_options("fatrop", run):
        if key not in kept:
            kept[key] = _Staged(problem, problem.stages, options)
    solver, columns, rows = kept[key].solver, kept[key].columns, kept[key].rows
    own, held = columns >= 0, rows >= 0
    source = np.where(own, columns, ~columns)
    given = [problem.x0[source], problem.p]
    given += [
        np.where(own, side[source], none)
        for side, none in [(problem.lower, -np.inf), (problem.upper, np.inf)]
    ]
    given += [np.append(side, 0)[rows] for side in (problem.row_lower, problem.row_upper)]
    for array, value in zip(solver.inputs, given, strict=False):
        array[:] = value
    with interruptible(defer=True), naming_options("fatrop", run):
        solver.call()
    x, y, z = np.empty(problem.n), np.empty(problem.m), np.empty(problem.n)
    found, _, _, bounds, duals, _ = solver.outputs
    x[columns[own]], z[columns[own]], y[rows[held]] = found[own], bounds[own], duals[held]
    stats = solver.buffer.stats()
    count = stats["iter_count"]
    status = (
        Status.CONVERGED
        if stats["success"]
        else Status.ITERATION_LIMIT
        if count >= options["max_iter"]
        else Status.FAILED
    )
    return Result(
        x,
        status,
        "Solved" if stats["success"] else "It did not converge",
        y=y,
        z=z,
        iterations=count,
    )
