"""`wellposed lme`: a picture of a function's local minima."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wellposed.cli.common import Jobs, Out, Seed

PROBLEMS = (
    "camel",
    "template-matching",
    "himmelblau",
    "six-hump-camel",
    "muller-brown",
    "rastrigin",
    "network-loss",
)


def _option(panel: str, text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **options)


_TABLE, _PROBLEM, _PICTURE = "For a table", "For a named problem", "The picture"


def lme(
    source: Annotated[
        str, typer.Argument(metavar="NAME|FILE.csv", help=f"{', '.join(PROBLEMS)}, or your table.")
    ],
    out: Out = Path("out"),
    target: Annotated[str | None, _option(_TABLE, "The objective's column; f by default.")] = None,
    inputs: Annotated[
        list[str] | None,
        _option(_TABLE, "An input column; repeat it. All the others by default.", "--input"),
    ] = None,
    radius: Annotated[
        float | None, _option(_TABLE, "The size of a neighbourhood; inferred by default.")
    ] = None,
    samples: Annotated[int | None, _option(_PROBLEM, "How many samples to draw.")] = None,
    frame: Annotated[Path | None, _option(_PROBLEM, "template-matching: your image.")] = None,
    template: Annotated[
        Path | None, _option(_PROBLEM, "template-matching: the patch to look for.")
    ] = None,
    components: Annotated[
        int, _option(_PICTURE, "1 for a curve, or 2 for a contour plot.", min=1, max=2)
    ] = 1,
    max_minima: Annotated[
        int | None, _option(_PICTURE, "Keep only this many of the deepest minima.", min=1)
    ] = None,
    barriers: Annotated[
        bool, _option(_PICTURE, "Give each peak the height of the true pass.", "--barriers")
    ] = False,
    extra_minima: Annotated[
        bool,
        _option(
            _PICTURE,
            "Let g have new minima; for a named problem, test them on the objective.",
            "--extra-minima",
        ),
    ] = False,
    linear: Annotated[
        bool, _option(_PICTURE, "Embed linearly, and say which inputs matter.", "--linear")
    ] = False,
    baselines: Annotated[
        bool,
        _option(_PICTURE, "Also draw kernel PCA, kernel LPP and a random slice.", "--baselines"),
    ] = False,
    centres: Annotated[
        Literal["auto", "samples", "grid"], _option(_PICTURE, "Where g's kernels sit.")
    ] = "auto",
    solver: Annotated[str, typer.Option(help="Any name from `wellposed solvers`.")] = "ipopt",
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Draw a function's local minima in one or two dimensions, and check the picture.

    A table has a header, input columns, a target column and, optionally, a 0/1 `minimum` column.
    """
    named = source in PROBLEMS
    if not named and not Path(source).exists():
        raise ValueError(f"{source} is neither a file nor one of {', '.join(PROBLEMS)}")
    for option, value, applies, where in [
        ("--target", target, not named, "a table"),
        ("--input", inputs, not named, "a table"),
        ("--radius", radius, not named, "a table"),
        ("--samples", samples, named, "a named problem"),
        ("--frame", frame, source == "template-matching", "template-matching"),
        ("--template", template, source == "template-matching", "template-matching"),
    ]:
        if value is not None and not applies:
            raise ValueError(f"{option} applies only to {where}")
    if Path(source).resolve() == (out / "embedding.csv").resolve():
        raise ValueError(f"the results would overwrite {source}; choose another --out")

    from wellposed.cli import lme_input, lme_run
    from wellposed.models.lme import LME

    if named:
        job = lme_input.from_problem(
            source, seed, samples, barriers, frame, template, max_minima, jobs
        )
    else:
        job = lme_input.from_table(Path(source), target or "f", inputs, radius)
    estimator = LME(
        components,
        centres=centres,
        embedding="linear" if linear else "kernel",
        extra_minima=extra_minima,
        barriers=barriers,
        max_minima=max_minima,
        solver=solver,
        random_state=seed,
    )
    if not lme_run.run(job, estimator, out, compare=baselines):
        raise typer.Exit(1)
