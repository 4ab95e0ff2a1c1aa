"""The strategies for a continuous model: one solver as asked, and "auto"."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.residuals import Balance
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import MARGIN, TOLERANCE, WIDE, reach, shortfall
from wellposed.reductions.scaling import units_at
from wellposed.solvers import registry
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Options, Run
from wellposed.strategy import remedies
from wellposed.strategy.loop import Attempting, Strategy
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.trial import Plan, Quality, Trial
from wellposed.verify.distance import Distance
from wellposed.verify.first_order import judge
from wellposed.verify.optimality import examine

# Old multipliers get half of `max_iter`, within these limits. A run that needs more than the upper
# one has mostly jammed at a bound, and one that has less than the lower cannot afford a new start.
_WARM_ITERATIONS = 30, 100
_ACTIVE_SET_SIZE = 2000  # Beyond this size, active-set methods take too long for a try.
_DENSE_SIZE = 1000  # Beyond this size, one step of SLSQP outlasts a time limit.
SHARPEST = 1e-11  # the least `tol` that solvers still reach


class Way(NamedTuple):
    """A plan for any model. `shake` moves the start by that share of the variables' sizes."""

    solver: str
    reason: str
    rescaled: bool = False
    shake: float = 0.0
    options: Options | None = None
    tol: float | None = None
    hessian: str | None = None
    variables: float = np.inf  # the most for which it is worth a try
    size: float = np.inf  # the same, with the rows


_AFTER_PIQP = (
    Way("piqp", "with a tighter tolerance", tol=SHARPEST),
    Way("ipopt", "another solver"),
    Way("highs", "an active-set solver", variables=_ACTIVE_SET_SIZE),
    Way("ipopt", "in units that suit the start", rescaled=True),
)
LP = (Way("highs", "chosen for a linear program"), Way("piqp", "another solver"), *_AFTER_PIQP)
QP = (Way("piqp", "chosen for a convex QP"), *_AFTER_PIQP)
NLP: tuple[Way, ...] = (
    Way("ipopt", "chosen for a nonlinear model"),
    Way("ipopt", "in units that suit the start", rescaled=True),
    Way(
        "ipopt",
        "with an adaptive barrier, from beside the start",
        shake=WIDE / 10,
        options={"mu_strategy": "adaptive"},
    ),
    Way("uno", "another solver", variables=_ACTIVE_SET_SIZE),
    Way("ipopt", "from a moved start", shake=WIDE),
    Way("ipopt", "without second derivatives", hessian="limited-memory"),
    Way("slsqp", "another solver", size=_DENSE_SIZE),
    Way("ipopt", "from a start that is moved far", rescaled=True, shake=1.0),
)


def check_status(plan: Plan, result: Result, solve: Attempting) -> Trial:
    """The trial with the status that the first-order conditions give it."""
    name, rescaled = plan.solver.name, plan.units is not None
    return Trial(plan, result, judge(name, solve.problem, solve.run, result, rescaled=rescaled))


def _check_optimality(plan: Plan, result: Result, solve: Attempting) -> Trial:
    """The trial with its status and, if it has converged, the audit's finding."""
    trial, run = check_status(plan, result, solve), solve.run
    balance = trial.judgement.balance
    if trial.status is not Status.CONVERGED or run.stopped is not None:
        return trial
    with suppress(OutOfTime), deadline(run.total_time_left()):
        trial.finding = examine(solve.problem, balance.at.x, balance.y, balance.tolerance)
    found, tolerance = trial.finding, balance.tolerance
    if found is None or found.near is None or trial.quality is not Quality.OPTIMAL:
        return trial
    if found.near.gain > MARGIN * tolerance / shortfall(tolerance):
        # The audit has confirmed the KKT point beside the solver's, which is visibly better.
        end = found.near.local
        y, z = np.split(end.signed_multipliers, [solve.problem.m])
        exact = Result(end.at.x, Status.FAILED, trial.judgement.message, y=y, z=z)
        if (judged := check_status(plan, exact, solve).judgement).status is Status.CONVERGED:
            run.record(end.at.x)
            near, y = Distance(judged.at, end, tolerance), judged.balance.y
            trial.finding = replace(found, at=judged.at, y=y, residuals=judged.residuals, near=near)
            trial.judgement = judged
    return trial


def _conflicts_everywhere(trial: Trial) -> bool:
    """Whether linear rows conflict, whose certificate does not depend on the point."""
    return trial.status is Status.LOCALLY_INFEASIBLE and not curved_rows(trial.at.problem).any()


