"""Find the distinct minima of an objective on the unit cube, within a budget."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.stats import qmc

from wellposed._types import Floats
from wellposed.landscapes.descent import SAME, End, descend, step_over_ripples
from wellposed.landscapes.probe import TASKS, OutOfBudgetError, Probe
from wellposed.landscapes.space import lifted, nearest
from wellposed.landscapes.symmetry import Copies

PATIENCE = 48  # descents in a row that find nothing new, after which the search stops
_AMONG_COPIES = 4  # times as many under a symmetry, where the survey does not tell of rare minima
_DEPTH = 1e-3  # the default min_depth, as a share of the range of the survey's lowest tenth
_NOISE_DEPTH = 8  # and its least value, in standard deviations of a noisy objective


@dataclass(eq=False)
class _Basin:
    """A minimum, and the other ends of descents that no barrier separates from it."""

    bottom: End
    ends: list[End] = field(default_factory=list)


class MinimaSearch:
    """Survey the cube, descend from its promising points, and tell the ends apart.

    Attributes:
        min_depth: A barrier lower than this does not separate two minima.
        rippled: Whether the caller raised it, so that one basin may hold many small dips.
        exhausted: Whether the search went on well past its last new minimum.
    """

    def __init__(self, probe: Probe, rng: np.random.Generator, min_depth: float | None) -> None:
        self.probe, self.basins, self.exhausted = probe, list[_Basin](), False
        self.box, p = probe.box, len(probe.box.width)
        self.descent_cost = 20 * probe.gradient_cost
        # The design overhangs the cube, so that a share of it lands on the faces and corners.
        design = qmc.Sobol(p, seed=rng).random_base2(int(np.log2(min(probe.left / 5, 2**15))))
        U = (design + (2 * design - 1) * 0.05 / p * (1 - self.box.period)).clip(0, 1)
        U = U[np.sort(np.unique(U, axis=0, return_index=True)[1])]
        f = probe.in_parallel(U)
        self.U, self.f = U[np.isfinite(f)], f[np.isfinite(f)]
        if len(self.f) == 0:
            raise ValueError(f"the objective failed at all {len(U)} points: {probe.first_failure}")
        if np.ptp(self.f) == 0:
            raise ValueError(
                f"the objective is {self.f[0]:g} at all {len(self.f)} points where it was defined, "
                "so it has no minima to find; try a smaller box"
            )
        above = self.f[self.f > self.f.min()] - self.f.min()
        low_range, noise = np.quantile(above, 0.1), self._noise()
        least = max(_DEPTH * low_range, _NOISE_DEPTH * noise)
        self.min_depth = float(least if min_depth is None else min_depth)
        self.rippled = self.min_depth > least
        # Differences must span enough ground for the slope to show through the noise.
        probe.step = float(np.clip(0.3 * np.sqrt(noise / low_range), probe.step, 0.05))

    def _noise(self) -> float:
        """Return the objective's standard deviation at one point, from asking twice at a few."""
        low = np.argsort(self.f)[: max(8, len(self.f) // 10)]
        rows = low[:: max(1, len(low) // 16)]
        change = self.probe.in_parallel(self.U[rows]) - self.f[rows]
        return float(np.linalg.norm(change[np.isfinite(change)]) / np.sqrt(2 * len(rows)))

    def __iter__(self) -> Iterator[End]:
        return (basin.bottom for basin in self.basins)

    def run(self, starts: Floats, wanted: int | None, copies: Copies | None) -> list[End]:
        """Return the minima, lowest first. Only the `wanted` lowest prolong the search."""
        lowest = self._promising()
        promising = [*starts, *self.U[lowest]]
        queue = deque([*promising, *np.delete(self.U, lowest, axis=0)])
        descents = last_new = 0
        self.copies, patience = copies, PATIENCE * (_AMONG_COPIES if copies else 1)
        while queue and self.probe.left >= self.descent_cost:
            if descents >= len(promising) and descents - last_new >= max(patience, last_new):
                break
            count = int(np.clip(self.probe.left // (4 * self.descent_cost), 1, TASKS))
            batch = [queue.popleft() for _ in range(min(count, len(queue)))]
            known = tuple(self)
            limit = 0.9 * self.probe.left // len(batch)
            task = partial(descend, known=known, tolerance=1e-4 * self.min_depth)
            for end in self.probe.map(task, batch, limit):
                if not end.finished:
                    queue.extendleft([end.u] if np.isfinite(end.f) else [])
                    continue
                descents += 1
                with suppress(OutOfBudgetError):
                    rank = sum(other.f <= end.f for other in self)
                    if self._is_new(end) and rank < (wanted or np.inf):
                        last_new = descents
        self.exhausted = descents >= len(promising) / 2 and descents >= 1.5 * last_new + 2
        return sorted(self, key=lambda end: end.f)

    def _promising(self) -> np.ndarray:
        """Return the survey points that are lower than their nearest neighbours, lowest first."""
        rank = np.argsort(np.argsort(self.f, kind="stable"))
        k = min(2 * self.U.shape[1] + 2, len(rank) - 1)
        order = np.argsort(rank)[: 2**12]
        points = lifted(self.U, self.box.period)
        around = nearest(points, points[order], k + 1)[1]
        return order[rank[around].min(axis=1) == rank[order]]

    def _is_copy(self, end: End) -> bool:
        return any(self.copies and self.copies.same(end, b, self.min_depth) for b in self)

    def _is_new(self, end: End) -> bool:
        """File the end of a descent under its basin, and say whether that basin is a new one."""
        if self._is_copy(end):
            return False
        closest = {
            b: min([b.bottom, *b.ends], key=lambda each: self.box.apart(each.u, end.u))
            for b in self.basins
        }
        away = {basin: self.box.apart(each.u, end.u) for basin, each in closest.items()}
        basins = sorted(self.basins, key=away.__getitem__)
        level = [b for b in basins if abs(b.bottom.f - end.f) <= self.min_depth]
        joined = [b for b in basins if away[b] < SAME] or [
            b for b in level[:3] if self._share_floor(end, closest[b])
        ]
        if joined:
            home = joined[0]
            for other in joined[1:]:
                self.basins.remove(other)
                home.ends += [other.bottom, *other.ends]
            ends = [home.bottom, *home.ends, *([end] if away[home] > 0 else [])]
            home.bottom, *home.ends = sorted(ends, key=lambda each: each.f)
            return False
        below = self.U[self.f < end.f - self.min_depth]
        exits = [b.bottom.u for b in basins if b.bottom.f < end.f][:3]
        exits += list(below[np.argsort(self.box.apart(below, end.u))[:4]])
        if any(self._spills(end, target) for target in exits):
            return False
        higher = [b for b in basins if b.bottom.f > end.f][:3]
        drained = [b for b in higher if self._spills(b.bottom, end.u)]
        if self.rippled:
            lower = step_over_ripples(self.probe, end, 1e-4 * self.min_depth)
            end = lower if self._spills(end, lower.u) else end
        polished = descend(self.probe, end.u, tuple(self))
        if any(polished is other for other in self) or self._is_copy(polished):
            return False
        bottom = End(polished.u, min(polished.f, end.f), True)
        self.basins = [b for b in self.basins if b not in drained] + [_Basin(bottom)]
        return not drained

    def _spills(self, end: End, target: Floats) -> bool:
        """Say whether the straight way to `target` gets there, or lower, without a barrier."""
        length, gone = self.box.apart(end.u, target), SAME
        while gone < length:
            f = self.probe.at(end.u + gone / length * self.box.step(end.u, target))
            if abs(f - end.f) > self.min_depth:
                return f < end.f
            gone += min(gone / 2, 0.02)
        return True

    def _share_floor(self, a: End, b: End, halvings: int = 5) -> bool:
        """Say whether a flat valley, which may be curved, joins two ends of the same height."""
        if self._spills(a, b.u):
            return True
        if halvings == 0:
            return False
        halfway = a.u + self.box.step(a.u, b.u) / 2
        middle = descend(self.probe, halfway, (a, b), 1e-4 * self.min_depth)
        if not middle.finished and np.isfinite(middle.f):
            raise OutOfBudgetError
        return bool(
            abs(middle.f - a.f) <= self.min_depth
            and max(self.box.apart(a.u, middle.u), self.box.apart(middle.u, b.u))
            < 0.9 * self.box.apart(a.u, b.u)
            and self._share_floor(a, middle, halvings - 1)
            and self._share_floor(middle, b, halvings - 1)
        )
