"""What a solve found, under the model's own names and labels."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from wellposed._interrupt import interruptible
from wellposed._types import Floats
from wellposed.declaration import export
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import TABLES
from wellposed.declaration.parts import Constraint, is_held
from wellposed.declaration.shapes import shape_of, unflatten
from wellposed.expressions.boxes import calls_in
from wellposed.modeling import arrays
from wellposed.modeling.arrays.block import as_block
from wellposed.modeling.evaluation_errors import not_a_number
from wellposed.modeling.examining import Examined, examined_outcome
from wellposed.modeling.history import History
from wellposed.nlp.differences import with_boxes
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, HIDDEN_ROUNDING
from wellposed.strategy.outcome import Outcome
from wellposed.verify import integers
from wellposed.verify.verdict import Verdict


def _duals(part: Any, multipliers: Floats) -> Floats:
    return np.where(is_held(part), multipliers, np.abs(multipliers)) + 0.0


class ChangedCodeError(ValueError):
    """A black box reads something that has changed since the solve."""


class Answer:
    """Its attributes are listed with `Solution`, which adds the ways to show and export it."""

    def __init__(
        self, declared: Declaration, x0: Floats, p: Floats, outcome: Outcome, assembly: float
    ) -> None:
        self.declaration, self._x0, self._p, self.outcome = declared, x0, p, outcome
        self._examined: tuple[float, Examined] | None = None
        self.status, self.message, self.solver = outcome.status, outcome.message, outcome.solver
        self.objective = self.declaration.sign * outcome.objective + 0.0
        self.residuals, self.attempts = outcome.residuals, outcome.attempts
        self.iterations, self.evaluations = outcome.iterations, outcome.evaluations
        self.build_time, self.solve_time = assembly + outcome.build_time, outcome.solve_time
        self._box_values = self._of_boxes()
        if self.status is Status.EVALUATION_ERROR:
            # Second derivatives count only if a solver asked for them.
            hessians = "hessian" in vars(self.problem.functions.evaluator)
            culprit = not_a_number(self.declaration, self.problem, outcome.x, hessians=hessians)
            self.message = f"{self.message.rstrip('.')}. {culprit}".strip(" .") + "."
        elif self.status is Status.LOCALLY_INFEASIBLE and (violated := self.violations()):
            worst = [f"{name!r} by {amount:.3g}" for name, amount in list(violated.items())[:5]]
            more = f" and {len(violated) - 5} more" if len(violated) > 5 else ""
            self.message = f"{self.message.rstrip('.')}. Violated: {', '.join(worst)}{more}."
        if self._box_values is not None and outcome.automatic and self.status is Status.CONVERGED:
            self.examined()  # while the code is still what was solved

    def _of_boxes(self) -> tuple[Floats, Floats] | None:
        """The black boxes' results here, and their noise."""
        own = with_boxes(self.problem) if self.declaration.boxes else None
        if own is None:
            return None
        return own.boxes.values(self.outcome.x, self._p), own.boxes.known_noise

    def check_boxes(self) -> None:
        """Raise if a black box is no longer the function that this solve had."""
        if self._box_values is not None and (found := self._of_boxes()) is not None:
            (then, noise), now = self._box_values, found[0]
            if not np.allclose(now, then, HIDDEN_ROUNDING, CLEAR * noise, equal_nan=True):
                raise ChangedCodeError(
                    f"The black box {self.declaration.boxes[0]!r} no longer gives what it did in "
                    "this solve, so only the values, objective and duals can be read. Pass what "
                    "changes to it as an argument, from m.data."
                )

    def examined(self, tolerance: float | None = None) -> Examined:
        """What `verdict` and `wp.audit` rest on, by default at the `tolerance` of the status."""
        tolerance = tolerance or self.outcome.tolerance
        if self._examined is None or self._examined[0] != tolerance:
            self.check_boxes()
            with interruptible():
                found = examined_outcome(self.declaration, self.problem, self.outcome, tolerance)
            self._examined = tolerance, found
        return self._examined[1]

    @property
    def verdict(self) -> Verdict:
        """The audit's verdict on this point. `wp.audit(solution)` gives its reasons."""
        return self.examined().found.verdict

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_examined": None}  # It holds factorizations, which do not pickle.

    @property
    def bound(self) -> float | None:
        """The objective that the solver claims no feasible point can beat; None without a claim."""
        claim = self.outcome.claim
        return None if claim is None or claim.refuted else self.declaration.sign * claim.bound + 0.0

    @property
    def gap(self) -> float | None:
        """|objective - bound| over the larger of the two, without the objective's constant term."""
        claim = self.outcome.claim
        return None if claim is None or claim.refuted else claim.gap

    @property
    def problem(self) -> Problem:
        """The standard form that was solved."""
        return self.declaration.problem(self._x0, self._p)

    def __getitem__(self, name: str) -> Any:
        """The value of a variable or parameter: a float, an array, or a table with its labels."""
        if isinstance(name, ca.MX | arrays.Array):
            return self.value(name)
        declared = self.declaration
        if name in declared.variables:
            return declared.columns.take(self.outcome.x, name)
        if name in declared.parameters:
            return declared.inputs.take(self._p, name)
        known = ", ".join([*declared.variables, *declared.parameters][:20])
        raise KeyError(f"There is no variable or parameter {name!r}. The model has: {known}.")

    @property
    def values(self) -> dict[str, Any]:
        """Every variable's value, by name."""
        return self.declaration.columns.split(self.outcome.x)

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that the parameters had in this solve, by name."""
        return self.declaration.inputs.split(self._p)

    @property
    def terms(self) -> dict[str, float]:
        """The value of each term of the objective."""
        self.check_boxes()
        terms = self.declaration.terms
        values = self.declaration.evaluate(list(terms.values()), self.outcome.x, self._p)
        return {name: value.item() for name, value in zip(terms, values, strict=True)}

    @cached_property
    def history(self) -> History:
        """The iterates, with the objective and the violation at each."""
        self.check_boxes()
        return History(self.declaration, self.problem, self.outcome.steps)

    def own(self, expression: ca.MX, what: str) -> ca.MX:
        """An `expression` in the symbols of what was solved. Errors call it `what`."""
        self.declaration.symbols_in(expression, what)
        if self._box_values is not None and calls_in([expression]):
            self.check_boxes()
        return expression

    def value(self, expression: Any) -> Any:
        """Any `expression` in the model's symbols, evaluated here. A CasADi column is 1-D."""
        if isinstance(expression, str):
            return self[expression]
        if isinstance(expression, Mapping):
            return {key: self.value(item) for key, item in expression.items()}
        if isinstance(expression, (list, tuple, *TABLES)) or getattr(expression, "dtype", 0) == "O":
            expression = arrays.Array(expression)
        if isinstance(expression, arrays.Array):
            block = as_block(expression)
            own = self.own(block.mx, "The expression")
            (value,) = self.declaration.evaluate([own], self.outcome.x, self._p)
            found = unflatten(value.ravel(order="F"), block.shape, block.axes)
            return found != 0 if block.boolean else found
        expression = self.own(ca.MX(expression), "The expression")
        if expression.is_symbolic():
            return self[expression.name()]
        (value,) = self.declaration.evaluate([expression], self.outcome.x, self._p)
        return unflatten(value.ravel(order="F"), shape_of(expression))

    def dual(self, name: str, *, side: str | None = None) -> Any:
        """The dual (shadow price) of the constraint `name`, or of that variable's bounds.

        An inequality's dual is >= 0: how much the objective improves per unit that it is
        loosened. For `lhs == rhs` it is how much the objective improves per unit that `rhs` rises;
        a plain number counts as `rhs` on either side. With two sides, the dual is that of the
        active one, and `side="lower"` or `"upper"` picks one.

        With integer variables, duals are those of the model with the integers fixed.

        >>> print(round(wp.problems.tin_can().solve().dual("capacity"), 3))  # tin per millilitre
        0.534
        """
        declared, outcome = self.declaration, self.outcome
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
        flat = (
            _duals(part, raw) if side is None else np.maximum(raw if side == "upper" else -raw, 0)
        )
        return unflatten(flat + 0.0, part.shape, part.axes, name)

    def violations(
        self, tolerance: float | None = None, *, by_label: bool = True
    ) -> dict[str, float]:
        """The largest violation of each violated constraint or variable's bounds, worst first.

        With `by_label`, each labelled entry is listed, as in 'demand[Chicago]'. By default a
        violation counts as it did for the status, against its row's own size. A `tolerance` is an
        amount in the rows' own units.
        """
        if tolerance is None and self.status is Status.CONVERGED:
            return {}
        self.check_boxes()
        at, declared, limit = Point(self.problem, self.outcome.x), self.declaration, tolerance or 0
        with np.errstate(all="ignore"):
            amounts = at.violation
            if tolerance is None:
                allowed = self.outcome.tolerance
                excused = ~integers.violated(at.problem, at.x, allowed)
                if self.status is Status.LOCALLY_INFEASIBLE and excused.all():
                    excused = at.excess == 0  # It is slight, but no move repairs it.
                amounts = np.where(excused, 0, amounts)
        broken = integers.fractions(at.problem, at.x) * integers.fractional(at.problem, at.x)
        amounts = np.maximum(amounts, np.append(np.zeros(declared.rows.size), broken))
        worst: dict[str, float] = {}
        for layout, flat in [
            (declared.rows, amounts),
            (declared.columns, amounts[declared.rows.size :]),
        ]:
            for name, where in layout.slices.items():
                if by_label and layout.axes[name]:
                    entries = where.start + np.flatnonzero(~(flat[where] <= limit))
                    worst.update(zip(layout.labels(entries), flat[entries].tolist(), strict=True))
                elif not flat[where].max(initial=0) <= limit:
                    worst[name] = float(flat[where].max())
        return dict(sorted(worst.items(), key=lambda item: -np.nan_to_num(item[1], nan=np.inf)))

    def _records(self) -> list[export.Record]:
        declared, outcome = self.declaration, self.outcome
        self.check_boxes()
        rows, records = self.problem.constraints(outcome.x), []
        groups: list[tuple[Any, ...]] = [
            ("variable", declared.variables, declared.columns, outcome.x, outcome.z),
            ("constraint", declared.constraints, declared.rows, rows, outcome.y),
        ]
        for kind, parts, layout, values, multipliers in groups:
            for name, part in parts.items():
                value, lower, upper = values[layout.slices[name]], part.lower, part.upper
                if kind == "constraint":
                    value, lower, upper = self._as_written(part, value)
                with np.errstate(invalid="ignore"):
                    slack = np.minimum(value - lower, upper - value)
                dual = _duals(part, multipliers[layout.slices[name]])
                columns = {
                    "value": value,
                    "lower": lower,
                    "upper": upper,
                    "dual": dual,
                    "slack": slack,
                }
                records.append(export.Record(kind, name, part.shape, part.axes, columns))
        return records

    def _as_written(self, part: Constraint, value: Floats) -> tuple[Floats, Floats, Floats]:
        """A row's value and bounds, where a side that holds only parameters counts as a bound."""
        if part.sides is not None and ca.symvar(part.sides[2]):
            left, _, right = part.sides
            for limit, sign in [(right, 1), (left, -1)]:
                if not any(s.name() in self.declaration.variables for s in ca.symvar(limit)):
                    shift = self.declaration.evaluate([limit], self.outcome.x, self._p)[0].ravel(
                        "F"
                    )
                    low, high = (sign * side + shift for side in (part.lower, part.upper)[::sign])
                    return sign * value + shift, low, high
        return value, part.lower, part.upper
