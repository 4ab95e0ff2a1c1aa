"""The result of `compare`."""

from typing import Any

import numpy as np
import pandas as pd

from wellposed._display import MAX_ROWS, Captioned, Tabulated
from wellposed.frontend.display import count
from wellposed.frontend.solution import Solution

COLUMNS = {
    **dict.fromkeys(["model", "solver", "status", "verdict", "outcome"], "object"),
    **dict.fromkeys(["objective", "primal", "dual", "complementarity"], "float64"),
    **dict.fromkeys(["iterations", "evaluations"], "Int64"),
    **dict.fromkeys(["build_time", "solve_time"], "float64"),
    "message": "object",
    **dict.fromkeys(["bound", "gap"], "float64"),
}
SOLVED = ("best", "another local optimum")
_OUTCOMES = (*SOLVED, "undecided", "not an optimum", "failed", "unsupported")
_METRICS = ("solve_time", "total_time", "iterations", "evaluations")

Table = tuple[list[str], list[list[Any]]]


def _sentences(message: str, room: int = 200) -> str:
    """The first sentences of a message that fit, or else its first words."""
    text = " ".join(message.split())
    if len(text) <= room:
        return text
    whole = text[:room].rpartition(". ")[0]
    return f"{whole}." if whole else f"{text[:room].rsplit(' ', 1)[0]} ..."


class Comparison(Tabulated):
    """How each solver did on each model.

    Attributes:
        table: A DataFrame with a row for each model and solver. Its `outcome` is 'best',
            'another local optimum', 'undecided', 'not an optimum', 'failed' or 'unsupported'.
            `bound` is the best that any solver claims for the model, and `gap` is each run's.
        solutions: The Solutions by `(model, solver)`, without the runs that raised.
        best: For each model, the value that counts as 'best'; NaN if no optimum is known.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        solutions: dict[tuple[str, str], Solution],
        best: dict[str, float],
    ) -> None:
        self.table, self.solutions, self.best = table, solutions, best

    def summary(self) -> pd.DataFrame:
        """For each solver, the number of models with each outcome."""
        counts = pd.crosstab(self.table.solver, self.table.outcome)
        outcomes = [outcome for outcome in _OUTCOMES if outcome in counts]
        return counts.loc[self.table.solver.unique(), outcomes]

    def ratios(self, metric: str = "solve_time", *, best_only: bool = False) -> pd.DataFrame:
        """Each solver's cost over the least on that model, models by solvers (Dolan and Moré).

        `metric` is 'solve_time', 'total_time', 'iterations' or 'evaluations'. A run that found no
        optimum, or with `best_only` not the best, has ratio infinity. One that does not report the
        metric has NaN.
        """
        if metric not in _METRICS:
            raise ValueError(f"metric must be one of {', '.join(_METRICS)}, not {metric!r}.")
        table = self.table.assign(total_time=self.table.build_time + self.table.solve_time)
        cost = table[metric].astype(float).clip(lower=1e-9 if metric.endswith("time") else 1)
        solved = table.outcome.isin(SOLVED[:1] if best_only else SOLVED)
        least = cost.where(solved).groupby(table.model).transform("min")
        ratios = table.assign(ratio=(cost / least).where(solved, np.inf))
        wide = ratios.pivot(index="model", columns="solver", values="ratio")
        return wide.loc[table.model.unique(), table.solver.unique()]

    def _runs(self, table: pd.DataFrame) -> Table:
        def shown(value: Any, form: str = "") -> str:
            return "" if pd.isna(value) else format(value, form)

        header = ["model", "solver", "status", "verdict", "outcome", "objective", "residual"]
        header += ["iter", "evals", "build ms", "solve ms"]
        rows = [
            [
                *map(shown, (run.model, run.solver, run.status, run.verdict, run.outcome)),
                shown(run.objective, ".8g"),
                shown(np.max([run.primal, run.dual, run.complementarity]), ".0e"),
                *map(shown, (run.iterations, run.evaluations)),
                *(shown(1000 * time, ",.1f") for time in (run.build_time, run.solve_time)),
            ]
            for run in table.itertuples()
        ]
        if self.table.bound.notna().any():
            header.insert(6, "gap")
            for row, gap in zip(rows, table.gap, strict=True):
                row.insert(6, shown(gap, ".2g"))
        first = int(len(self.best) == 1)
        return header[first:], [row[first:] for row in rows]

    def _tables(self) -> list[Captioned]:
        """All runs if they fit; otherwise the counts, and the runs that fell short."""
        table = self.table
        subject = repr(next(iter(self.best))) if len(self.best) == 1 else f"{len(self.best)} models"
        title = f"{count(table.solver.nunique(), 'solver')} on {subject}"
        if len(self.best) == 1 and pd.notna(bound := table.bound.iloc[0]):
            title += f", with a claimed bound of {bound:.8g}"
        if len(table) <= MAX_ROWS:
            tables = [(title, self._runs(table))]
        else:
            counts = self.summary()
            header, rows = self._runs(table[table.outcome != "best"])
            medians = table[table.outcome.isin(SOLVED)].groupby("solver")
            for name, column, factor in [
                ("iterations", "iterations", 1),
                ("ms", "solve_time", 1e3),
            ]:
                found = (factor * medians[column].median()).astype(float).reindex(counts.index)
                counts[f"median {name}"] = [f"{v:,.1f}" if v >= 0 else "" for v in found]
            tables = [
                (title, (["solver", *counts], [list(row) for row in counts.itertuples()])),
                ("Runs that missed the best optimum", (header[:6], [row[:6] for row in rows])),
            ]
        raised = table[table.verdict.isna()]
        errors = [[run.model, run.solver, _sentences(run.message)] for run in raised.itertuples()]
        tables.append(
            ("Refusals and errors", ([], errors[:5] if len(table) > MAX_ROWS else errors))
        )
        return [(caption, *content) for caption, content in tables if content[1]]
