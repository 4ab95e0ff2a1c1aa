"""Save and load fitted estimators."""

import importlib
import os
from typing import Any

from wellposed.files.archive import read_archive, write_archive

# A kind is part of the file format: it stays as it is when a class moves.
_MODULES = {
    "LME": "lme.estimator",
    "LCC": "lcc.estimator",
    "SparseCoding": "lcc.sparse_coding",
    "LCCRegressor": "lcc.supervised",
    "LCCClassifier": "lcc.supervised",
    "ImageClassifier": "images.classifier",
}


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted `estimator` to `path` atomically, as versioned arrays and JSON, not pickle."""
    kind = type(estimator).__name__
    if kind not in _MODULES:
        raise TypeError(f"Cannot save a {kind}. save(estimator, path) takes {', '.join(_MODULES)}.")
    write_archive(path, kind, estimator.saved_state())


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote to `path`. A damaged, foreign or newer file is a ValueError."""
    kind, state = read_archive(path)
    if kind not in _MODULES:
        raise ValueError(f"{path} holds a {kind!r}, which needs a newer wellposed.")
    estimator = getattr(importlib.import_module(f"wellposed.models.{_MODULES[kind]}"), kind)
    try:
        return estimator.from_saved(state)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its {kind} is incomplete ({error!r}).") from error
    except ValueError as error:
        raise ValueError(f"{path} is damaged: in its {kind}, {error}") from error
