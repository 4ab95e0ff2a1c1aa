"""What the supervised estimators choose, and what they make of labels and weights."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_wine, make_blobs, make_moons
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import wellposed as wp
from wellposed.models.lcc import labels, tuning

QUICK = {"max_iter": 2, "solver": "direct", "random_state": 0}
GIVEN = {"n_anchors": 8, "locality": 0.1, "standardize": False, **QUICK}
WINE = load_wine(return_X_y=True)
X, Y = make_blobs(120, centers=3, cluster_std=2.5, random_state=0)


@pytest.mark.parametrize("width", [4, 30])
def test_the_loss_is_that_of_leaving_each_row_out(width, monkeypatch):
    rng = np.random.default_rng(0)
    F, y, w = rng.normal(size=(12, width)), rng.normal(size=12), rng.uniform(0.2, 3, 12)
    w /= w.mean()
    monkeypatch.setattr(tuning, "_PENALTIES", np.array([1e-4, 2.0]))

    def loss(alpha):
        fits = [(Ridge(alpha).fit(F[a], y[a], w[a]), b) for a, b in KFold(12).split(F)]
        return w @ (np.concatenate([fit.predict(F[b]) for fit, b in fits]) - y) ** 2

    expected = min(loss(1e-4), loss(2.0)) / (w @ (y - np.average(y, weights=w)) ** 2)
    assert tuning.held_out_loss(F, y[:, None], 7 * w, clip=False) == pytest.approx(expected)


def test_columns_in_mixed_units_need_no_settings():
    assert cross_val_score(wp.LCCClassifier(**QUICK), *WINE, cv=3).mean() > 0.93


def test_columns_of_noise_are_shrunk():
    points = np.random.default_rng(0).normal(size=(400, 8))
    y = 1e-9 * np.sin(2 * points[:, 0]) * points[:, 1]
    model = wp.LCCRegressor(**QUICK).fit(points[:300], y[:300])
    assert model.scale_[:2].max() < model.scale_[2:].min()
    plain = wp.LCCRegressor(standardize=True, **QUICK).fit(points[:300], y[:300])
    assert model.score(points[300:], y[300:]) > plain.score(points[300:], y[300:]) + 0.1


def test_the_choice_is_shown_and_can_be_given_back(tmp_path):
    model = wp.LCCClassifier(**QUICK).fit(*WINE)
    best = model.search_.loc[model.search_.loss.idxmin()].drop("loss")
    assert best.to_dict() == model.settings_ and model.n_anchors == "auto"
    again = clone(model).set_params(**model.settings_).fit(*WINE)
    assert again.search_.empty
    np.testing.assert_array_equal(again.coef_, model.coef_)
    wp.save(model, tmp_path / "model.npz")
    loaded = wp.load(tmp_path / "model.npz")
    assert loaded.settings_ == model.settings_ and loaded.search_.equals(model.search_)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"n_anchors": 5}, {"n_anchors": 5}),
        ({"locality": 0.7, "standardize": False}, {"locality": 0.7, "standardize": False}),
        ({"init": WINE[0][::30]}, {"n_anchors": 6, "standardize": False}),
        ({"bounds": (np.zeros((7, 13)), None)}, {"n_anchors": 7, "standardize": False}),
        ({"constraints": lambda m: None, "n_anchors": 3, "solver": "auto"}, {"standardize": False}),
    ],
)
def test_what_is_given_is_obeyed(given, expected):
    model = wp.LCCRegressor(**QUICK | given).fit(*WINE)
    used = {"n_anchors": len(model.lcc_.components_), "locality": model.lcc_.locality}
    assert expected.items() <= (used | {"standardize": model.scale_ is not None}).items()
    assert len(model.search_) > 1 and (model.search_[list(expected)].nunique() == 1).all()


def test_a_large_table_is_sampled_and_gets_more_anchors(monkeypatch):
    monkeypatch.setattr(labels, "_ROWS", 200)
    points, y = make_moons(800, noise=0.2, random_state=0)
    model = wp.LCCClassifier(**QUICK).fit(sparse.csr_matrix(points), y)
    assert model.settings_["n_anchors"] == 2 * model.search_.n_anchors[model.search_.loss.idxmin()]
    assert model.score(points, y) > 0.95


@pytest.mark.parametrize(("count", "y"), [(2, [0, 1]), (5, [3] * 5), (60, [0, 1] * 30)])
def test_nothing_to_learn_still_gives_the_mean(count, y):
    model = wp.LCCRegressor(**QUICK).fit(np.ones((count, 2)), y)
    assert model.predict([[1, 1]]) == pytest.approx([np.mean(y)])


def test_thirty_labels_and_unlabeled_digits_beat_the_nearest_neighbour():
    images, digits = load_digits(return_X_y=True)
    images, digits, known = images[::2], digits[::2], np.zeros(899, bool)
    for digit in range(10):
        known[np.random.default_rng(0).choice(np.flatnonzero(digits == digit), 3, False)] = True
    model = wp.LCCClassifier(unlabeled=-1, **QUICK).fit(images, np.where(known, digits, -1))
    nearest = KNeighborsClassifier(1).fit(images[known], digits[known])
    assert model.score(images, digits) > nearest.score(images, digits) + 0.03


@pytest.mark.parametrize("split_signs", [False, True])
def test_smoothing_carries_one_label_along_each_moon(split_signs):
    points, y = make_moons(600, noise=0.05, random_state=0)
    tips = [np.argmin(np.hypot(*(points - tip).T)) for tip in ([1, 0], [0, 0.5])]
    model = wp.LCCClassifier(40, 0.5, standardize=False, split_signs=split_signs, Cs=[10], **QUICK)
    rough, smooth = (
        model.set_params(smoothing=s).fit(points[tips], y[tips], points).score(points, y)
        for s in (0, 100)
    )
    assert rough < 0.8 and smooth > 0.98


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"], np.array(["a", "b", "c"], object)])
def test_marked_rows_are_unlabeled(names):
    y = np.array(names)[Y].astype(
        object if isinstance(names, np.ndarray) else np.array(names).dtype
    )
    marked = np.where(np.arange(120) < 40, y, "-1" if y.dtype.kind == "U" else -1)
    model = wp.LCCClassifier(unlabeled=-1, **GIVEN).fit(X, marked)
    apart = wp.LCCClassifier(**GIVEN).fit(X[:40], y[:40], X[40:])
    assert model.classes_.tolist() == list(names)
    np.testing.assert_array_equal(model.coef_, apart.coef_)
    assert model.score(X, marked) == apart.score(X[:40], y[:40])


@pytest.mark.parametrize(
    ("pattern", "doubtful"),
    [
        ([-1, 0, 1, 2], True),
        ([-1, -1, -1, -1, -1, -1, 0, 1], True),
        (["-1", "cat", "dog"], True),
        ([-1, 0, 1], False),
        ([-1, 1], False),
        ([-2, -1, 0, 1, 2], False),
    ],
)
def test_minus_one_must_be_explained_where_it_looks_like_a_mark(pattern, doubtful):
    model, y = wp.LCCClassifier(Cs=[1], **GIVEN), np.resize(pattern, 120)
    if doubtful:
        with pytest.raises(ValueError, match="unlabeled=-1 for a mark"):
            model.fit(X, y)
        model.set_params(unlabeled=None)
    assert set(model.fit(X, y).classes_) == set(pattern)


def test_on_the_same_anchors_a_weight_repeats_its_row():
    weights, fixed = np.arange(120) % 4, GIVEN | {"init": X[:8], "max_iter": 0}
    for model in (wp.LCCRegressor(alphas=[1], **fixed), wp.LCCClassifier(Cs=[1], **fixed)):
        repeated = clone(model).fit(X.repeat(weights, axis=0), Y.repeat(weights))
        model.fit(X, Y, sample_weight=weights)
        np.testing.assert_allclose(model.coef_, repeated.coef_, atol=2e-3)


@pytest.mark.parametrize("kind", [wp.LCCRegressor, wp.LCCClassifier])
def test_the_unit_of_the_weights_does_not_spoil_the_choice_of_a_penalty(kind):
    weights = 1.0 + np.arange(120) % 3
    tiny, plain = (kind(**GIVEN).fit(X, Y, sample_weight=w) for w in (weights / 2**30, weights))
    np.testing.assert_allclose(tiny.coef_, plain.coef_)


def test_an_unnamed_mark_among_text_labels_is_refused():
    with pytest.raises(ValueError, match="mixes text and numbers"):
        wp.LCCClassifier(unlabeled=None).fit(X, np.array(["a", "b", -1] * 40, object))


def test_a_row_of_no_weight_takes_no_part():
    spoiled, y, weights = np.vstack([X[:9] * 1e3, X]), np.r_[[7] * 9, Y], np.arange(129) >= 9
    splits = list(KFold(3).split(X))
    shifted = [(np.r_[0:9, a + 9], b + 9) for a, b in splits]
    for kind in (wp.LCCRegressor, wp.LCCClassifier):
        model = kind(8, cv=shifted, **QUICK).fit(spoiled, y, sample_weight=weights)
        np.testing.assert_array_equal(model.coef_, kind(8, cv=splits, **QUICK).fit(X, Y).coef_)


@pytest.mark.parametrize("class_weight", ["balanced", {True: 5}])
def test_class_weights_are_scikit_learns(class_weight, tmp_path):
    model = wp.LCCClassifier(Cs=[1], class_weight=class_weight, **GIVEN).fit(X, Y == 0)
    svm = LinearSVC(dual=False, class_weight=class_weight).fit(model.lcc_.transform(X), Y == 0)
    np.testing.assert_allclose(model.coef_, svm.coef_, atol=2e-3)
    wp.save(model, tmp_path / "model.npz")
    assert wp.load(tmp_path / "model.npz").class_weight == class_weight


def test_calibration_gives_probabilities():
    model = CalibratedClassifierCV(wp.LCCClassifier(Cs=[1], **GIVEN), cv=2).fit(X, Y)
    assert model.predict_proba(X)[np.arange(120), Y].mean() > 0.45


def test_the_unit_of_one_target_does_not_change_the_fit_of_another():
    y = np.c_[np.sin(X[:, 0]), X[:, 1] + 5]
    plain, tiny = (wp.LCCRegressor(8, **QUICK).fit(X, y * [1, s]).predict(X) for s in (1, 2.0**-30))
    np.testing.assert_allclose(tiny / [1, 2.0**-30], plain)
    assert np.abs(plain - y)[:, 1].mean() < 0.5


def test_a_wild_cell_is_named():
    with pytest.warns(UserWarning, match="column 1 .* holds -999"):
        wp.LCCRegressor(4, 0.1, **QUICK).fit(np.vstack([X, [0, -999]]), np.r_[Y, 0])
