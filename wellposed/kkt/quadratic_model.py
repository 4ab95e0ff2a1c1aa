"""A problem's quadratic model at one point, with a set of rows held at their bounds.

`side` is -1 for a row held at its lower bound, 1 at its upper bound and 0 if it is free.
"""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from wellposed._copies import altered, with_data
from wellposed._types import Floats, Mask
from wellposed.kkt.ldl import Analysis
from wellposed.kkt.reduced_hessian import Reduced, plus, row_max, row_numbers, rows_of, scaled
from wellposed.kkt.reduced_hessian_sparse import Labels, reduce
from wellposed.nlp.point import Point, jitter, positive
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import groups
from wellposed.nlp.tolerances import CLEAR, FLAT, ROUNDING, TINY, TOLERANCE, WIDE, reach

_SWEEPS = 10  # of equilibration, each of which halves the logarithm of what is left
_CHORDS = 60  # Steps on one factorization. Each at least halves the last, so these reach rounding.

_analyses: WeakKeyDictionary[Problem, Analysis] = WeakKeyDictionary()


def is_qp(problem: Problem) -> bool:
    """Whether the Hessian and the Jacobian are the same everywhere."""
    objective, rows = problem.functions.degrees
    return bool(objective <= 2 and (rows <= 1).all())


def curved_rows(problem: Problem) -> Mask:
    """The rows that are not linear, among the constraints followed by the variables."""
    return np.concatenate([problem.functions.degrees[1] > 1, np.zeros(problem.n, bool)])


