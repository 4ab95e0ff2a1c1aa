"""NumPy's functions on Arrays. Each takes NumPy's own arguments."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import casadi as ca
import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wellposed.modeling.arrays import block as blocks
from wellposed.modeling.arrays import entrywise, products, reductions
from wellposed.modeling.arrays.array import FUNCTIONS, Array, axis_number, call, wrap
from wellposed.modeling.arrays.block import Block, as_block, numeric, symbolic


def implements(*functions: Any) -> Callable[[Any], Any]:
    """Register a function for NumPy's, and name any argument that it does not take."""

    def register(own: Callable[..., Any]) -> Any:
        def checked(*args: Any, **kwargs: Any) -> Any:
            if kwargs:
                # These say nothing that we do not do anyway.
                idle = {"dtype": (None, float, np.float64), "out": (None,)}
                kwargs = {
                    k: v for k, v in kwargs.items() if not any(v is i for i in idle.get(k, ()))
                }
                if not open_ended and (unknown := kwargs.keys() - parameters.keys()):
                    name = getattr(functions[0], "__name__", functions[0])
                    raise TypeError(f"On unknowns, write np.{name} without {min(unknown)}=.")
            return own(*args, **kwargs)

        parameters = inspect.signature(own).parameters
        open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        FUNCTIONS.update(dict.fromkeys(functions, checked))
        return own

    return register


def array(value: Any) -> Any:
    return value if isinstance(value, Array) else wrap(as_block(value))


def _view(block: Block) -> Array:
    return wrap(block, frozen=True)


# --- Moving entries. NumPy itself says where each goes. ---


def _mover(function: Any, *, keeps_labels: bool = False) -> None:
    first = next(iter(inspect.signature(function).parameters))

    def move(*args: Any, **kwargs: Any) -> Any:
        a, *others = args or (kwargs.pop(first),)
        block = as_block(a)
        if function in (np.diag, np.diagflat, np.tril, np.triu):  # These fill in zeros.
            axes = block.axes if keeps_labels and block.ndim > 1 else ()
            return _view(blocks.shuffled([block], lambda p: function(p, *others, **kwargs), axes))
        if kwargs.get("order") in ("A", "K") or any(
            o in ("A", "K") for o in others if type(o) is str
        ):
            raise ValueError("Unknowns have no order in memory. Write order='C' or order='F'.")
        places = function(block.places, *others, **kwargs)
        if isinstance(places, list | tuple):
            return type(places)(_view(blocks.gather(block, part)) for part in places)
        same = keeps_labels or (block.ndim == 1 and function is np.ravel)
        return _view(blocks.gather(block, places, block.axes if same else ()))

    FUNCTIONS[function] = move


