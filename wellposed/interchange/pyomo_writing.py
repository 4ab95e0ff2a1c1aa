"""A tape of scalar operations as Pyomo expressions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import casadi as ca
import numpy as np
import pyomo.environ as pyo

from wellposed.expressions.graph import whole_operations
from wellposed.expressions.operations import TABLE, Operation
from wellposed.expressions.record import record
from wellposed.expressions.tape import LINEAR, OPAQUE, SMOOTH, SUM, Tape


@dataclass(frozen=True)
class Unwritable:
    """Stands for an expression that Pyomo cannot hold, and for all that depend on it."""

    cause: str


def _choice(test: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(test, bool):  # Pyomo's writer takes a plain False for true.
        return then if test else otherwise
    return pyo.Expr_if(test, then, otherwise)


_PYOMO = SimpleNamespace(**vars(pyo) | {"fabs": abs, "if_else": _choice})
_VAGUE = LINEAR, SMOOTH, OPAQUE


def _tape(function: ca.Function) -> Tape:
    """Where a tape knows an operation on matrices only vaguely, CasADi may write it out."""
    tape = record(function)
    if np.isin(tape.ops, _VAGUE).any():
        try:
            return record(function.expand())
        except RuntimeError:  # Linear solves, splines and integrators have no scalar form.
            pass
    return tape


def _applied(op: Operation, given: list[Any], weights: list[float]) -> Any:
    numbers = [item for item in given if isinstance(item, float)]
    if op.selects and isinstance(given[0], float):
        return given[1] if given[0] else 0.0
    if failed := [item for item in given if isinstance(item, Unwritable)]:
        return failed[0]
    if len(numbers) == len(given):
        if op.number == SUM:
            return float(np.dot(weights, numbers))
        return float(op.at(*numbers)[0])
    if op.extreme and numbers == [-op.extreme * math.inf]:
        return next(item for item in given if not isinstance(item, float))
    if not all(map(math.isfinite, numbers + weights)):
        return Unwritable("a number that is not finite")
    if op.number == SUM:
        return pyo.quicksum(weight * item for weight, item in zip(weights, given, strict=True))
    if not op.pyomo:
        return Unwritable(op.description if op.source else op.name)
    if op.exponents == (1, -1) and numbers and given[1] is numbers[0] and not numbers[0]:
        return Unwritable("a division by zero")
    return op.written(op.pyomo, _PYOMO, *given)


def translate(
    symbols: Sequence[ca.MX],
    leaves: list[Any],
    expressions: Sequence[ca.MX],
    share: Callable[[Any], Any],
) -> list[Any]:
    """Each entry of the expressions, where `leaves` stand for the entries of the symbols.

    What is used more than once goes through `share`. Pyomo walks an expression as a tree, which
    would otherwise double in size with each step of a simulation.
    """
    tape = _tape(ca.Function("export", list(symbols), [ca.densify(e) for e in expressions]))
    values: list[Any] = [*leaves, *tape.values[tape.inputs :].tolist()]
    needed = tape.reached(tape.outputs).repeat(tape.counts)
    repeats = 1 + np.array([op.repeats for op in TABLE])[tape.ops].repeat(tape.counts)
    uses = np.bincount(tape.operands, needed * repeats, len(tape))
    uses += np.bincount(tape.outputs, minlength=len(tape))
    whole = whole_operations(expressions) if np.isin(tape.ops, _VAGUE).any() else ()
    vague = Unwritable(" or ".join(sorted(whole)) or "an operation that has no scalar form")
    for entry, op, operands, weights in tape:
        given = [values[k] for k in operands]
        value = vague if op.number in _VAGUE else _applied(op, given, weights)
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
