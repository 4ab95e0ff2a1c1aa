"""Read `lhs <= rhs`, `lhs >= rhs` and `lhs == rhs` back out of CasADi's expression graph."""

from typing import Any

import casadi as ca
import numpy as np

from wellposed.modeling.parts import Constraint
from wellposed.modeling.shapes import bounds, shape_of

COMPARISONS = (ca.OP_LE, ca.OP_LT, ca.OP_EQ, ca.OP_NE)
_TWO_SIDED = "For two sides, write model.constraint(name, expression, lower=a, upper=b)."


class ChainedComparisonError(ValueError, RuntimeError):
    """Python asked whether a symbolic comparison is true. CasADi raises RuntimeError for that."""


def brief(expression: Any) -> str:
    """An expression as CasADi prints it, if that is short."""
    if ca.n_nodes(expression) > 60 or expression.numel() > 1000:
        return "an expression"
    text = str(expression)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _explain_chained_comparisons() -> None:
    """`0 <= x <= 1` fails in MX.__bool__, before any code of ours runs, so it is explained there.

    Only the message of an error changes: every call that succeeded still does.
    """
    original = ca.MX.__bool__

    def truth(self: Any) -> bool:
        try:
            return bool(original(self))
        except RuntimeError as error:
            if self.op() not in COMPARISONS:
                raise
            raise ChainedComparisonError(
                f"Can only determine truth value of a numeric MX, and {brief(self)} is symbolic. "
                "A chained comparison (a <= x <= b), `and`, `if`, max() and min() all ask for one. "
                f"{_TWO_SIDED} For a choice, use casadi.if_else, fmax or fmin."
            ) from error

    ca.MX.__bool__ = truth


_explain_chained_comparisons()


def _numeric(side: Any) -> Any:
    """The values of a side that holds no symbol, or None."""
    if side.is_constant():
        return side.to_DM().full()
    return None if ca.symvar(side) else ca.evalf(side).full()


def _rows(
    name: str, body: Any, lower: Any, upper: Any, sides: tuple[Any, str, Any] | None = None
) -> Constraint:
    shape = shape_of(body)
    return Constraint(ca.densify(body), shape, *bounds(lower, upper, name, shape), sides)


def read_constraint(name: str, given: Any, lower: Any, upper: Any) -> Constraint:
    """The rows of a comparison, or of an expression with bounds."""
    if given.numel() == 0:
        raise ValueError(f"Constraint {name!r} is empty: its shape is {given.shape}.")
    operation = given.op()
    if lower is not None or upper is not None:
        if operation in COMPARISONS:
            raise ValueError(f"Constraint {name!r} has both a comparison and bounds. {_TWO_SIDED}")
        return _rows(name, given, lower, upper)
    if operation in (ca.OP_LT, ca.OP_NE):
        raise ValueError(
            f"Constraint {name!r} uses <, > or !=, which no solver can enforce. Use <=, >= or ==."
        )
    if operation not in COMPARISONS:
        raise ValueError(
            f"Constraint {name!r} is {brief(given)}, not one comparison with <=, >= or ==. "
            f"{_TWO_SIDED}"
        )
    left, right = given.dep(0), given.dep(1)
    if left.op() in COMPARISONS or right.op() in COMPARISONS:
        raise ValueError(f"Constraint {name!r} is a chained comparison. {_TWO_SIDED}")
    equal = operation == ca.OP_EQ
    # CasADi stores `a >= b` as `b <= a`, and moves the constant of `x == 1` to the left.
    for body, other, relation in [(right, left, ">="), (left, right, "<=")]:
        if (limit := _numeric(other)) is not None:
            if np.isnan(limit).any():
                raise ValueError(f"Constraint {name!r} compares with NaN.")
            sides = (body, "==" if equal else relation, other)
            if body.shape != given.shape:
                body = ca.repmat(body, *given.shape)
            low = limit if equal or relation == ">=" else None
            return _rows(name, body, low, limit if equal or relation == "<=" else None, sides)
    sides = (left, "==" if equal else "<=", right)
    return _rows(name, left - right, 0.0 if equal else None, 0.0, sides)
