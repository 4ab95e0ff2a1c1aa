"""The standard form that every solver receives, and the result that it returns."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from wellposed._types import Floats, Indices
from wellposed.nlp.functions import Functions
from wellposed.nlp.status import Status


class UnsupportedModelError(ValueError):
    """A solver cannot take this kind of model."""


@dataclass(frozen=True, eq=False)
class Problem:
    """min f(x) subject to row_lower <= g(x) <= row_upper and lower <= x <= upper.

    A maximized objective arrives negated, and a missing bound is infinite. `x0` is the start and
    `p` holds the parameters' values. Multipliers belong to the Lagrangian f + y'g + z'x, so they
    are positive at an upper bound and negative at a lower one.

    Attributes:
        functions: The evaluators behind the methods below.
        lower, upper, row_lower, row_upper: The bounds on x and on g(x).

    `multipliers` (of a warm start), `origin` (the declared start), `nominal` (the variables'
    sizes), `stages` (their intervals in time) and `integer` (a mask) may be None.
    """

    functions: Functions
    x0: Floats
    p: Floats
    lower: Floats
    upper: Floats
    row_lower: Floats
    row_upper: Floats
    _: KW_ONLY
    multipliers: Floats | None = None  # For a warm start: those of the rows, then of the bounds.
    origin: Floats | None = None  # The declared start, which tells the sizes of the variables.
    nominal: Floats | None = None  # The size of each variable where that is known, and else 0.
    stages: Indices | None = None  # In optimal control, the interval that each belongs to.
    integer: NDArray[np.bool_] | None = None  # The variables that must be whole numbers, if any.

    @property
    def n(self) -> int:
        """The number of scalar variables."""
        return len(self.x0)

    @property
    def m(self) -> int:
        """The number of constraint rows."""
        return len(self.row_lower)

    @property
    def discrete(self) -> NDArray[np.bool_]:
        """The integer variables, without those that their bounds fix at a whole number."""
        if self.integer is None:
            return np.zeros(self.n, bool)
        return self.integer & ((self.lower != self.upper) | (self.lower != np.round(self.lower)))

    @property
    def is_linear(self) -> bool:
        """Whether f and every row are affine."""
        objective, rows = self.functions.degrees
        return bool(objective <= 1 and (rows <= 1).all())

    @property
    def constant(self) -> float:
        """The part of f that holds no variable."""
        return self.functions.constant(self.p)

    def magnitude(self, objective: float) -> float:
        """The size of a value `objective` of f, for a relative gap. A constant does not count."""
        return min(abs(objective), abs(objective - self.constant))

    def objective(self, x: Floats) -> float:
        """`f(x)`."""
        return float(self.functions.evaluator.value(x, self.p)[0])

    def gradient(self, x: Floats) -> Floats:
        """The gradient of f at `x`, shape (n,)."""
        return self.functions.evaluator.gradient(x, self.p)

    def constraints(self, x: Floats) -> Floats:
        """`g(x)`, shape (m,)."""
        return self.functions.evaluator.rows(x, self.p)

    def jacobian(self, x: Floats) -> sp.csc_array:
        """The Jacobian of g at `x`, sparse (m, n)."""
        values = self.functions.evaluator.jacobian.evaluate(x, self.p)
        return sp.csc_array((values, self.functions.jacobian_pattern), shape=(self.m, self.n))

    def hessian(self, x: Floats, y: Floats, sigma: float = 1.0) -> sp.csc_array:
        """The Hessian of `sigma f + y'g` at `x`, sparse and symmetric (n, n)."""
        values = self.functions.evaluator.hessian.evaluate(x, self.p, sigma, y)
        return self.functions.symmetric(values).T

    def violation(self, x: Floats) -> Floats:
        """How far each row, then each variable, is outside its bounds at `x`: shape (m + n,)."""
        values = np.concatenate([self.constraints(x), x])
        lower, upper = self.all_bounds()
        with np.errstate(invalid="ignore"):
            return np.abs(values - np.clip(values, lower, upper))

    def all_bounds(self) -> tuple[Floats, Floats]:
        """The lower and the upper bounds of the rows, then the variables."""
        return (
            np.concatenate([self.row_lower, self.lower]),
            np.concatenate([self.row_upper, self.upper]),
        )


@dataclass(frozen=True, eq=False)
class Result:
    """The point `x` where a solver stopped, and the `status` that it claims, which we then check.

    `y` and `z` are the multipliers of the rows and of the bounds, with `Problem`'s signs. Those
    left out are estimated. `evaluations` counts evaluations of the objective. A solver that
    searches the whole model gives a `bound`, below which it claims that f has no feasible value,
    and the `resolution` below which it cannot tell two values of f apart.
    `message`, `iterations` and `linear_solver` are passed on to the user.
    """

    x: Any
    status: Status
    message: str = ""
    _: KW_ONLY
    y: Any = None
    z: Any = None
    iterations: int | None = None
    evaluations: int | None = None
    bound: float | None = None
    resolution: float = 0.0
    linear_solver: str = ""  # the one that ran, where the solver has a choice
