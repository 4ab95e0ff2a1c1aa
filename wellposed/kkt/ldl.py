"""The one sparse symmetric factorization: FERAL's LDLᵀ, which pivots and so gives the inertia.

Ordering and symbolic analysis cost about four factorizations. So an `Analysis` serves every matrix
whose pattern lies within its own, as one does after a row has left the active set.
"""

import threading

import feral
import numpy as np

from wellposed._copies import altered
from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices, SparseMatrix
from wellposed.kkt.reduced_hessian import row_numbers
from wellposed.nlp.point import jitter
from wellposed.nlp.tolerances import CLEAR, ROUNDING

_PIVOT = 1e-2  # A pivot is at least this share of its column, which bounds the entries' growth.
# Small pivots beside a longer row would all be put off until that row's turn, in one dense block.
# Scaling by a matching makes them large, and a step of refinement makes up for the digits it costs.
_LONG_ROW = 100
_WASTE = 2  # An analysis is not used for a matrix that is more than this many times as small.
# Refinement must shrink a random vector to this length, by at least that factor a step.
_VANISHED, _SHRINKS = 1e-6, 0.5
_BITS = 32  # An entry's key holds its column in the upper bits and its row in these.


def _lower(keys: Indices, labels: Indices) -> feral.CscMatrix:
    """Zeros with the pattern of these ascending keys, whose rows and columns have these labels."""
    places = np.zeros(labels[-1] + 1, np.int64)
    places[labels] = np.arange(len(labels))
    starts = np.append(np.searchsorted(keys, labels << _BITS), len(keys)).astype(np.int64)
    return feral.CscMatrix(
        len(labels), starts, places[keys & (1 << _BITS) - 1], np.zeros(len(keys))
    )


def _keys(rows: Indices, columns: Indices) -> Indices:
    return columns.astype(np.int64) << _BITS | rows


def _distinct(*parts: Indices) -> Indices:
    keys = np.sort(np.concatenate(parts))  # NumPy's `unique` hashes, which is many times slower.
    return keys[np.diff(keys, prepend=-1) > 0]


class _Ordered:
    """A pattern with its ordering. It holds the numbers of one `Factors` at a time."""

    def __init__(self, keys: Indices, labels: Indices) -> None:
        self.keys, self.labels, self.matrix = keys, labels, _lower(keys, labels)
        self.diagonal = np.searchsorted(keys, _keys(labels, labels))
        lengths = np.bincount(np.append(keys >> _BITS, keys & (1 << _BITS) - 1))
        self.has_long_row = bool(lengths.max() > _LONG_ROW)
        self.solver = feral.Solver(
            parallel=False,
            fma=True,
            ordering="amd",
            scaling="mc64" if self.has_long_row else "none",
            mc64_cache=False,
            pivot_threshold=_PIVOT,
        )
        self.holds: Floats | None = None
        self.lock = threading.Lock()


class Analysis:
    """What matrices share whose rows and columns are drawn from one set of labels."""

    def __init__(self) -> None:
        self._last: _Ordered | None = None

    def covering(self, keys: Indices, labels: Indices) -> tuple[_Ordered, Indices]:
        """A pattern that has these entries, and their places in it."""
        every = [keys, _keys(labels, labels)]
        if (last := self._last) is not None and len(last.labels) <= _WASTE * len(labels):
            places = np.minimum(np.searchsorted(last.keys, keys), len(last.keys) - 1)
            if np.array_equal(last.keys[places], keys):
                return last, places
            every, labels = [*every, last.keys], _distinct(labels, last.labels)
        self._last = last = _Ordered(_distinct(*every), labels)
        return last, np.searchsorted(last.keys, keys)


