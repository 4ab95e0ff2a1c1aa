"""Exact derivatives of the objective's sums over the samples, as a few matrix products."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from wellposed._types import Floats
from wellposed.frontend.model import Model
from wellposed.models.lme.formulation import Formulation
from wellposed.models.lme.maps import Direct
from wellposed.models.lme.surface import gaussian

_BLOCK = 2000


def give_derivatives(m: Model, p: Formulation) -> Model:
    """Attach the structured derivatives to the model's terms, and return the model."""
    P, rays = p.start.P, p.start.rays
    terms: dict[str, tuple[Fit | Smoothness, str]] = {
        "fit": (Fit(P, p.y, p.grid, rays), "alpha"),
        "smoothness": (Smoothness(P, p.L, rays), "lambda"),
    }
    for name, (term, other) in terms.items():
        code = {"value": term.value, "gradient": term.gradient, "hessian": term.hessian}
        m.set_derivatives(name, [m["w"], m[other]], **code)
    if "drift" in m.terms:
        drift = Drift(2 * P.T @ P / len(P), p.start.w.ravel())
        m.set_derivatives(
            "drift", [m["w"]], value=drift.value, gradient=drift.gradient, hessian=drift.hessian
        )
    return m


@dataclass(frozen=True)
class Drift:
    """mean((P (w - first))^2), whose Hessian is H."""

    H: Floats
    first: Floats

    def value(self, w: Floats) -> float:
        """Return the term."""
        return float((w.ravel() - self.first) @ self.gradient(w)) / 2

    def gradient(self, w: Floats) -> Floats:
        """Return its gradient."""
        return self.H @ (w.ravel() - self.first)

    def hessian(self, _: Floats) -> Floats:
        """Return its Hessian."""
        return self.H


class Smoothness:
    """lambda tr(Z' L Z), as a function of w."""

    def __init__(self, P: Floats, L: sparse.csr_array, rays: Direct) -> None:
        rows = np.flatnonzero(L.diagonal())  # no others have a partner
        self.P, self.L, self.rays = P[rows], L[rows][:, rows].toarray(), rays.take(rows)

    def value(self, w: Floats, lam: float) -> float:
        """Return the term."""
        Z = self.rays(self.P @ w)
        return lam * float(np.sum(Z * (self.L @ Z)))

    def gradient(self, w: Floats, lam: float) -> Floats:
        """Return its gradient, raveled by row."""
        pull, first = self.L @ self.rays(self.P @ w), self.rays.derivatives(self.P @ w)[0]
        return 2 * lam * np.ravel(self.P.T @ (pull * first).sum(axis=2).T)

    def hessian(self, w: Floats, lam: float) -> Floats:
        """Return its Hessian. Levels move z at right angles, so it has the same block for each."""
        pull, (first, second) = self.L @ self.rays(self.P @ w), self.rays.derivatives(self.P @ w)
        M = self.L * (first[0] @ first[0].T) + np.diag((pull * second[0]).sum(axis=1))
        return 2 * lam * np.kron(self.P.T @ M @ self.P, np.eye(len(first)))


class Fit:
    """mean((K_z alpha - y)^2), as a function of w and alpha, where Z = rays(P w).

    With centres on a grid, residual i depends on w through z_i alone. The Hessian's block for w is
    then P' diag(d) P, and all of it adds up over blocks of rows, in memory that does not grow with
    n. With the samples as centres (`grid=None`), moving z_j also moves kernel j.
    """

    def __init__(self, P: Floats, y: Floats, grid: Floats | None, rays: Direct) -> None:
        self.P, self.y, self.grid, self.rays = P, y, grid, rays

    def _blocks(self, w: Floats, alpha: Floats, order: int) -> Iterator[list[Floats]]:
        """Yield P, K_z, the residuals and, up to this order, log K_z's derivatives by levels."""
        size = len(self.y) if self.grid is None else _BLOCK
        for rows in (slice(i, i + size) for i in range(0, len(self.y), size)):
            levels, rays = self.P[rows] @ w, self.rays.take(rows)
            Z = rays(levels)
            centres = Z if self.grid is None else self.grid
            K, parts = gaussian(Z, centres), rays.derivatives(levels)[:order] if order else ()
            logs = [d @ centres.T - (d * Z).sum(axis=2, keepdims=True) for d in parts]
            if order == 2:
                logs[1] -= (parts[0] ** 2).sum(axis=2, keepdims=True)
            yield [self.P[rows], K, K @ alpha - self.y[rows], *logs]

    def value(self, w: Floats, alpha: Floats) -> float:
        """Return the mean squared residual."""
        return float(sum(r @ r for _, _, r in self._blocks(w, alpha, 0))) / len(self.y)

    def gradient(self, w: Floats, alpha: Floats) -> Floats:
        """Return the gradient over w, raveled by row, and then alpha."""
        total = np.zeros(w.size + len(alpha))
        for P, K, r, steps in self._blocks(w, alpha, 1):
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
                bends = steps[a] * slopes[b] + bend[a] * K if a == b else steps[a] * slopes[b]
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
