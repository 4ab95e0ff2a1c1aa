"""The minima of a table whose rows form a grid, by comparing each with the cells around it."""

from functools import partial
from math import prod

import numpy as np
from scipy import ndimage

from wellposed._types import Floats, Indices
from wellposed.landscapes.space import TREE_INPUTS

_FILLED = 0.8  # the least share of a grid's cells that hold a row, since trials may fail
_DIGITS = 9  # values that agree to this many digits of their range differ only by rounding


def other_grid_minima(X: Floats, f: Floats, known: Indices, period: Floats) -> Indices:
    """Return the rows, lowest first, that are minima of the grid and are not among `known`.

    Such a row is below all the cells around it, diagonal ones too. A level patch counts once, if
    all around it is higher. There are none unless X is a grid of at most `TREE_INPUTS` inputs.
    """
    varies = np.flatnonzero(np.ptp(X, axis=0))
    if len(varies) > TREE_INPUTS:
        return known[:0]
    levels, cells, modes = zip(*(_axis(X[:, j], period[j]) for j in varies), strict=True)
    shape, steps = [*map(len, levels)], np.diff(levels[0])
    scattered = len(shape) == 1 and not np.allclose(steps, steps[:1], rtol=1e-3, atol=1e-8)
    if scattered or _FILLED * prod(shape) > len(f):
        return known[:0]
    height, heights = ((f - f.min()) / np.ptp(f)).round(_DIGITS), np.full(shape, np.inf)
    np.minimum.at(heights, cells, height)
    if np.isfinite(heights).mean() < _FILLED:
        return known[:0]

    lowest_around = partial(ndimage.minimum_filter, size=3, mode=modes)
    low = heights == lowest_around(heights)
    low[tuple(cell[known] for cell in cells)] = False
    patches = ndimage.label(low, np.ones([3] * len(shape)))[0]
    # A patch that is level with a cell outside it is a shelf, or part of a known minimum.
    spills = patches[lowest_around(np.where(low, np.inf, heights)) == heights]
    rows = np.argsort(f, kind="stable")
    patch, first = np.unique(patches[cells][rows], return_index=True)
    return rows[np.sort(first[(patch > 0) & ~np.isin(patch, spills)])]


def _axis(x: Floats, period: float) -> tuple[Floats, Indices, str]:
    """Return an input's levels, each row's level, and "wrap" if the last is beside the first."""
    share = ((x - x.min()) / (period or np.ptp(x))).round(_DIGITS)
    levels, cell = np.unique((share % 1).round(_DIGITS) if period else share, return_inverse=True)
    closed = period and 1 - levels[-1] < 1.5 * np.diff(levels).max(initial=0)
    return levels, cell, "wrap" if closed else "nearest"
