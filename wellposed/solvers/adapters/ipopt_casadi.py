"""Ipopt through CasADi's own interface."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import casadi as ca

from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters import ipopt
from wellposed.solvers.adapters.nlpsol import Expressions, solve_with
from wellposed.solvers.run import Options, Run

TRAITS = ipopt.TRAITS
_SUFFIX = {"darwin": "dylib", "win32": "dll"}.get(sys.platform, "so")
_LIBRARY = str(Path(ca.__file__).with_name(f"libcasadi_nlpsol_ipopt.{_SUFFIX}"))


def solve(problem: Problem, run: Run) -> Result:
    return ipopt.solve(problem, run, _LIBRARY, partial(_solve, problem, run))


def _solve(problem: Problem, run: Run, options: Options) -> Result:
    def derivatives(f: Expressions) -> list[ca.Function]:
        return [f.function("nlp_f", f.value), *f.for_ipopt(options)]

    def read(stats: dict[str, Any]) -> tuple[Status, str]:
        return ipopt.status(stats["return_status"], run), stats["return_status"]

    # no_nlp_grad saves building a gradient that is never used. (With Uno it corrupts memory.)
    settings = {"ipopt": options, "no_nlp_grad": True}
    return solve_with("ipopt", problem, run, settings, derivatives, read)
