"""Whether to write a graph of matrices (MX) out as one of scalars (SX)."""

import casadi as ca
import numpy as np

from wellposed._interrupt import checkpoint
from wellposed.expressions.graph import among, callee, operations

# Many small nodes are differentiated and evaluated far faster as scalars; a few large ones are not.
_FROM_NODES = 100
_WORK_PER_NODE = 50
# A function that is called again and again is written out only up to this many operations.
_CALLED_WORK = 100_000
_WHOLE = (ca.OP_SOLVE, ca.OP_INVERSE, ca.OP_DETERMINANT)


def _size(
    function: ca.Function, known: dict[int, tuple[float, float, float]]
) -> tuple[float, float, float]:
    """The nodes that a function runs, its work beyond them, and the operations in its calls."""
    if function.is_a("SXFunction"):
        count = function.n_instructions()
        return count, 0, np.inf if function.find_functions() else 0
    ops = operations(function)
    count, work, called = float(len(ops)), float(function.nnz_in() + function.nnz_out()), 0.0
    if among(ops, _WHOLE).any():
        return count, np.inf, 0
    for k in np.flatnonzero(among(ops, (ca.OP_MTIMES, ca.OP_CONST, ca.OP_CALL))).tolist():
        node = function.instruction_MX(k)
        if ops[k] == ca.OP_CONST:
            work += node.nnz()
        elif ops[k] == ca.OP_MTIMES:
            work += node.dep(1).nnz() * node.size2()
        elif (found := callee(node.which_function())) is None:
            return count, np.inf, 0
        else:
            inner, copies = found
            if (key := hash(inner)) not in known:
                known[key] = _size(inner, known)
            nodes, more, nested = known[key]
            count += copies * nodes
            called += copies * (nodes + more) + nested
    return count, work, called


def is_entrywise(function: ca.Function) -> bool:
    """Whether an MX function has no calls and no products of matrices, other than sums."""
    ops, node = operations(function), function.instruction_MX
    if among(ops, (ca.OP_BILIN, ca.OP_CALL)).any():
        return False
    # CasADi writes a sum as a product of a row and a column.
    return all(node(k).is_scalar() for k in np.flatnonzero(ops == ca.OP_MTIMES).tolist())


def as_scalars(function: ca.Function) -> ca.Function | None:
    """The function in SX, where that pays; else None."""
    if function.is_a("SXFunction"):
        return None
    if function.n_instructions() < _FROM_NODES and not function.find_functions():
        return None
    nodes, work, called = _size(function, {})
    if nodes < _FROM_NODES or work > _WORK_PER_NODE * nodes or called > _CALLED_WORK:
        return None
    checkpoint()
    try:
        return function.expand()
    except RuntimeError:  # Splines and some other operations have no scalar form.
        return None
