"""A branch-and-bound result: its point is polished and judged, and its bound tested."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wellposed._types import Floats
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLOSED, acceptance, reach
from wellposed.solvers import registry
from wellposed.solvers.run import Run
from wellposed.strategy.campaign import Campaign, Trial
from wellposed.strategy.outcome import Outcome
from wellposed.verify import integers
from wellposed.verify.dual_bound import DualBound, margin
from wellposed.verify.first_order import flat

# Past the time limit, the polish may take these seconds, or this share of the limit.
_GRACE, _GRACE_SHARE = 1.0, 0.1
_POLISHING = 200  # iterations, from a point that is nearly there
_DENSE = 500  # variables, up to which a dense method is worth a try
# Left to itself, Ipopt first leaves the bounds, and may end at another optimum.
_NEARBY = dict.fromkeys(
    ("mu_init", "bound_push", "bound_frac", "slack_bound_push", "slack_bound_frac"), 1e-8
)
_LIMITS = (Status.TIME_LIMIT, Status.ITERATION_LIMIT)

AS_IT_STANDS = "its own point, as it stands"
_NO_DUALS = "The first-order conditions do not hold here, as at a kink, so there are no duals"
_LEANED = (
    "Its point holds only within its own tolerances, and is {} once it is made exact. Look for a "
    "big M that can be smaller, or rescale the model"
)
_REFUTED = "Its bound is wrong: we found a feasible point beyond it"
_NO_WHOLE_POINT = "The relaxation is feasible, so whole numbers are what it could not find"
_NO_RAY = "The solver reported no limit to the objective, but we found no such ray"


def _is_linear(problem: Problem) -> bool:
    return bool(np.append(*problem.functions.degrees).max() <= 1)


class Vetting:
    """Our own work on one result. It has its own limits, since the solver may have used them up."""

    def __init__(self, problem: Problem, run: Run, name: str, result: Result) -> None:
        self.problem, self.name, self.result = problem, name, result
        self.tolerance, self.remarks = acceptance(run.tol), list[str]()
        self.misled = False  # whether tighter tolerances might give the solver a better answer
        self._gap = np.inf if run.options else CLOSED + 2 * run.tol  # at which a search may end
        limit = run.time_limit and max(run.time_left(), _GRACE, _GRACE_SHARE * run.time_limit)
        self.run = Run(
            problem,
            tol=run.tol,
            max_iter=None,
            time_limit=limit,
            hessian=run.hessian,
            options=None,
            verbose=False,
        )

    def feasible(self, x: Floats) -> bool:
        return integers.is_feasible(self.problem, x, self.tolerance)

    def value(self, trial: Trial) -> float:
        """The objective, or infinity if the point is not feasible."""
        at = trial.judgement.at
        holds = trial.status is not Status.LOCALLY_INFEASIBLE and self.feasible(at.x)
        return at.objective if holds else np.inf

    def margin(self, objective: float) -> float:
        return margin(objective, self.result.resolution) if np.isfinite(objective) else 0.0

    @np.errstate(all="ignore")
    def outcome(self) -> Outcome:
        problem, claimed = self.problem, self.result.status
        x = flat(self.result.x, problem.n, "x", self.name)
        if claimed in (Status.LOCALLY_INFEASIBLE, Status.UNBOUNDED):
            campaign = Campaign(replace(integers.relaxed(problem), x0=x), self.run)
            local = registry.built_in("highs" if _is_linear(problem) else "ipopt")
            trial = campaign.pursue(local, "the relaxation, to test that claim")
            if (found := self._confirmed(campaign, trial, x)) is not None:
                return found
            x = x if self.feasible(x) else trial.judgement.at.x
        campaign, trial = self._polished(x)
        if self.feasible(start := np.clip(problem.x0, problem.lower, problem.upper)):
            value = problem.objective(start)
            if value + self.margin(value) < self.value(trial):
                campaign, trial = self._polished(start)
        return self._settled(campaign, trial, problem.objective(x))

    def _confirmed(self, campaign: Campaign, trial: Trial, x: Floats) -> Outcome | None:
        """The outcome of a claim that there is no optimum, unless we find against it."""
        end = trial.judgement.at.x
        if self.result.status is Status.UNBOUNDED:
            if trial.status is Status.UNBOUNDED and (self.feasible(end) or self.feasible(x)):
                if not self.feasible(end):
                    trial = self._own(campaign, integers.rounded(self.problem, x), near=False)
                return self._told(campaign.outcome(trial), Status.UNBOUNDED, np.inf)
            self.remarks.append(_NO_RAY)
            return None
        if self.feasible(x) or self.value(trial) < np.inf:
            return None
        outcome = campaign.outcome(trial)
        if trial.status in (Status.CONVERGED, Status.UNBOUNDED) and self.problem.discrete.any():
            self.remarks.append(_NO_WHOLE_POINT)
            outcome = _without_duals(outcome)
        return self._told(outcome, Status.LOCALLY_INFEASIBLE, np.inf)

    def _plans(self) -> Iterator[tuple[str, dict[str, Any]]]:
        if _is_linear(self.problem):
            yield "highs", {}
        yield "ipopt", {"options": _NEARBY, "iterations": _POLISHING}
        if self.problem.n <= _DENSE:
            yield "slsqp", {"iterations": _POLISHING}

    def _polished(self, x: Floats) -> tuple[Campaign, Trial]:
        """The stationary point beside x, with the same integers. Failing that, the best point."""
        problem = integers.fixed(replace(self.problem, x0=x, multipliers=None), x, self.tolerance)
        campaign, x = Campaign(problem, self.run), problem.x0
        good = problem.objective(x) + self.margin(problem.objective(x))
        near = self.result.status is Status.CONVERGED or (
            infeasibility(Point(problem, x), self.tolerance).max() <= reach(self.tolerance)
        )
        why = "to polish that point" + (
            ", with its integers fixed" if self.problem.discrete.any() else ""
        )
        movable = near and np.isfinite(x).all() and (problem.lower < problem.upper).any()
        ends, exact = [], _is_linear(problem)  # An LP has no other optimum to stray to.
        for name, settings in self._plans() if movable else ():
            if not (registry.refusal(solver := registry.built_in(name), problem) or self.run.spent):
                with self.run.attempt(**settings):
                    ends.append(trial := campaign.pursue(solver, why))
                settled = trial.status is Status.CONVERGED and (exact or self.value(trial) <= good)
                if settled or trial.status is Status.UNBOUNDED:
                    return campaign, trial
        own = self._own(campaign, x, near=bool(near))
        if self.value(own) < np.inf:
            better = self.value(own) - self.margin(self.value(own))
            ends = [end for end in ends if self.value(end) < better]
        return campaign, min([*ends, own], key=lambda t: (self.value(t), t is not own))

    def _own(self, campaign: Campaign, x: Floats, *, near: bool) -> Trial:
        """Judge the solver's own point. Unless it is `near`, no cause is sought for its faults."""
        result = Result(x, Status.FAILED if near else Status.TIME_LIMIT, iterations=0)
        return campaign.enter(self.name, AS_IT_STANDS, result, time.perf_counter())

    def _settled(self, campaign: Campaign, trial: Trial, reported: float) -> Outcome:
        problem, claimed, reached = self.problem, self.result.status, self.value(trial)
        outcome, bound = campaign.outcome(trial), self.result.bound
        if trial.status is Status.UNBOUNDED:
            return self._told(
                outcome, Status.UNBOUNDED, np.inf, refuted=claimed is Status.CONVERGED
            )
        refuted = False
        if bound is not None and reached < np.inf:
            below = bound - self.margin(reached)
            refuted = reached < below or bool(integers.better_neighbour(problem, outcome.x, below))
        leaned = claimed is Status.CONVERGED and reached > reported + self.margin(reached)
        if claimed is Status.CONVERGED and bound is not None and reached < np.inf:
            leaned |= self._claim(bound, reached).gap > self._gap
        self.misled = leaned or refuted
        if leaned:
            self.remarks.append(_LEANED.format("worse" if reached < np.inf else "infeasible"))
        stationary = trial.status is Status.CONVERGED and reached < np.inf
        if claimed in (*_LIMITS, Status.EVALUATION_ERROR):
            status = claimed
        elif claimed is not Status.CONVERGED or leaned or refuted:
            # With integers, stationarity is too little to make up for a search that went wrong.
            answered = claimed in (Status.CONVERGED, Status.LOCALLY_INFEASIBLE)
            stands = stationary and answered and not problem.discrete.any()
            status = Status.CONVERGED if stands else Status.FAILED
        else:
            closed = bound is not None and self._claim(bound, reached).closed
            rigid = (campaign.problem.lower == campaign.problem.upper).all()
            stands = stationary or closed or (rigid and reached < np.inf)
            status = Status.CONVERGED if stands else Status.FAILED
        finite = np.isfinite([outcome.objective, outcome.residuals.primal]).all()
        if status is Status.FAILED and not finite:
            status = Status.EVALUATION_ERROR
        if status is Status.CONVERGED and not stationary:
            self.remarks.append(_NO_DUALS)
            outcome = _without_duals(outcome)
        return self._told(outcome, status, reached, refuted=refuted)

    def _claim(self, bound: float, reached: float, refuted: bool = False) -> DualBound:
        return DualBound(self.name, min(bound, reached), self.result.resolution, reached, refuted)

    def _told(
        self, outcome: Outcome, status: Status, reached: float, *, refuted: bool = False
    ) -> Outcome:
        bound, parts = self.result.bound, [self.result.message, *self.remarks]
        claim = None if bound is None else self._claim(bound, reached, refuted)
        parts += [_REFUTED] * (refuted and claim is not None)
        primal = max(outcome.residuals.primal, integers.fractions(self.problem, outcome.x).max())
        return replace(
            outcome,
            status=status,
            message=". ".join(filter(None, parts)),
            residuals=replace(outcome.residuals, primal=float(primal)),
            claim=claim,
        )


def _without_duals(outcome: Outcome) -> Outcome:
    return replace(outcome, y=np.nan * outcome.y, z=np.nan * outcome.z)
