import numpy as np
import openpyxl
import pytest
from typer.testing import CliRunner

import wellposed as wp
from wellposed.cli.main import app
from wellposed.files import tables
from wellposed.files.tables import read_table

ROWS = [["x", "f", "minimum"], [0.125, 1.234, True], [1e-9, 2000, False], [-3, 1 / 3, False]]


@pytest.fixture
def book(tmp_path):
    def book(**sheets):
        workbook = openpyxl.Workbook()  # whose first sheet stays empty
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return book


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Measured on Monday"], [], *ROWS[:2], [None, " "], *ROWS[2:]],
        [[], *([None, None, *row] for row in ROWS)],
        [ROWS[0], ["0,125", 1.234, "TRUE"], *ROWS[2:]],
    ],
    ids=["plain", "title", "offset", "stored as text"],
)
def test_a_sheet_gives_its_numbers(book, rows):
    table = read_table(book(hidden=[["a"], [1]], data=rows))
    assert table.columns == ROWS[0] and table.flags("minimum").tolist() == [True, False, False]
    assert table.numbers(["x", "f"]).tolist() == [row[:2] for row in ROWS[1:]]


def test_sheets_are_chosen_by_name(book):
    path = book(first=ROWS, Second=[["a"], [7]])
    with pytest.warns(UserWarning, match="'first'; --sheet chooses among 'first', 'Second'"):
        assert read_table(path).columns == ROWS[0]
    assert read_table(path, sheet="second").numbers("a") == [7]
    with pytest.raises(ValueError, match="no sheet 'third'; its sheets are"):
        read_table(path, sheet="third")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("#DIV/0!", "row 5, column 'f': .*'#DIV/0!'"),
        ("=A2*2", "cell B5: the formula has no stored result"),
        ("1,234", "row 5, column 'f': '1,234' could hold"),
    ],
)
def test_a_doubtful_cell_does_not_pass_for_a_number_or_a_gap(book, cell, message):
    with pytest.raises(ValueError, match=message):
        read_table(book(data=[*ROWS, [1, cell, False]])).numbers("f", missing=True)


def test_what_is_no_table_is_named(book, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="is empty"):
        read_table(book())
    whole = (path := book(data=ROWS)).read_bytes()
    for name, content, options, message in [
        ("cut.xlsx", whole[:2000], {}, "damaged"),
        ("text.xlsx", b"x,f\n1,2\n", {}, r"not an \.xlsx workbook"),
        ("old.xls", whole, {}, r"save it as \.xlsx"),
        ("t.csv", b"x,f\n1,2\n", {"sheet": "data"}, "--sheet applies only"),
        ("t.xlsx", whole, {"encoding": "cp1252"}, "--encoding applies only"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=message):
            read_table(tmp_path / name, **options)
    for limit, size in [("MAX_CELLS", 11), ("MAX_BYTES", len(whole))]:
        monkeypatch.setattr(tables, limit, size)
        with pytest.raises(ValueError, match="more than the limit"):
            read_table(path)


@pytest.mark.parametrize("command", ["lme", "lcc", "apply"])
def test_every_command_passes_on_the_options_and_tries_out_first(book, tmp_path, command):
    def error(*words):
        saved = [tmp_path / "model.npz"] * (command == "apply")
        result = CliRunner().invoke(app, [command, *map(str, [*saved, *words])])
        assert result.exit_code == 2
        return result.stderr

    wp.save(wp.LCC(2, max_iter=0).fit(np.eye(3)), tmp_path / "model.npz")
    path, out = book(data=ROWS), ["--out", tmp_path / "out"]
    (text := tmp_path / "t.csv").write_text("Länge,f\n1,2\n", encoding="utf-8")
    assert "no sheet 'other'" in error(path, "--sheet", "other", *out)
    assert "is not ascii text" in error(text, "--encoding", "ascii", *out)
    assert "cannot write to" in error(path, "--sheet", "other", "--out", text / "out")
