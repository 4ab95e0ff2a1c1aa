"""Ipopt through CasADi's own interface."""

from typing import Any

import casadi as ca

from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters import ipopt
from wellposed.solvers.adapters.nlpsol import Expressions, solve_with
from wellposed.solvers.run import Run

TRAITS = ipopt.TRAITS


def solve(problem: Problem, run: Run) -> Result:
    options = ipopt.options(problem, run)

    def derivatives(f: Expressions) -> list[ca.Function]:
        return [f.function("nlp_f", f.value), *f.for_ipopt(options)]

    def read(stats: dict[str, Any]) -> tuple[Status, str]:
        return ipopt.status(stats["return_status"], run), stats["return_status"]

    # no_nlp_grad saves building a gradient that is never used. (With Uno it corrupts memory.)
    settings = {"ipopt": options, "no_nlp_grad": True}
    return solve_with("ipopt", problem, run, settings, derivatives, read)