class Factors:
    """Those of K + diag(shift), where K is [[H, A'], [A, 0]] and is equilibrated.

    `labels` name its rows in ascending order, for an `analysis` that other matrices share.
    `negative` counts the negative eigenvalues of the factors, which rounding may make differ from
    the matrix's: see `has_inertia_of`.
    """

    def __init__(
        self, H: SparseMatrix, A: SparseMatrix, shift: Floats, analysis: Analysis, labels: Indices
    ) -> None:
        self.shift, self._H, self._A, self._across = shift, H, A, A.T.tocsr()
        # Row by row of [H, A'], the keys come nearly sorted, which makes them quick to find.
        n, every, i, k = (
            H.shape[0],
            np.arange(len(shift)),
            row_numbers(H),
            row_numbers(self._across),
        )
        half = i <= H.indices
        rows = labels[np.concatenate([H.indices[half], n + self._across.indices, every])]
        columns = labels[np.concatenate([i[half], k, every])]
        entries = np.concatenate([H.data[half], self._across.data, shift])
        if not np.isfinite(entries).all():
            raise np.linalg.LinAlgError("The matrix is not finite.")
        self._ordered, places = analysis.covering(_keys(rows, columns), labels)
        self._places = np.searchsorted(self._ordered.labels, labels)
        self._values = np.asarray(np.bincount(places, entries, len(self._ordered.keys)), float)
        self._values[np.delete(self._ordered.diagonal, self._places)] = 1
        with self._ordered.lock:
            self.negative = self._factorize()

    def _factorize(self) -> int:
        checkpoint()
        ordered = self._ordered
        ordered.holds = None
        ordered.matrix.set_values(self._values)
        try:
            status, inertia = ordered.solver.factor(ordered.matrix)
        except feral.FeralError as error:
            raise np.linalg.LinAlgError(str(error)) from error
        if status != feral.FactorStatus.SUCCESS or inertia is None:
            raise np.linalg.LinAlgError("The matrix is singular.")
        ordered.holds = self._values
        return int(inertia.n_neg)

    def solve(self, right: Floats) -> Floats:
        """For one right-hand side, or a matrix of them."""
        w = self._substitute(right)
        if self._ordered.has_long_row:
            w += self._substitute(right - self.times(w) - (self.shift * w.T).T)
        return w

    def _substitute(self, right: Floats) -> Floats:
        ordered = self._ordered
        with ordered.lock:
            if ordered.holds is not self._values:
                self._factorize()
            if len(right) == len(ordered.labels):
                return np.asarray(ordered.solver.solve(np.ascontiguousarray(right)))
            padded = np.zeros((len(ordered.labels), *right.shape[1:]))
            padded[self._places] = right
            return np.asarray(ordered.solver.solve(padded)[self._places])

    def times(self, w: Floats) -> Floats:
        """K w, without the shift."""
        d, y = w[: self._H.shape[0]], w[self._H.shape[0] :]
        return np.concatenate([self._H @ d + self._across @ y, self._A @ d])

    def standing_for(self, H: SparseMatrix, A: SparseMatrix) -> "Factors":
        """The same factors, as rough ones of a matrix that has changed a little."""
        return altered(self, _H=H, _A=A, _across=A.T)

    def error(self, w: Floats, shift: Floats | float = 0.0) -> Floats:
        """(I - F⁻¹M) w, for the factors F and M = K + diag(shift)."""
        return w - self.solve(self.times(w) + shift * w)

    def null(self, w: Floats, passes: int = 1) -> Floats:
        """Keep what K maps to zero, and shrink the rest."""
        least = ROUNDING * np.abs(w).max(initial=0) / CLEAR
        for _ in range(passes):
            before, w = w, self.solve(self.shift * w)
            if np.abs(w - before).max() <= least:
                break
        return w

    def has_inertia_of(self, shift: Floats) -> bool:
        """Whether M = K + diag(shift) surely has as many negative eigenvalues as the factors F.

        If it had not, some matrix between the two would be singular, and I - F⁻¹M would have an
        eigenvalue of 1 or more. Its powers would then keep a part of almost any vector: they shrink
        a random one to `_VANISHED` about that rarely. Nothing is assumed of the factors' accuracy.
        """
        w = jitter(len(shift), 7)
        length = np.inf
        while length > _VANISHED:
            w = self.error(w, shift)
            before, length = length, float(np.linalg.norm(w))
            if not length < _SHRINKS * before:
                return False
        return True
