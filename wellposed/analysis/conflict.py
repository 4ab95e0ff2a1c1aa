"""For an infeasible point: a feasible one, or a small set of rows that cannot hold together."""

from collections.abc import Iterator
from dataclasses import dataclass

import casadi as ca
import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from wellposed.analysis.jobs import run_ipopt
from wellposed.analysis.reduced import Mask, jitter
from wellposed.expressions.bridge import Array
from wellposed.solvers.form import Problem
from wellposed.solvers.functions import Functions
from wellposed.solvers.kkt import Point
from wellposed.solvers.status import Status

# The effort after the first solve, in iterations times nonzeros: seconds at most, and repeatable.
_BUDGET = 1_000_000


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The point of least total violation, and for each row and bound the side that resists.

    `side` is all zero if `feasible`. `minimal` says that the rest can hold without any one row.
    """

    x: Array
    feasible: bool
    side: Array
    minimal: bool = False


class _Elastic:
    """min sum(up + down) subject to lower <= g(x) + up - down <= upper, with x in its bounds."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        functions, self.problem, self.tolerance = problem.functions, problem, tolerance
        up, down = (type(functions.x).sym(name, problem.m) for name in ("up", "down"))
        unknowns, total = ca.vertcat(functions.x, up, down), ca.sum1(up + down)
        self.functions = Functions(unknowns, functions.p, total, [functions.g + up - down])
        self.budget = _BUDGET

    def solve(self, start: Array, kept: Mask) -> Relaxation | None:
        """Relax with only these rows and bounds; None if the solver cannot say."""
        problem, m, n = self.problem, self.problem.m, self.problem.n
        lower, upper = problem.all_bounds()
        lower, upper = np.where(kept, lower, -np.inf), np.where(kept, upper, np.inf)
        start = np.clip(start, lower[m:], upper[m:])
        g = np.nan_to_num(problem.constraints(start))
        stretch = np.maximum(np.concatenate([lower[:m] - g, g - upper[:m]]), 0)
        needed = np.isfinite(np.concatenate([lower[:m], upper[:m]]))
        # A variable that no kept row mentions stays put, or it would drift.
        rows, columns = problem.functions.jacobian_pattern
        loose = np.isin(np.arange(n), columns[kept[rows]])
        elastic = Problem(
            self.functions,
            np.concatenate([start, stretch]),
            problem.p,
            np.concatenate([np.where(loose, lower[m:], start), np.zeros(2 * m)]),
            np.concatenate([np.where(loose, upper[m:], start), np.where(needed, np.inf, 0)]),
            lower[:m],
            upper[:m],
        )
        outcome = run_ipopt(elastic, tol=1e-8, max_iter=300)
        self.budget -= (outcome.iterations + 5) * (500 + m + n + len(rows))
        x = outcome.x[:n]
        outside = problem.violation(x) / Point(problem, x).scale
        if (outside[kept] <= self.tolerance).all():
            return Relaxation(x, True, np.zeros(m + n))
        if outcome.status is not Status.CONVERGED:
            return None
        y = np.concatenate([outcome.y, np.where(loose, outcome.z[:n], 0)])
        # What is left of an inactive row's multiplier is no larger than its slack.
        values = np.concatenate([problem.constraints(x), x])
        slack = np.maximum(np.where(y > 0, upper - values, values - lower), 0)
        resists = kept & (np.abs(y) > np.maximum(slack, 1e-7))
        worst = int(np.where(resists, outside, -1).argmax())
        return Relaxation(x, False, np.where(self._linked(resists, worst), np.sign(y), 0))

    def _linked(self, members: Mask, row: int) -> Mask:
        """The members tied to this one through shared variables. The rest conflict separately."""
        m, size = self.problem.m, len(members)
        rows, columns = self.problem.functions.jacobian_pattern
        edges = rows[members[rows]], m + columns[members[rows]]
        graph = sp.coo_array((np.ones(len(edges[0])), edges), shape=(size, size))
        groups = connected_components(graph, directed=False)[1]
        return np.asarray(members & (groups == groups[row]))


def relax(problem: Problem, x: Array, blocks: list[slice], tolerance: float) -> Relaxation | None:
    """Re-solve for the least violation, then drop the rows that the conflict can do without.

    All of it is local: rows that conflict near here may hold together somewhere else.
    """
    everything = np.ones(problem.m + problem.n, bool)
    x = np.where(np.isfinite(x), x, problem.x0)
    inside = np.clip(x, problem.lower, problem.upper)
    if Point(problem, inside).primal <= tolerance:
        return Relaxation(inside, True, np.zeros(len(everything)))
    if not problem.m:
        return None
    elastic = _Elastic(problem, tolerance)

    def shaken(point: Array, size: float = 1e-3) -> Array:
        # A solver that stalled may sit exactly where the violation has a maximum.
        return np.asarray(point + size * np.maximum(1, np.abs(point)) * jitter(problem.n, 0))

    # In a large model a shake would undo the smoothness that its rows rely on.
    starts = (
        [shaken(x), shaken(problem.x0), shaken(x, 1.0)] if problem.n <= 1000 else [shaken(x, 1e-7)]
    )
    best = None
    for start in starts:
        found = elastic.solve(start, everything)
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
