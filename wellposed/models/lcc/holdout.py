"""From a column of labels to a task, and from a model to its score on rows that it has not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from wellposed.models.lcc.labels import class_weights

MIN_LABELED, MAX_CLASSES = 10, 1000
_FEW = 20  # whole numbers with at most this many values are taken for classes
_GAIN = 0.05  # the share of a constant's held-out error that a model must remove to pass
_PARTS = 5  # of the rows, one of which is held out


def task_of(y: np.ndarray, task: str | None = None) -> tuple[str, np.ndarray]:
    """Return "regression" or "classification", unless `task` names it, and y in the type it needs.

    The labels are floats or text.
    """
    if len(y) < MIN_LABELED:
        raise ValueError(f"{len(y)} rows are labeled, and at least {MIN_LABELED} must be")
    if (distinct := len(np.unique(y))) == 1:
        raise ValueError("every label is the same, so there is nothing to learn")
    numeric = y.dtype.kind == "f"
    whole = numeric and (y == np.round(y)).all() and np.abs(y).max() < 2**53
    if task is None:
        few = whole and distinct <= min(_FEW, len(y) // _PARTS)
        task = "classification" if few or not numeric else "regression"
    if task == "regression":
        return task, y
    if distinct > min(MAX_CLASSES, len(y) // 2):
        raise ValueError(f"{distinct:,} classes are too many for {len(y):,} labels")
    return task, y.astype(int) if whole else y.astype(str)


@dataclass(frozen=True)
class Assessment:
    """The rows that were held out, the model of the others, and its score and a constant's."""

    held: NDArray[np.bool_]
    model: BaseEstimator
    score: float
    constant: float

    @property
    def passed(self) -> bool:
        """Whether the model is clearly better than the constant."""
        return bool(1 - self.score < (1 - _GAIN) * (1 - self.constant))


def assess(model: BaseEstimator, X: Any, y: np.ndarray, X_unlabeled: Any, seed: int) -> Assessment:
    """Fit a copy, which chooses its own settings, without a fifth of the rows, and score it.

    Both scores weigh the classes as the model does.
    """
    held, weights = _held_out(y, is_classifier(model), seed), np.ones(len(y))
    if is_classifier(model):
        classes, numbers, sizes = np.unique(y, return_inverse=True, return_counts=True)
        weights = class_weights(model.class_weight, classes, sizes)[numbers]
    trial = clone(model)
    if is_classifier(model):  # Fewer rows must not change what the label -1 is taken for.
        trial.set_params(unlabeled=None)
    trial.fit(X[~held], y[~held], X_unlabeled)
    dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
    dummy.fit(X[~held], y[~held], weights[~held])
    score, constant = (each.score(X[held], y[held], weights[held]) for each in (trial, dummy))
    return Assessment(held, trial, score, constant)


def _held_out(y: np.ndarray, classes: bool, seed: int) -> NDArray[np.bool_]:
    """Draw rows at random, of each class evenly."""
    order = np.random.default_rng(seed).permutation(len(y))
    if classes:
        order = order[np.argsort(y[order], kind="stable")]
        _, number, sizes = np.unique(y, return_inverse=True, return_counts=True)
        order = order[sizes[number[order]] > 1]  # a class of one row is never held out
    return np.isin(np.arange(len(y)), order[::_PARTS])
