"""What the branch-and-bound solvers share: their tolerances are absolute, and so need units."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed.expressions.algebra import Algebra
from wellposed.expressions.bridge import Array
from wellposed.solvers.form import Problem
from wellposed.solvers.run import Run
from wellposed.solvers.units import Units

# Above the first, rounding hides nothing from them; the second is their own default.
_TIGHTEST, _LOOSEST = 1e-9, 1e-6
# Quantities of at least this size lose little to those tolerances, and keep the user's units.
_ORDINARY = 1 / 64
# HiGHS and SCIP take a smaller coefficient for zero.
_ZERO = 1e-9
# Beside its row's largest coefficient, one below this share is rounding error, such as cos(pi/2).
_NOISE = 1e-14
# Violations of several rows add up in the objective.
_BLUR = 10

DROPPED = "It takes coefficients below 1e-9 for zero, so its bound is withheld: rescale the model"


def feasibility(run: Run) -> float:
    """How far a solver may violate a row, or miss a whole number."""
    return float(np.clip(100 * run.tol, _TIGHTEST, _LOOSEST))


def resolution(unit: float) -> float:
    """The difference that a solver cannot see in an objective of this unit."""
    return _BLUR * _LOOSEST * unit


def _unit(size: Any) -> Any:
    return np.where((size > 0) & (size < _ORDINARY), size, 1.0)


def units(problem: Problem, weights: Any, sizes: Array | None = None) -> Units:
    """Units that enlarge what is small. Nothing is shrunk, since that would blur it.

    `weights` has a row for the objective and for each constraint, and a column for each variable
    and then for each nonlinear term. `sizes` bounds those terms.
    """
    extent = np.maximum(np.abs(problem.lower), np.abs(problem.upper))
    columns = np.where(problem.discrete, 1.0, _unit(extent))
    terms = np.zeros(0) if sizes is None else np.where(np.isfinite(sizes), sizes, 1.0)
    rows = _unit(abs(weights @ sp.diags_array(np.append(columns, terms))).max(axis=1).toarray())
    return Units(rows[0], columns, rows[1:])


def algebra(problem: Problem) -> Algebra:
    """The problem's sums and operations, kept for the latest parameters and bounds."""
    key = np.concatenate([problem.p, problem.lower, problem.upper]).tobytes()
    kept = problem.functions.solvers.get("algebra")
    if kept is None or kept[0] != key:
        found = Algebra(problem.functions.tape, problem.p, problem.lower, problem.upper)
        kept = problem.functions.solvers["algebra"] = key, found
    return kept[1]


def nonlinear_units(problem: Problem) -> Units:
    """The same for any model. Raises `TooLarge` if its sums cannot be written out."""
    found = algebra(problem)
    return units(problem, found.outputs[:, :-1], np.maximum(-found.lower, found.upper)[problem.n :])


def drops(matrix: Any) -> bool:
    """Whether a solver would take a coefficient that matters for zero."""
    matrix = abs(sp.csr_array(matrix))
    largest = matrix.max(axis=1).toarray().repeat(np.diff(matrix.indptr))
    return bool(((matrix.data <= _ZERO) & (matrix.data > _NOISE * largest)).any())


def usable_start(problem: Problem, run: Run) -> bool:
    """Whether the start is feasible as it stands, or else was chosen by the user."""
    return is_feasible(problem, run) or bool(
        (problem.x0 != np.clip(0, problem.lower, problem.upper)).any()
    )


def is_feasible(problem: Problem, run: Run) -> bool:
    """Whether a solver would accept the start as a solution."""
    x = problem.x0
    whole = (x == np.round(x))[problem.discrete].all()
    fits = problem.violation(x).max() <= feasibility(run)
    return bool(whole and fits and np.isfinite(problem.objective(x)))
