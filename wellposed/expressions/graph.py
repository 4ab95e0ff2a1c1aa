"""The one walk over a CasADi graph, and what its nodes hold."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import casadi as ca
import numpy as np

from wellposed._interrupt import checkpoint
from wellposed._types import Expression, Floats, Indices, Mask
from wellposed.expressions.bridge import Compiled

# From this many numbers on, a raw buffer is quicker than a Python list.
_BUFFER_FROM = 1000

# Given a node and its new operands: its results, or None to apply the same operation to them.
Edit = Callable[[ca.MX, list[ca.MX]], list[ca.MX] | None]
Item = TypeVar("Item")
NAMES = {code: name[3:].lower() for name, code in vars(ca).items() if name.startswith("OP_")}


def codes(names: str) -> frozenset[int]:
    return frozenset(getattr(ca, f"OP_{name}") for name in names.split())


CALLS = codes("CALL")
_SELECTING = codes("PARAMETER GETNONZEROS RESHAPE TRANSPOSE VERTSPLIT HORZSPLIT VERTCAT HORZCAT")
_GROWING = codes("ADD TWICE MUL DIV MTIMES GETNONZEROS RESHAPE TRANSPOSE PROJECT VERTCAT HORZCAT")
_NOTABLE = codes("FLOOR CEIL SQRT HYPOT NORMF")
_WHOLE = codes("SOLVE INVERSE DETERMINANT EINSTEIN BSPLINE FIND CALL")


class Instruction(NamedTuple):
    """One instruction: it reads the slots `inputs` and writes `outputs`, where -1 is unused.

    `node` is the MX node. In an SX function it is a constant's value, or the pair (which input or
    output, which nonzero) for OP_INPUT and OP_OUTPUT, and otherwise None.
    """

    op: int
    inputs: list[int]
    outputs: list[int]
    node: ca.MX


def steps(function: ca.Function) -> Iterator[Instruction]:
    """The instructions of an MX or SX function, each after those that it reads."""
    scalar = function.is_a("SXFunction")
    name, reads = function.instruction_id, function.instruction_input
    writes = function.instruction_output
    for k in range(function.n_instructions()):
        op = name(k)
        if not k % 1024:
            checkpoint()
        if not scalar:
            yield Instruction(op, reads(k), writes(k), function.instruction_MX(k))
        elif op == ca.OP_CONST:
            yield Instruction(op, [], writes(k), function.instruction_constant(k))
        elif op == ca.OP_INPUT:
            yield Instruction(op, [], writes(k), reads(k))
        elif op == ca.OP_OUTPUT:
            yield Instruction(op, reads(k), [], writes(k))
        else:
            yield Instruction(op, reads(k), writes(k), None)


def operations(function: ca.Function) -> Indices:
    """Each instruction's operation alone, which is far quicker to read than its step."""
    count = function.n_instructions()
    return np.fromiter(map(function.instruction_id, range(count)), np.intp, count)


def among(ops: Indices, wanted: Collection[int]) -> Mask:
    """`np.isin`, whose own preparations take longer than this on a small graph."""
    return np.asarray(np.equal.outer(list(wanted), ops).any(axis=0))


def as_function(expressions: Sequence[ca.MX]) -> ca.Function:
    """A function without inputs, through which to read the expressions' graph."""
    return ca.Function("graph", [], list(expressions), {"allow_free": True})


def nodes(expressions: Sequence[ca.MX], only: Collection[int] | None = None) -> list[ca.MX]:
    """The distinct nodes of MX expressions, operands first; with `only`, those operations alone.

    A call or a split is listed once, and its results (`is_output()`) are not.
    """
    function = as_function(expressions)
    found = operations(function)
    wanted = found != ca.OP_OUTPUT if only is None else among(found, only)
    return [function.instruction_MX(k) for k in np.flatnonzero(wanted).tolist()]


