import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core import caching
from scipy import sparse

import wellposed as wp
from wellposed.models.lcc import Coder, coding_model
from wellposed.models.lcc.coder.compiling import compiled

MODES = [{"sum_to_one": s, "positive": p} for s in (False, True) for p in (False, True)]
every_mode = pytest.mark.parametrize("mode", MODES, ids=str)


def kkt_error(X, B, codes, locality, sparsity=0.0, sum_to_one=False, positive=False):
    """The worst violation of the optimality conditions, relative to the terms in them."""
    worst = 0.0
    for x, phi in zip(X, codes.toarray(), strict=True):
        w = locality * ((x - B) ** 2).sum(axis=1) + sparsity
        A, x = (B - x, 0 * x) if sum_to_one else (B, x)
        pull, on = 2 * A @ (x - phi @ A), phi != 0
        if sum_to_one:
            assert phi.sum() == pytest.approx(1, abs=1e-11 * np.abs(phi).sum())
            pull -= (pull - w * np.sign(phi))[on].mean()
        assert not positive or phi.min() >= 0
        off = (pull if positive else np.abs(pull)) - w
        error = np.where(on, np.abs(pull - w * np.sign(phi)), off).max()
        size = max((A**2).sum(axis=1).max(), x @ x) * (1 + np.abs(phi).sum()) + w.max()
        worst = max(worst, error / (size or 1))
    return worst


def awkward(kind, rng, count, d):
    B, X = rng.normal(size=(count, d)), rng.normal(size=(12, d))
    match kind:
        case "duplicates":
            B = B[rng.integers(0, 1 + count // 3, count)]
        case "near duplicates":
            B = B[rng.integers(0, 1 + count // 3, count)] + 10.0 ** -rng.integers(4, 14) * B
        case "collinear":
            B = B[:, :1] * X[0] + X[1]
        case "grid":
            B, X = np.round(B), np.round(2 * X) / 2
        case "far":
            shift = 10.0 ** rng.integers(1, 8) * rng.normal(size=d)
            B, X = B + shift, X + shift
        case "uneven columns":
            scale = 10.0 ** rng.uniform(-3, 3, d)
            B, X = B * scale, X * scale
        case "uneven rows":
            B *= 10.0 ** rng.uniform(-3, 3, (count, 1))
        case "clusters":
            gap = 10.0 ** rng.integers(2, 7)
            B[: rng.integers(count + 1)] += gap
            X[::2] += gap
        case "zero anchor":
            B[0] = 0
    return np.vstack([X, B[:2], np.zeros(d), B[:2].mean(axis=0)]), B


KINDS = ["plain", "duplicates", "near duplicates", "collinear", "grid", "far", "zero anchor"]
KINDS += ["uneven columns", "uneven rows", "clusters"]


@settings(max_examples=80)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([1, 2, 5, 17, 60, 300]),
    st.sampled_from([1, 2, 3, 8, 30]),
    st.sampled_from([(0, 0), (1e-6, 0), (0.1, 0), (1, 0), (100, 0), (0, 0.3), (0.1, 0.1)]),
    st.sampled_from(MODES),
    st.integers(0, 10**6),
)
def test_codes_meet_the_kkt_conditions(kind, count, d, weights, mode, seed):
    X, B = awkward(kind, np.random.default_rng(seed), count, d)
    codes = Coder(B, weights[0], sparsity=weights[1], **mode).encode(X)
    assert codes.has_canonical_format
    assert kkt_error(X, B, codes, *weights, **mode) < 1e-8


@settings(max_examples=40)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([(3, 64), (70, 75), (300, 900)]),
    st.sampled_from([(0.1, 0), (100, 0), (0, 0.3)]),
    st.sampled_from(MODES),
    st.integers(0, 10**6),
)
def test_so_do_those_of_rows_that_are_mostly_zeros(kind, shape, weights, mode, seed):
    rng = np.random.default_rng(seed)
    X, B = (part * (rng.random(part.shape) < 0.05) for part in awkward(kind, rng, *shape))
    X = np.vstack([X, B[:2], B[-1] * (1 + 1e-9)])
    codes = Coder(B, weights[0], sparsity=weights[1], **mode).encode(X)
    assert codes.has_canonical_format
    assert kkt_error(X, B, codes, *weights, **mode) < 1e-8


@every_mode
def test_sparse_rows_get_the_codes_that_they_get_among_dense_ones(mode):
    rng = np.random.default_rng(0)
    X = rng.random((330, 900)) * (rng.random((330, 900)) < 0.03)
    X, B = np.vstack([X[300:], X[:1]]), X[:300]
    alone = wp.lcc_encode(X, B, **mode)
    among = wp.lcc_encode(np.vstack([np.ones((2, 900)), X]), B, **mode)[2:]
    assert abs(alone - among).max() < 1e-10
    assert (alone[-1].indices.tolist(), alone[-1].data.tolist()) == ([0], [1])
    X[17, 5] = np.nan
    with pytest.raises(ValueError, match="Row 17 of X contains NaN"):
        wp.lcc_encode(X, B, **mode)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(40, 4)), rng.normal(size=(15, 4))


def test_the_kkt_check_notices_a_wrong_code(data):
    X, B = data
    assert kkt_error(X, B, wp.lcc_encode(X, B, 0.1001), 0.1) > 1e-6


@every_mode
def test_the_kernel_agrees_with_the_readable_model(data, mode):
    X, B = data
    for x, code in zip(X[:3], wp.lcc_encode(X, B, 0.2, **mode).toarray(), strict=False):
        solution = coding_model(x, B, 0.2, **mode).solve("ipopt", tol=1e-10)
        assert solution.status is wp.Status.CONVERGED
        np.testing.assert_allclose(code, solution["phi"], atol=1e-6)


@every_mode
@pytest.mark.parametrize("locality", [0, 0.1])
def test_an_anchor_is_coded_as_its_unit_vector(data, mode, locality):
    B = data[1] + 1e4
    np.testing.assert_array_equal(wp.lcc_encode(B, B, locality, **mode).toarray(), np.eye(15))


def test_the_zero_vector_has_an_empty_code(data):
    assert wp.lcc_encode(np.zeros((2, 4)), data[1]).nnz == 0
    assert wp.lcc_encode(data[0], np.zeros((3, 4))).nnz == 0


@every_mode
@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300])
def test_units_do_not_matter(data, mode, scale):
    X, B = data
    assert (wp.lcc_encode(X * scale, B * scale, **mode) != wp.lcc_encode(X, B, **mode)).nnz == 0


