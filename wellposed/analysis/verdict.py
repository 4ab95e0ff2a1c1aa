"""What a point is."""

from enum import Enum


class Verdict(Enum):
    """The audit's judgement of a point, which owes nothing to what a solver claimed."""

    LOCAL_OPTIMUM = "local optimum"
    NOT_OPTIMUM = "not an optimum"
    UNDECIDED = "undecided"
    NOT_STATIONARY = "not stationary"
    INFEASIBLE = "infeasible"

    def __str__(self) -> str:
        return self.name

    def explain(self) -> str:
        """What this verdict means."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Verdict.LOCAL_OPTIMUM: "No feasible point nearby is better. One far away may be.",
    Verdict.NOT_OPTIMUM: "The point is stationary, but curvature gives a way to improve.",
    Verdict.UNDECIDED: "First and second derivatives cannot tell whether this is an optimum.",
    Verdict.NOT_STATIONARY: "The point is feasible, but the first-order conditions do not hold.",
    Verdict.INFEASIBLE: "The point violates a constraint or a bound.",
}
