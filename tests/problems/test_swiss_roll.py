import numpy as np
import pytest

import wellposed as wp

SIZES = {"n_unlabeled": 1500, "n_test": 500, "max_iter": 5, "solver": "direct"}


def test_the_roll():
    roll = wp.problems.make_swiss_roll(100_000, noise_columns=2)
    np.testing.assert_allclose(roll.X.mean(axis=0), 0, atol=0.06)
    np.testing.assert_allclose(roll.X[:, 3:].std(axis=0), 1, atol=0.02)
    np.testing.assert_allclose(np.bincount(roll.classes) / 100_000, 1 / 3, atol=0.015)
    radius = np.hypot(roll.X[:, 0] + 2, roll.X[:, 2] + 2 / (3 * np.pi))
    np.testing.assert_allclose(radius, 1.5 * np.pi * (1 + 2 * roll.sheet[:, 0]))


@pytest.fixture(scope="module")
def clean():
    return wp.problems.compare_on_swiss_roll(baselines=True, **SIZES)


def test_first_order_beats_zeroth_order_which_beats_no_locality(clean):
    errors = clean.errors
    assert len(errors) == 12
    assert errors["LCC"] < errors["LCC, random anchors"] < errors["VQ"] < errors["sparse coding"]
    assert errors["local linear smoothing"] < errors["kernel smoothing"]
    assert clean.class_errors["LCC"] < 0.15 < clean.class_errors["sparse coding"]


def test_the_figure_shows_each_methods_own_predictions(clean):
    grid = wp.plots.lcc_swiss_roll(clean, clean)
    assert f"{clean.errors['LCC']:.3f}" in grid[4].get_title()
    np.testing.assert_array_equal(grid[4].collections[0].get_array(), clean.predictions["LCC"])


def test_the_locality_figure_shows_lcc_nearer_than_sparse_coding(clean):
    coders = {name: clean.coders[name] for name in ("sparse coding", "LCC")}
    grid = wp.plots.lcc_locality(coders, clean.test.X)
    far, near = (ax.collections[0].get_offsets()[:, 0].mean() for ax in grid[:, 1])
    assert far > 3 * near
