"""A user's objective seen on the unit cube, with its evaluations counted against a budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wellposed._parallel import run_all
from wellposed._types import Floats
from wellposed.landscapes.space import Box

Item = TypeVar("Item")
T = TypeVar("T")

TASKS = 16  # work is always split this many ways, so that n_jobs cannot change the result


class OutOfBudgetError(Exception):
    """The next evaluation would pass the limit."""


@dataclass
class Probe:
    """Evaluates an objective at rows of the unit cube. A failure counts as infinitely high."""

    objective: Callable[[Floats], ArrayLike]
    box: Box
    vectorized: bool = False
    limit: float = np.inf
    n_jobs: int | None = None
    advance: Callable[[int], object] | None = None
    step: float = 1e-5  # for central differences; wide enough for single precision
    explain: Callable[[Floats], str | None] | None = None  # why a point has no value
    gradient: Callable[[Floats], ArrayLike] | None = None  # vectorized as the objective is
    used: int = 0
    failures: int = 0
    first_failure: str | None = None

    @property
    def left(self) -> float:
        """The evaluations that the limit still allows."""
        return self.limit - self.used

    @property
    def gradient_cost(self) -> int:
        """The evaluations that f and its gradient take at a point. A gradient's call is one."""
        return 2 * len(self.box.width) + 1 if self.gradient is None else 2

    def __call__(self, U: Floats) -> Floats:
        """Return the objective at each row of the unit cube."""
        return self.in_box(self.box.from_unit(U))

    def at(self, u: Floats) -> float:
        """Return the objective at one point."""
        return float(self(u[None])[0])

    def in_box(self, X: Floats) -> Floats:
        """Return the objective at each row of X, which is in the user's units."""
        if len(X) > self.left:
            raise OutOfBudgetError
        with np.errstate(all="ignore"):
            f = self._values(X) if self.vectorized else np.array([self._value(x) for x in X])
        failed = ~np.isfinite(f)
        if failed.any():
            self._note(f"it returned {f[failed][0]}", X[failed][0])
            f[failed] = np.inf
        self._count(len(X), int(failed.sum()))
        return f

    def slopes(self, U: Floats, gradient: Callable[[Floats], ArrayLike]) -> Floats:
        """Return the user's gradient at points where f is defined, and 0 where it is not finite."""
        if len(U) > self.left:
            raise OutOfBudgetError
        X = self.box.from_unit(U)
        with np.errstate(all="ignore"):
            G = np.array(gradient(X) if self.vectorized else [gradient(x) for x in X], dtype=float)
        if G.shape != X.shape and G.shape != X.shape[:1] * (X.shape[1] == 1):
            raise ValueError(
                f"gradient must return {X.shape[1]} numbers for each point, but for {len(X)} "
                f"point(s) it returned the shape {G.shape}"
            )
        self._count(len(U), 0)
        G = G.reshape(X.shape)[:, self.box.free] * self.box.width
        return np.where(np.isfinite(G), G, 0)

    def in_bulk(self, U: Floats) -> Floats:
        """Like a call, but on the workers if some were asked for and the rows are many."""
        return self.in_parallel(U) if self.n_jobs and len(U) >= 4 * TASKS else self(U)

    def in_parallel(self, U: Floats) -> Floats:
        """Like a call, but with the rows shared among the workers."""
        if len(U) > self.left:
            raise OutOfBudgetError
        shares = np.array_split(U, min(TASKS, len(U)))
        return np.concatenate(self.map(Probe.__call__, shares, limit=len(U)))

    def map(self, task: Callable[[Probe, Item], T], items: Iterable[Item], limit: float) -> list[T]:
        """Run `task(probe, item)` on the workers, each within its own `limit` of evaluations."""
        fresh = replace(self, limit=limit, n_jobs=None, advance=None)
        fresh.used, fresh.failures, fresh.first_failure = 0, 0, None
        results = []
        for result, used, failures, first in run_all(
            partial(_run, task, fresh), list(items), n_jobs=self.n_jobs
        ):
            results.append(result)
            self.first_failure = self.first_failure or first
            self._count(used, failures)
        return results

    def _count(self, used: int, failures: int) -> None:
        self.used += used
        self.failures += failures
        if self.advance is not None:
            self.advance(used)

    def _note(self, cause: str, x: Floats) -> None:
        if self.first_failure is None:
            cause = (self.explain(x) if self.explain else None) or cause
            self.first_failure = f"at {np.array2string(x, precision=4, threshold=8)}, {cause}"

    def _value(self, x: Floats) -> float:
        try:
            value = np.asarray(self.objective(x[None].copy() if self.vectorized else x.copy()))
            if value.size == 1:
                return float(value.item())
            self._note(f"it returned {value.size} values instead of one", x)
        except Exception as error:  # any part of the user's box may be undefined
            self._note(f"it raised {type(error).__name__}: {error}", x)
        return np.nan

    def _values(self, X: Floats) -> Floats:
        try:
            return np.array(self.objective(X.copy()), dtype=float).reshape(len(X))
        except Exception:  # find out which rows are to blame
            return np.array([self._value(x) for x in X])


def _run(
    task: Callable[[Probe, Item], T], fresh: Probe, item: Item
) -> tuple[T, int, int, str | None]:
    probe = replace(fresh)
    return task(probe, item), probe.used, probe.failures, probe.first_failure
