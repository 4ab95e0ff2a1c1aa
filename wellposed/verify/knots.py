"""The multipliers that a knot of a table leaves open.

If the active rows by themselves hold a table's operand on a knot, the optimal value has a corner.
Within one piece, the knot is a bound that can take any share of those rows' force, so their
multipliers there need not lie between the two slopes of the corner.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import norm, splu

from wellposed._types import Mask
from wellposed.nlp.point import Point, jitter, positive
from wellposed.nlp.tolerances import CLEAR, ROW_SHIFT, TOLERANCE


@np.errstate(all="ignore")
def tied_to_knots(at: Point, pieces: Mask) -> Mask:
    """The active rows in a linear dependency with a bound of `pieces`, which marks variables."""
    problem = at.problem
    active = at.equal | (at.room()[1] <= CLEAR * TOLERANCE)
    active[problem.m :] |= problem.discrete
    rows = at.normals[np.flatnonzero(active)] @ sp.diags_array(at.size)
    rows.data = np.nan_to_num(rows.data, posinf=0, neginf=0)
    rows = sp.diags_array(1 / positive(norm(rows, axis=1))) @ rows
    shift = sp.eye_array(rows.shape[0]) * ROW_SHIFT
    factors = splu(
        sp.block_array([[sp.eye_array(problem.n), rows.T], [rows, -shift]], format="csc")
    )
    # Each pass leaves, of a combination of the rows, only what adds up to zero.
    knots = np.append(np.zeros(problem.m, bool), pieces) & ~at.equal
    weights = (knots * jitter(len(knots)))[active]
    for _ in range(2):
        weights = -ROW_SHIFT * factors.solve(np.append(np.zeros(problem.n), weights))[problem.n :]
    tied = np.zeros(len(active), bool)
    tied[active] = np.abs(weights) > TOLERANCE
    return tied
