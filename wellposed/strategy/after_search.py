"""The check after branch and bound: the point is polished and judged, and the bound tested."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wellposed._types import Floats
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Result
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLOSED, DIVERGED, acceptance, reach
from wellposed.solvers import registry
from wellposed.solvers.run import Options, Run, Step
from wellposed.strategy.local import (
    NEARBY,
    alone,
    best_of,
    check_optimality,
    check_status,
    conflicts_everywhere,
)
from wellposed.strategy.loop import Attempting, Strategy
from wellposed.strategy.remedies import OF_A_SOLVER
from wellposed.strategy.trial import Plan, Trial
from wellposed.verify import integers
from wellposed.verify.dual_bound import DualBound, margin
from wellposed.verify.first_order import flat

# Past the time limit, the polish may take these seconds, or this share of the limit.
_GRACE, _GRACE_SHARE = 1.0, 0.1
_POLISHING = 200  # iterations, from a point that is nearly there
_DENSE = 500  # variables, up to which a dense method is worth a try
_NO_ANSWER = (Status.FAILED, Status.LOCALLY_INFEASIBLE)
_LIMITS = (Status.TIME_LIMIT, Status.ITERATION_LIMIT)

_NO_DUALS = "The first-order conditions do not hold here, as at a kink, so there are no duals"
_LEANED = (
    "Its point holds only within its own tolerances, and is {} once it is made exact. Look for a "
    "big M that can be smaller, or rescale the model"
)
_REFUTED = "Its bound is wrong: we found a feasible point beyond it"
_NO_WHOLE_POINT = "The relaxation is feasible, so whole numbers are what it could not find"
_NO_RAY = "The solver reported no limit to the objective, but we found no such ray"


def check(plan: Plan, result: Result, solve: Attempting) -> Trial:
    """The trial, whose point is the polished one."""
    work = _Search(plan, result, solve.run)
    trial = work.trial()
    solve.run.build_time += work.run.build_time
    solve.run.steps.append(Step(solve.run.elapsed, trial.at.x))
    return trial


class _Search:
    """Our own work on one result. It has its own limits, since the solver may have used them up."""

    def __init__(self, plan: Plan, result: Result, run: Run) -> None:
        self.plan, self.problem, self.name, self.result = plan, plan.start, plan.solver.name, result
        self.tolerance, self.remarks = acceptance(run.tol), list[str]()
        self._gap = np.inf if run.options else CLOSED + 2 * run.tol  # at which a search may end
        limit = run.time_limit and max(run.time_left(), _GRACE, _GRACE_SHARE * run.time_limit)
        self.run = Run(self.problem, tol=run.tol, time_limit=limit, hessian=run.hessian)
        self._work = Attempting(self.problem, self.run)  # the latest local solve

    def feasible(self, x: Floats) -> bool:
        return integers.is_feasible(self.problem, x, self.tolerance)

    def value(self, trial: Trial) -> float:
        """The objective, or infinity if the point is not feasible."""
        at = trial.judgement.at
        holds = trial.status is not Status.LOCALLY_INFEASIBLE and self.feasible(at.x)
        return at.objective if holds else np.inf

    def margin(self, objective: float) -> float:
        if not np.isfinite(objective):
            return 0.0
        return margin(objective, self.problem.constant, self.result.resolution)

    @np.errstate(all="ignore")
    def trial(self) -> Trial:
        problem, claimed = self.problem, self.result.status
        x = flat(self.result.x, problem.n, "x", self.name)
        no_point = claimed is Status.FAILED and problem.is_linear and not self.feasible(x)
        if no_point or claimed in (Status.LOCALLY_INFEASIBLE, Status.UNBOUNDED):
            solver = registry.built_in("highs" if problem.is_linear else "ipopt")
            relaxed = replace(integers.relaxed(problem), x0=x)
            plan = Plan(solver, "the relaxation, to test that claim", relaxed)
            self._work = alone(plan, self.run)
            trial = best_of(self._work)
            if claimed is not Status.UNBOUNDED and trial.status is Status.CONVERGED:
                trial = self._opened(trial.at.x) or trial
            if not no_point and (found := self._confirmed(trial, x)) is not None:
                return found
            x = x if self.feasible(x) else trial.at.x
        if self.value(trial := self._polished(x)) == np.inf:
            trial = self._opened(x) or trial
        if self.feasible(start := np.clip(problem.x0, problem.lower, problem.upper)):
            value = problem.objective(start)
            if value + self.margin(value) < self.value(trial):
                trial = self._polished(start)
        return self._settled(trial, problem.objective(x))

    def _opened(self, x: Floats) -> Trial | None:
        """Where a flow passes a closed valve at x, the point with it open, if that is feasible."""
        problem, work = self.problem, self._work
        if steps := integers.leaning(problem, x, self.tolerance):
            opened = integers.rounded(problem, x)
            opened[list(steps)] += list(steps.values())
            trial = self._polished(np.clip(opened, problem.lower, problem.upper), near=True)
            if self.value(trial) < np.inf:
                return trial
        self._work = work
        return None

    def _confirmed(self, trial: Trial, x: Floats) -> Trial | None:
        """The trial for a claim that there is no optimum, unless we find against it."""
        if self.result.status is Status.UNBOUNDED:
            if trial.status is Status.UNBOUNDED and self.feasible(trial.at.x):
                return self._told(trial, Status.UNBOUNDED, np.inf)
            if trial.status is Status.UNBOUNDED and self.feasible(x):
                trial = self._own(integers.rounded(self.problem, x), near=False)
                return self._told(trial, Status.UNBOUNDED, np.inf)
            self.remarks.append(_NO_RAY)
            return None
        if self.feasible(x) or self.value(trial) < np.inf:
            return None
        if trial.status in (Status.CONVERGED, Status.UNBOUNDED) and self.problem.discrete.any():
            self.remarks.append(_NO_WHOLE_POINT)
            trial.has_duals = False
        return self._told(trial, Status.LOCALLY_INFEASIBLE, np.inf)

    def _polished(self, x: Floats, *, near: bool = False) -> Trial:
        """The stationary point beside x, with the same integers. Failing that, the best point."""
        problem = integers.fixed(replace(self.problem, x0=x, multipliers=None), x, self.tolerance)
        x, linear = problem.x0, problem.is_linear  # An LP has no other optimum to stray to.
        good = problem.objective(x) + self.margin(problem.objective(x))
        near |= self.result.status is Status.CONVERGED or (
            infeasibility(Point(problem, x), self.tolerance).max() <= reach(self.tolerance)
        )
        why = "to polish that point" + ", with its integers fixed" * int(
            self.problem.discrete.any()
        )
        movable = near and np.isfinite(x).all() and (problem.lower < problem.upper).any()

        def is_settled(trial: Trial) -> bool:
            stands = trial.status is Status.CONVERGED and (linear or self.value(trial) <= good)
            return stands or trial.status is Status.UNBOUNDED

        def plans(solve: Attempting) -> Iterator[Plan]:
            ways: list[tuple[str, Options, float]] = [("highs", {}, np.inf)] if linear else []
            ways.append(("ipopt", NEARBY, _POLISHING))
            for name, options, limit in ways + [("slsqp", {}, _POLISHING)] * (problem.n <= _DENSE):
                solver = registry.built_in(name)
                if (
                    movable
                    and not any(map(conflicts_everywhere, solve.ends))
                    and not (any(map(is_settled, solve.ends)) or solver.traits.refusal(problem))
                ):
                    yield Plan(solver, why, problem, options=options, iterations=limit)

        self._work = Attempting(problem, self.run).follow(
            Strategy(plans, check_status if linear else check_optimality, OF_A_SOLVER)
        )
        if (ends := self._work.ends) and is_settled(ends[-1]):
            return ends[-1]
        own = self._own(x, near=bool(near))
        better = self.value(own) - self.margin(self.value(own))
        return min((end for end in ends if self.value(end) < better), key=self.value, default=own)

    def _own(self, x: Floats, *, near: bool) -> Trial:
        """Judge the solver's own point. Unless it is `near`, no cause is sought for its faults."""
        result = Result(x, Status.FAILED if near else Status.TIME_LIMIT)
        return check_status(replace(self.plan, units=None), result, self._work)

    def _settled(self, trial: Trial, reported: float) -> Trial:
        problem, claimed, reached = self.problem, self.result.status, self.value(trial)
        bound, judged = self.result.bound, trial.judgement
        if trial.status is Status.UNBOUNDED:
            return self._told(trial, Status.UNBOUNDED, np.inf, refuted=claimed is Status.CONVERGED)
        refuted = False
        if bound is not None and reached < np.inf:
            below = bound - self.margin(reached)
            refuted = reached < below or bool(integers.better_neighbour(problem, trial.at.x, below))
        elif reached < np.inf and problem.discrete.any():
            # A heuristic answer stands only where we can see that no step improves it.
            lost = (np.abs(trial.at.x[problem.discrete]) >= DIVERGED).any()
            below = reached - margin(reached, reached)
            refuted = bool(lost or integers.better_neighbour(problem, trial.at.x, below))
        leaned = claimed is Status.CONVERGED and reached > reported + self.margin(reached)
        if claimed is Status.CONVERGED and bound is not None and reached < np.inf:
            leaned |= self._claim(bound, reached).gap > self._gap
        trial.misled = leaned or refuted or (claimed in _NO_ANSWER and reached < np.inf)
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
            rigid = (trial.at.problem.lower == trial.at.problem.upper).all()
            stands = stationary or closed or (rigid and reached < np.inf)
            status = Status.CONVERGED if stands else Status.FAILED
        finite = np.isfinite([judged.at.objective, judged.residuals.primal]).all()
        if status is Status.FAILED and not finite:
            status = Status.EVALUATION_ERROR
        if status is Status.CONVERGED and not stationary:
            self.remarks.append(_NO_DUALS)
            trial.has_duals = False
        return self._told(trial, status, reached, refuted=refuted)

    def _claim(self, bound: float, reached: float, refuted: bool = False) -> DualBound:
        facts = self.result.resolution, reached, refuted, self.problem.constant
        return DualBound(self.name, min(bound, reached), *facts)

    def _told(
        self, trial: Trial, status: Status, reached: float, *, refuted: bool = False
    ) -> Trial:
        bound, parts, judged = (
            self.result.bound,
            [self.result.message, *self.remarks],
            trial.judgement,
        )
        claim = None if bound is None else self._claim(bound, reached, refuted)
        parts += [_REFUTED] * (refuted and claim is not None)
        primal = max(judged.residuals.primal, integers.fractions(self.problem, trial.at.x).max())
        judged = replace(
            judged,
            status=status,
            message=". ".join(filter(None, parts)),
            residuals=replace(judged.residuals, primal=float(primal)),
        )
        polish, trial = self._work.attempts(trial), replace(trial, finding=None)
        return replace(
            trial, plan=self.plan, result=self.result, judgement=judged, bound=claim, polish=polish
        )
