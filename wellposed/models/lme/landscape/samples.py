"""What sampling a landscape returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wellposed._interrupt import interruptible
from wellposed.models.lme.landscape.passes import pass_heights
from wellposed.models.lme.landscape.probe import Floats

if TYPE_CHECKING:
    from wellposed.models.lme.landscape.landscape import Landscape


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Samples of a landscape, ready for `LME.fit(s.X, s.f, minima=s.minima, radius=s.radius)`.

    Attributes:
        X: The points, one a row: the minima, then their neighbours, then the others.
        f: The objective at each point.
        minima: The rows of the minima, lowest first.
        radius: The size of a neighbourhood: a number, or one semi-axis for each input where the
            box's sides differ.
        landscape: Where the samples came from.
        found: How many minima the search found, before only the deepest were kept.
        evaluations: How many times the objective was evaluated.
        failures: How many of those evaluations raised, or gave NaN or infinity.
        first_failure: Where and how the first one failed.
    """

    X: Floats
    f: Floats
    minima: NDArray[np.intp]
    radius: float | Floats
    landscape: Landscape
    found: int
    evaluations: int
    failures: int
    first_failure: str | None

    @property
    def objective(self) -> Callable[[Floats], float]:
        """The objective as a function of one point."""
        return self.landscape

    @property
    def names(self) -> list[str]:
        """The names of the inputs."""
        return self.landscape.names

    @property
    def lower(self) -> Floats:
        """The box's lower bounds."""
        return self.landscape.lower

    @property
    def upper(self) -> Floats:
        """The box's upper bounds."""
        return self.landscape.upper

    @interruptible()
    def held_out(
        self, n: int = 1000, *, seed: int | None = None, n_jobs: int | None = None
    ) -> tuple[Floats, Floats]:
        """Return fresh points, uniform over the whole box, and the objective at each.

        They take new evaluations. By default they depend on these samples alone.
        """
        rng = np.random.default_rng([1, *self.X[-1].view(np.uint64)] if seed is None else [2, seed])
        sampler = self.landscape._sampler(self.landscape._probe(n_jobs=n_jobs), rng)
        box = sampler.probe.box
        U, f = sampler.others(np.empty((0, len(box.width))), np.ones(1), n)
        return box.from_unit(U), f

    @interruptible()
    def passes(self, *, n_jobs: int | None = None) -> Floats:
        """Return the (k, k) heights at which the minima's basins join, for `LME.fit(passes=)`.

        They are measured on the objective, along paths that are relaxed between nearby minima, at
        about 1,300 (2p + 1) new evaluations a pair. If they err, it is on the high side.
        """
        probe = self.landscape._probe(n_jobs=n_jobs)
        heights = pass_heights(probe, probe.box.to_unit(self.X[self.minima]))
        if np.isposinf(heights).any():
            raise ValueError(
                "found no path between some of the minima on which the objective is defined "
                f"({probe.first_failure}). Leave `passes` out to have them read off the samples"
            )
        return heights

    def __repr__(self) -> str:
        text = (
            f"{len(self.f):,} samples of {self.X.shape[1]} inputs with {len(self.minima)} of "
            f"{self.found} minima found, from {self.evaluations:,} evaluations"
        )
        if self.failures:
            text += f"; {self.failures:,} failed, the first {self.first_failure}"
        return f"<{text}>"
