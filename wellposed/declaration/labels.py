"""Labelled axes: declaring them, matching them, and going to and from pandas."""

import math
import re
from collections.abc import Hashable, Iterable, KeysView, Mapping, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wellposed._display import some

Shape = tuple[int, ...]
Axes: TypeAlias = tuple[Any, ...]  # For each axis a pandas Index or None; () if none has labels.
Table: TypeAlias = pd.Series | pd.DataFrame
Axis: TypeAlias = int | Iterable[Hashable]  # as a user gives it: a length, or labels
Numbers: TypeAlias = ArrayLike | Table | Mapping[Hashable, float]
Values: TypeAlias = Mapping[Any, Any]  # numbers by the name, or the symbol, of what has them
TABLES = (pd.Series, pd.DataFrame)
# Text that reads as a number, a date, a constant or a tuple would.
_LOOKALIKE = re.compile(r"-?(\d[\d.:e+\- ]*|inf)|True|False|None|nan|.*, .*")


class LabelError(ValueError):
    """A label is missing, extra or repeated."""


def kept(axes: Sequence[pd.Index | None]) -> Axes:
    """These axes, or () if none has labels."""
    return tuple(axes) if any(axis is not None for axis in axes) else ()


def listing(labels: pd.Index) -> str:
    return some([repr(label) for label in labels.tolist()], 5)


def unique(index: pd.Index, what: str) -> pd.Index:
    """The index, which must not repeat a label."""
    if not index.is_unique:
        raise LabelError(f"{what} repeats the label {listing(index[index.duplicated()].unique())}.")
    return index


def as_index(labels: Iterable[Hashable]) -> pd.Index:
    """A pandas Index of our own. Tuples of one length make a MultiIndex."""
    if isinstance(labels, pd.Index):
        return labels.copy(deep=True)
    if isinstance(labels, pd.Series):
        return pd.Index(labels, copy=True)
    items = list(labels)
    lengths = {len(item) if isinstance(item, tuple) else 0 for item in items}
    return pd.Index(items, tupleize_cols=len(lengths) == 1)


def read_axes(given: Any, what: str) -> tuple[Shape, Axes]:
    """A tuple lists the axes, and anything else is one axis: a length, or labels."""
    shape: list[int] = []
    axes: list[pd.Index] = []
    for axis in given if isinstance(given, tuple) else (given,):
        if isinstance(axis, Integral):
            shape.append(int(axis))
            axes.append(None)
            continue
        axis = list(axis) if isinstance(axis, KeysView) else axis
        if not pd.api.types.is_list_like(axis, allow_sets=False) or getattr(axis, "ndim", 1) != 1:
            raise TypeError(
                f"Each axis of {what} must be a length, a pandas Index or a list of labels, not "
                f"{type(axis).__name__}. A tuple lists several axes, as in (plants, markets)."
            )
        axes.append(unique(as_index(axis), f"An axis of {what}"))
        shape.append(len(axes[-1]))
    return tuple(shape), kept(axes)


def same_axes(first: Axes, second: Axes) -> bool:
    return len(first) == len(second) and all(
        a is b or (a is not None and b is not None and a.equals(b))
        for a, b in zip(first, second, strict=True)
    )


def _levels_like(index: pd.Index, model: pd.Index) -> pd.Index:
    """As in pandas, the levels of two MultiIndexes are matched by name where they have the same."""
    own, wanted = list(index.names), list(model.names)
    if own != wanted and None not in own and set(own) == set(wanted) and len(set(own)) == len(own):
        return index.reorder_levels(wanted) if len(own) == len(wanted) else index
    return index


def find(index: pd.Index, wanted: pd.Index) -> np.ndarray:
    """Where each wanted label lies in an index without repeats; -1 if it is not there."""
    index = _levels_like(index, wanted)
    if index.nlevels != wanted.nlevels:
        index, wanted = index.to_flat_index(), wanted.to_flat_index()
    return np.asarray(index.get_indexer(wanted))


def order(index: pd.Index, wanted: pd.Index, what: str, hint: str = "") -> np.ndarray | None:
    """The positions that put `index` in the order of `wanted`, or None if it is in that order."""
    if index is wanted or _levels_like(index, wanted).equals(wanted):
        return None
    positions = find(unique(index, what), unique(wanted, "The other side"))
    used = np.zeros(len(index), bool)
    used[positions[positions >= 0]] = True
    faults = [
        f"{verb} {listing(labels)}"
        for verb, labels in [
            ("lacks the label", wanted[positions < 0]),
            ("has the extra label", index[~used]),
        ]
        if len(labels)
    ]
    if faults:
        if 1 in (levels := {index.nlevels, wanted.nlevels}) and len(levels) > 1:
            hint = f"{hint} To repeat a vector over a level, write x.mul(vector, level=name)."
        hint = hint.strip()
        raise LabelError(f"{what} {', and '.join(faults)}. {hint}".strip())
    return positions


def check_along_last(index: pd.Index, axes: Axes) -> None:
    """Refuse to run a vector along a last axis without labels, if it has those of another axis."""
    if len(axes) < 2 or axes[-1] is not None or index.equals(pd.RangeIndex(len(index))):
        return
    for k, axis in enumerate(axes):
        fits = axis is not None and len(axis) == len(index) and index.is_unique
        if fits and (find(index, axis) >= 0).all():
            raise LabelError(
                f"A vector with the labels of axis {k} would run along the last axis, which has "
                f"none. Write x.mul(vector, axis={k}) or the like, or wp.Array(vector)[:, None]; "
                "for the last axis, write vector.values."
            )


