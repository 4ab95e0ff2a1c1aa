"""A solution's numbers for display, without the solver's noise."""

from functools import cached_property

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.declaration.parts import is_held
from wellposed.modeling.answer import Answer
from wellposed.modeling.examining import own_entries
from wellposed.nlp.point import Point
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, ROUNDING, WHOLE
from wellposed.verify import integers
from wellposed.verify.constraint_qualification import activity


class Rounded:
    """Noise is the distance to the exact KKT point that the audit found, if within the tolerance.

    So a value that is small but real stays, and so does every digit of a solve that failed.
    """

    @np.errstate(all="ignore")
    def __init__(self, solution: Answer) -> None:
        self._solution, outcome = solution, solution.outcome
        problem, tolerance = solution.problem, outcome.tolerance
        declared, found = solution.examined()
        own, at = own_entries(declared), Point(problem, outcome.x)
        exact, active, weak = activity(found, tolerance)
        self.x, self.active, self._y = outcome.x, active[own], np.append(outcome.y, outcome.z)
        self._violated = integers.violated(problem, outcome.x, tolerance)
        if solution.status is Status.CONVERGED:
            self._violated = np.zeros_like(self._violated)
            target = exact.values[own][problem.m :]
            noise = CLEAR * np.abs(self.x - target) + ROUNDING * at.size
            zero = (np.abs(target) <= noise) & (np.abs(self.x) <= tolerance * at.size)
            near = np.abs(self.x - target) <= tolerance * at.size
            self.x = np.where(zero, 0, np.where(near, target, self.x)) + 0.0
            idle = weak[own].copy()
            if found.exact and found.local is not None:
                idle |= (np.abs(found.local.y) <= found.local.noise)[own] & at.equal
            self._y = np.where(~self.active | (idle & ~np.isnan(self._y)), 0, self._y)
        self._at = Point(problem, self.x, at)
        allowed = tolerance * max(1, problem.magnitude(at.objective))
        if not abs(self._at.objective - at.objective) <= allowed or np.isnan(self._at.values).any():
            self.x, self._at = outcome.x, at  # That was more than noise, or left a domain.
        objective, moved = self._at.objective, abs(self._at.objective - at.objective)
        lost = ROUNDING * (np.abs(at.gradient) @ np.abs(self.x))
        is_zero = solution.status is Status.CONVERGED and abs(objective) <= max(lost, moved / CLEAR)
        self.objective = 0.0 if is_zero else declared.sign * objective + 0.0

    def terms(self) -> dict[str, float]:
        declared = self._solution.declaration
        values = declared.evaluate(list(declared.terms.values()), self.x, self._at.problem.p)
        return {name: v.item() + 0.0 for name, v in zip(declared.terms, values, strict=True)}

    def duals(self, name: str) -> Floats:
        """Column by column, with the signs of `Solution.dual`."""
        part, where = self._solution.declaration.dual_of(name)
        return np.where(is_held(part), self._y[where], np.abs(self._y[where])) + 0.0

    @cached_property
    def _switched_off(self) -> Mask:
        """The rows whose condition, `when=`, does not hold."""
        declared = self._solution.declaration
        off = np.zeros(declared.rows.size, bool)
        for condition in declared.conditions.values():
            (switch,) = declared.evaluate([condition.switch], self.x, self._at.problem.p)
            for name in condition.rows.values():
                off[declared.rows.slices[name]] = np.abs(switch.ravel(order="F")) <= WHOLE
        return off

    @np.errstate(all="ignore")
    def state(self, row: int) -> str:
        at = self._at
        slack = np.minimum(at.values[row] - at.lower[row], at.upper[row] - at.values[row])
        if self._violated[row] or np.isnan(slack):
            return f"violated by {-slack:.3g}"
        if self._switched_off[row]:  # Its slack is that of the big M.
            return "off"
        return "holds" if at.equal[row] else "active" if self.active[row] else f"slack {slack:.6g}"
