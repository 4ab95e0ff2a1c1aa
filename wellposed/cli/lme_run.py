"""Fit, print and write the results of `wellposed lme`."""

from __future__ import annotations

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from wellposed import plots
from wellposed.cli.lme_input import Job
from wellposed.files.atomic import write_json
from wellposed.files.tables import write_table
from wellposed.models.lme import LME, LMEWarning, SampleError, baselines, discover
from wellposed.models.saving import save
from wellposed.plots import style
from wellposed.plots.lme import ranks
from wellposed.problems.template import TemplateMatching

_FILES = {
    "landscape.png": "the picture",
    "line-search.png": "the patches on the way from minimum 2 to minimum 1",
    "baselines.png": "LME beside the baselines",
    "embedding.csv": "each sample with its z and g(z)",
    "model.npz": "for `wellposed apply` and wp.load",
    "report.json": "the checks",
}


def run(job: Job, lme: LME, out: Path, *, compare: bool) -> bool:
    """Do the whole command, and return whether the picture passed its checks."""
    typer.echo(f"LME on {job.title}: {len(job.f):,} samples of {len(job.names)} inputs")
    details: dict[str, Any] = {}
    held_out, seed = job.known.get("held_out"), lme.random_state or 0
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LMEWarning)  # the report is printed in full
        _fit(job, lme)
        if lme.extra_minima and job.landscape is not None:
            found = discover(lme, job.landscape, held_out=held_out, seed=seed)
            lme = found.lme
            details["candidates"] = [
                {"verdict": c.verdict, "reason": c.reason, "x": c.x, "f": c.f}
                for c in found.candidates
            ]
    seconds = time.perf_counter() - start
    details["minima_at"] = _minima(job, lme)
    if lme.embedding == "linear":
        shares = lme.input_importance_.tolist()
        details["input_importance"] = dict(zip(job.names, shares, strict=True))
    others = {}
    if compare:
        others = baselines(lme, objective=job.landscape, held_out=held_out, seed=seed)
        details["baselines"] = {name: other.report_.to_dict() for name, other in others.items()}

    figures = _figures(job, lme, others)
    out.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        style.save(figure, out / name)
    write_table(out / "embedding.csv", _embedding(job, lme))
    save(lme, out / "model.npz")
    write_json(out / "report.json", lme.report_.to_dict() | details)

    _print(job, lme, details)
    typer.echo(f"\nFitted in {seconds:.1f} s. Wrote")
    for name, meaning in _FILES.items():
        if name in figures or not name.endswith(".png"):
            typer.echo(f"  {out / name!s:<{len(str(out)) + 18}}{meaning}")
    return lme.report_.passed


def _fit(job: Job, lme: LME) -> None:
    try:
        lme.fit(pd.DataFrame(job.X, columns=job.names), job.f, **job.known)
    except SampleError as error:
        lines = job.lines
        message = str(error) if lines is None else error.describe(lambda row: f"line {lines[row]}")
        raise ValueError(
            f"{job.title}: {message.replace('max_minima=', '--max-minima ')}"
        ) from None


def _minima(job: Job, lme: LME) -> list[dict[str, Any]]:
    samples, Z = lme.samples_, lme.embedding_
    return [
        {
            "x": dict(zip(job.names, samples.X[row].tolist(), strict=True)),
            "f": float(samples.f[row]),
            "z": Z[row].tolist(),
            "g": float(lme.g(Z[[row]])[0]),
        }
        | ({} if job.lines is None else {"line": int(job.lines[row])})
        for row in samples.minima[np.argsort(ranks(samples))]
    ]


def _axes(lme: LME) -> list[str]:
    return ["z"] if lme.n_components == 1 else ["z1", "z2"]


def _embedding(job: Job, lme: LME) -> dict[str, Any]:
    samples, Z = lme.samples_, lme.embedding_
    number = np.append(ranks(samples) + 1, 0)[samples.owner]
    number[samples.minima] = ranks(samples) + 1
    role = np.where(number > 0, "neighbour", "other")
    role[samples.minima] = "minimum"
    columns = {**dict(zip(job.names, samples.X.T, strict=True)), job.target: samples.f}
    results = {**dict(zip(_axes(lme), Z.T, strict=True)), "g": lme.g(Z), "role": role}
    results["near"] = np.where(number > 0, number.astype(str), "")
    for name, values in results.items():
        while name.casefold() in map(str.casefold, columns):
            name = f"lme_{name}"
        columns[name] = values
    return columns


