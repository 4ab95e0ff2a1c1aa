"""CSV tables in and out, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import itertools
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wellposed.files import _numbers
from wellposed.files.atomic import replacing

MAX_BYTES = 1_000_000_000
MAX_CELLS = 100_000_000

_DELIMITERS = "\t;|, "  # a tie goes to the earlier one: "1,5;2,5" has two cells, not three
_SAMPLE_LINES = 200
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
_TRUE = ["true", "yes", "y", "t"]
_FALSE = ["false", "no", "n", "f", ""]
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBERLIKE = re.compile(r"\W*\d|(nan|-?inf|true|false)$", re.IGNORECASE)
_TEXT = np.dtypes.StringDType()

_Row = tuple[int, list[str]]


class Table:
    """The cells of a CSV file. Columns are looked up by name, whatever the case and spacing.

    Attributes:
        path: The file.
        columns: The names in its header.
        lines: The line of the file on which each row starts, counted from 1.
    """

    def __init__(
        self, path: Path, columns: list[str], cells: NDArray[Any], lines: NDArray[np.intp]
    ) -> None:
        self.path, self.columns, self.lines = path, columns, lines
        self._cells = dict(zip(columns, cells.T, strict=True))

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """Return the header's spelling of `name`, or None if there is no such column."""
        if name in self._cells:
            return name
        matches = self._spellings.get(_folded(name), [])
        if len(matches) > 1:
            raise ValueError(f"{self.path}: {name!r} could be any of the columns {matches}")
        return matches[0] if matches else None

    def column(self, name: str) -> str:
        """Return the header's spelling of `name`; raise ValueError if there is no such column."""
        found = self.find(name)
        if found is None:
            shown = ", ".join(map(repr, self.columns[:12])) + ", ..." * (len(self.columns) > 12)
            raise ValueError(f"{self.path} has no column {name!r}; its columns are {shown}")
        return found

    def inputs(self, exclude: Iterable[str | None] = ()) -> list[str]:
        """Return the columns other than `exclude`, and other than a saved row index.

        A column of names or remarks, in which nothing looks like a number, is left out with a
        warning.
        """
        skip = {self.find(name) for name in exclude if name is not None}
        skip |= {"", "Unnamed: 0"} & {self.columns[0]}
        names = [name for name in self.columns if name not in skip]
        notes = [name for name in names if not any(map(_NUMBERLIKE.match, self._cells[name]))]
        if len(notes) == len(names):
            raise ValueError(f"{self.path} has no numeric input columns among {self.columns[:12]}")
        for name in notes:
            warnings.warn(f"{self.path}: left out column {name!r}: it has no numbers", stacklevel=2)
        return [name for name in names if name not in notes]

    def text(self, name: str) -> NDArray[np.str_]:
        """Return a column as text."""
        return np.array([_unguarded(cell) for cell in self._cells[self.column(name)]], dtype=str)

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
            words = np.strings.lower(self._cells[name])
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
        cells, values = np.strings.lower(self._cells[name]), self._parsed(name)
        true = _among(cells, _TRUE) | (values == 1)
        bad = np.flatnonzero(~(true | _among(cells, _FALSE) | (values == 0)))
        if len(bad):
            self._refuse(name, bad, "0, 1, TRUE or FALSE")
        return true

    def target(self, name: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Return a column of labels, and which rows have one.

        The labels are floats if all are numbers, and text otherwise. A few words among many
        different numbers are taken for typing mistakes, and refused.
        """
        name = self.column(name)
        values = self._parsed(name)
        numeric = np.isfinite(values)
        other = np.flatnonzero(~numeric)
        words = self._cells[name][other[~self._absent(name, other)]]
        if len(words) == 0 or len(set(values[numeric])) > max(10, len(set(words))):
            return self.numbers(name, missing=True), numeric
        labels = self.text(name)
        return labels, labels != ""

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.columns:
            spellings.setdefault(_folded(name), []).append(name)
        return spellings

    @cached_property
    def _marks(self) -> set[str]:
        return set().union(*(_numbers.marks(cells[:1000]) for cells in self._cells.values()))

    def _parsed(self, name: str) -> NDArray[np.float64]:
        try:
            return _numbers.parse(self._cells[name], self._marks)
        except _numbers.AmbiguousError as error:
            cell = self._cells[name][error.row]
            raise ValueError(
                f"{self._where(name, error.row)}: {cell!r} could hold a decimal mark or a "
                "thousands separator; save the table with decimal points and no separators"
            ) from None

    def _absent(self, name: str, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        return _among(np.strings.lower(self._cells[name][rows]), _MISSING)

    def _where(self, name: str, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}, column {name!r}"

    def _refuse(self, name: str, rows: NDArray[np.intp], expected: str) -> NoReturn:
        cell = self._cells[name][rows[0]]
        found = repr(cell[:40]) if cell else "an empty cell"
        more = f" (and {len(rows) - 1:,} more in this column)" * (len(rows) > 1)
        raise ValueError(f"{self._where(name, rows[0])}: expected {expected}, found {found}{more}")


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a UTF-8 table that has a header.

    Cells may be separated by commas, semicolons, tabs, bars or spaces. Blank rows, and a title or
    comments above the header, are passed over.

    Raises:
        ValueError: If the file is not such a table, or is past `MAX_BYTES` or `MAX_CELLS`.
    """
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES / 1e9:g} GB for a table")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            sample = list(itertools.islice(file, _SAMPLE_LINES))
            delimiter = max(_DELIMITERS, key=lambda mark: _regularity(sample, mark))
            return _table(path, _rows(itertools.chain(sample, file), delimiter))
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from None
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


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[_Row]:
    """Yield each row that is not blank, with the line on which it starts."""
    if delimiter == " ":
        lines = (line.strip().removeprefix("# ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}; is a quote left open?") from None


def _regularity(sample: list[str], delimiter: str) -> float:
    """Count the rows that `delimiter` splits into the usual number of cells."""
    try:
        rows = [row for _, row in _rows(sample, delimiter)]
    except csv.Error:
        return 0
    width, count = max(Counter(map(len, rows)).items(), key=lambda n: n[::-1], default=(1, 0))
    if width == 1:
        return 0
    if delimiter == " " and any(mark in "".join(rows[-1]) for mark in _DELIMITERS[:-1]):
        return 0
    return count


def _header(path: Path, top: list[_Row]) -> int:
    """Find the first row that spans the table. What stands above it is a title."""
    usual = max(Counter(len(row) for _, row in top).items(), key=lambda n: n[::-1])[0]
    filled = [[j for j, cell in enumerate(row) if cell.strip()] for _, row in top]
    spans = [js[-1] + 1 for js, (_, row) in zip(filled, top, strict=True) if len(row) == usual]
    width = sorted(spans)[len(spans) // 2]
    wordy = 0  # the rows above the first that is mostly numbers
    for _, row in top:
        if 2 * sum(map(_numbers.is_number, row)) >= width:
            break
        wordy += 1
    # A header may itself be mostly numbers, such as wavelengths.
    for candidates in (range(wordy if wordy < len(top) else 1), range(wordy + 1)):
        best = max(candidates, key=lambda i: len(filled[i]), default=None)
        if best is not None and filled[best][-1] + 1 >= width:
            line, row = top[best]
            named = [row[j] for j in filled[best]]
            counted = named == [str(j) for j in range(len(named))]  # as pandas names them
            if (counted and len(named) > 1) or not all(map(_numbers.is_number, named)):
                return best
    line = top[min(wordy, len(top) - 1)][0]
    raise ValueError(f"{path} needs a header above line {line} that names all its {width} columns")


def _table(path: Path, rows: Iterator[_Row]) -> Table:
    top = list(itertools.islice(rows, _SAMPLE_LINES))
    if not top:
        raise ValueError(f"{path} is empty")
    start = _header(path, top)
    header_line, header = top[start]
    names = [_unguarded(cell.strip()) for cell in header]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes it
    while not names[-1]:
        names.pop()
    width = len(names)
    rows = itertools.chain(top[start + 1 :], rows)
    blocks, lines = [], list[int]()
    while block := list(itertools.islice(rows, 1 + 200_000 // width)):
        for line, row in block:
            if len(row) < width or any(map(str.strip, row[width:])):
                raise ValueError(
                    f"{path}, line {line}: found {len(row)} cells, but the header on line "
                    f"{header_line} names {width} columns"
                )
            del row[width:]
            lines.append(line)
        if len(lines) * width > MAX_CELLS:
            raise ValueError(f"{path} has more than the limit of {MAX_CELLS:,} cells")
        blocks.append(np.strings.strip(np.array([row for _, row in block], dtype=_TEXT)))
    if not blocks:
        raise ValueError(f"{path} has a header but no rows")
    cells = np.concatenate(blocks)
    used = [j for j, name in enumerate(names) if name or (cells[:, j] != "").any()]
    names = [names[j] or (f"column {j + 1}" if j != used[0] else "") for j in used]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{path}, line {header_line}: {count} columns are named {name!r}")
    return Table(path, names, cells if len(used) == width else cells[:, used], np.array(lines))


def _among(cells: NDArray[Any], words: list[str]) -> NDArray[np.bool_]:
    return np.logical_or.reduce([cells == word for word in words])


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and not _numbers.is_number(value) else value
    return "" if value != value else value


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
