"""From a point to a verdict.

`LOCAL_OPTIMUM` needs a sufficient condition at the KKT point beside it, and `NOT_OPTIMUM` needs a
feasible point that really is better. Anything short of those is `UNDECIDED`.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from wellposed.analysis import evidence
from wellposed.analysis.cone import least_curvature
from wellposed.analysis.local import PROBE, Linear, Local, positive, row_max, scaled
from wellposed.analysis.multipliers import estimate
from wellposed.analysis.polish import beginnings, polish
from wellposed.analysis.reduced import FLAT, Mask, jitter
from wellposed.analysis.verdict import Verdict
from wellposed.modeling.solution import Solution
from wellposed.solvers.bridge import Array
from wellposed.solvers.form import Problem
from wellposed.solvers.kkt import Residuals


class Reason(Enum):
    """What a verdict rests on."""

    VIOLATED = auto()
    NOT_A_NUMBER = auto()
    SLOPE = auto()
    VERTEX = auto()
    CURVED = auto()
    CURVED_ON_CONE = auto()
    CONVEX = auto()
    NEGATIVE = auto()
    FLAT = auto()
    KINK = auto()
    FAR = auto()
    CONE_TOO_LARGE = auto()
    UNCONFIRMED = auto()


_VERDICTS = {
    Reason.VIOLATED: Verdict.INFEASIBLE,
    Reason.SLOPE: Verdict.NOT_STATIONARY,
    Reason.NEGATIVE: Verdict.NOT_OPTIMUM,
} | dict.fromkeys(
    [Reason.VERTEX, Reason.CURVED, Reason.CURVED_ON_CONE, Reason.CONVEX], Verdict.LOCAL_OPTIMUM
)


@dataclass(frozen=True, eq=False)
class Finding:
    """A verdict and its grounds, in the standard form's order and signs.

    `local` is the KKT point beside `at`, and `weak` marks the rows that are active there with no
    multiplier to speak of. `direction` improves the objective. `isolated` says that the optimum
    has no equally good neighbours.
    """

    reason: Reason
    at: Linear
    y: Array
    residuals: Residuals
    estimated: bool
    local: Local | None = None
    weak: Mask | None = None
    curvature: float | None = None
    direction: Array | None = None
    isolated: bool = False

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self.reason, Verdict.UNDECIDED)

    @property
    def settled(self) -> bool:
        """Whether the point is stationary, and known to be an optimum or not to be one."""
        return self.verdict in (Verdict.LOCAL_OPTIMUM, Verdict.NOT_OPTIMUM)

    @property
    def whereabouts(self) -> tuple[Array, float]:
        """The best estimate of the KKT point, and how far off that may be."""
        if self.local is None:
            return self.at.x, 0.0
        return self.local.at.x, min(20 * self.local.error, 0.1)


def examine_solution(solution: Solution, tolerance: float | None = None) -> Finding:
    """Examine where a solver stopped, by default at the tolerance that decided its status."""
    outcome = solution._outcome
    y = np.concatenate([outcome.y, outcome.z])
    return examine(solution._problem, outcome.x, y, tolerance or outcome.tolerance)


def examine(problem: Problem, x: Array, y: Array | None, tolerance: float) -> Finding:
    """Judge x. Multipliers are estimated if there are none, or if estimates do better."""
    with np.errstate(all="ignore"):
        at = Linear(problem, x)
        first = _first_order(at, y, tolerance)
        if at.primal > tolerance:
            return replace(first, reason=Reason.VIOLATED)
        if not at.finite:
            return replace(first, reason=Reason.NOT_A_NUMBER)
        stationary = first.residuals.within(tolerance)
        # Under steep curvature, the last digits of x alone leave a large gradient.
        digits = np.zeros(problem.n)
        if not stationary:
            digits = np.nan_to_num(abs(problem.hessian(x, first.y[: problem.m])) @ np.abs(x))
            stationary = at.residuals(first.y, 1e-6 * digits).within(tolerance)
            if stationary:
                first = replace(first, residuals=at.residuals(first.y, 1e-6 * digits))
        if stationary or at.residuals(first.y, digits).within(tolerance):
            found = _best_attempt(first, tolerance)
            if stationary:
                return found
            gap = np.abs(found.whereabouts[0] - x)
            if found.settled and (gap <= tolerance * np.abs(x) + 1e-12).all():
                return replace(found, residuals=at.residuals(first.y, digits))
        return replace(first, direction=_downhill(at, tolerance))


def _first_order(at: Linear, given: Array | None, tolerance: float) -> Finding:
    found = []
    if given is not None and np.isfinite(given).all():
        y = at.signed(given)
        found.append(Finding(Reason.SLOPE, at, y, at.residuals(y), False))
    if not found or not (found[0].residuals.within(tolerance) or at.primal > tolerance):
        y = estimate(at, tolerance) if at.finite else np.zeros(len(at.values))
        found.append(Finding(Reason.SLOPE, at, y, at.residuals(y), True))
    return min(found, key=lambda one: max(one.residuals.dual, one.residuals.complementarity))


def _downhill(at: Linear, tolerance: float) -> Array | None:
    """Steepest descent, projected onto the directions that the active rows allow."""
    direction = -at.stationarity(estimate(at, tolerance**2 / 100))
    return direction if at.gradient @ direction < 0 else None


def _best_attempt(first: Finding, tolerance: float) -> Finding:
    reach, attempts = tolerance**0.5, []
    for at, y, side in beginnings(first.at, first.y, tolerance):
        if (local := polish(at, y, side, 30 * reach)) is not None:
            attempts.append(_second_order(replace(first, local=local), local, reach))
            if attempts[-1].settled:
                return attempts[-1]
    return attempts[0] if attempts else replace(first, reason=Reason.NOT_A_NUMBER)


def _second_order(found: Finding, local: Local, reach: float) -> Finding:
    at = local.at
    nearer, distance = at.room()
    strong = local.held & (at.equal | (local.y * local.side > local.noise))
    weak = (local.held | (distance <= PROBE)) & ~strong & ~at.equal
    # A point that is optimal without the weak rows is optimal with them.
    relaxed = local.releasing(~strong)
    found = replace(found, weak=weak)
    if not relaxed.finite:
        return replace(found, reason=Reason.NOT_A_NUMBER)
    # Rows that push the right way still do so; the others are let go, to see where that leads.
    pushing = np.where(strong | (local.y * local.side > 0), local.y, 0)
    offset = at.x - found.at.x
    close = at.spread(offset + local.step[0]) <= reach and distance.min() >= -max(PROBE, reach**2)
    close = close and _is_as_good(found, local) and not _leans_on_rounding(relaxed)
    if close and relaxed is not local:
        stays = at.spread(offset + relaxed.newton(at, pushing)[0]) <= reach
    else:
        stays = close
    floor = FLAT + 10 * _norm(relaxed, local.hessian(local.step[1] + pushing - relaxed.y, 0))

    _, _, columns = relaxed.scales
    curved = relaxed.reduced.exceeds(floor)
    if stays and curved and evidence.is_smooth(relaxed):
        error = relaxed.newton(at, pushing)[0]
        if evidence.contracts(relaxed, error):
            curvature = _curvature(relaxed, relaxed.reduced.lowest_in(columns))
            return replace(
                found,
                reason=Reason.CURVED if curvature else Reason.VERTEX,
                curvature=curvature,
                isolated=not relaxed.idle.any(),
            )
    if stays and not curved and _is_convex(local, relaxed, pushing, reach):
        return replace(found, reason=Reason.CONVEX, curvature=0.0)

    side = np.where(weak & ~local.held, nearer, local.side)
    walls = scaled(at.normals[weak], side[weak], columns)
    walls = scaled(walls, 1 / positive(row_max(walls)), np.ones(len(columns)))
    least = least_curvature(relaxed.reduced, walls)
    found = replace(found, curvature=_curvature(relaxed, least.direction))
    direction = None if least.direction is None else least.direction * columns
    if least.value < -FLAT:
        steepest = [] if weak.any() else [relaxed.reduced.lowest_in(columns)]
        for v in (*steepest, least.direction):
            if v is not None and evidence.descends(relaxed, v * columns):
                found = replace(found, curvature=_curvature(relaxed, v), direction=v * columns)
                return replace(found, reason=Reason.NEGATIVE)
    margin = least.bound - floor if close and weak.any() else 0
    if margin > 0 and _holds_on_cone(Local(at, local.y, side), relaxed, margin, reach):
        return replace(found, reason=Reason.CURVED_ON_CONE, isolated=not relaxed.idle.any())

    if evidence.has_kink(relaxed):
        reason = Reason.KINK
    elif at.spread(offset + local.step[0]) > reach and _converges(local, found.at, reach):
        step = offset + local.step[0]
        downhill = found.at.gradient @ step < 0 and distance.min() >= -PROBE
        return replace(found, reason=Reason.FAR, direction=step if downhill else None)
    elif least.value < -1e-6 and local.error <= PROBE:
        reason = Reason.UNCONFIRMED
    elif weak.any() and not curved and least.bound == -np.inf and least.value > 1e-6:
        reason = Reason.CONE_TOO_LARGE
    else:
        reason = Reason.FLAT
    for way in (offset + local.step[0], direction):
        if way is not None and (better := evidence.better_nearby(relaxed, way)) is not None:
            return replace(found, reason=reason, direction=better)
    return replace(found, reason=reason)


def _is_as_good(found: Finding, local: Local) -> bool:
    """Whether the residuals explain how much better the KKT point is. At a saddle they do not."""
    at, y = found.at, found.y
    slack = np.where(y != 0, at.values - at.target(y), 0)
    explained = np.abs(y) @ np.abs(slack) + np.abs(at.stationarity(y)) @ np.abs(local.at.x - at.x)
    noise = 1e-9 * max(1, abs(at.objective)) + 1000 * evidence.rounding(local)
    return bool(at.objective - local.at.objective <= 4 * explained + noise)


def _leans_on_rounding(local: Local) -> bool:
    """Whether huge multipliers balance the gradient through rows that are all but dependent."""
    unit, rows, columns = local.scales
    g = local.at.gradient * columns / unit
    if not np.abs(local.y[local.held] / rows / unit).max(initial=0) > 1e4 * np.abs(g).max():
        return False
    left = g + local.reduced.fit(g) @ local.reduced.A
    return bool(np.abs(left).max() > 1e-3 * np.abs(g).max())


def _converges(local: Local, start: Linear, reach: float) -> bool:
    """Whether the point is simply elsewhere, as opposed to being crept up on."""
    return local.error > 10 * reach or local.error <= 1e-3 * start.length(local.at.x - start.x)


def _norm(local: Local, H: np.ndarray) -> float:
    """An upper bound on the equilibrated matrix's eigenvalues."""
    return float(abs(local.equilibrated(H)).sum(axis=1).max())


