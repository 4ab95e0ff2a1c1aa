"""Whether a move can repair a violation, by the linearized constraints.

An LP looks for the move. If it finds none, its duals are a certificate, which is checked here.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.kkt.reduced_hessian import row_max, scaled
from wellposed.nlp.point import Point, positive, ratio
from wellposed.nlp.tolerances import (
    CLEAR,
    DEPENDENT,
    HIDDEN_ROUNDING,
    HORIZON,
    PROBE,
    ROUNDING,
    WIDE,
)

SECONDS = 2.0  # for the LP, unless the caller has more to spend
_CONFLICTS = 5  # that are told apart, each by an LP
_MOST = 0.8  # of a violation. A curved row is allowed WIDE of it, so this is nearly all.


class Repair(NamedTuple):
    """The point of least violation, and the sides of the rows and bounds that resist, if any.

    `left` is the share of the largest violation that remains there.
    """

    x: Floats
    side: Floats
    left: float = 0.0


def repair(at: Point, seconds: float = SECONDS) -> Repair | None:
    """The best that a move can do by the linearized rows; None if that could not be settled."""
    from scipy.optimize import linprog

    checkpoint()
    problem, m, n = at.problem, at.problem.m, at.problem.n
    at = at.moved(np.zeros(n))  # into the bounds
    if not (at.excess > 0).any():
        return Repair(at.x, np.zeros(m + n))
    if not (np.isfinite(at.values).all() and np.isfinite(at.normals.data).all()):
        return None
    # The LP counts in units of the largest violation, so its own tolerances are relative to that.
    scale = positive(np.maximum(at.steepness, at.violation))[:m]
    unit = (at.excess[:m] / scale).max()
    # A curved row is allowed what its linearization leaves out.
    hidden = (HIDDEN_ROUNDING + CLEAR * min(unit, PROBE) ** 2) * at.steepness + WIDE * at.violation
    rounding = np.maximum(at.rounding, ROUNDING * at.steepness)
    allowance = (rounding + curved_rows(problem) * hidden)[:m]
    J = scaled(at.normals[:m], 1 / scale, at.size)
    stretch = 1 / positive(row_max(sp.csr_array(J.T)))
    J, lengths = scaled(J, np.ones(m), stretch), unit * at.size * stretch
    g = at.values[:m]
    room = np.concatenate([problem.row_upper - g + allowance, g - problem.row_lower + allowance])
    room /= unit * np.tile(scale, 2)
    kept = np.flatnonzero(np.isfinite(room))
    rows, room = sp.vstack([J, -J], "csr")[kept], room[kept]
    box = np.array([problem.lower - at.x, problem.upper - at.x])
    radius = HORIZON if curved_rows(problem).any() else np.inf
    limits = np.clip(box, -radius * at.size, radius * at.size)
    low, high = limits / lengths
    found = linprog(
        np.append(np.zeros(n), 1),
        sp.hstack([rows, -np.ones((len(kept), 1))]),
        room,
        bounds=np.column_stack([np.append(low, 0), np.append(high, np.inf)]),
        options={"time_limit": seconds},
    )
    if found.status != 0:
        return None
    x = at.moved(found.x[:n] * lengths).x
    if found.fun <= CLEAR * PROBE:
        # What was too small to see beside the largest violation shows from there.
        there = Point(problem, x, at)
        left = ratio(there.excess[:m], scale).max()
        if HIDDEN_ROUNDING < left < unit / CLEAR and not curved_rows(problem).any():
            return repair(there, seconds)
        return Repair(x, np.zeros(m + n))
    # The weighted rows sum to pull'd <= weights'room, which no d within the limits may satisfy.
    weights = np.maximum(-found.ineqlin.marginals, 0)
    pull = weights @ rows
    pull[np.abs(pull) <= DEPENDENT * (weights @ abs(rows))] = 0
    least = pull[pull != 0] @ np.where(pull > 0, low, high)[pull != 0]
    if not least > weights @ room + ROUNDING * (weights @ np.abs(room)):
        return None
    y = np.zeros(2 * m)
    y[kept] = weights > DEPENDENT * weights.max()
    on_bound = np.where(pull > 0, limits[0] == box[0], limits[1] == box[1])
    return Repair(x, np.concatenate([y[:m] - y[m:], -np.sign(pull) * on_bound]), found.fun)


@np.errstate(all="ignore")
def least_violation(at: Point) -> Floats:
    """A point at which only the linear rows that conflict are violated, as far as we can find."""
    for _ in range(_CONFLICTS):
        if (found := repair(at)) is None:
            break
        problem, rows = at.problem, at.problem.constraints(found.x)
        if not found.side.any():
            return found.x
        lower = np.where(found.side[: problem.m] < 0, rows, problem.row_lower)
        upper = np.where(found.side[: problem.m] > 0, rows, problem.row_upper)
        at = Point(replace(problem, row_lower=lower, row_upper=upper), found.x)
    return at.x


def obstruction(at: Point, after: Point | None = None) -> Floats | None:
    """The sides of rows and bounds that no move satisfies together, if a certificate shows any.

    `after` is where Newton's method led. If that is feasible, no LP is needed.
    """
    if not at.excess.any():
        return None
    if after is not None:
        before, left = (ratio(point.excess, at.steepness).max() for point in (at, after))
        if left <= min(before / CLEAR, HIDDEN_ROUNDING) or left <= CLEAR * ROUNDING < before:
            return None
    found = repair(at)
    return found.side if found is not None and found.side.any() else None


def is_stuck(at: Point, seconds: float, *, claimed: bool) -> bool:
    """Whether a solver ended where no move is feasible.

    Curved rows often conflict to first order on the way to a feasible point. So they count only if
    the solver gave up on them, or if little of the violation can be removed.
    """
    found = repair(at, seconds) if at.excess.any() else None
    if found is None or not found.side.any():
        return False
    return claimed or found.left > _MOST or not curved_rows(at.problem)[found.side != 0].any()
