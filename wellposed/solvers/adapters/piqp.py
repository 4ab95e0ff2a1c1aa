"""PIQP, a proximal interior-point method for LPs and convex QPs."""

import time
from typing import Any

import numpy as np
import piqp
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed.nlp import quadratic
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(quadratic_only=True, iterates=False, uses_start=False, infinity=1e19)

_DENSE = 0.25  # With this share of nonzeros the factors fill in, and dense ones are far quicker.
# The gap must fall to this share of `tol`, or to its rounding error within the other figures.
_GAP, _LEAST_GAPS = 1e-5, (1e-13, 1e-11)
_FLOPS = 1e9  # a second, in a sparse factorization on a slow machine
_STATUS = {
    piqp.PIQP_SOLVED: Status.CONVERGED,
    piqp.PIQP_PRIMAL_INFEASIBLE: Status.LOCALLY_INFEASIBLE,
    piqp.PIQP_DUAL_INFEASIBLE: Status.UNBOUNDED,
    piqp.PIQP_MAX_ITER_REACHED: Status.ITERATION_LIMIT,
}


def _set_options(settings: Any, run: Run, size: int, walled: bool) -> None:
    # A point is off a bound that does not push by the root of the gap, and an iteration more costs
    # far less than a second run. Without bounds or inequalities the gap is only rounding error.
    least = float(np.clip(size * np.finfo(float).eps, *_LEAST_GAPS))
    gap = max(run.tol * _GAP, min(run.tol, least)) if walled else run.tol
    options = {
        "verbose": bool(run.verbose),
        "eps_abs": run.tol,
        "eps_rel": run.tol / 10,
        "eps_duality_gap_abs": gap,
        "eps_duality_gap_rel": gap / 10,
        "max_iter": max(run.iteration_limit(250), 1),
    }
    for key, value in (options | run.options).items():
        try:
            named = key == "kkt_solver" and isinstance(value, str)
            setattr(settings, key, piqp.KKTSolver.__members__[value] if named else value)
        except (AttributeError, KeyError, TypeError):
            raise ValueError(
                f"PIQP has no option {key!r}, or it does not take {value!r}."
            ) from None


def is_dense(problem: Problem) -> bool:
    """Whether a QP goes to PIQP's dense solver."""
    qp = quadratic.extract(problem)
    return bool(2 * qp.triangle.nnz + qp.A.nnz > _DENSE * problem.n * (problem.n + problem.m))


def _set_up(problem: Problem, qp: quadratic.QuadraticProgram, run: Run) -> tuple[Any, Any, Any]:
    """The solver, and which rows are its equalities and which its inequalities."""
    equal = qp.lower == qp.upper
    ranged = ~equal & (np.isfinite(qp.lower) | np.isfinite(qp.upper))
    dense = is_dense(problem) and "kkt_solver" not in run.options
    solver = piqp.DenseSolver() if dense else piqp.SparseSolver()
    sides = qp.lower[ranged], qp.upper[ranged], problem.lower, problem.upper
    walled = any(np.isfinite(side).any() for side in sides)
    _set_options(solver.settings, run, problem.n + problem.m, walled)
    if dense:
        A = qp.A.toarray()
        P, A, G = (np.asfortranarray(part) for part in (qp.triangle.toarray(), A[equal], A[ranged]))
    else:
        P, A, G = sp.csc_matrix(qp.triangle), _rows(qp.A, equal), _rows(qp.A, ranged)
    solver.setup(P, qp.q, A, qp.lower[equal], G, *sides)
    return solver, equal, ranged


def _rows(matrix: Any, chosen: Any) -> Any:
    """Some rows of a matrix that is stored by columns, or None if there are none."""
    if not chosen.any():
        return None
    if chosen.all():
        return sp.csc_matrix(matrix)
    kept, places = chosen[matrix.indices], chosen.cumsum(dtype=np.int32) - 1
    starts = np.append(np.int32(0), kept.cumsum(dtype=np.int32))[matrix.indptr]
    parts = matrix.data[kept], places[matrix.indices[kept]], starts
    return sp.csc_matrix(parts, shape=(places[-1] + 1, matrix.shape[1]))


def _solve_in_time(solver: Any, size: int, run: Run) -> tuple[Any, bool]:
    """PIQP's status, and whether time ran out.

    It has no clock and no callback. So one iteration is timed, and it gets as many as will fit.
    """
    settings, wanted = solver.settings, solver.settings.max_iter
    if wanted * size**3 / 3 > _FLOPS * run.time_left():
        verbose, settings.verbose, settings.max_iter = settings.verbose, False, min(wanted, 1)
        began = time.perf_counter()
        native = solver.solve()
        each = (time.perf_counter() - began) / 2  # Its start takes a factorization too.
        fitting = int(run.time_left() / each) - 1
        if native != piqp.PIQP_MAX_ITER_REACHED or fitting <= 1 or run.should_stop():
            return native, wanted > 1
        settings.verbose, settings.max_iter = verbose, min(wanted, fitting)
    return solver.solve(), settings.max_iter < wanted


def solve(problem: Problem, run: Run) -> Result:
    with run.building():
        qp = quadratic.extract(problem)
    if not qp.finite:
        return Result(problem.x0, Status.EVALUATION_ERROR, "A coefficient is not finite")
    solver, equal, ranged = _set_up(problem, qp, run)
    checkpoint()
    (native, hurried), found = _solve_in_time(solver, problem.n + problem.m, run), solver.result
    if native == piqp.PIQP_INVALID_SETTINGS:
        raise ValueError(f"PIQP cannot run with the options {run.options}.")
    status, message = _STATUS.get(native, Status.FAILED), native.name
    if hurried and status is Status.ITERATION_LIMIT:
        status, message = Status.TIME_LIMIT, "Another iteration would have passed the time limit"
    y = np.zeros(problem.m)
    y[equal], y[ranged] = found.y, found.z_u - found.z_l
    z = found.z_bu - found.z_bl
    return Result(np.array(found.x), status, message, y=y, z=z, iterations=found.info.iter)
