"""LCC followed by a linear model: f(x) = wᵀφ(x) + b."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from wellposed.models.lcc import linear, state
from wellposed.models.lcc.blocks import float_type
from wellposed.models.lcc.estimator import LCC
from wellposed.models.lcc.rows import Rows, encode, is_dask, validated

_SCALE_SAMPLE = 20_000


class _Supervised(BaseEstimator):
    _fitted: tuple[str, ...]
    n_jobs: int | None
    standardize: bool
    coef_: Any
    intercept_: Any

    def _codes(self, X: Any, X_unlabeled: Any) -> Any:
        """Learn `lcc_` from all rows, and return the codes of the labeled ones."""
        self.__dict__.pop("coef_", None)  # so that an interrupted refit leaves no stale weights
        tables = [X]
        if X_unlabeled is not None and np.shape(X_unlabeled)[:1] != (0,):
            try:
                tables.append(validated(self, X_unlabeled, reset=False))
            except ValueError as error:
                raise ValueError(f"X_unlabeled: {error}") from error
        self.scale_ = None
        if self.standardize:
            sample = Rows(*tables, n_jobs=1).sample(_SCALE_SAMPLE, np.random.default_rng(0))
            self.scale_ = StandardScaler(with_mean=False).fit(sample).scale_
        tables = [self._scaled(table) for table in tables]
        lcc = LCC(**{name: getattr(self, name) for name in LCC().get_params()})
        lcc.n_features_in_ = X.shape[1]
        self.lcc_ = lcc._fit(Rows(*tables, n_jobs=self.n_jobs))
        self.n_iter_ = lcc.n_iter_
        return lcc.transform(tables[0])

    def _scaled(self, X: Any) -> Any:
        if self.scale_ is None:
            return X
        factor = (1 / self.scale_).astype(float_type(X))
        return X.multiply(factor).tocsr() if sparse.issparse(X) else X * factor

    def _each(self, X: Any, finish: Callable[[Any], Any]) -> Any:
        """Return `finish` of the linear function's values: lazily, if X is a Dask array."""
        check_is_fitted(self)
        X = self._scaled(validated(self, X, reset=False))
        codes = encode(self.lcc_._coder(), X, self.n_jobs)
        weights, intercept = self.coef_.T, self.intercept_

        def answer(part: Any) -> Any:
            part = part if part.shape[1] == len(weights) else linear.signs_apart(part)
            return finish(part @ weights + intercept)

        if not is_dask(codes):
            return answer(codes)
        meta = answer(sparse.csr_matrix((0, len(weights))))
        chunks, drop = (codes.chunks[0], *meta.shape[1:]), [1] * (meta.ndim == 1)
        return codes.map_blocks(answer, chunks=chunks, drop_axis=drop, meta=meta)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _saved_state(self) -> dict[str, Any]:
        saved = state.of(self, "coef_", "intercept_", "n_iter_", "scale_", *self._fitted)
        return saved | {"lcc": self.lcc_._saved_state()}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        self = state.restored(cls, saved)
        self.lcc_ = LCC._from_saved(saved["lcc"])
        return self


