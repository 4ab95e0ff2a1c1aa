"""The active-set kernel that solves one weighted lasso for each point, in the terms of frame.py.

The code is always the exact minimizer over its active anchors. Another anchor enters when its
gradient exceeds its weight, and an active one leaves when its coefficient reaches zero on the way.
That also swaps in an anchor that depends linearly on the active ones.

Float32 only nominates anchors, with a margin that covers its rounding. Each nominee is tested, and
every step is taken, in float64, so the answer is that of a float64 method.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from wellposed.models.lcc.coder.compiling import compiled
from wellposed.models.lcc.coder.frame import Codebook, aligned
from wellposed.models.lcc.coder.simd import (
    INDEX_MASK,
    LANES,
    LINE,
    Vector,
    dot_over,
    falling,
    gather,
    keyed,
    larger,
    largest,
    load,
    rekeyed,
    splat,
    store,
)
from wellposed.models.lcc.coder.sparse_rows import SparseRows

_EPS32 = 2.0**-24
_TOLERANCE = 4e-15  # of an optimality condition, relative to the terms in it
_SHORTLIST_FROM = 256  # with fewer anchors, pricing them all is quicker than keeping a shortlist
_CANCELLED = 1 / 64  # of its terms, below which a distance is summed from differences instead
_PRODUCT, _ROW, _THRESHOLD, _PRIORITY = range(0, 4 * LANES, LANES)  # the parts of a shortlist
_WORK_PER_CALL = 2e8  # operations after which the kernel returns, so that Ctrl-C is heard

# These functions allocate nothing, so they can do without numba's reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_inlined = njit(forceinline=True, fastmath={"reassoc", "contract"}, **_OPTIONS)


class Penalty(NamedTuple):
    """The weights wⱼ = locality ‖x - Bⱼ‖² + constant, and the constraints."""

    locality: float
    constant: float
    stiffness: float
    positive: bool


class Scratch(NamedTuple):
    """One point's state. The first nine have an entry for each active anchor."""

    active: np.ndarray
    phi: np.ndarray
    sign: np.ndarray
    lower: np.ndarray  # with `pivot`, the factors L D Lᵀ of the active anchors' Gram matrix
    pivot: np.ndarray
    h: np.ndarray  # L⁻¹ a
    y: np.ndarray  # L⁻¹ times the entering anchor's column
    move: np.ndarray
    phi32: np.ndarray
    shortlist_gram: np.ndarray
    shortlist: np.ndarray  # of one anchor in each lane
    threshold: np.ndarray  # a lower bound on each weight; infinity for an active or refused anchor
    floor: np.ndarray  # the same lower bound, never barred
    priority: np.ndarray
    refused: np.ndarray
    z: np.ndarray  # a sparse point, written out
    lines: np.ndarray


