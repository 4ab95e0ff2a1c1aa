"""Ipopt through CasADi's own interface."""

from typing import Any

from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters import ipopt
from wellposed.solvers.adapters.nlpsol import function, solve_with
from wellposed.solvers.run import Run

TRAITS = ipopt.TRAITS


@ipopt.allowing_redundancy
def solve(problem: Problem, run: Run) -> Result:
    options = ipopt.options(problem, run)

    def derivatives(f: Functions) -> list[Any]:
        exact = options["hessian_approximation"] == "exact"
        return [
            function(f, "nlp_f", f.value),
            function(f, "nlp_grad_f", f.value, f.gradient),
            function(f, "nlp_jac_g", f.g, f.jacobian),
            *([function(f, "nlp_hess_l", f.hessian)] if exact else []),
        ]

    def read(stats: dict[str, Any]) -> tuple[Status, str]:
        return ipopt.status(stats["return_status"], run), stats["return_status"]

    # no_nlp_grad saves building a gradient that is never used. (With Uno it corrupts memory.)
    settings = {"ipopt": options, "no_nlp_grad": True}
    return solve_with("ipopt", problem, run, settings, derivatives, read)