def _figures(job: Job, lme: LME, others: dict[str, Any]) -> dict[str, Any]:
    held_out, drawn = job.known.get("held_out"), {}
    if isinstance(job.landscape, TemplateMatching):
        drawn["landscape.png"] = plots.template_landscape(lme, job.landscape, held_out=held_out)
        if len(lme.minima_) > 1:
            best, second = lme.minima_[np.argsort(ranks(lme.samples_))[:2]]
            search = lme.line_search(second, best)
            drawn["line-search.png"] = plots.template_line_search(lme, job.landscape, search)
    else:
        drawn["landscape.png"] = plots.lme_landscape(
            lme, objective=job.landscape, names=job.names, target=job.target, held_out=held_out
        )
    if others:
        drawn["baselines.png"] = plots.lme_baselines(lme, others, target=job.target)
    return {name: axes[0].figure for name, axes in drawn.items()}


def _print(job: Job, lme: LME, details: dict[str, Any]) -> None:
    minima, samples = details["minima_at"], lme.samples_
    shown = min(len(job.names), 4)
    names = [*job.names[:shown], job.target, *_axes(lme), "g(z)"]
    values = np.array([[*list(m["x"].values())[:shown], m["f"], *m["z"], m["g"]] for m in minima])
    spreads = [*np.ptp(samples.X, axis=0)[:shown], samples.typical_rise]
    spreads += [*np.ptp(lme.embedding_, axis=0), samples.typical_rise]
    cells = np.transpose([_rounded(*pair) for pair in zip(values.T, spreads, strict=True)])
    table = pd.DataFrame(cells, columns=names, index=range(1, len(minima) + 1))
    if shown < len(job.names):
        table.insert(shown, "...", "...", allow_duplicates=True)
    if job.lines is not None:
        table.insert(0, "line", [m["line"] for m in minima], allow_duplicates=True)
    _section(
        f"Minima ({job.origin}), lowest first",
        table.to_string(col_space=dict.fromkeys(table.columns, 8)),
    )

    title, checks = str(lme.report_).split("\n", 1)
    typer.secho(f"\n{title}", bold=True, fg="green" if lme.report_.passed else "red")
    typer.echo(checks)
    if lme.report_.held_out_r2 is not None and lme.report_.held_out_r2 < 0.25:
        typer.echo("  The held-out R² is low: read the minima off g, but not f at new points.")
    if "input_importance" in details:
        shares = pd.Series(details["input_importance"]).sort_values(ascending=False).head(10)
        _section("The inputs that matter most", shares.to_string(float_format="{:.2f}".format))
    if "candidates" in details:
        verdicts = [candidate["verdict"] for candidate in details["candidates"]]
        _section(
            "Extra minima of g, followed downhill on the objective",
            f"{verdicts.count('new')} led to a new minimum, {verdicts.count('known')} to a known "
            f"one, and {verdicts.count('none')} to none",
        )
    if "baselines" in details:
        reports = {"LME": lme.report_.to_dict(), **details["baselines"]}
        keys = ["minima_kept", "extra_minima", "r2", "held_out_r2"]
        table = pd.DataFrame.from_dict(reports, orient="index")[keys]
        table.columns = pd.Index(["minima kept", "extra minima", "training R²", "held-out R²"])
        _section("Baselines", table.to_string(float_format="{:.2f}".format, na_rep="-"))


def _rounded(values: np.ndarray, spread: float) -> list[str]:
    """Write numbers to a ten-thousandth of their spread, so that 1e-17 shows as 0."""
    digits = 3 - int(np.floor(np.log10(spread))) if spread > 0 else 3
    form = f".{digits}f" if 0 <= digits <= 8 else ".6g"
    return [format(round(value, digits) + 0.0, form) for value in values.tolist()]


def _section(title: str, text: str) -> None:
    typer.secho(f"\n{title}", bold=True)
    typer.echo("\n".join(f"  {line}" for line in text.splitlines()))
