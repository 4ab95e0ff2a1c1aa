"""Tables of evaluations of an objective: a plain one, or the record of a hyperparameter search."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wellposed._display import quoted
from wellposed.files.tables import Table, read_table

_OPTUNA = {"number", "state", "value", "values_0", "datetime_start", "duration"}
_SKLEARN = ("mean_test_", "rank_test_", "mean_fit_time", "split0_test_")


@dataclass(frozen=True, eq=False)
class Trials:
    """Points and their values, ready for `LME.fit(t.X, t.f, minima=t.minima, basins=t.basins)`.

    Attributes:
        X: The inputs, as a DataFrame. One on a logarithmic scale is named "log10(NAME)". Its index
            holds the rows' labels in the table, or their lines in a file.
        f: The values to minimize, which are the target's negatives if that is maximized.
        target: The name of f: that of its column, after a minus sign if it is maximized.
        failed: How many trials were left out, because they did not finish or have no value.
        minima: The rows of X that a column named "minimum" marks, or None.
        basins: The labels in the column that `basins` named, or None.
    """

    X: pd.DataFrame
    f: NDArray[np.float64]
    target: str
    failed: int
    minima: NDArray[np.intp] | None
    basins: np.ndarray | None


def search_columns(columns: Iterable[object]) -> tuple[list[str], str | None]:
    """Return a search's parameters and its maker, "Optuna" or "scikit-learn", or else None."""
    names = [name for name in columns if isinstance(name, str)]
    if (found := [n for n in names if n.startswith("params_")]) and _OPTUNA & set(names):
        return found, "Optuna"
    found = [name for name in names if name.startswith("param_")]
    scored = any(name.startswith(_SKLEARN) for name in names)
    return (found, "scikit-learn") if found and scored else ([], None)


def read_trials(
    table: Any,
    target: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
    maximize: bool | None = None,
    log: Sequence[str] = (),
    basins: str | None = None,
    **reading: Any,
) -> Trials:
    """Take the inputs and the objective out of a table.

    Of Optuna's `trials_dataframe()` and scikit-learn's `cv_results_`, only the parameters are
    inputs, and failed trials are left out with a warning. A categorical input is refused, since
    there is no downhill between categories.

    Args:
        table: A DataFrame, a dict of columns, or the path of a file.
        target: The objective's column: by default "value", "mean_test_score" or "f".
        inputs: The input columns. A search's parameters may go without their prefix.
        maximize: Whether higher is better. By default only scikit-learn's test scores are.
        log: The inputs to take the logarithm of.
        basins: A column that labels each row's basin.
        reading: For a file, its `sheet` or `encoding`.
    """
    named = isinstance(table, str | os.PathLike)
    columns = _Columns(read_table(table, **reading) if named or reading else table)
    parameters, maker = search_columns(columns.names)
    usual = {"Optuna": "value", "scikit-learn": "mean_test_score", None: "f"}[maker]
    target = columns.named(target or usual, ". Name the objective's column with target=")
    flag, basins = columns.find("minimum"), basins and columns.named(basins)
    names = [*dict.fromkeys(map(columns.named, _listed(inputs)))] or parameters
    names = names or columns.others([target, flag, basins])
    if target in names:
        raise ValueError(f"{target!r} is the target, so it cannot be an input too")

    f = pd.to_numeric(columns.values(target, strict=not maker), errors="coerce").astype(float)
    done = np.isfinite(f) if maker else pd.Series(True, f.index)
    if maker == "Optuna" and "state" in columns.names:
        done &= columns.values("state").astype(str).str.upper().str.endswith("COMPLETE")
    if not done.any():
        raise ValueError(f"none of the {len(f):,} trials finished with a number for {target!r}")
    if failed := int((~done).sum()):
        message = f"left out {failed:,} of {len(f):,} trials, which failed or did not finish"
        warnings.warn(message, stacklevel=2)

    X, logs, done = {}, [*map(columns.named, _listed(log))], done.to_numpy()
    if unused := [name for name in logs if name not in names]:
        raise ValueError(f"{unused[0]!r} is no input, so it has no logarithm to take")
    for name in names:
        cells = columns.values(name, strict=not maker)[done]
        if maker and len(names) > 1 and cells.astype(str).nunique(dropna=False) == 1:
            continue  # the search did not vary it
        x = _numeric(cells, name)
        if name in logs and (x <= 0).any():
            raise ValueError(f"{name!r} has the value {x.min():g}, which has no logarithm")
        if name not in logs and 0 < 100 * x.min() <= x.max() and 10 * x.median() <= x.max():
            advice = "list it in log= (--log), or minima at its low end may merge"
            warnings.warn(f"input {name!r} spans decades; {advice}", stacklevel=2)
        X[f"log10({name})" if name in logs else name] = np.log10(x) if name in logs else x
        if not (flag or inputs) and "min" in str(name).lower() and set(x) == {0, 1}:
            advice = "if it marks the minima, rename it 'minimum'"
            warnings.warn(f"column {name!r} is read as an input; {advice}", stacklevel=2)

    minima = None if flag is None else np.flatnonzero(columns.flags(flag)[done])
    if minima is not None and len(minima) == 0:
        raise ValueError(f"column {flag!r} marks no row; remove it to have the minima inferred")
    if maximize is None:
        maximize = maker == "scikit-learn" and "_test_" in target and target[:4] not in "rank std_"
    labels = columns.values(basins).to_numpy()[done] if basins else None
    sign, title = (-1, f"-{target}") if maximize else (1, str(target))
    return Trials(pd.DataFrame(X), sign * f.to_numpy()[done], title, failed, minima, labels)


