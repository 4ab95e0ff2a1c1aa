"""Fixing entries of a variable, and changing their bounds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from wellposed.declaration import shapes
from wellposed.declaration.labels import Axes, Shape
from wellposed.declaration.parts import Parts, Variable
from wellposed.expressions import graph
from wellposed.expressions.bridge import dense_values
from wellposed.modeling import integrality
from wellposed.modeling.arrays.block import Holder, as_block


class Selection(NamedTuple):
    """Entries of one variable, with the shape and the labels under which the user chose them."""

    name: str
    part: Variable
    places: np.ndarray
    shape: Shape
    axes: Axes

    def put(self, flat: np.ndarray, value: ArrayLike, what: str, *, finite: bool) -> np.ndarray:
        changed, what = flat.copy(), f"The {what} of {self.name!r}"
        changed[self.places] = shapes.flatten(value, self.shape, what, self.axes, finite=finite)
        return changed


def selection(parts: Parts, given: str | Holder | ca.MX) -> Selection:
    if isinstance(given, str):
        if (part := parts.variables.get(given)) is None:
            known = ", ".join(list(parts.variables)[:20]) or "none"
            raise ValueError(f"Model {parts.name!r} has no variable {given!r}. It has: {known}.")
        return Selection(given, part, np.arange(len(part.start)), part.shape, part.axes)
    if isinstance(given, Holder | ca.MX):
        block = as_block(given)
        used = parts.symbols_in(block.mx, "The selection")
        selects = graph.only_selects(block.mx)
        if selects and len(used) == 1 and isinstance(own := used[0], Variable):
            function = ca.Function("places", [own.symbol], [ca.densify(block.mx)])
            places = dense_values(function, np.arange(len(own.start)))[0].ravel("F")
            return Selection(
                own.symbol.name(), own, places.astype(np.intp), block.shape, block.axes
            )
    raise TypeError(
        "Give the name of a variable, a variable, or a selection from one such as x[0]. Anything "
        "else is held by a constraint."
    )


def _held(part: Variable) -> np.ndarray:
    """The value of each fixed entry, and NaN for the others."""
    return np.full(len(part.start), np.nan) if part.held is None else part.held


def _changed(chosen: Selection, free: Variable, held: np.ndarray) -> Variable:
    part, is_free = chosen.part, np.isnan(held)
    if (outside := (held < free.lower) | (held > free.upper)).any():
        at = int(outside.argmax())
        raise ValueError(
            f"{shapes.label(chosen.name, part.shape, at, part.axes)!r} would be fixed at "
            f"{held[at]:g}, outside its bounds [{free.lower[at]:g}, {free.upper[at]:g}]. Widen "
            "them with set_bounds, or unfix it."
        )
    numbers: dict[str, Any] = {
        key: np.where(is_free, getattr(free, key), held) for key in ("lower", "upper", "start")
    }
    changed = replace(free, **numbers, held=held, unfixed=free, original=part.original or part)
    return integrality.checked(chosen.name, changed)


def fixed(chosen: Selection, value: ArrayLike) -> Variable:
    held = chosen.put(_held(chosen.part), value, "fixed value", finite=True)
    return _changed(chosen, chosen.part.unfixed or chosen.part, held)


def unfixed(chosen: Selection) -> Variable:
    held = _held(chosen.part).copy()
    held[chosen.places] = np.nan
    return _changed(chosen, chosen.part.unfixed or chosen.part, held)


def bounded(chosen: Selection, sides: Mapping[str, ArrayLike | None]) -> Variable:
    free = chosen.part.unfixed or chosen.part
    limits = {"lower": free.lower, "upper": free.upper}
    for side, value in sides.items():
        value = (-np.inf if side == "lower" else np.inf) if value is None else value
        limits[side] = chosen.put(limits[side], value, f"{side} bound", finite=False)
    lower, upper = shapes.uncrossed(
        limits["lower"], limits["upper"], chosen.name, free.shape, free.axes
    )
    return _changed(chosen, replace(free, lower=lower, upper=upper), _held(chosen.part))
