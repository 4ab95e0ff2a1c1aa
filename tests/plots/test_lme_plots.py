import matplotlib.pyplot as plt
import numpy as np
import pytest

import wellposed as wp


def fitted(samples, **options):
    return wp.LME(**options).fit(samples, held_out=samples.held_out(100))


@pytest.fixture(scope="module")
def samples():
    return wp.problems.camel()


@pytest.fixture(scope="module")
def lme(samples):
    return fitted(samples)


def marked(ax, kind):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_label() == kind])


def test_both_panels_mark_every_sample_and_state_both_fits(samples, lme):
    left, right = wp.plots.lme_landscape(lme, objective=samples.objective, names=["$a^", "b$"])
    left.figure.canvas.draw()  # the names would not parse as mathtext
    for ax in (left, right):
        counts = [len(marked(ax, kind)) for kind in ("minimum", "neighbour", "other sample")]
        assert counts == [3, 60, 30]
        assert ax.get_xlabel() and ax.get_ylabel()
    assert marked(left, "minimum") == pytest.approx(samples.X[:3])
    assert marked(right, "minimum")[:, 0] == pytest.approx(lme.embedding_[:3, 0])
    z, g = marked(right, "g(z)").T
    assert g == pytest.approx(lme.g(z))
    assert (
        f"R² {lme.report_.r2:.3f}, held-out R² {lme.report_.held_out_r2:.3f}" in right.get_title()
    )


def test_samples_have_their_basins_colour_and_each_well_its_share(samples, lme):
    ax = wp.plots.lme_embedding(lme)
    for minimum, others in zip(
        *(
            [line for line in ax.lines if line.get_label() == kind]
            for kind in ("minimum", "other sample")
        ),
        strict=True,
    ):
        basin = lme.embedding_[:3, 0].tolist().index(minimum.get_xdata()[0])
        assert others.get_color() == minimum.get_color()
        assert set(others.get_ydata()) == set(samples.f[63:][samples.basins[63:] == basin])
    assert {f"{100 * v:.0f} ± 17%" for v in lme.basin_volumes_} <= {t.get_text() for t in ax.texts}
    assert f"agreement {lme.report_.basin_agreement:.2f}" in ax.get_title()


def test_a_solvers_path_ends_in_its_well_on_a_logarithmic_axis(lme):
    m = wp.Model()
    x, y = m.variable("x", start=-2), m.variable("y", start=-1.2)
    m.minimize(x**6 / 6 - 1.05 * x**4 + 2 * x**2 + y**2 - x * y)
    ax = wp.plots.lme_embedding(lme, paths=[m.solve(), [[1, 1], [0, 0]]], log_height=True)
    solved, given = (line.get_xydata() for line in ax.lines if line.get_gid() == "path")
    assert solved[0, 0] == pytest.approx(lme.transform([[-2, -1.2]])[0, 0])
    assert solved[-1] == pytest.approx([lme.embedding_[2, 0], 0.2986], abs=1e-3)
    assert given[-1] == pytest.approx([lme.embedding_[0, 0], 0], abs=1e-6)
    assert ax.get_yscale() == "symlog"
    with pytest.raises(ValueError, match="a row of 2 inputs"):
        wp.plots.lme_embedding(lme, paths=[np.ones((4, 3))])


def pass_labels(lme):
    texts = [text.get_text().split() for text in wp.plots.lme_embedding(lme).texts]
    return [float(words[1]) for words in texts if words[0] == "pass"]


def joins(lme):
    lines = wp.plots.lme_disconnectivity(lme).lines
    return [line.get_ydata()[1] for line in lines if line.get_label() == "join"]


def test_only_passes_that_are_known_are_shown(samples, lme):
    plain = fitted(samples, barriers=False)
    assert pass_labels(plain) == []
    for picture in (lme, plain):
        assert ("mean nothing" in wp.plots.lme_embedding(picture).get_title()) == (picture is plain)
    known = {"minima": samples.minima, "radius": 0.4, "held_out": (samples.X, samples.f)}
    assert pass_labels(lme) == pytest.approx([0.877] * 2, abs=0.002)
    assert joins(lme) == pytest.approx([0.877] * 2, abs=0.002)
    with pytest.warns(UserWarning, match="2 of 2 passes unknown"):  # only the neighbourhoods
        blind = wp.LME(barriers=True).fit(samples.X[:63], samples.f[:63], **known)
    assert pass_labels(blind) == joins(blind) == []
    assert blind.report_.passes == (None, None)


def test_two_components_are_drawn_as_contours_on_the_callers_axes():
    lme = fitted(wp.problems.camel(), n_components=2)
    _, ax = plt.subplots()
    assert wp.plots.lme_embedding(lme, ax=ax) is ax
    assert ax.collections
    assert marked(ax, "minimum") == pytest.approx(lme.embedding_[lme.minima_])


def test_one_input_is_a_curve_and_many_are_parallel_coordinates():
    def wells(x):
        return (x[0] ** 2 - 1) ** 2 + x[1:] @ x[1:]

    samples = wp.Landscape(wells, [-2], [2]).around([[-1], [1]], n_others=30)
    x, f = wp.plots.lme_inputs(fitted(samples), objective=wells).lines[0].get_data()
    assert f == pytest.approx((x**2 - 1) ** 2)
    samples = wp.Landscape(wells, [-2] * 3, 2).around([[-1, 0, 0], [1, 0, 0]], n_others=30)
    ax = wp.plots.lme_inputs(fitted(samples), names="abc")
    assert [label.get_text().split("\n")[0] for label in ax.get_xticklabels()] == ["a", "b", "c"]


