import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import wellposed as wp
from tests.photos import QUICK, labelled, stripes, write_folder, write_voc
from wellposed.models.images import read_voc

FIXTURES = Path(__file__).parents[2] / "fixtures"
IMAGES, LABELS = labelled(4)
NEW, TRUTH = labelled(3, seed=1)


def quick(**settings):
    return wp.ImageClassifier(**QUICK | settings)


@pytest.mark.parametrize("pooling", ["max", "mean"])
@pytest.mark.parametrize("coding", ["vq", "sparse", "lcc", "mixture"])
def test_every_coding_learns_and_survives_saving(tmp_path, coding, pooling):
    model = quick(coding=coding, pooling=pooling, patch_sizes=(12, 16)).fit(IMAGES, LABELS)
    assert model.predict(NEW).tolist() == TRUTH.tolist()
    scores = model.decision_function(NEW)
    linear = model.transform(NEW) @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(scores, linear, atol=1e-5)
    wp.save(model, tmp_path / "model.npz")
    loaded = wp.load(tmp_path / "model.npz")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.decision_function(NEW), scores)


def test_a_model_saved_by_the_first_release_gives_the_same_scores():
    model = wp.load(FIXTURES / "image-classifier.npz")
    stored = json.loads((FIXTURES / "image-classifier.json").read_text())
    y, x = np.indices((40, 48))
    images = [
        (x * a + y * b) ** 2 % 97 + 80 * ((x * a + y * b) // 4 % 2) for a, b in stored["waves"]
    ]
    assert model.predict(images).tolist() == stored["labels"]
    np.testing.assert_allclose(model.decision_function(images), stored["scores"], atol=0.01)


def test_paths_arrays_and_pandas_give_one_model(tmp_path):
    paths, labels = write_folder(tmp_path, 4)
    expected = quick().fit(np.array(IMAGES), LABELS).coef_
    table = pd.DataFrame({"path": map(str, paths), "label": labels}, index=range(50, 62))
    for X, y in [
        (iter(paths), list(labels)),
        (table.path, table.label),
        (table[["path"]], table[["label"]]),
    ]:
        model = quick().fit(X, y)
        np.testing.assert_array_equal(model.coef_, expected)
        wp.save(model, tmp_path / "model.npz")
    assert not np.array_equal(quick(random_state=1).fit(paths, labels).coef_, expected)


def test_two_classes_have_one_score_and_a_grid_search_runs():
    search = GridSearchCV(quick(), {"coding": ["vq", "lcc"]}, cv=2, scoring="roc_auc")
    model = search.fit(IMAGES[:8], [7] * 4 + [3] * 4).best_estimator_
    assert search.best_score_ == 1
    assert model.predict(NEW[:6]).tolist() == [7, 7, 7, 3, 3, 3]
    assert (model.decision_function(NEW[:6]) > 0).tolist() == [True] * 3 + [False] * 3
    assert model.score(NEW[:2], [7, 3], sample_weight=[3, 1]) == 0.75


@pytest.mark.parametrize("coding", ["vq", "sparse", "lcc", "mixture"])
def test_fewer_patches_than_anchors_and_flat_images(coding):
    images = [stripes(name, 0, (9, 9)) for name in ("across", "upright")] + [np.zeros((1, 1))]
    assert quick(coding=coding).fit(images, [0, 1, 2]).predict(images).tolist() == [0, 1, 2]


def test_a_corrupt_file_is_named_and_changes_nothing_else(tmp_path):
    paths, labels = write_folder(tmp_path, 4)
    (bad := tmp_path / "bad.png").write_bytes(paths[0].read_bytes()[:200])
    with pytest.warns(match=r"1 image\(s\) could not be read:\n.*bad\.png"):
        model = quick().fit([bad, *paths], ["other", *labels])
    assert [error.startswith(str(bad)) for error in model.unreadable_] == [True]
    np.testing.assert_array_equal(model.coef_, quick().fit(paths, labels).coef_)
    with pytest.warns(match=r"bad\.png"):
        assert np.isnan(model.decision_function([paths[0], bad])).all(axis=1).tolist() == [0, 1]
        assert np.isnan(model.transform([bad, paths[0]])).all(axis=1).tolist() == [1, 0]
        assert model.score([bad, paths[0]], ["upright", "across"]) == 1
    with pytest.raises(ValueError, match=r"bad\.png(.|\n)*gone\.png"):
        model.predict([paths[0], bad, tmp_path / "gone.png"])
    with pytest.raises(ValueError, match=r"12 image\(s\) could not(.|\n)*and 2 more"):
        model.fit([bad] * 12, labels)


def test_several_labels_with_difficult_ones_left_out(tmp_path):
    write_voc(tmp_path, {"trainval": 15, "test": 6})
    paths, labels = read_voc(tmp_path)
    model = quick().fit(paths, labels)
    assert model.classes_.tolist() == list(labels.columns)
    new, truth = read_voc(tmp_path, "test")
    np.testing.assert_array_equal(model.predict(new), truth.fillna(1))
    assert model.score(new, truth) == model.score(new, truth[truth.columns[::-1]]) == 1
    assert model.score(new, 1 - truth) < 0.6
    as_absent = quick().fit(paths, labels.fillna(0).to_numpy())
    difficult = labels.isna().to_numpy()
    assert (model.decision_function(paths)[difficult] > 0).all()
    assert (as_absent.decision_function(paths)[difficult] < 0).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"coding": "llc"}, "coding must be one of"),
        ({"pooling": "sum"}, "pooling must be"),
        ({"levels": ()}, "levels must give"),
        ({"levels": (0, 1)}, "A level"),
        ({"patch_sizes": (16, 2)}, "patch size"),
        ({"step": 0}, "step"),
        ({"max_side": 8}, "max_side"),
        ({"n_anchors": 2.5}, "n_anchors"),
        ({"n_anchors": 10**7}, "n_anchors can be at most"),
        ({"coding": "mixture", "n_parts": 99}, "99 parts"),
        ({"locality": -1}, "locality"),
        ({"C": 0}, "C must"),
    ],
)
def test_bad_settings_are_refused_before_any_image_is_read(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(["missing.png"] * 2, [0, 1])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ("folder", [0, 1], "read_folder"),
        (IMAGES[0], np.arange(40) % 2, "is one image"),
        ([], [], "no images"),
        (IMAGES, LABELS[1:], "12 images"),
        (IMAGES[:2], ["a", "a"], "two classes"),
        (IMAGES[:2], ["a", None], "Image 1 has no label"),
        (IMAGES[:2], [0.5, 0.7], "continuous"),
        (IMAGES[:2], [[1, 1], [0, 1]], "Class 1 needs"),
        (IMAGES[:2], [[1, -1], [-1, 1]], "read_voc"),
        ([IMAGES[0], np.zeros(5)], [0, 1], "Image 1: .*shape"),
        (np.zeros((2, 20, 20)), [0, 1], "flat"),
        (["missing.png"] * 10**5, np.arange(10**5) % 2, "GiB"),
    ],
    ids=range(12),
)
def test_bad_data_is_refused_and_leaves_no_model(X, y, message):
    model = quick(n_anchors=8192 if message == "GiB" else 8)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(IMAGES)
