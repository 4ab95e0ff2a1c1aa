"""What if the data were different: solves along values or over a grid, each from the last."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from wellposed._display import Cells, Tabulated
from wellposed._interrupt import interruptible
from wellposed._parallel import progress_bar, run_all, workers
from wellposed.declaration.labels import Values
from wellposed.frontend.display import count, summary
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.status import Status
from wellposed.solvers import registry

MAX_POINTS = 100_000
COLUMNS = ("objective", "status", "verdict")
_Point = tuple[Solution | None, str, str]  # with the names of its status and its verdict


class ParameterSweep(Tabulated):
    """A solve for each value, or for each point of a grid.

    Attributes:
        table: A DataFrame with a row for each, in the order given, and with the last data changing
            fastest: the values, `objective`, `status` and `verdict`. The objective is NaN unless
            the solve converged.
        solutions: Each row's Solution, or None if its solve raised.
        errors: By row, why a solve raised.
        varied: The columns that hold the values.
    """

    def __init__(
        self,
        title: str,
        table: pd.DataFrame,
        solutions: list[Solution | None],
        errors: dict[int, str],
        varied: list[str],
    ) -> None:
        self.title, self.table, self.solutions = title, table, solutions
        self.errors, self.varied = errors, varied
        failed = int((table["status"] != Status.CONVERGED.name).sum())
        self.remark = f"{count(failed, 'solve')} found no optimum." * bool(failed)
        self.remark += "".join(f" Row {row}: {errors[row]}" for row in list(errors)[:1])

    def _table(self) -> tuple[list[str], Cells]:
        rows = self.table.itertuples(index=False)
        return list(self.table), [[summary(c) if np.ndim(c) else c for c in row] for row in rows]


def _chain(model: Model, settings: dict[str, Any], cases: list[Values]) -> Iterator[_Point]:
    """Each solve starts from the last that converged."""
    settings = dict(settings)
    start = settings.pop("start", None)
    for case in cases:
        try:
            solution = model.solve(start=start, parameters=case, **settings)
        except Exception as error:
            yield None, Status.FAILED.name, f"{type(error).__name__}: {error}"
            continue
        start = solution if solution.status is Status.CONVERGED else start
        yield solution, solution.status.name, solution.verdict.name


def _whole_chain(model: Model, settings: dict[str, Any], cases: list[Values]) -> list[_Point]:
    return list(_chain(model, settings, cases))


def _snake(shape: tuple[int, ...]) -> np.ndarray:
    """An order of a grid's points in which each is next to the one before."""
    order = np.zeros(1, int)
    for size in shape:
        steps = np.tile(np.arange(size), (len(order), 1))
        steps[1::2] = steps[1::2, ::-1]
        order = (size * order[:, None] + steps).ravel()
    return order


def _listed(name: str, values: object) -> list[object]:
    if isinstance(values, pd.DataFrame):
        return [row for _, row in values.iterrows()]
    if (
        isinstance(values, str | Mapping)
        or not isinstance(values, Iterable)
        or not (found := list(values))
    ):
        raise ValueError(f"Give {name!r} a list of one or more values, not {values!r:.60}.")
    return found


@interruptible()
def sweep(
    model: Model,
    values: Mapping[str, Iterable[object]],
    *,
    solver: registry.Choice | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> ParameterSweep:
    """Solve a model for each value of some data. A point without an optimum stays as a row.

    Each solve starts from its neighbour's optimum, and so follows one of several local optima.

    Args:
        model: The model.
        values: By the name of data or of one entry, such as "need[Topeka]", the values to try.
            Several names make a grid of all their combinations.
        solver: As for `Model.solve`.
        n_jobs: Parallel jobs, on joblib's active back end. Each takes one stretch of the values.
        progress: Show a progress bar.
        settings: `parameters`, `start`, `tol` and the other arguments of `Model.solve`.

    >>> found = wp.sweep(wp.problems.tin_can(), {"volume": [330, 500]}, progress=False)
    >>> found.table["objective"].round().tolist()
    [264.0, 349.0]
    """
    if not isinstance(model, Model):
        raise TypeError(f"sweep takes a Model, not a {type(model).__name__}.")
    if not (isinstance(values, Mapping) and values):
        raise TypeError('Give the values as a dict by name, such as {"need": [250, 300, 350]}.')
    declared = model.declaration
    axes = {name: _listed(name, given) for name, given in declared.by_name(values).items()}
    shape = tuple(map(len, axes.values()))
    if (size := math.prod(shape)) > MAX_POINTS:
        raise ValueError(f"The sweep has {size:,} points, and the limit is {MAX_POINTS:,}.")
    points = [{n: axes[n][k] for n, k in zip(axes, at, strict=True)} for at in np.ndindex(shape)]
    fixed, order = declared.by_name(settings.pop("parameters", None) or {}), _snake(shape)
    cases: list[Values] = [fixed | points[k] for k in order]
    for case in cases:  # A wrong name or value raises before the long work.
        declared.flat_parameters(case)
    settings = settings | {"solver": solver if solver is None else registry.resolve(solver)}
    if (jobs := workers(n_jobs)) == 1:
        with progress_bar(
            _chain(model, settings, cases), total=size, label="solves", show=progress
        ) as bar:
            done = list(bar)
    else:
        stretches = [
            [cases[k] for k in part] for part in np.array_split(range(size), min(jobs, size))
        ]
        work = partial(_whole_chain, model, settings)
        chains = run_all(work, stretches, n_jobs=n_jobs, progress=progress, label="stretches")
        done = [point for chain in chains for point in chain]
    if not any(solution for solution, _, _ in done):  # The call is wrong, whatever the values.
        model.solve(parameters=cases[0], **settings)
    done = [done[k] for k in np.argsort(order)]
    varied = [f"{name} (data)" if name in COLUMNS else name for name in axes]
    rows = [
        [
            *point.values(),
            s.objective if s and s.status is Status.CONVERGED else np.nan,
            status,
            s and verdict,
        ]
        for point, (s, status, verdict) in zip(points, done, strict=True)
    ]
    return ParameterSweep(
        f"Sweep of {model.name!r} over {count(size, 'point')}",
        pd.DataFrame(rows, columns=[*varied, *COLUMNS]),
        [solution for solution, _, _ in done],
        {row: why for row, (solution, _, why) in enumerate(done) if solution is None},
        varied,
    )
