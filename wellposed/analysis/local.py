"""A problem's quadratic model at one point, with a set of rows held at their bounds.

Rows are the constraints followed by the variables. `side` is -1 for a row held at its lower bound,
1 at its upper bound and 0 if it is free; that is also the sign that its multiplier should have.
"""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed.analysis.reduced import Mask, Reduced, jitter
from wellposed.analysis.reduced_sparse import reduce
from wellposed.expressions.bridge import Array
from wellposed.solvers.form import Problem
from wellposed.solvers.functions import Functions
from wellposed.solvers.kkt import Point

PROBE = 1e-7  # A relative move that is well above rounding and well below any tolerance.

_in_objective: WeakKeyDictionary[Functions, Mask] = WeakKeyDictionary()


def row_max(matrix: sp.sparray) -> Array:
    """The largest absolute entry of each row."""
    entries, largest = matrix.tocoo(), np.zeros(matrix.shape[0])
    np.maximum.at(largest, entries.row, np.abs(entries.data))
    return largest


def scaled(matrix: sp.sparray, rows: Array, columns: Array) -> sp.csr_array:
    """diag(rows) @ matrix @ diag(columns)."""
    result = sp.csr_array(matrix, copy=True)
    result.data *= rows.repeat(np.diff(result.indptr)) * columns[result.indices]
    return result


def positive(values: Array) -> Array:
    """The values as divisors: 1 wherever they are zero or as good as zero."""
    return np.where(values > 1e-150, values, 1.0)


class Linear(Point):
    """Values and first derivatives at x. Distances count in units of `size`, max(1, |x|)."""

    def __init__(self, problem: Problem, x: Array) -> None:
        super().__init__(problem, x)
        self.size = np.maximum(1, np.abs(x))
        self.equal = self.lower == self.upper

    @cached_property
    def normals(self) -> sp.csr_array:
        """The gradient of every row."""
        m, n = self.problem.m, self.problem.n
        rows = np.concatenate([self._rows, m + np.arange(n)])
        columns = np.concatenate([self._columns, np.arange(n)])
        entries = np.concatenate([self._entries, np.ones(n)])
        return sp.csr_array((entries, (rows, columns)), shape=(m + n, n))

    @cached_property
    def steepness(self) -> Array:
        """How much each row can change in a move of length 1."""
        rows = np.bincount(
            self._rows, np.abs(self._entries) * self.size[self._columns], self.problem.m
        )
        return np.concatenate([rows, self.size])

    def stationarity(self, y: Array) -> Array:
        """The gradient of the Lagrangian."""
        pulls = np.bincount(self._columns, self._entries * y[self._rows], self.problem.n)
        return np.asarray(self.gradient + pulls + y[self.problem.m :])

    def forces(self, y: Array) -> Array:
        """The sum of the sizes of the terms that cancel in `stationarity`."""
        pulls = np.bincount(self._columns, np.abs(self._entries * y[self._rows]), self.problem.n)
        return np.asarray(np.abs(self.gradient) + pulls + np.abs(y[self.problem.m :]))

    def target(self, side: Array) -> Array:
        return np.where(side < 0, self.lower, self.upper)

    def gap(self, y: Array) -> float:
        """How much the objective can change as the rows with multipliers move onto their bounds."""
        return float(np.abs(y) @ np.abs(np.where(y != 0, self.values - self.target(y), 0)))

    def room(self, step: Array | None = None) -> tuple[Array, Array]:
        """Each row's nearer side, and the distance to it: negative if violated.

        With a `step`, these are predictions for after it.
        """
        values = self.values if step is None else self.values + self.normals @ step
        below, above = values - self.lower, self.upper - values
        slack = np.minimum(below, above)
        slack[np.abs(slack) <= 1e-15 * np.abs(values)] = 0
        return np.where(below < above, -1.0, 1.0), slack / np.maximum(self.steepness, 1e-300)

    def length(self, step: Array) -> float:
        return float(np.abs(step / self.size).max())

    def spread(self, step: Array) -> float:
        """The root mean square of a step, but no less than a thousandth of its length."""
        return max(float(np.sqrt(np.mean((step / self.size) ** 2))), self.length(step) / 1000)

    def moved(self, step: Array) -> Linear:
        """The point after a step that is cut at the variables' bounds."""
        problem = self.problem
        return Linear(problem, np.clip(self.x + step, problem.lower, problem.upper))


