"""The named parts of a model. Bounds, starts and values are flat, column by column."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import casadi as ca
from numpy.typing import ArrayLike

from wellposed._types import Floats, Indices, Mask
from wellposed.declaration.labels import Axes, Shape
from wellposed.expressions.graph import nodes, numbers
from wellposed.nlp.tolerances import EXACT


@dataclass(frozen=True, eq=False)
class Variable:
    """An unknown, with its bounds and its start.

    `axes` holds its labels, and `is_array` says whether users see an Array or CasADi's symbol.
    After `fix` or `set_bounds`, `held` has the values of the fixed entries and NaN for the others,
    `unfixed` is the variable with none fixed, and `original` is the variable as it was declared.
    `integer` marks the entries that must be whole numbers, and is None if none must.
    """

    symbol: ca.MX
    shape: Shape
    lower: Floats
    upper: Floats
    start: Floats
    axes: Axes = ()
    is_array: bool = False
    held: Floats | None = None
    unfixed: Variable | None = None
    original: Variable | None = None
    integer: Mask | None = None

    @property
    def kind(self) -> str:
        """'binary', 'integer', 'partly integer', or nothing for a continuous variable."""
        if self.integer is None or not self.integer.all():
            return "" if self.integer is None else "partly integer"
        return "binary" if (self.lower == 0).all() and (self.upper == 1).all() else "integer"


@dataclass(frozen=True, eq=False)
class Parameter:
    """A number that can change between solves, with its default value if it has one."""

    symbol: ca.MX
    shape: Shape
    value: Floats | None
    axes: Axes = ()
    is_array: bool = False


@dataclass(frozen=True, eq=False)
class Constraint:
    """lower <= body <= upper. `sides` is (left, relation, right) if it was a comparison."""

    body: ca.MX
    shape: Shape
    lower: Floats
    upper: Floats
    sides: tuple[ca.MX, str, ca.MX] | None = None
    axes: Axes = ()

    @property
    def kind(self) -> str:
        """'equality', 'inequality' or 'two-sided'."""
        if (self.lower == self.upper).all():
            return "equality"
        both = (self.lower > -float("inf")).any() and (self.upper < float("inf")).any()
        return "two-sided" if both else "inequality"


def is_held(part: Variable | Constraint) -> Mask:
    """The entries whose dual has a sign, as an equality's does. An integer counts as fixed."""
    equal: Mask = part.lower == part.upper
    whole = part.integer if isinstance(part, Variable) else None
    return equal if whole is None else equal | whole


@dataclass(frozen=True, eq=False)
class Derivatives:
    """A user's own value, gradient and Hessian of a term, as functions of the named symbols."""

    arguments: tuple[str, ...]
    value: Callable[..., ArrayLike]
    gradient: Callable[..., ArrayLike]
    hessian: Callable[..., ArrayLike]


# The names of the CasADi functions that stand for these, until a model is discretized.
FUNCTIONALS = {kind: f"time_{kind}" for kind in ("rate", "integral", "initial", "final", "at")}


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Which variables are functions of the one called `time`, from `begin` to `end`.

    Each state and control has its guess, if any: rows of values at evenly spaced times. `equations`
    gives, by a constraint's name, the state and the entries whose differential equation it is.
    """

    time: str
    begin: ca.MX
    end: ca.MX
    states: dict[str, Floats | None] = field(default_factory=dict)
    controls: dict[str, Floats | None] = field(default_factory=dict)
    equations: dict[str, tuple[str, Indices]] = field(default_factory=dict)

    @property
    def varying(self) -> set[str]:
        return {self.time, *self.states, *self.controls}

    def shares(self, times: Floats, begin: float, end: float) -> Floats:
        """These times as shares of the horizon, which they must lie in but for rounding."""
        shares = (times - begin) / (end - begin)
        if (outside := ~(abs(shares - 0.5) <= 0.5 + EXACT)).any():
            raise ValueError(
                f"The time {times[outside].flat[0]:g} lies outside the horizon, "
                f"from {begin:g} to {end:g}."
            )
        return shares.clip(0, 1)


@dataclass(eq=False)
class Parts:
    """Everything that has been declared. `sign` is 1 to minimize and -1 to maximize."""

    name: str
    sign: int = 1
    variables: dict[str, Variable] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    constants: dict[str, ca.MX] = field(default_factory=dict)
    terms: dict[str, ca.MX] = field(default_factory=dict)
    constraints: dict[str, Constraint] = field(default_factory=dict)
    latex: dict[str, str] = field(default_factory=dict)
    derivatives: dict[str, Derivatives] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)  # Each a `conditions.Indicator`.
    dynamics: Dynamics | None = None
    reshaped: bool = False  # Whether a symbol was replaced, which older parts may still use.
    # For each term or constraint, by kind and name, a constant that was replaced after it used it.
    outdated: dict[tuple[str, str], str] = field(default_factory=dict)
    rewritten: tuple[Parts, Mask] | None = None  # Of `reformulated`: the source, and which kinks.

    def copied(self) -> dict[str, Any]:
        """The fields, with dicts of their own."""
        items = ((part.name, getattr(self, part.name)) for part in fields(Parts))
        return {key: dict(value) if isinstance(value, dict) else value for key, value in items}

    def users_of(self, constant: ca.MX) -> list[tuple[str, str]]:
        """The terms and constraints that may hold a constant. A uniform one leaves no trace."""
        every = {("Term", name): [term] for name, term in self.terms.items()}
        for name, row in self.constraints.items():
            # A family keeps no sides, and so no trace of a constant that is one of them.
            every["Constraint", name] = [row.body, *(row.sides[::2] if row.sides else [constant])]
        uniform = len(set(numbers(constant).tolist())) < 2
        return [
            key
            for key, parts in every.items()
            if uniform
            or any(hash(node) == hash(constant) for node in nodes(parts, [constant.op()]))
        ]

    def symbol_part(self, symbol: ca.MX) -> Variable | Parameter | None:
        """The variable or parameter that this very symbol is, if any."""
        part = self.variables.get(symbol.name()) or self.parameters.get(symbol.name())
        return part if part is not None and hash(part.symbol) == hash(symbol) else None

    def symbols_in(self, expression: ca.MX, what: str) -> list[Variable | Parameter]:
        """The variables and parameters that an expression uses, all of which must be ours."""
        used = []
        for symbol in ca.symvar(expression):
            if (part := self.symbol_part(symbol)) is None:
                cause = f"belongs to another model, not to {self.name!r}."
                if self.reshaped and symbol.name() in self.variables | self.parameters:
                    cause = (
                        "has been replaced by one with another shape, other labels or another "
                        "order of labels. Declare this again with the new one."
                    )
                raise ValueError(f"{what} uses the symbol {symbol.name()!r}, which {cause}")
            used.append(part)
        return used
