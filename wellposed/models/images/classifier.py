"""The image classifier."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from wellposed.files.archive import Shapes
from wellposed.files.images import UnreadableImageError, read_grey
from wellposed.models.images.coding import CoderSettings, DescriptorCoder
from wellposed.models.images.linear import fit_machines
from wellposed.models.images.pooling import PyramidPooling
from wellposed.models.images.scores import average_precision, indicators, year_of
from wellposed.models.images.sift import DenseSIFT
from wellposed.models.images.stream import Images, Stream, describe, report
from wellposed.models.lcc import state
from wellposed.models.lcc.blocks import check_weight

_ANCHORS = ("components_", "centres_", "parts_")
_SIFT_WIDTH = 128


@dataclass(kw_only=True, repr=False, eq=False)
class ImageClassifier(CoderSettings, ClassifierMixin, BaseEstimator):
    """Classify photos: `DenseSIFT`, `DescriptorCoder`, `PyramidPooling` and linear SVMs.

    Images are paths, arrays or PIL images, of any sizes. They pass through one at a time. A file
    that cannot be read is named in a warning and left out; only `predict` refuses it.

    Args:
        coding: "vq", "sparse", "lcc" or "mixture".
        n_anchors: The length of a code.
        C: The weight of the SVMs' squared hinge loss.
        patch_sizes, step, max_side: As in `DenseSIFT`.
        locality, sparsity, n_parts, max_descriptors, max_iter, random_state: As in
            `DescriptorCoder`.
        pooling, levels: As in `PyramidPooling`.
        n_jobs: Jobs on joblib's active back end. The result does not depend on it.
        progress: Show progress bars.

    Attributes:
        classes_: The labels. For a table of labels, its columns' names or numbers.
        multilabel_: Whether the labels were a table.
        coder_: The fitted `DescriptorCoder`.
        coef_, intercept_: The SVM of each class; of the second alone if there are just two labels.
        unreadable_: For each training image that was left out, its name and the cause.
    """

    patch_sizes: int | Sequence[int] = 16
    step: int = 8
    max_side: int | None = 320
    pooling: str = "max"
    levels: Sequence[int] = (1, 2, 4)
    C: float = 10.0

    def fit(self, X: Images, y: Any) -> Self:
        """Learn from images and their labels.

        Args:
            X: The images.
            y: One label for each. Or a table with a column for each class, which holds 1
                (present), 0 (absent) or NaN (difficult: left out for that class).
        """
        images, pooling, coder = (
            Stream.of(X),
            self._part(PyramidPooling),
            self._part(DescriptorCoder),
        )
        coder.check()
        patches = self._part(DenseSIFT).transform(images)
        pooling.check_size(len(images), self.n_anchors)
        if not check_weight("C", self.C):
            raise ValueError("C must be above 0.")
        labels = _labels(y, len(images))
        names = np.array(list(y.columns)) if hasattr(y, "columns") else None
        _targets(labels, names)

        sample, unreadable = coder.sample(patches)
        kept = np.delete(np.arange(len(images)), list(unreadable))
        _targets(labels[kept], names)
        coder.learn(sample)
        del sample
        features, lost = pooling.features(coder.transform(patches[kept]))
        report(list(lost.values()), len(kept))
        if lost:  # files that went bad since the first pass
            features, kept = np.delete(features, list(lost), axis=0), np.delete(kept, list(lost))
        classes, present = _targets(labels[kept], names)
        machines = fit_machines(features, present, self.C, self.progress)

        self.classes_, self.multilabel_, self.coder_ = classes, labels.ndim == 2, coder
        self.coef_, self.intercept_ = machines[:, :-1].astype(np.float32), machines[:, -1]
        self.unreadable_ = [*unreadable.values(), *lost.values()]
        return self

    def transform(self, X: Images) -> np.ndarray:
        """Return the pooled features of each image in `X`. An unreadable one gets NaN."""
        return self._part(PyramidPooling).transform(self._codes(X))

    def decision_function(self, X: Images) -> np.ndarray:
        """Return each class's score for each image in `X`, or NaN for an unreadable one.

        With just two labels there is one score, which is above 0 for the second.
        """
        scores, unreadable = self.scores(X)
        report(unreadable, len(scores))
        return scores

    def predict(self, X: Images) -> np.ndarray:
        """Return the label of each image in `X` or, for a table of labels, a row of 0s and 1s.

        Raises:
            ValueError: Before any long work, naming the files that cannot be read.
        """
        check_is_fitted(self)
        images, unreadable = Stream.of(X), []
        for source in images.sources:
            try:
                if isinstance(source, str | os.PathLike):
                    read_grey(source, max_side=1)
            except UnreadableImageError as error:
                unreadable.append(str(error))
        if not unreadable:
            scores, unreadable = self.scores(images)
        if unreadable:
            raise ValueError(
                f"{describe(unreadable)}\nLeave them out, or use decision_function, which gives "
                "them NaN."
            )
        return self.decide(scores)

    def score(self, X: Images, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy or, for a table of labels, the mean `average_precision`.

        `X` and `y` are as in `fit`, and `sample_weight` weighs each image.
        """
        check_is_fitted(self)
        images = Stream.of(X)
        labels = _labels(y, len(images))
        if labels.shape[1:] != ((len(self.classes_),) if self.multilabel_ else ()):
            raise ValueError(f"Labels of shape {labels.shape} are unlike those given to fit.")
        if self.multilabel_:
            if sample_weight is not None:
                raise ValueError("Average precision takes no sample_weight.")
            if hasattr(y, "columns") and set(y.columns) == set(self.classes_):
                labels = indicators(y[list(self.classes_)])
            precisions = average_precision(labels, self.decision_function(images), year=year_of(y))
            return float(np.nanmean(precisions))
        scores = self.decision_function(images)
        read = ~np.isnan(scores.reshape(len(scores), -1)[:, 0])
        weights = None if sample_weight is None else np.asarray(sample_weight)[read]
        return accuracy_score(labels[read], self.decide(scores[read]), sample_weight=weights)

    def _part(self, kind: type[BaseEstimator]) -> BaseEstimator:
        """A transformer with this estimator's settings."""
        return kind(**{name: getattr(self, name) for name in kind().get_params()})

    def _codes(self, X: Images) -> Stream:
        check_is_fitted(self)
        return self.coder_.transform(self._part(DenseSIFT).transform(X))

    def scores(self, X: Images) -> tuple[np.ndarray, list[str]]:
        """The scores of `X`, and the error of each unreadable image. No features are kept."""
        images = self._part(PyramidPooling).stream(self._codes(X))
        scores, unreadable = np.full((len(images), len(self.coef_)), np.nan), []
        weights = self.coef_.astype(float)
        for row, pooled in enumerate(images.run(self.n_jobs, self.progress, "scores")):
            if isinstance(pooled, UnreadableImageError):
                unreadable.append(str(pooled))
            else:
                scores[row] = weights @ pooled + self.intercept_
        binary = len(self.coef_) < len(self.classes_)
        return scores[:, 0] if binary else scores, unreadable

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """The labels that these `scores` give."""
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.classifier_tags.multi_label = True
        return tags

    def saved_state(self) -> dict[str, Any]:
        """What `wp.save` writes."""
        saved = state.of(self, "classes_", "multilabel_", "coef_", "intercept_", "unreadable_")
        return saved | {"coder": state.of(self.coder_, *_ANCHORS)}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        """Undo `saved_state`, and check what was `saved`."""
        self = state.restored(cls, saved)
        for name, value in self.get_params().items():
            setattr(self, name, tuple(value) if isinstance(value, list) else value)
        self.coder_ = state.restored(DescriptorCoder, saved["coder"])
        coder, shapes = self.coder_, Shapes()
        shapes.check("components_", coder.components_, "L", _SIFT_WIDTH)
        shapes.check("centres_", coder.centres_, "parts", _SIFT_WIDTH)
        shapes.check("parts_", coder.parts_, "L", kinds="iu")
        if not np.array_equal(np.unique(coder.parts_), np.arange(len(coder.centres_))):
            raise ValueError("parts_ does not give each of the centres_ its anchors")
        shapes.check("classes_", self.classes_, "classes", kinds="biufOSUmM")
        machines = 1 if len(self.classes_) == 2 and not self.multilabel_ else len(self.classes_)
        width = len(coder.components_) * self._part(PyramidPooling).cells()
        shapes.check("coef_", self.coef_, machines, width)
        shapes.check("intercept_", self.intercept_, machines)
        return self


