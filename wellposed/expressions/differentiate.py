"""Derivatives. Use these in place of CasADi's, which can be silently wrong or very slow.

Where a scalar unknown is added to an array, as in `t >= errors`, reverse mode in CasADi 3.8 is
right only for the first direction of a sweep. A called function may turn to reverse mode by itself
once it is asked for several directions, even forward ones. So such sweeps take one direction each.
"""

import casadi as ca
import numpy as np

from wellposed._interrupt import checkpoint
from wellposed._types import Expression
from wellposed.expressions.graph import among, nodes, operations, pattern

# Their derivative in a scalar argument is itself a scalar.
_SHIFTS = (ca.OP_ADD, ca.OP_SUB, ca.OP_FMOD, ca.OP_REMAINDER, ca.OP_COPYSIGN, ca.OP_IF_ELSE_ZERO)
# Up to this many rows and columns, any way of colouring a pattern takes a millisecond or so.
_SMALL = 40
# Star colouring takes the cube of each row's length. It may take this much for each nonzero.
_STAR_WORK = 200
# No call into CasADi can be stopped, so a dense SX matrix is built so many columns at a time.
_BLOCK = 64
_FORWARD, _REVERSE = {"ad_weight": 0}, {"ad_weight": 1}


def _shifts(among: list[Expression]) -> list[Expression]:
    """The scalars that these nodes add to arrays."""
    arrays = (node for node in among if not node.is_scalar())
    operands = (node.dep(k) for node in arrays for k in (0, 1))
    return [operand for operand in operands if operand.is_scalar() and not operand.is_constant()]


def _is_fragile(function: ca.Function) -> bool:
    for inner in [function, *function.find_functions()]:
        if inner.is_a("MXFunction"):
            found = np.flatnonzero(among(operations(inner), _SHIFTS)).tolist()
            if _shifts([inner.instruction_MX(k) for k in found]):
                return True
    return False


def _helper(expression: Expression, x: Expression, mode: dict[str, int]) -> dict[str, object]:
    """CasADi's options for sweeps over this expression in this mode."""
    if isinstance(expression, ca.MX):
        found = nodes([expression], [ca.OP_CALL] if mode is _FORWARD else [ca.OP_CALL, *_SHIFTS])
        called = {hash(f := node.which_function()): f for node in found if node.is_call()}
        scalars = _shifts([node for node in found if not node.is_call()])
        shifted = bool(scalars) and ca.depends_on(ca.vertcat(*scalars), x)
        if shifted or any(map(_is_fragile, called.values())):
            mode = mode | {"max_num_dir": 1}
    checkpoint()
    return {"helper_options": mode}


def _sweep(expression: Expression, x: Expression, mode: dict[str, int]) -> Expression:
    return ca.jacobian(expression, x, _helper(expression, x, mode))


def _sparsity(expression: Expression, x: Expression) -> ca.Sparsity:
    checkpoint()
    return ca.jacobian_sparsity(expression, x)


def _by_pattern(expression: Expression, x: Expression, sparsity: ca.Sparsity) -> Expression:
    """Long rows go by reverse sweeps and the rest by forward ones, whichever split takes fewest.

    Left to itself, CasADi colours both ways, at the square of the longest row or column.
    """
    rows, columns = pattern(sparsity)
    if not len(rows):
        return type(x)(*sparsity.shape)
    lengths = np.bincount(rows, minlength=sparsity.size1())
    order = np.argsort(-lengths, kind="stable")
    sweeps = lengths[order] + 2 * np.arange(len(order))  # A reverse sweep costs about two.
    long = int(sweeps.argmin())
    if 2 * np.bincount(columns).max() < sweeps[long]:
        return _sweep(expression, x, _REVERSE)
    if lengths.max() <= 2 * sweeps[long]:
        if isinstance(x, ca.SX) and 2 * lengths.max() > max(x.numel(), 4 * _BLOCK):
            blocks = (x[k : min(k + _BLOCK, x.numel())] for k in range(0, x.numel(), _BLOCK))
            return ca.horzcat(*(_sweep(expression, block, _FORWARD) for block in blocks))
        return _sweep(expression, x, _FORWARD)
    parts = np.sort(order[:long]), np.sort(order[long:])
    flat = ca.vec(expression)
    stacked = ca.vertcat(
        _sweep(flat[parts[0].tolist()], x, _REVERSE), _sweep(flat[parts[1].tolist()], x, _FORWARD)
    )
    return stacked[np.argsort(np.concatenate(parts)).tolist(), :]


def gradient(expression: Expression, x: Expression) -> Expression:
    """The gradient of a scalar, in the shape of x."""
    checkpoint()
    return ca.gradient(expression, x)  # It is one sweep of one direction.


def jacobian(expression: Expression, x: Expression) -> Expression:
    """The sparse Jacobian."""
    if max(expression.numel(), x.numel()) <= _SMALL:
        return _sweep(expression, x, {})
    return _by_pattern(expression, x, _sparsity(expression, x))


def hessian(expression: Expression, x: Expression) -> Expression:
    """The sparse Hessian of a scalar, with both triangles."""
    slopes = gradient(expression, x)
    if x.numel() > _SMALL:
        sparsity = _sparsity(slopes, x)
        lengths = np.diff(sparsity.colind()).astype(float)
        if (lengths**3).sum() > _STAR_WORK * lengths.sum():
            return _by_pattern(slopes, x, sparsity)
    return ca.jacobian(slopes, x, _helper(slopes, x, _FORWARD) | {"symmetric": True})


def jtimes(
    expression: Expression, x: Expression, directions: Expression, transposed: bool = False
) -> Expression:
    """The Jacobian, or its transpose, times each direction; these lie side by side."""
    width = (expression if transposed else x).size2()
    each = ca.horzsplit(directions, width) if directions.size2() > width else [directions]
    checkpoint()
    return ca.horzcat(*(ca.jtimes(expression, x, one, transposed) for one in each))


def directional(expression: ca.MX, x: ca.MX, direction: ca.MX) -> ca.MX:
    """The derivative along a direction, in forward mode."""
    return ca.jtimes(expression, x, direction)
