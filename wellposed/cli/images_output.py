"""Train and test an image classifier, and write what came of it."""

from __future__ import annotations

import hashlib
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import typer
from sklearn import metrics

from wellposed._display import text_table
from wellposed.files.atomic import write_json
from wellposed.files.tables import write_table
from wellposed.models.images import ImageClassifier, average_precision
from wellposed.models.images.stream import report
from wellposed.models.saving import save

if TYPE_CHECKING:
    from wellposed.cli.images_input import Photos

RESULTS = (
    "scores.csv",
    "scores.png",
    "confusion.csv",
    "confusion.png",
    "predictions.csv",
    "report.json",
)
Columns = dict[str, Any]


def score(model: Any, paths: Sequence[Path], n_jobs: int | None) -> tuple[Any, list[str]]:
    """The decision function, and the error of each photo that has NaN there."""
    scores, unreadable = model.set_params(n_jobs=n_jobs, progress=True)._scores(paths)
    report(unreadable, len(paths))
    return scores, unreadable


def predictions(model: Any, paths: Sequence[Path], scores: Any, unreadable: list[str]) -> Columns:
    """Each photo's label and scores. An unreadable one has only its error."""
    names = model.classes_.astype(str)
    decided = model._decide(scores)
    labels = ["; ".join(names[row > 0]) for row in decided] if model.multilabel_ else decided
    table = scores if scores.ndim == 2 else np.column_stack([-scores, scores])
    failed = np.isnan(table[:, 0])
    errors = np.full(len(paths), "", object)
    errors[failed] = unreadable
    return {
        "file": [_text(str(path)) for path in paths],
        "label": np.where(failed, "", np.asarray(labels, object)),
        **{f"score {name}": column for name, column in zip(names, table.T, strict=True)},
        "error": list(map(_text, errors)),
    }


def _text(name: str) -> str:
    """A file's name need not be valid Unicode, but a table must be."""
    return name.encode(errors="backslashreplace").decode()


def run(model: ImageClassifier, train: Photos, test: Photos, out: Path, n_jobs: int | None) -> None:
    """Fit, save, test and report."""
    if shared := _count_shared(train.paths, test.paths):
        warnings.warn(f"{shared:,} test photo(s) are copies of training photos.", stacklevel=1)
    settings, started = model.get_params(), time.perf_counter()
    model.set_params(n_jobs=n_jobs, progress=True).fit(train.paths, train.labels)
    trained = time.perf_counter()
    # Saved at once, so that a failure in testing does not cost the training.
    save(model.set_params(**settings), out / "model.npz")
    for name in RESULTS:
        (out / name).unlink(missing_ok=True)
    scores, unreadable = score(model, test.paths, n_jobs)
    seconds = {"train": trained - started, "test": time.perf_counter() - trained}

    columns = predictions(model, test.paths, scores, unreadable)
    if not model.multilabel_:
        columns = {"file": columns["file"], "true": test.labels} | columns
    write_table(out / "predictions.csv", columns)
    read = np.array(columns["error"]) == ""
    evaluate = _several_labels if model.multilabel_ else _one_label
    summary, by_class, line = evaluate(model, np.asarray(test.labels)[read], scores[read], out)
    write_table(out / "scores.csv", by_class)
    counts = {
        "classes": model.classes_,
        "train_photos": len(train.paths) - len(model.unreadable_),
        "test_photos": read.sum(),
        "test_photos_also_in_training": shared,
        "unreadable": model.unreadable_ + unreadable,
    }
    write_json(out / "report.json", summary | counts | {"seconds": seconds, "settings": settings})
    rows = [
        [f"{cell:.3f}".replace("nan", "-") if isinstance(cell, float) else cell for cell in row]
        for row in zip(*by_class.values(), strict=True)
    ]
    typer.echo(text_table(list(by_class), rows))
    typer.echo(f"{line} on {read.sum():,} test photos.")
    written = [name for name in ("model.npz", *RESULTS) if (out / name).exists()]
    typer.echo(f"Wrote {', '.join(written)} to {out}")


def _count_shared(train: list[Path], test: list[Path]) -> int:
    def digest(path: Path) -> bytes | None:
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest() if path.stat().st_size else None
        return None

    seen = set(map(digest, train)) - {None}
    return sum(digest(path) in seen for path in test)


def _one_label(model: Any, truth: Any, scores: Any, out: Path) -> tuple[Columns, Columns, str]:
    from wellposed.plots import images, style

    classes, predicted = np.union1d(model.classes_, truth), model._decide(scores)
    counts = metrics.confusion_matrix(truth, predicted, labels=classes)
    corner = "true \\ predicted"
    write_table(
        out / "confusion.csv", {corner: classes} | dict(zip(classes, counts.T, strict=True))
    )
    style.save(images.confusion_matrix(counts, classes.tolist()).figure, out / "confusion.png")
    precision, recall, f1, photos = metrics.precision_recall_fscore_support(
        truth, predicted, labels=classes, zero_division=np.nan
    )
    accuracy, guess = np.trace(counts) / len(truth), photos.max() / len(truth)
    if accuracy <= guess < 1:
        warnings.warn(f"Always naming the commonest class would score {guess:.1%}.", stacklevel=1)
    summary = {"accuracy": accuracy, "mean_class_accuracy": np.nanmean(recall)}
    by_class = {"class": classes, "photos": counts.sum(axis=1), "precision": precision}
    return summary, by_class | {"recall": recall, "f1": f1}, f"Accuracy {accuracy:.1%}"


def _several_labels(model: Any, truth: Any, scores: Any, out: Path) -> tuple[Columns, Columns, str]:
    from wellposed.plots import images, style

    precisions, found = average_precision(truth, scores), scores > 0
    present, absent = truth == 1, truth == 0
    cells = {
        "true_positive": present & found,
        "false_negative": present & ~found,
        "false_positive": absent & found,
        "true_negative": absent & ~found,
    }
    named = {"class": model.classes_}
    write_table(out / "confusion.csv", named | {k: cell.sum(axis=0) for k, cell in cells.items()})
    style.save(images.class_precisions(precisions, model.classes_).figure, out / "scores.png")
    mean = np.nanmean(precisions)
    by_class = named | {"photos": present.sum(axis=0), "difficult": np.isnan(truth).sum(axis=0)}
    by_class["average_precision"] = precisions
    return {"mean_average_precision": mean}, by_class, f"Mean average precision {mean:.1%}"
