"""What `wellposed lme` is asked to draw: a named problem or a table."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from wellposed import problems
from wellposed.files.tables import read_table
from wellposed.landscapes import Landscape, Samples
from wellposed.models.lme.samples import Floats, label_samples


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


def from_table(
    path: Path, target: str, inputs: list[str] | None, radius: float | None, **reading: Any
) -> Job:
    """Read a table, whose minima are inferred unless it has a `minimum` column."""
    table = read_table(path, **reading)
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
    for name, column in zip(names, X.T, strict=True):
        if flag is None and not inputs and "min" in name.lower() and set(column) == {0, 1}:
            warnings.warn(
                f"{path}: column {name!r} is read as an input; if it marks the minima, rename it "
                "'minimum'",
                stacklevel=1,
            )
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
    radius: float | None,
    barriers: bool,
    matching: dict[str, Any],
    n_jobs: int | None,
) -> Job:
    """Sample a named problem, and draw held-out points from its box.

    `matching` holds the arguments for template matching, with None for a default.
    """
    options, target = {}, "f"
    if name == "template-matching":
        options = {key: value for key, value in matching.items() if value is not None}
        options, target = options | {"progress": True}, "error"
    problem = getattr(problems, name.replace("-", "_"))
    with joblib.parallel_config(n_jobs=n_jobs):
        samples: Samples = problem(seed, n_samples=n_samples, **options)
        origin = "known"
        if samples.evaluations > len(samples.f):
            origin = f"{samples.found} found in {samples.evaluations:,} evaluations"
        if radius is not None:
            samples = _with_radius(samples, radius, seed)
        known = {
            "minima": samples.minima,
            "radius": samples.radius,
            "bounds": (samples.lower, samples.upper),
            "held_out": samples.held_out(),
            "passes": samples.passes() if barriers else None,
        }
    return Job(name, samples.X, samples.f, samples.names, target, known, origin, samples.landscape)


def _with_radius(samples: Samples, radius: float, seed: int) -> Samples:
    """Draw as many neighbours and other samples again, for another radius."""
    old = label_samples(samples.X, samples.f, minima=samples.minima, radius=samples.radius)
    each, others = len(old.neighbours) // len(old.minima), len(old.others)
    return samples.landscape.around(
        old.X[old.minima], seed=seed, radius=radius, n_neighbours=each, n_others=others
    )
