import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

import wellposed as wp
from wellposed.cli.main import app
from wellposed.files.tables import read_table, write_table

OUTPUTS = {"landscape.png", "embedding.csv", "model.npz", "report.json"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, ["lme", *words, "--out", "out"])


def report():
    with open("out/report.json", encoding="utf-8") as file:
        return json.load(file)


def write_camel(**changes):
    samples = wp.problems.camel()
    flags = np.isin(range(93), samples.minima)
    columns = {"z": samples.X[:, 0], "$w_": samples.X[:, 1], "F": samples.f, "Minimum": flags}
    write_table("t.csv", columns | changes)
    return samples


def test_camel(run, tmp_path):
    result = run("camel")
    assert result.exit_code == 0, result.output
    assert {path.name for path in (tmp_path / "out").iterdir()} == OUTPUTS
    assert [report()[key] for key in ("minima", "minima_kept", "extra_minima")] == [3, 3, 0]
    assert f"{report()['held_out_r2']:.3f}" in result.output
    assert report()["minima_at"][0]["x"] == {"x1": 0, "x2": 0}
    assert Image.open("out/landscape.png").width > 1000
    table = read_table("out/embedding.csv")
    assert np.unique(table.text("role"), return_counts=True)[1].tolist() == [3, 60, 30]
    X = pd.DataFrame(table.numbers(["x1", "x2"]), columns=["x1", "x2"])
    predicted = wp.load("out/model.npz").predict(X)
    assert predicted == pytest.approx(table.numbers("g"))


def test_a_users_table_keeps_its_own_columns(run, tmp_path):
    samples = write_camel()
    path = tmp_path / "t.csv"
    path.write_text("Run 1\n\n" + path.read_text().replace(",", ";").replace(".", ","))
    result = run("t.csv", "--radius", "0.4", "--baselines")
    assert result.exit_code == 0, result.output
    assert "93 samples of F(z, $w_)" in result.output
    assert "kernel PCA" in report()["baselines"]
    assert (tmp_path / "out/baselines.png").exists()
    assert sorted(minimum["line"] for minimum in report()["minima_at"]) == [4, 5, 6]
    table = read_table("out/embedding.csv")
    assert table.columns == ["z", "$w_", "F", "lme_z", "g", "role", "near", "basin", "line"]
    assert np.array_equal(table.numbers("z"), samples.X[:, 0])


def test_barriers_of_a_named_problem_are_measured(run):
    assert run("camel", "--barriers").exit_code == 0
    assert report()["passes"] == pytest.approx([0.877, 0.877], abs=0.002)


def test_a_named_problem_with_another_radius_and_a_linear_embedding(run):
    result = run("camel", "--target", "f", "--radius", "0.2", "--max-minima", "1", "--linear")
    assert result.exit_code == 0, result.output
    assert (report()["minima"], report()["neighbours"]) == (1, 20)
    assert wp.load("out/model.npz").samples_.radius.tolist() == [[0.2, 0.2]]
    assert sum(report()["input_importance"].values()) == pytest.approx(1)


def test_template_matching_on_a_users_images(run, tmp_path):
    frame = data.camera()[60:188:2, 180:308:2]
    Image.fromarray(frame).save("frame.png")
    Image.fromarray(frame[20:36, 24:40]).save("eye.png")
    words = ["--frame", "frame.png", "--template", "eye.png", "--max-minima", "2"]
    result = run("template-matching", *words)
    assert result.exit_code == 0, result.output
    assert {path.name for path in (tmp_path / "out").iterdir()} == {*OUTPUTS, "line-search.png"}
    best = report()["minima_at"][0]["x"]
    assert best == pytest.approx({"x": 31.5, "y": 27.5, "scale": 1, "rotation": 0}, abs=0.01)


