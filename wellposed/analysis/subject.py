"""The point that a user asks about: a Solution, or a Model with values by name."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np

from wellposed._types import Floats
from wellposed.analysis.wording import listing
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Values
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import TOLERANCE


@dataclass(frozen=True, eq=False)
class Subject:
    declared: Declaration
    problem: Problem
    x: Floats
    tolerance: float
    y: Floats | None = None  # The solver's multipliers, of the rows and then the bounds.

    @classmethod
    def of(
        cls,
        call: str,
        subject: object,
        point: Values | None,
        parameters: Values | None,
        tolerance: float | None,
    ) -> Subject:
        """Check the arguments of the function named `call`."""
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < 1):
            raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
        if isinstance(subject, Solution) and point is None and parameters is None:
            outcome, y = subject.outcome, np.append(subject.outcome.y, subject.outcome.z)
            tolerance, given = tolerance or outcome.tolerance, y if np.isfinite(y).all() else None
            return cls(subject.declaration, subject.problem, outcome.x, tolerance, given)
        if isinstance(subject, Model) and point is not None:
            declared = subject.declaration
            declared.check_static()
            x, named = declared.flat_point(point, "value"), declared.by_name(point)
            if missing := [name for name in declared.variables if name not in named]:
                raise ValueError(f"The point lacks a value for {listing(missing)}.")
            if saved := declared.saved_parameters(point):
                parameters = saved | declared.by_name(parameters or {})
            problem = declared.problem(x, declared.flat_parameters(parameters))
            return cls(declared, problem, x, tolerance or TOLERANCE)
        raise TypeError(
            f"Call {call}(solution), or {call}(model, point) with a dict of the variables' values."
        )
