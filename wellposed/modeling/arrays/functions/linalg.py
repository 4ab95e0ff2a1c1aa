"""NumPy's products and linear algebra."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import casadi as ca
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wellposed.declaration import labels
from wellposed.modeling.arrays import block as blocks
from wellposed.modeling.arrays import products
from wellposed.modeling.arrays.array import FUNCTIONS, Array, call, wrap
from wellposed.modeling.arrays.block import Operand, as_block, numeric, symbolic
from wellposed.modeling.arrays.functions.along import total
from wellposed.modeling.arrays.functions.moving import (
    at_least,
    broadcast_arrays,
    expand_dims,
    full_like,
    pad,
    squeeze,
    stack,
)
from wellposed.modeling.arrays.functions.register import array, implements, view
from wellposed.modeling.arrays.reductions import check_not_over_time


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Operand, b: Operand, axes: Any = 2) -> Array:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return wrap(products.tensordot(as_block(a), as_block(b), left, right))


@implements(np.dot)
def _dot(a: Array, b: Array) -> Array:
    dimensions = [x.ndim if hasattr(x, "ndim") else as_block(x).ndim for x in (a, b)]
    if 0 in dimensions or max(dimensions) <= 2:
        return call(np.multiply if 0 in dimensions else np.matmul, a, b)
    return _tensordot(a, b, (-1, max(dimensions[1] - 2, 0)))


@implements(np.inner)
def _inner(a: Array, b: Array) -> Array:
    a, b = array(a), array(b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer, np.linalg.outer)
def _outer(a: Array, b: Array) -> Array:
    return _tensordot(array(a).ravel(), array(b).ravel(), 0)


@implements(np.vdot)
def _vdot(a: Array, b: Array) -> Array:
    a, b = array(a), array(b)
    return total(a * b) if a.shape == b.shape else a.ravel() @ b.ravel()


@implements(np.einsum)
def _einsum(subscripts: str, *operands: Operand, optimize: object = False) -> Array:
    if not isinstance(subscripts, str):
        raise TypeError("On unknowns, write np.einsum with a string of subscripts.")
    return wrap(products.einsum(subscripts, [as_block(operand) for operand in operands]))


FUNCTIONS["vecdot"] = FUNCTIONS[np.linalg.vecdot] = lambda a, b: _einsum("...i,...i->...", a, b)
FUNCTIONS["matvec"] = lambda a, b: _einsum("...ij,...j->...i", a, b)
FUNCTIONS["vecmat"] = lambda a, b: _einsum("...i,...ij->...j", a, b)
FUNCTIONS[np.linalg.matmul] = lambda a, b: call(np.matmul, a, b)
FUNCTIONS[np.linalg.multi_dot] = lambda arrays: reduce(_dot, arrays)


@implements(np.kron)
def _kron(a: Array, b: Array) -> Array:
    parts = as_block(a), as_block(b)
    ones = [np.ones(part.shape, np.intp) for part in parts]
    left = blocks.moved(parts[0], lambda p: np.kron(p, ones[1]))
    return call(np.multiply, left, blocks.moved(parts[1], lambda p: np.kron(ones[0], p)))


@implements(np.cross, np.linalg.cross)
def _cross(a: Array, b: Array) -> Array:
    a, b = broadcast_arrays(a, b)
    if a.shape[-1:] != (3,):
        raise ValueError("On unknowns, write np.cross for vectors of length 3.")
    return np.roll(a * np.roll(b, -1, -1) - np.roll(a, -1, -1) * b, -1, -1)


@implements(np.convolve)
def _convolve(a: Array, v: Any, mode: str = "full") -> Array:
    long, short = sorted((view(at_least(x, 1)).values for x in (a, v)), key=len, reverse=True)
    k = len(short)
    margins = {"full": (k - 1, k - 1), "same": (k // 2, (k - 1) // 2), "valid": (0, 0)}[mode]
    windows = FUNCTIONS[np.lib.stride_tricks.sliding_window_view](pad(long, margins), k)
    return windows @ short[::-1]


@implements(np.linalg.norm)
def _norm(
    x: Array, ord: Any = None, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
) -> Array:
    check_not_over_time(as_block(x))
    gone = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or ord == (2 if len(gone) == 1 else "fro"):
        if len(gone) < x.ndim or keepdims or not x.size:
            return np.sqrt(total(x**2, gone, keepdims=keepdims))
        return wrap(symbolic(ca.norm_fro(as_block(x).mx), ()))
    if len(gone) == 2 and ord in (1, -1, np.inf, -np.inf):
        summed, other = gone if abs(ord) == 1 else gone[::-1]
        sums = total(abs(x), summed, keepdims=True)
        found = (sums.max if ord > 0 else sums.min)(other, keepdims=True)
        return found if keepdims else squeeze(found, gone)
    if len(gone) != 1 or isinstance(ord, str):
        raise TypeError(
            f"The norm {ord!r} over {len(gone)} axes does not take unknowns. For a matrix, write "
            "ord='fro', 1 or np.inf."
        )
    if ord == 0:
        return total(x != 0, gone, keepdims=keepdims)
    if math.isinf(ord):
        return (abs(x).max if ord > 0 else abs(x).min)(gone, keepdims=keepdims)
    return total(abs(x) ** ord, gone, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.vector_norm)
def _vector_norm(
    x: Array, *, axis: int | tuple[int, ...] | None = None, keepdims: bool = False, ord: Any = 2
) -> Array:
    gone = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(gone) == 1 or ord == 2:
        return _norm(x, None if ord == 2 else ord, gone, keepdims)
    block, left = as_block(x), [k for k in range(x.ndim) if k not in gone]
    shape = (*(x.shape[k] for k in left), math.prod(x.shape[k] for k in gone))
    axes = [*(block.every_axis[k] for k in left), None]
    found = _norm(
        wrap(blocks.folded(blocks.transposed(block, [*left, *gone]), shape, axes)), ord, -1
    )
    return expand_dims(found, gone) if keepdims else found


def _square(a: Operand) -> Array:
    a = array(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(
            f"The last two axes must be square, and the shape is {a.shape}."
        )
    return a


@implements(np.linalg.solve)
def _solve(a: Array, b: Array) -> Array:
    a, b = _square(a), array(b)
    if b.ndim == 1:
        return _solve(a, expand_dims(b, 1)).iloc[..., 0]
    left, right = products.agreed(as_block(a), -2, as_block(b), -2)
    if batch := np.broadcast_shapes(a.shape[:-2], b.shape[:-2]):
        a, b = (wrap(blocks.broadcast(p, batch + p.shape[-2:])).values for p in (left, right))
        found = stack([_solve(a[at], b[at]) for at in np.ndindex(batch)])
        return found.reshape(*batch, *b.shape[-2:])
    axes = left.every_axis[1], right.every_axis[1]
    if left.value is not None:  # A product with the inverse is plainly linear.
        return wrap(products.matmul(np.linalg.inv(left.value), right.labelled(())).labelled(axes))
    return wrap(symbolic(ca.solve(left.mx, right.mx), right.shape, axes))


@implements(np.linalg.inv)
def _inv(a: Array) -> Array:
    rows = _square(a).axes[-2]
    return _solve(a, numeric(np.eye(a.shape[-1])).labelled((rows, rows)))


@implements(np.linalg.matrix_power)
def _matrix_power(a: Array, n: int) -> Array:
    a = _inv(_square(a)) if n < 0 else _square(a)
    if abs(n) < 2:
        return a if n else full_like(a, np.eye(a.shape[-1]))
    half = _matrix_power(a @ a, abs(n) // 2)
    return half @ a if n % 2 else half


@implements(np.linalg.det)
def _det(a: Array) -> Array:
    """By Berkowitz's recurrence, which has no division and so holds for a singular matrix too."""
    labels.check_diagonal(as_block(a).axes[-2:])
    a = _square(a).values
    if a.ndim > 2:
        return stack([_det(a[at]) for at in np.ndindex(a.shape[:-2])]).reshape(a.shape[:-2])
    polynomial = array([1.0])
    for k in range(len(a)):
        column, terms = a[:k, k], [1.0, -a[k, k]]
        for _ in range(k):
            terms.append(-(a[k, :k] @ column))
            column = a[:k, :k] @ column
        polynomial = _convolve(stack(terms), polynomial)[: k + 2]
    return (-1) ** len(a) * polynomial[-1]
