"""What `wellposed lme` prints."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
import typer

from wellposed.cli.common import section
from wellposed.cli.lme_input import Job
from wellposed.models.lme import LME
from wellposed.plots.lme import ranks, shares


def axis_names(lme: LME) -> list[str]:
    """Return the headings of the embedding's coordinates."""
    return ["z"] if lme.n_components == 1 else ["z1", "z2"]


def heading(job: Job) -> None:
    """Say what is about to be drawn, so that a column taken for an input by mistake shows."""
    names = ", ".join(job.names[:8]) + f", ... ({len(job.names)} inputs)" * (len(job.names) > 8)
    typer.echo(f"LME on {job.title}: {len(job.f):,} samples of {job.target}({names})")


def results(job: Job, lme: LME, details: dict[str, Any]) -> None:
    """Print the minima, the report, and whichever other `details` there are."""
    minima, samples = details["minima_at"], lme.samples_
    shown = min(len(job.names), 4)
    names = [*job.names[:shown], job.target, *axis_names(lme), "g(z)"]
    values = np.array([[*list(m["x"].values())[:shown], m["f"], *m["z"], m["g"]] for m in minima])
    spreads = [*np.ptp(samples.X, axis=0)[:shown], samples.typical_rise]
    spreads += [*np.ptp(lme.embedding_, axis=0), samples.typical_rise]
    cells = np.transpose([_rounded(*pair) for pair in zip(values.T, spreads, strict=True)])
    table = pd.DataFrame(cells, columns=names, index=range(1, len(minima) + 1))
    if shown < len(job.names):
        table.insert(shown, "...", "...", allow_duplicates=True)
    told = [shares(lme)[a] or "?" for a in np.argsort(ranks(samples))]
    told = [share + ", on a wall" * m["on_wall"] for share, m in zip(told, minima, strict=True)]
    table.insert(len(table.columns), "basin's share", told, allow_duplicates=True)
    if job.lines is not None:
        table.insert(0, "line", [m["line"] for m in minima], allow_duplicates=True)
    text = table.to_string(col_space={name: max(8, len(name) + 2) for name in table.columns})
    _section(f"Minima ({job.origin}), lowest first", text)

    if job.samples is None and job.known["minima"] is None:
        typer.echo("  These are samples, and a basin with only a few samples in it goes unseen.")

    numbers = dict(zip(samples.minima.tolist(), ranks(samples) + 1, strict=True))

    def name(row: int) -> str:
        if job.lines is None:
            return f"minimum {numbers[row]}"
        line = f"line {job.lines[row]}"
        return f"minimum {numbers[row]} ({line})" if row in numbers else line

    title, checks = lme.report_.describe(name).split("\n", 1)
    typer.secho(f"\n{title}", bold=True, fg="green" if lme.report_.passed else "red")
    typer.echo(checks)
    if lme.report_.unresolved:
        typer.echo("  To choose the minima yourself, mark each with 1 in a 0/1 `minimum` column.")
    if lme.report_.held_out_r2 is not None and lme.report_.held_out_r2 < 0.25:
        typer.echo("  The held-out R² is low: read the minima off g, but not f at new points.")
    if "input_importance" in details:
        most = pd.Series(details["input_importance"]).sort_values(ascending=False).head(10)
        _section("The inputs that matter most", most.to_string(float_format="{:.2f}".format))
    if "candidates" in details:
        verdicts = [candidate["verdict"] for candidate in details["candidates"]]
        _section(
            "Extra minima of g, followed downhill on the objective",
            f"{verdicts.count('new')} led to a new minimum, {verdicts.count('known')} to a known "
            f"one, and {verdicts.count('none')} to none"
            if verdicts
            else "g had none",
        )
    if "baselines" in details:
        reports = {"LME": lme.report_.to_dict(), **details["baselines"]}
        keys = ["minima_kept", "extra_minima", "basin_agreement", "r2", "held_out_r2"]
        table = pd.DataFrame.from_dict(reports, orient="index")[keys]
        table.columns = pd.Index(
            ["minima kept", "extra", "agreement", "training R²", "held-out R²"]
        )
        _section("Baselines", table.to_string(float_format="{:.2f}".format, na_rep="-"))


def _rounded(values: np.ndarray, spread: float) -> list[str]:
    """Write numbers to a ten-thousandth of their spread, so that 1e-17 shows as 0."""
    digits = 3 - int(np.floor(np.log10(spread))) if spread > 0 else 3
    form = f".{digits}f" if 0 <= digits <= 8 else ".6g"
    return [format(round(value, digits) + 0.0, form) for value in values.tolist()]


def _section(title: str, text: str) -> None:
    section(title, textwrap.indent(text, "  "))
