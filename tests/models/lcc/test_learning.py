import json
import re
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import estimator_checks_generator

import wellposed as wp
from wellposed.models.lcc import SparseCoding
from wellposed.models.lcc.coder import coding
from wellposed.problems.swiss_roll import make_swiss_roll

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROLL, TEST = make_swiss_roll(3000, seed=1), make_swiss_roll(1000, seed=2)
X = ROLL.X[:600]
PLAIN = {"standardize": False, "solver": "direct", "random_state": 0}
SMALL = [
    wp.LCC(8, max_iter=2, solver="direct", random_state=0),
    SparseCoding(8, max_iter=2, random_state=0),
    wp.LCCRegressor(20, 0.1, max_iter=1, **PLAIN),
    wp.LCCClassifier(8, 0.1, Cs=[1], max_iter=1, **PLAIN),
]
every_kind = pytest.mark.parametrize("estimator", SMALL, ids=lambda e: type(e).__name__)


def answer(estimator, points):
    if hasattr(estimator, "predict"):
        return estimator.predict(points)
    return estimator.transform(points).toarray()


@every_kind
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator):
    # The first needs SciPy started in another mode. The second repeats rows, which moves anchors.
    others = ("array_api", "sample_weight_equivalence")
    for instance, check in estimator_checks_generator(estimator):
        if not any(name in check.func.__name__ for name in others):
            check(instance)


@given(
    st.sampled_from(["k-means", "random", "sparse-coding"]),
    st.sampled_from([0.0, 0.01, 0.3, 5.0]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, (-5, 5)]),
)
def test_every_update_lowers_the_objective(init, locality, sum_to_one, positive, bounds):
    """Each round is run alone, so that no rejected step could hide a rise."""
    settings = {
        "sum_to_one": sum_to_one,
        "positive": positive,
        "bounds": bounds,
        "solver": "direct",
    }
    lcc = wp.LCC(10, locality, init=init, max_iter=0, random_state=0, **settings).fit(X)
    for _ in range(3):
        before = lcc.score(X)
        lcc = wp.LCC(10, locality, init=lcc.components_, **settings).partial_fit(X)
        assert lcc.score(X) >= before - 1e-10


def test_the_history_is_the_objective_and_the_default_route_is_pyomo():
    lcc = wp.LCC(20, 0.3, tol=1e-3, max_iter=200, random_state=0).fit(X)
    phi, B = lcc.transform(X).toarray(), lcc.components_
    locality = (np.abs(phi) * ((X[:, None] - B) ** 2).sum(axis=2)).sum()
    history = lcc.objective_history_
    assert history[-1] == pytest.approx((((X - phi @ B) ** 2).sum() + 0.3 * locality) / len(X))
    gains = -np.diff(history) / history[:-1]
    assert (gains[:-1] > 1e-3).all() and 0 <= gains[-1] <= 1e-3
    assert (lcc.converged_, lcc.n_iter_, lcc.solver_) == (True, len(gains), "cholesky")
    np.testing.assert_allclose(lcc.inverse_transform(lcc.transform(X)), phi @ B)


def test_anchors_can_be_kept_fixed():
    lcc = wp.LCC(init=X[:7], max_iter=0).fit(X).partial_fit(X)
    np.testing.assert_array_equal(lcc.components_, X[:7])
    assert (lcc.transform(X) != wp.lcc_encode(X, X[:7], sum_to_one=True)).nnz == 0


def test_transform_follows_changed_settings_and_anchors():
    lcc = wp.LCC(init=X[:7], max_iter=0).fit(X)
    lcc.transform(X)
    lcc.set_params(locality=2.0).components_[0] += 1
    assert (lcc.transform(X) != wp.lcc_encode(X, lcc.components_, 2.0, True)).nnz == 0