class LCCRegressor(MultiOutputMixin, RegressorMixin, _Supervised):
    """Ridge regression on local coordinate codes.

    The penalty is the best of `alphas` by leave-one-out, or by `cv` if that is given.
    `standardize` first divides each column by its standard deviation, for columns in different
    units. The other settings are those of `LCC`.

    Attributes:
        lcc_: The fitted `LCC`, of X / `scale_`.
        scale_: The columns' standard deviations if `standardize` is set, and otherwise None.
        coef_, intercept_: The linear function of the codes.
        alpha_: The chosen penalty.
    """

    _fitted = ("alpha_",)

    def __init__(
        self,
        n_anchors: int = 128,
        locality: float = 0.1,
        *,
        alphas: Sequence[float] = (1e-6, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100),
        cv: Any = None,
        standardize: bool = False,
        sum_to_one: bool = True,
        positive: bool = False,
        init: Any = "k-means",
        max_iter: int = 30,
        tol: float = 1e-4,
        bounds: tuple[Any, Any] | None = None,
        constraints: Callable[[Any], Any] | None = None,
        solver: Any = "auto",
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_anchors = n_anchors
        self.locality = locality
        self.alphas = alphas
        self.cv = cv
        self.standardize = standardize
        self.sum_to_one = sum_to_one
        self.positive = positive
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.bounds = bounds
        self.constraints = constraints
        self.solver = solver
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any, X_unlabeled: Any = None) -> Self:
        """Learn anchors from X and `X_unlabeled`, which may be a Dask array, and then fit y."""
        alphas = linear.penalties("alphas", self.alphas)
        X, y = validate_data(
            self, X, y, accept_sparse="csr", y_numeric=True, multi_output=True, ensure_min_samples=2
        )
        model = linear.ridge(self._codes(X, X_unlabeled), y, alphas, self.cv)
        self.coef_, self.intercept_, self.alpha_ = model.coef_, model.intercept_, model.alpha_
        return self

    def predict(self, X: Any) -> Any:
        """Return the predicted targets."""
        return self._each(X, lambda values: values)


class LCCClassifier(ClassifierMixin, _Supervised):
    """A linear SVM on local coordinate codes, one class against the rest.

    The SVM's C is the best of `Cs` by cross-validation with `cv`, a number of folds or a
    splitter. `split_signs` gives the positive and the negative part of each coefficient a weight
    of its own. `standardize` is as in `LCCRegressor`, and the other settings are those of `LCC`.

    Attributes:
        lcc_: The fitted `LCC`, of X / `scale_`.
        scale_: The columns' standard deviations if `standardize` is set, and otherwise None.
        classes_: The labels.
        coef_, intercept_: The linear functions of the codes.
        C_: The chosen C.
    """

    _fitted = ("C_", "classes_")

    def __init__(
        self,
        n_anchors: int = 128,
        locality: float = 0.1,
        *,
        Cs: Sequence[float] = (0.1, 1, 10, 100),
        cv: Any = 3,
        split_signs: bool = False,
        standardize: bool = False,
        sum_to_one: bool = True,
        positive: bool = False,
        init: Any = "k-means",
        max_iter: int = 30,
        tol: float = 1e-4,
        bounds: tuple[Any, Any] | None = None,
        constraints: Callable[[Any], Any] | None = None,
        solver: Any = "auto",
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_anchors = n_anchors
        self.locality = locality
        self.Cs = Cs
        self.cv = cv
        self.split_signs = split_signs
        self.standardize = standardize
        self.sum_to_one = sum_to_one
        self.positive = positive
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.bounds = bounds
        self.constraints = constraints
        self.solver = solver
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any, X_unlabeled: Any = None) -> Self:
        """Learn anchors from X and `X_unlabeled`, which may be a Dask array, and then fit y."""
        Cs = linear.penalties("Cs", self.Cs)
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
        splits = linear.folds(numbers, self.cv)
        codes = self._codes(X, X_unlabeled)
        codes = linear.signs_apart(codes) if self.split_signs else codes
        self.C_ = linear.best_c(codes, numbers, Cs, splits, self.n_jobs, self.progress)
        model = linear.svm(codes, numbers, self.C_)
        self.coef_, self.intercept_, self.classes_ = model.coef_, model.intercept_, classes
        return self

    def decision_function(self, X: Any) -> Any:
        """Return a score for each class or, with two classes, for the second."""
        return self._each(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict(self, X: Any) -> Any:
        """Return the predicted labels."""
        check_is_fitted(self)
        classes = self.classes_

        def label(scores: Any) -> Any:
            binary = len(classes) == 2
            return classes[(scores[:, 0] > 0).astype(int) if binary else scores.argmax(axis=1)]

        return self._each(X, label)
