import gzip
import re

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
        ("a.lp", LP.replace("x + y <=", "x + 2 gen <="), "'gen' is a keyword"),
        ("a.lp", LP.replace("End", "General Constraints\n y = ABS ( x )\nEnd"), "General Con"),
        ("a.mps", MPS.replace("rhs       waste", "other     waste"), "second set, 'other'"),
        ("a.mps", MPS.replace("ENDATA", " UP other x 1\nENDATA"), "BOUNDS has a second set"),
        ("a.mps", MPS.replace("ENDATA", " UP bnd y 1\nENDATA"), "two upper bounds"),
        ("a.mps", MPS.replace("ENDATA", " UP bnd x -1\nENDATA"), "negative upper bound"),
        ("a.mps", MPS.replace("RHS", " x cost 2\nRHS"), "line 11: .* twice"),
        ("a.mps", MPS.replace("5.0", "5,0"), "line 8: .* '5,0'"),
        ("a.mps", MPS.replace("ENDATA", "SOS\n S1 SOS s 1\nENDATA"), "SOS constraints"),
        ("a.mps", MPS.replace("ENDATA", "GENCONS\n MAX g\nENDATA"), "section GENCONS"),
        ("a.mps", MPS.replace("ENDATA", "QSECTION room\n x x 1\nENDATA"), "quadratic constraints"),
        ("a.mps", MPS.replace("ENDATA", "QCMATRIX room\n x x 1\nENDATA"), "quadratic constraints"),
        ("a.mps", MPS + MPS, "ROWS follows ENDATA"),
        ("a.mps", MPS + "NAME plan\nQUADOBJ\n x x 1\n", "truncated"),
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


@pytest.mark.parametrize(
    ("text", "optimum"),
    [
        (MPS.replace("    y  ", "    Name").replace(" y ", " Name "), 11),
        (MPS.replace("    x  ", "OBJSENSE").replace("rhs ", "RHS "), 11),
        (re.sub("(?m)^ +", "", MPS), 11),
        (re.sub("(?m)^", "  ", MPS), 11),
        (re.sub("rhs|rng|bnd", "", MPS), 11),
        (MPS.replace("ENDATA", "OBJSENSE\n MAX\nENDATA"), 15),
        (MPS.replace(" L  room", "LAZYCONS\n L  room  $ square metres"), 11),
        (MPS.replace("waste     5.0", "waste 5D0 $ a guess"), 11),
        (MPS.replace(" L  room", " E  room"), 13),
        (MPS.replace(" L  room", " E  room").replace("room      2.0", "room -1.5"), 11.5),
        (MPS.replace("ENDATA", " LI bnd x 1.5\n UI bnd x 10E20\nENDATA"), 12),
        (MPS + "NAME plan\nQUADOBJ\n x x 4\n x y 1\n y y 2\nENDATA\n", 12.5),
        (MPS.replace("ENDATA", "QMATRIX\n x x 4\n x y 1\n y x 1\n y y 2\nENDATA"), 12.5),
    ],
    ids=lambda value: "",
)
def test_the_dialects_of_mps(read, text, optimum):
    m = read("plan.mps", text)
    assert len(m.variables) == 2 and list(m.constraints) == ["room"]
    assert m.solve().objective == pytest.approx(optimum)


@pytest.mark.parametrize("names", [("make[0]", "make[a-b,1]"), ("inflow", "nanometres")])
def test_names_that_highs_alone_would_misread(read, names):
    text = re.sub(r"\b[xy]\b", lambda name: names[name[0] == "y"], LP)
    text = text.replace(" 3 ", " gain: 3 ", 1).replace("room:", "Lazy Constraints\n room[1]:")
    s = read("plan.lp", text, objective="gain").solve()
    assert s.values == pytest.approx(dict(zip(names, [5 / 3, 4 / 3], strict=True)))
    assert s.terms == pytest.approx({"gain": 19 / 3}) and "room[1]" in s.model.constraints


@pytest.mark.parametrize("suffix", ["mps", "lp", "nl"])
def test_files_that_scip_writes(tmp_path, suffix):
    scip = pytest.importorskip("pyscipopt").Model()
    scip.hideOutput()
    x, y = scip.addVar("x[0]", lb=None, ub=4), scip.addVar("x[1]", vtype="I", lb=-3, ub=9)
    scip.addCons((x + 2 * y <= 7.5) >= -2, "range")
    if suffix == "nl":
        scip.addCons(x * x + y * y + x <= 8, "disc")
    scip.setObjective(x + 1.5 * y + 2, "maximize")
    scip.writeProblem(str(path := tmp_path / f"a.{suffix}"), verbose=False)
    scip.optimize()
    assert wp.read(path).solve().objective == pytest.approx(scip.getObjVal(), abs=1e-5)
