import numpy as np
import pytest

from wellposed import problems
from wellposed.models.lme.samples import label_samples


def labelled(samples):
    return label_samples(samples.X, samples.f, minima=samples.minima, radius=samples.radius)


def test_camel_follows_the_papers_protocol():
    samples = problems.camel(seed=3)
    assert np.bincount(labelled(samples).owner + 1).tolist() == [33, 20, 20, 20]
    assert samples.radius == 0.4
    expected = np.outer([0, 1, 1], [1.74755, 0.87378])
    assert np.abs(samples.X[samples.minima]) == pytest.approx(expected, abs=1e-5)
    assert samples.objective([1, 2]) == pytest.approx(1 / 6 - 1.05 + 2 + 4 - 2)
    assert np.array_equal(samples.X, problems.camel(seed=3).X)
    assert not np.array_equal(samples.X, problems.camel(seed=4).X)


@pytest.mark.parametrize("problem", [problems.camel, problems.muller_brown])
def test_any_number_of_samples(problem):
    assert len(labelled(problem(n_samples=1001)).f) == 1001
    with pytest.raises(ValueError, match="number of samples"):
        problem(n_samples=5)


@pytest.mark.parametrize(
    ("problem", "count", "lowest"),
    [
        (problems.himmelblau, 4, [0, 0, 0, 0]),
        (problems.six_hump_camel, 6, [-1.0316, -1.0316, -0.2155, -0.2155, 2.1043, 2.1043]),
        (problems.muller_brown, 3, [-146.70, -108.17, -80.77]),
        (problems.rastrigin, 20, [0, 0.995]),
    ],
)
def test_the_search_finds_the_published_minima(problem, count, lowest):
    samples = labelled(problem())
    assert len(samples.minima) == count
    assert samples.f[samples.minima[: len(lowest)]] == pytest.approx(lowest, abs=0.005)


def test_muller_brown_passes_are_the_published_ones():
    passes = problems.muller_brown().passes()
    assert passes[[0, 0, 1], [1, 2, 2]] == pytest.approx([-40.66, -40.66, -72.25], abs=0.1)


def test_network_minima_are_different_fits_and_not_copies():
    samples = problems.network_loss()
    assert samples.X.shape[1] == 10
    assert len(labelled(samples).minima) == 5
    assert np.diff(samples.f[samples.minima]).min() > 1e-3
