"""The iterates of a solve."""

from typing import Any

import numpy as np

from wellposed._display import html_table, text_table
from wellposed.modeling.declaration import Declaration
from wellposed.solvers.form import Problem
from wellposed.solvers.run import Step, measure


class History:
    """One entry for each iterate that the solver reported, the start first.

    `objective`, `violation` (the largest) and `seconds` are arrays, and `history["x"]` stacks a
    variable's iterates. Past 20 million numbers in all, further iterates of variables are not
    kept. HiGHS and OSQP report no iterates.
    """

    def __init__(self, declared: Declaration, problem: Problem, steps: list[Step]) -> None:
        self._columns = declared.columns
        self._points = [x for _, x in steps if isinstance(x, np.ndarray)]
        measured = [measure(problem, x) if isinstance(x, np.ndarray) else x for _, x in steps]
        self.objective = declared.sign * np.array([objective for objective, _ in measured])
        self.violation = np.array([violation for _, violation in measured])
        self.seconds = np.array([seconds for seconds, _ in steps])

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns.shapes:
            raise KeyError(f"There is no variable {name!r}.")
        values = [self._columns.array(x, name) for x in self._points]
        return np.reshape(values, (len(values), *self._columns.shapes[name]))

    def _table(self) -> tuple[list[str], list[tuple[Any, ...]]]:
        rows = zip(range(len(self)), self.objective, self.violation, self.seconds, strict=True)
        return ["iterate", "objective", "violation", "seconds"], list(rows)

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())
