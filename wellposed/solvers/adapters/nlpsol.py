"""What the solvers inside CasADi share: one `nlpsol`, kept between solves, on our derivatives."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import casadi as ca
import numpy as np

from wellposed._interrupt import checkpoint, interruptible
from wellposed.expressions.bridge import Buffered, NumpyCallback, raise_pending
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.run import Run

NO_STATUS = "It stopped without giving a reason"
_GAVE_UP = "An exception was raised in the solver"  # whatever error_on_fail says
QUIET = {
    "print_time": False,
    "show_eval_warnings": False,
    "error_on_fail": False,
    "warn_initial_bounds": False,
    "inputs_check": False,
    "calc_lam_p": False,
}


def function(functions: Functions, name: str, *outputs: Any) -> Any:
    """One of the functions that a plugin would otherwise derive for itself."""
    inputs = [functions.x, functions.p]
    if name == "nlp_hess_l":
        inputs += [functions.sigma, functions.y]
    checkpoint()
    return ca.Function(name, inputs, list(outputs))


def _clipping(given: Any, p: Any) -> Any:
    """The function at the nearest point within the bounds, which follow the parameters in p."""
    x, _, *others = given.mx_in()
    own, lower, upper = ca.vertsplit(p, np.cumsum([0, given.nnz_in(1), x.numel(), x.numel()]))
    outputs = given.call([ca.fmin(ca.fmax(x, lower), upper), own, *others])
    return ca.Function(given.name(), [x, p, *others], outputs)


def _build(
    plugin: str, functions: Functions, options: dict[str, Any], given: list[Any], clip: bool
) -> tuple[Buffered, NumpyCallback]:
    # CasADi passes x, f, g and three multipliers, less those declared empty.
    watcher = NumpyCallback(bool, [functions.n, 0, 0, 0, 0, 0], (1, 1))
    x, p, f, g = functions.x, functions.p, functions.f, functions.g
    if clip:
        x, p = ca.MX.sym("x", functions.n), ca.MX.sym("p", p.numel() + 2 * functions.n)
        f, g = function(functions, "nlp", f, g)(x, p[: functions.p.numel(), 0])
        given = [_clipping(one, p) for one in given]
    ours = QUIET | {"cache": {one.name(): one for one in given}, "iteration_callback": watcher}
    checkpoint()
    solver = ca.nlpsol("solver", plugin, {"x": x, "p": p, "f": f, "g": g}, ours | options)
    return Buffered(solver), watcher


@contextmanager
def naming_options(plugin: str, run: Run) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise_pending()
        if not run.options or _GAVE_UP in str(error):
            raise
        detail = re.split(r"\.[ch]pp:\d+: ?", str(error))[-1].strip().splitlines()[0]
        raise ValueError(f"{plugin} refused the options {run.options}: {detail}") from error


def solve_with(
    plugin: str,
    problem: Problem,
    run: Run,
    options: dict[str, Any],
    derivatives: Callable[[Functions], list[Any]],
    read: Callable[[dict[str, Any]], tuple[Status, str]],
    *,
    clip: bool = False,
) -> Result:
    """Run a plugin. `derivatives` lists its functions, and `read` interprets its statistics.

    `clip` is for one that oversteps a bound by rounding, where a function may be undefined.
    """
    functions, lower, upper = problem.functions, problem.lower, problem.upper
    place = f"{plugin}, {'cold' if problem.multipliers is None else 'warm'}"
    with run.building(), naming_options(plugin, run):
        # It is taken out while in use, since a callback may solve the same model.
        key, solver, watcher = functions.solvers.pop(place, (None, None, None))
        if key != repr(options):
            solver, watcher = _build(plugin, functions, options, derivatives(functions), clip)
    duals, m = problem.multipliers, problem.m
    p = np.concatenate([problem.p, lower, upper]) if clip else problem.p
    given: list[Any] = [problem.x0, p, lower, upper, problem.row_lower, problem.row_upper]
    given += (0, 0) if duals is None else (duals[m:], duals[:m])
    for array, value in zip(solver.inputs, given, strict=True):
        array[:] = value
    watcher.function = lambda x, *_: run.record(np.clip(x, lower, upper) if clip else x)
    try:
        checkpoint()
        with interruptible(defer=True), naming_options(plugin, run):
            solver.call()
    except RuntimeError as error:
        if _GAVE_UP not in str(error):
            raise
        return Result(run.last_point(problem.x0), Status.FAILED, "It ended in a numerical error")
    finally:
        watcher.function = bool
        functions.solvers[place] = repr(options), solver, watcher
    raise_pending()
    x, _, _, z, y, _ = (output.copy() for output in solver.outputs)
    try:
        stats = solver.buffer.stats()
    except RuntimeError:  # The SQP method sets no status when it cannot convexify a Hessian.
        return Result(x, Status.FAILED, NO_STATUS, y=y, z=z)
    calls = sum(stats.get(f"n_call_nlp_{name}", 0) for name in ("f", "fg", "jac_fg"))
    return Result(x, *read(stats), y=y, z=z, iterations=stats.get("iter_count"), evaluations=calls)
