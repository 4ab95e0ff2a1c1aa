"""What is recorded of an operation, and where the records are kept."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType, SimpleNamespace
from typing import Any, Literal

import casadi as ca
import numpy as np

from wellposed._types import Expression, Floats, Mask
from wellposed.expressions import graph
from wellposed.expressions.operations.ball_forms import BallForm
from wellposed.expressions.operations.interval_forms import IntervalForm, Range
from wellposed.expressions.operations.shapes import ShapeForm, unknown

# A library's functions under CasADi's names, and an operation written in them and its operands.
Library = ModuleType | SimpleNamespace
Definition = Callable[..., Any]
Predicate = Callable[[Range, Range], Mask | bool]

# Stands for the value of the last operand, among `Operation.exponents`.
LAST = math.nan


@dataclass(eq=False)
class Operation:
    """A function of one number, a, or of two, a and b. Forms of both take a lone operand twice.

    What is left out is not known: such an operation has no bounds and no curvature, and a proof,
    an export or SCIP refuses it by name.
    """

    name: str  # in text
    arity: int = 1
    numpy: str = ""  # the ufuncs of NumPy and scipy.special that compute it
    described: str = ""  # in a sentence, if not by its name
    latex: str = ""  # an operator, or a template with # for the operands
    label: str = ""  # in a formula, if not its name
    source: object = None  # the data that it was defined from, whose pickle defines it again
    relation: str = ""  # the sign of a comparison

    # CasADi has `codes` for it, or else it is a `body` of CasADi's operations, whose derivatives
    # must be right too. With both, `needs_body` tells of given operands which to use.
    codes: tuple[int, ...] = ()
    body: Callable[..., ca.MX] | None = None
    needs_body: Callable[..., bool] | None = None

    # At an end of a's domain the value is infinite (a pole), or else only the slope is.
    domain: tuple[float, float] = (-math.inf, math.inf)
    edge: Literal["pole", "steep"] | None = None
    fails: Predicate | None = None  # whether it can be NaN or infinite for any other reason
    pole: Callable[[Floats, Floats], Floats] | None = None  # what is 0 at one within the domain
    hides_nan: bool = False  # It can make a number of NaN.
    kink: Predicate | None = None  # whether it can have a kink or a jump, other than at an edge
    kink_name: str = ""
    step: Callable[[Expression], Expression] | None = None  # of its node: constant between jumps

    interval: IntervalForm | None = None  # On half-lines, it gives the sign.
    ball: BallForm | None = None

    shape: ShapeForm = unknown  # in a, for any fixed b
    second: ShapeForm = unknown  # in b, for any fixed a
    jointly: Literal["convex", "concave"] | None = None  # in both at once
    shape_of_log: ShapeForm | None = None  # that of log f, in the last operand
    shape_in_log: ShapeForm | None = None  # that of f, in log a

    weights: tuple[float, ...] = ()  # It is a sum with these weights.
    exponents: tuple[float, ...] = ()  # It is the product of its operands to these powers.
    logarithm: bool = False  # It is a positive multiple of log a, or of a log b.
    extreme: int = 0  # It is the larger (1) or the smaller (-1) of a and b, or of a and -a.
    selects: bool = False  # It is b where a holds, and else 0.
    is_note: bool = False  # It only names its body for a reduction, and a tape reads the body.
    boolean: bool = False  # It is 0 or 1.
    # The weight of a where b is a number, and of b where a is; NaN where it is not linear in that.
    slopes: Callable[[Range, Range], tuple[Floats | float, Floats | float]] | None = None

    # Pyomo and SCIP have a function of some name, or take the `formula` (True), or one of their
    # own. Failing that, SCIP may take a new variable with the `implicit` conditions.
    formula: Definition | None = None
    pyomo: str | bool | Definition = False
    scip: str | bool | Definition = False
    implicit: Definition | None = None
    repeats: bool = False  # A formula uses an operand twice.
    nl: tuple[int, ...] = ()  # its operators in AMPL's files

    number: int = field(default=-1, init=False)  # its place in `TABLE`

    @cached_property
    def tag(self) -> float:
        """The number that marks its body in a graph, which is the same in every process."""
        return int(hashlib.sha256(self.name.encode()).hexdigest()[:12], 16) + 0.5

    @property
    def description(self) -> str:
        return self.described or self.name

    @cached_property
    def build(self) -> Callable[..., ca.MX]:
        """The operation on MX operands of one shape, or scalars."""
        if self.body is not None:
            return self._marked
        # These take a tenth of the time of CasADi's overloaded operators.
        return partial(ca.MX.unary if self.arity == 1 else ca.MX.binary, self.codes[0])

    def noted(self, value: ca.MX, *operands: ca.MX) -> ca.MX:
        """A value that is known to be this operation of these operands."""
        return graph.mark(ca.densify(value), self.tag, operands)

    def _marked(self, *operands: ca.MX) -> ca.MX:
        assert self.body is not None
        if self.needs_body and not self.needs_body(*operands):
            return (ca.MX.unary if self.arity == 1 else ca.MX.binary)(self.codes[0], *operands)
        operands = tuple(map(ca.densify, operands))
        return self.noted(self.body(*operands), *operands)

    def at(self, *operands: Floats | float) -> Floats:
        """Its values, as CasADi computes them."""
        numbers = map(ca.DM, operands)
        if self.body is None or self.needs_body:
            apply = ca.DM.unary if self.arity == 1 else ca.DM.binary
            return apply(self.codes[0], *numbers).full().ravel()
        return ca.evalf(self.build(*map(ca.MX, numbers))).full().ravel()

    @property
    def joint(self) -> Mask:
        """Whether it is jointly convex and whether concave, as a column."""
        return np.array([[self.jointly == "convex"], [self.jointly == "concave"]])

    def clipped(self, a: Range) -> Range:
        return (np.clip(a[0], *self.domain), np.clip(a[1], *self.domain)) if self.edge else a

    def bounds(self, a: Range, b: Range) -> Range:
        """Its range where it is a number, up to rounding. An end that is not known is NaN."""
        low, high = self.interval(self.clipped(a), b) if self.interval else (a[0] * np.nan,) * 2
        return np.asarray(low, float), np.asarray(high, float)

    def _at_edge(self, a: Range) -> Mask:
        low, high = self.domain
        return (a[0] <= low) & (low > -math.inf) | (a[1] >= high) & (high < math.inf)

    def may_fail(self, a: Range, b: Range) -> Mask | bool:
        """Whether it can be NaN or infinite for finite operands in these ranges."""
        otherwise = self.fails is not None and self.fails(a, b)
        if self.edge == "steep":
            return (a[0] < self.domain[0]) | (a[1] > self.domain[1]) | otherwise
        return self._at_edge(a) | otherwise if self.edge else otherwise

    @property
    def is_smooth(self) -> bool:
        """Whether it has derivatives wherever it is a number."""
        return self.kink is None and self.edge != "steep"

    def may_kink(self, a: Range, b: Range) -> Mask | bool:
        """Whether operands in these ranges reach a kink, a jump or an infinite slope."""
        return self._at_edge(a) if self.edge == "steep" else self.kink(a, b) if self.kink else False

    def powers(self, last: Floats) -> list[Floats | float]:
        """Its `exponents`, given the value of the last operand."""
        return [last if power is LAST else power for power in self.exponents]

    def written(self, how: str | bool | Definition, library: Library, *operands: object) -> Any:
        """In another library's expressions, where `how` is its field for that library."""
        if isinstance(how, str):
            return getattr(library, how)(*operands)
        definition = how if callable(how) else self.formula
        assert definition is not None
        return definition(library, *operands)


