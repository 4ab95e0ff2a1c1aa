"""Why the plain penalty becomes ill-conditioned, and the augmented Lagrangian does not."""

from collections.abc import Sequence
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wellposed._types import Floats
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.point import Point
from wellposed.nlp.tolerances import CLEAR, ROUNDING, TOLERANCE
from wellposed.plots import region
from wellposed.plots.paths import solved
from wellposed.plots.plane import Limits, Plane, chosen
from wellposed.plots.style import COLORS, ink, panels, paper, plain
from wellposed.solvers.outer_step import OuterStep

_SHOWN_AT = 1e-2  # The subproblems are drawn once this share of the first violation is left.
_ALIKE = 4.0  # Violations within this factor are about the same. The penalty's fall by tens.
_LEVELS = 4.0 ** np.arange(-2, 5)  # above the minimum, in units of the objective's own change


class _Subproblem(NamedTuple):
    at: Point
    stage: OuterStep
    shift: Floats  # the multiplier estimates that the step began with
    violation: float
    condition: float


def _condition(at: Point, stage: OuterStep) -> float:
    """Of the subproblem's Hessian, in the variables that no bound holds. Infinite if singular."""
    problem, normals = at.problem, at.normals.toarray()
    hessian = problem.hessian(at.x, stage.multipliers[: problem.m]).toarray()
    hessian += normals.T @ (stage.stiffness[:, None] * normals)
    free = at.room()[1][problem.m :] > TOLERANCE
    number = float(np.linalg.cond(hessian[free][:, free])) if free.any() else np.nan
    return np.inf if number * CLEAR * ROUNDING > 1 else number


def _steps(solution: Solution, shifted: bool) -> list[_Subproblem]:
    problem, steps = solution.problem, list[_Subproblem]()
    for step in takewhile(lambda s: s.outer, solution.outcome.steps[1:]):
        assert step.outer is not None
        at, stage = Point(problem, np.asarray(step.x)), step.outer
        shift = steps[-1].stage.multipliers if steps and shifted else 0 * stage.multipliers
        steps.append(_Subproblem(at, stage, shift, at.violation.max(), _condition(at, stage)))
    return [step for step in steps if step.violation > 0]


def _pair(runs: list[list[_Subproblem]]) -> tuple[_Subproblem, ...]:
    """A step of each method, at about the same violation, and as near to `_SHOWN_AT` as may be."""

    def misfit(pair: tuple[_Subproblem, ...]) -> tuple[float, float]:
        logs = np.log([step.violation / (_SHOWN_AT * runs[0][0].violation) for step in pair])
        return max(np.ptp(logs), np.log(_ALIKE)), np.abs(logs).sum()

    return min(product(*runs), key=misfit)


def _draw_subproblem(
    ax: Axes, plane: Plane, window: Floats, step: _Subproblem, colour: str
) -> None:
    problem, rho, grid = plane.problem, step.stage.parameter, plane.grid(window)
    here = plane.on([np.array([value]) for value in plane.point[plane.columns]])
    heights = []
    for place in (grid, here):
        heights.append(plane.declared.sign * place.objective)
        for row in (row for row in place.rows if row < problem.m):
            moved = place.rows[row] + step.shift[row] / rho
            excess = moved - moved.clip(problem.row_lower[row], problem.row_upper[row])
            heights[-1] += rho / 2 * excess**2
    above = np.ma.masked_invalid(heights[0] - heights[1])
    unit = np.nanstd(grid.objective) / 2 or 1.0
    ax.contourf(
        *grid.mesh,
        above,
        [-np.inf, *(unit * _LEVELS)],
        colors=colour,
        alpha=np.linspace(0.9, 0.03, len(_LEVELS)),
    )
    ax.contour(*grid.mesh, above, unit * _LEVELS, colors=colour, linewidths=0.5)
    for row, limit in region.edges(plane, grid)[: region.MAX_NAMED]:
        region.draw_edge(ax, grid, row, limit, ink(0.8), 0.7, "dashed")
    ax.plot(*plane.point[plane.columns], "*", ms=11, color=ink(), mfc=paper())
    ax.set(xlim=window[0], ylim=window[1], box_aspect=1)
    ax.set(xlabel=plain(plane.labels[0]), ylabel=plain(plane.labels[1]))


def conditioning(
    model: Model, *, coordinates: Sequence[str] | None = None, limits: Limits | None = None
) -> Figure:
    """Compare the subproblems of the penalty method and the augmented Lagrangian on `model`.

    The first panel has their Hessians' condition numbers against the violation that is left. The
    others show each subproblem at about the same violation, with the same contour levels. The
    penalty's valley forms along the active constraints, so there is none at a vertex.
    `coordinates` and `limits` are as in `contours`.
    """
    if not isinstance(model, Model):
        raise TypeError(f"Give a Model, not a {type(model).__name__}.")
    columns = chosen(model.declaration.columns, coordinates)
    if len(columns) < 2:
        raise ValueError("Conditioning needs two variables: with one, the condition number is 1.")
    if model.declaration.functions.has_kinks and len(model.reformulated().variables) > len(
        model.variables
    ):
        raise ValueError(
            "The methods solve this model without its kinks. Pass model.reformulated()."
        )
    solutions = [solved(model, method) for method in ("penalty", "augmented-lagrangian")]
    runs = [
        _steps(solution, shifted)
        for solution, shifted in zip(solutions, (False, True), strict=True)
    ]
    if not all(runs):
        raise ValueError(
            "No step violates a constraint, so there is nothing to compare. "
            "Bounds are not penalized: declare them as constraints."
        )
    optimum = Plane(solutions[0], columns)
    window = optimum.window([np.array([runs[0][0].at.x, optimum.point])[:, columns]], limits)
    figure, (curves, *pictures) = panels(1, 3, figsize=(12, 4.1), width_ratios=[1.35, 1, 1])
    curves.set(xscale="log", yscale="log")
    # The first is wider, so that it shows where the two coincide.
    looks = [(COLORS[1], "o-", 7, 2.6), (COLORS[0], "D--", 3.5, 1.3)]
    numbers = [step.condition for steps in runs for step in steps if np.isfinite(step.condition)]
    # More than a decade, so that a constant is a flat line and not its rounding error.
    curves.set_ylim(min(numbers, default=1) / 4, max(numbers, default=1) * 4)
    for solution, steps, shown, ax, (colour, style, size, width) in zip(
        solutions, runs, _pair(runs), pictures, looks, strict=True
    ):
        violations, conditions = np.array([(s.violation, s.condition) for s in steps]).T
        label = f"{solution.solver}: ρ up to {steps[-1].stage.parameter:g}"
        if singular := np.isinf(conditions).sum():
            label += f",\nsingular at {singular} of {len(steps)} steps"
        curves.plot(violations, conditions, style, ms=size, lw=width, color=colour, label=label)
        curves.plot(shown.violation, shown.condition, "s", ms=13, color=colour, mfc="none")
        _draw_subproblem(ax, Plane(solution, columns, shown.at.x), window, shown, colour)
        facts = f"ρ = {shown.stage.parameter:g}, violation {shown.violation:.1g}"
        ax.set_title(f"{solution.solver}\n{facts}", fontsize=11)
    left = [step.violation for steps in runs for step in steps]
    curves.set_xlim(4 * max(left), min(left) / 4)
    curves.set(xlabel="violation that is left", ylabel="condition number of the subproblem")
    curves.set_title(plain(optimum.title), fontsize=11)
    curves.legend(frameon=False)
    return figure
