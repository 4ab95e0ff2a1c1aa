"""The multipliers that a knot of a table leaves open.

If the active rows by themselves hold a table's operand on a knot, the optimal value has a corner.
Within one piece, the knot is a bound that can take any share of those rows' force, so their
multipliers there need not lie between the two slopes of the corner.
"""

import numpy as np

from wellposed._types import Mask
from wellposed.kkt.reduced_hessian import row_max, scaled
from wellposed.kkt.reduced_hessian_sparse import projector
from wellposed.nlp.point import Point, jitter, positive
from wellposed.nlp.tolerances import CLEAR, TOLERANCE


@np.errstate(all="ignore")
def tied_to_knots(at: Point, pieces: Mask) -> Mask:
    """The active rows in a linear dependency with a bound of `pieces`, which marks variables."""
    problem = at.problem
    active = at.equal | (at.room()[1] <= CLEAR * TOLERANCE)
    active[problem.m :] |= problem.discrete
    rows = scaled(at.normals[np.flatnonzero(active)], np.ones(active.sum()), at.size)
    rows.data = np.nan_to_num(rows.data, posinf=0, neginf=0)
    rows = scaled(rows, 1 / positive(row_max(rows)), np.ones(problem.n))
    knots = np.append(np.zeros(problem.m, bool), pieces) & ~at.equal
    weights = projector(rows).torn_part((knots * jitter(len(knots)))[active])
    tied = np.zeros(len(active), bool)
    tied[active] = np.abs(weights) > TOLERANCE
    return tied
