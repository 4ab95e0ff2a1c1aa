"""Ways between minima that lead from sample to sample, along the neighbour graph."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from wellposed._types import Floats, Indices, Mask
from wellposed.landscapes.graph import NeighbourGraph
from wellposed.landscapes.terrain import Terrain

SLACK = 0.01  # by this share of its rise, a path's top may miss the saddle that it crosses
_LOOKS = (8, 48)  # points along an edge: first to rule it out cheaply, then to trust it
_MOST = 5000  # samples, which keeps each search of the graph quick


class Routes:
    """The graph of samples in the unit cube. An edge may jump a ridge, so it is walked on f."""

    def __init__(self, terrain: Terrain, U: Floats, f: Floats, minima: Indices) -> None:
        U, f = U[:_MOST], f[:_MOST]  # the minima come first
        graph = NeighbourGraph(U, f, terrain.probe.box.period, keep=minima)
        self.terrain, self.U, self.homes = terrain, U[graph.rows], graph.nodes[minima]
        self.floors = np.maximum.outer(f[minima], f[minima])
        self.edges = np.unique([graph.low, graph.high], axis=1)
        self.steps = terrain.probe.box.step(*self.U[self.edges])
        self.tops, self.looks = graph.height[self.edges[1]], np.zeros(len(self.steps), dtype=int)

    def undercut(self, heights: Floats) -> Mask:
        """Return which passes, (k, k), lie above a route that no walk has ruled out."""
        found = np.zeros(heights.shape, dtype=bool)
        for level in np.unique(heights[heights > self.floors]):
            found |= (heights == level) & (self._search(heights, level)[0] < np.inf)
        return found

    def below(self, heights: Floats) -> tuple[int, int, Floats, float] | None:
        """Return two minima, a walked path between them below their pass, and its top; or None."""
        for level in np.unique(heights[heights > self.floors]):
            while (found := self._search(heights, level))[0].min() < np.inf:
                a, b = divmod(int(found[0].argmin()), len(heights))
                nodes = [self.homes[b]]
                while nodes[-1] != self.homes[a]:
                    nodes.append(found[1][a, nodes[-1]])
                keys = [len(self.U), 1] @ self.edges
                on = np.searchsorted(keys, [len(self.U), 1] @ np.sort([nodes[:-1], nodes[1:]], 0))
                if (look := self.looks[on].min()) == len(_LOOKS):
                    steps = self.terrain.probe.box.step(self.U[nodes[:-1]], self.U[nodes[1:]])
                    path = np.vstack([self.U[nodes[0]], steps]).cumsum(axis=0)
                    return b, a, path, self.tops[on].max()
                on = on[self.looks[on] == look]
                along = np.linspace(0, 1, _LOOKS[look])[:, None]
                lines = self.U[self.edges[0, on], None] + along * self.steps[on, None]
                self.tops[on] = np.maximum(self.tops[on], self.terrain.walk(lines)[1].max(axis=1))
                self.looks[on] += 1
        return None

    def _search(self, heights: Floats, level: float) -> tuple[Floats, Indices]:
        """Return the routes' costs below a level, for the minima that join there, and the trees."""
        asked = (heights == level) & (heights > self.floors)
        floor = self.floors[asked].min()
        low = self.tops + SLACK * (self.tops - floor).clip(0) < level
        rise = (self.tops[low] - floor).clip(0)
        # A steep price on height makes the cheapest route about the lowest, and yet direct.
        price = 1e-4 + (rise / (rise.max(initial=0) or 1)) ** 4
        cost = price * np.linalg.norm(self.steps[low], axis=1)
        graph = sparse.csr_array((cost, tuple(self.edges[:, low])), shape=(len(self.U),) * 2)
        far, trees = dijkstra(graph, directed=False, indices=self.homes, return_predecessors=True)
        return np.where(asked, far[:, self.homes], np.inf), trees
