"""A plan for one run of a solver, and what came of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import IntEnum, auto

import numpy as np

from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import Units
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, ROUNDING
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Options
from wellposed.strategy.outcome import Attempt
from wellposed.verify.dual_bound import DualBound
from wellposed.verify.finding import Finding
from wellposed.verify.first_order import Judgement
from wellposed.verify.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Plan:
    """One way to solve. Settings that are None are those of the whole solve.

    Attributes:
        start: The problem, with the point and the multipliers to start from.
        units: Those in which the solver works, if not the model's own.
        options: The solver's, in addition to the user's.
        iterations, seconds: Its share of the limits.
        owed: With fewer iterations than this at the end of its seconds, it gets all the time.
        continues: It carries on from the attempt before, and so wins if they end equally well.
    """

    solver: Solver
    reason: str
    start: Problem
    units: Units | None = None
    options: Options = field(default_factory=dict)
    tol: float | None = None
    hessian: str | None = None
    iterations: float = math.inf
    seconds: float = math.inf
    owed: int = 0
    continues: bool = False


class Quality(IntEnum):
    """What is known of a point, from the best to the worst."""

    UNBOUNDED = auto()  # It settles that there is no optimum.
    OPTIMAL = auto()
    STATIONARY = auto()
    NEARLY_STATIONARY = auto()  # It passes, but the solver's own tolerance stopped it early.
    IMPROVABLE = auto()  # It passes, but the audit knows better points.
    FEASIBLE = auto()
    WORSE_THAN_START = auto()
    LOCALLY_INFEASIBLE = auto()
    INFEASIBLE = auto()


@dataclass(eq=False)
class Trial:
    """An attempt with its checked point.

    `result` is what the solver claimed. After branch and bound, `polish` lists the runs that took
    its point to the checked one, and `misled` says that tighter tolerances might help it.
    """

    plan: Plan
    result: Result
    judgement: Judgement
    finding: Finding | None = None
    bound: DualBound | None = None
    polish: tuple[Attempt, ...] = ()
    misled: bool = False
    has_duals: bool = True
    ceiling: float = math.inf  # the objective at a feasible start, if that must be beaten
    seconds: float = 0.0
    steps: int = 0  # the length of the history when it ended

    @property
    def status(self) -> Status:
        return self.judgement.status

    @property
    def at(self) -> Point:
        return self.judgement.at

    @property
    def quality(self) -> Quality:
        found, judged = self.finding, self.judgement
        if judged.status is Status.UNBOUNDED:
            return Quality.UNBOUNDED
        if judged.status is Status.LOCALLY_INFEASIBLE:
            return Quality.LOCALLY_INFEASIBLE
        at, converged = judged.at, judged.status is Status.CONVERGED
        feasible = judged.residuals.primal <= judged.balance.tolerance and np.isfinite(at.objective)
        if not (converged or feasible):
            return Quality.INFEASIBLE
        if at.objective > self.ceiling + CLEAR * ROUNDING * abs(self.ceiling):
            # Where it has converged, the terms that cancel may round to more than the objective.
            blur = CLEAR * ROUNDING * at.forces(judged.balance.y) @ np.abs(at.x) if converged else 0
            if at.objective > self.ceiling + blur:
                return Quality.WORSE_THAN_START
        if not converged or (self.bound and self.bound.refuted):
            return Quality.FEASIBLE
        if found is None:
            return Quality.NEARLY_STATIONARY if judged.early else Quality.STATIONARY
        if found.verdict is Verdict.LOCAL_OPTIMUM:
            return Quality.OPTIMAL
        stands = found.direction is None and found.verdict is Verdict.UNDECIDED
        return Quality.STATIONARY if stands else Quality.IMPROVABLE

    @property
    def rank(self) -> tuple[Quality, float]:
        """Lower is better: by quality, then by the objective or else the violation."""
        quality = self.quality
        value = (
            self.at.objective if quality <= Quality.WORSE_THAN_START else self.at.violation.sum()
        )
        return quality, 0.0 if quality is Quality.UNBOUNDED else np.nan_to_num(value, nan=np.inf)

    def beats(self, earlier: Trial) -> bool:
        level = self.quality is earlier.quality is not Quality.UNBOUNDED
        return (level and self.plan.continues) or self.rank < earlier.rank
