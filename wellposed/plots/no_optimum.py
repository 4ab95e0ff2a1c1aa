"""Why a model has no optimum: constraints that conflict, or a ray that never ends."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import KDTree

from wellposed._types import Floats
from wellposed.analysis.naming import row_labels
from wellposed.analysis.no_optimum import escape, gap
from wellposed.frontend.solution import Solution
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.modeling.examining import own_entries
from wellposed.nlp.point import Point
from wellposed.nlp.status import Status
from wellposed.plots import region
from wellposed.plots.plane import Grid, Limits, Plane, chosen
from wellposed.plots.style import COLORS, ink, plain
from wellposed.verify.conflict import Relaxation, relax


def _retitle(ax: Axes, plane: Plane, finding: str) -> None:
    ax.set_title(plain(f"{plane.title}\n{finding}"), fontsize=11)


def _conflict(solution: Solution) -> Relaxation | None:
    """The audit's search, without the rows and variables that stand in for kinks."""
    declared, finding = solution.examined()
    whole = solution.problem.discrete.any()  # The audit has fixed the integers: free them again.
    problem = declared.problem(finding.at.x, finding.at.problem.p) if whole else finding.at.problem
    at = Point(replace(problem, integer=None), finding.at.x)
    found = relax(at, list(declared.rows.slices.values()), solution.outcome.tolerance)
    n = solution.problem.n
    return found and replace(found, x=found.x[:n], side=found.side[own_entries(declared)])


def _gap_on_mesh(grid: Grid, at: Point, row: int, members: list[int]) -> Floats | None:
    """The nearest two mesh points of which one satisfies `row`, and one the other members."""
    holds = {r: (at.lower[r] <= grid.rows[r]) & (grid.rows[r] <= at.upper[r]) for r in members}
    own = holds.pop(row, None)
    if own is None or not holds or not own.any():
        return None
    points, others = np.stack(grid.mesh, axis=-1), np.all(list(holds.values()), axis=0)
    if not others.any() or (own & others).any():
        return None
    distances, nearest = KDTree(points[own]).query(points[others])
    return np.array([points[others][distances.argmin()], points[own][nearest[distances.argmin()]]])


def _draw_stall(
    solution: Solution, feasible: Floats, columns: list[int], limits: Limits | None, ax: Axes | None
) -> tuple[Axes, Plane]:
    plane = Plane(solution, columns, feasible, held="held at a feasible point")
    ax, grid = region.draw_objective(ax, plane, plane.window([plane.path(solution)], limits))
    region.draw_region(ax, plane, grid)
    marked = plane.heights(feasible[None, columns])[0]
    ax.plot(*marked, "P", ms=9, color=COLORS[2], label="a feasible point", zorder=7)
    _retitle(ax, plane, "the solver stalled, but the model is feasible")
    return ax, plane