def test_template_figures_show_the_patches_of_their_parameters():
    matching = wp.problems.TemplateMatching()
    minima = [[63.5, 63.5, 1, 0], matching.descend([66, 71, 1.1, -39])[0]]
    lme = fitted(matching.around(minima, n_neighbours=8, n_others=20))
    frame, _, template, best, second = wp.plots.template_landscape(lme, matching)
    assert len(frame.patches) == 2
    assert np.allclose(best.images[0].get_array(), template.images[0].get_array())
    assert f"{matching(minima[1]):.1f}" in second.get_title()
    search = lme.line_search(1, 0, points=3)
    _, *strips = wp.plots.template_line_search(lme, matching, search)
    assert len(strips) == search.g.size
    assert np.allclose(strips[1].images[0].get_array(), matching.patch(search.X[0, 1]))


def test_a_maximized_models_heights_are_called_minus_f_even_after_loading(tmp_path):
    m = wp.Model()
    m.maximize(10 - m.variable("x", lower=-1, upper=1) ** 2)
    wp.save(fitted(wp.Landscape(m).around([[0]], n_others=20)), tmp_path / "m.npz")
    lme = wp.load(tmp_path / "m.npz")
    assert [ax.get_ylabel() for ax in wp.plots.lme_landscape(lme)] == ["-f", "g(z) and -f"]
    assert wp.plots.lme_disconnectivity(lme).get_ylabel() == "-f"
    assert wp.plots.lme_inputs(lme, target="loss").get_ylabel() == "loss"


def test_a_neighbourhoods_ring_goes_on_across_a_seam():
    land = wp.Landscape(
        lambda x: x[1] ** 2 - np.cos(x[0] - 0.1), [0, -1], [2 * np.pi, 1], periodic=[0]
    )
    ax = wp.plots.lme_inputs(fitted(land.around([[0.1, 0]], radius=0.4, n_others=30)))
    centres = np.array([ring.center for ring in ax.patches])
    assert centres == pytest.approx(np.array([[0.1, 0], [0.1 + 2 * np.pi, 0]]))


def test_an_agreement_from_few_samples_comes_with_its_margin(lme):
    assert 0.1 < lme.report_.agreement_margin < 0.2
    for shown in (str(lme.report_), wp.plots.lme_embedding(lme).get_title()):
        assert f"± {lme.report_.agreement_margin:.2f}" in shown


def test_a_well_is_as_wide_as_its_share_of_the_box():
    def wells(X):  # below the pass at 0, they hold 0.6 and 0.3 of the box
        return np.interp(X[:, 0], [0, 0.05, 0.35, 0.65, 0.8, 0.95, 1], [1, 0, -1, 0, -2, 0, 1])

    lme = fitted(wp.Landscape(wells, [0], [1], vectorized=True).around([[0.35], [0.8]]))
    ax = wp.plots.lme_embedding(lme)
    ax.figure.canvas.draw()
    lakes = [ax.transData.transform(lake.get_paths()[0].vertices) for lake in ax.collections]
    widths = [np.ptp(lake[:, 0]) / ax.bbox.width for lake in lakes]
    assert widths == pytest.approx([0.3, 0.6], abs=0.07)
    ticks = [float(label.get_text()[:-1]) / 100 for label in ax.get_xticklabels()]
    assert lme.share_left_of(ax.get_xticks()) == pytest.approx(ticks, abs=0.03)


def test_minima_that_share_their_coordinates_are_numbered_apart():
    land = wp.Landscape(lambda x: ((x[:2] ** 2 - 1) ** 2).sum() + x[2] ** 2, [-2] * 3, [2] * 3)
    corners = [[a, b, 0] for a in (-1, 1) for b in (-1, 1)]
    ax = wp.plots.lme_inputs(fitted(land.around(corners, n_others=40, label_budget=0)))
    assert len({text.xy for text in ax.texts}) == 4
    assert all(" to " in tick.get_text() for tick in ax.get_xticklabels())


@pytest.mark.parametrize("log_height", [False, True])
def test_the_labels_of_many_passes_neither_overlap_nor_leave_the_frame(log_height):
    x = np.linspace(0, 8, 161)
    f = np.cos(2 * np.pi * x) + x / 700
    lme = wp.LME(barriers=True).fit(x, f, held_out=(x, f))
    ax = wp.plots.lme_landscape(lme, log_height=log_height)[1]
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if "pass ≈" in text.get_text()]
    assert len(boxes) == 7
    assert all(box.count_overlaps(boxes) == 1 and box.y1 < ax.bbox.y1 for box in boxes)


@pytest.mark.filterwarnings("ignore::wellposed.models.lme.LMEWarning")
def test_a_thin_table_has_no_percent_axis():
    X = np.random.default_rng(0).uniform(-1.5, 1.5, (50, 2))
    lme = wp.LME().fit(X, (X[:, 0] ** 2 - 1) ** 2 + X[:, 1] ** 2)
    ax = wp.plots.lme_landscape(lme)[1]
    assert "cannot be told" in ax.get_xlabel()
    assert not len(ax.get_xticks())
