"""From the picture back to the inputs: pre-images, and the line search between two minima."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from wellposed._types import Floats, Mask
from wellposed.landscapes.space import radii, unit, wrapped
from wellposed.models.lme.report import Drawing, LMEWarning
from wellposed.models.lme.surface import turning_points

REACHED = 1e-6
_STEP = 1e-6  # of central differences, as a share of the box's side
_RESTARTS = 4
_RAYS = 12
_LEVEL = 1e-3  # f equals g at a pre-image within this share of the typical rise of f

Objective = Callable[[Floats], float]


@dataclass(frozen=True)
class PreImage:
    """Points of the box that map to given places in the picture.

    Attributes:
        X: The points, (n, p).
        residual: How far each maps from its z, (n,).
    """

    X: Floats
    residual: Floats

    @property
    def reached(self) -> Mask:
        """Whether each residual is at most 1e-6."""
        return self.residual <= REACHED


@dataclass(frozen=True)
class LineSearch:
    """A walk between two minima, in s segments that run from one turning point of g to the next.

    Attributes:
        knots: The turning points, the two ends included, (s + 1, q).
        kinds: For each knot, "minimum", "maximum" or "extra minimum". In two dimensions these
            describe g along the line.
        z: The points of each segment, (s, points, q).
        X: Their pre-images, (s, points, p).
        residual: How far each pre-image maps from its z, (s, points).
        g: The picture's height at each point, (s, points).
        f: The objective at each pre-image, (s, points), or None if none was given.
    """

    knots: Floats
    kinds: tuple[str, ...]
    z: Floats
    X: Floats
    residual: Floats
    g: Floats
    f: Floats | None


class PreImages:
    """Searches the box for points that map to given places. A point u is x in the unit cube.

    A basin map jumps between wells, so the search needs only its values. Along a ray from a
    minimum it is continuous, which lets bisection find a first answer for SLSQP to improve.
    """

    def __init__(self, found: Drawing) -> None:
        samples, embedding, Z, self.aimed = found.samples, found.embed, found.Z, found.map.aimed
        self.samples, self.embedding, self.g, self.Z = samples, embedding, found.g, Z
        self.region = None if isinstance(samples.region, str) else samples.region
        if self.region is not samples.region:
            message = "a saved picture lacks its model's constraints, so pre-images may break them"
            warnings.warn(message, LMEWarning, stacklevel=4)
        # An unbounded side gets a bound far beyond the samples, where the kernels have died out.
        far = 10 * np.ptp(samples.X, axis=0)
        self.lower = np.maximum(samples.lower, np.minimum(samples.upper, samples.X.min(0)) - far)
        self.upper = np.minimum(samples.upper, np.maximum(samples.lower, samples.X.max(0)) + far)
        self.sides = np.where(self.upper > self.lower, self.upper - self.lower, 1.0)
        # Known points for starts. The random ones overhang the box, so as to land on its faces too.
        spread = np.random.default_rng(0).uniform(-0.2, 1.2, (2000, len(self.lower)))
        some = np.append(samples.minima, np.arange(0, len(Z), 1 + len(Z) // 5000))
        pool = self._inside(samples.X[np.concatenate([some, Z.argmin(axis=0), Z.argmax(axis=0)])])
        random = np.clip(self.lower + spread * self.sides, self.lower, self.upper)
        self.pool = np.vstack([pool, random[self._feasible(random)]])
        self.pool_z = embedding(self.pool)

    def along(self, path: Floats, start: Floats | None) -> PreImage:
        """Return the pre-images of a path, each warm-started from the last where that helps."""
        X, last = [], self.samples.X[0] if start is None else start
        f, spread = self.samples.f, self.samples.f.std()
        for i, (z, height) in enumerate(zip(path, self.g(path), strict=True)):
            mismatch = ((self.Z - z) ** 2).sum(axis=1) + ((f - height) / spread) ** 2
            warm = start is not None or (i and np.sum((path[i - 1] - z) ** 2) < mismatch.min())
            last = self.one(z, last if warm else self.samples.X[mismatch.argmin()])
            X.append(last)
        return PreImage(np.array(X), self._miss(np.array(X), path))

    def one(self, z: Floats, reference: Floats) -> Floats:
        """Return the point that maps to z and is closest to the reference, or the best miss."""
        reference = self._inside(reference)

        def rank(x: Floats) -> tuple[bool, float, float]:
            miss = self._miss(x[None], z)[0]
            away = radii(x, reference, self.sides, self.samples.period)
            return not self._feasible(x[None])[0], miss * (miss > REACHED / 10), float(away)

        if rank(reference)[:2] == (False, 0):
            return reference
        known = self.pool[np.argsort(np.linalg.norm(self.pool_z - z, axis=1))[:_RESTARTS]]
        best = min([*self._on_rays(z, reference, known), known[0]], key=rank)
        for start in [best, reference, *known]:
            best = min(best, self._closest(z, reference, start), key=rank)
            if rank(best)[1] == 0:
                break
        return best

    def at_height(self, z: Floats, reference: Floats, objective: Objective) -> Floats:
        """Return a point that maps to z and at which f is g(z), or as near to that as is found."""
        height, best = self.g(z[None])[0], self.one(z, reference)

        def gap(x: Floats) -> float:
            return np.nan_to_num((objective(x) - height) / self.samples.typical_rise, nan=1e3)

        def rank(x: Floats) -> tuple[bool, float, float]:
            miss = self._miss(x[None], z)[0]
            return not self._feasible(x[None])[0], miss * (miss > REACHED), abs(gap(x))

        others = sorted(self._on_rays(z, self._inside(reference), best[None]), key=rank)
        for start in [best, *others[:_RESTARTS]]:
            if abs(gap(best)) > _LEVEL:
                best = min(best, start, self._closest(z, reference, start, gap), key=rank)
        return best

    def _on_rays(self, z: Floats, reference: Floats, known: Floats) -> Floats:
        """Return where some rays from the minimum that is nearest to z first get as far as z."""
        homes, sites = self.Z[self.samples.minima], self.samples.X[self.samples.minima]
        a = int(np.linalg.norm(homes - z, axis=1).argmin())
        close = np.argsort(radii(self.pool, reference, self.sides, self.samples.period))[:_RAYS]
        way, ends = unit(z - homes[a]), np.vstack([reference, sites, known, self.pool[close]])
        steps = wrapped(ends - sites[a], self.samples.period)
        steps = self.aimed(steps, a, way)
        room = np.where(steps > 0, self.upper - sites[a], sites[a] - self.lower)
        room = np.where(self.samples.period, self.samples.period / 2, room) + 1e-12 * self.sides
        steps /= np.maximum((np.abs(steps) / room).max(axis=1, keepdims=True), 1e-300)
        near, length = np.zeros((len(steps), 1)), 1.0
        for count in [32] + [4] * 24:
            shares = near + (length := length / count) * np.arange(1, count + 1)
            X = self._inside(sites[a] + shares[:, :, None] * steps[:, None])
            Z = self.embedding(X.reshape(-1, X.shape[2])).reshape(*shares.shape, -1)
            beyond = np.linalg.norm(Z[:, :, None] - homes, axis=3).argmin(axis=2) != a
            beyond |= (Z - z) @ way >= 0
            beyond[:, -1] = True
            near = near + length * beyond.argmax(axis=1)[:, None]
        return self._inside(sites[a] + near * steps)

    def _closest(
        self, z: Floats, reference: Floats, start: Floats, gap: Objective | None = None
    ) -> Floats:
        def rows(U: Floats) -> list[Floats]:
            X = self.lower + U * (self.upper - self.lower)
            zero, positive = self.region.rows(X) if self.region else (X[:, :0], X[:, :0])
            gaps = np.array([[gap(x)] for x in self._inside(X)]) if gap else X[:, :0]
            return [np.hstack([self.embedding(X) - z, zero, gaps]), positive]

        def constraint(i: int) -> dict[str, object]:
            return {
                "type": ("eq", "ineq")[i],
                "fun": lambda u: rows(u[None])[i][0],
                "jac": lambda u: rows(u + nudges)[i].T @ nudges / (2 * _STEP**2),
            }

        u = (start - self.lower) / self.sides
        nudges = np.kron([[_STEP], [-_STEP]], np.eye(len(u)))
        goal = u + wrapped(reference - start, self.samples.period) / self.sides
        found = minimize(
            lambda u: ((u - goal) @ (u - goal), 2 * (u - goal)),
            u,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(u),
            constraints=[constraint(i) for i, some in enumerate(rows(u[None])) if some.size],
            options={"maxiter": 20, "ftol": 1e-10},
        )
        x = np.clip(self.lower + found.x * self.sides, self.lower, self.upper)
        return x if np.isfinite(x).all() else start

    def _inside(self, X: Floats) -> Floats:
        middle = (self.lower + self.upper) / 2
        turned = middle + wrapped(X - middle, self.samples.period)
        return np.clip(np.where(self.samples.period, turned, X), self.lower, self.upper)

    def _feasible(self, X: Floats) -> Mask:
        return self.region.feasible(X) if self.region else np.ones(len(X), dtype=bool)

    def _miss(self, X: Floats, z: Floats) -> Floats:
        return np.linalg.norm(self.embedding(X) - z, axis=1)

    def line_search(self, a: int, b: int, points: int, objective: Objective | None) -> LineSearch:
        """Map back the straight line between the minima in rows a and b."""
        minima = self.samples.minima
        if a == b or a not in minima or b not in minima:
            raise ValueError(
                f"a and b must be two different rows out of minima_, {minima.tolist()}; "
                f"got {a} and {b}"
            )
        if points < 2:
            raise ValueError(f"a segment needs at least its 2 end points, not {points}")
        origin, step = self.Z[a], self.Z[b] - self.Z[a]
        close = 0.05 / np.linalg.norm(step)
        share = (self.Z[minima] - origin) @ step / (step @ step)
        aside = np.linalg.norm(origin + share[:, None] * step - self.Z[minima], axis=1)
        met = (aside < 1e-6) & (share > -1e-9) & (share < 1 + 1e-9)
        stops, rows = np.sort(share[met]), minima[met][np.argsort(share[met])]
        knots = dict.fromkeys(stops, "minimum")
        turns = turning_points(self.g, origin, self.Z[b])
        for kind, shares in zip(("extra minimum", "maximum"), turns, strict=True):
            knots |= {at: kind for at in shares if np.abs(stops - at).min() > close}
        at = np.array(sorted(knots))

        walk = np.linspace(at[:-1], at[1:], points, axis=1)[:, 1:].ravel()
        path = [self.samples.X[a]]
        for before, now in zip(np.append(at[0], walk), walk, strict=False):
            # From the last answer, head for the next minimum, so that the walk arrives there.
            ahead = np.searchsorted(stops, now)
            goal, part = self.samples.X[rows[ahead]], (now - before) / (stops[ahead] - before)
            reference = path[-1] + part * wrapped(goal - path[-1], self.samples.period)
            z = origin + now * step
            path.append(
                self.at_height(z, reference, objective) if objective else self.one(z, reference)
            )
        X, Z = np.array(path), origin + np.append(at[0], walk)[:, None] * step
        index = (points - 1) * np.arange(len(at) - 1)[:, None] + np.arange(points)
        return LineSearch(
            knots=origin + at[:, None] * step,
            kinds=tuple(knots[knot] for knot in at),
            z=Z[index],
            X=X[index],
            residual=self._miss(X, Z)[index],
            g=self.g(Z)[index],
            f=None if objective is None else np.array([objective(x) for x in X], float)[index],
        )
