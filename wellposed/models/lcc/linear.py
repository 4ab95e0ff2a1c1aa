"""The linear stage, with its penalty chosen by cross-validation."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, check_cv
from sklearn.svm import LinearSVC

from wellposed._parallel import run_all
from wellposed._types import Floats

Split = tuple[np.ndarray, np.ndarray]  # the rows to train on, and to test on
_MANY_ROWS = 10_000
_SHUFFLING = threading.Lock()  # liblinear's dual method has one random generator for all threads


def _interruptibly(function: Callable[..., Any], *args: Any) -> Any:
    """Wait for native code on another thread, so that this one still hears Ctrl-C."""
    with ThreadPool(1) as pool:
        return pool.apply(function, args)


def penalties(name: str, values: ArrayLike) -> list[float]:
    """Return one or more positive numbers, in ascending order."""
    try:
        found = np.asarray(values, float).ravel()
    except (TypeError, ValueError):
        found = np.empty(0)
    if found.size == 0 or not (np.isfinite(found) & (found > 0)).all():
        raise ValueError(f"{name} must be one or more positive numbers, not {values!r}.")
    return sorted(found.tolist())


def signs_apart(codes: sparse.csr_matrix) -> sparse.csr_matrix:
    """Return [max(φ, 0), max(-φ, 0)], so that each sign can have its own weight."""
    return sparse.hstack([codes.maximum(0), (-codes).maximum(0)], format="csr")


def smooth_basis(shared: sparse.csr_matrix, smoothing: float) -> Floats:
    """Return S such that, for weights w = S v, ‖v‖² is a multiple of wᵀ(I + smoothing Δ)w.

    Δ is the Laplacian of a graph on the anchors, scaled to a mean degree of 1. An edge is the
    square of a positive entry of `shared`, ΦᵀΦ, so that the few rows between clusters count little.
    """
    edges = np.maximum(shared.toarray(), 0) ** 2
    np.fill_diagonal(edges, 0)
    degrees = edges.sum(axis=1)
    roughness, vectors = np.linalg.eigh((np.diag(degrees) - edges) / (degrees.mean() or 1.0))
    variances = 1 / (1 + smoothing * np.maximum(roughness, 0))
    return vectors * np.sqrt(variances / variances.mean())


def features(codes: sparse.csr_matrix, basis: Floats | None, split_signs: bool) -> Any:
    """Return what the linear model sees: the codes, with their signs apart, in a smooth basis."""
    codes = signs_apart(codes) if split_signs else codes
    if basis is None:
        return codes
    return (codes.reshape(-1, len(basis)) @ basis).reshape(codes.shape)


def of_codes(weights: Floats, basis: Floats | None) -> Floats:
    """Turn weights of the `features` into those of the codes."""
    if basis is None:
        return weights
    return (weights.reshape(-1, len(basis)) @ basis.T).reshape(weights.shape)


def _unless_all_one(weights: Floats | None) -> Floats | None:
    return None if weights is None or (weights == 1).all() else weights


def ridge(
    codes: sparse.csr_matrix,
    y: np.ndarray,
    alphas: Sequence[float],
    cv: Any = None,
    weights: Floats | None = None,
) -> RidgeCV:
    """Fit ridge regression. With `cv=None` the penalty is chosen by leave-one-out."""
    model = RidgeCV(alphas, cv=cv, scoring=None if cv is None else "neg_mean_squared_error")
    return _interruptibly(model.fit, codes.astype(float), y, _unless_all_one(weights))


def svm(
    codes: sparse.csr_matrix, y: np.ndarray, C: float, weights: Floats | None = None
) -> LinearSVC:
    """Fit a one-against-the-rest SVM, by the dual method where that is several times quicker."""
    data = codes, y, _unless_all_one(weights)
    if codes.shape[0] < _MANY_ROWS:
        return _interruptibly(LinearSVC(C=C, dual=False, max_iter=10_000).fit, *data)
    with _SHUFFLING:
        model = LinearSVC(C=C, dual=True, tol=0.1, max_iter=10_000, random_state=0)
        return _interruptibly(model.fit, *data)


def _hits(
    codes: sparse.csr_matrix, y: np.ndarray, weights: Floats, task: tuple[float, Split]
) -> float:
    C, (train, test) = task
    if len(y[train]) == 0 or len(y[test]) == 0:
        return 0.0
    guess = y[train][0]
    if (y[train] != guess).any():
        guess = svm(codes[train], y[train], C, weights[train]).predict(codes[test])
    return float(weights[test] @ (guess == y[test]))


def among(cv: Any, kept: NDArray[np.bool_]) -> Any:
    """Return `cv` for the kept rows alone. Splits that name rows are numbered anew."""
    if kept.all() or not (isinstance(cv, Iterable | PredefinedSplit) and not isinstance(cv, str)):
        return cv
    numbers = np.cumsum(kept) - 1
    return [tuple(numbers[rows][kept[rows]] for rows in split) for split in check_cv(cv).split()]


def folds(y: np.ndarray, cv: Any) -> list[Split]:
    """Split rows for cross-validation. A number of folds is cut down to what the classes allow."""
    if isinstance(cv, int | np.integer) and cv >= 2:
        most = np.unique(y, return_counts=True)[1].max()
        cv = StratifiedKFold(min(cv, most)) if most > 1 else KFold(2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(check_cv(cv, y, classifier=True).split(np.zeros(len(y)), y))


def best_c(
    codes: sparse.csr_matrix,
    y: np.ndarray,
    Cs: Sequence[float],
    splits: list[Split],
    n_jobs: int | None,
    progress: bool,
    weights: Floats | None = None,
) -> float:
    """Return the smallest of the C that predict the greatest weight of held-out rows correctly."""
    if len(Cs) == 1:
        return Cs[0]
    tasks = [(C, split) for C in Cs for split in splits]
    score = functools.partial(_hits, codes, y, np.ones(len(y)) if weights is None else weights)
    hits = list(run_all(score, tasks, n_jobs=n_jobs, progress=progress, label="Choosing C"))
    return Cs[int(np.reshape(hits, (len(Cs), -1)).sum(axis=1).argmax())]
