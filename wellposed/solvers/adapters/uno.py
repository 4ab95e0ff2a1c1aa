"""Uno, from the casadi wheel: a trust-region filter SQP method unless a preset says otherwise."""

import ctypes
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters.nlpsol import Expressions, solve_with, without_boxes
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(
    formulas=without_boxes, infinity=1e19
)  # CasADi's interface passes it no multipliers.
_STATUS = {
    "Converged with feasible KKT point": Status.CONVERGED,
    "Converged with infeasible stationary point": Status.LOCALLY_INFEASIBLE,
    "Terminated with unbounded problem": Status.UNBOUNDED,
}
_OPTION_TYPES = {0: int, 1: float, 2: bool, 3: str}  # UNO_OPTION_TYPE_* in Uno's C interface


def _typed(options: dict[str, Any]) -> dict[str, Any]:
    """Check options against Uno's own table: CasADi drops a misspelt or mistyped one silently."""
    if not options:
        return {}
    ca.has_nlpsol("uno")  # loads Uno and the libraries that it needs
    home = Path(ca.__file__).parent
    library = ctypes.CDLL(str(next(p for p in home.glob("libuno.*") if p.suffix != ".a")))
    library.uno_create_solver.restype = ctypes.c_void_p
    solver = ctypes.c_void_p(library.uno_create_solver())
    codes = {key: library.uno_get_solver_option_type(solver, key.encode()) for key in options}
    library.uno_destroy_solver(solver)
    typed = {}
    for key, value in options.items():
        kind = str if key == "preset" else _OPTION_TYPES.get(codes[key])
        if kind is None:
            raise ValueError(f"Uno has no option {key!r}.")
        if type(value) is not kind and (kind, type(value)) != (float, int):
            raise ValueError(f"Uno's option {key!r} takes a {kind.__name__}, not {value!r}.")
        typed[key] = kind(value)
    return typed


def _derivatives(f: Expressions) -> list[ca.Function]:
    return [
        f.function("nlp_f", f.value),
        f.function("nlp_grad_f", f.gradient),
        f.function("nlp_jac_g", f.jacobian),
        f.function("nlp_hess_l", f.hessian),
    ]


def _read(stats: dict[str, Any]) -> tuple[Status, str]:
    message, limited = (
        stats["return_status"],
        stats["unified_return_status"] == "SOLVER_RET_LIMITED",
    )
    return _STATUS.get(message, Status.ITERATION_LIMIT if limited else Status.FAILED), message


def _hush() -> None:
    """Uno remarks on fixed variables before it reads its options, at its last solve's log level."""
    x = ca.SX.sym("x")
    options = {"uno": {"logger": "SILENT", "preset": "filtersqp"}, "print_time": False}
    ca.nlpsol("hush", "uno", {"x": x, "f": x**2}, options)(x0=0)


def solve(problem: Problem, run: Run) -> Result:
    if not run.verbose and (problem.lower == problem.upper).any():
        _hush()
    options = {
        "preset": "filtersqp",
        "logger": "INFO" if run.verbose else "SILENT",
        "primal_tolerance": run.tol,
        "dual_tolerance": run.tol,
        "max_iterations": run.iteration_limit(),
        "hessian_model": "exact" if run.hessian == "exact" else "LBFGS",
    } | _typed(run.options)
    x0 = np.clip(problem.x0, problem.lower, problem.upper)
    if run.record(x0):  # Uno does not report its start.
        return Result(x0, Status.FAILED)
    return solve_with("uno", problem, run, {"uno": options}, _derivatives, _read)
