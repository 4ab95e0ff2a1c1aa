"""Selecting entries by position, by mask and by label, and grouping them."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.declaration import labels
from wellposed.declaration.labels import Axes, LabelError
from wellposed.declaration.shapes import check_plain
from wellposed.modeling.arrays.block import (
    Block,
    Holder,
    Operand,
    as_block,
    conformed,
    gather,
    moved,
    shuffled,
    transposed,
)
from wellposed.modeling.arrays.products import sparse_product


def _is_plain(item: object) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def _item(item: Any) -> Any:
    """One index as NumPy takes it; tables stay tables."""
    if isinstance(item, Holder | ca.MX):
        if (block := as_block(item)).value is None:
            raise TypeError(
                "An index or a mask cannot depend on unknowns or on m.data. Index with plain "
                "numbers, or write np.where(condition, x, 0)."
            )
        return labels.to_pandas(block.value, block.axes)
    if _is_plain(item) or isinstance(item, labels.TABLES):
        return item
    check_plain(item)
    array = np.asarray(item)
    return array if array.size or array.dtype == bool else array.astype(np.intp)


def _is_mask(item: Any) -> bool:
    if isinstance(item, labels.TABLES):
        return all(map(pd.api.types.is_bool_dtype, np.atleast_1d(item.dtypes)))
    return not _is_plain(item) and item.dtype == bool


def _width(item: Any) -> int:
    """How many axes an index consumes."""
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


def _names_labels(item: Any) -> bool:
    if isinstance(item, slice):
        return not all(isinstance(end, Integral | None) for end in (item.start, item.stop))
    return not (_is_plain(item) or _is_mask(item) or np.asarray(item).dtype.kind in "iu")


def _could_be_labels(axis: pd.Index | None) -> bool:
    """Whether an integer would mean another entry to pandas than to NumPy."""
    if axis is None or not pd.api.types.is_numeric_dtype(first := axis.get_level_values(0)):
        return False
    return not first.equals(pd.RangeIndex(len(axis)))


def _by_position(block: Block, items: Sequence[Any], strict: bool) -> tuple[np.ndarray, Axes]:
    """NumPy's selection, with the labels of each axis that it keeps."""
    axes: list[pd.Index | None] = []
    picked: list[tuple[Any, Any]] = []
    key, first, at = [], None, 0
    for item in items:
        width = _width(item)
        if item is Ellipsis:
            width = max(block.ndim - sum(map(_width, items)), 0)
        own, at = block.axes[at : at + width], at + width
        if _is_plain(item):
            if isinstance(item, slice):
                own = tuple(axis if axis is None else axis[item] for axis in own)
            axes += [None] if item is None else own
        else:
            first = len(axes) if first is None else first
            if _is_mask(item):
                if isinstance(item, labels.TABLES) and len(own) == item.ndim:
                    item = labels.arranged(item, item.shape, labels.kept(own), "The mask")
                item = np.asarray(item, bool)
                picked += zip(own, np.nonzero(item) if item.ndim else (), strict=False)
            elif strict and own and _could_be_labels(own[0]):
                raise IndexError(
                    "This axis has numbers as labels, so an integer could be a label or a "
                    "position. Write .loc[label] or .iloc[position]."
                )
            elif (item := np.asarray(item)).ndim:
                picked += [(axis, item) for axis in own]
        key.append(item)
    places = block.places[tuple(key)]
    axes += block.axes[at:]
    if first is not None and (new := np.ndim(places) - len(axes)):
        fancy = [k for k, item in enumerate(items) if not _is_plain(item)]
        first = first if fancy[-1] - fancy[0] < len(fancy) else 0  # NumPy's rule
        length, index = places.shape[first], None
        if new == 1 and picked and all(a is not None and len(p) == length for a, p in picked):
            taken = picked[0][0][picked[0][1]]
            index = taken if len(picked) == 1 else labels.paired(*zip(*picked, strict=True))
        axes[first:first] = [index] * new
    return places, labels.kept(axes)


