"""One solve of the standard form, by the strategy that suits the solver and the model."""

from collections.abc import Iterator

from wellposed.nlp.problem import Problem
from wellposed.solvers import registry
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Run
from wellposed.strategy import automatic, branch_and_bound, local
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.trial import Plan


def _for_integers(problem: Problem) -> Iterator[Solver]:
    """The installed solvers that can take a model with integers, the best first."""
    installed = registry.available_solvers()
    solvers = (registry.built_in(name) for name in ("highs", "scip", "bonmin") if name in installed)
    able = [solver for solver in solvers if not solver.traits.refusal(problem)]
    return iter(able or [registry.built_in("bonmin")])  # whose refusal then says why


def default_solver(problem: Problem, has_options: bool) -> Solver:
    """Our "auto", unless there are options: those go to Ipopt, or to the first for integers."""
    if not has_options:
        return registry.built_in("auto")
    return next(_for_integers(problem)) if problem.discrete.any() else registry.resolve("ipopt")


def solve(solver: Solver, problem: Problem, run: Run) -> Outcome:
    """Run a solver and check what it returns."""
    if solver.is_auto and run.options:
        raise ValueError(
            'options are one solver\'s own, and "auto" may run several. Name the solver.'
        )
    if problem.discrete.any() or solver.traits.searches:
        solvers = list(_for_integers(problem)) if solver.is_auto else [solver]
        return branch_and_bound.search(solvers, problem, run, solver.is_auto)
    if solver.is_auto:
        return automatic.solve(problem, run)
    done = local.alone(Plan(solver, "as asked", problem), run)
    return done.outcome(local.best_of(done))
