"""AMPL's .nl format, as David Gay describes it in "Writing .nl Files"."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed.interchange import nl_expressions as expressions
from wellposed.interchange.listing import SOS_SUFFIXES, TRUNCATED, Listing, chosen_objective
from wellposed.interchange.nl_expressions import Prefix
from wellposed.interchange.nl_records import BinaryRecords, Records, TextRecords

Terms = list[list[Any]]  # pairs of an index and a number
_HEADER_FIELDS = (3, 2, 2, 2, 2, 2, 2, 2, 5)  # the fewest numbers on lines 2 to 10


class _Parser:
    """Reads the header and every segment, and holds them to the header's counts."""

    def __init__(self, content: bytes) -> None:
        self.records: Records = TextRecords(content)
        self._content = content
        self.defined: dict[int, tuple[Terms, Prefix]] = {}
        self.bodies: dict[str, dict[int, Prefix]] = {"C": {}, "O": {}}
        self.linear: dict[str, dict[int, Terms]] = {"J": {}, "G": {}}
        self.bounds: dict[str, list[tuple[float, float]]] = {}
        self.maximized: dict[int, bool] = {}
        self.start: Terms = []

    def parse(self) -> None:
        self._header()
        letters = []
        while not self.records.finished():
            letters.append(self.records.letter())
            self._segment(letters[-1])
        listed = sum(map(len, self.linear["J"].values()))
        if letters[:1] == ["b"] and "k" not in letters and listed < self._nonzeros[0]:
            # SCIP, which writes in this order, counts a nonlinear row's entries and lists none.
            bodies = (body for row, body in self.bodies["C"].items() if row not in self.linear["J"])
            listed += sum(len({item for item in body if type(item) is int}) for body in bodies)
        found = {
            "constraints": (len(self.bodies["C"]), self.m),
            "objectives": (len(self.bodies["O"]), self.objectives),
            "constraint bounds": (len(self.bounds.get("r", [])), self.m),
            "variable bounds": (len(self.bounds.get("b", [])), self.n),
            "Jacobian entries": (listed, self._nonzeros[0]),
            "gradient entries": (sum(map(len, self.linear["G"].values())), self._nonzeros[1]),
        }
        for what, (count, promised) in found.items():
            if count != promised:
                fault = TRUNCATED if count < promised else "the file is damaged"
                raise ValueError(f"{fault}: it has {count} {what}, and its header says {promised}")

    def _header(self) -> None:
        text = self.records
        assert isinstance(text, TextRecords)
        encoding, *options = text.line().split()
        if encoding[0] not in "gb" or not "".join([encoding[1:] or "0", *options[:1]]).isdecimal():
            raise ValueError("this is not an .nl file, which starts with a line such as 'g3 1 1 0'")
        lines = []
        for least in _HEADER_FIELDS:
            words = text.line().split()
            if len(words) < least or not all(word.isdecimal() for word in words):
                raise ValueError(f"the header needs at least {least} counts here")
            lines.append([*map(int, words), 0, 0, 0, 0])
        sizes, nonlinear, _, curved, functions, discrete, self._nonzeros, _, common = lines
        self.n, self.m, self.objectives = sizes[:3]
        if max(sizes[:3]) > len(self._content):  # Each takes at least a byte.
            raise ValueError(f"{TRUNCATED}: it is too short for the sizes in its header")
        for count, feature in [
            (sizes[5], "logical constraints"),
            (nonlinear[2], "complementarity constraints"),
        ]:
            if count:
                raise ValueError(f"{feature} are not supported")
        self._most_defined = sum(common)
        # Integers come last among the variables that are nonlinear in both constraints and
        # objectives, in constraints only and in objectives only, and last of all.
        ends = (curved[2], curved[0], curved[1], self.n)
        counts = (*discrete[2:5], discrete[0] + discrete[1])
        self.integer = np.zeros(self.n, bool)
        for end, count in zip(ends, counts, strict=True):
            if count and not count <= end <= self.n:
                raise ValueError("the header counts more integer variables than there are")
            self.integer[end - count : end] = True
        if encoding[0] == "b":
            if functions[2] > 2:
                raise ValueError("binary numbers other than IEEE's are not supported")
            offset = len(self._content) - len(self._content.split(b"\n", 10)[-1])
            self.records = BinaryRecords(self._content, offset, "=<>"[functions[2]])

    def _segment(self, letter: str) -> None:
        records = self.records
        match letter:
            case "C":
                (row,) = records.fields("i")
                self._check_new(letter, row, self.bodies[letter], range(self.m))
                self.bodies[letter][row] = self._expression()
            case "O":
                row, sense = records.fields("ii")
                self._check_new(letter, row, self.bodies[letter], range(self.objectives))
                self.bodies[letter][row], self.maximized[row] = self._expression(), sense != 0
            case "V":
                index, count, _ = records.fields("iii")
                allowed = range(self.n, self.n + self._most_defined)
                self._check_new(letter, index, self.defined, allowed)
                self.defined[index] = self._terms(count, defined=True), self._expression()
            case "J" | "G":
                row, count = records.fields("ii")
                allowed = range(self.m if letter == "J" else self.objectives)
                self._check_new(letter, row, self.linear[letter], allowed)
                self.linear[letter][row] = self._terms(count)
            case "r" | "b":
                records.fields("")
                if letter in self.bounds:
                    raise ValueError(f"the segment {letter} appears twice")
                count = self.m if letter == "r" else self.n
                self.bounds[letter] = [self._range() for _ in range(count)]
            case "x":
                self.start += self._terms(*records.fields("i"))
            case "d" | "k":  # Initial duals, and column counts that the J segments repeat.
                for _ in range(*records.fields("i")):
                    records.record("id" if letter == "d" else "i")
            case "S":
                kind, count, name = records.fields("iis")
                values = [records.record("id" if kind & 4 else "ii")[1] for _ in range(count)]
                if name in SOS_SUFFIXES and any(values):
                    raise ValueError(f"SOS constraints (the suffix {name!r}) are not supported")
            case "F":
                name = records.fields("iiis")[-1]
                raise ValueError(f"imported functions, such as {name!r}, are not supported")
            case "L":
                raise ValueError("logical constraints are not supported")
            case _:
                raise ValueError(f"no segment starts with {letter!r}")

    def _check_new(self, letter: str, index: int, seen: dict[int, Any], allowed: range) -> None:
        if index in seen or index not in allowed:
            fault = "appears twice" if index in seen else "is beyond the sizes in the header"
            raise ValueError(f"the segment {letter}{index} {fault}")

    def _known(self, index: int) -> bool:
        return 0 <= index < self.n or index in self.defined

    def _expression(self) -> Prefix:
        return expressions.parse(self.records, self._known)

    def _terms(self, count: int, *, defined: bool = False) -> Terms:
        terms = []
        for _ in range(count):
            terms.append(term := self.records.record("id"))
            if not (self._known(term[0]) if defined else 0 <= term[0] < self.n):
                raise ValueError(f"the variable v{term[0]} is not defined")
        if len({index for index, _ in terms}) < len(terms):
            raise ValueError("the segment that ends here lists a variable twice")
        return terms

    def _range(self) -> tuple[float, float]:
        kind = self.records.letter()
        if kind == "5":
            raise ValueError("complementarity constraints are not supported")
        if kind not in "01234":
            raise ValueError(f"expected a kind of bound from 0 to 4, but found {kind!r}")
        values = self.records.fields(("dd", "d", "d", "", "d")[int(kind)])
        return (-np.inf if kind in "13" else values[0]), (np.inf if kind in "23" else values[-1])


