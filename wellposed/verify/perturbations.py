"""Experiments on the model itself, which check what its derivatives at one point suggest."""

import numpy as np

from wellposed._types import Floats
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.kkt.reduced_hessian import scaled
from wellposed.kkt.reduced_hessian_sparse import projector
from wellposed.nlp.point import Point, jitter, positive
from wellposed.nlp.tolerances import (
    CLEAR,
    CONTRACTION,
    EXACT,
    LOCAL,
    PROBE,
    ROUNDING,
    TOLERANCE,
    WIDE,
    reach,
)

# A model may be noisy close up, or have features that are themselves tiny.
_RADII = PROBE * np.array([1, 1e2, 1e-3, 1e-6, 1e-9])
_AS_PREDICTED = 4  # A true gain is within this factor of the one that the curvature predicts.
_RESTORATIONS = 12  # chord steps back onto the rows
_DETOURS = 3  # times that further rows are taken in


def rounding(local: QuadraticModel) -> float:
    """A change in the objective that could be rounding error."""
    at, size = local.at, np.maximum(local.at.size, np.abs(local.at.x))
    return float(ROUNDING * (abs(at.objective) + (at.forces(local.y) + local.bulk @ size) @ size))


def _mismatch(local: QuadraticModel, there: Point) -> tuple[Floats, Floats, Floats]:
    """The move, and what the quadratic model misses of the stationarity and the held rows."""
    at, move = local.at, there.x - local.at.x
    g = there.stationarity(local.y) - at.stationarity(local.y) - local.H @ move
    return move, g, (there.values - at.values)[local.held] - local.A @ move


def is_smooth(local: QuadraticModel) -> bool:
    """Whether the derivatives describe the surroundings. At a kink, as of abs(x), they do not."""
    at, (unit, _, columns) = local.at, local.scales
    free = ~local.held[local.problem.m :]
    for seed, sign in [(1, 1), (1, -1), (2, 1), (2, -1)]:
        there = at.shaken(PROBE * at.size, seed, sign)
        move, g, c = _mismatch(local, there)
        # A held variable only has to keep the sign of its multiplier.
        bend = local.bulk @ np.abs(move) + reach(TOLERANCE) * PROBE * unit / columns
        allowed = CONTRACTION * np.where(free, bend, at.forces(local.y) + bend)
        slope = (np.abs(at.gradient) + np.abs(there.gradient)) @ np.abs(move)
        if not (
            (np.abs(g) <= allowed + EXACT * at.forces(local.y)).all()
            and (
                np.abs(c) <= (PROBE * at.steepness / CLEAR + CLEAR * at.rounding)[local.held]
            ).all()
            and at.objective - there.objective <= slope + CLEAR * rounding(local)
        ):
            return False
    return True


def meets_kink(at: Point, y: Floats, direction: Floats) -> bool:
    """Whether a downhill slope turns uphill at once and then stays put, as that of abs(x) does."""
    unit = direction / at.length(direction)
    near, far = (at.moved(t * TOLERANCE * unit).stationarity(y) @ unit for t in (10, 100))
    return bool(near > 0 and far < 2 * near)


def contracts(local: QuadraticModel) -> bool:
    """Whether Newton's method, started beyond the point's own error, comes straight back.

    This is Kantorovich's condition, measured along the directions where it fails first. It does
    fail next to a degenerate point, where the matrices change as fast as they shrink.
    """
    at, (unit, rows, columns), error = local.at, local.scales, local.step[0]
    shaken = local.solve(unit * jitter(len(columns), 4) / columns, jitter(len(rows), 5) / rows)[0]
    softest = local.reduced.lowest[1]

    def returns(direction: Floats, radius: float) -> bool:
        for sign in (1, -1):
            step = sign * radius * direction / at.length(direction)
            _, g, c = _mismatch(local, at.moved(step))
            back = np.abs(local.solve(g, c)[0] / columns).max()
            # A move that rounding has swallowed shows nothing.
            swallowed = at.length(at.x + step - at.x - step) > CONTRACTION * radius
            if swallowed or not back <= CONTRACTION * np.abs(step / columns).max():
                return False
        return True

    def radii(direction: Floats) -> list[float]:
        """Each is well beyond the error, in the equilibrated norm too."""
        stretch = at.length(direction) / np.abs(direction / columns).max()
        least = 10 * max(local.error, stretch * np.abs(error / columns).max())
        return list(dict.fromkeys(np.maximum(_RADII, least).tolist()))

    directions = [error, shaken, *([] if softest is None else [softest * columns])]
    return all(
        any(returns(direction, radius) for radius in radii(direction))
        for direction in directions
        if at.length(direction) > 0
    )


