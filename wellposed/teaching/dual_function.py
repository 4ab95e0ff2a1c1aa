"""The dual function of one constraint: the best Lagrangian at each value of its multiplier."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from wellposed._types import Floats
from wellposed.analysis.audit import audit
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.point import Point
from wellposed.nlp.problem import UnsupportedModelError
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, TOLERANCE
from wellposed.solvers import registry
from wellposed.teaching.active_sets import scattered

_STARTS = 5  # of a search that cannot be shown to be global
_ITERATIONS = 200  # of one local solve
_SECONDS = 1.0  # for a global solver, which is not asked again once they were not enough
_CUTS = 12  # further multipliers, at which the lines found so far put the best bound


class Best(NamedTuple):
    """The best solution found, if any, and whether it is known to be the global optimum."""

    solution: Solution | None
    certain: bool


class GlobalSearch:
    """Solves one model as globally as it can: by convexity, by SCIP, or from several starts."""

    def __init__(self, model: Model) -> None:
        self._model, self._exhaustive = model, "scip" in registry.available_solvers()
        self.solver = ""  # the solver whose bound was relied on, if any

    def _certain(self, solution: Solution) -> bool:
        if solution.status is not Status.CONVERGED:
            return solution.status is Status.UNBOUNDED
        if audit(solution).scope != "global":
            return False
        self.solver = self.solver if solution.bound is None else solution.solver
        return True

    def best(self, parameters: dict[str, Any], first: Solution | None = None) -> Best:
        """The best solution at these parameters. `first` is one that is already at hand."""
        model, declared = self._model, self._model.declaration
        problem = declared.posed(parameters)
        whole = problem.discrete.any()
        limit: dict[str, Any] = {"time_limit": _SECONDS} if whole else {"max_iter": _ITERATIONS}
        found = [first or model.solve(parameters=parameters, **limit)]
        if self._certain(found[0]):
            return Best(found[0], True)
        if self._exhaustive and not whole:
            try:
                found.append(model.solve("scip", time_limit=_SECONDS, parameters=parameters))
                if found[-1].status is Status.CONVERGED and self._certain(found[-1]):
                    return Best(found[-1], True)
                self._exhaustive = found[-1].status is not Status.TIME_LIMIT
            except UnsupportedModelError:
                self._exhaustive = False
        for x in [] if whole else scattered(problem, _STARTS)[1:]:
            found.append(
                model.solve(start=declared.columns.split(x), parameters=parameters, **limit)
            )
            if found[-1].status is Status.UNBOUNDED:
                return Best(found[-1], True)
        # Any feasible point bounds the minimum from above, whether or not it is stationary.
        feasible = [
            s for s in found if s.residuals.primal <= TOLERANCE and np.isfinite(s.objective)
        ]
        return Best(min(feasible, key=lambda s: s.outcome.objective, default=None), False)


class Row(NamedTuple):
    """One side of a row. The standard form's Lagrangian holds λ · side · (g - limit)."""

    position: int
    side: float
    limit: float
    equality: bool
    multiplier: float

    @classmethod
    def of(cls, solution: Solution, index: int) -> Row:
        at = Point(solution.problem, solution.outcome.x)
        side = np.where(at.equal, 1.0, at.room()[0])
        if not np.isfinite(limit := at.target(side)[index]):
            raise ValueError(f"{solution.declaration.rows.label(index)!r} has no bound to price.")
        y = float(side[index] * solution.outcome.y[index])
        return cls(index, side[index], limit, at.equal[index], y if at.equal[index] else max(y, 0))


