"""All that a codebook update needs to know about the data. It adds up over blocks of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from wellposed._types import Floats
from wellposed.models.lcc import blocks
from wellposed.models.lcc.coder.coding import Coder
from wellposed.models.lcc.coder.compiling import compiled


@dataclass(frozen=True)
class Statistics:
    """With the codes Φ fixed, moving the anchors B by Δ adds tr(ΔᵀHΔ - 2 pullᵀΔ) to the objective.

    Attributes:
        count: The number of rows.
        objective: Their summed objective.
        hessian: H = ΦᵀΦ + λ diag(Σᵢ|φᵢⱼ|).
        pull: R - H B, where R = (Φ + λ|Φ|)ᵀX. It is summed from residuals, so it keeps its
            digits when the data are far from the origin.
        worst: A few of the worst coded points, worst first, from which to reseed anchors.
        worst_loss: Their objectives.
    """

    count: int
    objective: float
    hessian: sparse.csr_matrix
    pull: Floats
    worst: Floats
    worst_loss: Floats

    def __add__(self, other: Statistics) -> Statistics:
        loss = np.concatenate([self.worst_loss, other.worst_loss])
        kept = _worst(loss, len(self.pull))
        return Statistics(
            self.count + other.count,
            self.objective + other.objective,
            self.hessian + other.hessian,
            self.pull + other.pull,
            np.vstack([self.worst, other.worst])[kept],
            loss[kept],
        )

    def carried(self, step: Floats | None = None, weight: float = 1.0) -> Statistics:
        """The same quadratic about anchors that have moved by `step`, times `weight`."""
        pull = self.pull if step is None else self.pull - self.hessian @ step
        return replace(
            self,
            hessian=weight * self.hessian,
            pull=weight * pull,
            worst=self.worst[:0],
            worst_loss=self.worst_loss[:0],
        )

    def seeds(self) -> tuple[NDArray[np.intp], Floats]:
        """Anchors that no point uses, and a different badly coded point for each."""
        unused = np.flatnonzero(self.hessian.diagonal() == 0)
        if len(unused) == 0:
            return unused, self.worst[:0]
        first = np.sort(np.unique(self.worst, axis=0, return_index=True)[1])[: len(unused)]
        return unused[: len(first)], self.worst[first]


def _worst(loss: Floats, anchors: int) -> NDArray[np.intp]:
    keep = min(len(loss), 16 + anchors // 8)
    rows = np.flatnonzero(loss >= np.partition(loss, -keep)[-keep]) if keep else np.arange(0)
    rows = rows[np.argsort(-loss[rows], kind="stable")[:keep]]
    return rows[loss[rows] > 0]


@compiled()
def _accumulate(
    X: np.ndarray,
    B: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    locality: float,
    pull: np.ndarray,
) -> np.ndarray:
    """Add to `pull`, and return each row's squared error, Σ|φⱼ|‖x - Bⱼ‖² and Σ|φⱼ|."""
    terms, residual = np.zeros((3, len(X))), np.empty(X.shape[1])
    for i in range(len(X)):
        for c in range(len(residual)):
            residual[c] = X[i, c]
        for at in range(starts[i], starts[i + 1]):
            j, phi = columns[at], values[at]
            for c in range(len(residual)):
                residual[c] -= phi * B[j, c]
        for at in range(starts[i], starts[i + 1]):
            j, phi, distance = columns[at], values[at], 0.0
            for c in range(len(residual)):
                gap = X[i, c] - B[j, c]
                distance += gap * gap
                pull[j, c] += phi * residual[c] + locality * abs(phi) * gap
            terms[1, i] += abs(phi) * distance
            terms[2, i] += abs(phi)
        error = 0.0
        for c in range(len(residual)):
            error += residual[c] * residual[c]
        terms[0, i] = error
    return terms


def code_terms(
    X: np.ndarray, anchors: np.ndarray, codes: sparse.csr_matrix, locality: float = 0.0
) -> tuple[Floats, Floats]:
    """Return the three rows ‖x - Σφⱼ Bⱼ‖², Σ|φⱼ|‖x - Bⱼ‖² and Σ|φⱼ|, and the pull."""
    pull = np.zeros(anchors.shape)
    return _accumulate(X, anchors, codes.indptr, codes.indices, codes.data, locality, pull), pull


def block_statistics(coder: Coder, X: Any, first: int = 0) -> Statistics:
    """Code a block of rows on this thread, and summarize it."""
    X, count = blocks.dense(X), len(coder.anchors)
    codes = coder.encode_block(X, first)
    (error, spread, size), pull = code_terms(X, coder.anchors, codes, coder.locality)
    loss = error + coder.locality * spread + coder.sparsity * size
    usage = np.bincount(codes.indices, np.abs(codes.data), count)
    hessian = (codes.T @ codes + sparse.diags(coder.locality * usage)).tocsr()
    worst = _worst(loss, count)
    return Statistics(len(X), float(loss.sum()), hessian, pull, X[worst].astype(float), loss[worst])
