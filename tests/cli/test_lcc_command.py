"""`wellposed lcc` and `wellposed apply`."""

import functools
import json
import struct

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine
from typer.testing import CliRunner

import wellposed as wp
from wellposed.cli import lcc_studies
from wellposed.cli.main import app

ROLL = wp.problems.make_swiss_roll(900)
FRAME = pd.DataFrame(ROLL.X, columns=["a", "b", "c"])


def run(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def report(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lcc")
    FRAME.assign(y=np.where(FRAME.index < 400, ROLL.y, np.nan)).to_csv(folder / "roll.csv")
    run("lcc", folder / "roll.csv", "--solver", "direct", "--out", folder)
    return folder


def test_rows_with_an_empty_target_are_unlabeled_and_get_predictions(fitted):
    found = report(fitted)
    assert (found["task"], found["labeled"], found["unlabeled"]) == ("regression", 400, 500)
    assert found["inputs"] == ["a", "b", "c"] and found["held_out_r2"] > 0.9
    predictions = pd.read_csv(fitted / "predictions.csv")["prediction"]
    assert np.std(predictions[400:] - ROLL.y[400:]) < 0.3 * ROLL.y.std()
    assert (fitted / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_apply_matches_columns_by_name(fitted, tmp_path):
    new = FRAME[["c", "a", "b"]].rename(columns=str.upper).assign(prediction="=old", id="007")
    new.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    run("apply", fitted / "model.npz", tmp_path / "new.csv", "--out", tmp_path)
    applied = pd.read_csv(tmp_path / "applied.csv", dtype={"id": str})
    expected = pd.read_csv(fitted / "predictions.csv")["prediction"]
    np.testing.assert_allclose(applied["new_prediction"], expected, atol=1e-12)
    assert (applied["id"][0], applied["prediction"][0]) == ("007", "'=old")


def test_apply_refuses_a_missing_column_and_its_own_input(fitted, tmp_path):
    path, model = tmp_path / "new.csv", fitted / "model.npz"
    FRAME[["a"]].to_csv(path, index=False)
    assert "needs: 'b', 'c'" in run("apply", model, path, "--out", tmp_path / "out", status=2)
    assert "overwrite" in run("apply", model, path, "--out", path, status=2)
    assert "one table" in run("apply", model, tmp_path, status=2)
    assert "not a saved" in run("apply", path, model, status=2)
    assert list(tmp_path.iterdir()) == [path]


def test_apply_takes_columns_in_order_for_a_model_without_names(tmp_path):
    model = wp.LCCRegressor(9, max_iter=0).fit(ROLL.X, ROLL.sheet)
    wp.save(model, tmp_path / "m.npz")
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    words = "apply", tmp_path / "m.npz", tmp_path / "new.csv", "--out", tmp_path / "r.csv"
    assert "in order" in run(*words)
    found = pd.read_csv(tmp_path / "r.csv")[["prediction1", "prediction2"]]
    np.testing.assert_allclose(found, model.predict(ROLL.X))
    FRAME.assign(d=1).to_csv(tmp_path / "new.csv", index=False)
    assert "exactly its 3 inputs" in run(*words, status=2)


def test_apply_runs_an_lme_model(tmp_path):
    samples = wp.problems.camel()
    frame = pd.DataFrame(samples.X, columns=["u", "v"])
    lme = wp.LME().fit(frame, samples.f, minima=samples.minima, radius=samples.radius)
    wp.save(lme, tmp_path / "m.npz")
    frame[["v", "u"]].to_csv(tmp_path / "new.csv", index=False)
    run("apply", tmp_path / "m.npz", tmp_path / "new.csv", "--out", tmp_path)
    found = pd.read_csv(tmp_path / "applied.csv")[["z", "g"]]
    np.testing.assert_allclose(found, np.c_[lme.transform(frame), lme.predict(frame)], atol=1e-9)


@pytest.mark.parametrize("names", [[3, 5, 8], ["$a$", "b_c", "=d"]])
def test_classes_in_columns_of_mixed_units(tmp_path, names):
    wine = load_wine(as_frame=True)
    wine.data.assign(kind=np.array(names)[wine.target]).to_csv(tmp_path / "wine.csv", index=False)
    options = "--target", "Kind", "--locality", 0.1, "--solver", "direct"
    run("lcc", tmp_path / "wine.csv", *options, "--out", tmp_path)
    found = report(tmp_path)
    assert found["standardize"] and found["held_out_accuracy"] > 0.9
    model = wp.load(tmp_path / "model.npz")
    same = wp.LCCClassifier(locality=0.1, solver="direct", random_state=0)
    np.testing.assert_allclose(model.coef_, same.fit(wine.data, np.array(names)[wine.target]).coef_)
    assert found["n_anchors"] == len(model.lcc_.components_) and found["locality"] == 0.1
    table = pd.read_csv(tmp_path / "predictions.csv", dtype=str)
    assert (table["prediction"] == table["kind"]).mean() > 0.95


def test_a_target_of_pure_noise_exits_with_1(tmp_path):
    FRAME[:100].assign(y=np.random.default_rng(0).normal(size=100)).to_csv(tmp_path / "t.csv")
    output = run("lcc", tmp_path / "t.csv", "--solver", "direct", "--out", tmp_path, status=1)
    assert "no better than a constant" in output and not report(tmp_path)["passed"]


def test_coding_without_a_target(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    run("lcc", tmp_path / "t.csv", "--task", "coding", "--anchors", 60, "--out", tmp_path)
    codes, anchors = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("codes", "anchors"))
    parts = anchors.to_numpy()[codes["anchor"]] * codes[["coefficient"]].to_numpy()
    assert np.std(pd.DataFrame(parts).groupby(codes["row"]).sum().to_numpy() - ROLL.X) < 0.5
    run("apply", tmp_path / "model.npz", tmp_path / "t.csv", "--out", tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "applied.csv"), codes)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (ROLL.y, ["--target", "z"], "no column 'z'"),
        (ROLL.y, ["--input", "y"], "both the target and an input"),
        (ROLL.y, ["--task", "classification"], "classes are too many"),
        (ROLL.y, ["--data", "."], "only to mnist"),
        (ROLL.y, ["--solver", "none"], "solver must be"),
        (ROLL.y, ["--anchors", "20000"], "at most 16,384"),
        (1.0, [], "every label is the same"),
        (np.nan, [], "0 rows are labeled"),
        ("low", ["--task", "regression"], "line 2, column 'y'"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, y, options, message):
    FRAME.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    assert message in run("lcc", tmp_path / "t.csv", "--out", tmp_path / "out", *options, status=2)
    assert not (tmp_path / "out").exists()


def test_the_swiss_roll(tmp_path, monkeypatch):
    sizes = {"n_labeled": 200, "n_unlabeled": 1000, "n_test": 300, "max_iter": 2}
    smaller = functools.partial(lcc_studies.compare_on_swiss_roll, **sizes)
    monkeypatch.setattr(lcc_studies, "compare_on_swiss_roll", smaller)
    shapes = {name: X[:400] for name, X in lcc_studies.shapes_of_known_dimension(0).items()}
    monkeypatch.setattr(lcc_studies, "shapes_of_known_dimension", lambda seed: shapes)
    output = run("lcc", "swiss-roll", "--anchors", 48, "--solver", "direct", "--out", tmp_path)
    assert f"{report(tmp_path)['noisy']['relative_rmse']['LCC']:.3f}" in output
    assert len(list(tmp_path.glob("*.png"))) == 3
    FRAME.set_axis(["x1", "x2", "x3"], axis=1).to_csv(tmp_path / "new.csv")
    run("apply", tmp_path / "model.npz", tmp_path / "new.csv", "--out", tmp_path)
    assert np.corrcoef(pd.read_csv(tmp_path / "applied.csv")["prediction"], ROLL.y)[0, 1] > 0.9


def test_mnist_from_a_folder(tmp_path):
    digits = load_digits()
    for name, rows in [("train", slice(0, 800, 2)), ("t10k", slice(1, 400, 2))]:
        for kind, values in [("images-idx3", digits.images), ("labels-idx1", digits.target)]:
            array = values[rows].astype(np.uint8)
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (tmp_path / f"{name}-{kind}-ubyte").write_bytes(header + array.tobytes())
    run("lcc", "mnist", "--data", tmp_path, "--anchors", 32, "--anchors", 16, "--out", tmp_path)
    scores = report(tmp_path)["scores"]
    assert [score["anchors"] for score in scores] == [16, 16, 32, 32]
    assert max(score["test_error"] for score in scores) < 15
    assert wp.load(tmp_path / "model.npz").lcc_.components_.shape == (32, 64)


def test_labels_keep_their_spelling_and_old_predictions_are_no_input(tmp_path):
    for names, warned in [(["a", "b", "NA"], True), (["007", "010", "020"], False)]:
        y = np.array(names)[ROLL.classes[:60]]
        FRAME[:60].assign(d=ROLL.classes[:60], y=y, prediction=1.5).to_csv(tmp_path / "t.csv")
        options = "--anchors", 8, "--locality", 0.1, "--solver", "direct", "--out", tmp_path
        assert ("'NA' is taken for a class" in run("lcc", tmp_path / "t.csv", *options)) == warned
        assert report(tmp_path)["inputs"] == ["a", "b", "c", "d"]
        assert set(wp.load(tmp_path / "model.npz").classes_) == set(y)


def test_the_estimators_settings_have_flags(tmp_path):
    rare = np.where(ROLL.y[:200] > np.quantile(ROLL.y[:200], 0.8), 1.0, 0.0)
    rare[::2] = -1
    FRAME[:200].assign(y=rare).to_csv(path := tmp_path / "marked.csv")
    given = [path, "--anchors", 32, "--locality", 0.1, "--solver", "direct", "--out", tmp_path]
    given += ["--standardize", "range", "--smoothing", 5, "--unlabeled", -1]
    result = CliRunner().invoke(app, ["lcc", *map(str, given), "--class-weight", "1=40"])
    model, found = wp.load(tmp_path / "model.npz"), report(tmp_path)
    assert model.classes_.tolist() == [0, 1] and model.class_weight == {1: 40}
    assert (found["standardize"], found["smoothing"], found["unlabeled"]) == ("range", 5, 100)
    assert "weighted accuracy" in result.output and found["constant_accuracy"] > 0.85
    assert pd.read_csv(tmp_path / "predictions.csv")["y"][0] == -1
    assert "not among the classes" in run("lcc", *given, "--class-weight", "2=3", status=2)
    assert "CLASS=WEIGHT" in run("lcc", *given, "--class-weight", "1=0", status=2)
    assert "with a target" in run("lcc", *given, "--task", "coding", status=2)


def test_prices_are_not_taken_for_classes(tmp_path):
    FRAME[:200].assign(y=[f"${k % 50}.50" for k in range(200)]).to_csv(tmp_path / "prices.csv")
    assert "without a unit" in run("lcc", tmp_path / "prices.csv", "--out", tmp_path, status=2)
