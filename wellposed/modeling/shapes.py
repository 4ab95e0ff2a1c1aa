"""NumPy's shapes for users, and CasADi's column-by-column order inside."""

import math
from numbers import Integral
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed.expressions.bridge import Array

Shape = tuple[int, ...]
MAX_ENTRIES = 10_000_000


def as_shape(shape: Any, what: str) -> Shape:
    """A scalar's (), a vector's (n,) or a matrix's (rows, columns)."""
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if len(sizes) > 2 or not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ValueError(
            f"The shape of {what} must be (), a positive length or (rows, columns), not {shape!r}."
        )
    if math.prod(sizes) > MAX_ENTRIES:
        raise ValueError(f"{what} has shape {sizes}; the limit is {MAX_ENTRIES:,} entries.")
    return tuple(map(int, sizes))


def shape_of(expression: Any) -> Shape:
    """The shape in which an expression's value comes back: a column is a vector."""
    rows, columns = expression.shape
    return (rows, columns) if columns != 1 else () if rows == 1 else (rows,)


def numbers(value: Any, what: str) -> Array:
    """A float array without NaN."""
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
            raise TypeError("it is complex")
        array = np.array(value.toarray() if sp.issparse(value) else value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be real numbers: {error}.") from error
    if np.isnan(array).any():
        raise ValueError(f"{what} holds NaN.")
    return array


def flatten(value: Any, shape: Shape, what: str, *, finite: bool = True) -> Array:
    """Broadcast a user's value to `shape` as NumPy would, and list it column by column."""
    if type(value) is float and (math.isfinite(value) or (math.isinf(value) and not finite)):
        return np.full(math.prod(shape), value)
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


def unflatten(flat: Array, shape: Shape) -> Any:
    """A float, or a new array of this shape."""
    return flat.reshape(shape, order="F").copy() if shape else float(flat[0])


def label(name: str, shape: Shape, position: int) -> str:
    """How a user would write one entry: x, x[3] or X[1, 2]."""
    if not shape:
        return name
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape, order='F')))}]"


def bounds(lower: Any, upper: Any, name: str, shape: Shape) -> tuple[Array, Array]:
    """Flat lower and upper bounds that leave room for a number."""
    low, high = (
        flatten(none if side is None else side, shape, f"The {word} of {name!r}", finite=False)
        for side, none, word in [(lower, -np.inf, "lower bound"), (upper, np.inf, "upper bound")]
    )
    crossed = (low > high) | (low == np.inf) | (high == -np.inf)
    if crossed.any():
        at = int(crossed.argmax())
        raise ValueError(
            f"The bounds of {label(name, shape, at)!r} are crossed: no number lies between lower "
            f"{low[at]:g} and upper {high[at]:g}."
        )
    return low, high


def constant(value: Any, what: str) -> Any:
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
    return ca.MX(ca.DM(matrix))
