"""The Swiss roll experiment of Yu, Zhang and Gong. Methods are tuned on the labeled points."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

from wellposed._parallel import progress_bar
from wellposed.models.lcc import linear
from wellposed.models.lcc.baselines import LLC, KernelSmoother, LaplacianEigenmap
from wellposed.models.lcc.sparse_coding import SparseCoding
from wellposed.models.lcc.supervised import LCCClassifier, LCCRegressor
from wellposed.problems.swiss_roll import RollSample, make_swiss_roll

N_ANCHORS, NOISE_COLUMNS = 128, 253
LOCALITY, NOISY_LOCALITY = 0.05, 0.5
SMOOTHING = "local linear smoothing"


@dataclass
class RollStudy:
    """The results on one version of the roll.

    Attributes:
        test: The test points.
        regressor: The fitted `LCCRegressor`.
        predictions: Each method's predictions of `test.y`.
        coders: The fitted transformers of the methods that have one.
        class_errors: The share of the three classes that a linear SVM on each code gets wrong.
    """

    test: RollSample
    regressor: LCCRegressor
    predictions: dict[str, np.ndarray] = field(default_factory=dict)
    coders: dict[str, BaseEstimator] = field(default_factory=dict)
    class_errors: dict[str, float] = field(default_factory=dict)

    @property
    def errors(self) -> dict[str, float]:
        """Each method's RMSE, divided by the target's standard deviation."""
        y = self.test.y
        return {
            name: float(np.sqrt(np.mean((values - y) ** 2)) / y.std())
            for name, values in self.predictions.items()
        }


def _coders(
    lcc: BaseEstimator, X: np.ndarray, everything: bool
) -> Iterator[tuple[str, BaseEstimator]]:
    count, seed, noisy = lcc.n_anchors, lcc.random_state, X.shape[1] > 3
    length = np.sqrt((X**2).sum(axis=1).mean())
    sparse = SparseCoding(count, 0.15 * length, max_iter=10, n_jobs=lcc.n_jobs, random_state=seed)
    if everything or not noisy:
        yield "LCC, random anchors", clone(lcc).set_params(init="random", max_iter=0).fit(X)
        yield "sparse coding", sparse.fit(X)
        yield "sparse coding, random anchors", clone(sparse).set_params(max_iter=0).fit(X)
    if everything:
        yield "VQ", (vq := LLC(count, 1, random_state=seed).fit(X))
        yield "LLC", LLC(anchors=vq.components_).fit(X)
        yield (
            "Laplacian eigenmap",
            LaplacianEigenmap(count, max_points=5000, random_state=seed).fit(X),
        )


def _regressors(
    X: np.ndarray, everything: bool
) -> Iterator[tuple[str, BaseEstimator, dict[str, Any]]]:
    kernel = {"n_neighbors": [10, 20, 40], "width": [0.1, 0.2, 0.4]}
    yield SMOOTHING, KernelSmoother(1), kernel | {"ridge": [1e-4, 1e-3, 1e-2, 0.1]}
    if everything:
        yield "kernel smoothing", KernelSmoother(0), kernel
        yield "k-NN", KNeighborsRegressor(), {"n_neighbors": [1, 2, 3, 5, 8, 12]}
        gammas = np.geomspace(0.3, 30, 5) / X.var(axis=0).sum()
        yield (
            "RBF kernel ridge",
            KernelRidge(kernel="rbf"),
            {"gamma": gammas, "alpha": [1e-8, 1e-4, 0.1]},
        )
        yield "linear, raw input", RidgeCV(np.geomspace(1e-2, 1e5, 8)), {}


def compare_on_swiss_roll(
    *,
    noisy: bool = False,
    baselines: bool = False,
    n_labeled: int = 500,
    n_unlabeled: int = 50_000,
    n_test: int = 10_000,
    seed: int = 0,
    progress: bool = False,
    **settings: Any,
) -> RollStudy:
    """Learn the roll's target and its three classes with LCC and its rivals.

    `noisy` appends 253 columns of noise. Only the methods of the paper's figure run, unless
    `baselines` is set. `settings` go to `LCCRegressor`. `n_labeled`, `n_unlabeled` and `n_test`
    count the points, `seed` fixes them, and `progress` shows bars.
    """
    rng = np.random.default_rng(seed)
    train, unlabeled, test = (
        make_swiss_roll(n, noise_columns=NOISE_COLUMNS * noisy, seed=rng)
        for n in (n_labeled, n_unlabeled, n_test)
    )
    paper = {"n_anchors": N_ANCHORS, "standardize": False, "smoothing": 0.0}
    settings = paper | {"locality": NOISY_LOCALITY if noisy else LOCALITY} | settings
    regressor = LCCRegressor(random_state=seed, progress=progress, **settings)
    study = RollStudy(test, regressor.fit(train.X, train.y, X_unlabeled=unlabeled.X))
    study.coders["LCC"] = regressor.lcc_
    others = _coders(regressor.lcc_, np.vstack([train.X, unlabeled.X]), baselines)
    with progress_bar(others, label="Other codes", show=progress) as bar:
        study.coders.update(bar)
    Cs, splits = LCCClassifier().Cs, linear.folds(train.classes, 3)
    for name, coder in study.coders.items():
        known, unknown = coder.transform(train.X), coder.transform(test.X)
        study.predictions[name] = linear.ridge(known, train.y, regressor.alphas).predict(unknown)
        C = linear.best_c(known, train.classes, Cs, splits, 1, False)
        study.class_errors[name] = 1 - linear.svm(known, train.classes, C).score(
            unknown, test.classes
        )
    for name, model, grid in _regressors(train.X, baselines):
        search = GridSearchCV(model, grid, scoring="neg_mean_squared_error", n_jobs=1)
        study.predictions[name] = search.fit(train.X, train.y).predict(test.X)
    return study


def shapes_of_known_dimension(seed: int) -> dict[str, np.ndarray]:
    """Points on which the coding quality should fall at the rates of dimensions 1, 2, 2 and 3."""
    rng = np.random.default_rng(seed)
    roll = make_swiss_roll(6000, seed=rng).X
    return {
        "the roll's edge, a curve": roll * [1, 0, 1],
        "the roll, a surface": roll,
        "the roll, turned into 50 dimensions": roll @ np.linalg.qr(rng.normal(size=(50, 3)))[0].T,
        "a solid cube": 20 * rng.random(roll.shape),
    }
