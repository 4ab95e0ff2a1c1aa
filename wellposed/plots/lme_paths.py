"""Solvers' iterates on an LME figure."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from wellposed._types import Floats
from wellposed.frontend.solution import Solution
from wellposed.models.lme.picture import Picture
from wellposed.plots import style

Paths = Solution | Floats | Sequence[Solution | ArrayLike] | Mapping[str, Solution | ArrayLike]
PATH = "path"  # the gid of a path's line
_LOOKS = [(c, d) for d in ("-", "--", ":") for c in ("black", "#B2182B", "#5E3C99", "#8C510A")]


def draw_paths(ax: Axes, lme: Picture, paths: Paths, place: Callable[[Floats], Floats]) -> None:
    """Draw each path at `place(iterates)`, from a ring at its start to a star at its end."""
    if isinstance(paths, Solution) or (isinstance(paths, np.ndarray) and paths.ndim == 2):
        paths = [paths]
    if not isinstance(paths, Mapping):
        paths = {f"{getattr(path, 'solver', 'path')} {i}": path for i, path in enumerate(paths, 1)}
    for (label, path), (shade, dashes) in zip(paths.items(), cycle(_LOOKS)):
        X = _iterates(path) if isinstance(path, Solution) else np.asarray(path, dtype=float)
        if X.ndim != 2 or X.shape[1] != lme.n_features_in_ or not len(X):
            raise ValueError(
                f"{label!r} must have a row of {lme.n_features_in_} inputs for each iterate, "
                f"but its shape is {X.shape}"
            )
        points = place(X)
        look: Any = {"color": shade, "zorder": 7, "linewidth": 1.2}
        ax.plot(*points.T, dashes, marker=".", label=style.plain(label), gid=PATH, **look)
        ax.plot(*points[0], "o", markerfacecolor="white", markersize=7, **look)
        ax.plot(*points[-1], "*", markersize=9, **look)


def _iterates(solution: Solution) -> Floats:
    """Return the history and the answer, with the variables flattened as a `Landscape` does."""
    parts = []
    for name in solution.model.variables:
        last = np.ravel(np.asarray(solution[name]))
        parts.append(np.vstack([np.reshape(solution.history[name], (-1, len(last))), last]))
    return np.hstack(parts)
