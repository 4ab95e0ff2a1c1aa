"""Finding nodes in CasADi graphs, and building the graphs again around other nodes."""

from collections.abc import Collection, Iterator, Sequence

import casadi as ca
import numpy as np

from wellposed.expressions import graph
from wellposed.expressions.operations.table import BY_CODE

# The operation that each of these applies along a whole array.
_ALONG = {ca.OP_MMAX: ca.OP_FMAX, ca.OP_MMIN: ca.OP_FMIN, ca.OP_NORMF: ca.OP_HYPOT}
OPERATIONS = BY_CODE | {whole: BY_CODE[code] for whole, code in _ALONG.items()}
EXTREMES = [code for code, operation in OPERATIONS.items() if operation.extreme]
_NORMS = ca.OP_NORM1, ca.OP_NORMINF

# A call is written out if that adds no more operations than this, which takes a few seconds.
MAX_INLINED = 200_000


def _has_kinks(function: ca.Function) -> bool:
    inner = (f for f in [function, *function.find_functions()] if graph.callee(f) == (f, 1))
    return any(graph.among(graph.operations(f), (*EXTREMES, *_NORMS)).any() for f in inner)


def has_kinks(expressions: Sequence[ca.MX]) -> bool:
    """Whether abs, max, min or a norm made of them occurs, in a called function or outside."""
    return _has_kinks(graph.as_function(expressions))


def located(expressions: Sequence[ca.MX], ops: Collection[int]) -> Iterator[tuple[ca.MX, int]]:
    """Each node of these operations, operands first, with the first expression that uses it."""
    function = graph.as_function(expressions)
    found = graph.operations(function)
    ends = np.flatnonzero(found == ca.OP_OUTPUT)
    for k in np.flatnonzero(graph.among(found, ops)).tolist():
        end = function.instruction_MX(int(ends[ends.searchsorted(k)]))
        yield function.instruction_MX(k), end.info()["ind"]


def column(expression: ca.MX) -> ca.MX:
    """The nonzeros, as a dense column."""
    if expression.is_dense():
        return expression if expression.is_column() else ca.vec(expression)
    return ca.sparsity_cast(expression, ca.Sparsity.dense(expression.nnz(), 1))


def like(entries: ca.MX, model: ca.MX) -> ca.MX:
    """These nonzeros in the pattern of another expression."""
    if model.is_dense():
        return entries if entries.shape == model.shape else ca.reshape(entries, *model.shape)
    return ca.sparsity_cast(entries, model.sparsity())


def _written_out(function: ca.Function, operands: list[ca.MX]) -> list[ca.MX] | None:
    if (found := graph.callee(function)) is None:
        return None
    inner, copies = found
    if copies * inner.n_instructions() > MAX_INLINED or not _has_kinks(inner):
        return None
    operands = [ca.project(a, function.sparsity_in(k)) for k, a in enumerate(operands)]
    split = [ca.horzsplit_n(a, copies) for a in operands]
    calls = [inner.call([parts[k] for parts in split], True, False) for k in range(copies)]
    results = [ca.hcat(list(parts)) for parts in zip(*calls, strict=True)]
    return [ca.project(result, function.sparsity_out(k)) for k, result in enumerate(results)]


def plain(expressions: Sequence[ca.MX]) -> list[ca.MX]:
    """The same values, where each kink is one of `EXTREMES` and outside any call."""
    inlined = False

    def edit(node: ca.MX, operands: list[ca.MX]) -> list[ca.MX] | None:
        nonlocal inlined
        if (op := node.op()) == ca.OP_CALL:
            results = _written_out(node.which_function(), operands)
            inlined |= results is not None
            return results
        (first,) = operands
        if op not in _NORMS:
            if first.is_scalar():
                return [ca.densify(first)]
            return None if first.is_dense() else node.eval_mx([ca.vertcat(column(first), 0)])
        sizes = ca.fabs(column(first))
        return [ca.mmax(sizes) if op == ca.OP_NORMINF and first.nnz() > 1 else ca.sum1(sizes)]

    ops = (ca.OP_CALL, ca.OP_MMAX, ca.OP_MMIN, *_NORMS)
    found = (
        graph.edited(expressions, ops, edit) if graph.nodes(expressions, ops) else list(expressions)
    )
    return plain(found) if inlined else found
