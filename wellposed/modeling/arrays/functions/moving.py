"""NumPy's functions that move entries. NumPy itself says where each goes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import casadi as ca
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from wellposed.declaration import labels
from wellposed.declaration.labels import Shape
from wellposed.modeling.arrays import block as blocks
from wellposed.modeling.arrays import entrywise
from wellposed.modeling.arrays.array import FUNCTIONS, Array, call, wrap
from wellposed.modeling.arrays.block import Block, Operand, as_block, numeric, symbolic
from wellposed.modeling.arrays.functions.register import array, implements, view


def _mover(function: Callable[..., Any], *, keeps_labels: bool = False) -> None:
    first = next(iter(inspect.signature(function).parameters))

    def move(*args: Any, **kwargs: Any) -> Any:
        a, *others = args or (kwargs.pop(first),)
        block = as_block(a)
        if function in (np.diag, np.diagonal, np.linalg.diagonal, np.tril, np.triu):
            labels.check_diagonal(block.axes)
        if function in (np.diag, np.diagflat, np.tril, np.triu):  # These fill in zeros.
            axes = block.axes if keeps_labels and block.ndim > 1 else ()
            return view(blocks.shuffled([block], lambda p: function(p, *others, **kwargs), axes))
        if kwargs.get("order") in ("A", "K") or any(
            o in ("A", "K") for o in others if type(o) is str
        ):
            raise ValueError("Unknowns have no order in memory. Write order='C' or order='F'.")
        places = function(block.places, *others, **kwargs)
        if isinstance(places, list | tuple):
            return type(places)(view(blocks.gather(block, part)) for part in places)
        same = keeps_labels or (block.ndim == 1 and function is np.ravel)
        return view(blocks.gather(block, places, block.axes if same else ()))

    FUNCTIONS[function] = move


for _name in [
    "reshape",
    "ravel",
    "tile",
    "repeat",
    "take_along_axis",
    "diag",
    "diagflat",
    "diagonal",
    "rot90",
    "delete",
    "resize",
    "broadcast_to",
    "split",
    "array_split",
    "hsplit",
    "vsplit",
    "dsplit",
    "unstack",
]:
    _mover(getattr(np, _name))
_function: Any
for _function in (np.roll, np.tril, np.triu):
    _mover(_function, keeps_labels=True)
_mover(np.lib.stride_tricks.sliding_window_view)
_mover(np.linalg.diagonal)
_flat_diag = FUNCTIONS[np.diag]


@implements(np.diag)
def _diag(v: Operand, k: int = 0) -> Array:
    block = as_block(v)
    if k or not block.size or block.ndim not in (1, 2):
        return _flat_diag(v, k)
    if block.ndim == 1 and block.value is None:
        return wrap(symbolic(ca.diag(block.mx), block.shape * 2, block.axes * 2, block.boolean))
    if block.ndim == 2:
        labels.check_diagonal(block.axes)
        same = block.axes and all(a is not None and a.equals(block.axes[0]) for a in block.axes)
        return view(blocks.moved(block, np.diag, block.axes[:1] if same else ()))
    return _flat_diag(v, k)


@implements(np.take)
def _take(a: Array, indices: ArrayLike, axis: int | None = None, *, mode: Any = "raise") -> Array:
    """The labels go along, as in pandas."""
    block = as_block(a)
    if not block.axes:
        return view(blocks.moved(block, lambda p: np.take(p, indices, axis, mode=mode)))  # type: ignore[arg-type]
    if axis is None and block.ndim > 1:
        raise TypeError("NumPy would flatten this, and pandas take rows. Pass axis=0 or 1.")
    k = (axis or 0) % block.ndim
    return a.iloc[(*[slice(None)] * k, np.take(np.arange(a.shape[k]), indices, mode=mode))]  # type: ignore[arg-type]


@implements(np.transpose)
def _transpose(a: Operand, axes: Sequence[int] | None = None) -> Array:
    block = as_block(a)
    order = range(block.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, block.ndim)
    if len(order) != block.ndim:
        raise ValueError(f"The axes {axes} do not fit shape {block.shape}.")
    return view(blocks.transposed(block, order))


def _permuter(function: Callable[..., Any]) -> None:
    def permute(a: Operand, *args: Any, **kwargs: Any) -> Array:
        # A stand-in whose k-th axis has length k shows where each axis goes.
        return _transpose(a, function(np.empty(range(as_block(a).ndim)), *args, **kwargs).shape)

    FUNCTIONS[function] = permute


for _function in (np.swapaxes, np.moveaxis, np.matrix_transpose, np.linalg.matrix_transpose):
    _permuter(_function)


@implements(np.flip)
def _flip(m: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    turned = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m.iloc[tuple(slice(None, None, -1 if k in turned else 1) for k in range(m.ndim))]


FUNCTIONS[np.flipud], FUNCTIONS[np.fliplr] = lambda m: _flip(m, 0), lambda m: _flip(m, 1)


@implements(np.squeeze)
def squeeze(a: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    block, shape = as_block(a), np.squeeze(np.empty(a.shape, "V0"), axis).shape
    ones = [k for k in range(a.ndim) if a.shape[k] == 1]
    gone = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    return view(blocks.folded(block, shape, [x for k, x in enumerate(block.axes) if k not in gone]))


@implements(np.expand_dims)
def expand_dims(a: Operand, axis: int | Sequence[int]) -> Array:
    new = normalize_axis_tuple(axis, as_block(a).ndim + np.size(axis))
    return view(reduce(blocks.expanded, sorted(new), as_block(a)))


def at_least(value: Operand, ndim: int) -> Block:
    block = as_block(value)
    while block.ndim < ndim:
        block = blocks.expanded(block, -1 if block.ndim == 2 else 0)
    return block


def _each(ndim: int) -> Callable[..., Array | tuple[Array, ...]]:
    def widened(*arrays: Operand) -> Array | tuple[Array, ...]:
        results = tuple(view(at_least(a, ndim)) for a in arrays)
        return results[0] if len(results) == 1 else results

    return widened


FUNCTIONS |= {np.atleast_1d: _each(1), np.atleast_2d: _each(2), np.atleast_3d: _each(3)}


@implements(np.concatenate)
def concatenate(arrays: Sequence[Operand], axis: int | None = 0) -> Array:
    if axis is None:
        arrays, axis = [array(a).ravel() for a in arrays], 0
    return wrap(blocks.concatenate([as_block(a) for a in arrays], axis))


@implements(np.stack)
def stack(arrays: Sequence[Operand], axis: int = 0) -> Array:
    return wrap(blocks.stack([as_block(a) for a in arrays], axis))


@implements(np.hstack)
def _hstack(tup: Sequence[Operand]) -> Array:
    parts = [at_least(a, 1) for a in tup]
    return concatenate(parts, int(parts[0].ndim > 1))


@implements(np.column_stack)
def _column_stack(tup: Sequence[Operand]) -> Array:
    parts = [at_least(a, 1) for a in tup]
    return concatenate([blocks.expanded(p, 1) if p.ndim == 1 else p for p in parts], 1)


FUNCTIONS[np.vstack] = lambda tup: concatenate([at_least(a, 2) for a in tup], 0)
FUNCTIONS[np.dstack] = lambda tup: concatenate([at_least(a, 3) for a in tup], 2)
FUNCTIONS[np.append] = lambda arr, values, axis=None: concatenate([arr, values], axis)


@implements(np.block)
def _block(arrays: Any) -> Array:
    def leaves(item: Any) -> list[Any]:
        return [leaf for one in item for leaf in leaves(one)] if isinstance(item, list) else [item]

    def move(*parts: np.ndarray) -> Any:
        def nested(item: Any) -> Any:
            return list(map(nested, item)) if isinstance(item, list) else next(remaining)

        remaining = iter(parts)
        return np.block(nested(arrays))

    def joined(item: Any, axis: int) -> Block:
        if not isinstance(item, list):
            return reduce(blocks.expanded, [0] * (whole.ndim - np.ndim(item)), as_block(item))
        return blocks.concatenate([joined(one, axis + 1) for one in item], axis)

    parts = [as_block(leaf) for leaf in leaves(arrays)]
    whole, depth, first = blocks.shuffled(parts, move), 0, arrays
    while isinstance(first, list):
        depth, first = depth + 1, first[0]
    return wrap(joined(arrays, -depth) if any(part.axes for part in parts) else whole)


@implements(np.insert)
def _insert(arr: Operand, obj: Any, values: Operand, axis: int | None = None) -> Array:
    parts = [as_block(arr), as_block(values)]
    if axis is not None and parts[0].ndim > 1 and all(part.axes for part in parts):
        raise TypeError("np.insert would pair these labels by position. Write np.concatenate.")
    return wrap(blocks.shuffled(parts, lambda a, new: np.insert(a, obj, new, axis)))


@implements(np.pad)
def pad(
    array: Operand, pad_width: ArrayLike, mode: str = "constant", constant_values: Operand = 0
) -> Array:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise TypeError(f"On unknowns, write mode {mode!r} with np.concatenate.")

    def move(a: np.ndarray, fill: np.ndarray) -> Any:
        return np.pad(a, pad_width, mode, **{"constant_values": fill} if mode == "constant" else {})  # type: ignore[call-overload]

    return wrap(blocks.shuffled([as_block(array), as_block(constant_values)], move))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Operand) -> tuple[Array, ...]:
    parts, shape, axes = entrywise.matched(args)
    return tuple(view(blocks.broadcast(part, shape).labelled(axes)) for part in parts)


@implements(np.meshgrid)
def _meshgrid(*xi: Operand, indexing: str = "xy") -> tuple[Array, ...]:
    parts = [as_block(x) for x in xi]
    grids = np.meshgrid(*(part.places for part in parts), indexing=indexing)  # type: ignore[call-overload]
    return tuple(wrap(blocks.gather(part, grid)) for part, grid in zip(parts, grids, strict=True))


@implements(np.full_like)
def full_like(a: Array, fill_value: Operand, shape: Shape | None = None) -> Array:
    own = numeric(np.zeros(a.shape if shape is None else shape), as_block(a).axes * (shape is None))
    return call(np.add, own, fill_value)


for _function, _fill in [(np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1)]:
    implements(_function)(lambda a, *, shape=None, fill=_fill: full_like(a, fill, shape))
FUNCTIONS[np.copy] = lambda a: wrap(as_block(a))
FUNCTIONS[np.real], FUNCTIONS[np.imag] = lambda val: val, lambda val: full_like(val, 0)
FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = lambda a: a.shape, lambda a: a.ndim
FUNCTIONS[np.size] = lambda a, axis=None: np.size(np.empty(a.shape, "V0"), axis)
FUNCTIONS[np.iscomplexobj], FUNCTIONS[np.isrealobj] = lambda x: False, lambda x: True
