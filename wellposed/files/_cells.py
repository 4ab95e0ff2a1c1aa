"""From the lines of a CSV file to a grid of text: its separator, its header and its rows."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wellposed.files import _numbers

_DELIMITERS = "\t;|, "  # a tie goes to the earlier one: "1,5;2,5" has two cells, not three
_SAMPLE_LINES = 200
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_TEXT = np.dtypes.StringDType()

Cells = tuple[list[str], np.ndarray, NDArray[np.intp]]
_Row = tuple[int, list[str]]


def split(path: Path, lines: Iterator[str], most: int) -> Cells:
    """Return the columns' names, at most `most` cells, and the line on which each row starts."""
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    if any("\0" in line for line in sample):  # as in UTF-16 that is read a byte at a time
        raise UnicodeError("it holds null characters")
    sample[:1] = [line.removeprefix("\ufeff") for line in sample[:1]]
    delimiter = max(_DELIMITERS, key=lambda mark: _regularity(sample, mark))
    return table(path, _rows(itertools.chain(sample, lines), delimiter), most)


def guarded(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _numbers.is_number(text) else text


def unguarded(cell: str) -> str:
    """Undo `guarded`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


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


def table(path: Path, rows: Iterator[_Row], most: int) -> Cells:
    """The same as `split`, from rows that are split already and numbered by their lines."""
    top = list(itertools.islice(rows, _SAMPLE_LINES))
    if not top:
        raise ValueError(f"{path} is empty")
    start = _header(path, top)
    header_line, header = top[start]
    names = [unguarded(cell.strip()) for cell in header]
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
        if len(lines) * width > most:
            raise ValueError(f"{path} has more than the limit of {most:,} cells")
        blocks.append(np.strings.strip(np.array([row for _, row in block], dtype=_TEXT)))
    if not blocks:
        raise ValueError(f"{path} has a header but no rows")
    cells = np.concatenate(blocks)
    used = [j for j, name in enumerate(names) if name or (cells[:, j] != "").any()]
    names = [names[j] or (f"column {j + 1}" if j != used[0] else "") for j in used]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{path}, line {header_line}: {count} columns are named {name!r}")
    return names, cells if len(used) == width else cells[:, used], np.array(lines)
