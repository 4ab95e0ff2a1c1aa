"""Small tables for terminals and notebooks. Every cell stays text."""

import html
from collections.abc import Sequence

MAX_ROWS = 30
Rows = Sequence[Sequence[object]]


def _cells(header: Sequence[str], rows: Rows) -> list[list[str]]:
    cells = [[f"{c:.6g}" if isinstance(c, float) else str(c) for c in r] for r in rows[:MAX_ROWS]]
    if len(rows) > MAX_ROWS:
        cells.append([f"... and {len(rows) - MAX_ROWS:,} more"] + [""] * (len(rows[0]) - 1))
    return [list(header), *cells] if header else cells


def text_table(header: Sequence[str], rows: Rows) -> str:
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


def html_table(header: Sequence[str], rows: Rows, *, caption: str = "") -> str:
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
