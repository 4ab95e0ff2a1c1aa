"""Turn an objective on a box into the samples that LME needs: minima, neighbours and others."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wellposed._interrupt import interruptible
from wellposed._parallel import progress_bar
from wellposed._types import Floats, Indices, Mask
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.landscapes.basins import STEPS, checked, label
from wellposed.landscapes.descent import End, check_gradient, descend
from wellposed.landscapes.model import EVALUATIONS_PER_SOLVE, ModelObjective
from wellposed.landscapes.passes import Passes, find_passes
from wellposed.landscapes.probe import OutOfBudgetError, Probe
from wellposed.landscapes.routes import Routes
from wellposed.landscapes.sampling import Sampler
from wellposed.landscapes.search import MinimaSearch
from wellposed.landscapes.space import MAX_MINIMA, MAX_SAMPLES, Box, chosen_inputs, radii
from wellposed.landscapes.symmetry import Copies, Symmetry
from wellposed.landscapes.terrain import Terrain

MAX_INPUTS = 1000
_BUDGET = 5000  # the default evaluations for each input
_PASS_BUDGET = 100_000  # and the most for passes, which seldom need a tenth of it
_FRESH = 1000  # points on which a fit is scored
_FOLDED = 2000  # points of the survey that help to label samples under a symmetry

Points = ArrayLike | Sequence[Solution]  # rows of numbers or, for a model, its Solutions


class Landscape:
    """An objective on a box, whose minima are to be found and sampled around.

    Every distance is measured relative to the box's sides, so the inputs may differ in scale by
    any factor. The objective is never evaluated outside the box, and may raise or return NaN in
    part of it.

    Args:
        objective: A function of a 1-D array that returns a number, or a `Model`. A model's inputs
            are its variables, flattened in order; its samples are feasible; and if it maximizes,
            the landscape is the negative of its objective.
        lower: The lower bound of each input. A model's own bounds are the default.
        upper: The upper bound of each input.
        gradient: The function's gradient, vectorized as it is. It replaces finite differences, and
            a call counts as one evaluation. A model has its own.
        names: A name for each input, for figures and messages.
        vectorized: Whether the function takes an (n, p) array and returns n values.
        ceiling: Leave out points higher than this, where steep walls would dwarf the basins.
        periodic: The inputs, by position or name, whose two bounds are the same angle.

    >>> land = wp.Landscape(lambda x: (x[0] ** 2 - 1) ** 2 + 0.1 * x[0], [-2], [2])
    >>> s = land.sample(progress=False)
    >>> s.X[s.minima, 0].round(2).tolist()
    [-1.01, 0.99]
    """

    def __init__(
        self,
        objective: Callable[[Floats], ArrayLike] | Model,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        gradient: Callable[[Floats], ArrayLike] | None = None,
        names: Sequence[str] | None = None,
        vectorized: bool = False,
        ceiling: float = np.inf,
        periodic: Sequence[int | str] = (),
    ) -> None:
        self._model = None
        if gradient is not None and not (callable(gradient) and callable(objective)):
            raise TypeError("gradient must be a function, and a Model needs none: it has its own")
        if not callable(objective):
            objective = self._model = ModelObjective(objective, lower, upper)
            lower, upper, vectorized = objective.box.lower, objective.box.upper, True
            names, gradient = objective.names if names is None else names, objective.gradient
        self.negated = self._model is not None and self._model.negated
        self.region = self._model if self._model and self._model.model.constraints else None
        if lower is None or upper is None:
            raise TypeError("a function needs a box: Landscape(objective, lower, upper)")
        self._box, self._objective, self._vectorized = Box(lower, upper), objective, vectorized
        self.lower, self.upper, self.ceiling = self._box.lower, self._box.upper, ceiling
        p = len(self.lower)
        self.names = [f"x{j + 1}" for j in range(p)] if names is None else list(names)
        if len(self.names) != p:
            raise ValueError(f"there are {len(self.names)} names for {p} inputs")
        if p > MAX_INPUTS:
            raise ValueError(f"a Landscape takes at most {MAX_INPUTS:,} inputs, not {p:,}")
        for name, low, high in zip(self.names, self.lower, self.upper, strict=True):
            if not -np.inf < low <= high < np.inf:
                raise ValueError(
                    f"{name} needs finite bounds with lower <= upper, not [{low:g}, {high:g}]; "
                    "give them as Landscape(objective, lower, upper)"
                )
        if not self._box.free.any():
            raise ValueError("the box is a single point: lower equals upper for every input")
        turns = chosen_inputs(periodic, self.names) & self._box.free
        self.periodic: list[int] = np.flatnonzero(turns).tolist()
        self._box.period[:] = turns[self._box.free]
        if self._model is not None:
            self._model.box = self._box
        self._gradient = gradient
        if gradient is not None and self._model is None:
            check_gradient(self.probe())

    def __repr__(self) -> str:
        return f"<Landscape of {len(self.names)} inputs>"

    def __call__(self, x: ArrayLike) -> float:
        """Return the objective at one point, or NaN if it fails there."""
        return float(self.evaluate(x)[0])

    def evaluate(self, X: ArrayLike) -> Floats:
        """Return the objective at each row of `X`, with NaN where it fails."""
        f = self.probe().in_box(self._rows(X))
        return np.where(np.isfinite(f), f, np.nan)

    def descend(self, x: ArrayLike) -> tuple[Floats, float]:
        """Go downhill from `x`, inside the box, and return the minimum and its height."""
        start = self._box.to_unit(self._rows(x))[0]
        if self._model is not None:
            return self._model.descend(self._box.from_unit(start[None])[0])
        end = descend(self.probe(), start)
        return self._box.from_unit(end.u[None])[0], float(end.f if end.finished else np.nan)

    @interruptible()
    def sample(
        self,
        seed: int = 0,
        *,
        budget: int | None = None,
        max_minima: int | None = None,
        min_depth: float | None = None,
        symmetric: bool = False,
        starts: Points | None = None,
        n_neighbours: int = 20,
        n_others: int = 400,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> Samples:
        """Find the minima, those on the boundary too, sample them, and label the samples' basins.

        A flat valley counts as one minimum. A warning says if the budget ran out while new minima
        were still turning up, if there are more than a picture can hold, or if the objective
        failed anywhere.

        Args:
            seed: Fixes the result, whatever `n_jobs` is.
            budget: The most evaluations of the objective, for search, samples and labels. The
                default is 5,000 for each input, plus room for the samples. The search stops sooner
                once it finds nothing new. For a model, every 200 pay for one solve. If it is
                given, a fit takes at most as many again for passes and held-out points.
            max_minima: Keep only this many of the deepest (lowest) minima.
            min_depth: Ignore a minimum that a barrier lower than this, in the objective's units,
                separates from lower ground. The default is a thousandth of the range of the
                lowest tenth of the box or, if the objective is noisy, eight times its noise. A
                model ignores it.
            symmetric: Keep one copy of each minimum under the objective's rotations, reflections
                and relabellings, and give it the basins of all.
            starts: Points, one a row, to descend from first, such as your best guesses.
            n_neighbours: Samples near each minimum; fewer if the budget is short.
            n_others: Samples spread over the rest of the box; fewer if the budget is short.
            n_jobs: Worker processes, as in joblib.
            progress: Show a progress bar.
        """
        p = len(self._box.width)
        if max_minima is not None and max_minima < 1:
            raise ValueError(f"max_minima must be at least 1, not {max_minima}")
        _check_counts(n_neighbours, n_others)
        reserve = 2 * n_others + (max_minima or MAX_MINIMA) * (n_neighbours + 50)
        allowance = _PASS_BUDGET * p if budget is None else budget
        budget = _BUDGET * p + reserve if budget is None else budget
        if budget < 100 * (p + 1):
            raise ValueError(f"{p} inputs need a budget of at least {100 * (p + 1):,} evaluations")
        reserve = min(reserve, max(budget // 4, budget - _BUDGET * p))
        first = np.empty((0, p)) if starts is None else self._box.to_unit(self._rows(starts))
        rng = np.random.default_rng(seed)
        with progress_bar(total=budget, label="evaluations", show=progress) as bar:
            probe = self.probe(limit=budget - reserve, n_jobs=n_jobs, advance=bar.update)
            copies, symmetry = Copies(self.terrain(probe)) if symmetric else None, None
            if self._model is None:
                search = MinimaSearch(probe, rng, min_depth)
                ends = search.run(first, max_minima, copies)
                depth, exhausted, survey = search.min_depth, search.exhausted, (search.U, search.f)
            else:
                probe.limit = np.inf  # a model's search is counted in solves
                count = max(2, (budget - reserve) // EVALUATIONS_PER_SOLVE)
                ends, exhausted = self._model.search(count, seed, first, copies, n_jobs, progress)
                depth, survey = self._model.slack(ends[0].f), (first[:0], np.empty(0))
            below = [end for end in ends if end.f < self.ceiling]
            if ends and not below:
                raise ValueError(f"the lowest minimum, {ends[0].f:g}, is not below the ceiling")
            kept = _deepest(below, max_minima, exhausted, budget)
            probe.limit = budget + (probe.used if self._model else 0)
            if copies:
                kept, symmetry = copies.symmetry(kept)
                survey = survey[0][:_FOLDED], survey[1][:_FOLDED]
            samples = self._around(
                probe, rng, kept, None, depth, (n_neighbours, n_others), symmetry
            )
            rest, hidden = ends[len(kept) :], not exhausted
            samples = self._labelled(samples, probe, rest, survey, hidden=hidden)
            bar.total = probe.used
        if samples.failures:
            warnings.warn(
                f"the objective failed at {samples.failures:,} of {probe.used:,} points, which "
                f"were left out; the first was {samples.first_failure}",
                stacklevel=2,
            )
        return replace(
            samples, found=len(ends), complete=exhausted, allowance=allowance, n_jobs=n_jobs
        )

    @interruptible()
    def around(
        self,
        minima: Points,
        *,
        seed: int = 0,
        radius: ArrayLike | None = None,
        n_neighbours: int = 20,
        n_others: int = 200,
        n_jobs: int | None = None,
        label_budget: int | None = None,
        undrawn: Floats | None = None,
        symmetry: Symmetry | None = None,
    ) -> Samples:
        """Sample around and between `minima` that are already known, one a row.

        For a model they may be Solutions, such as the result of `multistart`. `radius` is a number
        or one semi-axis for each input. By default it is chosen as in `sample`. Labelling the
        basins takes at most `label_budget` more evaluations: by default 5,000 for each input.
        `undrawn` holds other minima, whose basins are to join these by the merge tree, and
        `symmetry` is that of earlier samples. If `label_budget` is given, a fit takes at most as
        many again for passes and held-out points.
        `seed`, `n_neighbours`, `n_others` and `n_jobs` are as in `sample`.
        """
        _check_counts(n_neighbours, n_others)
        points = self._rows(minima)
        if not ((self.lower <= points) & (points <= self.upper)).all():
            raise ValueError("the minima must lie inside the box")
        probe = self.probe(n_jobs=n_jobs)
        U = self._box.to_unit(points)
        if np.sum(self._box.apart(U[:, None], U) == 0) > len(U):
            raise ValueError("two of the minima are the same point")
        ends = [End(u, f, True) for u, f in zip(U, probe(U), strict=True)]
        if probe.failures:
            raise ValueError(f"the objective failed at a minimum: {probe.first_failure}")
        ends.sort(key=lambda end: end.f)
        rng = np.random.default_rng(seed)
        samples = self._around(probe, rng, ends, radius, 0.0, (n_neighbours, n_others), symmetry)
        allowance = _PASS_BUDGET * U.shape[1] if label_budget is None else label_budget
        samples = replace(samples, allowance=allowance, n_jobs=n_jobs)
        U = U[:0] if undrawn is None or not len(undrawn) else self._box.to_unit(self._rows(undrawn))
        rest = [End(u, probe.at(u), True) for u in U]
        probe.limit = probe.used + (_BUDGET * U.shape[1] if label_budget is None else label_budget)
        return self._labelled(samples, probe, rest, (U[:0], np.empty(0)), hidden=bool(rest))

    def _labelled(
        self, s: Samples, probe: Probe, rest: list[End], survey: tuple[Floats, Floats], hidden: bool
    ) -> Samples:
        """Add the basins. `rest` are the minima that were not kept; if `hidden`, there are more."""
        box, n, k = self._box, len(s.f), len(s.minima)
        if k == 1 and not rest:
            return replace(s, basins=np.zeros(n, dtype=np.intp), joined=np.zeros(n, dtype=bool))
        U = np.vstack([box.to_unit(s.X), *(end.u for end in rest), survey[0]])
        f = np.concatenate([s.f, [end.f for end in rest], survey[1]])
        minima = np.append(np.arange(k), n + np.arange(len(rest)))
        reach = np.broadcast_to(s.radius, len(self.lower))[box.free] / box.width
        probe.limit = min(probe.limit, probe.used + STEPS * (U.shape[1] + 1) * n)
        fold = partial(_folded, box, s.symmetry)
        basins, joined, lost = label(probe, U, f, minima, reach, drawn=k, samples=n, fold=fold)
        # The merge tree may lack the minimum, or the copy of one, that a lost sample descends to.
        lost &= hidden or s.symmetry is not None
        basins = np.where(lost, box.apart(fold(U[:n]), U[:k, None]).argmin(axis=0), basins)
        s = replace(s, undrawn=box.from_unit(U[n : n + len(rest)]), lost=lost)
        return replace(s, basins=basins, joined=joined | (lost & hidden), evaluations=probe.used)

    def _around(
        self,
        probe: Probe,
        rng: np.random.Generator,
        ends: list[End],
        radius: ArrayLike | None,
        slack: float,
        counts: tuple[int, int],
        symmetry: Symmetry | None,
    ) -> Samples:
        n_neighbours, n_others = counts
        box, sampler = self._box, self.sampler(probe, rng)
        centres, heights = np.array([end.u for end in ends]), np.array([end.f for end in ends])
        axes = np.ones(len(self.lower))
        if radius is None:
            axes[box.free] = sampler.radius(centres, heights, slack) * box.width
        else:
            if np.shape(radius) not in ((), axes.shape) or not np.all(np.greater(radius, 0)):
                raise ValueError(f"radius must be one or {len(axes)} positive numbers: {radius!r}")
            axes *= np.asarray(radius, dtype=float)
        reach = axes[box.free] / box.width
        n_neighbours = int(min(n_neighbours, probe.left / 2 / len(ends)))
        parts = [(centres, heights)]
        for end in ends:
            U, f = sampler.neighbours(end.u, reach, n_neighbours)
            # On a flat or rippled floor some neighbours come out a hair lower than the minimum.
            kept = (f >= end.f) | (radius is not None)
            parts.append((U[kept], f[kept]))
        parts.append(sampler.others(centres, reach, n_others))
        X, f = (
            box.from_unit(np.vstack([U for U, _ in parts])),
            np.concatenate([f for _, f in parts]),
        )
        if symmetry:  # no point may have a copy that is lower than a minimum beside it
            near = (
                radii(box.to_unit(symmetry.fold(X)), centres[:, None], reach, box.period) <= 1.001
            )
            kept = ~(near & (f < heights[:, None])).any(axis=0) | (np.arange(len(f)) < len(ends))
            X, f = X[kept], f[kept]
        return Samples(
            X=X,
            f=f,
            minima=np.arange(len(ends)),
            radius=float(axes[0]) if np.ptp(axes) == 0 else axes,
            landscape=self,
            found=len(ends),
            evaluations=probe.used,
            failures=probe.failures,
            first_failure=probe.first_failure,
            symmetry=symmetry,
            step=probe.step,
        )

    def probe(self, **options: Any) -> Probe:
        """Return the objective on the unit cube, with its own count. `options` go to `Probe`."""
        explain = self._model.broken if self._model else None
        known = self._objective, self._box, self._vectorized
        return Probe(*known, explain=explain, gradient=self._gradient, **options)

    def terrain(self, probe: Probe) -> Terrain:
        """Return the slopes of a `probe` along the walls and constraints."""
        return Terrain(probe, self.region.linearized if self.region else None)

    def sampler(self, probe: Probe, rng: np.random.Generator) -> Sampler:
        """Return a source of feasible points below the ceiling of a `probe`, drawn by `rng`."""
        return Sampler(probe, rng, self.ceiling, self._model.place if self._model else None)

    def _rows(self, X: Points) -> Floats:
        if self._model is not None and isinstance(X, Sequence):
            X = np.array([self._model.inputs(point) for point in X])
        X = np.array(X, dtype=float, ndmin=2)
        if X.shape[1:] != self.lower.shape:
            raise ValueError(f"expected points of {len(self.lower)} inputs, got shape {X.shape}")
        return X


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Samples of a landscape, ready for `LME().fit(samples)`.

    Attributes:
        X: The points, one a row: the minima, then their neighbours, then the others.
        f: The objective at each point.
        minima: The rows of the minima, lowest first.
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
        lost: Whether a sample was followed to no known minimum, so that its label is a guess.
        symmetry: With `symmetric=True`, the maps that were found to leave the objective as it is.
        allowance: The most evaluations that a fit may take for passes and held-out points.
        step: The step of finite differences in the unit cube, which noise widens.
        n_jobs: The workers that drew the samples, which a fit uses for its evaluations too.
    """

    X: Floats
    f: Floats
    minima: Indices
    radius: float | Floats
    landscape: Landscape
    found: int
    evaluations: int
    failures: int
    first_failure: str | None
    basins: Indices | None = None
    joined: Mask | None = None
    complete: bool = True
    undrawn: Floats | None = None
    lost: Mask | None = None
    symmetry: Symmetry | None = None
    allowance: int = 0
    step: float = Probe.step
    n_jobs: int | None = None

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
        """Return `n` fresh points, uniform over the whole box, and the objective at each.

        They take new evaluations, on `n_jobs` workers. Without a `seed`, these samples fix them.
        """
        return self._uniform(n, seed, n_jobs=n_jobs)

    def _uniform(
        self, n: int, seed: int | None, n_jobs: int | None = None, limit: float = np.inf
    ) -> tuple[Floats, Floats]:
        rng = np.random.default_rng([1, *self.X[-1].view(np.uint64)] if seed is None else [2, seed])
        sampler = self.landscape.sampler(self.landscape.probe(n_jobs=n_jobs, limit=limit), rng)
        box = sampler.probe.box
        U, f = sampler.others(np.empty((0, len(box.width))), np.ones(1), n)
        return box.from_unit(U), f

    @cached_property
    def fresh(self) -> tuple[Floats, Floats] | None:
        """Held-out points for a fit, drawn once for a tenth of the allowance, if that buys 50."""
        rare = self.landscape.region is not None  # then each may take a solve
        count = min(self.allowance // 10, max(len(self.f), 50) if rare else _FRESH, _FRESH)
        return (
            self._uniform(count, None, self.n_jobs, self.allowance // 10) if count >= 50 else None
        )

    @property
    def measured(self) -> Passes:
        """The passes for a fit, measured once with most of the allowance."""
        return self._measured[0]

    @cached_property
    def _measured(self) -> tuple[Passes, int]:
        return self._passes(self.allowance * 4 // 5, self.n_jobs)

    @cached_property
    def checked_basins(self) -> tuple[Indices | None, Mask | None, float]:
        """`basins` and `joined` after a check on f, and the share of them that it finds wrong.

        It takes at most a twentieth of the allowance, and what the passes have left of theirs.
        """
        spent = self._measured[1] if "_measured" in vars(self) else self.allowance * 4 // 5
        limit, k, n = self.allowance * 17 // 20 - spent, len(self.minima), len(self.f)
        probe = self.landscape.probe(limit=limit, n_jobs=self.n_jobs, step=self.step)
        if self.basins is None or self.joined is None or self.lost is None or self.undrawn is None:
            return self.basins, self.joined, 0.0
        box, symmetry = probe.box, self.symmetry
        U, reach = box.to_unit(self.X), np.broadcast_to(self.radius, len(self.lower))
        reach = reach[box.free] / box.width
        trusted = ~self.lost & (radii(U[self.minima], U[:, None], reach, box.period) > 1).all(
            axis=1
        )
        if not trusted.any() or k == 1 or len(self.undrawn) >= limit:
            return self.basins, self.joined, 0.0
        return checked(
            probe,
            np.vstack([U, box.to_unit(self.undrawn)]),
            np.append(self.f, probe.in_box(self.undrawn) if len(self.undrawn) else []),
            np.append(self.minima, n + np.arange(len(self.undrawn))),
            reach,
            (self.basins, self.joined),
            trusted,
            drawn=k,
            fold=partial(_folded, box, symmetry),
        )

    def _passes(self, budget: int, n_jobs: int | None) -> tuple[Passes, int]:
        probe = self.landscape.probe(limit=budget, n_jobs=n_jobs, step=self.step)
        U, terrain = probe.box.to_unit(self.X[self.minima]), self.landscape.terrain(probe)
        ends = [End(u, f, True) for u, f in zip(U, self.f[self.minima], strict=True)]
        copies = Copies(terrain, self.symmetry) if self.symmetry else None
        return find_passes(terrain, ends, copies, self._routes(terrain)), probe.used

    def _routes(self, terrain: Terrain) -> Routes:
        X = self.symmetry.fold(self.X) if self.symmetry else self.X
        return Routes(terrain, terrain.probe.box.to_unit(X), self.f, self.minima)

    def undercut(self, heights: Floats) -> bool:
        """Say whether a path from sample to sample, walked on f, stays below one of some passes.

        `heights` is (k, k). The walk takes at most a twentieth of the allowance.
        """
        probe = self.landscape.probe(limit=self.allowance // 20, n_jobs=self.n_jobs)
        with suppress(OutOfBudgetError):
            return self._routes(self.landscape.terrain(probe)).below(heights) is not None
        return False

    @interruptible()
    def passes(self, *, budget: int | None = None, n_jobs: int | None = None) -> Floats:
        """Return the (k, k) heights at which the minima's basins join, for `LME.fit(passes=)`.

        Each is that of a saddle or, where f is too rough to have one, of the top of a path. If it
        errs, it is on the high side.

        Args:
            budget: The most evaluations; by default 100,000 for each input.
            n_jobs: Worker processes, as in joblib.
        """
        budget = _PASS_BUDGET * self.X.shape[1] if budget is None else budget
        heights = self._passes(budget, n_jobs)[0].heights
        if np.isposinf(heights).any():
            a, b = self.X[self.minima[np.argwhere(np.isposinf(heights))[0]]]
            probe = self.landscape.probe()
            probe.in_box(np.linspace(a, b, 21))
            raise ValueError(
                f"within {budget:,} evaluations, found no path between some of the minima on which "
                f"the objective is defined and feasible ({probe.first_failure or 'raise budget'}). "
                "Leave `passes` out to have them read off the samples"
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


def _folded(box: Box, symmetry: Symmetry | None, U: Floats) -> Floats:
    return box.to_unit(symmetry.fold(box.from_unit(U))) if symmetry else U


def _check_counts(n_neighbours: int, n_others: int) -> None:
    for name, count in [("n_neighbours", n_neighbours), ("n_others", n_others)]:
        if not 0 <= count <= MAX_SAMPLES:
            raise ValueError(f"{name} must be 0 to {MAX_SAMPLES:,}, not {count:,}")


def _deepest(ends: list[End], max_minima: int | None, exhausted: bool, budget: int) -> list[End]:
    if not ends:
        raise ValueError(f"no descent reached a minimum within {budget:,} evaluations")
    if max_minima is None and len(ends) > MAX_MINIMA:
        warnings.warn(
            f"found {len(ends)} minima, more than a picture can hold, and kept the deepest "
            f"{MAX_MINIMA}; pass max_minima=k to keep the deepest k",
            stacklevel=3,
        )
    if not exhausted:
        warnings.warn(
            f"the budget of {budget:,} evaluations ran out while new minima were still turning "
            f"up; there may be others besides the {len(ends)} found",
            stacklevel=3,
        )
    return ends[: max_minima or MAX_MINIMA]
