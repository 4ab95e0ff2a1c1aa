"""The passes between minima: strings find the ways, and their tops are refined to saddles."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks
from scipy.sparse.csgraph import minimum_spanning_tree

from wellposed._types import Floats, Indices, Mask
from wellposed.landscapes.descent import SAME, End
from wellposed.landscapes.graph import through_others
from wellposed.landscapes.probe import OutOfBudgetError
from wellposed.landscapes.routes import SLACK, Routes
from wellposed.landscapes.saddles import Network
from wellposed.landscapes.space import unit
from wellposed.landscapes.symmetry import Copies
from wellposed.landscapes.terrain import Terrain

_STAGES = ((11, 20, 0.05), (25, 50, 0.02))  # beads, rounds, and the first step over the length
_DENSE = 8  # points for each bead at which a string's top is looked for
_ROUNDS = 24  # of searches from every minimum, at the most


class Passes(NamedTuple):
    """The heights, (k, k), at which minima join, and whether each is that of a saddle.

    Any other is the top of a path that was walked, or infinite if none was found.
    """

    heights: Floats
    exact: Mask


def find_passes(
    terrain: Terrain, minima: list[End], copies: Copies | None, routes: Routes
) -> Passes:
    """Measure the passes as far as the probe's limit allows. If one errs, it is too high."""
    network, k = Network(terrain, minima, copies), len(minima)
    floors = np.array([end.f for end in minima])
    floors, walked = np.maximum.outer(floors, floors), np.full((k, k), np.inf)

    def doubtful(tops: Floats) -> Mask:
        """Whether paths with these tops lead lower than the saddles do."""
        return network.heights() > tops + SLACK * (tops - floors).clip(0)

    def cross(pairs: Indices, strings: Floats) -> Floats:
        """Walk strings, climb to saddles from those that lead lower, and return their tops."""
        paths, f = terrain.walk(_respaced(strings, _DENSE * strings.shape[1]))
        tops = np.maximum(f.max(axis=1), floors[*pairs.T])
        np.minimum.at(walked, tuple(pairs.T), tops)
        for i in np.argsort(tops, kind="stable"):
            if doubtful(np.full((k, k), tops[i]))[*pairs[i]] and not network.futile:
                for j in find_peaks(f[i], prominence=SLACK * (tops[i] - floors[*pairs[i]]))[0]:
                    network.climb(paths[i, j], unit(paths[i, j + 1] - paths[i, j - 1]))
        return tops

    def best() -> Floats:
        return through_others(np.minimum(np.minimum(walked, walked.T), network.heights()))

    pairs, strings = _straight(network)
    with suppress(OutOfBudgetError):
        for beads, rounds, step in _STAGES:
            cost = beads * (rounds * terrain.probe.gradient_cost + _DENSE)
            if not len(pairs := pairs[: int(min(len(pairs), 0.8 * terrain.probe.left / cost))]):
                break
            strings = _relaxed(terrain, _respaced(strings[: len(pairs)], beads), rounds, step)
            tops = cross(pairs, strings)
            lowest = through_others(np.minimum(walked, walked.T))
            again = doubtful(lowest)[*pairs.T] & (tops <= (2 * lowest - floors)[*pairs.T])
            order = np.flatnonzero(again)[np.argsort(tops[again], kind="stable")][: 2 * k]
            pairs, strings = pairs[order], strings[order]
        # Straight strings miss ways that lead round a constraint, or to another copy.
        if k > 1 and (
            copies or terrain.rows or np.isinf(network.heights()).sum() > k or len(pairs)
        ):
            _explore(network)
        # The samples may show a gap in a ridge, far from every string.
        while route := routes.below(best()):
            a, b, path, top = route
            walked[a, b], (beads, rounds, step) = top, _STAGES[-1]
            string = _relaxed(terrain, _respaced(path[None], beads), rounds, step / 2)
            cross(np.array([[a, b]]), string)
    lowest, saddles = best(), network.heights()
    exact = ~doubtful(lowest) & (saddles < np.inf)
    heights = through_others(np.where(exact, saddles, lowest))
    return Passes(heights, exact & (heights == saddles) & ~routes.undercut(lowest))


