"""The linear stage, with its penalty chosen by cross-validation."""

import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.svm import LinearSVC

from wellposed._parallel import run_all

_MANY_ROWS = 10_000
_SHUFFLING = threading.Lock()  # liblinear's dual method has one random generator for all threads


def _interruptibly(function: Callable[..., Any], *args: Any) -> Any:
    """Wait for native code on another thread, so that this one still hears Ctrl-C."""
    with ThreadPool(1) as pool:
        return pool.apply(function, args)


def penalties(name: str, values: Any) -> list[float]:
    """Return one or more positive numbers, in ascending order."""
    try:
        found = np.asarray(values, float).ravel()
    except (TypeError, ValueError):
        found = np.empty(0)
    if found.size == 0 or not (np.isfinite(found) & (found > 0)).all():
        raise ValueError(f"{name} must be one or more positive numbers, not {values!r}.")
    return sorted(found.tolist())


def ridge(codes: Any, y: Any, alphas: Sequence[float], cv: Any = None) -> RidgeCV:
    """Fit ridge regression. With `cv=None` the penalty is chosen by leave-one-out."""
    model = RidgeCV(alphas, cv=cv, scoring=None if cv is None else "neg_mean_squared_error")
    return _interruptibly(model.fit, codes.astype(float), y)


def svm(codes: Any, y: Any, C: float) -> LinearSVC:
    """Fit a one-against-the-rest SVM, by the dual method where that is several times quicker."""
    if codes.shape[0] < _MANY_ROWS:
        return _interruptibly(LinearSVC(C=C, dual=False, max_iter=10_000).fit, codes, y)
    with _SHUFFLING:
        model = LinearSVC(C=C, dual=True, tol=0.1, max_iter=10_000, random_state=0)
        return _interruptibly(model.fit, codes, y)


def signs_apart(codes: Any) -> sparse.csr_matrix:
    """Return [max(φ, 0), max(-φ, 0)], so that each sign can have its own weight."""
    return sparse.hstack([codes.maximum(0), (-codes).maximum(0)], format="csr")


def _hits(codes: Any, y: NDArray[Any], task: tuple[float, tuple[Any, Any]]) -> int:
    C, (train, test) = task
    if (y[train] == y[train[0]]).all():
        return int((y[test] == y[train[0]]).sum())
    return int((svm(codes[train], y[train], C).predict(codes[test]) == y[test]).sum())


def folds(y: NDArray[Any], cv: Any) -> list[tuple[Any, Any]]:
    """Split rows for cross-validation. A number of folds is cut down to what the classes allow."""
    if isinstance(cv, int | np.integer) and cv >= 2:
        most = np.unique(y, return_counts=True)[1].max()
        cv = StratifiedKFold(min(cv, most)) if most > 1 else KFold(2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(check_cv(cv, y, classifier=True).split(np.zeros(len(y)), y))


def best_c(
    codes: Any, y: Any, Cs: Sequence[float], splits: Any, n_jobs: int | None, progress: bool
) -> float:
    """Return the smallest of the C that predict most held-out rows correctly."""
    if len(Cs) == 1:
        return Cs[0]
    tasks = [(C, split) for C in Cs for split in splits]
    score = functools.partial(_hits, codes, y)
    hits = list(run_all(score, tasks, n_jobs=n_jobs, progress=progress, label="Choosing C"))
    return Cs[int(np.reshape(hits, (len(Cs), -1)).sum(axis=1).argmax())]
