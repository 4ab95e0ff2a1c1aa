import matplotlib.pyplot as plt
import numpy as np
import pytest

import wellposed as wp


def fitted(samples, **options):
    known = {"minima": samples.minima, "radius": samples.radius, "held_out": samples.held_out(100)}
    return wp.LME(**options).fit(samples.X, samples.f, **known)


def marked(ax, kind):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_label() == kind])


def test_both_panels_mark_every_sample_and_state_both_fits():
    samples = wp.problems.camel()
    lme = fitted(samples)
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


def test_peaks_are_labelled_with_their_heights_only_if_those_are_the_passes():
    samples = wp.problems.camel()
    for barriers in (False, True):
        lme = fitted(samples, barriers=barriers)
        texts = [text.get_text().split() for text in wp.plots.lme_embedding(lme).texts]
        heights = [float(words[1]) for words in texts if words[0] == "pass"]
        assert heights == pytest.approx(list(lme.g(lme.peaks_)) * barriers, rel=1e-3)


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
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "c"]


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
