"""Models with tables, norms or black boxes, which are solved in stages and judged as others."""

from functools import partial

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.nlp.problem import Problem
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Run
from wellposed.strategy import solving
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.staged import boxes, norms, tables
from wellposed.strategy.staged.stages import Examined, Stages
from wellposed.verify.optimality import examine

# Each gives None where it does not apply, and hands the models that it makes to those after it.
_KINDS = tables, norms, boxes


def solve(
    model: Declaration, problem: Problem, solver: Solver, run: Run, first: int = 0
) -> Outcome:
    """Solve a standard form of a model."""
    for k, kind in list(enumerate(_KINDS, 1))[first:]:
        stages = Stages(model, problem, run, partial(solve, first=k))
        if (found := kind.solve(stages, solver)) is not None:
            return found
    return solving.solve(solver, problem, run)


def examined(
    model: Declaration,
    problem: Problem,
    x: Floats,
    y: Floats | None,
    tolerance: float,
    first: int = 0,
) -> Examined:
    """Judge a point of a standard form of a model."""
    for k, kind in list(enumerate(_KINDS, 1))[first:]:
        if (
            found := kind.examined(model, problem, x, y, tolerance, partial(examined, first=k))
        ) is not None:
            return found
    return Examined(model, examine(problem, x, y, tolerance))
