"""Matrix products and contractions. Axes that are summed over are matched by label."""

from __future__ import annotations

import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp
from numpy.lib.array_utils import normalize_axis_tuple

from wellposed._types import SparseMatrix
from wellposed.declaration import labels
from wellposed.declaration.shapes import constant
from wellposed.modeling.arrays.block import (
    Block,
    as_block,
    check_finite,
    check_labels,
    folded,
    moved,
    numeric,
    reordered,
    symbolic,
    transposed,
)
from wellposed.modeling.arrays.entrywise import apply
from wellposed.modeling.arrays.reductions import reduce

# A large matrix with a smaller share of nonzeros is stored as sparse, and so are its derivatives.
_SPARSE_SHARE, _SPARSE_FROM = 0.1, 400


def _factor(block: Block, size: tuple[int, int]) -> ca.MX:
    check_finite(block)
    value = block.value
    if value is not None and value.size >= _SPARSE_FROM:
        if np.count_nonzero(value) < _SPARSE_SHARE * value.size and np.isfinite(value).all():
            return constant(sp.csc_array(value.reshape(size, order="F")), "A matrix")
        return folded(block, size).mx if not np.isnan(value).any() else block.mx
    return block.mx if block.mx.shape == size else ca.reshape(block.mx, *size)


def agreed(a: Block, i: int, b: Block, j: int) -> tuple[Block, Block]:
    """Two blocks whose axes i and j are ready to be paired entry by entry."""
    if a.every_axis[i] is not None and b.every_axis[j] is not None:
        if a.value is not None:
            return reordered(a, i, b.axes[j], "The left factor"), b
        return a, reordered(b, j, a.axes[i], "The right factor")
    if a.shape[i] != b.shape[j]:
        raise ValueError(
            f"Shapes {a.shape} and {b.shape} do not fit in a product: {a.shape[i]} is not "
            f"{b.shape[j]}."
        )
    return a, b


def tensordot(a: Block, b: Block, left: Sequence[int], right: Sequence[int]) -> Block:
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    for i, j in zip(left, right, strict=True):
        a, b = agreed(a, i, b, j)
    rows = [k for k in range(a.ndim) if k not in left]
    columns = [k for k in range(b.ndim) if k not in right]
    shape = (*(a.shape[k] for k in rows), *(b.shape[k] for k in columns))
    axes = [*(a.every_axis[k] for k in rows), *(b.every_axis[k] for k in columns)]
    if a.value is not None and b.value is not None:
        return numeric(np.tensordot(a.value, b.value, (left, right)), labels.kept(axes))
    if not (a.size and b.size):
        return numeric(np.zeros(shape), labels.kept(axes))
    inner = math.prod(a.shape[k] for k in left)
    first = _factor(transposed(a, [*rows, *left]), (a.size // inner, inner))
    second = _factor(transposed(b, [*right, *columns]), (inner, b.size // inner))
    product = symbolic(ca.mtimes(first, second), shape, axes)
    return apply(np.not_equal, product, 0) if a.boolean and b.boolean else product


def sparse_product(matrix: SparseMatrix, block: Block) -> Block:
    """matrix @ block, along the block's first axis."""
    if not block.ndim or matrix.shape[1] != block.shape[0]:
        raise ValueError(f"Shapes {matrix.shape} and {block.shape} do not fit in a product.")
    shape, axes = (matrix.shape[0], *block.shape[1:]), (None, *block.every_axis[1:])
    if not block.size:
        return numeric(np.zeros(shape), labels.kept(axes))
    return symbolic(ca.mtimes(constant(matrix, "A sparse matrix"), block.mx), shape, axes)


def _dense(operand: Any) -> Block:
    if sp.issparse(operand):
        return numeric(operand.toarray())
    return as_block(np.asarray(operand) if isinstance(operand, np.matrix) else operand)


def matmul(left: Any, right: Any) -> Block:
    if sp.issparse(left) and left.ndim == 2 and as_block(right).ndim <= 2:
        return sparse_product(left, as_block(right))
    if sp.issparse(right) and right.ndim == 2 and (a := as_block(left)).ndim <= 2:
        turn = list(range(a.ndim))[::-1]
        return transposed(sparse_product(right.T, transposed(a, turn)), turn)
    check_labels([left, right])
    a, b = _dense(left), _dense(right)
    if not (a.ndim and b.ndim):
        raise ValueError("@ does not take a scalar. Write * instead.")
    if a.ndim == 1 or b.ndim <= 2:
        return tensordot(a, b, [-1], [max(b.ndim - 2, 0)])
    a, b = agreed(a, -1, b, -2)
    return einsum("...ij,...jk->...ik", [a, b])


def _letters(subscripts: str, blocks: Sequence[Block]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with any ellipsis written out."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(blocks):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, not {len(blocks)}.")
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)
    hidden = [b.ndim - len(t) + 3 if "..." in t else 0 for t, b in zip(terms, blocks, strict=True)]
    batch = spare[: max(hidden)]
    if not arrow:
        once = (c for c, count in Counter(inputs).items() if count == 1 and c.isalpha())
        output = "..." + "".join(sorted(once))
    terms = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, hidden, strict=True)]
    output = output.replace("...", batch)
    fits = all(len(term) == block.ndim for term, block in zip(terms, blocks, strict=True))
    if not fits or len(set(output)) < len(output) or not set(output) <= set("".join(terms)):
        raise ValueError(f"{subscripts!r} does not fit shapes {[b.shape for b in blocks]}.")
    return terms, output


def _arranged(block: Block, own: str, wanted: str) -> Block:
    """With one axis for each wanted letter, of length 1 where the block lacks it."""
    while repeated := next((c for c in own if own.count(c) > 1), None):
        i, j = own.index(repeated), own.rindex(repeated)
        if block.every_axis[i] is not None and block.every_axis[j] is not None:
            block = reordered(block, j, block.axes[i], "An axis of the diagonal")
        rest = [k for k in range(len(own)) if k not in (i, j)]
        axes = [block.every_axis[k] for k in (*rest, i)]
        block = moved(block, lambda a, i=i, j=j: a.diagonal(0, i, j), axes)  # type: ignore[misc]
        own = "".join(own[k] for k in (*rest, i))
    shape = tuple(block.shape[own.index(c)] if c in own else 1 for c in wanted)
    axes = [block.every_axis[own.index(c)] if c in own else None for c in wanted]
    return folded(transposed(block, [own.index(c) for c in wanted if c in own]), shape, axes)


def einsum(subscripts: str, blocks: Sequence[Block]) -> Block:
    """From left to right, summing over each letter as soon as nothing later needs it."""
    terms, output = _letters(subscripts, blocks)
    result, own = numeric(1.0), ""
    for k, (term, block) in enumerate(zip(terms, blocks, strict=True)):
        both, needed = "".join(dict.fromkeys(own + term)), output + "".join(terms[k + 1 :])
        result = apply(np.multiply, _arranged(result, own, both), _arranged(block, term, both))
        result = reduce(np.add, result, [i for i, c in enumerate(both) if c not in needed])
        own = "".join(c for c in both if c in needed)
    result = _arranged(result, own, output)
    return apply(np.not_equal, result, 0) if all(b.boolean for b in blocks) else result
