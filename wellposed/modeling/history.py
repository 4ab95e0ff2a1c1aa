"""The iterates of a solve."""

from typing import Any

import numpy as np

from wellposed._display import Cells, Tabulated
from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.nlp.problem import Problem
from wellposed.solvers.run import Step, measure

_DUALS_SHOWN = _VARIABLES_SHOWN = 3


class History(Tabulated):
    """One entry for each iterate that the solver reported, the start first.

    `objective`, `violation` (the largest) and `seconds` are arrays, and `history["x"]` stacks a
    variable's iterates. Past 20 million numbers in all, further iterates of variables are not
    kept. OSQP and PIQP report no iterates, nor does HiGHS without integers.

    The textbook methods also report `parameter`, which is ρ or μ, and their multiplier estimates,
    which `dual(name)` stacks. Both are NaN at the start, and for other solvers.
    """

    def __init__(self, declared: Declaration, problem: Problem, steps: list[Step]) -> None:
        self._columns = declared.columns
        self._points = [x for _, x, _ in steps if isinstance(x, np.ndarray)]
        measured = [measure(problem, x) if isinstance(x, np.ndarray) else x for _, x, _ in steps]
        self.objective = declared.sign * np.array([objective for objective, _ in measured])
        self.violation = np.array([violation for _, violation in measured])
        self.seconds = np.array([step.seconds for step in steps])
        self._declared = declared
        self._stages = [step.outer for step in steps]
        self.parameter = np.array([s.parameter if s else np.nan for s in self._stages])

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, name: str) -> Floats:
        self._columns.block(name, "variable")
        values = [self._columns.array(x, name) for x in self._points]
        return np.reshape(values, (len(values), *self._columns.shapes[name]))

    def dual(self, name: str) -> Floats:
        """The estimates of the dual of `name`, signed as `Solution.dual`."""
        part, where = self._declared.dual_of(name)
        raw = np.full((len(self), len(part.lower)), np.nan)
        for row, stage in zip(raw, self._stages, strict=True):
            if stage is not None:
                row[:] = stage.multipliers[where]
        duals = np.where(part.lower == part.upper, raw, np.abs(raw))
        return duals.reshape((len(self), *part.shape), order="F")

    def _table(self) -> tuple[list[str], Cells]:
        columns: dict[str, Any] = {"iterate": range(len(self))}
        if self._columns.size <= _VARIABLES_SHOWN and len(self._points) == len(self):
            for k, values in enumerate(np.transpose(self._points)):
                columns[f"{self._columns.label(k)} "] = values + 0.0
        columns |= {"objective": self.objective, "violation": self.violation}
        if staged := next(filter(None, self._stages), None):
            columns[staged.symbol] = [s.parameter if s else "" for s in self._stages]
            for row in range(min(self._declared.rows.size, _DUALS_SHOWN)):
                name = self._declared.rows.owner(row)
                duals = self.dual(name).reshape((len(self), -1), order="F")
                estimates = duals[:, row - self._declared.rows.slices[name].start]
                shown = ["" if np.isnan(estimate) else estimate for estimate in estimates]
                columns[f"dual of {self._declared.rows.label(row)}"] = shown
        columns["seconds"] = [f"{seconds:.4f}" for seconds in self.seconds]
        return [name.strip() for name in columns], list(zip(*columns.values(), strict=True))
