"""Label samples with their basins: by the neighbour graph, and by descent where it is in doubt."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.landscapes.descent import SAME
from wellposed.landscapes.graph import NeighbourGraph
from wellposed.landscapes.probe import Probe
from wellposed.landscapes.space import lifted, nearest, radii, unit

STEPS = 12  # of descent for each sample, on average, beyond which labels hardly improve
_MOST_DESCENTS = 1500
# A check follows so many samples, for so many steps on average, and excuses this share of them.
_FOLLOWED, _ALL_THE_WAY, _FEW = 60, 40, 0.02
_STRIDE = 0.03  # the longest step in two inputs; a longer one cuts the corners of a curved path
_TRUST = 0.2  # the doubt about a sample that has not moved, even if all around it agree


def label(
    probe: Probe,
    U: Floats,
    f: Floats,
    minima: Indices,
    reach: Floats,
    *,
    drawn: int,
    samples: int,
    fold: Callable[[Floats], Floats],
) -> tuple[Indices, Mask, Mask]:
    """Follow the first `samples` rows of U downhill, as far as the probe's limit allows.

    `minima` are the rows of all that are known, of which the first `drawn` can be labels. Return
    each sample's label, whether it descends to another minimum and joins the label's by the merge
    tree, and whether the neighbour graph leads it to none of `minima`. `fold` takes all the copies
    of a point under a symmetry to the same place.
    """
    box, p, starts, U = probe.box, U.shape[1], U, fold(U)
    graph = NeighbourGraph(U, f, box.period, keep=minima)
    tree, lost = graph.tree(minima)
    known, joins = tree.basin, graph.tree(minima[:drawn])[0].basin
    cloud, voters = lifted(U, box.period), min(2 * p + 4, 16, len(f))

    def poll(at: Floats, height: Floats) -> tuple[Indices, Floats]:
        """Return the row of U to which each point would drain, and how much others disagree."""
        distance, around = nearest(cloud, lifted(at, box.period), voters)
        slope = (height[:, None] - f[around]) / np.maximum(distance, SAME)
        guide = around[np.arange(len(at)), slope.argmax(axis=1)]
        doubt = np.mean((known[around] != known[guide, None]) | lost[around], axis=1)
        home = radii(U[minima[:drawn]], at[:, None], reach, box.period) <= 1
        arrived = home.any(axis=1)
        return np.where(arrived, minima[home.argmax(axis=1)], guide), np.where(arrived, -1, doubt)

    guides, stalled = np.arange(samples), np.zeros(samples, dtype=bool)
    rows = np.arange(samples)[:: 1 + samples // (10 * _MOST_DESCENTS)]
    guides[rows], doubt = poll(U[rows], f[rows])
    doubtful = np.argsort(-doubt, kind="stable")[:_MOST_DESCENTS]
    rows, doubt = rows[doubtful], doubt[doubtful]
    at, height, longest = starts[rows], f[rows], _STRIDE * (p / 2) ** 0.5
    stride, way, taken = np.full(len(rows), longest), np.zeros_like(at), np.zeros(len(rows))
    while count := int(min(int(np.sum(doubt >= 0)), 16 + len(rows) // 4, probe.left // (p + 1))):
        urgency = np.where(doubt < 0, -1, (doubt + _TRUST / (1 + taken)) / (4 + taken))
        i = np.argsort(-urgency, kind="stable")[:count]
        down = _downhill(probe, at[i], height[i])
        # A sharp turn means a valley. The mean of two ways across it leads along it.
        turned = (down * way[i]).sum(axis=1) < 0
        way[i] = unit(down + turned[:, None] * way[i])
        ahead = box.clip(at[i] + stride[i, None] * way[i])
        there = probe.in_parallel(ahead)
        lower = there < height[i]
        at[i[lower]], height[i[lower]] = ahead[lower], there[lower]
        stride[i] = np.minimum(stride[i] * np.where(lower, 1.3, 0.4), longest)
        taken[i] += 1
        guides[rows[i]], doubt[i] = poll(fold(at[i]), height[i])
        stalled[rows[i]] = (doubt[i] >= 0) & (stride[i] < SAME / 4)
        doubt[i[stalled[rows[i]] | ~down.any(axis=1)]] = -1
    stalled[rows[doubt > 0.5]] = True  # most of those around it lead elsewhere
    return joins[guides], known[guides] >= drawn, lost[guides] | stalled


def checked(
    probe: Probe,
    U: Floats,
    f: Floats,
    minima: Indices,
    reach: Floats,
    labels: tuple[Indices, Mask],
    trusted: Mask,
    **given: Any,
) -> tuple[Indices, Mask, float]:
    """Follow a few `trusted` samples all the way down, and label all again if many were wrong.

    The graph can be wrong throughout a region, where no neighbour disagrees. Return the labels, as
    `label` does for the first rows of U, and the share of the few whose label is still wrong.
    """
    (basins, joined), rows, cost = labels, np.flatnonzero(trusted), U.shape[1] + 1
    few, limit = np.random.default_rng(0).permutation(rows)[:_FOLLOWED], probe.limit
    order = np.append(few, np.setdiff1d(np.arange(len(f)), few))
    probe.limit = min(limit, probe.used + _ALL_THE_WAY * cost * len(few))
    ends, _, lost = label(
        probe, U[order], f[order], order.argsort()[minima], reach, samples=len(few), **given
    )

    def wrong(basins: Indices) -> float:
        return float(np.mean((basins[few] != ends) & ~lost))

    if wrong(basins) > _FEW:
        probe.limit = min(limit, probe.used + _ALL_THE_WAY * cost * _MOST_DESCENTS)
        again, joins, stray = label(probe, U, f, minima, reach, samples=len(basins), **given)
        if wrong(again := np.where(taken := trusted & ~stray, again, basins)) < wrong(basins):
            basins, joined = again, np.where(taken, joins, joined)
    return basins, joined, wrong(basins)


def _downhill(probe: Probe, U: Floats, f: Floats) -> Floats:
    """Return the direction of steepest descent within the cube."""
    if probe.gradient is not None:
        way = -probe.slopes(U, probe.gradient)
    else:
        steps = np.where(U > 0.5, -probe.step, probe.step)
        nudged = U[:, None] + steps[:, None] * np.eye(U.shape[1])
        fall = f[:, None] - probe.in_parallel(nudged.reshape(-1, U.shape[1])).reshape(U.shape)
        way = np.where(np.isfinite(fall), fall / steps, 0)
    blocked = (probe.box.period == 0) & np.where(way > 0, U >= 1, U <= 0)
    return unit(np.where(blocked, 0, way))
