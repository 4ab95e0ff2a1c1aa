"""Figures of an LME fit, or of a baseline: the inputs, the embedding, and the two side by side.

A minimum has the same number and colour in every figure, and number 1 is the lowest.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.contour import ContourSet
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from matplotlib.tri import Triangulation
from numpy.typing import ArrayLike

from wellposed._display import on_scale
from wellposed._types import Floats
from wellposed.landscapes import Landscape
from wellposed.models.lme.picture import Pair, Picture
from wellposed.models.lme.report import BARRIER_TOLERANCE, ROUGH
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.wells import Profile
from wellposed.plots import style
from wellposed.plots.lme_axis import LEAST_SHARE, by_volume, lakes
from wellposed.plots.lme_paths import PATH, Paths, draw_paths

_MOST_DOTS = 1500  # more would hide the curve
_MOST_RANGES = 8  # inputs whose labels leave room for a second line
_MOST_PASSES = 20  # whose upright labels fit side by side
# The frame's height in rises to the highest pass: at most, and if little of the box is so low.
_FRAME = (8, 2.5)
_LETTER = 4.8  # the mean width of a letter in a pass's label, in points
_INK = "0.15"
_JOINED = "sample of a basin that is not drawn"
_MARKS: dict[str, dict[str, Any]] = {
    "minimum": {"marker": "s", "markersize": 8, "markeredgecolor": _INK, "zorder": 5},
    "neighbour": {"marker": "x", "markersize": 4.5, "markeredgewidth": 1.1, "zorder": 3},
    "other sample": {"marker": "o", "markersize": 4, "markeredgewidth": 0, "zorder": 2.9},
    _JOINED: {"marker": "o", "markersize": 4, "fillstyle": "none", "markeredgewidth": 0.6},
    "held-out point": {"marker": "o", "markersize": 2.5, "markeredgewidth": 0, "zorder": 1},
    "extra minimum": {"marker": "v", "markersize": 8, "markeredgecolor": _INK, "zorder": 4},
}


def lme_landscape(
    lme: Picture,
    *,
    objective: Callable[[Floats], float] | None = None,
    names: Sequence[str] | None = None,
    target: str | None = None,
    held_out: Pair | None = None,
    paths: Paths = (),
    log_height: bool = False,
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Draw the samples among the inputs, beside their embedding and g(z). Return both Axes.

    `lme`, `objective`, `names`, `target`, `held_out`, `paths` and `log_height` are as in
    `lme_inputs` and `lme_embedding`. `axes` are the two to draw on.
    """
    if axes is None:
        axes = list(style.panels(1, 2, figsize=(11.5, 5.1), width_ratios=[1, 1.1])[1].flat)
    target = height_name(lme, target, objective)
    lme_inputs(lme, objective=objective, names=names, target=target, paths=paths, ax=axes[0])
    shown: dict[str, Any] = {"held_out": held_out, "paths": paths, "log_height": log_height}
    lme_embedding(lme, target=target, ax=axes[1], legend=False, **shown)
    add_legend(axes)
    return axes