for _name in [
    "reshape",
    "ravel",
    "tile",
    "repeat",
    "take",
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
def _diag(v: Any, k: int = 0) -> Any:
    block = as_block(v)
    if k or not block.size or block.ndim not in (1, 2):
        return _flat_diag(v, k)
    if block.ndim == 1 and block.value is None:
        return wrap(symbolic(ca.diag(block.mx), block.shape * 2, block.axes * 2, block.boolean))
    if block.ndim == 2:
        same = block.axes and all(a is not None and a.equals(block.axes[0]) for a in block.axes)
        return _view(blocks.moved(block, np.diag, block.axes[:1] if same else ()))
    return _flat_diag(v, k)


@implements(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Array:
    block = as_block(a)
    order = range(block.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, block.ndim)
    if len(order) != block.ndim:
        raise ValueError(f"The axes {axes} do not fit shape {block.shape}.")
    return _view(blocks.transposed(block, order))


def _permuter(function: Any) -> None:
    def permute(a: Any, *args: Any, **kwargs: Any) -> Array:
        # A stand-in whose k-th axis has length k shows where each axis goes.
        return _transpose(a, function(np.empty(range(np.ndim(a))), *args, **kwargs).shape)

    FUNCTIONS[function] = permute


for _function in (np.swapaxes, np.moveaxis, np.matrix_transpose, np.linalg.matrix_transpose):
    _permuter(_function)


@implements(np.flip)
def _flip(m: Any, axis: Any = None) -> Array:
    turned = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m.iloc[tuple(slice(None, None, -1 if k in turned else 1) for k in range(m.ndim))]


FUNCTIONS[np.flipud], FUNCTIONS[np.fliplr] = lambda m: _flip(m, 0), lambda m: _flip(m, 1)


@implements(np.squeeze)
def _squeeze(a: Any, axis: Any = None) -> Array:
    block, shape = as_block(a), np.squeeze(np.empty(a.shape, "V0"), axis).shape
    ones = [k for k in range(a.ndim) if a.shape[k] == 1]
    gone = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    return _view(
        blocks.folded(block, shape, [x for k, x in enumerate(block.axes) if k not in gone])
    )


@implements(np.expand_dims)
def _expand_dims(a: Any, axis: Any) -> Array:
    new = normalize_axis_tuple(axis, np.ndim(a) + np.size(axis))
    return _view(reduce(blocks.expanded, sorted(new), as_block(a)))


def _at_least(value: Any, ndim: int) -> Block:
    block = as_block(value)
    while block.ndim < ndim:
        block = blocks.expanded(block, -1 if block.ndim == 2 else 0)
    return block


def _each(ndim: int) -> Callable[..., Any]:
    def at_least(*arrays: Any) -> Any:
        results = tuple(_view(_at_least(a, ndim)) for a in arrays)
        return results[0] if len(results) == 1 else results

    return at_least


FUNCTIONS |= {np.atleast_1d: _each(1), np.atleast_2d: _each(2), np.atleast_3d: _each(3)}


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: Any = 0) -> Array:
    if axis is None:
        arrays, axis = [array(a).ravel() for a in arrays], 0
    return wrap(blocks.concatenate([as_block(a) for a in arrays], axis))


@implements(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return wrap(blocks.stack([as_block(a) for a in arrays], axis))


@implements(np.hstack)
def _hstack(tup: Sequence[Any]) -> Array:
    parts = [_at_least(a, 1) for a in tup]
    return _concatenate(parts, int(parts[0].ndim > 1))


@implements(np.column_stack)
def _column_stack(tup: Sequence[Any]) -> Array:
    parts = [_at_least(a, 1) for a in tup]
    return _concatenate([blocks.expanded(p, 1) if p.ndim == 1 else p for p in parts], 1)


FUNCTIONS[np.vstack] = lambda tup: _concatenate([_at_least(a, 2) for a in tup], 0)
FUNCTIONS[np.dstack] = lambda tup: _concatenate([_at_least(a, 3) for a in tup], 2)
FUNCTIONS[np.append] = lambda arr, values, axis=None: _concatenate([arr, values], axis)


@implements(np.block)
def _block(arrays: Any) -> Array:
    def leaves(item: Any) -> list[Any]:
        return [leaf for one in item for leaf in leaves(one)] if isinstance(item, list) else [item]

    def move(*parts: Any) -> Any:
        def nested(item: Any) -> Any:
            return list(map(nested, item)) if isinstance(item, list) else next(remaining)

        remaining = iter(parts)
        return np.block(nested(arrays))

    return wrap(blocks.shuffled([as_block(leaf) for leaf in leaves(arrays)], move))


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    parts = [as_block(arr), as_block(values)]
    return wrap(blocks.shuffled(parts, lambda a, new: np.insert(a, obj, new, axis)))


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise TypeError(f"On unknowns, write mode {mode!r} with np.concatenate.")

    def move(a: Any, fill: Any) -> Any:
        return np.pad(a, pad_width, mode, **{"constant_values": fill} if mode == "constant" else {})  # type: ignore[call-overload]

    return wrap(blocks.shuffled([as_block(array), as_block(constant_values)], move))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    parts, shape, axes = entrywise.matched(args)
    return tuple(_view(blocks.broadcast(part, shape).labelled(axes)) for part in parts)


@implements(np.meshgrid)
def _meshgrid(*xi: Any, indexing: str = "xy") -> tuple[Array, ...]:
    parts = [as_block(x) for x in xi]
    grids = np.meshgrid(*(part.places for part in parts), indexing=indexing)  # type: ignore[call-overload]
    return tuple(wrap(blocks.gather(part, grid)) for part, grid in zip(parts, grids, strict=True))


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, shape: Any = None) -> Array:
    own = numeric(np.zeros(a.shape if shape is None else shape), a._block.axes * (shape is None))
    return call(np.add, own, fill_value)


for _function, _fill in [(np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1)]:
    implements(_function)(lambda a, *, shape=None, fill=_fill: _full_like(a, fill, shape))
FUNCTIONS[np.copy] = lambda a: wrap(a._block)
FUNCTIONS[np.real], FUNCTIONS[np.imag] = lambda val: val, lambda val: _full_like(val, 0)
FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = lambda a: a.shape, lambda a: a.ndim
FUNCTIONS[np.size] = lambda a, axis=None: np.size(np.empty(a.shape, "V0"), axis)
FUNCTIONS[np.iscomplexobj], FUNCTIONS[np.isrealobj] = lambda x: False, lambda x: True

# --- Entry by entry ---


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Array:
    if len(choices) != 2:
        raise TypeError("Positions cannot depend on unknowns. Write np.where(condition, a, b).")
    return wrap(entrywise.where(condition, *choices))


@implements(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for ufunc, sides in [(np.maximum, (a_min, min)), (np.minimum, (a_max, max))]:
        for side in sides:
            a = a if side is None else call(ufunc, a, side)
    return a


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    return np.rint(a * 10.0**decimals) / 10.0**decimals


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    return reduce(lambda total, c: total * x + c, array(p), _full_like(array(x), 0))


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    t = np.pi * x
    safe = _where(abs(t) < 1e-2, 1, t)  # Nearer to 0, the series is exact to rounding.
    return _where(
        abs(t) < 1e-2, 1 - t**2 / 6 * (1 - t**2 / 20 * (1 - t**2 / 42)), np.sin(safe) / safe
    )


# --- Along axes ---


def _reduction(ufunc: Any) -> Callable[..., Any]:
    def reduced(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
        return wrap(reductions.reduce(ufunc, as_block(a), axis_number(a, axis), keepdims))

    return reduced


def _running(ufunc: Any) -> Callable[..., Any]:
    def running(a: Any, axis: Any = None) -> Array:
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
def _sum(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _reduction(np.add)(a if where is True else _where(where, a, 0), axis, keepdims=keepdims)


def _count(a: Any, axis: Any) -> int:
    gone = range(a.ndim) if axis is None else normalize_axis_tuple(axis_number(a, axis), a.ndim)
    return math.prod(a.shape[k] for k in gone)


@implements(np.mean)
def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _sum(a, axis, keepdims=keepdims) / _count(a, axis)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    a, weights = array(a), array(weights)
    if weights.shape != a.shape:
        if weights.ndim != 1 or not isinstance(axis, int):
            raise TypeError("Give weights of the same shape, or a vector of them and one axis.")
        weights = _expand_dims(weights, [k for k in range(a.ndim) if k != axis % a.ndim])
    a, weights = _broadcast_arrays(a, weights)
    return _sum(a * weights, axis, keepdims=keepdims) / _sum(weights, axis, keepdims=keepdims)


@implements(np.var)
def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = (a - _mean(a, axis, keepdims=True)) ** 2
    return _sum(squares, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


@implements(np.std)
def _std(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


def _ends(a: Any, axis: int) -> tuple[Any, Any]:
    """Without its first entry along an axis, and without its last. That axis loses its labels."""
    axis, block = normalize_axis_index(axis, np.ndim(a)), as_block(a)
    a = wrap(block.labelled([None if k == axis else x for k, x in enumerate(block.axes)]))
    before = (slice(None),) * axis
    return a.iloc[(*before, slice(1, None))], a.iloc[(*before, slice(-1))]


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"The order of a difference cannot be {n}.")
    if n and (prepend is not None or append is not None):
        edge = tuple(1 if k == axis % np.ndim(a) else size for k, size in enumerate(np.shape(a)))
        parts = [as_block(part) for part in (prepend, a, append) if part is not None]
        a = _concatenate([p if p.shape else blocks.broadcast(p, edge) for p in parts], axis)
    for _ in range(n):
        a = call(np.not_equal if a.dtype == bool else np.subtract, *_ends(a, axis))
    return a


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = array(y)
    if x is not None:
        x = array(x)
        if x.ndim == 1:
            x = _expand_dims(x, [k for k in range(y.ndim) if k != axis % y.ndim])
        dx = _diff(wrap(blocks.conformed(x._block, y.shape, y._block.axes)), axis=axis)
    later, earlier = _ends(y, axis)
    return _sum(dx * (later + earlier), axis) / 2


@implements(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return _sum(np.diagonal(a, offset, axis1, axis2), -1)


FUNCTIONS[np.linalg.trace] = lambda x, *, offset=0: _trace(x, offset, -2, -1)


@implements(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis, last = normalize_axis_index(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    rows = [func1d(last.iloc[at], *args, **kwargs) for at in np.ndindex(last.shape[:-1])]
    result = _stack(rows).reshape(*last.shape[:-1], *np.shape(rows[0]))
    new = list(range(arr.ndim - 1, result.ndim))
    return np.moveaxis(result, new, list(range(axis, axis + len(new))))


# --- Linear algebra ---


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return wrap(products.tensordot(as_block(a), as_block(b), left, right))


@implements(np.dot)
def _dot(a: Any, b: Any) -> Array:
    dimensions = [x.ndim if hasattr(x, "ndim") else as_block(x).ndim for x in (a, b)]
    if 0 in dimensions or max(dimensions) <= 2:
        return call(np.multiply if 0 in dimensions else np.matmul, a, b)
    return _tensordot(a, b, (-1, max(dimensions[1] - 2, 0)))


@implements(np.inner)
def _inner(a: Any, b: Any) -> Array:
    a, b = array(a), array(b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer, np.linalg.outer)
def _outer(a: Any, b: Any) -> Array:
    return _tensordot(array(a).ravel(), array(b).ravel(), 0)


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    return _sum(a * b) if a.shape == b.shape else a.ravel() @ b.ravel()


@implements(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Array:
    if not isinstance(subscripts, str):
        raise TypeError("On unknowns, write np.einsum with a string of subscripts.")
    return wrap(products.einsum(subscripts, [as_block(operand) for operand in operands]))


FUNCTIONS["vecdot"] = FUNCTIONS[np.linalg.vecdot] = lambda a, b: _einsum("...i,...i->...", a, b)
FUNCTIONS["matvec"] = lambda a, b: _einsum("...ij,...j->...i", a, b)
FUNCTIONS["vecmat"] = lambda a, b: _einsum("...i,...ij->...j", a, b)
FUNCTIONS[np.linalg.matmul] = lambda a, b: call(np.matmul, a, b)
FUNCTIONS[np.linalg.multi_dot] = lambda arrays: reduce(_dot, arrays)


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    parts = as_block(a), as_block(b)
    ones = [np.ones(part.shape, np.intp) for part in parts]
    left = blocks.moved(parts[0], lambda p: np.kron(p, ones[1]))
    return call(np.multiply, left, blocks.moved(parts[1], lambda p: np.kron(ones[0], p)))


@implements(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any) -> Any:
    a, b = _broadcast_arrays(a, b)
    if a.shape[-1:] != (3,):
        raise ValueError("On unknowns, write np.cross for vectors of length 3.")
    return np.roll(a * np.roll(b, -1, -1) - np.roll(a, -1, -1) * b, -1, -1)


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    long, short = sorted((_view(_at_least(x, 1)).values for x in (a, v)), key=len, reverse=True)
    k = len(short)
    margins = {"full": (k - 1, k - 1), "same": (k // 2, (k - 1) // 2), "valid": (0, 0)}[mode]
    windows = FUNCTIONS[np.lib.stride_tricks.sliding_window_view](_pad(long, margins), k)
    return windows @ short[::-1]


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    gone = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or ord == (2 if len(gone) == 1 else "fro"):
        if len(gone) < x.ndim or keepdims or not x.size:
            return np.sqrt(_sum(x**2, gone, keepdims=keepdims))
        return wrap(symbolic(ca.norm_fro(x._block.mx), ()))
    if len(gone) == 2 and ord in (1, -1, np.inf, -np.inf):
        summed, other = gone if abs(ord) == 1 else gone[::-1]
        sums = _sum(abs(x), summed, keepdims=True)
        found = (sums.max if ord > 0 else sums.min)(other, keepdims=True)
        return found if keepdims else _squeeze(found, gone)
    if len(gone) != 1 or isinstance(ord, str):
        raise TypeError(
            f"The norm {ord!r} over {len(gone)} axes does not take unknowns. For a matrix, write "
            "ord='fro', 1 or np.inf."
        )
    if ord == 0:
        return _sum(x != 0, gone, keepdims=keepdims)
    if math.isinf(ord):
        return (abs(x).max if ord > 0 else abs(x).min)(gone, keepdims=keepdims)
    return _sum(abs(x) ** ord, gone, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    found = _norm(x.ravel() if axis is None else x, ord, axis, keepdims)
    return found.reshape((1,) * x.ndim) if axis is None and keepdims else found


def _square(a: Any) -> Any:
    a = array(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(
            f"The last two axes must be square, and the shape is {a.shape}."
        )
    return a


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    a, b = _square(a), array(b)
    if b.ndim == 1:
        return _solve(a, _expand_dims(b, 1)).iloc[..., 0]
    left, right = products.agreed(a._block, -2, b._block, -2)
    if batch := np.broadcast_shapes(a.shape[:-2], b.shape[:-2]):
        a, b = (wrap(blocks.broadcast(p, batch + p.shape[-2:])).values for p in (left, right))
        found = _stack([_solve(a[at], b[at]) for at in np.ndindex(batch)])
        return found.reshape(*batch, *b.shape[-2:])
    axes = left.every_axis[1], right.every_axis[1]
    if left.value is not None:  # A product with the inverse is plainly linear.
        return wrap(products.matmul(np.linalg.inv(left.value), right.labelled(())).labelled(axes))
    return wrap(symbolic(ca.solve(left.mx, right.mx), right.shape, axes))


@implements(np.linalg.inv)
def _inv(a: Any) -> Any:
    rows = _square(a).axes[-2]
    return _solve(a, numeric(np.eye(a.shape[-1])).labelled((rows, rows)))


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    a = _inv(_square(a)) if n < 0 else _square(a)
    if abs(n) < 2:
        return a if n else _full_like(a, np.eye(a.shape[-1]))
    half = _matrix_power(a @ a, abs(n) // 2)
    return half @ a if n % 2 else half


@implements(np.linalg.det)
def _det(a: Any) -> Any:
    """By Berkowitz's recurrence, which has no division and so holds for a singular matrix too."""
    a = _square(a).values
    if a.ndim > 2:
        return _stack([_det(a[at]) for at in np.ndindex(a.shape[:-2])]).reshape(a.shape[:-2])
    polynomial = array([1.0])
    for k in range(len(a)):
        column, terms = a[:k, k], [1.0, -a[k, k]]
        for _ in range(k):
            terms.append(-(a[k, :k] @ column))
            column = a[:k, :k] @ column
        polynomial = _convolve(_stack(terms), polynomial)[: k + 2]
    return (-1) ** len(a) * polynomial[-1]
