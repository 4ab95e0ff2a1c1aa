"""The dual function of one multiplier, and the saddle of the Lagrangian."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from wellposed._types import Floats
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.nlp.point import Point
from wellposed.nlp.tolerances import CANCELLING, CLEAR, TOLERANCE
from wellposed.plots import region
from wellposed.plots.paths import distinct, solved
from wellposed.plots.plane import Limits, Plane, checked_limits
from wellposed.plots.style import COLORS, axes, ink, panels, paper, plain
from wellposed.teaching.dual_function import DualFunction, Row

_MULTIPLIERS = 25  # at which the dual function is drawn by default: odd, to have a middle
_HEADROOM = 100  # The axis is at least this many times as high as the noise of the solves.


def _row(solution: Solution, constraint: str | None) -> int:
    """The named row, or else the one with the largest dual."""
    rows = solution.declaration.rows
    if not rows.size:
        raise ValueError("The model has no constraint. Declare a bound as one to give it a price.")
    if constraint is None:
        return int(np.abs(solution.outcome.y).argmax())
    return rows.position(str(constraint), "constraint")


def _usual(solution: Solution, row: Row) -> float:
    """A multiplier at which the row weighs as much as the objective, around the solution."""
    at = Point(solution.problem, solution.outcome.x)
    aside = at.shaken(at.size, 0)
    pull = np.abs(at.gradient) @ at.size + abs(aside.objective - at.objective) / 2
    change = np.fmax(at.steepness, np.abs(aside.values - at.values) / 2)[row.position]
    return float(np.nan_to_num(pull / change, posinf=0)) or 1.0


def _doubt(solution: Solution, row: Row) -> str:
    """A warning if the multiplier is huge, as a solver's is where there is none."""
    curved = curved_rows(solution.problem).any()  # Linear rows always have multipliers.
    if not (curved and abs(row.multiplier) > CANCELLING * _usual(solution, row)):
        return ""
    return f"\nThe solver's multiplier is {row.multiplier:.2g}, which suggests that none exists."


def _span(solution: Solution, row: Row) -> tuple[float, float]:
    """Multipliers around the optimal one or, if that is zero, up to one that moves the optimum."""
    usual = _usual(solution, row)
    middle = row.multiplier if abs(row.multiplier) > CLEAR * TOLERANCE * usual else 0.0
    half = abs(middle) or usual
    return (middle - half, middle + half) if row.equality else (0.0, 2 * half)


def _names(solution: Solution, row: Row) -> tuple[str, str]:
    letter = "ν" if row.equality else "λ"
    return letter, plain(
        f"{letter}, the multiplier of {solution.declaration.rows.label(row.position)}"
    )


