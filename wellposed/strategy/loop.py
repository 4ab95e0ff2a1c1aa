"""The one loop of attempts: reduce, run, check, and pick the next plan by what the check found."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import acceptance
from wellposed.reductions.presolve import presolved
from wellposed.reductions.scaling import first_units
from wellposed.solvers import registry
from wellposed.solvers.run import Run
from wellposed.strategy.outcome import Attempt, Attempts, Outcome
from wellposed.strategy.trial import Plan, Trial


@dataclass(frozen=True)
class Remedy:
    """`plan` gives the next plan after a trial that shows one kind of trouble, and otherwise None.

    It is used up to `times` times for each of a strategy's own plans.
    """

    plan: Callable[[Trial, Attempting], Plan | None]
    times: int = 1


@dataclass(frozen=True)
class Strategy:
    """`plans` yields the ways to try, and sees how each ended before it is asked for the next."""

    plans: Callable[[Attempting], Iterator[Plan]]
    check: Callable[[Plan, Result, Attempting], Trial]
    remedies: Sequence[Remedy]


class Attempting:
    """One solve in progress. `ends` has the best trial that each plan and its remedies came to."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self.run = problem, run
        self.trials, self.ends = list[Trial](), list[Trial]()

    def follow(self, strategy: Strategy) -> Attempting:
        """Try plans until there are no more, or the limits are spent."""
        plans, used, tried = strategy.plans(self), Counter[Remedy](), set[tuple[Remedy, Trial]]()
        plan, remedy = next(plans, None), None
        while plan is not None:
            trial = self.attempt(plan, strategy)
            if remedy is None:
                self.ends.append(trial)
                used.clear()
            elif trial.beats(self.ends[-1]):
                self.ends[-1] = trial
            if self.run.spent:
                break
            for remedy in strategy.remedies:
                if used[remedy] < remedy.times and (remedy, self.ends[-1]) not in tried:
                    tried.add((remedy, self.ends[-1]))
                    if (plan := remedy.plan(self.ends[-1], self)) is not None:
                        used[remedy] += 1
                        break
            else:
                plan, remedy = next(plans, None), None
        return self

    def attempt(self, plan: Plan, strategy: Strategy) -> Trial:
        """Reduce, run and check."""
        run, solver, began, reduction = self.run, plan.solver, time.perf_counter(), None
        with run.attempt(
            tol=plan.tol,
            options=plan.options,
            hessian=plan.hessian,
            seconds=plan.seconds,
            iterations=plan.iterations,
            owed=plan.owed,
        ):
            # If time runs out on the way, the call says so.
            with run.building(), suppress(OutOfTime), deadline(run.time_left()):
                if solver.is_built_in:
                    registry.check(solver, plan.start)
                    plan = replace(plan, units=plan.units or first_units(plan.start))
                    reduction = presolved(plan.start, solver.traits, plan.units)
            run.rescaled = plan.units is not None
            result = registry.call(solver, plan.start, run, reduction)
            trial = strategy.check(plan, result, self)
        trial.seconds, trial.steps = time.perf_counter() - began, len(run.steps)
        self.trials.append(trial)
        return trial

    def attempts(self, kept: Trial) -> Attempts:
        """The record of every run."""
        records = []
        for trial in self.trials:
            own = Attempt(
                trial.plan.solver.name,
                trial.plan.reason,
                trial.status,
                trial.finding.verdict if trial.finding else None,
                trial.result.iterations or 0,
                trial.seconds - sum(attempt.seconds for attempt in trial.polish),
                kept=not any(attempt.kept for attempt in trial.polish),
                linear_solver=trial.result.linear_solver,
            )
            records += [replace(a, kept=a.kept and trial is kept) for a in (own, *trial.polish)]
        return Attempts(records)

    def outcome(self, kept: Trial, *, automatic: bool = False) -> Outcome:
        """The answer of the solve, under the name of the solver whose work it is."""
        run, judged, m = self.run, kept.judgement, self.problem.m
        status, message = judged.status, judged.message
        if run.stopped is not None and status is Status.FAILED:  # It might have gone on.
            status, message = run.stopped, self.trials[-1].judgement.message
        earlier = (trial.plan.solver for trial in self.trials[self.trials.index(kept) :: -1])
        y = judged.balance.y * (1 if kept.has_duals else np.nan)
        counts = [t.result.evaluations for t in self.trials if t.result.evaluations is not None]
        return Outcome(
            next(
                (solver for solver in earlier if solver.is_built_in or solver.traits.iterates),
                kept.plan.solver,
            ).name,
            status,
            message,
            judged.at.x,
            y[:m],
            y[m:],
            judged.at.objective,
            judged.residuals,
            acceptance(run.tol),
            run.iterations,
            sum(counts) if counts else None,
            run.steps[: kept.steps],
            run.build_time,
            run.elapsed,
            self.attempts(kept),
            automatic,
            kept.finding,
            kept.bound,
        )
