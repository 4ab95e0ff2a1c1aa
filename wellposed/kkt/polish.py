"""From a point that is nearly stationary to the KKT point beside it, by active-set Newton steps.

Second-order tests are only as good as their point: 1e-4 away from the origin, x**3 has a tiny
gradient and positive curvature.
"""

import numpy as np

from wellposed._copies import with_data
from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Mask
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.nlp.point import Point, positive
from wellposed.nlp.residuals import Balance, groups
from wellposed.nlp.tolerances import CLEAR, EXACT, FLAT, PROBE, TOLERANCE, reach

# Each round is one factorization. Their number is limited by this many rounds times variables.
_EFFORT, _FEWEST, _MOST = 100_000, 10, 60
_CREEPING = 15  # rounds on one active set, after which Newton's method is taken to creep
_TOGETHER = 10  # Rows that are reached within this factor of the first are taken in one round.


def likely_active(balance: Balance) -> Floats:
    """The sides to hold first. An interior-point method leaves little slack where it pulls hard."""
    at, y = balance.at, balance.y
    side, distance = at.room()
    forces = at.forces(y) + balance.stiffness
    work = np.maximum(y * side, 0) * at.steepness
    # A row's share in the forces on its own variables, and in the largest of their set.
    own = work / positive(with_data(at.normals, 1.0 * (at.normals.data != 0)) @ (forces * at.size))
    shared = work / positive(groups(at.problem.functions).largest(forces * at.size))
    pull = np.clip(np.sqrt(own * shared), EXACT, reach(balance.tolerance))
    return np.where(at.equal | (distance <= pull), side, 0)


def surely_active(at: Point, likely: Floats) -> Floats:
    """Those sides without the rows that keep a visible slack."""
    return np.where(at.equal | (at.room()[1] <= PROBE / CLEAR), likely, 0)


def polish(local: QuadraticModel, radius: float, rounds: int = _MOST) -> QuadraticModel | None:
    """The last iterate, which stays within about `radius`; None if a derivative is not a number."""
    start, unchanged, stalled, least = local.at, 0, 0, np.inf
    for _ in range(min(rounds, max(_EFFORT // len(start.x), _FEWEST))):
        checkpoint()
        if not local.finite:
            return None
        at, y, step = local.at, local.y, local.step[0]
        if not np.isfinite(local.error):
            break
        if start.length(at.x + step - start.x) > radius:
            side = _with_blockers(local, step, radius)
            if np.array_equal(side, local.side):
                break
        elif np.array_equal(side := _with_crossed(local, step), local.side):
            if _is_done(local, unchanged, stalled):
                side = _revised(local, radius)
                if np.array_equal(side, local.side):
                    break
            else:
                at, y = _advance(local)
        if np.array_equal(side, local.side):
            stalled = stalled + 1 if local.error > (1 - 1 / CLEAR) * least else 0
            unchanged, least = unchanged + 1, min(least, local.error)
        else:
            unchanged, stalled, least = 0, 0, np.inf
        local = _off_steep_bounds(local.revised(at, np.where(side != 0, y, 0), side))
    return local if local.finite else None


def _off_steep_bounds(local: QuadraticModel) -> QuadraticModel:
    """Free variables leave bounds where they have no second derivative, as x**1.5 has none at 0."""
    if local.finite:
        return local
    at, problem = local.at, local.problem
    inwards = ((at.x == problem.lower) * 1 - (at.x == problem.upper)) * ~local.held[problem.m :]
    if not inwards.any():
        return local
    return local.revised(at.moved(inwards * EXACT * at.size), local.y, local.side)


def _is_done(local: QuadraticModel, unchanged: int, stalled: int) -> bool:
    """Whether more steps on this active set would gain nothing."""
    at, (unit, rows, _), (step, change) = local.at, local.scales, local.step
    moved, size = (np.abs(y[local.held] / rows / unit).max(initial=0) for y in (change, local.y))
    exact = (np.abs(step) <= PROBE / CLEAR * np.maximum(at.magnitude, TOLERANCE * at.size)).all()
    snapped = unchanged or not _held_off(local, at).any()
    return bool(
        (unchanged and exact and moved <= EXACT * max(size, 1))
        or stalled >= 2
        or (snapped and local.error <= PROBE and local.is_rounding(at, local.y))
        or (unchanged >= _CREEPING and local.error <= PROBE)
    )


def _held_off(local: QuadraticModel, at: Point) -> Mask:
    """The variables that are held, and not on their bounds."""
    return np.asarray((local.held & (at.values != at.target(local.side)))[local.problem.m :])


def _advance(local: QuadraticModel) -> tuple[Point, Floats]:
    at, y, _ = local.settle(local.at, local.y)
    # A variable that is held sits exactly on its bound.
    bound = at.target(local.side)[local.problem.m :]
    snap = _held_off(local, at) & (np.abs(at.x - bound) <= EXACT * at.size)
    return (Point(at.problem, np.where(snap, bound, at.x), at) if snap.any() else at), y


def _with_crossed(local: QuadraticModel, step: Floats) -> Floats:
    """Also hold the rows that a step runs into, to first order."""
    nearer, distance = local.at.room(step)
    return np.where(~local.held & (distance < -EXACT), nearer, local.side)


def _with_blockers(local: QuadraticModel, step: Floats, radius: float) -> Floats:
    """Also hold the first rows that stand in the way of a long step."""
    at = local.at
    before = np.maximum(at.room()[1], 0)
    nearer, after = at.room(step * (radius / at.length(step)))
    hit = ~local.held & (after < -EXACT)
    share = np.where(hit, before / (before - after), np.inf)
    return np.where(hit & (share <= _TOGETHER * share.min()), nearer, local.side)


def _revised(local: QuadraticModel, radius: float) -> Floats:
    """The active set after Newton's method has done what it can on this one."""
    at, side, held = local.at, local.side, local.held
    (unit, rows, columns), loose = local.scales, held & ~at.equal
    if (np.abs(at.room(local.step[0])[1][held]) > EXACT + local.error / CLEAR).any():
        # Dependent rows disagree. Moving the multipliers along their combination frees some.
        torn = np.zeros(len(side))
        torn[held] = local.reduced.torn_part(local.miss(at) * rows)
        slack = loose & (-torn * side > np.abs(torn).max() * TOLERANCE)
        if slack.any():
            strength = np.zeros(len(side))
            strength[held] = np.maximum(local.y * side, 0)[held] / rows / unit
            share = np.where(slack, strength / positive(np.abs(torn)), np.inf)
            return np.where(share <= _TOGETHER * share.min(), 0, side)
    if (wrong := loose & (local.y * side < 0)).any():
        wrong &= np.abs(local.y) > local.noise
    if wrong.any():
        return np.where(wrong, 0, side)
    slope, signal = local.slope(at, local.y)
    if signal > CLEAR and at.length(slope * columns) > FLAT * PROBE:
        return _with_blockers(local, -slope * columns, radius)
    return side
