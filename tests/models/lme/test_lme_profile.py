"""The default curve: passes, heights and volumes at once, and what its report admits."""

import numpy as np
import pytest

import wellposed as wp
from wellposed.models.lme import LMEWarning


def ridges(X):
    """Minima near -2, 0 and 2 in the first input, and passes of unlike heights between them."""
    return -np.cos(np.pi * X[:, 0]) * (1 + 0.15 * X[:, 0]) + 3 * X[:, 1] ** 2


@pytest.fixture(scope="module")
def drawn():
    land = wp.Landscape(ridges, [-2.7, -1.2], [2.7, 1.2], vectorized=True)
    s = land.around([land.descend([x, 0])[0] for x in (-2, 0, 2)], n_others=250)
    x = np.linspace(-2, 2, 40_001)
    along = ridges(np.column_stack([x, 0 * x]))
    return wp.LME().fit(s), *s.held_out(4000), [along[x < 0].max(), along[x > 0].max()]


def test_peaks_are_passes_and_points_keep_their_heights_and_basins(drawn):
    lme, X, f, passes = drawn
    assert np.sort(lme.g(lme.peaks_)) == pytest.approx(passes, abs=1e-5)
    assert lme.report_.estimated == (False, False)
    above = (np.abs(X[:, 0]) < 0.9) & (f > max(passes))  # the inner well has no place so high
    assert lme.score(X[above], f[above]) > 0.97
    assert np.mean(lme.predict_basin(X[above]) == 1) > 0.97


def test_the_curve_holds_the_merge_trees_basins_and_their_volumes(drawn):
    lme, X, f, passes = drawn
    z = np.linspace(*lme.extent_[:, 0], 5000)
    well, g = np.searchsorted(lme.peaks_, lme.transform(X)[:, 0]), lme.g(z)
    for x, rim in [(-2, passes[0]), (0, passes[0]), (2, passes[1])]:
        own = np.searchsorted(lme.peaks_, lme.transform([[x, 0]])[0, 0])
        wet = (np.abs(X[:, 0] - x) < 1) & (f < rim)
        assert np.mean(well[wet] == own) > 0.97
        sides = z[(np.searchsorted(lme.peaks_, z) == own) & (g < rim)][[0, -1]]
        assert np.ptp(lme.share_left_of(sides)) == pytest.approx(wet.mean(), abs=0.02)


def test_keeping_fewer_minima_keeps_their_passes(camel):
    for passes in (None, camel.passes()):
        lme = wp.LME(max_minima=2).fit(camel, passes=passes)
        assert lme.g(lme.peaks_) == pytest.approx([0.8774], abs=1e-4)


@pytest.mark.parametrize("depth", [1e-2, 1e-3])
def test_shallow_wells_beside_high_walls_converge(depth):
    land = wp.Landscape(lambda x: (x[0] ** 2 - depth**0.5) ** 2 + x[1] ** 2, [-1.5, -1], [1.5, 1])
    lme = wp.LME().fit(land.around([[depth**0.25, 0], [-(depth**0.25), 0]], n_others=100))
    assert (lme.report_.passed, lme.report_.status) == (True, "converged")
    assert lme.g(lme.peaks_) == pytest.approx([depth], rel=1e-3)
    assert lme.report_.held_out_r2 > 0.97


def test_one_minimum_has_no_peaks():
    lme = wp.LME().fit(wp.Landscape(lambda x: x @ x, [-1, -1], 1).around([[0, 0]], n_others=30))
    assert lme.g(lme.peaks_).shape == (0,)


@pytest.mark.parametrize("barriers", ["auto", False])
def test_steep_walls_do_not_set_the_scale(barriers):
    def walled(X):
        return (X[:, 0] ** 2 - 1) ** 2 + X[:, 1] ** 2 + (np.abs(X[:, 1]) / 0.8) ** 60

    s = wp.Landscape(walled, [-1.5, -1.2], [1.5, 1.2], vectorized=True).around([[-1, 0], [1, 0]])
    lme = wp.LME(barriers=barriers).fit(s)
    assert s.f.max() > 1e9 and lme.report_.passed and "ceiling" in lme.report_.cautions
    assert wp.plots.lme_embedding(lme).get_ylim()[1] < 20
    assert lme.predict([[0.6, 0.2]]) == pytest.approx([0.45], abs=0.3)


@pytest.mark.parametrize(("inputs", "thin"), [(2, False), (6, True)])
def test_a_thin_table_says_that_minima_may_be_missing(inputs, thin, recwarn):
    X = np.random.default_rng(3).uniform(-1.5, 1.5, (700, inputs))
    f = ((X**2 - 1) ** 2 + 0.2 * X).sum(axis=1)
    lme = wp.LME().fit(X, f, held_out=(X, f))
    assert (len(lme.minima_) < 2**inputs) == thin
    said = " ".join(str(w.message) for w in recwarn if w.category is LMEWarning)
    assert ("minima may be missing" in said) == thin
    assert (lme.report_.basin_agreement is None) == (lme.report_.share_margin is None) == thin
    assert any("%" in text.get_text() for text in wp.plots.lme_embedding(lme).texts) != thin
