"""LCC's two steps as models to read: coding a point, and moving the anchors.

    minimize over Φ, B   Σᵢ ‖xᵢ - Σⱼ φᵢⱼBⱼ‖² + λ Σᵢⱼ |φᵢⱼ| ‖xᵢ - Bⱼ‖²

With Φ fixed this is Σ_c bᵀHb - 2rᵀb plus a constant, where b and r are column c of B and of R.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from wellposed.models.lcc.blocks import as_points, check_weight

if TYPE_CHECKING:
    from wellposed.modeling.model import Model


def coding_model(
    x: ArrayLike,
    anchors: ArrayLike,
    locality: float = 0.1,
    sum_to_one: bool = False,
    *,
    positive: bool = False,
) -> Model:
    """The QP that `lcc_encode` solves for one point. Its code is `phi`, and `t` is |phi|."""
    import casadi as ca

    from wellposed.modeling.model import Model

    points, point = as_points(anchors, "anchors").astype(float), np.asarray(x, float)
    if point.shape != points.shape[1:]:
        raise ValueError(f"x must be one point of shape {points.shape[1:]}, not {point.shape}.")
    m = Model("LCC coding")
    phi = m.variable("phi", len(points), lower=0 if positive else None)
    t = m.variable("t", len(points))
    lam = m.parameter("lambda", value=check_weight("locality", locality))
    B, target = m.constant("B", points), m.constant("x", point)
    d = m.constant("d", ((point - points) ** 2).sum(axis=1))
    m.minimize({"reconstruction": ca.sumsqr(target - B.T @ phi), "locality": lam * ca.dot(d, t)})
    m.constraint("above", t >= phi)
    m.constraint("below", t >= -phi)
    if sum_to_one:
        m.constraint("sum to one", ca.sum1(phi) == 1)
    return m


def _quadratic(H: sparse.csr_matrix, b: list[Any]) -> Any:
    """bᵀHb, with one term for each pair of anchors that share a point."""
    import pyomo.environ as pyo
    from pyomo.core.expr import LinearExpression, MonomialTermExpression

    upper = (sparse.triu(H) + sparse.triu(H, 1)).tocsr()
    upper.sort_indices()
    terms = [
        MonomialTermExpression((h, b[k]))
        for h, k in zip(upper.data.tolist(), upper.indices.tolist(), strict=True)
    ]
    rows = (LinearExpression(terms[start:end]) for start, end in itertools.pairwise(upper.indptr))
    return pyo.quicksum(variable * row for variable, row in zip(b, rows, strict=True))


def coordinate_model(H: sparse.csr_matrix) -> Any:
    """One coordinate of every anchor, as a Pyomo QP to be solved again for each q = -2r."""
    import pyomo.environ as pyo

    m = pyo.ConcreteModel("LCC codebook, one coordinate")
    m.anchors = pyo.RangeSet(0, H.shape[0] - 1)
    m.b = pyo.Var(m.anchors, initialize=0.0)
    m.q = pyo.Param(m.anchors, initialize=0.0, mutable=True, within=pyo.Any)
    b = list(m.b.values())
    m.error = pyo.Objective(expr=_quadratic(H, b) + pyo.sum_product(m.q, m.b))
    return m


def codebook_model(H: sparse.csr_matrix, R: NDArray[np.float64]) -> Any:
    """Every coordinate at once, as a Pyomo QP in `B[anchor, coordinate]`."""
    import pyomo.environ as pyo

    m = pyo.ConcreteModel("LCC codebook")
    m.anchors = pyo.RangeSet(0, R.shape[0] - 1)
    m.coordinates = pyo.RangeSet(0, R.shape[1] - 1)
    m.B = pyo.Var(m.anchors, m.coordinates)
    quadratic = pyo.quicksum(_quadratic(H, [m.B[j, c] for j in m.anchors]) for c in m.coordinates)
    linear = pyo.quicksum(float(R[j, c]) * m.B[j, c] for j, c in m.B)
    m.error = pyo.Objective(expr=quadratic - 2 * linear)
    return m