class Local:
    """The Hessian of the Lagrangian at `at` on the tangent space of the held rows, equilibrated."""

    def __init__(self, at: Linear, y: Array, side: Array) -> None:
        self.at, self.y, self.side, self.held = at, y, side, side != 0
        self.problem = at.problem
        self.A = at.normals[self.held]
        self.H = self.hessian(y)

    def hessian(self, y: Array, sigma: float = 1.0) -> sp.csr_array:
        """The Hessian, without infinite curvature (as of x**1.5 at 0) in a held variable."""
        m = self.problem.m
        H = sp.csr_array(self.problem.hessian(self.at.x, y[:m], sigma))
        if not np.isfinite(H.data).all():
            entries, fixed = H.tocoo(), self.held[m:]
            H.data[~np.isfinite(H.data) & (fixed[entries.row] | fixed[entries.col])] = 0
        return H

    @property
    def finite(self) -> bool:
        return self.at.finite and bool(np.isfinite(self.H.data).all())

    @cached_property
    def bulk(self) -> sp.csr_array:
        """The size that each entry of H would have if its terms did not cancel."""
        if not self.y[: self.problem.m].any():
            return abs(self.H)
        return abs(self.H) + abs(self.hessian(self.y * jitter(len(self.y), 0), 0.5))

    @cached_property
    def idle(self) -> Mask:
        """The variables that neither the objective nor a held row mentions."""
        functions = self.problem.functions
        if functions not in _in_objective:
            _in_objective[functions] = np.array(ca.which_depends(functions.f, functions.x, 1))
        idle = ~_in_objective[functions] & (self.at.gradient == 0)
        idle[self.A.indices] = False
        return np.asarray(idle)

    @cached_property
    def scales(self) -> tuple[float, Array, Array]:
        """The objective's unit, and factors for the held rows and the variables (Ruiz's method)."""
        columns, H, A = self.at.size, self.bulk.tocoo(), abs(self.A).tocoo()
        curved = (H.data * columns[H.row] * columns[H.col]).max(initial=0)
        unit = float(positive(np.maximum(curved, np.abs(self.at.gradient * columns).max())))
        rows = 1 / positive(self.at.steepness[self.held])
        for _ in range(8):
            across, down = np.zeros(len(rows)), np.zeros(len(columns))
            entries = A.data * rows[A.row] * columns[A.col]
            np.maximum.at(across, A.row, entries)
            np.maximum.at(down, A.col, entries)
            np.maximum.at(down, H.row, H.data * columns[H.row] * columns[H.col] / unit)
            rows, columns = rows / np.sqrt(positive(across)), columns / np.sqrt(positive(down))
        return unit, rows, columns

    def equilibrated(self, H: sp.sparray) -> sp.csr_array:
        unit, _, columns = self.scales
        return scaled(H, columns / unit, columns)

    @cached_property
    def reduced(self) -> Reduced:
        _, rows, columns = self.scales
        H = self.equilibrated(self.H)
        if self.idle.any():  # They can be left where they are.
            H = H + sp.diags_array(100.0 * self.idle)
        return reduce(H, scaled(self.A, rows, columns))

    def solve(self, g: Array, c: Array) -> tuple[Array, Array]:
        """The changes in x and y that cancel g in the stationarity and c in the held rows."""
        unit, rows, columns = self.scales
        d, change = self.reduced.solve(g * columns / unit, c * rows)
        dy = np.zeros(len(self.y))
        dy[self.held] = change * rows * unit
        return d * columns, dy

    def newton(self, at: Linear, y: Array) -> tuple[Array, Array]:
        """A step from (at, y) towards the KKT point, with this point's matrices."""
        return self.solve(at.stationarity(y), (at.values - at.target(self.side))[self.held])

    @cached_property
    def step(self) -> tuple[Array, Array]:
        """Newton's step from here: an estimate of how far off the point still is."""
        return self.newton(self.at, self.y)

    @cached_property
    def error(self) -> float:
        return self.at.length(self.step[0])

    @cached_property
    def probes(self) -> list[Linear]:
        """Four points at the distance PROBE, or at that of the error if it is larger."""
        radius = min(max(PROBE, 3 * self.error), 1e-3) * self.at.size
        moves = [radius * jitter(self.problem.n, seed) for seed in (1, 2)]
        return [self.at.moved(sign * move) for move in moves for sign in (1, -1)]

    @cached_property
    def noise(self) -> Array:
        """How much each multiplier can owe to rounding and to the last digits of x."""
        unit, rows, columns = self.scales
        here, forces = self.at.stationarity(self.y), self.at.forces(self.y) * columns / unit
        noise = np.zeros(len(self.y))
        changes = [(probe.stationarity(self.y) - here) * columns / unit for probe in self.probes]
        changes = [change for change in changes if np.isfinite(change).all()]
        changes.append(1e-11 * forces * jitter(len(here), 3))
        spread = np.abs([self.reduced.fit(change) for change in changes]).max(axis=0)
        noise[self.held] = (spread + 1e-14 * forces.max()) * rows * unit
        return noise

    def releasing(self, rows: Mask) -> Local:
        """The same point without holding these rows, whose multipliers are then zero."""
        if not (rows & self.held).any():
            return self
        return Local(self.at, np.where(rows, 0, self.y), np.where(rows, 0, self.side))
