"""The settings of one solve, and the record that is kept while it runs."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from wellposed._interrupt import deadline, pressed
from wellposed._types import Floats
from wellposed.expressions.bridge import callback_failed
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import Reduction
from wellposed.nlp.status import Status
from wellposed.solvers.lock import make_way
from wellposed.solvers.outer_step import OuterStep

# Past this many numbers, the history keeps each iterate's objective and violation but not its x.
HISTORY_NUMBERS = 20_000_000

Options = dict[str, Any]


class Step(NamedTuple):
    """An iterate: its point or, once the history is full, only what `measure` gives."""

    seconds: float
    x: Floats | tuple[float, float]
    outer: OuterStep | None = None

    def restored(self, reduction: Reduction) -> "Step":
        """For the source of the problem that the solver worked on."""
        x = reduction.point(self.x) if isinstance(self.x, np.ndarray) else self.x
        return Step(self.seconds, x, self.outer and self.outer.restored(reduction))


def measure(problem: Problem, x: Floats) -> tuple[float, float]:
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
    """What the caller asked of the solve of a `problem`, and a place to report progress.

    `max_iter` and `time_limit` are None where the caller set none. `options` are the solver's
    own, and win over ours. One Run serves all the attempts of a solve, within the same limits.
    `tol`, `hessian` and `verbose` are as in `Model.solve`.

    Attributes:
        stopped: Set once the time is up or the callback has asked to stop.
        iterations: Those of all finished attempts.
        watch: Called with each iterate, its number and the seconds so far; True stops the run.
        cold_start: The declared start, where the run begins from an earlier solution instead.
        solved_by: The solver that has found the start, if that is an answer already.
        rescaled: Whether we have chosen the solver's units.
        reduction: How the solver's problem stands for the model's, or None if it is that one.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        tol: float = 1e-8,
        max_iter: int | None = None,
        time_limit: float | None = None,
        hessian: str = "exact",
        options: Mapping[str, Any] | None = None,
        verbose: bool = False,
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
        self.options: Options = {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in (options or {}).items()
        }
        self.steps: list[Step] = []
        self.stopped: Status | None = None
        self.iterations = 0
        self.build_time = 0.0
        self.watch: Callable[[Floats, int, float], Any] | None = None
        self.cold_start: Floats | None = None
        self.solved_by = ""
        self.rescaled = False
        self.reduction: Reduction | None = None
        self._problem = problem
        self._began = time.perf_counter()
        self._end = self._share_end = self._began + (self.time_limit or math.inf)
        self._last_iteration = math.inf if self.max_iter is None else self.max_iter
        self._shown = self._owed = 0
        self._recorded = 0  # the length of the history when the solver at work began
        self._latest: Floats | None = None  # its last finite iterate, in its own terms
        self._halt: tuple[Status, str] | None = None  # why the solver at work was told to stop
        self._error: BaseException | None = None

    @property
    def elapsed(self) -> float:
        """Seconds spent solving, without those spent building."""
        return time.perf_counter() - self._began - self.build_time

    def time_left(self) -> float:
        """Seconds until this attempt must end, or infinity. Building uses them up too."""
        return max(self._share_end - time.perf_counter(), 0.0)

    def total_time_left(self) -> float:
        """The same for the whole solve."""
        return max(self._end - time.perf_counter(), 0.0)

    def allow(self, seconds: float) -> None:
        """Move the time limit later by `seconds`, which may be negative."""
        self._end += seconds
        self._share_end += seconds

    def iteration_limit(self, default: int = 3000) -> int:
        """What is left of `max_iter`, or a `default` that suits the solver."""
        left = max(self._last_iteration - self.iterations, 0)
        return int(min(left, default) if self.max_iter is None else left)

    @property
    def own_limit(self) -> bool:
        """Whether `options` hold an iteration limit, which is then for the whole solve."""
        return any(
            ("iter" in key and "max" in key) or "iteration_limit" in key for key in self.options
        )

    @property
    def capped(self) -> bool:
        """Whether the solver has fewer iterations than it takes to tell why it does not end."""
        return self._last_iteration < math.inf or self.own_limit

    @property
    def spent(self) -> bool:
        """Whether another attempt is out of the question."""
        return self.should_stop() or self.iterations >= self._last_iteration

    def should_stop(self) -> bool:
        """Whether time is up, the callback asked to stop, or the user pressed Ctrl-C."""
        make_way()
        now = time.perf_counter()
        if self.stopped is None and now > self._end:
            self.stopped = Status.TIME_LIMIT
        if now > self._share_end and len(self.steps) - self._recorded < self._owed:
            self._share_end = self._end
        if self.stopped is Status.ITERATION_LIMIT:
            self._halt = self.stopped, "Stopped by the callback"
        elif now > self._share_end:
            self._halt = Status.TIME_LIMIT, "Stopped at the time limit"
        else:
            return pressed() or callback_failed() or self._error is not None
        return True

    def record(self, x: Floats, outer: OuterStep | None = None) -> bool:
        """Add `x`, with any `outer` step's details, to the history. Return whether to stop."""
        step = Step(self.elapsed, x := np.array(x, dtype=float), outer)
        self._latest = x if np.isfinite(x).all() else self._latest
        if self.reduction is not None:
            step, x = step.restored(self.reduction), self.reduction.point(x)
        room = (len(self.steps) + 1) * x.size <= HISTORY_NUMBERS
        self.steps.append(step if room else step._replace(x=measure(self._problem, x)))
        self.show(x)
        return self.should_stop()

    def show(self, x: Floats) -> None:
        """Pass `x` to the callback. An exception is kept, since solvers would lose it."""
        if self.watch is None or self._error is not None or self.stopped is Status.ITERATION_LIMIT:
            return
        try:
            with deadline(math.inf):
                answer = self.watch(x.copy(), self._shown, self.elapsed)
                # A lambda that plots or writes returns something, and does not mean to stop.
                if isinstance(answer, bool | np.bool_) and answer:
                    self.stopped = Status.ITERATION_LIMIT
        except BaseException as error:
            self._error = error
        self._shown += 1

    def begin(self) -> None:
        """Note that a solver is about to run."""
        self.halted()
        self._recorded, self._latest = len(self.steps), None

    def finish(self, result: Result, halt: tuple[Status, str] | None) -> Result:
        """Fill in a `result`: its iterations, and why it stopped if `halt` tells."""
        recorded = len(self.steps) - self._recorded
        if result.iterations is None:
            result = replace(result, iterations=max(recorded - 1, 0))
        self.iterations += result.iterations or 0
        if not recorded and self.watch and np.size(result.x) == self._problem.n:
            self.show(np.array(result.x, dtype=float).ravel())
            self.halted()
        return result if halt is None else replace(result, status=halt[0], message=halt[1])

    def last_point(self, start: Floats) -> Floats:
        """The latest finite iterate of the solver at work, in its own terms, or else `start`."""
        return start if self._latest is None else self._latest

    def halted(self) -> tuple[Status, str] | None:
        """Why the solver was told to stop since this was last asked. Raises what `watch` raised."""
        halt, error, self._halt, self._error = self._halt, self._error, None, None
        if error is not None:
            raise error
        return halt

    @contextmanager
    def attempt(
        self,
        *,
        tol: float | None = None,
        options: Mapping[str, Any] | None = None,
        hessian: str | None = None,
        seconds: float = math.inf,
        iterations: float = math.inf,
        owed: int = 0,
    ) -> Iterator[None]:
        """Another `tol`, `options` or `hessian` for the solvers that are called inside.

        They get at most `seconds` and `iterations` of what is left. One that has had fewer than
        the `owed` iterations by the end of those seconds gets all the time.
        """
        outer = self.tol, self.options, self.hessian, self._last_iteration, self._owed
        self._owed = owed
        end, share_end = self._end, self._share_end
        self.tol, self.hessian = tol or self.tol, hessian or self.hessian
        self.options = {**(options or {}), **self.options}
        self._last_iteration = min(self._last_iteration, self.iterations + iterations)
        self._share_end = min(share_end, time.perf_counter() + seconds)
        try:
            yield
        finally:
            self.tol, self.options, self.hessian, self._last_iteration, self._owed = outer
            self._share_end = share_end + (self._end - end if end < math.inf else 0.0)

    @contextmanager
    def building(self) -> Iterator[None]:
        """Count what happens inside as build time."""
        began, before = time.perf_counter(), self.build_time
        try:
            yield
        finally:
            self.build_time = before + time.perf_counter() - began


SolveFunction = Callable[[Problem, Run], Result]
