"""NumPy's ufuncs on blocks: alignment, broadcasting, and each one's CasADi expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from wellposed.declaration import labels
from wellposed.declaration.labels import Axes, Shape
from wellposed.declaration.symbols import same_graph
from wellposed.expressions import graph
from wellposed.expressions.operations import BY_NAME, BY_UFUNC, Operation
from wellposed.modeling.arrays.block import (
    CASADI,
    Block,
    Operand,
    aligned,
    as_block,
    broadcast,
    check_finite,
    check_labels,
    folded,
    gather,
    numeric,
    shuffled,
    symbolic,
)

_LOG_2 = math.log(2)
_erfc, _logaddexp, _power, _gammaln = (
    BY_NAME[name].build for name in ("erfc", "logaddexp", "pow", "gammaln")
)


def _rounded(a: ca.MX) -> ca.MX:
    return a - ca.remainder(a, 1)


# The ufuncs that have no record of their own, since they are written with those that have.
_TESTS: dict[str, Callable[..., ca.MX]] = {
    "greater": lambda a, b: BY_NAME["lt"].build(b, a),
    "greater_equal": lambda a, b: BY_NAME["le"].build(b, a),
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
    "isfinite": lambda a: ca.fabs(a) < math.inf,
    "isinf": lambda a: ca.fabs(a) == math.inf,
    "isnan": lambda a: ca.logic_not(a <= math.inf),
    "signbit": lambda a: ca.copysign(1, a) < 0,
}
_COMPOSED: dict[str, Callable[..., ca.MX]] = {
    **dict.fromkeys(["positive", "conjugate"], lambda a: a),
    **dict.fromkeys(["deg2rad", "radians"], lambda a: a * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda a: a * (180 / math.pi)),
    **_TESTS,
    "exp2": lambda a: _power(ca.MX(2), a),
    "exp10": lambda a: _power(ca.MX(10), a),
    "rint": _rounded,
    "trunc": lambda a: a - ca.fmod(a, 1),
    "heaviside": lambda a, b: (a > 0) + (a == 0) * b,
    "ldexp": lambda a, b: a * 2**b,
    "logaddexp2": lambda a, b: _logaddexp(_LOG_2 * a, _LOG_2 * b) / _LOG_2,
    "ndtr": lambda a: _erfc(-a / math.sqrt(2)) / 2,
    "log_expit": lambda a: -_logaddexp(ca.MX(0), -a),
    "gamma": lambda a: ca.exp(_gammaln(a)),
    "betaln": lambda a, b: _gammaln(a) + _gammaln(b) - _gammaln(a + b),
    "kl_div": lambda a, b: BY_NAME["rel_entr"].build(a, b) - a + b,
    "logit": lambda a: ca.log(a / (1 - a)),
}
# What these mean where every operand is Boolean.
_ON_BOOLEANS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}
_ON_BOOLEANS |= {"bitwise_or": "or", "bitwise_and": "and", "bitwise_xor": "xor", "invert": "not"}
# From this length on, a sum can make derivatives dense; from the second figure, far too dense.
LONG, _DENSE = 200, 1_000_000
_SPARSE = [
    "add",
    "subtract",
    "negative",
    "positive",
    "absolute",
    "fabs",
    "maximum",
    "minimum",
    "less_equal",
    "greater_equal",
    "equal",
]


def has_ufunc(name: str) -> bool:
    return name in BY_UFUNC or name in _COMPOSED


def _beside(column: Block, shape: Shape) -> Block:
    """CasADi has no vectors. Beside a matrix, its column is read in the one way that fits."""
    if column.ndim != 1 or len(shape) < 2 or shape[-2] != column.size:
        return column
    if shape[-1] == column.size:
        raise ValueError(
            f"A CasADi column beside an Array of shape {shape} could run along either axis. Write "
            "wp.Array(column) for NumPy's rule, or wp.Array(column)[:, None] for CasADi's."
        )
    return folded(column, (column.size, 1))


def matched(operands: Sequence[Operand]) -> tuple[list[Block], Shape, Axes]:
    """The operands in one order of labels, with the shape and the labels of their result."""
    blocks = [as_block(operand) for operand in operands]
    shape = blocks[0].shape
    if all(block.shape == shape and not block.axes for block in blocks):
        return blocks, shape, ()
    foreign = [isinstance(operand, CASADI) for operand in operands]
    if any(foreign):
        check_labels(operands)
        widest = max((b.shape for b, f in zip(blocks, foreign, strict=True) if not f), key=len)
        blocks = [_beside(b, widest) if f else b for b, f in zip(blocks, foreign, strict=True)]
    blocks, axes = aligned(blocks)
    shapes = {block.shape for block in blocks} - {()}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*(b.shape for b in blocks))
    fitting = [a if a is None or len(a) == n else None for a, n in zip(axes, shape, strict=True)]
    return blocks, shape, labels.kept(fitting)


def spread(blocks: Sequence[Block], shape: Shape) -> list[Block]:
    """Broadcast to a shape. CasADi does that itself for a scalar beside a whole array."""
    return [block if not block.shape else broadcast(block, shape) for block in blocks]


def combine(ufunc: np.ufunc, blocks: Sequence[Block], shape: Shape, axes: Axes) -> Block:
    """A ufunc of operands that are matched already."""
    if all(block.value is not None for block in blocks):
        return numeric(ufunc(*(block.value for block in blocks)), axes)
    name = ufunc.__name__
    if blocks[0].boolean and blocks[-1].boolean and name in _ON_BOOLEANS:
        name = f"logical_{_ON_BOOLEANS[name]}"
    if name == "bitwise_xor":
        raise TypeError("In Python, ^ is not a power. Write x**2.")
    if name in ("invert", "bitwise_and", "bitwise_or"):
        raise TypeError(
            "~, & and | take only comparisons. For binaries a and b, write 1 - a for 'not a', the "
            "constraint a + b >= 1 for 'a or b', and a <= b for 'if a then b'."
        )
    if not has_ufunc(name):
        raise TypeError(
            f"{name} has no form for unknowns. Write it with arithmetic, np.where, and functions "
            "such as np.exp, np.log and np.abs."
        )
    operation = BY_UFUNC.get(name)
    build, boolean = (
        (operation.build, operation.boolean) if operation else (_COMPOSED[name], name in _TESTS)
    )
    if 0 in shape:
        return symbolic(None, shape, axes, boolean)
    if any(block.missing is not None for block in blocks):
        return _around_gaps(ufunc, blocks, shape, axes)
    if ufunc is np.multiply or ufunc is np.divide:
        for factor in blocks[: 1 + (ufunc is np.multiply)]:
            check_finite(factor)
    elif name in ("power", "float_power") and not blocks[1].shape and blocks[1].value == 0.5:
        build, blocks = BY_NAME["sqrt"].build, blocks[:1]  # as CasADi would, but with its domain
    if _is_squared_norm(name, blocks):
        build, blocks = graph.square, blocks[:1]
    if any(block.summed for block in blocks):
        return _of_sums(ufunc, blocks, shape, axes)
    mx = build(*[block.mx for block in spread(blocks, shape)])
    if not shape and mx.is_dense():
        return Block(mx, (), (), boolean)
    if mx.is_scalar():
        return broadcast(symbolic(mx, (), (), boolean), shape).labelled(axes)
    return symbolic(mx, shape, axes, boolean)


def _is_squared_norm(name: str, blocks: Sequence[Block]) -> bool:
    base, last = blocks[0], blocks[-1]
    if name == "multiply":
        alike = base.value is last.value is None and base.mx.op() == last.mx.op()
        return alike and bool(graph.under_root(base.mx)) and same_graph(base.mx, last.mx)
    squared = name == "square" or (name.endswith("power") and not last.shape and last.value == 2)
    return squared and base.value is None and bool(graph.under_root(base.mx))


def of_record(operation: Operation, block: Block) -> Block:
    """An operation of one operand that NumPy has no ufunc for."""
    mx = operation.build(block.with_gaps(None).mx) if block.size else None
    return symbolic(mx, block.shape, block.axes).with_gaps(block.gaps)


def _of_sums(ufunc: np.ufunc, blocks: Sequence[Block], shape: Shape, axes: Axes) -> Block:
    """A long sum gets a note where it would make a derivative dense, so that it can be named."""
    scaled = ufunc is np.multiply and not all(block.summed for block in blocks)
    scaled |= ufunc is np.divide and not blocks[1].summed
    plain, summed = [], 0
    for block in blocks:
        mx, copies = block.mx if block.summed else None, math.prod(shape) // max(block.size, 1)
        if block.summed and (copies >= LONG or not (scaled or ufunc.__name__ in _SPARSE)):
            mx = BY_NAME["spread" if copies * block.summed >= _DENSE else "shared"].noted(mx, mx)
        else:
            summed = max(summed, block.summed)
        plain.append(block if mx is None else Block(mx, block.shape, block.axes))
    found = combine(ufunc, plain, shape, axes)
    found.summed = 0 if found.boolean else summed
    return found


def _around_gaps(ufunc: np.ufunc, blocks: Sequence[Block], shape: Shape, axes: Axes) -> Block:
    """NaN passes on, as in NumPy. Comparisons, `fmax` and `fmin` would hide it, and so refuse."""
    whole = [broadcast(block, shape).labelled(axes) for block in blocks]
    gaps = np.any([block.missing for block in whole if block.missing is not None], axis=0)
    with np.errstate(all="ignore"):
        passes = all(
            np.isnan(ufunc(*(np.nan if k == j else 2.0 for j in range(ufunc.nin))))
            for k in range(ufunc.nin)
        )
    if gaps.all() or not passes:
        _ = next(block for block in whole if block.missing is not None).mx  # It names the entry.
    places = np.where(gaps, whole[0].places[~gaps][0], whole[0].places)
    return combine(ufunc, [gather(block, places) for block in whole], shape, axes).with_gaps(gaps)


def without_gaps(block: Block, fill: float) -> Block:
    """With this number where an entry is NaN."""
    return block if (gaps := block.missing) is None else where(gaps, fill, block)


def apply(ufunc: np.ufunc, *operands: Operand) -> Block:
    return combine(ufunc, *matched(operands))


def _chosen(block: Block, used: np.ndarray) -> Block:
    """Entries that are not chosen may be NaN."""
    if block.value is not None:
        return numeric(np.where(used, block.value, False))
    return (
        block if block.gaps is None else broadcast(block, used.shape).with_gaps(block.gaps & used)
    )


def where(*operands: Operand) -> Block:
    """np.where. A condition that is data selects entries, so what was linear stays linear."""
    blocks, shape, axes = matched(operands)
    test, *choices = blocks
    if test.value is not None:
        chosen = np.broadcast_to(test.value != 0, shape)
        choices = [_chosen(b, used) for b, used in zip(choices, (chosen, ~chosen), strict=True)]
        return shuffled(choices, lambda a, b: np.asarray(np.where(chosen, a, b)), axes)
    if 0 in shape:
        return symbolic(None, shape, axes)
    mx = ca.if_else(*(broadcast(block, shape).mx for block in blocks))
    return symbolic(mx, shape, axes, all(block.boolean for block in choices))
