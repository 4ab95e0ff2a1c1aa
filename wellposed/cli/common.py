"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from wellposed._extras import require

Out = Annotated[Path, typer.Option("--out", help="Folder for the results.", file_okay=False)]
Seed = Annotated[int, typer.Option("--seed", help="Seed of every random choice.", min=0)]
Jobs = Annotated[int | None, typer.Option("--jobs", help="Parallel jobs; -1 uses every core.")]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
]


@contextmanager
def workers(scheduler: str | None, jobs: int | None) -> Iterator[int | None]:
    """Send joblib's work to a Dask scheduler, if one is named, and yield the `n_jobs` to pass."""
    if jobs == 0:
        raise ValueError("--jobs must be a positive number, or -1 for every core.")
    if scheduler is None:
        yield jobs
        return
    import joblib

    distributed = require("distributed", extra="dask")
    with distributed.Client(scheduler, timeout=10), joblib.parallel_config(backend="dask"):
        yield jobs or -1
