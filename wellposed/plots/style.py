"""The style that all figures share. It is set on each figure, never in matplotlib's globals."""

import os
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from wellposed.files.atomic import replacing

# Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky, black, yellow.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442"]
CMAP = "viridis"


def ink(strength: float = 1.0) -> str:
    """The style's foreground colour, or a weaker mix of it with the background."""
    front, back = (np.array(to_rgb(c)) for c in (plt.rcParams["text.color"], paper()))
    return to_hex(tuple(back + strength * (front - back)))


def paper() -> str:
    """The style's background colour."""
    return to_hex(plt.rcParams["axes.facecolor"])


def palette() -> list[str]:
    """`COLORS`, with the style's foreground in place of black."""
    return [*COLORS[:6], ink(), COLORS[7]]


def panels(rows: int, cols: int, **options: Any) -> tuple[Figure, Any]:
    """A new figure, as `plt.subplots` gives it, in the shared style."""
    options.setdefault("figsize", (5.6 * cols, 4.2 * rows))
    options.setdefault("layout", "constrained")
    figure, grid = plt.subplots(rows, cols, **options)
    for ax in figure.axes:
        ax.set_prop_cycle(color=palette())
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
