"""From a sheet of an .xlsx workbook to a grid of text.

openpyxl is called directly, since pandas reads an error such as #DIV/0! as an empty cell.
"""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from wellposed._display import quoted
from wellposed.files import _cells, _numbers

SUFFIXES = (".xlsx", ".xlsm")
OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")


def split(
    path: Path, name: str | None, most_cells: int, most_bytes: int
) -> tuple[_cells.Cells, set[str]]:
    """Return a sheet's table, and the numbers in it that are stored as text."""
    with _opened(path, most_bytes, formulas=False) as book:
        filled = [s.title for s in book.worksheets if s.sheet_state == "visible" and _has_cells(s)]
        titles = [sheet.title for sheet in book.worksheets]
    title = _chosen(path, name, titles, filled)

    rows, typed, unset, count = [], set(), set(), 0
    with _opened(path, most_bytes, formulas=False) as book:
        for line, cells in enumerate(_rows(book[title]), 1):
            texts = [_text(cell.value) for cell in cells]
            if (count := count + len(texts)) > most_cells:
                break
            for cell, text in zip(cells, texts, strict=True):
                if isinstance(cell.value, str) and _numbers.is_number(text):
                    typed.add(text)
                elif cell.value is None and cell.data_type == "n" and hasattr(cell, "row"):
                    unset.add((cell.row, cell.column))
            while texts and not texts[-1]:
                texts.pop()
            if texts:
                rows.append((line, texts))
    width = max((len(texts) for _, texts in rows), default=0)
    if max(count, width * len(rows)) > most_cells:
        raise ValueError(f"{path} has more than the limit of {most_cells:,} cells")
    if unset:
        _refuse_uncalculated(path, title, unset, most_bytes)
    padded = ((line, texts + [""] * (width - len(texts))) for line, texts in rows)
    return _cells.table(path, padded, most_cells), typed


@contextmanager
def _opened(path: Path, most_bytes: int, *, formulas: bool) -> Iterator[Any]:
    """Yield the workbook, which is parsed as it is read: any failure inside means damage."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) <= most_bytes:
                book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
                with closing(book):
                    yield book
                return
        except MemoryError:
            raise
        except Exception as error:  # the zip and XML parsers raise many kinds
            raise ValueError(
                f"{path} is damaged, protected by a password, or not an .xlsx workbook ({error})"
            ) from error
    raise ValueError(f"{path} unpacks to more than the limit of {most_bytes / 1e9:g} GB")


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs declare a wrong size
    return sheet.iter_rows()


def _has_cells(sheet: Any) -> bool:
    return any(cell.value is not None for row in _rows(sheet) for cell in row)


def _chosen(path: Path, name: str | None, titles: list[str], filled: list[str]) -> str:
    if name is not None:
        for title in titles:
            if title.strip().casefold() == name.strip().casefold():
                return title
        raise ValueError(f"{path} has no sheet {name!r}; its sheets are {quoted(titles)}")
    if not filled:
        raise ValueError(f"{path} is empty, or its sheets are hidden: name one with --sheet")
    if len(filled) > 1:
        warnings.warn(
            f"{path}: read the sheet {filled[0]!r}; --sheet chooses among {quoted(filled)}",
            stacklevel=4,
        )
    return filled[0]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else str(value).strip()


def _refuse_uncalculated(
    path: Path, title: str, unset: set[tuple[int, int]], most_bytes: int
) -> None:
    """A formula that no spreadsheet has run has no value, and would pass for an empty cell."""
    with _opened(path, most_bytes, formulas=True) as book:
        formulas = (cell for row in _rows(book[title]) for cell in row if cell.data_type == "f")
        found = next((cell for cell in formulas if (cell.row, cell.column) in unset), None)
    if found is not None:
        raise ValueError(
            f"{path}, cell {found.coordinate}: the formula has no stored result; open the "
            "workbook in a spreadsheet and save it"
        )
