"""The records of an .nl file, in its text or its binary encoding.

A record is a letter, some numbers, or both. `kinds` spells the numbers out: "i" is an integer, "d"
a real number, "h" a short integer and "s" a name.
"""

import math
import re
import struct
from typing import Any

from wellposed.interchange.listing import TRUNCATED


class TextRecords:
    """One record a line, which a comment may follow."""

    def __init__(self, content: bytes) -> None:
        self._lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig", "replace"))
        self._number, self._rest = 0, ""

    def where(self) -> str:
        return f"line {self._number}"

    def finished(self) -> bool:
        """Skip empty lines, and tell whether they were the last."""
        while self._number < len(self._lines):
            self._rest = self._lines[self._number].partition("#")[0].strip()
            if self._rest:
                return False
            self._number += 1
        return True

    def line(self) -> str:
        if self.finished():
            raise ValueError(TRUNCATED)
        self._number += 1
        if self._number == len(self._lines):  # A cut can leave a shorter number that looks whole.
            raise ValueError(f"{TRUNCATED}, or its last line lacks a line break")
        return self._rest

    def letter(self) -> str:
        """Begin a record that starts with a letter, and give that."""
        line = self.line()
        self._rest = line[1:]
        return line[0]

    def record(self, kinds: str) -> list[Any]:
        """A whole record that has no letter."""
        self.line()
        return self.fields(kinds)

    def fields(self, kinds: str) -> list[Any]:
        """The rest of the record."""
        words = self._rest.split()
        if len(words) != len(kinds):
            raise ValueError(f"expected {len(kinds)} values, but found {self._rest[:40]!r}")
        try:
            return [_CONVERT[kind](word) for kind, word in zip(kinds, words, strict=True)]
        except ValueError:
            raise ValueError(f"{self._rest[:40]!r} does not hold the numbers expected") from None


def _real(word: str | float) -> float:
    if math.isnan(value := float(word)):
        raise ValueError("a number is NaN")
    return value


_CONVERT: dict[str, Any] = {"i": int, "h": int, "d": _real, "s": str}


class BinaryRecords:
    """The same records, packed. `order` is the byte order, as `struct` writes it."""

    def __init__(self, content: bytes, offset: int, order: str) -> None:
        self._content, self._offset, self._order = content, offset, order

    def where(self) -> str:
        return f"byte {self._offset}"

    def finished(self) -> bool:
        return self._offset == len(self._content)

    def letter(self) -> str:
        return str(self._unpack("c").decode("latin-1"))

    def fields(self, kinds: str) -> list[Any]:
        return [self._field(kind) for kind in kinds]

    record = fields

    def _field(self, kind: str) -> Any:
        if kind == "s":
            return self._unpack(f"{self._unpack('I')}s").decode("utf-8", "replace")
        return _real(self._unpack(kind)) if kind == "d" else self._unpack(kind)

    def _unpack(self, code: str) -> Any:
        layout = self._order + code
        start, self._offset = self._offset, self._offset + struct.calcsize(layout)
        if self._offset > len(self._content):
            self._offset = start
            raise ValueError(TRUNCATED)
        return struct.unpack_from(layout, self._content, start)[0]


Records = TextRecords | BinaryRecords