def scratch_for(book: Codebook) -> Scratch:
    """Allocate what one thread needs."""
    size, padded = min(len(book.W), book.W32.shape[1]) + 1, len(book.W32)
    return Scratch(
        active=np.empty(size, np.uint64),
        lower=np.empty((size, size)),
        phi32=np.empty(size, np.float32),
        shortlist_gram=aligned(size, LANES),
        shortlist=aligned(4 * LANES),
        z=aligned(2 * book.W.shape[1]).view(np.float64),
        lines=np.empty(book.W.shape[1] // LINE + 1, np.intp),
        refused=np.empty(padded, np.uint64),
        **{name: np.empty(size) for name in ("phi", "sign", "pivot", "h", "y", "move")},
        **{name: aligned(padded) for name in ("threshold", "floor", "priority")},
    )


@_inlined
def _correlate(book: Codebook, z: np.ndarray, c32: np.ndarray) -> None:
    """Write W z."""
    for j in range(0, len(c32), LANES):
        total = splat(0.0)
        for m in range(len(z)):
            total = total + splat(z[m]) * load(book.columns32, m * len(c32) + j)
        store(c32, j, total)


@_inlined
def _weigh(
    book: Codebook, penalty: Penalty, s: Scratch, c32: np.ndarray, square: float, offset: float
) -> int:
    """Bound every weight from below, rank the anchors by nearness, and return the nearest."""
    shrink = 1 - 2 * _EPS32 * (book.W.shape[1] + 16)
    own, tiny = splat((square + offset**2) * shrink), splat(1e-7)
    best = splat(0.0)
    for j in range(0, len(s.floor), LANES):
        norm, along = load(book.norm32, j), load(book.offset32, j)
        cross = load(c32, j) + splat(offset) * along
        distance = own + splat(shrink) * (norm * norm + along * along) - splat(2.0) * cross
        distance = larger(distance, splat(0.0))
        floor = splat(min(penalty.locality, 1e9)) * distance + splat(penalty.constant * shrink)
        store(s.floor, j, floor)
        store(s.threshold, j, floor)
        store(s.priority, j, falling(distance + tiny))
    for j in range(len(book.W), len(s.floor)):
        s.threshold[j], s.priority[j] = np.inf, 1e-30
    for j in range(0, len(s.floor), LANES):
        best = larger(best, keyed(load(s.priority, j), j))
    return largest(best) & INDEX_MASK


@_inlined
def _excess(gradient: Vector, threshold: Vector, norm: Vector, margin: Any, flip: Any) -> Vector:
    return larger(gradient, flip * gradient) + margin * norm + splat(1e-30) - threshold


@_inlined
def _price(
    book: Codebook, s: Scratch, c32: np.ndarray, k: int, nu: float, margin: Vector, flip: Vector
) -> Vector:
    """Keys of the most promising anchor in each lane. A negative key cannot enter."""
    stride, best = book.gram32.shape[1], keyed(splat(-1.0), 0)
    for j in range(0, len(s.floor), LANES):
        gradient = load(c32, j) + splat(nu) * load(book.a32, j)
        for i in range(k):
            gradient = gradient - splat(s.phi32[i]) * load(
                book.gram32, np.intp(s.active[i]) * stride + j
            )
        excess = _excess(gradient, load(s.threshold, j), load(book.norm32, j), margin, flip)
        best = larger(best, keyed(excess * load(s.priority, j), j))
    return best


@_inlined
def _shortlist(
    book: Codebook, penalty: Penalty, s: Scratch, c32: np.ndarray, k: int, keys: Vector
) -> None:
    """Gather what `_reprice` needs of the anchors in `keys`."""
    store(s.shortlist, _PRODUCT, gather(c32, 0, keys))
    store(s.shortlist, _ROW, gather(book.a32, 0, keys) if penalty.stiffness else splat(0.0))
    store(s.shortlist, _THRESHOLD, gather(s.threshold, 0, keys))
    store(s.shortlist, _PRIORITY, gather(s.priority, 0, keys))
    for i in range(k):
        row = gather(book.gram32, np.intp(s.active[i]) * book.gram32.shape[1], keys)
        store(s.shortlist_gram, i * LANES, row)


@_inlined
def _reprice(s: Scratch, k: int, nu: float, flip: Vector, keys: Vector) -> Vector:
    """The same as `_price`, for the shortlisted anchors alone, and with no margin."""
    gradient = load(s.shortlist, _PRODUCT) + splat(nu) * load(s.shortlist, _ROW)
    for i in range(k):
        gradient = gradient - splat(s.phi32[i]) * load(s.shortlist_gram, i * LANES)
    excess = _excess(gradient, load(s.shortlist, _THRESHOLD), splat(0.0), splat(0.0), flip)
    return rekeyed(excess * load(s.shortlist, _PRIORITY), keys)


@_inlined
def _forward(s: Scratch, k: int) -> None:
    """Replace y by L⁻¹ y."""
    L, y = s.lower, s.y
    for i in range(1, k % 4):
        y[i] -= L[i, 0] * y[0] + (L[2, 1] * y[1] if i == 2 else 0.0)
    for i in range(k % 4, k, 4):  # four rows at a time, since short loops are slow to leave
        p, q, r, t = y[i], y[i + 1], y[i + 2], y[i + 3]
        for m in range(i):
            p -= L[i, m] * y[m]
            q -= L[i + 1, m] * y[m]
            r -= L[i + 2, m] * y[m]
            t -= L[i + 3, m] * y[m]
        q -= L[i + 1, i] * p
        r -= L[i + 2, i] * p + L[i + 2, i + 1] * q
        t -= L[i + 3, i] * p + L[i + 3, i + 1] * q + L[i + 3, i + 2] * r
        y[i], y[i + 1], y[i + 2], y[i + 3] = p, q, r, t


@_inlined
def _backward(s: Scratch, k: int) -> None:
    """Replace `move` by L⁻ᵀ move."""
    L, x = s.lower, s.move
    for i in range(k - 4, -1, -4):
        t = x[i + 3]
        r = x[i + 2] - L[i + 3, i + 2] * t
        q = x[i + 1] - L[i + 3, i + 1] * t - L[i + 2, i + 1] * r
        p = x[i] - L[i + 3, i] * t - L[i + 2, i] * r - L[i + 1, i] * q
        x[i], x[i + 1], x[i + 2] = p, q, r
        for m in range(i):
            x[m] -= L[i, m] * p + L[i + 1, m] * q + L[i + 2, m] * r + L[i + 3, m] * t
    if k % 4 == 3:
        x[1] -= L[2, 1] * x[2]
        x[0] -= L[2, 0] * x[2]
    if k % 4 >= 2:
        x[0] -= L[1, 0] * x[1]


@_inlined
def _drop(s: Scratch, k: int, gone: int) -> None:
    """Remove one of k active anchors: a rank-one update of the factors below it, and of h and y."""
    weight, h, y = s.pivot[gone], s.h[gone], s.y[gone]
    s.threshold[s.active[gone]] = s.floor[s.active[gone]]
    for i in range(gone, k - 1):
        s.active[i], s.phi[i], s.sign[i] = s.active[i + 1], s.phi[i + 1], s.sign[i + 1]
        for m in range(gone):
            s.lower[i, m] = s.lower[i + 1, m]
        p = s.lower[i + 1, gone]
        for m in range(gone, i):  # `move` holds each p, and the factors' diagonal each multiplier
            p -= s.move[m] * s.lower[i + 1, m + 1]
            s.lower[i, m] = s.lower[i + 1, m + 1] + s.lower[m, m] * p
        pivot = s.pivot[i + 1] + weight * p * p
        s.move[i], s.lower[i, i] = p, weight * p / pivot
        weight *= s.pivot[i + 1] / pivot
        s.pivot[i] = pivot
        s.h[i], s.y[i] = s.h[i + 1] + p * h, s.y[i + 1] + p * y
        h -= s.lower[i, i] * s.h[i]
        y -= s.lower[i, i] * s.y[i]
    for m in range(LANES * gone, LANES * (k - 1), LANES):
        store(s.shortlist_gram, m, load(s.shortlist_gram, m + LANES))


@_inlined
def _alone(
    book: Codebook, penalty: Penalty, s: Scratch, j: int, c: float, w: float, b: float
) -> tuple[int, float]:
    """Solve with anchor j alone. Return the number of active anchors and the row's multiplier."""
    a, square, stiffness = book.a[j], book.gram[j, j], penalty.stiffness
    if stiffness == np.inf:
        phi = sign = 1.0
    else:
        pull = c + stiffness * a * b
        sign = 1.0 if pull > 0 or penalty.positive else -1.0
        if sign * pull <= w or square == 0:
            return 0, stiffness * b
        phi = (pull - sign * w) / (square + stiffness * a * a)
    s.active[0], s.phi[0], s.sign[0], s.pivot[0], s.h[0] = j, phi, sign, square, a
    if abs(a) < 0.5:  # of two equal forms, the one that does not cancel
        return 1, stiffness * (b - a * phi)
    return 1, (square * phi - c + sign * w) / a


@_inlined
def _enter(
    book: Codebook,
    penalty: Penalty,
    s: Scratch,
    j: int,
    c: float,
    w: float,
    b: float,
    k: int,
    nu: float,
    size: float,
) -> tuple[bool, int, float]:
    """Bring anchor j in if that lowers the objective. Return whether it did, and the new k, ν."""
    if k == 0:
        k, nu = _alone(book, penalty, s, j, c, w, b)
        return k > 0, k, nu
    a, square = book.a[j], book.gram[j, j]
    gradient = c + nu * a
    for i in range(k):
        s.y[i] = book.gram[j, s.active[i]]
        gradient -= s.y[i] * s.phi[i]
    sign = 1.0 if gradient > 0 or penalty.positive else -1.0
    excess, phi = sign * gradient - w, 0.0
    if excess <= _TOLERANCE * size * book.norm[j]:
        return False, k, nu
    _forward(s, k)
    while True:
        # How the active coefficients and ν change with φⱼ, if they are to stay optimal.
        pivot, h, turn = square, a, 0.0
        for i in range(k):
            s.move[i] = s.lower[k, i] = s.y[i] / s.pivot[i]
            pivot -= s.move[i] * s.y[i]
            h -= s.move[i] * s.h[i]
        if penalty.stiffness:
            give = 1 / penalty.stiffness
            for i in range(k):
                give += s.h[i] * s.h[i] / s.pivot[i]
            turn = h / give
            for i in range(k):
                s.move[i] += turn * s.h[i] / s.pivot[i]
        _backward(s, k)
        reach, rate, gone = book.norm[j], 0.0, -1
        for i in range(k):
            reach += abs(s.move[i]) * book.norm[s.active[i]]
            closing = sign * s.sign[i] * s.move[i] / (abs(s.phi[i]) + 1e-300)
            if closing > rate:
                rate, gone = closing, i
        if phi == 0 and excess <= _TOLERANCE * size * reach:
            return False, k, nu
        dependent = k == len(s.phi) - 1 or pivot <= 2e-16 * reach * reach
        pivot = max(pivot, 2e-16 * reach * reach)
        curvature = 0.0 if dependent and phi == 0 else pivot + turn * h
        blocked = excess * rate > curvature
        if not blocked and curvature == 0:
            return False, k, nu
        step = 1 / rate if blocked else excess / curvature
        for i in range(k):
            s.phi[i] -= sign * step * s.move[i]
        phi += sign * step
        nu -= sign * step * turn
        if not blocked:
            s.active[k], s.phi[k], s.sign[k], s.pivot[k], s.h[k] = j, phi, sign, pivot, h
            return True, k + 1, nu
        excess = max(excess - step * curvature, 0.0)
        _drop(s, k, gone)
        k -= 1
        if k == 0:
            k, nu = _alone(book, penalty, s, j, c, w, b)
            return True, k, nu


@_inlined
def _spread(rows: SparseRows, row: int, s: Scratch) -> int:
    """Write a sparse row out as `s.z`, and list and count the lines in which it is not zero."""
    for m in range(len(s.z)):
        s.z[m] = 0.0
    count, last = 0, -1
    for m in range(rows.starts[row], rows.starts[row + 1]):
        s.z[rows.places[m]] = rows.values[m]
        s.lines[count] = line = int(rows.places[m]) & -LINE
        count, last = count + (line != last), line
    return count


@_inlined
def _meet(
    book: Codebook, z: np.ndarray, lines: np.ndarray, square: float, j: int
) -> tuple[float, float]:
    """Return zᵀWⱼ and ‖z - Wⱼ‖². If there are `lines`, z is zero outside them."""
    if len(lines):
        c, terms = dot_over(z, book.W[j], lines), square + book.gram[j, j]
        if terms - 2 * c > _CANCELLED * terms:
            return c, terms - 2 * c
    c = distance = 0.0
    for m in range(len(z)):
        c += z[m] * book.W[j, m]
        distance += (z[m] - book.W[j, m]) ** 2
    return c, distance


@_inlined
def _solve(
    book: Codebook,
    penalty: Penalty,
    s: Scratch,
    z: np.ndarray,
    lines: np.ndarray,
    c32: np.ndarray,
    offset: float,
) -> tuple[int, int]:
    """Code one point. Return the number of active anchors, or -1 on failure, and of trials."""
    count, width = book.W.shape
    square = 0.0
    for m in range(width):
        square += z[m] * z[m]
    if not square + offset**2 < 1e24:
        return -1, 0
    length, stride = np.sqrt(square), book.gram32.shape[1]
    b = 1 + offset / np.sqrt(penalty.stiffness) if penalty.stiffness else 0.0
    j = _weigh(book, penalty, s, c32, square, offset)
    flip, keys = splat(1.0 if penalty.positive else -1.0), splat(0.0)
    k, nu, size, refusals, shortlisted = 0, 0.0, length, 0, False
    # Steps far beyond the usual number can only be rounding's, so the tolerance then grows.
    patience, slack = 200 + 20 * len(s.phi), 1.0
    for trial in range(1, 1000 * (count + 10)):
        c, distance = _meet(book, z, lines, square, j)
        distance += (offset - book.offset[j]) ** 2
        if distance == 0 and penalty.constant == 0 and square > 0:
            s.active[0], s.phi[0] = j, 1.0
            return 1, trial
        w = penalty.locality * distance + penalty.constant
        entered, k, nu = _enter(book, penalty, s, j, c, w, b, k, nu, size * slack)
        if entered:
            patience -= 1
            slack *= 1.0 if patience > 0 else 1.2
            for i in range(refusals):
                s.threshold[s.refused[i]] = s.floor[s.refused[i]]
            refusals = 0
        if not entered or k == 0:
            s.refused[refusals] = j
            refusals += 1
        s.threshold[j] = np.inf
        size = length + 2 * abs(nu)
        for i in range(k):
            s.phi32[i] = s.phi[i]
            size += abs(s.phi[i]) * book.norm[s.active[i]]
        margin = splat(_EPS32 * (width * length + (k + 8) * size))
        key = -1
        if shortlisted and entered and k > 0:
            store(s.shortlist_gram, (k - 1) * LANES, gather(book.gram32, j * stride, keys))
            s.shortlist[_THRESHOLD + j % LANES] = np.inf
            key = largest(_reprice(s, k, nu, flip, keys))
        if key < 0:
            keys = _price(book, s, c32, k, nu, margin, flip)
            key = largest(keys)
            if key < 0:
                return k, trial
            shortlisted = count >= _SHORTLIST_FROM
            if shortlisted:
                _shortlist(book, penalty, s, c32, k, keys)
        j = key & INDEX_MASK
    return -1, 1


@compiled(**_OPTIONS)
def code_rows(
    book: Codebook,
    penalty: Penalty,
    s: Scratch,
    Z: np.ndarray,
    sparse: SparseRows,
    C32: np.ndarray,
    offset: np.ndarray,
    order: np.ndarray,
    counts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int]:
    """Code the first points of `order`, as many as fit in a short time and in `values`.

    They are the rows of Z or, if it has none, of `sparse`. C32 is Z Wᵀ, or one spare row if
    `book.columns32` is there to form it from. Returns the numbers of rows and of values written.
    A row that cannot be coded ends the call, with a count of -1 if it is out of range and of -2 if
    the method cycled.
    """
    used, work = 0, 0.0
    for done, row in enumerate(order):
        if used + len(s.phi) > len(values) or work > _WORK_PER_CALL:
            return done, used
        c32 = C32[0 if len(book.columns32) else row]
        if len(book.columns32):
            _correlate(book, Z[row], c32)
        z, lines = (Z[row], 0) if len(Z) else (s.z, _spread(sparse, row, s))
        k, trials = _solve(book, penalty, s, z, s.lines[:lines], c32, offset[row])
        if k < 0:
            counts[done] = -1 - trials
            return done + 1, used
        work += trials * (k * k + Z.shape[1] + len(s.floor))
        first = used
        for i in range(k):
            if s.phi[i] * s.sign[i] > 0 or k == 1:
                at = used
                while at > first and columns[at - 1] > np.intp(s.active[i]):
                    columns[at], values[at] = columns[at - 1], values[at - 1]
                    at -= 1
                columns[at], values[at] = s.active[i], s.phi[i]
                used += 1
        counts[done] = used - first
        if penalty.stiffness == np.inf:
            total = 0.0
            for at in range(first, used):
                total += values[at]
            for at in range(first, used):
                values[at] /= total
    return len(order), used
