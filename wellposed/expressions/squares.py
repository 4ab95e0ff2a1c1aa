"""Recognize an objective that is a weighted sum of squares, and give its residuals."""

import casadi as ca

from wellposed._interrupt import checkpoint
from wellposed._types import Expression
from wellposed.expressions.differentiate import gradient
from wellposed.expressions.graph import codes

_SQUARE, _POWER, _NORM = codes("SQ"), codes("POW CONSTPOW"), codes("NORMF NORM2")
_PRODUCT, _MATRIX_PRODUCT, _ROOT = codes("MUL DOT"), codes("MTIMES"), codes("SQRT")
_MOVES = codes("RESHAPE TRANSPOSE VERTCAT HORZCAT GETNONZEROS SETNONZEROS PROJECT SPARSITY_CAST")
_LINEAR = (
    codes("ADD SUB NEG DIV TWICE HORZREPSUM ADDNONZEROS") | _PRODUCT | _MATRIX_PRODUCT | _MOVES
)


def _squared(node: ca.MX) -> ca.MX | None:
    """What a node squares, entry by entry or as a whole."""
    op = node.op()
    if (
        op in _SQUARE
        or (op in _POWER and node.dep(1).is_constant() and (node.dep(1) - 2).is_zero())
        or (op in _PRODUCT and ca.is_equal(node.dep(0), node.dep(1), 2))
    ):
        base = node.dep(0)
    elif op in _MATRIX_PRODUCT and node.is_scalar() and node.dep(0).is_zero():
        base = node.dep(2) if ca.is_equal(node.dep(1).T, node.dep(2), 2) else None
    else:
        return None
    return base.dep(0) if base is not None and base.op() in _NORM else base


def residuals(f: ca.MX, x: ca.MX) -> Expression | None:
    """A column r whose |r|² is least where f is, or None. It is NaN where a weight is negative."""
    if f.op() in _NORM:
        return ca.vec(f.dep(0))
    f = f.dep(0) if f.op() in _ROOT else f
    waiting, seen, squares, bases = [f], set[int](), [], []
    while waiting:
        checkpoint()
        if (key := hash(node := waiting.pop())) in seen:
            continue
        seen.add(key)
        if (base := _squared(node)) is not None:
            squares.append(node)
            bases.append(base)
        elif node.op() in _LINEAR:
            waiting += [node.dep(k) for k in range(node.n_dep())]
    if not squares:
        return None
    symbols = [ca.MX.sym("square", node.sparsity()) for node in squares]
    (outer,) = ca.graph_substitute([f], squares, symbols)
    every = ca.veccat(*symbols)
    if ca.depends_on(outer, x) or ca.depends_on(weights := gradient(outer, every), every):
        return None
    edges = [0]
    for symbol in symbols:
        edges.append(edges[-1] + symbol.numel())
    pairs = zip(ca.vertsplit(ca.sqrt(weights), edges), bases, strict=True)
    return ca.densify(ca.vcat([root * ca.vec(base) for root, base in pairs]))
