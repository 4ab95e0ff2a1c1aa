"""`wellposed lcc`: learn a nonlinear function with Local Coordinate Coding."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wellposed.cli.common import (
    Encoding,
    Jobs,
    Out,
    Scheduler,
    Seed,
    Sheet,
    only_for,
    option,
    workers,
)
from wellposed.files.atomic import check_writable

_RESULTS = (
    *("model.npz", "report.json", "predictions.csv", "anchors.csv", "codes.csv"),
    *("fit.png", "swiss-roll.png", "locality.png", "quality.png"),
)


def lcc(
    source: Annotated[
        str, typer.Argument(metavar="NAME|TABLE", help="swiss-roll, mnist, or your table.")
    ],
    out: Out = Path("out"),
    target: Annotated[
        str | None,
        option("Table: the column to predict; y by default. An empty cell marks a row unlabeled."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        option("Table: an input column; repeat it. All the others by default.", "--input"),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    task: Annotated[
        Literal["regression", "classification", "coding"] | None,
        option("Table: inferred from the target by default. Coding needs no target."),
    ] = None,
    data: Annotated[
        Path | None, option("mnist: the folder of idx files. They are downloaded by default.")
    ] = None,
    anchors: Annotated[
        list[int] | None,
        option("How many; chosen for a table by default. For mnist, repeat it to compare.", min=1),
    ] = None,
    locality: Annotated[
        float | None, option("The weight λ; chosen on labeled data by default.", min=0)
    ] = None,
    standardize: Annotated[
        Literal["no", "yes", "range", "relevance"] | None,
        option("Table: how the columns are scaled; chosen by default."),
    ] = None,
    smoothing: Annotated[
        float | None,
        option("Table: how far few labels reach among unlabeled rows; chosen by default.", min=0),
    ] = None,
    class_weight: Annotated[
        list[str] | None,
        option("Table: balanced, or CLASS=WEIGHT repeated for each class that does not weigh 1."),
    ] = None,
    unlabeled: Annotated[
        str | None, option("Table: a target, such as -1, that marks a row unlabeled too; or none.")
    ] = None,
    solver: Annotated[
        str | None, option("For the codebook QP: cholesky, highs, ipopt, direct, ...")
    ] = None,
    baselines: Annotated[
        bool, option("swiss-roll and mnist: run every rival method too.", "--baselines")
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn from a table with LCC, or repeat the paper's experiments.

    Exits with 1 if held-out predictions remove less than 5 % of a constant's error.
    """
    named = source in ("swiss-roll", "mnist")
    if not named and not Path(source).is_file():
        raise ValueError(f"{source!r} is not swiss-roll, mnist or a file")
    only_for("a table", not named, target=target, input=inputs, task=task)
    only_for("a table", not named, sheet=sheet, encoding=encoding)
    supervised = "a table with a target", not named and task != "coding"
    only_for(*supervised, standardize=standardize, smoothing=smoothing)
    only_for(*supervised, class_weight=class_weight, unlabeled=unlabeled)
    only_for("mnist", source == "mnist", data=data)
    only_for("swiss-roll and mnist", named, baselines=baselines or None)
    if len(anchors or ()) > 1 and source != "mnist":
        raise ValueError("More than one --anchors applies only to mnist")
    check_writable(out, _RESULTS)

    from wellposed.cli.lcc_studies import run_mnist, run_swiss_roll
    from wellposed.cli.lcc_table import run_table
    from wellposed.files.tables import read_table

    settings: dict[str, Any] = {"locality": locality, "solver": solver, "smoothing": smoothing}
    settings["standardize"] = {"no": False, "yes": True}.get(standardize or "", standardize)
    settings["n_anchors"] = anchors[0] if anchors and source != "mnist" else None
    settings = {name: value for name, value in settings.items() if value is not None}
    with workers(scheduler, jobs) as settings["n_jobs"]:
        if source == "swiss-roll":
            passed = run_swiss_roll(out, baselines, seed, settings)
        elif source == "mnist":
            passed = run_mnist(out, data, anchors or [512], baselines, seed, settings)
        else:
            table = read_table(source, sheet=sheet, encoding=encoding)
            columns = target, inputs, task
            passed = run_table(table, out, *columns, seed, settings, class_weight, unlabeled)
    if not passed:
        raise typer.Exit(1)
