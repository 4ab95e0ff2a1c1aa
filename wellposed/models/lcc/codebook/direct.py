"""Minimize bᵀHb - 2rᵀb within bounds, for many r and one positive definite H."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from wellposed._types import Floats
from wellposed.models.lcc.coder.compiling import compiled

_MAX_FACTORIZED = 4096  # past this a dense factor is slow, large, and deaf to Ctrl-C
_MAX_SWEEPS = 20_000
_WORK_PER_CALL = 1e8


@compiled()
def _sweeps(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    diagonal: np.ndarray,
    R: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    B: np.ndarray,
    count: int,
) -> bool:
    """Minimize over one row of B at a time. Return whether a sweep has left B as it was."""
    slope = np.empty(B.shape[1])
    for _ in range(count):
        change = size = 0.0
        for j in range(len(B)):
            for c in range(len(slope)):
                slope[c] = R[j, c]
            for at in range(starts[j], starts[j + 1]):
                k, h = columns[at], values[at]
                for c in range(len(slope)):
                    slope[c] -= h * B[k, c]
            for c in range(len(slope)):
                best = min(max(B[j, c] + slope[c] / diagonal[j], lower[j, c]), upper[j, c])
                change += diagonal[j] * (best - B[j, c]) ** 2
                size += diagonal[j] * best**2
                B[j, c] = best
        if change <= 1e-27 * size:
            return True
    return False


class SharedHessian:
    """H and its Cholesky factor. Coordinate descent takes over where a bound is in the way."""

    def __init__(self, H: sparse.csr_matrix) -> None:
        self._H, self._factor = H, None
        if H.shape[0] <= _MAX_FACTORIZED:
            self._factor = linalg.cho_factor(H.toarray().T, overwrite_a=True)

    def minimize(self, R: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[Floats, bool]:
        """Return a minimizer for each column of R, and whether all have converged."""
        if self._factor is None:
            free = np.zeros(R.shape)
        else:
            free = linalg.cho_solve(self._factor, R, check_finite=False)
        B, H = np.clip(free, lower, upper), self._H
        todo = np.flatnonzero((free != B).any(axis=0) | (self._factor is None))
        if len(todo) == 0:
            return B, True
        parts = [np.ascontiguousarray(part[:, todo]) for part in (R, lower, upper, B)]
        count = int(np.clip(_WORK_PER_CALL / (H.nnz * len(todo)), 1, _MAX_SWEEPS))
        arguments: Any = H.indptr, H.indices, H.data, H.diagonal(), *parts, count
        converged = any(_sweeps(*arguments) for _ in range(_MAX_SWEEPS // count))
        B[:, todo] = parts[-1]
        return B, converged