def _labels(y: Any, count: int) -> np.ndarray:
    """A vector of labels, or a table of indicators."""
    labels = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if labels.ndim not in (1, 2) or len(labels) != count:
        raise ValueError(f"There are {count:,} images, but the labels have shape {labels.shape}.")
    if not count:
        raise ValueError("There are no images.")
    if labels.ndim == 2:
        # One column is a table of one class only if it holds nothing but 1, 0 and NaN.
        if labels.shape[1] != 1 or set(labels[labels == labels]) <= {0, 1}:
            return indicators(labels)
        labels = labels[:, 0]
    if missing := [i for i, label in enumerate(labels) if label is None or label != label]:
        raise ValueError(f"Image {missing[0]} has no label.")
    check_classification_targets(labels)
    return labels


def _targets(labels: np.ndarray, names: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and a column of indicators for each SVM."""
    if labels.ndim == 1:
        classes = np.unique(labels)
        if len(classes) < 2:
            raise ValueError(f"Training needs two classes, but every image is {str(classes[0])!r}.")
        learned = classes[1:] if len(classes) == 2 else classes
        return classes, (labels[:, None] == learned).astype(float)
    classes = np.arange(labels.shape[1]) if names is None else names
    for name, column in zip(classes, labels.T, strict=True):
        if not ((column == 1).any() and (column == 0).any()):
            raise ValueError(f"Class {name} needs an image that shows it and one that does not.")
    return classes, labels
