"""The same computations for large sparse matrices, with no dense n-by-n one."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from wellposed._copies import altered
from wellposed._types import Floats, Indices, Mask
from wellposed.kkt.ldl import Analysis, Factors
from wellposed.kkt.reduced_hessian import Dense, Reduced, has_pattern_of, part_of
from wellposed.nlp.point import jitter
from wellposed.nlp.tolerances import DEPENDENT, FLAT, ROUNDING, ROW_SHIFT

DENSE_SIZE = 200  # Up to this many free variables, an SVD is as quick as a sparse factorization.
_FULL = 0.2  # A matrix with this share of nonzeros gains nothing from being sparse.
_PIN = 1e-3  # A row of one entry below this is too weak to eliminate its variable with.
_PASSES = 6  # of a filter, each of which gains the ratio of a shift to the least true eigenvalue
_UNSEEN = 1e-5  # A shift that changes a solution by less than this share is not taken out again.
_REFINABLE = 1e-2  # A shift that changes a solution by less than this share met nothing singular.


class Labels(NamedTuple):
    """The variables and then the rows, as an analysis knows them that other matrices share."""

    analysis: Analysis
    numbers: Indices

    def only(self, kept: Mask) -> "Labels":
        return Labels(self.analysis, self.numbers[kept])


def reduce(
    H: sp.csr_array,
    A: sp.csr_array,
    flat: float = FLAT,
    dependent: float = DEPENDENT,
    labels: Labels | None = None,
) -> Reduced:
    """H on the null space of A, in whichever form suits their size."""
    if H.shape[0] <= DENSE_SIZE // 2:
        return Dense(H, A, flat, dependent)
    A = _without_zeros(A)
    single = np.flatnonzero(np.diff(A.indptr) == 1)
    single = single[np.abs(A.data[A.indptr[single]]) > _PIN]
    settings = flat, dependent, labels or _unshared(A)
    return Pinned(H, A, single, *settings) if len(single) else _sized(H, A, *settings)


def _without_zeros(A: sp.csr_array) -> sp.csr_array:
    if not A.data.all():
        A = A.copy()
        A.eliminate_zeros()
    return A


def _unshared(A: sp.csr_array) -> Labels:
    return Labels(Analysis(), np.arange(sum(A.shape)))


def projector(A: sp.csr_array, dependent: float = DEPENDENT) -> Reduced:
    """The least-squares form: `solve(0, c)` is the shortest move, `solve(g, 0)` the best fit."""
    return reduce(sp.eye_array(A.shape[1], format="csr"), A, dependent=dependent)


def _sized(
    H: sp.csr_array, A: sp.csr_array, flat: float, dependent: float, labels: Labels
) -> Reduced:
    rows, n = A.shape
    full = H.nnz > _FULL * n * n or A.nnz > _FULL * n * max(n, rows)
    if n <= DENSE_SIZE or full:
        return Dense(H, A, flat, dependent)
    return Sparse(H, A, flat, dependent, labels)


class Pinned(Reduced):
    """Rows of one entry, such as bounds, fix their variables and leave a smaller problem."""

    def __init__(
        self,
        H: sp.csr_array,
        A: sp.csr_array,
        single: np.ndarray,
        flat: float = FLAT,
        dependent: float = DEPENDENT,
        labels: Labels | None = None,
    ) -> None:
        self.H, self.A, self._across = H, A, A.T
        self._fixed, first = np.unique(A.indices[A.indptr[single]], return_index=True)
        self._pins = single[first]
        self._entries = A.data[A.indptr[self._pins]]
        self._rest, self._free = np.ones(A.shape[0], bool), np.ones(A.shape[1], bool)
        self._rest[self._pins] = self._free[self._fixed] = False
        labels = (labels or _unshared(A)).only(np.append(self._free, self._rest))
        self._inner = _sized(*self._parts(H, A), flat, dependent, labels)
        self.exact = self._inner.exact

    def _parts(self, H: sp.csr_array, A: sp.csr_array) -> tuple[sp.csr_array, sp.csr_array]:
        return part_of(H, self._free, self._free), part_of(A, self._rest, self._free)

    def _move(self, free: Floats | float, c: Floats | None = None) -> Floats:
        d = np.zeros(len(self._free))
        d[self._free] = free
        if c is not None:
            d[self._fixed] = -c[self._pins] / self._entries
        return d

    def _balance(self, rest: Floats, g: Floats | float) -> Floats:
        y = np.zeros(len(self._rest))
        y[self._rest] = rest
        y[self._pins] = -(g + self._across @ y)[self._fixed] / self._entries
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

    def exceeds(self, floor: float, tilt: float = 0.0) -> bool:
        return self._inner.exceeds(floor, tilt)

    @property
    def lowest(self) -> tuple[float, Floats | None]:
        value, v = self._inner.lowest
        return value, None if v is None else self._move(v)

    def lowest_in(self, units: Floats) -> Floats | None:
        v = self._inner.lowest_in(units[self._free])
        return None if v is None else self._move(v)

    def nearby(self, H: sp.csr_array, A: sp.csr_array) -> Reduced | None:
        if not has_pattern_of(A := _without_zeros(A), self.A):
            return None
        entries = A.data[A.indptr[self._pins]]
        if (np.abs(entries) <= _PIN).any() or not (inner := self._inner.nearby(*self._parts(H, A))):
            return None
        return altered(self, H=H, A=A, _across=A.T, _entries=entries, _inner=inner)


class Sparse(Reduced):
    """By sparse factorizations, so that `lowest` is only an upper bound."""

    def __init__(
        self,
        H: sp.csr_array,
        A: sp.csr_array,
        flat: float = FLAT,
        dependent: float = DEPENDENT,
        labels: Labels | None = None,
    ) -> None:
        self.H, self.A, self._flat, self._labels = H, A, flat, labels or _unshared(A)
        self._rows, self._n = A.shape
        self._row_shift = max(ROW_SHIFT, dependent**2)
        self._convex = False  # whether no curvature is known to lie far below zero

    def _shift(self, variables: float, rows: float) -> Floats:
        return np.repeat([variables, -rows], [self._n, self._rows])

    def _factorized(self, shift: Floats) -> Factors:
        return Factors(self.H, self.A, shift, *self._labels)

    @cached_property
    def _factors(self) -> Factors:
        return self._factorized(self._shift(self._flat, self._row_shift))

    @cached_property
    def _is_regular(self) -> bool:
        """Whether the shift is so far below every eigenvalue that nothing needs filtering."""
        return bool(np.linalg.norm(self._factors.null(jitter(self._n + self._rows, 8))) <= _UNSEEN)

    def nearby(self, H: sp.csr_array, A: sp.csr_array) -> Reduced | None:
        if not self._is_regular:
            return None
        factors = self._factors.standing_for(H, A)
        if not np.linalg.norm(factors.error(jitter(self._n + self._rows, 8))) <= _UNSEEN:
            return None
        # Inverse iteration would stray from the new null space, by as much as the factors are off.
        kept = {"_factors": factors, "_softest": self._softest}
        return altered(self, "lowest", H=H, A=A, _convex=False, **kept)

    def solve(self, g: Floats, c: Floats) -> tuple[Floats, Floats]:
        factors = self._factors
        w = factors.solve(-np.concatenate([g, c]))
        for _ in range(0 if self._is_regular else _PASSES):
            effect = factors.null(w)
            if np.abs(effect).max() <= _REFINABLE * np.abs(w).max():
                w += effect
                break
            w -= factors.null(effect)
        return w[: self._n], w[self._n :]

    def _null(self, *parts: Floats) -> Floats:
        w = np.concatenate(parts)
        return 0 * w if self._is_regular else self._factors.null(w, _PASSES)

    def flat_part(self, v: Floats) -> Floats:
        return self._null(v, np.zeros(self._rows))[: self._n]

    def torn_part(self, c: Floats) -> Floats:
        return self._null(np.zeros(self._n), c)[self._n :]

    def exceeds(self, floor: float, tilt: float = 0.0) -> bool:
        """Whether H + A'A / r - c I is positive definite, which suffices whatever A's rank.

        It is exactly if [[H - c I, A'], [A, -r I]] is regular, with one negative eigenvalue a row.
        A direction of the true null space gains up to tilt² / r there, which c makes up for.
        """
        margin = abs(floor) / 2 + ROUNDING
        shift = self._shift(-floor - margin, max(self._row_shift, tilt**2 / margin))
        found = False
        with suppress(np.linalg.LinAlgError):
            # The factors at hand will do, unless some curvature is close to the floor.
            factors = self._factors
            if not (sure := factors.has_inertia_of(shift)):
                factors = self._factorized(shift)
            found = factors.negative == self._rows and (sure or factors.has_inertia_of(shift))
        self._convex |= found
        return found

    @cached_property
    def _softest(self) -> tuple[float, Floats | None]:
        """The curvature nearest to zero, which is the least unless some is negative."""
        return self._ritz(self._factors, 8)

    def lowest_in(self, units: Floats) -> Floats | None:
        return self._softest[1]

    @cached_property
    def lowest(self) -> tuple[float, Floats | None]:
        best = self._softest
        if self._convex:
            return best
        # Inverse iteration finds the curvature nearest to -shift: sweep from steep to flat.
        for shift in 1.01 * max(1, abs(self.H).sum(axis=1).max()) * np.logspace(0, -9, 4):
            if best[0] < -self._flat:
                break
            found = self._ritz(self._factorized(self._shift(shift, self._row_shift)), 20)
            best = min(best, found, key=lambda pair: pair[0])
        return best

    def _ritz(self, factors: Factors, steps: int) -> tuple[float, Floats | None]:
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
