"""One solve, from the solver's claim to a checked outcome."""

from wellposed.optimality import warm
from wellposed.optimality.campaign import Campaign
from wellposed.optimality.outcome import Outcome
from wellposed.solvers import registry
from wellposed.solvers.form import Problem
from wellposed.solvers.run import Run, Solver


def solve(solver: str | Solver, problem: Problem, run: Run) -> Outcome:
    """Run a solver and check what it returns."""
    campaign = Campaign(problem, run)
    if registry.is_auto(solver):
        from wellposed.optimality.auto import Auto  # A plain solve need not load the audit.

        return Auto(campaign).solve()
    return campaign.outcome(warm.begin(campaign, solver, "as asked"))
