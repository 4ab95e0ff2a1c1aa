"""Writes that leave either the whole new file or the old one."""

import json
import math
import os
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

# Signals that end Python without running `finally`. Windows has no SIGHUP.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and move it onto `path` on success.

    A link is followed, and a file that is replaced keeps its permissions.
    """
    _check_replaceable(Path(path))
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}{Path(path).suffix}")
    with _removed_afterwards(temporary):
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            with suppress(OSError):  # there is no old file, or the file system has no modes
                shutil.copymode(target, temporary)
            temporary.replace(target)
        except OSError as error:
            if error.errno is None or str(error.filename or temporary) != str(temporary):
                raise
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error


@contextmanager
def _removed_afterwards(temporary: Path) -> Iterator[None]:
    """Remove a file on leaving, and also if the process is told to end before that."""

    def remove() -> None:
        with suppress(OSError):
            temporary.unlink()

    def end(number: int, _: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDINGS if main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, end)
        yield
    finally:
        remove()
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _check_replaceable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file.")
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is a device or a pipe; give the name of a file.")


def check_writable(folder: str | os.PathLike[str], names: Iterable[str] = ()) -> None:
    """Raise now if these files could not be written to the folder later. Nothing is left."""
    names, whole = list(names), Path(os.path.realpath(folder))
    existing = next(path for path in [whole, *whole.parents] if os.path.lexists(path))
    if not existing.is_dir():
        raise ValueError(f"cannot write to {folder}: {existing} is not a folder")
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=existing) as trial:
            (inner := trial / whole.relative_to(existing)).mkdir(parents=True, exist_ok=True)
            for name in names:
                (inner / name).touch()
    except OSError as error:
        raise ValueError(f"cannot write to {folder}: {error.strerror}") from None
    for name in names:
        _check_replaceable(Path(folder, name))


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(content: object) -> str:
    """Strict JSON: arrays become lists, and NaN and infinity become null."""
    return json.dumps(_plain(content), indent=2, allow_nan=False)


def write_json(path: str | os.PathLike[str], content: object) -> None:
    """Write `to_json(content)` atomically."""
    with replacing(path) as temporary:
        temporary.write_text(to_json(content) + "\n", encoding="utf-8")
