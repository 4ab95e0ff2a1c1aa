"""The checks of an attempt at a continuous model, and the strategy for one solver as asked."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed.kkt.multipliers import without_cancelling
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.nlp.problem import Result
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import MARGIN
from wellposed.solvers.run import Options, Run, Step
from wellposed.strategy import remedies
from wellposed.strategy.loop import Attempting, Strategy
from wellposed.strategy.trial import Plan, Quality, Trial
from wellposed.verify.distance import Distance
from wellposed.verify.first_order import judge, restated
from wellposed.verify.optimality import examine

# Old multipliers get half of `max_iter`, within these limits. A run that needs more than the upper
# one has mostly jammed at a bound, and one that has less than the lower cannot afford a new start.
_WARM_ITERATIONS = 30, 100
SHARPEST = 1e-11  # the least `tol` that solvers still reach
# Left to itself, Ipopt first leaves the bounds, and may end at another optimum.
NEARBY: Options = dict.fromkeys(
    ("mu_init", "bound_push", "bound_frac", "slack_bound_push", "slack_bound_frac"), 1e-8
)


def check_status(plan: Plan, result: Result, solve: Attempting) -> Trial:
    """The trial with the status that the first-order conditions give it."""
    name, rescaled = plan.solver.name, plan.units is not None
    return Trial(plan, result, judge(name, solve.problem, solve.run, result, rescaled=rescaled))


def check_optimality(plan: Plan, result: Result, solve: Attempting) -> Trial:
    """The trial with its status and, if it has converged, the audit's finding and exact point."""
    trial, run = check_status(plan, result, solve), solve.run
    balance = trial.judgement.balance
    if trial.status is not Status.CONVERGED or run.stopped is not None:
        return trial
    with suppress(OutOfTime), deadline(run.total_time_left()):
        trial.finding = examine(
            solve.problem, balance.at.x, balance.y, balance.tolerance, trial.judgement
        )
    trial.judgement = replace(trial.judgement, begun=None)  # Its factors take memory.
    found, tolerance = trial.finding, balance.tolerance
    if found is None or found.near is None or trial.quality is not Quality.OPTIMAL:
        return trial
    # The audit has confirmed the KKT point beside the solver's, so that is the answer.
    end = found.near.local
    with np.errstate(all="ignore"):
        both = without_cancelling(end, tolerance)
        y, z = np.split(both + 0.0, [solve.problem.m])
        exact = Result(end.at.x + 0.0, Status.FAILED, trial.judgement.message, y=y, z=z)
        judged = restated(solve.problem, exact, tolerance)
        if judged.residuals.within(tolerance):
            if not found.near.within(MARGIN):
                run.steps.append(Step(run.elapsed, judged.at.x))
            near, y = Distance(judged.at, end, tolerance), judged.balance.y
            trial.finding = replace(found, at=judged.at, y=y, residuals=judged.residuals, near=near)
            trial.judgement = judged
    return trial


def conflicts_everywhere(trial: Trial) -> bool:
    """Whether linear rows conflict, whose certificate does not depend on the point."""
    return trial.status is Status.LOCALLY_INFEASIBLE and not curved_rows(trial.at.problem).any()


def starts(first: Plan, solve: Attempting) -> Iterator[Plan]:
    """A plan, and colder starts for as long as one from an earlier solution fails."""
    run, traits, problem = solve.run, first.solver.traits, first.start
    if run.cold_start is None or not first.solver.is_built_in:
        yield first
        return
    plans = [replace(first, start=replace(problem, multipliers=None))]
    if problem.multipliers is not None and traits.warm_duals:
        least, most = _WARM_ITERATIONS
        limit = most if run.max_iter is None else max(least, min(run.max_iter // 2, most))
        why = "the earlier duals led nowhere, so it started from the point alone"
        warm = replace(first, iterations=limit if traits.iterates else np.inf)
        plans = [warm, replace(plans[0], reason=why)]
    if traits.uses_start and (run.cold_start != problem.x0).any():
        why = "the earlier solution led nowhere, so it started as declared"
        plans.append(
            replace(plans[-1], reason=why, start=replace(plans[-1].start, x0=run.cold_start))
        )
    for plan in plans:
        yield plan
        status = solve.ends[-1].status
        ended = status in (Status.CONVERGED, Status.UNBOUNDED, Status.TIME_LIMIT)
        if ended or conflicts_everywhere(solve.ends[-1]):
            return
        if status is Status.ITERATION_LIMIT and run.own_limit:
            return
        if status is Status.ITERATION_LIMIT and plan.iterations < np.inf:
            solve.ends.pop()  # The limit was ours, so it is no answer.


def best_of(solve: Attempting) -> Trial:
    return min(solve.ends, key=lambda trial: trial.rank) if solve.ends[1:] else solve.ends[0]


def alone(first: Plan, run: Run) -> Attempting:
    """Run one solver, which goes on only to make its own status true."""
    strategy = Strategy(partial(starts, first), check_status, remedies.OF_A_SOLVER)
    return Attempting(first.start, run).follow(strategy)
