"""The Solution: what a solve found, under the model's own names."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import casadi as ca
import numpy as np

from wellposed.expressions.bridge import Array
from wellposed.modeling import display
from wellposed.modeling.culprits import not_a_number
from wellposed.modeling.history import History
from wellposed.modeling.launch import Earlier
from wellposed.modeling.shapes import shape_of, unflatten
from wellposed.modeling.typeset.page import Page
from wellposed.modeling.typeset.solution_page import solution_page
from wellposed.optimality.judge import Outcome
from wellposed.solvers.form import Problem
from wellposed.solvers.status import Status

if TYPE_CHECKING:
    from wellposed.modeling.model import Model


class Solution:
    """The point where a solver stopped, with a status that we checked ourselves.

    Attributes:
        model: A copy of the model as it was solved.
        status: A `Status`.
        message: The solver's own message, and the culprit where we know it.
        solver: The solver that ran; for "ipopt", its route.
        objective: The objective's value, in the model's own sense.
        residuals: `.primal`, `.dual` and `.complementarity`, recomputed from the model.
        attempts: Each run of a solver that this solve took, why it was made and how it ended.
        iterations: The solver's count of its iterations.
        evaluations: Evaluations of the objective, or None where the solver does not use any.
        build_time: Seconds spent on derivatives and on setting the solver up.
        solve_time: Seconds spent in the solver.
    """

    def __init__(
        self, model: Model, x0: Array, p: Array, outcome: Outcome, assembly: float
    ) -> None:
        self._declared, self._x0, self._p, self._outcome = model._declared(), x0, p, outcome
        self.model = model
        self.status, self.message, self.solver = outcome.status, outcome.message, outcome.solver
        self.objective = self._declared.sign * outcome.objective + 0.0
        self.residuals, self.attempts = outcome.residuals, outcome.attempts
        self.iterations, self.evaluations = outcome.iterations, outcome.evaluations
        self.build_time, self.solve_time = assembly + outcome.build_time, outcome.solve_time
        if self.status is Status.EVALUATION_ERROR:
            hessians = "hessian" in vars(self._problem.functions)  # only if a solver asked for them
            culprit = not_a_number(self._declared, self._problem, outcome.x, hessians=hessians)
            self.message = f"{self.message.rstrip('.')}. {culprit}".strip(" .") + "."
        elif self.status is Status.LOCALLY_INFEASIBLE and (violated := self.violations()):
            worst = [f"{name!r} by {amount:.3g}" for name, amount in list(violated.items())[:5]]
            more = f" and {len(violated) - 5} more" if len(violated) > 5 else ""
            self.message = f"{self.message.rstrip('.')}. Violated: {', '.join(worst)}{more}."

    @property
    def _problem(self) -> Problem:
        return self._declared.problem(self._x0, self._p)

    def _earlier(self) -> Earlier:
        return Earlier(self._declared, self._outcome)

    def __getitem__(self, name: str) -> Any:
        """The value of a variable or parameter: a float, or an array of the declared shape."""
        if isinstance(name, ca.MX):
            return self.value(name)
        declared = self._declared
        if name in declared.variables:
            return declared.columns.take(self._outcome.x, name)
        if name in declared.parameters:
            return declared.inputs.take(self._p, name)
        known = ", ".join([*declared.variables, *declared.parameters][:20])
        raise KeyError(f"There is no variable or parameter {name!r}. The model has: {known}.")

    @property
    def values(self) -> dict[str, Any]:
        """Every variable's value, by name."""
        return self._declared.columns.split(self._outcome.x)

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that the parameters had in this solve, by name."""
        return self._declared.inputs.split(self._p)

    @property
    def terms(self) -> dict[str, float]:
        """The value of each term of the objective."""
        terms = self._declared.terms
        values = self._declared.evaluate(list(terms.values()), self._outcome.x, self._p)
        return {name: value.item() for name, value in zip(terms, values, strict=True)}

    @cached_property
    def history(self) -> History:
        """The iterates, with the objective and the violation at each."""
        return History(self._declared, self._problem, self._outcome.steps)

    def value(self, expression: Any) -> Any:
        """Any expression in the model's symbols, evaluated here. A column comes back 1-D."""
        if isinstance(expression, str):
            return self[expression]
        expression = ca.MX(expression)
        self._declared.symbols_in(expression, "The expression")
        if expression.is_symbolic():
            return self[expression.name()]
        (value,) = self._declared.evaluate([expression], self._outcome.x, self._p)
        return unflatten(value.ravel(order="F"), shape_of(expression))

    def dual(self, name: str, *, side: str | None = None) -> Any:
        """The dual of a constraint, or of a variable's bounds, in its shape.

        An inequality's dual is >= 0: how much the objective improves per unit that it is
        loosened. For `lhs == rhs` it is how much the objective improves per unit that `rhs` rises;
        a plain number counts as `rhs` on either side. With two sides, the dual is that of the
        active one, and `side="lower"` or `"upper"` picks one.
        """
        declared, outcome = self._declared, self._outcome
        part = declared.constraints.get(name) or declared.variables.get(name)
        if part is None:
            known = ", ".join(list(declared.constraints)[:20]) or "none"
            raise KeyError(f"There is no constraint or variable {name!r}. Constraints: {known}.")
        if side not in (None, "lower", "upper"):
            raise ValueError(f"side must be 'lower' or 'upper', not {side!r}.")
        if name in declared.constraints:
            raw = outcome.y[declared.rows.slices[name]]
        else:
            raw = outcome.z[declared.columns.slices[name]]
        if side is None:
            return unflatten(np.where(part.lower == part.upper, raw, np.abs(raw)), part.shape)
        return unflatten(np.maximum(raw if side == "upper" else -raw, 0) + 0.0, part.shape)

    def violations(self, tolerance: float | None = None) -> dict[str, float]:
        """The largest violation of each violated constraint or variable's bounds, worst first.

        The default `tolerance` is the one that decided the status.
        """
        amounts, declared = self._problem.violation(self._outcome.x), self._declared
        limit = self._outcome.tolerance if tolerance is None else tolerance
        parts = [(declared.rows, amounts), (declared.columns, amounts[declared.rows.size :])]
        worst = {
            name: float(flat[where].max())
            for layout, flat in parts
            for name, where in layout.slices.items()
        }
        violated = [item for item in worst.items() if not item[1] <= limit]
        return dict(sorted(violated, key=lambda item: -np.nan_to_num(item[1], nan=np.inf)))

    def to_pyomo(self, model: Any) -> None:
        """Write the values into the Pyomo model that `Model.from_pyomo` translated.

        If that model has a `dual` Suffix, it is filled too, with Pyomo's signs.
        """
        from wellposed.modeling.interchange.pyomo_import import write_back

        write_back(self, model)

    def kkt(self) -> Page:
        """The KKT conditions with this solution's numbers, typeset; `.source()` gives the LaTeX."""
        return solution_page(self)

    def __repr__(self) -> str:
        return display.solution_text(self)

    def _repr_html_(self) -> str:
        return display.solution_html(self)
