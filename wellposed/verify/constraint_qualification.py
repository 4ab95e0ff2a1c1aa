"""Which rows are active, and which of them break the constraint qualification (LICQ)."""

from dataclasses import dataclass

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.kkt.reduced_hessian import row_max, scaled
from wellposed.kkt.reduced_hessian_sparse import projector
from wellposed.nlp.point import Point, jitter, positive
from wellposed.nlp.residuals import groups
from wellposed.nlp.tolerances import CLEAR, DEPENDENT, PROBE, SOFT, WIDE, reach
from wellposed.verify.finding import Finding, Reason

# A gradient is about to vanish if it is this far below those of its constraint's other rows, and
# a move this short would change it by its own size. These only word a remark.
_FAINT, _SHORT_LIVED = 0.05, 3e-3


@dataclass(frozen=True, eq=False)
class Rows:
    """Masks over the constraints followed by the variables' bounds, and each row's nearer side."""

    side: Floats
    active: Mask
    weak: Mask
    constant: Mask
    vanishing: Mask
    dependent: Mask


def activity(found: Finding, tolerance: float) -> tuple[Point, Mask, Mask]:
    """The KKT point beside the given one or else that itself, its active rows and the weak ones."""
    local = found.local if found.exact and found.reason is not Reason.FAR else None
    at = found.at if local is None else local.at
    distance, y = np.abs(at.room()[1]), found.y if local is None else local.y
    largest = groups(at.problem.functions).largest(at.forces(y) * at.size)
    work = np.abs(y) * at.steepness
    if local is None or found.weak is None:
        pressed = work > reach(tolerance) * largest
        active = distance <= np.where(pressed, reach(tolerance), tolerance)
        return at, active, np.zeros(len(y), bool)
    active = local.held | found.weak | at.equal
    return at, active, found.weak & (np.abs(y) <= local.noise)


def classify(
    found: Finding, blocks: list[slice], tolerance: float, own: Mask | bool = True
) -> Rows:
    """Sort the rows. `blocks` are those that were declared together, and `own` is the user's."""
    (at, active, weak), local = activity(found, tolerance), found.local
    side, distance = at.room()
    near, nothing = np.abs(distance) <= reach(tolerance), np.zeros(len(side), bool)
    constant = active & (np.diff(at.normals.indptr) == 0)
    violated = found.violated & (np.diff(at.normals.indptr) > 0)
    if not (at.finite and (active | near | violated).any()):
        return Rows(side, active, weak, constant, nothing, nothing)

    lengths = row_max(scaled(at.normals, np.ones(len(side)), at.size))
    vanishing, threshold = (active | violated) & (lengths == 0), DEPENDENT
    if curved_rows(at.problem).any():
        # The length of the move in which a gradient would change by as much as its own size.
        lasts = PROBE * lengths / _change(at, PROBE * at.size * jitter(len(at.x)))
        vanishing |= (active | violated) & (lasts <= PROBE)
        # A small gradient does no harm at an optimum that Newton's method reaches at once.
        for rows in [] if found.reason in (Reason.VERTEX, Reason.CURVED) else blocks:
            faint = lengths[rows] <= _FAINT * (WIDE if found.settled else 1) * lengths[rows].max()
            vanishing[rows] |= faint & (active | near)[rows] & (lasts[rows] <= _SHORT_LIVED)
        threshold = DEPENDENT if found.settled else SOFT  # A solver stalls short of a cusp's tip.
        if local is not None and not found.settled and 0 < local.error < WIDE / 10:
            # Newton's method creeps towards a degenerate point: judge by where it is heading.
            change = _change(at, CLEAR * local.step[0])
            vanishing |= active & (lengths <= change)
            drift = (change / positive(lengths))[active & ~vanishing].max(initial=0)
            threshold = float(np.clip(drift, SOFT, reach(SOFT)))
    others, dependent = active & ~vanishing & own, nothing.copy()
    if others.any():
        if local and local.at is at and threshold == DEPENDENT and (others == local.held).all():
            space = local.reduced
        else:
            space = projector(scaled(at.normals[others], 1 / lengths[others], at.size), threshold)
        part = np.abs(space.torn_part(jitter(others.sum())))
        if part.max() > reach(SOFT):
            dependent[others] = part > max(SOFT, 10 * threshold) * part.max()
    active = active | (vanishing & ~violated)
    return Rows(side, active, weak & ~constant, constant, vanishing & ~constant, dependent)


def _change(at: Point, move: Floats) -> Floats:
    """How much each row's gradient changes in this move."""
    change = at.moved(move, clip=False).normals - at.normals
    return np.nan_to_num(row_max(scaled(change, np.ones(len(at.lower)), at.size)), posinf=0)
