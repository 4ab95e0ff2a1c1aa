"""Whether the objective improves without limit, whatever a solver claims."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.kkt.quadratic_model import curved_rows, is_qp
from wellposed.kkt.reduced_hessian import row_max, scaled
from wellposed.nlp import sizes
from wellposed.nlp.point import Point, positive
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.tolerances import DIVERGED, EXACT, TOLERANCE
from wellposed.verify.farkas import SECONDS, repair

# Lengths along a ray, in units of its base. The last is past any optimum that doubles can square.
_STRIDES = np.logspace(3, 99, 9)
_RECENT = 20  # iterates that are searched for a feasible one


def falling_ray(path: list[Point], tolerance: float) -> tuple[Point, Floats] | None:
    """A feasible point and a direction in which the objective falls for ever, if there is one.

    `path` holds the solver's iterates, its final point last.
    """
    problem = path[-1].problem
    usable = (at for at in reversed(path[-_RECENT:]) if np.isfinite(at.x).all())
    feasible = (at for at in usable if infeasibility(at, tolerance).max() <= tolerance)
    base = next((at for at in feasible if at.objective < np.inf), None)
    # Solvers of LPs and QPs report a ray and no point, so one is sought here.
    if base is None and is_qp(problem) and (found := repair(Point(problem, problem.x0))):
        base = None if found.side.any() else Point(problem, found.x)
    if base is None or not (base.finite or base.objective == -np.inf):
        return None
    diverged = _has_diverged(base)
    if diverged and base.objective == -np.inf:  # It reached a pole, as of log(x) at 0.
        return base, base.x - problem.x0
    for direction in _directions(base, path):
        if base.length(direction) > 0 and _falls(
            base, direction / base.length(direction), diverged
        ):
            return base, direction
    return None


def nears_pole(at: Point, side: Floats, tolerance: float) -> bool:
    """Whether the objective is -inf on the bounds that hold a point, as log(x) is at 0."""
    m = at.problem.m
    there = Point(at.problem, np.where(side[m:] != 0, at.target(side)[m:], at.x), at)
    return there.objective == -np.inf and infeasibility(there, tolerance).max() <= tolerance


def _has_diverged(at: Point) -> bool:
    """Whether the objective has fallen so far that the start is lost to rounding."""
    start = Point(at.problem, sizes.origin(at.problem))
    slope = float(np.abs(start.gradient) @ start.size)
    heights = np.array([start.objective, slope, at.problem.objective(at.problem.x0)])
    scale = np.abs(np.nan_to_num(heights, posinf=0, neginf=0)).max()
    far = start.length(at.x) >= DIVERGED or at.objective < -DIVERGED * (scale or 1)
    return bool(far and not at.objective >= start.objective)


def _directions(base: Point, path: list[Point]) -> Iterator[Floats]:
    problem = base.problem
    if np.isfinite(base.gradient).all() and np.isfinite(base.normals.data).all():
        yield _recession(base)
    start = Point(problem, problem.x0)
    moves = [base.x - problem.x0, -base.gradient * base.size**2]
    for move in moves + [b.x - a.x for a, b in zip(path[-2:-1], path[-1:], strict=False)]:
        # What does not run away, or would meet a bound, stays where it is.
        move = np.where(np.isfinite(np.where(move > 0, problem.upper, problem.lower)), 0, move)
        if np.isfinite(move).all():
            yield move
            yield np.where(np.abs(move / start.size) > TOLERANCE * start.length(move), move, 0)


def _falls(base: Point, ray: Floats, diverged: bool) -> bool:
    """Whether the ray stays feasible, and the objective falls along it with no sign of ending.

    A solver that diverged followed curved rows which no ray can. It is then enough that the ray
    nears no bound that those rows have yet to reach.
    """
    curved, rate = curved_rows(base.problem), base.normals @ ray
    nears = (np.abs(rate) > EXACT * base.change(np.abs(ray))) & np.isfinite(base.target(rate))
    followed = curved & diverged & (np.abs(base.room()[1]) <= TOLERANCE)
    if (nears & ~curved).any():
        return False
    height, drop = base.objective, 0.0
    for stride in _STRIDES:
        there = base.moved(stride * ray)
        if (curved & ~followed & ~(there.excess <= base.violation)).any():
            return False
        if there.objective == -np.inf:
            return True
        # The drops of a logarithm stay equal, and those towards an asymptote shrink.
        if not height - there.objective > drop / 2:
            return False
        height, drop = there.objective, height - there.objective
    return True


def _recession(at: Point) -> Floats:
    """The steepest direction that nears no bound and, in a QP, has no curvature."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    problem, m = at.problem, at.problem.m
    curvature = [problem.hessian(at.x, np.zeros(m)).T] if is_qp(problem) else []
    matrix = sp.vstack([at.normals[:m], *curvature], "csr")
    rows = 1 / positive(row_max(scaled(matrix, np.ones(matrix.shape[0]), at.size)))
    columns = at.size / positive(row_max(sp.csr_array(scaled(matrix, rows, at.size).T)))
    open_sides, limits = np.where(np.isfinite(at.bounds), 0, at.bounds), np.zeros((2, len(rows)))
    limits[:, :m] = open_sides[:, :m]
    cost = at.gradient * columns
    found = milp(
        cost / positive(np.abs(cost).max()),
        constraints=[LinearConstraint(scaled(matrix, rows, columns), *limits)][: len(rows)],
        bounds=Bounds(*np.sign(open_sides[:, m:])),
        options={"time_limit": SECONDS},
    )
    ray = np.zeros(problem.n) if found.x is None else found.x
    return np.where(np.abs(ray) > EXACT, ray, 0) * columns
