"""The covariance of a least-squares fit, from the Jacobian of its residuals."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TypeAlias

import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp

from wellposed._interrupt import interruptible
from wellposed._types import Floats, Indices, Mask
from wellposed.analysis.wording import listing
from wellposed.declaration.labels import numpy_order
from wellposed.expressions import boxes
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import jacobian
from wellposed.expressions.graph import pattern
from wellposed.frontend.solution import Solution
from wellposed.kkt.least_squares import inverse
from wellposed.kkt.reduced_hessian import scaled
from wellposed.modeling.arrays import Array
from wellposed.modeling.arrays.block import as_block
from wellposed.modeling.bounding import selection
from wellposed.modeling.builder import Term
from wellposed.modeling.comparisons import expression_of, is_comparison
from wellposed.modeling.examining import Examined
from wellposed.nlp.point import positive
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import reach
from wellposed.reductions.reformulation import Reformulated
from wellposed.verify.constraint_qualification import activity
from wellposed.verify.finding import Reason

MAX_CHOSEN = 5000  # rows of the table, which has their square in entries
_OFF_CENTRE = 0.1  # A fit may miss its optimum by this many standard errors without a warning.

Chosen: TypeAlias = str | Array | ca.MX


@interruptible()
def covariance(
    solution: Solution,
    residuals: Term | Sequence[Term],
    *,
    absolute: bool = False,
    of: Chosen | Sequence[Chosen] | None = None,
) -> pd.DataFrame:
    """The covariance of the variables of a `solution` that minimizes the squares of `residuals`.

    It is s² (JᵀJ)⁻¹ within the directions that the binding constraints leave free, where s² is the
    sum of squares per degree of freedom, as in SciPy's `curve_fit`. With `absolute`, the residuals
    are divided by their known standard deviations already, and s² is 1. A variable that the data
    cannot determine is named in a warning; its variance is infinite, and its covariances are NaN.

    `of` keeps the table to some variables: a name, a variable, a selection such as `x[:3]`, or a
    list of those. The others still count as fitted, and there can be any number of them.

    >>> m = wp.Model()
    >>> errors = m.continuous("mean") - [1, 2, 3]
    >>> m.minimize((errors**2).sum())
    >>> print(wp.covariance(m.solve(), errors).round(3).loc["mean", "mean"])
    0.333
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"covariance takes a Solution, not a {type(solution).__name__}.")
    declared = solution.declaration
    if solution.status not in (Status.CONVERGED, Status.FAILED) or solution.violations():
        raise ValueError(f"The solve ended as {solution.status}, so its point is no fit.")
    chosen = _chosen(solution, of)
    r, J = _linearized(solution, residuals)
    examined, tolerance = solution.examined(), solution.outcome.tolerance
    if examined.found.reason is Reason.JUMP:
        raise ValueError(examined.found.remark)
    size = examined.found.at.size
    J.resize(len(r), len(size))  # Kinks add variables.
    lengths = np.sqrt(np.bincount(J.indices, J.data**2, len(size)))
    # A variable that no residual sees is scaled by its size, to weigh as much as the others.
    typical = np.median((lengths * size)[seen]) if (seen := lengths > 0).any() else 1.0
    units = np.where(seen, 1 / positive(lengths), size / typical)
    free, A = _binding(examined, tolerance, units)
    moving = free[chosen]
    found = inverse(
        scaled(J, np.ones(len(r)), units)[:, free], A, r, free.cumsum()[chosen[moving]] - 1
    )
    rank = found.rank
    if not absolute and len(r) <= rank:
        raise ValueError(
            f"{len(r)} residuals leave no degree of freedom beside {rank} fitted numbers, so their "
            "variance is unknown. Give the residuals themselves, not their sum; if they are "
            "divided by known standard deviations, pass absolute=True."
        )
    variance = 1.0 if absolute else r @ r / (len(r) - rank)
    own = np.flatnonzero(free[: declared.columns.size])
    moves = np.abs(found.step[: len(own)]) * units[own] > reach(tolerance) * size[own]
    if found.gain > _OFF_CENTRE**2 * variance and moves.any():
        warnings.warn(
            "The solution does not minimize the sum of squares of these residuals, so this is not "
            "its covariance. Check that they are the objective's, with its weights and penalties.",
            stacklevel=3,
        )
    matrix, loose = np.zeros((len(chosen), len(chosen))), np.zeros(len(chosen), bool)
    matrix[np.ix_(moving, moving)], loose[moving] = found.matrix, found.loose
    matrix *= variance * units[chosen] * units[chosen, None]
    return _table(declared.columns.labels(chosen), matrix, loose)


def _chosen(solution: Solution, of: Chosen | Sequence[Chosen] | None) -> Indices:
    """The entries, each variable's in NumPy's order."""
    declared, parts = solution.declaration, [np.zeros(0, np.intp)]
    for given in declared.variables if of is None else of if isinstance(of, list | tuple) else [of]:
        found = selection(declared, given)
        start = declared.columns.slices[found.name].start
        parts.append(start + found.places[numpy_order(found.shape)])
    if len(chosen := pd.unique(np.concatenate(parts))) > MAX_CHOSEN:
        raise ValueError(
            f"The table would have {len(chosen):,} rows, and the limit is {MAX_CHOSEN:,}. "
            "Choose the variables of interest with of=."
        )
    return np.asarray(chosen)


def _measured(residuals: Term) -> Term:
    """Without those for which the data has a gap."""
    if isinstance(residuals, Array) and (gaps := as_block(residuals).missing) is not None:
        return residuals.values[~gaps]
    return residuals


def _linearized(
    solution: Solution, residuals: Term | Sequence[Term]
) -> tuple[Floats, sp.csr_array]:
    declared, what = solution.declaration, "The residuals"
    given = residuals if isinstance(residuals, list | tuple) else [residuals]
    if any(map(is_comparison, given)):
        raise TypeError(f"{what} must be differences, such as prediction - data, not comparisons.")
    parts = (expression_of(_measured(part), what) for part in given)
    column = ca.densify(ca.veccat(ca.MX(0, 1), *parts))
    column = solution.own(column, what)
    boxes.refuse([column], "covariance")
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


def _binding(examined: Examined, tolerance: float, units: Floats) -> tuple[Mask, sp.csr_array]:
    """The variables that are free, and the rows on them. A zero multiplier holds nothing back."""
    at, active, weak = activity(examined.found, tolerance)
    held, m = active & ~weak | at.equal, at.problem.m
    if isinstance(examined.declared, Reformulated):  # A kink of the objective is no constraint.
        held[:m] &= ~examined.declared.of_objective
    rows = scaled(at.normals[:m], np.ones(m), units)[held[:m]][:, free := ~held[m:]]
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    return free, scaled(rows, 1 / positive(lengths), np.ones(rows.shape[1]))[lengths > 0]


def _table(names: list[str], matrix: Floats, loose: Mask) -> pd.DataFrame:
    if loose.any():
        matrix[loose], matrix[:, loose] = np.nan, np.nan
        matrix[loose, loose] = np.inf
        warnings.warn(
            f"The data cannot determine {listing([names[k] for k in np.flatnonzero(loose)])}: "
            "other values fit just as well. Fix or remove one of them, or add data.",
            stacklevel=4,
        )
    return pd.DataFrame(matrix, names, names)
