"""Open a model file."""

from os import PathLike
from pathlib import Path

from wellposed._interrupt import interruptible
from wellposed.modeling.interchange.listing import declare
from wellposed.modeling.interchange.nl import read_nl
from wellposed.modeling.model import Model


@interruptible()
def read(path: str | PathLike[str], *, objective: str | int | None = None) -> Model:
    """The model in an .nl file.

    Each name in the .row and .col files beside it becomes a constraint or a variable. Without
    them, the variable is the vector `x`, and the constraints are `nonlinear` and `linear`.
    `objective` picks one of several, by name or position.
    """
    path = Path(path)
    try:
        return declare(read_nl(path, path.read_bytes(), objective), path.stem)
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).rstrip('.')}.") from None
