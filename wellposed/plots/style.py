"""The style that all figures share. It is set on each figure, never in matplotlib's globals."""

import os
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wellposed.files.atomic import replacing

# Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky, black, yellow.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442"]
CMAP = "viridis"


def panels(rows: int, cols: int, **options: Any) -> tuple[Figure, Any]:
    """A new figure, as `plt.subplots` gives it, in the shared style."""
    options.setdefault("figsize", (5.6 * cols, 4.2 * rows))
    options.setdefault("layout", "constrained")
    figure, grid = plt.subplots(rows, cols, **options)
    for ax in figure.axes:
        ax.set_prop_cycle(color=COLORS)
        if ax.name == "rectilinear":
            ax.spines[["top", "right"]].set_visible(False)
    return figure, grid


def axes(ax: Axes | None = None, **subplot_kw: Any) -> Any:
    """The caller's Axes, or those of a new figure."""
    return ax if ax is not None else panels(1, 1, figsize=(6.8, 4.6), subplot_kw=subplot_kw)[1]


def plain(text: object) -> str:
    """A label that shows as typed: no mathtext, and not hidden from a legend by a leading _."""
    label = str(text).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def save(figure: Any, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically and close it."""
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=140)
    plt.close(figure)
