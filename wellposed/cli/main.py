"""The `wellposed` command. Exit status: 0 passed its checks, 1 did not, 2 bad input."""

import functools
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from wellposed._version import __version__
from wellposed.cli.apply import apply
from wellposed.cli.course import course
from wellposed.cli.images import images
from wellposed.cli.lcc import lcc
from wellposed.cli.lme import lme
from wellposed.cli.solve import compare, solve, solvers

app = typer.Typer(
    help="Solve and audit constrained problems, and run LME and LCC on your data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"wellposed {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", help="Show the version.", callback=_show_version)


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    typer.echo(f"Warning: {message}", err=True)


def _reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Show warnings and bad input as plain lines, without a traceback."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                command(*args, **kwargs)
            except BrokenPipeError:
                raise
            except (ValueError, OSError, ImportError) as error:
                named = isinstance(error, OSError) and error.filename
                text = f"{error.filename}: {error.strerror}" if named else error  # type: ignore[union-attr]
                typer.echo(f"Error: {text}", err=True)
                raise typer.Exit(2) from error

    return run


for _command in (solve, compare, solvers, course, lme, lcc, images, apply):
    app.command()(_reporting(_command))
