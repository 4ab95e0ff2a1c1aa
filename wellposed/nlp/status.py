"""How a solve ended."""

from enum import StrEnum


class Status(StrEnum):
    """How a solve ended, in the same words for every solver.

    `CONVERGED` means that the first-order conditions hold by our own check. Whether the point is
    an optimum is for `audit` to say. Integers count as fixed, and their search must have ended. A
    feasible point that meets a global solver's bound has converged too, even at a kink.
    """

    CONVERGED = "CONVERGED"
    LOCALLY_INFEASIBLE = "LOCALLY_INFEASIBLE"
    UNBOUNDED = "UNBOUNDED"
    ITERATION_LIMIT = "ITERATION_LIMIT"
    TIME_LIMIT = "TIME_LIMIT"
    EVALUATION_ERROR = "EVALUATION_ERROR"
    FAILED = "FAILED"

    def explain(self) -> str:
        """What this status means, and what to try next."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Status.CONVERGED: "The KKT conditions hold. Saddles and maxima meet them too: "
    "solution.verdict tells which this is.",
    Status.LOCALLY_INFEASIBLE: "No feasible point was found near here. There may be one elsewhere: "
    "try another start, or ask wp.audit(solution) which constraints conflict.",
    Status.UNBOUNDED: "The objective improves without limit along feasible points. Look for a "
    "missing bound or constraint, or a wrong sign.",
    Status.ITERATION_LIMIT: "The solver ran out of iterations, or the callback stopped it. Raise "
    "max_iter, go on with start=solution, or rescale the model.",
    Status.TIME_LIMIT: "The solver ran out of time. Raise time_limit, or go on with "
    "start=solution.",
    Status.EVALUATION_ERROR: "A value or derivative was NaN or infinite. Try another start, or "
    "add bounds that keep every function inside its domain.",
    Status.FAILED: "The solver stopped where the KKT conditions do not hold. Try another "
    "start or solver, or ask wp.audit(solution) what is wrong there.",
}
