"""Exact derivatives of the objective's sums over the samples, as a few matrix products."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from wellposed.frontend.model import Model
from wellposed.landscapes.space import Floats
from wellposed.models.lme.maps import Rays
from wellposed.models.lme.problem import Problem
from wellposed.models.lme.surface import gaussian

_BLOCK = 2000


def give_derivatives(m: Model, p: Problem) -> Model:
    """Attach the structured derivatives to the model's terms, and return the model."""
    P, rays = p.start.P, p.start.rays
    terms: dict[str, tuple[Fit | Smoothness, str]] = {
        "fit": (Fit(P, p.y, p.grid, rays), "alpha"),
        "smoothness": (Smoothness(P, p.L, rays), "lambda"),
    }
    for name, (term, other) in terms.items():
        code = {"value": term.value, "gradient": term.gradient, "hessian": term.hessian}
        m.set_derivatives(name, [m["w"], m[other]], **code)
    return m


class Smoothness:
    """lambda tr(Z' L Z), as a function of w."""

    def __init__(self, P: Floats, L: sparse.csr_array, rays: Rays | None) -> None:
        rows = np.flatnonzero(L.diagonal())  # no others have a partner
        self.P, self.L, self.rays = P[rows], L[rows][:, rows].toarray(), rays and rays.take(rows)

    def value(self, w: Floats, lam: float) -> float:
        """Return the term."""
        Z = self.rays(self.P @ w) if self.rays else self.P @ w
        return lam * float(np.sum(Z * (self.L @ Z)))

    def gradient(self, w: Floats, lam: float) -> Floats:
        """Return its gradient, raveled by row."""
        if self.rays is None:
            return 2 * lam * np.ravel(self.P.T @ (self.L @ (self.P @ w)))
        pull, first = self.L @ self.rays(self.P @ w), self.rays.derivatives(self.P @ w)[0]
        return 2 * lam * (pull * first).sum(axis=1) @ self.P

    def hessian(self, w: Floats, lam: float) -> Any:
        """Return its Hessian."""
        if self.rays is None:
            return 2 * lam * np.kron(self.P.T @ self.L @ self.P, np.eye(w.shape[1]))
        pull, (first, second) = self.L @ self.rays(self.P @ w), self.rays.derivatives(self.P @ w)
        M = self.L * (first @ first.T) + np.diag((pull * second).sum(axis=1))
        return 2 * lam * self.P.T @ M @ self.P


class Fit:
    """mean((K_z alpha - y)^2), as a function of w and alpha, where Z = P w or rays(P w).

    With centres on a grid, residual i depends on w through z_i alone. The Hessian's block for w is
    then P' diag(d) P, and all of it adds up over blocks of rows, in memory that does not grow with
    n. With the samples as centres (`grid=None`), moving z_j also moves kernel j.
    """

    def __init__(self, P: Floats, y: Floats, grid: Floats | None, rays: Rays | None) -> None:
        self.P, self.y, self.grid, self.rays = P, y, grid, rays

    def _blocks(self, w: Floats, alpha: Floats, order: int) -> Iterator[tuple[Any, ...]]:
        """Yield P, K_z, the residuals, and the derivatives of log K_z by the columns of P w."""
        size = len(self.y) if self.grid is None else _BLOCK
        for rows in (slice(i, i + size) for i in range(0, len(self.y), size)):
            levels, rays = self.P[rows] @ w, self.rays and self.rays.take(rows)
            Z = rays(levels) if rays else levels
            centres = Z if self.grid is None else self.grid
            K, steps, bend = gaussian(Z, centres), None, -1.0
            if order and rays:
                first, second = rays.derivatives(levels)
                steps = (first @ centres.T - (first * Z).sum(axis=1, keepdims=True))[None]
                bend = second @ centres.T - (second * Z + first**2).sum(axis=1, keepdims=True)
            elif order:
                steps = centres.T[:, None, :] - Z.T[:, :, None]
            yield self.P[rows], K, K @ alpha - self.y[rows], steps, bend

    def value(self, w: Floats, alpha: Floats) -> float:
        """Return the mean squared residual."""
        return float(sum(r @ r for _, _, r, _, _ in self._blocks(w, alpha, 0))) / len(self.y)

    def gradient(self, w: Floats, alpha: Floats) -> Floats:
        """Return the gradient over w, raveled by row, and then alpha."""
        total = np.zeros(w.size + len(alpha))
        for P, K, r, steps, _ in self._blocks(w, alpha, 1):
            slopes = steps * K
            by_z = (slopes @ alpha) * r
            if self.grid is None:
                by_z -= (r @ slopes) * alpha
            total += np.append(P.T @ by_z.T, r @ K)
        return 2 * total / len(self.y)

    def hessian(self, w: Floats, alpha: Floats) -> Floats:
        """Return the Hessian, in the order of `gradient`."""
        q, moving = w.size // len(w), self.grid is None
        of_w, of_alpha = [slice(a, w.size, q) for a in range(q)], slice(w.size, None)
        H = np.zeros((w.size + len(alpha),) * 2)
        for P, K, r, steps, bend in self._blocks(w, alpha, 2):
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
                bends = steps[a] * slopes[b] + bend * K if a == b else steps[a] * slopes[b]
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
