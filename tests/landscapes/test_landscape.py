import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from wellposed.landscapes import Landscape
from wellposed.models.lme.samples import label_samples


def wells(x):
    return (x[0] ** 2 - 1) ** 2 + x[1] ** 2


def sample(objective, lower=(-2, -2), upper=(2, 2), **options):
    """Sample, and check that LME accepts the result."""
    samples = Landscape(objective, lower, upper).sample(progress=False, **options)
    labelled = label_samples(samples.X, samples.f, minima=samples.minima, radius=samples.radius)
    assert set(labelled.owner) >= set(range(len(samples.minima)))
    assert ((samples.lower <= samples.X) & (samples.upper >= samples.X)).all()
    return samples


def assert_minima(samples, expected, tolerance=1e-4):
    assert len(samples.minima) == len(expected)
    assert cdist(samples.X[samples.minima], expected).min(axis=0).max() < tolerance


def test_mirrored_minima_are_distinct_unless_declared_symmetric():
    samples = sample(wells)
    assert_minima(samples, [[-1, 0], [1, 0]])
    assert samples.f.tolist() == [wells(x) for x in samples.X]
    assert isinstance(samples.radius, float)
    assert len(sample(wells, symmetric=True).minima) == 1


def test_minima_on_corners_and_faces():
    assert_minima(sample(lambda x: -x @ x, [-1, -1], [2, 3]), [[-1, -1], [-1, 3], [2, -1], [2, 3]])
    assert_minima(sample(lambda x: x[0] + x[1] ** 2), [[-2, 0]])


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e4)])
def test_units_do_not_matter(scale, shift):
    units = np.array([1e-7, 1e6])
    samples = sample(lambda x: shift + scale * wells(x / units), -2 * units, 2 * units)
    assert np.abs(samples.X[samples.minima] / units) == pytest.approx(np.eye(2)[[0, 0]], abs=1e-4)
    assert samples.radius[1] / samples.radius[0] == pytest.approx(1e13)


@pytest.mark.parametrize(
    ("objective", "count"),
    [
        (lambda x: (x[0] + x[1]) ** 2, 1),
        (lambda x: (x @ x - 1) ** 2, 1),
        (lambda x: (x[0] * x[1] - 1) ** 2, 2),
        (lambda x: (x[0] ** 2 - 1) ** 2, 2),
        (lambda x: max(x @ x, 1), 1),
        (lambda x: min(x @ x, 1), 1),
        (lambda x: 1 - np.exp(-20 * x @ x), 1),
        (lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, 1),
        (lambda x: 10 * abs(x[0] - 2 * x[1]) + abs(x[0] + x[1]), 1),
        (lambda x: np.float32(wells(x) + 1), 2),
    ],
)
def test_valleys_plateaus_and_kinks_make_no_false_minima(objective, count):
    assert len(sample(objective).minima) == count


@pytest.mark.parametrize("failure", [lambda: math.log(-1), lambda: np.nan, lambda: -np.inf])
def test_failures_in_part_of_the_box_do_not_lose_the_run(failure):
    with pytest.warns(UserWarning, match=r"failed at [\d,]+ of [\d,]+ points"):
        samples = sample(lambda x: wells(x) if x[1] < 1 else failure())
    assert_minima(samples, [[-1, 0], [1, 0]])
    assert np.isfinite(samples.f).all()
    assert f"{samples.failures:,} failed, the first at [" in repr(samples)
    assert samples.held_out(50)[0][:, 1].max() < 1
    assert math.isnan(samples.objective([0, 1.5]))


@pytest.mark.filterwarnings("ignore:the objective failed")
def test_a_minimum_at_the_edge_of_the_undefined_part():
    samples = sample(lambda x: x @ x if x[0] + x[1] > 1 else np.nan)
    assert_minima(samples, [[0.5, 0.5]], 0.01)


def test_min_depth_ignores_ripples():
    def rippled(x):
        return wells(x) + 0.005 * np.sin(300 * x).sum()

    assert_minima(sample(rippled, min_depth=0.05), [[-1, 0], [1, 0]], 0.15)


@pytest.mark.parametrize("noise", [1e-5, 0.03])
def test_noise_is_measured_and_makes_no_minima(noise):
    rng = np.random.default_rng(0)
    assert_minima(sample(lambda x: wells(x) + rng.normal(0, noise)), [[-1, 0], [1, 0]], 0.3)


@pytest.mark.filterwarnings("ignore:the budget")
@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(300, 3000), st.integers(0, 99))
def test_the_budget_is_never_passed(budget, seed):
    calls = []

    def counted(x):
        calls.append(x)
        return np.cos(5 * x).sum()

    assert sample(counted, budget=budget, seed=seed).evaluations == len(calls) <= budget
    assert np.abs(calls).max() <= 2