@pytest.mark.parametrize("kind", [wp.LCC, SparseCoding])
def test_unused_anchors_are_reseeded(kind):
    start = np.vstack([X[:5], X[:3], np.full((2, 3), 1e3 * (kind is wp.LCC))])
    assert len(set(kind(init=start, max_iter=0).fit_transform(X).indices)) <= 8
    assert len(set(kind(init=start, max_iter=3).fit_transform(X).indices)) == 10


@pytest.mark.parametrize("init", ["k-means", "random", "sparse-coding"])
@pytest.mark.parametrize("points", [X[:1], X[:4], np.zeros((30, 3)), np.tile(X[:2], (20, 1))])
def test_more_anchors_than_distinct_points(init, points):
    lcc = wp.LCC(9, init=init, solver="direct", random_state=0).fit(points)
    assert lcc.components_.shape == (9, 3)
    np.testing.assert_allclose(lcc.inverse_transform(lcc.transform(points)), points, atol=1e-5)


def test_a_fit_does_not_depend_on_units_origin_or_jobs():
    big = make_swiss_roll(40_000).X
    lcc = wp.LCC(init=X[:15], max_iter=3, n_jobs=1).fit(big)
    threaded = clone(lcc).set_params(n_jobs=2).fit(big)
    np.testing.assert_array_equal(threaded.components_, lcc.components_)
    moved = clone(lcc).set_params(init=X[:15] * 1e-3 + 1e4).fit(big * 1e-3 + 1e4)
    np.testing.assert_allclose((moved.components_ - 1e4) * 1e3, lcc.components_, atol=1e-6)


def test_partial_fit_nears_the_batch_fit():
    batch = wp.LCC(init=X[:20], solver="direct").fit(ROLL.X)
    online = clone(batch)
    for part in np.split(ROLL.X, 10) * 4:
        online.partial_fit(part)
    start = clone(batch).set_params(max_iter=0).fit(ROLL.X).score(TEST.X)
    assert online.score(TEST.X) - start > 0.85 * (batch.score(TEST.X) - start) > 0
    assert online.n_iter_ == len(online.objective_history_) == 40


def test_sparse_coding_recovers_planted_directions():
    rng = np.random.default_rng(0)
    planted = np.linalg.qr(rng.normal(size=(12, 6)))[0].T
    points = (rng.normal(size=(800, 6)) * (rng.random((800, 6)) < 0.25)) @ planted
    coder = SparseCoding(6, 0.3, max_iter=60, random_state=0).fit(points)
    assert np.abs(planted @ coder.components_.T).max(axis=1).min() > 0.99
    assert np.linalg.norm(coder.components_, axis=1).max() <= 1 + 1e-12


def test_unlabeled_rows_shape_the_anchors_and_help():
    model = wp.LCCRegressor(64, 0.1, **PLAIN)
    alone = clone(model).fit(X[:300], ROLL.y[:300])
    helped = model.fit(X[:300], ROLL.y[:300], X_unlabeled=ROLL.X[300:])
    together = wp.LCC(64, random_state=0, solver="direct").fit(ROLL.X)
    np.testing.assert_allclose(helped.lcc_.components_, together.components_, atol=1e-8)
    assert helped.score(TEST.X, TEST.y) > max(0.95, alone.score(TEST.X, TEST.y))
    with pytest.raises(ValueError, match=r"X_unlabeled: .*2 features"):
        model.fit(X, ROLL.y[:600], X_unlabeled=X[:, :2])


@pytest.mark.parametrize("cv", [None, 3])
def test_noisier_targets_get_a_larger_penalty(cv):
    model, y = wp.LCCRegressor(64, 0.1, max_iter=0, cv=cv, **PLAIN), ROLL.y[:600]
    noise = np.random.default_rng(0).normal(size=600)
    assert clone(model).fit(X, y + 2 * noise).alpha_ > 10 * model.fit(X, y).alpha_


