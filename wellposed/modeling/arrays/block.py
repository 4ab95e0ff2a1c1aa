"""The content of an Array: a shape, labels, and either numbers or a CasADi expression.

An expression is dense and lists its entries column by column, as the solvers' flat vectors do. A
vector is a column, and the axes after the first are folded into the columns.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from wellposed.declaration import labels, symbols
from wellposed.declaration.labels import Axes, Shape
from wellposed.declaration.shapes import MAX_ENTRIES, check_plain, matrix_size, shape_of, to_casadi

CASADI = (ca.MX, ca.DM)


class Block:
    """It never changes. `value` holds the numbers of one that has no unknowns, else None.

    `gaps` marks the entries of an expression that NaN in its data has made NaN. They can only be
    left out, as by `np.nansum`, and until then repeat another entry.
    """

    __slots__ = ("_mx", "_places", "axes", "boolean", "gaps", "shape", "summed", "value")

    def __init__(
        self, content: ca.MX | np.ndarray, shape: Shape, axes: Axes = (), boolean: bool = False
    ) -> None:
        self.shape, self.axes, self.boolean = shape, axes, boolean
        self._places: np.ndarray | None = None
        self.summed = 0  # If each entry is a long sum, its length.
        self.gaps: np.ndarray | None = None
        self.value: Any = None
        self._mx: ca.MX = None
        if isinstance(content, ca.MX):
            self._mx = content
        else:
            self.value, self.boolean = content, content.dtype == bool

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def mx(self) -> ca.MX:
        if self._mx is None or self.gaps is not None:
            if (gaps := self.missing) is not None:
                first = np.flatnonzero(gaps.ravel(order="F"))[:1]
                (entry,) = labels.entry_names("data", self.shape, self.axes, first)
                raise ValueError(
                    f"An expression cannot hold NaN, and {entry} is NaN. Leave such entries out, "
                    "by a mask or with np.nansum; fill them in only if you know their values."
                )
            self._mx = to_casadi(self.value)
        return self._mx

    @property
    def missing(self) -> np.ndarray | None:
        """Which entries are NaN, if any are."""
        if self.value is None:
            return self.gaps
        found = np.isnan(self.value).any() if self.shape else math.isnan(self.value)
        return np.isnan(self.value) if found else None

    def with_gaps(self, gaps: np.ndarray | None) -> Block:
        """The same expression with these gaps in place of its own."""
        if self.value is not None:
            return self
        found = Block(self._mx, self.shape, self.axes, self.boolean)
        found.gaps = gaps if gaps is not None and gaps.any() else None
        return found

    @property
    def places(self) -> np.ndarray:
        """The position of each entry in the expression."""
        if self._places is None:
            self._places = np.arange(self.size).reshape(self.shape, order="F")
        return self._places

    @property
    def every_axis(self) -> Axes:
        return self.axes or (None,) * self.ndim

    def labelled(self, axes: Sequence[pd.Index | None]) -> Block:
        content = self._mx if self.value is None else self.value
        found = Block(content, self.shape, labels.kept(axes), self.boolean)
        found.gaps, found.summed = self.gaps, self.summed
        return found


class Holder:
    """What the layers below Array need to know of it."""

    __slots__ = ("_block",)
    _block: Block


# What can stand beside an Array. Tables, sparse matrices and CasADi's objects count as ArrayLike.
Operand: TypeAlias = "Holder | Block | ArrayLike | Sequence[Operand]"
Along: TypeAlias = int | str | tuple[int, ...] | None  # axes, by number or by name


def numeric(value: ArrayLike, axes: Axes = ()) -> Block:
    value = np.asarray(value)
    return Block(value, value.shape, axes)


def symbolic(
    mx: ca.MX, shape: Shape, axes: Sequence[pd.Index | None] = (), boolean: bool = False
) -> Block:
    """From any expression that has the right entries in the right order."""
    if 0 in shape:
        return Block(np.zeros(shape, bool if boolean else float), shape, labels.kept(axes))
    if not mx.is_dense():
        mx = ca.densify(mx)
    if mx.shape != (size := matrix_size(shape)):
        mx = ca.reshape(mx, *size)
    return Block(mx, shape, labels.kept(axes) if axes else (), boolean)


def as_block(value: Any) -> Block:
    """Any operand. Numbers are copied, so that editing them later changes no expression."""
    if isinstance(value, Holder):
        return value._block
    if isinstance(value, Block):
        return value
    if type(value) in (float, int):
        return Block(np.array(value, float), ())
    if isinstance(value, ca.MX):
        return symbolic(value, shape_of(value))
    if isinstance(value, ca.DM):
        return numeric(value.full().reshape(shape_of(value)))
    if isinstance(value, list | tuple) and (
        labels.lists_tables(value) or _holds_expressions(value)
    ):
        return stack([as_block(item) for item in value], 0)
    if isinstance(value, np.matrix | sp.spmatrix | ca.SX):
        raise TypeError(
            f"A {type(value).__name__} has rules of its own, and does not mix with an Array here. "
            "Write np.asarray(a) or a.toarray(), and use @ for a matrix product."
        )
    check_plain(value)
    axes = tuple(value.axes) if isinstance(value, labels.TABLES) else ()
    array = np.array(value.toarray() if sp.issparse(value) else value)
    if array.dtype == object and _holds_expressions(entries := array.ravel(order="F").tolist()):
        return symbolic(ca.vertcat(*(as_block(e).mx for e in entries)), array.shape, axes)
    if array.dtype == object and axes:  # pandas' nullable types, or columns of several types
        array = value.to_numpy(float, na_value=np.nan)
    if array.dtype.kind not in "biuf":
        if array.dtype != object or not all(hasattr(e, "__float__") for e in array.flat):
            split = " Write the real and the imaginary parts apart." * (array.dtype.kind == "c")
            raise TypeError(f"An Array mixes with real numbers, not with {value!r:.60}.{split}")
        array = array.astype(float)
    return Block(array, array.shape, axes)


def noting_labels(symbol: ca.MX, value: object) -> ca.MX:
    """A CasADi symbol, marked if it stands for a table whose labels it cannot hold."""
    if isinstance(value, labels.TABLES):
        symbol._lost_labels = True
    return symbol


def check_labels(operands: Sequence[object]) -> None:
    """Refuse to pair labels by position with a CasADi expression that has lost its own."""
    if not any(map(axes_of, operands)):
        return
    for operand in operands:
        if not isinstance(operand, ca.MX):
            continue
        if "_lost_labels" in vars(operand):
            raise labels.LabelError(
                "m.constant and m.parameter drop a table's labels, so it would be paired by "
                "position. Write m.data(name, table), or use the table itself."
            )
        if not operand.is_scalar() and symbols.uses_labelled(operand):
            raise labels.LabelError(
                "CasADi's functions drop labels, so their result would be paired by position. "
                "Write np.exp for ca.exp and so on, or give it labels with wp.Array(e, labels)."
            )


def axes_of(operand: object) -> Axes:
    """The labels of a table or an Array."""
    if isinstance(operand, labels.TABLES):
        return tuple(operand.axes)
    return as_block(operand).axes if isinstance(operand, Holder) else ()


def check_finite(factor: Block) -> None:
    if factor.value is not None and (infinite := np.isinf(factor.value)).any():
        first = np.flatnonzero(infinite.ravel(order="F"))[:1]
        (entry,) = labels.entry_names("data", factor.shape, factor.axes, first)
        raise ValueError(
            f"A factor of an unknown cannot be infinite, and {entry} is. To forbid an entry, leave "
            "it out of the sum and hold it at 0 with m.fix."
        )


def _holds_expressions(items: Sequence[object]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Holder | ca.MX) for kind in kinds):
        return True
    nested = (item for item in items if isinstance(item, list | tuple))
    return bool(kinds & {list, tuple}) and any(map(_holds_expressions, nested))


def check_size(shape: Shape) -> None:
    if math.prod(shape) > 10 * MAX_ENTRIES:
        raise ValueError(
            f"The result would have shape {shape}; the limit is {10 * MAX_ENTRIES:,} entries."
        )


def gather(block: Block, places: np.ndarray, axes: Sequence[pd.Index | None] = ()) -> Block:
    """The entries at these positions, by the plainest operation that gives them."""
    shape = np.shape(places)
    if block.value is not None:
        return numeric(block.value.ravel(order="F")[places], labels.kept(axes))
    if block.gaps is not None:
        gaps = np.asarray(block.gaps.ravel(order="F")[places])
        return gather(block.with_gaps(None), places, axes).with_gaps(gaps)
    mx = block.mx
    if not shape:
        return Block(mx.get_nz(False, int(places)), (), (), block.boolean)
    flat = places.ravel(order="F")
    if len(flat):
        first, step = int(flat[0]), int(flat[1] - flat[0]) if len(flat) > 1 else 1
        if step > 0 and (np.diff(flat) == step).all():
            if len(flat) < block.size:
                mx = mx.get_nz(False, slice(first, int(flat[-1]) + 1, step))
        elif len(flat) == block.size and (flat == _transposed(mx.shape)).all():
            mx = mx.T
        else:
            mx = mx.get_nz(False, flat.tolist())
    return symbolic(mx, shape, axes, block.boolean)


def _transposed(size: tuple[int, int]) -> np.ndarray:
    return np.arange(size[0] * size[1]).reshape(size, order="F").ravel()


def moved(
    block: Block, move: Callable[[np.ndarray], np.ndarray], axes: Sequence[pd.Index | None] = ()
) -> Block:
    """What a NumPy function that only moves entries makes of a block."""
    if block.value is not None:
        return numeric(move(block.value), labels.kept(axes))
    return gather(block, move(block.places), axes)


def shuffled(
    blocks: Sequence[Block], move: Callable[..., np.ndarray], axes: Sequence[pd.Index | None] = ()
) -> Block:
    """The same for a function of several blocks, which may also fill in zeros."""
    if all(block.value is not None for block in blocks):
        return numeric(move(*(block.value for block in blocks)), labels.kept(axes))
    starts = np.cumsum([1, *(block.size for block in blocks)])
    places = np.asarray(move(*(b.places + k for b, k in zip(blocks, starts, strict=False))))
    columns = [ca.vec(block.mx) for block in blocks if block.size]
    if (places == 0).any():
        columns.insert(0, ca.MX(0.0))
    else:
        places = places - 1
    pool = ca.vertcat(*columns)
    return gather(Block(pool, (pool.numel(),), (), all(b.boolean for b in blocks)), places, axes)


def transposed(block: Block, order: Sequence[int]) -> Block:
    axes = [block.axes[k] for k in order] if block.axes else ()
    if list(order) == list(range(block.ndim)):
        return block
    if block.value is None and block.gaps is None and block.ndim == 2:
        return Block(block.mx.T, block.shape[::-1], tuple(axes), block.boolean)
    return moved(block, lambda a: a.transpose(order), axes)


def folded(block: Block, shape: Shape, axes: Sequence[pd.Index | None] = ()) -> Block:
    """Reshaped column by column, which costs nothing."""
    if block.value is not None:
        return numeric(block.value.reshape(shape, order="F"), labels.kept(axes))
    if block.gaps is not None:
        return gather(block, block.places.reshape(shape, order="F"), axes)
    return symbolic(block.mx, shape, axes, block.boolean)


def broadcast(block: Block, shape: Shape) -> Block:
    if block.shape == shape:
        return block
    check_size(shape)
    if (
        block.value is None
        and block.gaps is None
        and block.ndim <= 2 == len(shape)
        and 0 not in shape
    ):
        own = (1, 1, *block.shape)[-2:]
        if own[1] == 1 and own[0] in (1, shape[0]):
            mx = ca.repmat(block.mx, shape[0] // own[0], shape[1])
            return symbolic(mx, shape, (), block.boolean)
    return moved(block, lambda a: np.broadcast_to(a, shape))


def reordered(block: Block, axis: int, wanted: pd.Index, what: str, hint: str = "") -> Block:
    """With one labelled axis in the order of other labels, which must be the same ones."""
    positions = labels.order(block.axes[axis], wanted, what, hint)
    if positions is None:
        return block
    axes = list(block.axes)
    axes[axis] = wanted
    return moved(block, lambda a: a.take(positions, axis), axes)


_MISMATCH = (
    "To match on purpose, write .loc[labels] or .reindex(labels, fill_value=0); to pair by "
    "position, write .values."
)
_LAST_AXIS = (
    "As in pandas, a vector is matched with the last axis. For the first, write "
    "wp.Array(vector)[:, None], or a method such as x.mul(vector, axis=0)."
)


def aligned(blocks: Sequence[Block], skip: int | None = None) -> tuple[list[Block], list[Any]]:
    """The blocks with their labels in one order, and those labels, matched from the last axis.

    The order is that of the first block with unknowns. The axis `skip` (negative) is left alone.
    """
    result, ndim = list(blocks), max(block.ndim for block in blocks)
    axes: list[pd.Index | None] = [None] * ndim
    widest = max((block for block in blocks if block.axes), key=lambda b: b.ndim, default=None)
    if widest is None:
        return result, axes
    for k in sorted(range(len(result)), key=lambda k: result[k].value is not None):
        block = result[k]
        if block.ndim == 1 and block.axes and labels.is_long(block.axes[0], widest.axes):
            every = labels.product(widest.shape, widest.axes)
            block = reordered(block, 0, every, "The stacked operand", _MISMATCH)
            block = moved(block, lambda a: a.reshape(widest.shape), widest.axes)
        if block.ndim == 1 < widest.shape[-1] and block.axes:
            labels.check_along_last(block.axes[0], widest.axes)
        for axis in range(-len(block.axes), 0):
            if block.axes[axis] is None or axis == skip:
                continue
            if axes[axis] is None:
                axes[axis] = block.axes[axis]
            else:
                narrow = any(b.ndim == 1 < ndim for b in blocks if b.axes)
                what = "The data" if block.value is not None else "An operand"
                block = reordered(
                    block, axis, axes[axis], what, _LAST_AXIS if narrow else _MISMATCH
                )
        result[k] = block
    return result, axes


def conformed(block: Block, shape: Shape, axes: Axes) -> Block:
    """With its labels in the order of an array of this shape and these axes."""
    return aligned([Block(ca.MX(), shape, axes), block])[0][1] if axes and block.axes else block


def concatenate(blocks: Sequence[Block], axis: int) -> Block:
    """Labels along the axis are kept if every part has some, and none repeats."""
    shape = np.concatenate([np.empty(block.shape, "V0") for block in blocks], axis).shape
    axis = axis % len(shape) - len(shape)
    blocks, axes = aligned(blocks, skip=axis)
    own = [block.every_axis[axis] for block in blocks]
    if all(index is not None for index in own) and (joined := own[0].append(own[1:])).is_unique:
        axes[axis] = joined
    if all(block.value is not None for block in blocks) or (len(shape) > 2 and axis != -1):
        return shuffled(blocks, lambda *parts: np.concatenate(parts, axis), axes)
    join = ca.vertcat if axis == -len(shape) else ca.horzcat
    mx = join(*(block.mx for block in blocks if block.size))
    return symbolic(ca.MX(mx), shape, axes, all(block.boolean for block in blocks))


def expanded(block: Block, axis: int) -> Block:
    """With a new axis of length 1 at this place in the result."""
    axis = np.lib.array_utils.normalize_axis_index(axis, block.ndim + 1)
    shape, axes = block.shape, block.every_axis
    return folded(block, (*shape[:axis], 1, *shape[axis:]), (*axes[:axis], None, *axes[axis:]))


def stack(blocks: Sequence[Block], axis: int) -> Block:
    if len({block.shape for block in blocks}) != 1:
        shapes = ", ".join(map(str, dict.fromkeys(block.shape for block in blocks)))
        raise ValueError(f"Stacked arrays must have the same shape, not {shapes or 'none'}.")
    if not blocks[0].shape and axis in (0, -1):
        mx = ca.vertcat(*(block.mx for block in blocks))
        return symbolic(mx, (len(blocks),), (), all(block.boolean for block in blocks))
    return concatenate([expanded(block, axis) for block in blocks], axis)
