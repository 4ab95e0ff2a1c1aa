"""Figures of an image classifier's results."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from wellposed.plots import style

_COUNTED, _NAMED = 25, 110  # the most classes for which cells show counts, and axes show names


def _names(classes: Iterable[object]) -> list[str]:
    return [style.plain(name if len(name) <= 28 else f"{name[:27]}…") for name in map(str, classes)]


def confusion_matrix(counts: ArrayLike, classes: Sequence[object], ax: Axes | None = None) -> Axes:
    """Draw `counts` on `ax`, a row for each of the true `classes`, shaded by their share of it."""
    table, n = np.asarray(counts), len(classes)
    if table.shape != (n, n):
        raise ValueError(f"{n} classes need {n} by {n} counts, not the shape {table.shape}.")
    if ax is None:
        side = float(np.clip(2.5 + 0.36 * n, 4.5, 16))
        ax = style.panels(1, 1, figsize=(side + 1, side))[1]
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(
        image, ax=ax, shrink=0.7, label="share of the true class", format=PercentFormatter(1)
    )
    if n <= _NAMED:
        size = 9 if n <= 50 else 6
        names = _names(classes)
        ax.set_xticks(range(n), names, rotation=45, ha="right", rotation_mode="anchor", size=size)
        ax.set_yticks(range(n), names, size=size)
    if n <= _COUNTED:
        for row, column in np.argwhere(table):
            color = "white" if shares[row, column] > 0.55 else "black"
            text = f"{table[row, column]:g}"
            ax.text(column, row, text, ha="center", va="center", color=color, size=8)
    accuracy = np.trace(table) / max(table.sum(), 1)
    ax.set(xlabel="predicted", ylabel="true", title=f"Accuracy {accuracy:.1%}")
    return ax


def class_precisions(precisions: ArrayLike, classes: Iterable[object]) -> Axes:
    """Draw a bar for each class's average precision."""
    values = np.asarray(precisions, dtype=float)
    ax = style.panels(1, 1, figsize=(6.8, min(1.5 + 0.28 * len(values), 30)))[1]
    bars = ax.barh(range(len(values)), np.nan_to_num(values))
    ax.bar_label(bars, ["no positives" if np.isnan(v) else f"{v:.1%}" for v in values], padding=3)
    ax.set_yticks(range(len(values)), _names(classes))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1), ylim=(len(values) - 0.4, -0.6), xlabel="11-point average precision")
    return ax
