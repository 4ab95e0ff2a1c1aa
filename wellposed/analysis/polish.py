"""From a point that is nearly stationary to the KKT point beside it, by active-set Newton steps.

Second-order tests are only as good as their point: 1e-4 away from the origin, x**3 has a tiny
gradient and positive curvature.
"""

from collections.abc import Iterator

import numpy as np

from wellposed.analysis.local import PROBE, Linear, Local, positive
from wellposed.solvers.bridge import Array

EXACT = 1e-11  # A step this short is not worth taking.


def guesses(at: Linear, y: Array, tolerance: float) -> Iterator[Array]:
    """Sets of rows to hold: those that look active, then only those that surely are."""
    side, distance = at.room()
    pull = np.maximum(y * side, 0) * at.steepness
    pull /= positive(np.maximum(pull.max(), np.abs(at.gradient * at.size).max()))
    # An interior-point method leaves a slack that is small where the multiplier is large.
    likely = at.equal | (distance <= np.clip(pull, 1e-10, tolerance**0.5))
    yield np.where(likely, side, 0)
    sure = (at.equal | (distance <= tolerance / 100)) & (np.abs(y) * at.steepness > tolerance)
    if (sure != likely).any():
        yield np.where(sure, side, 0)


def polish(start: Linear, y: Array, side: Array, reach: float) -> Local | None:
    """The last iterate, which stays within about `reach`; None if a derivative is not a number."""
    at, unchanged = start, 0
    rounds = 30 if start.problem.n <= 100 else 10
    for count in range(rounds):
        y = np.where(side != 0, y, 0)
        local = Local(at, y, side)
        if not local.finite:
            return None
        step = local.step[0]
        if count == rounds - 1 or not np.isfinite(local.error):
            break
        if start.length(at.x + step - start.x) > reach:
            blocked = _with_blockers(local, reach)
            if np.array_equal(blocked, side):
                break
            side = blocked
            continue
        after, y = _chord_steps(local)
        if not after.finite:
            return None
        revised = _revised(local, after, y)
        unchanged = unchanged + 1 if np.array_equal(revised, side) else 0
        if unchanged == 4 or (unchanged and local.error <= EXACT and _settled(local)):
            break
        at, side = after, revised
    return local


def _settled(local: Local) -> bool:
    """Whether the multipliers are right too."""
    unit, rows, _ = local.scales
    change, size = (np.abs(y[local.held] / rows / unit) for y in (local.step[1], local.y))
    return bool(change.max(initial=0) <= 1e-12 + 1e-10 * size.max(initial=0))


def _chord_steps(local: Local) -> tuple[Linear, Array]:
    """Steps on one factorization, for as long as they shrink quickly."""
    at, y, (step, change) = local.at, local.y, local.step
    m, length = local.problem.m, local.error
    for _ in range(8):
        at, y = at.moved(step), y + change
        if length <= EXACT or not at.finite:
            break
        step, change = local.newton(at, y)
        length, before = at.length(step), length
        if not length < 0.3 * before:
            break
    # A variable that is held sits exactly on its bound.
    bound = at.target(local.side)[m:]
    snap = local.held[m:] & (at.x != bound) & (np.abs(at.x - bound) <= EXACT * at.size)
    return (Linear(at.problem, np.where(snap, bound, at.x)) if snap.any() else at), y


def _revised(local: Local, after: Linear, y: Array) -> Array:
    """Hold the rows that the step ran into, and let go of those that pull the wrong way."""
    at, side = local.at, local.side.copy()
    nearer, predicted = at.room(local.step[0])
    distance = after.room()[1]
    distance[at.problem.m :] = predicted[at.problem.m :]  # `after` was cut at the bounds.
    hit = ~local.held & (distance < -10 * EXACT)
    side[hit] = nearer[hit]
    loose = local.held & ~at.equal
    # Of rows that are dependent and disagree, those that keep some slack were wrongly held.
    slack = loose & (predicted > PROBE / 100 + 1e-3 * local.error)
    if slack.any():
        side[slack] = 0
    elif (wrong := loose & (y * local.side < 0)).any():
        side[wrong & (np.abs(y) > local.noise)] = 0
    return side


def _with_blockers(local: Local, reach: float) -> Array:
    """Also hold the first rows that stand in the way of a long step."""
    at = local.at
    before = np.maximum(at.room()[1], 0)
    nearer, after = at.room(local.step[0] * min(1, reach / local.error))
    hit = ~local.held & (after < -10 * EXACT)
    share = np.where(hit, before / (before - after), np.inf)
    return np.where(hit & (share <= 2 * share.min()), nearer, local.side)
