"""A network of minima and the saddles between them, found by eigenvector following."""

from collections.abc import Callable

import numpy as np

from wellposed._types import Floats
from wellposed.landscapes.descent import SAME, End
from wellposed.landscapes.graph import through_others
from wellposed.landscapes.symmetry import Copies
from wellposed.landscapes.terrain import Terrain

_STRIDE = 0.03  # the longest step in the cube; a longer one may jump a small basin
_SETTLED = 3e-5  # a Newton step this short changes f by a billionth of its curvature
_STEPS = 60
_FAILURES = 8  # in a row, after which f seems to have no smooth saddles
_MOST_INPUTS = (50, 200)  # for dense Hessians, without a gradient and with one
_REFRESH = 8  # steps between two Hessians, which Bofill's update bridges
_FLAT = 1e-4  # a curvature below this share of the largest has no sign to be trusted


class Network:
    """Minima, of which the first are given, and the lowest saddle seen between each two.

    A saddle counts only for the two minima that descents from it reach.
    """

    def __init__(self, terrain: Terrain, minima: list[End], copies: Copies | None) -> None:
        self.terrain, self.minima, self.copies = terrain, list(minima), copies
        self.box, self.given = terrain.probe.box, len(minima)
        self.saddles: list[End] = []
        self.failures = 0  # climbs in a row that reached no saddle
        self.edges: list[tuple[int, int, float]] = []

    def heights(self) -> Floats:
        """Return the heights at which the given minima join over saddles, or else infinity."""
        heights = np.full((len(self.minima),) * 2, np.inf)
        for a, b, top in self.edges:
            heights[a, b] = heights[b, a] = min(top, heights[a, b])
        return through_others(heights)[: self.given, : self.given]

    @property
    def futile(self) -> bool:
        """Whether climbs are no use: so many have failed, or a Hessian costs so much."""
        inputs, cost = len(self.box.width), self.terrain.probe.gradient_cost
        dear = inputs > _MOST_INPUTS[cost == 2]
        return dear or self.failures >= _FAILURES + 2 * len(self.saddles)

    def modes(self, u: Floats) -> Floats:
        """Return the Hessian's eigenvectors at a point, one a row, the softest first."""
        _, g, ways = self._tangents(u)
        if not ways.size:
            return ways.T
        return (ways @ np.linalg.eigh(self.terrain.curvature(u, g, ways))[1]).T

    def climb(self, u: Floats, way: Floats) -> None:
        """Go uphill along a way and downhill across it, and add the saddle at which that ends."""
        top, way = self._follow(u, way, lambda at: self._near(self.saddles, at))
        if top.finished and self._near(self.saddles, top.u) is None:
            self.saddles.append(top)
            a, b = (self._descend(top, side * 2 * SAME * way) for side in (1, -1))
            if a is not None and b is not None:
                self.edges.append((a, b, top.f))
        self.failures = 0 if top.finished else self.failures + 1

    def _near(self, ends: list[End], u: Floats) -> End | None:
        apart = self.box.apart(np.reshape([end.u for end in ends], (-1, len(u))), u)
        return ends[int(apart.argmin())] if apart.min(initial=1) < SAME else None

    def _descend(self, top: End, step: Floats) -> int | None:
        """Return the number of the minimum that lies below a saddle on one side."""
        end = self._follow(top.u + step, None, lambda at: self._near(self.minima, at))[0]
        if not end.finished or end.f > top.f:
            return None
        for a, known in enumerate(self.minima):
            if self.box.apart(known.u, end.u) < SAME or (
                self.copies and self.copies.same(end, known, 0.01 * (top.f - end.f))
            ):
                return a
        self.minima.append(end)
        return len(self.minima) - 1

    def _tangents(self, u: Floats) -> tuple[float, Floats, Floats]:
        still = self.copies.found.still(self.box.from_unit(u[None])[0]) if self.copies else None
        return self.terrain.tangents(u, None if still is None else still / self.box.width)

    def _follow(
        self, u: Floats, way: Floats | None, known: Callable[[Floats], End | None]
    ) -> tuple[End, Floats]:
        """Take Newton steps to a saddle, uphill along the mode most like `way`, or to a minimum."""
        terrain, up, stride = self.terrain, way is not None, _STRIDE
        u = terrain.landed(u)
        (f, g, ways), age, step = self._tangents(u), _REFRESH, 0 * u
        way = step if way is None else way
        for _ in range(_STEPS * (1 if up else 3)):
            if (there := known(u)) is not None:
                return there, way
            if not (np.isfinite(f) and ways.size):
                return End(u, f, np.isfinite(f) and not up), way
            if age >= _REFRESH:
                H, age = ways @ terrain.curvature(u, g, ways) @ ways.T, 0
            bends, axes = np.linalg.eigh(ways.T @ H @ ways)
            axes, flat = ways @ axes, _FLAT * np.abs(bends).max() + 1e-300
            slopes = g @ axes
            moves = -slopes / np.maximum(np.abs(bends), np.maximum(flat, np.abs(slopes) / stride))
            if up:
                mode = 0 if bends[0] < -flat else np.abs(way @ axes).argmax()
                way, moves[mode] = axes[:, mode], -moves[mode]
            if np.linalg.norm(moves) < _SETTLED and stride > 2 * _SETTLED:
                if age == 0 or not up:
                    return End(u, f, not up or np.sum(bends < -flat) == 1), way
                age = _REFRESH  # a saddle's index is read off a fresh Hessian
                continue
            last, step = step, axes @ moves / max(1, np.linalg.norm(moves) / stride)
            ahead = terrain.moved(u, step[None], ways)[0]
            height, slope, open_ = self._tangents(ahead)
            H = _updated(H, ahead - u, slope - g) if np.isfinite(height) else H
            worse = not np.isfinite(height) or (not up and height > f)
            back = up and step @ last < -0.5 * np.linalg.norm(step) * np.linalg.norm(last)
            stride = np.linalg.norm(step) / 2 if worse else stride / 2 if back else 1.5 * stride
            stride, age = min(stride, _STRIDE), age + 1 if open_.shape == ways.shape else _REFRESH
            if stride < _SETTLED / 10 or np.array_equal(ahead, u):
                break
            if not worse:
                u, f, g, ways = ahead, height, slope, open_
        return End(u, f, False), way


def _updated(H: Floats, step: Floats, change: Floats) -> Floats:
    """Return Bofill's update of a Hessian, which unlike BFGS can stay indefinite."""
    miss, square = change - H @ step, step @ step
    if not (size := square * (miss @ miss)) > 0:
        return H
    along, mixed = miss @ step, np.outer(miss, step)
    powell = (mixed + mixed.T - along * np.outer(step, step) / square) / square
    return H + along * np.outer(miss, miss) / size + (1 - along**2 / size) * powell
