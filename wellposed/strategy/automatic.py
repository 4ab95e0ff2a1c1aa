"""The default strategy for a continuous model: plans by its class, until the audit is content."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed._types import Floats
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.residuals import Balance
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import TOLERANCE, WIDE, reach
from wellposed.reductions.scaling import units_at
from wellposed.solvers import registry
from wellposed.solvers.adapters import piqp, qdldl_routines
from wellposed.solvers.run import Options, Run
from wellposed.strategy import gauss_newton, remedies
from wellposed.strategy.local import (
    NEARBY,
    SHARPEST,
    best_of,
    check_optimality,
    check_status,
    conflicts_everywhere,
    starts,
)
from wellposed.strategy.loop import Attempting, Strategy
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.trial import Plan, Quality, Trial
from wellposed.verify.farkas import least_violation

_ACTIVE_SET_SIZE = 2000  # Beyond this size, active-set methods take too long for a try.
_DENSE_SIZE = 1000  # Beyond this size, one step of SLSQP outlasts a time limit.
# A model of up to this many variables and rows gets so many iterations, at first and later. Few
# that take more converge at all, and the others should fail within seconds.
_SMALL, _FIRST, _LATER = 100, 1000, 300
_LARGE = 1000  # From this size, cyipopt's copying of each nonzero costs more than CasADi's set-up.
_SLOW = 10_000  # From this size, an attempt that the audit cannot decide takes many seconds.
_TALL = 2000  # A variable in this many rows makes each of the simplex method's many steps dense.
# PIQP's sparse factors have no dense kernels. It takes fewer iterations than Ipopt with MUMPS, and
# yet loses from this size and this many multiplications for each entry of the factor.
_FILLING = 4000, 300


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
TALL_LP = (
    Way("piqp", "chosen for an LP with a dense column"),
    Way("highs", "another solver"),
    *_AFTER_PIQP[:2],
)
QP = (Way("piqp", "chosen for a convex QP"), *_AFTER_PIQP)
FILLING_QP = (
    Way("ipopt", "chosen for a convex QP whose factors fill in"),
    Way("piqp", "another solver"),
    _AFTER_PIQP[0],
    *_AFTER_PIQP[2:],
)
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


def _plan(way: Way, solve: Attempting, seed: int = 0, x0: Floats | None = None) -> Plan:
    problem, units = solve.problem, None
    large = way.solver == "ipopt" and problem.n + problem.m >= _LARGE
    solver = registry.built_in("casadi-ipopt" if large else way.solver)
    if solve.trials:
        problem = replace(problem, x0=problem.x0 if x0 is None else x0, multipliers=None)
    if way.shake or way.rescaled:
        at = Point(problem, np.clip(problem.x0, problem.lower, problem.upper))
        at = at.shaken(way.shake * at.size, seed)
        problem = replace(problem, x0=at.x)
        with suppress(OutOfTime), deadline(solve.run.time_left()), np.errstate(all="ignore"):
            none = Balance(at, np.zeros(len(at.lower)), TOLERANCE)
            units = units_at(none, solve.run, zoom=False) if way.rescaled else None
    settings = way.options or {}, way.tol, way.hessian
    plan = Plan(solver, way.reason, problem, units, *settings, seconds=remedies.share(solve))
    if solver.traits.iterates and not solve.trials:
        # If it is short of time rather than lost, no other plan will finish in even less.
        plan = replace(plan, owed=_LATER)
    if (
        problem.n + problem.m > _SMALL
        or solve.run.max_iter is not None
        or not solver.traits.iterates
    ):
        return plan
    return replace(
        plan, iterations=_LATER if any(t.plan.solver.is_built_in for t in solve.trials) else _FIRST
    )


def _is_on_kink(at: Point) -> bool:
    """Whether the objective or an active row may have a kink here."""
    problem, near = at.problem, TOLERANCE * at.size
    objective, rows = problem.functions.kinked(problem.p, at.x - near, at.x + near)
    return objective or bool((rows & (at.room()[1][: problem.m] <= TOLERANCE)).any())


def _is_settled(ends: list[Trial]) -> bool:
    """Whether no other plan is likely to give a better answer."""
    if not ends:
        return False
    last = ends[-1]
    if any(trial.quality <= Quality.OPTIMAL for trial in ends):
        return True
    if last.quality is Quality.FEASIBLE:  # No solver converges on a kink, so two that end there do.
        alike = [t for t in ends if last.at.length(t.at.x - last.at.x) <= reach(TOLERANCE)]
        return len(alike) > 1 and last.at.finite and _is_on_kink(last.at)
    unaudited = last.finding is None and last.quality < Quality.FEASIBLE
    # A point that the audit cannot decide stands, once more plans have ended no better.
    enough = 3 if last.at.problem.n + last.at.problem.m < _SLOW else 2
    undecided = sum(trial.quality is Quality.STATIONARY for trial in ends) >= enough
    return unaudited or undecided or conflicts_everywhere(last)


def _from_start(solve: Attempting) -> Iterator[Plan]:
    """Plans that stay beside a feasible start, once the others have ended no better than it."""
    yield _start_itself(solve.problem)
    why = "its answer was worse than the start, so it kept close to that"
    yield _plan(Way("ipopt", why, rescaled=True, options=NEARBY), solve)


def _start_itself(problem: Problem) -> Plan:
    found = Result(problem.x0, Status.FAILED, "No solver improved on the start")
    return remedies.as_it_stands("the start", "nothing else was as good", problem, found)


def _fitted(solve: Attempting) -> Iterator[Plan]:
    """For a sum of squares: Gauss-Newton, and Ipopt from there unless that is the answer."""
    if (solver := gauss_newton.solver(solve.problem)) is None:
        return
    yield Plan(solver, "chosen for a sum of squares", solve.problem, seconds=remedies.share(solve))
    if solve.ends[-1].at.finite and solve.ends[-1].quality is not Quality.OPTIMAL:
        way = Way("ipopt", "from the point of Gauss-Newton", rescaled=True, options=NEARBY)
        yield _plan(way, solve, x0=solve.ends[-1].at.x)


def _while_unsettled(plans: Iterator[Plan], solve: Attempting) -> Iterator[Plan]:
    while not _is_settled(solve.ends) and (plan := next(plans, None)) is not None:
        yield plan


def _ways(problem: Problem) -> tuple[Way, ...]:
    if registry.built_in("piqp").traits.refusal(problem) is not None:
        return NLP
    if problem.is_linear:
        tall = np.bincount(problem.functions.jacobian_pattern[1]).max(initial=0) >= _TALL
        return TALL_LP if tall else LP
    large = problem.n + problem.m >= _FILLING[0] and not piqp.is_dense(problem)
    return FILLING_QP if large and qdldl_routines.work(problem) >= _FILLING[1] else QP


def _plans(solve: Attempting) -> Iterator[Plan]:
    problem, ways, cold = solve.problem, _ways(solve.problem), solve.run.cold_start is None
    fits = iter(()) if problem.is_linear else _fitted(solve)
    if solve.run.solved_by and problem.multipliers is not None:
        y, z = np.split(problem.multipliers, [problem.m])
        found = Result(problem.x0, Status.CONVERGED, "Solved", y=y, z=z)
        yield remedies.as_it_stands(solve.run.solved_by, "to audit its answer", problem, found)
    if cold and not problem.m and ways is NLP:
        yield from _while_unsettled(fits, solve)
    if not _is_settled(solve.ends):
        yield from _while_unsettled(starts(_plan(ways[0], solve), solve), solve)
    if cold and problem.m and ways is NLP:
        # Gauss-Newton has only a penalty for the rows, so either may find the better optimum.
        yield from fits
    yield from _while_unsettled(chain(fits, _others(ways, solve)), solve)


def _others(ways: tuple[Way, ...], solve: Attempting) -> Iterator[Plan]:
    problem = solve.problem
    if best_of(solve).quality is Quality.WORSE_THAN_START:
        yield from _from_start(solve)
    for seed, way in enumerate(ways[1:], 1):
        able = not registry.built_in(way.solver).traits.refusal(problem)
        if able and problem.n <= way.variables and problem.n + problem.m <= way.size:
            yield _plan(way, solve, seed)
    first = next(trial for trial in solve.trials if trial.plan.solver.is_built_in)
    stopped = first.status is Status.TIME_LIMIT or first.result.iterations == first.plan.iterations
    if stopped and best_of(solve).quality >= Quality.IMPROVABLE:
        why = "nothing else did better, so the first attempt went on"
        yield Plan(
            first.plan.solver, why, remedies.resumed(first), iterations=first.plan.iterations
        )


@np.errstate(all="ignore")
def _ceiling(problem: Problem) -> float:
    """The objective at the start if that is feasible, and otherwise infinity."""
    at = Point(problem, problem.x0)
    return at.objective if not at.excess.any() and np.isfinite(at.objective) else np.inf


def solve(problem: Problem, run: Run) -> Outcome:
    """Choose by the model's class, audit the answer, and try other ways until none is left."""

    def check(plan: Plan, result: Result, work: Attempting) -> Trial:
        trial = check_optimality(plan, result, work)
        trial.ceiling = _ceiling(problem) if not work.trials else work.trials[0].ceiling
        return trial

    strategy = Strategy(_plans, check, remedies.OF_AUTO)
    work = Attempting(problem, run).follow(strategy)
    best = best_of(work)
    if best.quality >= Quality.WORSE_THAN_START and best.ceiling < np.inf:
        best = work.attempt(_start_itself(problem), strategy)
    elif conflicts_everywhere(best) and not best.plan.solver.traits.iterates:
        # Such a solver gives no point, and this one shows the conflict.
        found = Result(least_violation(best.at), Status.LOCALLY_INFEASIBLE, best.judgement.message)
        judged = check_status(best.plan, found, work).judgement
        best.judgement = judged if judged.status is best.status else best.judgement
    if Quality.OPTIMAL <= best.quality < Quality.FEASIBLE:
        # A point yields to one that is far better. If it is confirmed, that one must be stationary.
        value = best.at.objective - WIDE * problem.magnitude(best.at.objective)
        value -= (
            reach(TOLERANCE)
            * np.nan_to_num(abs(problem.objective(problem.x0) - value), posinf=0)
            * (best.quality is Quality.OPTIMAL)
        )
        worst = Quality.IMPROVABLE if best.quality is Quality.OPTIMAL else Quality.FEASIBLE
        better = (t for t in work.trials if t.quality <= worst and -np.inf < t.at.objective < value)
        best = min(better, key=lambda trial: trial.rank, default=best)
    return work.outcome(best, automatic=True)
