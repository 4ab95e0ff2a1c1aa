"""`wellposed lme`: a picture of a function's local minima."""

from pathlib import Path
from typing import Annotated, Literal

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

PROBLEMS = (
    "camel",
    "template-matching",
    "himmelblau",
    "six-hump-camel",
    "muller-brown",
    "rastrigin",
    "network-loss",
)


def lme(
    source: Annotated[
        str, typer.Argument(metavar="NAME|TABLE", help=f"{', '.join(PROBLEMS)}, or your table.")
    ],
    out: Out = Path("out"),
    target: Annotated[
        str | None, option("The objective's column; f, or a search's score.", metavar="COLUMN")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        option(
            "An input column; repeat it. By default, all that can be.", "--input", metavar="COLUMN"
        ),
    ] = None,
    maximize: Annotated[
        bool | None, option("Whether a higher target is better.", "--maximize/--minimize")
    ] = None,
    log: Annotated[
        list[str] | None, option("Take this input's logarithm; repeat it.", metavar="COLUMN")
    ] = None,
    periodic: Annotated[
        list[str] | None,
        option("An input that is an angle; repeat it.", metavar="COLUMN[=PERIOD]"),
    ] = None,
    basins: Annotated[
        str | None, option("The column that labels each row's basin.", metavar="COLUMN")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    radius: Annotated[
        float | None,
        option("The size of a minimum's neighbourhood, in the inputs' units.", metavar="R"),
    ] = None,
    samples: Annotated[
        int | None, option("How many samples to draw of a named problem.", metavar="N")
    ] = None,
    frame: Annotated[Path | None, option("template-matching: your image.")] = None,
    template: Annotated[Path | None, option("template-matching: the patch to look for.")] = None,
    components: Annotated[
        int, option("1 for a curve, or 2 for a contour plot.", metavar="Q", min=1, max=2)
    ] = 1,
    max_minima: Annotated[
        int | None, option("Keep only this many of the deepest minima.", metavar="K", min=1)
    ] = None,
    barriers: Annotated[
        bool | None,
        option(
            "Put each peak at its pass, as any curve does by default.", "--barriers/--no-barriers"
        ),
    ] = None,
    extra_minima: Annotated[
        bool,
        option("Let g have new minima, and test them on a named problem.", "--extra-minima"),
    ] = False,
    embedding: Annotated[
        Literal["auto", "basins", "kernel", "linear"],
        typer.Option(help="A well for each basin, the paper's smooth map, or a linear one."),
    ] = "auto",
    log_height: Annotated[
        bool, option("Draw heights on a logarithmic axis.", "--log-height")
    ] = False,
    tree: Annotated[bool, option("Also draw the disconnectivity graph.", "--tree")] = False,
    linear: Annotated[
        bool, option("Embed linearly, and say which inputs matter.", "--linear")
    ] = False,
    baselines: Annotated[
        bool, option("Also draw kernel PCA, kernel LPP and a random slice.", "--baselines")
    ] = False,
    centres: Annotated[
        Literal["auto", "samples", "grid"], typer.Option(help="Where g's kernels sit.")
    ] = "auto",
    solver: Annotated[str, typer.Option(help="Any name from `wellposed solvers`.")] = "ipopt",
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Draw a function's local minima in one or two dimensions, and check the picture.

    A table has a header, input columns, a target column and, optionally, a 0/1 `minimum` column.
    Of Optuna's trials and scikit-learn's cv_results_, only the parameters are inputs.
    """
    named = source in PROBLEMS
    if not named and not Path(source).exists():
        raise ValueError(f"{source} is neither a file nor one of {', '.join(PROBLEMS)}")
    only_for("a table", not named or target == "f", target=target)
    only_for("a table", not named, input=inputs, log=log, periodic=periodic, basins=basins)
    only_for("a table", not named, sheet=sheet, encoding=encoding)
    only_for("a table", not named, **{"maximize or --minimize": maximize})
    only_for("--embedding linear", embedding in ("auto", "linear"), linear=linear or None)
    only_for("a named problem", named, samples=samples, scheduler=scheduler)
    only_for("template-matching", source == "template-matching", frame=frame, template=template)
    if Path(source).resolve() == (out / "embedding.csv").resolve():
        raise ValueError(f"the results would overwrite {source}; choose another --out")
    check_writable(out, ["landscape.png", "embedding.csv", "model.npz", "report.json"])

    from wellposed.cli import lme_input, lme_run
    from wellposed.models.lme import LME

    estimator = LME(
        components,
        centres=centres,
        embedding="linear" if linear else embedding,
        extra_minima=extra_minima,
        barriers="auto" if barriers is None else barriers,
        max_minima=max_minima,
        solver=solver,
        random_state=seed,
    )
    if named:
        options = {"frame": frame, "template": template, "max_minima": max_minima}
        with workers(scheduler, jobs) as n_jobs:
            measure = estimator.checked().at_passes or tree
            job = lme_input.from_problem(source, seed, samples, radius, measure, options, n_jobs)
    else:
        columns = {"inputs": inputs, "maximize": maximize, "log": log or (), "basins": basins}
        job = lme_input.from_table(
            Path(source), target, radius, periodic or [], sheet=sheet, encoding=encoding, **columns
        )
    if not lme_run.run(job, estimator, out, compare=baselines, tree=tree, log_height=log_height):
        raise typer.Exit(1)
