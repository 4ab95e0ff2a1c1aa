"""The same computations for large sparse matrices, with no dense n-by-n one."""

from functools import cached_property

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from wellposed._types import Floats
from wellposed.kkt.reduced_hessian import Dense, Reduced
from wellposed.nlp.point import jitter
from wellposed.nlp.tolerances import CLEAR, DEPENDENT, FLAT, ROUNDING, ROW_SHIFT

DENSE_SIZE = 200  # Up to this many free variables, an SVD is as quick as a sparse factorization.
_FULL = 0.2  # A matrix with this share of nonzeros gains nothing from being sparse.
_PIN = 1e-3  # A row of one entry below this is too weak to eliminate its variable with.
_LONG_ROW = 60  # Rows with more entries are kept from filling the factors.
_BORDER = 500  # At most this many of them go into a dense Schur complement.
_WEIGHTS = (0, 1e2, 1e5, 1e8)  # of A'A beside H; each costs the test some digits
_PASSES = 6  # of a filter, each of which gains the ratio of a shift to the least true eigenvalue
_REFINABLE = 1e-2  # A shift that changes a solution by less than this share met nothing singular.


def reduce(
    H: sp.csr_array, A: sp.csr_array, flat: float = FLAT, dependent: float = DEPENDENT
) -> Reduced:
    """H on the null space of A, in whichever form suits their size."""
    if H.shape[0] <= DENSE_SIZE // 2:
        return Dense(H, A, flat, dependent)
    A = A.copy()
    A.eliminate_zeros()
    single = np.flatnonzero(np.diff(A.indptr) == 1)
    single = single[np.abs(A.data[A.indptr[single]]) > _PIN]
    return Pinned(H, A, single, flat, dependent) if len(single) else _sized(H, A, flat, dependent)


def projector(A: sp.csr_array, dependent: float = DEPENDENT) -> Reduced:
    """The least-squares form: `solve(0, c)` is the shortest move, `solve(g, 0)` the best fit."""
    return reduce(sp.eye_array(A.shape[1], format="csr"), A, dependent=dependent)


def _sized(H: sp.csr_array, A: sp.csr_array, flat: float, dependent: float) -> Reduced:
    rows, n = A.shape
    full = H.nnz > _FULL * n * n or A.nnz > _FULL * n * max(n, rows)
    return (Dense if n <= DENSE_SIZE or full else Sparse)(H, A, flat, dependent)


class Pinned(Reduced):
    """Rows of one entry, such as bounds, fix their variables and leave a smaller problem."""

    def __init__(
        self,
        H: sp.csr_array,
        A: sp.csr_array,
        single: np.ndarray,
        flat: float = FLAT,
        dependent: float = DEPENDENT,
    ) -> None:
        self.H, self.A = H, A
        self._fixed, first = np.unique(A.indices[A.indptr[single]], return_index=True)
        self._pins = single[first]
        self._entries = A.data[A.indptr[self._pins]]
        self._rest, self._free = np.ones(A.shape[0], bool), np.ones(A.shape[1], bool)
        self._rest[self._pins] = self._free[self._fixed] = False
        inner = H[self._free][:, self._free], A[self._rest][:, self._free]
        self._inner = _sized(*inner, flat, dependent)
        self.exact = self._inner.exact

    def _move(self, free: Floats | float, c: Floats | None = None) -> Floats:
        d = np.zeros(len(self._free))
        d[self._free] = free
        if c is not None:
            d[self._fixed] = -c[self._pins] / self._entries
        return d

    def _balance(self, rest: Floats, g: Floats | float) -> Floats:
        y = np.zeros(len(self._rest))
        y[self._rest] = rest
        y[self._pins] = -(g + y @ self.A)[self._fixed] / self._entries
        return y

    def solve(self, g: Floats, c: Floats) -> tuple[Floats, Floats]:
        d = self._move(0, c)
        d[self._free], y = self._inner.solve(
            (g + self.H @ d)[self._free], (c + self.A @ d)[self._rest]
        )
        return d, self._balance(y, g + self.H @ d)

    def flat_part(self, v: Floats) -> Floats:
        return self._move(self._inner.flat_part(v[self._free]))

    def torn_part(self, c: Floats) -> Floats:
        return self._balance(self._inner.torn_part((c + self.A @ self._move(0, c))[self._rest]), 0)

    def exceeds(self, floor: float) -> bool:
        return self._inner.exceeds(floor)

    @property
    def lowest(self) -> tuple[float, Floats | None]:
        value, v = self._inner.lowest
        return value, None if v is None else self._move(v)

    def lowest_in(self, units: Floats) -> Floats | None:
        v = self._inner.lowest_in(units[self._free])
        return None if v is None else self._move(v)


