"""Each check is shown a picture that breaks it."""

import json

import numpy as np
import pytest

import wellposed as wp
from wellposed.models.lme.report import inspect
from wellposed.models.lme.samples import label_samples
from wellposed.models.lme.surface import Surface, basins

Z = np.array([-3, 3, -3.3, -2.7, 2.7, 3.3, 0, 9.0])[:, None]


def wells(*pairs):
    centres, depths = np.transpose(pairs)
    return Surface(centres[:, None], -depths)


RIGHT = wells((-3, 2), (3, 1))
SAMPLES = label_samples(Z, RIGHT(Z), minima=[0, 1], radius=0.5)


def report(g=RIGHT, Z=Z, **options):
    return inspect(SAMPLES, lambda _: Z, g, margin=1.0, **options).report


def test_the_function_itself_passes():
    found = report(passes=RIGHT(np.array([[0.13]])))
    assert found.passed
    assert (found.minima_kept, found.extra_minima, found.r2) == (2, 0, 1)


def test_an_extra_minimum_fails_unless_it_is_allowed():
    g = wells((-3, 2), (3, 1), (8.5, 0.1))
    assert report(g).problems == ("g has 1 extra minimum",)
    allowed = report(g, extra_allowed=True)
    assert (allowed.passed, allowed.extra_minima) == (True, 1)


def test_a_minimum_beside_its_sample_is_not_kept():
    found = report(wells((-3, 2), (3.3, 1)))
    assert (found.minima_kept, found.extra_minima, found.neighbours_below) == (1, 1, 1)


def test_maxima_are_not_minima():
    found = report(wells((-3, -2), (3, -1)))
    assert (found.minima_kept, found.neighbours_below) == (0, 4)


def test_two_minima_in_one_place_count_once():
    assert report(Z=np.where(Z == 3, -3, Z)).minima_kept == 1


def test_swapped_heights_fail():
    assert report(wells((-3, 1.4), (3, 1.5))).problems == (
        "the minima have changed their order of height",
    )


def test_a_neighbour_in_another_basin_fails():
    found = report(Z=np.where(Z == -2.7, 2.5, Z))
    assert (found.neighbours_strayed, found.neighbours_below, found.passed) == (1, 0, False)


def test_a_peak_at_the_wrong_height_fails():
    found = report(passes=np.array([-0.5]))
    assert found.barrier_error == pytest.approx(0.47, abs=0.01)
    assert not found.passed


def test_a_fit_worse_than_a_constant_fails():
    assert report(wells((-3, 20), (3, 10))).problems == ("g fits f worse than a constant does",)


def test_in_the_plane_a_saddle_is_no_minimum():
    g = Surface(np.array([[-2.0, 0], [2, 0]]), np.array([-1.0, -1]))
    lows, basin = basins(g, np.array([[-4.0, -3], [4, 3]]), np.array([[-0.3, 1], [0.3, -2]]))
    np.testing.assert_allclose(lows[basin], [[-2, 0], [2, 0]], atol=0.01)
    assert len(lows) == 2


def test_it_shows_itself_as_text_html_and_json():
    failed = report(wells((-3, 2), (3, 1), (8.5, 0.1)))
    for shown in (repr(failed), failed._repr_html_()):
        assert all(part in shown for part in ("FAILED", "2 of 2", "held-out R²", "1 extra minimum"))
    assert json.loads(json.dumps(failed.to_dict()))["passed"] is False


@pytest.mark.filterwarnings("ignore::wellposed.models.lme.LMEWarning")
def test_the_report_counts_low_samples_that_a_wall_lifts_out_of_their_well():
    def f(x):
        return (
            (x[0] ** 2 - 1) ** 2
            + x[1] ** 2
            + 1e6 * max(0, 0.6 - x[0] ** 2 - (x[1] - 0.5) ** 2) ** 2
        )

    s = wp.Landscape(f, [-2, -2], [2, 2]).sample(progress=False)
    lme = wp.LME().fit(s)
    (rim,), report = lme.g(lme.peaks_), lme.report_
    assert report.lifted == np.sum((s.f < rim) & (lme.predict(s.X) > 1.5 * rim)) > 0
    assert "lifted" in report.cautions
    assert f"basin       {report.neighbours - report.neighbours_lifted} of" in str(report)
