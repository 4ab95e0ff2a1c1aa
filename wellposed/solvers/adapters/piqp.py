"""PIQP, a proximal interior-point method for LPs and convex QPs."""

from typing import Any

import numpy as np
import piqp
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed.solvers import quadratic
from wellposed.solvers.adapters.traits import Traits
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.run import Run
from wellposed.solvers.status import Status

TRAITS = Traits(quadratic_only=True, iterates=False, uses_start=False, infinity=1e19)

_STATUS = {
    piqp.PIQP_SOLVED: Status.CONVERGED,
    piqp.PIQP_PRIMAL_INFEASIBLE: Status.LOCALLY_INFEASIBLE,
    piqp.PIQP_DUAL_INFEASIBLE: Status.UNBOUNDED,
    piqp.PIQP_MAX_ITER_REACHED: Status.ITERATION_LIMIT,
}


def _set_options(settings: Any, run: Run) -> None:
    options = {
        "verbose": bool(run.verbose),
        "eps_abs": run.tol,
        "eps_rel": run.tol / 10,
        "eps_duality_gap_abs": run.tol,
        "eps_duality_gap_rel": run.tol / 10,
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


def solve(problem: Problem, run: Run) -> Result:
    with run.building():
        qp = quadratic.extract(problem)
    if not qp.finite:
        return Result(problem.x0, Status.EVALUATION_ERROR, "A coefficient is not finite")
    solver = piqp.SparseSolver()
    _set_options(solver.settings, run)
    equal = qp.lower == qp.upper
    ranged = ~equal & (np.isfinite(qp.lower) | np.isfinite(qp.upper))
    solver.setup(
        sp.csc_matrix(qp.P),
        qp.q,
        sp.csc_matrix(qp.A[equal]),
        qp.lower[equal],
        sp.csc_matrix(qp.A[ranged]),
        qp.lower[ranged],
        qp.upper[ranged],
        problem.lower,
        problem.upper,
    )
    checkpoint()
    native, found = solver.solve(), solver.result
    if native == piqp.PIQP_INVALID_SETTINGS:
        raise ValueError(f"PIQP cannot run with the options {run.options}.")
    y = np.zeros(problem.m)
    y[equal], y[ranged] = found.y, found.z_u - found.z_l
    return Result(
        np.array(found.x),
        _STATUS.get(native, Status.FAILED),
        native.name,
        y=y,
        z=found.z_bu - found.z_bl,
        iterations=found.info.iter,
    )
