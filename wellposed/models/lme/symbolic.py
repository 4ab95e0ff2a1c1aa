"""g and its derivatives as CasADi expressions."""

from typing import TypeAlias

import casadi as ca
import numpy as np

from wellposed._types import Floats

Operand: TypeAlias = ca.MX  # or numbers, as a DM or a NumPy array, which CasADi takes as one
_BLOCK = 10_000


def _steps(Z: Operand, centres: Operand) -> list[Operand]:
    Z, C = (ca.DM(A) if isinstance(A, np.ndarray) else A for A in (Z, centres))
    return [
        ca.repmat(C[:, a].T, Z.shape[0], 1) - ca.repmat(Z[:, a], 1, C.shape[0])
        for a in range(Z.shape[1])
    ]


def kernel(Z: Operand, centres: Operand) -> Operand:
    """Return exp(-|z - centre|^2 / 2), with a row for each z and a column for each centre."""
    return ca.exp(-0.5 * sum(step**2 for step in _steps(Z, centres)))


class KernelSum:
    """g(z) = sum_j alpha_j k_z(z, centre_j), at points that are the rows of a matrix.

    Where both the points and the centres are numbers, each result is a sparse matrix times alpha.
    """

    def __init__(self, alpha: ca.MX, centres: Operand) -> None:
        self.alpha, self.centres = alpha, centres

    def __call__(self, Z: Operand) -> ca.MX:
        """Return g, a column."""
        return self._weighted(Z, [1])

    def gradient(self, Z: Operand) -> ca.MX:
        """Return the gradients, one a row."""
        return self._weighted(Z, _steps(Z, self.centres))

    def curvature(self, Z: Operand) -> ca.MX:
        """Return rows that are all at least kappa only if the Hessian's eigenvalues are too.

        A point has one row in one dimension, g'', and four in two: Gershgorin's g_aa +- g_12.
        """
        steps = _steps(Z, self.centres)
        bends = [step**2 - 1 for step in steps]
        if len(steps) == 2:
            bends = [bend + sign * steps[0] * steps[1] for bend in bends for sign in (1, -1)]
        return ca.vec(self._weighted(Z, bends).T)

    def _weighted(self, Z: Operand, factors: list[Operand]) -> ca.MX:
        K = kernel(Z, self.centres)
        rows = [ca.sparsify(x * K, 1e-15) if isinstance(K, ca.DM) else x * K for x in factors]
        return ca.horzcat(*(each @ self.alpha for each in rows))


class Tall:
    """A large matrix, in blocks, since CasADi needs several times a matrix's size to take it in."""

    def __init__(self, P: Floats) -> None:
        self.blocks = [ca.DM(P[i : i + _BLOCK]) for i in range(0, len(P), _BLOCK)]

    def __matmul__(self, w: ca.MX) -> ca.MX:
        return ca.vertcat(*(block @ w for block in self.blocks))
