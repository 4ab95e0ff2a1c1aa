"""NumPy's shapes for users, and CasADi's column-by-column order inside."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.declaration import labels
from wellposed.declaration.labels import Axes, Shape

MAX_ENTRIES = 10_000_000


def as_shape(shape: object, what: str) -> Shape:
    """A scalar's (), a vector's (n,) or a matrix's (rows, columns)."""
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if len(sizes) > 2 or not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ValueError(
            f"The shape of {what} must be (), a positive length or (rows, columns), not "
            f"{shape!r:.60}. For labels or more axes, use continuous() or data()."
        )
    return limited(tuple(map(int, sizes)), what)


def limited(shape: Shape, what: str) -> Shape:
    """The shape of a variable or parameter, which is not too large."""
    if min(shape, default=0) < 0:
        raise ValueError(f"The shape of {what} is {shape}, but no length may be negative.")
    if math.prod(shape) > MAX_ENTRIES:
        raise ValueError(f"{what} has shape {shape}; the limit is {MAX_ENTRIES:,} entries.")
    return shape


def axes_of(value: Any, what: str) -> tuple[labels.Axis, ...]:
    """For each axis of a value its labels, or else its length."""
    if isinstance(value, Mapping):
        return (list(value),)
    if labels.lists_tables(value):
        return len(value), *axes_of(value[0], what)
    shape = value.shape if isinstance(value, labels.TABLES) else numbers(value, what).shape
    pairs = zip(getattr(value, "axes", [None] * len(shape)), shape, strict=True)
    return tuple(size if axis is None else axis for axis, size in pairs)


def matrix_size(shape: Shape) -> tuple[int, int]:
    """CasADi's rows and columns for a shape: the axes after the first make the columns."""
    return (shape[0], math.prod(shape[1:])) if shape else (1, 1)


def to_casadi(array: np.ndarray) -> ca.MX:
    """A dense constant. CasADi reads a list faster than an array."""
    if array.size == 1:
        return ca.MX(float(array.item()))
    if not array.size:
        return ca.MX(*matrix_size(array.shape))
    column = ca.DM(array.astype(float, copy=False).ravel(order="F").tolist())
    return ca.MX(column if array.ndim == 1 else column.reshape(matrix_size(array.shape)))


def shape_of(expression: ca.MX) -> Shape:
    """The shape in which an expression's value comes back: a column is a vector."""
    rows, columns = expression.shape
    return (rows, columns) if columns != 1 else () if rows == 1 else (rows,)


MASKED = (
    "A masked array would lose its mask here. Select the entries that count, as in "
    "y.compressed() beside x[~y.mask], or write y.filled(np.nan) and sum with np.nansum."
)
XARRAY = (
    "An xarray DataArray would be paired by position, not by its labels. Write a.to_series() or "
    "a.to_pandas(), which are matched by label."
)


def check_plain(value: object) -> None:
    """Refuse numbers whose mask or whose dimensions' names NumPy would silently drop."""
    if isinstance(value, list | tuple):
        if not set(map(type, value)) <= {float, int}:
            for item in value:
                check_plain(item)
    elif isinstance(value, np.ma.MaskedArray):
        if np.ma.is_masked(value):
            raise TypeError(MASKED)
    elif type(value).__module__.startswith("xarray") and getattr(value, "shape", None) != ():
        raise TypeError(XARRAY)