@np.errstate(all="ignore")
def draw_conflict(
    solution: Solution, coordinates: Sequence[str] | None, limits: Limits | None, ax: Axes | None
) -> tuple[Axes, Plane] | None:
    """What each row of a conflict allows, and the gap that is left. None without a conflict."""
    declared, problem = solution.declaration, replace(solution.problem, integer=None)
    found = _conflict(solution)
    stalled = solution.status is Status.LOCALLY_INFEASIBLE and not solution.problem.discrete.any()
    if found is not None and found.feasible and stalled:
        return _draw_stall(solution, found.x, chosen(declared.columns, coordinates), limits, ax)
    if found is None or not found.side.any():
        return None
    at, members = Point(problem, found.x), np.flatnonzero(found.side)
    names = dict(zip(members.tolist(), row_labels(declared, at, members, found.side), strict=True))
    # The row that gives way is drawn against all the others, which can hold together.
    row = int(members[np.nan_to_num(at.violation[members], nan=np.inf).argmax()])
    slopes = np.nan_to_num(np.abs(at.normals[members].toarray()) * at.size) > 0
    own = slopes[members == row][0]
    columns = chosen(declared.columns, coordinates, own * len(members) + slopes.sum(axis=0))
    ends = gap(at, found.side, row, columns) if len(members) > 1 else None
    plane = Plane(solution, columns, found.x if ends is None else ends[0], held="held at the gap")
    shown = np.array([solution.problem.x0, *(ends or [found.x])])[:, columns]
    around = [] if ends is None else [shown[1] + np.outer([-1, 2], shown[2] - shown[1])]
    window = plane.window([shown[int(problem.n > len(columns)) :], *around], limits)
    ax, grid = region.draw_objective(ax, plane, window)

    bystanders = [edge for edge in region.edges(plane, grid) if edge[0] not in names]
    for other, limit in bystanders[: 10 * region.MAX_NAMED]:
        region.draw_edge(ax, grid, other, limit, "0.45", 0.9, "dashed")
    if bystanders:
        ax.plot([], [], "--", color="0.45", linewidth=0.9, label="no part of the conflict")
    visible = sorted((r for r in names if r in grid.rows), key=lambda r: r != row)
    for k, member in enumerate(visible[: region.MAX_NAMED]):
        colour, values = COLORS[(1, 0, 2, 4, 3, 5)[k % 6]], grid.rows[member]
        limit, label = at.target(found.side)[member], plain(f"{names[member]} holds")
        region.draw_edge(ax, grid, member, limit, colour, 2.2, "solid")
        room = np.nan_to_num(
            np.minimum(values - at.lower[member], at.upper[member] - values), nan=-1
        )
        if (room > 0).any():
            region.shade(ax, grid, room, colour, 0.22, label)
        else:
            crosses = (values < limit).any() and (values > limit).any()
            ax.plot([], [], color=colour, lw=2.2, label=label + " nowhere in sight" * (not crosses))
    # On a kink the solve for the gap fails, and the mesh still shows it.
    pair = shown[1:] if ends is not None else _gap_on_mesh(grid, at, row, visible)
    if pair is not None:
        near, far = plane.heights(pair)
        if len(columns) == 1:
            near[1] = far[1] = np.mean(ax.get_ylim())
        width = np.linalg.norm(pair[1] - pair[0])
        label = f"the gap: {width:.3g}" if ends is not None else f"the gap: about {width:.1g}"
        region.draw_arrow(ax, near, far, ink(), label, "<|-|>")
    where = " near here" * bool(curved_rows(problem)[members].any())
    finding = (
        f"{len(members):,} constraints cannot all hold"
        if len(members) > 1
        else f"{names[row]} cannot hold"
    )
    unseen = len(members) - min(len(visible), region.MAX_NAMED)
    _retitle(ax, plane, f"infeasible: {finding}{where}" + f" ({unseen:,} not shown)" * bool(unseen))
    return ax, plane


def _exit(start: Floats, direction: Floats, window: Floats) -> Floats:
    """A point on a ray, just before it leaves the window."""
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = (np.where(direction > 0, window[:, 1], window[:, 0]) - start) / direction
    return np.asarray(start + 0.97 * max(reach[direction != 0].min(), 0) * direction)


def draw_ray(
    solution: Solution, coordinates: Sequence[str] | None, limits: Limits | None, ax: Axes | None
) -> tuple[Axes, Plane]:
    """The feasible region, and a ray in it along which the objective improves for ever."""
    declared, problem = solution.declaration, replace(solution.problem, integer=None)
    found = escape(problem, solution.outcome.x)
    size = Point(problem, found.base).size
    way = solution.outcome.x - found.base if found.ray is None else found.ray
    columns = chosen(declared.columns, coordinates, np.nan_to_num(np.abs(way / size)))
    held = "held at a feasible point" if found.ray is None else "that follow the ray"
    plane = Plane(solution, columns, found.base, found.ray, held)
    base, heading = found.base[columns], np.nan_to_num(way[columns])
    # The picture reaches past every corner that the linear rows can make near the base.
    at = Point(problem, found.base)
    corners = np.abs(at.room()[1])[plane.varying] * size[columns].max()
    length = 3 * max(size[columns].max(), np.median(corners[np.isfinite(corners)].tolist() or 0))
    ahead = base + length * heading / (np.abs(heading).max() or 1)
    window = plane.window([np.array([solution.problem.x0[columns], base, ahead])], limits)
    ax, grid = region.draw_objective(ax, plane, window)
    region.draw_region(ax, plane, grid)
    verb = "falls" if declared.sign > 0 else "rises"
    if found.ray is None or not heading.any():
        how = "on the solver's path" if found.ray is None else "in other variables than these"
        _retitle(ax, plane, f"unbounded: the objective {verb} without limit, {how}")
        return ax, plane
    start, tip = plane.heights(np.array([base, _exit(base, heading, window)]))
    if len(columns) == 1:
        start[1] = tip[1] = np.interp(0.06, [0, 1], ax.get_ylim())
    direction = ", ".join(
        f"{value + 0.0:.3g}" for value in np.round(heading / np.abs(heading).max(), 9)
    )
    region.draw_arrow(
        ax, start, tip, ink(), "a feasible ray" + f", along ({direction})" * (len(columns) == 2)
    )
    ax.plot(*start, "o", color=ink(), zorder=6)
    _retitle(ax, plane, f"unbounded: the objective {verb} without limit along the ray")
    return ax, plane
