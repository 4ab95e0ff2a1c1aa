"""The blackboard picture of a constrained problem."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wellposed.expressions.bridge import Array
from wellposed.modeling.kinks.smooth import Rewritten
from wellposed.modeling.model import Model
from wellposed.modeling.solution import Solution
from wellposed.plots.plane import Grid, Limits, Plane
from wellposed.plots.style import COLORS, panels, plain
from wellposed.solvers.sizes import size_at
from wellposed.solvers.status import Status
from wellposed.solvers.tolerances import reach

_MAX_NAMED = 8
_CONTOUR = "#64748b"
_MARKERS = "os^Dv<>P"


def _draw_objective(ax: Axes, grid: Grid) -> None:
    finite = grid.objective[np.isfinite(grid.objective)]
    if len(finite) and np.ptp(finite) > 0:
        # Quantiles spread the contours evenly over the picture, however steep its corners are.
        levels = np.unique(np.quantile(finite, np.linspace(0.06, 0.99, 14) ** 1.5))
        digits = 1 - np.floor(np.log10(np.gradient(levels))) if len(levels) > 1 else [9]
        levels = np.unique([round(v, int(k)) for v, k in zip(levels, digits, strict=True)])
        style: dict[str, Any] = {"colors": _CONTOUR, "linewidths": 0.6, "linestyles": "solid"}
        lines = ax.contour(grid.x, grid.y, np.ma.masked_invalid(grid.objective), levels, **style)
        ax.clabel(lines, levels[::2], fmt="%g", fontsize=8)
        ax.plot([], [], color=_CONTOUR, linewidth=0.6, label="objective")


def _draw_region(ax: Axes, plane: Plane, grid: Grid) -> dict[int, str]:
    """Shade what is infeasible and draw each boundary. Returns each drawn row's colour."""
    problem, declared = plane.problem, plane.declared
    m, (lower, upper) = problem.m, problem.all_bounds()
    here = np.concatenate([problem.constraints(plane.point), plane.point])
    fields = grid.rows | {m + plane.columns[0]: grid.x, m + plane.columns[1]: grid.y}
    outside, boundaries = np.full(grid.x.shape, -np.inf), []
    for row, values in fields.items():
        if lower[row] < upper[row]:
            excess = np.maximum(lower[row] - values, values - upper[row])
            outside = np.maximum(outside, np.nan_to_num(excess, nan=1.0))
        for limit in {lower[row], upper[row]}:
            if (values < limit).any() and (values > limit).any():
                near = plane.solution._outcome.tolerance**0.8 * max(1, abs(limit))
                boundaries.append((not abs(here[row] - limit) <= near, row, limit))
    if (outside > 0).any():
        ax.contourf(grid.x, grid.y, outside.clip(-1e99, 1e99), [0, 1e100], colors="0.5", alpha=0.3)
        ax.fill([], [], color="0.5", alpha=0.3, label="infeasible")
    colours: dict[int, str] = {}
    named: dict[str, str] = {}
    for inactive, row, limit in sorted(boundaries)[:100]:
        name = declared.rows.owner(row) if row < m else "bounds"
        if name not in named:
            named[name] = COLORS[1:6][len(named) % 5] if row < m else "0.25"
        colour = colours[row] = named[name]
        width, dashes = (1.1, "dashed") if inactive else (2.4, "solid")
        field = np.ma.masked_invalid(fields[row])
        ax.contour(
            grid.x, grid.y, field, [limit], colors=colour, linewidths=width, linestyles=dashes
        )
        label = plain(f"{name} ({'inactive' if inactive else 'active'})")
        if len(named) <= _MAX_NAMED and label not in ax.get_legend_handles_labels()[1]:
            ax.plot([], [], color=colour, linewidth=width, linestyle=dashes, label=label)
    return colours


def _mark_integers(ax: Axes, plane: Plane) -> None:
    """The white region is the relaxation's. Only its whole numbers, on the grid, are feasible."""
    for axis, whole in zip(
        (ax.xaxis, ax.yaxis), plane.problem.discrete[plane.columns], strict=True
    ):
        if whole:
            axis.set_label_text(f"{axis.get_label_text()} (whole numbers only)")
            axis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
            axis.grid(True, color="0.5", linestyle=":")


def draw_model(ax: Axes | None, plane: Plane, window: Array) -> tuple[Axes, dict[int, str]]:
    """Contours, the feasible region and the constraints, in a square with labelled axes."""
    if ax is None:
        ax = panels(1, 1, figsize=(8.2, 5.2))[1]
    ax.set(xlim=window[0], ylim=window[1], box_aspect=1)
    ax.set(xlabel=plain(plane.labels[0]), ylabel=plain(plane.labels[1]))
    _mark_integers(ax, plane)
    title = plane.declared.name
    if plane.problem.n > 2:
        title += f": a slice, with {plane.problem.n - 2:,} more held at the solution"
    ax.set_title(plain(title), fontsize=11)
    grid = plane.grid(window)
    _draw_objective(ax, grid)
    return ax, _draw_region(ax, plane, grid)


def legend_beside(ax: Axes) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=9)


