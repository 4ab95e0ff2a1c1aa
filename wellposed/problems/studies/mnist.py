"""The MNIST experiment of Yu, Zhang and Gong.

Images are scaled to length 1. Whatever is learned without labels uses all training images. Each
setting is chosen on the last sixth of them, and the chosen model is then refitted to all and meets
the test images once.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from wellposed._parallel import progress_bar
from wellposed.models.lcc import linear
from wellposed.models.lcc.baselines import LLC, KernelSmoother, LaplacianEigenmap
from wellposed.models.lcc.blocks import Points
from wellposed.models.lcc.estimator import LCC
from wellposed.models.lcc.sparse_coding import SparseCoding
from wellposed.models.lcc.supervised import LCCClassifier
from wellposed.problems.mnist import Digits

Settings = dict[str, Any]
_CS = (1.0, 3.0, 10.0)


@dataclass(frozen=True)
class Score:
    """One method's result. Errors are in percent, and `anchors` is None if it has none."""

    method: str
    anchors: int | None
    settings: Settings
    validation_error: float
    test_error: float
    cpu_seconds: float
    model: Any = None


def unit_rows(images: np.ndarray) -> np.ndarray:
    """Images as float32 rows of length 1."""
    return normalize(images.reshape(len(images), -1).astype(np.float32), copy=False)


