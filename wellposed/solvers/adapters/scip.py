"""SCIP: spatial branch and bound, for nonconvex and mixed-integer models."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wellposed._interrupt import deadline, interruptible, pressed
from wellposed._types import Floats
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters import branching, scip_model, scip_thread
from wellposed.solvers.adapters.scip_model import Translation
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

TRAITS = Traits(integers=True, searches=True, iterates=False, formulas=scip_model.refusal)

_POLL = 0.02  # seconds between looks at the callback and at Ctrl-C
# Parts of its presolve look at no clock. It gets these seconds to stop, and is then left behind.
_AFTER_CTRL_C, _AFTER_LIMIT = 1.0, 5.0
_STATUS = {
    **dict.fromkeys(("optimal", "gaplimit"), Status.CONVERGED),
    "infeasible": Status.LOCALLY_INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
    "timelimit": Status.TIME_LIMIT,
    **dict.fromkeys(
        ("nodelimit", "totalnodelimit", "stallnodelimit", "sollimit", "bestsollimit"),
        Status.ITERATION_LIMIT,
    ),
}
_MESSAGES = {
    "gaplimit": "Optimal within its gap limit",
    "timelimit": "Stopped at the time limit",
    "totalnodelimit": "Stopped at the limit on nodes",
}


def _set_options(model: Any, problem: Problem, run: Run) -> None:
    tolerance = branching.feasibility(run)
    # Nonlinear rows hold only to the tolerance, so a gap below that may never close.
    gap = branching.linear_gap(run) if problem.is_linear else max(run.tol, tolerance)
    options = {
        "misc/catchctrlc": False,
        # Multiplied out, (x - y)² is no longer seen to be positive, and 1 / (1 + that) has a pole.
        "expr/pow/expandmaxexponent": 1,
        "numerics/feastol": tolerance,
        "limits/gap": gap,
        "limits/absgap": min(run.tol, tolerance),
        "limits/totalnodes": -1 if run.max_iter is None else run.iteration_limit(),
        "limits/time": min(run.time_left(), model.infinity()),
    }
    for key, value in (options | run.options).items():
        try:
            model.setParam(key, value)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ValueError(
                f"SCIP has no option {key!r}, or it does not take {value!r}."
            ) from error


def _give_start(model: Any, given: Translation, problem: Problem, run: Run) -> None:
    """A feasible start is its first solution. Of another, it tries to complete the integers."""
    if branching.is_feasible(problem, run):
        start, pairs = model.createSol(), given.assignment(problem.x0)
    elif problem.discrete.any() and branching.usable_start(problem, run):
        whole = np.round(np.clip(problem.x0, np.ceil(problem.lower), np.floor(problem.upper)))
        pairs = [(given.variables[k], whole[k]) for k in np.flatnonzero(problem.discrete)]
        start = model.createPartialSol()
    else:
        return
    for variable, value in pairs:
        model.setSolVal(start, variable, value)
    model.addSol(start)


def _search(model: Any, given: Translation, problem: Problem, report: Callable[..., Any]) -> Result:
    """What runs on the worker. Points are passed to `report` as they are found."""
    points = [problem.x0]

    def best() -> Floats:
        found = model.getBestSol()
        return np.array([model.getSolVal(found, v) for v in given.variables]) * given.units.columns

    def improved(*_: Any) -> None:
        points[0] = best()
        report(points[0])

    events = [scip_model.library().PY_SCIP_EVENTTYPE.BESTSOLFOUND]
    model.attachEventHandlerCallback(improved, events)
    try:
        model.optimizeNogil()
    except Exception as error:  # PySCIPOpt raises a bare Exception for numerical trouble.
        return Result(points[0], Status.FAILED, str(error), iterations=0)
    native, nodes, bound = model.getStatus(), model.getNTotalNodes(), model.getDualbound()
    if native == "inforunbd":  # Any feasible point settles which.
        model.freeTransform()
        model.setObjective(0)
        model.optimizeNogil()
        native = "unbounded" if model.getNSols() else model.getStatus()
        bound = model.infinity() * (1 if native == "infeasible" else -1)
    if model.isInfinity(abs(bound)):
        bound = np.copysign(np.inf, bound)
    message = _MESSAGES.get(native, native.capitalize())
    return Result(
        best() if model.getNSols() else points[0],
        _STATUS.get(native, Status.FAILED),
        message,
        iterations=nodes,
        bound=float(bound * given.units.objective) + given.constant,
        resolution=branching.resolution(given.units.objective),
    )


def _attend(
    model: Any, start: Callable[[], Future[Result]], points: deque[Floats], run: Run
) -> Future[Result]:
    """Start the search, record its points until it ends, and tell it when to stop."""
    done, give_up = False, math.inf
    with scip_thread.hushed(run.verbose) as pass_on:
        search = start()
        while not done and time.perf_counter() < give_up:
            done = bool(wait([search], _POLL).done)
            pass_on()
            while points:
                run.record(points.popleft())
            if not done and run.should_stop():
                model.interruptSolve()
                patience = _AFTER_CTRL_C if pressed() else _AFTER_LIMIT
                give_up = min(give_up, time.perf_counter() + patience)
    return search


def solve(problem: Problem, run: Run) -> Result:
    with run.building():
        model, worker = scip_model.library().Model(), scip_thread.worker()
        model.hideOutput(not run.verbose)
        if not branching.algebra(problem).finite:
            return Result(problem.x0, Status.EVALUATION_ERROR, "A coefficient is not finite")
        given = Translation(problem, model)
        _give_start(model, given, problem, run)
        _set_options(model, problem, run)
    points: deque[Floats] = deque()
    job = partial(_search, model, given, problem, points.append)
    with interruptible(defer=True):
        search = _attend(model, partial(worker.submit, job), points, run)
        freed = worker.submit(model.free)
        if not search.done():
            worker.retire()
            return Result(run.last_point(problem.x0), Status.TIME_LIMIT)
        freed.result()
    with deadline(math.inf):  # A search that used up its time has a bound all the same.
        return _trusted(search.result(), problem, given)


def _trusted(found: Result, problem: Problem, given: Translation) -> Result:
    """The result, with only such claims as SCIP's search can bear out."""
    if found.status is Status.CONVERGED and scip_model.at_a_pole(problem, found.x):
        message = "It ended beside a pole, where it does not search: the model may be unbounded"
        return replace(found, status=Status.FAILED, message=message, bound=None)
    why = branching.doubt(problem, branching.algebra(problem).outputs, given.units, found.x)
    if not why and scip_model.may_fall_at_a_pole(problem):
        why = "the objective may fall without limit at a pole, which tighter bounds could exclude"
    if not why and branching.hides_a_dip(problem, given.units, found.x):
        why = "the model improves sharply within its tolerance of zero: rescale, or use a logarithm"
    return branching.doubted(found, why)
