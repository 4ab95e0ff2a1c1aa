"""Linear algebra for a Hessian H on the null space of constraint gradients A.

Both are expected to have entries of about 1 at most. Small or full problems use the SVD, and large
sparse ones never form a dense n-by-n matrix.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.linalg import splu

from wellposed.solvers.bridge import Array

Mask = NDArray[np.bool_]

FLAT = 1e-11  # Curvature below this is rounding error.
DEPENDENT = 1e-8  # So is a singular value below this.
DENSE_SIZE = 250


def reduce(H: sp.sparray, A: sp.sparray) -> "Dense | Sparse":
    """H on the null space of A, in whichever form suits their size."""
    n, rows = H.shape[0], A.shape[0]
    full = H.nnz > 0.2 * n * n or A.nnz > 0.2 * n * max(n, rows)
    return Dense(H, A) if n <= DENSE_SIZE or full else Sparse(H, A)


class Dense:
    """An orthonormal basis of the null space, and the eigenvalues of H on it."""

    exact = True

    def __init__(self, H: sp.sparray, A: sp.sparray) -> None:
        self.H, self.A = H, A
        n, rows = H.shape[0], A.shape[0]
        U, sigma, Vt = np.linalg.svd(A.toarray(), full_matrices=rows < n)
        rank = int((sigma > DEPENDENT).sum())
        self._U, self._sigma = U, sigma
        self._inverse = Vt[:rank].T / sigma[:rank], U[:, :rank].T
        self._null = Vt[rank:].T

    @cached_property
    def _modes(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self._null.T @ (self.H @ self._null))
        return values, self._null @ vectors

    def restore(self, c: Array) -> Array:
        """The shortest d that minimizes ‖A d + c‖."""
        return -self._inverse[0] @ (self._inverse[1] @ c)

    def fit(self, g: Array) -> Array:
        """The shortest y that minimizes ‖A'y + g‖."""
        return -(g @ self._inverse[0]) @ self._inverse[1]

    def solve(self, g: Array, c: Array) -> tuple[Array, Array]:
        """d and y with H d + A'y = -g and A d = -c. A slope with no curvature gives a long d."""
        values, modes = self._modes
        d = self.restore(c)
        slopes, flat = (g + self.H @ d) @ modes, np.abs(values) <= FLAT
        slopes[flat & (np.abs(slopes) <= 1e-13 * max(1, np.abs(g).max()))] = 0
        d = d - modes @ (slopes / np.where(flat, FLAT, values))
        return d, self.fit(g + self.H @ d)

    def exceeds(self, floor: float) -> bool:
        """Whether the curvature is surely above `floor` in every direction."""
        return self.lowest[0] > floor

    @property
    def lowest(self) -> tuple[float, Array | None]:
        """The least curvature and its direction; infinity and None if there is no direction."""
        values, modes = self._modes
        return (float(values[0]), modes[:, 0]) if len(values) else (np.inf, None)

    def lowest_in(self, units: Array) -> Array | None:
        """The direction of least curvature, if lengths are those of `units * v`."""
        if not self._null.shape[1]:
            return None
        basis = np.linalg.qr(units[:, None] * self._null)[0] / units[:, None]
        return np.asarray(basis @ np.linalg.eigh(basis.T @ (self.H @ basis))[1][:, 0])

    def dependent(self, threshold: float = DEPENDENT) -> Mask:
        """The rows that take part in a combination that is shorter than `threshold`."""
        kept = self._U[:, self._sigma > threshold]
        return np.asarray(1 - (kept**2).sum(axis=1) > max(1e-10, 100 * threshold**2))


class _Factors:
    """LU factors of [[H + a I, A'], [A, -b I]], where a and b only keep the matrix regular."""

    def __init__(self, H: sp.sparray, A: sp.sparray, a: float, b: float) -> None:
        self.n, rows = H.shape[0], A.shape[0]
        self._exact = sp.block_array([[H, A.T], [A, None]], format="csr")
        shift = np.repeat([a, -b], [self.n, rows])
        # A long row that is taken as a pivot early fills the factors, so it is made to look small.
        self._shrink = np.where(np.diff(self._exact.indptr) > 60, 2.0**-30, 1.0)
        matrix = sp.diags_array(self._shrink) @ (self._exact + sp.diags_array(shift))
        self._lu = splu(matrix.tocsc(), diag_pivot_thresh=0.01)

    def solve(self, g: Array, c: Array, refinements: int = 1) -> tuple[Array, Array]:
        right = -np.concatenate([g, c])
        w = self._lu.solve(self._shrink * right)
        for _ in range(refinements):
            w += self._lu.solve(self._shrink * (right - self._exact @ w))
        return w[: self.n], w[self.n :]


