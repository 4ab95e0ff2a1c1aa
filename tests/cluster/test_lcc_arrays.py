"""LCC on Dask arrays, and on NumPy arrays through joblib's Dask back end."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone

import wellposed as wp
from wellposed.models.lcc.dataset import is_dask
from wellposed.problems.swiss_roll import make_swiss_roll

ROLL = make_swiss_roll(70_000)
X = ROLL.X
MODEL = wp.LCC(16, max_iter=2, solver="direct", random_state=0)


@pytest.fixture(scope="module")
def serial():
    return clone(MODEL).set_params(n_jobs=1).fit(X)


def test_joblib_on_a_cluster_gives_the_serial_fit(on_cluster, serial):
    with on_cluster():
        lcc = clone(MODEL).set_params(n_jobs=-1).fit(X)
        codes = lcc.transform(X)
    np.testing.assert_array_equal(lcc.components_, serial.components_)
    assert (codes != serial.transform(X)).nnz == 0


def test_a_dask_array_on_a_cluster_that_loses_a_worker_gives_the_serial_fit(on_cluster, serial):
    lazy = da.from_array(X, chunks=(9000, 2))
    with on_cluster(kill=True):
        lcc = clone(MODEL).fit(lazy)
        codes = lcc.transform(lazy).compute()
    np.testing.assert_allclose(lcc.components_, serial.components_, atol=1e-9)
    assert abs(codes - serial.transform(X)).max() < 1e-7


def test_only_a_sample_and_statistics_come_back(monkeypatch):
    sizes, compute = [], dask.base.compute

    def measuring(*args, **kwargs):
        results = compute(*args, **kwargs)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(dask.base, "compute", measuring)
    monkeypatch.setattr(dask, "compute", measuring)
    lazy = da.from_array(X, chunks=(9000, 3))
    lcc = clone(MODEL).set_params(init="random").fit(lazy)
    assert len(sizes) == 4 and max(sizes) < X.nbytes / 200
    assert is_dask(lcc.transform(lazy)) and len(sizes) == 4


def test_chunks_that_are_empty_or_of_unknown_size(serial):
    lazy = da.from_array(X[np.argsort(X[:, 0])].astype(np.float32), chunks=(9000, 3))
    lazy = lazy[lazy[:, 0] > 0]
    points = lazy.compute()
    np.testing.assert_allclose(
        clone(MODEL).fit(lazy).components_, clone(MODEL).fit(points).components_, atol=1e-9
    )
    codes = serial.transform(lazy)
    assert codes.dtype == np.float32 and (codes.compute() != serial.transform(points)).nnz == 0
    back = serial.inverse_transform(codes).compute()
    np.testing.assert_allclose(back, serial.inverse_transform(codes.compute()))
    assert serial.score(lazy) == pytest.approx(serial.score(points))


def test_a_bad_row_of_a_dask_array_is_named(serial):
    spoiled = X.copy()
    spoiled[31_234, 2] = np.inf
    lazy = da.from_array(spoiled, chunks=(9000, 3))
    for call in (serial.score, lambda points: serial.transform(points).compute()):
        with pytest.raises(ValueError, match="Row 31234 of X"):
            call(lazy)
    with pytest.raises(ValueError, match="2 features"):
        serial.transform(lazy[:, :2])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (wp.LCCRegressor(standardize=True), ROLL.y),
        (wp.LCCRegressor(), ROLL.sheet),
        (wp.LCCClassifier(Cs=[1], split_signs=True), ROLL.classes),
    ],
)
def test_unlabeled_rows_and_predictions_can_be_dask_arrays(model, y):
    model.set_params(n_anchors=16, max_iter=1, solver="direct", random_state=0)
    lazy = da.from_array(X[:5000], chunks=(900, 3))
    expected = clone(model).fit(X[:200], y[:200], X[:5000]).predict(X[:5000])
    predicted = model.fit(X[:200], y[:200], lazy).predict(lazy)
    assert predicted.shape == expected.shape
    np.testing.assert_allclose(predicted.compute(), expected, atol=1e-8)