class DualFunction:
    """q(λ) = min f + λ c over all the other constraints, in the standard form's sense.

    Each point that satisfies those gives a line f + λ c, which lies on or above q. The estimate is
    the least of these lines, and equals q wherever the inner minimum was global.
    """

    def __init__(self, solution: Solution, index: int) -> None:
        self._parameters, primal = solution.parameters, GlobalSearch(solution.model)
        best, self.primal_is_global = primal.best(self._parameters, solution)
        if best is not None and best.status is Status.UNBOUNDED:
            raise ValueError("There is no optimum to draw: from another start it is unbounded.")
        self.primal = best if best is not None and best.status is Status.CONVERGED else solution
        self.row = Row.of(self.primal, index)
        self._name = "multiplier"
        while solution.model.kind_of(self._name) or self._name in solution.model.terms:
            self._name += "'"
        self._search = GlobalSearch(self._lagrangian(solution.model))
        self._search.solver = primal.solver
        self._lines = [self._line(self.primal.outcome.x)]
        self._inner: dict[float, Best] = {}

    def _lagrangian(self, model: Model) -> Model:
        inner, declared, row = model.copy(), model.declaration, self.row
        name = declared.rows.owner(row.position)
        part, entry = declared.constraints[name], row.position - declared.rows.slices[name].start
        lower, upper = part.lower.copy(), part.upper.copy()
        lower[entry] = -np.inf if row.equality or row.side < 0 else lower[entry]
        upper[entry] = np.inf if row.side > 0 else upper[entry]
        inner.edit().constraints[name] = replace(part, lower=lower, upper=upper, sides=None)
        if np.isinf([lower, upper]).all():
            del inner.edit().constraints[name]
        excess = declared.sign * row.side * (ca.vec(part.body)[entry] - row.limit)
        terms = {**model.terms, self._name: inner.parameter(self._name) * excess}
        (inner.minimize if declared.sign > 0 else inner.maximize)(terms)
        return inner

    def _line(self, x: Floats) -> tuple[float, float]:
        problem, row = self.primal.problem, self.row
        return problem.objective(x), row.side * (problem.constraints(x)[row.position] - row.limit)

    def evaluate(self, multipliers: Iterable[float]) -> None:
        """Solve the inner problem at each multiplier."""
        for value in (float(v) for v in multipliers if v not in self._inner):
            found = self._inner[value] = self._search.best(self._parameters | {self._name: value})
            if found.solution is not None and found.solution.status is not Status.UNBOUNDED:
                self._lines.append(self._line(found.solution.outcome.x))

    def curve(self) -> tuple[Floats, Floats]:
        """The multipliers so far and q there: -inf if unbounded, NaN if the solves failed."""
        multipliers = np.array(sorted(self._inner))
        heights, slopes = np.array(self._lines).T
        values = (heights + multipliers[:, None] * slopes).min(axis=1)
        for k, multiplier in enumerate(multipliers):
            solution = self._inner[multiplier].solution
            if solution is None or solution.status is Status.UNBOUNDED:
                values[k] = np.nan if solution is None else -np.inf
        return multipliers, values

    @property
    def is_global(self) -> bool:
        """Whether every inner minimum that is drawn is known to be global."""
        return all(best.certain for best in self._inner.values() if best.solution is not None)

    @property
    def solver(self) -> str:
        """The global solver whose word was taken, if any."""
        return self._search.solver

    @property
    def noise(self) -> float:
        """The largest difference between two bounds that the solves' tolerance explains."""
        values = self.curve()[1]
        heights = np.append(values[np.isfinite(values)], self.primal.outcome.objective)
        at = Point(self.primal.problem, self.primal.outcome.x)
        return float(CLEAR * TOLERANCE * np.fmax(np.ptp(heights), np.abs(at.gradient) @ at.size))

    def climb(self, *, beyond: bool) -> bool:
        """Seek the best bound by cutting planes, `beyond` the multipliers so far if need be.

        Return whether it was found.
        """
        for _ in range(_CUTS):
            multipliers, values = self.curve()
            if not np.isfinite(values).any():
                return False
            k, span = int(np.nanargmax(values)), np.ptp(multipliers)
            if values[k] >= self.primal.outcome.objective - self.noise:
                return True
            # q is concave, so its peak lies between the neighbours of its best value.
            least = -np.inf if self.row.equality else 0
            padded = np.concatenate(
                [[max(multipliers[0] - span, least)], multipliers, [multipliers[-1] + span]]
            )
            peak, promise = self._peak(padded[k], padded[k + 2])
            if promise <= values[k] + self.noise:
                return True
            if not (beyond or multipliers[0] <= peak <= multipliers[-1]):
                return False
            self.evaluate([(peak + multipliers[k]) / 2 if peak in self._inner else peak])
        return False

    def _peak(self, low: float, high: float) -> tuple[float, float]:
        """Where the least of the lines is highest in an interval, and its value there."""
        heights, slopes = np.array(self._lines).T
        with np.errstate(all="ignore"):
            meetings = ((heights[:, None] - heights) / (slopes - slopes[:, None])).ravel()
        places = np.append(meetings[(low < meetings) & (meetings < high)], [low, high])
        values = (heights + places[:, None] * slopes).min(axis=1)
        return float(places[values.argmax()]), float(values.max())
