"""Open a model file."""

import gzip
import zlib
from os import PathLike
from pathlib import Path

from wellposed._interrupt import interruptible
from wellposed.frontend.model import Model
from wellposed.interchange.declaring import declare
from wellposed.interchange.highs_files import read_lp
from wellposed.interchange.listing import TRUNCATED
from wellposed.interchange.mps import read_mps
from wellposed.interchange.nl import read_nl

MAX_BYTES = 200_000_000
_READERS = {".nl": read_nl, ".mps": read_mps, ".qps": read_mps, ".lp": read_lp}


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def is_model_file(name: str) -> bool:
    """Whether `read` knows this kind of file."""
    return _unpacked(Path(name)).suffix.lower() in _READERS


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") if _unpacked(path) == path else gzip.open(path) as file:
            content = file.read(MAX_BYTES + 1)
    except EOFError:
        raise ValueError(TRUNCATED) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"it cannot be unpacked: {error}") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
    if not content.strip():
        raise ValueError("the file is empty")
    return content


@interruptible()
def read(path: str | PathLike[str], *, objective: str | int | None = None) -> Model:
    """The model in the .nl, .mps or .lp file at `path`, which may be packed as .gz.

    Each name in the file becomes a variable or a constraint. An .nl file has its names in the .col
    and .row files beside it. Without those, the variable is the vector `x`, and the constraints
    are `nonlinear` and `linear`. `objective` picks one of several, by name or position.

    >>> wp.problems.hs(71).write("hs71.nl")
    >>> print(round(wp.read("hs71.nl").solve().objective, 3))
    17.014
    """
    path = Path(path)
    plain = _unpacked(path)
    try:
        if not is_model_file(path.name):
            raise ValueError("its name must end in .nl, .mps or .lp, which tells its format")
        listing = _READERS[plain.suffix.lower()](plain, _content(path), objective)
        declare(listing, model := Model(plain.stem))
        return model
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).rstrip('.')}.") from None
