import numpy as np
import pytest
from PIL import Image
from skimage import data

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


def test_the_face_matches_itself_in_the_middle_of_the_frame():
    matching = problems.TemplateMatching()
    assert (matching.frame.shape, matching.template.shape) == ((128, 128), (48, 48))
    assert matching.frame[0, 0] == pytest.approx(matching.template.mean())
    assert matching([63.5, 63.5, 1, 0]) == 0
    turned = [63.5, 63.5, 1, 90]
    assert matching.patch(turned) == pytest.approx(np.rot90(matching.template))
    assert matching(turned) == pytest.approx(
        ((matching.patch(turned) - matching.template) ** 2).sum()
    )
    assert matching.outline(turned)[0] == pytest.approx([87.5, 39.5])


@pytest.mark.filterwarnings("ignore:the budget")
def test_a_users_template_is_found_in_a_large_frame(tmp_path):
    frame = data.astronaut()
    Image.fromarray(frame).save(tmp_path / "frame.png")
    samples = problems.template_matching(
        frame=tmp_path / "frame.png", template=frame[90:106, 190:214]
    )
    assert samples.X[0] == pytest.approx([201.5, 97.5, 1, 0], abs=0.01)
    assert np.bincount(labelled(samples).owner + 1).max() == 25  # 5 minima and 20 others


@pytest.mark.parametrize(
    ("frame", "template", "message"),
    [
        (np.eye(20), None, "needs a template"),
        (np.eye(20), np.eye(30), "must fit inside"),
        (np.eye(20), np.ones((8, 8)), "flat grey"),
        (np.eye(20), np.ones(8), "grey or colour image"),
        (np.full((20, 20), np.nan), np.eye(8), "NaN"),
    ],
)
def test_bad_images_are_named(frame, template, message):
    with pytest.raises(ValueError, match=message):
        problems.TemplateMatching(frame, template)
