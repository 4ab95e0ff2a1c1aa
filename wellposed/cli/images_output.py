"""Train and test an image classifier, and write what came of it."""

import time
import warnings
from pathlib import Path

import numpy as np
import typer

from wellposed._display import text_table
from wellposed.files.atomic import write_json
from wellposed.files.tables import write_table
from wellposed.models.images import ImageClassifier
from wellposed.models.images.evaluation import Evaluation, Predictions
from wellposed.models.images.splits import Photos, count_copies
from wellposed.models.saving import save

RESULTS = (
    "scores.csv",
    "scores.png",
    "confusion.csv",
    "confusion.png",
    "predictions.csv",
    "report.json",
)


def run(
    model: ImageClassifier,
    train: Photos,
    test: Photos,
    out: Path,
    n_jobs: int | None,
    year: int | None,
) -> None:
    """Fit, save, test and report."""
    if shared := count_copies(train, test):
        warnings.warn(f"{shared:,} test photo(s) are copies of training photos.", stacklevel=1)
    settings, started = model.get_params(), time.perf_counter()
    model.set_params(n_jobs=n_jobs, progress=True).fit(train.paths, train.labels)
    trained = time.perf_counter()
    # Saved at once, so that a failure in testing does not cost the training.
    save(model.set_params(**settings), out / "model.npz")
    for name in RESULTS:
        (out / name).unlink(missing_ok=True)
    found = Predictions(model.set_params(n_jobs=n_jobs, progress=True), test.paths)
    seconds = {"train": trained - started, "test": time.perf_counter() - trained}

    columns = found.columns()
    if not model.multilabel_:
        columns = {"file": columns["file"], "true": test.labels} | columns
    write_table(out / "predictions.csv", columns)
    judged = found.against(test.labels, year)
    write_table(out / "scores.csv", judged.by_class)
    write_table(out / "confusion.csv", judged.confusion)
    headline = _draw(judged, out)
    report = judged.summary | {
        "classes": model.classes_,
        "train_photos": len(train.paths) - len(model.unreadable_),
        "test_photos": found.read.sum(),
        "test_photos_also_in_training": shared,
        "unreadable": model.unreadable_ + found.unreadable,
    }
    write_json(out / "report.json", report | {"seconds": seconds, "settings": settings})
    rows = [
        [f"{cell:.3f}".replace("nan", "-") if isinstance(cell, float) else cell for cell in row]
        for row in zip(*judged.by_class.values(), strict=True)
    ]
    typer.echo(text_table(list(judged.by_class), rows))
    typer.echo(f"{headline} on {found.read.sum():,} test photos.")
    written = [name for name in ("model.npz", *RESULTS) if (out / name).exists()]
    typer.echo(f"Wrote {', '.join(written)} to {out}")


def _draw(judged: Evaluation, out: Path) -> str:
    """Write the figure, and return the main score in words."""
    from wellposed.plots import images, style

    summary, classes = judged.summary, judged.by_class["class"]
    if "accuracy" in summary:
        counts = np.column_stack([judged.confusion[name] for name in classes])
        style.save(images.confusion_matrix(counts, classes.tolist()).figure, out / "confusion.png")
        return f"Accuracy {summary['accuracy']:.1%}"
    bars = images.class_precisions(judged.by_class["average_precision"], classes)
    style.save(bars.figure, out / "scores.png")
    mean, rule = summary["mean_average_precision"], summary["average_precision_over"]
    return f"Mean average precision {mean:.1%}, over {rule},"
