"""Exact local coordinate codes for fixed anchors."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from wellposed.models.lcc import blocks
from wellposed.models.lcc.coder.frame import Codebook, Frame, aligned, codebook_of, frame_of, place
from wellposed.models.lcc.coder.kernel import Penalty, code_rows, scratch_for
from wellposed.models.lcc.coder.simd import INDEX_MASK, LANES
from wellposed.models.lcc.coder.sparse_rows import compress, correlate, room_for

MAX_ANCHORS = INDEX_MASK + 1
_CACHE_BYTES = 2**21  # of anchors, past which they no longer stay in a core's own cache
_BLOCK, _NARROW_BLOCK, _CELLS = 384, 2**14, 2**21  # rows worked on at once, and their most cells
_PREPARING = threading.Lock()
_KEPT = threading.local()


class Coder:
    """Codes points on fixed `anchors`, and keeps their Gram matrix between calls.

    The code φ of a point x minimizes ‖x - Σⱼ φⱼBⱼ‖² + Σⱼ |φⱼ| (locality ‖x - Bⱼ‖² + `sparsity`).
    With `locality=0` that is the plain lasso of sparse coding. Threads can share a Coder, and it
    pickles as its anchors and settings alone. `sum_to_one` and `positive` are as in `lcc_encode`.
    """

    def __init__(
        self,
        anchors: ArrayLike,
        locality: float = 0.1,
        *,
        sparsity: float = 0.0,
        sum_to_one: bool = False,
        positive: bool = False,
    ) -> None:
        given = blocks.as_points(anchors, "anchors")
        if not 1 <= given.shape[0] <= MAX_ANCHORS:
            raise ValueError(f"There must be 1 to {MAX_ANCHORS:,} anchors, not {given.shape[0]:,}.")
        self.anchors = blocks.dense(blocks.dense(given).astype(np.float64))
        if not np.abs(self.anchors).max() < 1e150:
            raise ValueError("The anchors contain NaN, infinity or a number beyond 1e150.")
        self.locality = blocks.check_weight("locality", locality)
        self.sparsity = blocks.check_weight("sparsity", sparsity)
        self.sum_to_one, self.positive = bool(sum_to_one), bool(positive)
        self._frame = frame_of(self.anchors, self.sum_to_one)
        self._book: Codebook | None = None

    def encode(self, X: ArrayLike, *, n_jobs: int | None = None) -> sparse.csr_matrix:
        """Return the codes of `X`, on `n_jobs` threads: float32 if it is, and else float64."""
        points = blocks.as_points(X)
        if points.shape[1] != self.anchors.shape[1]:
            raise ValueError(
                f"X has {points.shape[1]} columns, but the anchors have {self.anchors.shape[1]}."
            )
        parts = blocks.over_rows(self.encode_block, points, self.rows_per_job, n_jobs)
        return _stacked(parts, (points.shape[0], len(self.anchors)), blocks.float_type(points))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_book": None}

    @property
    def settings(self) -> tuple[float, float, bool, bool]:
        """All that sets the codes, but for the anchors."""
        return self.locality, self.sparsity, self.sum_to_one, self.positive

    @property
    def rows_per_job(self) -> int:
        """Enough rows to outweigh sending the anchors and statistics of a job."""
        count, width = self.anchors.shape
        return max(count, min(2**14, max(_CELLS // width, 64)))

    def encode_block(self, X: Any, first: int = 0) -> sparse.csr_matrix:
        """Code the rows of `X` on this thread, in float64. Errors number them from `first`."""
        with _PREPARING:
            book = self._book = self._book or codebook_of(self.anchors, self._frame)
        frame, n = self._frame, X.shape[0]
        constant = min(self.sparsity / 2 / frame.unit / frame.unit, 1e30)
        penalty = Penalty(self.locality / 2, constant, frame.stiffness, self.positive)
        room, counts = _room(book, frame), np.zeros(n + 1, np.int64)
        rows, orders, columns, values = len(room.Z), [], [room.columns[:0]], [room.values[:0]]
        for start in range(0, n, rows):
            block, done = blocks.dense(X[start : start + rows]), 0
            points = _prepare(block, book, frame, room), room.entries, room.C32, room.offset
            order = room.order[: len(block)]
            order = _alike_together(book, room.C32[: len(block)]) if room.sort else order
            while done < len(block):
                todo = order[done:], counts[1 + start + done :]
                results = room.columns, room.values
                coded, used = code_rows(book, penalty, room.scratch, *points, *todo, *results)
                done += coded
                if (code := counts[start + done]) < 0:
                    raise _failure(block[order[done - 1]], first + start + order[done - 1], code)
                columns.append(room.columns[:used].copy())
                values.append(room.values[:used].copy())
            orders += [start + np.argsort(order)] if room.sort else []
        parts = np.concatenate(values), np.concatenate(columns), counts.cumsum()
        codes = sparse.csr_matrix(parts, shape=(n, len(self.anchors)))
        return codes[np.concatenate(orders)] if orders else codes


def _stacked(
    parts: Iterable[sparse.csr_matrix], shape: tuple[int, int], dtype: type
) -> sparse.csr_matrix:
    """Stack codes as they come. Keeping them all first would take twice the fresh memory."""
    starts, row = np.zeros(shape[0] + 1, np.int64), 0
    values: np.ndarray = np.empty(0, dtype)
    columns = np.empty(0, np.int32)
    for part in parts:
        used, end = starts[row], row + part.shape[0]
        if (needed := used + part.nnz) > len(values):
            size = needed + int(1.1 * needed / end * (shape[0] - end))  # at the rate so far
            old = values, columns
            values, columns = np.empty(size, dtype), np.empty(size, np.int32)
            values[:used], columns[:used] = (array[:used] for array in old)
        values[used:needed], columns[used:needed] = part.data, part.indices
        np.add(part.indptr[1:], used, out=starts[row + 1 : end + 1], dtype=np.int64)
        row = end
    return sparse.csr_matrix((values[: starts[-1]], columns[: starts[-1]], starts), shape=shape)


class _Room:
    """One thread's working arrays, for a block of rows."""

    def __init__(self, book: Codebook, frame: Frame) -> None:
        padded, narrow, self.scratch = len(book.W32), len(book.columns32) > 0, scratch_for(book)
        # Where the codebook outgrows the cache, blocks are long, so that many rows are alike.
        self.sort = not narrow and book.W.nbytes > _CACHE_BYTES
        most = max(_BLOCK, _CELLS // padded) if self.sort else _BLOCK
        rows = _NARROW_BLOCK if narrow else int(np.clip(_CELLS // frame.width, 1, most))
        self.Z, self.Z32 = frame.rows(rows), aligned(rows, frame.width)
        self.entries = room_for(0 if narrow else rows, frame.width)
        self.C32, self.offset = aligned(1 if narrow else rows, padded), np.empty(rows)
        size = len(self.scratch.phi) + rows * min(len(self.scratch.phi), 64)
        self.columns, self.values = np.empty(size, np.int32), np.empty(size)
        self.order = np.arange(rows)


def _room(book: Codebook, frame: Frame) -> _Room:
    """This thread's working arrays. They are kept, since fresh pages can cost more than coding."""
    if getattr(_KEPT, "shape", None) != (shape := (len(book.W), frame.width)):
        _KEPT.room, _KEPT.shape = _Room(book, frame), shape
    return _KEPT.room


def _prepare(block: np.ndarray, book: Codebook, frame: Frame, room: _Room) -> np.ndarray:
    """Put rows in the frame, and form their products. Return Z, which is empty for sparse rows."""
    size = len(block)
    if len(book.panels32) and compress(block, frame, room.entries):
        correlate(room.entries, book.panels32, room.C32[:size])
        room.offset[:size] = 0.0
        return room.Z[:0]
    place(block, frame, room.Z, room.Z32, room.offset)
    if not len(book.columns32):
        with np.errstate(all="ignore"):  # the kernel finds the row that is to blame
            np.matmul(room.Z32[:size], book.W32.T, out=room.C32[:size])
    return room.Z[:size]


def _alike_together(book: Codebook, C32: np.ndarray) -> np.ndarray:
    """Order rows by the two nearest of a few anchors, so that each finds its own in the cache."""
    few = min(LANES, len(book.W))
    with np.errstate(all="ignore"):
        nearness = C32[:, :few] - book.norm32[:few] ** 2 / 2
    nearest = nearness.argmax(axis=1)
    nearness[np.arange(len(C32)), nearest] = -np.inf
    return np.argsort((few * nearest + nearness.argmax(axis=1)).astype(np.int16), kind="stable")


def _failure(point: np.ndarray, row: int, code: int) -> Exception:
    if not np.isfinite(point).all():
        return ValueError(f"Row {row} of X contains NaN or infinity.")
    if code == -1:
        return ValueError(f"Row {row} of X is over 1e12 times as far out as the anchors reach.")
    return ArithmeticError(f"Coding row {row} of X did not converge. Try a larger penalty.")


def lcc_encode(
    X: ArrayLike,
    anchors: ArrayLike,
    locality: float = 0.1,
    sum_to_one: bool = False,
    *,
    positive: bool = False,
    n_jobs: int | None = None,
) -> sparse.csr_matrix:
    """Return the local coordinate codes of the rows of X, as a sparse matrix of n × L.

    Each code φ is the exact minimizer of ‖x - Σⱼ φⱼBⱼ‖² + locality Σⱼ |φⱼ| ‖x - Bⱼ‖².

    Args:
        X: Points, n × d. They are read in blocks, so a memory map is never loaded whole.
        anchors: The anchors B, L × d.
        locality: λ ≥ 0. A larger one gives fewer and nearer anchors. It has no units.
        sum_to_one: Require Σⱼ φⱼ = 1, which makes codes independent of the origin.
        positive: Require φ ≥ 0.
        n_jobs: Threads, or jobs on joblib's active back end. The default is as many threads as
            BLAS and numba may use.
    """
    coder = Coder(anchors, locality, sum_to_one=sum_to_one, positive=positive)
    return coder.encode(X, n_jobs=n_jobs)
