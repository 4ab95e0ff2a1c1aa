"""Equation (11) of Kim and De la Torre, "Local Minima Embedding". Every variant builds on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from wellposed._types import Indices
from wellposed.frontend.model import Model
from wellposed.models.lme.symbolic import KernelSum, Operand, kernel


def equation_11(
    m: Model, f: Operand, Kx: Operand, L: Operand, U: Operand, V: Operand, beta: ca.MX, form: Form
) -> None:
    """Declare the objective and the three constraints, where m has alpha, lambda and rho."""
    alpha, lam, rho = m["alpha"], m["lambda"], m["rho"]

    Z = form.place(Kx @ beta)
    Kz = kernel(Z, form.centres(Z))
    m.minimize({
        "fit": form.weight * ca.sumsqr(Kz @ alpha - f),
        "smoothness": lam * ca.dot(Z, L @ Z),  # tr(Z' L Z)
        **form.terms,
    })  # fmt: skip

    Z = form.constrained(Z)
    Kz = kernel(Z, form.centres(Z))
    if U.shape[0]:
        m.constraint("neighbours", ca.sparsify(V - U) @ (Kz @ alpha) >= form.slack)

    z_star = Z[form.minima.tolist(), :]
    slope = KernelSum(alpha, form.centres(Z)).gradient(form.pinned(z_star))
    flat = slope == 0 if form.epsilon is None else ca.sum2(slope**2) <= form.epsilon
    m.constraint("stationarity", flat)

    a, b = (side.tolist() for side in np.triu_indices(len(form.minima), 1))
    if a:
        m.constraint("separation", ca.sum2((z_star[a, :] - z_star[b, :]) ** 2) >= rho)


def _same(Z: Operand) -> Operand:
    return Z


@dataclass(frozen=True)
class Form:
    """How a model writes the equation. The defaults give it as printed."""

    minima: Indices  # their positions among the constrained samples
    epsilon: float | None  # None asks that each component of the gradient be zero
    slack: Operand = 0  # the least value of a neighbour row
    weight: float = 1.0
    terms: dict[str, ca.MX] = field(default_factory=dict)  # added to the objective
    place: Callable[[Operand], Operand] = _same  # from Kx beta to Z
    centres: Callable[[Operand], Operand] = _same  # from Z to the centres of g's kernels
    constrained: Callable[[Operand], Operand] = _same  # from Z to the rows that U and V involve
    pinned: Callable[[Operand], Operand] = _same  # from z* to numbers that another row makes equal
