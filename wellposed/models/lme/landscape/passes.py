"""The heights of the passes between minima, by relaxing a string between each nearby pair."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from wellposed.models.lme.landscape.descent import gradients
from wellposed.models.lme.landscape.probe import Floats, Probe

_BEADS = 21
_ROUNDS = 70


def pass_heights(probe: Probe, minima: Floats) -> Floats:
    """Return the (k, k) heights at which the minima join, with -inf on the diagonal.

    Each is the top of a path that was really walked, so it errs on the high side. It is infinite
    where every path tried crosses ground on which the objective fails.
    """
    square = cdist(minima, minima, "sqeuclidean")
    # Try a pair unless a third minimum lies well within the ball that has the two as its poles.
    detour = (square[:, None] + square[None]).min(axis=2)
    pairs = np.argwhere(np.triu(detour >= 0.8 * square, 1))
    heights = np.full(square.shape, np.inf)
    heights[tuple(pairs.T)] = probe.map(_lowest_top, minima[pairs], np.inf)
    heights = np.minimum(heights, heights.T)
    np.fill_diagonal(heights, -np.inf)
    for via in range(len(minima)):
        heights = np.minimum(heights, np.maximum(heights[:, [via]], heights[via]))
    return heights


def _lowest_top(probe: Probe, ends: Floats) -> float:
    string = np.linspace(ends[0], ends[1], _BEADS)
    straight = probe(_respaced(string, 10 * _BEADS)).max()
    drift = np.zeros_like(string[1:-1])
    for step in np.linalg.norm(ends[1] - ends[0]) * np.geomspace(0.04, 0.001, _ROUNDS):
        f, slope = gradients(probe, string[1:-1])
        # Taking each bead's tangent towards its higher side keeps the string from kinking.
        around = np.pad(np.minimum(f, np.finfo(float).max), 1, constant_values=-np.inf)
        links = _unit(np.diff(string, axis=0))
        tangent = np.where((around[2:] > around[:-2])[:, None], links[1:], links[:-1])
        across = slope - tangent * (slope * tangent).sum(axis=1, keepdims=True)
        drift = 0.6 * drift - 0.4 * _unit(across)
        string[1:-1] = (string[1:-1] + step * drift).clip(0, 1)
        string = _respaced(string, _BEADS)
    return float(min(straight, probe(_respaced(string, 10 * _BEADS)).max()))


def _respaced(string: Floats, count: int) -> Floats:
    along = np.append(0, np.linalg.norm(np.diff(string, axis=0), axis=1).cumsum())
    even = np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(even, along, axis) for axis in string.T])


def _unit(vectors: Floats) -> Floats:
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(length > 0, length, 1)
