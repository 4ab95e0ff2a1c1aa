"""What a fitted classifier says of photos, and how much of that is right."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics

from wellposed.models.images.classifier import ImageClassifier
from wellposed.models.images.scores import all_points, average_precision, year_of
from wellposed.models.images.stream import report

Columns = dict[str, Any]


@dataclass(frozen=True)
class Evaluation:
    """Figures for all the photos, a table of them by class, and the counts behind them."""

    summary: dict[str, Any]
    by_class: Columns
    confusion: Columns


class Predictions:
    """A model's scores of photos. An unreadable photo has NaN, and its error in `unreadable`."""

    def __init__(self, model: ImageClassifier, paths: Sequence[Path]) -> None:
        self._model, self._paths = model, paths
        self.scores, self.unreadable = model.scores(paths)
        self.read = ~np.isnan(self.scores.reshape(len(paths), -1)[:, 0])
        report(self.unreadable, len(paths))

    def columns(self) -> Columns:
        """Each photo's label and scores. An unreadable one has only its error."""
        model, scores = self._model, self.scores
        names, decided = model.classes_.astype(str), model.decide(scores)
        labels = ["; ".join(names[row > 0]) for row in decided] if model.multilabel_ else decided
        table = scores if scores.ndim == 2 else np.column_stack([-scores, scores])
        errors = np.full(len(scores), "", object)
        errors[~self.read] = self.unreadable
        return {
            "file": [_text(str(path)) for path in self._paths],
            "label": np.where(self.read, np.asarray(labels, object), ""),
            **{f"score {name}": column for name, column in zip(names, table.T, strict=True)},
            "error": list(map(_text, errors)),
        }

    def against(self, labels: ArrayLike, year: int | None = None) -> Evaluation:
        """Judge the readable photos. `year` is as in `average_precision`."""
        truth, scores = np.asarray(labels)[self.read], self.scores[self.read]
        if self._model.multilabel_:
            return _several_labels(self._model.classes_, truth, scores, year or year_of(labels))
        return _one_label(self._model.classes_, truth, self._model.decide(scores))


def _text(name: str) -> str:
    """A file's name need not be valid Unicode, but a table must be."""
    return name.encode(errors="backslashreplace").decode()


def _one_label(learned: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> Evaluation:
    classes = np.union1d(learned, truth)
    counts = metrics.confusion_matrix(truth, predicted, labels=classes)
    precision, recall, f1, photos = metrics.precision_recall_fscore_support(
        truth, predicted, labels=classes, zero_division=np.nan
    )
    accuracy, guess = np.trace(counts) / len(truth), photos.max() / len(truth)
    if accuracy <= guess < 1:
        warnings.warn(f"Always naming the commonest class would score {guess:.1%}.", stacklevel=1)
    by_class = {"class": classes, "photos": counts.sum(axis=1), "precision": precision}
    return Evaluation(
        {"accuracy": accuracy, "mean_class_accuracy": np.nanmean(recall)},
        by_class | {"recall": recall, "f1": f1},
        {"true \\ predicted": classes} | dict(zip(classes, counts.T, strict=True)),
    )


def _several_labels(
    classes: np.ndarray, truth: np.ndarray, scores: np.ndarray, year: int | None
) -> Evaluation:
    precisions, found = average_precision(truth, scores, year=year), scores > 0
    present, absent = truth == 1, truth == 0
    cells = {
        "true_positive": present & found,
        "false_negative": present & ~found,
        "false_positive": absent & found,
        "true_negative": absent & ~found,
    }
    rule = "all points" if all_points(year) else "11 points"
    by_class = {"photos": present.sum(axis=0), "difficult": np.isnan(truth).sum(axis=0)}
    return Evaluation(
        {"mean_average_precision": np.nanmean(precisions), "average_precision_over": rule},
        {"class": classes, **by_class, "average_precision": precisions},
        {"class": classes} | {name: cell.sum(axis=0) for name, cell in cells.items()},
    )
