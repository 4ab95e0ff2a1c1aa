"""Local Minima Embedding: equation (11) of Kim and De la Torre, in a form that converges."""

from __future__ import annotations

import casadi as ca

from wellposed.modeling.model import Model
from wellposed.models.lme.derivatives import give_derivatives
from wellposed.models.lme.notation import typeset
from wellposed.models.lme.problem import Problem
from wellposed.models.lme.symbolic import KernelSum, Matrix, carried, diagonal, embed, squared_gaps


def lme_model(p: Problem, *, structured: bool = True) -> Model:
    """Declare LME. Without `structured`, CasADi differentiates the fit term like the others."""
    m, near, home = Model("LME"), p.neighbour_rows, p.basin_rows
    w = m.variable("w", p.w.shape, start=p.w)  # the embedding: Z = K_x beta = P w
    alpha = m.variable("alpha", len(p.alpha), start=p.alpha)  # g(z) = sum_j alpha_j k_z(z, c_j)
    z = m.variable("z", p.z.shape, start=p.z)  # the rows of Z at which g is constrained
    lam, mu, nu, delta, rho = (m.parameter(name, value=v) for name, v in p.parameters.items())
    Z, f = embed(m, p.P, w), m.constant("f", p.y)

    K_z_alpha = KernelSum(alpha, p.centres(Z))(Z)
    g, z_star = KernelSum(alpha, p.centres(z)), p.pick(z, p.samples.minima)
    at = p.layout.positions if p.linear_in_alpha else z_star  # "positions" makes the two equal

    m.minimize({
        "fit": ca.sumsqr(K_z_alpha - f) / len(p.y),
        "smoothness": lam * ca.dot(w, diagonal(p.laplacian) @ w),  # tr(Z' L Z)
        "ridge": mu * ca.sumsqr(w - p.w) + nu * ca.sumsqr(alpha - p.alpha),
    })  # fmt: skip

    # The paper's constraints.
    m.constraint("embedding", z == p.embedded(p.tracked, w))
    if len(near):
        m.constraint("neighbours", g(p.pick(z, near)) - g(at)[p.owners(near), :] >= -delta)
    m.constraint("stationarity", g.gradient(at) == 0)
    if len(p.samples.minima) > 1:
        m.constraint("separation", squared_gaps(z_star, p.pairs) >= rho)

    # Ours: the minima keep their places, their neighbours stay close, and g has their shape.
    if p.pinned:
        m.constraint("positions", z_star == p.layout.positions)
    if len(home):
        left, right = p.layout.reach[:, p.owners(home)]
        offsets = p.embedded(home, w) - z_star[p.owners(home), :]
        m.constraint("basins", offsets, lower=left, upper=right)
    constrain_shape(m, p, g, at)

    return typeset(give_derivatives(m, p) if structured else m)


def constrain_shape(m: Model, p: Problem, g: KernelSum, z_star: Matrix) -> None:
    """Each minimum is strict and at its own height, and g rises from it to the next peak."""
    sketch, probes = p.layout, carried(p.layout, z_star)
    m.constraint("curvature", g.curvature(z_star) >= sketch.curvature.repeat(z_star.shape[1] ** 2))
    m.constraint("heights", g(z_star) == p.y[p.samples.minima])
    m.constraint("slopes", g.slope(probes, sketch.outward) >= sketch.slopes)
    if len(sketch.peaks) and p.barriers:
        m.constraint("barriers", g(sketch.peaks) == sketch.passes)
        m.constraint("peaks", g.gradient(sketch.peaks) == 0)
    elif len(sketch.peaks):
        m.constraint("ceiling", g(sketch.peaks) <= sketch.passes.clip(min=p.y.max()))
