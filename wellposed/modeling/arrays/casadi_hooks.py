"""Every change that wellposed makes to CasADi's classes.

Each acts only on an expression in a symbol of one of our models, or beside an Array. All other
CasADi code in the process gets CasADi's own results and errors.
"""

from collections.abc import Callable
from functools import wraps
from itertools import combinations
from typing import Any

import casadi as ca
import numpy as np
import pandas as pd

from wellposed.declaration import labels
from wellposed.declaration.shapes import check_plain
from wellposed.declaration.symbols import uses_ours
from wellposed.expressions.operations import TABLE
from wellposed.modeling.arrays.array import Array, ChainedComparisonError, call
from wellposed.modeling.arrays.block import axes_of, check_labels
from wellposed.typeset.expression import brief

COMPARISONS = {op.codes[0]: op.relation for op in TABLE if op.relation}
TWO_SIDED = "For two sides, write model.constraint(name, expression, lower=a, upper=b)."
_TESTS = {op.codes[0] for op in TABLE if op.boolean}
_truth, _equal, _get, _set = ca.MX.__bool__, ca.MX.__eq__, ca.MX.__getitem__, ca.MX.__setitem__


def _explained_truth(self: ca.MX) -> bool:
    """`0 <= x <= 1` fails here, before any code of ours runs, so it is explained here."""
    try:
        return bool(_truth(self))
    except RuntimeError as error:
        if self.op() not in COMPARISONS or not uses_ours(self):
            raise
        raise ChainedComparisonError(
            f"Can only determine truth value of a numeric MX, and {brief(self)} is symbolic. "
            "A chained comparison (a <= x <= b), `and`, `if`, max() and min() all ask for one. "
            f"{TWO_SIDED} For a choice, use casadi.if_else, fmax or fmin."
        ) from error


def _ordered_equal(self: ca.MX, other: object) -> ca.MX | Array:
    """Python would swap the sides of `symbol == array`, and with them the sign of the dual."""
    return call(np.equal, self, other) if isinstance(other, Array) else _equal(self, other)


def _is_mask(item: Any) -> bool:
    if isinstance(item, int | slice):
        return False
    if isinstance(item, ca.MX):
        return item.op() in _TESTS and not item.is_scalar()
    while isinstance(item, list | tuple) and item:
        if isinstance(item := item[0], bool | np.bool_):
            return True
    if isinstance(item, pd.DataFrame):
        return all(map(pd.api.types.is_bool_dtype, item.dtypes))
    return getattr(item, "ndim", 0) > 0 and pd.api.types.is_bool_dtype(item.dtype)


def _positions(mask: Any, shape: tuple[int, ...]) -> list[int]:
    """The entries that a mask selects, in NumPy's order, counted as CasADi counts them."""
    if isinstance(mask, ca.MX | Array):
        raise TypeError(
            "A mask cannot depend on symbols. Write casadi.if_else(condition, x, 0) instead."
        )
    mask = np.asarray(mask, bool)
    if mask.squeeze().shape != tuple(n for n in shape if n != 1):
        raise IndexError(
            f"A mask of shape {mask.shape} does not fit a CasADi expression of shape {shape}. "
            "For rows, write X[mask, :]."
        )
    places = np.arange(mask.size).reshape(shape, order="F")
    return list(places[mask.reshape(shape)].tolist())


def _unmasked(expression: ca.MX, key: Any, value: object = None) -> object:
    """CasADi reads a Boolean mask as the indices 0 and 1."""
    pair = isinstance(key, tuple) and len(key) == 2
    if not (any(map(_is_mask, key)) if pair else _is_mask(key)):
        return key
    if not any(isinstance(e, ca.MX | Array) and uses_ours(e) for e in (expression, value)):
        return key
    if not pair:
        return _positions(key, expression.shape)
    sized = zip(key, expression.shape, strict=True)
    return tuple(_positions(item, (size,)) if _is_mask(item) else item for item, size in sized)


class _Nonzeros(ca.NZproxy):
    def __getitem__(self, key: object) -> ca.MX:
        return super().__getitem__(self._key(key))

    def __setitem__(self, key: object, value: object) -> None:
        super().__setitem__(self._key(key), value)

    def _key(self, key: object) -> object:
        masked = _is_mask(key) and uses_ours(self.matrix)
        return _positions(key, (self.matrix.nnz(),)) if masked else key


def _masked_get(self: ca.MX, key: object) -> ca.MX:
    return _get(self, key if type(key) is int else _unmasked(self, key))


def _masked_set(self: ca.MX, key: object, value: object) -> None:
    return _set(self, _unmasked(self, key, value), value)


def _check_pairing(operands: tuple[object, ...], *, entrywise: bool) -> None:
    if not any(isinstance(e, Array) or (isinstance(e, ca.MX) and uses_ours(e)) for e in operands):
        return
    check_plain(operands)
    check_labels(operands)
    for first, second in combinations(filter(None, map(axes_of, operands)), 2):
        pairs = zip(first, second, strict=False) if entrywise else [(first[-1], second[0])]
        if any(a is not None and b is not None and not a.equals(b) for a, b in pairs):
            raise labels.LabelError(
                "CasADi's functions pair by position, and these labels differ or are in another "
                "order. Write it with NumPy's functions and operators, which match labels."
            )


def _guarded(function: Callable[..., ca.MX], *, entrywise: bool = True) -> Callable[..., ca.MX]:
    """CasADi reads a table or a masked array as bare numbers."""

    @wraps(function)
    def guarded(*operands: object, **options: object) -> ca.MX:
        if not _BARE.issuperset(map(type, operands)):
            _check_pairing(operands, entrywise=entrywise)
        return function(*operands, **options)

    return guarded


def _sum_method(self: ca.MX) -> Callable[..., ca.MX]:
    """`.sum()` for a model's CasADi symbols, as its Arrays have it."""
    if not uses_ours(self):
        raise AttributeError("'MX' object has no attribute 'sum'")
    return lambda axis=None, out=None: {0: ca.sum1, 1: ca.sum2, None: ca.sum}[axis](self)


_BARE = frozenset([ca.MX, ca.SX, ca.DM, float, int, np.float64, np.ndarray])
_FUNCTIONS = "plus minus times rdivide power fmin fmax fmod atan2 hypot copysign dot if_else mtimes"
_OPERATORS = "add sub mul truediv pow matmul le lt ge gt ne"
ca.MX.__bool__, ca.MX.__eq__ = _explained_truth, _guarded(_ordered_equal)
ca.MX.__getitem__, ca.MX.__setitem__, ca.MX.nz = _masked_get, _masked_set, property(_Nonzeros)
ca.MX.sum = property(_sum_method)
for _name in _FUNCTIONS.split():
    setattr(ca, _name, _guarded(getattr(ca, _name), entrywise=_name != "mtimes"))
for _name in _OPERATORS.split():
    setattr(ca.MX, f"__{_name}__", _guarded(getattr(ca.MX, f"__{_name}__")))
