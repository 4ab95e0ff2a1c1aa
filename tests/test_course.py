"""Every lesson and every worked solution runs, and each exercise has its solution.

They run in this process, which saves starting a kernel for each. The first lesson also runs in a
real kernel, by `testpaths` in pyproject.toml.
"""

import ast
import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

import wellposed as wp
from wellposed.cli.main import app

ROOT = Path(__file__).parent.parent
COURSE = ROOT / "wellposed/teaching/course"
LESSONS = sorted(COURSE.glob("*.ipynb"))
SOLUTIONS = sorted(COURSE.glob("solutions/*.ipynb"))


def code_cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [ast.parse("".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize("path", LESSONS + SOLUTIONS, ids=lambda p: str(p.relative_to(COURSE)))
def test_it_runs(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    monkeypatch.setattr(plt, "show", lambda: None)
    names = {"__name__": "notebook"}
    for number, cell in enumerate(code_cells(path)):
        where = f"{path.name}, code cell {number}"
        last = cell.body.pop() if cell.body and isinstance(cell.body[-1], ast.Expr) else None
        exec(compile(cell, where, "exec"), names)
        if last is not None:
            value = eval(compile(ast.Expression(last.value), where, "eval"), names)
            repr(value)
            for view in ("_repr_html_", "_repr_latex_", "_repr_png_"):
                getattr(value, view, str)()
        for figure in map(plt.figure, plt.get_fignums()):
            figure.draw_without_rendering()
        plt.close("all")


def checks(trees):
    """The calls of `check_answer`."""
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if ast.unparse(call.func) == "wp.check_answer"]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.name)
def test_each_exercise_has_a_solution_that_is_asserted(lesson):
    cells = code_cells(COURSE / "solutions" / lesson.name)
    asserted = [node for cell in cells for node in cell.body if isinstance(node, ast.Assert)]
    assert len(checks(asserted)) >= len(checks(code_cells(lesson))) > 0
    assert f"course/{lesson.name}" in (ROOT / "docs/teaching.md").read_text("utf-8")


def test_no_outputs_are_stored_in_the_package():
    for path in LESSONS + SOLUTIONS:
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        assert not any(cell.get("outputs") for cell in cells), path.name


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_the_command_copies_the_course_and_never_replaces_a_changed_file(tmp_path):
    folder = tmp_path / "my course"
    assert run("course", folder, "--no-solutions").exit_code == 0
    assert {path.name for path in folder.iterdir()} == {"data", *(p.name for p in LESSONS)}
    (folder / LESSONS[0].name).write_text("mine")
    (folder / LESSONS[1].name).unlink()
    again = run("course", folder)
    assert f"Copied {1 + len(SOLUTIONS)} of" in again.output
    assert f"Kept your {LESSONS[0].name}." in again.output
    assert f"jupyter lab '{folder / LESSONS[0].name}'" in again.output
    assert (folder / LESSONS[0].name).read_text() == "mine"
    for path in [*LESSONS[1:], *SOLUTIONS, COURSE / "data/products.csv"]:
        assert (folder / path.relative_to(COURSE)).read_bytes() == path.read_bytes()


def test_the_command_writes_nothing_if_it_cannot_write_everything(tmp_path):
    (tmp_path / "solutions").write_text("a file")
    refused = run("course", tmp_path)
    assert refused.exit_code == 2 and "is not a folder" in refused.output
    assert [path.name for path in tmp_path.iterdir()] == ["solutions"]


def test_the_version():
    assert run("--version").output == f"wellposed {wp.__version__}\n"
