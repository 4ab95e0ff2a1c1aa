"""NumPy's functions that work entry by entry, and are no ufuncs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from wellposed.modeling.arrays import entrywise
from wellposed.modeling.arrays.array import Array, call, wrap
from wellposed.modeling.arrays.block import Operand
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


@implements(np.sinc)
def _sinc(x: Array) -> Array:
    t = np.pi * x
    safe = choose(abs(t) < 1e-2, 1, t)  # Nearer to 0, the series is exact to rounding.
    return choose(
        abs(t) < 1e-2, 1 - t**2 / 6 * (1 - t**2 / 20 * (1 - t**2 / 42)), np.sin(safe) / safe
    )
