"""Put the columns of a table in comparable units."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.preprocessing import StandardScaler

from wellposed._types import Floats
from wellposed.models.lcc.blocks import float_type
from wellposed.models.lcc.labels import Task

KINDS = (False, True, "range", "relevance")

_TREES, _LEAF, _COLUMNS_PER_SPLIT = 24, 5, 32  # a small forest, since only a rough share is wanted
_WILD, _FEWEST_ROWS = 0.9, 50  # the share of a column's variance in one cell, among so many rows
_LEAST_RELEVANCE = 1e-4  # of the mean, so that every scale is finite


def scale_of(sample: Floats, kind: bool | str, task: Task) -> Floats | None:
    """Return what to divide each column by, or None. A constant column has a spread of 1."""
    if not kind:
        return None
    if kind == "range":
        spread = np.ptp(sample, axis=0)
        return np.where(spread > 16 * np.spacing(np.abs(sample).max(axis=0)), spread, 1.0)
    scaler = StandardScaler().fit(sample)
    if kind != "relevance":
        return scaler.scale_
    some = task.sample(np.random.default_rng(0))
    return scaler.scale_ / np.sqrt(_relevance(scaler.transform(some.X), some))


def _relevance(Z: Floats, task: Task) -> Floats:
    """Each column's share in what randomized trees explain of the labels, with a mean of 1."""
    width, y = Z.shape[1], task.y
    forest = ExtraTreesClassifier(max_features="sqrt")
    if not task.classes:
        forest = ExtraTreesRegressor(max_features=min(width, _COLUMNS_PER_SPLIT))
        # The trees' tolerances are absolute.
        y = ((y - y.mean(axis=0)) / (y.std() or 1.0)).squeeze()
    forest.set_params(n_estimators=_TREES, min_samples_leaf=_LEAF, random_state=0, n_jobs=1)
    shares = np.maximum(
        forest.fit(Z, y, task.weights).feature_importances_, _LEAST_RELEVANCE / width
    )
    return shares / shares.mean()


def warn_of_wild_cells(task: Task) -> None:
    """Warn of a cell, such as -999 for a missing value, that alone sets its column's scale."""
    X = task.sample(np.random.default_rng(0)).X
    low, middle, high = np.quantile(X, [0.25, 0.5, 0.75], axis=0)
    squares = (X - middle) ** 2
    wild = (high > low) & (squares.max(axis=0) > _WILD * squares.sum(axis=0))
    if len(X) >= _FEWEST_ROWS and wild.any():
        column = wild.argmax()
        value = X[squares[:, column].argmax(), column]
        warnings.warn(
            f"Input column {column} (counted from 0) holds {value:g}, "
            "so far from its other values that they will hardly count. If it is a mistake or "
            "stands for a missing value, mend or drop its row.",
            stacklevel=4,
        )


def scaled(X: Any, scale: Floats | None) -> Any:
    """Divide the columns of an array, a sparse matrix or a Dask array."""
    if scale is None:
        return X
    factor: Any = (1 / scale).astype(float_type(X))
    return X.multiply(factor).tocsr() if sparse.issparse(X) else X * factor
