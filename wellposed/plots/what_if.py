"""Pictures of a sweep and of a Pareto front."""

import numpy as np
from matplotlib.axes import Axes

from wellposed._types import Floats
from wellposed.analysis.pareto import Front
from wellposed.analysis.sweep import ParameterSweep
from wellposed.plots.style import CMAP, COLORS, axes, plain

_FAILED = "no optimum found"


def _heights(result: ParameterSweep, of: str) -> Floats:
    if of == "objective":
        return np.asarray(result.table["objective"], float)
    heights = np.full(len(result.table), np.nan)
    for row in np.flatnonzero(result.table["objective"].notna()):
        solution = result.solutions[row]
        assert solution is not None
        declared = solution.declaration
        if of in declared.terms:
            heights[row] = solution.terms[of]
        else:
            heights[row] = solution.outcome.x[declared.columns.position(of, "variable")]
    return heights


def mark_failures(ax: Axes, places: Floats) -> None:
    """Crosses along the bottom, at values that have no optimum."""
    if len(places):
        bottom = ax.get_xaxis_transform()
        ax.plot(places, [0.03] * len(places), "x", color="0.45", transform=bottom, label=_FAILED)


def sweep(result: ParameterSweep, of: str = "objective", *, ax: Axes | None = None) -> Axes:
    """Draw a sweep over one scalar as a curve, or over two as a map. Failed points are marked.

    Args:
        result: What `wp.sweep` returned.
        of: "objective", one of its terms, or a scalar variable such as "ship[Seattle, Chicago]".
        ax: Where to draw; by default in a new figure.
    """
    if type(result) is not ParameterSweep:
        raise TypeError(f"Pass the result of wp.sweep, not a {type(result).__name__}.")
    if len(result.varied) > 2 or any(np.ndim(cell) for cell in result.table[result.varied].iloc[0]):
        raise ValueError("Only a sweep over one or two scalars can be drawn. Use its table.")
    heights, places = _heights(result, of), result.table[result.varied].to_numpy(float).T
    ax, failed = axes(ax), np.isnan(heights)
    label = plain("optimal objective" if of == "objective" else of)
    if len(places) == 1:
        order = np.argsort(places[0])
        ax.plot(places[0, order], heights[order], ".-", color=COLORS[0])
        mark_failures(ax, places[0, failed])
    else:
        (xs, across), (ys, up) = (np.unique(axis, return_inverse=True) for axis in places)
        grid = np.full((len(ys), len(xs)), np.nan)
        grid[up, across] = heights
        ax.figure.colorbar(ax.pcolormesh(xs, ys, grid, cmap=CMAP), ax=ax, label=label)
        if failed.any():
            ax.plot(*places[:, failed], "x", color="0.45", label=_FAILED)
        label = plain(result.varied[1])
    ax.set(xlabel=plain(result.varied[0]), ylabel=label, title=plain(result.title))
    if failed.any():
        ax.legend()
    return ax


def pareto(front: Front, *, ax: Axes | None = None) -> Axes:
    """Draw the points of a Pareto front. No line joins them, since a front can have gaps.

    Args:
        front: What `wp.pareto` returned.
        ax: Where to draw; by default in a new figure.
    """
    if not isinstance(front, Front):
        raise TypeError(f"Pass the result of wp.pareto, not a {type(front).__name__}.")
    ax, (first, second) = axes(ax), front.varied
    ax.plot(front.table[first], front.table[second], "o", color=COLORS[0])
    ax.set(xlabel=plain(first), ylabel=plain(second))
    ax.set_title(plain(f"{front.title}\n{front.remark}".strip()))
    return ax