def edited(expressions: Sequence[ca.MX], ops: Collection[int], edit: Edit) -> list[ca.MX]:
    """The expressions after `edit` has seen each node of these operations, operands first.

    What uses no edited node stays the very same object.
    """
    changed: dict[int, ca.MX] = {}  # by slot
    pieces: dict[int, dict[int, ca.MX]] = {}  # CasADi takes an output apart where it is a stack.
    for op, inputs, outputs, node in steps(as_function(expressions)):
        touched = any(slot in changed for slot in inputs)
        if op == ca.OP_OUTPUT:
            if touched:
                info = node.info()
                pieces.setdefault(info["ind"], {})[info["segment"]] = changed[inputs[0]]
            continue
        results = None
        if touched or op in ops:
            operands = [changed[s] if s in changed else node.dep(k) for k, s in enumerate(inputs)]
            results = edit(node, operands) if op in ops else None
            if results is None and touched:
                results = node.eval_mx(operands)
        for k, slot in enumerate(outputs):
            if results is None:
                changed.pop(slot, None)
            elif slot >= 0:
                changed[slot] = results[k]
    whole = list(expressions)
    for k, new in pieces.items():
        old = whole[k].primitives()
        whole[k] = whole[k].join_primitives([new.get(j, piece) for j, piece in enumerate(old)])
    return whole


def notable(expressions: Sequence[ca.MX]) -> list[ca.MX]:
    """The nodes that may be marked, or a rounding, or a 2-norm, operands first."""
    function = as_function(expressions)
    found = operations(function)
    wanted = among(found, _NOTABLE | {ca.OP_SUB} if (found == ca.OP_NOT).any() else _NOTABLE)
    return [function.instruction_MX(k) for k in np.flatnonzero(wanted).tolist()]


def only_selects(expression: ca.MX) -> bool:
    """Whether an expression does nothing but pick and arrange the entries of symbols."""
    return all(node.op() in _SELECTING for node in nodes([expression]))


def _squared(node: ca.MX) -> ca.MX | None:
    """What a node is the square of, or the sum of the squares of."""
    if (op := node.op()) == ca.OP_SQ or (op == ca.OP_DOT and ca.is_equal(node.dep(0), node.dep(1))):
        return node.dep(0)
    if op == ca.OP_MTIMES and node.is_scalar() and node.dep(0).is_zero():
        return node.dep(2) if ca.is_equal(node.dep(1), node.dep(2).T, 1) else None
    return None


def _squares(expression: ca.MX) -> list[ca.MX] | None:
    pending, seen, found = [expression], set(), []
    while pending:
        if (key := hash(node := pending.pop())) in seen:
            continue
        seen.add(key)
        if (base := _squared(node)) is not None:
            found.append(base)
        elif (op := node.op()) in _GROWING and (op != ca.OP_DIV or node.dep(1).is_constant()):
            pending += [node.dep(k) for k in range(node.n_dep())]
        elif not (op == ca.OP_CONST and (numbers(node) >= 0).all()):
            return None
    return found


def is_sum_of_squares(expression: ca.MX) -> bool:
    """Whether the way in which an expression is written shows that it is never negative."""
    return _squares(expression) is not None


def under_root(node: ca.MX) -> list[ca.MX]:
    """The expressions whose squares a 2-norm is the root of. None for any other node."""
    if node.op() in (ca.OP_NORMF, ca.OP_HYPOT):
        return [node.dep(k) for k in range(node.n_dep())]
    return (_squares(node.dep(0)) or []) if node.op() == ca.OP_SQRT else []


def square(node: ca.MX) -> ca.MX:
    """The square of a node. That of a 2-norm is a sum of squares, which has no corner."""
    if node.op() == ca.OP_NORMF:
        return ca.sumsqr(node.dep(0))
    return node.dep(0) ** 2 + node.dep(1) ** 2 if node.op() == ca.OP_HYPOT else node**2


def tags(expressions: Sequence[ca.MX]) -> set[float]:
    """Those of the marks in the expressions, and in the functions that they call."""
    top, found = as_function(expressions), set()
    for function in (f for f in [top, *top.find_functions()] if f.is_a("MXFunction")):
        if ((ops := operations(function)) == ca.OP_NOT).any():
            every = map(function.instruction_MX, np.flatnonzero(ops == ca.OP_SUB).tolist())
            found |= {pair[0] for pair in map(marked, every) if pair}
    return found


def matrix_products(expressions: Sequence[ca.MX]) -> list[tuple[ca.MX, bool]]:
    """Each node a + b @ c or b' a c, and whether it is of the second kind."""
    found = nodes(expressions, [ca.OP_MTIMES, ca.OP_BILIN])
    return [(node, node.op() == ca.OP_BILIN) for node in found]


