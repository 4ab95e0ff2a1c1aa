import math
import struct

import numpy as np
import pyomo.environ as pyo
import pytest

import wellposed as wp

HEADER = """g3 1 1 0
 2 0 1 0 0
 0 1
 0 0
 0 2 0
 0 0 0 1
 0 0 0 0 0
 0 0
 0 0
 0 0 0 0 0
"""
A, B = 2.6, -0.7


def objective_file(folder, prefix, header=HEADER):
    path = folder / "f.nl"
    body = "\n".join(prefix.split())
    path.write_text(f"{header}O0 0\n{body}\nx2\n0 {A}\n1 {B}\nb\n3\n3\n")
    return path


def at_start(model, expression):
    declared = model.declaration
    return declared.evaluate([expression], declared.flat_point(), np.zeros(0))[0].item()


@pytest.fixture
def plan(tmp_path):
    p = pyo.ConcreteModel()
    p.x = pyo.Var(["a", "b c"], bounds=(0.1, 4), initialize=1)
    p.y = pyo.Var(initialize=0.5)
    p.shared = pyo.Expression(expr=pyo.log(p.x["a"]) + 2 * p.y)
    p.gain = pyo.Objective(expr=p.shared + p.x["b c"] - p.y**2 + 3, sense=pyo.maximize)
    p.band = pyo.Constraint(expr=(1, p.x["a"] + p.x["b c"], 3))
    p.cap = pyo.Constraint(expr=p.shared**2 <= 100)
    p.write(str(tmp_path / "plan.nl"), io_options={"symbolic_solver_labels": True})
    return tmp_path / "plan.nl"


def test_a_file_from_pyomo_keeps_its_names_sense_and_optimum(plan):
    m = wp.read(plan)
    assert (m.name, m.sense, list(m.terms)) == ("plan", "maximize", ["gain"])
    s = m.solve()
    assert s.values == pytest.approx({"x[a]": 1, "x[b c]": 2, "y": 1}, abs=1e-6)
    assert s.objective == pytest.approx(6) and abs(s.dual("band")) == pytest.approx(1)


def test_without_name_files_the_parts_are_vectors(plan):
    plan.with_suffix(".row").unlink()
    plan.with_suffix(".col").unlink()
    m = wp.read(plan)
    assert list(m.variables) == ["x"] and list(m.constraints) == ["nonlinear", "linear"]
    assert m.solve().objective == pytest.approx(6)


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_other_line_ends_and_a_byte_order_mark(plan, ending):
    for path in plan.parent.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", ending))
    assert wp.read(plan).solve()["x[b c]"] == pytest.approx(2, abs=1e-6)


def test_names_of_another_model_are_refused(plan):
    plan.with_suffix(".col").write_text("u\nv\n")
    with pytest.raises(ValueError, match=r"plan\.col has 2 names for 3 variables"):
        wp.read(plan)


def test_a_file_cut_anywhere_is_called_truncated(plan):
    whole = plan.read_bytes()
    for length in range(1, len(whole), 3):
        plan.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="the file is truncated"):
            wp.read(plan)


@pytest.mark.parametrize(
    ("prefix", "value"),
    [
        ("o1 v0 v1", A - B),
        ("o3 v0 v1", A / B),
        ("o4 v0 v1", math.fmod(A, B)),
        ("o5 v0 v1", A**B),
        ("o6 v1 v0", 0),
        ("o11 3 v0 v1 n0", B),
        ("o12 3 v0 v1 n0", A),
        ("o54 3 o13 v0 o14 v1 o15 v1", 2 - B),
        ("o35 o29 v0 v1 n5 n7", 5),
        ("o35 o21 o22 v0 v1 o23 v1 v0 n5 n7", 7),
        ("o42 v0", math.log10(A)),
        ("o48 v0 v1", math.atan2(A, B)),
        ("o55 v0 v1", -3),
        ("o57 v0 n0", 3),
        ("o58 v0 n0", 2),
        ("o64 2 n-1 n1 n3 v0", -1 + 3 * (A - 1)),
        *[
            (f"o{code} v1", getattr(math, name)(B))
            for code, name in {37: "tanh", 38: "tan", 40: "sinh", 41: "sin", 44: "exp"}.items()
        ],
        *[
            (f"o{code} v1", getattr(math, name)(B))
            for code, name in {45: "cosh", 47: "atanh", 49: "atan", 51: "asin", 53: "acos"}.items()
        ],
    ],
)
def test_operators(tmp_path, prefix, value):
    m = wp.read(objective_file(tmp_path, prefix))
    assert at_start(m, m.terms["objective"]) == pytest.approx(value)


def test_a_deep_expression_needs_no_recursion(tmp_path):
    m = wp.read(objective_file(tmp_path, "o0 v0 " * 3000 + "v1"))
    assert at_start(m, m.terms["objective"]) == pytest.approx(3000 * A + B)


@pytest.mark.parametrize(("order", "code"), [("<", 1), (">", 2)])
def test_the_binary_encoding(tmp_path, order, code):
    header = "b" + HEADER[1:].replace("0 0 0 1", f"0 0 {code} 1")
    items = b"O", 0, 1, b"o", 2, b"v", 0, b"n", 1.5, b"x", 1, 0, A, b"b", b"3", b"2", 1.0
    path = tmp_path / "f.nl"
    path.write_bytes(header.encode() + struct.pack(order + "ciicicicdciidcccd", *items))
    m = wp.read(path)
    assert m.sense == "maximize" and list(m.variables["x"].lower) == [-np.inf, 1]
    assert at_start(m, m.terms["objective"]) == pytest.approx(1.5 * A)


@pytest.mark.parametrize(
    ("prefix", "edit", "message"),
    [
        ("o56 v0 n2", ("", ""), r"line 12: the operator o56 \(precision\)"),
        ("v7", ("", ""), "v7 is not defined"),
        ("f0", ("", ""), "imported functions"),
        ("v0", (" 0 1\n 0 0\n", " 0 1 1 0\n 0 0\n"), "complementarity"),
        ("v0", ("2 0 1 0 0", "2 0 1 0 0 1"), "logical constraints"),
        ("v0", ("g3", "NAME"), r"not an \.nl file"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, prefix, edit, message):
    with pytest.raises(ValueError, match=message):
        wp.read(objective_file(tmp_path, prefix, HEADER.replace(*edit, 1)))


def test_one_of_several_objectives_must_be_picked(tmp_path):
    path = objective_file(tmp_path, "v0", HEADER.replace("2 0 1", "2 0 2") + "O1 1\nv1\n")
    with pytest.raises(ValueError, match="several objectives"):
        wp.read(path)
    m = wp.read(path, objective=1)
    assert m.sense == "maximize" and at_start(m, m.terms["objective"]) == B
