"""Draw the samples that LME needs around known minima, on the unit cube."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wellposed._types import Floats
from wellposed.landscapes.probe import Probe
from wellposed.landscapes.space import radii, unit

_TRIES = 50  # batches drawn to replace points where the objective fails


@dataclass
class Sampler:
    """Random points at which the objective is defined and no higher than `ceiling`.

    `place` moves points onto a model's feasible set, and gives NaN for those that it cannot.
    """

    probe: Probe
    rng: np.random.Generator
    ceiling: float
    place: Callable[[Floats], Floats] | None

    def radius(self, minima: Floats, heights: Floats, slack: float) -> float:
        """Shrink a ball until f rises outward all around each minimum, to within `slack`."""
        k, p = minima.shape
        gaps = self.probe.box.apart(minima[:, None], minima)[np.triu_indices(k, 1)]
        radius = min(0.1 * (p / 2) ** 0.5, 0.25 * gaps.min(initial=np.inf))
        spokes = int(min(16, self.probe.left // (24 * k)))
        directions = self._directions(spokes, p)
        allowance = self.probe.used + self.probe.left / 3
        smallest = radius / 30
        for centre, height in zip(minima, heights, strict=True):
            while spokes and radius > smallest and self.probe.used + 2 * spokes <= allowance:
                rays = np.vstack([0.7 * radius * directions, radius * directions])
                inner, outer = self._evaluate(self._reflected(centre + rays))[1].reshape(2, -1)
                falls = np.isfinite(inner) & (outer < inner - slack) & (self.place is None)
                if not (falls | (np.minimum(inner, outer) < height - slack)).any():
                    break
                radius *= 0.7
        return float(radius)

    def neighbours(self, centre: Floats, radius: Floats, count: int) -> tuple[Floats, Floats]:
        """Draw points of the ellipsoid around `centre`, and their heights."""
        p = len(centre)

        def propose(n: int) -> Floats:
            # Uniform in two dimensions. In more, that would put nearly all points on the surface.
            reach = self.rng.random((n, 1)) ** (1 / min(p, 2))
            return self._reflected(centre + radius * reach * self._directions(n, p))

        period = self.probe.box.period
        return self._draw(count, propose, lambda U: radii(U, centre, radius, period) < 1)

    def others(self, minima: Floats, radius: Floats, count: int) -> tuple[Floats, Floats]:
        """Draw uniform points outside the minima's neighbourhoods, and their heights."""
        period = self.probe.box.period
        return self._draw(
            count,
            lambda n: self.rng.random((n, len(period))),
            lambda U: np.all([radii(U, centre, radius, period) > 1 for centre in minima], axis=0),
        )

    def _directions(self, n: int, p: int) -> Floats:
        return unit(self.rng.standard_normal((n, p)))

    def _reflected(self, U: Floats) -> Floats:
        """Mirror points into the cube, which takes none further from a centre inside it."""
        return np.where(self.probe.box.period, U % 1, (1 - np.abs(1 - np.abs(U))).clip(0, 1))

    def _evaluate(
        self, U: Floats, wanted: Callable[[Floats], np.ndarray] | None = None
    ) -> tuple[Floats, Floats]:
        U = U if self.place is None else self.place(U)
        usable = np.isfinite(U).all(axis=1) & (True if wanted is None else wanted(U))
        f = np.full(len(U), np.inf)
        if usable.any():
            f[usable] = self.probe.in_parallel(U[usable])
        return U, f

    def _draw(
        self, count: int, propose: Callable[[int], Floats], wanted: Callable[[Floats], np.ndarray]
    ) -> tuple[Floats, Floats]:
        U, f = propose(0), np.empty(0)
        for _ in range(_TRIES):
            missing = int(min(count - len(f), self.probe.left))
            if missing <= 0:
                break
            points, values = self._evaluate(propose(missing), wanted)
            good = np.isfinite(values) & (values <= self.ceiling)
            U, f = np.vstack([U, points[good]]), np.concatenate([f, values[good]])
        return U, f
