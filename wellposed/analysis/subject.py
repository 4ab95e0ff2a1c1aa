"""The point that a user asks about: a Solution, or a Model with values by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from wellposed.analysis.wording import listing
from wellposed.expressions.bridge import Array
from wellposed.modeling.declaration import Declaration
from wellposed.modeling.model import Model
from wellposed.modeling.solution import Solution
from wellposed.solvers.form import Problem
from wellposed.solvers.tolerances import TOLERANCE

Values = Mapping[Any, Any] | None


@dataclass(frozen=True, eq=False)
class Subject:
    declared: Declaration
    problem: Problem
    x: Array
    tolerance: float
    y: Array | None = None  # The solver's multipliers, of the rows and then the bounds.

    @classmethod
    def of(
        cls, call: str, subject: Any, point: Values, parameters: Values, tolerance: float | None
    ) -> Subject:
        """Check the arguments of the function named `call`."""
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < 1):
            raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
        if isinstance(subject, Solution) and point is None and parameters is None:
            outcome, y = subject._outcome, np.append(subject._outcome.y, subject._outcome.z)
            tolerance, given = tolerance or outcome.tolerance, y if np.isfinite(y).all() else None
            return cls(subject._declared, subject._problem, outcome.x, tolerance, given)
        if isinstance(subject, Model) and point is not None:
            declared = subject._declared()
            x = _flat(declared, point)
            problem = declared.problem(x, declared.flat_parameters(parameters))
            return cls(declared, problem, x, tolerance or TOLERANCE)
        raise TypeError(
            f"Call {call}(solution), or {call}(model, point) with a dict of the variables' values."
        )


def _flat(declared: Declaration, point: Mapping[Any, Any]) -> Array:
    x = declared._flat(
        declared.columns, dict.fromkeys(declared.variables, np.zeros(0)), point, "variable", "value"
    )
    given = declared.by_name(point)
    if missing := [name for name in declared.variables if name not in given]:
        raise ValueError(f"The point lacks a value for {listing(missing)}.")
    return x
