"""What sampling a landscape returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed._interrupt import interruptible
from wellposed.landscapes.passes import pass_heights
from wellposed.landscapes.space import Floats, Mask, Rows


@dataclass(frozen=True)
class Origin:
    """What else is known of some `Samples`. `region` holds a model's constraints, if it has any."""

    X: Floats
    f: Floats
    basins: Rows | None
    joined: Mask | None
    complete: bool
    bounds: tuple[Floats, Floats]
    periodic: list[int]
    region: Any
    negated: bool = False

    def describes(self, X: Floats, f: Floats) -> bool:
        """Say whether these are the same samples, with f at most rescaled in a rising way."""
        same = np.array_equal(X, self.X)
        return same and bool(np.diff(f[np.argsort(self.f)]).min() >= -1e-9 * np.ptp(f))


class Minima(np.ndarray):
    """Row numbers that carry their samples' `origin`. Slices and copies of them do not."""

    origin: Origin | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __reduce__(self) -> Any:
        return np.ndarray.view, (np.asarray(self), Minima), {"origin": self.origin}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Samples of a landscape, ready for `LME.fit(s.X, s.f, minima=s.minima, radius=s.radius)`.

    Attributes:
        X: The points, one a row: the minima, then their neighbours, then the others.
        f: The objective at each point.
        minima: The rows of the minima, lowest first. They take the box, the basins and the rest of
            what is known here along to `LME.fit`.
        radius: The size of a neighbourhood: a number, or one semi-axis for each input where the
            box's sides differ.
        landscape: The `Landscape` that the samples came from.
        found: How many minima the search found, before only the deepest were kept.
        evaluations: How many times the objective was evaluated.
        failures: How many of those evaluations raised, or gave NaN or infinity.
        first_failure: Where and how the first one failed.
        basins: Each sample's minimum, from 0 to k - 1.
        joined: Whether it really descends to a minimum that was not kept, and joins that one.
        complete: False if the budget ran out while new minima were still turning up.
        undrawn: The minima that were found and not kept, one a row.
    """

    X: Floats
    f: Floats
    minima: Rows
    radius: float | Floats
    landscape: Any
    found: int
    evaluations: int
    failures: int
    first_failure: str | None
    basins: Rows | None = None
    joined: Mask | None = None
    complete: bool = True
    undrawn: Floats | None = None

    def __post_init__(self) -> None:
        land, minima = self.landscape, np.asarray(self.minima).view(Minima)
        place = (land.lower, land.upper), land.periodic, land._region, land._negated
        minima.origin = Origin(self.X, self.f, self.basins, self.joined, self.complete, *place)
        object.__setattr__(self, "minima", minima)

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
                f"and feasible ({probe.first_failure}). Leave `passes` out to have them read off "
                "the samples"
            )
        return heights

    def __repr__(self) -> str:
        text = (
            f"{len(self.f):,} samples of {self.X.shape[1]} inputs with {len(self.minima)} of "
            f"{self.found} minima found, from {self.evaluations:,} evaluations"
        )
        text += "" if self.complete else "; the search was incomplete"
        if self.failures:
            text += f"; {self.failures:,} failed, the first {self.first_failure}"
        return f"<{text}>"
