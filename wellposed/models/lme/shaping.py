"""Move g's weights until every row on its shape holds.

For a fixed embedding those rows are linear in alpha, so this is a small least-squares problem. A
solver that starts from its answer has only the fit left to improve.
"""

from __future__ import annotations

import casadi as ca
import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from wellposed.modeling.model import Model
from wellposed.models.lme.formulation import constrain_shape
from wellposed.models.lme.problem import Problem
from wellposed.models.lme.samples import Floats
from wellposed.models.lme.surface import gaussian
from wellposed.models.lme.symbolic import KernelSum

_GIVE = 1e-4  # rows that contradict each other yield, where exact ones would have no answer
_MARGIN = 0.2  # by this share, the answer is steeper and more curved than it has to be


def in_shape(p: Problem, w: Floats, alpha: Floats) -> Floats:
    """Return the weights that satisfy the rows on g, and change g least from `alpha`."""
    centres = p.centres(p.P @ w)
    A, b = _rows(p, centres)
    # With alpha + inv(R) u, the length of u measures the change of g, and of its weights.
    R = cholesky(
        gaussian(centres, centres) @ gaussian(centres, centres) + 1e-3 * np.eye(len(alpha))
    )
    M = solve_triangular(R, A.T, trans="T")
    lengths = np.maximum(np.linalg.norm(M, axis=0), 1e-300)
    M, short = M / lengths, (b - A @ alpha) / lengths
    # The dual of min |u|^2 subject to M' u >= short is a non-negative least-squares problem.
    system = np.vstack([M, _GIVE * np.eye(len(b))])
    multipliers, _ = nnls(system, np.append(0 * alpha, short / _GIVE), maxiter=50 * len(b))
    return alpha + solve_triangular(R, M @ multipliers)


def _rows(p: Problem, centres: Floats) -> tuple[Floats, Floats]:
    """Return A and b such that the declared rows on g's shape read A alpha >= b."""
    m = Model()
    alpha = m.variable("alpha", len(centres))
    g = KernelSum(alpha, centres)
    m.constraint("stationarity", g.gradient(p.layout.positions) == 0)
    constrain_shape(m, p, g, p.layout.positions)
    rows = m.constraints.values()
    body = ca.Function("body", [alpha], [ca.veccat(*(row.body for row in rows))])
    offset = body(np.zeros(len(centres))).full()
    A = body(np.eye(len(centres))).full() - offset
    lower = [row.lower * (1 + _MARGIN * (row.kind == "inequality")) for row in rows]
    upper = [row.upper for row in rows]
    b = np.concatenate([np.concatenate(lower) - offset[:, 0], offset[:, 0] - np.concatenate(upper)])
    return np.vstack([A, -A])[np.isfinite(b)], b[np.isfinite(b)]
