"""Tables in, as people and spreadsheets save them, and CSV out."""

from __future__ import annotations

import csv
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wellposed._display import quoted
from wellposed.files import _cells, _numbers, _workbook
from wellposed.files.atomic import replacing

MAX_BYTES = 1_000_000_000
MAX_CELLS = 100_000_000

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
_TRUE = ["true", "yes", "y", "t"]
_FALSE = ["false", "no", "n", "f", ""]
_SERIAL = ["#", "id", "idx", "index", "no", "nr", "row", "run", "sample", "trial"]
_NUMBERLIKE = re.compile(r"\W*\d|(nan|-?inf|true|false)$", re.IGNORECASE)
_AMOUNT = re.compile(r"[-(]?([$€£¥₹]\s*-?[\d.,\s]+|[\d.,\s]+[%$€£¥₹])\)?")


class Table:
    """The cells of a table. Columns are looked up by name, whatever the case and spacing.

    Attributes:
        path: The file.
        columns: The names in its header.
        lines: The line of the file on which each row starts, or its row in a sheet, from 1.
    """

    def __init__(
        self,
        path: Path,
        columns: list[str],
        cells: np.ndarray,
        lines: NDArray[np.intp],
        typed: set[str] | None = None,
    ) -> None:
        # Of a workbook: the numbers stored as text. Only they can have a decimal comma.
        self._typed = typed
        self.path, self.columns, self.lines = path, columns, lines
        self._columns = dict(zip(columns, cells.T, strict=True))

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """Return the header's spelling of `name`, or None if there is no such column."""
        if name in self._columns:
            return name
        matches = self._spellings.get(_folded(name), [])
        if len(matches) > 1:
            raise ValueError(f"{self.path}: {name!r} could be any of the columns {matches}")
        return matches[0] if matches else None

    def column(self, name: str) -> str:
        """Return the header's spelling of `name`; raise ValueError if there is no such column."""
        found = self.find(name)
        if found is None:
            raise ValueError(
                f"{self.path} has no column {name!r}; its columns are {quoted(self.columns)}"
            )
        return found

    def inputs(self, exclude: Iterable[str | None] = ()) -> list[str]:
        """Return the columns other than `exclude`, and other than a saved row index.

        Two more kinds are left out with a warning: names or remarks, in which nothing looks like
        a number, and serial numbers under a heading such as "id".
        """
        skip = {self.find(name) for name in exclude if name is not None}
        skip |= {"", "Unnamed: 0"} & {self.columns[0]}
        names = [name for name in self.columns if name not in skip]
        left_out = {name: reason for name in names if (reason := self._not_an_input(name))}
        if len(left_out) == len(names):
            raise ValueError(f"{self.path} has no numeric input columns among {self.columns[:12]}")
        for name, reason in left_out.items():
            warnings.warn(f"{self.path}: left out column {name!r}: {reason}", stacklevel=2)
        return [name for name in names if name not in left_out]

    def text(self, name: str) -> NDArray[np.str_]:
        """Return a column as text."""
        return np.array(
            [_cells.unguarded(cell) for cell in self._columns[self.column(name)]], dtype=str
        )

    def numbers(self, names: str | Sequence[str], *, missing: bool = False) -> NDArray[np.float64]:
        """Return one column as a vector, or several as a matrix, of finite numbers.

        With `missing`, a cell that is empty or says NA or NaN becomes NaN instead of an error.
        """
        if not isinstance(names, str):
            matrix = np.empty((len(self), len(names)))
            for j, name in enumerate(names):
                matrix[:, j] = self.numbers(name, missing=missing)
            return matrix
        name = self.column(names)
        values = self._parsed(name)
        bad = np.flatnonzero(~np.isfinite(values))
        if len(bad) == len(self):
            words = np.strings.lower(self._columns[name])
            if _among(words, ["true", "false"]).all():
                return (words == "true").astype(float)
        if missing:
            bad = bad[~self._absent(name, bad)]
        if len(bad):
            self._refuse(name, bad, "a finite number")
        return values

    def flags(self, name: str) -> NDArray[np.bool_]:
        """Return a column of 0/1, TRUE/FALSE or yes/no as booleans. An empty cell is False."""
        name = self.column(name)
        cells, values = np.strings.lower(self._columns[name]), self._parsed(name)
        true = _among(cells, _TRUE) | (values == 1)
        bad = np.flatnonzero(~(true | _among(cells, _FALSE) | (values == 0)))
        if len(bad):
            self._refuse(name, bad, "0, 1, TRUE or FALSE")
        return true

    def target(self, name: str) -> tuple[np.ndarray, NDArray[np.bool_]]:
        """Return a column of labels, and which rows have one.

        The labels are floats if all are numbers, and text otherwise. A few words among many
        different numbers are taken for typing mistakes, and refused. So are many different
        amounts such as $12.50 or 3 %, which are no classes.
        """
        name = self.column(name)
        values = self._parsed(name)
        numeric = np.isfinite(values)
        other = np.flatnonzero(~numeric)
        words = self._columns[name][other[~self._absent(name, other)]]
        if len(words) == 0 or len(set(values[numeric])) > max(10, len(set(words))):
            return self.numbers(name, missing=True), numeric
        amounts = [row for row in other if _AMOUNT.fullmatch(self._columns[name][row])]
        if len(set(self._columns[name][amounts])) > 20:
            self._refuse(name, np.array(amounts), "a number without a unit")
        labels = self.text(name)
        return labels, labels != ""

    def emptied(self, name: str, marker: str) -> Table:
        """Return a copy in which a column's cells are empty where they hold this text or number."""
        name = self.column(name)
        marked = self.text(name) == marker
        with suppress(ValueError):
            marked |= float(marker) == self._parsed(name)
        if not marked.any():
            warnings.warn(f"{self.path}: no cell of {name!r} holds {marker!r}", stacklevel=2)
        columns = self._columns | {name: np.where(marked, "", self._columns[name])}
        cells = np.column_stack(list(columns.values()))
        return Table(self.path, self.columns, cells, self.lines, self._typed)

    def lacks(self, names: Sequence[str]) -> list[str]:
        """Return those of `names` that have no column of their own."""
        found = {name: self.find(name) for name in names}
        # Inputs named "a" and "A" must not both be read from one of those columns.
        return [name for name, at in found.items() if at is None or (at != name and at in found)]

    def beside(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Return the columns as they were typed, and then the results under unused names."""
        columns = {name: self.text(name) for name in self.columns}
        for name, values in results.items():
            while name in columns or self.find(name) is not None:
                name = f"new_{name}"
            columns[name] = values
        return columns

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.columns:
            spellings.setdefault(_folded(name), []).append(name)
        return spellings

    @cached_property
    def _marks(self) -> set[str]:
        if self._typed is None:
            return _numbers.file_marks(self._columns.values())
        return _numbers.marks(self._typed)

    def _not_an_input(self, name: str) -> str | None:
        cells = self._columns[name]
        if not any(map(_NUMBERLIKE.match, cells)):
            return "it has no numbers"
        serial = _folded(name).rstrip(".") in _SERIAL and np.strings.isdigit(cells).all()
        return "it only numbers the rows" if serial and len(set(cells)) == len(cells) else None

    def _parsed(self, name: str) -> NDArray[np.float64]:
        cells, values = self._columns[name], np.empty(len(self))
        written = np.arange(len(self))
        if self._typed is not None:
            typed = np.array([cell in self._typed for cell in cells.tolist()])
            values[~typed], written = _numbers.parse(cells[~typed], {"."}), written[typed]
            cells = cells[typed]
        try:
            values[written] = _numbers.parse(cells, self._marks)
        except _numbers.AmbiguousError as error:
            raise ValueError(
                f"{self._where(name, written[error.row])}: {cells[error.row]!r} could hold a "
                "decimal mark or a thousands separator; save the table with decimal points and no "
                "separators"
            ) from None
        return values

    def _absent(self, name: str, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        return _among(np.strings.lower(self._columns[name][rows]), _MISSING)

    def _where(self, name: str, row: int) -> str:
        unit = "line" if self._typed is None else "row"
        return f"{self.path}, {unit} {self.lines[row]}, column {name!r}"

    def _refuse(self, name: str, rows: NDArray[np.intp], expected: str) -> NoReturn:
        cell = self._columns[name][rows[0]]
        found = repr(cell[:40]) if cell else "an empty cell"
        more = f" (and {len(rows) - 1:,} more in this column)" * (len(rows) > 1)
        raise ValueError(f"{self._where(name, rows[0])}: expected {expected}, found {found}{more}")


def read_table(
    path: str | os.PathLike[str], *, sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a table that has a header, from text or from an .xlsx workbook.

    Cells may be separated by commas, semicolons, tabs, bars or spaces. Blank rows, and a title or
    comments above the header, are passed over.

    Args:
        path: The file.
        sheet: The name of a workbook's sheet; by default the first that shows any cells.
        encoding: That of a text file; UTF-8 by default.

    Raises:
        ValueError: If the file is not such a table, or is past `MAX_BYTES` or `MAX_CELLS`.
    """
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES / 1e9:g} GB for a table")
    if path.suffix.lower() in _workbook.OTHER_SUFFIXES:
        raise ValueError(f"{path}: {path.suffix} files are not read; save it as .xlsx or as CSV")
    if path.suffix.lower() in _workbook.SUFFIXES:
        if encoding is not None:
            raise ValueError(f"--encoding applies only to text, and {path} is a workbook")
        cells, typed = _workbook.split(path, sheet, MAX_CELLS, MAX_BYTES)
        return Table(path, *cells, typed)
    if sheet is not None:
        raise ValueError(f"--sheet applies only to an .xlsx workbook, which {path} is not")
    try:
        file = path.open(encoding=encoding or "utf-8", newline="")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown; try cp1252 or utf-16") from None
    try:
        with file:
            return Table(path, *_cells.split(path, file, MAX_CELLS))
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text; name its encoding with --encoding, such "
            'as cp1252 or utf-16, or save it as "CSV UTF-8"'
        ) from None
    except csv.Error as error:
        raise ValueError(f"{path}, {error}") from None


def write_table(path: str | os.PathLike[str], columns: Mapping[str, ArrayLike]) -> None:
    """Write named columns of equal length as CSV, atomically and at full precision.

    NaN is written as an empty cell. Text that a spreadsheet would run as a formula gets a leading
    apostrophe, which `read_table` takes off again.
    """
    cells = [map(_cell, np.asarray(values).tolist()) for values in columns.values()]
    with replacing(path) as temporary, open(temporary, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(zip(*cells, strict=True))


def _among(cells: np.ndarray, words: list[str]) -> NDArray[np.bool_]:
    return np.logical_or.reduce([cells == word for word in words])


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _cells.guarded(value)
    return "" if value != value else value
