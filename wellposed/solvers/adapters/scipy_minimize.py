"""What SciPy's two methods share: one quiet call of `minimize`."""

import traceback
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning, minimize

from wellposed._types import Floats
from wellposed.expressions.bridge import raise_pending
from wellposed.nlp.problem import Problem
from wellposed.solvers.run import Run


def _is_users(error: Exception) -> bool:
    """Whether it came from a function that the user gave for the model."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code is raise_pending.__code__ for frame, _ in frames)


def run_method(
    method: str,
    problem: Problem,
    run: Run,
    x0: Floats,
    bounds: Bounds,
    done: Callable[[Any], bool] = lambda state: False,
    scale: float = 1.0,
    **arguments: Any,
) -> Any:
    """Run a method from x0, recording its iterates, until it ends or is `done`.

    The objective is multiplied by `scale`. An unknown option is a ValueError.
    """
    last = [x0]

    def callback(intermediate_result: OptimizeResult) -> None:
        x = intermediate_result.x
        moved = not np.array_equal(x, last[0])
        last[0] = x.copy()
        lost = not np.isfinite(x).all() or np.isnan(intermediate_result.fun)
        if (run.record(x) if moved else run.should_stop()) or lost or done(intermediate_result):
            raise StopIteration

    arguments["options"] |= run.options
    if run.record(x0):
        return OptimizeResult(x=x0, status=None, message="")
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        if not run.verbose:
            warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Unknown solver options", OptimizeWarning)
        try:
            found = minimize(
                lambda x: scale * problem.objective(x),
                x0,
                method=method,
                jac=lambda x: scale * problem.gradient(x),
                bounds=bounds,
                callback=callback,
                **arguments,
            )
        except OptimizeWarning as warning:
            raise ValueError(f"{method}: {warning}.") from None
        except TypeError as error:
            if not run.options:
                raise
            raise ValueError(f"{method} refused the options {run.options}: {error}") from error
        except (ValueError, RuntimeError, ArithmeticError) as error:
            # SciPy's linear algebra raises on NaN and on singular matrices.
            numerical = any(word in str(error) for word in ("NaN", "ingular", "converge", "finite"))
            if _is_users(error) or (run.options and not numerical):
                raise
            return OptimizeResult(x=last[0], status=None, message=str(error))
    if "callback" in found.message:
        found.message = "It had nothing more to gain"
    return found
