"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install that extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs the '{extra}' extra ({error}). In a checkout of wellposed, run: "
            f'pip install ".[{extra}]"'
        ) from error
