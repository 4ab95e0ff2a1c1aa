"""Moving the anchors, as Pyomo models to read.

    minimize over B   Σᵢ ‖xᵢ - Σⱼ φᵢⱼBⱼ‖² + λ Σᵢⱼ |φᵢⱼ| ‖xᵢ - Bⱼ‖²

This is Σ_c bᵀHb - 2rᵀb plus a constant, where b and r are column c of B and of R.
"""

import itertools

import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from scipy import sparse

from wellposed._types import Floats


def _quadratic(H: sparse.csr_matrix, b: list[pyo.Var]) -> pyo.Expression:
    """bᵀHb, with one term for each pair of anchors that share a point."""
    upper = (sparse.triu(H) + sparse.triu(H, 1)).tocsr()
    upper.sort_indices()
    terms = [
        MonomialTermExpression((h, b[k]))
        for h, k in zip(upper.data.tolist(), upper.indices.tolist(), strict=True)
    ]
    rows = (LinearExpression(terms[start:end]) for start, end in itertools.pairwise(upper.indptr))
    return pyo.quicksum(variable * row for variable, row in zip(b, rows, strict=True))


def coordinate_model(H: sparse.csr_matrix) -> pyo.ConcreteModel:
    """One coordinate of every anchor, as a Pyomo QP to be solved again for each q = -2r."""
    m = pyo.ConcreteModel("LCC codebook, one coordinate")
    m.anchors = pyo.RangeSet(0, H.shape[0] - 1)
    m.b = pyo.Var(m.anchors, initialize=0.0)
    m.q = pyo.Param(m.anchors, initialize=0.0, mutable=True, within=pyo.Any)
    b = list(m.b.values())
    m.error = pyo.Objective(expr=_quadratic(H, b) + pyo.sum_product(m.q, m.b))
    return m


def codebook_model(H: sparse.csr_matrix, R: Floats) -> pyo.ConcreteModel:
    """Every coordinate at once, as a Pyomo QP in `B[anchor, coordinate]`."""
    m = pyo.ConcreteModel("LCC codebook")
    m.anchors = pyo.RangeSet(0, R.shape[0] - 1)
    m.coordinates = pyo.RangeSet(0, R.shape[1] - 1)
    m.B = pyo.Var(m.anchors, m.coordinates)
    quadratic = pyo.quicksum(_quadratic(H, [m.B[j, c] for j in m.anchors]) for c in m.coordinates)
    linear = pyo.quicksum(float(R[j, c]) * m.B[j, c] for j, c in m.B)
    m.error = pyo.Objective(expr=quadratic - 2 * linear)
    return m
