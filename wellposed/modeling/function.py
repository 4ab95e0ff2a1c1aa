"""`wp.function`: SciPy's interpolators, and any Python code, in a model."""

import uuid
from collections.abc import Callable

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BivariateSpline

from wellposed.declaration import labels
from wellposed.declaration.labels import Axis
from wellposed.expressions.boxes import black_box
from wellposed.modeling.arrays.array import Array, wrap
from wellposed.modeling.arrays.block import Holder, Operand, as_block, symbolic
from wellposed.modeling.interpolation import identifier, lookup_of

Code = Callable[..., ArrayLike]


def _holds_expression(given: object) -> bool:
    if isinstance(given, list | tuple):
        return any(map(_holds_expression, given))
    return isinstance(given, Holder | ca.MX)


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
            function of floats and NumPy arrays, which is differentiated by differences.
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
    box = None if lookup else black_box(uuid.uuid4().hex, own, code, gradient, size)

    def applied(*operands: Operand) -> Array:
        if not _holds_expression(operands):
            return (code.ev if isinstance(code, BivariateSpline) else code)(*operands)  # type: ignore[return-value]
        if box is None:
            return lookup(*operands)  # type: ignore[misc]
        blocks = [as_block(operand) for operand in operands]
        if not all(block.size for block in blocks) or not np.prod(size):
            raise ValueError(f"The function {own!r} cannot take or give an empty array.")
        call = box.call(tuple(block.shape for block in blocks))
        return wrap(symbolic(call(*(ca.vec(block.mx) for block in blocks)), size, axes))

    return applied
