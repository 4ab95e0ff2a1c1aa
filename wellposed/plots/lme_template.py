"""Figures of template matching: boxes on the frame, patches, and the line search's strips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from wellposed._types import Floats
from wellposed.models.lme.picture import Pair, Picture
from wellposed.plots import style
from wellposed.plots.lme import add_legend, colour, lme_embedding, number, ranks

if TYPE_CHECKING:
    from wellposed.models.lme import LineSearch
    from wellposed.problems.template import TemplateMatching

_MOST_PATCHES = 8


def template_landscape(
    lme: Picture,
    matching: TemplateMatching,
    *,
    held_out: Pair | None = None,
    log_height: bool = False,
) -> Sequence[Axes]:
    """Draw each minimum's box on the frame and its patch with its error, beside g(z).

    `matching` is the samples' `landscape`. The Axes returned are the frame's, the embedding's,
    the template's, and then the patches' of up to eight minima.
    `lme`, `held_out` and `log_height` are as in `lme_embedding`.
    """
    samples = lme.samples_
    rows = samples.minima[np.argsort(ranks(samples))]
    figure = _blank(11.5, 7)
    grid = figure.add_gridspec(2, 1, height_ratios=[2.7, 1])
    frame, curve = np.array(grid[0].subgridspec(1, 2, width_ratios=[1, 1.5]).subplots())
    patches = np.array(grid[1].subgridspec(1, 1 + len(rows[:_MOST_PATCHES])).subplots())

    frame.imshow(matching.frame, cmap="gray")
    for rank, row in enumerate(rows):
        corners = matching.outline(samples.X[row])
        frame.add_patch(Polygon(corners, fill=False, edgecolor=colour(rank), linewidth=1.8))
        number(frame, corners[0], rank, (0, 0))
    frame.set(xlabel="x", ylabel="y", title="The minima, numbered at their top left corners")
    lme_embedding(
        lme, target="error", held_out=held_out, ax=curve, legend=False, log_height=log_height
    )
    _show(patches[0], matching, matching.template, "template", "", "0.3")
    for rank, (row, ax) in enumerate(zip(rows, patches[1:], strict=False)):
        x, title = samples.X[row], f"{rank + 1}: error {samples.f[row]:.1f}"
        _show(ax, matching, matching.patch(x), title, _parameters(x), colour(rank))
    curve.spines[["top", "right"]].set_visible(False)
    add_legend([curve])
    return [frame, curve, *patches]


def template_line_search(
    lme: Picture, matching: TemplateMatching, search: LineSearch
) -> Sequence[Axes]:
    """Draw g along `search = lme.line_search(a, b)`, above a strip of patches for each segment.

    A patch whose pre-image does not map back to its z is marked. The first of the Axes returned
    is the curve's. `matching` is the samples' `landscape`.
    """
    segments, points = search.g.shape
    figure = _blank(2 * max(points, 4), 3 + 2.1 * segments)
    grid = figure.add_gridspec(1 + segments, points, height_ratios=[1.7] + [1] * segments)
    curve = figure.add_subplot(grid[0, :])
    drawn = [curve]
    flat = search.z.shape[2] == 1

    def along(Z: Floats) -> Floats:
        return Z[:, 0] if flat else np.linalg.norm(Z - search.knots[0], axis=1)

    line = np.linspace(search.knots[0], search.knots[-1], 400)
    curve.plot(along(line), lme.g(line), color="0.15", label="g(z)")
    for i in range(segments):
        errors = matching.evaluate(search.X[i])
        label = "true error at the pre-image" if i == 0 else None
        curve.plot(along(search.z[i]), errors, "o", color=colour(1), markersize=5, label=label)
        middle = float(along(search.knots[i : i + 2]).mean())
        curve.text(middle, 1.02, chr(65 + i), ha="center", transform=curve.get_xaxis_transform())
        for j, x in enumerate(search.X[i]):
            drawn.append(ax := figure.add_subplot(grid[1 + i, j]))
            title = f"error {errors[j]:.1f}" + " (z missed)" * bool(search.residual[i, j] > 1e-6)
            _show(ax, matching, matching.patch(x), title, _parameters(x), "0.3")
        drawn[-points].set_ylabel(f"{chr(65 + i)}: {search.kinds[i]}\nto {search.kinds[i + 1]}")
    for knot in along(search.knots):
        curve.axvline(knot, color="0.7", linewidth=0.8, linestyle="--")
    curve.set(xlabel="z" if flat else "distance along the line in z", ylabel="error")
    curve.legend(fontsize="small")
    curve.xaxis.set_inverted(along(line)[0] > along(line)[-1])  # to read as the strips do
    curve.spines[["top", "right"]].set_visible(False)
    return drawn


def _blank(width: float, height: float) -> Figure:
    figure, ax = style.panels(1, 1, figsize=(width, height))
    ax.remove()
    return figure


def _parameters(x: Floats) -> str:
    return f"x {x[0]:.1f}, y {x[1]:.1f}\nscale {x[2]:.2f}, {round(x[3])}°"


def _show(
    ax: Axes, matching: TemplateMatching, image: Floats, title: str, caption: str, edge: str
) -> None:
    ax.imshow(image, cmap="gray", vmin=matching.frame.min(), vmax=matching.frame.max())
    ax.set_title(title, fontsize="medium")
    ax.set_xlabel(caption, fontsize="small")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=edge, linewidth=2)
