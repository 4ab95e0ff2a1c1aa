"""Bonmin: branch and bound over Ipopt, which is exact only where the relaxation is convex.

It cannot be told to keep quiet or to stop, it reports its bound only in its log, and it takes
Ctrl-C for itself, after which it never solves again. So this adapter reads its log, hands the
signal back to Python, and stops it from inside its objective.
"""

import ctypes
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import interruptible
from wellposed.expressions.bridge import NumpyCallback, raise_pending
from wellposed.expressions.linear import TooLarge
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import Units, transformed
from wellposed.nlp.status import Status
from wellposed.solvers.adapters import branching
from wellposed.solvers.adapters.nlpsol import QUIET, Expressions, naming_options
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(integers=True, searches=True, iterates=False, formulas=branching.jumps)

_STATUS = {
    "SUCCESS": Status.CONVERGED,
    "INFEASIBLE": Status.LOCALLY_INFEASIBLE,
    "CONTINUOUS_UNBOUNDED": Status.UNBOUNDED,
    "LIMIT_EXCEEDED": Status.ITERATION_LIMIT,
}
_NODES = re.compile(r"Cbc0010I After (\d+) nodes|Cbc000[15]I.* and (\d+) nodes")
_BOUND = re.compile(r"Cbc00(?:10|05)I.*best possible ([-+.\de]+)")
_PRINTED = 1e-7  # The log gives eight digits.
_TRICKLE = 1e-3  # what a continuous variable may gain from an integer's tolerance
_NOTHING = 1e50  # its objective where it has no point
# Options with which it may finish without having closed its tree.
_INEXACT = re.compile("gap|cutoff|failure|algorithm")
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)


@cache
def _abort_flag() -> ctypes.c_bool:
    """The wheel holds several copies of the library, and the plugin leads to the one in use."""
    names = "libbonmin*.dll", "libcasadi_nlpsol_bonmin.so", "libcasadi_nlpsol_bonmin.dylib"
    path = next(path for name in names for path in Path(ca.__file__).parent.glob(name))
    return ctypes.c_bool.in_dll(ctypes.CDLL(str(path)), "BonminAbortAll")


class _Log:
    """Stands in for sys.stdout. What other threads or the user's own code print is passed on."""

    def __init__(self, verbose: bool) -> None:
        self.nodes, self.bound = 0, -np.inf
        self._verbose, self._line = verbose, ""
        self._stream, self._thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        ours = threading.get_ident() == self._thread and _from_casadi(sys._getframe(1))
        if self._verbose or not ours:
            self._stream.write(text)
        if ours:
            *lines, self._line = (self._line + text).split("\n")
            for line in lines:
                self._read(line)
        return len(text)

    def _read(self, line: str) -> None:
        if found := _NODES.match(line):
            self.nodes = int(found[1] or found[2])
        # Once it is told to stop, it drops the open nodes, and its bound means nothing.
        if (found := _BOUND.match(line)) and not _abort_flag().value:
            self.bound = float(found[1]) - _PRINTED * abs(float(found[1]))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _from_casadi(frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("casadi", __name__))


@contextmanager
def _stoppable(run: Run) -> Iterator[Callable[[], float]]:
    """A function that is added to the objective, so that Bonmin calls it often. It returns zero.

    Bonmin's flag keeps its best point, but can leave it spinning until its own time limit. So the
    flag serves only when time is up. Any other stop is a NaN, on which the search fails.
    """
    flag, handler = _abort_flag(), _get_handler(signal.SIGINT)

    def poll() -> float:
        _set_handler(signal.SIGINT, handler)
        if run.should_stop():
            if run.time_left() > 0:
                return np.nan
            flag.value = True
        return 0.0

    flag.value = False
    try:
        yield poll
    finally:
        _set_handler(signal.SIGINT, handler)


def _options(run: Run) -> dict[str, Any]:
    options = {
        "sb": "yes",
        "print_level": 0,
        "option_file_name": "",
        "bb_log_level": 1,
        "bb_log_interval": 100 if run.verbose else 1,
        "heuristic_dive_MIP_fractional": "no",  # It can loop for ever on an integer's bound.
        "tol": run.tol,
        "hessian_approximation": run.hessian,
        "integer_tolerance": branching.feasibility(run),
        "cutoff_decr": min(run.tol, branching.feasibility(run)),
        "time_limit": float(np.clip(run.time_left(), _PRINTED, 1e10)),
        "node_limit": run.iteration_limit(2**31 - 1),
    }
    return options | run.options


