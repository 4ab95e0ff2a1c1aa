"""From the picture back to the inputs: pre-images, and the line search between two minima."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import casadi as ca
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from wellposed.modeling.model import Model
from wellposed.models.lme.embedding import Embedding
from wellposed.models.lme.samples import Floats, LabelledSamples
from wellposed.models.lme.surface import Function, turning_points

REACHED = 1e-6
_MISS_PENALTY = 1e3
_RESTARTS = 6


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
    def reached(self) -> NDArray[np.bool_]:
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


def preimage_model(embedding: Embedding, lower: Floats, upper: Floats) -> Model:
    """Declare the search for the point of a box that maps to z and is closest to a reference.

    The variable u is x as a share of the box's sides. The miss is penalized in the 1-norm, which
    is exact: it is zero if z can be reached, and otherwise as small as the box allows.
    """
    p, q = len(lower), embedding.beta.shape[1]
    m = Model("pre-image")
    u = m.variable("u", p, lower=0, upper=1)
    over, under = m.variable("over", q, lower=0), m.variable("under", q, lower=0)
    z, u_0 = m.parameter("z", value=np.zeros(q)), m.parameter("u_0", value=np.zeros(p))
    k_x = embedding.basis.symbolic(lower + (upper - lower) * u)
    m.minimize({"distance": ca.sumsqr(u - u_0) / _MISS_PENALTY, "miss": ca.sum1(over + under)})
    m.constraint("maps_to_z", m.constant("beta", embedding.beta).T @ k_x == z + over - under)
    m.set_latex("maps_to_z", r"\beta^\top k_x(x(u)) = z + \mathit{over} - \mathit{under}")
    return m


class PreImages:
    """Solves one pre-image model again and again, for different z."""

    def __init__(
        self, samples: LabelledSamples, embedding: Embedding, g: Function, Z: Floats, solver: str
    ) -> None:
        self.samples, self.embedding, self.g, self.Z = samples, embedding, g, Z
        self.solver = solver
        # An unbounded side gets a bound far beyond the samples, where the kernels have died out.
        far = 10 * np.ptp(samples.X, axis=0)
        self.lower = np.maximum(samples.lower, np.minimum(samples.upper, samples.X.min(0)) - far)
        self.upper = np.minimum(samples.upper, np.maximum(samples.lower, samples.X.max(0)) + far)
        self.sides = np.where(self.upper > self.lower, self.upper - self.lower, 1.0)
        self.model = preimage_model(embedding, self.lower, self.upper)
        # Known points for starts. The random ones overhang the box, so as to land on its faces too.
        spread = np.random.default_rng(0).uniform(-0.2, 1.2, (2000, len(self.lower)))
        some = np.append(samples.minima, np.arange(0, len(Z), 1 + len(Z) // 5000))
        some = np.concatenate([some, Z.argmin(axis=0), Z.argmax(axis=0)])
        self.pool = self._inside(np.vstack([samples.X[some], self.lower + spread * self.sides]))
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
        best, least = reference, self._miss(reference[None], z)[0]
        for start in self._starts(z, reference) if least > 1e-9 else ():
            solution = self.model.solve(
                self.solver,
                start={"u": (start - self.lower) / self.sides},
                parameters={"z": z, "u_0": (reference - self.lower) / self.sides},
                tol=1e-9,
                max_iter=100,
                options={"mu_init": 1e-7} if "ipopt" in self.solver else None,
            )
            for x in (self._inside(self.lower + solution["u"] * (self.upper - self.lower)), start):
                if least > REACHED / 10 and (miss := self._miss(x[None], z)[0]) < least:
                    best, least = x, miss
            if least <= REACHED / 10:
                break
        return best

    def _starts(self, z: Floats, reference: Floats) -> Iterator[Floats]:
        """Yield starts. In one dimension the second maps to z already, if known points allow."""
        yield reference
        if len(z) == 1:
            here = self.embedding(reference[None])[0, 0] - z[0]
            across = self.pool[(self.pool_z[:, 0] - z[0]) * np.sign(here) < -1e-9]
            if len(across):
                steps = across - reference
                step = steps[np.linalg.norm(steps / self.sides, axis=1).argmin()]
                share = brentq(
                    lambda t: self.embedding((reference + t * step)[None])[0, 0] - z[0], 0, 1
                )
                yield reference + share * step
        yield from self.pool[np.argsort(np.linalg.norm(self.pool_z - z, axis=1))[:_RESTARTS]]

    def _inside(self, X: Floats) -> Floats:
        return np.clip(X, self.lower, self.upper)

    def _miss(self, X: Floats, z: Floats) -> Floats:
        return np.linalg.norm(self.embedding(X) - z, axis=1)

    def line_search(
        self, a: int, b: int, points: int, objective: Callable[[Floats], float] | None
    ) -> LineSearch:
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
            path.append(self.one(origin + now * step, path[-1] + part * (goal - path[-1])))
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
