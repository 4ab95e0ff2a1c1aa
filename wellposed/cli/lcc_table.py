"""`wellposed lcc FILE.csv`."""

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from wellposed._display import text_table
from wellposed.cli.output import code_columns, write_all
from wellposed.files.tables import Table
from wellposed.models.lcc import LCC, LCCClassifier, LCCRegressor
from wellposed.models.lcc.holdout import assess, task_of
from wellposed.models.lcc.settings import N_ANCHORS
from wellposed.plots import lcc as plots
from wellposed.plots import style

# The estimator, its score in words and as a key, and its penalty.
_TASKS: dict[str, tuple[Any, str, str, str]] = {
    "regression": (LCCRegressor, "R²", "r2", "alpha"),
    "classification": (LCCClassifier, "accuracy", "accuracy", "C"),
}
_NO_CLASS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"}


def run_table(
    table: Table,
    out: Path,
    target: str | None,
    inputs: list[str] | None,
    task: str | None,
    seed: int,
    settings: dict[str, Any],
    class_weight: list[str] | None = None,
    marker: str | None = None,
) -> bool:
    """Do the whole command, and return whether the model beats a constant on held-out rows."""
    path, own = table.path, ("predictions.csv", "codes.csv", "anchors.csv")
    if path.resolve() in [(out / name).resolve() for name in own]:
        raise ValueError(f"the results would overwrite {path}; choose another --out")
    if target is None and task != "coding":
        if (target := table.find("y")) is None:
            raise ValueError(
                f"{path} has no column 'y'. Name the column to predict with --target, or pass "
                f"--task coding. Its columns are {', '.join(map(repr, table.columns[:12]))}"
            )
    elif target is not None:
        target = table.column(target)
    names = list(dict.fromkeys(map(table.column, inputs))) if inputs else _inputs(table, target)
    if target in names:
        raise ValueError(f"{target!r} cannot be both the target and an input")
    try:
        X = pd.DataFrame(table.numbers(names), columns=names)
    except ValueError as error:
        raise ValueError(f"{error}. To leave a column out, name the others with --input") from None
    settings = settings | {"random_state": seed, "progress": True}
    if task == "coding" or target is None:
        _code(X, out, settings)
        return True
    return _learn(table, X, target, task, out, settings, class_weight, marker)


def _inputs(table: Table, target: str | None) -> list[str]:
    """Every input but the predictions of an earlier run, which would give the labels away."""
    own = [n for n in table.columns if n != target and re.fullmatch("(new_)*prediction", n)]
    for name in own:
        warnings.warn(f"{table.path}: left out column {name!r}: it is a result", stacklevel=1)
    return table.inputs([target, *own])


def _describe_classes(y: np.ndarray) -> None:
    counts = Counter(map(str, y.tolist()))
    shown = [f"{name} ({count:,})" for name, count in counts.most_common(12)]
    typer.echo(f"Classes: {', '.join(shown)}{', ...' * (len(counts) > 12)}")
    for name in sorted(counts.keys() & _NO_CLASS):
        warnings.warn(
            f"{name!r} is taken for a class; if it is none, pass --unlabeled", stacklevel=1
        )


def _class_weight(given: list[str], y: np.ndarray) -> Any:
    """What `--class-weight` says, as the classifier takes it."""
    if given == ["balanced"]:
        return "balanced"
    classes, found = {str(label): label for label in np.unique(y).tolist()}, {}
    for item in given:
        name, _, number = (part.strip() for part in item.rpartition("="))
        try:
            weight = float(number)
        except ValueError:
            weight = np.nan
        if not (name and 0 < weight < np.inf):
            raise ValueError(
                f"--class-weight takes balanced alone, or CLASS=WEIGHT with a weight above 0; "
                f"not {item!r}"
            )
        if name not in classes:
            raise ValueError(f"--class-weight names {name!r}, which is not among the classes")
        found[classes[name]] = weight
    return found


