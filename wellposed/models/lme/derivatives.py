"""Exact derivatives of the fit term, as a few matrix products."""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np

from wellposed.modeling.model import Model
from wellposed.models.lme.problem import Problem
from wellposed.models.lme.samples import Floats
from wellposed.models.lme.surface import gaussian

_BLOCK = 2000


def give_derivatives(m: Model, p: Problem) -> Model:
    """Attach the structured derivatives to the model's fit term, and return the model."""
    fit, symbols = Fit(p.P, p.y, p.grid), [m["w"], m["alpha"]]
    m.set_derivatives("fit", symbols, value=fit.value, gradient=fit.gradient, hessian=fit.hessian)
    return m


class Fit:
    """mean((K_z alpha - y)^2), as a function of w and alpha, where Z = P w.

    With centres on a grid, residual i depends on w through z_i alone. The Hessian's block for w is
    then P' diag(d) P, and all of it adds up over blocks of rows, in memory that does not grow with
    n. With the samples as centres (`grid=None`), moving z_j also moves kernel j.
    """

    def __init__(self, P: Floats, y: Floats, grid: Floats | None) -> None:
        self.P, self.y, self.grid = P, y, grid
        size = len(y) if grid is None else _BLOCK
        self.blocks = [slice(i, i + size) for i in range(0, len(y), size)]

    def _kernel(self, rows: slice, w: Floats, alpha: Floats) -> tuple[Floats, Floats, Floats]:
        """Return K_z, the residuals, and centre minus z by component, for a block of rows."""
        Z = self.P[rows] @ w.reshape(len(w), -1)
        centres = Z if self.grid is None else self.grid
        K = gaussian(Z, centres)
        return K, K @ alpha - self.y[rows], centres.T[:, None, :] - Z.T[:, :, None]

    def value(self, w: Floats, alpha: Floats) -> float:
        """Return the mean squared residual."""
        residuals = (self._kernel(rows, w, alpha)[1] for rows in self.blocks)
        return float(sum(r @ r for r in residuals)) / len(self.y)

    def gradient(self, w: Floats, alpha: Floats) -> Floats:
        """Return the gradient over w, raveled by row, and then alpha."""
        total = np.zeros(w.size + len(alpha))
        for rows in self.blocks:
            K, r, steps = self._kernel(rows, w, alpha)
            slopes = steps * K
            by_z = (slopes @ alpha) * r
            if self.grid is None:
                by_z -= (r @ slopes) * alpha
            total += np.append(self.P[rows].T @ by_z.T, r @ K)
        return 2 * total / len(self.y)

    def hessian(self, w: Floats, alpha: Floats) -> Floats:
        """Return the Hessian, in the order of `gradient`."""
        q, moving = w.size // len(w), self.grid is None
        of_w, of_alpha = [slice(a, w.size, q) for a in range(q)], slice(w.size, None)
        H = np.zeros((w.size + len(alpha),) * 2)
        for rows in self.blocks:
            P = self.P[rows]
            K, r, steps = self._kernel(rows, w, alpha)
            slopes = steps * K
            own = slopes @ alpha  # the derivative of residual i by z_i
            if moving:
                J = own[:, :, None] * P - (slopes * alpha) @ P
            H[of_alpha, of_alpha] += K.T @ K
            for a in range(q):
                if moving:
                    mixed = J[a].T @ K + P.T @ (r[:, None] * slopes[a] - np.diag(r @ slopes[a]))
                else:
                    mixed = P.T @ (own[a, :, None] * K + r[:, None] * slopes[a])
                H[of_w[a], of_alpha] += 2 * mixed
            for a, b in combinations_with_replacement(range(q), 2):
                bends = steps[a] * slopes[b] - K if a == b else steps[a] * slopes[b]
                if moving:
                    M = r[:, None] * bends * alpha
                    M = np.diag(M.sum(axis=0) + M.sum(axis=1)) - M - M.T
                    block = J[a].T @ J[b] + P.T @ M @ P
                else:
                    block = _weighted_gram(P, own[a] * own[b] + r * (bends @ alpha))
                H[of_w[a], of_w[b]] += block if a == b else 2 * block
        # A block off the diagonal was counted twice, in place of its mirror image.
        return (H + H.T) / len(self.y)


def _weighted_gram(P: Floats, d: Floats) -> Floats:
    """Return P' diag(d) P from two symmetric products, which take half the work."""
    up, down = P[d > 0], P[d < 0]
    up *= np.sqrt(d[d > 0, None])
    down *= np.sqrt(-d[d < 0, None])
    return up.T @ up - down.T @ down
