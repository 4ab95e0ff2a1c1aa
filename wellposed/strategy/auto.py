"""The solver "auto": choose by the model's class, audit the answer, and recover."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed._types import Floats
from wellposed.kkt.polish import likely_active, polish
from wellposed.kkt.quadratic_model import QuadraticModel, curved_rows, is_qp
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.residuals import Balance
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import LOCAL, MARGIN, TOLERANCE, WIDE, reach, shortfall
from wellposed.reductions.scaling import units_at
from wellposed.solvers import registry
from wellposed.strategy import warm
from wellposed.strategy.campaign import OPTIONS_FOR_AUTO, Campaign, Trial
from wellposed.strategy.outcome import Outcome
from wellposed.verify.distance import Distance
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.optimality import examine
from wellposed.verify.verdict import Verdict

_FIRST_SHARE, _LATER_SHARE = 0.5, 0.3  # of the time that is left, for one attempt
_QP_SHARE = 0.8  # A QP seldom needs a second attempt, and PIQP cannot resume the first.
# With no time limit, a later attempt may take this many times the first, and these many seconds.
_PATIENCE, _GRACE = 5, 5.0
_STEPS_OFF = 4  # saddles in a row
_ACTIVE_SET_SIZE = 2000  # Beyond this many variables, active-set methods take too long for a try.
_DENSE_SIZE = 1000  # Beyond this many variables and rows, one step of SLSQP outlasts a time limit.
_SHARPEST = 1e-11  # the least `tol` that solvers still reach
_NEWTON = "Newton's method"


class Plan(NamedTuple):
    """One way to solve. `shake` moves the start by that share of the variables' sizes."""

    solver: str
    reason: str
    rescaled: bool = False
    shake: float = 0.0
    settings: dict[str, Any] | None = None


def _plans(problem: Problem) -> Iterator[Plan]:
    """The ways to try, the likeliest first."""
    small = problem.n <= _ACTIVE_SET_SIZE
    if registry.refusal(registry.built_in("piqp"), problem) is None:
        if problem.functions.degrees[0] <= 1:
            yield Plan("highs", "chosen for a linear program")
            yield Plan("piqp", "another solver")
        else:
            yield Plan("piqp", "chosen for a convex QP")
        yield Plan("piqp", "with a tighter tolerance", settings={"tol": _SHARPEST})
        yield Plan("ipopt", "another solver")
        if small:
            yield Plan("highs", "an active-set solver")
        yield Plan("ipopt", "in units that suit the start", rescaled=True)
        return
    adaptive = {"options": {"mu_strategy": "adaptive"}}
    yield Plan("ipopt", "chosen for a nonlinear model")
    yield Plan("ipopt", "in units that suit the start", rescaled=True)
    yield Plan(
        "ipopt", "with an adaptive barrier, from beside the start", False, WIDE / 10, adaptive
    )
    if small:
        yield Plan("uno", "another solver")
    yield Plan("ipopt", "from a moved start", shake=WIDE)
    yield Plan("ipopt", "without second derivatives", settings={"hessian": "limited-memory"})
    if problem.n + problem.m <= _DENSE_SIZE:
        yield Plan("slsqp", "another solver")
    yield Plan("ipopt", "from a start that is moved far", rescaled=True, shake=1.0)


