import json
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from wellposed.cli.main import app

WELL = """
import wellposed as wp
print("building")
m = wp.Model("well")
x = m.variable("x")
m.minimize((x**2 - m.parameter("p", value=1)) ** 2)
if __name__ == "__main__":
    raise SystemExit("only for python well.py")
"""
FLAT = """
import wellposed as wp
m = wp.Model("flat")
x, y = m.variable("x"), m.variable("y")
m.minimize((y - x**2) ** 4 + x**8 - x**9)
"""
PYOMO = """
import pyomo.environ as pyo
def build():
    m = pyo.ConcreteModel(name="plan")
    m.x = pyo.Var(bounds=(2, 5))
    m.cost = pyo.Objective(expr=m.x**2)
    return m
first, second = build(), build()
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "well.py").write_text(WELL)
    (tmp_path / "flat.py").write_text(FLAT)
    (tmp_path / "plan.py").write_text(PYOMO)


def run(line, exit_code=0):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


def test_a_named_problem():
    assert "LOCAL_OPTIMUM" in run("solve hs71")
    report = run("solve hs71 --solver slsqp --json")
    assert report["objective"] == pytest.approx(report["published_optimum"])
    assert (report["status"], report["solver"]) == ("CONVERGED", "slsqp")
    assert report["audit"]["active"] == ["c1", "c2", "x[0] >= 1"]
    assert report["duals"]["c1"] == pytest.approx(0.55229, abs=1e-4)


def test_the_exit_status_follows_the_verdict_and_not_the_solver():
    report = run("solve well.py --solver ipopt --json", 1)
    assert (report["status"], report["verdict"]) == ("CONVERGED", "NOT_OPTIMUM")
    moved = run("solve well.py --start x=1 --parameter p=9 --json")
    assert moved["values"]["x"] == pytest.approx(3)
    assert run("solve flat.py --json")["verdict"] == "UNDECIDED"
    assert run("solve hs71 --option max_iter=1 --json", 1)["status"] == "ITERATION_LIMIT"


def test_a_search():
    report = run("solve well.py --starts 6 --jobs 1 --json")
    assert sorted(round(o["values"]["x"]) for o in report["optima"]) == [-1, 1]
    assert "0 optima" in run("solve tin-can --starts 2 --parameter volume=1e5", 1)


def test_pyomo_models_and_functions_in_a_file():
    assert "first, second" in run("solve plan.py", 2)
    for name in ("first", "build"):
        assert run(f"solve plan.py:{name} --json")["objective"] == pytest.approx(4)
    runs = run("compare plan.py hs21 --solver ipopt,highs --json")["runs"]
    assert [r["model"] for r in runs[::2]] == ["first", "second", "hs021"]


def test_compare_writes_its_table_and_figure(tmp_path):
    assert "unsupported" in run("compare hs71 --solver ipopt --solver highs --out result")
    table = pd.read_csv(tmp_path / "result/comparison.csv")
    assert table.outcome.tolist() == ["best", "unsupported"]
    assert (tmp_path / "result/convergence.png").stat().st_size > 5000
    assert "not an optimum" in run("compare well.py hs6 --solver ipopt --out result", 1)
    assert (tmp_path / "result/profile.png").exists()


def test_solvers():
    assert {"name": "slsqp", "available": True}.items() <= run("solvers --json")[5].items()
    assert "trust-constr" in run("solvers")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
def test_a_file_from_windows_that_imports_its_neighbour(tmp_path, encoding):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/neighbour_of_model.py").write_text("import wellposed\n")
    text = "# é\nfrom neighbour_of_model import wellposed\nmodel = wellposed.problems.tin_can\n"
    (tmp_path / "sub/can.py").write_text(text, encoding=encoding, newline="\r\n")
    assert "tin can" in run("solve sub/can.py")


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("solve hs72", "", "Unknown problem"),
        ("solve missing.py", "", "missing.py: No such file"),
        ("solve bad.py", "x = 1", "defines no model"),
        ("solve bad.py", "\n1 / 0", "bad.py, line 2: ZeroDivisionError"),
        ("solve bad.py", "def (", "SyntaxError"),
        ("solve bad.py", "raise SystemExit(0)", "SystemExit"),
        ("solve bad.py:x", "x = 1", "not a model"),
        ("solve bad.py:y", "x = 1", "nothing called 'y'"),
        ("solve .", "", "not a Python file"),
        ("solve hs71 --solver highs", "", "cannot take"),
        ("solve hs71 --jobs 2", "", "--starts"),
        ("solve tin-can --parameter volume", "", "NAME=VALUE"),
        ("solve tin-can --parameter volume=big", "", "volume"),
        ("solve tin-can --parameter volume={1}", "", "volume"),
        ("compare hs71 --solver snopt", "", "Unknown solver"),
    ],
)
def test_bad_input_exits_with_two(tmp_path, line, content, message):
    (tmp_path / "bad.py").write_text(content)
    assert message in run(line, 2)


def test_model_files_are_solved_and_compared(tmp_path):
    text = "Maximize\n x + 2 y\nSubject To\n room: x + y <= 3\nEnd\n"
    (tmp_path / "plan.lp").write_text(text)
    (tmp_path / "cut.lp").write_text(text[:-8])
    report = run("solve plan.lp --json")
    assert report["values"] == pytest.approx({"x": 0, "y": 3}, abs=1e-6)
    best = run("compare plan.lp hs71 --solver slsqp --json")["best"]
    assert best["plan"] == pytest.approx(6)
    assert "cut.lp: the file is truncated" in run("solve cut.lp", 2)
    assert "no objective 'waste'" in run("solve plan.lp:waste", 2)
