"""The first-order conditions, recomputed from the model for any solver's answer."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from wellposed.expressions.bridge import Array
from wellposed.solvers.form import Problem

_DENSE_ESTIMATE = 250_000  # entries of the active gradients


def acceptance(tol: float) -> float:
    """The largest residual that counts as converged. Solvers measure `tol` in different ways."""
    return max(1e-6, min(100 * tol, tol**0.5))


@dataclass(frozen=True)
class Residuals:
    """Scaled first-order residuals; each is absolute for quantities of ordinary size.

    primal: the largest violation, over max(1, a thousandth of the size of the row's terms).
    dual: the largest entry of ∇f + J'y + z, over max(1, ‖∇f‖∞), or over the size of that entry's
        terms if that is larger, by up to a factor of 1,000.
    complementarity: the largest product of a multiplier and its slack, scaled by both.
    """

    primal: float
    dual: float
    complementarity: float

    def within(self, tolerance: float) -> bool:
        """Whether all three are at most `tolerance`; NaN is not."""
        return all(value <= tolerance for value in (self.primal, self.dual, self.complementarity))


class Point:
    """A problem's values and first derivatives at x. Multipliers stack as (y, z)."""

    def __init__(self, problem: Problem, x: Array) -> None:
        self.problem, self.x = problem, x
        self.objective, self.gradient = problem.objective(x), problem.gradient(x)
        self.values = np.concatenate([problem.constraints(x), x])
        self.lower, self.upper = problem.all_bounds()
        self._entries = problem.functions.evaluate_jacobian(x, problem.p)
        self._rows, self._columns = problem.functions.jacobian_pattern
        terms = np.bincount(self._rows, np.abs(self._entries * x[self._columns]), problem.m)
        size = np.fmax(np.abs(self.values), np.concatenate([terms, np.abs(x)]))
        self.scale = np.where(np.isfinite(size), np.maximum(1, 1e-3 * size), 1)
        outside = np.abs(self.values - np.clip(self.values, self.lower, self.upper))
        self.primal = float((outside / self.scale).max())

    @property
    def finite(self) -> bool:
        """Whether every value and first derivative is a number."""
        parts = (self.objective, self.gradient, self.values, self._entries)
        return all(np.isfinite(part).all() for part in parts)

    def signed(self, multipliers: Array) -> Array:
        """The multipliers without what pushes against a bound that does not exist."""
        low = np.where(np.isfinite(self.lower), -np.inf, 0)
        return np.clip(multipliers, low, np.where(np.isfinite(self.upper), np.inf, 0))

    def residuals(self, multipliers: Array, floor: Array | float = 1.0) -> Residuals:
        """The residuals with these multipliers. `floor` is the least scale of the dual one."""
        n, z = self.problem.n, multipliers[self.problem.m :]
        pulls = self._entries * multipliers[self._rows]
        stationarity = self.gradient + np.bincount(self._columns, pulls, n) + z
        steepest = np.maximum(1.0, np.abs(self.gradient).max())
        # Capped, or huge multipliers that cancel on dependent rows would excuse any gradient.
        cancelling = np.minimum(np.bincount(self._columns, np.abs(pulls), n), 1e3 * steepest)
        size = np.maximum(cancelling, np.maximum(floor, steepest))
        slack = np.where(multipliers > 0, self.upper - self.values, self.values - self.lower)
        slack[(multipliers == 0) | (self.lower == self.upper)] = 0
        gap = np.abs(multipliers) * np.maximum(slack, 0) / self.scale / steepest
        return Residuals(self.primal, float(np.abs(stationarity / size).max()), float(gap.max()))

    def _sign_bounds(self, tolerance: float) -> tuple[Array, Array]:
        near = tolerance * self.scale
        return (
            np.where(self.values - self.lower <= near, -np.inf, 0.0),
            np.where(self.upper - self.values <= near, np.inf, 0.0),
        )

    def complete(self, y: Array, tolerance: float) -> Array:
        """Add the multipliers of the active bounds to those of the rows."""
        m = self.problem.m
        pull = np.bincount(self._columns, self._entries * y[self._rows], self.problem.n)
        low, high = self._sign_bounds(tolerance)
        return np.concatenate([y, np.clip(-self.gradient - pull, low[m:], high[m:])])

    def estimate(self, tolerance: float) -> Array:
        """Least-squares multipliers of the right signs, for the rows within `tolerance`."""
        from scipy.optimize import lsq_linear

        low, high = self._sign_bounds(tolerance)
        multipliers, active = np.zeros(len(low)), np.flatnonzero(low < high)
        if len(active) and self.finite:
            rows = sp.vstack([self.problem.jacobian(self.x), sp.eye_array(self.problem.n)], "csr")
            normals, bounds = rows[active].T, (low[active], high[active])
            if len(active) * self.problem.n <= _DENSE_ESTIMATE:
                fit = lsq_linear(normals.toarray(), -self.gradient, bounds, "bvls", tol=1e-14)
            else:
                fit = lsq_linear(normals, -self.gradient, bounds, lsmr_tol=1e-14, max_iter=20)
            multipliers[active] = fit.x
        return multipliers