class Sparse:
    """The same operations by sparse factorizations. `lowest` is only an upper bound here."""

    exact = False
    _WEIGHT = 1e-6

    def __init__(self, H: sp.sparray, A: sp.sparray) -> None:
        self.H, self.A = H, sp.csr_array(A)
        self._rows, self._n = A.shape

    def _least_squares(self, threshold: float) -> _Factors:
        weight = self._WEIGHT * sp.eye_array(self._n)
        return _Factors(weight, self.A, 0, threshold**2 / self._WEIGHT)

    @cached_property
    def _projector(self) -> _Factors:
        return self._least_squares(DEPENDENT)

    def _shifted(self, shift: float) -> _Factors:
        H = self.H + shift * sp.eye_array(self._n)
        return _Factors(H, self.A, 10 * FLAT, 1e-9 if self._redundant.any() else 1e-18)

    @cached_property
    def _newton(self) -> _Factors:
        return self._shifted(0)

    def restore(self, c: Array) -> Array:
        return self._projector.solve(np.zeros(self._n), c)[0]

    def fit(self, g: Array) -> Array:
        return self._projector.solve(g, np.zeros(self._rows))[1] if self._rows else np.zeros(0)

    def solve(self, g: Array, c: Array) -> tuple[Array, Array]:
        return self._newton.solve(g, c)

    def exceeds(self, floor: float) -> bool:
        # H is positive on the null space exactly if H + weight A'A is, for a large enough weight.
        if floor not in self._known:
            weights = (0, 1e2, 1e5, 1e8) if self._rows else (0,)
            self._known[floor] = any(self._positive(floor, weight) for weight in weights)
        return self._known[floor]

    @cached_property
    def _known(self) -> dict[float, bool]:
        return {}

    def _positive(self, floor: float, weight: float) -> bool:
        """Count negative pivots. Long rows would fill A'A, so they go into a Schur complement."""
        lengths = np.diff(self.A.indptr)
        long = np.zeros(self._rows, bool)
        long[np.argsort(-lengths)[: min(500, (lengths > 30).sum())]] = True
        margin = abs(floor) / 2 + 1e-13 * weight
        M = self.H - (floor + margin) * sp.eye_array(self._n)
        if weight:
            M = M + weight * (self.A[~long].T @ self.A[~long])
        bordered = bool(weight and long.any())
        if not bordered and M.diagonal().min() <= 0:
            return False
        try:
            lu = splu(M.tocsc(), diag_pivot_thresh=0, options={"SymmetricMode": True})
        except RuntimeError:  # A pivot is exactly zero.
            return False
        U = lu.U
        negative = int((U.diagonal() < 0).sum())
        if not np.array_equal(lu.perm_r, lu.perm_c):
            return False
        if not negative:
            return True
        # Without pivoting, an indefinite factorization counts only if its entries stayed small.
        if not bordered or 1e-16 * (abs(lu.L) @ (abs(U) @ np.ones(self._n))).max() > margin:
            return False
        border = self.A[long]
        schur = la.eigvalsh(border @ lu.solve(border.T.toarray()) + np.eye(long.sum()) / weight)
        return bool((schur < -1e-13 * np.abs(schur).max()).sum() == negative)

    @cached_property
    def lowest(self) -> tuple[float, Array | None]:
        if any(self._known.values()):
            return self._ritz(self._newton, 8)
        best: tuple[float, Array | None] = (np.inf, None)
        # Inverse iteration finds the curvature nearest to -shift: sweep from steep to flat.
        for shift in 1.01 * max(1, abs(self.H).sum(axis=1).max()) * np.logspace(0, -9, 4):
            best = min(best, self._ritz(self._shifted(shift), 20), key=lambda pair: pair[0])
            if best[0] < -FLAT:
                break
        return best

    def lowest_in(self, units: Array) -> Array | None:
        return self.lowest[1]

    def _ritz(self, factors: _Factors, steps: int) -> tuple[float, Array | None]:
        v = np.random.default_rng(0).standard_normal(self._n)
        basis = np.zeros((0, self._n))
        for _ in range(steps):
            v = factors.solve(v, np.zeros(self._rows), 0)[0]
            before = np.linalg.norm(v)
            for _ in range(2):
                v = v - (basis @ v) @ basis
            if not np.linalg.norm(v) > 1e-6 * before:
                break
            v /= np.linalg.norm(v)
            basis = np.vstack([basis, v])
        if not len(basis):
            return np.inf, None
        v = np.linalg.eigh(basis @ (self.H @ basis.T))[1][:, 0] @ basis
        v += self.restore(self.A @ v)
        length = np.linalg.norm(v)
        return (float(v @ self.H @ v / length**2), v / length) if length > 0.5 else (np.inf, None)

    @cached_property
    def _redundant(self) -> Mask:
        return self._survivors(self._projector, DEPENDENT) if self._rows else np.zeros(0, bool)

    def dependent(self, threshold: float = DEPENDENT) -> Mask:
        if threshold == DEPENDENT or not self._rows:
            return self._redundant
        return self._survivors(self._least_squares(threshold), threshold)

    def _survivors(self, factors: Any, threshold: float) -> Mask:
        """Each pass multiplies a singular vector by t² / (t² + sigma²), with t the threshold."""
        u = np.random.default_rng(0).uniform(1, 2, self._rows) ** 2 - 2.2
        for _ in range(6):
            u = factors.solve(np.zeros(self._n), u, 0)[1] * threshold**2 / self._WEIGHT
            if np.abs(u).max() < 1e-4:
                return np.zeros(self._rows, bool)
        return np.asarray(np.abs(u) > max(1e-6, 10 * threshold) * np.abs(u).max())
