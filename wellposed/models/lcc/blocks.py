"""Check tables of points, and work through their rows in blocks."""

import functools
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state
from threadpoolctl import ThreadpoolController

from wellposed._parallel import run_all

Out = TypeVar("Out")
Points: TypeAlias = ArrayLike | sparse.spmatrix  # a row each; DataFrames and Dask arrays are such
Seed: TypeAlias = int | np.random.RandomState | None


def as_points(X: Any, name: str = "X") -> Any:
    """Return X as a 2-D array of real numbers or a CSR matrix, without copying an array."""
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked entries. Fill them in, or drop their rows.")
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if X.dtype.kind == "O":
        X = X.astype(float)
    if X.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {X.dtype}.")
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(
            f"{name} must be a 2-D array with one point in each row, but has shape {X.shape}."
        )
    return X


def float_type(X: Any) -> type:
    """float32 for float32, and float64 for everything else."""
    return np.float32 if X.dtype == np.float32 else np.float64


def dense(X: Any) -> np.ndarray:
    """Return a block of rows as a C-contiguous array of float32 or float64."""
    X = X.toarray() if sparse.issparse(X) else X
    X = np.ascontiguousarray(X, float_type(X)).view()
    X.flags.writeable = False  # so that numba compiles one version for memory maps and arrays
    return X


def seed_of(random_state: Seed) -> int:
    """A seed for NumPy's generators, from scikit-learn's `random_state`."""
    return check_random_state(random_state).randint(2**31 - 1)


def check_weight(name: str, value: object) -> float:
    """Return a finite number that is not negative."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}.")
    return float(value)


def check_count(name: str, value: object, least: int) -> int:
    """Return a whole number that is at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _native_threads() -> int:
    allowed = [library["num_threads"] for library in _blas().info()]
    return min(numba.config.NUMBA_NUM_THREADS, effective_n_jobs(-1), *allowed)  # type: ignore[attr-defined]


def over_rows(
    function: Callable[[Any, int], Out], X: Any, rows: int, n_jobs: int | None
) -> Iterator[Out]:
    """Yield `function(block, number of its first row)` for blocks of X, in order.

    Jobs are threads, unless `joblib.parallel_config` names another back end. With `n_jobs=None`
    and no such setting, there are as many as BLAS and numba may use.
    """
    starts = range(0, X.shape[0], rows)
    if len(starts) < 2:
        n_jobs = 1
    elif n_jobs is None and effective_n_jobs(None) == 1:
        n_jobs = _native_threads()
    items = ((X[start : start + rows], start) for start in starts)
    return run_all(functools.partial(_on_block, function), items, n_jobs=n_jobs, threads=True)


def _on_block(function: Callable[[Any, int], Out], item: tuple[Any, int]) -> Out:
    return function(*item)