def test_codes_that_sum_to_one_ignore_the_origin(data):
    X, B = data
    far, near = (wp.lcc_encode(X + shift, B + shift, sum_to_one=True) for shift in (1e8, 0))
    assert abs(far - near).max() < 1e-6


@pytest.mark.parametrize("shift", [50, 1e4, 1e8])
def test_far_from_the_origin_codes_match_rational_arithmetic(data, shift):
    X, B = data[0][:10] + shift, data[1] + shift
    exact = np.vectorize(Fraction, otypes=[object])
    for x, code in zip(exact(X), wp.lcc_encode(X, B, 0.125), strict=True):
        half = ((x - exact(B)) ** 2).sum(axis=1) / 16
        A, signs = exact(B)[code.indices], np.sign(code.data).astype(int)
        system = np.column_stack([A @ A.T, A @ x - half[code.indices] * signs])
        for i in range(len(A)):
            system[i] /= system[i, i]
            system -= np.outer(system[:, i] * (np.arange(len(A)) != i), system[i])
        phi = system[:, -1]
        assert (abs(exact(B) @ (x - phi @ A)) <= half).all()
        np.testing.assert_allclose(code.data, phi.astype(float), atol=1e-12)


@every_mode
@pytest.mark.parametrize(("shift", "outlier"), [(0, 1e9), (1e7, 0)])
def test_an_outlying_anchor_costs_the_others_no_digits(data, mode, shift, outlier):
    X, B = data[0] + shift, data[1] + shift
    codes = wp.lcc_encode(X, np.vstack([B, np.full(4, outlier)]), **mode)
    assert abs(codes[:, :-1] - wp.lcc_encode(X, B, **mode)).max() < 1e-9


def test_clusters_too_far_apart_to_resolve_still_get_codes():
    rng = np.random.default_rng(0)
    B = rng.normal(size=(300, 1)) + 1e9 * (np.arange(300) % 10 == 0)[:, None]
    X = 1e9 + rng.normal(size=(200, 1))
    codes = wp.lcc_encode(X, B, sum_to_one=True)
    np.testing.assert_allclose(codes @ B, X, rtol=1e-6)


def test_many_anchors_and_dimensions():
    rng = np.random.default_rng(1)
    B = rng.normal(size=(1100, 12)) @ rng.normal(size=(12, 150)) + rng.normal(size=(1100, 150))
    X, B = B[:20], B[20:]
    for locality in (0.0, 0.003, 0.1):
        assert kkt_error(X, B, wp.lcc_encode(X, B, locality), locality) < 1e-12


def test_codes_denser_than_the_kernels_buffer():
    rng = np.random.default_rng(2)
    X, B = rng.normal(size=(30, 90)), rng.normal(size=(80, 90))
    expected = np.linalg.lstsq(B.T, X.T)[0].T
    np.testing.assert_allclose(wp.lcc_encode(X, B, 0).toarray(), expected, atol=1e-10)


