"""Branch-and-bound solves: which solver runs, when it runs again, and which answer is kept."""

import time
from collections.abc import Iterator
from dataclasses import replace

from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.solvers import registry
from wellposed.solvers.run import Run, Solver
from wellposed.strategy.campaign import OPTIONS_FOR_AUTO
from wellposed.strategy.outcome import Attempt, Attempts, Outcome
from wellposed.strategy.vetting import AS_IT_STANDS, Vetting
from wellposed.verify import integers

_TIGHT = 1e-11  # the `tol` at which these solvers take their tightest tolerances


def candidates(problem: Problem) -> Iterator[str]:
    """The installed solvers that can take a model with integers, the best first."""
    installed = registry.available_solvers()
    for name in ("highs", "scip", "bonmin"):
        if name in installed and not registry.refusal(registry.built_in(name), problem):
            yield name


class Search:
    """Runs such solvers on one problem, and keeps the record."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self.run, self._ends = problem, run, list[Outcome]()

    def solve(self, solver: str | Solver, reason: str = "as asked") -> Outcome:
        """Run one solver, and once more with tighter tolerances if those misled it."""
        misled, run = self._attempt(solver, reason, self.problem), self.run
        end = self._ends[-1]
        if misled and registry.is_built_in(solver) and run.tol > _TIGHT and not run.spent:
            feasible = integers.is_feasible(self.problem, end.x, end.tolerance)
            with run.attempt(tol=_TIGHT):
                why = "its answer failed our checks, so it ran again with tighter tolerances"
                self._attempt(solver, why, replace(self.problem, x0=end.x) if feasible else None)
        return self._best()

    def choose(self) -> Outcome:
        """The work of "auto": each solver that can take the model, until one gives an answer."""
        if self.run.options:
            raise ValueError(OPTIONS_FOR_AUTO)
        reason = "chosen for a model with integers"
        for name in candidates(self.problem):
            end = self.solve(registry.built_in(name), reason)
            if end.status is not Status.FAILED or self.run.spent:
                break
            reason = "another solver"
        return replace(self._best(), automatic=True)

    def _attempt(self, solver: str | Solver, reason: str, start: Problem | None) -> bool:
        """Run and check, and return whether the solver was misled."""
        problem, run, began = start or self.problem, self.run, time.perf_counter()
        name, result = registry.call(solver, problem, run)
        seconds = time.perf_counter() - began
        end = (check := Vetting(problem, run, name, result)).outcome()
        own = Attempt(name, reason, end.status, None, result.iterations or 0, seconds)
        ours = [attempt for attempt in end.attempts if attempt.reason != AS_IT_STANDS]
        kept = not any(attempt.kept for attempt in ours)
        run.build_time += end.build_time
        self._ends.append(
            replace(
                end,
                solver=name,
                attempts=Attempts([replace(own, kept=kept), *ours]),
                iterations=own.iterations,
                evaluations=None,
                steps=[*run.steps, (run.elapsed, end.x)],
            )
        )
        return check.misled

    def _best(self) -> Outcome:
        def rank(end: Outcome) -> tuple[bool, bool, float]:
            feasible = integers.is_feasible(self.problem, end.x, end.tolerance)
            doubtful = end.status is not Status.CONVERGED or bool(end.claim and end.claim.refuted)
            return not feasible, doubtful, end.objective if feasible else 0.0

        ends = self._ends
        best = ends[0] if len(ends) == 1 else min(ends, key=rank)
        attempts = [replace(a, kept=a.kept and end is best) for end in ends for a in end.attempts]
        return replace(
            best,
            attempts=Attempts(attempts),
            iterations=sum(end.iterations for end in ends),
            build_time=self.run.build_time,
            solve_time=self.run.elapsed,
        )
