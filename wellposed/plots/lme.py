"""Figures of an LME fit, or of a baseline: the inputs, the embedding, and the two side by side.

A minimum has the same number and colour in every figure, and number 1 is the lowest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from matplotlib.tri import Triangulation
from numpy.typing import ArrayLike

from wellposed.landscapes import Landscape
from wellposed.models.lme.picture import Picture
from wellposed.models.lme.samples import Floats, LabelledSamples
from wellposed.plots import style

_MOST_DOTS = 1500  # more would hide the curve
_INK = "0.15"
_MARKS: dict[str, dict[str, Any]] = {
    "minimum": {"marker": "s", "markersize": 8, "markeredgecolor": _INK, "zorder": 5},
    "neighbour": {"marker": "x", "markersize": 4.5, "markeredgewidth": 1.1, "zorder": 3},
    "other sample": {"marker": "o", "markersize": 4, "markeredgewidth": 0, "zorder": 2.9},
    "held-out point": {"marker": "o", "markersize": 2.5, "markeredgewidth": 0, "zorder": 1},
    "extra minimum": {"marker": "v", "markersize": 8, "markeredgecolor": _INK, "zorder": 4},
}


def lme_landscape(
    lme: Picture,
    *,
    objective: Callable[[Floats], float] | None = None,
    names: Sequence[str] | None = None,
    target: str = "f",
    held_out: tuple[ArrayLike, ArrayLike] | None = None,
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Draw the samples among the inputs, beside their embedding and g(z). Return both Axes.

    The arguments are those of `lme_inputs` and `lme_embedding`.
    """
    if axes is None:
        axes = list(style.panels(1, 2, figsize=(11.5, 4.8), width_ratios=[1, 1.1])[1].flat)
    lme_inputs(lme, objective=objective, names=names, target=target, ax=axes[0])
    lme_embedding(lme, target=target, held_out=held_out, ax=axes[1], legend=False)
    add_legend(axes)
    return axes


def lme_inputs(
    lme: Picture,
    *,
    objective: Callable[[Floats], float] | None = None,
    names: Sequence[str] | None = None,
    target: str = "f",
    ax: Axes | None = None,
) -> Axes:
    """Draw the samples among the inputs.

    Two inputs give a contour plot, of `objective` if given and else of the samples. One gives a
    curve, and more give a line through the inputs' values for each minimum and neighbour.
    `names` are the inputs' names and `target` is the objective's.
    """
    ax, samples = style.axes(ax), lme.samples_
    if names is None:
        numbered = [f"x{j + 1}" for j in range(samples.X.shape[1])]
        names = getattr(lme, "feature_names_in_", getattr(objective, "names", numbered))
    shown = np.flatnonzero(np.ptp(samples.X, axis=0) > 0)
    labels, target = [style.plain(names[j]) for j in shown.tolist()], style.plain(target)
    X = samples.X[:, shown]
    if len(shown) > 2:
        _parallel_coordinates(ax, samples, shown, labels)
        return ax
    if objective is not None:
        sides = np.linspace(samples.lower, samples.upper, 400 if len(shown) == 1 else 80).T[shown]
        grid = np.meshgrid(*sides)
        points = np.tile(samples.X[0], (grid[0].size, 1))
        points[:, shown] = np.column_stack([axis.ravel() for axis in grid])
        if not isinstance(objective, Landscape):
            objective = Landscape(objective, samples.lower, samples.upper)
        values = objective.evaluate(points).reshape(grid[0].shape)
        if len(shown) == 1:
            ax.plot(grid[0], values, color=_INK, linewidth=1.2)
        else:
            _contours(ax, ax.contourf, (*grid, values), samples.f, target)
    elif len(shown) == 2 and np.linalg.matrix_rank(np.corrcoef(X.T), tol=1e-9) == 2:
        _contours(ax, ax.tricontourf, (_triangulation(X), samples.f), samples.f, target)
    _mark(ax, samples, np.column_stack([X, samples.f])[:, :2])
    ax.set(xlabel=labels[0], ylabel=[*labels, target][1])
    ax.set_title(f"{target}, with its {len(X):,} samples")
    if len(shown) == 2:
        for row, radius, rank in zip(samples.minima, samples.radius, ranks(samples), strict=True):
            ring = Ellipse(X[row], *2 * radius[shown], fill=False, linestyle="--", linewidth=0.9)
            ax.add_artist(ring).set(color=colour(rank))
    return ax


