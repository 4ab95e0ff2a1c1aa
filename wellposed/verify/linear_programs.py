"""How far a linear function can go over a polyhedron around zero, in any units."""

import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.nlp.tolerances import EXACT

_SWEEPS = 20  # of scaling, each of which takes the geometric mean of every row and column to 1
_FEASIBLE = 1e-9  # the simplex method's tolerances, once the entries are near 1


def equilibrated(matrix: sp.csr_array) -> tuple[sp.csr_array, Floats, Floats]:
    """diag(r) matrix diag(c) with entries near 1, and the powers of two r and c."""
    entries = sp.coo_array(matrix)
    entries.eliminate_zeros()
    logs, shifts = np.log2(np.abs(entries.data)), [np.zeros(size) for size in matrix.shape]
    for axis in (0, 1) * _SWEEPS:
        left = logs + shifts[0][entries.row] + shifts[1][entries.col]
        owners, size = entries.coords[axis], matrix.shape[axis]
        counts = np.maximum(np.bincount(owners, minlength=size), 1)
        shifts[axis] -= np.bincount(owners, left, size) / counts
    r, c = (np.exp2(np.round(shift), dtype=float) for shift in shifts)
    entries.data = entries.data * r[entries.row] * c[entries.col]
    return sp.csr_array(entries), r, c


class Polyhedron:
    """The d with lower <= matrix d <= upper, of which 0 is one. Each LP starts from the last."""

    def __init__(self, matrix: sp.csr_array, lower: Floats, upper: Floats) -> None:
        import highspy

        self._matrix, scale, _ = equilibrated(matrix)
        room = np.abs([lower, upper]) * scale
        room = room[(room > 0) & (room < np.inf)]
        self._scale = scale / (np.median(room) if len(room) else 1.0)
        self._lower, self._upper = lower * self._scale, upper * self._scale
        self._highs = highs = highspy.Highs()
        highs.silent()
        highs.setOptionValue("presolve", "off")
        highs.setOptionValue("simplex_strategy", 4)  # primal, since the point stays feasible
        highs.setOptionValue("small_matrix_value", EXACT)
        highs.setOptionValue("primal_feasibility_tolerance", _FEASIBLE)
        highs.setOptionValue("dual_feasibility_tolerance", _FEASIBLE)
        (m, n), A = matrix.shape, self._matrix
        highs.addVars(n, np.full(n, -np.inf), np.full(n, np.inf))
        highs.addRows(m, self._lower, self._upper, A.nnz, A.indptr[:-1], A.indices, A.data)

    def _least(self, cost: Floats) -> float:
        checkpoint()
        highs = self._highs
        highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
        for _ in range(2):
            highs.run()
            match highs.getModelStatus().name:
                case "kOptimal" | "kModelEmpty":
                    return float(highs.getObjectiveValue())
                case "kUnbounded" | "kUnboundedOrInfeasible":
                    return -np.inf
            highs.clearSolver()  # The last basis was a bad start.
        return np.nan

    def extent(self, row: int, lower: float, upper: float) -> tuple[float, float]:
        """A row's least and most, with these bounds in place of its own; NaN if unknown."""
        scale, (start, end) = self._scale[row], self._matrix.indptr[row : row + 2]
        cost = np.zeros(self._matrix.shape[1])
        cost[self._matrix.indices[start:end]] = self._matrix.data[start:end]
        self._highs.changeRowBounds(row, lower * scale, upper * scale)
        least, most = self._least(cost), -self._least(-cost)
        self._highs.changeRowBounds(row, self._lower[row], self._upper[row])
        return least / scale, most / scale