def numbers(value: Any, what: str) -> Floats:
    """A float array without NaN."""
    check_plain(value)
    if hasattr(value, "__MX__"):
        value = numbers(value.__MX__(), what).reshape(value.shape, order="F")
    if isinstance(value, ca.MX | ca.SX):
        if ca.symvar(value):
            raise TypeError(
                f"{what} must be numbers, not an expression. A bound that depends on a parameter "
                "or a variable is a constraint of its own, such as x <= p."
            )
        value = ca.evalf(value)
    if isinstance(value, ca.DM):
        value = value.full()
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex. Treat its real and imaginary parts apart")
        kinds = value.dtypes if isinstance(value, pd.DataFrame) else [getattr(value, "dtype", None)]
        if any(getattr(kind, "kind", None) in ("m", "M") for kind in kinds):
            raise TypeError("it holds times. Divide by a unit, such as pd.Timedelta(hours=1)")
        array = np.array(value.toarray() if sp.issparse(value) else value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be real numbers: {error}.") from error
    if np.isnan(array).any():
        raise ValueError(f"{what} holds NaN.")
    return array


def flatten(value: Any, shape: Shape, what: str, axes: Axes = (), *, finite: bool = True) -> Floats:
    """Match a user's value with `axes`, broadcast it as NumPy would, and list it by columns."""
    if type(value) is float and (math.isfinite(value) or (math.isinf(value) and not finite)):
        return np.full(math.prod(shape), value)
    check_plain(value)
    if axes and hasattr(value, "__MX__"):
        own, value = labels.kept(value.axes), numbers(value, what)
        if len(own) == len(axes):
            value = labels.ordered(value, own, axes, what)
        else:
            value = labels.to_pandas(value, own)
    if axes and (table := labels.arranged(value, shape, axes, what)) is not value:
        if (gaps := pd.isna(table)).any() and table.shape == shape:
            entry = label("", shape, int(gaps.ravel(order="F").argmax()), axes)
            raise ValueError(f"{what} holds NaN at {entry}.")
        value = table
    array = numbers(value, what)
    if finite and np.isinf(array).any():
        raise ValueError(f"{what} must be finite.")
    if array.shape == (1, 1):  # CasADi's scalar
        array = array.reshape(())
    if array.squeeze().shape == tuple(size for size in shape if size != 1):
        return array.ravel(order="F")
    try:
        return np.broadcast_to(array, shape).flatten(order="F")
    except ValueError:
        raise ValueError(f"{what} has shape {array.shape}, but {shape} is needed.") from None


def unflatten(flat: Floats, shape: Shape, axes: Axes = (), name: str | None = None) -> Any:
    """A float, a new array of this shape or, given labels, a Series or DataFrame."""
    if not shape:
        return float(flat[0])
    return labels.to_pandas(flat.reshape(shape, order="F").copy(), axes, name)


def label(name: str, shape: Shape, position: int, axes: Axes = ()) -> str:
    """How a user would write one entry: x, X[1, 2] or demand[Chicago]."""
    return labels.entry_names(name, shape, axes, [position])[0]


def bounds(
    lower: object, upper: object, name: str, shape: Shape, axes: Axes = ()
) -> tuple[Floats, Floats]:
    """Flat lower and upper bounds that leave room for a number."""
    low, high = (
        flatten(none if v is None else v, shape, f"The {word} of {name!r}", axes, finite=False)
        for v, none, word in [(lower, -np.inf, "lower bound"), (upper, np.inf, "upper bound")]
    )
    return uncrossed(low, high, name, shape, axes)


def uncrossed(
    low: Floats, high: Floats, name: str, shape: Shape, axes: Axes
) -> tuple[Floats, Floats]:
    crossed = (low > high) | (low == np.inf) | (high == -np.inf)
    if crossed.any():
        at = int(crossed.argmax())
        raise ValueError(
            f"The bounds of {label(name, shape, at, axes)!r} are crossed: no number lies between "
            f"lower {low[at]:g} and upper {high[at]:g}."
        )
    return low, high


def constant(value: Any, what: str) -> ca.MX:
    """A CasADi constant from a finite dense or sparse array."""
    if sp.issparse(value):
        matrix = sp.csc_matrix(
            value.reshape(-1, 1) if value.ndim == 1 else value, dtype=float
        ).copy()
        matrix.sum_duplicates()  # CasADi aborts the process on unsorted indices.
        entries = matrix.data
    else:
        matrix = entries = numbers(value, what)
    if matrix.ndim > 2 or not np.isfinite(entries).all():
        raise ValueError(f"{what} must be a finite scalar, vector or matrix.")
    if not sp.issparse(matrix):
        return to_casadi(matrix) if matrix.size else ca.MX(ca.DM(matrix))
    pattern = ca.Sparsity(*matrix.shape, matrix.indptr.tolist(), matrix.indices.tolist())
    return ca.MX(ca.DM(pattern, ca.DM(entries.tolist()))) if matrix.nnz else ca.MX(*matrix.shape)