def lme_embedding(
    lme: Picture,
    *,
    target: str = "f",
    held_out: tuple[ArrayLike, ArrayLike] | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw g(z), as a curve or as contours, under a title that gives the report's verdict.

    Along a curve each sample stands at its true height, so its distance from the curve is its
    error. `held_out` is a pair (X, f) of fresh points to draw in the same way.
    """
    ax, samples, target = style.axes(ax), lme.samples_, style.plain(target)
    Z, extra, (left, right) = lme.embedding_, lme.extra_minima_, lme.extent_
    if Z.shape[1] == 1:
        z = np.linspace(left[0], right[0], 400 + 100 * len(samples.minima))
        g = lme.g(z[:, None])
        ax.plot(z, g, color=_INK, linewidth=1.6, label="g(z)", zorder=2.8)
        if held_out is not None:
            X, f = (np.asarray(part)[:400] for part in held_out)
            if hasattr(lme, "feature_names_in_"):
                X = pd.DataFrame(X, columns=lme.feature_names_in_)
            _dots(ax, np.column_stack([lme.transform(X), f]), "held-out point", "0.75")
        if lme.report_.barrier_error is not None and 0 < len(lme.peaks_) < 10:
            for peak, top in zip(lme.peaks_, lme.g(lme.peaks_), strict=True):
                _write(ax, (peak, top), f"pass {top:.4g}", (0, 9))
        Z = np.column_stack([Z, samples.f])
        extra = np.column_stack([extra, lme.g(extra)]) if len(extra) else extra
        # A few samples high on the walls must not flatten the basins.
        inner = g[(z >= Z[samples.minima, 0].min()) & (z <= Z[samples.minima, 0].max())]
        low = min(samples.f.min(), inner.min(initial=np.inf))
        high = max(np.quantile(samples.f, 0.97), *samples.f[samples.minima], *inner)
        high = high if high > low else samples.f.max()
        ax.set_ylim(low - 0.11 * (high - low), high + 0.15 * (high - low))
        ax.set(xlabel="z", ylabel=f"g(z), and {target} of each sample", xlim=lme.extent_[:, 0])
    else:
        grid = np.meshgrid(*np.linspace(left, right, 150).T)
        values = lme.g(np.column_stack([axis.ravel() for axis in grid])).reshape(grid[0].shape)
        _contours(ax, ax.contourf, (*grid, values), samples.f, "g(z)")
        ax.set(xlabel="$z_1$", ylabel="$z_2$")
    _mark(ax, samples, Z)
    if len(extra):
        _dots(ax, extra, "extra minimum", "white")
    ax.set_title(_verdict(lme))
    if legend:
        ax.legend(handles=_handles([ax]), fontsize="small")
    return ax


def lme_baselines(
    lme: Picture, baselines: Mapping[str, Picture], *, target: str = "f"
) -> Sequence[Axes]:
    """Draw LME's embedding and each baseline's in a grid, and return the Axes."""
    pictures = {"LME": lme, **baselines}
    rows = (len(pictures) + 1) // 2
    grid = list(style.panels(rows, 2, figsize=(11.5, 4.1 * rows))[1].flat)
    for spare in grid[len(pictures) :]:
        spare.remove()
    for ax, (name, picture) in zip(grid, pictures.items(), strict=False):
        lme_embedding(picture, target=target, ax=ax, legend=False)
        ax.set_title(f"{style.plain(name)}: {ax.get_title()}")
    add_legend(grid)
    return grid[: len(pictures)]


def ranks(samples: LabelledSamples) -> np.ndarray:
    """Return each minimum's place by height, from 0 for the lowest."""
    return np.argsort(np.argsort(samples.f[samples.minima], kind="stable"))


def colour(rank: int) -> str:
    """Return the colour of the minimum with this place by height."""
    return style.COLORS[rank % 6]  # the last two, black and yellow, do not stand out on grey


def number(ax: Axes, point: ArrayLike, rank: int, offset: tuple[float, float] = (0, -13)) -> None:
    """Write a minimum's number beside a point."""
    _write(ax, point, str(rank + 1), offset, weight="bold")


def _write(ax: Axes, point: ArrayLike, text: str, offset: tuple[float, float], **font: Any) -> None:
    x, y = np.asarray(point)
    halo = [withStroke(linewidth=2.5, foreground="white")]
    font |= {"ha": "center", "va": "center", "size": 9, "path_effects": halo, "zorder": 6}
    ax.annotate(text, (x, y), offset, textcoords="offset points", **font)


def add_legend(axes: Sequence[Axes]) -> None:
    """Put one legend for all these Axes under their figure."""
    handles = _handles(axes)
    axes[0].figure.legend(
        handles=handles, loc="outside lower center", ncols=len(handles), frameon=False
    )


def _handles(axes: Sequence[Axes]) -> list[Line2D]:
    drawn = {
        line.get_label() for ax in axes for line in ax.lines if len(np.ravel(line.get_xdata()))
    }
    shades = {"other sample": "0.3", "held-out point": "0.75", "extra minimum": "white"}
    curve = [Line2D([], [], color=_INK, label="g(z)")] if "g(z)" in drawn else []
    return curve + [
        Line2D([], [], linestyle="", color=shades.get(kind, colour(0)), label=kind, **mark)
        for kind, mark in _MARKS.items()
        if kind in drawn
    ]


def _verdict(lme: Picture) -> str:
    report = lme.report_
    held_out = "not measured" if report.held_out_r2 is None else f"{report.held_out_r2:.3f}"
    return (
        f"{report.minima_kept} of {report.minima} minima kept, {report.extra_minima} extra"
        f"{'' if report.passed else ', checks FAILED'}\n"
        f"training R² {report.r2:.3f}, held-out R² {held_out}"
    )


def _dots(ax: Axes, points: Floats, kind: str, shade: str, **changes: Any) -> None:
    ax.plot(*points.T, linestyle="", color=shade, label=kind, **{**_MARKS[kind], **changes})


def _thinned(rows: np.ndarray, most: int = _MOST_DOTS) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:most]


