from pathlib import Path

import numpy as np
import pytest

import wellposed as wp


@pytest.mark.parametrize("name", ["lme", "plane", "smooth"])
def test_a_loaded_fit_does_all_that_the_saved_one_did(name, request, known, tmp_path):
    fitted, X = request.getfixturevalue(name), known["held_out"][0]
    wp.save(fitted, tmp_path / "model.npz")
    loaded = wp.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    Z = fitted.transform(X[:2])
    np.testing.assert_allclose(loaded.inverse_transform(Z), fitted.inverse_transform(Z))
    assert loaded.report_ == fitted.report_
    assert loaded.get_params() == fitted.get_params()


def test_a_file_of_the_first_format_still_opens():
    lme = wp.load(Path(__file__).parents[2] / "fixtures" / "lme.npz")
    X = [[0, 0], [1, 0.5], [-1.5, 0.2]]
    np.testing.assert_allclose(lme.transform(X)[:, 0], [-2.0657237, 1.3013777, 5.105022], atol=1e-6)
    np.testing.assert_allclose(lme.predict(X), [-0.0, 1.1224219, 0.8461174], atol=1e-6)
    assert lme.report_.minima_kept == 3


@pytest.mark.parametrize("name", ["linear", "surface", "barriers", "grid"])
def test_every_kind_of_saved_picture_predicts_as_it_did(name):
    folder = Path(__file__).parents[2] / "fixtures"
    lme, answers = wp.load(folder / f"lme-{name}.npz"), np.load(folder / "lme-answers.npz")
    np.testing.assert_allclose(lme.transform(answers["X"]), answers[f"{name}_z"], atol=1e-7)
    np.testing.assert_allclose(lme.predict(answers["X"]), answers[f"{name}_g"], atol=1e-7)
    assert lme.preimage(lme.transform(answers["X"][:1])).reached.all()
    assert lme.report_.minima_kept == 3


def test_a_file_with_any_array_shortened_is_refused(lme, tmp_path):
    wp.save(lme, tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    for name in [name for name, array in arrays.items() if array.ndim and array.size]:
        np.savez(tmp_path / "short.npz", **arrays | {name: arrays[name][:-1]})
        with pytest.raises(ValueError, match="damaged"):
            wp.load(tmp_path / "short.npz")


def test_a_saved_basin_map_predicts_as_it_did():
    lme = wp.load(Path(__file__).parents[2] / "fixtures" / "lme-basins.npz")
    X = [[0, 0], [1, 0.5], [-1.5, 0.2]]
    np.testing.assert_allclose(lme.transform(X)[:, 0], [17.9679625, 22.9511192, 12.7900734])
    np.testing.assert_allclose(lme.predict(X), [0, 1.9206637, 1.2635312], atol=1e-6)
    assert (lme.map_, lme.predict_basin(X).tolist()) == ("basins", [0, 1, 2])


FIXTURES = Path(__file__).parents[2] / "fixtures"
SECOND_FORMAT = {
    "basins": "curve surface barriers estimated-barriers periodic constrained",
    "kernel": "curve surface barriers periodic by-ridge extra-minima",
    "linear": "curve surface",
}


@pytest.mark.parametrize(
    "name", [f"{kind}-{case}" for kind, cases in SECOND_FORMAT.items() for case in cases.split()]
)
def test_a_file_of_the_second_format_predicts_as_it_did_and_can_be_saved_again(name, tmp_path):
    answers, first = np.load(FIXTURES / "lme2-answers.npz"), wp.load(FIXTURES / f"lme2-{name}.npz")
    wp.save(first, tmp_path / "again.npz")
    for lme in (first, wp.load(tmp_path / "again.npz")):
        X = answers[f"{name}_X"]
        np.testing.assert_allclose(lme.transform(X), answers[f"{name}_z"], atol=1e-7)
        np.testing.assert_allclose(lme.predict(X), answers[f"{name}_g"], atol=1e-7)
        np.testing.assert_array_equal(lme.predict_basin(X), answers[f"{name}_basin"])
        np.testing.assert_allclose(lme.basin_volumes_, answers[f"{name}_volumes"], atol=2e-3)
        assert name.startswith(lme.map_)
