"""The backdrop of the blackboard pictures: the objective, the feasible region and its edges."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

from wellposed._types import Floats
from wellposed.modeling.examining import own_entries
from wellposed.nlp.status import Status
from wellposed.plots.plane import Grid, Plane
from wellposed.plots.style import COLORS, ink, panels, paper, plain
from wellposed.verify.constraint_qualification import activity

MAX_NAMED = 8
CONTOUR = "#74849b"
LEVEL = "level"  # marks the label of a contour
_MAX_EDGES = 100


def _round_levels(values: Floats) -> Floats:
    """Evenly spaced if that fills the picture, and else spread by quantiles over a steep one."""
    spread = np.unique(np.quantile(values, np.linspace(0.06, 0.99, 14) ** 1.5))
    gaps = np.gradient(spread) if len(spread) > 1 else np.array([np.ptp(values)])
    if gaps.max() <= 5 * gaps.min():
        return np.asarray(MaxNLocator(14, steps=[1, 2, 5]).tick_values(values.min(), values.max()))
    decade = 10 ** np.floor(np.log10(gaps))
    step = decade * np.where(gaps >= 5 * decade, 5, 1)
    return np.unique([float(f"{level:.15g}") for level in np.round(spread / step) * step])


def draw_levels(ax: Axes, mesh: list[Floats], values: Floats, label: str) -> None:
    """Labelled contours."""
    finite = values[np.isfinite(values)]
    if len(finite) and np.ptp(finite) > 0:
        levels = _round_levels(finite)
        style: dict[str, Any] = {"colors": CONTOUR, "linewidths": 0.6, "linestyles": "solid"}
        lines = ax.contour(*mesh, np.ma.masked_invalid(values), levels + 0.0, **style)
        low, span = np.min(mesh, axis=(1, 2)), np.ptp(mesh, axis=(1, 2))
        look: dict[str, Any] = {"ha": "center", "va": "center", "size": 8, "color": CONTOUR}
        look |= {"bbox": {"fc": paper(), "ec": "none", "pad": 0.5, "alpha": 0.7}, "gid": LEVEL}
        taken = [np.full(2, np.inf)]
        for level, path in list(zip(lines.levels, lines.get_paths(), strict=True))[::2]:
            # Labels keep near the frame, and leave the middle to the paths and the arrows.
            places = (np.asarray(path.vertices) - low) / span
            out = np.abs(places - 0.5).max(axis=1)
            free = np.abs(places[:, None] - taken).max(axis=2).min(axis=1) > 0.07
            if (free := free & (out < 0.46)).any():
                taken.append(places[np.where(free, out, -1).argmax()])
                x, y = low + span * taken[-1]
                ax.text(x, y, f"{level:.10g}", **look)
        ax.plot([], [], color=CONTOUR, linewidth=0.6, label=label)


def _draw_graph(ax: Axes, grid: Grid, marked: Floats) -> None:
    """The objective of one variable. A pole or a steep end must not flatten the rest."""
    values = np.where(np.isfinite(grid.objective), grid.objective, np.nan)
    ax.plot(grid.mesh[0], values, color=ink(0.85), linewidth=1.6, label="objective")
    if np.isfinite(values).any():
        low, high = np.nanquantile(values, [0.15, 0.85])
        usual = values[np.abs(values - (low + high) / 2) <= 1.5 * (high - low)]
        shown = np.concatenate([usual, marked[np.isfinite(marked)]])
        if (height := np.ptp(shown)) > 0:
            ax.set_ylim(shown.min() - 0.15 * height, shown.max() + 0.1 * height)


def shade(ax: Axes, grid: Grid, field: Floats, colour: str, alpha: float, label: str) -> None:
    """Tint the part of the picture where a field is positive."""
    if not (field > 0).any():
        return
    if len(grid.mesh) == 2:
        ax.contourf(*grid.mesh, field.clip(-1e99, 1e99), [0, 1e100], colors=colour, alpha=alpha)
    else:
        style: dict[str, Any] = {"color": colour, "alpha": alpha, "linewidth": 0}
        ax.fill_between(grid.mesh[0], 0, 1, field > 0, transform=ax.get_xaxis_transform(), **style)
    ax.fill([], [], color=colour, alpha=alpha, label=label)


def crossings(x: Floats, excess: Floats) -> Floats:
    """Where a function of one variable passes through zero, but not through a pole."""
    k = np.flatnonzero(((excess[:-1] < 0) != (excess[1:] < 0)) & np.isfinite(np.diff(excess)))
    before, after = excess[np.maximum(k - 1, 0)], excess[np.minimum(k + 2, len(x) - 1)]
    k = k[np.abs(excess[k]) + np.abs(excess[k + 1]) <= np.abs(before) + np.abs(after)]
    return np.asarray(x[k] + (x[k + 1] - x[k]) * excess[k] / (excess[k] - excess[k + 1]))


def draw_edge(
    ax: Axes, grid: Grid, row: int, limit: float, colour: str, width: float, dashes: str
) -> None:
    """Where a row equals a limit."""
    field = grid.rows[row]
    if not ((field < limit).any() and (field > limit).any()):
        return
    if len(grid.mesh) == 2:
        style: dict[str, Any] = {"colors": colour, "linewidths": width, "linestyles": dashes}
        ax.contour(*grid.mesh, np.ma.masked_invalid(field), [limit], **style)
    else:
        for x in crossings(grid.mesh[0], field - limit)[:_MAX_EDGES]:
            ax.axvline(x, color=colour, linewidth=width, linestyle=dashes)


def edges(plane: Plane, grid: Grid) -> list[tuple[int, float]]:
    """Each row and limit whose edge crosses the picture."""
    lower, upper = plane.problem.all_bounds()
    return [
        (row, limit)
        for row, values in grid.rows.items()
        for limit in sorted({lower[row], upper[row]})
        if (values < limit).any() and (values > limit).any()
    ]


def _active(plane: Plane) -> Floats | None:
    """The limit at which the audit finds each row active, or NaN; None if there is no optimum."""
    solution = plane.solution
    if solution.status is not Status.CONVERGED or plane.problem.discrete.any():
        return None
    with np.errstate(all="ignore"):
        declared, found = solution.examined()
        at, active, _ = activity(found, solution.outcome.tolerance)
        return np.asarray(np.where(active, at.target(at.room()[0]), np.nan)[own_entries(declared)])


def draw_region(ax: Axes, plane: Plane, grid: Grid) -> dict[int, str]:
    """Shade what is infeasible and draw each edge. Returns each drawn row's colour."""
    problem, declared, active = plane.problem, plane.declared, _active(plane)
    m, (lower, upper) = problem.m, problem.all_bounds()
    outside = np.full(grid.objective.shape, -np.inf)
    for row, values in grid.rows.items():
        if lower[row] < upper[row]:
            excess = np.fmax(lower[row] - values, values - upper[row])
            outside = np.maximum(outside, np.nan_to_num(excess, nan=1.0))
    whole = problem.discrete.any()
    shade(ax, grid, outside, "0.5", 0.3, "outside the relaxation" if whole else "infeasible")
    colours: dict[int, str] = {}
    named: dict[str, str] = {}
    # A constraint keeps its colour when it becomes active, as long as there are colours enough.
    own = list(declared.constraints) if m == len(declared.constraints) <= 5 else []
    drawn = [
        (active is not None and active[r] != limit, r, limit) for r, limit in edges(plane, grid)
    ]
    for inactive, row, limit in sorted(drawn)[:_MAX_EDGES]:
        name = declared.rows.owner(row) if row < m else "bounds"
        if row < m and not own and declared.rows.axes[name] and m <= MAX_NAMED:
            name = declared.rows.label(row)
        if name not in named:
            number = own.index(name) if name in own else len(named)
            named[name] = COLORS[1:6][number % 5] if row < m else ink(0.75)
        colour = colours[row] = named[name]
        width, dashes = (1.1, "dashed") if inactive else (1.6 if active is None else 2.4, "solid")
        draw_edge(ax, grid, row, limit, colour, width, dashes)
        state = "" if active is None else " (inactive)" if inactive else " (active)"
        label = plain(name + state)
        if len(named) <= MAX_NAMED and label not in ax.get_legend_handles_labels()[1]:
            ax.plot([], [], color=colour, linewidth=width, linestyle=dashes, label=label)
    return colours


