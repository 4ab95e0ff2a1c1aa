"""From `lhs <= rhs`, `lhs >= rhs`, `lhs == rhs` and families of them to a constraint's rows."""

from collections.abc import Hashable, Mapping
from typing import Any

import casadi as ca
import numpy as np

from wellposed._types import Floats
from wellposed.declaration import labels
from wellposed.declaration.labels import Axes, Shape
from wellposed.declaration.parts import Constraint
from wellposed.declaration.shapes import bounds, matrix_size, shape_of, uncrossed
from wellposed.expressions.operations import BY_NAME
from wellposed.modeling.arrays import Array, block
from wellposed.modeling.arrays.array import sides_of
from wellposed.modeling.arrays.casadi_hooks import COMPARISONS, TWO_SIDED
from wellposed.typeset.expression import brief

Sides = tuple[ca.MX, str, ca.MX]


def expression_of(given: object, what: str) -> ca.MX:
    """The CasADi expression of either kind of symbol."""
    if isinstance(given, Array):
        return given.__MX__()
    if not isinstance(given, ca.MX):
        raise TypeError(
            f"{what} must be an expression in this model's symbols, not a "
            f"{type(given).__name__}. (To stack several, use numpy.stack or casadi.vertcat.)"
        )
    return given


def is_comparison(given: object) -> bool:
    if isinstance(given, Array):
        return sides_of(given) is not None
    return isinstance(given, ca.MX) and given.op() in COMPARISONS


def _sides(given: Array | ca.MX) -> Sides:
    """CasADi stores `a >= b` as `b <= a`, and moves the constant of `x == 1` to the left."""
    if not isinstance(given, Array):
        return given.dep(0), COMPARISONS[given.op()], given.dep(1)
    sides = sides_of(given)
    assert sides is not None
    left, relation, right = sides
    return (right.mx, "<=", left.mx) if relation == ">=" else (left.mx, relation, right.mx)


def _numeric(side: ca.MX) -> Floats | float | None:
    """The values of a side that holds no symbol, or None."""
    if side.is_constant():
        return float(side) if side.is_scalar(True) else side.to_DM().full().ravel(order="F")
    return None if ca.symvar(side) else ca.evalf(side).full().ravel(order="F")


def _compared(name: str, given: Array | ca.MX, shape: Shape, axes: Axes) -> Constraint:
    left, relation, right = _sides(given)
    if relation not in ("<=", "=="):
        raise ValueError(
            f"Constraint {name!r} uses <, > or !=, which no solver can enforce. Use <=, >= or ==."
        )
    if left.op() in COMPARISONS or right.op() in COMPARISONS:
        raise ValueError(f"Constraint {name!r} is a chained comparison. {TWO_SIDED}")
    if (limit := _numeric(left)) is not None:
        body, sides = right, (right, "==" if relation == "==" else ">=", left)
    elif (limit := _numeric(right)) is not None:
        body, sides = left, (left, relation, right)
    else:
        body, sides, limit = BY_NAME["sub"].build(left, right), (left, relation, right), 0.0
    if np.isnan(limit).any():
        raise ValueError(f"Constraint {name!r} compares with NaN.")
    if body.shape != (size := matrix_size(shape)):
        body = ca.repmat(body, *size)
    low = np.full(body.numel(), -np.inf if sides[1] == "<=" else limit)
    high = np.full(body.numel(), np.inf if sides[1] == ">=" else limit)
    body = body if body.is_dense() else ca.densify(body)
    return Constraint(body, shape, *uncrossed(low, high, name, shape, axes), sides, axes)


def _member(name: str, key: Hashable, given: Any, lower: Any, upper: Any) -> Constraint:
    name = f"{name}[{labels.text(key)}]"
    if not isinstance(given, bool | np.bool_):
        return read_constraint(name, given, lower, upper)
    if not given:  # An empty sum leaves a comparison of numbers.
        raise ValueError(f"Constraint {name!r} compares two numbers, and is false.")
    return Constraint(ca.MX(0), (), np.array([-np.inf]), np.array([np.inf]))


def _family(name: str, given: Any, lower: Any, upper: Any) -> Constraint:
    """Members of one shape get a first axis of their keys. Others are listed entry by entry."""
    keys = list(given) if isinstance(given, Mapping) else range(len(given))
    index = labels.as_index(keys) if isinstance(given, Mapping) else None
    if not keys:
        raise ValueError(f"Constraint {name!r} is empty.")
    if lower is not None or upper is not None:
        if any(is_comparison(given[key]) for key in keys):
            raise ValueError(f"Constraint {name!r} has both a comparison and bounds. {TWO_SIDED}")
        bodies = block.stack([block.as_block(given[key]) for key in keys], 0)
        whole = Array(bodies.labelled([index, *bodies.every_axis[1:]]))
        return read_constraint(name, whole, lower, upper)
    members = [_member(name, key, given[key], None, None) for key in keys]
    first, body = members[0], ca.veccat(*(member.body for member in members))
    low, high = (np.concatenate([getattr(m, side) for m in members]) for side in ("lower", "upper"))
    if all(m.shape == first.shape and labels.same_axes(m.axes, first.axes) for m in members):
        axes = labels.kept([index, *(first.axes or [None] * len(first.shape))])
        if first.shape:
            body = ca.reshape(body, -1, len(keys)).T
            low, high = (side.reshape(len(keys), -1).ravel(order="F") for side in (low, high))
        return Constraint(body, (len(keys), *first.shape), low, high, None, axes)
    entries = [
        (*(key if isinstance(key, tuple) else (key,)), *entry) if entry else key
        for key, member in zip(keys, members, strict=True)
        for entry in labels.entries(member.shape, member.axes)
    ]
    index = labels.unique(labels.as_index(entries), f"Constraint {name!r}")
    return Constraint(body, (len(index),), low, high, None, (index,))


def read_constraint(name: str, given: Any, lower: Any, upper: Any) -> Constraint:
    """The rows of a comparison, of an expression with bounds, or of a dict or list of these."""
    what = f"Constraint {name!r}"
    if isinstance(given, Mapping | list | tuple):
        return _family(name, given, lower, upper)
    expression = expression_of(given, what)
    shape = shape_of(expression)
    axes: Axes = ()
    if isinstance(given, Array):
        shape, axes = given.shape, block.as_block(given).axes
    if 0 in shape:
        return Constraint(expression, shape, np.zeros(0), np.zeros(0), None, axes)
    for axis in filter(lambda axis: axis is not None, axes):
        labels.unique(axis, what)
    if lower is not None or upper is not None:
        if is_comparison(given) or expression.op() in COMPARISONS:
            raise ValueError(f"{what} has both a comparison and bounds. {TWO_SIDED}")
        limits = bounds(lower, upper, name, shape, axes)
        return Constraint(ca.densify(expression), shape, *limits, None, axes)
    if not is_comparison(given):
        raise ValueError(
            f"{what} is {brief(expression)}, not one comparison with <=, >= or ==. {TWO_SIDED} "
            "For one or the other, take a binary z, and two constraints with when=z and when=1 - z."
        )
    return _compared(name, given, shape, axes)
