"""Read the MPS format, fixed or free.

HiGHS's reader is not used: it takes some names for keywords, merges sets that are alternatives, and
passes over parts of a file in silence.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from wellposed.interchange import spelling
from wellposed.interchange.listing import INFINITE, TRUNCATED, Listing, chosen_objective, decoded

Sections = dict[str, list[tuple[int, str]]]  # the lines of each, with their numbers
Entries = dict[tuple[int, int], float]

_TRIANGLES = ("QUADOBJ", "QSECTION")  # They list half of a symmetric matrix, and QMATRIX all of it.
_READ = ("ROWS", "LAZYCONS", "COLUMNS", "RHS", "RANGES", "BOUNDS", "QMATRIX", *_TRIANGLES)
_SETTINGS = ("NAME", "OBJSENSE", "OBJSENS", "OBJNAME")
_REFUSED = {
    "QCMATRIX": "quadratic constraints",
    "CSECTION": "conic constraints",
    "SOS": "SOS constraints",
    "INDICATORS": "indicator constraints",
}
_FIXED_FIELDS = re.compile(r" (.{2}) (.{8})  (.{8})  (.{12})   (.{8})  (.{12})\s*")
_FIXED_COMMENT = re.compile(r"(?:(?<=^.{14})|(?<=^.{39}))\$.*")
# What each type of bound sets. None stands for the line's number.
_BOUNDS: dict[str, dict[str, float | None]] = {
    "LO": {"lower": None},
    "UP": {"upper": None},
    "FX": {"lower": None, "upper": None},
    "FR": {"lower": -np.inf, "upper": np.inf},
    "MI": {"lower": -np.inf},
    "PL": {"upper": np.inf},
    "BV": {"lower": 0, "upper": 1, "integer": 1},
    "LI": {"lower": None, "integer": 1},
    "UI": {"upper": None, "integer": 1},
    "SC": {"upper": None, "semi-continuous": 1},
    "SI": {"upper": None, "semi-integer": 1},
}


def _heading(line: str, section: str) -> str | None:
    """The section that a line starts. Some files indent headings, and some indent nothing."""
    first, *rest = line.split()
    word, flush = first.upper(), not line[0].isspace()
    if section in ("", "ENDATA") or len(rest) == 0:
        if word in (*_READ, *_SETTINGS, *_REFUSED, "ENDATA"):
            return word
        return word if flush and not rest and section in _READ else None
    named = word in (*_SETTINGS[1:], "QSECTION", "QCMATRIX") and len(rest) == 1
    return word if named or (word == "CSECTION" and flush) else None


def _sections(text: str) -> Sections:
    sections: Sections = defaultdict(list)
    section, ended = "", False
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("*"):
            continue
        if (heading := _heading(line, section)) is None:
            sections[section].append((number, line))
            continue
        section, (_, *rest) = heading, line.split(maxsplit=1)
        # An old way to state a QP is an LP, followed by a second file with the quadratic part.
        if ended and section not in ("NAME", "QMATRIX", *_TRIANGLES, "ENDATA"):
            raise ValueError(f"line {number}: the section {section} follows ENDATA")
        ended |= section == "ENDATA"
        own = sections[section]
        if rest and section in (*_SETTINGS, "QSECTION"):
            (sections["OWNERS"] if section == "QSECTION" else own).append((number, rest[0]))
    if section != "ENDATA":
        raise ValueError(f"{TRUNCATED}, or is not in MPS format: it lacks the line ENDATA")
    if not {"ROWS", "COLUMNS"} <= sections.keys():
        raise ValueError("it is not in MPS format: it lacks the section ROWS or COLUMNS")
    for name, lines in sections.items():
        if lines and name not in ("", *_READ, *_SETTINGS, "OWNERS", "ENDATA"):
            what = _REFUSED.get(name, "such sections")
            raise ValueError(f"it has the section {name}, and {what} are not supported")
    return sections


def _fixed(line: str) -> list[str]:
    """The fields by their columns, in which a name may hold spaces."""
    if not (found := _FIXED_FIELDS.fullmatch(_FIXED_COMMENT.sub("", line).ljust(61))):
        raise ValueError("it is not in fixed columns")
    return [field.strip() for field in found.groups() if field.strip()]


def _number(word: str) -> float:
    try:
        value = float(word.upper().replace("D", "E").replace("_", "?"))
    except ValueError:
        value = np.nan
    if value != value:
        raise ValueError(f"expected a number, but found {word!r}")
    return value


def _limit(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < INFINITE, values, np.copysign(np.inf, values))


class _Reader:
    """One reading of the sections, with one way to split a line into fields."""

    def __init__(self, sections: Sections, split: Callable[[str], list[str]]) -> None:
        self.rows: dict[str, int] = {}
        self.columns: dict[str, int] = {}
        self.senses: list[str] = []
        self.matrix: Entries = {}
        self.quadratic: Entries = {}
        self.numbers: dict[str, dict[int, float]] = defaultdict(dict)  # by row, or by column
        self._sets: dict[str, str] = {}
        self._marked = False
        steps = [self._row, self._row, self._column, self._side, self._side, self._bound]
        for section, step in zip(_READ, steps + [self._product] * 3, strict=True):
            for number, line in sections.get(section, []):
                try:
                    step(section, self._uncommented(split(line), section))
                except ValueError as error:
                    raise ValueError(f"line {number}: {error}") from None

    def _uncommented(self, words: list[str], section: str) -> list[str]:
        """A $ at the start of the third field, or of a later one, begins a comment."""
        for k in range(2 if section in ("ROWS", "LAZYCONS", "BOUNDS") else 1, len(words)):
            if words[k][0] == "$" and words[k] not in self.rows and words[k] not in self.columns:
                return words[:k]
        return words

    def _position(self, name: str, what: str) -> int:
        known = self.rows if what == "row" else self.columns
        if name not in known:
            raise ValueError(f"it names the {what} {name!r}, which {what.upper()}S lacks")
        return known[name]

    def _pairs(self, words: list[str], what: str = "row") -> Iterator[tuple[int, float]]:
        if not words or len(words) % 2:
            raise ValueError(f"expected the name of a {what} and a number, once or twice")
        for name, number in zip(words[::2], words[1::2], strict=True):
            yield self._position(name, what), _number(number)

    def _one_set(self, section: str, name: str) -> None:
        if (first := self._sets.setdefault(section, name)) != name:
            raise ValueError(
                f"{section} has a second set, {name!r}, which is an alternative to {first!r}. "
                "Delete one, or give them one name to have both"
            )

    def _row(self, section: str, words: list[str]) -> None:
        if len(words) != 2 or words[0].upper() not in ("N", "L", "G", "E"):
            raise ValueError("expected N, L, G or E, and the name of a row")
        if self.rows.setdefault(words[1], len(self.senses)) != len(self.senses):
            raise ValueError(f"2 rows are named {words[1]!r}")
        self.senses.append(words[0].upper())

    def _column(self, section: str, words: list[str]) -> None:
        if len(words) == 3 and words[2].strip("'").upper() in ("INTORG", "INTEND"):
            self._marked = "INTORG" in words[2].upper()
            return
        column = self.columns.setdefault(words[0], len(self.columns))
        if self._marked:
            self.numbers["integer"][column] = 1
        for row, value in self._pairs(words[1:]):
            if (row, column) in self.matrix:
                raise ValueError(f"a coefficient of {words[0]!r} is given twice")
            self.matrix[row, column] = value

    def _side(self, section: str, words: list[str]) -> None:
        if len(words) % 2:
            self._one_set(section, words.pop(0))
        for row, value in self._pairs(words):
            if self.numbers[section].setdefault(row, value) != value:
                raise ValueError(f"a row has two values in {section}")

    def _bound(self, section: str, words: list[str]) -> None:
        kind, *rest = words
        if (sets := _BOUNDS.get(kind.upper())) is None or not 1 <= len(rest) <= 3:
            raise ValueError("expected a type of bound such as UP, a set, a column and a number")
        value, needed = 0.0, None in sets.values()
        if needed or len(rest) == 3 or (len(rest) == 2 and rest[1] not in self.columns):
            value = _number(rest.pop())
        if len(rest) == 2:
            self._one_set(section, rest[0])
        column = self._position(rest[-1] if rest else "", "column")
        for what, number in sets.items():
            number = value if number is None else number
            if self.numbers[what].setdefault(column, number) != number:
                raise ValueError(f"{rest[-1]!r} has two {what} bounds")

    def _product(self, section: str, words: list[str]) -> None:
        i = self._position(words[0], "column")
        for j, value in self._pairs(words[1:], "column"):
            if (i, j) in self.quadratic:
                raise ValueError(f"a quadratic coefficient of {words[0]!r} is given twice")
            self.quadratic[i, j] = value
            if section in _TRIANGLES:
                self.quadratic[j, i] = value

    def vector(self, what: str, default: float) -> np.ndarray:
        vector = np.full(len(self.rows if what in ("RHS", "RANGES") else self.columns), default)
        vector[list(self.numbers[what])] = list(self.numbers[what].values())
        return vector


def _sparse(entries: Entries, shape: tuple[int, int]) -> sp.csr_array:
    places = np.array(list(entries), int).reshape(-1, 2).T
    return sp.csr_array((list(entries.values()), places), shape, dtype=float)


def _column_bounds(file: _Reader) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = file.vector("lower", np.nan), file.vector("upper", np.nan)
    if (doubtful := np.isnan(lower) & (upper < 0)).any():
        raise ValueError(
            f"{list(file.columns)[doubtful.argmax()]!r} has a negative upper bound and no lower "
            "one, which readers take in different ways. Add an MI or an LO bound"
        )
    binary = (file.vector("integer", 0) > 0) & np.isnan(lower) & np.isnan(upper)
    upper = np.where(np.isnan(upper), np.where(binary, 1, np.inf), upper)
    return _limit(np.where(np.isnan(lower), 0.0, lower)), _limit(upper)


def _row_bounds(file: _Reader) -> tuple[np.ndarray, np.ndarray]:
    senses, ranges = np.array(file.senses, str), file.vector("RANGES", np.nan)
    sides, width = file.vector("RHS", 0.0), np.abs(ranges)
    width = np.where(np.isnan(width), np.where(senses == "E", 0, np.inf), width)
    below = (senses == "L") | ((senses == "E") & (ranges < 0))
    step = _limit(np.where(below, -width, width))
    far = np.where(np.isinf(step), step, sides + step)
    ends = np.where(below, [far, sides], [sides, far])
    lower, upper = _limit(ends)
    return lower, upper


def _setting(sections: Sections, *names: str) -> str | None:
    words = {line.strip() for name in names for _, line in sections.get(name, [])}
    if len(words) > 1:
        raise ValueError(f"{names[0]} has several values: {', '.join(sorted(words)[:4])}")
    return next(iter(words), None)


@np.errstate(invalid="ignore")
def read_mps(path: Path, content: bytes, objective: str | int | None) -> Listing:
    """What a file holds. Unless told otherwise, the first free row is the objective."""
    text = decoded(content)
    sections = _sections(text)
    try:
        file = _Reader(sections, str.split)
    except ValueError as error:
        try:
            file = _Reader(sections, _fixed)
        except ValueError:
            raise error from None
    pulp = "MAX" if re.search(r"(?im)^\*SENSE:Max", text) else "MIN"
    sense = _setting(sections, "OBJSENSE", "OBJSENS") or pulp
    if not re.fullmatch("(?i)(MAX|MIN)(IMI[SZ]E)?", sense):
        raise ValueError(f"OBJSENSE must be MAX or MIN, not {sense!r}")
    free = [name for name, row in file.rows.items() if file.senses[row] == "N"] or ["objective"]
    wanted = _setting(sections, "OBJNAME") or 0
    goal = free[chosen_objective(wanted if objective is None else objective, free)]
    for _, owner in sections.get("OWNERS", []):
        if owner.strip() != goal:
            raise ValueError(f"quadratic constraints, such as {owner!r}, are not supported")
    n, kept = len(file.columns), np.array(file.senses, str) != "N"
    matrix, quadratic = _sparse(file.matrix, (len(kept), n)), _sparse(file.quadratic, (n, n))
    chosen = np.array([name == goal for name in file.rows], bool) & ~kept
    (lower, upper), (row_lower, row_upper) = _column_bounds(file), _row_bounds(file)
    name_of = spelling.decode if text[2:].startswith(spelling.NOTICE) else str
    return Listing(
        maximize=sense.upper().startswith("MAX"),
        cost=chosen @ matrix,
        offset=0.0 - file.vector("RHS", 0.0)[chosen].sum(),
        matrix=matrix[np.flatnonzero(kept)],
        row_lower=row_lower[kept],
        row_upper=row_upper[kept],
        lower=lower,
        upper=upper,
        start=np.clip(0.0, lower, upper),
        kinds={k: file.vector(k, 0) > 0 for k in ("integer", "semi-continuous", "semi-integer")},
        column_names=list(map(name_of, file.columns)),
        row_names=[name_of(name) for name, row in file.rows.items() if kept[row]],
        objective_name=goal,
        quadratic=(quadratic + quadratic.T) / 2 if file.quadratic else None,
    )
