"""One solve, from the solver's claim to a checked outcome."""

from wellposed.nlp.problem import Problem
from wellposed.solvers import registry
from wellposed.solvers.run import Run, Solver
from wellposed.strategy import search, warm
from wellposed.strategy.campaign import Campaign
from wellposed.strategy.outcome import Outcome


def default_solver(problem: Problem) -> Solver | str:
    """Ipopt where it can take the model, and otherwise the first solver that can."""
    return (
        registry.built_in(next(search.candidates(problem))) if problem.discrete.any() else "ipopt"
    )


def solve(solver: str | Solver, problem: Problem, run: Run) -> Outcome:
    """Run a solver and check what it returns."""
    if problem.discrete.any() or registry.traits(solver).searches:
        searching = search.Search(problem, run)
        return searching.choose() if registry.is_auto(solver) else searching.solve(solver)
    campaign = Campaign(problem, run)
    if registry.is_auto(solver):
        from wellposed.strategy.auto import Auto  # A plain solve need not load the audit.

        return Auto(campaign).solve()
    return campaign.outcome(warm.begin(campaign, solver, "as asked"))