def _names(path: Path, counts: Sequence[int], what: str) -> list[str] | None:
    """The lines of a .row or .col file, if there is one."""
    if path.with_suffix(path.suffix.upper()).is_file():
        path = path.with_suffix(path.suffix.upper())
    if not path.is_file():
        return None
    lines = path.read_text("utf-8-sig", "replace").split("\n")
    names = [line.strip() for line in lines if line.strip()]
    if len(names) not in counts:
        raise ValueError(
            f"{path.name} has {len(names)} names for {counts[0]} {what}: it is truncated, or "
            "belongs to another model"
        )
    return names


def _matrix(rows: dict[int, Terms], shape: tuple[int, int]) -> sp.csr_array:
    terms = np.array([term for row in rows.values() for term in row], float).reshape(-1, 2)
    owners = np.repeat(np.array(list(rows), int), [len(row) for row in rows.values()])
    return sp.csr_array((terms[:, 1], (owners, terms[:, 0].astype(int))), shape)


def read_nl(path: Path, content: bytes, objective: str | int | None) -> Listing:
    """What an .nl file holds, with the names in the .row and .col files beside it."""
    parser = _Parser(content)
    try:
        parser.parse()
    except ValueError as error:
        raise ValueError(f"{parser.records.where()}: {error}") from None
    n, m, count = parser.n, parser.m, parser.objectives
    columns = _names(path.with_suffix(".col"), [n], "variables")
    rows = _names(path.with_suffix(".row"), [m + count, m], "constraints and objectives")
    titles = rows[m:] if rows else []
    chosen = chosen_objective(objective, titles or [str(k) for k in range(count)])
    goal = parser.bodies["O"].get(chosen, [0.0])
    offset = expressions.constant(goal)
    curved = {row: e for row, e in parser.bodies["C"].items() if expressions.constant(e) != 0}

    def nonlinear(entries: Sequence[Any]) -> tuple[Any, dict[int, Any]]:
        known = dict(enumerate(entries))
        for index, (terms, body) in parser.defined.items():
            products = (value * known[column] for column, value in terms)
            known[index] = expressions.total(*products, expressions.build(body, known))
        bodies = {row: expressions.build(body, known) for row, body in curved.items()}
        return expressions.build(goal, known) if offset is None else None, bodies

    lower, upper = np.reshape(parser.bounds.get("b", []), (n, 2)).T
    start = np.clip(0.0, lower, upper)
    for column, value in parser.start:
        start[column] = value
    row_lower, row_upper = np.reshape(parser.bounds.get("r", []), (m, 2)).T
    return Listing(
        maximize=parser.maximized.get(chosen, False),
        cost=_matrix({0: parser.linear["G"].get(chosen, [])}, (1, n)).toarray()[0],
        offset=offset or 0.0,
        matrix=_matrix(parser.linear["J"], (m, n)),
        row_lower=row_lower,
        row_upper=row_upper,
        lower=lower,
        upper=upper,
        start=start,
        kinds={"integer": parser.integer},
        column_names=columns,
        row_names=rows[:m] if rows else None,
        objective_name=titles[chosen] if titles else "objective",
        nonlinear=nonlinear if curved or offset is None else None,
    )