def check_diagonal(axes: Axes) -> None:
    """Refuse a diagonal that would be another one by position than by label."""
    for rows, columns in combinations([axis for axis in axes if axis is not None], 2):
        alike = len(rows) == len(columns) and rows.is_unique and not rows.equals(columns)
        if alike and (find(rows, columns) >= 0).all():
            raise LabelError(
                "The rows and the columns have the same labels in different orders, so the "
                "diagonal is in doubt. Write X.loc[:, X.index], or X.values to go by position."
            )


def _filled(shape: Shape, axes: Axes) -> list[pd.Index]:
    pairs = zip(shape, axes or [None] * len(shape), strict=True)
    return [pd.RangeIndex(size) if axis is None else axis for size, axis in pairs]


def numpy_order(shape: Shape) -> np.ndarray:
    """For each entry in NumPy's order, its position when counted column by column."""
    return np.arange(math.prod(shape)).reshape(shape, order="F").ravel()


def paired(axes: Sequence[pd.Index], positions: Sequence[np.ndarray]) -> pd.Index:
    """A MultiIndex of the entries that lie at these positions along each axis."""
    taken = [axis[where] for axis, where in zip(axes, positions, strict=True)]
    levels = [axis.get_level_values(k) for axis in taken for k in range(axis.nlevels)]
    return pd.MultiIndex.from_arrays(levels)


def product(shape: Shape, axes: Axes) -> pd.Index:
    """One label for each entry, in NumPy's order."""
    every = np.unravel_index(np.arange(math.prod(shape)), shape)
    return paired(_filled(shape, axes), every)


def entries(shape: Shape, axes: Axes) -> list[tuple[Hashable, ...]]:
    """Each entry's labels or positions, column by column."""
    if not shape:
        return [()]
    every = np.unravel_index(np.arange(math.prod(shape)), shape, order="F")
    return list(paired(_filled(shape, axes), every))


def to_pandas(values: Any, axes: Axes, name: str | None = None) -> Any:
    """A Series, a DataFrame, or past two axes a Series with a MultiIndex. No labels: unchanged."""
    if not axes:
        return values
    if values.ndim > 2:
        return pd.Series(values.ravel(), product(values.shape, axes), name=name)
    own = [axis.copy() for axis in _filled(values.shape, axes)]
    return pd.Series(values, *own, name=name) if values.ndim == 1 else pd.DataFrame(values, *own)


def is_long(index: pd.Index, axes: Axes) -> bool:
    """Whether an index has the levels of several axes together, as a stacked table has."""
    levels = sum(1 if axis is None else axis.nlevels for axis in axes)
    return len(axes) > 1 and index.nlevels == levels


def lists_tables(value: object) -> bool:
    """Whether a list starts or ends with a table, whose labels NumPy would drop."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return isinstance(value[0], TABLES) or isinstance(value[-1], TABLES) or lists_tables(value[0])


def arranged(value: Any, shape: Shape, axes: Axes, what: str) -> Any:
    """A table or dict as an array in the order of these axes. Anything else is left as it is."""
    if axes and lists_tables(value):
        return np.array([arranged(item, shape, axes, what) for item in value])
    if axes and isinstance(value, Mapping):
        if any(isinstance(item, Mapping) for item in value.values()):
            raise TypeError(f"{what} is a dict of dicts. Write pd.DataFrame(d), or its transpose.")
        value = pd.Series(list(value.values()), as_index(value))
    if axes and isinstance(value, pd.DataFrame) and len(shape) == 1 and 1 in value.shape:
        value = value.iloc[:, 0] if value.shape[1] == 1 else value.iloc[0]
    if not axes or not isinstance(value, TABLES) or value.ndim > len(shape):
        return value
    array = value.to_numpy()
    if value.ndim == 1 and is_long(value.index, axes):
        positions = order(value.index, product(shape, axes), what)
        return (array if positions is None else array[positions]).reshape(shape)
    return ordered(array, tuple(value.axes), axes, what)


def ordered(array: np.ndarray, own: Axes, axes: Axes, what: str) -> np.ndarray:
    """An array whose labels are `own`, in the order of the last of these axes."""
    if len(own) == 1:
        check_along_last(own[0], axes)
    hint = "A Series is matched with the last axis, as in pandas." * (len(own) == 1 < len(axes))
    for k in range(-min(len(own), len(axes)), 0):
        if own[k] is not None and axes[k] is not None:
            positions = order(own[k], axes[k], what, hint)
            array = array if positions is None else array.take(positions, k)
    return array


def text(label: Hashable) -> str:
    """A label as it stands between the brackets of an entry's name."""
    if isinstance(label, tuple):
        return ", ".join(map(text, label))
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        return str(label.date())
    return str(label)


def _quoted(label: Hashable) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(_quoted, label))
    return (
        repr(str(label)) if isinstance(label, str) and _LOOKALIKE.fullmatch(label) else text(label)
    )


def _texts(axis: pd.Index, where: np.ndarray) -> list[str]:
    """Among labels of several types, text that reads as another type is quoted: 1 and '1'."""
    levels = axis.levels if axis.nlevels > 1 else [getattr(axis, "categories", axis)]
    mixed = any(level.inferred_type in ("mixed", "mixed-integer") for level in levels)
    return list(map(_quoted if mixed else text, axis[where]))


def entry_names(
    name: str, shape: Shape, axes: Axes, positions: Sequence[int] | np.ndarray
) -> list[str]:
    """How a user would write entries, counted column by column: x[3] or ship[Seattle, Chicago]."""
    if not shape:
        return [name] * len(positions)
    along = np.unravel_index(np.asarray(positions, np.intp), shape, order="F")
    parts = [
        map(str, where.tolist()) if axis is None else _texts(axis, where)
        for where, axis in zip(along, axes or [None] * len(shape), strict=True)
    ]
    return [f"{name}[{', '.join(entry)}]" for entry in zip(*parts, strict=True)]