def test_standardizing_undoes_a_columns_units():
    model, units = wp.LCCRegressor(30, standardize=True, max_iter=2, random_state=0), [1, 1e6, 1]
    expected = clone(model).fit(X, ROLL.y[:600], TEST.X).predict(TEST.X)
    found = model.fit(X * units, ROLL.y[:600], TEST.X * units).predict(TEST.X * units)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_digits_in_a_pipeline_and_a_grid_search():
    images, labels = load_digits(return_X_y=True)
    model = wp.LCCClassifier(60, split_signs=True, max_iter=1, Cs=[1e-4, 3], **PLAIN)
    grid = {"lccclassifier__locality": [0.1, 100]}
    search = GridSearchCV(make_pipeline(Normalizer(), model), grid, cv=2)
    search.fit(images[::2], labels[::2].astype(str))
    assert search.best_params_ == {"lccclassifier__locality": 0.1}
    assert search.best_estimator_[-1].C_ == 3
    assert search.score(images[1::2], labels[1::2].astype(str)) > 0.94


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 0, 1], [0, 1, 2], [0, 0, 1, 1, 2]])
def test_a_classifier_takes_classes_of_one_row(labels):
    model = wp.LCCClassifier(5, random_state=0).fit(X[: len(labels)], labels)
    assert set(model.predict(X)) <= set(labels) == set(model.classes_)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (wp.LCC(0), "n_anchors"),
        (wp.LCC(2.5), "n_anchors"),
        (wp.LCC(10**9), "at most 16,384"),
        (wp.LCC(locality=-1), "locality"),
        (wp.LCC(max_iter=-1), "max_iter"),
        (wp.LCC(tol="small"), "tol"),
        (wp.LCC(init="pca"), "init must be 'k-means'"),
        (wp.LCC(init=np.ones((3, 2))), "init has 2 columns"),
        (SparseCoding(sparsity=np.inf), "sparsity"),
        (wp.LCCRegressor(None), "n_anchors"),
        (wp.LCCRegressor([8, 16]), "one value"),
        (wp.LCCRegressor(locality=None), "locality"),
        (wp.LCCRegressor(standardize="yes"), "standardize"),
        (wp.LCCRegressor(smoothing=-1), "smoothing"),
        (wp.LCCRegressor(solver="none"), "solver"),
        (wp.LCCClassifier(class_weight="even"), "class_weight"),
        (wp.LCCClassifier(class_weight={"0": 2}), "'0', which is not among"),
        (wp.LCCClassifier(class_weight={0: -2}), "above 0"),
        (wp.LCCClassifier(unlabeled=True), "unlabeled"),
        (wp.LCCRegressor(alphas=[]), "alphas"),
        (wp.LCCClassifier(Cs=[0, 1]), "Cs"),
    ],
)
def test_bad_settings(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, ROLL.classes[:600])


@every_kind
def test_a_saved_model_answers_alike(estimator, tmp_path):
    frame, labels = pd.DataFrame(X, columns=["a", "β", "c"]), ROLL.classes[:600]
    if isinstance(estimator, wp.LCCClassifier):
        labels = pd.Series(labels).map({0: "low", 1: "middle", 2: "high"})
    with pytest.raises(NotFittedError):
        wp.save(estimator, tmp_path / "model.npz")
    fitted = clone(estimator).fit(frame, labels)
    wp.save(fitted, tmp_path / "model.npz")
    loaded = wp.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(answer(loaded, frame), answer(fitted, frame))
    assert loaded.feature_names_in_.tolist() == ["a", "β", "c"]
    np.testing.assert_equal(answer(clone(loaded).fit(frame, labels), frame), answer(fitted, frame))


def test_partial_fit_resumes_from_a_file(tmp_path):
    lcc = wp.LCC(init=X[:9], bounds=([-9, -9, -9], None)).partial_fit(X)
    wp.save(lcc, tmp_path / "model.npz")
    resumed = wp.load(tmp_path / "model.npz").partial_fit(TEST.X)
    np.testing.assert_array_equal(resumed.components_, lcc.partial_fit(TEST.X).components_)


