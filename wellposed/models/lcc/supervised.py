"""LCC followed by a linear model: f(x) = wᵀφ(x) + b."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from wellposed._types import Floats
from wellposed.files.archive import Shapes
from wellposed.models.lcc import labels, linear, scaling, state, tuning
from wellposed.models.lcc.blocks import Points
from wellposed.models.lcc.dataset import Dataset, encode, is_dask, validated
from wellposed.models.lcc.estimator import LCC
from wellposed.models.lcc.settings import LCCSettings

_SCALE_SAMPLE = 20_000
_SEARCH_COLUMNS = [*tuning.Choice._fields, "loss"]


@dataclass(repr=False, eq=False)
class _Supervised(LCCSettings, BaseEstimator):
    n_anchors: int | Literal["auto"] = "auto"
    locality: float | Literal["auto"] = "auto"
    _: KW_ONLY
    standardize: bool | Literal["auto", "range", "relevance"] = "auto"
    smoothing: float | Literal["auto"] = "auto"

    def _unlabeled(self, X_unlabeled: Points | None) -> list[Any]:
        """No table or one, checked against the labeled rows."""
        if X_unlabeled is None or np.shape(X_unlabeled)[:1] == (0,):
            return []
        try:
            return [validated(self, X_unlabeled, reset=False)]
        except ValueError as error:
            raise ValueError(f"X_unlabeled: {error}") from error

    def _learn(self, task: labels.Task) -> tuple[Any, Any]:
        """Choose settings and learn `lcc_`. Return the labeled rows' features, and their basis."""
        self.__dict__.pop("coef_", None)  # so that an interrupted refit leaves no stale weights
        lcc = LCC(**{field.name: getattr(self, field.name) for field in fields(LCCSettings)})
        given = tuning.Choice(*(getattr(self, name) for name in tuning.Choice._fields))
        choice, losses = tuning.choose(given, lcc, task)
        self._note(choice, [[*trial, loss] for trial, loss in losses.items()])

        if losses:
            scaling.warn_of_wild_cells(task)
        tables, self.scale_ = [task.X, *task.unlabeled], None
        if choice.standardize:
            sample = Dataset(*tables, n_jobs=1).sample(_SCALE_SAMPLE, np.random.default_rng(0))
            self.scale_ = scaling.scale_of(sample, choice.standardize, task)
        tables = [scaling.scaled(table, self.scale_) for table in tables]
        lcc.set_params(n_anchors=choice.n_anchors, locality=choice.locality)
        lcc.n_features_in_ = task.X.shape[1]
        self.lcc_ = lcc.fit_dataset(Dataset(*tables, n_jobs=self.n_jobs))
        self.n_iter_ = lcc.n_iter_
        shared = lcc.statistics_.hessian
        basis = linear.smooth_basis(shared, choice.smoothing) if choice.smoothing else None
        return linear.features(lcc.transform(tables[0]), basis, task.split_signs), basis

    def _note(self, choice: tuning.Choice, trials: list[list[Any]]) -> None:
        self.settings_ = choice._asdict()
        self.search_ = pd.DataFrame(trials, columns=_SEARCH_COLUMNS)

    def _keep(self, model: BaseEstimator, basis: Floats | None) -> Self:
        self.intercept_, self.coef_ = model.intercept_, linear.of_codes(model.coef_, basis)
        return self

    def _each(self, X: Points, finish: Callable[[Any], Any]) -> Any:
        """Return `finish` of the linear function's values: lazily, if X is a Dask array."""
        check_is_fitted(self)
        X = scaling.scaled(validated(self, X, reset=False), self.scale_)
        codes = encode(self.lcc_.coder(), X, self.n_jobs)
        weights, intercept = self.coef_.T, self.intercept_

        def answer(part: sparse.csr_matrix) -> Any:
            part = part if part.shape[1] == len(weights) else linear.signs_apart(part)
            return finish(part @ weights + intercept)

        if not is_dask(codes):
            return answer(codes)
        meta = answer(sparse.csr_matrix((0, len(weights))))
        chunks, drop = (codes.chunks[0], *meta.shape[1:]), [1] * (meta.ndim == 1)
        return codes.map_blocks(answer, chunks=chunks, drop_axis=drop, meta=meta)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def saved_state(self) -> dict[str, Any]:
        """What `wp.save` writes."""
        saved = state.of(self, "coef_", "intercept_", "n_iter_", "scale_", *self._SAVED)
        search = {"choice": self.settings_, "trials": self.search_.astype(object).values.tolist()}
        return saved | {"lcc": self.lcc_.saved_state(), "search": search}

    def _check_weights(self, shapes: Shapes) -> None:
        raise NotImplementedError

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        """Undo `saved_state`, and check what was `saved`."""
        self = state.restored(cls, saved)
        self.lcc_ = lcc = LCC.from_saved(saved["lcc"])
        if "search" in saved:
            self._note(tuning.Choice(**saved["search"]["choice"]), saved["search"]["trials"])
        else:  # format 1, in which nothing was chosen or smoothed
            self.smoothing = 0.0
            self._note(tuning.Choice(len(lcc.components_), lcc.locality, self.standardize, 0.0), [])
        shapes = state.shapes_of(self)
        shapes.check("the anchors", lcc.components_, "L", "d")
        if self.scale_ is not None:
            shapes.check("scale_", self.scale_, "d")
            if not (self.scale_ > 0).all():
                raise ValueError("scale_ is not positive")
        self._check_weights(shapes)
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class LCCRegressor(MultiOutputMixin, RegressorMixin, _Supervised):
    """Ridge regression on local coordinate codes.

    Each of the first four settings is chosen from the training data if it is "auto". `init`,
    `max_iter`, `tol`, `sum_to_one`, `positive`, `bounds`, `constraints`, `solver`, `n_jobs`,
    `progress` and `random_state` are as in `LCC`.

    Args:
        n_anchors: L.
        locality: λ.
        standardize: True divides each column by its standard deviation, and "range" by its range.
            "relevance" standardizes, and then shrinks the columns that say little about y.
        smoothing: How strongly anchors that share rows are held to like weights, which lets few
            labels reach many unlabeled rows.
        alphas: The ridge penalty is the best of these.
        cv: A number of folds or a splitter, to choose the penalty; None is leave-one-out.

    Attributes:
        settings_: The four settings as they were used, in a dict that `set_params` takes.
        search_: A DataFrame of the settings that were tried, with the held-out `loss` of each.
        lcc_: The fitted `LCC`, of X / `scale_`.
        scale_: What the columns are divided by, or None.
        coef_, intercept_: The linear function of the codes.
        alpha_: The chosen penalty.

    >>> roll = wp.problems.make_swiss_roll(2000)
    >>> model = wp.LCCRegressor(128, 0.1, standardize=False, max_iter=2, random_state=0)
    >>> model.fit(roll.X[:1500], roll.y[:1500]).score(roll.X[1500:], roll.y[1500:]) > 0.8
    True
    """

    alphas: Sequence[float] = (1e-6, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100)
    cv: Any = None
    _SAVED = ("alpha_",)

    def fit(
        self,
        X: Any,
        y: Any,
        X_unlabeled: Points | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn anchors from `X` and `X_unlabeled`, which may be a Dask array, and then fit `y`.

        `sample_weight` weighs each row's error. A row of weight 0 is left out altogether.
        """
        alphas = linear.penalties("alphas", self.alphas)
        X, y = validate_data(
            self, X, y, accept_sparse="csr", y_numeric=True, multi_output=True, ensure_min_samples=2
        )
        y = np.asarray(y.toarray() if sparse.issparse(y) else y, float)
        weights = labels.weights(sample_weight, len(y))
        if (kept := weights > 0).sum() < 2:
            raise ValueError("Only 1 sample has a weight above zero; two are needed.")
        weights = labels.relative(weights[kept], alphas)
        # Several targets count alike, whatever their units.
        spread = y[kept].std(axis=0) if y.size > len(y) else np.ones(())
        spread = np.where(spread > 0, spread, 1.0)
        task = labels.Task(_rows(X, kept), y[kept] / spread, weights, self._unlabeled(X_unlabeled))
        features, basis = self._learn(task)
        model = linear.ridge(features, task.y, alphas, linear.among(self.cv, kept), task.weights)
        self.alpha_ = model.alpha_
        model.coef_, model.intercept_ = (model.coef_.T * spread).T, model.intercept_ * spread
        return self._keep(model, basis)

    def predict(self, X: Points) -> Any:
        """Return the predicted targets of the rows of `X`."""
        return self._each(X, lambda values: values)

    def _check_weights(self, shapes: Shapes) -> None:
        # Of one target in a column, scikit-learn flattens the weights but not the intercept.
        shapes.check("coef_", np.atleast_2d(self.coef_), "targets", "L")
        shapes.check("intercept_", np.atleast_1d(self.intercept_), "targets")


@dataclass(kw_only=True, repr=False, eq=False)
class LCCClassifier(ClassifierMixin, _Supervised):
    """A linear SVM on local coordinate codes, one class against the rest.

    `n_anchors`, `locality`, `standardize` and `smoothing` are as in `LCCRegressor`, and `init`,
    `max_iter`, `tol`, `sum_to_one`, `positive`, `bounds`, `constraints`, `solver`, `n_jobs`,
    `progress` and `random_state` as in `LCC`.
    For probabilities, wrap it in `CalibratedClassifierCV`.

    Args:
        Cs: The SVM's C is the best of these.
        cv: A number of folds or a splitter, to choose C.
        split_signs: Give the positive and the negative part of each coefficient its own weight.
        class_weight: A dict of classes' weights, or "balanced" for the same total in each class.
        unlabeled: The label that marks unlabeled rows, such as scikit-learn's -1. With None every
            label is a class. So it is with "auto", which raises if -1 looks like a marker.

    Attributes:
        settings_, search_, lcc_, scale_: As in `LCCRegressor`.
        classes_: The labels.
        coef_, intercept_: The linear functions of the codes.
        C_: The chosen C.
    """

    Cs: Sequence[float] = (0.1, 1, 10, 100)
    cv: Any = 3
    split_signs: bool = False
    class_weight: dict[Any, float] | Literal["balanced"] | None = None
    unlabeled: Any = "auto"
    _SAVED = ("C_", "classes_")

    def fit(
        self,
        X: Any,
        y: Any,
        X_unlabeled: Points | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn anchors from `X` and `X_unlabeled`, which may be a Dask array, and then fit `y`.

        `sample_weight` weighs each row's error. A row of weight 0 is left out altogether.
        """
        Cs = linear.penalties("Cs", self.Cs)
        X, y = validate_data(self, X, y, accept_sparse="csr")
        weights, known = labels.weights(sample_weight, len(y)), labels.labeled(y, self.unlabeled)
        if self.unlabeled == "auto":
            labels.refuse_doubtful_minus_one(y)
        kept, others = known & (weights > 0), ~known & (weights > 0)
        classes, numbers = _classes(y[kept])
        weights = weights[kept]
        totals = np.bincount(numbers, weights)
        weights *= labels.class_weights(self.class_weight, classes, totals)[numbers]
        weights = labels.relative(weights, Cs)
        splits = linear.folds(numbers, linear.among(self.cv, kept))
        unlabeled = ([X[others]] if others.any() else []) + self._unlabeled(X_unlabeled)
        task = labels.Task(_rows(X, kept), numbers, weights, unlabeled, True, self.split_signs)
        features, basis = self._learn(task)
        self.C_ = linear.best_c(features, numbers, Cs, splits, self.n_jobs, self.progress, weights)
        self.classes_ = classes
        return self._keep(linear.svm(features, numbers, self.C_, weights), basis)

    def decision_function(self, X: Points) -> Any:
        """Score each row of `X` for each class or, with two classes, for the second."""
        return self._each(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict(self, X: Points) -> Any:
        """Return the predicted labels of the rows of `X`."""
        check_is_fitted(self)
        classes = self.classes_

        def label(scores: np.ndarray) -> np.ndarray:
            binary = len(classes) == 2
            return classes[(scores[:, 0] > 0).astype(int) if binary else scores.argmax(axis=1)]

        return self._each(X, label)

    def score(self, X: Points, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the rows of `X` with a label in `y`, under any `sample_weight`."""
        predicted, y = np.asarray(self.predict(X)), column_or_1d(y)
        if len(y) != len(predicted):
            raise ValueError(f"X has {len(predicted):,} rows, but y has {len(y):,}.")
        if not (known := labels.labeled(y, self.unlabeled)).any():
            raise ValueError("No row has a label to score.")
        weights = labels.weights(sample_weight, len(y))[known]
        return accuracy_score(y[known], predicted[known], sample_weight=weights)

    def _check_weights(self, shapes: Shapes) -> None:
        shapes.check("classes_", self.classes_, "classes", kinds="biufOSUmM")
        count, size = shapes.sizes["classes"], shapes.sizes["L"]
        if count < 2:
            raise ValueError("classes_ has fewer than two labels")
        width = 2 * size if np.shape(self.coef_)[1:] == (2 * size,) else size  # signs apart
        shapes.check("coef_", self.coef_, 1 if count == 2 else count, width)
        shapes.check("intercept_", self.intercept_, len(self.coef_))


def _rows(X: Any, kept: np.ndarray) -> Any:
    return X if kept.all() else X[kept]  # a memory map is not copied without need


def _classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and each row's number among them."""
    if len(y) == 0:
        raise ValueError("No row has a label and a weight above zero; two classes are needed.")
    if y.dtype.kind == "O" and len({isinstance(label, str) for label in y}) > 1:
        raise ValueError("y mixes text and numbers. If one marks unlabeled rows, set `unlabeled`.")
    check_classification_targets(y)
    classes, numbers = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
    return classes, numbers
