"""Solvers by name."""

import difflib
import importlib
import importlib.util
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from types import ModuleType

from wellposed._extras import require
from wellposed._interrupt import OutOfTime, deadline
from wellposed.nlp.problem import Problem, Result, UnsupportedModelError
from wellposed.nlp.units import Units
from wellposed.solvers import driver
from wellposed.solvers.lock import turn
from wellposed.solvers.run import Run, Solver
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
# Users may register any other name, so that a new built-in solver breaks no program.
_RESERVED = {
    "ipopt", "cyipopt", "casadi-ipopt", "uno", "sqp", "slsqp", "trust-constr", "highs", "osqp",
}  # fmt: skip
_registered: dict[str, tuple[Solver, str]] = {}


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


def register_solver(name: str, solve: Solver, *, description: str = "") -> None:
    """Make `solve(problem, run) -> Result` available under `name` in this process.

    `problem` is a `Problem`. `run` has `tol`, `max_iter`, `time_limit`, `options` and `verbose`,
    and `run.record(x)` adds an iterate to the history and returns True when it is time to stop.
    A function that takes integer variables says so by an attribute, `solve.integers = True`.
    Registering a name again replaces the function. "piqp", "scip", "bonmin", "auto" and the
    textbook methods can be replaced too; the other built-in names cannot.
    """
    if not isinstance(name, str) or not name or not callable(solve):
        raise TypeError("register_solver takes a name and a function solve(problem, run).")
    if name.lower() in _RESERVED:
        raise ValueError(f"{name!r} is a built-in solver; choose another name.")
    _registered[name] = (solve, description or "registered by the user")


@cache
def _module(name: str) -> ModuleType:
    return importlib.import_module(name if "." in name else f".{name}", _ADAPTERS)


def _adapter(name: str) -> ModuleType:
    """A solver's adapter. "auto" is built on top of this layer, and takes what Ipopt takes."""
    return _module(_BUILT_IN[name][0] or _BUILT_IN[built_in("ipopt").name][0])


@dataclass(frozen=True)
class BuiltIn:
    """One of our own solvers, whatever names users have registered."""

    name: str

    def __call__(self, problem: Problem, run: Run) -> Result:
        return call(self, problem, run)[1]


def built_in(solver: str) -> BuiltIn:
    """The built-in solver of this name."""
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
    return BuiltIn(name)


def resolve(solver: str | Solver) -> tuple[str, Solver]:
    """The name of the solver that will run, and its function."""
    if isinstance(solver, BuiltIn):
        return solver.name, solver
    if callable(solver):
        names = (name for name, (known, _) in _registered.items() if known is solver)
        return next(names, getattr(solver, "__name__", "custom")), solver
    if solver in _registered:
        return solver, _registered[solver][0]
    return resolve(built_in(solver))


def is_auto(solver: str | Solver) -> bool:
    """Whether this is our "auto", and not a user's solver of that name."""
    return resolve(solver)[1] == BuiltIn("auto")


def is_built_in(solver: str | Solver) -> bool:
    """Whether this is one of the adapters: neither "auto" nor a user's solver."""
    name, function = resolve(solver)
    return isinstance(function, BuiltIn) and name != "auto"


def traits(solver: str | Solver) -> Traits:
    """What a solver takes and does. A user's takes any model, but integers only if it says so."""
    name, function = resolve(solver)
    if not isinstance(function, BuiltIn):
        return Traits(integers=bool(getattr(function, "integers", False)))
    own = _adapter(name).TRAITS
    return replace(own, integers=True) if name == "auto" else own


def refusal(solver: str | Solver, problem: Problem) -> str | None:
    """Why a solver cannot take a problem, or None if it can."""
    return traits(solver).refusal(problem)


def call(
    solver: str | Solver, problem: Problem, run: Run, units: Units | None = None
) -> tuple[str, Result]:
    """Run a solver. Return its name and its claim, which is still to be checked.

    With `units`, a built-in solver sees the problem in those. What comes back is in the model's.
    """
    began = time.perf_counter()
    with turn():
        with run.building():
            name, function = resolve(solver)
            adapter = _adapter(name) if isinstance(function, BuiltIn) else None
        # Waiting for another thread, and loading a library, are not this solve's work.
        run.allow(time.perf_counter() - began)
        if adapter is None:
            if units is not None:
                raise ValueError(f"Only built-in solvers take units, and {name!r} is not one.")
            return name, driver.once(name, function, problem, run)
        reason = None  # If time runs out on the way to one, the driver says so.
        with run.building(), suppress(OutOfTime), deadline(run.time_left()):
            reason = adapter.TRAITS.refusal(problem)
        if reason:
            able = [n for n in available_solvers() if is_built_in(n) and not refusal(n, problem)]
            raise UnsupportedModelError(
                f"{name} cannot take this model: {reason}. These can: {', '.join(able)}."
            )
        return name, driver.drive(name, adapter.solve, adapter.TRAITS, problem, run, units)
