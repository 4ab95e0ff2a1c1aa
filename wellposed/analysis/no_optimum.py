"""Nearby points that show why a model has no optimum: the two sides of a gap, or a ray."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from wellposed._types import Floats
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.nlp.functions import Functions
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import DIVERGED, TOLERANCE, WIDE, reach
from wellposed.solvers import registry
from wellposed.solvers.run import Run
from wellposed.strategy import solving
from wellposed.verify.rays import falling_ray

_ITERATIONS = 300


def _solve(problem: Problem) -> Floats | None:
    run = Run(problem, tol=TOLERANCE / 100, max_iter=_ITERATIONS)
    found = solving.solve(registry.built_in("ipopt"), problem, run)
    return found.x if found.status is Status.CONVERGED else None


def gap(at: Point, side: Floats, row: int, columns: list[int]) -> tuple[Floats, Floats] | None:
    """Where the other rows of a conflict come closest to `row`, and the nearest point on that.

    The two points differ only in `columns`. None if no such pair was found near `at`.
    """
    problem, n = at.problem, at.problem.n
    functions, others = problem.functions, np.flatnonzero(side).tolist()
    others.remove(row)
    rows = ca.Function("rows", [functions.x, functions.p], [ca.vertcat(functions.g, functions.x)])
    x, p, move = (
        ca.MX.sym(name, k) for name, k in [("x", n), ("p", len(problem.p)), ("d", len(columns))]
    )
    across = (
        x
        + ca.DM.triplet(columns, list(range(len(columns))), ca.DM.ones(move.shape), n, len(columns))
        @ move
    )
    # Between parallel edges every place is as good, and a slight pull picks one.
    cost = ca.sumsqr(move / at.size[columns].min()) + TOLERANCE * ca.sumsqr((x - at.x) / at.size)
    pair = Functions(ca.vertcat(x, move), p, cost, [rows(x, p)[others, :], rows(across, p)[row]])
    order, free = [*others, row], np.full(pair.n, np.inf)
    start = np.append(at.shaken(WIDE**2 * at.size, 0).x, np.zeros(len(columns)))
    found = _solve(Problem(pair, start, problem.p, -free, free, at.lower[order], at.upper[order]))
    if found is None:
        return None
    there = found[:n].copy()
    there[columns] += found[n:]
    return found[:n], there


@dataclass(frozen=True, eq=False)
class Escape:
    """A feasible point near the start, and a straight ray on which the objective falls for ever.

    `ray` is None where the way out is curved.
    """

    base: Floats
    ray: Floats | None


@np.errstate(all="ignore")
def escape(problem: Problem, end: Floats) -> Escape:
    """For a problem that was found unbounded by a solve that ended at `end`."""
    start, functions = Point(problem, problem.x0), problem.functions
    distance = ca.sumsqr((functions.x - problem.x0) / start.size)
    bounds = problem.lower, problem.upper, problem.row_lower, problem.row_upper
    nearest = Functions(functions.x, functions.p, distance, [functions.g])
    x = (
        problem.x0
        if not start.excess.any()
        else _solve(Problem(nearest, problem.x0, problem.p, *bounds))
    )
    base = Point(problem, problem.x0 if x is None else x)
    # The ray is checked again from here, and close by, since this is the part that is shown.
    for path in ([base], [base, Point(problem, end)]):
        if (found := falling_ray(path, TOLERANCE)) is not None and base.length(found[1]) > 0:
            ray = found[1] / base.length(found[1])
            if curved_rows(problem).any():
                # Beside a parabola's axis a ray seems to fall, by an entry too small to see.
                ray = np.where(np.abs(ray / base.size) > reach(TOLERANCE), ray, 0)
            along = [base.moved(t * ray, clip=False) for t in np.geomspace(WIDE, DIVERGED, 50)]
            feasible = all(infeasibility(at, TOLERANCE).max() <= TOLERANCE for at in along)
            if feasible and along[-1].objective < min(
                base.objective, along[len(along) // 2].objective
            ):
                return Escape(base.x, ray)
    return Escape(base.x, None)
