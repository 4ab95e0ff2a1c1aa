"""CasADi's SQP method, with a line search and a convexified Hessian."""

from typing import Any

import casadi as ca

from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters.nlpsol import NO_STATUS, function, solve_with
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(max_variables=2000, warm_duals=True, infinity=1e19)
_STATUS = {
    "Solve_Succeeded": Status.CONVERGED,
    "Maximum_Iterations_Exceeded": Status.ITERATION_LIMIT,
}


def _read(stats: dict[str, Any]) -> tuple[Status, str]:
    return _STATUS.get(stats["return_status"], Status.FAILED), stats["return_status"]


def solve(problem: Problem, run: Run) -> Result:
    options = {
        "qpsol": "daqp",
        "qpsol_options": {"error_on_fail": False},
        "convexify_strategy": "eigen-reflect",
        "convexify_margin": 1e-4,  # Its default leaves DAQP's subproblems nearly singular.
        "max_iter_eig": 10_000,
        "hessian_approximation": run.hessian,
        "tol_pr": run.tol,
        "tol_du": run.tol,
        "max_iter": run.iteration_limit(),
        "max_iter_ls": 20,
        "print_header": run.verbose,
        "print_iteration": run.verbose,
        "print_status": run.verbose,
    } | run.options

    def derivatives(f: Functions) -> list[Any]:
        exact = options["hessian_approximation"] == "exact"
        return [
            function(f, "nlp_fg", f.value, f.g),
            function(f, "nlp_jac_fg", f.value, f.gradient, f.g, f.jacobian),
            *([function(f, "nlp_hess_l", ca.triu2symm(f.hessian))] if exact else []),
        ]

    found = solve_with("sqpmethod", problem, run, options, derivatives, _read, clip=True)
    if found.message == NO_STATUS and "convexify_strategy" not in run.options:
        why = "it found no eigenvalues of the Hessian, so it ran again with a diagonal shift"
        if run.restart(found, why):
            with run.attempt(options=run.options | {"convexify_strategy": "regularize"}):
                return solve(problem, run)
    return found
