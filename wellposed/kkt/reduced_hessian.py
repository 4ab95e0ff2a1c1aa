"""A Hessian H on the null space of constraint gradients A, and how to compute with it by the SVD.

Both matrices are expected to be equilibrated. Directions of the null space whose curvature is at
most `flat` in size are the flat ones.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from wellposed._copies import with_data
from wellposed._types import Floats, Indices, Mask
from wellposed.nlp.tolerances import DEPENDENT, FLAT


def row_max(matrix: sp.csr_array) -> Floats:
    """The largest absolute entry of each row."""
    largest = np.zeros(matrix.shape[0])
    np.maximum.at(largest, row_numbers(matrix), np.abs(matrix.data))
    return largest


def row_numbers(matrix: sp.csr_array) -> Indices:
    """The row of each nonzero."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def has_pattern_of(a: sp.csr_array, b: sp.csr_array) -> bool:
    return np.array_equal(a.indptr, b.indptr) and np.array_equal(a.indices, b.indices)


def plus(a: sp.csr_array, b: sp.csr_array, sign: int = 1) -> sp.csr_array:
    """a + sign b, which is far quicker where their patterns are the same."""
    return with_data(a, a.data + sign * b.data) if has_pattern_of(a, b) else a + sign * b


def scaled(matrix: sp.csr_array, rows: Floats, columns: Floats) -> sp.csr_array:
    """diag(rows) @ matrix @ diag(columns)."""
    factors = rows.repeat(matrix.indptr[1:] - matrix.indptr[:-1]) * columns.take(matrix.indices)
    return with_data(matrix, matrix.data * factors)


def rows_of(matrix: sp.csr_array, rows: Mask) -> sp.csr_array:
    """matrix[rows]."""
    lengths = matrix.indptr[1:] - matrix.indptr[:-1]
    kept, starts = rows.repeat(lengths), np.zeros(np.count_nonzero(rows) + 1, lengths.dtype)
    lengths[rows].cumsum(out=starts[1:])
    parts = matrix.data[kept], matrix.indices[kept], starts
    return sp.csr_array(parts, (len(starts) - 1, matrix.shape[1]))


def part_of(matrix: sp.csr_array, rows: Mask, columns: Mask) -> sp.csr_array:
    """matrix[rows][:, columns]."""
    kept = rows.repeat(matrix.indptr[1:] - matrix.indptr[:-1]) & columns.take(matrix.indices)
    entries, places = np.flatnonzero(kept), columns.cumsum(dtype=np.int32) - 1
    starts = np.searchsorted(entries, matrix.indptr[np.append(rows, True)]).astype(np.int32)
    parts = matrix.data.take(entries), places.take(matrix.indices.take(entries)), starts
    return sp.csr_array(parts, (len(starts) - 1, places[-1] + 1))


class Reduced(ABC):
    """H on the null space of A. `exact` says whether `lowest` is the true minimum."""

    H: sp.csr_array
    A: sp.csr_array
    exact = False

    @abstractmethod
    def solve(self, g: Floats, c: Floats) -> tuple[Floats, Floats]:
        """Short d and y with H d + A'y = -g and A d = -c, but for g's flat and c's torn part."""

    @abstractmethod
    def flat_part(self, v: Floats) -> Floats:
        """The projection of v on the flat directions."""

    @abstractmethod
    def torn_part(self, c: Floats) -> Floats:
        """The combination of dependent rows that shows why no d has A d = -c, or else zeros."""

    @abstractmethod
    def exceeds(self, floor: float, tilt: float = 0.0) -> bool:
        """Whether all curvature is surely above `floor`, though A may be off by `tilt` in norm."""

    @property
    @abstractmethod
    def lowest(self) -> tuple[float, Floats | None]:
        """The least curvature and its direction; infinity and None if there is no direction."""

    @abstractmethod
    def lowest_in(self, units: Floats) -> Floats | None:
        """A cheap guess at that direction, if lengths are those of `units * v`."""

    def nearby(self, H: sp.csr_array, A: sp.csr_array) -> "Reduced | None":
        """That of other matrices, if they are so close that sparse factors of these serve."""
        return None


class Dense(Reduced):
    """An orthonormal basis of the null space, and the eigenvalues of H on it."""

    exact = True

    def __init__(
        self, H: sp.csr_array, A: sp.csr_array, flat: float = FLAT, dependent: float = DEPENDENT
    ) -> None:
        self.H, self.A, self._flat = H, A, flat
        rows, n = A.shape
        U, sigma, Vt = np.linalg.svd(A.toarray(), full_matrices=rows < n)
        rank = int((sigma > dependent).sum())
        self._range, self._null = U[:, :rank], Vt[rank:].T
        self._inverse = Vt[:rank].T / sigma[:rank]
        self._matrix = H.toarray()

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self._null.T @ self._matrix @ self._null)
        return values, self._null @ vectors

    def solve(self, g: Floats, c: Floats) -> tuple[Floats, Floats]:
        values, modes = self._modes
        d = -self._inverse @ (c @ self._range)
        slopes = (g + self._matrix @ d) @ modes
        d = d - modes @ (slopes / np.where(np.abs(values) <= self._flat, np.inf, values))
        return d, -self._range @ ((g + self._matrix @ d) @ self._inverse)

    def flat_part(self, v: Floats) -> Floats:
        values, modes = self._modes
        flat = modes[:, np.abs(values) <= self._flat]
        return np.asarray(flat @ (v @ flat))

    def torn_part(self, c: Floats) -> Floats:
        if self._range.shape[0] == self._range.shape[1]:
            return np.zeros(len(c))
        return np.asarray(c - self._range @ (c @ self._range))

    def exceeds(self, floor: float, tilt: float = 0.0) -> bool:
        return self.lowest[0] > floor

    @property
    def lowest(self) -> tuple[float, Floats | None]:
        values, modes = self._modes
        return (float(values[0]), modes[:, 0]) if len(values) else (np.inf, None)

    def lowest_in(self, units: Floats) -> Floats | None:
        if not self._null.shape[1]:
            return None
        basis = np.linalg.qr(units[:, None] * self._null)[0] / units[:, None]
        return np.asarray(basis @ np.linalg.eigh(basis.T @ self._matrix @ basis)[1][:, 0])
