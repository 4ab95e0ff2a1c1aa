"""What a solve needs in order to run in another process."""

from wellposed.solvers import registry
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.run import Run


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
