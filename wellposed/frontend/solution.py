"""The Solution: what a solve found, and the ways to show and export it."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from wellposed._display import tables_html, tables_text
from wellposed._types import Floats
from wellposed.declaration import export
from wellposed.declaration.declaration import Declaration
from wellposed.frontend import display
from wellposed.frontend.solution_page import solution_page
from wellposed.modeling.answer import Answer
from wellposed.modeling.builder import Builder
from wellposed.reductions.chain import reformulated
from wellposed.strategy.outcome import Outcome
from wellposed.typeset.page import Page

Solved = TypeVar("Solved", bound=Builder)


class Solution(Answer, Generic[Solved]):
    """The point where a solver stopped, with a status that we checked ourselves.

    Attributes:
        model: A copy of the model as it was solved.
        verdict: The audit's `Verdict` on the point.
        status: A `Status`, which says how the solve ended.
        message: The solver's own message, and the culprit where we know it.
        solver: The solver that ran; for "ipopt", its route.
        objective: The objective's value, in the model's own sense.
        bound, gap: What a global or mixed-integer solver claims of the best objective, or None.
        residuals: `.primal`, `.dual` and `.complementarity`, recomputed from the model.
        attempts: Each run of a solver that this solve took, why it was made and how it ended.
        iterations: The solver's count of its iterations.
        evaluations: Evaluations of the objective, or None where the solver does not use any.
        build_time: Seconds spent on derivatives and on setting the solver up.
        solve_time: Seconds spent in the solver.
    """

    def __init__(
        self,
        model: Solved,
        x0: Floats,
        p: Floats,
        outcome: Outcome,
        assembly: float,
        declared: Declaration | None = None,
    ) -> None:
        super().__init__(declared or model.declaration, x0, p, outcome, assembly)
        self.model = model

    def to_frame(self) -> pd.DataFrame:
        """A row for each entry of each variable and constraint, indexed like 'demand[Chicago]'.

        The columns are kind, name, label, value, lower, upper, dual and slack. The slack is the
        distance to the nearer bound, and is negative where that is violated.
        """
        return export.frame(self._records())

    def to_dict(self) -> dict[str, Any]:
        """The outcome and the numbers of `to_frame`, ready for JSON. It works as a `start`.

        Arrays are nested lists, with their `labels` beside them. What is not finite is None.
        """
        facts = {"model": self.declaration.name, "status": self.status.name}
        facts["verdict"] = self.verdict.name
        facts |= {key: getattr(self, key) for key in ("message", "solver", "objective", "terms")}
        facts |= {key: getattr(self, key) for key in ("bound", "gap")}
        inputs = self.declaration.inputs
        parameters = [
            export.Record(
                "parameter", name, inputs.shapes[name], inputs.axes[name], {"value": self._p[where]}
            )
            for name, where in inputs.slices.items()
        ]
        return export.document(
            {**facts, "residuals": asdict(self.residuals)}, self._records() + parameters
        )

    def to_pyomo(self, model: Any) -> None:
        """Write the values into the Pyomo `model` that `Model.from_pyomo` translated.

        If that model has a `dual` Suffix, it is filled too, with Pyomo's signs.
        """
        from wellposed.interchange.pyomo_import import write_back

        write_back(self, model)

    def kkt(self) -> Page:
        """The KKT conditions with this solution's numbers, typeset; `.source()` gives the LaTeX.

        Where kinks were rewritten, they are those of `Model.reformulated`, which has gradients.
        """
        self.check_boxes()
        smooth, inner = reformulated(self.declaration, self._p), self.outcome.inner
        judged, found = self.examined()
        if judged.columns.size > (smooth or self.declaration).columns.size:  # at corners or knots
            y, z = np.split(found.y, [judged.rows.size])
            there = replace(self.outcome, x=found.at.x, y=y, z=z, finding=found)
            return solution_page(Answer(judged, found.at.x, self._p, there, 0.0))
        if smooth is None or inner is None:
            return solution_page(self)
        tight = replace(inner, x=smooth.point(self.outcome.x), finding=None)
        return solution_page(Answer(smooth, smooth.point(self._x0), self._p, tight, 0.0))

    def _ipython_key_completions_(self) -> list[str]:
        return [*self.model.variables, *self.model.parameters]

    def __repr__(self) -> str:
        return tables_text(display.solution_tables(self))

    def _repr_html_(self) -> str:
        return tables_html(display.solution_tables(self))
