"""What the analysis needs of a Solution and of a solver, here or in another process."""

import numpy as np

from wellposed.modeling.solution import Solution
from wellposed.optimality.examine import examine
from wellposed.optimality.finding import Finding
from wellposed.solvers import registry
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.run import Run


def examine_solution(solution: Solution, tolerance: float | None = None) -> Finding:
    """Examine where a solver stopped, by default at the tolerance that decided its status."""
    outcome = solution._outcome
    if outcome.finding is not None and tolerance in (None, outcome.tolerance):
        return outcome.finding
    y = np.concatenate([outcome.y, outcome.z])
    return examine(solution._problem, outcome.x, y, tolerance or outcome.tolerance)


class _Named:
    def __init__(self, name: str, solve: registry.Solver) -> None:
        self.__name__, self._solve = name, solve

    def __call__(self, problem: Problem, run: Run) -> Result:
        return self._solve(problem, run)


def portable(solver: str | registry.Solver) -> str | registry.Solver:
    """The solver in a form that a worker understands. An unknown name raises here, at once.

    A registered name means nothing in another process, so its function travels instead.
    """
    name, solve = registry.resolve(solver)
    return _Named(name, solve) if callable(solver) or solver in registry._registered else solver
