"""NumPy's functions that work entry by entry, and are no ufuncs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from wellposed.expressions.operations import tables
from wellposed.modeling.arrays import entrywise
from wellposed.modeling.arrays.array import Array, call, wrap
from wellposed.modeling.arrays.block import Operand, as_block
from wellposed.modeling.arrays.functions.moving import full_like
from wellposed.modeling.arrays.functions.register import array, implements


@implements(np.where)
def choose(condition: Operand, *choices: Operand) -> Array:
    if len(choices) != 2:
        raise TypeError("Positions cannot depend on unknowns. Write np.where(condition, a, b).")
    return wrap(entrywise.where(condition, *choices))


@implements(np.select)
def _select(condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Any = 0) -> Array:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = choose(condition, choice, default)
    return default


@implements(np.clip)
def _clip(
    a: Array,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Array:
    for ufunc, sides in [(np.maximum, (a_min, min)), (np.minimum, (a_max, max))]:
        for side in sides:
            a = a if side is None else call(ufunc, a, side)
    return a


@implements(np.round, np.around)
def _round(a: Array, decimals: int = 0) -> Array:
    return call(np.rint, a * 10.0**decimals) / 10.0**decimals


@implements(np.polyval)
def _polyval(p: Operand, x: Operand) -> Array:
    return reduce(lambda total, c: total * x + c, array(p), full_like(array(x), 0))


@implements(np.interp)
def _interp(
    x: Operand, xp: Operand, fp: Operand, left: float | None = None, right: float | None = None
) -> Array:
    a, knots, values = as_block(x), as_block(xp).value, as_block(fp)
    if knots is None or (a.value is None and values.value is None):
        raise TypeError(
            "np.interp of an unknown takes a table of plain numbers, not m.data or unknowns."
        )
    if knots.ndim != 1 or knots.shape != values.shape or len(knots) < 2:
        raise ValueError(
            f"A table needs two vectors of one length, at least 2, not {knots.shape} and "
            f"{values.shape}."
        )
    if not (np.isfinite(knots).all() and (np.diff(knots) > 0).all()):
        raise ValueError(
            "The knots of a table must be finite, and each larger than the one before."
        )
    knots, table = knots.astype(float), wrap(values.labelled(()))
    if values.value is None:
        before = np.clip(knots.searchsorted(a.value) - 1, 0, len(knots) - 2)
        share = np.clip((a.value - knots[before]) / np.diff(knots)[before], 0, 1)
        found = table[before] * (1 - share) + table[before + 1] * share
        for fill, outside in [(left, a.value < knots[0]), (right, a.value > knots[-1])]:
            found = found if fill is None else choose(outside, fill, found)
        return wrap(as_block(found).labelled(a.axes))
    heights = values.value.astype(float)
    ends = np.array(
        [heights[0] if left is None else left, heights[-1] if right is None else right], float
    )
    if not np.isfinite(np.append(heights, ends)).all():
        raise ValueError("A table must hold finite real numbers, and this one does not.")
    inner = np.array([np.diff(heights) / np.diff(knots), heights[:-1]])
    return wrap(entrywise.of_record(tables.through("interp", knots, inner, ends), a))


@implements(np.sinc)
def _sinc(x: Array) -> Array:
    t = np.pi * x
    safe = choose(abs(t) < 1e-2, 1, t)  # Nearer to 0, the series is exact to rounding.
    return choose(
        abs(t) < 1e-2, 1 - t**2 / 6 * (1 - t**2 / 20 * (1 - t**2 / 42)), np.sin(safe) / safe
    )
