"""Small tables for terminals and notebooks. Every cell stays text."""

import html
from collections.abc import Sequence
from typing import TypeVar, overload

MAX_ROWS = 30
Cells = Sequence[Sequence[object]]
Item = TypeVar("Item")


def some(items: Sequence[str], shown: int = 4) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + more


def quoted(names: Sequence[object], shown: int = 12) -> str:
    """The first few names, each in quotes."""
    return ", ".join(map(repr, names[:shown])) + ", ..." * (len(names) > shown)


def _cells(header: Sequence[str], rows: Cells) -> list[list[str]]:
    cells = [[f"{c:.6g}" if isinstance(c, float) else str(c) for c in r] for r in rows[:MAX_ROWS]]
    if len(rows) > MAX_ROWS:
        cells.append([f"... and {len(rows) - MAX_ROWS:,} more"] + [""] * (len(rows[0]) - 1))
    return [list(header), *cells] if header else cells


def text_table(header: Sequence[str], rows: Cells) -> str:
    """Aligned columns, indented by two. The header may be empty; a long table is cut."""
    cells = _cells(header, rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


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
        style = "caption-side:top;text-align:left;font-weight:bold"
        parts.append(f'<caption style="{style}">{html_text(caption)}</caption>')
    for number, row in enumerate(_cells(header, rows)):
        tag = "th" if header and number == 0 else "td"
        cells = (f'<{tag} style="text-align:left">{html_text(cell)}</{tag}>' for cell in row)
        parts.append(f"<tr>{''.join(cells)}</tr>")
    return "".join([*parts, "</table>"])


class Tabulated:
    """A result that shows as one table, with a title above it and a remark below."""

    title = remark = ""

    def _table(self) -> tuple[Sequence[str], Cells]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.title, text_table(*self._table()), self.remark]))

    def _repr_html_(self) -> str:
        remark = f"<p>{html_text(self.remark)}</p>" if self.remark else ""
        return html_table(*self._table(), caption=self.title) + remark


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
