"""A Hessian H on the null space of constraint gradients A, and how to compute with it by the SVD.

Both matrices are expected to have entries of about 1 at most.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from wellposed.expressions.bridge import Array

Mask = NDArray[np.bool_]

FLAT = 1e-11  # Curvature below this is rounding error.
DEPENDENT = 1e-8  # So is a singular value below this.


def jitter(size: int, seed: int = 0) -> Array:
    """Seeded numbers of either sign, between a half and one in size."""
    u = np.random.default_rng(seed).uniform(-0.5, 0.5, size)
    return np.asarray(u + np.copysign(0.5, u))


class Reduced(ABC):
    """H on the null space of A. `exact` says whether `lowest` is the true minimum."""

    H: sp.sparray
    A: sp.sparray
    exact = False

    @abstractmethod
    def restore(self, c: Array) -> Array:
        """A short d that makes A d + c as small as it can be."""

    @abstractmethod
    def fit(self, g: Array) -> Array:
        """A short y that minimizes ‖A'y + g‖."""

    @abstractmethod
    def solve(self, g: Array, c: Array) -> tuple[Array, Array]:
        """d and y with H d + A'y = -g and A d = -c. A slope with no curvature gives a long d."""

    @abstractmethod
    def exceeds(self, floor: float) -> bool:
        """Whether the curvature is surely above `floor` in every direction."""

    @property
    @abstractmethod
    def lowest(self) -> tuple[float, Array | None]:
        """The least curvature and its direction; infinity and None if there is no direction."""

    def lowest_in(self, units: Array) -> Array | None:
        """The direction of least curvature, if lengths are those of `units * v`."""
        return self.lowest[1]

    @abstractmethod
    def redundancy(self, threshold: float) -> Array:
        """A random combination of the rows that is shorter than `threshold`, or else zeros."""

    def dependent(self, threshold: float = DEPENDENT) -> Mask:
        """The rows that take part in such a combination."""
        u = np.abs(self.redundancy(threshold))
        return np.asarray(u > max(1e-9, max(1e-6, 10 * threshold) * u.max(initial=0)))


class Dense(Reduced):
    """An orthonormal basis of the null space, and the eigenvalues of H on it."""

    exact = True

    def __init__(self, H: sp.sparray, A: sp.sparray) -> None:
        self.H, self.A = H, A
        n, rows = H.shape[0], A.shape[0]
        U, sigma, Vt = np.linalg.svd(A.toarray(), full_matrices=rows < n)
        rank = int((sigma > DEPENDENT).sum())
        self._U, self._sigma = U, sigma
        self._inverse = Vt[:rank].T / sigma[:rank], U[:, :rank].T
        self._null = Vt[rank:].T

    @cached_property
    def _modes(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self._null.T @ (self.H @ self._null))
        return values, self._null @ vectors

    def restore(self, c: Array) -> Array:
        return -self._inverse[0] @ (self._inverse[1] @ c)

    def fit(self, g: Array) -> Array:
        return -(g @ self._inverse[0]) @ self._inverse[1]

    def solve(self, g: Array, c: Array) -> tuple[Array, Array]:
        values, modes = self._modes
        d = self.restore(c)
        slopes, flat = (g + self.H @ d) @ modes, np.abs(values) <= FLAT
        slopes[flat & (np.abs(slopes) <= 1e-13 * max(1, np.abs(g).max(initial=0)))] = 0
        d = d - modes @ (slopes / np.where(flat, FLAT, values))
        return d, self.fit(g + self.H @ d)

    def exceeds(self, floor: float) -> bool:
        return self.lowest[0] > floor

    @property
    def lowest(self) -> tuple[float, Array | None]:
        values, modes = self._modes
        return (float(values[0]), modes[:, 0]) if len(values) else (np.inf, None)

    def lowest_in(self, units: Array) -> Array | None:
        if not self._null.shape[1]:
            return None
        basis = np.linalg.qr(units[:, None] * self._null)[0] / units[:, None]
        return np.asarray(basis @ np.linalg.eigh(basis.T @ (self.H @ basis))[1][:, 0])

    def redundancy(self, threshold: float) -> Array:
        kept, u = self._U[:, self._sigma > threshold], jitter(self.A.shape[0])
        return np.asarray(u - kept @ (u @ kept))