def _straight(network: Network) -> tuple[Indices, Floats]:
    """Return the pairs of nearby minima, the most needed first, and the two ends of each's way."""
    box, U = network.box, np.array([end.u for end in network.minima])
    ends = np.broadcast_to(U, (len(U), *U.shape))
    if network.copies:
        X, found = box.from_unit(U), network.copies.found
        ends = np.array([box.to_unit(found.towards(X, x)) for x in X])
        # A copy that the box cuts off is none.
        whole = [
            np.isclose(found.towards(X, x), box.from_unit(e)) for x, e in zip(X, ends, strict=True)
        ]
        ends = np.where(np.all(whole, axis=2)[:, :, None], ends, U)
    steps = box.step(U[:, None], ends)
    square = (steps**2).sum(axis=2)
    # Try a pair unless a third minimum lies well within the ball that has the two as its poles.
    detour = (square[:, None] + square[None]).min(axis=2)
    tree = minimum_spanning_tree(square).toarray() > 0
    pairs = np.argwhere(np.triu((detour >= 0.8 * square) | tree | tree.T, 1))
    pairs = pairs[np.lexsort([square[*pairs.T], ~(tree | tree.T)[*pairs.T]])]
    found_pairs, strings = [], []
    for a, b in pairs:
        step = steps[a, b]  # where it is not much longer, also go the other way round an angle
        turns = np.diag(np.sign(step))[(box.period > 0) & (np.abs(step) > 0.25)]
        for way in [step, *(step - turns)]:
            found_pairs.append((a, b))
            strings.append([U[a], U[a] + way])
    return np.array(found_pairs, dtype=np.intp).reshape(-1, 2), np.array(strings)


def _relaxed(terrain: Terrain, strings: Floats, rounds: int, first: float) -> Floats:
    """Let the inner beads of strings, (s, beads, p), slide downhill across their tangents."""
    beads, p = strings.shape[1:]
    inner = strings[:, 1:-1].shape
    length = np.linalg.norm(strings[:, -1] - strings[:, 0], axis=1)[:, None, None]
    # A small push keeps a string from balancing on a ridge of symmetry.
    drift = np.broadcast_to(0.1 * unit(np.random.default_rng(0).standard_normal((1, p))), inner)
    for step in np.geomspace(first, first / 12, rounds):
        moved = terrain.project((strings[:, 1:-1] + step * length * drift).reshape(-1, p))
        f, slope = terrain.slopes(moved)
        strings[:, 1:-1], slope = moved.reshape(inner), slope.reshape(inner)
        # Taking each bead's tangent towards its higher side keeps the string from kinking.
        around = np.pad(f.reshape(inner[:2]), [(0, 0), (1, 1)], constant_values=-np.inf)
        links = unit(np.diff(strings, axis=1))
        tangent = np.where(
            (around[:, 2:] > around[:, :-2])[:, :, None], links[:, 1:], links[:, :-1]
        )
        across = slope - tangent * (slope * tangent).sum(axis=2, keepdims=True)
        drift, strings = 0.6 * drift - 0.4 * unit(across), _respaced(strings, beads)
    return strings


def _explore(network: Network) -> None:
    """Climb from each minimum along its modes, the softest first, and then along mixes of them."""
    if network.futile:
        return
    given = network.minima[: network.given]
    modes, rng = [network.modes(end.u) for end in given], np.random.default_rng(0)
    for turn in range(min(2 * max(map(len, modes)) - 1, _ROUNDS)):
        for end, own in zip(given, modes, strict=True):
            if not len(own):
                continue
            mix = rng.standard_normal(len(own)) / (1 + np.arange(len(own)))
            way = unit(mix @ own) if turn % 2 else own[turn // 2 % len(own)]
            for side in (way, -way):
                if network.futile:
                    return
                network.climb(network.terrain.moved(end.u, 10 * SAME * side[None], own.T)[0], side)


def _respaced(strings: Floats, count: int) -> Floats:
    """Return `count` evenly spaced beads along each string."""
    along = np.linalg.norm(np.diff(strings, axis=1), axis=2).cumsum(axis=1)
    along = np.pad(along / along[:, -1:], [(0, 0), (1, 0)])
    lanes = 2 * np.arange(len(strings))[:, None]  # so that one interpolation serves them all
    even = lanes + np.linspace(0, 1, count)
    axes = strings.reshape(-1, strings.shape[2]).T
    return np.stack([np.interp(even, np.ravel(lanes + along), axis) for axis in axes], axis=2)
