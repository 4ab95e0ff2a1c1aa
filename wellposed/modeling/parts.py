"""The named parts of a model. Bounds, starts and values are flat, column by column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wellposed.expressions.bridge import Array
from wellposed.modeling.shapes import Shape


@dataclass(frozen=True, eq=False)
class Variable:
    """An unknown, with its bounds and its start."""

    symbol: Any
    shape: Shape
    lower: Array
    upper: Array
    start: Array


@dataclass(frozen=True, eq=False)
class Parameter:
    """A number that can change between solves, with its default value if it has one."""

    symbol: Any
    shape: Shape
    value: Array | None


@dataclass(frozen=True, eq=False)
class Constraint:
    """lower <= body <= upper. `sides` is (left, relation, right) if it was a comparison."""

    body: Any
    shape: Shape
    lower: Array
    upper: Array
    sides: tuple[Any, str, Any] | None = None

    @property
    def kind(self) -> str:
        """'equality', 'inequality' or 'two-sided'."""
        if (self.lower == self.upper).all():
            return "equality"
        both = (self.lower > -float("inf")).any() and (self.upper < float("inf")).any()
        return "two-sided" if both else "inequality"


@dataclass(frozen=True, eq=False)
class Derivatives:
    """A user's own value, gradient and Hessian of a term, as functions of the named symbols."""

    arguments: tuple[str, ...]
    value: Callable[..., Any]
    gradient: Callable[..., Any]
    hessian: Callable[..., Any]
