"""The same computations for large sparse matrices, with no dense n-by-n one."""

from functools import cached_property

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from wellposed.analysis.reduced import DEPENDENT, FLAT, Dense, Reduced, jitter
from wellposed.expressions.bridge import Array

DENSE_SIZE = 200


def reduce(H: sp.sparray, A: sp.sparray) -> Reduced:
    """H on the null space of A, in whichever form suits their size."""
    if H.shape[0] <= DENSE_SIZE // 2:
        return Dense(H, A)
    A = sp.csr_array(A, copy=True)
    A.eliminate_zeros()
    single = np.flatnonzero(np.diff(A.indptr) == 1)
    single = single[np.abs(A.data[A.indptr[single]]) > 1e-3]
    return Pinned(H, A, single) if len(single) else _by_size(H, A)


def _by_size(H: sp.sparray, A: sp.sparray) -> Reduced:
    rows, n = A.shape
    full = H.nnz > 0.2 * n * n or A.nnz > 0.2 * n * max(n, rows)
    return Dense(H, A) if n <= DENSE_SIZE or full else Sparse(H, A)


class Pinned(Reduced):
    """Rows of one entry, such as bounds, fix their variables and leave a smaller problem."""

    def __init__(self, H: sp.sparray, A: sp.csr_array, single: np.ndarray) -> None:
        self.H, self.A = H, A
        self._fixed, first = np.unique(A.indices[A.indptr[single]], return_index=True)
        self._pins = single[first]
        self._entries = A.data[A.indptr[self._pins]]
        self._rest, self._free = np.ones(A.shape[0], bool), np.ones(A.shape[1], bool)
        self._rest[self._pins] = self._free[self._fixed] = False
        self._inner = _by_size(H[self._free][:, self._free], A[self._rest][:, self._free])
        self.exact = self._inner.exact

    def _move(self, free: Array | float, c: Array | None = None) -> Array:
        d = np.zeros(len(self._free))
        d[self._free] = free
        if c is not None:
            d[self._fixed] = -c[self._pins] / self._entries
        return d

    def _balance(self, rest: Array, g: Array | float) -> Array:
        y = np.zeros(len(self._rest))
        y[self._rest] = rest
        y[self._pins] = -(g + y @ self.A)[self._fixed] / self._entries
        return y

    def restore(self, c: Array) -> Array:
        return self._move(self._inner.restore((c + self.A @ self._move(0, c))[self._rest]), c)

    def fit(self, g: Array) -> Array:
        return self._balance(self._inner.fit(g[self._free]), g)

    def solve(self, g: Array, c: Array) -> tuple[Array, Array]:
        d = self._move(0, c)
        d[self._free], y = self._inner.solve(
            (g + self.H @ d)[self._free], (c + self.A @ d)[self._rest]
        )
        return d, self._balance(y, g + self.H @ d)

    def exceeds(self, floor: float) -> bool:
        return self._inner.exceeds(floor)

    @property
    def lowest(self) -> tuple[float, Array | None]:
        value, v = self._inner.lowest
        return value, None if v is None else self._move(v)

    def lowest_in(self, units: Array) -> Array | None:
        v = self._inner.lowest_in(units[self._free])
        return None if v is None else self._move(v)

    def redundancy(self, threshold: float) -> Array:
        return self._balance(self._inner.redundancy(threshold), 0)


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


class Sparse(Reduced):
    """By sparse factorizations, so that `lowest` is only an upper bound."""

    _WEIGHT = 1e-6

    def __init__(self, H: sp.sparray, A: sp.sparray) -> None:
        self.H, self.A = H, sp.csr_array(A)
        self._rows, self._n = A.shape
        self._known: dict[float, bool] = {}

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
    def _redundant(self) -> Array:
        return self._survivor(self._projector, DEPENDENT) if self._rows else np.zeros(0)

    def redundancy(self, threshold: float) -> Array:
        if threshold == DEPENDENT or not self._rows:
            return self._redundant
        return self._survivor(self._least_squares(threshold), threshold)

    def _survivor(self, factors: _Factors, threshold: float) -> Array:
        """Each pass multiplies a singular vector by t² / (t² + sigma²), with t the threshold."""
        u = jitter(self._rows)
        for _ in range(6):
            u = factors.solve(np.zeros(self._n), u, 0)[1] * threshold**2 / self._WEIGHT
            if np.abs(u).max() < 1e-4:
                return np.zeros(self._rows)
        return u
