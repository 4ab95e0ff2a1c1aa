"""The trade-off between two terms of an objective, by the ε-constraint method."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from wellposed._interrupt import interruptible
from wellposed._types import Floats
from wellposed.analysis.multistart import multistart
from wellposed.analysis.sweep import MAX_POINTS, ParameterSweep, sweep
from wellposed.frontend.display import count
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.modeling.arrays import Array
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, TOLERANCE

_STARTS = 20  # of the search for each end of a front that is not convex
_SAME = CLEAR * TOLERANCE  # of a term's range, within which two of its values are one
_GIVEN_UP = TOLERANCE / 100  # of its range, so that a curved limit on a term leaves an interior


class Front(ParameterSweep):
    """The points at which neither of two terms can improve unless the other gets worse.

    Attributes:
        table: A DataFrame with a row for each point, from the best of the first term to the best of
            the second: the two terms, `status` and `verdict`. A solve that failed has NaN.
        solutions: Each row's Solution, of one term with the other as the constraint 'NAME.limit'.
        varied: The names of the two terms.
    """


def _is_global(solution: Solution) -> bool:
    claim = solution.outcome.claim
    return bool((claim and claim.closed) or solution.examined().found.convex)


class _TradeOff:
    """Solves for one term with a limit on the other. All values are signed to be minimized."""

    def __init__(self, model: Model, names: list[str], settings: dict[str, Any]) -> None:
        self.model, self.names, self.sign = model, names, model.declaration.sign
        self.fixed = model.declaration.by_name(settings.pop("parameters", None) or {})
        self.settings = settings
        self.limited = [self._limited(k) for k in (0, 1)]

    def alone(self, k: int) -> Model:
        model, name = self.model.copy(), self.names[k]
        (model.minimize if self.sign > 0 else model.maximize)({name: model.terms[name]})
        return model

    def best(self, k: int) -> Solution:
        """The optimum of one term. Unless the first is known to be global, several are compared."""
        model = self.alone(k)
        first = model.solve(parameters=self.fixed, **self.settings)
        if first.status is not Status.CONVERGED or _is_global(first) or model.declaration.dynamics:
            return first
        settings = {key: value for key, value in self.settings.items() if key != "start"}
        others = multistart(model, _STARTS, parameters=self.fixed, progress=False, **settings)
        return min([first, *others], key=lambda solution: solution.outcome.objective)

    def _limited(self, k: int) -> Model:
        model, other = self.alone(k), self.names[1 - k]
        term, level = Array(self.model.terms[other]), model.data(f"{other}.level")
        model.constraint(f"{other}.limit", term <= level if self.sign > 0 else term >= level)
        return model

    def of(self, solution: Solution | None) -> Floats:
        if solution is None or solution.status is not Status.CONVERGED:
            return np.full(2, np.inf)
        return self.sign * np.array([solution.value(self.model.terms[name]) for name in self.names])

    def along(self, k: int, levels: Floats, start: Solution, **running: Any) -> ParameterSweep:
        values = {f"{self.names[1 - k]}.level": self.sign * levels}
        settings: dict[str, Any] = self.settings | {
            "start": start,
            "parameters": self.fixed,
            "progress": False,
        }
        return sweep(self.limited[k], values, **(settings | running))

    def undominated(self, k: int, solution: Solution, span: Floats) -> Solution:
        """Among the points that are as good in term k, one that is best in the other."""
        values, problem = self.of(solution), solution.problem
        if np.isinf(values[k]) or (
            solution.examined().found.isolated and not problem.discrete.any()
        ):
            return solution
        declared = self.limited[1 - k].declaration
        linear = not declared.dynamics and all(declared.functions.is_quadratic[1])
        level = values[[k]] + (0 if linear else _GIVEN_UP * span[k])
        (other,) = self.along(1 - k, level, solution).solutions
        # Beside a smooth optimum, a little of one term buys about its square root of the other.
        gain = (_SAME if linear else CLEAR * np.sqrt(_GIVEN_UP)) * span[1 - k]
        return other if other and self.of(other)[1 - k] < values[1 - k] - gain else solution


def _kept(values: Floats, span: Floats) -> list[int]:
    """The points that failed, and those that no other matches or beats in both terms."""
    kept: list[int] = []
    for k in np.flatnonzero(np.isfinite(values[:, 0])).tolist():
        gaps = (values[k] - values[kept]) / span
        if not (gaps >= -_SAME).all(axis=1).any():
            kept = [j for j, gap in zip(kept, gaps, strict=True) if not (gap <= 0).all()] + [k]
    return sorted([*kept, *np.flatnonzero(np.isinf(values[:, 0]))])


@interruptible()
def pareto(
    model: Model,
    first: str,
    second: str,
    *,
    points: int = 20,
    n_jobs: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Front:
    """Trace the Pareto front of two terms of the objective, concave parts included.

    The first is optimized with the second held to each of evenly spaced levels, between their two
    separate optima. Any other term is left out. Points that repeat or are beaten are dropped.

    Args:
        model: A model whose objective is a dict of terms.
        first, second: The names of two of those.
        points: The number of levels, both ends included.
        n_jobs, progress: As for `sweep`.
        settings: `solver`, `parameters` and the other arguments of `Model.solve`. The front of a
            model that is not convex is made of local optima, unless the solver is a global one.

    >>> m = wp.Model()
    >>> x = m.continuous("x", lower=0, upper=1)
    >>> m.minimize({"cost": x, "waste": 2 - 2 * x})
    >>> wp.pareto(m, "cost", "waste", points=3, progress=False).table["waste"].round().tolist()
    [2.0, 1.0, 0.0]
    """
    if not isinstance(model, Model):
        raise TypeError(f"pareto takes a Model, not a {type(model).__name__}.")
    if first == second or not {first, second} <= model.terms.keys():
        raise ValueError(
            f"Name two terms of the objective, which has {', '.join(map(repr, model.terms))}. "
            'Declare them as in m.minimize({"cost": cost, "risk": risk}).'
        )
    if not (isinstance(points, Integral) and 2 <= points <= MAX_POINTS):
        raise ValueError(f"points must be a whole number from 2 to {MAX_POINTS:,}, not {points!r}.")
    terms = _TradeOff(model, names := [first, second], settings)
    ends = [terms.best(k) for k in (0, 1)]
    for name, end in zip(names, ends, strict=True):
        if end.status is not Status.CONVERGED:
            raise ValueError(
                f"The front has no end at the best {name!r}: that solve ended as {end.status}."
            )
    span = np.abs(terms.of(ends[0]) - terms.of(ends[1]))
    ends = [terms.undominated(k, end, span) for k, end in enumerate(ends)]
    corners = np.array([terms.of(end) for end in ends])
    span = np.maximum(np.ptp(corners, axis=0), TOLERANCE * np.abs(corners).max(axis=0))
    span[span == 0] = 1
    found: list[Solution | None] = []
    if len(levels := np.linspace(*corners[:, 1], points)[1:-1]) and len(_kept(corners, span)) > 1:
        running = {"n_jobs": n_jobs, "progress": progress}
        found = terms.along(0, levels, ends[0], **running).solutions
        if not all(s and _is_global(s) for s in found):
            # From the other end, the solves may follow better local optima.
            back = terms.along(0, levels[::-1], ends[1], **running).solutions[::-1]
            found = [
                min(pair, key=lambda s: terms.of(s)[0]) for pair in zip(found, back, strict=True)
            ]
        found = [s and terms.undominated(0, s, span) for s in found]
    found = [ends[0], *found, ends[1]]
    values = np.array([terms.of(solution) for solution in found])
    kept = _kept(values, span)
    solutions = [found[k] for k in kept]
    varied = [f"{name} (term)" if name in ("status", "verdict") else name for name in names]
    table = pd.DataFrame(
        np.where(np.isinf(values), np.nan, terms.sign * values)[kept] + 0.0, columns=varied
    )
    table["status"] = [(s.status if s else Status.FAILED).name for s in solutions]
    table["verdict"] = [s and s.verdict.name for s in solutions]
    title = f"Pareto front of {model.name!r}: {count(len(kept), 'point')}"
    return Front(title, table, solutions, {}, varied)
