"""The one walk over a CasADi graph, and what its nodes hold."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.bridge import Compiled

# From this many numbers on, a raw buffer is quicker than a Python list.
_BUFFER_FROM = 1000


class Step(NamedTuple):
    """One instruction: it reads the slots `inputs` and writes `outputs`, where -1 is unused.

    `node` is the MX node. In an SX function it is a constant's value, or the pair (which input or
    output, which nonzero) for OP_INPUT and OP_OUTPUT, and otherwise None.
    """

    op: int
    inputs: list[int]
    outputs: list[int]
    node: Any


def steps(function: Any) -> Iterator[Step]:
    """The instructions of an MX or SX function, each after those that it reads."""
    scalar = function.is_a("SXFunction")
    name, reads = function.instruction_id, function.instruction_input
    writes = function.instruction_output
    for k in range(function.n_instructions()):
        op = name(k)
        if not k % 1024:
            checkpoint()
        if not scalar:
            yield Step(op, reads(k), writes(k), function.instruction_MX(k))
        elif op == ca.OP_CONST:
            yield Step(op, [], writes(k), function.instruction_constant(k))
        elif op == ca.OP_INPUT:
            yield Step(op, [], writes(k), reads(k))
        elif op == ca.OP_OUTPUT:
            yield Step(op, reads(k), [], writes(k))
        else:
            yield Step(op, reads(k), writes(k), None)


def operations(function: Any) -> Indices:
    """Each instruction's operation alone, which is far quicker to read than its step."""
    count = function.n_instructions()
    return np.fromiter(map(function.instruction_id, range(count)), np.intp, count)


def among(ops: Indices, wanted: Collection[int]) -> Mask:
    """`np.isin`, whose own preparations take longer than this on a small graph."""
    return np.asarray(np.equal.outer(list(wanted), ops).any(axis=0))


def nodes(expressions: Sequence[Any], only: Sequence[int] | None = None) -> list[Any]:
    """The distinct nodes of MX expressions, operands first; with `only`, those operations alone.

    A call or a split is listed once, and its results (`is_output()`) are not.
    """
    function = ca.Function("graph", [], list(expressions), {"allow_free": True})
    found = operations(function)
    wanted = found != ca.OP_OUTPUT if only is None else among(found, only)
    return [function.instruction_MX(k) for k in np.flatnonzero(wanted).tolist()]


def callee(function: Any) -> tuple[Any, int] | None:
    """The MX or SX function that a call runs, and how many times; None if it is opaque."""
    copies = 1
    while function.class_name() in ("Map", "OmpMap", "ThreadMap"):
        info = function.info()
        function, copies = info["f"], copies * info["n"]
    return (function, copies) if function.class_name() in ("MXFunction", "SXFunction") else None


def positions(info: dict[str, Any]) -> Indices:
    """The nonzeros that a node gets or sets, from its `info()`; -1 stands for none."""
    if "nz" in info:
        return np.array(info["nz"], np.intp)
    spans = {
        key: np.arange(span["start"], span["stop"], span["step"])
        for key, span in info.items()
        if key != "add"
    }
    if "slice" in spans:
        return spans["slice"]
    return np.add.outer(spans["outer"], spans["inner"]).ravel()


def numbers(constant: Any) -> Floats:
    """The nonzeros of a constant MX node."""
    if constant.nnz() >= _BUFFER_FROM:
        return Compiled([], constant)()
    return np.array(constant.to_DM().nonzeros(), float)


def pattern(matrix: Any) -> tuple[Indices, Indices]:
    """The row and the column of each nonzero, column by column."""
    height, width = matrix.shape
    if matrix.is_dense():
        return np.tile(np.arange(height), width), np.arange(width).repeat(height)
    counts: Any = np.diff(np.fromiter(matrix.colind(), np.intp, width + 1))
    return np.fromiter(matrix.row(), np.intp, matrix.nnz()), np.arange(width).repeat(counts)


def spans(starts: Any, counts: Any) -> Indices:
    """The ranges of these starts and lengths, one after another."""
    ends = counts.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + counts).repeat(counts)