def logged(name: str) -> str | None:
    """Return the column of which an input with this name is the logarithm, if it is one."""
    return name[6:-1] if name.startswith("log10(") and name.endswith(")") else None


def with_logarithms(table: Any, names: Sequence[str]) -> Any:
    """Return the inputs `names` of a DataFrame that has yet to have their logarithms taken.

    Any other table is returned as it is.
    """
    if not isinstance(table, pd.DataFrame):
        return table
    sources = {name: logged(name) for name in names if name not in table}
    if not sources or not all(source and source in table for source in sources.values()):
        return table
    table = table.copy()
    for name, source in sources.items():
        if ((x := _numeric(table[source], str(source))) <= 0).any():
            raise ValueError(f"{source!r} has the value {x.min():g}, which has no logarithm")
        table[name] = np.log10(x)
    return table[list(names)]


def _listed(names: Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else () if names is None else names


def _numeric(cells: pd.Series, name: str) -> pd.Series:
    numbers = pd.to_numeric(cells.astype(object), errors="coerce").astype(float)
    if np.isfinite(numbers).all():
        return numbers
    odd = cells[~np.isfinite(numbers)]
    fault = f"is categorical, with values such as {str(odd.iloc[0])[:40]!r}"
    if odd.isna().all():
        fault = f"has no value in {len(odd):,} rows"
    raise ValueError(
        f"input {name!r} {fault}. Keep the rows of one of its cases, or list the other inputs "
        "with inputs="
    )


class _Columns:
    """The columns of a file or of a DataFrame, alike."""

    def __init__(self, table: Any) -> None:
        self.file = table if isinstance(table, Table) else None
        self.frame = pd.DataFrame(index=table.lines) if self.file else pd.DataFrame(table)
        if self.frame.columns.nlevels > 1:  # as Optuna gives them with multi_index=True
            self.frame.columns = ["_".join(filter(None, parts)) for parts in self.frame.columns]
        self.names = list(table.columns if self.file else self.frame.columns)

    def find(self, name: str) -> str | None:
        return self.file.find(name) if self.file else name if name in self.names else None

    def named(self, name: str, advice: str = "") -> str:
        for spelling in (name, f"params_{name}", f"param_{name}"):
            if (found := self.find(spelling)) is not None:
                return found
        shown = quoted(self.names, 30)
        where = self.file.path if self.file else "the table"
        raise ValueError(f"{where} has no column {name!r}; its columns are {shown}{advice}")

    def others(self, taken: list[str | None]) -> list[str]:
        return self.file.inputs(taken) if self.file else [n for n in self.names if n not in taken]

    def flags(self, name: str) -> NDArray[np.bool_]:
        return (
            self.file.flags(name) if self.file else _numeric(self.frame[name], name).to_numpy() > 0
        )

    def values(self, name: str, *, strict: bool = False) -> pd.Series:
        """Return numbers or, unless `strict`, else text. A file names the line of a bad cell."""
        if not self.file:
            return _numeric(self.frame[name], name) if strict else self.frame[name]
        try:
            return pd.Series(self.file.numbers(name, missing=not strict), self.frame.index)
        except ValueError:
            if strict:
                raise
            return pd.Series(self.file.text(name), self.frame.index, dtype=object).replace("", None)
