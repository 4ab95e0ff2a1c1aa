"""A tape of scalar operations as Pyomo expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import casadi as ca
import numpy as np
import pyomo.environ as pyo

from wellposed.expressions.graph import callee, nodes
from wellposed.expressions.record import record
from wellposed.expressions.tape import LINEAR, SUM, Tape


@dataclass(frozen=True)
class Unwritable:
    """Stands for an expression that Pyomo cannot hold, and for all that depend on it."""

    cause: str


def _choice(test: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(test, bool):  # Pyomo's writer takes a plain False for true.
        return then if test else otherwise
    return pyo.Expr_if(test, then, otherwise)


def _flag(test: Any) -> Any:
    return _choice(test, 1, 0)


_PLAIN = "exp log sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh floor ceil"
_OPERATIONS: dict[int, Callable[..., Any]] = {
    **{getattr(ca, f"OP_{name.upper()}"): getattr(pyo, name) for name in _PLAIN.split()},
    ca.OP_MUL: operator.mul,
    ca.OP_DIV: operator.truediv,
    ca.OP_POW: operator.pow,
    ca.OP_CONSTPOW: operator.pow,
    ca.OP_FABS: abs,
    ca.OP_SQ: lambda a: a**2,
    ca.OP_INV: lambda a: 1 / a,
    ca.OP_LOG1P: lambda a: pyo.log(1 + a),
    ca.OP_EXPM1: lambda a: pyo.exp(a) - 1,
    ca.OP_HYPOT: lambda a, b: pyo.sqrt(a**2 + b**2),
    # Pyomo's writers have no max or min, and global solvers take abs but no if-then-else.
    ca.OP_FMAX: lambda a, b: (a + b + abs(a - b)) / 2,
    ca.OP_FMIN: lambda a, b: (a + b - abs(a - b)) / 2,
    ca.OP_LT: lambda a, b: _flag(a < b),
    ca.OP_LE: lambda a, b: _flag(a <= b),
    ca.OP_EQ: lambda a, b: _flag(a == b),
    ca.OP_NE: lambda a, b: _choice(a == b, 0, 1),
    ca.OP_NOT: lambda a: _flag(a == 0),
    ca.OP_AND: lambda a, b: _flag(abs(a) > 0) * _flag(abs(b) > 0),
    ca.OP_OR: lambda a, b: _flag(abs(a) + abs(b) > 0),
    ca.OP_SIGN: lambda a: _flag(a > 0) - _flag(a < 0),
    ca.OP_IF_ELSE_ZERO: lambda a, b: _choice(a == 0, 0, b),
}
_REPEATING = (ca.OP_FMAX, ca.OP_FMIN, ca.OP_SIGN)  # These are written with each operand twice.
_NEUTRAL = {ca.OP_FMAX: -math.inf, ca.OP_FMIN: math.inf}
_NAMES = {getattr(ca, name): name[3:].lower() for name in dir(ca) if name.startswith("OP_")}
_WHOLE = [
    getattr(ca, f"OP_{name}")
    for name in ("SOLVE", "INVERSE", "DETERMINANT", "EINSTEIN", "BSPLINE", "FIND", "LOW", "CALL")
]


def _tape(function: Any) -> Tape:
    """Where a tape knows an operation on matrices only vaguely, CasADi may write it out."""
    tape = record(function)
    if (tape.ops >= LINEAR).any():
        try:
            return record(function.expand())
        except RuntimeError:  # Linear solves, splines and integrators have no scalar form.
            pass
    return tape


def _whole_operations(expressions: Sequence[Any]) -> str:
    """The names of the operations that have no scalar form."""
    names = set()
    for node in nodes(expressions, _WHOLE):
        if node.op() != ca.OP_CALL:
            names.add(_NAMES[node.op()])
        elif callee(function := node.which_function()) is None:
            names.add(f"the function {function.name()!r} ({function.class_name()})")
    return " or ".join(sorted(names)) or "an operation that has no scalar form"


def _applied(op: int, given: list[Any], weights: list[float]) -> Any:
    numbers = [item for item in given if isinstance(item, float)]
    if op == ca.OP_IF_ELSE_ZERO and isinstance(given[0], float):
        return given[1] if given[0] else 0.0
    if failed := [item for item in given if isinstance(item, Unwritable)]:
        return failed[0]
    if len(numbers) == len(given):
        if op == SUM:
            return float(np.dot(weights, numbers))
        return float((ca.DM.unary if len(given) == 1 else ca.DM.binary)(op, *numbers))
    if numbers == [_NEUTRAL.get(op)]:
        return next(item for item in given if not isinstance(item, float))
    if not all(map(math.isfinite, numbers + weights)):
        return Unwritable("a number that is not finite")
    if op == SUM:
        return pyo.quicksum(weight * item for weight, item in zip(weights, given, strict=True))
    if op not in _OPERATIONS:
        return Unwritable(_NAMES[op])
    if op == ca.OP_DIV and numbers and given[1] is numbers[0] and not numbers[0]:
        return Unwritable("a division by zero")
    return _OPERATIONS[op](*given)


def translate(
    symbols: Sequence[Any],
    leaves: list[Any],
    expressions: Sequence[Any],
    share: Callable[[Any], Any],
) -> list[Any]:
    """Each entry of the expressions, where `leaves` stand for the entries of the symbols.

    What is used more than once goes through `share`. Pyomo walks an expression as a tree, which
    would otherwise double in size with each step of a simulation.
    """
    tape = _tape(ca.Function("export", list(symbols), [ca.densify(e) for e in expressions]))
    values: list[Any] = [*leaves, *tape.values[tape.inputs :].tolist()]
    needed = tape.reached(tape.outputs).repeat(tape.counts)
    repeats = 1 + np.isin(tape.ops, _REPEATING).repeat(tape.counts)
    uses = np.bincount(tape.operands, needed * repeats, len(tape))
    uses += np.bincount(tape.outputs, minlength=len(tape))
    vague = Unwritable(_whole_operations(expressions) if (tape.ops >= LINEAR).any() else "")
    for entry, op, operands, weights in tape:
        value = vague if op >= LINEAR else _applied(op, [values[k] for k in operands], weights)
        if isinstance(value, int | float):  # Pyomo simplifies, as in 0 * x and x ** 0.
            value = float(value)
        elif uses[entry] > 1 and not isinstance(value, Unwritable) and value.is_expression_type():
            value = share(value)
        values[entry] = value
    return [
        Unwritable("a number that is not finite")
        if isinstance(values[k], float) and not math.isfinite(values[k])
        else values[k]
        for k in tape.outputs.tolist()
    ]