def test_a_tie_that_float32_cannot_see_is_broken_exactly():
    B = np.array([[1.0, 1e-5], [1.0, 0.0], [-3.0, 2.0]])
    codes = wp.lcc_encode([[1.2, 0.4e-5], [1.2, 0.6e-5]], B, 1e4, sum_to_one=True)
    assert codes.toarray().argmax(axis=1).tolist() == [1, 0]


def test_float32_gives_the_rounded_exact_code(data):
    X, B = (part.astype(np.float32) for part in data)
    codes = wp.lcc_encode(X, B)
    assert codes.dtype == np.float32
    assert (codes != wp.lcc_encode(X.astype(float), B.astype(float)).astype(np.float32)).nnz == 0


@pytest.mark.parametrize(
    "form", [np.asfortranarray, sparse.coo_array, np.ndarray.tolist, lambda X: X.astype(">i2")]
)
def test_any_form_of_array(data, form):
    X, B = np.round(3 * data[0]), data[1]
    assert (wp.lcc_encode(form(X), B) != wp.lcc_encode(X, B)).nnz == 0


def test_no_rows(data):
    assert wp.lcc_encode(np.empty((0, 4)), data[1]).shape == (0, 15)


def test_threads_give_the_same_codes(data):
    X = np.random.default_rng(3).normal(size=(40_000, 4))
    assert (wp.lcc_encode(X, data[1], n_jobs=2) != wp.lcc_encode(X, data[1], n_jobs=1)).nnz == 0
    X[35_000, 1] = np.nan
    with pytest.raises(ValueError, match="Row 35000 of X contains NaN"):
        wp.lcc_encode(X, data[1], n_jobs=2)


def test_a_memory_map_is_neither_loaded_nor_given_dense_codes(tmp_path):
    rng = np.random.default_rng(4)
    np.save(tmp_path / "X.npy", rng.random((60_000, 100), np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    coder = Coder(X[:200], 5.0)
    coder.encode(X[:1])
    tracemalloc.start()
    codes = coder.encode(X, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert (codes[-50:] != coder.encode(np.array(X[-50:]))).nnz == 0


def test_a_coder_pickles_without_its_gram_matrix(data):
    coder = Coder(np.random.default_rng(5).normal(size=(300, 4)))
    codes, pickled = coder.encode(data[0]), pickle.dumps(coder)
    assert len(pickled) < 2 * coder.anchors.nbytes
    assert (pickle.loads(pickled).encode(data[0]) != codes).nnz == 0


@pytest.mark.parametrize(
    ("X", "B", "locality", "message"),
    [
        ([1, 2], [[1, 2]], 0.1, "2-D"),
        ([[1, 2]], [[1, 2, 3]], 0.1, "2 columns, but the anchors have 3"),
        ([[1, 2]], [[1, np.nan]], 0.1, "anchors contain NaN"),
        ([[1, 2], [np.inf, 0]], [[1, 2]], 0.1, "Row 1 of X contains NaN or infinity"),
        ([[1e200, 2]], [[1, 2]], 0.1, "Row 0 of X is over"),
        ([[1j, 2]], [[1, 2]], 0.1, "real numbers"),
        (np.ma.masked_equal([[1, 2]], 2), [[1, 2]], 0.1, "masked"),
        ([[1, 2]], [[1, 2]], -1, "locality"),
        ([[1, 2]], [[1, 2]], np.nan, "locality"),
        ([[1]], np.empty((0, 1)), 0.1, "1 to 16,384 anchors"),
        ([[1]], np.ones((16_385, 1)), 0.1, "1 to 16,384 anchors"),
    ],
)
def test_bad_input(X, B, locality, message):
    with pytest.raises(ValueError, match=message):
        wp.lcc_encode(X, B, locality)


@pytest.mark.parametrize("failing", ["ensure_cache_path", "_load_index"])
def test_kernels_run_where_no_cache_can_be_kept(monkeypatch, failing):
    def refuse(_):
        raise PermissionError("read-only file system")

    owner = caching.IndexDataCacheFile if failing == "_load_index" else caching._CacheLocator
    monkeypatch.setattr(owner, failing, refuse)
    assert compiled()(lambda x: x + 1)(1) == 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 1), (3, 3)])
def test_the_model_of_a_code_takes_a_single_anchor_or_column(shape):
    rng = np.random.default_rng(0)
    anchors, x = rng.normal(size=shape), rng.normal(size=shape[1])
    code = wp.lcc_encode([x], anchors).toarray()[0]
    np.testing.assert_allclose(coding_model(x, anchors).solve("ipopt")["phi"], code, atol=1e-5)
