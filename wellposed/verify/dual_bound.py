"""A solver's word that no feasible point is better than some bound."""

import math
from dataclasses import dataclass, replace

from wellposed.nlp.tolerances import CLOSED


def margin(objective: float, resolution: float) -> float:
    """How far two values of the objective may differ and still be equally good."""
    return max(CLOSED * abs(objective), resolution)


@dataclass(frozen=True)
class DualBound:
    """In the standard form, which minimizes. We cannot confirm a bound, but we may refute one.

    Attributes:
        bound: Infinite if the solver found the model infeasible, and -inf if it knows nothing yet.
        resolution: The difference in the objective that the solver cannot see.
        reached: The objective at the answer, or infinity if that is not feasible.
        refuted: Whether we know a feasible point below the bound.
    """

    solver: str
    bound: float
    resolution: float
    reached: float
    refuted: bool = False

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
        return 0.0 if apart <= self.resolution else apart / max(abs(self.reached), abs(self.bound))

    @property
    def closed(self) -> bool:
        """Whether the claim stands, and makes the answer a global optimum."""
        return not self.refuted and self.gap <= CLOSED
