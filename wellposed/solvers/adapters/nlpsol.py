"""What the solvers inside CasADi share: one `nlpsol`, kept between solves, on our derivatives."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

import casadi as ca
import numpy as np

from wellposed._interrupt import checkpoint, interruptible
from wellposed.expressions.boxes import called_by
from wellposed.expressions.bridge import Buffered, Compiled, NumpyCallback, raise_pending
from wellposed.nlp.evaluators import Derivative, Evaluate
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.run import Options, Run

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


class Expressions:
    """An evaluator as CasADi expressions, for the solvers that take their derivatives so.

    `f` and `g` can be differentiated further. The others may call NumPy code.
    """

    def __init__(self, functions: Functions) -> None:
        self._evaluator, self.n, self.m = functions.evaluator, functions.n, functions.m
        self.x, self.p = ca.MX.sym("x", self.n), ca.MX.sym("p", functions.p.numel())
        self.sigma, self.y = ca.MX.sym("sigma"), ca.MX.sym("y", self.m)
        self.f, self.g = functions.function(self.x, self.p)
        self._callbacks: list[NumpyCallback] = []  # CasADi does not keep them alive.
        if called_by(functions.function):  # Only the evaluator keeps a black box within the bounds.
            self.f, self.g = self.value, self.rows

    @classmethod
    def of(cls, functions: Functions) -> "Expressions":
        if "expressions" not in functions.cache:
            functions.cache["expressions"] = cls(functions)
        return cast(Expressions, functions.cache["expressions"])

    def _call(self, evaluate: Evaluate, sparsity: ca.Sparsity, *more: ca.MX) -> ca.MX:
        inputs = [self.x, self.p, *more]
        if isinstance(evaluate, Compiled):
            return evaluate.function(*inputs)
        if not sparsity.nnz():
            return ca.MX(*sparsity.shape)
        sizes = [symbol.numel() for symbol in inputs]
        self._callbacks.append(NumpyCallback(evaluate, sizes, (sparsity.nnz(), 1)))
        return ca.sparsity_cast(self._callbacks[-1](*inputs), sparsity)

    def _matrix(self, derivative: Derivative, height: int, *more: ca.MX) -> ca.MX:
        rows, columns = derivative.pattern
        starts = np.searchsorted(columns, np.arange(self.n + 1))
        sparsity = ca.Sparsity(height, self.n, starts.tolist(), rows.tolist())
        return self._call(derivative.evaluate, sparsity, *more)

    @cached_property
    def value(self) -> ca.MX:
        return self._call(self._evaluator.value, ca.Sparsity.dense(1, 1))

    @cached_property
    def rows(self) -> ca.MX:
        return self._call(self._evaluator.rows, ca.Sparsity.dense(self.m, 1))

    @cached_property
    def gradient(self) -> ca.MX:
        return self._call(self._evaluator.gradient, ca.Sparsity.dense(self.n, 1))

    @cached_property
    def jacobian(self) -> ca.MX:
        return self._matrix(self._evaluator.jacobian, self.m)

    @cached_property
    def hessian(self) -> ca.MX:
        return self._matrix(self._evaluator.hessian, self.n, self.sigma, self.y)

    def function(self, name: str, *outputs: ca.MX) -> ca.Function:
        """One of the functions that a plugin would otherwise derive for itself."""
        checkpoint()
        weights = [self.sigma, self.y] if name == "nlp_hess_l" else []
        return ca.Function(name, [self.x, self.p, *weights], list(outputs))

    def for_ipopt(self, options: Options) -> list[ca.Function]:
        """The derivatives that Ipopt asks for with these options. It reads no values off them."""
        exact = options["hessian_approximation"] == "exact"
        return [
            self.function("nlp_grad_f", ca.MX(1, 1), self.gradient),
            self.function("nlp_jac_g", ca.MX(self.m, 1), self.jacobian),
            *([self.function("nlp_hess_l", self.hessian)] if exact else []),
        ]


def without_boxes(problem: Problem) -> str | None:
    """The refusal of a plugin that differentiates the graph for itself."""
    names = called_by(problem.functions.function)
    return f"it needs formulas, and {names[0]!r} is a black box" if names else None


def _clipping(given: ca.Function, p: ca.MX) -> ca.Function:
    """The function at the nearest point within the bounds, which follow the parameters in p."""
    x, _, *others = given.mx_in()
    own, lower, upper = ca.vertsplit(p, np.cumsum([0, given.nnz_in(1), x.numel(), x.numel()]))
    outputs = given.call([ca.fmin(ca.fmax(x, lower), upper), own, *others])
    return ca.Function(given.name(), [x, p, *others], outputs)


def _build(
    plugin: str, functions: Expressions, options: Options, given: list[ca.Function], clip: bool
) -> tuple[Buffered, NumpyCallback]:
    # CasADi passes x, f, g and three multipliers, less those declared empty.
    watcher = NumpyCallback(bool, [functions.n, 0, 0, 0, 0, 0], (1, 1))
    x, p, f, g = functions.x, functions.p, functions.f, functions.g
    if clip:
        x, p = ca.MX.sym("x", functions.n), ca.MX.sym("p", p.numel() + 2 * functions.n)
        f, g = functions.function("nlp", f, g)(x, p[: functions.p.numel(), 0])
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
    options: Options,
    derivatives: Callable[[Expressions], list[ca.Function]],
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
        key, solver, watcher = functions.cache.pop(place, (None, None, None))
        if key != repr(options):
            symbols = Expressions.of(functions)
            solver, watcher = _build(plugin, symbols, options, derivatives(symbols), clip)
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
        functions.cache[place] = repr(options), solver, watcher
    raise_pending()
    x, _, _, z, y, _ = (output.copy() for output in solver.outputs)
    try:
        stats = solver.buffer.stats()
    except RuntimeError:  # The SQP method sets no status when it cannot convexify a Hessian.
        return Result(x, Status.FAILED, NO_STATUS, y=y, z=z)
    calls = sum(stats.get(f"n_call_nlp_{name}", 0) for name in ("f", "fg", "jac_fg"))
    return Result(x, *read(stats), y=y, z=z, iterations=stats.get("iter_count"), evaluations=calls)
