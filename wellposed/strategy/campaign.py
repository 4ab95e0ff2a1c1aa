"""The attempts of one solve, which share its limits. The best of them is the answer."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import acceptance, reach
from wellposed.nlp.units import Units
from wellposed.reductions.scaling import units_at
from wellposed.solvers import registry
from wellposed.solvers.run import Run, Solver
from wellposed.strategy.outcome import Attempt, Attempts, Outcome
from wellposed.verify.finding import Finding
from wellposed.verify.first_order import Judgement, judge
from wellposed.verify.verdict import Verdict

_RESCALINGS = 3  # Each gains four digits, and doubles have sixteen.
_FINISHING = 100  # iterations for sharpening a point that has converged already
# With such options the user has said when to stop, in the model's own units.
_OWN_STOP = re.compile("tol|eps|target|scal")
OPTIONS_FOR_AUTO = 'options are one solver\'s own, and "auto" may run several. Name the solver.'


@dataclass(eq=False)
class Trial:
    """An attempt with its point. `steps` is the length of the history when it ended."""

    record: Attempt
    judgement: Judgement
    steps: int
    finding: Finding | None = None

    @property
    def status(self) -> Status:
        return self.judgement.status

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is better: a confirmed optimum, a stationary point, a feasible one, any other."""
        found, judged = self.finding, self.judgement
        objective = float(np.nan_to_num(judged.at.objective, nan=np.inf))
        if judged.status is Status.UNBOUNDED:
            return 0, 0.0
        if judged.status is Status.CONVERGED:
            if found is None:
                return 2 + judged.early, objective
            beaten = found.direction is not None or found.verdict is not Verdict.UNDECIDED
            return 1 if found.verdict is Verdict.LOCAL_OPTIMUM else 2 + 2 * beaten, objective
        if judged.status is Status.LOCALLY_INFEASIBLE:
            return 6, float(judged.at.violation.sum())
        if judged.residuals.primal <= judged.balance.tolerance and judged.at.finite:
            return 5, objective
        return 7, float(np.nan_to_num(judged.at.violation.sum(), nan=np.inf))


class Campaign:
    """Runs solvers on one problem, judges each result, and keeps the record."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self.run, self.trials = problem, run, list[Trial]()
        self._log: list[Attempt | Trial] = []
        self._evaluations: list[int] = []

    def attempt(
        self,
        solver: str | Solver,
        reason: str,
        start: Problem | None = None,
        units: Units | None = None,
    ) -> Trial:
        """Run a solver once, from the start and the multipliers of `start`."""
        run, began, restarts = self.run, time.perf_counter(), len(self.run.restarts)
        name, result = registry.call(solver, start or self.problem, run, units)
        iterations = result.iterations or 0
        for given_up in run.restarts[restarts:]:
            count, seconds = given_up.result.iterations or 0, given_up.seconds
            # Its own claim of success is not repeated, since it was not good enough to keep.
            status = given_up.result.status
            status = Status.FAILED if status is Status.CONVERGED else status
            self._log.append(Attempt(given_up.solver, reason, status, None, count, seconds))
            reason, iterations, began = given_up.reason, iterations - count, began + seconds
        result = replace(result, iterations=iterations)
        return self.enter(name, reason, result, began, rescaled=units is not None)

    def enter(
        self, name: str, reason: str, result: Result, began: float, *, rescaled: bool = False
    ) -> Trial:
        """Judge a result, and add it to the record."""
        judged = judge(name, self.problem, self.run, result, rescaled=rescaled)
        seconds = time.perf_counter() - began
        record = Attempt(name, reason, judged.status, None, result.iterations or 0, seconds)
        self.trials.append(Trial(record, judged, len(self.run.steps)))
        self._log.append(self.trials[-1])
        if result.evaluations is not None:
            self._evaluations.append(result.evaluations)
        return self.trials[-1]

    def pursue(
        self,
        solver: str | Solver,
        reason: str,
        start: Problem | None = None,
        units: Units | None = None,
    ) -> Trial:
        """Run a solver and, while its own tolerance stops it early, rescale and go on."""
        run, best = self.run, self.attempt(solver, reason, start, units)
        last = best
        for _ in range(_RESCALINGS):
            if not last.judgement.early or run.spent or not registry.is_built_in(solver):
                break
            if any(map(_OWN_STOP.search, run.options)) or not (units := self.units(last)):
                break
            converged, before = best.status is Status.CONVERGED, last
            why = "its own tolerance stopped it early, so it went on in rescaled units"
            short = converged and registry.traits(solver).iterates
            with run.attempt(iterations=_FINISHING if short else np.inf):
                last = self.attempt(solver, why, self.resumed(last), units)
            # The later of two equals has come further.
            best = last if last.rank[0] <= best.rank[0] or last.rank < best.rank else best
            stuck = np.array_equal(last.judgement.at.x, before.judgement.at.x)
            if converged or stuck or best is not last:
                break
        return best

    def units(self, trial: Trial) -> Units | None:
        """Units for going on from a trial's point."""
        with suppress(OutOfTime), deadline(self.run.time_left()):
            return units_at(trial.judgement.balance, self.run)
        return None

    def resumed(self, trial: Trial) -> Problem:
        """The problem, started where a trial ended, with its multipliers if they are close."""
        balance = trial.judgement.balance
        close = trial.judgement.residuals.within(reach(balance.tolerance))
        return replace(self.problem, x0=balance.at.x, multipliers=balance.y if close else None)

    def outcome(self, kept: Trial, solver: str | None = None) -> Outcome:
        """The answer of the solve. With `solver`, "auto" names the one whose work it is."""
        run, judged, m = self.run, kept.judgement, self.problem.m
        attempts = Attempts(
            replace(entry.record, kept=entry is kept) if isinstance(entry, Trial) else entry
            for entry in self._log
        )
        status, message = judged.status, judged.message
        if run.stopped is not None and status is Status.FAILED:  # It might have gone on.
            status, message = run.stopped, self.trials[-1].judgement.message
        return Outcome(
            solver or kept.record.solver,
            status,
            message,
            judged.at.x,
            judged.balance.y[:m],
            judged.balance.y[m:],
            judged.at.objective,
            judged.residuals,
            acceptance(run.tol),
            sum(attempt.iterations for attempt in attempts),
            sum(self._evaluations) if self._evaluations else None,
            run.steps[: kept.steps],
            run.build_time,
            run.elapsed,
            attempts,
            solver is not None,
            kept.finding,
        )
