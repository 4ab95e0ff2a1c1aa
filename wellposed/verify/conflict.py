"""For an infeasible point: a feasible one, or a small set of rows that cannot hold together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from wellposed._types import Floats, Mask
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.kkt.reduced_hessian import row_max, scaled
from wellposed.kkt.reduced_hessian_sparse import DENSE_SIZE
from wellposed.nlp.differences import with_boxes
from wellposed.nlp.functions import Functions
from wellposed.nlp.point import Point, positive
from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Units, transformed
from wellposed.nlp.residuals import Groups, infeasibility
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import DEPENDENT, PROBE, TOLERANCE, WIDE, reach
from wellposed.solvers import registry
from wellposed.solvers.run import Run
from wellposed.verify.farkas import repair

# The effort after the first solve, in iterations times nonzeros: seconds at most, and repeatable.
_BUDGET = 1_000_000
_ITERATIONS = 300  # of one solve for the least violation
_SET_UP = 5, 500  # what any solve costs, in iterations and in nonzeros
_SMALL = 1000  # In a larger model a shake would undo the smoothness that its rows rely on.


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The point of least violation, and for each row and bound the side that resists.

    `side` is all zero if `feasible`. `minimal` says that the rest can hold without any one row.
    """

    x: Floats
    feasible: bool
    side: Floats
    minimal: bool = False


def _linearly(at: Point, tolerance: float) -> Relaxation | None:
    """What the linearized rows settle: all if they are linear, and else only the last digits."""
    close = infeasibility(at, tolerance).max() <= tolerance
    if not (close or not curved_rows(at.problem).any()) or (found := repair(at)) is None:
        return None
    if found.side.any():
        return Relaxation(found.x, False, found.side, _is_circuit(at, found.side != 0))
    ends = (Point(at.problem, found.x), at.moved(np.zeros(len(at.x))))
    feasible = (end for end in ends if infeasibility(end, tolerance).max() <= tolerance)
    return next((Relaxation(end.x, True, found.side) for end in feasible), None)


def _is_circuit(at: Point, members: Mask) -> bool:
    """Whether these dependent rows would be independent without any one of them."""
    if members.sum() > DENSE_SIZE:
        return False
    normals = scaled(at.normals[members], np.ones(members.sum()), at.size)
    matrix = normals[:, np.unique(normals.indices)].toarray() / positive(row_max(normals))[:, None]
    return bool(matrix.size and np.linalg.matrix_rank(matrix, DEPENDENT) == len(matrix) - 1)


