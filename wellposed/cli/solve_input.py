"""The models and settings that `solve` and `compare` take from the command line."""

import ast
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wellposed.frontend.model import Model
from wellposed.frontend.reading import is_model_file, read
from wellposed.problems import named


def read_models(source: str, *, several: bool) -> dict[str, tuple[Model, float | None]]:
    """By label, the models that a name, FILE or FILE:NAME means, with any known optimum."""
    file, colon, name = source.rpartition(":")
    if not (colon and (file.lower().endswith(".py") or is_model_file(file))):
        file, name = source, ""
    if is_model_file(file):
        model = read(file, objective=name or None)
        return {f"{model.name}:{name}" if name else model.name: (model, None)}
    if file.lower().endswith(".py"):
        return {label: (m, None) for label, m in _from_file(Path(file), name, several).items()}
    if several and source.lower() == "hs":
        names = [known for known in named.names() if known.startswith("hs")]
    else:
        names = [source]
    try:
        models = [(named.get(name), named.published_optimum(name)) for name in names]
    except ValueError:
        if Path(source).exists():
            raise ValueError(
                f"{source} is not a Python file or a model file: give one that ends in .py, .nl, "
                ".mps or .lp."
            ) from None
        raise
    return {model.name: (model, optimum) for model, optimum in models}


def _running(path: Path, action: Callable[[], Any]) -> Any:
    """Run the user's code, and report a failure with its line in their file."""
    try:
        return action()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error


def _is_model(value: Any) -> bool:
    pyomo = sys.modules.get("pyomo.core.base.PyomoModel")  # loaded if the file made one
    return isinstance(value, Model) or (pyomo is not None and isinstance(value, pyomo.Model))


def _from_file(path: Path, name: str, several: bool) -> dict[str, Model]:
    path.open("rb").close()  # A missing file or a folder is reported as such.
    sys.path.insert(0, str(path.resolve().parent))  # as `python FILE` does, for its own imports
    found = _running(path, lambda: runpy.run_path(str(path), run_name=f"<{path.stem}>"))
    if name and name not in found:
        raise ValueError(f"{path} defines nothing called {name!r}.")
    models = {key: value for key, value in found.items() if _is_model(value)}
    if name or ("model" in found and not (several and models)):
        name = name or "model"
        value = found[name]
        if callable(value) and not _is_model(value):
            value = _running(path, value)
        if _is_model(value):
            models = {name: value}
        elif name != "model" or not models:
            raise ValueError(f"{name!r} in {path} gives a {type(value).__name__}, not a model.")
    distinct = {id(value): (key, value) for key, value in reversed(models.items())}
    models = {key: value for key, value in models.items() if distinct[id(value)][0] == key}
    if not models:
        raise ValueError(
            f"{path} defines no model. Assign a wellposed or Pyomo model at its top level, or "
            f"name a function that returns one: {path}:FUNCTION."
        )
    if len(models) > 1 and not several:
        raise ValueError(
            f"{path} defines several models: {', '.join(models)}. Pick one with {path}:NAME."
        )
    ours = {k: m if isinstance(m, Model) else Model.from_pyomo(m) for k, m in models.items()}
    return ours if len(ours) > 1 else {m.name: m for m in ours.values()}


def assignments(texts: list[str] | None, flag: str) -> dict[str, Any] | None:
    """NAME=VALUE pairs. A value is a Python literal, such as 2 or [1, 2], or else text."""
    pairs = {}
    for text in texts or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise ValueError(f"{flag} takes NAME=VALUE, not {text!r}.")
        try:
            pairs[name] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            pairs[name] = value
    return pairs or None