def _middle(values: Floats) -> float:
    """The median of those that are positive, or 0."""
    count = len(values := np.sort(values[values > 0]))
    return float(values[count // 2] + values[(count - 1) // 2]) / 2 if count else 0.0


class QuadraticModel:
    """The Hessian of the Lagrangian at `at` on the tangent space of the held rows, equilibrated.

    With `soft`, curvature up to that counts as flat, and is measured against the curvature of the
    surroundings: that of x**4 then vanishes near 0, where equilibration would otherwise restore it.
    `H` saves an evaluation or, if not `exact`, stands in for the Hessian. The variables `kept`
    are given curvature, which keeps them where they are.
    """

    def __init__(
        self,
        at: Point,
        y: Floats,
        side: Floats,
        *,
        soft: float | None = None,
        H: sp.csr_array | None = None,
        exact: bool = True,
        kept: Mask | None = None,
    ) -> None:
        self.at, self.y, self.side, self.held = at, y, side, side != 0
        self.problem, self.soft, self.exact = at.problem, soft, exact
        self.kept = np.zeros(len(at.x), bool) if kept is None else kept
        self.A = rows_of(at.normals, self.held)
        self.H = self.hessian(at, y) if H is None else H

    def hessian(self, at: Point, y: Floats, sigma: float = 1.0) -> sp.csr_array:
        """The Hessian, without infinite curvature (as of x**1.5 at 0) in a held variable."""
        m, functions = self.problem.m, self.problem.functions
        H = functions.symmetric(
            functions.evaluator.hessian.evaluate(at.x, at.problem.p, sigma, y[:m])
        )
        if not np.isfinite(H.data).all():
            entries, fixed = H.tocoo(), self.held[m:]
            H.data[~np.isfinite(H.data) & (fixed[entries.row] | fixed[entries.col])] = 0
        return H

    def revised(self, at: Point, y: Floats, side: Floats) -> QuadraticModel:
        """The model at another point. A QP keeps its matrices. Factors are kept if they serve."""
        same = np.array_equal(side != 0, self.held)
        if is_qp(self.problem) and same:
            return altered(
                self, "step", "error", "noise", "blur", "_samples", at=at, y=y, side=side
            )
        H = self.H if is_qp(self.problem) else None
        ahead = QuadraticModel(at, y, side, soft=self.soft, H=H, kept=self.kept)
        close = same and self.at.length(at.x - self.at.x) <= reach(TOLERANCE)
        hopeful = close and self.finite and not self.reduced.exact and ahead.finite
        if hopeful and (near := self.reduced.nearby(*ahead.matrices_in(*self.scales))):
            ahead.bulk, ahead.scales, ahead.reduced = self.bulk, self.scales, near
        return ahead

    def releasing(self, rows: Mask) -> QuadraticModel:
        """The same point and multipliers, without holding these rows."""
        if not (rows & self.held).any():
            return self
        return QuadraticModel(
            self.at, self.y, np.where(rows, 0, self.side), soft=self.soft, H=self.H
        )

    @property
    def signed_multipliers(self) -> Floats:
        """The multipliers without those of the wrong sign, which are rounding error."""
        return np.where(self.at.equal | (self.y * self.side > 0), self.y, 0)

    @property
    def finite(self) -> bool:
        return self.at.finite and bool(np.isfinite(self.H.data).all())

    @cached_property
    def bulk(self) -> sp.csr_array:
        """The size that each entry of H would have if its terms did not cancel."""
        bulk, mixed = with_data(self.H, np.abs(self.H.data)), self.y * jitter(len(self.y))
        places = [self.at] if self.exact and self.y[curved_rows(self.problem)].any() else []
        if self.soft is not None and not is_qp(self.problem):
            places.append(self.at.shaken(WIDE * self.at.size, 0))
        for place in places:
            other = self.hessian(place, mixed, 0.5)
            other.data = np.where(np.isfinite(other.data), np.abs(other.data), 0)
            bulk = plus(bulk, other)
        return bulk

    @cached_property
    def idle(self) -> Mask:
        """The variables that neither the objective nor a held row mentions."""
        idle = ~self.problem.functions.column_support & (self.at.forces(self.y) == 0)
        idle[self.A.indices] = False
        return np.asarray(idle & (row_max(self.H) == 0))

    def _units(self) -> tuple[float, Floats]:
        """The objective's unit, and a stretch of each tied set that makes its share as large.

        Rows keep their variables from being rescaled one by one, so each set is treated as a whole.
        """
        size, sets, m = self.at.size, groups(self.problem.functions), self.problem.m
        curved, steep = row_max(scaled(self.bulk, size, size)), np.abs(self.at.gradient) * size
        share = sets.largest(np.maximum(curved, steep))
        tied = (np.bincount(sets.of_rows[:m], minlength=sets.count) > 0)[sets.of_rows] & (
            share > TINY
        )
        if not tied.any():
            return max(_middle(curved), _middle(steep)) or 1.0, np.ones(len(share))
        gain = np.where(tied, share[tied].max() / positive(share), 1)
        unit = max(_middle((part * gain[m:])[tied[m:]]) for part in (curved, steep))
        return unit or 1.0, np.sqrt(gain)

    @cached_property
    def scales(self) -> tuple[float, Floats, Floats]:
        """The objective's unit, and factors for the held rows and the variables (Ruiz's method)."""
        (unit, stretch), H, A = self._units(), self.bulk, self.A
        i, j, slopes = row_numbers(A), A.indices.astype(np.intp), np.abs(A.data)
        a, b, bends = row_numbers(H), H.indices.astype(np.intp), H.data / unit
        columns = self.at.size * stretch[self.problem.m :]
        rows = 1 / (positive(self.at.steepness) * stretch)[self.held]
        for _ in range(_SWEEPS):
            across, down = np.zeros(len(rows)), np.zeros(len(columns))
            np.maximum.at(across, i, slopes * columns[j])
            np.maximum.at(down, j, slopes * rows[i])
            np.maximum.at(down, a, bends * columns[b])
            across, down = positive(across * rows), positive(down * columns)
            rows, columns = rows / np.sqrt(across), columns / np.sqrt(down)
            if np.abs(np.log2(np.concatenate([across, down]))).max() < 1:
                break
        return unit, rows, columns

    def equilibrated(self, H: sp.csr_array) -> sp.csr_array:
        unit, _, columns = self.scales
        return scaled(H, columns / unit, columns)

    def matrices_in(
        self, unit: float, rows: Floats, columns: Floats
    ) -> tuple[sp.csr_array, sp.csr_array]:
        """H and A in these scales, with curvature for the variables that are idle or kept."""
        H = scaled(self.H, columns / unit, columns)
        if (kept := self.idle | self.kept).any():
            H = H + sp.diags_array(CLEAR * kept, format="csr")
        return H, scaled(self.A, rows, columns)

    @cached_property
    def reduced(self) -> Reduced:
        numbers = np.flatnonzero(np.append(np.ones(self.problem.n, bool), self.held))
        labels = Labels(_analyses.setdefault(self.problem, Analysis()), numbers)
        return reduce(*self.matrices_in(*self.scales), self.soft or FLAT, labels=labels)

    def solve(self, g: Floats, c: Floats) -> tuple[Floats, Floats]:
        """The changes in x and y that cancel g in the stationarity and c in the held rows."""
        unit, rows, columns = self.scales
        d, change = self.reduced.solve(g * columns / unit, c * rows)
        dy = np.zeros(len(self.y))
        dy[self.held] = change * rows * unit
        return d * columns, dy

    def miss(self, at: Point) -> Floats:
        """How far each held row is from its bound."""
        return np.asarray((at.values - at.target(self.side))[self.held])

    def newton(self, at: Point, y: Floats) -> tuple[Floats, Floats]:
        """A step from (at, y) towards the KKT point, across the flat directions."""
        return self.solve(at.stationarity(y), self.miss(at))

    @cached_property
    def step(self) -> tuple[Floats, Floats]:
        """Newton's step from here: an estimate of how far off the point still is."""
        return self.newton(self.at, self.y)

    @cached_property
    def error(self) -> float:
        return self.at.length(self.step[0])

    def is_rounding(self, at: Point, y: Floats) -> bool:
        """Whether a large model's residuals are as small as rounding x and y would leave them.

        Some of its many variables are then sure to take long steps, which are all noise.
        """
        if self.reduced.exact or (np.abs(self.miss(at)) > at.rounding[self.held]).any():
            return False
        unit, _, columns = self.scales
        own = ROUNDING * (at.forces(y) + self.bulk @ np.abs(at.x))
        shared = self._grain(at, y)[self.problem.m :] * unit / columns
        return bool((np.abs(at.stationarity(y)) <= own + shared).all())

    def settle(self, at: Point, y: Floats, *, clip: bool = True) -> tuple[Point, Floats, float]:
        """Take Newton steps on these factors for as long as each halves the last.

        Return the end, its multipliers, and the length of the step that is left.
        """
        unit, rows, _ = self.scales
        step, change = self.step if at is self.at and y is self.y else self.newton(at, y)
        weights, before = 1 / (rows * unit), np.inf
        largest = max(np.abs(y[self.held] * weights).max(initial=0), 1)
        for count in range(_CHORDS):
            length = max(
                at.length(step), np.abs(change[self.held] * weights).max(initial=0) / largest
            )
            # The first step's error is of second order, and may be no smaller than the step.
            if not ROUNDING**1.25 < length < (2 if count < 2 else 0.5) * before:
                break
            at, y, before = at.moved(step, clip=clip), y + change, length
            if not at.finite:
                return at, y, np.inf
            step, change = self.newton(at, y)
            if self.is_rounding(at, y):
                break
        return at, y, at.length(step)

    def tremors(self, at: Point, y: Floats) -> list[Floats]:
        """Samples of the noise in the stationarity: those measured, and one of what the rounding of
        x and of the last sum must cause.
        """
        random = ROUNDING * jitter(len(at.x), 4)
        changes = [*at.tremors(y), random * at.forces(y) + self.H @ (random * at.x)]
        return [np.where(np.isfinite(change), change, 0) for change in changes]

    def _grain(self, at: Point, y: Floats) -> Floats:
        """By row and variable, the equilibrated force that linear algebra loses to rounding."""
        unit, _, columns = self.scales
        return ROUNDING * groups(self.problem.functions).largest(at.forces(y) * columns / unit)

    def slope(self, at: Point, y: Floats) -> tuple[Floats, float]:
        """The equilibrated gradient along the flat directions, and how many times its noise."""
        unit, _, columns = self.scales
        flat_part, m = self.reduced.flat_part, self.problem.m
        force = at.stationarity(y) * columns / unit
        slope, grain = flat_part(force), self._grain(at, y)[m:]
        if (np.abs(slope) <= grain).all():
            return slope, 0.0
        noise = max(np.abs(flat_part(t * columns / unit)).max() for t in self.tremors(at, y))
        # Away from here the flat directions have turned, and catch some of what is left across.
        noise += min(1, at.length(at.x - self.at.x)) * np.abs(force - slope).max()
        return slope, float((np.abs(slope) / positive(noise + grain)).max())

    def is_level(self, at: Point, y: Floats) -> bool:
        """Whether the flat directions have no slope that stands out from its noise."""
        return self.slope(at, y)[1] <= CLEAR

    @cached_property
    def _samples(self) -> list[tuple[Floats, Floats]]:
        """Steps that rounding alone could cause."""
        misses = [self.at.rounding[self.held] * jitter(self.held.sum(), seed) for seed in range(4)]
        pairs = zip(self.tremors(self.at, self.y), misses, strict=True)
        return [self.solve(*pair) for pair in pairs]

    @cached_property
    def blur(self) -> float:
        """The length of such steps."""
        return max(self.at.length(step) for step, _ in self._samples)

    @cached_property
    def noise(self) -> Floats:
        """How much each multiplier can owe to rounding and to the step that is left."""
        (unit, rows, _), held = self.scales, self.held
        noise = np.abs([change for _, change in (*self._samples, self.step)]).max(axis=0)
        noise[held] += self._grain(self.at, self.y)[held] * rows * unit
        return np.asarray(CLEAR * noise)
