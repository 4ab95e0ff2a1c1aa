"""The heights of the passes between minima, by relaxing a string between each nearby pair."""

import numpy as np

from wellposed._types import Floats
from wellposed.landscapes.descent import gradients
from wellposed.landscapes.probe import Probe
from wellposed.landscapes.space import unit

_BEADS = 21
_ROUNDS = 70


def pass_heights(probe: Probe, minima: Floats) -> Floats:
    """Return the (k, k) heights at which the minima join, with -inf on the diagonal.

    Each is the top of a path that was really walked, so it errs on the high side. It is infinite
    where every path tried crosses ground on which the objective fails.
    """
    square = probe.box.apart(minima[:, None], minima) ** 2
    # Try a pair unless a third minimum lies well within the ball that has the two as its poles.
    detour = (square[:, None] + square[None]).min(axis=2)
    pairs = np.argwhere(np.triu(detour >= 0.8 * square, 1))
    heights = np.full(square.shape, np.inf)
    heights[tuple(pairs.T)] = probe.map(_lowest_top, minima[pairs], np.inf)
    heights = np.minimum(heights, heights.T)
    np.fill_diagonal(heights, -np.inf)
    return through_others(heights)


def through_others(heights: Floats) -> Floats:
    """Lower each pass to the top of the lowest way, which may lead through other basins."""
    for via in range(len(heights)):
        heights = np.minimum(heights, np.maximum(heights[:, [via]], heights[via]))
    return heights


def _lowest_top(probe: Probe, ends: Floats) -> float:
    """Try the short way between two minima and, where it is not much longer, round an angle."""
    step = probe.box.step(*ends)
    turns = np.diag(np.sign(step))[(probe.box.period > 0) & (np.abs(step) > 0.25)]
    return min(_relaxed_top(probe, ends[0], way) for way in [step, *(step - turns)])


def _relaxed_top(probe: Probe, start: Floats, way: Floats) -> float:
    string = np.linspace(start, start + way, _BEADS)
    straight = probe(_respaced(string, 10 * _BEADS)).max()
    drift = np.zeros_like(string[1:-1])
    for step in np.linalg.norm(way) * np.geomspace(0.04, 0.001, _ROUNDS):
        f, slope = gradients(probe, string[1:-1])
        # Taking each bead's tangent towards its higher side keeps the string from kinking.
        around = np.pad(np.minimum(f, np.finfo(float).max), 1, constant_values=-np.inf)
        links = unit(np.diff(string, axis=0))
        tangent = np.where((around[2:] > around[:-2])[:, None], links[1:], links[:-1])
        across = slope - tangent * (slope * tangent).sum(axis=1, keepdims=True)
        drift = 0.6 * drift - 0.4 * unit(across)
        string[1:-1] = probe.box.clip(string[1:-1] + step * drift)
        string = _respaced(string, _BEADS)
    return float(min(straight, probe(_respaced(string, 10 * _BEADS)).max()))


def _respaced(string: Floats, count: int) -> Floats:
    along = np.append(0, np.linalg.norm(np.diff(string, axis=0), axis=1).cumsum())
    even = np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(even, along, axis) for axis in string.T])