def _draw_balance(ax: Axes, plane: Plane, window: Array, colours: dict[int, str]) -> None:
    """The objective's pull and each active row's push, which add up to zero."""
    problem, outcome, declared = plane.problem, plane.solution._outcome, plane.declared
    normals = np.vstack([problem.jacobian(plane.point)[:, plane.columns].toarray(), np.eye(2)])
    rows = np.concatenate([np.arange(problem.m), problem.m + np.array(plane.columns)])
    pushes = -np.concatenate([outcome.y, outcome.z[plane.columns]])[:, None] * normals
    pull = -problem.gradient(plane.point)[plane.columns]
    if isinstance(outcome, Rewritten):
        # At a kink, the gradient that balances the others lies between those of the two sides.
        margin = reach(outcome.tolerance) * size_at(problem, plane.point)
        bent, kinked = problem.functions.kinked(
            problem.p, plane.point - margin, plane.point + margin
        )
        sizes = np.abs(outcome.y)
        kinked, rest = (
            kinked & (sizes > outcome.tolerance * sizes.max(initial=1)),
            pull + pushes.sum(0),
        )
        if bent + kinked.sum() > 1:
            return
        pull -= bent * rest
        pushes[np.flatnonzero(kinked)] -= rest
    # Gradients scale with the axes' lengths, so that they look normal to the contours.
    span = np.diff(window).ravel()
    pull, pushes = pull * span, pushes * span
    lengths = np.linalg.norm(pushes, axis=1)
    longest = max(np.linalg.norm(pull), lengths.max())
    if longest <= 100 * outcome.tolerance * span.max():
        return  # Nothing is active, and the gradient is zero.
    arrows = [(pull, "black", "−∇f" if declared.sign > 0 else "∇f")]
    for k in np.argsort(-lengths)[:_MAX_NAMED]:
        if lengths[k] > 1e-3 * longest:
            bound = k >= problem.m
            held = bound and problem.discrete[plane.columns[k - problem.m]]
            name = (
                f"{'whole number' if held else 'bound on'} {plane.labels[k - problem.m]}"
                if bound
                else declared.rows.label(k)
            )
            arrows.append((pushes[k], colours.get(rows[k], "0.25"), f"dual × ∇ {name}"))
    origin = plane.point[plane.columns]
    for vector, colour, label in arrows:
        tip = origin + 0.2 * span * vector / longest
        style = {"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (*tip,), (*origin,), arrowprops=style, zorder=6, annotation_clip=False)
        ax.plot([], [], color=colour, marker=r"$\rightarrow$", ms=14, ls="", label=plain(label))


def _solutions(subject: Any, solvers: str | Sequence[str] | None) -> list[Solution]:
    if isinstance(subject, Model):
        names: Sequence[str | None] = [solvers] if isinstance(solvers, str) else solvers or [None]
        return [subject.solve(name) for name in names]
    if solvers is not None:
        raise ValueError("solvers= goes with a Model. Solutions bring their own paths.")
    solutions = list(subject) if isinstance(subject, Sequence) else [subject]
    if not solutions or not all(isinstance(solution, Solution) for solution in solutions):
        raise TypeError("Give a Model, a Solution, or a list of Solutions of one model.")
    if any(s._declared.columns.shapes != solutions[0]._declared.columns.shapes for s in solutions):
        raise ValueError("The solutions belong to models with different variables.")
    return solutions


def contours(
    subject: Model | Solution | Sequence[Solution],
    *,
    solvers: str | Sequence[str] | None = None,
    coordinates: Sequence[str] | None = None,
    limits: Limits | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw contours, the feasible region, solvers' paths and the gradients that balance at the end.

    A Model is first solved with each of `solvers`. `coordinates` names two scalars, such as
    ("x[0]", "x[2]"); the default is the first two. A larger model is sliced through the first
    solution that converged, and paths are projected. `limits` is ((left, right), (bottom, top)).
    """
    solutions = _solutions(subject, solvers)
    main = next((s for s in solutions if s.status is Status.CONVERGED), solutions[0])
    plane = Plane(main, coordinates)
    paths = [plane.path(solution) for solution in solutions]
    window = plane.window(paths, limits)
    ax, colours = draw_model(ax, plane, window)
    styles = zip(cycle([COLORS[k] for k in (0, 6, 4, 5, 3)]), cycle(_MARKERS), strict=False)
    for solution, path, (colour, marker) in zip(solutions, paths, styles, strict=False):
        label = f"{solution.solver}: {solution.iterations} iterations"
        if solution.status is not Status.CONVERGED:
            label += f", {solution.status}"
        ax.plot(*path.T, color=colour, marker=marker, ms=3.5, lw=1, label=plain(label), zorder=4)
    for end, marker, size, label in [(0, "o", 8, "start"), (-1, "*", 14, "end")]:
        points = np.array([path[end] for path in paths])
        ax.plot(*points.T, marker, ms=size, color="black", mfc="white", label=label, zorder=7)
    if main.status is Status.CONVERGED:
        _draw_balance(ax, plane, window, colours)
    legend_beside(ax)
    return ax
