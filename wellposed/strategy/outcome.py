"""What a solve came to, and the attempts that it took."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from wellposed._display import Tabulated
from wellposed._types import Floats
from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Reduction
from wellposed.nlp.residuals import Residuals
from wellposed.nlp.status import Status
from wellposed.solvers.run import Step
from wellposed.verify.dual_bound import DualBound
from wellposed.verify.finding import Finding
from wellposed.verify.verdict import Verdict


@dataclass(frozen=True)
class Attempt:
    """One run of a solver.

    Attributes:
        solver: The solver that ran.
        reason: Why this attempt was made, and how it differed from the one before.
        status: How it ended.
        verdict: The audit's verdict, or None if none was asked for.
        iterations: The solver's count of its iterations.
        seconds: Its time, our checks included.
        kept: Whether its point is the solution.
        linear_solver: The one that Ipopt used, such as "qdldl" or "mumps"; else "".
    """

    solver: str
    reason: str
    status: Status
    verdict: Verdict | None
    iterations: int
    seconds: float
    kept: bool = False
    linear_solver: str = ""

    def __str__(self) -> str:
        return f"{self.solver}, {self.reason}: {self.verdict or self.status}"


class Attempts(Tabulated, tuple[Attempt, ...]):
    """The attempts of one solve, in order."""

    def _table(self) -> tuple[list[str], list[list[Any]]]:
        rows = [
            [
                "kept" * a.kept,
                f"{a.solver} ({a.linear_solver})" if a.linear_solver else a.solver,
                a.status,
                a.verdict or "",
                a.iterations,
                f"{a.seconds:.3f}",
                a.reason,
            ]
            for a in self
        ]
        return ["", "solver", "status", "verdict", "iterations", "seconds", "why"], rows


@dataclass(frozen=True, eq=False)
class Outcome:
    """A checked result, in the standard form's order and signs.

    `finding` is the audit that "auto" has paid for already, and `automatic` says that it ran.
    `claim` is the bound of a solver that searched the whole model. If the solver got a reformulated
    model, `inner` is the outcome in the terms of that one.
    """

    solver: str
    status: Status
    message: str
    x: Floats
    y: Floats
    z: Floats
    objective: float
    residuals: Residuals
    tolerance: float
    iterations: int
    evaluations: int | None
    steps: list[Step]
    build_time: float
    solve_time: float
    attempts: Attempts
    automatic: bool = False
    finding: Finding | None = None
    claim: DualBound | None = None
    inner: Outcome | None = None

    @property
    def inner_y(self) -> Floats | None:
        return None if self.inner is None else self.inner.y

    def restored(self, reduction: Reduction, source: Problem) -> Outcome:
        """The outcome of a reduction's problem, as one of its source."""
        x = reduction.point(self.x)
        objective = source.objective(x)
        return replace(
            self,
            x=x,
            y=reduction.row_duals(self.y),
            z=reduction.bound_duals(self.z),
            objective=objective,
            steps=[step.restored(reduction) for step in self.steps],
            finding=None,
            claim=self.claim and self.claim.at(objective),
            inner=replace(self, steps=[]),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"finding": None}  # It holds factorizations, which do not pickle.
