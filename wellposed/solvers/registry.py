"""Solvers by name."""

import difflib
import importlib
import importlib.util
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from wellposed._extras import require
from wellposed._interrupt import OutOfTime, checkpoint, deadline
from wellposed.expressions.bridge import raise_pending
from wellposed.nlp.problem import Problem, Result, UnsupportedModelError
from wellposed.nlp.reduction import Reduction
from wellposed.nlp.status import Status
from wellposed.solvers.lock import turn
from wellposed.solvers.run import Run, SolveFunction
from wellposed.solvers.traits import Traits

# name: (adapter, description). An adapter is a module with `solve` and `TRAITS`.
_BUILT_IN = {
    "ipopt": ("", "Ipopt (interior point), through cyipopt if installed, else through CasADi"),
    "cyipopt": ("ipopt_cyipopt", "Ipopt through cyipopt"),
    "casadi-ipopt": ("ipopt_casadi", "Ipopt through CasADi's own interface"),
    "uno": ("uno", "Uno (trust-region filter SQP)"),
    "sqp": ("sqp", "CasADi's SQP method (line search)"),
    "slsqp": ("slsqp", "SciPy's SLSQP (dense quasi-Newton SQP)"),
    "trust-constr": ("trust_constr", "SciPy's trust-region interior-point method"),
    "highs": ("highs", "HiGHS, for LPs, convex QPs and MILPs"),
    "osqp": ("osqp", "OSQP (operator splitting), for LPs and convex QPs"),
    "piqp": ("piqp", "PIQP (proximal interior point), for LPs and convex QPs"),
    "fatrop": ("fatrop", "Fatrop (interior point, stage by stage), for optimal control"),
    "clarabel": ("clarabel", "Clarabel (interior point), for LPs, convex QPs and 2-norms"),
    "penalty": ("..textbook.penalty", "The quadratic penalty method, for teaching"),
    "augmented-lagrangian": (
        "..textbook.augmented_lagrangian",
        "The method of multipliers, for teaching",
    ),
    "barrier": ("..textbook.barrier", "The logarithmic barrier method, for teaching"),
    "scip": ("scip", "SCIP (spatial branch and bound), for global optima and integers"),
    "bonmin": ("bonmin", "Bonmin, for integers; a heuristic unless the relaxation is convex"),
    "auto": ("", "Chooses a solver, audits its answer, and recovers from a failure"),
}
_ADAPTERS = "wellposed.solvers.adapters"
_registered: dict[str, tuple[SolveFunction, str]] = {}


@cache
def _has_cyipopt() -> bool:
    try:
        cyipopt = importlib.import_module("cyipopt")
    except ImportError:
        return False
    # Iterates are read through calls that came with Ipopt 3.14 and cyipopt 1.3.
    return hasattr(cyipopt.Problem, "get_current_iterate") and cyipopt.IPOPT_VERSION >= (3, 14)


@cache
def _has_scip() -> bool:
    return importlib.util.find_spec("pyscipopt") is not None


def available_solvers() -> list[str]:
    """The names that `Model.solve` takes here."""
    missing = {"cyipopt": not _has_cyipopt(), "scip": not _has_scip()}
    return [
        name for name in _BUILT_IN | _registered if name in _registered or not missing.get(name)
    ]


def describe_solvers() -> dict[str, str]:
    """One line on each solver, installed or not."""
    return {name: text for name, (_, text) in (_BUILT_IN | _registered).items()}


def register_solver(name: str, solve: SolveFunction, *, description: str = "") -> None:
    """Make `solve(problem, run) -> Result` available under `name` in this process.

    `problem` is a `Problem`. `run` has `tol`, `max_iter`, `time_limit`, `options` and `verbose`,
    and `run.record(x)` adds an iterate to the history and returns True when it is time to stop.
    A function that takes integer variables says so by an attribute, `solve.integers = True`.
    Registering a name again replaces the function, and yours wins over a built-in one.
    `description` is shown in the list of solvers.
    """
    if not isinstance(name, str) or not name or not callable(solve):
        raise TypeError("register_solver takes a name and a function solve(problem, run).")
    _registered[name] = (solve, description or "registered by the user")