TABLE: list[Operation] = []
BY_NAME: dict[str, Operation] = {}
BY_UFUNC: dict[str, Operation] = {}
BY_CODE: dict[int, Operation] = {}
BY_TAG: dict[float, Operation] = {}


def define(*operations: Operation) -> None:
    """Add records to the table. That can happen at any time, as for a function with its own data.

    In a process that lacks its record, an operation is read as its body.
    """
    for operation in operations:
        if operation.tag in BY_TAG:
            raise ValueError(f"The operation {operation.name!r} needs another name.")
        operation.number = len(TABLE)
        TABLE.append(operation)
        BY_NAME[operation.name] = BY_TAG[operation.tag] = operation
        BY_UFUNC.update(dict.fromkeys(operation.numpy.split(), operation))
        BY_CODE.update(dict.fromkeys(operation.codes, operation))


def is_a(node: ca.MX, name: str) -> bool:
    """Whether a node is this one of CasADi's own operations."""
    return node.op() in BY_NAME[name].codes


def operation_at(node: ca.MX | ca.SX) -> tuple[Operation, list[ca.MX | ca.SX]] | None:
    """The operation that a node applies entry by entry, and its operands; else None."""
    if (found := graph.marked(node)) and found[0] in BY_TAG:
        return BY_TAG[found[0]], found[1]
    if (operation := BY_CODE.get(node.op())) is None:
        return None
    return operation, [node.dep(k) for k in range(operation.arity)]
