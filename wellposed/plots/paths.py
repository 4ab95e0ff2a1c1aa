"""How an optimum moves: with the barrier parameter, and with a parameter of the model."""

from collections.abc import Sequence
from typing import Any

import casadi as ca
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from wellposed._types import Floats
from wellposed.analysis.sweep import sweep
from wellposed.expressions.differentiate import jtimes
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.status import Status
from wellposed.plots import region
from wellposed.plots.geometry import label_along
from wellposed.plots.plane import Limits, Plane, chosen
from wellposed.plots.style import COLORS, axes, ink, paper, plain
from wellposed.plots.what_if import mark_failures


def solved(subject: Model | Solution, solver: str | None = None) -> Solution:
    """A solution that has converged."""
    if not isinstance(subject, Model | Solution):
        raise TypeError(f"Give a Model or a Solution, not a {type(subject).__name__}.")
    solution = subject.solve(solver) if isinstance(subject, Model) else subject
    if solution.status is not Status.CONVERGED:
        raise ValueError(f"There is no optimum to draw: {solution.status}. {solution.message}")
    return solution


def distinct(values: ArrayLike) -> Floats:
    """The values along an axis, in order."""
    grid = np.unique(np.asarray(values, dtype=float))
    if len(grid) < 2 or not np.isfinite(grid).all():
        raise ValueError("values must hold at least two different finite numbers.")
    return grid


def _barrier_optima(optimum: Solution, barriers: Sequence[float]) -> dict[float, Solution]:
    """Ipopt stopped at each barrier parameter, followed outwards from the optimum."""
    found, previous = {}, optimum
    far = 1e6 * max(1, np.abs(optimum.outcome.x).max())
    for mu in sorted(barriers):
        # Without scaling and damping, Ipopt's barrier problem is the textbook's.
        options = {"mu_init": mu, "mu_target": mu, "nlp_scaling_method": "none", "kappa_d": 0.0}
        solution = optimum.model.solve(
            start=previous, parameters=optimum.parameters, options=options, max_iter=300
        )
        # Its own status would be FAILED: these points are not meant to be complementary.
        if solution.message.startswith("Solve") and np.abs(solution.outcome.x).max() < far:
            found[mu] = previous = solution
    return found


def central_path(
    subject: Model | Solution,
    *,
    barriers: Sequence[float] | None = None,
    coordinates: Sequence[str] | None = None,
    limits: Limits | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the optima of Ipopt's barrier problem as its parameter μ falls to zero.

    `barriers` lists values of μ; by default they span five decades that suit the objective's
    scale. Those at which the barrier problem has no optimum are left out. `subject`, `ax`,
    `coordinates` and `limits` are as in `contours`.
    """
    optimum = solved(subject, "ipopt")
    plane = Plane(optimum, chosen(optimum.declaration.columns, coordinates))
    lower, upper = plane.problem.all_bounds()
    if not ((lower < upper) & (np.isfinite(lower) | np.isfinite(upper))).any():
        raise ValueError("A model with no inequality and no bound has no central path.")
    if barriers is None:
        scale = float(np.abs(plane.problem.gradient(plane.point)) @ np.fmax(1, np.abs(plane.point)))
        scale = scale if scale > 1e-4 else 1.0
        barriers = list(10 ** (np.round(np.log10(scale)) + np.linspace(-4, 1, 21)))
    if not len(barriers) or not all(0 < mu < np.inf for mu in barriers):
        raise ValueError(f"barriers must be positive numbers, not {barriers!r}.")
    found = _barrier_optima(optimum, [float(mu) for mu in barriers])
    if not found:
        raise ValueError("Ipopt found no optimum of the barrier problem at any of these μ.")
    path = np.array([s.outcome.x[plane.columns] for s in (optimum, *found.values())])
    window = plane.window([path], limits)
    ax, grid = region.draw_objective(ax, plane, window)
    region.draw_region(ax, plane, grid)
    path = plane.heights(path)
    ax.plot(*path.T, color=COLORS[0], marker="o", ms=3.5, label="central path", zorder=4)
    ax.plot(*path[0], "*", ms=14, color=ink(), mfc=paper(), label="optimum, μ → 0", zorder=7)
    points = sorted(zip(found, path[1:], strict=True), key=lambda p: (not _is_decade(p[0]), p[0]))
    label_along(ax, [(point, f"μ = {float(f'{mu:.2g}'):g}") for mu, point in points], path[0])
    region.legend_beside(ax)
    return ax


def _is_decade(mu: float) -> bool:
    return bool(np.isclose(np.log10(mu), np.round(np.log10(mu))))


def _slope(solution: Solution, position: int) -> tuple[float, str]:
    """The optimum's slope in one parameter, which is the Lagrangian's, and what to call it."""
    declared, outcome = solution.declaration, solution.outcome
    bodies = [ca.vec(constraint.body) for constraint in declared.constraints.values()]
    stacked = ca.vertcat(sum(declared.terms.values(), ca.MX(0)), *bodies)
    direction = ca.DM(np.eye(1, declared.inputs.size, position).T)
    change = jtimes(stacked, declared.p, direction)
    (values,) = declared.evaluate([change], outcome.x, solution.problem.p)
    direct, rows = values[0, 0], values[1:, 0]
    slope = float(direct + declared.sign * outcome.y @ rows)
    if direct == 0 and len(moved := np.flatnonzero(rows)) == 1 and abs(rows[moved[0]]) == 1:
        name = declared.rows.owner(moved[0])
        dual = np.ravel(solution.dual(name), order="F")[moved[0] - declared.rows.slices[name].start]
        sign = "−" * bool(slope * dual < 0)
        return slope, f"slope {slope:.4g} = {sign}dual of {declared.rows.label(moved[0])}"
    return slope, f"slope {slope:.4g}, from the duals"


def optimum_against(
    subject: Model | Solution,
    parameter: str,
    values: Sequence[float] | None = None,
    *,
    solver: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw the optimal objective against a scalar `parameter`, with the dual as its tangent.

    The tangent touches at the parameter's present value, and `values` default to half of that on
    either side. Each solve starts from its neighbour's optimum. Those that fail are marked.
    `subject` is a Model or a Solution, `solver` does the solves, and `ax` is where to draw.
    """
    optimum = solved(subject, solver)
    declared = optimum.declaration
    position = declared.inputs.position(str(parameter), "parameter")
    present = optimum.problem.p[position]
    if values is None:
        values = present + np.linspace(-0.5, 0.5, 41) * (abs(present) or 2)
    grid = distinct(values)
    best = np.full(len(grid), np.nan)
    settings: dict[str, Any] = {
        "solver": solver,
        "start": optimum,
        "parameters": optimum.parameters,
    }
    for side in (np.flatnonzero(grid >= present), np.flatnonzero(grid < present)[::-1]):
        if len(side):
            found = sweep(optimum.model, {declared.inputs.label(position): grid[side]}, **settings)
            best[side] = found.table["objective"]
    slope, label = _slope(optimum, position)
    ax = axes(ax)
    ax.plot(grid, best, color=COLORS[0], label="optimum, solved at each value")
    reach = present + np.ptp(grid) * np.array([-0.3, 0.3])
    tangent = optimum.objective + slope * (reach - present)
    ax.plot(reach, tangent, "--", color=COLORS[1], label=plain(f"tangent: {label}"))
    ax.plot(present, optimum.objective, "o", color=COLORS[1])
    mark_failures(ax, grid[np.isnan(best)])
    ax.set(xlabel=plain(parameter), ylabel="optimal objective", title=plain(declared.name))
    ax.legend(frameon=False)
    return ax
