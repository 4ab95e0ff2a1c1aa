from itertools import permutations

import numpy as np
import pytest
from scipy.stats import ortho_group

import wellposed as wp


def sampled(f, p, side=2, **options):
    land = wp.Landscape(f, [-side] * p, side, vectorized=True)
    return land.sample(symmetric=True, n_others=150, progress=False, **options)


def test_equal_heights_alone_make_no_copies():
    s = sampled(lambda X: (X[:, 0] ** 2 - 1) ** 2 * (2 + X[:, 0] / 2) + X[:, 1] ** 2, 2)
    assert s.f[s.minima] == pytest.approx([0, 0], abs=1e-9)


def test_relabelled_copies_share_a_well_and_its_share(tmp_path):
    def f(X):  # each input has its minima at ±1, and a ridge at about 0.04
        return ((X**2 - 1) ** 2 + 0.15 * X).sum(axis=1)

    lme = wp.LME().fit(sampled(f, 3))
    wp.save(lme, tmp_path / "m.npz")
    for picture in (lme, wp.load(tmp_path / "m.npz")):
        copies = np.array(list(permutations([-1.2, -0.7, 0.9])))
        assert picture.predict_basin(copies).tolist() == [1] * 6
        assert np.ptp(picture.transform(copies)) < 1e-6
        assert picture.basin_volumes_ == pytest.approx(np.array([1, 3, 3, 1]) / 8, abs=0.06)
    assert np.sort(lme.g(lme.peaks_)) == pytest.approx(1.003 + np.array([-0.3, 0, 0.3]), abs=0.01)


def test_copies_under_a_turn_are_found_from_their_hessians():
    def petals(X):  # five minima on a ring, with no mirror between them
        z = X[:, 0] + 1j * X[:, 1]
        return (abs(z) ** 2 - 1) ** 2 + 0.1 * np.sin(5 * np.angle(z) + 2 * abs(z)) * abs(z) ** 2

    s = sampled(petals, 2, side=1.5)
    assert (len(s.minima), len(s.symmetry.maps)) == (1, 5)
    X = s.X[np.linalg.norm(s.X, axis=1) < 1.4]
    assert petals(s.symmetry.fold(X)) == pytest.approx(petals(X), abs=1e-3)


@pytest.mark.filterwarnings("ignore:the budget")
def test_six_atoms_have_two_minima_however_they_are_turned():
    i, j = np.triu_indices(6, 1)
    D = np.eye(6)[i] - np.eye(6)[j]

    def energy(X):
        r2 = ((D @ X.reshape(-1, 6, 3)) ** 2).sum(axis=2) + 1e-12
        return 4 * (r2**-6 - r2**-3).sum(axis=1)

    def gradient(X):
        r2 = ((bonds := D @ X.reshape(-1, 6, 3)) ** 2).sum(axis=2, keepdims=True)
        return (D.T @ ((24 * r2**-4 - 48 * r2**-7) * bonds)).reshape(X.shape)

    land = wp.Landscape(energy, [-1.5] * 18, 1.5, gradient=gradient, vectorized=True)
    octahedron = 0.79 * np.vstack([np.eye(3), -np.eye(3)]).ravel()
    s = land.sample(symmetric=True, starts=[octahedron], budget=12_000, n_others=40, progress=False)
    assert s.f[s.minima] == pytest.approx([-12.712, -12.303], abs=1e-3)
    lme, rng = wp.LME().fit(s), np.random.default_rng(0)
    assert lme.g(lme.peaks_) == pytest.approx([-12.079], abs=1e-3)
    assert lme.g(lme.extent_).max() < 0 and "ceiling" in lme.report_.cautions
    for a, x in enumerate(s.X[s.minima]):
        turns = ortho_group.rvs(3, size=8, random_state=rng)
        copies = np.reshape([rng.permutation(x.reshape(6, 3)) @ Q + 0.2 for Q in turns], (8, 18))
        assert lme.predict(copies) == pytest.approx(np.full(8, s.f[a]), abs=1e-4)


def model(weight):
    m = wp.Model()
    x = m.continuous("x", 2, lower=-2, upper=2)
    m.minimize((x[0] ** 2 - 1) ** 2 * (2 + weight * x[0]) + (x[1] ** 2 - 1) ** 2 + 0.2 * x[1])
    return m


@pytest.mark.parametrize(("weight", "kinds"), [(0, 2), (0.5, 4)])
def test_multistart_counts_copies_once_or_says_that_they_are_copies(weight, kinds):
    every, once = (
        wp.multistart(model(weight), 16, symmetric=flag, progress=False) for flag in (False, True)
    )
    assert (len(every), len(once), sum(once.counts)) == (4, kinds, sum(every.counts))
    assert ("copies" in str(every), "copies" in str(once)) == (kinds == 2, False)


def test_a_models_copies_share_a_well():
    s = wp.Landscape(model(0)).sample(symmetric=True, budget=4000, n_others=30, progress=False)
    assert wp.LME().fit(s).predict_basin([[1, -1], [-1, -1], [1, 1], [-1, 1]]).tolist() == [
        0,
        0,
        1,
        1,
    ]
