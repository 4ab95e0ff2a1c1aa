"""SciPy's trust-constr: a trust-region interior-point method."""

from typing import Any

import numpy as np
from scipy.optimize import SR1, Bounds, NonlinearConstraint

from wellposed._types import Floats
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters.scipy_minimize import run_method
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(surplus_equalities=False, fixed_as_equalities=True, infinity=1e19)
_DIVERGED = 1e20
_STATUS = {0: Status.ITERATION_LIMIT, 1: Status.CONVERGED, 2: Status.CONVERGED}


def _inside(problem: Problem) -> Floats:
    """The start, strictly inside the bounds: the method cannot leave a bound that it starts on."""
    x0 = np.clip(problem.x0, problem.lower, problem.upper)
    push = 1e-2 * np.minimum(np.maximum(1, np.abs(x0)), problem.upper - problem.lower)
    return np.clip(x0, problem.lower + push, problem.upper - push)


def solve(problem: Problem, run: Run) -> Result:
    exact, no_rows, x0 = run.hessian == "exact", np.zeros(problem.m), _inside(problem)
    with run.building():
        problem.gradient(x0), problem.jacobian(x0), exact and problem.hessian(x0, no_rows)
    rows: Any = NonlinearConstraint(
        problem.constraints,
        problem.row_lower,
        problem.row_upper,
        jac=problem.jacobian,
        hess=(lambda x, y: problem.hessian(x, y, 0.0)) if exact else SR1(),
    )
    has_rows = np.isfinite([problem.row_lower, problem.row_upper]).any()

    def done(state: Any) -> bool:
        """SciPy's own test, gtol, ignores the barrier and stops at its first subproblem."""
        gap = max(state.optimality, state.constr_violation, state.get("barrier_parameter", 0))
        return not gap > run.tol or state.fun < -_DIVERGED or np.abs(state.x).max() > _DIVERGED

    options = {
        "gtol": 0.0,
        "xtol": run.tol * 1e-2,
        "barrier_tol": run.tol,
        "maxiter": run.iteration_limit(),
        "verbose": 2 * run.verbose,
    }
    found = run_method(
        "trust-constr",
        problem,
        run,
        x0,
        Bounds(problem.lower, problem.upper, keep_feasible=problem.lower < problem.upper),
        done,
        hess=(lambda x: problem.hessian(x, no_rows)) if exact else SR1(),
        constraints=[rows] if has_rows else [],
        options=options,
    )
    y = z = None
    if found.get("v"):
        y, z = found.v[0] if has_rows else no_rows, found.v[-1]
    return Result(
        found.x,
        _STATUS.get(found.status, Status.FAILED),
        found.message,
        y=y,
        z=z,
        iterations=found.get("nit"),
        evaluations=found.get("nfev"),
    )
