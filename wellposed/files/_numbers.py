"""Numbers in table cells, written with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands} '\u2019\u00a0\u202f]\d{{3}})+|\d+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+\u2212]?(?:{digits})(?:[eE][-+\u2212]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(".,' \u2019\u00a0\u202f"), mark: ".", "\u2212": "-"})
    for mark in _PATTERNS
}


class AmbiguousError(ValueError):
    """A cell such as 1,234 that its column and its file do not tell how to read."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def is_number(cell: str) -> bool:
    """Say whether the cell is a number under either convention."""
    return bool(_readings(cell.strip()))


def file_marks(columns: Iterable[np.ndarray]) -> set[str]:
    """Return the decimal marks that some cell proves: 0,5 proves a comma, and 1,234 nothing."""
    found = set[str]()
    for cells in columns:
        commas, points = np.strings.count(cells, ","), np.strings.count(cells, ".")
        for telling in (commas > 0, points == 1, points > 1):
            found |= marks(cells[np.flatnonzero(telling)[:50]])
    return found


def parse(cells: np.ndarray, file_marks: set[str]) -> NDArray[np.float64]:
    """Return a column's numbers, with NaN for the cells that are not numbers."""
    if not _holds(cells, "_"):  # float() would read 1_0 as 10
        with suppress(ValueError):
            if "," not in file_marks:
                return cells.astype(float)
            if file_marks == {","} and not _holds(cells, "."):
                return np.strings.replace(cells, ",", ".").astype(float)
    texts = cells.tolist()
    own = marks(texts)
    values: dict[str, float] = {}
    for cell in dict.fromkeys(texts):
        readings = {float(cell.translate(_PLAIN[mark])) for mark in _readings(cell)}
        if len(readings) > 1:
            proven = own or file_marks
            # 1.234 is a thousand only if its own column says so, not on another column's word.
            if "." in cell and not own:
                proven = set() if "," in file_marks else {"."}
            if len(proven) != 1:
                raise AmbiguousError(texts.index(cell))
            readings = {float(cell.translate(_PLAIN[mark])) for mark in proven}
        values[cell] = readings.pop() if readings else math.nan
    return np.array([values[cell] for cell in texts])


def _holds(cells: np.ndarray, mark: str) -> bool:
    return bool((np.strings.find(cells, mark) >= 0).any())


def marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that these cells prove."""
    return {found[0] for found in map(_readings, set(cells)) if len(found) == 1}


def _readings(cell: str) -> list[str]:
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
