"""Minima, radius and barriers of a plain table, read off its nearest-neighbour graph.

Every sample drains to its lowest neighbour, which splits the table into basins. Flooding the
basins from below joins them at passes, and a minimum's *depth* (its persistence) is how far the
water rises before it spills into a basin with a lower minimum. Nothing here changes when f or a
column of X is shifted or rescaled.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist

from wellposed._types import Floats, Indices, Mask
from wellposed.landscapes.space import TREE_INPUTS, lifted, nearest, wrapped

NEIGHBOURS = 20
MIN_DEPTH = 0.01  # as a share of the rise from the lowest sample to the median one
_ACROSS = 8  # samples along each input of a basin; with fewer, one half as wide goes unseen
_MOST_NODES = 30_000  # where all pairs are compared


@dataclass(frozen=True)
class MergeTree:
    """The order in which basins join as f rises, laid out along a line.

    Two minima join at the highest of the passes that lie between them in `order`.

    Attributes:
        order: Positions in the given minima, from left to right.
        passes: The height of the pass between each two consecutive minima of `order`.
        pass_rows: The sample at each of those passes.
        basin: For every sample, the position of the minimum that it drains to.
        sampled: Whether samples lie across each pass. If not, its height is no estimate at all.
        measured: Whether the passes were given, and not read off the samples.
        exact: Of given passes, those that are no mere estimates. By default all are.
    """

    order: Indices
    passes: Floats
    pass_rows: Indices
    basin: Indices
    sampled: Mask | None = None
    measured: bool = False
    exact: Mask | None = None

    @property
    def known(self) -> Floats:
        """The passes, with NaN for those that nothing is known of."""
        return np.where(True if self.sampled is None else self.sampled, self.passes, np.nan)

    @property
    def estimated(self) -> Mask:
        """Whether each pass is only an estimate, or not even that."""
        return np.full(len(self.passes), not self.measured) if self.exact is None else ~self.exact

    def with_passes(self, given: Floats, exact: Mask, points: Floats) -> MergeTree:
        """Return the tree that the (k, k) passes `given` imply, for minima at `points`.

        `exact` marks those that are no estimates. Unconnected minima join as they do in this tree.
        """
        seen, heights = replace(self, passes=self.known).heights, given
        if (missing := np.isposinf(given)).any():
            heights = np.where(missing, np.maximum(self.heights, given[~missing].max()), given)
            heights = through_others(heights)
        chains: list[_Chain] = [([a], []) for a in range(len(points))]
        pairs = np.transpose(np.triu_indices(len(points), 1))
        for a, b in pairs[np.lexsort([pdist(points).round(9), heights[tuple(pairs.T)]])]:
            left, right = (next(c for c in chains if each in c[0]) for each in (a, b))
            if left is not right:
                chains = [c for c in chains if c is not left and c is not right]
                chains.append(_join(left, right, (a, b), points))
        order = np.array(chains[0][0])
        gaps = order[:-1], order[1:]
        sampled = (~missing | (heights == seen))[gaps]
        return replace(
            self,
            order=order,
            passes=heights[gaps],
            sampled=sampled,
            measured=True,
            exact=exact[gaps],
        )

    @property
    def heights(self) -> Floats:
        """A (k, k) matrix of the heights at which two minima join, with -inf on its diagonal."""
        heights = np.full((len(self.order),) * 2, -np.inf)
        for i, a in enumerate(self.order):
            heights[a, self.order[i + 1 :]] = np.maximum.accumulate(self.passes[i:])
        return np.maximum(heights, heights.T)


def through_others(heights: Floats) -> Floats:
    """Lower each pass to the top of the lowest way, which may lead through other basins."""
    heights = np.where(np.eye(len(heights), dtype=bool), -np.inf, heights)
    for via in range(len(heights)):
        heights = np.minimum(heights, np.maximum(heights[:, [via]], heights[via]))
    return heights


def too_thin(graph: NeighbourGraph, minima: int) -> bool:
    """Say whether a table has too few samples across each of its basins to show them all."""
    count, inputs = len(graph.nodes), graph.inputs
    return bool((count / minima) ** (1 / inputs) < _ACROSS)


def infer_minima(graph: NeighbourGraph) -> Indices:
    """Return the rows that are local minima, lowest first.

    A sample that is lower than all its neighbours counts if its depth exceeds `MIN_DEPTH` and
    the table resolves its basin: either the pass is above the minimum's median neighbour, or
    the samples around it form a clear bowl. Noise and gaps in a narrow valley seldom do either.
    It does not count if they form a clear slope to a lower sample.
    """
    height = graph.height
    floor = MIN_DEPTH * (np.median(height) - height[0])
    resolved = {}
    lowest = np.arange(len(height))
    for a, b, top, _ in graph.flood(graph.drain()):
        elder, younger = sorted((lowest[a], lowest[b]))
        lowest[[a, b]] = elder
        if height[top] - height[younger] > floor:
            resolved[younger] = height[top] >= np.median(height[graph.nearest[younger]])
    opinions = zip(resolved, graph.second_opinions(list(resolved)), strict=True)
    kept = [0] + [node for node, bowl in opinions if (resolved[node] if bowl is None else bowl)]
    return graph.rows[np.sort(kept)]


def infer_radius(
    X: ArrayLike, f: ArrayLike, minima: ArrayLike, period: Floats | float = 0
) -> Floats:
    """Return a radius for each column, such that the minima's neighbourhoods are disjoint.

    The neighbourhoods stop short of any sample that is lower than their minimum. The exception is
    a lower sample among a minimum's very nearest: that label is wrong, so it is not hidden.
    """
    flat, spread = _standardized(X, period)
    points = lifted(flat, period / spread)
    f, minima = np.asarray(f, dtype=float), np.asarray(minima, dtype=np.intp)
    distance = cdist(points[minima], points)
    apart = pdist(points[minima])
    gap = apart[apart > 0].min() if apart.any() else 2 * np.median(distance[distance > 0])
    distance[distance == 0] = np.inf
    few = min(2, len(f) - 2)
    reach = 1.01 * np.partition(distance, few, axis=1)[:, few].max()
    radius = np.clip(reach, 0.2 * gap, 0.45 * gap)
    to_lower = np.where(f < f[minima, None], distance, np.inf).min(axis=1)
    honest = 0.8 * to_lower > distance.min(axis=1)
    return min(radius, 0.8 * to_lower[honest].min(initial=np.inf)) * spread


def merge_tree(
    X: ArrayLike, f: ArrayLike, minima: ArrayLike, *, period: Floats | float = 0
) -> MergeTree:
    """Return the merge tree of the rows `minima` of the points `X`, whose heights are `f`.

    A pass is the highest sample on the lowest path through the graph, so it is as accurate as
    the samples near it are dense. `period` gives the period of each input that is an angle, and
    0 for any other.
    """
    minima = np.asarray(minima, dtype=np.intp)
    return NeighbourGraph(X, f, period, keep=minima).tree(minima)[0]


_Pass = tuple[int, int]  # the higher and the lower end of the edge that crosses it
_Chain = tuple[list[int], list[_Pass]]


def _join(left: _Chain, right: _Chain, top: _Pass, points: Floats) -> _Chain:
    """Join two chains of minima at a pass, turned so that their closest ends meet."""
    ends = cdist(points[[left[0][-1], left[0][0]]], points[[right[0][0], right[0][-1]]])
    i, j = (1 - 2 * turned for turned in divmod(int(ends.round(9).argmin()), 2))
    return left[0][::i] + right[0][::j], [*left[1][::i], top, *right[1][::j]]


def _standardized(X: ArrayLike, period: Floats | float) -> tuple[Floats, Floats]:
    X = np.asarray(X, dtype=float)
    if not np.ptp(X, axis=0).any():
        raise ValueError("all samples are the same point")
    spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    spread = np.where(period, np.divide(period, 12**0.5), spread)  # that of a uniform angle
    # Rounding makes a grid's equal distances tie in the same way whatever the units were.
    return ((X - X.mean(axis=0)) / spread).round(9), spread


def _grid_lines(X: Floats) -> Iterator[Indices]:
    """Link rows that differ by one level of a coarse input, which may be a long way."""
    for j in range(X.shape[1]) if 1 < X.shape[1] <= TREE_INPUTS else ():
        if len(np.unique(X[:, j])) <= NEIGHBOURS:
            rest = np.delete(X, j, axis=1)
            order = np.lexsort([X[:, j], *rest.T])
            yield np.stack([order[:-1], order[1:]])[:, ~np.diff(rest[order], axis=0).any(axis=1)]


def _shape(steps: Floats, rise: Floats) -> bool | None:
    count, p = steps.shape
    i, j = np.triu_indices(p)
    design = np.column_stack([np.ones(count), steps, steps[:, i] * steps[:, j]])
    fit = np.linalg.lstsq(design, rise)[0]
    scatter = np.linalg.norm(design @ fit - rise) / np.sqrt(count - len(fit))
    clear = max(3 * scatter, 1e-9 * rise.max())
    curvature = np.zeros((p, p))
    curvature[i, j] = fit[1 + p :] / 2
    curvature = curvature + curvature.T
    # Where the fit is convex along the way to a lower sample, no barrier stands between.
    lower = steps[rise < 0]
    if (((lower @ curvature) * lower).sum(axis=1) > 3 * clear).any():
        return False
    if len(lower) == 0 and np.linalg.eigvalsh(curvature)[0] > clear:
        return bool(np.linalg.norm(np.linalg.solve(2 * curvature, fit[1 : 1 + p])) < 0.6) or None
    return None


class NeighbourGraph:
    """A connected, symmetric neighbour graph on the distinct samples, numbered by rising f.

    Of a large table with many inputs it holds the lowest samples, an even share of the others,
    and the rows in `keep`, so that its time is linear in the table's size.
    """

    def __init__(
        self, X: ArrayLike, f: ArrayLike, period: Floats | float, keep: Indices | None = None
    ) -> None:
        flat, spread = _standardized(X, period)
        varies = np.ptp(flat, axis=0) > 0
        self._flat, self._period = flat[:, varies], (period / spread)[varies]
        points, self.inputs = lifted(self._flat, self._period).round(9), int(varies.sum())
        f = np.asarray(f, dtype=float)
        rising = np.argsort(f, kind="stable")
        _, first, twin = np.unique(points[rising], axis=0, return_index=True, return_inverse=True)
        self.rows = rising[np.sort(first)]
        stand_in = np.empty(len(f), dtype=np.intp)  # the lowest row at the same point
        stand_in[rising] = rising[first][twin.ravel()]
        if points.shape[1] > TREE_INPUTS and len(self.rows) > _MOST_NODES:
            half = _MOST_NODES // 2
            held = np.isin(self.rows, [] if keep is None else stand_in[keep])
            held[:half] = held[np.linspace(half, len(held) - 1, half).astype(int)] = True
            self.rows = self.rows[held]
        self.points, self.height = points[self.rows], f[self.rows]
        node = np.full(len(f), -1)
        node[self.rows] = np.arange(len(self.rows))
        self.nodes = node[stand_in]  # the node that stands for each row of the table
        if (absent := self.nodes < 0).any():
            self.nodes[absent] = nearest(self.points, points[absent], 1)[1][:, 0]
        n, p = self.points.shape
        # Few neighbours resolve small basins, but there must be enough to surround a sample.
        k = min(NEIGHBOURS, max(2, round(n**0.4), min(4 * p, n // 5)), n - 1)
        self.nearest = nearest(self.points, self.points, k + 1)[1][:, 1:]
        edges = np.stack([np.repeat(np.arange(n), k), self.nearest.ravel()])
        edges = self._bridged(np.hstack([edges, *_grid_lines(self._flat[self.rows])]))
        self.low, self.high = edges.min(axis=0), edges.max(axis=0)

    def tree(self, minima: Indices) -> tuple[MergeTree, Mask]:
        """Return the merge tree of these rows, and the rows that drain to none of them."""
        leaves = self.nodes[minima]
        if len(set(leaves)) < len(leaves):
            raise ValueError("two of the minima are the same point")
        sink, points = self.drain(sinks=leaves), self.points[leaves]
        owner = np.full(len(sink), -1)
        owner[leaves] = np.arange(len(leaves))
        flooded = owner[sink] < 0
        # For each flooded region: its minima from left to right, and the passes between them.
        chains = {leaf: ([position], list[_Pass]()) for position, leaf in enumerate(leaves)}
        members = {node: [node] for node in np.unique(sink)}
        for a, b, top, foot in self.flood(sink):
            if a in chains and b in chains:
                chains[a] = _join(chains[a], chains.pop(b), (top, foot), points)
            elif a in chains or b in chains:
                wet, dry = (a, members[b]) if a in chains else (b, members[a])
                chains[a] = chains.pop(wet)
                near, shore = np.array(chains[a][0]), top if owner[sink[top]] >= 0 else foot
                # It joins the minimum across the pass, or else the nearest that the water links.
                closest = near[cdist(self.points[dry], points[near]).argmin(axis=1)]
                owner[dry] = closest if flooded[shore] else owner[sink[shore]]
            members[a] += members.pop(b)
        ((order, edges),) = chains.values()
        tops, feet = np.array(edges, dtype=np.intp).reshape(-1, 2).T
        linked = (self.nearest[tops] == feet[:, None]) | (self.nearest[feet] == tops[:, None])
        length = np.linalg.norm(self.points[tops] - self.points[feet], axis=1)
        sides = points[owner[sink[[tops, feet]]]]
        gap = np.linalg.norm(sides[0] - sides[1], axis=1)
        # A long edge may jump the ridge. It counts only if its top is well away from both minima.
        clear = np.linalg.norm(sides - self.points[tops], axis=2).min(axis=0) > 0.3 * gap
        short = length < np.where(clear, 0.75, 0.25) * gap
        sampled = linked.any(axis=1) & short & ~np.isin(tops, leaves)
        basin = owner[sink][self.nodes]
        tree = MergeTree(np.array(order), self.height[tops], self.rows[tops], basin, sampled)
        return tree, flooded[self.nodes]

    def second_opinions(self, nodes: list[int]) -> list[bool | None]:
        """Judge each node by a quadratic fit to the samples around it.

        True is a clear bowl, False a clear slope to a lower sample, and None neither.
        """
        n, p = len(self.points), len(self._period)
        count = max(13, 3 * (p + 1) * (p + 2) // 2 + 1)  # three for each coefficient
        if not nodes or p > TREE_INPUTS or count > n / 2:
            return [None] * len(nodes)
        X, f = self._flat[self.rows], self.height
        distances, around = nearest(self.points, self.points[nodes], count)
        return [
            _shape(wrapped(X[near] - X[node], self._period) / far, f[near] - f[node])
            for node, far, near in zip(nodes, distances[:, -1], around, strict=True)
        ]

    def _bridged(self, edges: Indices) -> Indices:
        """Link separate clusters of samples at their closest points."""
        n = len(self.points)
        while True:
            matrix = sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(n, n))
            count, cluster = connected_components(matrix, directed=False)
            if count == 1:
                return edges
            bridges = []
            for label in np.argsort(np.bincount(cluster), kind="stable")[:-1]:
                inside, outside = np.flatnonzero(cluster == label), np.flatnonzero(cluster != label)
                # Only the outsiders closest to the cluster's middle are candidates.
                away = cdist(self.points[inside].mean(axis=0, keepdims=True), self.points)[0]
                outside = outside[np.argsort(away[outside])[: 10 * len(inside)]]
                distance, other = nearest(self.points[outside], self.points[inside], 1)
                closest = distance.argmin()
                bridges.append((inside[closest], outside[other[closest, 0]]))
            edges = np.hstack([edges, np.transpose(bridges)])

    def drain(self, sinks: Indices | None = None) -> Indices:
        """Return the node where each node's steepest descent ends. It always ends at `sinks`."""
        length = np.sqrt(sum((axis[self.high] - axis[self.low]) ** 2 for axis in self.points.T))
        slope = (self.height[self.high] - self.height[self.low]) / length
        steepest = np.zeros(len(self.points))
        np.maximum.at(steepest, self.high, slope)
        chosen = slope >= steepest[self.high] * (1 - 1e-6)
        down = np.arange(len(self.points))
        np.minimum.at(down, self.high[chosen], self.low[chosen])
        if sinks is not None:
            down[sinks] = sinks
        while not np.array_equal(further := down[down], down):
            down = further
        return down

    def flood(self, sink: Indices) -> Iterator[tuple[int, int, int, int]]:
        """Yield (a, b, top, foot) as region b joins region a over an edge, lowest top first.

        A region is named by one of its sinks, and the union keeps the name a.
        """
        a, b = sink[self.low], sink[self.high]
        crossing = np.flatnonzero(a != b)
        crossing = crossing[np.argsort(self.high[crossing], kind="stable")]
        pair = np.minimum(a, b)[crossing] * len(sink) + np.maximum(a, b)[crossing]
        crossing = crossing[np.sort(np.unique(pair, return_index=True)[1])]
        regions = DisjointSet(np.unique(sink).tolist())
        for i, j, top, foot in np.column_stack([a, b, self.high, self.low])[crossing].tolist():
            i, j = regions[i], regions[j]
            if regions.merge(i, j):
                yield (i, j, top, foot) if regions[i] == i else (j, i, top, foot)
