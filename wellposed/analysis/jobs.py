"""The finding at a Solution's point."""

import numpy as np

from wellposed.analysis.smoothing import Examined, examined
from wellposed.frontend.solution import Solution
from wellposed.reductions.kinks.smooth import smoothed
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
