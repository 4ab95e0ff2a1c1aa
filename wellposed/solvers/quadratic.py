"""Recognize a convex QP or an LP, and read off its matrices."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from wellposed.expressions.bridge import Array
from wellposed.solvers.form import Problem


@dataclass(frozen=True, eq=False)
class QuadraticProgram:
    """min ½ x'Px + q'x subject to lower <= Ax <= upper and the problem's bounds on x."""

    P: sp.csc_array
    q: Array
    A: sp.csc_array
    lower: Array
    upper: Array

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in (self.P.data, self.q, self.A.data)) and not (
            np.isnan(self.lower).any() or np.isnan(self.upper).any()
        )


def extract(problem: Problem) -> QuadraticProgram:
    origin = np.zeros(problem.n)
    offset = problem.constraints(origin)
    with np.errstate(invalid="ignore"):
        return QuadraticProgram(
            problem.hessian(origin, np.zeros(problem.m)),
            problem.gradient(origin),
            problem.jacobian(origin),
            problem.row_lower - offset,
            problem.row_upper - offset,
        )


def _is_semidefinite(P: sp.csc_array) -> bool:
    """By the signs of the pivots of a symmetric factorization, after scaling to a unit diagonal."""
    diagonal, sums = P.diagonal(), abs(P).sum(axis=0)
    if (2 * diagonal >= sums).all():
        return True
    if (diagonal[sums > 0] <= 0).any():
        return False
    scale = sp.diags_array(1 / np.sqrt(np.where(diagonal > 0, diagonal, 1)))
    shifted = sp.csc_array(scale @ P @ scale + 1e-9 * sp.eye_array(len(diagonal)))
    try:
        factors = splu(
            shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:  # a zero pivot
        return False
    return bool((factors.perm_r == factors.perm_c).all() and (factors.U.diagonal() > 0).all())


def check(problem: Problem) -> str | None:
    """Why this is not a convex QP or an LP, or None if it is one."""
    quadratic, affine = problem.functions.is_quadratic
    if not all(affine):
        return "a constraint is not linear, and it takes only LPs and convex QPs"
    if not quadratic:
        return "the objective is not quadratic, and it takes only LPs and convex QPs"
    P = problem.hessian(np.zeros(problem.n), np.zeros(problem.m))
    if np.isfinite(P.data).all() and not _is_semidefinite(P):
        return "the objective is not convex (or not concave, if it is maximized)"
    return None
