"""`wellposed course`: copy the lessons out of the package."""

import os
import shlex
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from wellposed._display import some
from wellposed._extras import how_to_install
from wellposed.files.atomic import check_writable, replacing


def course(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the lessons go.")],
    solutions: Annotated[bool, typer.Option(help="Copy the worked solutions too.")] = True,
) -> None:
    """Copy the course's notebooks into a folder. A file that you changed is never replaced."""
    source = files("wellposed.teaching") / "course"
    wanted = {
        Path(part, file.name): file.read_bytes()
        for part in ["", "data", *["solutions"] * solutions]
        for file in sorted((source / part).iterdir(), key=lambda file: file.name)
        if file.name.endswith((".ipynb", ".csv"))
    }
    new = [name for name in wanted if not os.path.lexists(folder / name)]
    for part in {name.parent for name in new}:
        check_writable(folder / part)
    for name in new:
        with replacing(folder / name) as temporary:
            temporary.write_bytes(wanted[name])
    changed = [
        str(name)
        for name, content in wanted.items()
        if not (folder / name).is_file() or (folder / name).read_bytes() != content
    ]
    typer.echo(f"Copied {len(new)} of the course's {len(wanted)} files to {folder}.")
    if changed:
        typer.echo(f"Kept your {some(changed)}. For a fresh copy, rename yours and run this again.")
    if not (find_spec("jupyterlab") and find_spec("ipywidgets")):
        typer.echo(f"The lessons need Jupyter. {how_to_install('notebook')}")
    first = shlex.quote(str(folder / next(iter(wanted))))
    typer.echo(f"To open the first lesson, run: jupyter lab {first}")