def _learn(
    table: Table,
    X: pd.DataFrame,
    target: str,
    task: str | None,
    out: Path,
    settings: dict[str, Any],
    class_weight: list[str] | None,
    marker: str | None,
) -> bool:
    unused = marker == "none" and marker not in table.text(target)
    marked = table if marker is None or unused else table.emptied(target, str(marker))
    y, labeled = marked.target(target)
    if task == "regression":
        marked.numbers(target, missing=True)  # raises, naming the first cell that is not a number
    try:
        task, y = task_of(y[labeled], task)
    except ValueError as error:
        raise ValueError(f"{table.path}, column {target!r}: {error}") from None
    known, unlabeled = X[labeled], X[~labeled]
    typer.echo(
        f"LCC {task} of {target!r} on {X.shape[1]} inputs: {len(y):,} labeled and "
        f"{len(unlabeled):,} unlabeled rows"
    )
    if task == "classification":
        spelled = table.text(target)[labeled]
        y = spelled if any(re.match(r"0\d", label) for label in set(spelled)) else y  # as in 007
        _describe_classes(y)
        settings = settings | ({} if marker is None else {"unlabeled": None})
    kind, measure, key, penalty = _TASKS[task]
    if class_weight:
        if task != "classification":
            raise ValueError("--class-weight applies only to classification; see --task")
        settings = settings | {"class_weight": _class_weight(class_weight, y)}
        measure = f"weighted {measure}"
    model = kind(**settings).fit(known, y, unlabeled)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the first fit has given them
        trial = assess(model, known, y, unlabeled, settings["random_state"])
    held = trial.held

    chosen = model.settings_ | {penalty: float(getattr(model, f"{penalty}_"))}
    typer.echo(text_table([], [*chosen.items(), ("solver", model.lcc_.solver_)]))
    typer.echo(f"\nOn {held.sum():,} held-out rows, {measure} is {trial.score:.4f}", nl=False)
    typer.echo(f"; a constant gets {trial.constant:.4f}.")
    if not trial.passed:
        typer.secho("The model is little or no better than a constant.", fg="red")
    figure, (left, right) = style.panels(1, 2)
    plots.lcc_history(model, ax=left).set_title("Learning the anchors")
    plots.lcc_predictions(trial.model, known[held], y[held], target=target, ax=right)
    right.set_title(f"Held-out rows: {measure} {trial.score:.3f}")
    report = {"task": task, "target": target, "inputs": list(X), "passed": trial.passed, **chosen}
    report |= {"class_weight": class_weight} if class_weight else {}
    report |= {"labeled": len(y), "unlabeled": len(unlabeled), "held_out": held.sum()}
    report |= {f"held_out_{key}": trial.score, f"constant_{key}": trial.constant}
    report |= _progress(model.lcc_) | {"search": model.search_.to_dict("records")}
    predictions = table.beside({"prediction": model.predict(X)})
    files = {
        "fit.png": (figure, "the objective, and the held-out predictions"),
        "predictions.csv": (predictions, "every row with its prediction"),
        "model.npz": (model, "fitted to all rows, for `wellposed apply` and wp.load"),
        "report.json": (report, "the settings and scores"),
    }
    write_all(out, files)
    return trial.passed


def _progress(lcc: LCC) -> dict[str, Any]:
    return {"solver": lcc.solver_, "converged": lcc.converged_, "objective": lcc.objective_history_}


def _code(X: pd.DataFrame, out: Path, settings: dict[str, Any]) -> None:
    lcc = LCC(int(np.clip(len(X) // 4, 1, N_ANCHORS))).set_params(**settings).fit(X)
    codes, (first, last) = lcc.transform(X), lcc.objective_history_[[0, -1]]
    typer.echo(f"LCC of {len(X):,} rows and {X.shape[1]} inputs, on {lcc.n_anchors} anchors")
    typer.echo(f"The objective fell from {first:.6g} to {last:.6g} in {lcc.n_iter_} rounds.")
    report = {"task": "coding", "inputs": list(X), "n_anchors": lcc.n_anchors}
    files = {
        "fit.png": (plots.lcc_history(lcc).figure, "the objective"),
        "anchors.csv": (dict(zip(X, lcc.components_.T, strict=True)), "the anchors"),
        "codes.csv": (code_columns(codes), "each row's anchors and coefficients"),
        "model.npz": (lcc, "for `wellposed apply` and wp.load"),
        "report.json": (report | {"locality": lcc.locality} | _progress(lcc), "the settings"),
    }
    write_all(out, files)