def _is_convex(problem: Problem) -> bool:
    found = problem.functions.convexity(problem.p, problem.lower, problem.upper)
    above, below = problem.row_upper < np.inf, problem.row_lower > -np.inf
    rows = (found.convex | ~above) & (found.concave | ~below)
    return bool(found.objective and rows.all() and not problem.functions.has_kinks)


def _doubt(problem: Problem, run: Run) -> str:
    """Why its search may miss the optimum, if it may."""
    if not _is_convex(problem):
        return "the relaxation is not known to be convex"
    if Path("bonmin.opt").exists():
        return "it obeys the file bonmin.opt in the working folder"
    # It rounds what is nearly whole and closes the node, however much the rounding costs.
    slopes = abs(problem.jacobian(np.clip(problem.x0, problem.lower, problem.upper))).tocsr()
    whole = problem.discrete
    if problem.m and whole.any() and not whole.all():
        big, usual = (slopes[:, mask].max(axis=1).toarray() for mask in (whole, ~whole))
        if ((usual > 0) & (big * branching.feasibility(run) > _TRICKLE * usual)).any():
            return "a big M makes a nearly whole number differ from a whole one"
    return ""


def _build(problem: Problem, run: Run, watcher: NumpyCallback) -> Any:
    f, options = Expressions.of(problem.functions), _options(run)
    derivatives = [f.function("nlp_f", f.value + watcher(f.x[0])), *f.for_ipopt(options)]
    settings = {
        "cache": {given.name(): given for given in derivatives},
        "discrete": problem.discrete.tolist(),
        "bonmin": options,
        "no_nlp_grad": True,
        "calc_f": False,
        "calc_g": False,
        "calc_lam_x": False,
        "calc_multipliers": False,
        # CasADi would take abs and max of linear terms for linear.
        "pass_nonlinear_variables": False,
        "pass_nonlinear_constraints": False,
    }
    nlp = {"x": f.x, "p": f.p, "f": f.f, "g": f.g}
    return ca.nlpsol("solver", "bonmin", nlp, QUIET | settings)


def solve(problem: Problem, run: Run) -> Result:
    with run.building():
        doubt, units = _doubt(problem, run), Units.ones(problem)
        with suppress(TooLarge):
            units = branching.nonlinear_units(problem)
    ordinary = units.objective == 1 and (units.columns == 1).all() and (units.rows == 1).all()
    if ordinary:
        found = _search(problem, run)
    else:
        scaled = transformed(problem, units)
        found = scaled.result(_search(scaled.problem, run))
    if not doubt:
        x = np.clip(found.x, problem.lower, problem.upper)
        slopes = sp.vstack([sp.csr_array((1, problem.n)), problem.jacobian(x)], "csr")
        doubt = branching.doubt(problem, slopes, units, x)
    if doubt:
        return branching.doubted(found, doubt)
    return replace(found, resolution=branching.resolution(units.objective))


def _search(problem: Problem, run: Run) -> Result:
    watcher, log = NumpyCallback(bool, [1], (1, 1)), _Log(run.verbose)
    with run.building(), naming_options("bonmin", run):
        solver = _build(problem, run, watcher)
    with (
        interruptible(defer=True),
        _stoppable(run) as poll,
        redirect_stdout(cast(Any, log)),
        naming_options("bonmin", run),
    ):
        watcher.function = lambda _: poll()
        try:
            found = solver(
                x0=problem.x0,
                p=problem.p,
                lbx=problem.lower,
                ubx=problem.upper,
                lbg=problem.row_lower,
                ubg=problem.row_upper,
            )
        except RuntimeError as error:
            raise_pending()
            if "option" in str(error).lower():
                raise
            return Result(problem.x0, Status.FAILED, "Ipopt failed on a relaxation", iterations=0)
    raise_pending()
    native, value = solver.stats()["return_status"], float(found["f"])
    status = Status.FAILED if _abort_flag().value else _STATUS.get(native, Status.FAILED)
    bound = log.bound
    if status is Status.LOCALLY_INFEASIBLE:
        bound = np.inf
    elif status is Status.CONVERGED and not any(map(_INEXACT.search, run.options)):
        bound = value
    x = np.ravel(found["x"].full()) if abs(value) < _NOTHING else problem.x0
    return Result(x, status, native, iterations=log.nodes, bound=bound)