def _only_columns(key: Any, rows: pd.Index | None, columns: pd.Index | None) -> bool:
    """Whether a label or a list of them names columns, as in pandas, and could not mean a row."""
    if columns is None or isinstance(key, tuple | slice | pd.DataFrame):
        return False
    names = key if pd.api.types.is_list_like(key) else [key]
    return all(name in columns and (rows is None or name not in rows) for name in names)


def select(block: Block, key: Any, *, strict: bool = True) -> tuple[np.ndarray, Axes]:
    """The places and the labels of `block[key]`. Unless `strict`, integers are positions."""
    if not block.axes:
        if type(key) is int or type(key) is slice:
            return block.places[key], ()
        given = map(_item, key if isinstance(key, tuple) else (key,))
        return block.places[tuple(i if _is_plain(i) else np.asarray(i) for i in given)], ()
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    if any(map(_names_labels, items)):
        if strict and block.ndim == 1:
            return Locator(block)(key)
        if strict and block.ndim == 2 and _only_columns(key, *block.axes):
            return Locator(block)((slice(None), key))
        raise IndexError(
            f"{key!r} is neither a position nor a label of the columns alone. To select by label, "
            "write .loc[row] for a row, .loc[:, column] for a column, or .loc[row, column]."
        )
    return _by_position(block, items, strict)


def select_each(block: Block, key: Any) -> tuple[np.ndarray, Axes]:
    """`.iloc`: as in pandas, several lists select a block, where NumPy would pair them."""
    items = key if isinstance(key, tuple) else (key,)
    if sum(np.ndim(item) > 0 for item in items) < 2:
        return select(block, key, strict=False)
    if any(item is None or item is Ellipsis or np.ndim(item) > 1 for item in items):
        raise IndexError("Beside two lists, .iloc takes only integers, slices and other lists.")
    found = Block(block.places, block.shape, block.axes)
    for k, item in reversed(list(enumerate(items))):
        found = gather(found, *select(found, (*[slice(None)] * k, item), strict=False))
    return found.value, found.axes


class Locator:
    """`.loc`: pandas itself selects, from a table of the entries' places."""

    def __init__(self, block: Block) -> None:
        if not block.axes:
            raise TypeError("This Array has no labels. Select by position, as in x[0].")
        self.block = block
        self._table = labels.to_pandas(block.places, block.axes) if block.ndim <= 2 else None

    def __call__(self, key: Any) -> tuple[np.ndarray, Axes]:
        if self._table is not None:
            found = self._table.loc[key]
            if not isinstance(found, labels.TABLES):
                return found, ()
            # An axis that had no labels gets none.
            blank = any(axis is None for axis in self.block.axes)
            axes = [None if blank and isinstance(a, pd.RangeIndex) else a for a in found.axes]
            return found.to_numpy(), labels.kept(axes)
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.block.ndim:
            raise IndexError(f"{len(keys)} labels are too many for {self.block.ndim} axes.")
        places, axes = self.block.places, list(self.block.axes)
        for k in reversed(range(len(keys))):
            found = pd.Series(np.arange(places.shape[k]), axes[k]).loc[keys[k]]
            places = places.take(np.asarray(found), k)
            several = isinstance(found, pd.Series)
            axes[k : k + 1] = [None if axes[k] is None else found.index] if several else []
        return places, labels.kept(axes)


def assigned(block: Block, places: np.ndarray, axes: Axes, value: Operand) -> Block:
    """The block with other entries at these places."""
    new = conformed(as_block(value), np.shape(places), axes)

    def move(old: np.ndarray, given: np.ndarray) -> np.ndarray:
        flat = old.astype(np.result_type(old, given)).ravel(order="F")
        flat[places] = given
        return flat.reshape(block.shape, order="F")

    return shuffled([block, new], move, block.axes)


def _labels_of(block: Block, axis: int, verb: str) -> pd.Index:
    if not block.ndim or (index := block.every_axis[axis]) is None:
        raise TypeError(f"To {verb}, this axis needs labels. Declare it with a pandas Index.")
    return index


