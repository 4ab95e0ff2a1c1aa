"""Declare a constraint with `when=`: check its condition, and state its rows."""

from dataclasses import replace

import casadi as ca
import numpy as np

from wellposed.declaration import labels, shapes
from wellposed.declaration.conditions import Indicator
from wellposed.declaration.parts import Constraint, Parameter, Parts, Variable
from wellposed.declaration.symbols import new_symbol
from wellposed.expressions.differentiate import jacobian
from wellposed.expressions.properties import Properties
from wellposed.modeling.arrays import Array
from wellposed.modeling.arrays.array import wrap
from wellposed.modeling.arrays.block import Block, as_block
from wellposed.modeling.comparisons import is_comparison


def _is_whole(parts: Parts, switch: ca.MX, what: str) -> bool:
    """Whether it is a linear function of integer variables alone, with whole coefficients."""
    used = parts.symbols_in(switch, what)
    variables = [part for part in used if isinstance(part, Variable) and part.integer is not None]
    if not used or len(variables) < len(used):
        return False
    x = ca.veccat(*(part.symbol for part in variables))
    if (Properties(x, ca.MX.sym("none", 0), ca.MX(0), ca.vec(switch)).degrees[1] > 1).any():
        return False
    offset, slopes = ca.Function("affine", [x], [switch, jacobian(ca.vec(switch), x)])(0)
    matrix = slopes.sparse()
    numbers = np.append(offset.nonzeros(), matrix.data)
    continuous = ~np.concatenate([np.asarray(part.integer) for part in variables])
    return bool((numbers == np.round(numbers)).all()) and not matrix[:, continuous].count_nonzero()


def read_condition(parts: Parts, name: str, row: Constraint, when: object) -> Indicator:
    """The condition, matched with the constraint's entries by label or by broadcasting."""
    what = f"The condition of {name!r}"
    symbolic = isinstance(when, Array | ca.MX) and not is_comparison(when)
    if not (symbolic and _is_whole(parts, as_block(when).mx, what)):
        raise ValueError(
            f"{what} must be a binary variable, as in when=opened or when=1 - opened. For "
            "'if x > 0', take a binary z and add the constraint x <= 0 with when=1 - z."
        )
    zeros = wrap(Block(ca.MX.zeros(row.body.shape), row.shape, row.axes))
    switch = as_block(zeros + wrap(as_block(when)))
    if switch.shape != row.shape or (row.axes and not labels.same_axes(switch.axes, row.axes)):
        raise ValueError(
            f"{what} has shape {as_block(when).shape}, and the constraint {row.shape}."
        )
    bounds = {-1: row.lower, 1: row.upper}
    sides = [side for side, bound in bounds.items() if np.isfinite(bound).any()]
    rows = (
        {-1: f"{name}.lower", 1: f"{name}.upper"} if len(sides) == 2 else dict.fromkeys(sides, name)
    )
    uses = {symbol.name(): symbol for symbol in ca.symvar(ca.veccat(row.body, switch.mx))}
    return Indicator(
        name, replace(row, axes=row.axes or switch.axes), ca.densify(switch.mx), uses, rows
    )


def parts_of(
    parts: Parts, condition: Indicator
) -> tuple[dict[str, Parameter], dict[str, Constraint]]:
    """The parameters M and the rows that state a condition. It raises if a bound is missing."""
    row, parameters, rows = condition.row, {}, {}
    values = {
        name: parts.parameters[name].value for name in condition.uses.keys() & parts.parameters
    }
    complete = all(value is not None for value in values.values())
    known = condition.big_m(parts, values) if complete else {}
    for side, name in condition.rows.items():
        M, endless = (
            new_symbol(f"{name}.M", shapes.matrix_size(row.shape)),
            np.full(len(row.lower), np.inf),
        )
        value = known.get(M.name(), np.zeros(len(endless)))
        parameters[M.name()] = Parameter(M, row.shape, value, row.axes, is_array=True)
        lift = M * (1 - condition.switch)
        body, lower, upper = (
            (row.body - lift, -endless, row.upper)
            if side > 0
            else (row.body + lift, row.lower, endless)
        )
        rows[name] = Constraint(body, row.shape, lower, upper, None, row.axes)
    return parameters, rows


def drop(parts: Parts, name: str) -> None:
    """Remove a conditional constraint, with its rows and its M."""
    for row in parts.conditions.pop(name).rows.values():
        for table in (parts.constraints, parts.parameters, parts.latex):
            table.pop(row, None)
            table.pop(f"{row}.M", None)
