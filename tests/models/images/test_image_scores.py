from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from wellposed.models.images import average_precision, read_voc
from wellposed.models.images.linear import fit_machines


def test_average_precision_by_hand():
    # Precision is 1 up to recall 1/3, 2/3 up to 2/3, and then 1/2.
    expected = (4 * 1 + 3 * 2 / 3 + 4 * 1 / 2) / 11
    assert average_precision([1, 0, 1, 0, 0, 1], -np.arange(6)) == pytest.approx(expected)
    difficult = average_precision([np.nan, 1, 0, np.nan, 1, 0, 0, 1], -np.arange(8))
    assert difficult == pytest.approx(expected)
    table = average_precision([[1, 0], [0, 0]], [[0, 1], [1, 0]])
    np.testing.assert_array_equal(table, [0.5, np.nan])


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=40))
def test_average_precision_is_its_definition_in_exact_arithmetic(pairs):
    truth, scores = np.array([*pairs, (1, 4)]).T
    cuts = [truth[scores >= level] for level in set(scores)]
    best = [
        max(cut.mean() for cut in cuts if Fraction(cut.sum(), truth.sum()) >= Fraction(i, 10))
        for i in range(11)
    ]
    assert average_precision(truth, scores) == pytest.approx(np.mean(best))


def test_vocs_own_flags_are_refused_and_not_misread():
    with pytest.raises(ValueError, match="read_voc"):
        average_precision([1, -1, 0], [3, 2, 1])
    with pytest.raises(ValueError, match="one shape"):
        average_precision([1, 0], [3, 2, 1])


@pytest.mark.parametrize("shape", [(30, 50), (600, 310), (90, 6)], ids=["dual", "blocks", "primal"])
def test_both_routes_to_the_svm_agree_with_liblinear(shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) / np.sqrt(shape[1])).astype(np.float32)
    present = (X[:, :2] + 0.1 * rng.normal(size=(len(X), 2)) > 0.05).astype(float)
    present[::4, 1] = np.nan
    for machine, y in zip(fit_machines(X, present, 3, False), present.T, strict=True):
        known = ~np.isnan(y)
        svm = LinearSVC(C=3, dual=False, intercept_scaling=100, tol=1e-10).fit(X[known], y[known])
        np.testing.assert_allclose(machine, [*svm.coef_[0], *svm.intercept_], atol=5e-3)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=40))
def test_from_2010_it_is_the_mean_over_every_positive(pairs):
    truth, scores = np.array([*pairs, (1, 4)]).T
    best = [
        max(truth[scores >= level].mean() for level in scores[scores <= own])
        for own in scores[truth == 1]
    ]
    assert average_precision(truth, scores, year=2010) == pytest.approx(np.mean(best))


@pytest.mark.parametrize(
    ("folder", "prefix", "expected"),
    [
        ("VOC2009", "2008_", 8 / 11),
        ("VOC2012", "2008_", 13 / 18),
        ("renamed", "2011_", 13 / 18),
        ("renamed", "", 8 / 11),
    ],
)
def test_a_data_set_is_scored_by_the_rule_of_its_year(tmp_path, folder, prefix, expected):
    for part in ("ImageSets/Main", "JPEGImages"):
        (tmp_path / folder / part).mkdir(parents=True)
    lines = [f"{prefix}{i:06} {flag}\n" for i, flag in enumerate([1, -1, 1, -1, -1, 1])]
    (tmp_path / folder / "ImageSets/Main/cat_val.txt").write_text("".join(lines))
    truth = read_voc(tmp_path / folder, "val")[1]
    assert average_precision(truth, -np.arange(6)[:, None]) == pytest.approx([expected])
