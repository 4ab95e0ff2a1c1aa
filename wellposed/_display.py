"""Small tables for terminals and notebooks. Every cell stays text."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar, overload

MAX_ROWS = 30
_HEADING = 30  # characters of a first column that stays on one line
Cells = Sequence[Sequence[object]]
Captioned = tuple[str, Sequence[str], Cells]
Item = TypeVar("Item")
_NUMBER = re.compile(r"([-+]?(\d[\d,]*\.?\d*(e[-+]\d+)?|inf|nan))?")


def some(items: Sequence[str], shown: int = 4) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + more


def on_scale(value: float, scale: float) -> str:
    """With four digits, or as many more as show a thousandth of `scale`."""
    more = math.log10(abs(value) / scale) if 0 < scale < abs(value) < math.inf else 0
    return f"{value:.{min(4 + int(more), 17)}g}"


def quoted(names: Sequence[object], shown: int = 12) -> str:
    """The first few names, each in quotes."""
    return ", ".join(map(repr, names[:shown])) + ", ..." * (len(names) > shown)


def _cells(header: Sequence[str], rows: Cells) -> list[list[str]]:
    cells = [[f"{c:.6g}" if isinstance(c, float) else str(c) for c in r] for r in rows[:MAX_ROWS]]
    if len(rows) > MAX_ROWS:
        cells.append([f"... and {len(rows) - MAX_ROWS:,} more"] + [""] * (len(rows[0]) - 1))
    return [list(header), *cells] if header else cells


def _numeric(header: Sequence[str], cells: list[list[str]]) -> list[bool]:
    """Which columns hold only numbers under their heading. These align to the right."""
    columns = zip(*cells[1:], strict=True) if header and cells[1:] else zip(*cells, strict=True)
    return [bool(header) and all(map(_NUMBER.fullmatch, column)) for column in columns]


def text_table(header: Sequence[str], rows: Cells) -> str:
    """Aligned columns, indented by two. The header may be empty; a long table is cut."""
    cells = _cells(header, rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    forms = [f"{'<>'[right]}{n}" for right, n in zip(_numeric(header, cells), widths, strict=True)]
    return "\n".join("  " + "  ".join(map(format, row, forms)).rstrip() for row in cells)


def html_text(text: str) -> str:
    """Escape text for HTML, and keep a notebook's MathJax from reading it as mathematics."""
    escaped = html.escape(text)
    for sign in "$\\":
        escaped = escaped.replace(sign, f"<span>{sign}</span>")
    return escaped


def html_table(header: Sequence[str], rows: Cells, *, caption: str = "") -> str:
    """The same table as `text_table`, in HTML."""
    parts = ['<table class="tex2jax_ignore mathjax_ignore">']
    if caption:
        style = "caption-side:top;text-align:left;font-weight:bold;color:inherit;white-space:nowrap"
        parts.append(f'<caption style="{style}">{html_text(caption)}</caption>')
    table = _cells(header, rows)
    sides = ["right" if right else "left" for right in _numeric(header, table)]
    if table and all(len(row[0]) <= _HEADING for row in table):
        sides[0] += ";white-space:nowrap"
    for number, row in enumerate(table):
        tag = "th" if header and number == 0 else "td"
        pairs = zip(sides, map(html_text, row), strict=True)
        cells = (f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)
        parts.append(f"<tr>{''.join(cells)}</tr>")
    return "".join([*parts, "</table>"])


def tables_text(tables: Iterable[Captioned]) -> str:
    parts = ((caption, text_table(header, rows)) for caption, header, rows in tables)
    return "\n\n".join("\n".join(filter(None, part)) for part in parts)


def tables_html(tables: Iterable[Captioned]) -> str:
    return "".join(html_table(header, rows, caption=caption) for caption, header, rows in tables)


class Tabulated:
    """A result that shows as a table with a title, then any further tables, and a remark."""

    title = remark = ""

    def _table(self) -> tuple[Sequence[str], Cells]:
        raise NotImplementedError

    def _tables(self) -> list[Captioned]:
        return [(self.title, *self._table())]

    def __repr__(self) -> str:
        return "\n".join(filter(None, [tables_text(self._tables()), self.remark]))

    def _repr_html_(self) -> str:
        return tables_html(self._tables()) + f"<p>{html_text(self.remark)}</p>" * bool(self.remark)


class Enumerated(Tabulated, Sequence[Item]):
    """A result that is also the sequence of what it lists."""

    _items: list[Item]

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if not self._items and not isinstance(index, slice):
            raise IndexError(f"{self.title}. {self.remark}")
        return self._items[index]
