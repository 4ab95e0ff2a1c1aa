"""What `wellposed lme` is asked to draw: a named problem or a table."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wellposed import problems
from wellposed.files.tables import read_table
from wellposed.models.lme.landscape import Landscape, Samples
from wellposed.models.lme.samples import Floats


@dataclass(frozen=True)
class Job:
    """Samples, with what else is known about them. `known` holds arguments for `LME.fit`."""

    title: str
    X: Floats
    f: Floats
    names: list[str]
    target: str
    known: dict[str, Any]
    origin: str
    landscape: Landscape | None = None
    lines: np.ndarray | None = None


def from_table(path: Path, target: str, inputs: list[str] | None, radius: float | None) -> Job:
    """Read a table, whose minima are inferred unless it has a `minimum` column."""
    table = read_table(path)
    try:
        target = table.column(target)
    except ValueError as error:
        raise ValueError(f"{error}. Name the objective's column with --target") from None
    flag = table.find("minimum")
    if inputs:
        names = list(dict.fromkeys(map(table.column, inputs)))
    else:
        names = table.inputs(exclude=[target, flag])
    if target in names:
        raise ValueError(f"{target!r} is the target, so it cannot be an input too")
    X, f = table.numbers(names), table.numbers(target)
    minima = None if flag is None else np.flatnonzero(table.flags(flag))
    if minima is not None and len(minima) == 0:
        raise ValueError(
            f"{path}: column {flag!r} marks no row; remove it to have the minima inferred"
        )
    origin = "inferred from the table" if flag is None else f"marked in column {flag!r}"
    known = {"minima": minima, "radius": radius}
    return Job(str(path), X, f, names, target, known, origin, lines=table.lines)


def from_problem(
    name: str,
    seed: int,
    n_samples: int | None,
    barriers: bool,
    frame: Path | None,
    template: Path | None,
    max_minima: int | None,
    n_jobs: int | None,
) -> Job:
    """Sample a named problem, and draw held-out points from its box."""
    matching = name == "template-matching"
    options: dict[str, Any] = {}
    if matching:
        options = {"frame": frame, "template": template, "n_jobs": n_jobs, "progress": True}
        options |= {"max_minima": max_minima} if max_minima else {}
    problem = getattr(problems, name.replace("-", "_"))
    samples: Samples = problem(seed, n_samples=n_samples, **options)
    known = {
        "minima": samples.minima,
        "radius": samples.radius,
        "bounds": (samples.lower, samples.upper),
        "held_out": samples.held_out(),
        "passes": samples.passes(n_jobs=n_jobs) if barriers else None,
    }
    origin = "known"
    if samples.evaluations > len(samples.f):
        origin = f"{samples.found} found in {samples.evaluations:,} evaluations"
    target = "error" if matching else "f"
    return Job(name, samples.X, samples.f, samples.names, target, known, origin, samples.landscape)
