"""Copies of a minimum under a rotation, reflection or relabelling, and maps that undo them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh, polar
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

from wellposed._types import Floats, Indices
from wellposed.analysis.multistart import same_spectrum
from wellposed.landscapes.descent import SAME, End
from wellposed.landscapes.space import unit
from wellposed.landscapes.terrain import Terrain

_MOST_MAPS = 1000  # of a larger group, these are applied again and again
_TRIALS = 12  # points at which f must be unchanged by a map
_UNCHANGED = 2e-3  # as a share of how f differs among them; a map found from Hessians is no better
_RIGID = 1e-4  # the same for a map that is known exactly, but for single precision
_FRAMES = 16  # ways to turn a cluster that are tried, each with its mirror image
_ASIDE = 1e-3
_BLOCK = 200


@dataclass(frozen=True)
class Symmetry:
    """Maps of the box that leave f as it is.

    Attributes:
        sites: One copy of each minimum, (k, p).
        maps: Matrices (m, p + 1, p + 1) that act on (x, 1). The first is the identity.
        kinds: If x lists particles that may be moved and turned together, a number for each.
            Those with the same number may be swapped.
    """

    sites: Floats
    maps: Floats
    kinds: Indices | None = None

    def fold(self, X: Floats) -> Floats:
        """Return the copy of each point that is closest to one of the sites."""
        copies = np.array([self.towards(X, site) for site in self.sites])
        away = np.linalg.norm(copies - self.sites[:, None], axis=2)
        return copies[away.argmin(axis=0), np.arange(len(X))]

    def towards(self, X: Floats, site: Floats) -> Floats:
        """Return the copy of each point that is closest to this one."""
        if len(X) > _BLOCK:
            return np.vstack(
                [self.towards(X[i : i + _BLOCK], site) for i in range(0, len(X), _BLOCK)]
            )
        if self.kinds is not None:
            moved = _superposed(X, site, self.kinds)
            gain = np.linalg.norm(X - site, axis=1) - np.linalg.norm(moved - site, axis=1)
            return np.where(gain[:, None] > 1e-9 * np.ptp(site), moved, X)
        turns, shifts = self.maps[:, :-1, :-1], self.maps[:, :-1, -1]
        origins = np.einsum("mji,mj->mi", turns, site - shifts)
        # A site on a mirror is equally close to two copies. A point just beside it is not.
        aside = _ASIDE * np.ptp(origins, axis=0).max() * np.sqrt(np.arange(2, 2 + len(site)))
        origins += aside @ turns
        for _ in range(len(site) if len(turns) >= _MOST_MAPS else 1):
            best = cdist(X, origins).argmin(axis=1)
            X = np.einsum("nij,nj->ni", turns[best], X) + shifts[best]
        return X

    def still(self, x: Floats) -> Floats | None:
        """Return the ways, one a row, in which a cluster at x moves or turns as a whole."""
        if self.kinds is None:
            return None
        A = x.reshape(len(self.kinds), -1)
        axes, pairs = np.eye(A.shape[1]), zip(*np.triu_indices(A.shape[1], 1), strict=True)
        turns = [np.outer(A[:, i], axes[j]) - np.outer(A[:, j], axes[i]) for i, j in pairs]
        return unit(np.vstack([np.tile(axes, len(A)), np.reshape(turns, (-1, len(x)))]))


def _superposed(X: Floats, site: Floats, kinds: Indices) -> Floats:
    """Turn and relabel clusters to lie on another: two particles fix a frame, Kabsch refines it."""
    n, d, each = len(kinds), len(site) // len(kinds), np.arange(len(X))[:, None]
    both = np.pad(np.vstack([site, X]).reshape(-1, n, d), [(0, 0), (0, 0), (0, 3 - d)])
    middle = both.mean(axis=1, keepdims=True)
    S, A = both[0] - middle[0], (both - middle)[1:]
    a = np.linalg.norm(S, axis=1).argmax()
    b = np.linalg.norm(np.cross(S[a], S), axis=1).argmax()
    i, j = np.nonzero((kinds == kinds[a])[:, None] & (kinds == kinds[b]))

    def sides(P: Floats, Q: Floats) -> Floats:
        return np.linalg.norm(np.stack([P, Q, P - Q], axis=-2), axis=-1)

    def frame(P: Floats, Q: Floats) -> Floats:
        first, third = unit(P), unit(np.cross(P, Q))
        return np.stack([first, np.cross(third, first), third], axis=-1)

    likely = np.argsort(((sides(A[:, i], A[:, j]) - sides(S[a], S[b])) ** 2).sum(2))[:, :_FRAMES]
    turned = A[:, None] @ frame(A[each, i[likely]], A[each, j[likely]])
    turned, goal = np.hstack([turned, turned * [1, 1, -1]]), S @ frame(S[a], S[b])
    cost = cdist(goal, turned.reshape(-1, 3), "sqeuclidean").reshape(n, len(X), -1, n)
    cost += 1e6 * cost.max() * (kinds[:, None] != kinds)[:, None, None]
    best = (cost.min(axis=3).sum(axis=0) + cost.min(axis=0).sum(axis=2)).argmin(axis=1)
    order = [linear_sum_assignment(cost[:, row, at])[1] for row, at in enumerate(best)]
    A = A[each, np.array(order)][:, :, :d]
    left, _, right = np.linalg.svd(A.swapaxes(1, 2) @ S[:, :d])
    return (A @ left @ right + middle[0, :, :d]).reshape(X.shape)


class Copies:
    """Tells whether two minima are copies, and learns the maps between them on the way.

    A map counts only once f has been seen to be unchanged by it. Minima that no such map relates
    are still copies if they share their height and their Hessian's eigenvalues.
    """

    def __init__(self, terrain: Terrain, known: Symmetry | None = None) -> None:
        self.terrain, self.box = terrain, terrain.probe.box
        p, self._modes = len(self.box.lower), dict[bytes, tuple[Floats, Floats]]()
        self._steps = np.random.default_rng(0).uniform(-1, 1, (_TRIALS, len(self.box.width)))
        self._generators: list[Floats] = []
        self.found = known or Symmetry(np.empty((0, p)), np.eye(p + 1)[None], self._particles())

    def same(self, a: End, b: End, tolerance: float) -> bool:
        """Say whether a is a copy of b, where heights within the tolerance may be equal."""
        if abs(a.f - b.f) > tolerance:
            return False
        x, y = self.box.from_unit(np.array([a.u, b.u]))
        close = 5 * SAME * self.box.width.max()
        if (kinds := self.found.kinds) is not None:
            bonds = [np.sort(pdist(each.reshape(len(kinds), -1))) for each in (x, y)]
            return bool(np.abs(bonds[0] - bonds[1]).max() < close)
        if self._onto(self.found.towards(x[None], y), b):
            return True
        for guess in self._relabellings(x, y):
            if self._onto(_apply(guess, x[None]), b) and self._learn(guess, a.u):
                return True
        if abs(a.f - b.f) > tolerance / 100 or not same_spectrum(self._at(a)[0], self._at(b)[0]):
            return False
        self._learn(self._turn(a, b), a.u)
        return True

    def symmetry(self, ends: list[End]) -> tuple[list[End], Symmetry]:
        """Return the copies of these minima that are closest to the first, and the symmetry."""
        X = self.box.from_unit(np.array([end.u for end in ends]))
        near = self.found.towards(X, X[0])
        U = self.box.to_unit(near)
        # A map is only as exact as it was found, and may lead out of the box.
        f = self.terrain.probe(U) if self.terrain.probe.left >= len(U) else np.full(len(U), np.inf)
        level = np.isclose(f, [end.f for end in ends], rtol=1e-10, atol=0)
        ends = [
            End(u, end.f, True) if ok else end for u, end, ok in zip(U, ends, level, strict=True)
        ]
        return ends, replace(self.found, sites=self.box.from_unit(np.array([e.u for e in ends])))

    def _onto(self, X: Floats, end: End) -> bool:
        return bool(self.box.apart(self.box.to_unit(X)[0], end.u) < 5 * SAME)

    def _unchanged(self, X: Floats, images: Floats, share: float) -> bool:
        """Say whether f is the same at some points and at those of their images in the box."""
        box = self.box
        outside = np.abs(images - images.clip(box.lower, box.upper))[:, box.free] > 1e-9 * box.width
        usable = ~(outside & (box.period == 0)).any(axis=1)
        if usable.sum() < 3:
            return False
        f = self.terrain.probe(box.to_unit(X[usable]))
        there = self.terrain.probe(self.terrain.project(box.to_unit(images[usable])))
        f, there = f[np.isfinite(f)], there[np.isfinite(f)]
        if len(f) < 3:
            return False
        allowed = share * np.maximum(np.abs(f - np.median(f)), np.median(np.abs(f - np.median(f))))
        return bool(np.ptp(f) > 0 and np.all(np.abs(there - f) <= allowed))

    def _particles(self) -> Indices | None:
        """Return the kinds of particles, if x lists points of space or the plane as a cluster."""
        box, p = self.box, len(self.box.lower)
        for d in [d for d in (3, 2) if p % d == 0 and p >= 3 * d and box.free.all()]:
            middle = (box.lower + box.upper).reshape(-1, d).mean(axis=0) / 2
            A = 0.25 * box.width.min() * self._steps.reshape(_TRIALS, -1, d)
            turn = polar(np.random.default_rng(0).standard_normal((d, d)))[0]
            turn[0] *= -np.linalg.det(turn)  # with a reflection

            def same(B: Floats, A: Floats = A, middle: Floats = middle) -> bool:
                X, images = ((middle + C).reshape(-1, p) for C in (A, B))
                return self._unchanged(X, images, _RIGID)

            if same(A @ turn + 0.1 * A[:, :1]):
                kinds = np.arange(p // d)
                for i, j in zip(*np.triu_indices(p // d, 1), strict=True):
                    if kinds[i] == i and kinds[j] == j:
                        order = np.arange(p // d)
                        order[[i, j]] = j, i
                        kinds[j] = i if same(A[:, order]) else j
                return kinds
        return None

    def _relabellings(self, x: Floats, y: Floats) -> Iterator[Floats]:
        """Yield swaps of inputs, plain or with reflections, that may take x to y."""
        middle = (self.box.lower + self.box.upper) / 2
        for origin, key in [(0 * x, np.positive), (0 * x, np.abs), (middle, np.abs)]:
            u, v, turn = x - origin, y - origin, np.zeros((len(x), len(x)))
            # Of inputs that are equal, each keeps its place if it can.
            stay = 1e-6 * self.box.width.max() ** 2 * np.eye(len(x))
            j = linear_sum_assignment((key(v)[:, None] - key(u)) ** 2 - stay)[1]
            turn[np.arange(len(x)), j] = np.where((key is np.abs) & (v * u[j] < 0), -1, 1)
            yield _affine(turn, origin, origin)

    def _at(self, end: End) -> tuple[Floats, Floats]:
        """Return the Hessian's eigenvalues at a minimum, in the user's units, and its axes."""
        if (key := end.u.tobytes()) not in self._modes:
            _, g, ways = self.terrain.tangents(end.u)
            axes = np.zeros((len(self.box.lower), ways.shape[1]))
            axes[self.box.free] = self.box.width[:, None] * ways
            self._modes[key] = np.empty(0), axes
            if ways.size:
                H = np.mean([self.terrain.curvature(end.u, g, side * ways) for side in (1, -1)], 0)
                values, vectors = eigh(H, axes.T @ axes)
                self._modes[key] = values, axes @ vectors
        return self._modes[key]

    def _turn(self, a: End, b: End) -> Floats:
        """Return the map that takes a's axes to b's, each with the sign at which f agrees best."""
        V, W = self._at(a)[1], self._at(b)[1].copy()
        x, y = here, there = self.box.from_unit(np.array([a.u, b.u]))
        reach = 0.1 * self.box.width.min() / len(x) ** 0.5
        for v, w in zip(V.T, W.T, strict=True):
            here = here + reach * v
            f = self.terrain.probe(
                self.box.to_unit(np.array([here, there + reach * w, there - reach * w]))
            )
            w *= 1 if np.isinf(f[0]) or abs(f[1] - f[0]) <= abs(f[2] - f[0]) else -1
            there = there + reach * w
        return _affine(polar(W @ V.T + 1e-6 * np.eye(len(x)))[0], x, y)

    def _learn(self, guess: Floats, near: Floats) -> bool:
        """Add a map and its products with the others, if it leaves f unchanged around a point."""
        X = self.box.from_unit(self.terrain.project(near + 0.15 * self._steps))
        if not self._unchanged(X, _apply(guess, X), _UNCHANGED):
            return False
        self._generators += [guess, np.linalg.inv(guess).astype(float)]
        maps, mark = [self.found.maps[0]], np.append(X[0], 1)
        most, seen = min(_MOST_MAPS, 10**7 // guess.size), mark[None]
        for each in maps:
            for product in self._generators @ each if len(maps) < most else ():
                if cdist(seen, [product @ mark]).min() > SAME * self.box.width.min():
                    maps.append(product)
                    seen = np.vstack([seen, product @ mark])
        self.found = replace(self.found, maps=np.array(maps))
        return True


def _affine(turn: Floats, start: Floats, end: Floats) -> Floats:
    return np.block([[turn, (end - turn @ start)[:, None]], [0 * start, 1]])


def _apply(matrix: Floats, X: Floats) -> Floats:
    return X @ matrix[:-1, :-1].T + matrix[:-1, -1]
