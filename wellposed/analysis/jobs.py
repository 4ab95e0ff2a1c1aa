"""Solves that the analysis runs for itself, here or in another process."""

from typing import Any

from wellposed.optimality import solving
from wellposed.optimality.judge import Outcome
from wellposed.solvers import registry
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.run import Run


def run_ipopt(problem: Problem, *, tol: float, max_iter: int, **options: Any) -> Outcome:
    """Solve a standard form that belongs to no Model."""
    run = Run(
        problem,
        tol=tol,
        max_iter=max_iter,
        time_limit=None,
        hessian="exact",
        options=options,
        verbose=False,
    )
    return solving.solve("ipopt", problem, run)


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
