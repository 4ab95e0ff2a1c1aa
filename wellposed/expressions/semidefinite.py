"""Whether symmetric matrices are positive semidefinite, whatever the units of their variables."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from wellposed._types import Mask

# The relative error of an entry that came from a few operations, and of factorizing it.
ROUNDING = 8 * np.finfo(float).eps
# Up to this many rows are factorized at once, which is quicker than finding their blocks.
_WHOLE = 250
# Blocks up to this size are stacked and taken together.
_SMALL = 32
# A block with this share of nonzeros is factorized as a dense one.
_DENSE = 0.05


def semidefinite(matrix: Any, slack: Any = ROUNDING) -> Mask:
    """For each row, whether the diagonal block that holds it is positive semidefinite.

    Entries may be off by the share `slack`, which can differ by row. Where it is negative, the
    block must be definite by that margin.
    """
    matrix = sp.csr_array(matrix)
    size, diagonal = matrix.shape[0], matrix.diagonal()
    rows, columns = np.arange(size).repeat(np.diff(matrix.indptr)), matrix.indices
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    with np.errstate(all="ignore"):
        values = matrix.data * scale[rows] * scale[columns]
        sums = np.bincount(rows, np.abs(values), size)
        shift = slack * sums
        hopeless = ~np.isfinite(sums) | (diagonal <= 0) & ((sums > 0) | (np.asarray(slack) < 0))
        dominant = (sums <= 2 + shift) & ~hopeless
    if dominant.all():
        return dominant
    if (used := sums > 0).sum() <= _WHOLE and not hopeless.any():
        place, whole = used.cumsum() - 1, np.diag(shift[used])
        whole[place[rows[values != 0]], place[columns[values != 0]]] += values[values != 0]
        if dpotrf(whole.T, overwrite_a=True)[1] == 0:
            return ~hopeless
    count, block = connected_components(matrix, directed=False)
    passed = np.bincount(block, hopeless, count) == 0
    open_ = passed & (np.bincount(block, ~dominant, count) > 0)
    sizes, order = np.bincount(block), np.argsort(block, kind="stable")
    firsts, place = sizes.cumsum() - sizes, np.empty(size, np.intp)
    place[order] = np.arange(size) - firsts.repeat(sizes)
    for width in np.unique(sizes[open_ & (sizes <= _SMALL)]):
        chosen = open_ & (sizes == width)
        slot, stack = (chosen.cumsum() - 1)[block], np.zeros((chosen.sum(), width, width))
        own, inside = chosen[block[rows]], chosen[block]
        stack[slot[rows[own]], place[rows[own]], place[columns[own]]] = values[own]
        stack[slot[inside], place[inside], place[inside]] += shift[inside]
        passed[chosen] = np.linalg.eigvalsh(stack)[:, 0] >= 0
    if len(large := np.flatnonzero(open_ & (sizes > _SMALL))):
        shifted = sp.csr_array((values, columns, matrix.indptr), matrix.shape)
        shifted = (shifted + sp.diags_array(shift))[order][:, order]
        for k in large:
            where = slice(firsts[k], firsts[k] + sizes[k])
            passed[k] = _is_definite(shifted[where, where])
    return passed[block]


def _is_definite(matrix: Any) -> bool:
    if matrix.nnz >= _DENSE * matrix.shape[0] ** 2:
        return bool(dpotrf(matrix.toarray().T, overwrite_a=True)[1] == 0)
    try:
        factors = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:  # a zero pivot
        return False
    return bool((factors.perm_r == factors.perm_c).all() and (factors.U.diagonal() > 0).all())