def _feasible_after(local: QuadraticModel, step: Floats) -> Point | None:
    """Take a step and bend it back onto the held rows, and onto any other that it crosses."""
    at, side, columns = local.at, local.side, local.scales[2]
    there = at.moved(step)
    for _ in range(_DETOURS):
        held = side != 0
        rows = 1 / positive(abs(at.normals[held]) @ columns)
        space = projector(scaled(at.normals[held], rows, columns))
        for _ in range(_RESTORATIONS):
            if not there.finite:
                return None
            miss = (there.values - at.target(side))[held]
            if (np.abs(miss) <= there.rounding[held]).all():
                break
            there = there.moved(space.solve(np.zeros(len(columns)), miss * rows)[0] * columns)
        nearer, distance = there.room()
        crossed = ~(there.violation <= CLEAR * there.rounding)
        if not crossed.any():
            return there if at.length(there.x - at.x - step) <= at.length(step) / 2 else None
        # Of dependent rows that disagree, those that are left with slack must give way.
        freed = held & ~at.equal & (distance > CLEAR * ROUNDING) & (crossed & held).any()
        if not (crossed & ~held | freed).any():
            return None
        side = np.where(crossed & ~held, nearer, side * ~freed)
    return None


def descends(local: QuadraticModel, direction: Floats, shortest: float) -> bool:
    """Whether feasible points along a direction of negative curvature are as good as predicted.

    The step is the shortest whose gain stands out from rounding and from the point's own error.
    """
    at = local.at
    direction = direction / at.length(direction)
    gain = -0.5 * direction @ local.H @ direction
    if not gain > 0:
        return False
    # Along a flat direction the error may stay large, so only its part along this one counts.
    unit = direction / at.size / np.linalg.norm(direction / at.size)
    error = abs(unit @ (local.step[0] / at.size)) * np.abs(unit).max()
    # Whatever slope is left gains something too, along the step and on the way to a bound.
    slope = at.stationarity(local.y)
    noise = rounding(local) + PROBE * np.abs(slope) @ at.size + at.gaps(local.y).sum()
    shortest = max(shortest, CLEAR * max(error, abs(slope @ direction) / gain))
    lengths = max(shortest, (CLEAR * noise / gain) ** 0.5) * np.logspace(0, 3, 4)
    for t in lengths[lengths <= LOCAL]:
        if (there := _feasible_after(local, t * direction)) is not None:
            share = (at.objective - there.objective) / (gain * t**2)
            # What lies beyond a rise says nothing of this point.
            if 1 / _AS_PREDICTED <= share <= _AS_PREDICTED or share < -1:
                return bool(share > 0)
    return False


def better_nearby(local: QuadraticModel, direction: Floats) -> Floats | None:
    """The direction or its opposite, if no short step is worse and a longer one is better."""
    at, noise = local.at, CLEAR * rounding(local)
    if not at.length(direction) > 0:
        return None
    for way in (direction, -direction):
        lengths = WIDE * np.logspace(0, -3, 4) / at.length(way)
        steps = (_feasible_after(local, t * way) for t in lengths)
        gains = (-np.inf if there is None else at.objective - there.objective for there in steps)
        if not (longest := next(gains)) > noise:
            continue
        # Beside a flat minimum a step gains a little too, but a longer one overshoots.
        if -noise < next(gains) < longest / _AS_PREDICTED and all(gain > -noise for gain in gains):
            return way
    return None
