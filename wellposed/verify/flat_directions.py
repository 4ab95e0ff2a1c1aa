"""Optima with flat directions, where second derivatives alone decide nothing.

Each test follows the floor of the valley: it moves along a flat direction, and then minimizes over
the curved ones. A straight line would not do, since (y - x²)(y - 2x²) rises along every line
through the origin and is a saddle. Slopes are compared first, so an offset does no harm.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Mask
from wellposed.kkt.quadratic_model import QuadraticModel, is_qp
from wellposed.kkt.reduced_hessian import part_of, rows_of, scaled
from wellposed.nlp import sizes
from wellposed.nlp.point import Point, jitter
from wellposed.nlp.tolerances import (
    CLEAR,
    DOUBT,
    EXACT,
    HIDDEN_ROUNDING,
    HORIZON,
    LOCAL,
    PROBE,
    ROUNDING,
    SOFT,
    STRAIGHT,
    TINY,
    WIDE,
    reach,
)

# Strides along one side of a manifold, those that fail included. Each is a factorization.
_EFFORT, _FEWEST, _MOST = 30_000, 24, 80
_FEW = 100  # variables of a large model, which are moved alone by dense algebra
_CHORDS = 20  # steps that bring them back onto the floor
_DRAWS = 5  # Two random directions of a plane are parallel once in 1,000 times, and these never.
_SHORT = reach(SOFT)  # A projection shorter than this share of a random vector is no direction.


def flat_direction(local: QuadraticModel, seed: int = 0) -> Floats | None:
    """A random flat direction, equilibrated and of length 1; None if there is none."""
    v = local.reduced.flat_part(jitter(local.problem.n, seed))
    return v / np.linalg.norm(v) if np.linalg.norm(v) > _SHORT else None


def repeated(local: QuadraticModel) -> Mask:
    """The variables that enter only linearly, and just as an earlier one does, up to a factor.

    Trading one for the other changes neither the objective nor a held row, however far it goes. So
    a point that is optimal with these variables kept where they are is optimal.
    """
    functions, found = local.problem.functions, np.zeros(local.problem.n, bool)
    linear = ~local.held[local.problem.m :]
    linear[np.concatenate(functions.hessian_pattern)] = False
    if linear.sum() < 2 or functions.has_kinks:
        return found
    variables = np.flatnonzero(linear)
    terms = sp.vstack([local.A, sp.csr_array(local.at.gradient[None])], "csr")[
        :, variables
    ].T.tocsr()
    terms.eliminate_zeros()
    filled = np.diff(terms.indptr) > 0
    variables, terms = variables[filled], terms[filled]
    terms.data /= terms.data[terms.indptr[:-1]].repeat(np.diff(terms.indptr))
    order = np.argsort(terms @ jitter(terms.shape[1]), kind="stable")
    found[variables[order[1:]]] = np.diff((terms[order[1:]] != terms[order[:-1]]).indptr) == 0
    return found


def _stepped(at: Point, step: Floats, length: float) -> Point | None:
    """Weak bounds may be crossed, where the functions are sure to be defined or nearly so."""
    there, problem = at.moved(step, clip=False), at.problem
    if length > WIDE and not np.isfinite(np.append(*problem.functions.degrees)).all():
        beyond = np.maximum(problem.lower - there.x, there.x - problem.upper)
        if (beyond > ROUNDING * np.abs(there.x)).any():
            return None
    return there if there.finite else None


def _along(
    local: QuadraticModel, v: Floats, length: float, blur: float = 0.0
) -> tuple[Point, Floats] | None:
    """The valley's floor after a step along v, with its multipliers; None if it was not reached."""
    at, step = local.at, v * local.scales[2]
    step = step * length / at.length(step)
    if (there := _stepped(at, step, length)) is None:
        return None
    there, y, left = local.settle(there, local.y, clip=False)
    arrived = left <= EXACT * max(1, at.length(there.x)) or (
        left <= blur and _holds_rows(local, there)
    )
    return (there, y) if arrived and at.length(there.x - at.x - step) <= length / 2 else None


