"""What the branch-and-bound solvers share: their tolerances are absolute, and so need units."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, SparseMatrix
from wellposed.expressions.algebra import Algebra
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.reduction import Units
from wellposed.solvers.run import Run

_JUMPS = "rounding", "condition", "sign"
# Above the first, rounding hides nothing from them; the second is their own default.
_TIGHTEST, _LOOSEST = 1e-9, 1e-6
# Quantities of at least this size lose little to those tolerances, and keep the user's units.
_ORDINARY = 1 / 64
# They take a cost of 1e-7 for zero. The objective is multiplied up until none is below this.
_FAINT = 1e-4
# From this size or spread on, their tolerances come close to the rounding error of a row.
_WIDE = 1e7
# Beside its row's largest coefficient, one below this share is rounding error, such as cos(pi/2).
_NOISE = 1e-14
# Violations of several rows add up in the objective.
_BLUR = 10
# A dip matters from this share of a function's change, and is sought in so many variables.
_DIP, _PROBED = 1e-2, 200


def feasibility(run: Run) -> float:
    """How far a solver may violate a row, or miss a whole number."""
    return float(np.clip(100 * run.tol, _TIGHTEST, _LOOSEST))


def linear_gap(run: Run) -> float:
    """The relative gap at which a MILP's search ends. By default none, which no offset enlarges."""
    return run.tol if 100 * run.tol > _LOOSEST else 0.0


def resolution(unit: float) -> float:
    """The difference that a solver cannot see in an objective of this unit."""
    return _BLUR * _LOOSEST * unit


def _unit(size: Any) -> Any:
    return np.where((size > 0) & (size < _ORDINARY), size, 1.0)


def units(problem: Problem, weights: Any, sizes: Floats | None = None) -> Units:
    """Units that enlarge what is small. Nothing is shrunk, since that would blur it.

    `weights` has a row for the objective and for each constraint, and a column for each variable
    and then for each nonlinear term. `sizes` bounds those terms.
    """
    columns = np.where(problem.discrete, 1.0, _unit(_extent(problem)))
    terms = np.zeros(0) if sizes is None else np.where(np.isfinite(sizes), sizes, 1.0)
    scaled = sp.csr_array(abs(weights @ sp.diags_array(np.append(columns, terms))))
    rows = _unit(scaled.max(axis=1).toarray())
    costs = scaled[:1, : problem.n] / rows[0]
    least = _least(costs, _extent(problem) / columns)[0]
    return Units(rows[0] * np.clip(least / _FAINT, 1 / _WIDE, 1), columns, rows[1:])


def _extent(problem: Problem) -> Floats:
    return np.maximum(np.abs(problem.lower), np.abs(problem.upper))


def _least(matrix: SparseMatrix, extent: Floats) -> Floats:
    """Each row's smallest coefficient, of those that matter over their variable's range."""
    rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    noise = _NOISE * matrix.max(axis=1).toarray()[rows]
    reach = extent[matrix.indices]
    matters = (matrix.data > noise) | np.isfinite(reach)
    matters &= matrix.data * reach > _LOOSEST / _BLUR
    least = np.full(matrix.shape[0], np.inf)
    np.minimum.at(least, rows[matters], matrix.data[matters])
    return least


def jumps(problem: Problem) -> str | None:
    """Why slopes say nothing of the integers: a jump depends on one."""
    if not problem.functions.has_kinks:
        return None
    tape = problem.functions.tape
    moved = np.append(problem.discrete, np.zeros(len(tape) - problem.n, bool))
    for stage in tape.stages:
        moved[stage.entries] = stage.any(moved[stage.operands])
        if stage.operation.kink_name in _JUMPS and moved[stage.entries].any():
            return f"it would take the {stage.operation.kink_name} of an integer for smooth"
    return None


def algebra(problem: Problem) -> Algebra:
    """The problem's sums and operations, kept for the latest parameters and bounds."""
    key = np.concatenate([problem.p, problem.lower, problem.upper]).tobytes()
    kept = problem.functions.cache.get("algebra")
    if kept is None or kept[0] != key:
        found = Algebra(problem.functions.tape, problem.p, problem.lower, problem.upper)
        kept = problem.functions.cache["algebra"] = key, found
    return kept[1]


def nonlinear_units(problem: Problem) -> Units:
    """The same for any model. Raises `TooLarge` if its sums cannot be written out."""
    found = algebra(problem)
    return units(problem, found.outputs[:, :-1], np.maximum(-found.lower, found.upper)[problem.n :])


def doubt(problem: Problem, weights: Any, units: Units, x: Floats) -> str:
    """Why the numbers are beyond what a solver's bound can be trusted with, if they are.

    `weights` is as for `units`, and x is the solver's answer.
    """
    tall = sp.diags_array(1 / np.append(units.objective, units.rows))
    matrix = sp.csr_array(abs(tall @ weights[:, : problem.n] @ sp.diags_array(units.columns)))
    least, most = _least(matrix, _extent(problem) / units.columns), matrix.max(axis=1).toarray()
    if least[0] < _FAINT / 2:
        return "the objective has a coefficient too small for it to see"
    if (most[1:] >= _WIDE * np.minimum(least[1:], 1)).any() or (least[1:] <= 1 / _WIDE).any():
        return (
            f"a row has a big M, or other coefficients that reach or span {_WIDE:.0e}: rescale it"
        )
    if not np.abs(x / units.columns).max() < _BLUR * _WIDE:
        return f"a variable reaches {_BLUR * _WIDE:.0e}"
    return ""


def hides_a_dip(problem: Problem, units: Units, x: Floats) -> bool:
    """Whether the model is much better at a value that a solver cannot tell from zero."""
    edge, at = _LOOSEST * units.columns, Point(problem, x)
    near = (problem.lower >= 0) & (problem.lower < edge) & (edge < problem.upper)
    if problem.is_linear or not (near := near & ~problem.discrete).any():
        return False
    # The answer itself may switch the dip off, by an integer or a factor of zero.
    base = at.shaken(at.size / 2, 0)
    much = _DIP * np.append(np.abs(base.gradient) @ base.size, base.steepness)

    def badness(entry: int, value: float) -> Floats:
        there = base.moved(np.zeros(problem.n))
        there.x[entry] = value
        return np.append(there.objective, there.violation)

    for entry in np.flatnonzero(near)[:_PROBED].tolist():
        lower = problem.lower[entry]
        seen = np.fmin(badness(entry, edge[entry]), badness(entry, 0) if lower == 0 else np.inf)
        inside = np.geomspace(edge[entry], max(lower, _LOOSEST**4 * edge[entry]), 5)[1:]
        if any((badness(entry, value) < seen - much).any() for value in inside):
            return True
    return False


def doubted(found: Result, why: str) -> Result:
    """The result, without its bound if there is a reason to doubt that."""
    message = f"{found.message}. That is only a heuristic answer, since {why}"
    return replace(found, message=message, bound=None) if why else found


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
