"""Whether other points are just as good as an optimum."""

import numpy as np
import scipy.sparse as sp

from wellposed.kkt.quadratic_model import curved_rows
from wellposed.nlp.point import jitter
from wellposed.nlp.tolerances import DEPENDENT
from wellposed.verify.constraint_qualification import activity
from wellposed.verify.finding import Finding
from wellposed.verify.linear_programs import Polyhedron, equilibrated
from wellposed.verify.verdict import Verdict

MAX_VARIABLES = 2000  # An LP is solved, and with curved rows a rank is found densely.


def _rank(matrix: sp.csr_array) -> int:
    dense = equilibrated(matrix)[0].toarray()
    return int(np.linalg.matrix_rank(dense, rtol=np.sqrt(DEPENDENT))) if matrix.nnz else 0


@np.errstate(all="ignore")
def is_one_of_many(found: Finding, tolerance: float, own: int) -> bool:
    """Whether a curve of equally good feasible points leaves an optimum. False if it is unknown.

    It needs a direction that keeps each row with a multiplier, leaves the others to their feasible
    side, and on which the objective is constant. By the implicit function theorem a curve then
    follows it, if the curved rows are independent. One of the first `own` variables must move.
    """
    problem = found.at.problem
    if found.verdict is not Verdict.LOCAL_OPTIMUM or found.isolated or problem.n > MAX_VARIABLES:
        return False
    if found.local is None or not found.exact or problem.functions.has_kinks:
        return False
    at, active, weak = activity(found, tolerance)
    pressed = active & ~weak & (np.abs(found.local.y) > found.local.noise)
    curved = active & curved_rows(problem)
    # The objective stays exactly as it is in a move that these rows leave at zero.
    if problem.functions.is_quadratic[0] and not (curved & pressed).any():
        level = sp.csr_array(problem.hessian(at.x, np.zeros(problem.m)))
        level = sp.vstack([level, at.gradient[None]], "csr") if curved.any() else level
    else:
        level = sp.eye_array(problem.n, format="csr")[problem.functions.column_support]
    if curved.any():
        straight = sp.vstack([at.normals[active & ~curved], level], "csr")
        if _rank(sp.vstack([straight, at.normals[curved]], "csr")) < _rank(straight) + curved.sum():
            return False
    held, side = (pressed | curved | at.equal)[active], at.room()[0][active]
    aim = jitter(problem.n) / at.size * (np.arange(problem.n) < own)
    zeros = np.zeros(level.shape[0] + 1)
    lower = np.append(np.where(held | (side < 0), 0, -np.inf), zeros)
    upper = np.append(np.where(held | (side > 0), 0, np.inf), zeros)
    rows = sp.vstack([at.normals[active], level, aim[None]], "csr")
    return bool(
        np.isinf(Polyhedron(rows, lower, upper).extent(len(lower) - 1, -np.inf, np.inf)).any()
    )
