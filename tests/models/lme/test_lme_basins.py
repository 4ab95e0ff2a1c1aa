import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from tqdm import tqdm

import wellposed as wp
from wellposed.models.lme import LMEWarning, SampleError, baselines
from wellposed.models.lme.samples import label_samples


def fit(s, **options):
    return wp.LME(**options).fit(s, held_out=s.held_out(200))


@pytest.fixture(scope="module")
def truth(camel):
    """Points of the camel's box, and the minimum that small steps downhill take each to."""
    side = camel.upper - camel.lower
    X = start = camel.lower + side * np.random.default_rng(1).random((600, 2))
    for _ in range(500):
        x, y = X.T
        slope = np.column_stack([x**5 - 4.2 * x**3 + 4 * x - y, 2 * y - x]) * side
        X = X - 0.004 * side * slope / np.linalg.norm(slope, axis=1, keepdims=True)
    return start, np.linalg.norm(X[:, None] - camel.X[:3], axis=2).argmin(axis=1)


def test_the_reported_agreement_is_that_of_true_descents(lme, plane, smooth, truth):
    X, basin = truth
    for picture in (lme, plane, smooth, *baselines(lme).values()):
        right = np.mean(picture.predict_basin(X) == basin)
        assert picture.report_.basin_agreement == pytest.approx(right, abs=0.17)
        assert right > 0.82 or picture not in (lme, plane)
        assert "going downhill on f" in picture.report_.basin_agreement_by
    assert lme.basin_volumes_ == pytest.approx(np.bincount(basin) / len(X), abs=0.08)


def test_without_barriers_predict_basin_names_the_well_between_two_peaks(plain, truth):
    lme = plain
    z, homes = lme.transform(truth[0])[:, 0], lme.embedding_[:3, 0]
    wells = np.searchsorted(lme.peaks_, [*homes, *z])
    np.testing.assert_array_equal(wells[3:], wells[lme.predict_basin(truth[0])])


@pytest.mark.filterwarnings("error")
def test_predict_basin_warns_only_of_points_far_outside_the_samples(lme, camel):
    lme.predict_basin([camel.lower, 1.1 * camel.upper])
    with pytest.warns(LMEWarning, match="2 of 3 points lie far outside.*first in row 1"):
        lme.predict_basin([[0, 0], [0, 4], [-100, 0]])


def test_points_beside_narrow_wells_are_drawn_in_them():
    centres = np.array([[2, 2, 2], [8, 3, 5], [5, 8, 7.0]])

    def wells(X):
        return -(1 / (((X[:, None] - centres) ** 2).sum(axis=2) + np.array([0.1, 0.2, 0.3]))).sum(1)

    land = wp.Landscape(wells, 0, [10] * 3, vectorized=True)
    lme = fit(land.around([land.descend(x)[0] for x in centres], n_others=120))
    assert lme.predict_basin(centres + np.array([1.3, -0.9, 0.7])).tolist() == [0, 1, 2]
    assert lme.report_.held_out_r2 > 0.8


@pytest.mark.parametrize("options", [{"centres": "grid"}, {"extra_minima": True}])
def test_a_setting_of_the_smooth_map_selects_it(options, camel):
    assert "levels" not in wp.LME(**options).formulate(camel).constraints


def test_the_kernels_settings_act_on_the_chosen_map(camel):
    tuned = wp.LME(sigma_x=0.7, ridge=0.02).fit(camel)
    assert (tuned.map_, tuned.sigma_x_) == ("basins", 0.7)
    assert tuned.model_.parameters["mu"].value == pytest.approx(0.02 / 93)
    with pytest.raises(ValueError, match="takes no sigma_x or ridge"):
        wp.LME(embedding="linear", ridge=1).fit(camel)


def test_labels_that_cannot_be_learnt_are_warned_of(camel, known):
    labels = np.append(camel.basins[:63], np.random.default_rng(0).integers(3, size=30))
    with pytest.warns(LMEWarning, match="poor basin agreement"):
        lme = wp.LME().fit(camel.X, camel.f, basins=labels, **known)
    assert "the given labels" in lme.report_.basin_agreement_by
    assert "poor basin agreement" in wp.plots.lme_embedding(lme).get_title()


def test_labels_may_be_words_or_unknown_and_can_name_the_minima(camel):
    words = np.array(["a", "b", "c"], dtype=object)[camel.basins]
    words[5] = None
    found = label_samples(camel.X, camel.f, basins=words, radius=0.4)
    assert found.minima.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(found.basins, camel.basins)
    words[70] = "d"
    for basins, message in [(words, "label of row 70"), (words[1:], "each of the 93 rows")]:
        with pytest.raises(SampleError, match=message):
            label_samples(camel.X, camel.f, minima=[0, 1, 2], basins=basins)


