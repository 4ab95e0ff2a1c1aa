"""What a point is."""

from enum import StrEnum


class Verdict(StrEnum):
    """The audit's judgement of a point, which owes nothing to what a solver claimed."""

    LOCAL_OPTIMUM = "LOCAL_OPTIMUM"
    NOT_OPTIMUM = "NOT_OPTIMUM"
    UNDECIDED = "UNDECIDED"
    NOT_STATIONARY = "NOT_STATIONARY"
    INFEASIBLE = "INFEASIBLE"

    def explain(self) -> str:
        """What this verdict means."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Verdict.LOCAL_OPTIMUM: "No feasible point nearby is better. Unless the scope is global, one "
    "far away may be.",
    Verdict.NOT_OPTIMUM: "The point is stationary, but we know a feasible one that is better.",
    Verdict.UNDECIDED: "None of our tests can tell whether this is an optimum.",
    Verdict.NOT_STATIONARY: "The point is feasible, but the first-order conditions do not hold.",
    Verdict.INFEASIBLE: "The point violates a constraint or a bound.",
}
