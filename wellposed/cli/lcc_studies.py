"""`wellposed lcc swiss-roll` and `wellposed lcc mnist`."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import typer

from wellposed._display import text_table
from wellposed.cli.common import section
from wellposed.cli.output import write_all
from wellposed.files.atomic import write_json
from wellposed.models.lcc.codebook.update import CodebookUpdate
from wellposed.models.lcc.coder.coding import MAX_ANCHORS
from wellposed.plots import lcc as plots
from wellposed.problems.mnist import load_mnist
from wellposed.problems.studies.mnist import MnistStudy, Score
from wellposed.problems.studies.swiss_roll import compare_on_swiss_roll, shapes_of_known_dimension


def _side_by_side(title: str, clean: dict[str, float], noisy: dict[str, float]) -> None:
    rows = [
        [name, *(f"{part[name]:.3f}" if name in part else "" for part in (clean, noisy))]
        for name in clean
    ]
    section(title, text_table(["method", "clean", "noisy"], rows))


def run_swiss_roll(out: Path, baselines: bool, seed: int, settings: dict[str, Any]) -> bool:
    """Do the whole command, and return whether LCC beat a constant on both rolls."""
    typer.echo("LCC on the Swiss roll: 500 labeled, 50,000 unlabeled and 10,000 test points")
    clean, noisy = (
        compare_on_swiss_roll(
            noisy=noise, baselines=baselines, seed=seed, progress=True, **settings
        )
        for noise in (False, True)
    )
    _side_by_side("Regression: RMSE / std", clean.errors, noisy.errors)
    _side_by_side("Three classes: error rate", clean.class_errors, noisy.class_errors)
    quality = plots.lcc_quality(
        shapes_of_known_dimension(seed), (32, 64, 128, 256), solver="direct", random_state=seed
    )
    coders = {name: clean.coders[name] for name in ("sparse coding", "LCC")}
    clean.regressor.feature_names_in_ = np.array(["x1", "x2", "x3"], dtype=object)
    report: dict[str, Any] = {"passed": max(clean.errors["LCC"], noisy.errors["LCC"]) < 1}
    for name, study in [("clean", clean), ("noisy", noisy)]:
        report[name] = {
            "relative_rmse": study.errors,
            "class_error": study.class_errors,
            "locality": study.regressor.locality,
            "solver": study.regressor.lcc_.solver_,
            "objective": study.regressor.lcc_.objective_history_,
        }
    files = {
        "swiss-roll.png": (plots.lcc_swiss_roll(clean, noisy)[0].figure, "the eight panels"),
        "locality.png": (
            plots.lcc_locality(coders, clean.test.X)[0, 0].figure,
            "where codes reach",
        ),
        "quality.png": (quality.figure, "the coding quality against the number of anchors"),
        "model.npz": (clean.regressor, "the clean roll's regressor, of the columns x1, x2, x3"),
        "report.json": (report, "the scores"),
    }
    write_all(out, files)
    return report["passed"]


def _entry(score: Score) -> dict[str, Any]:
    return {name: value for name, value in vars(score).items() if name != "model"}


def run_mnist(
    out: Path,
    folder: Path | None,
    sizes: list[int],
    baselines: bool,
    seed: int,
    settings: dict[str, Any],
) -> bool:
    """Do the whole command, and return whether LCC beat a constant at every size."""
    sizes, solver = sorted(set(sizes)), settings.get("solver", "auto")
    if sizes[-1] > MAX_ANCHORS:
        raise ValueError(f"--anchors can be at most {MAX_ANCHORS:,}")
    CodebookUpdate((1, 1), solver)  # refuses an unknown solver before the long work
    digits = load_mnist(folder)
    study = MnistStudy(digits, seed=seed, n_jobs=settings["n_jobs"], progress=True)
    typer.echo(f"LCC on MNIST: {len(study.X):,} training and {len(study.X_test):,} test images")
    runs = [study.codes(size, settings.get("locality"), solver) for size in sizes]
    entries, models = [], {}
    for score in itertools.chain(*runs, study.baselines(sizes[-1]) if baselines else []):
        size = f", {score.anchors} anchors" if score.anchors else ""
        typer.echo(f"  {score.method}{size}: {score.test_error:.2f} %")
        entries.append(_entry(score))
        models[score.method] = score.model
        write_json(out / "report.json", {"scores": entries})  # so that Ctrl-C loses only one run
    last = {entry["method"]: entry for entry in entries}
    rows = [
        [
            name,
            entry["anchors"] or "",
            f"{entry['validation_error']:.2f}",
            f"{entry['test_error']:.2f}",
            ", ".join(f"{key}={value:g}" for key, value in entry["settings"].items()),
        ]
        for name, entry in last.items()
    ]
    section(
        "Error rates (%)", text_table(["method", "anchors", "validation", "test", "settings"], rows)
    )
    errors = {
        name: [entry["test_error"] for entry in entries if entry["method"] == name]
        for name in ("sparse coding", "LCC")
    }
    rows = [[name, *(f"{error:.2f}" for error in row)] for name, row in errors.items()]
    section(
        "Test error (%) by the number of anchors", text_table(["method", *map(str, sizes)], rows)
    )
    passed = max(errors["LCC"]) < study.constant_error
    coders = {"sparse coding": models["sparse coding"], "LCC": models["LCC"].lcc_}
    grid = plots.lcc_locality(coders, study.X_test, image_shape=digits.test_images.shape[1:])
    files = {
        "locality.png": (grid[0, 0].figure, "where codes reach"),
        "model.npz": (models["LCC"], "the largest LCC classifier, of images scaled to length 1"),
        "report.json": ({"passed": passed, "scores": entries}, "the scores and settings"),
    }
    write_all(out, files)
    return passed