def draw_objective(ax: Axes | None, plane: Plane, window: Floats) -> tuple[Axes, Grid]:
    """Labelled axes with the objective's graph, or its contours in a square."""
    if ax is None:
        ax = panels(1, 1, figsize=(8.2, 5.2 if len(window) == 2 else 4.2), layout="compressed")[1]
    grid = plane.grid(window)
    ax.set_xlim(*window[0])
    ax.set_xlabel(plain(plane.labels[0]))
    ax.set_title(plain(plane.title), fontsize=11)
    if len(window) == 2:
        ax.set(ylim=window[1], ylabel=plain(plane.labels[1]), box_aspect=1)
        draw_levels(ax, grid.mesh, grid.objective, "objective")
    else:
        ax.set_ylabel("objective")
        ends = np.array([plane.point, plane.solution.problem.x0])[:, plane.columns]
        _draw_graph(ax, grid, plane.heights(ends.clip(*window[0]))[:, 1])
    return ax, grid


def legend_beside(ax: Axes) -> Legend:
    return ax.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=9)


def draw_arrow(
    ax: Axes, start: Floats, tip: Floats, colour: str, label: str, style: str = "-|>"
) -> None:
    """An arrow with an entry in the legend."""
    look = {"arrowstyle": style, "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", (*tip,), (*start,), arrowprops=look, zorder=6, annotation_clip=False)
    marker = r"$\leftrightarrow$" if style.startswith("<") else r"$\rightarrow$"
    ax.plot([], [], color=colour, marker=marker, ms=14, ls="", label=plain(label))
