"""Recognize a convex QP or an LP, and read off its matrices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.expressions.semidefinite import semidefinite
from wellposed.nlp.problem import Problem

# Solvers of convex QPs cope with data rounded this coarsely. No verdict rests on it.
_NEARLY_CONVEX = 1e-9


@dataclass(frozen=True, eq=False)
class QuadraticProgram:
    """min ½ x'Px + q'x subject to lower <= Ax <= upper and the problem's bounds on x."""

    triangle: sp.csc_array  # the upper one of P
    q: Floats
    A: sp.csc_array
    lower: Floats
    upper: Floats

    @cached_property
    def P(self) -> sp.csc_array:
        return _symmetric(self.triangle).T

    @property
    def finite(self) -> bool:
        parts = self.triangle.data, self.q, self.A.data
        return all(np.isfinite(part).all() for part in parts) and not (
            np.isnan(self.lower).any() or np.isnan(self.upper).any()
        )


def _by_columns(values: Floats, pattern: Any, height: int, width: int) -> sp.csc_array:
    starts = np.searchsorted(pattern[1], np.arange(width + 1)).astype(np.int32)
    return sp.csc_array((values, pattern[0].copy(), starts), (height, width))


def _symmetric(triangle: sp.csc_array) -> sp.csr_array:
    """The whole of a matrix, from its upper triangle by sorted columns."""
    rows, size = triangle.indices, triangle.shape[0]
    columns = np.arange(size, dtype=rows.dtype).repeat(np.diff(triangle.indptr))
    above = rows != columns
    i, j = np.append(columns, rows[above]), np.append(rows, columns[above])
    order = np.argsort(i, kind="stable")
    starts = np.searchsorted(i[order], np.arange(size + 1)).astype(rows.dtype)
    values = np.append(triangle.data, triangle.data[above])[order]
    return sp.csr_array((values, j[order], starts), triangle.shape)


class _Matrices:
    """What does not depend on the bounds. It is kept for the latest parameters."""

    def __init__(self, problem: Problem) -> None:
        functions, n, m, origin = problem.functions, problem.n, problem.m, np.zeros(problem.n)
        self.p = problem.p.copy()
        self.q, self.offset = problem.gradient(origin), problem.constraints(origin)
        slopes = functions.evaluator.jacobian.evaluate(origin, self.p)
        self.A = _by_columns(slopes, functions.jacobian_pattern, m, n)
        curvature = functions.evaluator.hessian.evaluate(origin, self.p, 1.0, np.zeros(m))
        self.triangle = _by_columns(curvature, functions.hessian_pattern, n, n)

    @classmethod
    def of(cls, problem: Problem) -> "_Matrices":
        kept = problem.functions.cache.get("matrices")
        if kept is None or not np.array_equal(kept.p, problem.p):
            kept = problem.functions.cache["matrices"] = cls(problem)
        return kept

    @cached_property
    def is_convex(self) -> bool:
        """Entries that are not finite are left for the solve to report."""
        finite = np.isfinite(self.triangle.data).all()
        return bool(not finite or semidefinite(_symmetric(self.triangle), _NEARLY_CONVEX).all())


def extract(problem: Problem) -> QuadraticProgram:
    """The matrices are shared between calls: copy one before changing it."""
    found = _Matrices.of(problem)
    with np.errstate(invalid="ignore"):
        lower, upper = problem.row_lower - found.offset, problem.row_upper - found.offset
    return QuadraticProgram(found.triangle, found.q, found.A, lower, upper)


def check(problem: Problem) -> str | None:
    """Why this is not a convex QP or an LP, or None if it is one."""
    quadratic, affine = problem.functions.is_quadratic
    if not all(affine):
        return "a constraint is not linear, and it takes only LPs and convex QPs"
    if not quadratic:
        return "the objective is not quadratic, and it takes only LPs and convex QPs"
    if not _Matrices.of(problem).is_convex:
        return "the objective is not convex (or not concave, if it is maximized)"
    return None
