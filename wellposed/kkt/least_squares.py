"""The inverse of JᵀJ on the null space of constraints A, and the Gauss-Newton step.

The columns of J and the rows of A are expected to have length 1.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices, Mask
from wellposed.kkt.ldl import Analysis, Factors
from wellposed.kkt.reduced_hessian_sparse import DENSE_SIZE
from wellposed.nlp.point import jitter
from wellposed.nlp.tolerances import EXACT, PROBE, ROW_SHIFT

MAX_DENSE = 5000  # variables. Dense algebra takes a minute or two at this size.
_FULL = 0.05  # With this share of nonzeros, J fills the factors anyway.
_CHUNK = 5_000_000  # entries that are dense at one time
_EPSILON = np.finfo(float).eps
_NOISE = 50 * _EPSILON  # in a singular value
# Sparse factors lose what JᵀJ would, and so are shifted. These rounds of refinement win it back.
_SHIFT, _ROUNDS = 1e-12, 8


class Inverse(NamedTuple):
    """`matrix` is the chosen rows and columns of the inverse. It means nothing for `loose` ones.

    `rank` counts the directions that J determines. `step` minimizes |J step - r|, and `gain` is
    what that takes off |r|².
    """

    matrix: Floats
    loose: Mask
    rank: int
    step: Floats
    gain: float


def inverse(J: sp.csr_array, A: sp.csr_array, r: Floats, chosen: Indices) -> Inverse:
    """By sparse factors where they are quicker and accurate, and otherwise by the SVD."""
    height, n = J.shape
    full = n <= DENSE_SIZE or (J.nnz > _FULL * n * max(height, n) and n <= MAX_DENSE)
    if not full and (found := _sparse(J, A, r, chosen)) is not None:
        return found
    if n > MAX_DENSE:
        raise ValueError(
            f"The fit is too ill-conditioned for sparse algebra, and has {n:,} free variables "
            f"where dense algebra takes {MAX_DENSE:,}. Fix some that the data barely determine."
        )
    return _dense(J, A, r, chosen)


def _triangle(J: sp.csr_array, r: Floats) -> tuple[Floats, Floats]:
    """R and Qᵀr of J = QR. JᵀJ is never formed, since that would square the condition number."""
    n = J.shape[1]
    both, step = np.zeros((0, n + 1)), max(_CHUNK // max(n, 1), n)
    for start in range(0, len(r), step):
        checkpoint()
        rows = slice(start, start + step)
        more = np.column_stack([J[rows].toarray(), r[rows]])
        both = np.asarray(np.linalg.qr(np.vstack([both, more]), "r"))
    return both[:n, :n], both[:n, n]


def _dense(J: sp.csr_array, A: sp.csr_array, r: Floats, chosen: Indices) -> Inverse:
    R, projected = _triangle(J, r)
    basis = scipy.linalg.null_space(A.toarray()) if A.shape[0] else np.eye(J.shape[1])
    U, sizes, Vt = np.linalg.svd(R @ basis)
    noise = max(_NOISE, _EPSILON * np.sqrt(len(r))) * max(sizes.max(initial=0), 1)
    rank = int((sizes > noise).sum())
    spread, miss = basis @ (Vt[:rank].T / sizes[:rank]), U[:, :rank].T @ projected
    # Rounding tilts an undetermined direction by this much towards the determined ones.
    tilt = np.clip(noise / sizes[:rank].min(initial=1), np.sqrt(_EPSILON), 1e-3)
    loose = np.linalg.norm(basis[chosen] @ Vt[rank:].T, axis=1) > tilt
    return Inverse(spread[chosen] @ spread[chosen].T, loose, rank, spread @ miss, miss @ miss)


def _sparse(J: sp.csr_array, A: sp.csr_array, r: Floats, chosen: Indices) -> Inverse | None:
    """By [[0, J', A'], [J, -I, 0], [A, 0, 0]]; None if a direction is neither firm nor free."""
    (height, n), rows = J.shape, sp.vstack([J, A], "csr")
    counts, size = (n, height, A.shape[0]), n + rows.shape[0]
    shared, exact = (Analysis(), np.arange(size)), np.repeat([0.0, -1.0, 0.0], counts)[:, None]

    def factorized(shift: float) -> Factors:
        return Factors(
            sp.csr_array((n, n)), rows, np.repeat([shift, -1, -ROW_SHIFT], counts), *shared
        )

    def refined(right: Floats, w: Floats, watched: Indices) -> Floats:
        for _ in range(_ROUNDS):
            checkpoint()
            w = w + (change := factors.solve(right - factors.times(w) - exact * w))
            if np.abs(change[watched]).max(initial=0) <= EXACT * np.abs(w[watched]).max(initial=0):
                break
        return w[:n]

    factors, probes = factorized(_SHIFT), np.zeros((size, 2))
    probes[:n] = np.column_stack([jitter(n, seed) for seed in (0, 1)])
    free = refined(np.zeros_like(probes), probes, np.arange(n))
    if not np.abs(rows @ free).max() <= ROW_SHIFT:
        return None
    loose = np.abs(free).max(axis=1) > PROBE
    right = np.concatenate([np.zeros(n), r, np.zeros(A.shape[0])])[:, None]
    step = refined(right, np.zeros_like(right), np.flatnonzero(~loose))[:, 0]
    matrix, firm = np.zeros((len(chosen), len(chosen))), np.flatnonzero(~loose[chosen])
    for part in np.array_split(firm, 1 + len(firm) * size // _CHUNK):
        right = np.zeros((size, len(part)))
        right[chosen[part], np.arange(len(part))] = 1
        if len(part):
            matrix[:, part] = refined(right, np.zeros_like(right), chosen[firm])[chosen]
    fixed = matrix.diagonal() <= 0  # What the constraints alone determine is left with rounding.
    matrix[fixed], matrix[:, fixed] = 0, 0
    # Each independent row of A, and each direction that J leaves free, is a negative eigenvalue.
    rank = n - (factorized(-_SHIFT).negative - rows.shape[0] if loose.any() else 0)
    if A.shape[0]:
        shift = np.repeat([0, ROW_SHIFT], [n, A.shape[0]])
        rank -= Factors(
            sp.eye_array(n, format="csr"), A, shift, Analysis(), np.arange(len(shift))
        ).negative
    gain = float(np.sum((J @ step) ** 2))
    return Inverse((matrix + matrix.T) / 2, loose[chosen], rank, np.where(loose, 0, step), gain)
