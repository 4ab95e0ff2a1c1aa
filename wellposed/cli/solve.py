"""`wellposed solve`, `compare` and `solvers`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wellposed.cli.common import Jobs, Scheduler, Seed, workers

if TYPE_CHECKING:
    from wellposed.analysis.comparison import Comparison
    from wellposed.frontend.solution import Solution

_SOURCES = (
    "tin-can, portfolio, hanging-chain, rocket-car, circle-packing, lme-camel, a Hock-Schittkowski "
    "problem such as hs71, an .nl, .mps or .lp file (FILE:NAME picks an objective), or a Python "
    "file that defines a wellposed or Pyomo model (FILE.py:NAME picks a variable or a function)."
)


def _pairs(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="NAME=VALUE", help=f"{text} Repeat it for more.")


Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Tol = Annotated[float, typer.Option(help="The solver's tolerance.")]
MaxIter = Annotated[int | None, typer.Option(help="The most iterations of a solve.")]
TimeLimit = Annotated[float | None, typer.Option(help="The most seconds of a solve.")]
Parameters = Annotated[list[str] | None, _pairs("--parameter", "A parameter's value.")]


def solve(
    source: Annotated[str, typer.Argument(metavar="NAME|FILE", help=_SOURCES)],
    solver: Annotated[
        str | None,
        typer.Option(help="One of `wellposed solvers`. By default Ipopt, or one for integers."),
    ] = None,
    parameter: Parameters = None,
    start: Annotated[list[str] | None, _pairs("--start", "A variable's start.")] = None,
    option: Annotated[list[str] | None, _pairs("--option", "One of the solver's own.")] = None,
    tol: Tol = 1e-8,
    max_iter: MaxIter = None,
    time_limit: TimeLimit = None,
    hessian: Annotated[
        Literal["exact", "limited-memory"], typer.Option(help="The second derivatives.")
    ] = "exact",
    starts: Annotated[
        int | None,
        typer.Option(help="Search from this many starts, the declared one first.", min=1),
    ] = None,
    certify: Annotated[
        bool,
        typer.Option("--certify", help="Also try to prove the optimum, in interval arithmetic."),
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    relax: Annotated[bool, typer.Option("--relax", help="Let integers take any value.")] = False,
) -> None:
    """Solve a model and audit the answer. Exit with 1 if it is not an optimum."""
    from wellposed.analysis.audit import audit
    from wellposed.analysis.multistart import multistart
    from wellposed.cli.solve_input import assignments, read_models
    from wellposed.files.atomic import to_json

    if starts is None and (jobs is not None or scheduler is not None):
        raise ValueError("--jobs and --scheduler share out a search: add --starts.")
    if starts is not None and start:
        raise ValueError("--starts draws its own starts, so it cannot go with --start.")
    settings: dict[str, Any] = {
        "solver": solver,
        "parameters": assignments(parameter, "--parameter"),
        "options": assignments(option, "--option"),
        "tol": tol,
        "max_iter": max_iter,
        "time_limit": time_limit,
        "hessian": hessian,
    }
    with redirect_stdout(sys.stderr):  # whatever the user's file prints
        ((model, published),) = read_models(source, several=False).values()
        model, published = (model.relaxed(), None) if relax else (model, published)
        report: dict[str, Any] = {"model": model.name}
        shown: list[object] = []
        if starts is None:
            solutions = [model.solve(start=assignments(start, "--start"), **settings)]
        else:
            with workers(scheduler, jobs) as n_jobs:
                optima = multistart(model, starts, seed=seed, n_jobs=n_jobs, **settings)
            solutions, shown = optima[:1], [optima]
            report["optima"] = [
                {"objective": s.objective, "reached": n, "verdict": v.name, "values": s.values}
                for s, n, v in zip(optima, optima.counts, optima.verdicts, strict=True)
            ]
            report["rejected"] = {how.name: number for how, number in optima.rejected.items()}
        passed = False
        for solution in solutions:
            found = audit(solution)
            shown += [solution, found]
            report |= _content(solution) | {"verdict": found.verdict, "audit": found.to_dict()}
            if certify:
                from wellposed.analysis.certify import certify as prove

                shown.append(certificate := prove(solution))
                report["certificate"] = certificate.to_dict()
            unrefuted = solution.status.name == "CONVERGED" and found.direction is None
            passed = found.verdict == "LOCAL_OPTIMUM" or (
                found.verdict == "UNDECIDED" and unrefuted
            )
            if solution.problem.discrete.any():  # Once they are fixed, any feasible point passes.
                passed = passed and solution.status.name == "CONVERGED"
            passed = passed or found.scope == "global"
    if published is not None:
        report["published_optimum"] = published
        shown.append(f"The published optimum is {published:.10g}.")
    typer.echo(to_json(report) if as_json else "\n\n".join(map(str, shown)))
    raise typer.Exit(0 if passed else 1)


def _content(s: Solution) -> dict[str, Any]:
    facts = ("solver", "message", "objective", "values", "parameters", "iterations", "evaluations")
    return {
        "status": s.status.name,
        **{name: getattr(s, name) for name in (*facts, "bound", "gap", "build_time", "solve_time")},
        "duals": {name: s.dual(name) for name in s.model.constraints},
        "residuals": asdict(s.residuals),
    }


def compare(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="NAME|FILE...", help=f"{_SOURCES} hs means all 24 of those."),
    ],
    solver: Annotated[
        list[str] | None,
        typer.Option(help="A solver; repeat it or use commas. By default, all that can run."),
    ] = None,
    parameter: Parameters = None,
    tol: Tol = 1e-8,
    max_iter: MaxIter = None,
    time_limit: TimeLimit = 60,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for comparison.csv and the figures.", file_okay=False),
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Run solvers on models. Exit with 1 if there is a model that no solver solves."""
    from wellposed.analysis import compare as comparing
    from wellposed.analysis.comparison import SOLVED
    from wellposed.cli.solve_input import assignments, read_models
    from wellposed.files.atomic import check_writable, to_json

    names = [name.strip() for text in solver or [] for name in text.split(",") if name.strip()]
    if out is not None:
        check_writable(out, ["comparison.csv", "convergence.png", "profile.png"])
    with redirect_stdout(sys.stderr):
        found = comparing.labelled(
            (item for source in sources for item in read_models(source, several=True).items()),
            "models",
        )
        with workers(scheduler, jobs) as n_jobs:
            comparison = comparing.compare(
                {label: model for label, (model, _) in found.items()},
                names or None,
                optima={label: optimum for label, (_, optimum) in found.items()},
                n_jobs=n_jobs,
                parameters=assignments(parameter, "--parameter"),
                tol=tol,
                max_iter=max_iter,
                time_limit=time_limit,
            )
    table = comparison.table
    runs = table.astype(object).where(table.notna(), None).to_dict("records")
    typer.echo(to_json({"best": comparison.best, "runs": runs}) if as_json else comparison)
    if out is not None:
        _write(comparison, runs, out)
    solved = table.outcome.isin([*SOLVED, "undecided"]).groupby(table.model).any()
    raise typer.Exit(0 if solved.all() else 1)


def _write(comparison: Comparison, runs: list[dict[str, Any]], out: Path) -> None:
    from wellposed.files.tables import write_table
    from wellposed.plots.compare import convergence, performance_profile
    from wellposed.plots.style import save

    write_table(out / "comparison.csv", {name: [run[name] for run in runs] for name in runs[0]})
    if len(comparison.best) == 1:
        save(convergence(comparison).figure, out / "convergence.png")
    else:
        save(performance_profile(comparison).figure, out / "profile.png")
    typer.echo(f"Wrote the table and a figure to {out}.", err=True)


def solvers(as_json: Json = False) -> None:
    """List the solvers, and whether each is installed."""
    from wellposed._display import text_table
    from wellposed.files.atomic import to_json
    from wellposed.solvers import registry

    available = registry.available_solvers()
    listed = [
        {"name": name, "available": name in available, "description": text}
        for name, text in registry.describe_solvers().items()
    ]
    rows = [[s["name"], "yes" if s["available"] else "no", s["description"]] for s in listed]
    typer.echo(to_json(listed) if as_json else text_table(["solver", "installed", ""], rows))
