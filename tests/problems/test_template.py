import numpy as np
import pytest
from PIL import Image
from skimage import data

from wellposed import problems
from wellposed.models.lme.samples import label_samples


def labelled(samples):
    return label_samples(samples.X, samples.f, minima=samples.minima, radius=samples.radius)


def test_the_search_follows_the_papers_protocol():
    samples = problems.template_matching()
    assert np.bincount(labelled(samples).owner + 1).tolist() == [25, 8, 8, 8, 8, 8]
    assert samples.X[0] == pytest.approx([63.5, 63.5, 1, 0], abs=1e-3)
    sides = samples.upper - samples.lower
    assert np.ptp(samples.radius / sides) < 1e-12
    rng = np.random.default_rng(0)
    for x, f in zip(samples.X[:5], samples.f[:5], strict=True):
        around = (x + rng.normal(0, 0.01, (100, 4)) * sides).clip(samples.lower, samples.upper)
        assert samples.landscape.evaluate(around).min() > f


def test_a_turned_and_shrunk_template_is_found():
    frame = data.camera()[60:188:2, 180:308:2]
    truth = [30, 34, 0.85, -50]
    template = problems.TemplateMatching(frame, frame[:20, :20]).patch(truth)
    samples = problems.template_matching(frame=frame, template=template, max_minima=1)
    assert samples.X[0] == pytest.approx(truth, abs=0.05)


def test_a_large_template_is_compared_on_a_coarser_grid_in_the_same_units():
    frame = data.camera()
    matching = problems.TemplateMatching(frame, frame[100:250, 200:350])
    assert matching([274.5, 174.5, 1, 0]) < 1
    x = [290, 160, 1.1, 20]
    assert matching(x) == pytest.approx(((matching.patch(x) - matching.template) ** 2).sum(), 0.15)


def test_an_image_gives_the_same_grey_levels_however_it_is_stored(tmp_path):
    grey = data.camera()[100:130, 200:220]
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "alpha.png")
    for image in [*tmp_path.iterdir(), grey / 255, np.dstack([grey] * 3)]:
        assert problems.TemplateMatching(template=image).template == pytest.approx(grey / 255)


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
        (255 * np.eye(20), np.eye(8), "different scales"),
        (np.full((20, 20), np.nan), np.eye(8), "NaN"),
    ],
)
def test_bad_images_are_named(frame, template, message):
    with pytest.raises(ValueError, match=message):
        problems.TemplateMatching(frame, template)