def _curvature(local: Local, v: Array | None) -> float | None:
    """The second derivative of the Lagrangian along an equilibrated direction, per unit length."""
    if v is None or np.linalg.norm(v[~local.idle]) < 1e-6 * np.linalg.norm(v):
        return None
    d = v * local.scales[2]
    return float(d @ local.H @ d / (d @ d))


def _is_convex(local: Local, relaxed: Local, pushing: Array, reach: float) -> bool:
    """Whether the rows that matter make a convex QP, in which flat directions do no harm."""
    problem = local.problem
    quadratic, affine = problem.functions.is_quadratic
    curved = np.concatenate([~np.array(affine, bool), np.zeros(problem.n, bool)])
    if not quadratic or (curved & (np.abs(local.y) > local.noise)).any():
        return False
    # Without the curved rows the Hessian is the objective's own, and constant.
    plain = relaxed.releasing(curved)
    if not (plain.reduced.exceeds(-FLAT) and evidence.is_smooth(plain)):
        return False
    return local.at.length(plain.newton(local.at, np.where(curved, 0, pushing))[0]) <= reach


def _holds_on_cone(pinned: Local, relaxed: Local, margin: float, reach: float) -> bool:
    """Whether curvature of at least `margin` on the cone survives the point's own error."""
    at, (unit, _, columns), m = pinned.at, relaxed.scales, pinned.problem.m
    pull = np.linalg.norm(at.stationarity(relaxed.y) * columns / unit)
    if not at.length(pull / margin * columns) <= reach:
        return False
    for sign in (1, -1):
        there = at.moved(sign * max(PROBE, 10 * pinned.error) * at.size * jitter(len(columns), 6))
        change = pinned.problem.hessian(there.x, relaxed.y[:m]) - relaxed.H
        if not _norm(relaxed, change) < margin / 2:
            return False
    return (
        evidence.is_smooth(relaxed)
        and evidence.is_smooth(pinned)
        and evidence.contracts(pinned, pinned.step[0])
    )