def test_a_search_is_drawn_over_its_parameters_and_applied_to_its_own_table(run):
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 300))
    value, state = -((x**2 - 1) ** 2 + 0.3 * x + y**2), ["FAIL"] * 5 + ["COMPLETE"] * 295
    columns = {"number": range(300), "value": value, "duration": y**2, "state": state}
    write_table("t.csv", columns | {"params_lr": 10**x, "params_y": y})
    result = run("t.csv", "--maximize", "--log", "lr", "--tree", "--log-height")
    assert result.exit_code == 0, result.output
    best, other = (list(minimum["x"].values()) for minimum in report()["minima_at"])
    assert np.allclose([best, other], [[-1, 0], [1, 0]], atol=0.4)
    assert report()["failed_trials"] == 5
    assert Image.open("out/tree.png").width > 500
    CliRunner().invoke(app, ["apply", "out/model.npz", "t.csv"])
    z = [read_table(f"out/{name}.csv").numbers("z") for name in ("applied", "embedding")]
    assert z[0][5:] == pytest.approx(z[1])
    assert wp.load("out/model.npz").transform(pd.read_csv("t.csv"))[:, 0] == pytest.approx(z[0])
    embedding = read_table("out/embedding.csv")
    assert embedding.numbers("line").tolist() == [*range(7, 302)]
    assert embedding.numbers("params_lr") == pytest.approx(10 ** x[5:], rel=1e-12)
    assert embedding.numbers("log10(params_lr)") == pytest.approx(x[5:])


def test_a_picture_that_fails_its_checks_is_written_and_exits_with_1(run, monkeypatch):
    fit = wp.LME.fit

    def spoilt(self, *args, **options):
        fit(self, *args, **options)
        self.report_ = dataclasses.replace(self.report_, problems=("g has 1 extra minima",))
        return self

    monkeypatch.setattr(wp.LME, "fit", spoilt)
    result = run("camel")
    assert result.exit_code == 1
    assert "FAILED" in result.output
    assert report()["passed"] is False


@pytest.mark.parametrize(
    ("words", "changes", "message"),
    [
        (["camle"], {}, "neither a file nor one of camel"),
        (["camel", "--input", "x1"], {}, "--input applies only to a table"),
        (["camel", "--radius", "1.5"], {}, "overlap"),
        (["camel", "--radius", "-1"], {}, "positive"),
        (["camel", "--samples", "3"], {}, "must be 12 to"),
        (["t.csv", "--scheduler", "x"], {}, "--scheduler applies only to a named problem"),
        (["camel", "--solver", "nope"], {}, "nope"),
        (["t.csv", "--target", "y"], {}, "no column 'y'"),
        (["t.csv", "--periodic", "z=often"], {}, "COLUMN=PERIOD"),
        (["t.csv", "--periodic", "y"], {}, "there is no 'y'"),
        (["t.csv", "--basins", "b"], {"b": np.zeros(93)}, "label of its own"),
        (["t.csv", "--input", "f"], {}, "cannot be an input too"),
        (["t.csv", "--radius", "1.5"], {}, "minima in line 2 and line"),
        (["t.csv"], {"F": np.ones(93)}, "constant"),
        (["t.csv"], {"z": [1] * 5 + ["oops"] * 88}, "line 7, column 'z'"),
        (["t.csv"], {"Minimum": np.zeros(93)}, "marks no row"),
        (["t.csv", "--radius", "0.4"], {"Minimum": np.arange(93) == 9}, "line 11 is marked"),
        (["template-matching", "--template", "t.csv"], {}, "t.csv"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(run, tmp_path, words, changes, message):
    write_camel(**changes)
    result = run(*words)
    assert result.exit_code == 2
    assert message in result.output
    assert not (tmp_path / "out").exists()


def test_the_report_names_a_tables_rows_by_their_lines(run):
    a, b = np.mgrid[-1:2:7j, -2:2:7j].reshape(2, -1)
    value, state = (a**2 - 1) ** 2 + 0.1 * a + b**2, ["FAIL"] + ["COMPLETE"] * 48
    write_table("t.csv", {"value": value, "state": state, "params_a": a, "params_b": b})
    result = run("t.csv")
    assert "minimum 1 (line 5)" in result.output and "line 33" in result.output
    assert (report()["minima_on_wall"], report()["unresolved"]) == ([5], [33])
