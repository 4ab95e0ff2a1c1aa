"""What the solvers inside CasADi share: one `nlpsol`, kept between solves, on our derivatives."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import casadi as ca
import numpy as np

from wellposed._interrupt import interruptible
from wellposed.expressions.bridge import NumpyCallback, raise_pending
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.functions import Functions
from wellposed.solvers.run import Run
from wellposed.solvers.status import Status

NO_STATUS = "It stopped without giving a reason"
_QUIET = {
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
    return ca.Function(name, inputs, list(outputs))


@contextmanager
def _naming_options(plugin: str, run: Run) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise_pending()
        if not run.options:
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
) -> Result:
    """Run a plugin. `derivatives` lists its functions, and `read` interprets its statistics."""
    functions = problem.functions
    with run.building(), _naming_options(plugin, run):
        key, solver, watcher = functions.solvers.get(plugin, (None, None, None))
        if key != repr(options):
            # CasADi passes x, f, g and three multipliers, less those declared empty.
            watcher = NumpyCallback(bool, [problem.n, 0, 0, 0, 0, 0], (1, 1))
            nlp = {"x": functions.x, "p": functions.p, "f": functions.f, "g": functions.g}
            cache = {given.name(): given for given in derivatives(functions)}
            ours = _QUIET | {"cache": cache, "iteration_callback": watcher}
            solver = ca.nlpsol("solver", plugin, nlp, ours | options)
            functions.solvers[plugin] = repr(options), solver, watcher
    watcher.function = lambda x, *_: run.record(x)
    try:
        with interruptible(defer=True), _naming_options(plugin, run):
            found = solver(
                x0=problem.x0,
                p=problem.p,
                lbx=problem.lower,
                ubx=problem.upper,
                lbg=problem.row_lower,
                ubg=problem.row_upper,
            )
    finally:
        watcher.function = bool
    raise_pending()
    x, y, z = (np.ravel(found[name].full()) for name in ("x", "lam_g", "lam_x"))
    try:
        stats = solver.stats()
    except RuntimeError:  # The SQP method sets no status when it cannot convexify a Hessian.
        return Result(x, Status.FAILED, NO_STATUS, y=y, z=z)
    calls = sum(stats.get(f"n_call_nlp_{name}", 0) for name in ("f", "fg", "jac_fg"))
    return Result(x, *read(stats), y=y, z=z, iterations=stats.get("iter_count"), evaluations=calls)
