"""The settings of one solve, and the record that is kept while it runs."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np

from wellposed._interrupt import pressed
from wellposed.expressions.bridge import Array, callback_failed
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.status import Status

# Past this many numbers, the history keeps each iterate's objective and violation but not its x.
HISTORY_NUMBERS = 20_000_000

Step = tuple[float, Array | tuple[float, float]]


def measure(problem: Problem, x: Array) -> tuple[float, float]:
    """The objective and the largest violation at x."""
    return problem.objective(x), float(problem.violation(x).max())


def _check_limits(tol: Any, max_iter: Any, time_limit: Any) -> None:
    if not (isinstance(tol, Real) and 0 < float(tol) < 1):
        raise ValueError(f"tol must lie between 0 and 1, not {tol!r}.")
    if max_iter is not None and not (isinstance(max_iter, Integral) and int(max_iter) >= 0):
        raise ValueError(f"max_iter must be a whole number, 0 or more, not {max_iter!r}.")
    if time_limit is not None and not (isinstance(time_limit, Real) and float(time_limit) > 0):
        raise ValueError(f"time_limit must be a positive number of seconds: {time_limit!r}.")


class Run:
    """What the caller asked for, and a place to report progress.

    `max_iter` and `time_limit` are None where the caller set none. `options` are the solver's
    own, and win over ours.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        tol: float,
        max_iter: int | None,
        time_limit: float | None,
        hessian: str,
        options: Mapping[str, Any] | None,
        verbose: bool,
    ) -> None:
        _check_limits(tol, max_iter, time_limit)
        if hessian not in ("exact", "limited-memory"):
            raise ValueError(f"hessian must be 'exact' or 'limited-memory', not {hessian!r}.")
        if not isinstance(options, Mapping | None):
            raise TypeError(f"options must be a dict of the solver's own options: {options!r}.")
        self.tol = float(tol)
        self.max_iter = None if max_iter is None else min(int(max_iter), 2**31 - 1)
        self.time_limit = None if time_limit in (None, math.inf) else float(time_limit or 0)
        self.hessian, self.verbose = hessian, verbose
        self.options: dict[str, Any] = {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in (options or {}).items()
        }
        self.steps: list[Step] = []
        self.stopped: Status | None = None
        self.build_time = 0.0
        self._problem = problem
        self._began = time.perf_counter()

    @property
    def elapsed(self) -> float:
        """Seconds spent solving, without those spent building."""
        return time.perf_counter() - self._began - self.build_time

    def iteration_limit(self, default: int = 3000) -> int:
        """`max_iter`, or a default that suits the solver."""
        return default if self.max_iter is None else self.max_iter

    def should_stop(self) -> bool:
        """Whether time is up, or the user pressed Ctrl-C."""
        if self.time_limit is not None and self.elapsed > self.time_limit:
            self.stopped = Status.TIME_LIMIT
        return pressed() or self.stopped is not None or callback_failed()

    def record(self, x: Array) -> bool:
        """Add an iterate to the history, and return whether the solver should stop."""
        x = np.array(x[: self._problem.n], dtype=float)
        room = (len(self.steps) + 1) * x.size <= HISTORY_NUMBERS
        self.steps.append((self.elapsed, x if room else measure(self._problem, x)))
        return self.should_stop()

    @contextmanager
    def building(self) -> Iterator[None]:
        """Count what happens inside as build time."""
        began = time.perf_counter()
        yield
        self.build_time += time.perf_counter() - began


Solver = Callable[[Problem, Run], Result]
