"""Ipopt through cyipopt, with CasADi's exact sparse derivatives."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cyipopt
import numpy as np

from wellposed._interrupt import interruptible
from wellposed.solvers import ipopt
from wellposed.solvers.bridge import Array
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.run import Run


def _add_option(nlp: Any, key: str, value: Any) -> None:
    # cyipopt goes by the Python type, and users write 10 for 10.0.
    for typed in (value, float(value)) if type(value) is int else (value,):
        try:
            return nlp.add_option(key, typed)
        except TypeError:
            continue
    raise ValueError(f"Ipopt has no option {key!r}, or it does not take the value {value!r}.")


@ipopt.allowing_redundancy
def solve(problem: Problem, run: Run) -> Result:
    functions, p, options = problem.functions, problem.p, ipopt.options(run)
    errors: list[BaseException] = []
    counts = {"iterations": 0, "evaluations": 0}

    def guarded(evaluate: Callable[..., Any]) -> Callable[..., Any]:
        """Keep an exception for after the solve: cyipopt loses those of the Hessian."""

        def call(*arguments: Any) -> Any:
            try:
                if not errors:
                    return evaluate(*arguments)
            except BaseException as error:
                errors.append(error)
            raise cyipopt.CyIpoptEvaluationError

        return call

    def objective(x: Array) -> float:
        counts["evaluations"] += 1
        return float(value(x, p)[0])

    def intermediate(mode: int, iteration: int, *_: Any) -> bool:
        counts["iterations"] = iteration
        iterate = nlp.get_current_iterate()
        return not (errors or (run.record(iterate["x"]) if iterate else run.should_stop()))

    with run.building():
        value, gradient = functions.evaluate_value, functions.evaluate_gradient
        rows, jacobian = functions.evaluate_rows, functions.evaluate_jacobian
        callbacks = SimpleNamespace(
            objective=guarded(objective),
            gradient=guarded(lambda x: gradient(x, p)),
            constraints=guarded(lambda x: rows(x, p)),
            jacobian=guarded(lambda x: jacobian(x, p)),
            jacobianstructure=lambda: functions.jacobian_pattern,
            intermediate=intermediate,
        )
        if options["hessian_approximation"] == "exact":
            hessian = functions.evaluate_hessian
            callbacks.hessian = guarded(lambda x, y, sigma: hessian(x, p, sigma, y))
            # Ipopt wants the lower triangle.
            callbacks.hessianstructure = lambda: functions.hessian_pattern[::-1]
        bounds = problem.lower, problem.upper, problem.row_lower, problem.row_upper
        nlp = cyipopt.Problem(problem.n, problem.m, callbacks, *bounds)
    try:
        for key, setting in options.items():
            _add_option(nlp, key, setting)
        with interruptible(defer=True):
            x, info = nlp.solve(np.array(problem.x0))
    finally:
        nlp.close()
    if errors:
        raise errors[0]
    name = ipopt.NAMES.get(info["status"]) or info["status_msg"].decode()
    z = info["mult_x_U"] - info["mult_x_L"]
    return Result(x, ipopt.status(name, run), name, y=info["mult_g"], z=z, **counts)