class _Factors:
    """LU factors of K + R, where K is [[H, A'], [A, 0]] and R a diagonal that keeps it regular."""

    def __init__(self, H: sp.csr_array, A: sp.csr_array, a: float, b: float) -> None:
        self.shift = np.repeat([a, -b], A.shape[::-1])
        matrix = sp.block_array([[H, A.T], [A, None]], format="csr") + sp.diags_array(self.shift)
        # A long row that is taken as a pivot early fills the factors, so it is made to look small.
        self._shrink = np.where(np.diff(matrix.indptr) > _LONG_ROW, 2.0**-30, 1.0)
        self._matrix = matrix if (self._shrink < 1).any() else None
        try:
            self._lu = splu((sp.diags_array(self._shrink) @ matrix).tocsc(), diag_pivot_thresh=0.01)
        except RuntimeError as error:
            raise la.LinAlgError(str(error)) from error

    def solve(self, right: Floats) -> Floats:
        w = self._lu.solve(self._shrink * right)
        if self._matrix is not None:  # Passing over a long row's pivot costs digits.
            w += self._lu.solve(self._shrink * (right - self._matrix @ w))
        return np.asarray(w)

    def null(self, w: Floats, passes: int = 1) -> Floats:
        """Keep what K maps to zero, and shrink the rest."""
        for _ in range(passes):
            w = self.solve(self.shift * w)
        return w


class Sparse(Reduced):
    """By sparse factorizations, so that `lowest` is only an upper bound."""

    def __init__(
        self, H: sp.csr_array, A: sp.csr_array, flat: float = FLAT, dependent: float = DEPENDENT
    ) -> None:
        self.H, self.A, self._flat = H, A, flat
        self._rows, self._n = A.shape
        self._row_shift = max(ROW_SHIFT, dependent**2)
        self._known: dict[float, bool] = {}

    @cached_property
    def _factors(self) -> _Factors:
        return _Factors(self.H, self.A, self._flat, self._row_shift)

    def solve(self, g: Floats, c: Floats) -> tuple[Floats, Floats]:
        factors = self._factors
        w = factors.solve(-np.concatenate([g, c]))
        for _ in range(_PASSES):
            effect = factors.null(w)
            if np.abs(effect).max() <= _REFINABLE * np.abs(w).max():
                w += effect
                break
            w -= factors.null(effect)
        return w[: self._n], w[self._n :]

    def flat_part(self, v: Floats) -> Floats:
        return self._factors.null(np.concatenate([v, np.zeros(self._rows)]), _PASSES)[: self._n]

    def torn_part(self, c: Floats) -> Floats:
        return self._factors.null(np.concatenate([np.zeros(self._n), c]), _PASSES)[self._n :]

    def exceeds(self, floor: float) -> bool:
        # H is positive on the null space exactly if H + weight A'A is, for a large enough weight.
        if floor not in self._known:
            weights = _WEIGHTS if self._rows else _WEIGHTS[:1]
            self._known[floor] = any(self._positive(floor, weight) for weight in weights)
        return self._known[floor]

    def _positive(self, floor: float, weight: float) -> bool:
        """Count negative pivots. Long rows would fill A'A, so they go into a Schur complement."""
        lengths = np.diff(self.A.indptr)
        long = np.zeros(self._rows, bool)
        long[np.argsort(-lengths)[: min(_BORDER, (lengths > _LONG_ROW // 2).sum())]] = True
        margin = abs(floor) / 2 + CLEAR * ROUNDING * weight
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
        growth = (abs(lu.L) @ (abs(U) @ np.ones(self._n))).max()
        if not bordered or np.finfo(float).epsneg * growth > margin:
            return False
        border = self.A[long]
        schur = la.eigvalsh(border @ lu.solve(border.T.toarray()) + np.eye(long.sum()) / weight)
        return bool((schur < -CLEAR * ROUNDING * np.abs(schur).max()).sum() == negative)

    @cached_property
    def _softest(self) -> tuple[float, Floats | None]:
        """The curvature nearest to zero, which is the least unless some is negative."""
        return self._ritz(self._factors, 8)

    def lowest_in(self, units: Floats) -> Floats | None:
        return self._softest[1]

    @cached_property
    def lowest(self) -> tuple[float, Floats | None]:
        best = self._softest
        if any(self._known.values()):
            return best
        # Inverse iteration finds the curvature nearest to -shift: sweep from steep to flat.
        for shift in 1.01 * max(1, abs(self.H).sum(axis=1).max()) * np.logspace(0, -9, 4):
            if best[0] < -self._flat:
                break
            found = self._ritz(_Factors(self.H, self.A, shift, self._row_shift), 20)
            best = min(best, found, key=lambda pair: pair[0])
        return best

    def _ritz(self, factors: _Factors, steps: int) -> tuple[float, Floats | None]:
        v, no_rows = jitter(self._n), np.zeros(self._rows)
        basis = np.zeros((0, self._n))
        for _ in range(steps):
            v = factors.solve(np.concatenate([v, no_rows]))[: self._n]
            before = np.linalg.norm(v)
            for _ in range(2):
                v = v - (basis @ v) @ basis
            length = np.linalg.norm(v)
            # What is left must be new, and still lie in the null space.
            if not DEPENDENT * length > max(np.abs(self.A @ v).max(initial=0), ROUNDING * before):
                break
            v = v / length
            basis = np.vstack([basis, v])
        if not len(basis):
            return np.inf, None
        values, vectors = np.linalg.eigh(basis @ (self.H @ basis.T))
        return float(values[0]), vectors[:, 0] @ basis
