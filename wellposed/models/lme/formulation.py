"""Local Minima Embedding: equation (11) of Kim and De la Torre, in a form that converges."""

from __future__ import annotations

import casadi as ca

from wellposed.modeling.model import Model
from wellposed.models.lme.derivatives import Fit
from wellposed.models.lme.notation import typeset
from wellposed.models.lme.problem import Problem
from wellposed.models.lme.symbolic import KernelSum, carried, diagonal, squared_gaps


def lme_model(p: Problem, *, structured: bool = True) -> Model:
    """Declare LME. Without `structured`, CasADi differentiates the fit term like the others."""
    m, sketch, stars = Model("LME"), p.layout, p.samples.minima
    w = m.variable("w", p.w.shape, start=p.w)  # the embedding, Z = P w = K_x beta
    alpha = m.variable("alpha", len(p.alpha), start=p.alpha)  # g(z) = sum_j alpha_j k_z(z, c_j)
    lam = m.parameter("lambda", value=p.smoothness)
    delta = m.parameter("delta", value=p.slack)
    rho = m.parameter("rho", value=p.separation)
    (mu, nu), f = p.ridges, m.constant("f", p.y)

    Z, z_star = m.constant("P", p.P) @ w, p.z(stars, w)
    g = KernelSum(alpha, Z if p.grid is None else p.grid)
    # The "positions" rows make these two equal. With the numbers, the rows on g are linear.
    at = sketch.positions if p.pinned and p.grid is not None else z_star

    m.minimize({
        "fit": ca.sumsqr(g(Z) - f) / len(p.y),
        "smoothness": lam * ca.dot(w, diagonal(p.laplacian) @ w),
        "ridge": mu * ca.sumsqr(w - p.w) + nu * ca.sumsqr(alpha - p.alpha),
    })  # fmt: skip

    # The paper's constraints.
    if len(rows := p.neighbour_rows):
        m.constraint("neighbours", g(p.z(rows, w)) - g(at)[p.owners(rows)] >= -delta)
    m.constraint("stationarity", g.gradient(at) == 0)
    if len(stars) > 1:
        m.constraint("separation", squared_gaps(z_star, p.pairs) >= rho)

    # Ours: each minimum is strict, at its own height and place, and g has no other.
    m.constraint("curvature", diagonal(1 / sketch.curvature) @ g.curvature(at) >= 1)
    m.constraint("heights", g(at) == p.y[stars])
    if p.pinned:
        m.constraint("positions", z_star == sketch.positions)
    if len(rows := p.basin_rows):
        lower, upper = sketch.reach[:, p.owners(rows)]
        m.constraint("basins", p.z(rows, w) - z_star[p.owners(rows), :], lower=lower, upper=upper)
    m.constraint("slopes", g.slope(carried(sketch.probes, sketch, at), sketch.outward) >= 1)
    if len(sketch.peaks):
        m.constraint("barriers", g(sketch.peaks) == sketch.passes)
        m.constraint("peaks", g.gradient(sketch.peaks) == 0)

    if structured:
        fit = Fit(p.P, p.y, p.grid)
        m.set_derivatives(
            "fit", [w, alpha], value=fit.value, gradient=fit.gradient, hessian=fit.hessian
        )
    return typeset(m)
