"""One solve of the standard form, by the strategy that suits the solver and the model."""

from collections.abc import Iterator
from dataclasses import replace

from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.solvers import registry
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Run
from wellposed.strategy import branch_and_bound, local
from wellposed.strategy.loop import Attempting, Remedy, Strategy
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.trial import Plan, Quality, Trial


def _for_integers(problem: Problem) -> Iterator[Solver]:
    """The installed solvers that can take a model with integers, the best first."""
    installed = registry.available_solvers()
    solvers = (registry.built_in(name) for name in ("highs", "scip", "bonmin") if name in installed)
    return (solver for solver in solvers if not solver.traits.refusal(problem))


def default_solver(problem: Problem) -> Solver:
    """Ipopt where it can take the model, and otherwise the first solver that can."""
    return next(_for_integers(problem)) if problem.discrete.any() else registry.resolve("ipopt")


def _misled(trial: Trial, solve: Attempting) -> Plan | None:
    """Branch and bound leaned on its own tolerances."""
    plan = trial.plan
    if not (trial.misled and plan.solver.is_built_in and solve.run.tol > local.SHARPEST):
        return None
    start = replace(plan.start, x0=trial.at.x) if trial.quality <= Quality.FEASIBLE else plan.start
    why = "its answer failed our checks, so it ran again with tighter tolerances"
    return replace(plan, reason=why, start=start, tol=local.SHARPEST)


def solve(solver: Solver, problem: Problem, run: Run) -> Outcome:
    """Run a solver and check what it returns."""

    def searches(solve: Attempting) -> Iterator[Plan]:
        reason = "chosen for a model with integers" if solver.is_auto else "as asked"
        for one in _for_integers(problem) if solver.is_auto else [solver]:
            yield Plan(one, reason, problem)
            if local.best_of(solve).status is not Status.FAILED:
                return
            reason = "another solver"

    if solver.is_auto and run.options:
        raise ValueError(
            'options are one solver\'s own, and "auto" may run several. Name the solver.'
        )
    if problem.discrete.any() or solver.traits.searches:
        strategy = Strategy(searches, branch_and_bound.check, [Remedy(_misled)])
        done = Attempting(problem, run).follow(strategy)
    elif solver.is_auto:
        return local.automatically(problem, run)
    else:
        done = local.alone(Plan(solver, "as asked", problem), run)
    return done.outcome(local.best_of(done), automatic=solver.is_auto)
