"""Sums and other reductions along axes, and running ones."""

from __future__ import annotations

import math
from typing import Any

import casadi as ca
import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wellposed.declaration import labels
from wellposed.declaration.shapes import to_casadi
from wellposed.expressions.graph import is_sum_of_squares
from wellposed.expressions.operations import BY_NAME, is_a
from wellposed.modeling.arrays.block import (
    Block,
    concatenate,
    folded,
    moved,
    numeric,
    symbolic,
    transposed,
)
from wellposed.modeling.arrays.entrywise import LONG, apply
from wellposed.modeling.time.functionals import depends_on_time

_REORDERABLE = (np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp)
_REORDERABLE += (np.logical_and, np.logical_or, np.hypot)  # type: ignore[assignment]
_WHOLE = {np.maximum: ca.mmax, np.fmax: ca.mmax, np.minimum: ca.mmin, np.fmin: ca.mmin}
_TRIANGLE = 100  # Up to this length, a running sum is a product with a triangle of ones.


def _check(ufunc: np.ufunc) -> None:
    if ufunc not in _REORDERABLE:
        raise TypeError(
            f"{ufunc.__name__} cannot run along an axis of unknowns. Write it with np.sum, "
            "np.prod, np.max or np.min."
        )


def check_not_over_time(block: Block) -> None:
    """A scalar function of time has no axis to run along, so the user must mean the time."""
    if not block.ndim and block.value is None and depends_on_time(block.mx):
        raise TypeError(
            "This is one number at each time, and NumPy's functions do not run along time. For a "
            "sum or a mean, use m.integral(x); for a peak, a variable and the constraint "
            "x <= peak; for a slope, m.ode; and for values, m.initial, m.final or m.at."
        )


def _operand(ufunc: np.ufunc, block: Block) -> Block:
    """Sums and products count Booleans, and logical reductions test numbers."""
    if ufunc in (np.logical_and, np.logical_or):
        return block if block.boolean else apply(np.not_equal, block, 0)
    return Block(block.mx, block.shape, block.axes) if ufunc in (np.add, np.multiply) else block


def _rows(block: Block, rows: slice) -> Block:
    return moved(block, lambda a: a[rows])


def _total(mx: ca.MX) -> ca.MX:
    if is_a(mx, "sq"):
        return ca.sumsqr(mx.dep(0))
    if is_a(mx, "mul") and not mx.is_column() and mx.dep(0).shape == mx.dep(1).shape:
        return ca.dot(mx.dep(0), mx.dep(1))
    return ca.sum1(mx) if mx.is_column() else ca.sum1(ca.sum2(mx))


def reduce(ufunc: np.ufunc, block: Block, axis: Any = None, keepdims: bool = False) -> Block:
    """`ufunc.reduce`. The axes that remain keep their labels."""
    check_not_over_time(block)
    found = _reduced(ufunc, block, axis, keepdims)
    if ufunc is np.add and found.value is None and (count := block.size // found.size) >= LONG:
        # A sum of squares is left for what looks for norms and for fits.
        found.summed = 0 if is_sum_of_squares(block.mx) else count
    return found


def _reduced(ufunc: np.ufunc, block: Block, axis: Any, keepdims: bool) -> Block:
    every = range(block.ndim)
    whole = axis is None or (not block.ndim and axis in (0, -1))
    gone = tuple(every) if whole else normalize_axis_tuple(axis, block.ndim)
    left = [k for k in every if k not in gone]
    shown = every if keepdims else left
    shape = tuple(1 if k in gone else block.shape[k] for k in shown)
    axes = [None if k in gone else block.every_axis[k] for k in shown]
    if block.value is not None:
        return numeric(ufunc.reduce(block.value, gone, keepdims=keepdims), labels.kept(axes))
    _check(ufunc)
    block, count = _operand(ufunc, block), math.prod(block.shape[k] for k in gone)
    if count == 1:
        return folded(apply(np.fabs, block) if ufunc is np.hypot else block, shape, axes)
    if count == block.size and (ufunc is np.add or ufunc in _WHOLE):
        return symbolic(_WHOLE.get(ufunc, _total)(block.mx), shape, axes, block.boolean)
    if ufunc is np.add and left == list(range(len(left))):
        return symbolic(ca.sum2(folded(block, (block.size // count, count)).mx), shape, axes)
    table = folded(transposed(block, [*sorted(gone), *left]), (count, block.size // count))
    if ufunc is np.add:
        return symbolic(ca.sum1(table.mx), shape, axes)
    while (count := table.shape[0]) > 1:  # In pairs, so that the graph stays small.
        half = count // 2
        joined = apply(ufunc, _rows(table, slice(half)), _rows(table, slice(half, 2 * half)))
        table = concatenate([joined, _rows(table, slice(-1, None))], 0) if count % 2 else joined
    return folded(table, shape, axes)


def accumulate(ufunc: np.ufunc, block: Block, axis: int) -> Block:
    """`ufunc.accumulate`, which keeps the labels."""
    axis = normalize_axis_index(axis, block.ndim)
    if block.value is not None:
        return numeric(ufunc.accumulate(block.value, axis), block.axes)
    _check(ufunc)
    order = [axis, *(k for k in range(block.ndim) if k != axis)]
    table = transposed(_operand(ufunc, block), order).labelled(())
    count, step = block.shape[axis], 1
    if ufunc is np.add and count <= _TRIANGLE:
        table = symbolic(ca.sparsify(to_casadi(np.tri(count)).to_DM()) @ table.mx, table.shape)
    else:
        terms = table
        while step < count:  # Each pass doubles the reach of every entry.
            joined = apply(ufunc, _rows(table, slice(-step)), _rows(table, slice(step, None)))
            table, step = concatenate([_rows(table, slice(step)), joined], 0), 2 * step
        if ufunc is np.add and count >= LONG:
            table = symbolic(BY_NAME["cumsum"].noted(table.mx, terms.mx), table.shape)
    return transposed(table, np.argsort(order).tolist()).labelled(block.axes)
