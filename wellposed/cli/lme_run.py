"""Fit, print and write the results of `wellposed lme`."""

import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from matplotlib.axes import Axes

from wellposed import plots
from wellposed.cli import lme_print
from wellposed.cli.lme_input import Job, as_flags
from wellposed.cli.output import write_all
from wellposed.models.lme import LME, LMEWarning, Picture, SampleError, baselines, discover
from wellposed.plots.lme import ranks
from wellposed.problems.template import TemplateMatching

_FILES = {
    "landscape.png": "the picture",
    "line-search.png": "the patches on the way from a nearby minimum to the best",
    "tree.png": "the heights at which the basins join",
    "baselines.png": "LME beside the baselines",
    "embedding.csv": "each sample with its z and g(z)",
    "model.npz": "for `wellposed apply` and wp.load",
    "report.json": "the checks",
}


def run(job: Job, lme: LME, out: Path, *, compare: bool, tree: bool, log_height: bool) -> bool:
    """Do the whole command, and return whether the picture passed its checks."""
    lme_print.heading(job)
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
    details |= {"embedding": lme.map_, "failed_trials": job.failed}
    if lme.map_ == "linear":
        shares = lme.input_importance_.tolist()
        details["input_importance"] = dict(zip(job.names, shares, strict=True))
    others = {}
    if compare:
        others = baselines(lme, objective=job.landscape, held_out=held_out, seed=seed)
        details["baselines"] = {name: _report(job, other) for name, other in others.items()}

    figures = _figures(job, lme, others, log_height)
    if tree:
        drawn = plots.lme_disconnectivity(lme, target=job.target, log_height=log_height)
        figures["tree.png"] = drawn.figure
    results = {"embedding.csv": _embedding(job, lme), "model.npz": lme}
    results |= figures | {"report.json": _report(job, lme) | details}
    lme_print.results(job, lme, details)
    typer.echo(f"\nFitted in {seconds:.1f} s.")
    write_all(out, {name: (results[name], why) for name, why in _FILES.items() if name in results})
    return lme.report_.passed


def _fit(job: Job, lme: LME) -> None:
    try:
        if job.samples is None:
            lme.fit(pd.DataFrame(job.X, columns=job.names), job.f, **job.known)
        else:  # `wellposed apply` looks for the inputs by name
            lme.fit(job.samples, **job.known).feature_names_in_ = np.array(job.names, dtype=object)
    except SampleError as error:
        lines = job.lines
        message = str(error) if lines is None else error.describe(lambda row: f"line {lines[row]}")
        raise ValueError(f"{job.title}: {as_flags(message)}") from None


def _report(job: Job, picture: Picture) -> dict[str, Any]:
    """Return the report, with a table's rows given as the lines of its file."""
    report = picture.report_.to_dict()
    if job.lines is not None:
        report |= {key: job.lines[report[key]].tolist() for key in ("minima_on_wall", "unresolved")}
    return report


def _minima(job: Job, lme: LME) -> list[dict[str, Any]]:
    samples, Z, volumes = lme.samples_, lme.embedding_, lme.basin_volumes_
    order = np.argsort(ranks(samples))
    return [
        {
            "x": dict(zip(job.names, samples.X[row].tolist(), strict=True)),
            "f": float(samples.f[row]),
            "z": Z[row].tolist(),
            "g": float(lme.g(Z[[row]])[0]),
            "volume": None if lme.report_.share_margin is None else float(volumes[a]),
            "on_wall": bool(samples.on_wall[a]),
        }
        | ({} if job.lines is None else {"line": int(job.lines[row])})
        for a, row in zip(order, samples.minima[order], strict=True)
    ]


def _embedding(job: Job, lme: LME) -> dict[str, Any]:
    samples, Z = lme.samples_, lme.embedding_
    number = np.append(ranks(samples) + 1, 0)[samples.owner]
    number[samples.minima] = ranks(samples) + 1
    role = np.where(number > 0, "neighbour", "other")
    role[samples.minima] = "minimum"
    columns: dict[str, Any] = {}
    for name, x in zip(job.names, samples.X.T, strict=True):
        if name in job.logarithms:  # to 13 digits, which undoes the rounding of the logarithm
            columns[job.logarithms[name]] = [float(f"{value:.13g}") for value in 10**x]
        columns[name] = x
    columns[job.target] = samples.f
    results = dict(zip(lme_print.axis_names(lme), Z.T, strict=True)) | {"g": lme.g(Z), "role": role}
    results["near"] = np.where(number > 0, number.astype(str), "")
    results["basin"] = ranks(samples)[samples.basins] + 1
    if job.lines is not None:
        results["line"] = job.lines
    for name, values in results.items():
        while name.casefold() in map(str.casefold, columns):
            name = f"lme_{name}"
        columns[name] = values
    return columns


def _line_search(matching: TemplateMatching, lme: LME) -> Sequence[Axes]:
    """Draw the walk to the best minimum from the lowest of those beside it."""
    best, *rest = lme.minima_[np.argsort(ranks(lme.samples_))]
    away = np.linalg.norm(lme.embedding_[rest] - lme.embedding_[best], axis=1)
    search = lme.line_search(rest[np.argmax(away < 1.1 * away.min())], best, objective=matching)
    return plots.template_line_search(lme, matching, search)


def _figures(job: Job, lme: LME, others: Mapping[str, Picture], log_height: bool) -> dict[str, Any]:
    shown: dict[str, Any] = {"held_out": job.known.get("held_out"), "log_height": log_height}
    drawn = {}
    if isinstance(job.landscape, TemplateMatching):
        drawn["landscape.png"] = plots.template_landscape(lme, job.landscape, **shown)
        if len(lme.minima_) > 1:
            drawn["line-search.png"] = _line_search(job.landscape, lme)
    else:
        drawn["landscape.png"] = plots.lme_landscape(
            lme, objective=job.landscape, names=job.names, target=job.target, **shown
        )
    if others:
        drawn["baselines.png"] = plots.lme_baselines(lme, others, target=job.target)
    return {name: axes[0].figure for name, axes in drawn.items()}
