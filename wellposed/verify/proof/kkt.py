"""Prove that a box holds exactly one KKT point, and that it is a strict local minimum.

With the active set fixed, the KKT equations are F(v) = 0 in v = (free variables, multipliers).
Around a centre m, and with `inertia`'s basis, take Krawczyk's map T(u) = u - S W' F(m + W u).

1. Over a box X the rows of T' = I - S W' F' W sum to less than 1/2. Let r = 2 |T(0)|. As X holds
   m + W u for all |u| <= r, T contracts that cube into itself, and F has a root there.
2. Every matrix in F'(X) is regular, so by the mean value theorem X holds no other root.
3. Each active inequality's multiplier has the right sign, and each other row holds strictly.
4. F' has one positive eigenvalue for each free variable. So the active rows are independent, and
   the Lagrangian curves upwards along them: the second-order sufficient condition.
"""

from dataclasses import dataclass

import numpy as np
from flint import arb

from wellposed._types import Floats, Mask
from wellposed.expressions.operations.ball_forms import enclosure, up, widened
from wellposed.nlp.problem import Problem
from wellposed.verify.proof.failure import Cause, NoProof
from wellposed.verify.proof.inertia import CONTRACTION, Congruence
from wellposed.verify.proof.sweep import Program, Sweep

# The most free variables and active rows together. The work grows as their cube.
MAX_UNKNOWNS = 1500

# Newton's method gets this many steps, and this many matrices among them.
_STEPS, _MATRICES = 16, 5
# A matrix is kept while each step is this much shorter than the one before.
_QUICK = 1e-3
# A step this small beside its unknown leaves a box of neighbouring doubles.
_SETTLED = 1e-24
# A row takes part in a singularity from this share of the largest part.
_INVOLVED = 0.1


@dataclass(frozen=True, eq=False)
class KKTPoint:
    """Enclosures, each with its lower and upper end along the first axis.

    `y` has the multipliers of the rows, then of the bounds. `side` is 0 for an inactive row.
    `fixed` marks the variables whose bounds are equal. `free` and `active` count the unknowns.
    """

    x: Floats
    y: Floats
    objective: tuple[float, float]
    side: Floats
    fixed: Mask
    free: int
    active: int


