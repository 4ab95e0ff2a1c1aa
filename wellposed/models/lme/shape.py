"""The model that `LME` solves: equation (11) in a form that converges, with our added rows."""

import casadi as ca
import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from wellposed._types import Floats
from wellposed.frontend.model import Model
from wellposed.models.lme.derivatives import give_derivatives
from wellposed.models.lme.equation import Form, equation_11
from wellposed.models.lme.formulation import Formulation
from wellposed.models.lme.notation import IN_WELLS, typeset
from wellposed.models.lme.surface import gaussian
from wellposed.models.lme.symbolic import KernelSum, Operand, Tall
from wellposed.models.lme.wells import Profile

_GIVE = 1e-4  # in a start, rows that contradict each other yield by this share
_MARGIN = 0.2  # by this share, a start is steeper and more curved than it has to be


def lme_model(p: Formulation, *, structured: bool = True) -> Model:
    """Declare LME. Without `structured`, CasADi differentiates the objective's sums itself."""
    m, start, near, home = Model("LME"), p.start, p.neighbour_rows, p.basin_rows
    P, rays, positions, owner = start.P, start.rays, p.layout.positions, p.samples.owner
    kind = start.features
    w = m.variable("w", start.w.shape, start=start.w)  # K_x beta = P w
    alpha = m.variable("alpha", len(p.alpha), start=p.alpha)
    z = m.variable("z", (len(p.tracked), positions.shape[1]), start=start.Z[p.tracked])
    _, mu, nu, delta, _ = (m.parameter(name, value=v) for name, v in p.parameters.items())
    minima = np.searchsorted(p.tracked, p.samples.minima)
    z_star = z[minima.tolist(), :]
    at = (
        positions if kind.pinned and p.grid is not None else z_star
    )  # then rows are linear in alpha

    U, V = (ca.DM(sparse.csc_matrix(A[near][:, p.tracked])) for A in (p.samples.U, p.samples.V))
    Kx = m.constant("P", P) if P.size < 10**6 else Tall(P)
    terms = {"ridge": mu * ca.sumsqr(w - start.w) + nu * ca.sumsqr(alpha - p.alpha)}
    if isinstance(kind, Profile):  # its levels start as heights, and must stay close to them
        terms["drift"] = ca.sumsqr(Kx @ (w - start.w)) / len(p.y)
    form = Form(
        minima,
        epsilon=None,
        slack=-delta,
        weight=1 / len(p.y),
        terms=terms,
        place=lambda levels: rays(levels, ca),
        centres=p.centres,
        constrained=lambda _: z,
        pinned=lambda _: at,
    )
    equation_11(m, m.constant("f", p.y), Kx, ca.DM(sparse.csc_matrix(p.L)), U, V, w, form)

    # The minima keep their places, their neighbours stay close, and g has their shape.
    homes = z_star[owner[home].tolist(), :]
    if not kind.wells:
        m.constraint("embedding", z == ca.DM(P[p.tracked]) @ w)
        offsets = ca.DM(P[home]) @ w - homes
    elif len(home):
        u = m.variable("u", len(home), start=P[home] @ start.w[:, 0])
        m.constraint("levels", u == ca.DM(P[home]) @ w)
        offsets = z[np.searchsorted(p.tracked, home).tolist(), :] - homes
        m.constraint("embedding", offsets == rays.take(home)(u, ca) - positions[owner[home]])
    if kind.pinned:
        m.constraint("positions", z_star == positions)
    if len(home):
        left, right = p.layout.reach[:, owner[home]]
        m.constraint("basins", offsets, lower=left, upper=right)
    _constrain_shape(m, p, KernelSum(alpha, p.centres(z)), at)
    return typeset(give_derivatives(m, p) if structured else m, IN_WELLS if kind.wells else {})


def _constrain_shape(m: Model, p: Formulation, g: KernelSum, z_star: Operand) -> None:
    """Each minimum is strict and at its own height, and g rises from it to the next peak."""
    layout, probes, wells = p.layout, p.layout.probes, p.start.features.wells
    if not isinstance(z_star, np.ndarray):  # the probes move with the minima that they lie next to
        probes = probes + ca.sparsify(ca.DM(layout.carriers())) @ (z_star - layout.positions)
    m.constraint("curvature", g.curvature(z_star) >= layout.curvature.repeat(z_star.shape[1] ** 2))
    m.constraint("heights", g(z_star) == p.y[p.samples.minima])
    m.constraint("slopes", ca.sum2(g.gradient(probes) * layout.outward) >= layout.slopes)
    peaks, tops, known = layout.peaks, layout.tops, np.isfinite(p.passes)
    known |= isinstance(p.start.features, Profile)  # which relies on the height of every peak
    if known.any():
        m.constraint("barriers", g(peaks[known]) == tops[known])
    if not known.all():
        m.constraint("ceiling", g(peaks[~known]) <= tops[~known].clip(min=p.y.max()))
    if (known | wells).any():
        m.constraint("peaks", g.gradient(peaks[known | wells]) == 0)
    if wells and z_star.shape[1] == 2:  # then g has no minimum away from its centres
        m.constraint("hollow", g.alpha <= 0)


def in_shape(p: Formulation, w: Floats, alpha: Floats) -> Floats:
    """Return the weights that satisfy the rows on g's shape, and change g least from `alpha`.

    For a fixed embedding those rows are linear, so this is a small least-squares problem.
    """
    m, centres = Model(), p.centres(p.start.rays(p.start.P @ w))
    g = KernelSum(m.variable("alpha", len(centres)), centres)
    m.constraint("stationarity", g.gradient(p.layout.positions) == 0)
    _constrain_shape(m, p, g, p.layout.positions)
    rows = m.constraints.values()
    body = ca.Function("body", [g.alpha], [ca.veccat(*(row.body for row in rows))])
    offset = body(0 * alpha).full()
    A = body(np.eye(len(alpha))).full() - offset
    lower = np.concatenate([row.lower * (1 + _MARGIN * (row.kind == "inequality")) for row in rows])
    b = np.append(lower - offset[:, 0], offset[:, 0] - np.concatenate([row.upper for row in rows]))
    A, b = np.vstack([A, -A])[np.isfinite(b)], b[np.isfinite(b)]  # the rows read A alpha >= b

    # With alpha + inv(R) u, the length of u measures the change of g, and of its weights.
    K = gaussian(centres, centres)
    R = cholesky(K @ K + 1e-3 * np.eye(len(alpha)))
    M = solve_triangular(R, A.T, trans="T")
    lengths = np.maximum(np.linalg.norm(M, axis=0), 1e-300)
    M, short = M / lengths, (b - A @ alpha) / lengths
    # The dual of min |u|^2 subject to M' u >= short is a non-negative least-squares problem.
    system = np.vstack([M, _GIVE * np.eye(len(b))])
    multipliers, _ = nnls(system, np.append(0 * alpha, short / _GIVE), maxiter=50 * len(b))
    return alpha + solve_triangular(R, M @ multipliers)