class _Elastic:
    """min sum(up + down) subject to lower <= g(x) + w (up - down) <= upper, with x in its bounds.

    `w` is each row's own scale, so that no row's units decide which one gives way.
    """

    def __init__(self, at: Point, tolerance: float) -> None:
        problem = self.problem = at.problem
        functions, m, self.tolerance = problem.functions, problem.m, tolerance
        steepness = np.maximum(at.steepness, at.shaken(WIDE * at.size, 0).steepness)
        self.weights = positive(np.fmax(steepness, np.nan_to_num(at.violation, posinf=0)))[:m]
        up, down = (type(functions.x).sym(name, m) for name in ("up", "down"))
        unknowns, total = ca.vertcat(functions.x, up, down), ca.sum1(up + down)
        rows = functions.g + ca.DM(self.weights) * (up - down)
        self.functions = Functions(unknowns, functions.p, total, [rows])
        self.units = Units(1.0, np.concatenate([at.size, np.ones(2 * m)]), self.weights)
        self.budget = _BUDGET

    def solve(self, start: Floats, kept: Mask) -> Relaxation | None:
        """Relax with only these rows and bounds; None if the solver cannot say."""
        m, n, (lower, upper) = self.problem.m, self.problem.n, self.problem.all_bounds()
        lower, upper = np.where(kept, lower, -np.inf), np.where(kept, upper, np.inf)
        problem = replace(
            self.problem, lower=lower[m:], upper=upper[m:], row_lower=lower[:m], row_upper=upper[:m]
        )
        start = np.clip(start, problem.lower, problem.upper)
        g = np.nan_to_num(problem.constraints(start))
        stretch = np.maximum([lower[:m] - g, g - upper[:m]], 0) / self.weights
        needed = np.isfinite(np.concatenate([lower[:m], upper[:m]]))
        # A variable that no kept row mentions stays put, or it would drift.
        rows, columns = problem.functions.jacobian_pattern
        loose = np.isin(np.arange(n), columns[kept[rows]])
        elastic = Problem(
            self.functions,
            np.append(start, stretch),
            problem.p,
            np.concatenate([np.where(loose, lower[m:], start), np.zeros(2 * m)]),
            np.concatenate([np.where(loose, upper[m:], start), np.where(needed, np.inf, 0)]),
            lower[:m],
            upper[:m],
        )
        run, ipopt = (
            Run(elastic, tol=TOLERANCE / 1000, max_iter=_ITERATIONS),
            registry.built_in("ipopt"),
        )
        run.rescaled = True
        result = registry.call(ipopt, elastic, run, transformed(elastic, self.units))
        self.budget -= (run.iterations + _SET_UP[0]) * (_SET_UP[1] + m + n + len(rows))
        at = Point(problem, result.x[:n])
        if (settled := _linearly(at, self.tolerance)) is not None:
            return settled
        if result.status is not Status.CONVERGED or not at.excess.any():
            return None
        y, scale = (
            np.append(result.y, np.where(loose, result.z[:n], 0)),
            np.append(self.weights, at.size),
        )
        # What is left of an inactive row's multiplier is no larger than its slack.
        slack = np.maximum(np.where(y > 0, upper - at.values, at.values - lower), 0)
        resists = kept & (np.abs(y) * scale > np.maximum(slack / scale, PROBE))
        # Those that are not tied to the worst one through shared variables conflict separately.
        groups = Groups(rows[resists[rows]], columns[resists[rows]], m, n).of_rows
        resists &= groups == groups[np.where(resists, at.excess / scale, -1).argmax()]
        return Relaxation(at.x, False, np.where(resists, np.sign(y), 0))


def relax(at: Point, blocks: list[slice], tolerance: float) -> Relaxation | None:
    """Re-solve for the least violation, then drop the rows that the conflict can do without.

    With nonlinear rows all of it is local: they may conflict here and hold together elsewhere.
    """
    if with_boxes(at.problem):
        return None
    problem = at.problem
    x = np.clip(np.where(np.isfinite(at.x), at.x, problem.x0), problem.lower, problem.upper)
    at = Point(problem, x)
    if (settled := _linearly(at, tolerance)) is not None or not problem.m:
        return settled
    elastic, near = _Elastic(at, tolerance), reach(TOLERANCE)

    def shaken(x: Floats, share: float = near) -> Floats:
        # A solver that stalled may sit exactly where the violation has a maximum.
        point = Point(problem, x)
        return point.shaken(share * point.size, 0).x

    starts = [(x, near), (problem.x0, near), (x, 1.0)] if problem.n <= _SMALL else [(x, PROBE)]
    best = None
    for start in starts:
        found = elastic.solve(shaken(*start), np.ones(problem.m + problem.n, bool))
        if found is not None and found.feasible:
            return found
        best = best or found
        if elastic.budget < _BUDGET / 2:
            break
    if best is None:
        return None

    side, minimal = best.side, True
    for group in _groups(best.side != 0, blocks):
        kept = side != 0
        if not kept[group].any() or kept[group].sum() == kept[: problem.m].sum() == kept.sum():
            continue
        if elastic.budget < 0:
            return Relaxation(best.x, False, side)
        kept[group] = False
        found = elastic.solve(shaken(best.x), kept)
        if found is None:
            minimal = False
        elif not found.feasible and found.side.any():
            side = found.side
    return Relaxation(best.x, False, side, minimal)


def _groups(members: Mask, blocks: list[slice]) -> Iterator[np.ndarray]:
    """What to try dropping: whole constraints, then ever smaller runs of rows, then single rows."""
    rows = np.flatnonzero(members)
    if len(rows) > 8:
        inside = (rows[(block.start <= rows) & (rows < block.stop)] for block in blocks)
        yield from (group for group in inside if len(group) > 1)
        parts = 2
        while parts < len(rows) / 2:
            yield from np.array_split(rows, parts)
            parts *= 2
    yield from rows[:, None]
