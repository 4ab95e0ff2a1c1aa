"""HiGHS, for LPs and convex QPs."""

import threading
from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import interruptible
from wellposed.nlp import quadratic
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters import highs_mip
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(
    quadratic_only=True,
    integers=True,
    iterates=False,
    uses_start=False,
    infinity=1e19,
    coefficients=(1e-9, 1e15),
)

_INSTANT = 500  # variables and rows of a QP that ends before anyone could press Ctrl-C
_CYCLING = 200  # iterations for each variable and row, past which the QP solver goes in circles
_Native = highspy.HighsModelStatus
_STATUS = {
    _Native.kOptimal: Status.CONVERGED,
    _Native.kInfeasible: Status.LOCALLY_INFEASIBLE,
    _Native.kUnbounded: Status.UNBOUNDED,
    _Native.kIterationLimit: Status.ITERATION_LIMIT,
    _Native.kTimeLimit: Status.TIME_LIMIT,
}


def _model(problem: Problem, qp: quadratic.QuadraticProgram) -> tuple[Any, float]:
    """HiGHS's model, and the factor on its objective. Its tolerances are absolute."""
    largest = max(np.abs(qp.q).max(), np.abs(qp.P.data).max(initial=0))
    factor = 1 / largest if 0 < largest < 1 else 1.0
    model = highspy.HighsModel()
    lp, matrix = model.lp_, model.lp_.a_matrix_
    lp.num_row_, lp.num_col_ = problem.m, problem.n
    lp.col_cost_, lp.col_lower_, lp.col_upper_ = factor * qp.q, problem.lower, problem.upper
    lp.row_lower_, lp.row_upper_ = qp.lower, qp.upper
    matrix.start_, matrix.index_, matrix.value_ = qp.A.indptr, qp.A.indices, qp.A.data
    if qp.P.nnz:
        triangle, hessian = sp.tril(factor * qp.P, format="csc"), model.hessian_
        hessian.dim_, hessian.start_ = problem.n, triangle.indptr
        hessian.index_, hessian.value_ = triangle.indices, triangle.data
    return model, factor


def _set_options(highs: Any, run: Run, size: int) -> None:
    tol = max(run.tol, 1e-10)  # the least that HiGHS takes
    options: dict[str, Any] = {
        "output_flag": run.verbose,
        "primal_feasibility_tolerance": tol,
        "dual_feasibility_tolerance": tol,
        "qp_regularization_value": 1e-12,
    }
    limit = run.iteration_limit(highspy.kHighsIInf)
    options |= {f"{kind}_iteration_limit": limit for kind in ("simplex", "ipm")}
    options["qp_iteration_limit"] = run.iteration_limit(min(_CYCLING * (size + 100), limit))
    options["time_limit"] = run.time_left()
    for key, value in (options | run.options).items():
        if highs.setOptionValue(key, value) != highspy.HighsStatus.kOk:
            raise ValueError(f"HiGHS has no option {key!r}, or it does not take {value!r}.")


def _run(highs: Any) -> None:
    """HiGHS's pool of threads is ended too: a forked child would wait for them for ever."""
    try:
        highs.run()
    finally:
        highspy.Highs.resetThreadScheduler(True)


def _run_in_background(highs: Any) -> None:
    """HiGHS's QP solver polls no callback, so on Ctrl-C it is left to finish by itself."""
    worker = threading.Thread(target=_run, args=[highs], daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)


def solve(problem: Problem, run: Run) -> Result:
    if problem.discrete.any():
        return highs_mip.solve(problem, run, _run)
    highs = highspy.Highs()  # A new one each time: time limits add up over a kept one's solves.
    with run.building():
        qp = quadratic.extract(problem)
        _set_options(highs, run, problem.n + problem.m)
        if not qp.finite:
            return Result(problem.x0, Status.EVALUATION_ERROR, "A coefficient is not finite")
        model, factor = _model(problem, qp)
        if highs.passModel(model) == highspy.HighsStatus.kError:
            return Result(problem.x0, Status.FAILED, "A coefficient or a bound is too large")
    for event in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt):
        event.subscribe(lambda asked: asked.interrupt(run.should_stop()))
    if qp.P.nnz and problem.n + problem.m > _INSTANT:
        _run_in_background(highs)
    else:
        with interruptible(defer=True):
            _run(highs)
    native, found, info = highs.getModelStatus(), highs.getSolution(), highs.getInfo()
    counts = (info.simplex_iteration_count, info.ipm_iteration_count, info.qp_iteration_count)
    return Result(
        found.col_value if found.value_valid else problem.x0,
        _STATUS.get(native, Status.FAILED),
        highs.modelStatusToString(native),
        y=-np.array(found.row_dual) / factor if found.dual_valid else None,
        z=-np.array(found.col_dual) / factor if found.dual_valid else None,
        iterations=sum(max(count, 0) for count in counts),
    )
