"""The blackboard picture of a constrained problem."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from wellposed._types import Floats
from wellposed.analysis.audit import audit
from wellposed.frontend.display import count as counted
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.sizes import size_at
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import reach
from wellposed.plots import region
from wellposed.plots.lattice import draw_lattice
from wellposed.plots.no_optimum import draw_conflict, draw_ray
from wellposed.plots.plane import Limits, Plane, chosen, iterates
from wellposed.plots.style import COLORS, ink, palette, paper, plain
from wellposed.teaching.dual import as_written
from wellposed.teaching.dual_function import GlobalSearch

_MARKERS = "os^Dv<>P"
_APART = 0.12  # of the picture, between the labels along a path


def _draw_balance(ax: Axes, plane: Plane, window: Floats, colours: dict[int, str]) -> None:
    """The objective's pull and each active row's push, which add up to zero."""
    problem, outcome, declared = plane.problem, plane.solution.outcome, plane.declared
    count = len(plane.columns)
    normals = np.vstack([problem.jacobian(plane.point)[:, plane.columns].toarray(), np.eye(count)])
    rows = np.concatenate([np.arange(problem.m), problem.m + np.array(plane.columns)])
    y = np.concatenate([outcome.y, outcome.z[plane.columns]])
    pushes = -y[:, None] * normals
    # ∇ is that of the row as the model displays it, and only an equality's dual can be negative.
    equal = np.equal(*problem.all_bounds())[rows]
    against = equal | (y * np.append(as_written(declared), np.ones(count)) > 0)
    pull = -problem.gradient(plane.point)[plane.columns]
    if outcome.inner is not None:
        # At a kink, the gradient that balances the others lies between those of the two sides.
        margin = reach(outcome.tolerance) * size_at(problem, plane.point)
        bent, kinked = problem.functions.kinked(
            problem.p, plane.point - margin, plane.point + margin
        )
        sizes, rest = np.abs(outcome.y), pull + pushes.sum(0)
        kinked = kinked & (sizes > outcome.tolerance * sizes.max(initial=1))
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
    arrows = [(pull, ink(), "−∇f" if declared.sign > 0 else "∇f")]
    for k in np.argsort(-lengths)[: region.MAX_NAMED]:
        if lengths[k] > 1e-3 * longest:
            bound = k >= problem.m
            name = f"{plane.labels[k - problem.m]} (bound)" if bound else declared.rows.label(k)
            label = f"{'−' if against[k] else '+'}dual × ∇ {name}"
            arrows.append((pushes[k], colours.get(rows[k], ink(0.75)), label))
    origin = plane.heights(plane.point[None, plane.columns])[0]
    for vector, colour, label in arrows:
        tip = origin + np.pad(0.2 * span * vector / longest, (0, 2 - count))
        region.draw_arrow(ax, origin, tip, colour, label)
    if not np.isclose(span.min(), span.max()):
        note = "The axes differ in scale. Arrows are\nnormal to the curves as drawn, so\n"
        ax.plot([], [], " ", label=note + "their components are not to scale.")


def label_along(ax: Axes, labelled: list[tuple[Floats, str]], avoid: Floats) -> None:
    """Label those of the points, in order, that are clear of `avoid` and of each other."""
    taken, span = [avoid], np.abs(np.diff([ax.get_xlim(), ax.get_ylim()]).ravel())
    for point, text in labelled:
        if (np.linalg.norm((np.array(taken) - point) / span, axis=1) > _APART).all():
            taken.append(point)
            for other in [t for t in ax.texts if t.get_gid() == region.LEVEL]:
                if (np.abs((other.get_position() - point) / span - (0.07, 0)) < _APART).all():
                    other.remove()
            box = {"fc": paper(), "ec": "none", "alpha": 0.8, "pad": 1}
            ax.annotate(text, (*point,), (5, -13), textcoords="offset points", bbox=box)


def _draw_paths(ax: Axes, plane: Plane, solutions: list[Solution], steps: bool = True) -> None:
    frame = np.array([ax.get_xlim(), ax.get_ylim()])
    paths = [plane.heights(plane.path(solution)) for solution in solutions]
    styles = zip(cycle([palette()[k] for k in (0, 6, 4, 5, 3)]), cycle(_MARKERS), strict=False)
    for solution, path, (colour, marker) in zip(solutions, paths, styles, strict=False):
        label = f"{solution.solver}: {counted(solution.iterations, 'iteration')}"
        if not (recorded := bool(iterates(solution))):
            label = f"{solution.solver}: no iterates recorded"
        if solution.status is not Status.CONVERGED:
            label += f",\n{solution.status}"
        look: dict[str, Any] = {"color": colour, "marker": marker, "ms": 3.5, "lw": 1, "zorder": 4}
        dashes = "-" if len(plane.columns) == 2 else ":"
        if steps and recorded:
            ax.plot(*path.T, label=plain(label), ls=dashes, **look)
        else:
            ax.plot([], [], " ", label=plain(label))
    for end, marker, size, label in [(0, "o", 8, "start"), (-1, "*", 14, "end")]:
        points = np.array([path[end] for path in paths])
        points = points[[bool(end or not steps or iterates(s)) for s in solutions]]
        if ((frame[:, 0] <= points) & (points <= frame[:, 1])).all(axis=1).any():
            ax.plot(*points.T, marker, ms=size, color=ink(), mfc=paper(), label=label, zorder=7)
    ax.set(xlim=frame[0], ylim=frame[1])
    if steps and len(solutions) == 1:
        taken = zip(paths[0][1:], solutions[0].outcome.steps, strict=False)
        stages = [(point, step.outer) for point, step in taken if step.outer]
        label_along(ax, [(p, f"{s.symbol} = {s.parameter:.3g}") for p, s in stages], paths[0][-1])


def _relaxation(main: Solution) -> tuple[Solution, str]:
    """The relaxation's optimum and its label. The integer one is feasible, and is the start."""
    model, converged = main.model.relaxed(), main.status is Status.CONVERGED
    start = main.declaration.columns.split(main.outcome.x) if converged else None
    first = model.solve(start=start, parameters=main.parameters)
    best, certain = GlobalSearch(model).best(main.parameters, first)
    if best is None or certain:
        return best or first, "relaxed"
    if best.status is not Status.CONVERGED:
        return best, "relaxed"
    worse = converged and best.outcome.objective > main.outcome.objective
    return main if worse else best, "relaxed, best found"


