"""`wellposed lme`: a picture of a function's local minima."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wellposed.cli.common import Encoding, Jobs, Out, Scheduler, Seed, Sheet, workers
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


def _option(text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **options)


def lme(
    source: Annotated[
        str, typer.Argument(metavar="NAME|TABLE", help=f"{', '.join(PROBLEMS)}, or your table.")
    ],
    out: Out = Path("out"),
    target: Annotated[
        str | None, _option("The objective's column; f, or a search's score.", metavar="COLUMN")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        _option(
            "An input column; repeat it. By default, all that can be.", "--input", metavar="COLUMN"
        ),
    ] = None,
    maximize: Annotated[
        bool | None, _option("Whether a higher target is better.", "--maximize/--minimize")
    ] = None,
    log: Annotated[
        list[str] | None, _option("Take this input's logarithm; repeat it.", metavar="COLUMN")
    ] = None,
    periodic: Annotated[
        list[str] | None,
        _option("An input that is an angle; repeat it.", metavar="COLUMN[=PERIOD]"),
    ] = None,
    basins: Annotated[
        str | None, _option("The column that labels each row's basin.", metavar="COLUMN")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    radius: Annotated[
        float | None,
        _option("The size of a minimum's neighbourhood, in the inputs' units.", metavar="R"),
    ] = None,
    samples: Annotated[
        int | None, _option("How many samples to draw of a named problem.", metavar="N")
    ] = None,
    frame: Annotated[Path | None, _option("template-matching: your image.")] = None,
    template: Annotated[Path | None, _option("template-matching: the patch to look for.")] = None,
    components: Annotated[
        int, _option("1 for a curve, or 2 for a contour plot.", metavar="Q", min=1, max=2)
    ] = 1,
    max_minima: Annotated[
        int | None, _option("Keep only this many of the deepest minima.", metavar="K", min=1)
    ] = None,
    barriers: Annotated[
        bool, _option("Give each peak the height of the true pass.", "--barriers")
    ] = False,
    extra_minima: Annotated[
        bool,
        _option("Let g have new minima, and test them on a named problem.", "--extra-minima"),
    ] = False,
    embedding: Annotated[
        Literal["auto", "basins", "kernel", "linear"],
        typer.Option(help="A well for each basin, the paper's smooth map, or a linear one."),
    ] = "auto",
    log_height: Annotated[
        bool, _option("Draw heights on a logarithmic axis.", "--log-height")
    ] = False,
    tree: Annotated[bool, _option("Also draw the disconnectivity graph.", "--tree")] = False,
    linear: Annotated[
        bool, _option("Embed linearly, and say which inputs matter.", "--linear")
    ] = False,
    baselines: Annotated[
        bool, _option("Also draw kernel PCA, kernel LPP and a random slice.", "--baselines")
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
    for option, value, applies, where in [
        ("--target", target, not named or target == "f", "a table"),
        ("--input", inputs, not named, "a table"),
        ("--maximize or --minimize", maximize, not named, "a table"),
        ("--log", log, not named, "a table"),
        ("--periodic", periodic, not named, "a table"),
        ("--basins", basins, not named, "a table"),
        ("--linear", linear or None, embedding in ("auto", "linear"), "--embedding linear"),
        ("--sheet", sheet, not named, "a table"),
        ("--encoding", encoding, not named, "a table"),
        ("--samples", samples, named, "a named problem"),
        ("--scheduler", scheduler, named, "a named problem"),
        ("--frame", frame, source == "template-matching", "template-matching"),
        ("--template", template, source == "template-matching", "template-matching"),
    ]:
        if value is not None and not applies:
            raise ValueError(f"{option} applies only to {where}")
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
        barriers=barriers,
        max_minima=max_minima,
        solver=solver,
        random_state=seed,
    )
    if named:
        options = {"frame": frame, "template": template, "max_minima": max_minima}
        with workers(scheduler, jobs) as n_jobs:
            measure = barriers or tree
            job = lme_input.from_problem(source, seed, samples, radius, measure, options, n_jobs)
    else:
        columns = {"inputs": inputs, "maximize": maximize, "log": log or (), "basins": basins}
        job = lme_input.from_table(
            Path(source), target, radius, periodic or [], sheet=sheet, encoding=encoding, **columns
        )
    if not lme_run.run(job, estimator, out, compare=baselines, tree=tree, log_height=log_height):
        raise typer.Exit(1)
