"""The covariance of a least-squares fit, from the Jacobian of its residuals."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import casadi as ca
import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse as sp

from wellposed._interrupt import checkpoint, interruptible
from wellposed._types import Floats, Mask
from wellposed.analysis.wording import listing
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import jacobian
from wellposed.expressions.graph import pattern
from wellposed.frontend.solution import Solution
from wellposed.modeling.builder import Term
from wellposed.modeling.comparisons import expression_of, is_comparison
from wellposed.modeling.examining import Examined
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import reach
from wellposed.reductions.reformulation import Reformulated
from wellposed.verify.constraint_qualification import activity

MAX_VARIABLES = 5000  # The linear algebra is dense, and takes a minute or two at this size.
_CHUNK = 5_000_000  # entries of the Jacobian that are dense at one time
_EPSILON = np.finfo(float).eps
_NOISE = 50 * _EPSILON  # in a singular value, once every column has length 1
_OFF_CENTRE = 0.1  # A fit may miss its optimum by this many standard errors without a warning.


@interruptible()
def covariance(
    solution: Solution, residuals: Term | Sequence[Term], *, absolute: bool = False
) -> pd.DataFrame:
    """The covariance of the variables of a fit that minimized the sum of squares of `residuals`.

    It is s² (JᵀJ)⁻¹ within the directions that the binding constraints leave free, where s² is the
    sum of squares per degree of freedom, as in SciPy's `curve_fit`. With `absolute`, the residuals
    are divided by their known standard deviations already, and s² is 1. A variable that the data
    cannot determine is named in a warning; its variance is infinite, and its covariances are NaN.
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"covariance takes a Solution, not a {type(solution).__name__}.")
    declared = solution.declaration
    if solution.status not in (Status.CONVERGED, Status.FAILED) or solution.violations():
        raise ValueError(f"The solve ended as {solution.status}, so its point is no fit.")
    _check_size(declared.columns.size)
    r, J = _linearized(solution, residuals)
    examined = solution.examined()
    found = examined.found
    _check_size(len(found.at.x))  # Kinks add variables.
    J.resize(len(r), len(found.at.x))
    R, projected = _triangle(J, r)
    basis = _free_directions(examined, solution.outcome.tolerance, np.linalg.norm(R, axis=0))
    U, sizes, Vt = np.linalg.svd(R @ basis.scaled)
    noise = max(_NOISE, _EPSILON * np.sqrt(len(r))) * max(sizes.max(initial=0), 1)
    rank, own = int((sizes > noise).sum()), slice(declared.columns.size)
    spread = basis.scaled[own] @ (Vt[:rank].T / sizes[:rank])
    if not absolute and len(r) <= rank:
        raise ValueError(
            f"{len(r)} residuals leave no degree of freedom beside {rank} fitted numbers, so their "
            "variance is unknown. Give the residuals themselves, not their sum; if they are "
            "divided by known standard deviations, pass absolute=True."
        )
    variance = 1.0 if absolute else r @ r / (len(r) - rank)
    miss = U[:, :rank].T @ projected
    moves = np.abs(spread @ miss) > reach(solution.outcome.tolerance) * found.at.size[own]
    if miss @ miss > _OFF_CENTRE**2 * variance and moves.any():
        warnings.warn(
            "The solution does not minimize the sum of squares of these residuals, so this is not "
            "its covariance. Check that they are the objective's, with its weights and penalties.",
            stacklevel=3,
        )
    # Rounding tilts an undetermined direction by this much towards the determined ones.
    tilt = np.clip(noise / sizes[:rank].min(initial=1), np.sqrt(_EPSILON), 1e-3)
    loose = np.linalg.norm(basis.unit[own] @ Vt[rank:].T, axis=1) > tilt
    return _table(solution, variance * (spread @ spread.T), loose)


def _check_size(count: int) -> None:
    if count > MAX_VARIABLES:
        raise ValueError(f"The fit has {count:,} variables, and the limit is {MAX_VARIABLES:,}.")


def _linearized(
    solution: Solution, residuals: Term | Sequence[Term]
) -> tuple[Floats, sp.csr_array]:
    declared, what = solution.declaration, "The residuals"
    given = residuals if isinstance(residuals, list | tuple) else [residuals]
    if any(map(is_comparison, given)):
        raise TypeError(f"{what} must be differences, such as prediction - data, not comparisons.")
    column = ca.densify(ca.veccat(ca.MX(0, 1), *(expression_of(part, what) for part in given)))
    column = solution.own(column, what)
    slopes = jacobian(column, declared.x)
    r, entries = (
        Compiled([declared.x, declared.p], e)(solution.outcome.x, solution.problem.p)
        for e in (column, slopes)
    )
    if not (np.isfinite(r).all() and np.isfinite(entries).all()):
        raise ValueError(f"{what} or their derivatives are not finite at the solution.")
    if not len(entries):
        raise ValueError(f"{what} depend on no variable.")
    return r, sp.csr_array((entries, pattern(slopes)), slopes.shape)


def _triangle(J: sp.csr_array, r: Floats) -> tuple[Floats, Floats]:
    """R and Qᵀr of J = QR. JᵀJ is never formed, since that would square the condition number."""
    n = J.shape[1]
    both, step = np.zeros((0, n + 1)), max(_CHUNK // n, n)
    for start in range(0, len(r), step):
        checkpoint()
        rows = slice(start, start + step)
        more = np.column_stack([J[rows].toarray(), r[rows]])
        both = np.asarray(np.linalg.qr(np.vstack([both, more]), "r"))
    return both[:n, :n], both[:n, n]


class _Basis:
    """Orthonormal columns `unit` in scaled variables, and the same as moves of x, `scaled`."""

    def __init__(self, unit: Floats, lengths: Floats) -> None:
        self.unit, self.scaled = unit, unit / lengths[:, None]


def _free_directions(examined: Examined, tolerance: float, lengths: Floats) -> _Basis:
    """The moves that keep each binding row. One whose multiplier is zero holds nothing back."""
    at, active, weak = activity(examined.found, tolerance)
    held, m, seen = active & ~weak | at.equal, at.problem.m, lengths > 0
    if isinstance(examined.declared, Reformulated):  # A kink of the objective is no constraint.
        held[:m] &= ~examined.declared.of_objective
    # A variable that no residual sees is scaled by its size, to weigh as much as the others.
    typical = np.median((lengths * at.size)[seen]) if seen.any() else 1.0
    lengths = np.where(seen, lengths, typical / at.size)
    free = ~held[m:]
    rows = (at.normals[np.flatnonzero(held[:m])][:, free] / lengths[free]).toarray()
    rows = rows[rows.any(axis=1)]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    inner = scipy.linalg.null_space(rows) if len(rows) else np.eye(free.sum())
    unit = np.zeros((len(free), inner.shape[1]))
    unit[free] = inner
    return _Basis(unit, lengths)


def _table(solution: Solution, matrix: Floats, loose: Mask) -> pd.DataFrame:
    """Entries are named as in `Solution.to_frame`, and are in its order."""
    layout = solution.declaration.columns
    order = layout.positions(layout.slices)
    names, matrix, loose = layout.labels(order), matrix[np.ix_(order, order)], loose[order]
    if loose.any():
        matrix[loose], matrix[:, loose] = np.nan, np.nan
        matrix[loose, loose] = np.inf
        warnings.warn(
            f"The data cannot determine {listing([names[k] for k in np.flatnonzero(loose)])}: "
            "other values fit just as well. Fix or remove one of them, or add data.",
            stacklevel=4,
        )
    return pd.DataFrame(matrix, names, names)