def _draw_integer(
    main: Solution, columns: list[int], limits: Limits | None, ax: Axes | None
) -> Axes:
    """The lattice, with the optimum and that of the relaxation."""
    relaxed, name = _relaxation(main)
    found = [s for s in (main, relaxed) if s.status is Status.CONVERGED]
    unproved = main in found and audit(main).scope != "global"
    plane = Plane(main, columns, (found or [main])[0].outcome.x)
    ends = np.array([x[columns] for x in (main.problem.x0, *(s.outcome.x for s in found))])
    window = plane.window([ends[[0, k]] for k in range(len(ends))], limits)
    ax, grid = region.draw_objective(ax, plane, window)
    region.draw_region(ax, plane, grid)
    draw_lattice(ax, plane, window)
    for solution, marker, size, colour, label in [
        (relaxed, "D", 7, COLORS[7], name),
        (main, "*", 15, paper(), "integer" + ", best found" * unproved),
    ]:
        if solution in found:
            at = plane.heights(solution.outcome.x[None, columns])[0]
            label += f": {solution.objective:.6g}"
            ax.plot(*at, marker, ms=size, color=ink(), mfc=colour, label=label, zorder=7)
        else:
            ax.plot([], [], " ", label=f"{label}: {solution.status}")
    return ax


def solutions_of(
    subject: Model | Solution | Sequence[Solution], solvers: str | Sequence[str] | None
) -> list[Solution]:
    if isinstance(subject, Model):
        names = [solvers] if isinstance(solvers, str) else solvers
        return [subject.solve(name) for name in names] if names else [subject.solve()]
    if solvers is not None:
        raise ValueError("solvers= goes with a Model. Solutions bring their own paths.")
    solutions = list(subject) if isinstance(subject, Sequence) else [subject]
    if not solutions or not all(isinstance(solution, Solution) for solution in solutions):
        raise TypeError("Give a Model, a Solution, or a list of Solutions of one model.")
    if any(
        s.declaration.columns.shapes != solutions[0].declaration.columns.shapes for s in solutions
    ):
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

    `subject` is a Model, or Solutions of one. It draws on `ax`, or in a new figure.
    A Model is first solved with each of `solvers`. `coordinates` names two scalars, such as
    ("x[0]", "x[2]"); the default is the first two. A larger model is sliced through the first
    solution that converged, and paths are projected. `limits` is ((left, right), (bottom, top)).

    With one variable or one coordinate it draws the objective's graph, and `limits` is (left,
    right). An infeasible model shows the constraints that conflict and the gap between them, an
    unbounded one its ray, and an integer one its lattice and its relaxation.
    """
    ax = draw(solutions_of(subject, solvers), coordinates, limits, ax)
    region.legend_beside(ax)
    return ax


def draw(
    solutions: list[Solution],
    coordinates: Sequence[str] | None,
    limits: Limits | None,
    ax: Axes | None,
    *,
    paths: bool = True,
) -> Axes:
    """The picture of `contours`, without its legend."""
    main = next((s for s in solutions if s.status is Status.CONVERGED), solutions[0])
    discrete = main.problem.discrete
    columns = chosen(main.declaration.columns, coordinates, discrete.astype(float))
    explained = None
    if main.status is Status.UNBOUNDED:
        explained = draw_ray(main, coordinates, limits, ax)
    elif main.status not in (Status.CONVERGED, Status.EVALUATION_ERROR) and main.violations():
        explained = draw_conflict(main, coordinates, limits, ax)
    if explained is not None:
        ax, plane = explained
        if discrete.any():
            draw_lattice(ax, plane, np.array([ax.get_xlim(), ax.get_ylim()])[: len(plane.columns)])
        else:
            # The iterates of a solver that finds no feasible point would bury the gap.
            _draw_paths(ax, plane, solutions, steps=main.status is Status.UNBOUNDED)
    elif discrete.any():
        ax = _draw_integer(main, columns, limits, ax)
    else:
        plane = Plane(main, columns)
        window = plane.window([plane.path(solution) for solution in solutions], limits)
        ax, grid = region.draw_objective(ax, plane, window)
        colours = region.draw_region(ax, plane, grid)
        if paths or main.status is not Status.CONVERGED:
            _draw_paths(ax, plane, solutions)
        else:
            end = plane.heights(plane.point[None, columns])[0]
            ax.plot(*end, "*", ms=14, color=ink(), mfc=paper(), label="solution", zorder=7)
        if main.status is Status.CONVERGED:
            _draw_balance(ax, plane, window, colours)
    return ax