class MnistStudy:
    """Runs the methods on one set of `digits`. `codes` and `baselines` yield Scores.

    `seed` fixes the result, `n_jobs` counts the threads, and `progress` shows bars.
    """

    def __init__(
        self, digits: Digits, *, seed: int = 0, n_jobs: int | None = None, progress: bool = False
    ) -> None:
        self.digits, self.y = digits, digits.train_labels
        self.split = len(self.y) * 5 // 6
        if len(set(self.y[: self.split])) < 2 or self.split < 50:
            raise ValueError(
                "The training set must have at least 60 images, of two or more classes."
            )
        self.X, self.X_test = unit_rows(digits.train_images), unit_rows(digits.test_images)
        self._common: dict[str, Any] = {
            "n_jobs": n_jobs,
            "progress": progress,
            "random_state": seed,
        }
        self._clock = time.process_time()

    @property
    def constant_error(self) -> float:
        """The test error, in percent, of always naming the commonest training label."""
        return 100 * float(np.mean(self.digits.test_labels != np.bincount(self.y).argmax()))

    def codes(
        self, size: int, locality: float | None = None, solver: str = "auto"
    ) -> Iterator[Score]:
        """A linear SVM on LCC codes and on sparse codes, which get the same start and search.

        Anchors are learned with non-negative codes. The SVM sees signed codes, with signs apart.
        There are `size` anchors. `locality` and `solver` are as in `LCC`; None searches.
        """
        self._clock = time.process_time()
        common: dict[str, Any] = self._common | {"n_anchors": size, "positive": True}
        start = SparseCoding(max_iter=10, **common).fit(self.X).components_
        common |= {"init": start, "max_iter": 4}
        lcc = LCC(locality=locality or 0.02, sum_to_one=False, solver=solver, **common).fit(self.X)
        best, error = self._best_codes(
            lcc, "locality", (0.03, 0.06) if locality is None else [locality]
        )
        model = LCCClassifier(
            size, best["locality"], Cs=[best["C"]], split_signs=True, **self._common
        )
        model.set_params(sum_to_one=False, init=lcc.components_, max_iter=0).fit(self.X, self.y)
        yield self._score("LCC", size, best, error, model.predict(self.X_test), model)
        del lcc

        coder = SparseCoding(sparsity=0.04, **common).fit(self.X)
        best, error = self._best_codes(coder, "sparsity", (0.05, 0.1))
        coder.set_params(sparsity=best["sparsity"])
        svm = linear.svm(linear.signs_apart(coder.transform(self.X)), self.y, best["C"])
        predicted = svm.predict(linear.signs_apart(coder.transform(self.X_test)))
        yield self._score("sparse coding", size, best, error, predicted, coder)

    def baselines(self, size: int) -> Iterator[Score]:
        """Every other method. Those that have anchors get `size` of them."""
        self._clock = time.process_time()
        seed, X, y = self._common["random_state"], self.X, self.y
        classes = np.unique(y)

        def svm(F: Points, labels: np.ndarray, unknown: Points, C: float) -> np.ndarray:
            return linear.svm(F, labels, C).predict(unknown)

        def nearest(F: Points, labels: np.ndarray, unknown: Points, **settings: Any) -> np.ndarray:
            return (
                KNeighborsClassifier(weights="distance", **settings).fit(F, labels).predict(unknown)
            )

        def smooth(F: Points, labels: np.ndarray, unknown: Points, **settings: Any) -> np.ndarray:
            smoother = KernelSmoother(**settings).fit(F, 1.0 * (labels[:, None] == classes))
            return classes[smoother.predict(unknown).argmax(axis=1)]

        def ridge(F: Points, labels: np.ndarray, unknown: Points, alpha: float) -> np.ndarray:
            return RidgeClassifier(alpha).fit(F, labels).predict(unknown)

        yield self._tuned("linear SVM, raw images", None, svm, C=[1.0, 10.0])
        yield self._tuned("k-NN", None, nearest, n_neighbors=[4, 8])
        yield self._tuned("kernel smoothing", None, smooth, order=[0], width=[0.1, 0.2])
        local = {"order": [1], "n_neighbors": [min(100, self.split)], "ridge": [0.003, 0.03]}
        yield self._tuned("local linear smoothing", None, smooth, None, **local)
        vq = LLC(size, 1, random_state=seed).fit(X)
        yield self._tuned("VQ", vq, svm, size, C=[0.1, 1.0])
        yield self._tuned("LLC", LLC(anchors=vq.components_).fit(X), svm, size, C=[0.3, 1.0, 3.0])
        eigenmap = LaplacianEigenmap(200, random_state=seed).fit(X)
        yield self._tuned("Laplacian eigenmap", eigenmap, svm, C=[0.3, 3.0])
        landmarks = min(size, 2048, len(X))
        kernel = Nystroem(gamma=1 / X.var(axis=0).sum(), n_components=landmarks, random_state=seed)
        yield self._tuned("RBF kernel ridge", kernel.fit(X), ridge, landmarks, alpha=[0.01, 0.1])

        # An RBM reads a pixel as a probability, so it gets the images unscaled.
        images = self.digits.train_images, self.digits.test_images
        train, test = (part.reshape(len(part), -1) / np.float32(images[0].max()) for part in images)
        epochs = max(8, 100_000 // len(X))
        layer = BernoulliRBM(min(500, X.shape[1]), learning_rate=0.1, batch_size=32, n_iter=epochs)
        first, second = (clone(layer).set_params(random_state=seed + i) for i in (0, 1))
        both_layers = FeatureUnion([("first", "passthrough"), ("second", second)])
        stack = make_pipeline(first, both_layers, StandardScaler(copy=False))
        features = stack.fit_transform(train), stack.transform(test)
        yield self._tuned("stacked RBMs", features, svm, C=[0.002, 0.01])

    def _best_codes(
        self, coder: BaseEstimator, name: str, values: Sequence[float]
    ) -> tuple[Settings, float]:
        def trials() -> Iterator[tuple[Settings, np.ndarray]]:
            for value in values:
                coder.set_params(positive=False, **{name: value})
                F = linear.signs_apart(coder.transform(self.X))
                for C in _CS:
                    svm = linear.svm(F[: self.split], self.y[: self.split], C)
                    yield {name: value, "C": C}, svm.predict(F[self.split :])

        return self._best(trials(), len(values) * len(_CS))

    def _best(
        self, trials: Iterable[tuple[Settings, np.ndarray]], count: int
    ) -> tuple[Settings, float]:
        """The settings whose predictions of the validation images err least, and that error."""
        show, truth = self._common["progress"], self.y[self.split :]
        with progress_bar(trials, total=count, label="Choosing settings", show=show) as bar:
            errors = [(settings, 100 * float(np.mean(guess != truth))) for settings, guess in bar]
        return min(errors, key=lambda trial: trial[1])

    def _tuned(
        self,
        method: str,
        features: Any,
        learn: Callable[..., Any],
        size: int | None = None,
        **grid: object,
    ) -> Score:
        """Score `learn` on features: None for the images, a transformer, or a pair of arrays."""
        if not isinstance(features, tuple):
            both = self.X, self.X_test
            features = both if features is None else tuple(map(features.transform, both))
        (F, F_test), n, options = features, self.split, ParameterGrid(grid)
        trials = ((settings, learn(F[:n], self.y[:n], F[n:], **settings)) for settings in options)
        best, error = self._best(trials, len(options))
        return self._score(method, size, best, error, learn(F, self.y, F_test, **best))

    def _score(
        self,
        method: str,
        size: int | None,
        best: Settings,
        error: float,
        predicted: np.ndarray,
        model: BaseEstimator | None = None,
    ) -> Score:
        began, self._clock = self._clock, time.process_time()
        test_error = 100 * float(np.mean(predicted != self.digits.test_labels))
        return Score(method, size, best, error, test_error, self._clock - began, model)