def lme_inputs(
    lme: Picture,
    *,
    objective: Callable[[Floats], float] | None = None,
    names: Sequence[str] | None = None,
    target: str | None = None,
    paths: Paths = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw on `ax` the samples of `lme` among the inputs, each in the colour of its basin.

    Two inputs give a contour plot, of `objective` if given and else of the samples. One gives a
    curve, and more give a line through the inputs' values for each minimum and neighbour.
    `names` are the inputs' names and `target` is the objective's. `paths`, as for
    `lme_embedding`, are drawn on a contour plot.
    """
    ax, samples = style.axes(ax), lme.samples_
    if names is None:
        numbered = samples.names or [f"x{j + 1}" for j in range(samples.X.shape[1])]
        names = getattr(lme, "feature_names_in_", getattr(objective, "names", numbered))
    shown = np.flatnonzero(np.ptp(samples.X, axis=0) > 0)
    labels = [style.plain(names[j]) for j in shown.tolist()]
    target = style.plain(height_name(lme, target, objective))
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
            _contours(ax, ax.contourf, (*grid, values), samples.clipped(samples.f), target)
    elif len(shown) == 2 and np.linalg.matrix_rank(np.corrcoef(X.T), tol=1e-9) == 2:
        _contours(ax, ax.tricontourf, (_triangulation(X), samples.f), samples.f, target)
    _mark(ax, samples, np.column_stack([X, samples.f])[:, :2])
    ax.set(xlabel=labels[0], ylabel=[*labels, target][1])
    ax.set_title(
        f"{target}, with its {len(X):,} samples" + ", folded by symmetry" * bool(samples.symmetry)
    )
    if len(shown) == 2:
        for row, radius, rank in zip(samples.minima, samples.radius, ranks(samples), strict=True):
            for centre in _copies(samples, row, radius, shown):
                ring = Ellipse(
                    centre, *2 * radius[shown], fill=False, linestyle="--", linewidth=0.9
                )
                ax.add_artist(ring).set(color=colour(rank))
        draw_paths(ax, lme, paths, lambda points: _cut_at_seams(points, samples.period)[:, shown])
    return ax


def lme_embedding(
    lme: Picture,
    *,
    target: str | None = None,
    held_out: Pair | None = None,
    paths: Paths = (),
    log_height: bool = False,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw g(z), as a curve or as contours, under a title that gives the report's verdict.

    A sample has the colour of the minimum that it descends to. Along a curve it is at its true
    height, so its distance from the curve is its error. Under each minimum is the share of the box
    that descends to it. The default curve's wells are filled up to their rims, and are as wide as
    the share of the box that lies below those.

    Args:
        lme: A fitted LME, or a baseline.
        target: The name of the heights: by default "f", or "-f" for a `Model` that maximizes.
        held_out: A pair (X, f) of fresh points, to draw in grey along a curve.
        paths: Solvers' iterates to draw on g: a list of Solutions or (m, p) arrays, or a dict
            from their labels to them.
        log_height: Show the height above the lowest minimum, on a logarithmic scale.
        legend: Whether to draw one.
        ax: Where to draw.
    """
    ax, samples, target = style.axes(ax), lme.samples_, style.plain(height_name(lme, target))
    (left, right), floor = lme.extent_, samples.f[samples.minima].min() * log_height
    above = ", above the lowest minimum" * log_height

    def on_g(Z: Floats) -> Floats:
        return np.column_stack([Z, lme.g(Z) - floor])[:, :2]

    if len(left) == 1:
        z = np.linspace(left, right, max(1000, int(25 * (right - left)[0])))
        z, g = on_g(np.union1d(z, lme.embedding_[samples.minima])[:, None]).T
        ax.plot(z, g, color=_INK, linewidth=1.3, label="g(z)", zorder=2.8)
        if held_out is not None:
            X, f = (np.asarray(part)[:400] for part in held_out)
            _dots(ax, np.column_stack([_embedded(lme, X), f - floor]), "held-out point", "0.75")
        places = np.column_stack([lme.embedding_, samples.f - floor])
        # A few samples high on the walls must not flatten the basins.
        homes, f = places[samples.minima], samples.clipped(samples.f) - floor
        inner = g[(z >= homes[:, 0].min()) & (z <= homes[:, 0].max())]
        low = min(f.min(), inner.min(initial=np.inf))
        high = max(np.quantile(f, 0.97), *homes[:, 1], *inner)
        high = high if high > low else f.max()
        if (
            (profile := isinstance(lme.drawing().map, Profile))
            and len(homes) > 1
            and not log_height
        ):
            wide, close = low + np.array(_FRAME) * (inner.max() - low)
            filled = np.mean(
                lme.g(lme.drawing().spread) - floor < min(wide, 0.9 * high + 0.1 * low)
            )
            high = min(high, wide if filled > LEAST_SHARE else close)
        ax.set_ylim(low - 0.15 * (high - low), high + 0.15 * (high - low))
        ax.set(xlabel="z", ylabel=f"g(z) and {target}{above}", xlim=lme.extent_[:, 0])
        if log_height:
            logarithmic(ax, samples, 2 * max(high, f.max()))
        if profile:
            by_volume(ax, lme, ax.get_ylim()[1] + floor)
            for (wet, rim), rank in zip(lakes(lme, high + floor), ranks(samples), strict=True):
                ax.fill_between(
                    wet, lme.g(wet) - floor, rim - floor, color=colour(rank), alpha=0.2, lw=0
                )
        _label_passes(ax, lme, floor)
    else:
        grid, places = np.meshgrid(*np.linspace(left, right, 200).T), lme.embedding_
        values = lme.g(np.column_stack([axis.ravel() for axis in grid])).reshape(grid[0].shape)
        least = _least_height(samples) if log_height else None
        _contours(
            ax,
            ax.contourf,
            (*grid, values - floor),
            samples.clipped(samples.f) - floor,
            "g(z)" + above,
            least,
        )
        ax.set(xlabel="$z_1$", ylabel="$z_2$")
    _mark(ax, samples, places)
    for place, share in zip(places[samples.minima], shares(lme), strict=True):
        _write(ax, place, share, (0, -23), size=8 if len(samples.minima) < 10 else 6)
    if len(lme.extra_minima_):
        _dots(ax, on_g(lme.extra_minima_), "extra minimum", "white")
    draw_paths(ax, lme, paths, lambda X: on_g(_embedded(lme, X)))
    ax.set_title(_verdict(lme), fontsize="medium")
    if legend:
        ax.legend(handles=_handles([ax]), fontsize="small")
    return ax


def shares(lme: Picture) -> list[str]:
    """Return each basin's share of the box as text: with a wide margin, or empty if untold."""
    report = lme.report_
    if "shares" in report.cautions:
        return [""] * len(lme.minima_)
    margin = f" ± {report.share_margin:.0%}" if (report.share_margin or 0) > ROUGH else "%"
    return [f"{100 * share:.0f}{margin}" for share in lme.basin_volumes_]


def height_name(lme: Picture, target: str | None, objective: object = None) -> str:
    """Return `target` or, by default, a name that says whether the objective was negated."""
    negated = lme.samples_.negated or (isinstance(objective, Landscape) and objective.negated)
    return target if target is not None else "-f" if negated else "f"


def _copies(samples: LabelledSamples, row: int, radius: Floats, shown: np.ndarray) -> list[tuple]:
    """Return a minimum's place, and those a turn away whose neighbourhood reaches into the box."""
    places = []
    for j in shown:
        x, low, high = samples.X[row, j], samples.lower[j], samples.upper[j]
        turned = (x - samples.period[j], x + samples.period[j])
        places.append(sorted({x, *(t for t in turned if low - radius[j] < t < high + radius[j])}))
    return list(product(*places))


def _cut_at_seams(X: Floats, period: Floats) -> Floats:
    jumps = (np.abs(np.diff(X, axis=0)) > np.where(period, period / 2, np.inf)).any(axis=1)
    return np.insert(X, np.flatnonzero(jumps) + 1, np.nan, axis=0)


def _embedded(lme: Picture, X: Floats) -> Floats:
    names = getattr(lme, "feature_names_in_", None)
    return np.asarray(lme.transform(X if names is None else pd.DataFrame(X, columns=names)))


def _label_passes(ax: Axes, lme: Picture, floor: float) -> None:
    """Label each peak that really is at the height of a known pass, upright if room is short."""
    samples, passes, labels = lme.samples_, lme.report_.passes, {}
    homes = np.sort(lme.embedding_[samples.minima, 0])
    for peak in lme.peaks_ if 0 < len(passes) < _MOST_PASSES else ():
        top, gap = lme.g([peak])[0], np.searchsorted(homes, peak) - 1
        wanted = passes[gap] if 0 <= gap < len(passes) else np.inf
        if wanted is None:
            labels[peak, top - floor] = "unknown"
        elif abs(top - wanted) <= BARRIER_TOLERANCE * samples.typical_rise:
            about = "≈ " if samples.tree.estimated[gap] else ""
            labels[peak, top - floor] = f"pass {about}{on_scale(wanted, samples.typical_rise)}"
    if not labels:
        return
    pixels = ax.transData.transform(list(labels))
    length = _LETTER * max(map(len, labels.values())) * ax.figure.dpi / 72
    crowded = np.diff(pixels[:, 0]).min(initial=np.inf) < 1.15 * length
    for place, text in labels.items():
        _write(ax, place, text, (0, 5), va="bottom", rotation=90 * crowded, size=8)
    if crowded and (short := pixels[:, 1].max() + 1.7 * length - ax.bbox.y1) > 0:
        # Make room for the highest label, and keep that for the text under the lowest minimum.
        corners = ax.bbox.get_points() + np.outer([-0.2, 1], [0, short])
        ax.set_ylim(*ax.transData.inverted().transform(corners)[:, 1])


def _least_height(samples: LabelledSamples) -> float:
    """Return the power of ten above the lowest minimum below which nothing is told apart."""
    rises = samples.f - samples.f[samples.minima].min()
    return 10 ** np.floor(np.log10(np.quantile(rises[rises > 1e-6 * samples.typical_rise], 0.02)))


def logarithmic(ax: Axes, samples: LabelledSamples, top: float) -> None:
    """Give heights above the lowest minimum a logarithmic axis that still holds zero."""
    least = _least_height(samples)
    ax.set_yscale("symlog", linthresh=least, linscale=0.5)
    ax.set_ylim(-1.5 * least, top)
    ax.set_yticks([0, *(tick for tick in ax.get_yticks() if least <= tick <= top)])


def lme_baselines(
    lme: Picture, baselines: Mapping[str, Picture], *, target: str | None = None
) -> Sequence[Axes]:
    """Draw `lme` and its `baselines` in a grid, with heights named `target`. Return the Axes."""
    pictures = {"LME": lme, **baselines}
    rows = (len(pictures) + 1) // 2
    grid = list(style.panels(rows, 2, figsize=(11.5, 4.4 * rows))[1].flat)
    for spare in grid[len(pictures) :]:
        spare.remove()
    for ax, (name, picture) in zip(grid, pictures.items(), strict=False):
        lme_embedding(picture, target=target, ax=ax, legend=False)
        ax.set_title(f"{style.plain(name)}: {ax.get_title()}", fontsize="medium")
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
    look: Any = {"ha": "center", "va": "center", "size": 9, "path_effects": halo, "zorder": 6}
    ax.annotate(text, (x, y), offset, textcoords="offset points", **look | font)


def add_legend(axes: Sequence[Axes]) -> None:
    """Put one legend for all these Axes under their figure."""
    handles = _handles(axes)
    axes[0].figure.legend(
        handles=handles, loc="outside lower center", ncols=min(len(handles), 7), frameon=False
    )


def _handles(axes: Sequence[Axes]) -> list[Line2D]:
    drawn = {
        line.get_label() for ax in axes for line in ax.lines if len(np.ravel(line.get_xdata()))
    }
    shades = {"held-out point": "0.75", "extra minimum": "white"}
    curve = [Line2D([], [], color=_INK, label="g(z)")] if "g(z)" in drawn else []
    paths = {line.get_label(): line for ax in axes for line in ax.lines if line.get_gid() == PATH}
    return [*curve, *paths.values()] + [
        Line2D([], [], linestyle="", color=shades.get(kind, colour(0)), label=kind, **mark)
        for kind, mark in _MARKS.items()
        if kind in drawn
    ]


def _verdict(lme: Picture) -> str:
    report = lme.report_
    held_out = "not measured" if report.held_out_r2 is None else f"{report.held_out_r2:.3f}"
    right = report.agreement_text
    lines = [
        f"{report.minima_kept} of {report.minima} minima kept, {report.extra_minima} extra"
        f"{'' if report.passed else ', checks FAILED'}; basin agreement {right}",
        f"training R² {report.r2:.3f}, held-out R² {held_out}",
    ]
    if hasattr(lme, "barriers") and len(lme.peaks_) and not report.passes:
        lines.append("the peaks' heights mean nothing: they are not the passes")
    return "\n".join(lines + cautions(lme, without="shares" * (report.basin_agreement is None)))


def cautions(lme: Picture, *, without: str = "") -> list[str]:
    """Return the lines of a title that say what the report cautions against."""
    samples = lme.samples_
    walled = ", ".join(map(str, np.sort(ranks(samples)[samples.on_wall]) + 1))
    said = [text for topic, text in lme.report_.cautions.items() if topic not in without.split()]
    return said + wrap(f"minima on the box's wall: {walled}" * bool(walled), 70)


def _dots(ax: Axes, points: Floats, kind: str, shade: str, **changes: Any) -> None:
    ax.plot(*points.T, linestyle="", color=shade, label=kind, **{**_MARKS[kind], **changes})


def _thinned(rows: np.ndarray, most: int = _MOST_DOTS) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:most]


