"""CasADi's SQP method, with a line search and a convexified Hessian."""

from typing import Any

import casadi as ca

from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters.nlpsol import NO_STATUS, Expressions, solve_with, without_boxes
from wellposed.solvers.run import Options, Run
from wellposed.solvers.traits import Traits

_STATUS = {
    "Solve_Succeeded": Status.CONVERGED,
    "Maximum_Iterations_Exceeded": Status.ITERATION_LIMIT,
}


def _remedy(problem: Problem, found: Result) -> tuple[str, Options] | None:
    why = "it found no eigenvalues of the Hessian, so it ran again with a diagonal shift"
    return (why, {"convexify_strategy": "regularize"}) if found.message == NO_STATUS else None


TRAITS = Traits(
    formulas=without_boxes, max_variables=2000, warm_duals=True, infinity=1e19, remedy=_remedy
)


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

    def derivatives(f: Expressions) -> list[ca.Function]:
        exact = options["hessian_approximation"] == "exact"
        return [
            f.function("nlp_fg", f.value, f.g),
            f.function("nlp_jac_fg", f.value, f.gradient, f.g, f.jacobian),
            *([f.function("nlp_hess_l", ca.triu2symm(f.hessian))] if exact else []),
        ]

    return solve_with("sqpmethod", problem, run, options, derivatives, _read, clip=True)
