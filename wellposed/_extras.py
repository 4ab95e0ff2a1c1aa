"""Optional dependencies."""

import importlib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install that extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        needed = []
        with suppress(PackageNotFoundError):
            needed = [line for line in requires("wellposed") or () if f"'{extra}'" in line]
        packages = " ".join(f'"{line.split(";")[0]}"' for line in needed) or module
        raise ImportError(
            f"This needs the '{extra}' extra ({error}). Run: pip install {packages}"
        ) from error
