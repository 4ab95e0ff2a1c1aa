"""Optional dependencies."""

import importlib
from importlib import metadata
from types import ModuleType


def how_to_install(extra: str) -> str:
    """The command for an extra's own packages, which works with or without a checkout."""
    try:
        lines = metadata.requires("wellposed") or []
    except metadata.PackageNotFoundError:
        lines = []
    packages = [f'"{line.split(";")[0]}"' for line in lines if f"'{extra}'" in line]
    if not packages:
        return f'In a checkout of wellposed, run: pip install ".[{extra}]"'
    return f"Run: pip install {' '.join(packages)}"


def require(module: str, *, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install that extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        needs = f"This needs the '{extra}' extra ({error})."
        raise ImportError(f"{needs} {how_to_install(extra)}") from error
