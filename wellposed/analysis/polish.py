"""From a point that is nearly stationary to the KKT point beside it, by active-set Newton steps.

Second-order tests are only as good as their point: 1e-4 away from the origin, x**3 has a tiny
gradient and positive curvature.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wellposed.analysis.jobs import run_ipopt
from wellposed.analysis.local import PROBE, Linear, Local, positive
from wellposed.expressions.bridge import Array

EXACT = 1e-11  # A step this short is not worth taking.


def beginnings(at: Linear, y: Array, tolerance: float) -> Iterator[tuple[Linear, Array, Array]]:
    """Points, multipliers and sides to polish from, the cheapest and likeliest first."""
    likely = _likely(at, y, tolerance)
    yield at, y, likely
    side, distance = at.room()
    sure = (at.equal | (distance <= tolerance / 100)) & (np.abs(y) * at.steepness > tolerance)
    # Where many multipliers are small, as in a fine discretization, an interior-point method
    # stops before the active set shows. A few more of its steps bring that out.
    if ((y != 0) & ~at.equal & (distance > tolerance) & (distance < 0.1)).sum() >= 10:
        warm = {"mu_init": 1e-9, "bound_push": 1e-12, "slack_bound_push": 1e-12}
        outcome = run_ipopt(
            replace(at.problem, x0=at.x),
            tol=1e-12,
            max_iter=30,
            bound_mult_init_method="mu-based",
            **warm,
        )
        closer, multipliers = Linear(at.problem, outcome.x), np.concatenate([outcome.y, outcome.z])
        if closer.finite and at.spread(closer.x - at.x) <= 30 * tolerance**0.5:
            yield closer, multipliers, _likely(closer, multipliers, tolerance)
    if (sure != (likely != 0)).any():
        yield at, y, np.where(sure, side, 0)


def _likely(at: Linear, y: Array, tolerance: float) -> Array:
    """An interior-point method leaves a slack that is small where the multiplier is large."""
    side, distance = at.room()
    pull = np.maximum(y * side, 0) * at.steepness
    pull /= positive(np.maximum(pull.max(), np.abs(at.gradient * at.size).max()))
    return np.where(at.equal | (distance <= np.clip(pull, 1e-10, tolerance**0.5)), side, 0)


def polish(start: Linear, y: Array, side: Array, reach: float) -> Local | None:
    """The last iterate, which stays within about `reach`; None if a derivative is not a number."""
    at, unchanged, blocked, creep = start, 0, 0, np.inf
    large = start.problem.n > 100
    rounds, detours = (10, 3) if large else (30, 30)
    for count in range(rounds):
        y = np.where(side != 0, y, 0)
        local = Local(at, y, side)
        if not local.finite:
            return None
        step = local.step[0]
        if count == rounds - 1 or not np.isfinite(local.error):
            break
        if start.spread(at.x + step - start.x) > reach:
            side, blocked = _with_blockers(local, reach), blocked + 1
            if blocked == detours or np.array_equal(side, local.side):
                break
            continue
        after, y = _chord_steps(local)
        if not after.finite:
            return None
        revised = _revised(local, after, y)
        unchanged = unchanged + 1 if np.array_equal(revised, side) else 0
        if unchanged == 4 or (unchanged and local.error <= EXACT and _settled(local)):
            break
        # The edge of a long active stretch can retreat a row at a time, to no effect.
        retreating = large and count > 2 and not revised[side == 0].any()
        if retreating and local.error <= EXACT and creep < reach / 1000:
            break
        at, side, creep = after, revised, local.error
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
