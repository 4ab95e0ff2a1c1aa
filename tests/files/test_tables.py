import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wellposed.files import tables
from wellposed.files.tables import read_table, write_table

CLEAN = "x,y,f,minimum\n0.5,-1,2.25,1\n1.5,2e3,3,0\n2.5,4,5.125,0\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "t.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "|"),
        "# " + CLEAN.replace(",", "   "),
        "# " + CLEAN,
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
        CLEAN.replace(",0\n", ",\n"),
        "Run 7; by hand\nExported, 2024\n\n" + CLEAN,
        "Results,,,\n,,,\n" + CLEAN,
        "Results,,,\n2024,,,\n" + CLEAN,
        '"x","y","f","minimum"\n"0,5",-1,"2,25",1\n"1,5","2000",3,0\n"2,5",4,"5,125",0',
        ",x,y,f,minimum\n0,0.5,-1,2.25,1\n1,1.5,2e3,3,0\n2,2.5,4,5.125,0\n",
        CLEAN.replace("2e3", '"2,000.0"'),
        SEMICOLONS.replace(".", ",").replace("2e3", "2.000,0"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(read, text):
    table = read(text)
    inputs = table.inputs(exclude=["f", "minimum", None])
    assert table.numbers(inputs).tolist() == [[0.5, -1], [1.5, 2000], [2.5, 4]]
    assert table.numbers("f").tolist() == [2.25, 3, 5.125]
    assert table.flags("minimum").tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,f\n", "no rows"),
        ("1.5,2\n3,4\n", "needs a header above line 1"),
        ("x,x,f\n1,2,3\n", "2 columns are named 'x'"),
        ("x,g\n1,2\n", "no column 'f'; its columns are 'x', 'g'"),
        ("Title\nx,f\n1,2\n\n3,abc\n", "line 5, column 'f': expected a finite number, found 'abc'"),
        ("x,f\n1,2\n3,\n4,\n", r"line 3, column 'f'.* an empty cell \(and 1 more"),
        ("x,f\n1,nan\n", "line 2, column 'f'"),
        ("x,f\n1,inf\n", "line 2, column 'f'"),
        ("x,f\n1,1_0\n", "line 2, column 'f'"),
        ("x,f\n1,2\n3,4\n5\n", "line 4: found 1 cells"),
        ("x,f\n1,2\n3,4\n5,6,7\n", "line 4: found 3 cells"),
        ("x;f\n1;1,234\n2;5\n", "line 2, column 'f': '1,234' could hold a decimal mark"),
        ("x;f\n0,5;1.234\n2;5\n", "line 2, column 'f': '1.234' could hold a decimal mark"),
        ('x,f\n1,2\n"3,4\n' + "5,6\n" * 50_000, "line 3: .*quote"),
        ("x,f\n1,2\n".encode("utf-16"), "not UTF-8 text; name its encoding with --encoding"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_errors_name_the_place_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text).numbers("f")


def test_a_flag_must_be_a_flag(read):
    with pytest.raises(ValueError, match="line 3, column 'm': expected 0, 1"):
        read("x,m\n1,1\n2,2\n").flags("m")


def test_a_column_of_remarks_is_left_out_aloud_but_a_spoilt_one_is_not(read):
    table = read("id,x,on,y,f\nrun7,1,TRUE,3 mm,2\nrun8,2,FALSE,4 mm,3\n")
    with pytest.warns(UserWarning, match="left out column 'id'"):
        assert table.inputs(exclude=["f"]) == ["x", "on", "y"]
    assert table.numbers("on").tolist() == [1, 0]


def test_serial_numbers_are_left_out_aloud_but_a_count_under_another_name_is_not(read):
    table = read("ID,layers,trial,f\n3,1,1,0.5\n1,2,1,0.7\n2,3,2,0.1\n")
    with pytest.warns(UserWarning, match="left out column 'ID': it only numbers the rows"):
        assert table.inputs(exclude=["f"]) == ["layers", "trial"]


def test_a_decimal_comma_far_down_another_column_still_makes_a_point_ambiguous(read):
    with pytest.raises(ValueError, match="could hold a decimal mark"):
        read("x;f\n" + "1;1.234\n" * 2000 + "0,5;2\n").numbers("f")


def test_columns_are_matched_by_name(read):
    table = read("b,Sepal Length,a,A\n1,2,3,4\n")
    assert table.numbers(["A", "a", "sepal_length", "B"]).tolist() == [[4, 3, 2, 1]]
    assert table.find("c") is None


@pytest.mark.parametrize("header", ["0,1,2", "400,410,y"])
def test_a_header_may_hold_numbers(read, header):
    table = read(f"{header}\n5,6,7\n8,9,10\n")
    assert table.columns == header.split(",")
    assert len(table) == 2


def test_targets_are_numbers_or_text_and_may_be_missing(read):
    values, labeled = read("x,y\n1,0.5\n2,\n3,NA\n4,\n5,\n").target("y")
    assert values[labeled].tolist() == [0.5]
    values, labeled = read("x,y\n1,cat\n2,\n3,None\n4,7\n").target("y")
    assert values[labeled].tolist() == ["cat", "None", "7"]
    with pytest.raises(ValueError, match=r"line 22, column 'y'.*'2.5x'"):
        read("x,y\n" + "".join(f"1,{i}.5\n" for i in range(20)) + "1,2.5x\n").target("y")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_size_limits(read, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 10)
    with pytest.raises(ValueError, match="limit"):
        read(CLEAN)


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    write_table(tmp_path / "t.csv", {"=a": ["@b", "-1", "+x"], "z": [-0.5, np.nan, 1]})
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["'=a,z", "'@b,-0.5", "-1,", "'+x,1.0"]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="shorter"):
        write_table(path, {"a": [1, 2], "b": [1]})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


LABELS = st.text("ab=+-@'\",;é \n", max_size=6).map(str.strip)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), LABELS), min_size=1))
def test_what_is_written_reads_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    numbers, labels = map(list, zip(*rows, strict=True))
    write_table(path, {"x": numbers, "label": labels})
    table = read_table(path)
    assert table.numbers("x").tolist() == numbers
    assert table.text("label").tolist() == labels


@pytest.mark.parametrize(
    ("saved", "named"),
    [("cp1252", "cp1252"), ("utf-16", "utf-16"), ("utf-16-le", "utf-16-le"), ("utf-8-sig", "utf8")],
)
def test_text_is_decoded_as_told_and_never_by_a_guess(tmp_path, saved, named):
    (path := tmp_path / "t.csv").write_text('"Länge";f\n1,5;2\n', encoding=saved)
    assert read_table(path, encoding=named).numbers("Länge") == [1.5]
    if saved != "utf-8-sig":
        with pytest.raises(ValueError, match="--encoding"):
            read_table(path)


def test_a_wrong_encoding_names_the_option(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN, encoding="utf-16-le")
    for encoding in (None, "cp1252", "utf-16", "klingon", "hex"):
        with pytest.raises(ValueError, match="--encoding"):
            read_table(path, encoding=encoding)
