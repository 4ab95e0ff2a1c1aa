"""Experiments on the model itself, which check what its derivatives at one point suggest."""

import casadi as ca
import numpy as np

from wellposed.analysis.local import PROBE, Linear, Local, positive, scaled
from wellposed.analysis.reduced import jitter
from wellposed.analysis.reduced_sparse import reduce
from wellposed.expressions.bridge import Array

# The second radius is for models whose features are themselves tiny.
_RADII = (PROBE, PROBE / 1000)
_KINKS = {
    *(ca.OP_FABS, ca.OP_FMIN, ca.OP_FMAX, ca.OP_MMIN, ca.OP_MMAX, ca.OP_NORM1, ca.OP_NORMINF),
    *(ca.OP_SIGN, ca.OP_COPYSIGN, ca.OP_FLOOR, ca.OP_CEIL, ca.OP_FMOD, ca.OP_REMAINDER),
    *(ca.OP_IF_ELSE_ZERO, ca.OP_LT, ca.OP_LE, ca.OP_EQ, ca.OP_NE, ca.OP_ATAN2, ca.OP_CALL),
}


def rounding(local: Local) -> float:
    """A change in the objective that could be rounding error."""
    at = local.at
    terms = abs(at.objective) + (at.forces(local.y) + local.bulk @ at.size) @ at.size
    return float(1e-15 * terms)


def _mismatch(local: Local, there: Linear) -> tuple[Array, Array, Array]:
    """The move, and what the quadratic model misses of the stationarity and the held rows."""
    at, move = local.at, there.x - local.at.x
    g = there.stationarity(local.y) - at.stationarity(local.y) - local.H @ move
    return move, g, (there.values - at.values)[local.held] - local.A @ move


def roughness(local: Local, radius: float) -> float:
    """The quadratic model's worst error this far away, as a multiple of what is allowed."""
    at, (unit, _, columns), worst = local.at, local.scales, [0.0]
    free = ~local.held[local.problem.m :]
    for seed in (1, 2):
        for sign in (1, -1):
            there = at.moved(sign * radius * at.size * jitter(len(free), seed))
            move, g, c = _mismatch(local, there)
            allowed = 0.1 * (local.bulk @ np.abs(move)) + 1e-12 * at.forces(local.y)
            worst.append(
                np.abs(g / (allowed + 1e-3 * radius * unit / columns))[free].max(initial=0)
            )
            allowed = (0.01 * radius * at.steepness + 1e-14 * np.abs(at.values))[local.held]
            worst.append(np.abs(c / positive(allowed)).max(initial=0))
            slope = (np.abs(at.gradient) + np.abs(there.gradient)) @ np.abs(move)
            drop = at.objective - there.objective
            worst.append(drop / (slope + 1000 * rounding(local) + 1e-300))
    return float(np.max(worst))


def is_smooth(local: Local) -> bool:
    """Whether the derivatives describe the surroundings. At a kink, as of abs(x), they do not."""
    return any(roughness(local, radius) <= 1 for radius in _RADII)


def has_kink(local: Local) -> bool:
    """Whether the model is rough in a way that does not fade as one looks closer."""
    wide, close = (roughness(local, radius) for radius in _RADII)
    if not (close > 1 and close > 0.1 * wide):
        return False
    # Rounding error is rough too, so the model must hold an operation that can make a kink.
    functions = local.problem.functions
    graph = ca.Function("graph", [functions.x, functions.p], [functions.f, functions.g])
    return any(graph.instruction_id(k) in _KINKS for k in range(graph.n_instructions()))


def meets_kink(at: Linear, y: Array, direction: Array) -> bool:
    """Whether a downhill slope turns uphill at once and then stays put, as that of abs(x) does."""
    unit = direction / at.length(direction)
    near, far = (at.moved(t * unit).stationarity(y) @ unit for t in (1e-5, 1e-4))
    return bool(near > 0 and far < 2 * near)


