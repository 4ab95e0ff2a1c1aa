"""A problem's values and first derivatives at one point.

Rows are the constraints followed by the variables, and multipliers stack likewise as (y, z).
A row's `side` is -1 at its lower bound and 1 at its upper one: the sign of its multiplier there.
"""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Mask
from wellposed.nlp import sizes
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import EXACT, OFFSET, ROUNDING, TINY, TOLERANCE, WIDE, reach

_TIES = 6  # A size passes through this many rows, from one that holds a constant.


@lru_cache(maxsize=32)
def jitter(size: int, seed: int = 0) -> Floats:
    """Seeded numbers of either sign, between a half and one in size. They are read-only."""
    u = np.random.default_rng(seed).uniform(-0.5, 0.5, size)
    u += np.copysign(0.5, u)
    u.flags.writeable = False
    return u


def positive(values: Floats) -> Floats:
    """The values as divisors: 1 wherever they are as good as zero."""
    return np.where(values > TINY, values, 1.0)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom for values that are not negative, with 0 / 0 = 0."""
    return np.asarray(top / np.maximum(bottom, TINY**2))


class Point:
    """Each quantity is evaluated when first needed. Points reached by a move share one `size`."""

    _tremors: tuple[Floats, list[Floats]] | None = None

    def __init__(self, problem: Problem, x: Floats, origin: Point | None = None) -> None:
        self.problem, self.x = problem, x
        if origin:
            self.size = origin.size
        self.bounds: tuple[Floats, Floats] = origin.bounds if origin else problem.all_bounds()
        self.lower, self.upper = self.bounds
        self._rows, self._columns = problem.functions.jacobian_pattern
        self._product = problem.functions.product

    @cached_property
    @np.errstate(all="ignore")
    def size(self) -> Floats:
        """The length against which a move is measured.

        An entry far below its declared size is taken for zero, unless a row then breaks: in
        h * oh == 1e-14, an h of 1e-13 has a size of its own.
        """
        self.size = size = sizes.size_at(self.problem, self.x)
        share = reach(TOLERANCE)
        unknown = self.problem.nominal is None or self.problem.nominal == 0
        for _ in range(_TIES if self.problem.m else 0):
            if not (small := unknown & (np.abs(self.x) <= share * size)).any():
                break
            own = np.flatnonzero(small.take(self._columns))
            rows, columns, slopes = self._rows[own], self._columns[own], self._slopes[own]
            whole = self.terms[rows] + (miss := self.violation[rows])
            needed = whole / slopes
            counts = needed < WIDE * size[columns]
            counts &= slopes * np.abs(self.x[columns]) + miss > share * whole
            if not counts.any():
                break
            if not (counts := counts & (self.zeroed(share).relative_excess > share)[rows]).any():
                break
            self.size = size = size.copy()
            np.minimum.at(size, columns[counts], np.maximum(needed[counts], TINY**0.5))
        return size

    def moved(self, step: Floats, *, clip: bool = True) -> Point:
        """The point after a step, which is cut at the variables' bounds."""
        x, problem = self.x + step, self.problem
        return Point(problem, np.clip(x, problem.lower, problem.upper) if clip else x, self)

    def shaken(self, lengths: Floats, seed: int, sign: int = 1) -> Point:
        """The point after a random move of about these lengths, which turns back at a bound."""
        step, problem = sign * lengths * jitter(len(self.x), seed), self.problem
        outside = (self.x + step <= problem.lower) | (self.x + step >= problem.upper)
        return self.moved(np.where(outside, -step, step))

    def zeroed(self, share: float) -> Point:
        """The point with every entry at zero that lies within this share of its size."""
        return self.moved(np.where(np.abs(self.x) <= share * self.size, -self.x, 0))

    @cached_property
    def objective(self) -> float:
        return self.problem.objective(self.x)

    @cached_property
    def gradient(self) -> Floats:
        return self.problem.gradient(self.x)

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([self.problem.constraints(self.x), self.x])

    @cached_property
    def _entries(self) -> Floats:
        return self.problem.functions.evaluator.jacobian.evaluate(self.x, self.problem.p)

    @cached_property
    def _slopes(self) -> Floats:
        return np.abs(self._entries)

    @cached_property
    def finite(self) -> bool:
        """Whether every value and first derivative is a number."""
        parts = (self.objective, self.gradient, self.values, self._entries)
        return all(np.isfinite(part).all() for part in parts)

    @cached_property
    def equal(self) -> Mask:
        return np.asarray(self.lower == self.upper)

    @cached_property
    def magnitude(self) -> Floats:
        """Each variable's size by its value alone, which may be zero."""
        return sizes.within_bounds(self.problem, np.abs(self.x))

    @cached_property
    def normals(self) -> sp.csr_array:
        """The gradient of every row."""
        return self.problem.functions.normals(self._entries)

    def change(self, lengths: Floats) -> Floats:
        """How much each row can change, to first order, in a move of these lengths."""
        rows = self._product(self._slopes, lengths)
        if not np.isfinite(rows).all():
            terms = self._slopes * lengths[self._columns]
            rows = self._product(np.where(np.isfinite(terms), terms, 0), np.ones(len(lengths)))
        return np.concatenate([rows, lengths])

    @cached_property
    def terms(self) -> Floats:
        """The sum of the sizes of each row's linear terms."""
        return self.change(np.abs(self.x))

    @cached_property
    def steepness(self) -> Floats:
        """How much each row can change in a move of the variables' sizes."""
        return self.change(self.size)

    @cached_property
    def rounding(self) -> Floats:
        """The error that rounding may leave in each row."""
        values = np.where(np.isfinite(self.values), np.abs(self.values), 0)
        return ROUNDING * np.maximum(self.terms, values)

    @cached_property
    def violation(self) -> Floats:
        return np.abs(self.values - np.clip(self.values, self.lower, self.upper))

    @cached_property
    def excess(self) -> Floats:
        """The violation that rounding does not explain."""
        return np.maximum(self.violation - self.rounding, 0)

    @property
    def relative_excess(self) -> Floats:
        """The excess over the row's own terms.

        A right-hand side such as 1e-16, beside variables of ordinary size, stands for zero. One of
        a product does not, since nothing in it cancels.
        """
        problem, degrees = self.problem, self.problem.functions.degrees[1]
        moves = (problem.lower < problem.upper) & ~problem.discrete
        ordinary = self.change(self.size * moves) + np.minimum(
            self.change((~moves).astype(float)), 1
        )
        ordinary[: problem.m] *= (degrees <= 1) | (degrees == np.inf)
        return ratio(np.maximum(self.excess - ROUNDING * ordinary, 0), self.change(self.magnitude))

    def beside_constant(self, miss: Floats) -> Floats:
        """Each row's miss as a share of its constant, where large offsets cancel in it; else 0."""
        m, terms = self.problem.m, self.terms
        share, rows = np.zeros(len(terms)), np.flatnonzero((miss > EXACT * terms)[:m])
        if len(rows):
            linear = self._product(self._entries, self.x)[rows]
            constant = np.abs(self.target(self.room()[0])[rows] - self.values[rows] + linear)
            telling = (OFFSET[0] * terms[rows] < constant) & (constant < OFFSET[1] * terms[rows])
            if telling.any():
                telling &= constant > ROUNDING * self.steepness[rows]  # or it stands for zero
                telling &= self.problem.functions.degrees[1][rows] <= 1
                share[rows[telling]] = miss[rows[telling]] / constant[telling]
        return share

    def pull(self, y: Floats) -> Floats:
        """The rows' gradients, weighted by y and summed."""
        m = self.problem.m
        return self._product(self._entries, y[:m], transposed=True) + y[m:]

    def strain(self, y: Floats) -> Floats:
        """The sum of the sizes of the terms of `pull`."""
        m, y = self.problem.m, np.abs(y)
        return self._product(self._slopes, y[:m], transposed=True) + y[m:]

    def stationarity(self, y: Floats) -> Floats:
        """The gradient of the Lagrangian."""
        return self.gradient + self.pull(y)

    def forces(self, y: Floats) -> Floats:
        """The sum of the sizes of the terms that cancel in `stationarity`."""
        return np.abs(self.gradient) + self.strain(y)

    def tremors(self, y: Floats) -> list[Floats]:
        """Second differences of `stationarity` over moves in the last digits, which are noise."""
        if self._tremors is None or not np.array_equal(self._tremors[0], y):
            lengths, here = ROUNDING * np.maximum(self.size, np.abs(self.x)), self.stationarity(y)
            moves = [lengths * jitter(len(here), seed) for seed in (1, 2, 3)]

            def change(move: Floats) -> Floats:
                return self.moved(move, clip=False).stationarity(y) - here

            alone = [change(move) for move in moves]
            both = [change(moves[k] + moves[k - 1]) - alone[k] - alone[k - 1] for k in range(3)]
            self._tremors = y.copy(), both
        return self._tremors[1]

    def target(self, side: Floats) -> Floats:
        return np.where(side < 0, self.lower, self.upper)

    def gaps(self, y: Floats) -> Floats:
        """How much the objective changes as each row with a multiplier moves onto its bound."""
        apart = np.maximum(np.abs(self.values - self.target(y)) - self.rounding, 0)
        return np.abs(y) * np.where(y != 0, apart, 0)

    def room(self, step: Floats | None = None) -> tuple[Floats, Floats]:
        """Each row's nearer side, and the length of the move to it: negative if violated.

        With a `step`, these are predictions for after it.
        """
        return self._room if step is None else self._room_of(self.values + self.normals @ step)

    @cached_property
    def _room(self) -> tuple[Floats, Floats]:
        return self._room_of(self.values)

    def _room_of(self, values: Floats) -> tuple[Floats, Floats]:
        below, above = values - self.lower, self.upper - values
        slack = np.minimum(below, above)
        slack[np.abs(slack) <= self.rounding] = 0
        return np.where(below < above, -1.0, 1.0), slack / np.maximum(self.steepness, TINY**2)

    def length(self, step: Floats) -> float:
        """The largest entry of a step, in units of the variables' sizes. It may divide, if 0."""
        return np.float64(np.abs(step / self.size).max())
