"""OSQP, an operator-splitting method for LPs and convex QPs."""

import contextlib
import io
import sys
from typing import Any

import numpy as np
import osqp
import scipy.sparse as sp

from wellposed.nlp import quadratic
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(quadratic_only=True, iterates=False, warm_duals=True, infinity=1e19)

_Native = osqp.SolverStatus
_BAD_SETTINGS = (osqp.SolverError.OSQP_SETTINGS_VALIDATION_ERROR,)
_STATUS = {
    _Native.OSQP_SOLVED: Status.CONVERGED,
    _Native.OSQP_PRIMAL_INFEASIBLE: Status.LOCALLY_INFEASIBLE,
    _Native.OSQP_DUAL_INFEASIBLE: Status.UNBOUNDED,
    _Native.OSQP_MAX_ITER_REACHED: Status.ITERATION_LIMIT,
    _Native.OSQP_TIME_LIMIT_REACHED: Status.TIME_LIMIT,
}


def _matrix(matrix: Any) -> sp.csc_matrix:
    matrix = sp.csc_matrix(matrix)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def solve(problem: Problem, run: Run) -> Result:
    with run.building():
        qp = quadratic.extract(problem)
    if not qp.finite:
        return Result(problem.x0, Status.EVALUATION_ERROR, "A coefficient is not finite")
    settings = {
        "verbose": run.verbose,
        "eps_abs": run.tol,
        "eps_rel": run.tol / 1000,
        "max_iter": max(run.iteration_limit(200_000), 1),
        "polishing": True,
        "time_limit": np.clip(run.time_left(), 1e-9, 1e10),  # It takes neither 0 nor infinity.
    } | run.options
    solver = osqp.OSQP()
    # OSQP prints a note on polishing even when it is told to be quiet.
    with contextlib.redirect_stdout(sys.stdout if run.verbose else io.StringIO()):
        try:
            solver.setup(
                _matrix(qp.triangle.copy()),
                qp.q,
                _matrix(sp.vstack([qp.A, sp.eye_array(problem.n)])),
                np.concatenate([qp.lower, problem.lower]),
                np.concatenate([qp.upper, problem.upper]),
                **settings,
            )
        except (ValueError, TypeError, osqp.OSQPException) as error:
            if isinstance(error, osqp.OSQPException) and error.args[0] not in _BAD_SETTINGS:
                return Result(problem.x0, Status.FAILED, "It could not factorize the problem")
            raise ValueError(f"OSQP refused the options {run.options}: {error}") from error
        solver.warm_start(x=problem.x0, y=problem.multipliers)
        found = solver.solve(raise_error=False)
    if found.info.status_val == _Native.OSQP_SIGINT:  # OSQP handles Ctrl-C itself.
        raise KeyboardInterrupt
    status = _STATUS.get(found.info.status_val, Status.FAILED)
    if status in (Status.LOCALLY_INFEASIBLE, Status.UNBOUNDED):  # It keeps no point then.
        return Result(problem.x0, status, found.info.status, iterations=found.info.iter)
    y, z = np.split(found.y, [problem.m])
    return Result(found.x, status, found.info.status, y=y, z=z, iterations=found.info.iter)