def test_code_among_the_settings_is_left_out_of_a_file(tmp_path):
    model = wp.LCCRegressor(5, max_iter=1, cv=KFold(2), constraints=lambda m: None)
    with pytest.warns(UserWarning, match="holds no code") as caught:
        wp.save(model.fit(X, ROLL.y[:600]), tmp_path / "model.npz")
    assert {str(w.message).split("`")[1] for w in caught} == {"cv", "constraints"}
    np.testing.assert_array_equal(wp.load(tmp_path / "model.npz").predict(X), model.predict(X))


@pytest.mark.parametrize("kind", ["LCC", "SparseCoding", "LCCRegressor", "LCCClassifier"])
def test_files_of_the_first_format_still_open(kind):
    model = wp.load(FIXTURES / f"lcc-{kind}.npz")
    stored = np.load(FIXTURES / "lcc-answers.npz")
    assert type(model).__name__ == kind
    np.testing.assert_allclose(answer(model, stored["X"]), stored[kind], atol=1e-9)


def test_a_file_of_the_second_format_opens_with_what_was_chosen():
    model, (points, classes) = wp.load(FIXTURES / "lcc-tuned.npz"), load_iris(return_X_y=True)
    assert model.settings_["standardize"] == "range" and model.class_weight == {0: 2.0}
    assert model.search_.loc[model.search_.loss.idxmin(), "n_anchors"] == len(
        model.lcc_.components_
    )
    stored = np.load(FIXTURES / "lcc-tuned-answers.npy")
    np.testing.assert_allclose(model.decision_function(points), stored, atol=1e-9)
    assert model.score(points, classes) > 0.9


SAVED = ["LCC", "SparseCoding", "LCCRegressor", "LCCClassifier", "tuned"]


@pytest.mark.parametrize("name", [*(f"lcc-{kind}" for kind in SAVED), "image-classifier"])
def test_a_file_with_any_array_cut_short_or_spoiled_is_refused(name, tmp_path):
    header = json.loads(str((arrays := dict(np.load(FIXTURES / f"{name}.npz")))["wellposed"]))
    members = re.findall(r'"(\w+)": \[?\{"(?:array|strings)": "(\w+)"', json.dumps(header))
    free = {member for key, member in members if key in ("objective_history_", "init", "bounds")}
    for member in arrays.keys() - free - {"wellposed"}:
        array = arrays[member]
        changes = [array[:-1], array[..., :-1], array[None, None]]
        for changed in changes + ([array * np.nan] if array.dtype.kind == "f" else []):
            np.savez(tmp_path / "model.npz", **arrays | {member: changed})
            with pytest.raises(ValueError, match=r"model\.npz is damaged"):
                wp.load(tmp_path / "model.npz")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_is_heard_between_short_calls_of_the_kernel(n_jobs, monkeypatch):
    rng, done, kernel = np.random.default_rng(0), [], coding.code_rows
    points, anchors = rng.normal(size=(1500, 200)), rng.normal(size=(400, 200))
    main, stop = threading.main_thread().ident, threading.Event()

    def interrupting(*args):
        if stop.is_set():
            raise RuntimeError("ends a thread that outlives the test")
        done.append(kernel(*args))
        if done[0] is done[-1]:
            signal.pthread_kill(main, signal.SIGINT)
        return done[-1]

    monkeypatch.setattr(coding, "code_rows", interrupting)
    monkeypatch.setattr(coding.Coder, "rows_per_job", 500)
    lcc = wp.LCC(locality=0, init=anchors, n_jobs=n_jobs)
    with pytest.raises(KeyboardInterrupt):
        lcc.fit(points)
    stop.set()
    assert sum(rows for rows, _ in done) < 250
    with pytest.raises(NotFittedError):
        lcc.transform(points)
