"""`wellposed apply`: run a saved model on new data."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wellposed._display import quoted
from wellposed.cli.common import Encoding, Jobs, Scheduler, Sheet, workers
from wellposed.files.atomic import check_writable

if TYPE_CHECKING:
    from wellposed.files.tables import Table


def apply(
    model: Annotated[Path, typer.Argument(metavar="MODEL.npz", help="A saved model.")],
    data: Annotated[
        list[Path],
        typer.Argument(metavar="TABLE|PHOTO...", help="A table, or photos and their folders."),
    ],
    out: Annotated[
        Path, typer.Option("--out", help="A folder for the results, or a .csv file.")
    ] = Path("out"),
    sheet: Sheet = None,
    encoding: Encoding = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a saved LME or LCC model on a table, or an image classifier on photos.

    Columns are matched by name, in any order. Other columns are copied to the result.
    """
    from wellposed.files.tables import read_table, write_table
    from wellposed.models.saving import load

    if out.suffix.lower() == ".xlsx":
        raise ValueError("results are written as CSV: give --out a folder or a .csv file")
    path = out if out.suffix.lower() == ".csv" else out / "applied.csv"
    check_writable(path.parent, [path.name])
    estimator = load(model)
    if type(estimator).__name__ == "ImageClassifier":
        from wellposed.cli.images import label_photos

        if sheet or encoding:
            raise ValueError("--sheet and --encoding apply only to a table")
        with workers(scheduler, jobs) as n_jobs:
            label_photos(estimator, data, path, n_jobs)
        return
    if len(data) > 1 or data[0].is_dir():
        raise ValueError(f"{model} holds a {type(estimator).__name__}, which takes one table")
    if path.exists() and path.samefile(data[0]):
        raise ValueError(f"the results would overwrite {data[0]}; choose another --out")
    table = read_table(data[0], sheet=sheet, encoding=encoding)
    X = _inputs(estimator, table)
    with workers(scheduler, jobs) as n_jobs:
        if hasattr(estimator, "n_jobs"):
            estimator.n_jobs = n_jobs
        columns, added = _results(estimator, X, table)
    write_table(path, columns)
    typer.echo(f"Wrote {path}: {added} for {len(table):,} rows")


def _inputs(estimator: Any, table: Table) -> Any:
    import numpy as np
    import pandas as pd

    from wellposed.files.trials import logged

    if not hasattr(estimator, "feature_names_in_"):
        names = table.inputs()
        if len(names) != estimator.n_features_in_:
            raise ValueError(
                f"the model was fitted without column names, so {table.path} must have exactly its "
                f"{estimator.n_features_in_} inputs, in order; it has {len(names)}"
            )
        typer.echo("The model has no column names, so the columns are taken in order.")
        return table.numbers(names)
    wanted = estimator.feature_names_in_.tolist()
    names = [name if table.find(name) else logged(name) or name for name in wanted]
    if missing := table.lacks(names):
        raise ValueError(f"{table.path} lacks columns that the model needs: {quoted(missing)}")
    X = table.numbers(names)
    for j in np.flatnonzero(np.array(names) != wanted):
        if (X[:, j] <= 0).any():
            raise ValueError(f"{table.path}: {names[j]!r} must be positive to have a logarithm")
        X[:, j] = np.log10(X[:, j])
    return pd.DataFrame(X, columns=wanted)


def _results(estimator: Any, X: Any, table: Table) -> tuple[dict[str, Any], str]:
    from wellposed.cli.output import code_columns

    if hasattr(estimator, "components_") and not hasattr(estimator, "predict"):
        return code_columns(estimator.transform(X)), "the codes"
    if type(estimator).__name__ == "LME":
        Z = estimator.transform(X)
        axes = ["z"] if Z.shape[1] == 1 else [f"z{i + 1}" for i in range(Z.shape[1])]
        results = dict(zip(axes, Z.T, strict=True)) | {"g": estimator.g(Z)}
    else:
        values = estimator.predict(X).reshape(len(X), -1).T
        numbers = [""] if len(values) == 1 else range(1, len(values) + 1)
        results = {f"prediction{i}": column for i, column in zip(numbers, values, strict=True)}
    columns = table.beside(results)
    return columns, ", ".join(list(columns)[len(table.columns) :])