def fills_null_space(local: QuadraticModel) -> bool:
    """Whether stationary points go on in every flat direction, and so form a manifold of optima.

    A smooth slope that vanishes along a random curve vanishes all around. The curve is followed
    far, since the slope of y² - x⁸ is lost to rounding near the origin.
    """
    v = flat_direction(local)
    if v is None or not local.is_level(local.at, local.y):
        return False
    # In a large model the floor itself is only known up to the steps that rounding causes.
    width = 0.0 if local.reduced.exact else min(local.blur, PROBE)
    few = not local.reduced.exact and np.count_nonzero(np.abs(v) > PROBE) <= _FEW
    walks = (_Alone, _Together) if few else (_Together,)
    return all(
        any(_goes_on(walk(local, way, width).take, width, len(v)) for walk in walks)
        for way in (v, -v)
    )


def _goes_on(take: Callable[[float], bool | None], width: float, size: int) -> bool:
    """Whether strides stay level far enough. `take` says whether one did, or None if it failed."""
    stride, covered, growth = max(PROBE / CLEAR, CLEAR * width), 0.0, CLEAR
    for _ in range(int(np.clip(_EFFORT / size, _FEWEST, _MOST))):
        checkpoint()
        if (level := take(stride)) is None:
            stride, growth = (stride / 4, 2) if growth == CLEAR else (stride / 2, 1.3)
            continue
        if not level:
            return False
        covered += stride
        if covered >= (HORIZON if growth == CLEAR else 1 if growth == 2 else LOCAL):
            break
        stride = min(stride * growth, max(WIDE, CLEAR * covered * (covered > WIDE / 2)))
    return covered >= LOCAL / 2


class _Together:
    """A walk along the valley's floor, which all variables and multipliers follow."""

    def __init__(self, local: QuadraticModel, v: Floats, width: float) -> None:
        self._local, self._v, self._width, self._doubts = local, v, width, 0
        self._start, self._turned = _height(local, local.at, local.y), True

    def take(self, stride: float) -> bool | None:
        local = self._local
        if not (local.finite and self._turned):
            return None if self._turned else False
        if (found := _along(local, self._v, stride, self._width)) is None:
            return None
        # The valley may have turned, and the old flat directions would then blur the slope.
        ahead = local.revised(*found, local.side) if stride > _SHORT else local
        nearest = ahead if ahead.finite else local
        signal = nearest.slope(*found)[1]
        self._doubts += signal > DOUBT  # One faint slope could be a freak of rounding.
        if not signal <= CLEAR or self._doubts > 1 or not _holds_rows(local, found[0]):
            return False
        if not _is_as_high(_height(nearest, *found), self._start):
            return False
        if ahead is not local and ahead.finite:
            self._v = ahead.reduced.flat_part((found[0].x - local.at.x) / ahead.scales[2])
            self._turned = local.at.length(self._v * ahead.scales[2]) > stride / 4
        self._local = ahead
        return True


class _Alone:
    """The same for a few variables, while all else stays put. That takes no sparse factorization.

    Each point must meet the first-order conditions of the whole model as well as rounding allows.
    """

    def __init__(self, local: QuadraticModel, v: Floats, width: float) -> None:
        self._local, self._at, self._moving = local, local.at, np.abs(v) > PROBE
        self._v, self._start = v[self._moving], _lagrangian(local, local.at, local.y)
        self._left = self._residual(local.at)
        self._linearize(local.H)

    def _residual(self, at: Point) -> Floats:
        (unit, rows, columns), local = self._local.scales, self._local
        return np.append(at.stationarity(local.y) * columns / unit, local.miss(at) * rows)

    def _linearize(self, H: sp.csr_array) -> None:
        """The inverse of the residual's derivative, and the heading's part that leaves it alone."""
        (unit, rows, columns), local = self._local.scales, self._local
        own = columns[self._moving]
        bends = scaled(part_of(H, np.ones(len(columns), bool), self._moving), columns / unit, own)
        slopes = scaled(part_of(self._at.normals, local.held, self._moving), rows, own)
        touched = [np.diff(part.indptr) > 0 for part in (bends, slopes)]
        parts = (rows_of(*pair).toarray() for pair in zip((bends, slopes), touched, strict=True))
        self._touched = np.concatenate(touched)
        matrix = np.nan_to_num(np.vstack(list(parts)), posinf=0, neginf=0)
        self._inverse = scipy.linalg.pinv(matrix, atol=local.soft, rtol=0)
        self._v = self._v - self._inverse @ (matrix @ self._v)

    def _move(self, v: Floats) -> Floats:
        step = np.zeros(len(self._moving))
        step[self._moving] = v
        return np.asarray(step * self._local.scales[2])

    def take(self, stride: float) -> bool | None:
        local, at, step = self._local, self._at, self._move(self._v)
        if not np.linalg.norm(self._v) > 1 / CLEAR:
            return False
        there, before = _stepped(at, step := step * stride / at.length(step), stride), stride
        inverse, last = self._inverse, None
        for _ in range(_CHORDS):
            if there is None or not there.finite:
                return None
            if local.is_rounding(there, local.y):
                break
            miss = (self._left - self._residual(there))[self._touched]
            if last is not None and (mended := last - miss).any():  # Broyden's update
                inverse = inverse + np.outer(inverse @ miss, mended / (mended @ mended))
            back, last = self._move(inverse @ miss), miss
            if not (length := at.length(back)) < before / 2:
                return False if length <= EXACT else None
            there, before = there.moved(back, clip=False), length
        else:
            return None
        self._at = there
        if stride > _SHORT:
            self._linearize(local.hessian(there, local.y))
        return _is_as_high(_lagrangian(local, there, local.y), self._start)


