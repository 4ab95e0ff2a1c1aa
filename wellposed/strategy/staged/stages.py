"""Several solves, of models that stand for one, within the limits and the record of one run."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import Reduction
from wellposed.nlp.residuals import Residuals
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import acceptance
from wellposed.reductions.reformulation import Reformulated
from wellposed.solvers import registry
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Run, Step
from wellposed.strategy.outcome import Attempt, Attempts, Outcome
from wellposed.verify.finding import Finding


class Examined(NamedTuple):
    """A finding, and the declaration whose standard form it is about."""

    declared: Declaration
    found: Finding


Solve = Callable[[Declaration, Problem, Solver, Run], Outcome]
Examine = Callable[[Declaration, Problem, Floats, Floats | None, float], Examined]


def posed(model: Reformulated, x: Floats, p: Floats) -> Problem:
    """Its standard form, started at what stands for a point of the model before it."""
    problem = model.problem(model.extended(x), p)
    start, new = problem.x0.copy(), slice(len(x), None)
    start[new] = np.clip(start, problem.lower, problem.upper)[new]
    return replace(problem, x0=start)


class Stages:
    """`problem` is a standard form of `model`, and `further` solves what stands for it."""

    def __init__(self, model: Declaration, problem: Problem, run: Run, further: Solve) -> None:
        self.model, self.problem, self.run, self.further = model, problem, run, further
        self._attempts: list[tuple[Attempt, Attempts | None]] = []

    def solve(
        self,
        solver: Solver,
        why: str,
        problem: Problem,
        model: Declaration | None = None,
        *,
        limit: int | None = None,
        solve: Solve | None = None,
    ) -> Outcome:
        """One stage, of at most `limit` iterations. With its own `solve`, it leaves no history."""
        run = self.run
        limits = [
            n for n in (limit, run.max_iter and run.max_iter - run.iterations) if n is not None
        ]
        inner = Run(
            problem,
            tol=run.tol,
            max_iter=max(min(limits), 0) if limits else None,
            time_limit=max(run.total_time_left(), 1e-9),
            hessian=run.hessian,
            options={} if solver.is_auto else run.options,
            verbose=run.verbose,
        )
        if run.watch is not None and solve is None:
            inner.watch = lambda x, *_: run.show(x) or run.should_stop()  # type: ignore[func-returns-value]
        began, found = (
            run.elapsed,
            (solve or self.further)(model or self.model, problem, solver, inner),
        )
        run.halted()
        run.iterations += found.iterations * (solve is None)
        run.build_time += found.build_time
        n, steps = self.problem.n, found.steps * (solve is None)
        run.steps += [
            s._replace(seconds=began + s.seconds, x=s.x[:n] if isinstance(s.x, np.ndarray) else s.x)
            for s in steps
        ]
        reasons = [
            why or found.attempts[0].reason,
            *(attempt.reason for attempt in found.attempts[1:]),
        ]
        self._attempts += [
            (replace(a, reason=r), found.attempts)
            for a, r in zip(found.attempts, reasons, strict=True)
        ]
        return replace(found, steps=[])

    def call(
        self, solver: Solver, why: str, problem: Problem, reduction: Reduction | None = None
    ) -> Result:
        """Run a solver, whose claim is left unchecked."""
        began = self.run.elapsed
        registry.check(solver, problem)
        found = registry.call(solver, problem, self.run, reduction)
        attempt = Attempt(
            solver.name, why, found.status, None, found.iterations or 0, self.run.elapsed - began
        )
        self._attempts.append((attempt, None))
        return found

    def restored(self, found: Outcome) -> Outcome:
        """A stage's outcome, whose first variables and rows are ours, as the whole solve's."""
        problem, run = self.problem, self.run
        x, status = found.x[: problem.n], found.status
        if run.spent and (status is Status.FAILED or status is Status.ITERATION_LIMIT):
            status = run.stopped or Status.ITERATION_LIMIT
        attempts = [replace(a, kept=a.kept and own is found.attempts) for a, own in self._attempts]
        if attempts and not any(attempt.kept for attempt in attempts):
            attempts[-1] = replace(attempts[-1], status=status, verdict=None, kept=True)
        objective = problem.objective(x)
        return replace(
            found, status=status, x=x, y=found.y[: problem.m], z=found.z[: problem.n],
            objective=objective, claim=found.claim and found.claim.at(objective),
            iterations=run.iterations, steps=run.steps, attempts=Attempts(attempts),
            build_time=run.build_time, solve_time=run.elapsed, finding=None, inner=None,
        )  # fmt: skip

    def checked(
        self,
        solver: Solver,
        status: Status,
        message: str,
        x: Floats,
        y: Floats,
        residuals: Residuals,
    ) -> Outcome:
        """The outcome at a point that was judged after `call`."""
        rows, bounds = np.split(y, [self.problem.m])
        given = residuals, acceptance(self.run.tol), 0, None, list[Step](), 0.0, 0.0, Attempts()
        return self.restored(Outcome(solver.name, status, message, x, rows, bounds, 0.0, *given))
