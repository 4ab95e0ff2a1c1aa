"""What to do next, by the trouble that the check of an attempt found."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed.kkt.polish import likely_active, polish
from wellposed.kkt.quadratic_model import QuadraticModel, is_qp
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import transformed
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import LOCAL, PROBE, WIDE, reach
from wellposed.reductions.far_bounds import bound_units, coefficient_units
from wellposed.reductions.scaling import units_at
from wellposed.solvers import registry
from wellposed.solvers.registry import Solver
from wellposed.solvers.traits import Traits
from wellposed.strategy.loop import Attempting, Remedy
from wellposed.strategy.trial import Plan, Quality, Trial
from wellposed.verify.finding import Reason

_FIRST_SHARE, _LATER_SHARE = 0.5, 0.3  # of the time that is left, for one attempt of "auto"
_QP_SHARE = 0.8  # A QP seldom needs a second attempt, and PIQP cannot resume the first.
# With no time limit, a later attempt may take this many times the first, and these many seconds.
_PATIENCE, _GRACE = 5, 5.0
_FINISHING = 100  # iterations for sharpening a point that has converged already
_NEWTON = "Newton's method"
# With such options the user has said when to stop, in the model's own units.
_OWN_STOP = re.compile("tol|eps|target|scal")


def share(solve: Attempting) -> float:
    """The seconds that the next attempt of "auto" may take."""
    if not solve.trials:
        limited = solve.run.time_limit is not None
        return (
            _QP_SHARE if limited and is_qp(solve.problem) else _FIRST_SHARE
        ) * solve.run.time_left()
    if solve.run.time_limit is None:
        return _GRACE + _PATIENCE * solve.trials[0].seconds
    return _LATER_SHARE * solve.run.time_left()


def resumed(trial: Trial) -> Problem:
    """The problem, started where a trial ended, with its multipliers if they are close."""
    balance = trial.judgement.balance
    close = trial.judgement.residuals.within(reach(balance.tolerance))
    return replace(trial.plan.start, x0=trial.at.x, multipliers=balance.y if close else None)


def as_it_stands(name: str, reason: str, problem: Problem, result: Result) -> Plan:
    """A plan that only has a point checked."""
    return Plan(Solver(name, lambda *_: result, Traits(iterates=False)), reason, problem)


def _again(trial: Trial, reason: str) -> Plan:
    start = replace(trial.plan.start, multipliers=None)
    return replace(trial.plan, reason=reason, start=start, continues=True)


def _own_trouble(trial: Trial, solve: Attempting) -> Plan | None:
    """An adapter knows an option that cures what it met."""
    plan, remedy = trial.plan, trial.plan.solver.traits.remedy
    result, sound = trial.result, trial.status is Status.CONVERGED
    result = replace(result, status=trial.status) if sound else result
    if remedy is None or (found := remedy(plan.start, result)) is None:
        return None
    if found[1].keys() & (plan.options | solve.run.options).keys():
        return None
    return replace(_again(trial, found[0]), options=plan.options | found[1])


def _overlooked_numbers(trial: Trial, solve: Attempting) -> Plan | None:
    """The solver took a far bound for none, or dropped a coefficient, and that may matter."""
    plan, found, traits = trial.plan, trial.result, trial.plan.solver.traits
    if not plan.solver.is_built_in or found.status is Status.TIME_LIMIT:
        return None
    problem, units, what = plan.start, None, "took a far bound for none"
    if plan.units is not None:
        problem = transformed(problem, plan.units).problem
        found = replace(found, x=found.x / plan.units.columns)
    elif (units := coefficient_units(problem, traits, found, solve.run.tol)) is not None:
        what = "cannot take coefficients of such sizes"
    if (units := units or bound_units(problem, traits, found)) is None:
        return None
    again = _again(trial, f"it {what}, so it ran again in other units")
    return replace(again, units=units if plan.units is None else plan.units * units)


def _stopped_early(trial: Trial, solve: Attempting) -> Plan | None:
    """A solver's tolerances are absolute, so in small units it may stop far from the answer."""
    plan, run, units = trial.plan, solve.run, None
    if not (trial.judgement.early and plan.solver.is_built_in) or trial.quality is Quality.OPTIMAL:
        return None
    stuck = plan.continues and np.array_equal(plan.start.x0, trial.at.x)
    if stuck or plan.iterations == _FINISHING or any(map(_OWN_STOP.search, run.options)):
        return None
    with suppress(OutOfTime), deadline(run.time_left()):
        units = units_at(trial.judgement.balance, run)
    if units is None:
        return None
    short = trial.status is Status.CONVERGED and plan.solver.traits.iterates
    why = "its own tolerance stopped it early, so it went on in rescaled units"
    return replace(
        _again(trial, why),
        start=resumed(trial),
        units=units,
        iterations=_FINISHING if short else np.inf,
    )


def _nearly_there(trial: Trial, solve: Attempting) -> Plan | None:
    """Newton's method finishes a point that is close to a stationary one."""
    balance, found, end = trial.judgement.balance, trial.finding, None
    if found is None:
        near = trial.judgement.residuals.within(reach(balance.tolerance))
        if trial.status is Status.CONVERGED or not (near and balance.at.finite):
            return None
    elif found.settled or (found.near is not None and found.near.within() and found.exact):
        return None
    if trial.plan.solver.name == _NEWTON:
        return None
    with (
        suppress(OutOfTime, np.linalg.LinAlgError),
        deadline(share(solve)),
        np.errstate(all="ignore"),
    ):
        side, local = likely_active(balance), found and found.local
        end = polish(local or QuadraticModel(balance.at, balance.y * (side != 0), side), LOCAL)
    if end is None:
        return None
    y, z = np.split(end.signed_multipliers, [solve.problem.m])
    result = Result(end.at.x, Status.FAILED, trial.judgement.message, y=y, z=z)
    solve.run.record(end.at.x)
    why = "the point was close to a stationary one, but not close enough"
    return as_it_stands(_NEWTON, why, solve.problem, result)


def _found_by_the_audit(trial: Trial, solve: Attempting) -> Plan | None:
    """The audit's polish has reached a KKT point already, only too far away to count."""
    found = trial.finding
    if found is None or found.local is None or found.reason is not Reason.FAR:
        return None
    return _nearly_there(trial, solve) if found.exact and found.local.error <= PROBE else None


def _way_down(trial: Trial, solve: Attempting) -> Plan | None:
    """The point is a saddle, or the audit knows another direction in which it improves."""
    found = trial.finding
    if found is None or found.direction is None or found.reason is Reason.FAR:
        return None
    ran = (t.plan.solver for t in solve.trials[::-1] if t.plan.solver.is_built_in)
    solver = next(ran, registry.built_in("ipopt"))
    if solver.traits.quadratic_only:
        return None
    off = found.at.moved(WIDE * found.direction / found.at.length(found.direction))
    why = "the audit found a way down, so it started again a step along that"
    start = replace(solve.problem, x0=off.x, multipliers=None)
    return Plan(solver, why, start, seconds=share(solve))


# What one solver does to make its own status true.
OF_A_SOLVER = (
    Remedy(_own_trouble, times=2),
    Remedy(_overlooked_numbers, times=3),  # Each brings far bounds in by 16 digits or more.
    Remedy(_stopped_early, times=3),  # Each gains four digits, and doubles have sixteen.
)
# What "auto" does, which also has the audit's findings.
OF_AUTO = (
    Remedy(_found_by_the_audit),
    *OF_A_SOLVER,
    Remedy(_nearly_there, times=3),
    Remedy(_way_down, times=4),
)
