"""Integrals, end values and samples, as calls that stand in a graph until it is discretized.

Each call has two operands: what it applies to, and the time itself or the times of its samples.
"""

from collections.abc import Callable, Sequence

import casadi as ca

from wellposed._types import Floats
from wellposed.declaration.parts import FUNCTIONALS
from wellposed.declaration.symbols import uses_varying
from wellposed.expressions.graph import CALLS, edited, nodes, numbers


def applied(kind: str, operand: ca.MX, time: ca.MX, samples: Floats | None = None) -> ca.MX:
    """The call. Samples make a row each, of the operand's entries column by column."""
    inputs = [ca.MX.sym("of", *operand.shape), ca.MX.sym("time")]
    # It is never evaluated. Since the time has no bounds, this gives it none either.
    given, value = [ca.densify(operand), time], inputs[0] + inputs[1]
    if samples is not None:
        inputs.append(ca.MX.sym("samples", len(samples)))
        given.append(ca.MX(ca.DM(samples.tolist())))
        value = ca.repmat(ca.vec(value).T, len(samples), 1)
    return ca.Function(FUNCTIONALS[kind], inputs, [value], {"never_inline": True})(*given)


def kind_of(call: ca.MX) -> str | None:
    """Which functional a call, or the result of one, is."""
    call = call.dep(0) if call.is_output() else call
    name = call.which_function().name() if call.is_call() else None
    return next((kind for kind, own in FUNCTIONALS.items() if own == name), None)


def holds_any(expression: ca.MX) -> bool:
    return any(map(kind_of, nodes([expression], CALLS)))


def replaced(
    expressions: Sequence[ca.MX], by: Callable[[str, ca.MX, Floats | None], ca.MX]
) -> list[ca.MX]:
    """With `by(kind, operand, times)` in place of each functional."""

    def edit(node: ca.MX, operands: list[ca.MX]) -> list[ca.MX] | None:
        if (kind := kind_of(node)) is None:
            return None
        return [by(kind, operands[0], numbers(operands[2]) if kind == "at" else None)]

    return edited(expressions, CALLS, edit)


def depends_on_time(expression: ca.MX) -> bool:
    """Whether it holds a state, a control or the time outside every functional."""
    if not uses_varying(expression):
        return False

    def number(kind: str, operand: ca.MX, times: Floats | None) -> ca.MX:
        return ca.MX.sym(kind, *(operand.shape if times is None else (len(times), operand.numel())))

    return uses_varying(replaced([expression], number)[0])