def _mark(ax: Axes, samples: LabelledSamples, points: Floats) -> None:
    others, neighbours = _thinned(samples.others), _thinned(samples.neighbours, _MOST_DOTS // 6)
    faint = {"markersize": 2, "alpha": 0.4, "zorder": 2} if len(others) > 300 else {}
    _dots(ax, points[others], "other sample", "0.3", **faint)
    for position, (row, rank) in enumerate(zip(samples.minima, ranks(samples), strict=True)):
        own = neighbours[samples.owner[neighbours] == position]
        _dots(ax, points[own], "neighbour", colour(rank))
        _dots(ax, points[[row]], "minimum", colour(rank), clip_on=False)
        number(ax, points[row], rank)


def _contours(ax: Axes, fill: Callable[..., Any], surface: tuple, f: Floats, label: str) -> None:
    """Fill contours in pale greys, with levels that crowd near the bottom where the basins are."""
    rise = np.quantile(f[f > f.min()], 0.98) - f.min()
    digits = 2 - int(np.floor(np.log10(rise)))
    levels = np.unique((f.min() + rise * np.linspace(0, 1, 15) ** 2).round(digits)) + 0.0
    greys = ListedColormap(colormaps["Greys"](np.linspace(0, 0.45, len(levels) + 1)))
    norm = BoundaryNorm(levels, greys.N, extend="both")
    filled = fill(*surface, levels=levels, cmap=greys, norm=norm, extend="both")
    filled.set(edgecolor="0.55", linewidth=0.25, antialiased=True)
    ax.figure.colorbar(filled, ax=ax, label=label, format="{x:.12g}", pad=0.02)


def _triangulation(X: Floats) -> Triangulation:
    """Triangulate in standardized units, without the long triangles that span unsampled ground."""
    unit = (X - X.mean(axis=0)) / X.std(axis=0)
    triangles = Triangulation(*unit.T).triangles
    longest = np.linalg.norm(unit[triangles] - unit[np.roll(triangles, 1, 1)], axis=2).max(axis=1)
    return Triangulation(X[:, 0], X[:, 1], triangles, mask=longest > 20 / len(X) ** 0.5 + 0.1)


def _parallel_coordinates(
    ax: Axes, samples: LabelledSamples, shown: np.ndarray, labels: list[str]
) -> None:
    X = samples.X[:, shown]
    share = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    telling = np.sort(np.argsort(-np.ptp(share[samples.minima], axis=0), kind="stable")[:20])
    share, neighbours = share[:, telling], _thinned(samples.neighbours, 100)
    for position, (row, rank) in enumerate(zip(samples.minima, ranks(samples), strict=True)):
        own = neighbours[samples.owner[neighbours] == position]
        ax.plot(share[own].T, color=colour(rank), linewidth=0.5, alpha=0.25)
        ax.plot(share[row], color=colour(rank), linewidth=2, **_MARKS["minimum"])
        gaps = np.abs(np.delete(share[samples.minima], position, axis=0) - share[row])
        clearest = gaps.min(axis=0, initial=1).argmax()
        number(ax, (clearest, share[row, clearest]), rank, (-13, 0))
    ax.set_xticks(range(len(telling)), [labels[j] for j in telling], rotation=40, ha="right")
    ax.set_yticks([0, 1], ["least", "greatest"])
    some = f" (the {len(telling)} that differ most)" * (len(telling) < len(shown))
    ax.set(xlabel="input" + some, ylabel="value", title="The minima and their neighbours")
