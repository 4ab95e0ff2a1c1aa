"""HiGHS's branch and cut, for linear models with integer variables."""

from collections.abc import Callable
from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import interruptible
from wellposed.nlp import quadratic
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import Units
from wellposed.nlp.status import Status
from wellposed.solvers.adapters import branching
from wellposed.solvers.run import Run

Launch = Callable[[Any], None]  # runs a Highs, and tidies up after it
_Native = highspy.HighsModelStatus
_STATUS = {
    _Native.kOptimal: Status.CONVERGED,
    _Native.kInfeasible: Status.LOCALLY_INFEASIBLE,
    _Native.kUnbounded: Status.UNBOUNDED,
    _Native.kIterationLimit: Status.ITERATION_LIMIT,
    _Native.kSolutionLimit: Status.ITERATION_LIMIT,  # also the limit on nodes
    _Native.kTimeLimit: Status.TIME_LIMIT,
}


def _model(problem: Problem, lp: quadratic.QuadraticProgram, units: Units, A: Any) -> Any:
    model, columns = highspy.HighsLp(), units.columns
    model.num_row_, model.num_col_ = problem.m, problem.n
    model.col_cost_ = lp.q * columns / units.objective
    model.col_lower_, model.col_upper_ = problem.lower / columns, problem.upper / columns
    model.row_lower_, model.row_upper_ = lp.lower / units.rows, lp.upper / units.rows
    matrix = model.a_matrix_
    matrix.start_, matrix.index_, matrix.value_ = A.indptr, A.indices, A.data
    kinds = highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger
    model.integrality_ = [kinds[whole] for whole in problem.discrete.tolist()]
    return model


def _set_options(highs: Any, run: Run) -> None:
    options = {
        "output_flag": run.verbose,
        "mip_feasibility_tolerance": branching.feasibility(run),
        "mip_rel_gap": branching.linear_gap(run),
        "mip_abs_gap": min(run.tol, branching.feasibility(run)),
        "mip_max_nodes": run.iteration_limit(highspy.kHighsIInf),
        "time_limit": run.time_left(),
    }
    for key, value in (options | run.options).items():
        if highs.setOptionValue(key, value) != highspy.HighsStatus.kOk:
            raise ValueError(f"HiGHS has no option {key!r}, or it does not take {value!r}.")


def _search(highs: Any, problem: Problem, launch: Launch) -> tuple[Any, bool]:
    """Its status, and whether the objective was dropped.

    That is done if the relaxation has no limit, which says nothing until a point is found.
    """
    with interruptible(defer=True):
        launch(highs)
        if highs.getModelStatus() not in (_Native.kUnboundedOrInfeasible, _Native.kUnbounded):
            return highs.getModelStatus(), False
        highs.changeColsCost(problem.n, np.arange(problem.n, dtype=np.int32), np.zeros(problem.n))
        launch(highs)
    native = highs.getModelStatus()
    return _Native.kUnbounded if native == _Native.kOptimal else native, True


def solve(problem: Problem, run: Run, launch: Launch) -> Result:
    highs = highspy.Highs()
    with run.building():
        lp = quadratic.extract(problem)
        _set_options(highs, run)
        if not (lp.finite and np.isfinite(problem.objective(np.zeros(problem.n)))):
            return Result(problem.x0, Status.EVALUATION_ERROR, "A coefficient is not finite")
        weights = sp.vstack([sp.csr_array(lp.q[None]), lp.A], "csr")
        units = branching.units(problem, weights)
        A = sp.csc_array(sp.diags_array(1 / units.rows) @ lp.A @ sp.diags_array(units.columns))
        if highs.passModel(_model(problem, lp, units, A)) == highspy.HighsStatus.kError:
            return Result(problem.x0, Status.FAILED, "A coefficient or a bound is too large")
        if branching.usable_start(problem, run):
            start = highspy.HighsSolution()
            start.col_value, start.value_valid = problem.x0 / units.columns, True
            highs.setSolution(start)
    highs.cbMipInterrupt.subscribe(lambda asked: asked.interrupt(run.should_stop()))

    def improved(found: Any) -> None:
        run.record(np.asarray(found.data_out.mip_solution) * units.columns)

    highs.cbMipImprovingSolution.subscribe(improved)
    native, emptied = _search(highs, problem, launch)
    found, info, status = highs.getSolution(), highs.getInfo(), _STATUS.get(native, Status.FAILED)
    message = highs.modelStatusToString(native)
    if native == _Native.kSolutionLimit:
        message = "Stopped at the limit on nodes or solutions"
    if status is Status.LOCALLY_INFEASIBLE:
        bound = np.inf
    elif emptied or not info.valid or info.mip_node_count < 0:
        bound = -np.inf
    else:
        bound = float(info.mip_dual_bound * units.objective) + problem.objective(
            np.zeros(problem.n)
        )
    result = Result(
        np.array(found.col_value) * units.columns if found.value_valid else problem.x0,
        status,
        message,
        iterations=max(info.mip_node_count, 0),
        bound=bound,
        resolution=branching.resolution(units.objective),
    )
    return branching.doubted(result, branching.doubt(problem, weights, units, result.x))
