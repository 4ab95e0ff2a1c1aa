"""SciPy's SLSQP: a dense SQP method with a BFGS Hessian."""

from collections import deque
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import Bounds

from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters.scipy_minimize import run_method
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(max_variables=2000, max_entries=20_000_000, surplus_equalities=False, infinity=1e19)
_STATUS = {0: Status.CONVERGED, 9: Status.ITERATION_LIMIT}


def solve(problem: Problem, run: Run) -> Result:
    with run.building():
        problem.gradient(problem.x0), problem.jacobian(problem.x0)
    # SLSQP wants c(x) = 0 and c(x) >= 0, where c = pick @ g - offset.
    lower, upper = problem.row_lower, problem.row_upper
    rows, equal = sp.eye_array(problem.m, format="csr"), lower == upper
    above, below = np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal
    picks = [rows[equal], sp.vstack([rows[above], -rows[below]], "csr")]
    offsets = [lower[equal], np.concatenate([lower[above], -upper[below]])]
    constraints = [
        {
            "type": kind,
            "fun": lambda x, pick=pick, offset=offset: pick @ problem.constraints(x) - offset,
            "jac": lambda x, pick=pick: (pick @ problem.jacobian(x)).toarray(),
        }
        for kind, pick, offset in zip(("eq", "ineq"), picks, offsets, strict=True)
        if len(offset)
    ]
    # ftol bounds the objective's change, which goes as the square of the gradient.
    options = {
        "ftol": max(run.tol**2, 1e-14),
        "maxiter": run.iteration_limit(),
        "disp": run.verbose,
    }
    x0, bounds = (
        np.clip(problem.x0, problem.lower, problem.upper),
        Bounds(problem.lower, problem.upper),
    )
    recent = deque([x0], maxlen=4)

    def stalled(state: Any) -> bool:
        """With so small an ftol, rounding errors can keep it going for ever."""
        recent.append(state.x.copy())
        moved = np.ptp(recent, axis=0) > 1e-2 * run.tol * np.maximum(1, np.abs(state.x))
        return len(recent) == recent.maxlen and not moved.any()

    # Its first step is the gradient itself, and its line search fails on a steep objective.
    scale = 1 / max(1.0, np.nan_to_num(np.abs(problem.gradient(x0)).max(), posinf=1))
    options["ftol"] *= scale
    found = run_method(
        "SLSQP", problem, run, x0, bounds, stalled, scale, constraints=constraints, options=options
    )
    y = -(sp.vstack(picks).T @ found.multipliers) / scale if "multipliers" in found else None
    return Result(
        found.x,
        _STATUS.get(found.get("status"), Status.FAILED),
        found.message,
        y=y,
        iterations=found.get("nit"),
        evaluations=found.get("nfev"),
    )
