"""What a solver takes and does, as data."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wellposed.nlp import quadratic
from wellposed.nlp.problem import Problem, Result
from wellposed.solvers.run import Options


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The defaults describe a solver that takes any model and reports each iterate.

    Attributes:
        quadratic_only: It takes only LPs and convex QPs.
        integers: It takes integer variables; with `quadratic_only`, only in a linear model.
        searches: It searches the whole model by branch and bound, even a continuous one.
        formulas: For a solver that reads formulas, gives the reason why it cannot read these.
        max_variables: The most variables that its dense linear algebra can bear.
        max_entries: The same for the entries of the Jacobian, zeros included.
        surplus_equalities: It takes more equalities than variables.
        needs_freedom: It takes them only once idle variables have been added.
        fixed_as_equalities: A fixed variable counts as an equality.
        infinity: From this size on, it takes a bound for no bound.
        coefficients: It drops those up to the first size, and refuses those from the second.
        iterates: It reports each iterate.
        uses_start: It begins at the start that it is given.
        warm_duals: It begins from given multipliers too.
        on_request: It is for teaching, so `compare` runs it only when it is named.
        remedy: For a result that shows a trouble of its own: why, and what options cure it.
    """

    quadratic_only: bool = False
    integers: bool = False
    searches: bool = False
    formulas: Callable[[Problem], str | None] | None = None
    max_variables: float = math.inf
    max_entries: float = math.inf
    surplus_equalities: bool = True
    needs_freedom: bool = False
    fixed_as_equalities: bool = False
    infinity: float = math.inf
    coefficients: tuple[float, float] = (0.0, math.inf)
    iterates: bool = True
    uses_start: bool = True
    warm_duals: bool = False
    on_request: bool = False
    remedy: Callable[[Problem, Result], tuple[str, Options] | None] | None = None

    def refusal(self, problem: Problem) -> str | None:
        """Why the solver cannot take this problem, or None if it can."""
        if problem.discrete.any():
            if not self.integers:
                return "it takes no integer variables"
            if self.quadratic_only and np.append(*problem.functions.degrees).max() > 1:
                return "it takes integer variables only in a linear model"
        if problem.n > self.max_variables:
            return f"it is dense, so it stops at {self.max_variables:,} variables"
        if problem.n * problem.m > self.max_entries:
            return f"it is dense, so it stops at {self.max_entries:,} entries of the Jacobian"
        if not self.surplus_equalities:
            count, what = (problem.row_lower == problem.row_upper).sum(), "equality rows"
            if self.fixed_as_equalities:
                count += (problem.lower == problem.upper).sum()
                what += " and fixed variables"
            if count > problem.n:
                return f"it needs no more {what} than variables"
        if self.formulas is not None:
            return self.formulas(problem)
        return quadratic.check(problem) if self.quadratic_only else None
