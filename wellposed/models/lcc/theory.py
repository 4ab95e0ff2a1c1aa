"""The Linearization Lemma, and the coding quality Q that follows from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from wellposed._types import Floats
from wellposed.models.lcc import blocks
from wellposed.models.lcc.codebook.statistics import code_terms
from wellposed.models.lcc.estimator import LCC


def linearization_bound(
    X: ArrayLike, anchors: ArrayLike, codes: blocks.Points, alpha: float = 1.0, beta: float = 1.0
) -> Floats:
    """Return `alpha` ‖x - Σⱼ φⱼBⱼ‖ + `beta` Σⱼ |φⱼ| ‖x - Bⱼ‖² for each row x of `X`.

    B holds the `anchors`, φ is x's row of `codes`, and α and β are those two weights.
    If the code sums to 1, this bounds |f(x) - Σⱼ φⱼ f(Bⱼ)| for every f with ‖∇f‖ ≤ α and
    |f(x') - f(x) - ∇f(x)ᵀ(x' - x)| ≤ β‖x' - x‖². For other codes add
    |f(x) - ∇f(x)ᵀx| |1 - Σⱼ φⱼ|.
    """
    points, B = blocks.as_points(X), blocks.dense(blocks.as_points(anchors, "anchors"))
    phi = sparse.csr_matrix(blocks.as_points(codes, "codes"), dtype=float)
    if points.shape[1] != B.shape[1] or phi.shape != (points.shape[0], len(B)):
        raise ValueError(
            f"X, anchors and codes must be n × d, L × d and n × L, but have the shapes "
            f"{points.shape}, {B.shape} and {phi.shape}."
        )
    alpha, beta = blocks.check_weight("alpha", alpha), blocks.check_weight("beta", beta)
    B, bounds, size = blocks.dense(B.astype(float)), np.empty(phi.shape[0]), 4096
    for start in range(0, len(bounds), size):
        rows = slice(start, start + size)
        error, spread, _ = code_terms(blocks.dense(points[rows]), B, phi[rows])[0]
        bounds[rows] = alpha * np.sqrt(error) + beta * spread
    return bounds


def coding_quality(
    X: ArrayLike, anchors: ArrayLike, codes: blocks.Points, alpha: float = 1.0, beta: float = 1.0
) -> float:
    """Return Q, the mean of `linearization_bound(X, anchors, codes, alpha, beta)`."""
    return float(linearization_bound(X, anchors, codes, alpha, beta).mean())


def quality_curve(
    X: ArrayLike, sizes: Sequence[int], alpha: float = 1.0, beta: float = 1.0, **settings: Any
) -> tuple[Floats, float]:
    """Return Q on `X` for each number of anchors in `sizes`, and the dimension m that it suggests.

    On a manifold of dimension m, Q falls as L^(-2/m) whatever the number of columns. Each Q is
    that of every fourth row, under an `LCC` with these `settings` fitted to the other rows.
    `alpha` and `beta` are as in `linearization_bound`.
    """
    points = blocks.as_points(X)
    held = np.arange(points.shape[0]) % 4 == 0
    train, test = points[~held], points[held]
    if len(set(sizes)) < 2 or max(sizes) >= train.shape[0]:
        raise ValueError(f"sizes must be two or more numbers below {train.shape[0]:,}.")
    quality = np.empty(len(sizes))
    for i, size in enumerate(sizes):
        lcc = LCC(size, max_iter=5, random_state=0).set_params(**settings).fit(train)
        quality[i] = coding_quality(test, lcc.components_, lcc.transform(test), alpha, beta)
    if not quality.all():
        return quality, 0.0
    slope = np.polyfit(np.log(sizes), np.log(quality), 1)[0]
    return quality, float(-2 / slope) if slope < 0 else np.inf
