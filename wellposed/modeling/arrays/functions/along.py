"""NumPy's functions that run along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wellposed.modeling.arrays import block as blocks
from wellposed.modeling.arrays import entrywise, reductions
from wellposed.modeling.arrays.array import FUNCTIONS, Array, axis_number, call, wrap
from wellposed.modeling.arrays.block import Along, Operand, as_block
from wellposed.modeling.arrays.functions.choosing import choose
from wellposed.modeling.arrays.functions.moving import (
    broadcast_arrays,
    concatenate,
    expand_dims,
    stack,
)
from wellposed.modeling.arrays.functions.register import array, implements


def _reduction(ufunc: np.ufunc) -> Callable[..., Array]:
    def reduced(a: Array, axis: Along = None, *, keepdims: bool = False) -> Array:
        return wrap(reductions.reduce(ufunc, as_block(a), axis_number(a, axis), keepdims))

    return reduced


def _running(ufunc: np.ufunc) -> Callable[..., Array]:
    def running(a: Array, axis: Along = None) -> Array:
        reductions.check_not_over_time(as_block(a))
        if axis is None and a.ndim > 1 and as_block(a).axes:
            raise TypeError("NumPy would flatten this, and pandas run down it. Pass axis=0 or 1.")
        a, axis = (a.ravel(), 0) if axis is None else (a, axis_number(a, axis))
        return wrap(reductions.accumulate(ufunc, as_block(a), axis))

    return running


for _ufunc, _functions in {
    np.multiply: (np.prod,),
    np.maximum: (np.max, np.amax),
    np.minimum: (np.min, np.amin),
    np.logical_and: (np.all,),
    np.logical_or: (np.any,),
}.items():
    implements(*_functions)(_reduction(_ufunc))
implements(np.cumsum)(_running(np.add))
implements(np.cumprod)(_running(np.multiply))


@implements(np.sum)
def total(a: Array, axis: Along = None, *, keepdims: bool = False, where: Operand = True) -> Array:
    return _reduction(np.add)(a if where is True else choose(where, a, 0), axis, keepdims=keepdims)


def _skipping(ufunc: np.ufunc, neutral: float) -> Callable[..., Array]:
    def reduced(a: Array, axis: Along = None, *, keepdims: bool = False) -> Array:
        filled = wrap(entrywise.without_gaps(as_block(a), neutral))
        return _reduction(ufunc)(filled, axis, keepdims=keepdims)

    return reduced


_nansum = implements(np.nansum)(_skipping(np.add, 0))
implements(np.nanprod)(_skipping(np.multiply, 1))


@implements(np.nanmean)
def _nanmean(a: Array, axis: Along = None, *, keepdims: bool = False) -> Array:
    gaps = as_block(a).missing
    present = np.ones(a.shape) if gaps is None else ~gaps
    counts = present.sum(axis_number(a, axis), keepdims=keepdims)
    if not counts.all():
        raise ValueError("A mean of no entries is NaN, which an expression cannot hold.")
    return _nansum(a, axis, keepdims=keepdims) / counts


def _count(a: Array, axis: Along) -> int:
    gone = range(a.ndim) if axis is None else normalize_axis_tuple(axis_number(a, axis), a.ndim)
    return math.prod(a.shape[k] for k in gone)


@implements(np.mean)
def _mean(a: Array, axis: Along = None, *, keepdims: bool = False) -> Array:
    if not (count := _count(a, axis)):
        raise ValueError("A mean of no entries is NaN, which an expression cannot hold.")
    return total(a, axis, keepdims=keepdims) / count


@implements(np.average)
def _average(a: Array, axis: Along = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    a, weights = array(a), array(weights)
    if weights.shape != a.shape:
        if weights.ndim != 1 or not isinstance(axis, int):
            raise TypeError("Give weights of the same shape, or a vector of them and one axis.")
        weights = expand_dims(weights, [k for k in range(a.ndim) if k != axis % a.ndim])
    a, weights = broadcast_arrays(a, weights)
    return total(a * weights, axis, keepdims=keepdims) / total(weights, axis, keepdims=keepdims)


@implements(np.var)
def _var(a: Array, axis: Along = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    squares = (a - _mean(a, axis, keepdims=True)) ** 2
    return total(squares, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


@implements(np.std)
def _std(a: Array, axis: Along = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.ptp)
def _ptp(a: Array, axis: Along = None, *, keepdims: bool = False) -> Array:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


def _ends(a: Array, axis: int) -> tuple[Array, Array]:
    """Without its first entry along an axis, and without its last. That axis loses its labels."""
    axis, block = normalize_axis_index(axis, np.ndim(a)), as_block(a)
    a = wrap(block.labelled([None if k == axis else x for k, x in enumerate(block.axes)]))
    before = (slice(None),) * axis
    return a.iloc[(*before, slice(1, None))], a.iloc[(*before, slice(-1))]


@implements(np.diff)
def _diff(
    a: Array,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    reductions.check_not_over_time(as_block(a))
    if n < 0:
        raise ValueError(f"The order of a difference cannot be {n}.")
    if n and (prepend is not None or append is not None):
        edge = tuple(1 if k == axis % np.ndim(a) else size for k, size in enumerate(np.shape(a)))
        parts = [as_block(part) for part in (prepend, a, append) if part is not None]
        a = concatenate([p if p.shape else blocks.broadcast(p, edge) for p in parts], axis)
    for _ in range(n):
        a = call(np.not_equal if a.dtype == bool else np.subtract, *_ends(a, axis))
    return a


@implements(np.trapezoid)
def _trapezoid(y: Array, x: Any = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    y = array(y)
    if x is not None:
        x = array(x)
        if x.ndim == 1:
            x = expand_dims(x, [k for k in range(y.ndim) if k != axis % y.ndim])
        dx = _diff(wrap(blocks.conformed(as_block(x), y.shape, as_block(y).axes)), axis=axis)
    later, earlier = _ends(y, axis)
    return total(dx * (later + earlier), axis) / 2


@implements(np.trace)
def _trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return total(np.diagonal(a, offset, axis1, axis2), -1)


FUNCTIONS[np.linalg.trace] = lambda x, *, offset=0: _trace(x, offset, -2, -1)


@implements(np.apply_along_axis)
def _apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Any, *args: object, **kwargs: object
) -> Array:
    axis, last = normalize_axis_index(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    rows = [func1d(last.iloc[at], *args, **kwargs) for at in np.ndindex(last.shape[:-1])]
    result = stack(rows).reshape(*last.shape[:-1], *np.shape(rows[0]))
    new = list(range(arr.ndim - 1, result.ndim))
    return np.moveaxis(result, new, list(range(axis, axis + len(new))))
