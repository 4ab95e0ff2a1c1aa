import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import wellposed as wp
from tests.photos import write_folder, write_voc
from wellposed.cli.main import app


def run(*args, status=0):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def train(folder, out, *args, status=0):
    return run("images", folder, "--out", out, "--anchors", 16, "--step", 8, *args, status=status)


def report(out):
    return json.loads((out / "report.json").read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    paths, _ = write_folder(folder / "Train", 4)
    write_folder(folder / "test", 2, seed=1)
    (folder / "Train/across/cut.png").write_bytes(paths[0].read_bytes()[:99])
    (folder / "test/upright/empty.jpg").touch()
    shutil.copy(paths[0], folder / "test/slanted/mislabelled.png")
    return folder, train(folder, folder / "out")


def test_it_trains_tests_and_names_the_corrupt_photos(trained):
    folder, output = trained
    out = folder / "out"
    for text in ("cut.png", "empty.jpg", "1 test photo(s) are copies", "Accuracy 85.7%"):
        assert text in output
    summary = report(out)
    assert (summary["train_photos"], summary["test_photos"]) == (12, 7)
    assert (summary["accuracy"], len(summary["unreadable"])) == (6 / 7, 2)
    confusion = pd.read_csv(out / "confusion.csv", index_col=0)
    np.testing.assert_array_equal(confusion, [[2, 0, 0], [1, 2, 0], [0, 0, 2]])
    scores = pd.read_csv(out / "scores.csv", index_col="class")
    np.testing.assert_allclose(scores[["precision", "recall"]].T, [[2 / 3, 1, 1], [1, 2 / 3, 1]])
    assert (out / "confusion.png").read_bytes().startswith(b"\x89PNG")
    assert not wp.load(out / "model.npz").progress


def test_apply_gives_the_labels_of_the_test_run(trained, tmp_path):
    folder, _ = trained
    output = run("apply", folder / "out/model.npz", folder / "test", "--out", tmp_path)
    assert "empty.jpg" in output and "7 photo(s)" in output
    applied = pd.read_csv(tmp_path / "applied.csv")
    expected = pd.read_csv(folder / "out/predictions.csv").drop(columns="true")
    pd.testing.assert_frame_equal(applied, expected)
    assert applied.label.isna().tolist() == applied.error.notna().tolist() == [False] * 7 + [True]


def test_apply_takes_single_files_with_any_name(trained, tmp_path):
    model, photo = trained[0] / "out/model.npz", tmp_path / os.fsdecode(b"caf\xe9.png")
    shutil.copy(trained[0] / "test/upright/05.png", photo)
    run("apply", model, photo, "--out", tmp_path / "labels.csv")
    assert pd.read_csv(tmp_path / "labels.csv").label.tolist() == ["upright"]
    assert "No such file" in run("apply", model, tmp_path / "gone.png", status=2)
    assert "not an image" in run("apply", model, tmp_path / "labels.csv", status=2)


def test_a_split_keeps_every_class_and_ignores_earlier_results(tmp_path):
    write_folder(tmp_path, 4)
    (tmp_path / "across").rename(tmp_path / "=SUM($A$1)")
    (tmp_path / "slanted").rename(tmp_path / "train")
    (tmp_path / "out").mkdir()
    shutil.copy(tmp_path / "upright/08.png", tmp_path / "out/confusion.png")
    train(tmp_path, tmp_path / "out", "--test-fraction", 0.5, "--coding", "vq")
    assert report(tmp_path / "out")["classes"] == ["=SUM($A$1)", "train", "upright"]
    scores = pd.read_csv(tmp_path / "out/scores.csv")
    assert (scores["class"][0], scores.photos.tolist()) == ("'=SUM($A$1)", [2, 2, 2])


@pytest.mark.parametrize(("options", "rule"), [([], "all"), (["--voc-year", "2009"], "11")])
def test_voc_is_scored_by_average_precision(tmp_path, options, rule):
    root = write_voc(tmp_path / "VOC2012", {"train": 12, "val": 6, "test": 1})
    for withheld in root.glob("ImageSets/Main/*_test.txt"):
        withheld.write_text("2_000000  0\n")
    (out := tmp_path / "out").mkdir()
    (out / "confusion.png").touch()
    assert "(val of" in train(root, out, *options)
    assert report(out)["average_precision_over"] == f"{rule} points"
    assert report(out)["mean_average_precision"] == 1
    scores = pd.read_csv(out / "scores.csv")
    assert (scores.photos.tolist(), scores.difficult.tolist()) == ([3, 4, 3], [1, 0, 1])
    assert pd.read_csv(out / "confusion.csv").true_negative.tolist() == [2, 2, 2]
    assert pd.read_csv(out / "predictions.csv").label[1] == "slanted; upright"
    assert [path.name for path in out.glob("*.png")] == ["scores.png"]


@pytest.mark.parametrize(
    ("splits", "other", "counts"),
    [
        ({"trainval": 9, "test": 3, "val": 2}, None, [9, 3]),
        ({"trainval": 9, "train": 4, "val": 5}, {"test": 2}, [9, 2]),
        ({"trainval": 12}, None, [9, 3]),
    ],
)
def test_which_voc_lists_are_used(tmp_path, splits, other, counts):
    from wellposed.models.images.splits import read_splits as read

    test = other and write_voc(tmp_path / "other", other)
    chosen = read(write_voc(tmp_path / "voc", splits), test, None, 0, [])
    assert [len(part.paths) for part in chosen] == [len(part.labels) for part in chosen] == counts


def test_bad_input_stops_before_training_and_writes_nothing(tmp_path):
    out, photos, other = tmp_path / "out", tmp_path / "photos", tmp_path / "other"
    assert "No such file" in train(photos, out, status=2)
    write_folder(photos, 2)
    write_folder(other, 1)
    assert "none is left to test on" in train(other, out, status=2)
    assert "between 0 and 1" in train(photos, out, "--test-fraction", 1, status=2)
    assert "does not apply" in train(photos, out, "--test", other, "--test-fraction", 0.5, status=2)
    (other / "across").rename(other / "Across")
    assert "training lacks: Across" in train(photos, out, "--test", other, status=2)
    assert "cannot write" in train(photos, photos / "across/00.png/out", status=2)
    assert "--jobs must" in train(photos, out, "--jobs", 0, status=2)
    assert not out.exists()
