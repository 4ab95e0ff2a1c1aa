"""A solver's word that no feasible point is better than some bound."""

import math
from dataclasses import dataclass, replace

from wellposed.nlp.tolerances import CLEAR, CLOSED, ROUNDING


def margin(objective: float, constant: float, resolution: float = 0.0) -> float:
    """How far two values of an objective with this constant term may differ and be equally good."""
    size = min(abs(objective), abs(objective - constant))
    return max(CLOSED * size, resolution, CLEAR * ROUNDING * abs(objective))


@dataclass(frozen=True)
class DualBound:
    """In the standard form, which minimizes. We cannot confirm a bound, but we may refute one.

    Attributes:
        bound: Infinite if the solver found the model infeasible, and -inf if it knows nothing yet.
        resolution: The difference in the objective that the solver cannot see.
        reached: The objective at the answer, or infinity if that is not feasible.
        refuted: Whether we know a feasible point below the bound.
        constant: The part of the objective that holds no variable, which no gap counts.
    """

    solver: str
    bound: float
    resolution: float
    reached: float
    refuted: bool = False
    constant: float = 0.0

    def at(self, objective: float) -> "DualBound":
        """The claim with the answer's objective worked out anew."""
        if self.reached == math.inf:
            return self
        return replace(self, reached=objective, bound=min(self.bound, objective))

    @property
    def gap(self) -> float:
        """The distance from the answer to the bound, over the larger of the two in size."""
        if not (math.isfinite(self.reached) and math.isfinite(self.bound)):
            return math.inf
        apart = self.reached - self.bound
        if apart <= max(self.resolution, CLEAR * ROUNDING * abs(self.reached)):
            return 0.0
        ends = self.reached, self.bound
        return apart / min(max(abs(end - zero) for end in ends) for zero in (0, self.constant))

    @property
    def closed(self) -> bool:
        """Whether the claim stands, and makes the answer a global optimum."""
        return not self.refuted and self.gap <= CLOSED
