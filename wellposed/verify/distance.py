"""Whether a point is as good as the KKT point beside it: by the step, and by what that gains."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from wellposed._copies import with_data
from wellposed._types import Floats, Mask
from wellposed.expressions.graph import connected
from wellposed.kkt.quadratic_model import QuadraticModel, curved_rows, is_qp
from wellposed.kkt.reduced_hessian import row_max, row_numbers, scaled
from wellposed.nlp import sizes
from wellposed.nlp.point import Point, positive, ratio
from wellposed.nlp.residuals import groups
from wellposed.nlp.tolerances import (
    CANCELLING,
    CLEAR,
    EXACT,
    ROUNDING,
    TOLERANCE,
    WIDE,
    reach,
    shortfall,
)


class Distance:
    """Three measures of the way from `given` to where `local` leads. Each passes at 1 or less.

    distance: the longest entry of the step, against that variable's size.
    harm: the same against the variable's value, for the entries that matter to the objective. It
        guards against a size that is too large, as one from wide bounds or the assumed 1 may be.
    gain: the improvement, against the optimal value. It guards against offsets in the variables.
    """

    def __init__(self, given: Point, local: QuadraticModel, tolerance: float) -> None:
        self.given, self.local, self._tolerance = given, local, tolerance
        self._reach = reach(tolerance)
        self.target, self._y = local.at.x + local.step[0], local.y + local.step[1]
        self.step = self.target - given.x
        self._left = given.stationarity(self._y)
        self._miss = np.zeros(len(self._y))
        self._miss[local.held] = local.miss(given)
        self._miss[np.abs(self._miss) <= given.rounding] = 0
        self._value = sizes.within_bounds(given.problem, np.abs(self.target))

    def within(self, share: float = 1.0) -> bool:
        return self.distance <= share and self.harm <= share and self.gain <= share

    @property
    def is_in_basin(self) -> bool:
        """Whether the quadratic model at the target also leads there from the given point.

        With large offsets a short step can cross a kink or a hill, which no size would tell.
        """
        given, length = self.given, self.given.length(self.step)
        if length <= TOLERANCE or is_qp(given.problem):
            return True
        return given.length(self.local.newton(given, self._y)[0] - self.step) <= (1 - WIDE) * length

    @cached_property
    def distances(self) -> Floats:
        given, length = self.given, np.abs(self.step)
        allowed = self._reach * given.size
        if (length > allowed).any():
            allowed = np.maximum(allowed, self._tolerance * self._resolution)
        return np.asarray(length / allowed)

    @property
    def distance(self) -> float:
        closed = self.given.beside_constant(np.abs(self._miss)).max() / self._reach
        return float(max(self.distances.max(), closed))

    @property
    def _resolution(self) -> Floats:
        """The least value at which each variable would be the largest term of a linear row."""
        given, m = self.given, self.given.problem.m
        rows = given.normals[:m][~curved_rows(given.problem)[:m]]
        largest = row_max(scaled(rows, np.ones(rows.shape[0]), given.magnitude))
        weight = row_max(sp.csr_array(scaled(rows, 1 / positive(largest), given.size).T))
        return np.where(weight > 0, given.size / positive(weight), 0)

    @cached_property
    def zero(self) -> Mask:
        """The variables that are heading for zero, so that their values tell nothing."""
        given, local = self.given, self.local
        small = np.abs(given.x) <= reach(self._reach) * given.size
        zero = np.abs(self.target) <= self._reach * np.abs(self.step)
        if local.at is not given:
            zero |= np.abs(self.target) <= CLEAR * np.abs(local.step[0])
        if (small & ~zero).any():
            # Newton's method only creeps towards the minimum of x**4.
            there = given.zeroed(reach(self._reach)).stationarity(self._y)
            zero |= np.abs(there) < self._reach * np.abs(self._left)
        return np.asarray(small & zero)

    @cached_property
    def harms(self) -> Floats:
        given, local, length = self.given, self.local, np.abs(self.step)
        by_value = ratio(length, self._reach * np.where(self.zero, given.size, self._value))
        if (by_value <= self._reach).all():
            return by_value
        # Only the part of a move that closes a gap works against a row's multiplier.
        across = np.minimum(ratio(np.abs(self._miss), given.change(length)), 1)
        work = length * (np.abs(self._left) + given.strain(self._y * across))
        forces = local.at.forces(self._y) + np.abs(local.H.diagonal()) * self._value
        # The constraints' sets are known, and each row of H joins those of its entries.
        sets, H = groups(given.problem.functions), local.H
        own = sets.of_variables[H.indices]
        ties = own[H.indptr[row_numbers(H)]], own
        joined, tied = connected(*ties, sets.count)[sets.of_variables], np.zeros(sets.count)
        np.maximum.at(tied, joined, forces * self._value)
        by_work = np.sqrt(ratio(work, self._tolerance * tied[joined]))
        return np.asarray(np.minimum(by_value, by_work))

    @property
    def harm(self) -> float:
        return float(self.harms.max())

    @cached_property
    def improvement(self) -> float:
        """How much better the KKT point is. Derivatives give it, so no offset rounds it away."""
        return float(abs(self._y @ self._miss + self._left @ self.step / 2))

    @cached_property
    def gain(self) -> float:
        local, at, gain = self.local, self.local.at, self.improvement
        size = np.abs(at.x)
        # Huge multipliers that cancel one another must not pass any gain off as rounding.
        linear = min(at.forces(self._y) @ size, CANCELLING * np.abs(at.gradient) @ at.size)
        curved = size @ (with_data(local.H, np.abs(local.H.data)) @ size)
        if gain <= CLEAR * ROUNDING * (linear + CLEAR * ROUNDING * curved):
            return 0.0
        left = gain if at is self.given else Distance(at, local, self._tolerance).improvement
        best = at.objective - left
        problem = at.problem
        level = problem.magnitude(best)
        allowed = shortfall(self._tolerance) * level
        if gain <= allowed:
            return gain / allowed
        # An optimal value of zero is no yardstick, and the way from the start stands in for it.
        heights = [abs(problem.objective(x) - best) for x in (problem.x0, sizes.origin(problem))]
        progress = float(np.nan_to_num(heights, posinf=0).max())
        # Only a square that is multiplied out loses that much beside an offset, so it is measured.
        around = (at.shaken(ROUNDING * size, seed, sign) for seed in (1, 2, 3) for sign in (1, -1))
        tremor = max(abs(there.objective - at.objective) for there in around)
        blur = CLEAR * (left + ROUNDING * linear + min(ROUNDING * curved, CLEAR * tremor))
        blur += ROUNDING * abs(best)
        if level > self._reach * gain + blur:
            return gain / max(allowed, self._tolerance**2 * progress)
        at_start = np.isclose(self.target, sizes.origin(problem), 0, np.abs(self.step)) & self.zero
        stays = (at_start | (self.step == 0))[problem.functions.column_support].all()
        if stays and heights[1] <= blur:
            return 0.0
        # All of the objective is then error, so every variable that has a value matters to it.
        moves = ~self.zero & (np.abs(self.step) > EXACT * self.given.size)
        off = ratio(np.abs(self.step), self._reach * self._value)[moves].max(initial=0)
        return max(off, gain / (self._reach * progress) if progress > blur else 0.0)