def _is_as_high(here: tuple[float, float], start: tuple[float, float]) -> bool:
    noise = here[1] + start[1]
    return bool(-DOUBT * noise <= here[0] - start[0] <= CLEAR * noise)


def _lagrangian(local: QuadraticModel, at: Point, y: Floats) -> tuple[float, float]:
    """The objective once the rows are met, to first order, and its rounding error."""
    height = at.objective + y[local.held] @ local.miss(at)
    rounding = np.abs(y[local.held]) @ at.rounding[local.held]
    return height, rounding + ROUNDING * (abs(height) + at.forces(y) @ np.abs(at.x))


def _height(local: QuadraticModel, at: Point, y: Floats) -> tuple[float, float]:
    """The objective on the valley's floor, and what rounding and the point's error do to it."""
    (height, rounding), lengths = _lagrangian(local, at, y), ROUNDING * np.abs(at.x)
    moves = [local.newton(at, y)[0], *(lengths * jitter(len(at.x), seed) for seed in (1, 2, 3))]
    points = (at.moved(move, clip=False) for move in moves)
    around = [point.objective + y[local.held] @ local.miss(point) for point in points]
    return height, np.abs(np.subtract(around, height)).max() + rounding


def _holds_rows(local: QuadraticModel, there: Point) -> bool:
    """Dependent rows that only touch share a tangent, but part along it."""
    allowed = HIDDEN_ROUNDING * there.steepness + CLEAR * there.rounding
    return bool((np.abs(local.miss(there)) <= allowed[local.held]).all())


def _slope(local: QuadraticModel, at: Point, y: Floats, v: Floats) -> float:
    """The Lagrangian's slope along v, or 0 if it does not stand out from its noise."""
    way = v * local.scales[2]
    slope = float(at.stationarity(y) @ way)
    noise = max(abs(tremor @ way) for tremor in local.tremors(at, y))
    return slope if abs(slope) > CLEAR * (noise + ROUNDING * at.forces(y) @ np.abs(way)) else 0.0


def _slope_on_floor(local: QuadraticModel, at: Point, y: Floats, v: Floats) -> float:
    """The same, or 0 if it may come from what is left across a valley that has turned."""
    if not (slope := _slope(local, at, y, v)):
        return 0.0
    way, (step, change) = v * local.scales[2], local.newton(at, y)
    moves = [(step, y + change), (ROUNDING * at.x * jitter(len(way)), y)]
    around = (at.moved(move, clip=False).stationarity(there) @ way for move, there in moves)
    return slope if all(CLEAR * abs(other - slope) < abs(slope) for other in around) else 0.0


def rises_both_ways(local: QuadraticModel, radius: float) -> bool:
    """Whether there is one flat direction, along which the floor only rises on either side."""
    v, *others = (flat_direction(local, seed) for seed in range(_DRAWS))
    if v is None or any(other is None or abs(v @ other) < 1 - SOFT for other in others):
        return False
    # Newton's method stops a little way off, and up to there the floor does fall.
    way = v * local.scales[2]
    slope, curvature = _slope(local, local.at, local.y, v), way @ local.H @ way
    off = CLEAR * abs(slope / curvature) * local.at.length(way) if slope else 0.0
    lengths = radius * np.logspace(-6, 0, 13)

    def rises(v: Floats) -> bool:
        slopes = [0.0, 0.0]
        for length in lengths[lengths >= off]:
            if (found := _along(local, v, length)) is None:
                return False
            slopes.append(_slope_on_floor(local, *found, v))
        # One slope could be a freak of rounding. A true one grows faster than the length.
        return min(slopes) >= 0 and 0 < slopes[-2] * lengths[-1] < slopes[-1] * lengths[-2]

    return rises(v) and rises(-v)