class Auto:
    """Tries one plan after another, until the audit has nothing against the answer."""

    def __init__(self, campaign: Campaign) -> None:
        self.campaign, self.problem, self.run = campaign, campaign.problem, campaign.run
        self._source: dict[Trial, str] = {}  # the solver whose point Newton's method finished

    def solve(self) -> Outcome:
        if self.run.options:
            raise ValueError(OPTIONS_FOR_AUTO)
        trials, ends = self.campaign.trials, list[Trial]()
        for number, plan in enumerate(_plans(self.problem)):
            solver = registry.built_in(plan.solver)
            if number and (self.run.spent or registry.refusal(solver, self.problem)):
                continue
            ends.append(self._follow_up(solver, self._try(solver, plan, number)))
            if self._is_final(ends):
                break
        best = min(ends, key=lambda trial: trial.rank)
        if best.rank[0] > 3 and not self.run.spent and trials[0].status is Status.TIME_LIMIT:
            solver = registry.built_in(trials[0].record.solver)
            why = "nothing else did better, so the first attempt went on"
            resumed = self.campaign.pursue(solver, why, self.campaign.resumed(trials[0]))
            best = min(best, self._audited(resumed), key=lambda trial: trial.rank)
        if 1 < best.rank[0] < 5:  # An unconfirmed point, as on a plateau, yields to a far better.
            value = best.judgement.at.objective
            better = [t for t in trials if (5, -np.inf) < t.rank < (5, value - WIDE * abs(value))]
            best = min(better, key=lambda trial: trial.rank, default=best)
        return self.campaign.outcome(best, self._source.get(best, best.record.solver))

    def _share(self) -> float:
        if not self.campaign.trials:
            return (_QP_SHARE if is_qp(self.problem) else _FIRST_SHARE) * self.run.time_left()
        if self.run.time_limit is None:
            return _GRACE + _PATIENCE * self.campaign.trials[0].record.seconds
        return _LATER_SHARE * self.run.time_left()

    def _try(self, solver: registry.BuiltIn, plan: Plan, seed: int) -> Trial:
        problem, units = replace(self.problem, multipliers=None), None
        if plan.shake or plan.rescaled:
            at = Point(problem, np.clip(problem.x0, problem.lower, problem.upper))
            at = at.shaken(plan.shake * at.size, seed)
            problem = replace(problem, x0=at.x)
            with suppress(OutOfTime), deadline(self.run.time_left()), np.errstate(all="ignore"):
                none = Balance(at, np.zeros(len(at.lower)), TOLERANCE)
                units = units_at(none, self.run, zoom=False) if plan.rescaled else None
        with self.run.attempt(seconds=self._share(), **plan.settings or {}):
            if not self.campaign.trials:
                return warm.begin(self.campaign, solver, plan.reason)
            return self.campaign.pursue(solver, plan.reason, problem, units)

    def _audited(self, trial: Trial) -> Trial:
        balance, began = trial.judgement.balance, time.perf_counter()
        if trial.status is Status.CONVERGED and self.run.stopped is None:
            with suppress(OutOfTime), deadline(self.run.time_left()):
                trial.finding = examine(self.problem, balance.at.x, balance.y, balance.tolerance)
                seconds = trial.record.seconds + time.perf_counter() - began
                trial.record = replace(trial.record, verdict=trial.finding.verdict, seconds=seconds)
        return trial

    def _follow_up(self, solver: registry.BuiltIn, trial: Trial) -> Trial:
        """Finish a point that is nearly there, and step off one that is no optimum."""
        best = trial = self._finished(self._audited(trial))
        for _ in range(_STEPS_OFF):
            found = trial.finding
            if found is None or found.direction is None or found.reason is Reason.FAR:
                break
            if self.run.spent or registry.traits(solver).quadratic_only:
                break
            off = found.at.moved(WIDE * found.direction / found.at.length(found.direction))
            why = "the audit found a way down, so it started again a step along that"
            with self.run.attempt(seconds=self._share()):
                start = replace(self.problem, x0=off.x, multipliers=None)
                after = self.campaign.pursue(solver, why, start)
            after = self._finished(self._audited(after))
            best = min(best, after, key=lambda one: one.rank)
            if not after.judgement.at.objective < trial.judgement.at.objective:
                break
            trial = after
        return best

    def _finished(self, trial: Trial) -> Trial:
        """The KKT point that Newton's method reaches from a trial's, if that is better."""
        balance, found = trial.judgement.balance, trial.finding
        if found is None:
            near = trial.judgement.residuals.within(reach(balance.tolerance))
            if trial.status is Status.CONVERGED or not (near and balance.at.finite):
                return trial
        elif found.verdict is Verdict.LOCAL_OPTIMUM:
            return self._sharpened(trial, found)
        elif found.settled or (found.near is not None and found.near.within() and found.exact):
            return trial
        began, end = time.perf_counter(), None
        with (
            suppress(OutOfTime, np.linalg.LinAlgError),
            deadline(self._share()),
            np.errstate(all="ignore"),
        ):
            side = likely_active(balance)
            local = found.local if found is not None else None
            end = polish(
                local or QuadraticModel(balance.at, np.where(side != 0, balance.y, 0), side), LOCAL
            )
        if end is None or self.run.stopped is not None:
            return trial
        why = "the point was close to a stationary one, but not close enough"
        polished = self._audited(self._enter(end, trial, why, began))
        return polished if polished.rank[0] < trial.rank[0] else trial

    def _sharpened(self, trial: Trial, found: Finding) -> Trial:
        """The KKT point that the audit reached and confirmed, if it is visibly better."""
        near, tolerance = found.near, trial.judgement.balance.tolerance
        if near is None or not near.gain > MARGIN * tolerance / shortfall(tolerance):
            return trial
        why = "the audit had found the last digits"
        sharp = self._enter(near.local, trial, why, time.perf_counter())
        if sharp.status is not Status.CONVERGED:
            return trial
        at, judged = sharp.judgement.at, sharp.judgement
        near = Distance(at, near.local, tolerance)
        y, residuals = judged.balance.y, judged.residuals
        sharp.finding = replace(found, at=at, y=y, residuals=residuals, near=near)
        sharp.record = replace(sharp.record, verdict=found.verdict)
        return sharp

    def _enter(self, end: QuadraticModel, source: Trial, why: str, began: float) -> Trial:
        y, m = _signed(end), self.problem.m
        result = Result(end.at.x, Status.FAILED, source.judgement.message, y=y[:m], z=y[m:])
        self.run.record(end.at.x)
        trial = self.campaign.enter(_NEWTON, why, result, began)
        self._source[trial] = source.record.solver
        return trial

    def _is_final(self, ends: list[Trial]) -> bool:
        """Whether no other plan is likely to give a better answer."""
        last = ends[-1]
        if last.status is Status.LOCALLY_INFEASIBLE:
            return not curved_rows(self.problem).any()  # Its certificate then holds everywhere.
        if last.rank[0] == 5:  # No solver converges on a kink, so two that end on one will do.
            at = last.judgement.at
            alike = [t for t in ends if at.length(t.judgement.at.x - at.x) <= reach(TOLERANCE)]
            return len(alike) > 1 and _is_on_kink(at)
        if last.finding is None or last.finding.verdict is Verdict.LOCAL_OPTIMUM:
            return last.status in (Status.CONVERGED, Status.UNBOUNDED)
        # A point that the audit cannot decide stands, once another plan has ended no better.
        stands = [trial for trial in ends if trial.rank[0] == 2]
        return len(stands) >= 3


def _is_on_kink(at: Point) -> bool:
    """Whether the objective or an active row may have a kink here."""
    problem, near = at.problem, TOLERANCE * at.size
    objective, rows = problem.functions.kinked(problem.p, at.x - near, at.x + near)
    return objective or bool((rows & (at.room()[1][: problem.m] <= TOLERANCE)).any())


def _signed(local: QuadraticModel) -> Floats:
    """The multipliers without those of the wrong sign, which are rounding error."""
    return np.where(local.at.equal | (local.y * local.side > 0), local.y, 0)
