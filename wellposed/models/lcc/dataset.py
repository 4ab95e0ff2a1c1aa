"""The rows that an estimator learns from: arrays, memory maps, sparse matrices and Dask arrays."""

import functools
import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from wellposed._parallel import OneThread
from wellposed._types import Floats
from wellposed.models.lcc import blocks
from wellposed.models.lcc.codebook.statistics import Statistics, block_statistics
from wellposed.models.lcc.coder.coding import Coder

_FAN_IN = 4  # statistics that one Dask task adds up


def is_dask(X: object) -> bool:
    """Whether X is a Dask array. This does not import Dask."""
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def validated(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Check X as scikit-learn does. A Dask array stays lazy, and comes back in whole rows."""
    if not is_dask(X):
        return validate_data(estimator, X, reset=reset, accept_sparse="csr")
    if X.ndim != 2 or X.dtype.kind not in "fiub":
        raise ValueError(f"X must be a 2-D array of real numbers, not {X.ndim}-D of {X.dtype}.")
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has shape {X.shape}.")
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _total(parts: Iterable[Statistics]) -> Statistics:
    return functools.reduce(operator.add, parts)


def _chunks(X: Any) -> list[tuple[Any, int, int]]:
    """Each chunk that has rows, as a Dask task, with the range of its rows."""
    ends = np.cumsum(X.chunks[0]).tolist()
    chunks = zip(X.to_delayed().ravel(), [0, *ends], ends, strict=False)
    return [(chunk, start, end) for chunk, start, end in chunks if end > start]


def _chunk_statistics(coder: Coder, X: Any, first: int) -> Statistics:
    rows = coder.rows_per_job
    starts = range(0, X.shape[0], rows)
    with OneThread.held():
        return _total(block_statistics(coder, X[at : at + rows], first + at) for at in starts)


def _statistics(coder: Coder, X: Any, n_jobs: int | None) -> Statistics:
    if not is_dask(X):
        summarize = functools.partial(block_statistics, coder)
        return _total(blocks.over_rows(summarize, X, coder.rows_per_job, n_jobs))
    from dask import delayed

    shared = delayed(coder, traverse=False)
    parts = [delayed(_chunk_statistics)(shared, chunk, start) for chunk, start, _ in _chunks(X)]
    while len(parts) > 1:
        parts = [delayed(_total)(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


def _pick(X: Any, rows: NDArray[np.intp]) -> Floats:
    if not is_dask(X):
        return blocks.dense(X[rows]).astype(float)
    from dask import compute, delayed

    wanted = [
        (chunk, rows[(start <= rows) & (rows < end)] - start) for chunk, start, end in _chunks(X)
    ]
    parts = compute(*(delayed(_pick)(chunk, own) for chunk, own in wanted if len(own)))
    return np.vstack([np.empty((0, X.shape[1])), *parts])


def _chunk_codes(X: Any, coder: Coder, block_info: Any = None) -> sparse.csr_matrix:
    first = block_info[0]["array-location"][0][0]
    with OneThread.held():
        return coder.encode_block(X, first).astype(blocks.float_type(X), copy=False)


def encode(coder: Coder, X: Any, n_jobs: int | None) -> Any:
    """Return the codes of validated rows: for a Dask array, a lazy one of sparse chunks."""
    if not is_dask(X):
        return coder.encode(X, n_jobs=n_jobs)
    from dask import delayed

    return X.map_blocks(
        _chunk_codes,
        delayed(coder, traverse=False),
        chunks=(X.chunks[0], (len(coder.anchors),)),
        meta=sparse.csr_matrix((0, 0), dtype=blocks.float_type(X)),
    )


class Dataset:
    """Validated tables with the same columns, read as one without being joined."""

    def __init__(self, *tables: Any, n_jobs: int | None) -> None:
        self.tables, self.n_jobs = tables, n_jobs
        self.count, self.width = sum(table.shape[0] for table in tables), tables[0].shape[1]

    def statistics(self, coder: Coder) -> Statistics:
        """Code every row. The order of summation does not depend on the number of jobs."""
        return _total(_statistics(coder, table, self.n_jobs) for table in self.tables)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Return at most `size` different rows in random order, the same for any chunking."""
        rows = np.sort(rng.choice(self.count, min(size, self.count), replace=False))
        parts, start = [], 0
        for table in self.tables:
            end = start + table.shape[0]
            parts.append(_pick(table, rows[(start <= rows) & (rows < end)] - start))
            start = end
        sample = parts[0] if len(parts) == 1 else np.vstack(parts)
        if not max(sample.max(), -sample.min()) < 1e150:
            raise ValueError("X contains NaN, infinity or a number beyond 1e150.")
        rng.shuffle(sample)
        return sample
