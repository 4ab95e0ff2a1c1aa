"""Every lesson and every worked solution runs, and each exercise has its solution.

They run in this process, which saves starting a kernel for each. The first lesson also runs in a
real kernel, by `testpaths` in pyproject.toml.
"""

import ast
import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

COURSE = Path(__file__).parent.parent / "notebooks"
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
            for view in ("_repr_html_", "_repr_latex_"):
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
    assert f"notebooks/{lesson.name}" in (COURSE.parent / "docs/teaching.md").read_text("utf-8")
