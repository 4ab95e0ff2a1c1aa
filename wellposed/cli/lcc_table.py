"""`wellposed lcc FILE.csv`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import ParameterGrid

from wellposed._display import text_table
from wellposed._parallel import progress_bar
from wellposed.cli.lcc_output import beside, code_columns, write_all
from wellposed.files.tables import Table, read_table
from wellposed.models.lcc import LCC, LCCClassifier, LCCRegressor
from wellposed.plots import lcc as plots
from wellposed.plots import style

MIN_LABELED, MAX_CLASSES = 10, 1000
_FEW = 20  # whole numbers with at most this many values are taken for classes
_GAIN = 0.05  # the share of a constant's held-out error that a model must remove to pass
_TUNING_ROWS = 4000


def run_table(
    path: Path,
    out: Path,
    target: str | None,
    inputs: list[str] | None,
    task: str | None,
    seed: int,
    settings: dict[str, Any],
    **reading: Any,
) -> bool:
    """Do the whole command, and return whether the model beats a constant on held-out rows."""
    if path.resolve() in [
        (out / f"{n}.csv").resolve() for n in ("predictions", "codes", "anchors")
    ]:
        raise ValueError(f"the results would overwrite {path}; choose another --out")
    table = read_table(path, **reading)
    if target is None and task != "coding":
        if (target := table.find("y")) is None:
            raise ValueError(
                f"{path} has no column 'y'. Name the column to predict with --target, or pass "
                f"--task coding. Its columns are {', '.join(map(repr, table.columns[:12]))}"
            )
    elif target is not None:
        target = table.column(target)
    names = list(dict.fromkeys(map(table.column, inputs))) if inputs else table.inputs([target])
    if target in names:
        raise ValueError(f"{target!r} cannot be both the target and an input")
    X = pd.DataFrame(table.numbers(names), columns=names)
    settings = settings | {"random_state": seed, "progress": True}
    if task == "coding" or target is None:
        _code(X, out, settings)
        return True
    y, labeled, task = _target(table, target, task)
    typer.echo(
        f"LCC {task} of {target!r} on {len(names)} inputs: {len(y):,} labeled and "
        f"{len(X) - len(y):,} unlabeled rows"
    )
    kind = LCCRegressor if task == "regression" else LCCClassifier
    model = kind(int(np.clip(len(y) // 4, 4, 512))).set_params(**settings)
    known, unlabeled = X[labeled], X[~labeled]

    test = _parts(model, y, 5, seed) == 0
    localities = [settings["locality"]] if "locality" in settings else [0.01, 0.1, 0.5]
    model.set_params(**_tuned(model, known[~test], y[~test], unlabeled, localities))
    trial = clone(model).fit(known[~test], y[~test], unlabeled)
    dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
    constant = dummy.fit(known[~test], y[~test]).score(known[test], y[test])
    score = trial.score(known[test], y[test])
    model.fit(known, y, unlabeled)

    passed = bool(1 - score < (1 - _GAIN) * (1 - constant))
    measure = "accuracy" if is_classifier(model) else "R²"
    chosen = {name: getattr(model, name) for name in ("n_anchors", "locality", "standardize")}
    chosen |= {"C": model.C_} if is_classifier(model) else {"alpha": float(model.alpha_)}
    typer.echo(text_table([], [*chosen.items(), ("solver", model.lcc_.solver_)]))
    typer.echo(f"\nOn {test.sum():,} held-out rows, {measure} is {score:.4f}", nl=False)
    typer.echo(f"; a constant gets {constant:.4f}.")
    if not passed:
        typer.secho("The model is little or no better than a constant.", fg="red")
    figure, (left, right) = style.panels(1, 2)
    plots.lcc_history(model, ax=left).set_title("Learning the anchors")
    plots.lcc_predictions(trial, known[test], y[test], target=target, ax=right)
    right.set_title(f"Held-out rows: {measure} {score:.3f}")
    report = {"task": task, "target": target, "inputs": names, "passed": passed, **chosen}
    report |= {"labeled": len(y), "unlabeled": len(unlabeled), "held_out": test.sum()}
    key = "accuracy" if is_classifier(model) else "r2"
    report |= {f"held_out_{key}": score, f"constant_{key}": constant, **_progress(model.lcc_)}
    predictions = beside(table, {"prediction": model.predict(X)})
    files = {
        "fit.png": (figure, "the objective, and the held-out predictions"),
        "predictions.csv": (predictions, "every row with its prediction"),
        "model.npz": (model, "fitted to all rows, for `wellposed apply` and wp.load"),
        "report.json": (report, "the settings and scores"),
    }
    write_all(out, files)
    return passed


def _target(table: Table, name: str, task: str | None) -> tuple[Any, Any, str]:
    """The labels, which rows have one, and the task."""
    y, labeled = table.target(name)
    if task == "regression" and y.dtype.kind != "f":
        table.numbers(name, missing=True)  # raises, naming the first cell that is not a number
    y, where = y[labeled], f"{table.path}, column {name!r}"
    if len(y) < MIN_LABELED:
        raise ValueError(f"{where}: {len(y)} rows are labeled, and at least {MIN_LABELED} must be")
    if (distinct := len(np.unique(y))) == 1:
        raise ValueError(f"{where}: every label is the same, so there is nothing to learn")
    numeric = y.dtype.kind == "f"
    whole = numeric and (y == np.round(y)).all() and np.abs(y).max() < 2**53
    if task is None:
        few = whole and distinct <= min(_FEW, len(y) // 5)
        task = "classification" if few or not numeric else "regression"
    if task == "classification":
        if distinct > min(MAX_CLASSES, len(y) // 2):
            raise ValueError(f"{where}: {distinct:,} classes are too many for {len(y):,} labels")
        y = y.astype(int) if whole else y.astype(str)
    return y, labeled, task


def _parts(model: Any, y: Any, count: int, seed: int) -> Any:
    """Deal rows at random into `count` parts, each class evenly."""
    order = np.random.default_rng(seed).permutation(len(y))
    if is_classifier(model):
        order = order[np.argsort(y[order], kind="stable")]
    parts = np.empty(len(y), int)
    parts[order] = np.arange(len(y)) % count
    if is_classifier(model):
        _, first, sizes = np.unique(y, return_index=True, return_counts=True)
        parts[first[sizes == 1]] = count  # a class of one row is never held out
    return parts


def _tuned(model: Any, X: Any, y: Any, unlabeled: Any, localities: list[float]) -> dict[str, Any]:
    """Choose the locality, and whether to standardize, by cross-validating short fits."""
    rng = np.random.default_rng(model.random_state)
    some = rng.permutation(len(y))[:_TUNING_ROWS]
    X, y = X.iloc[some], y[some]
    unlabeled = unlabeled.iloc[rng.permutation(len(unlabeled))[:_TUNING_ROWS]]
    quick = clone(model).set_params(max_iter=3, solver="direct", progress=False, n_jobs=1)
    quick.set_params(n_anchors=min(model.n_anchors, 256))
    if is_classifier(model):
        quick.set_params(Cs=[3.0])
    parts = _parts(model, y, 3, model.random_state)
    folds = [parts == part for part in range(3) if len(set(y[parts != part])) > 1]

    def loss(candidate: dict[str, Any]) -> float:
        total = 0.0
        for held in folds:
            guess = (
                quick.set_params(**candidate).fit(X[~held], y[~held], unlabeled).predict(X[held])
            )
            total += np.sum(guess != y[held] if is_classifier(model) else (guess - y[held]) ** 2)
        return total

    grid = ParameterGrid({"locality": localities, "standardize": [False, True]})
    with progress_bar(grid, label="Choosing settings", show=True) as candidates:
        return min(candidates, key=loss)


def _progress(lcc: LCC) -> dict[str, Any]:
    return {"solver": lcc.solver_, "converged": lcc.converged_, "objective": lcc.objective_history_}


def _code(X: pd.DataFrame, out: Path, settings: dict[str, Any]) -> None:
    lcc = LCC(int(np.clip(len(X) // 4, 1, 128))).set_params(**settings).fit(X)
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
