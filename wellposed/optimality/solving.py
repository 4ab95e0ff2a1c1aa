"""One solve, from the solver's claim to a checked outcome."""

from wellposed.optimality.judge import Outcome, judge
from wellposed.solvers import registry
from wellposed.solvers.form import Problem
from wellposed.solvers.run import Run, Solver


def solve(solver: str | Solver, problem: Problem, run: Run) -> Outcome:
    """Run a solver and check what it returns."""
    name, result = registry.call(solver, problem, run)
    return judge(name, problem, run, result)
