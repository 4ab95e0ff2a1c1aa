import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import wellposed as wp
from tests.photos import labelled, stripes
from wellposed.models.images import DenseSIFT, DescriptorCoder, Patches, PyramidPooling


@pytest.fixture(scope="module")
def patches():
    return list(DenseSIFT(step=6).transform(labelled(3)[0]))


def test_patches_lie_on_a_centred_grid_at_every_scale():
    values, positions = DenseSIFT((16, 32), step=8).transform([stripes("across", 0, (36, 48))])[0]
    small = [(x, y) for y in (10, 18, 26) for x in (8, 16, 24, 32, 40)]
    np.testing.assert_allclose(positions * [48, 36], [*small, (16, 18), (24, 18), (32, 18)])
    assert values.shape == (18, 128)
    np.testing.assert_allclose(np.linalg.norm(values, axis=1), 1, rtol=1e-5)


def test_a_descriptor_is_upright_and_sees_only_its_own_patch():
    image = np.full((64, 64), 128, np.uint8)
    image[:16, :16] = stripes("upright", 0, (16, 16))
    values, positions = DenseSIFT(step=8).transform([image])[0]
    np.testing.assert_array_equal(values.any(axis=1), (positions * 64 <= 24).all(axis=1))
    energy = (values[0] ** 2).reshape(16, 8).sum(axis=0)
    assert set(np.argsort(energy)[-2:]) == {0, 4}  # gradients to the right and to the left


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (1, 60), (900, 2), (16, 16)])
def test_tiny_and_thin_images_have_patches(shape):
    values, positions = DenseSIFT().transform([stripes("slanted", 0, shape)])[0]
    assert len(values) == len(positions) >= 1
    assert np.isfinite(values).all()


def test_vq_marks_the_nearest_anchor(patches):
    coder = DescriptorCoder("vq", 10, random_state=0).fit(patches)
    distances = np.linalg.norm(patches[0].values[:, None] - coder.components_, axis=2)
    codes = coder.transform(patches)[0].values.toarray()
    np.testing.assert_array_equal(codes, np.eye(10)[distances.argmin(axis=1)])


def test_sparse_codes_solve_the_lasso(patches):
    coder = DescriptorCoder("sparse", 10, sparsity=0.2, random_state=0).fit(patches)
    B, codes = coder.components_, coder.transform(patches)[0].values.toarray()
    pull = 2 * (patches[0].values - codes @ B) @ B.T
    assert np.abs(pull).max() < 0.2 + 1e-4
    np.testing.assert_allclose(pull[codes != 0], 0.2 * np.sign(codes[codes != 0]), atol=1e-4)


@pytest.mark.parametrize(("coding", "parts"), [("lcc", 1), ("mixture", 3)])
def test_each_descriptor_has_the_lcc_code_of_its_own_part(patches, coding, parts):
    coder = DescriptorCoder(coding, 20, locality=0.2, n_parts=3, random_state=0).fit(patches)
    assert (len(coder.centres_), len(coder.components_)) == (parts, 20)
    X = np.vstack([item.values for item in patches])[::-7]
    codes = coder.transform([(X, np.zeros((len(X), 2)))])[0].values.toarray()
    nearest = np.linalg.norm(X[:, None] - coder.centres_, axis=2).argmin(axis=1)
    assert len(set(nearest)) == parts
    for x, code, part in zip(X, codes, nearest, strict=True):
        own = coder.parts_ == part
        expected = wp.lcc_encode([x], coder.components_[own], 0.2, sum_to_one=parts > 1)
        np.testing.assert_allclose(code[own], expected.toarray()[0], atol=1e-5)
        assert not code[~own].any()


def test_pooling_by_hand():
    codes = np.array([[1.0, 0], [-9, 4], [0, 16]])
    item = Patches(sparse.csr_matrix(codes), np.array([[0.1, 0.1], [0.4, 0.2], [1.0, 0.3]]))
    expected = {
        "max": ([9, 16], [9, 4, 0, 16, 0, 0, 0, 0]),
        "mean": ([10 / 3, 20 / 3], [5, 2, 0, 16, 0, 0, 0, 0]),
    }
    for pooling, grids in expected.items():
        wanted = np.concatenate([np.sqrt(np.divide(grid, 2 * sum(grid))) for grid in grids])
        pooled = PyramidPooling(pooling, (1, 2)).fit_transform([item, (codes, item.positions)])
        np.testing.assert_allclose(pooled, [wanted, wanted], rtol=1e-6)


@given(st.integers(0, 99), st.sampled_from(["max", "mean"]))
def test_pooling_ignores_order_sign_scale_and_repeats(seed, pooling):
    rng = np.random.default_rng(seed)
    codes, positions = rng.normal(size=(30, 4)), rng.random((30, 2))
    order = rng.permutation(60) % 30
    items = [(codes, positions), (-3 * codes[order], positions[order])]
    first, second = PyramidPooling(pooling, (1, 3)).transform(items)
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert np.linalg.norm(first) == pytest.approx(1)


def test_the_transformers_make_a_pipeline_that_clones_and_pickles():
    steps = DenseSIFT(step=6), DescriptorCoder(n_anchors=16, random_state=0), PyramidPooling()
    pipeline = clone(make_pipeline(*steps, LinearSVC())).fit(*labelled(4))
    assert pickle.loads(pickle.dumps(pipeline)).score(*labelled(3, seed=1)) == 1


def test_memory_does_not_hold_every_descriptor():
    images = [stripes("slanted", 0, (70, 70))] * 40
    sift, coder = DenseSIFT(step=4), DescriptorCoder("vq", 8, max_descriptors=600, random_state=0)
    pipeline = make_pipeline(sift, coder, PyramidPooling())
    pipeline.fit_transform(images[:2])
    tracemalloc.start()
    pipeline.fit_transform(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(images) * sift.transform(images)[0].values.nbytes / 2


def test_wrong_items_are_named(patches):
    coder = DescriptorCoder("vq", 4, random_state=0).fit(patches)
    with pytest.raises(ValueError, match="Image 0: Expected Patches"):
        coder.fit([np.zeros((5, 128))])
    with pytest.raises(ValueError, match="7 columns, and the anchors 128"):
        coder.transform([(np.ones((1, 7)), [[0, 0]])])[0]
    with pytest.raises(ValueError, match="between 0 and 1"):
        PyramidPooling().transform([(np.ones((1, 7)), [[8, 8]])])
    with pytest.raises(ValueError, match="image 1 differ in length"):
        PyramidPooling().transform([(np.ones((1, n)), [[0, 0]]) for n in (3, 4)])
    with pytest.raises(ValueError, match="over 1,000,000 patches"):
        DenseSIFT(step=1, max_side=None).transform([np.zeros((1001, 1001), np.uint8)])[0]