@np.errstate(all="ignore")
def dual_function(
    subject: Model | Solution,
    constraint: str | None = None,
    values: Sequence[float] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the dual function of one constraint, with the primal optimum and any duality gap.

    At each of `values`, the constraint moves into the objective at that price, and the model is
    solved with all its other constraints, bounds and integers. `constraint` names one row, such as
    "demand[Chicago]"; the default has the largest dual. The figure says so if a minimum may not be
    global, which it is known to be by convexity or by a global solver's bound.
    `subject` is a Model or a Solution. It draws on `ax`, or in a new figure.
    """
    given = solved(subject)
    q = DualFunction(given, _row(given, constraint))
    primal, row, sign = q.primal, q.row, given.declaration.sign
    doubt = _doubt(primal, row)
    if values is None:
        moderate = row._replace(multiplier=np.sign(row.multiplier) * 2 * _usual(primal, row))
        values = np.linspace(*_span(primal, moderate if doubt else row), _MULTIPLIERS).tolist()
        beyond = not doubt
    else:
        values, beyond = distinct(values).tolist(), False
        if values[0] < 0 and not row.equality:
            raise ValueError("values must not be negative: this constraint is an inequality.")
    q.evaluate(values)
    if (
        values[0] < row.multiplier < values[-1]
        and not np.isclose(values, row.multiplier, TOLERANCE, 0).any()
    ):
        q.evaluate([row.multiplier])
    peaked = q.climb(beyond=beyond)
    reached = q.curve()[0]
    for inner, outer in [(values[0], reached[0]), (values[-1], reached[-1])]:
        q.evaluate(np.linspace(inner, outer, _MULTIPLIERS // 3))  # where the climb went beyond
    (multipliers, heights), (letter, name) = q.curve(), _names(primal, row)

    ax, finite = axes(ax), np.isfinite(heights)
    curve = np.where(finite, sign * heights, np.nan)
    ax.plot(multipliers, curve, ".-", ms=4, color=COLORS[0], label=f"dual function q({letter})")
    known = "primal optimum" if q.primal_is_global else "best primal value found"
    ax.axhline(primal.objective, ls="--", color=COLORS[1], label=f"{known}: {primal.objective:.6g}")
    for mask, marker, label in [
        (np.isinf(heights), "v" if sign > 0 else "^", f"q = {'−' if sign > 0 else '+'}∞"),
        (np.isnan(heights), "x", "no solution found"),
    ]:
        if mask.any():
            level = np.full(mask.sum(), 0.03 if sign > 0 else 0.97)
            look: dict[str, Any] = {"color": ink(0.7), "ms": 4, "label": label}
            ax.plot(multipliers[mask], level, marker, transform=ax.get_xaxis_transform(), **look)
    finding = "no finite bound at these multipliers"
    if finite.any():
        k = int(np.nanargmax(heights))
        top, gap = np.array([multipliers[k], curve[k]]), primal.outcome.objective - heights[k]
        label = f"best bound{'' if peaked else ' shown'}: {top[1]:.6g}, at {letter} = {top[0]:.4g}"
        ax.plot(*top, "o", color=COLORS[0], mfc=paper(), zorder=5, label=label)
        finding = "no duality gap" if peaked else "the bound may improve at other multipliers"
        if peaked and gap > q.noise:
            apparent = "" if q.is_global and q.primal_is_global else "apparent "
            finding = f"{apparent}duality gap: {gap:.4g}"
            region.draw_arrow(
                ax, top, np.array([top[0], primal.objective]), ink(), finding, "<|-|>"
            )
    if doubt and not peaked:
        finding += f"{doubt}\nThen q may near its best value without ever reaching it."
    optimum = "minimum" if sign > 0 else "maximum"
    if not q.is_global:
        beyond_it = "lower" if sign > 0 else "higher"
        finding += f"\nThe inner {optimum} may not be global, so the true q may lie {beyond_it}."
    elif q.solver and finite.any():
        finding += f"\nEach inner {optimum} is global, by convexity or by a bound from {q.solver}."
    ax.set_title(plain(f"{primal.declaration.name}: {finding}"), fontsize=11)
    ax.set(xlabel=name, ylabel="bound on the objective")
    ax.margins(y=0.12)
    drawn = np.append(curve[finite], primal.objective)
    # Where the objective is flat, there is no slope to measure the noise by.
    least = _HEADROOM * max(q.noise, TOLERANCE * abs(primal.objective)) or 1.0
    if np.ptp(drawn) < least:
        middle = (drawn.min() + drawn.max()) / 2
        ax.set_ylim(middle - least, middle + least)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(frameon=False, fontsize=9)
    return ax


def _lagrangian(plane: Plane, row: Row, x: Floats, multipliers: Floats) -> Floats:
    """In the model's own sense, by multiplier and by x. Other multipliers are the solution's."""
    grid, y, sign = plane.on([x]), plane.solution.outcome.y, plane.declared.sign
    here = plane.problem.constraints(plane.point)
    others = [r for r in grid.rows if r < plane.problem.m and r != row.position]
    rest = sum((y[r] * (grid.rows[r] - here[r]) for r in others), np.zeros(len(x)))
    excess = row.side * (grid.rows[row.position] - row.limit)
    return np.asarray(grid.objective + sign * (rest + multipliers[:, None] * excess))


@np.errstate(all="ignore")
def saddle(
    subject: Model | Solution,
    constraint: str | None = None,
    coordinate: str | None = None,
    *,
    limits: Limits | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the Lagrangian as a surface over one `coordinate` and the multiplier of a `constraint`.

    The other variables and multipliers stay at the solution, and the variable within its bounds.
    The figure says whether the solution is a saddle point of what is drawn. `limits` is ((left,
    right), (lowest multiplier, highest)). An `ax` that is not 3-D gets contours.
    `subject` is a Model or a Solution.
    """
    solution = solved(subject)
    declared, at = solution.declaration, Point(solution.problem, solution.outcome.x)
    if at.problem.discrete.any():
        raise ValueError("A model with integers has no saddle point to draw. Pass model.relaxed().")
    row = Row.of(solution, _row(solution, constraint))
    slopes = np.abs(at.normals[[row.position]].toarray()[0]) * at.size
    column = (
        int(slopes.argmax())
        if coordinate is None
        else declared.columns.position(str(coordinate), "variable")
    )
    plane, best = Plane(solution, [column]), at.x[column]
    if row.position not in plane.varying:
        raise ValueError(
            f"{declared.rows.label(row.position)!r} does not hold {plane.labels[0]!r}."
        )
    default = [best + at.size[column] * np.array([-1, 1]), _span(solution, row)]
    window = checked_limits(
        default if limits is None else limits, 2, "((left, right), (lowest, highest))"
    )
    (left, right), (lowest, highest) = window[0].clip(plane.lower, plane.upper), window[1]
    x, multipliers = np.linspace(left, right, 61), np.linspace(lowest, highest, 41)
    surface = _lagrangian(plane, row, x, multipliers)
    over_x = _lagrangian(plane, row, x, np.array([row.multiplier]))[0]
    over_multiplier = _lagrangian(plane, row, np.array([best]), multipliers)[:, 0]
    surface[~np.isfinite(surface)] = np.nan
    noise = CLEAR * TOLERANCE * (np.nanmax(surface) - np.nanmin(surface))
    is_saddle = not (declared.sign * (over_x - solution.objective) < -noise).any()

    letter, name = _names(solution, row)
    least, greater = ("least", "greater") if declared.sign > 0 else ("greatest", "less")
    along_x = x, 0 * x + row.multiplier, over_x
    along_multiplier = 0 * multipliers + best, multipliers, over_multiplier
    lines = [
        (along_x, f"L(x, {letter}*): {'' if is_saddle else 'not '}{least} at x*"),
        (along_multiplier, f"L(x*, {letter}): nowhere {greater} than at {letter}*"),
    ]
    solid = {"projection": "3d", "computed_zorder": False}
    drawn: Any = ax or panels(1, 1, figsize=(7.4, 5.4), subplot_kw=solid)[1]
    count = 3 if drawn.name == "3d" else 2
    look = {"cmap": "RdBu_r", "norm": CenteredNorm(solution.objective)}
    if count == 3:
        mesh = {"alpha": 0.85, "ec": "0.6", "lw": 0.2, "rstride": 2, "cstride": 3}
        drawn.plot_surface(*np.meshgrid(x, multipliers), surface, **mesh, **look)
        drawn.set_zlabel("Lagrangian L")
        drawn.view_init(24, -62)
        drawn.locator_params(nbins=5)
        drawn.set_box_aspect(None, zoom=0.92)
    else:
        filled = drawn.contourf(x, multipliers, surface, 24, **look)
        drawn.figure.colorbar(filled, ax=drawn, label="Lagrangian L")
    for (line, label), colour in zip(lines, (ink(), COLORS[2]), strict=True):
        drawn.plot(*line[:count], color=colour, lw=2.2, label=label, zorder=4)
    point = [best], [row.multiplier], [solution.objective]
    label = f"x* = {best:.4g}, {letter}* = {row.multiplier:.4g}"
    drawn.plot(*point[:count], "*", ms=15, color=ink(), mfc=paper(), label=label, zorder=5)
    drawn.set(xlabel=plain(plane.labels[0]), ylabel=name)
    finding = "a saddle point of what is shown" if is_saddle else "a KKT point, but no saddle point"
    drawn.set_title(plain(f"{plane.title}\n{finding}{_doubt(solution, row)}"), fontsize=11)
    drawn.legend(fontsize=9, loc="upper left")
    return drawn
