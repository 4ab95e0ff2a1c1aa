"""Solvers by name."""

import difflib
import importlib
import threading
from functools import cache

from wellposed.expressions.bridge import raise_pending
from wellposed.solvers.form import Problem, Result, UnsupportedModelError
from wellposed.solvers.run import Run, Solver

# name: (module, description). A module has `solve`, and `check` if it takes only some models.
_BUILT_IN = {
    "ipopt": ("", "Ipopt (interior point), through cyipopt if installed, else through CasADi"),
    "cyipopt": ("ipopt_cyipopt", "Ipopt through cyipopt"),
    "casadi-ipopt": ("ipopt_casadi", "Ipopt through CasADi's own interface"),
    "uno": ("uno", "Uno (trust-region filter SQP)"),
    "sqp": ("sqp", "CasADi's SQP method (line search)"),
    "slsqp": ("slsqp", "SciPy's SLSQP (dense quasi-Newton SQP)"),
    "trust-constr": ("trust_constr", "SciPy's trust-region interior-point method"),
    "highs": ("highs", "HiGHS, for LPs and convex QPs"),
    "osqp": ("osqp", "OSQP (operator splitting), for LPs and convex QPs"),
}
_registered: dict[str, tuple[Solver, str]] = {}

# CasADi's solvers, MUMPS and HiGHS crash or hang when threads share them.
_lock = threading.RLock()


@cache
def _has_cyipopt() -> bool:
    try:
        importlib.import_module("cyipopt")
    except ImportError:
        return False
    return True


def available_solvers() -> list[str]:
    """The names that `Model.solve` takes here."""
    return [name for name in (*_BUILT_IN, *_registered) if name != "cyipopt" or _has_cyipopt()]


def describe_solvers() -> dict[str, str]:
    """One line on each solver, installed or not."""
    return {name: text for name, (_, text) in (_BUILT_IN | _registered).items()}


def register_solver(name: str, solve: Solver, *, description: str = "") -> None:
    """Make `solve(problem, run) -> Result` available under `name` in this process.

    `problem` is a `Problem`. `run` has `tol`, `max_iter`, `time_limit`, `options` and `verbose`,
    and `run.record(x)` adds an iterate to the history and returns True when it is time to stop.
    Registering a name again replaces the function; built-in names cannot be replaced.
    """
    if not isinstance(name, str) or not name or not callable(solve):
        raise TypeError("register_solver takes a name and a function solve(problem, run).")
    if name.lower() in _BUILT_IN:
        raise ValueError(f"{name!r} is a built-in solver; choose another name.")
    _registered[name] = (solve, description or "registered by the user")


def resolve(solver: str | Solver) -> tuple[str, Solver]:
    """The name of the solver that will run, and its function."""
    if callable(solver):
        names = (name for name, (known, _) in _registered.items() if known is solver)
        return next(names, getattr(solver, "__name__", "custom")), solver
    if solver in _registered:
        return solver, _registered[solver][0]
    name = str(solver).lower()
    if name == "ipopt":
        name = "cyipopt" if _has_cyipopt() else "casadi-ipopt"
    if name not in _BUILT_IN:
        close = difflib.get_close_matches(name, available_solvers(), 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"Unknown solver {solver!r}.{hint} Available: {', '.join(available_solvers())}."
        )
    if name == "cyipopt" and not _has_cyipopt():
        raise ImportError(
            "cyipopt is not installed. To build it, run `python tools/install_cyipopt.py` in a "
            f"checkout of wellposed. Available: {', '.join(available_solvers())}."
        )
    return name, importlib.import_module(f"wellposed.solvers.adapters.{_BUILT_IN[name][0]}").solve


def _refusal(name: str, problem: Problem) -> str | None:
    if name not in _BUILT_IN or not _BUILT_IN[name][0]:
        return None
    check = getattr(
        importlib.import_module(f"wellposed.solvers.adapters.{_BUILT_IN[name][0]}"), "check", None
    )
    return check(problem) if check else None


def call(solver: str | Solver, problem: Problem, run: Run) -> tuple[str, Result]:
    """Run a solver once. Return its name and its claim, which is still to be checked."""
    with _lock:
        with run.building():
            name, function = resolve(solver)
            if reason := _refusal(name, problem):
                able = [
                    n for n in available_solvers() if n in _BUILT_IN and not _refusal(n, problem)
                ]
                raise UnsupportedModelError(
                    f"{name} cannot take this model: {reason}. These can: {', '.join(able)}."
                )
        try:
            result = function(problem, run)
        finally:
            raise_pending()
        if not isinstance(result, Result):
            raise TypeError(f"Solver {name!r} returned a {type(result).__name__}, not a Result.")
        return name, result