def is_straight(local: QuadraticModel) -> bool:
    """Whether a convex model's flat directions have no curvature, rather than too little to use.

    In an ill-conditioned fit they do have some, and a better point may then lie far along them.
    """
    if (v := flat_direction(local)) is None:
        return True
    at, (unit, _, columns) = local.at, local.scales
    way = v * columns
    if not is_qp(local.problem):
        return bool(way @ local.H @ way <= CLEAR * ROUNDING * unit)
    # Slopes far along it resolve much less curvature than the Hessian's rounded entries do.
    length = HORIZON * np.abs(np.maximum(at.size, np.abs(at.x)) / columns).max()
    there = at.moved(length * way, clip=False)
    bend = (there.gradient - at.gradient) @ way
    noise = max(abs(tremor @ way) for tremor in local.tremors(there, 0 * local.y))
    return bool(bend <= CLEAR * noise + STRAIGHT * unit * length)


def fades(local: QuadraticModel, v: Floats | None) -> bool:
    """Whether the objective rises far along v on one side only, as exp(x) does from far below 0.

    A smooth function cannot be level and then rise, so its slope here is only lost to rounding.
    """
    at, problem = local.at, local.problem
    if v is None or np.isfinite(problem.functions.degrees[0]) or problem.functions.has_kinks:
        return False
    slopes = []
    for way in (v, -v):
        step = way * local.scales[2] / at.length(way * local.scales[2])
        room = np.abs(np.where(step > 0, problem.upper, problem.lower) - at.x) / np.abs(step)
        share = min(1, (1 - 1 / CLEAR) * room[np.abs(step) > SOFT * at.size].min())
        if share < WIDE:
            return False
        slopes.append(_slope(local, at.moved(share * step), local.y, way))
    return bool(max(slopes) > 0 and min(slopes) < EXACT * max(slopes))


def underflows(local: QuadraticModel) -> bool:
    """Whether a smooth model ignores variables all around here, but not at their start or 0."""
    at, problem = local.at, local.problem
    free = ~local.held[problem.m :]
    if is_qp(problem) or not (numb := free & (at.forces(local.y) <= TINY)).any():
        return False
    for sign in (1, -1):
        numb &= at.shaken(numb * _SHORT * at.size, 0, sign).forces(local.y) <= TINY
    if not numb.any() or problem.functions.has_kinks:
        return False
    ends = (at.moved(numb * (place - at.x)) for place in (sizes.origin(problem), 0))
    return any((end.forces(local.y)[numb] > TINY).any() for end in ends)


def turns_back(local: QuadraticModel, direction: Floats, length: float) -> bool:
    """Whether a convex model's slope has turned uphill this far along a direction."""
    there = local.at.moved(direction * length / local.at.length(direction))
    return bool(there.stationarity(local.y) @ direction > 0)


def is_at_floor(local: QuadraticModel) -> bool:
    """Whether the objective has the least value that its form allows, as squares have at zero."""
    at, problem = local.at, local.problem
    above = at.objective - problem.functions.objective_floor(
        problem.p, problem.lower, problem.upper
    )
    if not np.isfinite(above):
        return False

    def rise(lengths: Floats) -> float:
        around = (at.shaken(lengths, seed, sign) for seed in (1, 2) for sign in (1, -1))
        return max(there.objective for there in around) - at.objective

    # What is left must be no more than the point's own error makes: Newton's step gains over half
    # of any power. And no offset may round away what a small move does.
    blur = EXACT * at.magnitude + CLEAR * ROUNDING * at.size
    gain = abs(at.objective - at.moved(local.step[0]).objective)
    resolved = ROUNDING * abs(at.objective) <= rise(CLEAR * PROBE * at.size)
    return bool(above <= rise(blur) + 2 * gain and resolved)