def filled_in(
    block: Block, axis: int, positions: np.ndarray, index: pd.Index, fill_value: Operand | None
) -> Block:
    """The entries at these positions along an axis, and `fill_value` where one is negative."""
    axes = list(block.every_axis)
    axes[axis] = index
    if (positions >= 0).all():
        return moved(block, lambda a: a.take(positions, axis), axes)
    present = np.expand_dims(positions >= 0, tuple(range(1, block.ndim - axis % block.ndim)))
    filler = as_block(fill_value)
    if filler.axes and filler.ndim == block.ndim - 1:
        others = [a for k, a in enumerate(axes) if k != axis % block.ndim]
        filler = conformed(filler, filler.shape, labels.kept(others))

    def move(own: np.ndarray, fill: np.ndarray) -> np.ndarray:
        fill = np.expand_dims(fill, axis) if 0 < np.ndim(fill) == block.ndim - 1 else fill
        padded = np.insert(own, own.shape[axis], 0, axis)  # what the position -1 takes
        return np.where(present, padded.take(positions, axis), fill)

    return shuffled([block, filler], move, axes)


def reindexed(block: Block, wanted: Any, axis: int, fill_value: Operand | None) -> Block:
    index = labels.unique(_labels_of(block, axis, "reindex"), "The axis")
    wanted = labels.as_index(wanted)
    positions = labels.find(index, wanted)
    if fill_value is None and (positions < 0).any():
        missing = labels.listing(wanted[positions < 0])
        raise LabelError(f"The axis lacks the label {missing}. Pass fill_value=0 to fill it in.")
    return filled_in(block, axis, positions, wanted, fill_value)


def over_level(
    vector: Block, block: Block, axis: int, level: object, fill_value: Operand | None
) -> Block:
    """A vector under one level's labels, repeated to have the labels of an axis of `block`."""
    if vector.ndim != 1:
        raise TypeError("With level=, the other side must be a Series or a labelled vector.")
    index = _labels_of(block, axis, "match a level")
    wanted = index.get_level_values(level)
    if fill_value is None:
        labels.order(_labels_of(vector, 0, "match a level"), wanted.unique(), "The other side")
    return reindexed(vector, wanted, 0, fill_value).labelled([index])


def grouped(block: Block, by: object, level: object, axis: int) -> tuple[np.ndarray, pd.Index]:
    """The number of each entry's group, and the groups' labels, sorted as pandas sorts them."""
    index = _labels_of(block, axis, "group") if level is not None else block.every_axis[axis]
    if level is None and index is not None:
        names = by if isinstance(by, list) and len(by) <= index.nlevels else [by]
        if all(isinstance(n, int) or (isinstance(n, str) and n in index.names) for n in names):
            if by is names and len(by) == len(index) and isinstance(by[0], int):
                raise ValueError(
                    f"{by} could be levels or groups. Write level={by}, or np.array({by})."
                )
            by, level = None, by
    rows = pd.Series(np.arange(block.shape[axis]), index)
    groups = rows.groupby(by, level=level, observed=True)
    found = groups.size().index
    if any(isinstance(key, pd.Grouper) for key in (by if isinstance(by, list) else [by])):
        numbers = np.full(len(rows), -1)  # `ngroup` would list them in the order of their dates.
        for key, members in groups:
            numbers[members.to_numpy()] = found.get_loc(
                key if found.nlevels > 1 else np.ravel([key])[0]
            )
    else:
        numbers = groups.ngroup().to_numpy()
    if (lost := ~(numbers >= 0)).any():
        raise LabelError(f"The label {labels.listing(rows.index[lost])} belongs to no group.")
    return numbers.astype(np.intp), found


def group_sums(
    block: Block, axis: int, numbers: np.ndarray, index: pd.Index, weights: Floats
) -> Block:
    matrix = sp.csc_array((weights, (numbers, np.arange(len(numbers)))), (len(index), len(numbers)))
    order = [axis % block.ndim, *(k for k in range(block.ndim) if k != axis % block.ndim)]
    sums = sparse_product(matrix, transposed(block, order))
    sums = sums.labelled([index, *sums.every_axis[1:]])
    return transposed(sums, np.argsort(order).tolist())
