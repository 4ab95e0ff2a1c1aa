"""The files that the commands write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import typer
from scipy import sparse

from wellposed._display import text_table
from wellposed.files.atomic import write_json
from wellposed.files.tables import write_table
from wellposed.models.saving import save


def code_columns(codes: sparse.csr_matrix) -> dict[str, np.ndarray]:
    """Sparse codes as a table of their entries. Rows and anchors count from 0."""
    entries = codes.tocoo()
    return {"row": entries.row, "anchor": entries.col, "coefficient": entries.data}


def write_all(out: Path, files: Mapping[str, tuple[object, str]]) -> None:
    """Write each file's content in the way that its suffix calls for, and list their meanings."""
    from wellposed.plots import style

    writers: dict[str, Any] = {
        ".csv": write_table,
        ".json": write_json,
        ".npz": lambda path, model: save(model, path),
        ".png": lambda path, figure: style.save(figure, path),
    }
    for name, (content, _) in files.items():
        writers[Path(name).suffix](out / name, content)
    typer.echo("\nWrote")
    typer.echo(text_table([], [(out / name, meaning) for name, (_, meaning) in files.items()]))