def whole_operations(expressions: Sequence[ca.MX]) -> set[str]:
    """The names of the operations that have no scalar form."""
    names = set()
    for node in nodes(expressions, _WHOLE):
        if not node.is_call():
            names.add(NAMES[node.op()])
        elif callee(function := node.which_function()) is None:
            names.add(f"the function {function.name()!r} ({function.class_name()})")
        elif function.is_a("MXFunction") and (operations(function) == ca.OP_LOW).any():
            names.add(f"the table {function.name()!r}")
    return names


def mark(value: ca.MX, tag: float, operands: Sequence[ca.MX]) -> ca.MX:
    """The value, in a graph that tells that it is the operation `tag` of these operands.

    The graph is value - not(copysign(copysign(tag, value), a) ...), whose last term is always 0 and
    has no derivative. CasADi keeps it through expansion to SX and serialization, and evaluates it
    in line: a call of a named function would cost ten times as much for each entry.
    """
    if value.is_constant():
        return value
    link = partial(ca.MX.binary, ca.OP_COPYSIGN)
    chain = reduce(link, [value, *operands], ca.MX(value.sparsity(), tag))
    return ca.MX.binary(ca.OP_SUB, value, ca.MX.unary(ca.OP_NOT, chain))


def marked(node: Expression) -> tuple[float, list[Expression]] | None:
    """The tag and the operands of a node that `mark` has made; else None."""
    if node.op() != ca.OP_SUB or (chain := node.dep(1)).op() != ca.OP_NOT:
        return None
    chain, links = chain.dep(0), list[Expression]()
    while chain.op() == ca.OP_COPYSIGN:
        chain, links = chain.dep(0), [chain.dep(1), *links]
    if len(links) < 2 or not (chain.is_constant() and ca.is_equal(links[0], node.dep(0))):
        return None
    return float(ca.evalf(chain[0])), links[1:]


def callee(function: ca.Function) -> tuple[ca.Function, int] | None:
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


def numbers(constant: ca.MX) -> Floats:
    """The nonzeros of a constant MX node."""
    if constant.nnz() >= _BUFFER_FROM:
        return Compiled([], constant)()
    return np.array(constant.to_DM().nonzeros(), float)


def pattern(matrix: Expression | ca.Sparsity) -> tuple[Indices, Indices]:
    """The row and the column of each nonzero, column by column."""
    height, width = matrix.shape
    if matrix.is_dense():
        return np.tile(np.arange(height), width), np.arange(width).repeat(height)
    counts = np.diff(np.fromiter(matrix.colind(), np.intp, width + 1)).astype(np.intp, copy=False)
    return np.fromiter(matrix.row(), np.intp, matrix.nnz()), np.arange(width).repeat(counts)


def spans(starts: Indices, counts: Indices) -> Indices:
    """The ranges of these starts and lengths, one after another."""
    ends = counts.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + counts).repeat(counts)


def connected(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    """The least node that each node is connected to by these edges.

    SciPy's `connected_components` spends as long on checks as Ipopt on a small solve.
    """
    root = np.arange(size)
    while len(first):
        np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
        while np.count_nonzero((above := root[root]) != root):
            root = above
        first, second = root[first], root[second]
        apart = first != second
        first, second = first[apart], second[apart]
    return root


def folded(combine: Callable[[Item, Item], Item], items: Sequence[Item]) -> Item:
    """The items combined in pairs, which keeps a graph shallow however many there are."""
    while len(items) > 1:
        items = [*map(combine, items[::2], items[1::2]), *items[len(items) // 2 * 2 :]]
    return items[0]


def grouped(keys: Indices) -> tuple[Indices, Indices, Indices]:
    """The distinct keys, the order that sorts all of them, and where each begins in that order."""
    checkpoint()
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits < 63:  # A plain sort is four times as quick.
        packed = np.sort(keys << bits | np.arange(len(keys)))
        keys, order = packed >> bits, packed & (1 << bits) - 1
    else:
        keys = keys[order := np.argsort(keys)]
    first = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[first], order, np.append(first, len(keys))