def _starts(first: Plan, solve: Attempting) -> Iterator[Plan]:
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
        if ended or _conflicts_everywhere(solve.ends[-1]):
            return
        if status is Status.ITERATION_LIMIT and run.own_limit:
            return
        if status is Status.ITERATION_LIMIT and plan.iterations < np.inf:
            solve.ends.pop()  # The limit was ours, so it is no answer.


def best_of(solve: Attempting) -> Trial:
    return min(solve.ends, key=lambda trial: trial.rank) if solve.ends[1:] else solve.ends[0]


def alone(first: Plan, run: Run) -> Attempting:
    """Run one solver, which goes on only to make its own status true."""
    strategy = Strategy(partial(_starts, first), check_status, remedies.OF_A_SOLVER)
    return Attempting(first.start, run).follow(strategy)


def _plan(way: Way, solver: Solver, seed: int, solve: Attempting) -> Plan:
    problem, units = solve.problem, None
    if solve.trials:
        problem = replace(problem, multipliers=None)
    if way.shake or way.rescaled:
        at = Point(problem, np.clip(problem.x0, problem.lower, problem.upper))
        at = at.shaken(way.shake * at.size, seed)
        problem = replace(problem, x0=at.x)
        with suppress(OutOfTime), deadline(solve.run.time_left()), np.errstate(all="ignore"):
            none = Balance(at, np.zeros(len(at.lower)), TOLERANCE)
            units = units_at(none, solve.run, zoom=False) if way.rescaled else None
    settings = way.options or {}, way.tol, way.hessian
    return Plan(solver, way.reason, problem, units, *settings, seconds=remedies.share(solve))


def _is_on_kink(at: Point) -> bool:
    """Whether the objective or an active row may have a kink here."""
    problem, near = at.problem, TOLERANCE * at.size
    objective, rows = problem.functions.kinked(problem.p, at.x - near, at.x + near)
    return objective or bool((rows & (at.room()[1][: problem.m] <= TOLERANCE)).any())


def _is_settled(ends: list[Trial]) -> bool:
    """Whether no other plan is likely to give a better answer."""
    last = ends[-1]
    if last.quality is Quality.FEASIBLE:  # No solver converges on a kink, so two that end there do.
        alike = [t for t in ends if last.at.length(t.at.x - last.at.x) <= reach(TOLERANCE)]
        return len(alike) > 1 and _is_on_kink(last.at)
    unaudited = last.finding is None and last.status is Status.CONVERGED
    # A point that the audit cannot decide stands, once two more plans have ended no better.
    undecided = sum(trial.quality is Quality.STATIONARY for trial in ends) >= 3
    return last.quality <= Quality.OPTIMAL or unaudited or undecided or _conflicts_everywhere(last)


def _plans_of_auto(solve: Attempting) -> Iterator[Plan]:
    problem, ways = solve.problem, NLP
    if registry.built_in("piqp").traits.refusal(problem) is None:
        ways = LP if problem.functions.degrees[0] <= 1 else QP
    for number, way in enumerate(ways):
        solver, size = registry.built_in(way.solver), problem.n + problem.m
        if number == 0:
            yield from _starts(_plan(way, solver, number, solve), solve)
        elif problem.n <= way.variables and size <= way.size and not solver.traits.refusal(problem):
            yield _plan(way, solver, number, solve)
        if _is_settled(solve.ends):
            return
    first = solve.trials[0]
    if best_of(solve).quality >= Quality.IMPROVABLE and first.status is Status.TIME_LIMIT:
        why = "nothing else did better, so the first attempt went on"
        yield Plan(first.plan.solver, why, remedies.resumed(first))


def automatically(problem: Problem, run: Run) -> Outcome:
    """Choose by the model's class, audit the answer, and try other ways until none is left."""
    solve = Attempting(problem, run)
    best = best_of(solve.follow(Strategy(_plans_of_auto, _check_optimality, remedies.OF_AUTO)))
    if Quality.OPTIMAL < best.quality < Quality.FEASIBLE:
        # An unconfirmed point, as on a plateau, yields to one that is far better.
        value = best.at.objective - WIDE * abs(best.at.objective)
        feasible = (trial for trial in solve.trials if trial.quality is Quality.FEASIBLE)
        better = (trial for trial in feasible if -np.inf < trial.at.objective < value)
        best = min(better, key=lambda trial: trial.rank, default=best)
    return solve.outcome(best, automatic=True)