@dataclass(frozen=True)
class Solver:
    """A solver under the name that reports use. It pickles, so it means the same to a worker."""

    name: str
    solve: SolveFunction
    traits: Traits
    is_built_in: bool = False

    @property
    def is_auto(self) -> bool:
        """Whether this is our "auto", which stands for several and takes what Ipopt takes."""
        return self.is_built_in and self.name == "auto"


Choice = str | SolveFunction | Solver


@cache
def _loaded(name: str) -> Solver:
    if name == "auto":
        ipopt = built_in("ipopt")
        return replace(ipopt, name=name, traits=replace(ipopt.traits, integers=True))
    path = _BUILT_IN[name][0]
    adapter = importlib.import_module(path if "." in path else f".{path}", _ADAPTERS)
    return Solver(name, adapter.solve, adapter.TRAITS, is_built_in=True)


def built_in(solver: str) -> Solver:
    """The built-in solver of this name, whatever names users have registered."""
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
            "cyipopt is not installed, or was built against an Ipopt older than 3.14. To build it, "
            "run `python tools/install_cyipopt.py` in a checkout of wellposed. "
            f"Available: {', '.join(available_solvers())}."
        )
    if name == "scip" and not _has_scip():
        require("pyscipopt", extra="global")
    return _loaded(name)


def resolve(solver: Choice) -> Solver:
    """The solver that will run. A user's takes any model, but integers only if it says so."""
    if isinstance(solver, Solver):
        return solver
    if callable(solver):
        names = (name for name, (known, _) in _registered.items() if known is solver)
        name, solve = next(names, getattr(solver, "__name__", "custom")), solver
    elif solver in _registered:
        name, solve = solver, _registered[solver][0]
    else:
        return built_in(solver)
    return Solver(name, solve, Traits(integers=bool(getattr(solve, "integers", False))))


def check(solver: Solver, problem: Problem) -> None:
    """Raise if a solver cannot take a problem, and name those that can."""
    if reason := solver.traits.refusal(problem):
        ours = [n for n in available_solvers() if n not in _registered and n != "auto"]
        able = [name for name in ours if not built_in(name).traits.refusal(problem)]
        others = f"These can: {', '.join(able)}." if able else "No other solver can."
        raise UnsupportedModelError(f"{solver.name} cannot take this model: {reason}. {others}")


def call(solver: Solver, problem: Problem, run: Run, reduction: Reduction | None = None) -> Result:
    """Run a solver, on a reduction of the problem if one is given. Its claim is not yet checked.

    A built-in solver builds no longer than it may, and ends at a finite point within the bounds.
    """
    run.begin()
    posed, run.reduction = reduction.problem if reduction else problem, reduction
    try:
        with turn():
            found = _guarded(solver, posed, run) if solver.is_built_in else solver.solve(posed, run)
    finally:
        run.reduction = None
        raise_pending()
        halt = run.halted()
    if not isinstance(found, Result):
        raise TypeError(f"Solver {solver.name!r} returned a {type(found).__name__}, not a Result.")
    if reduction is not None:
        found = reduction.result(found)
    if solver.is_built_in:
        found = replace(found, x=np.minimum(np.maximum(found.x, problem.lower), problem.upper))
    return run.finish(found, halt)


def _guarded(solver: Solver, problem: Problem, run: Run) -> Result:
    try:
        with deadline(run.time_left()), np.errstate(all="ignore"):
            checkpoint()
            found = solver.solve(problem, run)
    except OutOfTime:
        run.should_stop()
        return Result(run.last_point(problem.x0), Status.TIME_LIMIT)
    if np.isfinite(found.x).all():
        return found
    return replace(found, x=run.last_point(problem.x0), y=None, z=None)