class System:
    """The KKT equations of one active set. A variable on an active bound is exactly that bound."""

    def __init__(self, problem: Problem, program: Program, x: Floats, side: Floats) -> None:
        self._problem, self._program, self._m = problem, program, problem.m
        self._lower, self._upper = problem.all_bounds()
        self._equal = self._lower == self._upper
        self._side = np.where(self._equal, 1.0, side)
        self._target = np.where(self._side < 0, self._lower, self._upper)
        self._side[~np.isfinite(self._target)] = 0
        if (crossed := self._lower > self._upper).any():
            raise NoProof(Cause.VIOLATED, np.flatnonzero(crossed).tolist())
        held = self._side[self._m :] != 0
        self._x = list(map(arb, np.where(held, self._target[self._m :], x).tolist()))
        self._moving: list[bool] = (~self._equal[self._m :]).tolist()
        self._free: list[int] = np.flatnonzero(~held).tolist()
        # A row that is constant has no multiplier, and only needs to hold.
        self._side[: self._m] *= Sweep(program, self._x, self._moving).varies
        self._rows: list[int] = np.flatnonzero(self._side[: self._m]).tolist()
        self._size = len(self._free) + len(self._rows)
        if self._size > MAX_UNKNOWNS:
            raise NoProof(Cause.TOO_LARGE)

    def _split(self, v: list[arb]) -> tuple[list[arb], dict[int, arb]]:
        x = self._x.copy()
        for k, value in zip(self._free, v, strict=False):
            x[k] = value
        return x, dict(zip(self._rows, v[len(self._free) :], strict=True))

    def _sweep(self, v: list[arb]) -> tuple[Sweep, dict[int, arb]]:
        x, y = self._split(v)
        return Sweep(self._program, x, self._moving), y

    def _residual(self, sweep: Sweep, y: dict[int, arb]) -> list[arb]:
        slopes = sweep.gradient(y)
        misses = (sweep.rows[row] - float(self._target[row]) for row in self._rows)
        return [*(slopes[k] for k in self._free), *misses]

    def _singular(self, basis: Congruence) -> NoProof:
        count = len(self._free)
        weak = np.flatnonzero(basis.weakness >= _INVOLVED * basis.weakness.max())
        if weak[0] < count and len(self._rows) <= count:
            return NoProof(Cause.FLAT, (self._m + self._free[k] for k in weak[weak < count]))
        rows = [self._rows[k - count] for k in weak[weak >= count]] or self._rows
        # A row can also depend on the bounds that hold its variables.
        places, columns = self._problem.functions.jacobian_pattern
        bounds = self._m + np.unique(columns[np.isin(places, rows)])
        return NoProof(Cause.DEPENDENT, [*rows, *bounds[self._side[bounds] != 0].tolist()])

    def _centre(self, v: list[arb], sizes: Floats) -> tuple[list[arb], Congruence, list[arb]]:
        """Newton's method. It returns m, the basis, and T(0) up to its sign."""
        basis, matrices, last, slow = None, 0, np.inf, False
        for steps_left in reversed(range(_STEPS)):
            sweep, y = self._sweep(v)
            if basis is None or slow:
                matrix = sweep.kkt_matrix(y, self._free)
                basis, matrices = Congruence(matrix, self._size), matrices + 1
                if not basis.regular:
                    raise self._singular(basis)
            whitened = basis.whitened(self._residual(sweep, y))
            step = basis.times([value.mid() for value in whitened])
            length = np.abs(np.array(list(map(float, step))) / sizes).max(initial=0)
            slow, last = not length < _QUICK * last, length
            if length <= _SETTLED or not steps_left or (slow and matrices == _MATRICES):
                break
            v = [(value - change).mid() for value, change in zip(v, step, strict=True)]
        assert basis is not None
        return v, basis, whitened

    def prove(self, y: Floats, size: Floats) -> KKTPoint:
        """Start from the multipliers y. `size` has the scale of each variable."""
        start = [*(self._x[k] for k in self._free), *map(arb, y[self._rows].tolist())]
        pulls = np.abs(y[self._rows])
        sizes = np.append(size[self._free], np.where(pulls > 0, pulls, np.inf))
        centre, basis, whitened = self._centre(start, sizes)
        radius = max((up(abs(value) / (1 - CONTRACTION)) for value in whitened), default=0.0)
        cube = basis.times([arb(0, radius)] * self._size)
        tight = [value + spread for value, spread in zip(centre, cube, strict=True)]
        ends = np.array(list(map(enclosure, tight))).reshape(-1, 2).T
        if not np.isfinite(ends).all():
            raise NoProof(Cause.FAR)
        sweep, multipliers = self._sweep(list(map(widened, tight)))
        if not basis.holds_for(sweep.kkt_matrix(multipliers, self._free)):
            raise self._singular(basis)
        found = self._conclude(tight, ends)
        if basis.signs.count(1) != len(self._free):
            raise NoProof(Cause.CURVATURE)
        return found

    def _conclude(self, root: list[arb], ends: Floats) -> KKTPoint:
        """Check the inequalities at the root, and enclose all that follows from it."""
        m, n, side = self._m, self._problem.n, self._side
        (x, y), sweep = self._split(root), self._sweep(root)[0]
        slopes = sweep.gradient(y)
        z = {m + k: -slopes[k] for k in np.flatnonzero(side[m:] * self._moving).tolist()}
        multipliers = np.zeros((2, m + n))
        multipliers[:, m:][:, self._equal[m:]] = [[-np.inf], [np.inf]]
        for row, value in (y | z | self._of_fixed(x, y)).items():
            multipliers[:, row] = enclosure(value)
        low, high = np.sort(multipliers * np.where(side == 0, 1, side), axis=0)
        signed, values = (side != 0) & ~self._equal, [*sweep.rows, *x]
        outside, touching, varies = [], [], sweep.varies + self._moving
        for row in np.flatnonzero(side == 0).tolist():
            value, lower, upper = values[row], float(self._lower[row]), float(self._upper[row])
            rooms = [value - lower] * (lower > -np.inf) + [upper - value] * (upper < np.inf)
            if any(room < 0 for room in rooms):
                outside.append(row)
            elif not all(room > 0 if varies[row] else room >= 0 for room in rooms):
                touching.append(row)
        for cause, rows in [
            (Cause.VIOLATED, outside),
            (Cause.WRONG_SIGN, np.flatnonzero(signed & (high < 0)).tolist()),
            (Cause.ZERO_MULTIPLIER, np.flatnonzero(signed & ~(low > 0)).tolist()),
            (Cause.TOUCHING, touching),
        ]:
            if rows:
                raise NoProof(cause, rows)
        box = np.tile(self._target[m:], (2, 1))
        box[:, self._free] = ends[:, : len(self._free)]
        objective = enclosure(sweep.objective)
        counts = len(self._free), len(self._rows)
        return KKTPoint(box, multipliers, objective, side, self._equal[m:], *counts)

    def _of_fixed(self, x: list[arb], y: dict[int, arb]) -> dict[int, arb]:
        """The multipliers of fixed variables, unless the model is not smooth in those."""
        if all(self._moving):
            return {}
        try:
            slopes = Sweep(self._program, x, [True] * len(x)).gradient(y)
        except NoProof:
            return {}
        return {self._m + k: -slope for k, slope in enumerate(slopes) if not self._moving[k]}
