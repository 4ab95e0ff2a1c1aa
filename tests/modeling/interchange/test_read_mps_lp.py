import gzip

import numpy as np
import pytest

import wellposed as wp
from wellposed.frontend import reading

LP = """\\ A comment
Maximize
 3 x + 2 y + 1 + [ -2 x^2 + 2 x * y - 2 y^2 ] / 2
Subject To
 room: x + y <= 3
 x - y >= -5
Bounds
 y <= 10
End
"""
MPS = """NAME          plan
ROWS
 N  cost
 N  waste
 L  room
COLUMNS
    x         cost      1.0            room      1.0
    x         waste     5.0
    y         cost      2.0            room      1.0
    y         waste     3.0
RHS
    rhs       room      3.0            cost      -10.0
    rhs       waste     -20.0
RANGES
    rng       room      2.0
BOUNDS
 UP bnd       y         2.0
ENDATA
"""


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return wp.read(tmp_path / name, **options)

    return read


def test_a_quadratic_lp_file(read):
    s = read("plan.lp", LP).solve()
    assert s.values == pytest.approx({"x": 5 / 3, "y": 4 / 3})
    assert s.objective == pytest.approx(19 / 3)
    assert list(s.model.constraints) == ["room", "row#1"]


@pytest.mark.parametrize(
    ("head", "options", "term", "optimum"),
    [
        ("", {}, "cost", 11),
        ("OBJSENSE\n    MAX\n", {}, "cost", 15),
        ("OBJSENSE MAXIMIZE\n", {}, "cost", 15),
        ("*SENSE:Maximize\n", {}, "cost", 15),
        ("OBJNAME\n    waste\n", {}, "waste", 23),
        ("", {"objective": "waste"}, "waste", 23),
    ],
)
def test_the_sense_and_the_objective_of_an_mps_file(read, head, options, term, optimum):
    m = read("plan.mps", MPS.replace("ROWS", head + "ROWS"), **options)
    assert list(m.terms) == [term] and list(m.constraints) == ["room"]
    assert m.solve("highs").objective == pytest.approx(optimum)


def test_fixed_columns_allow_spaces_in_names(read):
    text = "".join(line for line in MPS.splitlines(True) if "waste" not in line)
    m = read("plan.mps", text.replace("room", "a rm").replace("    x  ", "    x 1"))
    assert list(m.variables) == ["x 1", "y"] and list(m.constraints) == ["a rm"]
    assert m.solve("highs").objective == pytest.approx(11)


@pytest.mark.parametrize(("name", "text"), [("plan.lp", LP), ("plan.mps", MPS)], ids=["lp", "mps"])
def test_files_as_people_save_them_and_cut_short(read, name, text):
    optimum = read(name, text).solve().objective
    windows = "\ufeff" + text.replace("\n", "\r\n").rstrip()
    packed = gzip.compress(text.encode())
    for other in [read(name.upper(), windows), read(f"{name}.gz", packed)]:
        assert other.solve().objective == pytest.approx(optimum)
    for length in range(1, len(text) - 1, 5):
        with pytest.raises(ValueError, match="truncated"):
            read(name, text[:length])
    with pytest.raises(ValueError, match="truncated"):
        read(f"{name}.gz", packed[:-20])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.lp", LP.replace("x + y <=", "x + y + 1 <="), "constant on the left-hand side"),
        ("a.lp", LP.replace("x + y <=", "2 (x + y) <="), "no parentheses"),
        ("a.lp", LP.replace("x + y <=", "x/2 + y <="), "'x/2' would be the name"),
        ("a.lp", LP.replace("x + y <=", "1e-14 x + y <="), "1e-14"),
        ("a.lp", LP.replace("x + y <=", "[ x * y ] <="), "quadratic constraints"),
        ("a.lp", LP.replace("x + y <=", "1,5 x + y <="), r"a\.lp:5"),
        ("a.lp", LP.replace("End", "Semi-continuous\n y\nEnd"), "semi-continuous .* 'y'"),
        ("a.lp", LP.replace("End", "SOS\n s: S1:: x:1 y:2\nEnd"), "SOS"),
        ("a.lp", LP.replace(" x - y", " room: x - y"), "2 rows are named 'room'"),
        ("a.mps", MPS.replace("rhs       room", "rhs       roam"), "roam"),
        ("a.mps", MPS.replace("ROWS", "OBJSENSE UP\nROWS"), "OBJSENSE must be"),
        ("a.mps", MPS.encode("utf-16"), "not UTF-8"),
        ("a.mps", "\n", "empty"),
        ("a.txt", LP, r"must end in \.nl"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_what_would_be_lost_is_refused(read, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(name, text)


def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="over the limit"):
        read("a.lp.gz", gzip.compress(LP.encode() + b"\n" * 1000))


def test_a_misspelt_column_in_bounds_is_refused(tmp_path):
    path = tmp_path / "typo.mps"
    path.write_text("NAME a\nROWS\n N o\nCOLUMNS\n x o 1\nRHS\nBOUNDS\n LO b xx 4\nENDATA\n")
    with pytest.raises(ValueError, match="'xx', which COLUMNS lacks"):
        wp.read(path)


def test_a_files_variables_are_arrays(tmp_path):
    (tmp_path / "plan.lp").write_text(LP)
    m = wp.read(tmp_path / "plan.lp")
    m.constraint("little", np.stack([m["x"], m["y"].sum()]) <= 0.5)
    assert m.solve().values == pytest.approx({"x": 0.5, "y": 0.5})