def contracts(local: Local, error: Array) -> bool:
    """Whether Newton's method, started beyond the point's own error, comes straight back.

    This is Kantorovich's condition, measured along the directions where it fails first. It does
    fail next to a degenerate point, where the matrices change as fast as they shrink.
    """
    at, (unit, rows, columns) = local.at, local.scales
    shaken = local.solve(unit * jitter(len(columns), 4) / columns, jitter(len(rows), 5) / rows)[0]
    softest = local.reduced.lowest[1]
    directions = [error, shaken, *([] if softest is None else [softest * columns])]

    def returns(direction: Array, radius: float) -> bool:
        for sign in (1, -1):
            _, g, c = _mismatch(local, at.moved(sign * radius * direction / at.length(direction)))
            if not at.length(local.solve(g, c)[0]) <= 0.2 * radius:
                return False
        return True

    radii = sorted({max(radius, 10 * at.length(error)) for radius in (*_RADII, 100 * PROBE)})
    return all(
        any(returns(direction, radius) for radius in radii)
        for direction in directions
        if at.length(direction) > 0
    )


def _feasible_after(local: Local, step: Array) -> Linear | None:
    """Take a step and bend it back onto the held rows, and onto any other that it crosses."""
    at, side = local.at, local.side.copy()
    _, rows, columns = local.scales
    space, there, exact = local.reduced, at.moved(step), 1e-14
    for _ in range(3):
        held = side != 0
        for _ in range(12):
            if not there.finite:
                return None
            miss = (there.values - at.target(side))[held]
            if (np.abs(miss) <= exact * at.steepness[held]).all():
                break
            there = there.moved(space.restore(miss * rows) * columns)
        nearer, distance = there.room()
        crossed = ~(distance >= -10 * exact)
        if not crossed.any():
            return there if at.length(there.x - at.x - step) <= at.length(step) / 2 else None
        if not (crossed & ~held).any():
            return None
        side = np.where(crossed & ~held, nearer, side)
        normals = at.normals[side != 0]
        rows = 1 / positive(abs(normals) @ columns)
        space = reduce(space.H, scaled(normals, rows, columns))
    return None


def descends(local: Local, direction: Array, shortest: float) -> bool:
    """Whether feasible points along a direction of negative curvature are as good as predicted.

    The step is the shortest whose gain stands out from rounding and from the point's own error.
    """
    at, noise = local.at, rounding(local)
    direction = direction / at.length(direction)
    gain = -0.5 * direction @ local.H @ direction
    if not gain > 0:
        return False
    # Along a flat direction the error may stay large, so only its part along this one counts.
    unit = direction / at.size / np.linalg.norm(direction / at.size)
    error = abs(unit @ (local.step[0] / at.size)) * np.abs(unit).max()
    # Whatever slope is left gains something too, along the step and on the way to a bound.
    slope = at.stationarity(local.y)
    noise += 3 * PROBE * float(np.abs(slope) @ at.size) + at.gap(np.abs(local.y) * local.side)
    shortest = max(
        shortest, 30 * error, 30 * abs(slope @ direction) / gain, (30 * noise / gain) ** 0.5
    )
    for t in shortest * np.logspace(0, 3, 4):
        if t > 0.3 or (there := _feasible_after(local, t * direction)) is None:
            continue
        share = (at.objective - there.objective) / (gain * t**2)
        if 0.25 <= share <= 4 or share < -1:  # What lies beyond a rise says nothing of this point.
            return bool(share > 0)
    return False


def better_nearby(local: Local, direction: Array) -> Array | None:
    """The direction or its opposite, if no short step is worse and a longer one is better."""
    at, noise = local.at, 30 * rounding(local)
    if not at.length(direction) > 0:
        return None
    for way in (direction, -direction):
        steps = (_feasible_after(local, t * way / at.length(way)) for t in np.logspace(-4, -1, 4))
        gains = [-np.inf if there is None else at.objective - there.objective for there in steps]
        # Beside a flat minimum a step gains a little too, but a longer one overshoots.
        if min(gains) > -noise and gains[-1] > max(noise, 5 * gains[-2]):
            return way
    return None