def test_minima_are_plain_rows_and_samples_go_in_whole(camel, lme):
    assert type(camel.minima) is np.ndarray
    assert label_samples(camel.X, camel.f, minima=camel.minima).labelled_by == "the neighbour graph"
    np.testing.assert_array_equal(
        [lme.samples_.lower, lme.samples_.upper], [[-2.2, -1.5], [2.2, 1.5]]
    )
    for extra in ({"y": camel.f}, {"minima": [0]}, {"radius": 0.1}):
        with pytest.raises(TypeError, match=f"their own {next(iter(extra))}"):
            wp.LME().fit(camel, **extra)


def test_a_minimum_that_is_not_drawn_joins_the_one_across_its_lowest_pass():
    x = np.linspace(0, 6, 301)
    f = np.interp(x, range(7), [9, 0, 8, 2, 3, 1, 9])  # minima at 1, 3 and 5
    lme = wp.LME(max_minima=2).fit(x, f, held_out=(x, f))
    assert x[lme.minima_[lme.predict_basin([1, 2.5, 3, 5])]].tolist() == [1, 5, 5, 5]
    assert lme.report_.joined_share == pytest.approx(1 / 3, abs=0.02)
    assert "33% of the box descends to minima that are not drawn" in lme.report_.cautions["joined"]
    assert lme.basin_volumes_ == pytest.approx([1 / 3, 1 / 3], abs=0.02)


def ring(X):
    return -np.cos(2 * X[:, 0]) - 0.3 * np.cos(X[:, 0]) + X[:, 1] ** 2


def test_a_minimum_on_the_seam_of_an_angle_is_one_minimum():
    land = wp.Landscape(ring, [0, -1], [2 * np.pi, 1], vectorized=True, periodic=[0])
    s = land.sample(n_others=80, budget=4000, progress=False)
    lme, seam = fit(s), np.array([[0, 0.4], [2 * np.pi, 0.4], [6, 0], [0.3, 0], [3, 0]])
    assert (lme.report_.minima, lme.report_.minima_on_wall) == (2, ())
    assert lme.predict_basin(seam).tolist() == [0, 0, 0, 0, 1]
    with warnings.catch_warnings(action="error"):  # a whole turn away is not outside
        assert lme.predict_basin([[3 + 4 * np.pi, 0]]).tolist() == [1]
    assert lme.predict(seam) == pytest.approx(ring(seam), abs=0.05)
    assert lme.preimage(lme.transform(seam)).reached.all()
    X, f = s.held_out(800)
    table = pd.DataFrame(X, columns=["phi", "y"])
    assert len(label_samples(table, f, periodic={"phi": 2 * np.pi}).minima) == 2
    assert len(label_samples(table, f).minima) > 2
    assert label_samples(table, X[:, 0] + X[:, 1] ** 2).on_wall.all()


def test_the_report_and_figure_tell_of_walls_and_of_a_search_cut_short():
    land = wp.Landscape(
        lambda X: np.sin(40 * X).sum(1) - 9 * X[:, 0] ** 20, 0, [1] * 3, vectorized=True
    )
    with pytest.warns(UserWarning, match="budget"):
        s = land.sample(budget=3000, max_minima=3, n_others=40, n_neighbours=6, progress=False)
    lme = fit(s)
    walled = np.flatnonzero(np.isin(s.X[:3], [0, 1]).any(axis=1))
    assert lme.report_.minima_on_wall == tuple(walled) != ()
    for shown in (repr(lme.report_), wp.plots.lme_embedding(lme).get_title()):
        assert "search was incomplete" in shown and "box's wall" in shown


def test_pre_images_of_a_constrained_model_are_feasible(tmp_path):
    m = wp.Model()
    v = m.variable("v", 2, lower=-2, upper=2)
    m.minimize(v[0] * v[1] + 0.2 * v[0])
    m.constraint("circle", v.T @ v == 2)
    land = wp.Landscape(m)
    s = land.around([land.descend(x)[0] for x in ([1, -1], [-1, 1])], n_neighbours=6, n_others=25)
    lme = wp.LME().fit(s, held_out=(s.X, s.f))
    found = lme.preimage(lme.embedding_[:2] + np.array([[0.9], [-0.6]]))
    assert found.reached.all()
    assert (found.X**2).sum(axis=1) == pytest.approx(2, abs=1e-6)
    wp.save(lme, tmp_path / "model.npz")
    with pytest.warns(LMEWarning, match="lacks its model's constraints"):
        wp.load(tmp_path / "model.npz").preimage(lme.embedding_[:1])


def test_a_long_fit_shows_its_progress(camel, known, capsys, monkeypatch):
    monkeypatch.setattr("wellposed.models.lme.estimator._PATIENCE", 1e-9)
    monkeypatch.setattr("wellposed._parallel.tqdm", partial(tqdm, mininterval=0))
    wp.LME().fit(camel.X, camel.f, **known)
    assert "LME" in capsys.readouterr().err
