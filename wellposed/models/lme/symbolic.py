"""g and its derivatives as CasADi expressions."""

from __future__ import annotations

from typing import Any

import casadi as ca
import numpy as np
from scipy.spatial.distance import cdist

from wellposed.modeling.model import Model
from wellposed.models.lme.layout import Layout
from wellposed.models.lme.samples import Floats, Rows

Matrix = Any  # a CasADi MX or DM, or a NumPy array
_BLOCK = 10_000


class KernelSum:
    """g(z) = sum_j alpha_j exp(-|z - centre_j|^2 / 2), at points that are the rows of a matrix.

    Where both the points and the centres are numbers, each result is a sparse matrix times alpha.
    """

    def __init__(self, alpha: ca.MX, centres: Matrix) -> None:
        self.alpha, self.centres = alpha, _matrix(centres)

    def __call__(self, Z: Matrix) -> ca.MX:
        """Return g, a column."""
        return self._times_alpha(self._kernel(Z)[0])

    def gradient(self, Z: Matrix) -> ca.MX:
        """Return the gradients, one a row."""
        K, steps = self._kernel(Z)
        return ca.horzcat(*(self._times_alpha(step * K) for step in steps))

    def slope(self, Z: Matrix, directions: Floats) -> ca.MX:
        """Return the derivative at each point along its own direction."""
        return ca.sum2(self.gradient(Z) * directions)

    def curvature(self, Z: Matrix) -> ca.MX:
        """Return rows that are all at least kappa only if the Hessian's eigenvalues are too.

        A point has one row in one dimension, g'', and four in two: Gershgorin's g_aa +- g_12.
        """
        K, steps = self._kernel(Z)
        bends = [step**2 - 1 for step in steps]
        if len(steps) == 2:
            bends = [bend + sign * steps[0] * steps[1] for bend in bends for sign in (1, -1)]
        return ca.vec(ca.horzcat(*(self._times_alpha(bend * K) for bend in bends)).T)

    def _kernel(self, Z: Matrix) -> tuple[Matrix, list[Matrix]]:
        Z, C = _matrix(Z), self.centres
        steps = [
            ca.repmat(C[:, a].T, Z.shape[0], 1) - ca.repmat(Z[:, a], 1, C.shape[0])
            for a in range(Z.shape[1])
        ]
        return ca.exp(-0.5 * sum(step**2 for step in steps)), steps

    def _times_alpha(self, rows: Matrix) -> ca.MX:
        return (ca.sparsify(rows, 1e-15) if isinstance(rows, ca.DM) else rows) @ self.alpha


def embed(m: Model, P: Floats, w: ca.MX) -> ca.MX:
    """Return P w. CasADi needs several times a matrix's size to take it in, so cut a large one."""
    if len(P) <= _BLOCK:
        return m.constant("P", P) @ w
    return ca.vertcat(*(ca.DM(P[i : i + _BLOCK]) @ w for i in range(0, len(P), _BLOCK)))


def diagonal(entries: Floats) -> ca.DM:
    """Return a sparse diagonal matrix."""
    return ca.diag(ca.DM(entries))


def squared_gaps(Z: Matrix, pairs: tuple[Rows, Rows]) -> ca.MX:
    """Return |z_a - z_b|^2 for each pair of rows."""
    return ca.sum2((Z[pairs[0].tolist(), :] - Z[pairs[1].tolist(), :]) ** 2)


def carried(layout: Layout, minima: Matrix) -> Matrix:
    """Return the layout's probes, moved along with the minima that they lie next to."""
    points, positions = layout.probes, layout.positions
    if isinstance(minima, np.ndarray):
        return points
    if points.shape[1] == 1:
        order = np.argsort(positions[:, 0])
        units = np.eye(len(order))[:, order]
        shares = np.array([np.interp(points[:, 0], positions[order, 0], unit) for unit in units]).T
    else:
        shares = np.eye(len(positions))[cdist(points, positions).argmin(axis=1)]
    return points + ca.sparsify(ca.DM(shares)) @ (minima - positions)


def _matrix(value: Matrix) -> Matrix:
    return ca.DM(value) if isinstance(value, np.ndarray) else value
