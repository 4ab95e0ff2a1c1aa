"""Options that several commands share."""

import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.models import OptionInfo

from wellposed._extras import require

WAIT_SECONDS = 10

Out = Annotated[Path, typer.Option("--out", help="Folder for the results.", file_okay=False)]
Sheet = Annotated[
    str | None,
    typer.Option("--sheet", metavar="NAME", help="A workbook's sheet; the first by default."),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding", metavar="NAME", help="Of a text table, such as cp1252; UTF-8 by default."
    ),
]
Seed = Annotated[int, typer.Option("--seed", help="Seed of every random choice.", min=0)]
Jobs = Annotated[int | None, typer.Option("--jobs", help="Parallel jobs; -1 uses every core.")]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
]


def option(text: str, *names: str, **options: Any) -> OptionInfo:
    """An option whose help says what its default is."""
    return typer.Option(*names, help=text, show_default=False, **options)


def only_for(where: str, applies: bool, **options: object) -> None:
    """Refuse these options, if any is given where it does not apply."""
    for name, value in options.items():
        if value is not None and not applies:
            raise ValueError(f"--{name.replace('_', '-')} applies only to {where}")


def section(title: str, text: str) -> None:
    typer.secho(f"\n{title}", bold=True)
    typer.echo(text)


@contextmanager
def workers(scheduler: str | None, jobs: int | None) -> Iterator[int | None]:
    """Send joblib's work to a Dask scheduler, if one is named, and yield the `n_jobs` to pass."""
    if jobs == 0:
        raise ValueError("--jobs must be a positive number, or -1 for every core.")
    if scheduler is None:
        try:
            yield jobs
        except BrokenExecutor as error:
            raise ChildProcessError(
                f"A worker process failed; if memory ran out, lower --jobs. {error}"
            ) from error
        return
    if jobs not in (None, -1):
        warnings.warn("--jobs has no effect with --scheduler: every worker is used.", stacklevel=1)
    distributed = require("distributed", extra="dask")
    import dask
    import joblib

    try:
        client = distributed.Client(scheduler, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). Give the address that "
            "`dask scheduler` printed, as tcp://HOST:PORT."
        ) from error
    # Photos and rows go through the scheduler on purpose, so that a lost worker loses none.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
        try:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            # An adaptive cluster starts workers only once it has work, so this is not yet an error.
            typer.echo(f"Waiting for a worker. Start one with: dask worker {scheduler}", err=True)
        try:
            with joblib.parallel_config(backend="dask", client=client, wait_for_workers_timeout=0):
                yield -1
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                f"One task killed several workers, which may need more memory. {error}"
            ) from error
