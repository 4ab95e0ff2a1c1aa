"""The whole-numbered points of an integer model, beside the optimum of its relaxation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wellposed._types import Floats
from wellposed.nlp.point import Point
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.tolerances import TOLERANCE
from wellposed.plots.plane import Plane
from wellposed.plots.style import COLORS

_MOST = 60  # whole numbers along an axis that can still be told apart
_SAMPLES = 200  # along an axis that is continuous


@np.errstate(all="ignore")
def draw_lattice(ax: Axes, plane: Plane, window: Floats) -> None:
    """Dots where both coordinates are whole numbers, and stretches of line where only one is."""
    whole, problem = plane.problem.discrete[plane.columns], plane.problem
    counts = np.floor(window[:, 1]) - np.ceil(window[:, 0]) + 1
    if not whole.any() or (counts[whole] < 1).any():
        return
    if (counts[whole] > _MOST).any():
        ax.plot([], [], " ", label="the lattice is too fine to draw:\nnarrow the limits")
        return
    # A bound is always sampled, since it may be the only feasible value.
    ticks = [
        np.arange(np.ceil(low), np.floor(high) + 1)
        if is_whole
        else np.union1d(np.linspace(low, high, _SAMPLES), np.clip(bounds, low, high))
        for (low, high), is_whole, *bounds in zip(
            window, whole, plane.lower, plane.upper, strict=True
        )
    ]
    for axis in np.array([ax.xaxis, ax.yaxis])[np.flatnonzero(whole)]:
        axis.set_major_locator(MaxNLocator(integer=True))
    grid, (lower, upper) = plane.on(list(np.meshgrid(*ticks))), problem.all_bounds()
    points = np.column_stack([axis.ravel() for axis in grid.mesh])
    excess = np.max(
        [np.fmax(lower[r] - v, v - upper[r]) for r, v in grid.rows.items()], axis=0
    ).ravel()
    feasible = excess <= 0
    # A point on an edge may miss it by rounding, and is judged as the audit would.
    steepest = Point(problem, plane.point).steepness.max()
    for k in np.flatnonzero((excess > 0) & (excess <= TOLERANCE * steepest)):
        there = Point(problem, plane.embedded(points[k]))
        feasible[k] = infeasibility(there, TOLERANCE).max() <= TOLERANCE
    if whole.all():
        drawn, size = plane.heights(points), float(np.clip(90 / counts.max(), 2, 6))
        ax.plot(*drawn[feasible].T, "o", ms=size, color=COLORS[0], label="feasible whole numbers")
        ax.plot(*drawn[~feasible].T, "o", ms=size / 2, color="0.45", label="other whole numbers")
    else:
        lines = np.where(feasible[:, None], points, np.nan).reshape(*grid.objective.shape, 2)
        lines = lines.swapaxes(0, 1) if whole[0] else lines
        joined = np.pad(lines, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan).reshape(-1, 2)
        inside = np.pad(np.isfinite(joined[:, 0]), 1)
        ends = inside[1:-1] & ~(inside[:-2] & inside[2:])
        ax.plot(*joined.T, "o-", markevery=ends, lw=3, color=COLORS[0], label="feasible", zorder=3)
