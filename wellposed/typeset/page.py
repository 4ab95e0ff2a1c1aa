"""Typeset mathematics, for a notebook or for export."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

MAX_ROWS = 24
_LINE = 70  # visible characters
_BREAK = "\0"  # where a formula goes on in the next line
Item = TypeVar("Item")
Row = tuple[str, str]  # a formula, and the note on its right

_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_NATIVE = "ßøØæÆœŒłŁ°"


def limited(items: Sequence[Item], rows: Callable[[Item], Iterable[Row]]) -> list[Row]:
    """The rows of the first items, and a count of the others."""
    shown = [row for item in items[:MAX_ROWS] for row in rows(item)]
    if len(items) > MAX_ROWS:
        shown.append((r"\vdots", rf"\text{{and {len(items) - MAX_ROWS:,} more}}"))
    return shown


def _width(source: str) -> int:
    """Roughly how many characters wide a formula comes out."""
    widest = re.sub(
        r"\\begin\{(?:b?matrix|array)\}(.*?)\\end\{\w+\}",
        lambda found: max(found[1].split(r"\\"), key=len),
        source,
    )
    unseen = r"\\(left|right|mathrm|text|underbrace|underline|overline|,)|[{}^_ ]"
    return len(re.sub(r"\\[a-zA-Z]+", "x", re.sub(unseen, " ", widest)).replace(" ", ""))


def wrapped(pieces: Iterable[str], separator: str = " ") -> str:
    """Pieces on one line, or on several if they are long."""
    lines: list[str] = []
    for piece in pieces:
        if lines and _width(lines[-1]) + _width(piece) <= _LINE:
            lines[-1] += separator + piece
        else:
            lines.append(piece)
    return _BREAK.join(lines)


def _declared(letter: str) -> str:
    """How pdfLaTeX is to show a letter that its fonts may lack."""
    base, *marks = list(unicodedata.normalize("NFD", letter))
    shown = f"[U+{ord(letter):04X}]"
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        shown = rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    return rf"\DeclareUnicodeCharacter{{{ord(letter):04X}}}{{{shown}}}"


class Page:
    """Aligned formulas under headings. A notebook shows them; `source` gives their LaTeX."""

    def __init__(self, sections: Iterable[tuple[str, Sequence[Row]]]) -> None:
        lines = []
        for heading, rows in sections:
            for formula, note in rows:
                for line in formula.split(_BREAK):
                    lines.append(rf"& {heading} &\quad& {line} &\qquad& {note}".rstrip())
                    heading = note = ""
        self._rows = " \\\\\n".join(lines) or "{}"

    def source(self, *, document: bool = False) -> str:
        """An alignat* environment for amsmath and amssymb, or a whole document for pdfLaTeX."""
        body = f"\\begin{{alignat*}}{{3}}\n{self._rows}\n\\end{{alignat*}}"
        if not document:
            return body
        letters = sorted(c for c in set(body) if not c.isascii() and c not in _NATIVE)
        lines = [
            r"\documentclass{article}",
            r"\usepackage[landscape,margin=15mm]{geometry}",
            r"\usepackage{amsmath,amssymb}",
            *map(_declared, letters),
            r"\allowdisplaybreaks",
            r"\pagestyle{empty}",
            r"\begin{document}",
            body,
            r"\end{document}",
        ]
        return "\n".join(lines) + "\n"

    def _repr_latex_(self) -> str:
        return f"$$\\begin{{alignedat}}{{3}}\n{self._rows}\n\\end{{alignedat}}$$"

    def __repr__(self) -> str:
        return self.source()
