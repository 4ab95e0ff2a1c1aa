"""Ipopt through cyipopt, with CasADi's exact sparse derivatives."""

import logging
import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import cyipopt
import numpy as np

from wellposed._interrupt import checkpoint, interruptible
from wellposed._types import Floats
from wellposed.expressions.bridge import Buffered, Compiled
from wellposed.nlp.problem import Problem, Result
from wellposed.solvers.adapters import ipopt
from wellposed.solvers.run import Options, Run

TRAITS = ipopt.TRAITS
_LIBRARY = str(sys.modules[cyipopt.Problem.__module__].__file__)
_SMALL = 2000  # Beyond this size set-up hardly counts, and a kept factorization takes memory.

# cyipopt logs every callback as INFO, which would flood a program that logs at that level.
if not (_log := logging.getLogger("cyipopt")).level:
    _log.setLevel(logging.WARNING)


def _add_option(nlp: Any, key: str, value: Any) -> None:
    # cyipopt goes by the Python type, and users write 10 for 10.0.
    for typed in (value, float(value)) if type(value) is int else (value,):
        try:
            return nlp.add_option(key, typed)
        except TypeError:
            continue
    raise ValueError(f"Ipopt has no option {key!r}, or it does not take the value {value!r}.")


def _guarded(session: "_Callbacks", evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """Keep an exception for after the solve: cyipopt loses those of the Hessian."""

    def call(x: Floats, y: Floats | None = None, sigma: float = 1.0) -> Any:
        try:
            if not session.errors:
                return evaluate(x, session.p) if y is None else evaluate(x, session.p, sigma, y)
        except BaseException as error:
            session.errors.append(error)
        raise cyipopt.CyIpoptEvaluationError

    return call


def _callback(session: "_Callbacks", evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """One of the problem's functions, as cyipopt calls it.

    On a small model the Python around a call costs more than the call. So a graph that calls no
    user's code gets buffers of its own, and cyipopt copies straight from them.
    """
    if not isinstance(evaluate, Compiled) or evaluate.function.find_functions():
        return _guarded(session, evaluate)
    own = Buffered(evaluate.function)
    (point, p, *weights), output, run, failed = own.inputs, own.outputs[0], own.call, own.failed
    session.buffers.append((own, p))

    def call(x: Floats, y: Floats | None = None, sigma: float = 1.0) -> Floats:
        point[:] = x
        if weights:
            weights[0][0], weights[1][:] = sigma, y
        run()
        if failed():
            raise cyipopt.CyIpoptEvaluationError
        return output

    return call


class _Callbacks:
    """One cyipopt problem, which serves every solve with the same bounds and options."""

    def __init__(self, problem: Problem, options: Options) -> None:
        functions, self.p = problem.functions, problem.p
        # The callbacks refer back weakly. A cycle would hold MUMPS's memory, whose size the
        # garbage collector cannot see, long after the model is gone.
        session = weakref.proxy(self)
        self.run: Any = None
        self.errors: list[BaseException] = []
        self.iterations = self.evaluations = 0
        self.buffers: list[tuple[Buffered, Floats]] = []  # each with its copy of the parameters
        value = _callback(session, functions.evaluator.value)

        def objective(x: Floats) -> Any:
            session.evaluations += 1
            return value(x)[0]

        callbacks = SimpleNamespace(
            objective=objective,
            gradient=_callback(session, functions.evaluator.gradient),
            constraints=_callback(session, functions.evaluator.rows),
            jacobian=_callback(session, functions.evaluator.jacobian.evaluate),
            jacobianstructure=lambda pattern=functions.jacobian_pattern: pattern,
            intermediate=lambda _, iteration, *rest: session.watch(iteration),
        )
        if options["hessian_approximation"] == "exact":
            checkpoint()
            callbacks.hessian = _callback(session, functions.evaluator.hessian.evaluate)
            # Ipopt wants the lower triangle.
            callbacks.hessianstructure = lambda pattern=functions.hessian_pattern: pattern[::-1]
        checkpoint()
        self.nlp = cyipopt.Problem(problem.n, problem.m, callbacks, *_bounds(problem))
        for key, setting in options.items():
            _add_option(self.nlp, key, setting)

    def watch(self, iteration: int) -> bool:
        """Record the iterate, and return whether Ipopt should go on."""
        self.iterations, run = iteration, self.run
        iterate = self.nlp.get_current_iterate()
        return not (self.errors or (run.record(iterate["x"]) if iterate else run.should_stop()))

    def solve(self, problem: Problem, run: Run) -> Result:
        self.p, self.run, self.iterations, self.evaluations = problem.p, run, 0, 0
        for _, p in self.buffers:
            p[:] = problem.p
        duals: tuple[Floats, ...] = ()
        if problem.multipliers is not None:
            y, z = problem.multipliers[: problem.m], problem.multipliers[problem.m :]
            duals = y, np.maximum(-z, 0), np.maximum(z, 0)
        with interruptible(defer=True):
            x, info = self.nlp.solve(problem.x0, *duals)
        self.run = None
        if self.errors:
            raise self.errors[0]
        name = ipopt.NAMES.get(info["status"]) or info["status_msg"].decode()
        return Result(
            x,
            ipopt.status(name, run),
            name,
            y=info["mult_g"],
            z=info["mult_x_U"] - info["mult_x_L"],
            iterations=self.iterations,
            evaluations=self.evaluations,
        )


def _bounds(problem: Problem) -> tuple[Floats, ...]:
    return problem.lower, problem.upper, problem.row_lower, problem.row_upper


def solve(problem: Problem, run: Run) -> Result:
    return ipopt.solve(problem, run, _LIBRARY, partial(_solve, problem, run))


def _solve(problem: Problem, run: Run, options: Options) -> Result:
    kept, key = problem.functions.cache, (repr(options), np.concatenate(_bounds(problem)).tobytes())
    with run.building():
        # It is taken out while in use, so one that ends in an exception is not used again.
        old, session = kept.pop("cyipopt", (None, None))
        if old != key:
            session = _Callbacks(problem, options)
    result = session.solve(problem, run)
    if problem.n + problem.m <= _SMALL:
        kept["cyipopt"] = key, session
    return result
