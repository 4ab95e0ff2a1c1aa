"""What the analysis needs of a Solution and of a solver, here or in another process."""

import numpy as np

from wellposed.analysis.smoothing import Examined, examined
from wellposed.frontend.solution import Solution
from wellposed.nlp.problem import Problem, Result
from wellposed.reductions.kinks.smooth import smoothed
from wellposed.solvers import registry
from wellposed.solvers.run import Run
from wellposed.verify.finding import Finding


def examined_solution(solution: Solution, tolerance: float | None = None) -> Examined:
    """Examine where a solver stopped, by default at the tolerance that decided its status."""
    declared, outcome = solution.declaration, solution.outcome
    same = tolerance in (None, outcome.tolerance)
    if same and outcome.finding is not None and smoothed(declared, solution._p) is None:
        return Examined(declared, outcome.finding)
    y = np.concatenate([outcome.y, outcome.z])
    given, tolerance = y if np.isfinite(y).all() else None, tolerance or outcome.tolerance
    return examined(declared, solution.problem, outcome.x, given, tolerance, outcome)


def examine_solution(solution: Solution, tolerance: float | None = None) -> Finding:
    """The finding alone. For a model with kinks, its x goes on past the declared variables."""
    return examined_solution(solution, tolerance).found


class _Named:
    def __init__(self, name: str, solve: registry.Solver) -> None:
        self.__name__, self._solve = name, solve
        self.integers = registry.traits(solve).integers

    def __call__(self, problem: Problem, run: Run) -> Result:
        return self._solve(problem, run)


def portable(solver: str | registry.Solver) -> str | registry.Solver:
    """The solver in a form that a worker understands. An unknown name raises here, at once.

    A registered name means nothing in another process, so its function travels instead.
    """
    name, solve = registry.resolve(solver)
    return _Named(name, solve) if callable(solver) or solver in registry._registered else solver
