"""`wp.function`: SciPy's interpolators, and any Python code, in a model."""

import uuid
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import casadi as ca
import numpy as np
from scipy.interpolate import BivariateSpline

from wellposed.declaration import labels
from wellposed.declaration.labels import Axis
from wellposed.expressions.boxes import BlackBox, black_box
from wellposed.modeling.arrays.array import Array, wrap
from wellposed.modeling.arrays.block import Holder, Operand, as_block, symbolic
from wellposed.modeling.interpolation import identifier, lookup_of

Code = Callable[..., Any]
Layout = tuple[labels.Shape, labels.Axes]


def _holds_expression(given: object) -> bool:
    if isinstance(given, list | tuple):
        return any(map(_holds_expression, given))
    return isinstance(given, Holder | ca.MX)


@dataclass(frozen=True, eq=False)
class _ByLabel:
    """A user's code, which gets a table for each labelled argument and may give tables back."""

    code: Code
    name: str
    result: Layout
    arguments: list[Layout]
    is_gradient: bool = False

    def __call__(self, *given: Any) -> Any:
        pairs = zip(given, self.arguments, strict=True)
        found: Any = self.code(*(labels.to_pandas(value, axes) for value, (_, axes) in pairs))
        if not self.is_gradient:
            return self._arranged(found, ((), ()))
        if len(given) == 1:
            return self._arranged(found, self.arguments[0])
        # The caller names a wrong count.
        return list(map(self._arranged, found, chain(self.arguments, repeat(((), ())))))

    def _arranged(self, found: object, by: Layout) -> object:
        both = self.result, by
        axes = labels.kept([axis for shape, own in both for axis in own or [None] * len(shape)])
        what = f"The {'gradient' if self.is_gradient else 'result'} of {self.name!r}"
        if isinstance(found, Mapping) and not axes:
            raise TypeError(f"{what} is a dict. Write wp.function(..., shape={list(found)!r:.60}).")
        return labels.arranged(found, (*self.result[0], *by[0]), axes, what)


def function(
    code: Code,
    gradient: Code | None = None,
    *,
    shape: Axis | tuple[Axis, ...] = (),
    name: str | None = None,
) -> Callable[..., Array]:
    """Make a function that takes unknowns out of one that takes numbers.

    Args:
        code: One of SciPy's splines or grid interpolators, which gets exact derivatives; or any
            function of numbers, which is differentiated by differences. An argument with labels
            comes as a Series or DataFrame, and a table or dict that is returned goes by its labels.
        gradient: Takes the same arguments as `code`, and returns its derivative in each: an array
            with the result's axes and then the argument's, or a tuple for several arguments.
        shape: The axes of the result of `code`, as for `Model.continuous`.
        name: What reports call it. The default is the function's own name.

    Example:
        >>> import wellposed as wp
        >>> m = wp.Model()
        >>> m.minimize(wp.function(lambda x: (x - 3) ** 2 + 1)(m.continuous("x")))
        >>> round(m.solve()["x"], 6)
        3.0
    """
    if not callable(code) or not (gradient is None or callable(gradient)):
        raise TypeError("wp.function takes a function, and perhaps another for its gradient.")
    lookup = lookup_of(code, name or "table")
    if lookup is not None and (gradient is not None or shape != ()):
        raise TypeError("An interpolator has its own derivatives and shape. Leave those out.")
    size, axes = labels.read_axes(shape, "the result")
    own = identifier(name or getattr(code, "__name__", "function"))
    boxes: dict[Hashable, BlackBox] = {}  # by the labels of the arguments

    def applied(*operands: Operand) -> Array:
        if not _holds_expression(operands):
            return (code.ev if isinstance(code, BivariateSpline) else code)(*operands)
        if lookup is not None:
            return lookup(*operands)
        blocks = [as_block(operand) for operand in operands]
        if not all(block.size for block in blocks) or not np.prod(size):
            raise ValueError(f"The function {own!r} cannot take or give an empty array.")
        layouts = [(block.shape, block.axes) for block in blocks]
        key = tuple((s, *(a if a is None else tuple(a) for a in its)) for s, its in layouts)
        if key not in boxes:
            values = _ByLabel(code, own, (size, axes), layouts)
            slopes = gradient and _ByLabel(gradient, own, (size, axes), layouts, True)
            boxes[key] = black_box(uuid.uuid4().hex, own, values, slopes, size)
        call = boxes[key].call(tuple(block.shape for block in blocks))
        return wrap(symbolic(call(*(ca.vec(block.mx) for block in blocks)), size, axes))

    return applied