def test_a_short_budget_warns():
    with pytest.warns(UserWarning, match="ran out while new minima were still turning up"):
        sample(lambda x: np.cos(7 * x).sum(), budget=500)
    with pytest.warns(UserWarning, match="ran out"):
        sample(lambda x: np.cos(7 * x).sum() + x[0] / 9, budget=500, max_minima=2)


def test_too_many_minima_warn_and_the_deepest_can_be_kept():
    def comb(x):
        return x[0] ** 2 / 100 - np.cos(2 * np.pi * x[0])

    with pytest.warns(UserWarning, match="found 41 minima.*max_minima=k"):
        assert len(sample(comb, [-20.3], [20.3]).minima) == 30
    assert_minima(sample(comb, [-20.3], [20.3], max_minima=3), [[0], [-1], [1]], 1e-3)


def test_workers_do_not_change_the_result():
    alone, shared = (sample(lambda x: (x[0] ** 2 - 1) ** 2 + x[1] ** 2, n_jobs=n) for n in (1, 2))
    assert np.array_equal(alone.X, shared.X)
    assert alone.evaluations == shared.evaluations


def test_a_fixed_input_and_an_objective_that_changes_its_argument():
    def careless(x):
        x -= 1
        return [x @ x]

    assert_minima(sample(careless, [-2, 5], [2, 5]), [[1, 5]])


def test_given_starts_reach_a_needle():
    def needle(x):
        return x @ x - 9 * np.exp(-1e6 * ((x - 1) ** 2).sum())

    assert_minima(sample(needle, starts=[[1.0005, 1]]), [[1, 1], [0, 0]])


def test_descend_stays_in_its_basin():
    x, f = Landscape(wells, [-2, -2], [2, 2]).descend([0.05, 1.9])
    assert [*x, f] == pytest.approx([1, 0, 0], abs=1e-6)


def test_passes_are_measured_along_curved_valleys():
    def bent(x):
        return (x[0] ** 2 - 1) ** 2 + 5 * (x[1] + x[0] ** 2 - 1) ** 2  # 6 at (0, 0), 1 at (0, 1)

    passes = Landscape(bent, [-2, -2], [2, 2]).around([[1, 0], [-1, 0]]).passes()
    assert passes[[0, 1], [1, 0]] == pytest.approx([1, 1], abs=0.01)
    walled = Landscape(lambda x: wells(x) if abs(x[0]) > 0.2 else np.nan, [-2, -2], [2, 2])
    with pytest.raises(ValueError, match="no path between"):
        walled.around([[1, 0], [-1, 0]]).passes()


def test_samples_pickle_and_their_held_out_points_are_fresh():
    samples = Landscape(wells, [-2, -2], [2, 2]).around([[1, 0], [-1, 0]])
    X, f = pickle.loads(pickle.dumps(samples)).held_out(100)
    assert np.array_equal(f, samples.held_out(100)[1])
    assert cdist(X, samples.X).min() > 0


def test_ctrl_c_is_not_taken_for_a_failed_evaluation():
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sample(interrupted)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((wells, [0, 0], [1, 1, 1]), {}, "one number for each input"),
        ((wells, [0, 2], [1, 1]), {}, "x2 needs finite bounds"),
        ((wells, [0, 0], [np.inf, 1]), {}, "x1 needs finite bounds"),
        ((wells, [1, 1], [1, 1]), {}, "single point"),
        ((wells, 0, 1), {}, "failed at all .* IndexError"),
        ((lambda x: x,), {}, "2 values instead of one"),
        ((lambda x: 3,), {}, "is 3 at all"),
        ((wells,), {"budget": 10}, "at least 300"),
        ((wells,), {"max_minima": 0}, "at least 1"),
        ((wells,), {"n_others": -1}, "n_others must be 0 to"),
        ((wells,), {"starts": [[0, 0, 0]]}, "expected points of 2 inputs"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        sample(*arguments, **options)


@pytest.mark.parametrize(
    ("minima", "radius", "message"),
    [
        ([[3, 0]], None, "inside the box"),
        ([[np.nan, 0]], None, "inside the box"),
        ([[1, 0], [1, 0]], None, "the same point"),
        ([[1, 0]], 0, "positive"),
        ([[1, 0]], [1, 1, 1], "one or 2"),
    ],
)
def test_mistakes_in_known_minima_are_named(minima, radius, message):
    with pytest.raises(ValueError, match=message):
        Landscape(wells, [-2, -2], [2, 2]).around(minima, radius=radius)
