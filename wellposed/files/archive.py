"""The saved-model format: a zip of NumPy arrays and one JSON header, with no pickle.

The header, stored as the array `wellposed`, is {"format": VERSION, "kind": ..., "state": ...}.
In the state, a mapping is written {"dict": {...}}, an array {"array": member}, and an object array
of strings {"strings": member}.
"""

import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wellposed.files.atomic import replacing

VERSION = 3
MAX_BYTES = 8 * 2**30
_HEADER = "wellposed"


def _pack(value: object, arrays: dict[str, np.ndarray]) -> object:
    if isinstance(value, np.ndarray):
        tag = "array"
        if value.dtype.hasobject:
            if not all(isinstance(item, str) for item in value.flat):
                raise ValueError("An array of Python objects other than text cannot be saved.")
            tag, value = "strings", np.array(value.tolist(), dtype=str)
        member = f"array{len(arrays)}"
        arrays[member] = value
        return {tag: member}
    if isinstance(value, dict):
        return {"dict": {key: _pack(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise ValueError(f"A {type(value).__name__} cannot be saved: files hold only arrays and JSON.")


def _unpack(value: object, arrays: np.lib.npyio.NpzFile) -> Any:
    match value:
        case {"dict": dict(items)}:
            return {key: _unpack(item, arrays) for key, item in items.items()}
        case {"array": member}:
            return arrays[member]
        case {"strings": member}:
            return arrays[member].astype(object)
        case list(items):
            return [_unpack(item, arrays) for item in items]
    return value


def _unpacked_size(file: BinaryIO) -> int:
    return sum(member.file_size for member in zipfile.ZipFile(file).infolist())


def write_archive(path: str | os.PathLike[str], kind: str, state: dict[str, Any]) -> None:
    """Write a nest of dicts, lists, scalars and arrays atomically, under exactly this name."""
    arrays: dict[str, Any] = {}
    header = {"format": VERSION, "kind": kind, "state": _pack(state, arrays)}
    if sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise ValueError(f"A saved model may hold at most {MAX_BYTES // 2**30} GiB.")
    arrays[_HEADER] = np.array(json.dumps(header))
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)


def read_archive(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """Return the kind and the state that `write_archive` stored."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a saved wellposed model.")
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                if _HEADER not in arrays:
                    problem = "is not a saved wellposed model"
                elif _unpacked_size(file) > MAX_BYTES + 2**24:
                    problem = f"unpacks to more than the limit of {MAX_BYTES // 2**30} GiB"
                elif (header := json.loads(str(arrays[_HEADER])))["format"] > VERSION:
                    problem = (
                        f"was saved by a newer wellposed (format {header['format']}; this one "
                        f"reads up to {VERSION}). Upgrade to open it"
                    )
                else:
                    return str(header["kind"]), _unpack(header["state"], arrays)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            OSError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(f"{path} is truncated or damaged ({error}).") from error
    raise ValueError(f"{path} {problem}.")


class Shapes:
    """Sizes by name. The first array with a size sets it, and every later one must agree.

    An estimator's `from_saved` checks each of its arrays, and `load` turns the ValueError into
    one that names the file.
    """

    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes

    def check(
        self, name: str, value: object, *shape: int | str, kinds: str = "fiu", finite: bool = True
    ) -> None:
        """Require this shape, one of these NumPy kinds of type and, of floats, finite values."""
        if shape and not isinstance(value, np.ndarray):
            raise ValueError(f"{name} is not an array")
        array = np.asarray(value)
        if array.dtype.kind not in kinds:
            raise ValueError(f"{name} holds {array.dtype}")
        for size, found in zip(shape, array.shape, strict=False):
            if isinstance(size, str):
                self.sizes.setdefault(size, found)
        wanted = tuple(self.sizes.get(s, s) if isinstance(s, str) else s for s in shape)
        if array.shape != wanted:
            raise ValueError(f"{name} has the shape {array.shape}, where {wanted} would fit")
        if finite and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity")