def _mark(ax: Axes, samples: LabelledSamples, points: Floats) -> None:
    others, neighbours = _thinned(samples.others), _thinned(samples.neighbours, _MOST_DOTS // 6)
    faint = {"markersize": 2.8, "alpha": 0.7} if len(others) > 300 else {}
    for position, (row, rank) in enumerate(zip(samples.minima, ranks(samples), strict=True)):
        own = others[samples.basins[others] == position]
        for kind, joined in (("other sample", False), (_JOINED, True)):
            _dots(ax, points[own[samples.joined[own] == joined]], kind, colour(rank), **faint)
        own = neighbours[samples.owner[neighbours] == position]
        _dots(ax, points[own], "neighbour", colour(rank))
        _dots(ax, points[[row]], "minimum", colour(rank), clip_on=False)
        number(ax, points[row], rank)


def _contours(
    ax: Axes,
    fill: Callable[..., ContourSet],
    surface: tuple,
    f: Floats,
    label: str,
    least: float | None = None,
) -> None:
    """Fill contours in pale greys, with levels that crowd near the bottom where the basins are."""
    rise = np.quantile(f[f > f.min()], 0.98) - f.min()
    digits = 2 - int(np.floor(np.log10(rise)))
    levels = np.unique((f.min() + rise * np.linspace(0, 1, 15) ** 2).round(digits)) + 0.0
    if least is not None:
        levels = least * 10 ** np.arange(0, np.log10(f.max() / least) + 1, 0.5).round(1)
        levels = np.array([float(f"{level:.1g}") for level in levels])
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
    along = np.add.outer(np.arange(len(telling) - 1), [0.2, 0.8]).ravel()
    lines = np.array([np.interp(along, range(len(telling)), y) for y in share[samples.minima]])
    for position, (row, rank) in enumerate(zip(samples.minima, ranks(samples), strict=True)):
        own = neighbours[samples.owner[neighbours] == position]
        ax.plot(share[own].T, color=colour(rank), linewidth=0.5, alpha=0.25)
        ax.plot(share[row], color=colour(rank), linewidth=2, **_MARKS["minimum"])
        # Minima may share every corner of their lines, so each is numbered between two inputs.
        gaps = np.abs(np.delete(lines, position, axis=0) - lines[position])
        clearest = gaps.min(axis=0, initial=1).argmax()
        number(ax, (along[clearest], lines[position, clearest]), rank, (0, 0))
    ranges = [" to ".join(on_scale(end, np.ptp(x)) for end in (x.min(), x.max())) for x in X.T]
    ticks = [f"{labels[j]}\n{ranges[j]}" for j in telling]
    ticks = ticks if len(ticks) <= _MOST_RANGES else [labels[j] for j in telling]
    ax.set_xticks(range(len(telling)), ticks, rotation=40, ha="right")
    ax.set_yticks([0, 1], ["least", "greatest"])
    some = f" (the {len(telling)} that differ most)" * (len(telling) < len(shown))
    ax.set(xlabel="input" + some, ylabel="value", title="The minima and their neighbours")
