import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import pairwise_distances_argmin

from wellposed.models.lcc import LLC, KernelSmoother, LaplacianEigenmap
from wellposed.problems.swiss_roll import make_swiss_roll

X = np.random.default_rng(0).normal(size=(200, 3))


def test_one_neighbour_is_vector_quantization():
    vq = LLC(10, 1, random_state=0).fit(X)
    nearest = pairwise_distances_argmin(X, vq.components_)
    np.testing.assert_array_equal(vq.transform(X).toarray(), np.eye(10)[nearest])


def test_llc_rebuilds_a_point_from_enough_neighbours():
    codes = LLC(n_neighbors=5, ridge=0, anchors=X[:30]).fit_transform(X)
    np.testing.assert_allclose(codes @ X[:30], X, atol=1e-6)
    np.testing.assert_allclose(codes.sum(axis=1), 1)
    assert (np.diff(codes.indptr) == 5).all()


@pytest.mark.parametrize("padding", [0, 40])
def test_first_order_smoothing_is_exact_on_a_linear_function(padding):
    points, y = np.pad(X, [(0, 0), (0, padding)]), X @ [[1, 0], [2, 1], [3, 0]] + 5
    fits = [KernelSmoother(order, ridge=0).fit(points[20:], y[20:]) for order in (0, 1)]
    assert np.abs(fits[0].predict(points[:20]) - y[:20]).max() > 0.1
    np.testing.assert_allclose(fits[1].predict(points[:20]), y[:20], atol=1e-6)


def test_zeroth_order_smoothing_is_a_weighted_mean():
    smoother = KernelSmoother(0, 2, width=0.5).fit([[1], [2], [9]], [10, 20, 90])
    assert smoother.predict([[0]]) == pytest.approx(
        np.average([10, 20], weights=np.exp([-0.5, -2]))
    )
    assert KernelSmoother().fit(np.ones((3, 2)), [1, 2, 3]).predict([[1, 1]]) == pytest.approx(2)


def test_the_eigenmap_unrolls_new_points():
    train, test = make_swiss_roll(1500), make_swiss_roll(300, seed=1)
    coordinates = LaplacianEigenmap(3, random_state=0).fit(train.X).transform(test.X)
    assert abs(spearmanr(coordinates[:, 1], test.sheet[:, 0]).statistic) > 0.99
