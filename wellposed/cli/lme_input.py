"""What `wellposed lme` is asked to draw: a named problem or a table."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from wellposed import problems
from wellposed._types import Floats
from wellposed.files.trials import logged, read_trials
from wellposed.landscapes import Landscape, Samples
from wellposed.models.lme.samples import label_samples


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
    samples: Samples | None = None
    lines: np.ndarray | None = None
    failed: int = 0
    logarithms: dict[str, str] = field(default_factory=dict)  # the column behind each such input

    @property
    def landscape(self) -> Landscape | None:
        """The objective, if it is at hand."""
        return self.samples.landscape if self.samples else None


def as_flags(message: str) -> str:
    """Return a library's message with its arguments spelt as the command's options."""
    message = re.sub(r"with (target|input)s?=", r"with --\1", message)
    return message.replace("max_minima=", "--max-minima ")


def from_table(
    path: Path, target: str | None, radius: float | None, periodic: list[str], **options: Any
) -> Job:
    """Read a table, whose minima are inferred unless it has a `minimum` column."""
    try:
        t = read_trials(path, target, **options)
    except ValueError as error:
        raise ValueError(as_flags(str(error))) from None
    angles = {}
    for word in periodic:
        name, _, period = word.rpartition("=") if "=" in word else (word, "", "")
        if not re.fullmatch(r"(\d+\.?\d*|\.\d+)?", period):
            raise ValueError(f"--periodic takes COLUMN or COLUMN=PERIOD, not {word!r}")
        name = next((n for n in (f"params_{name}", f"param_{name}") if n in t.X), name)
        angles[name] = float(period) if period else None
    origin = "inferred from the table" if t.minima is None else "marked in the table"
    known = {"minima": t.minima, "radius": radius, "basins": t.basins, "periodic": angles}
    X, lines = t.X.to_numpy(), t.X.index.to_numpy()
    logs = {n: c for n in t.X if options.get("log") and (c := logged(n)) and c not in t.X}
    return Job(str(path), X, t.f, list(t.X), t.target, known, origin, None, lines, t.failed, logs)


def from_problem(
    name: str,
    seed: int,
    n_samples: int | None,
    radius: float | None,
    measure_passes: bool,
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
        if name != "camel":
            origin = f"{samples.found} found in {samples.evaluations:,} evaluations"
        if radius is not None:
            samples = _with_radius(samples, radius, seed)
        known = {"held_out": samples.fresh, "passes": samples.measured if measure_passes else None}
    return Job(name, samples.X, samples.f, samples.names, target, known, origin, samples)


def _with_radius(samples: Samples, radius: float, seed: int) -> Samples:
    """Draw as many neighbours and other samples again, for another radius."""
    old = label_samples(samples.X, samples.f, minima=samples.minima, radius=samples.radius)
    each, others = len(old.neighbours) // len(old.minima), len(old.others)
    again = samples.landscape.around(
        old.X[old.minima],
        seed=seed,
        radius=radius,
        n_neighbours=each,
        n_others=others,
        undrawn=samples.undrawn,
        symmetry=samples.symmetry,
    )
    return replace(again, complete=samples.complete)
