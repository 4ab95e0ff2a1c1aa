"""The matrices of a QP that is written with matrices, taken over whole.

A tape finds the same ones in any graph, but costs milliseconds, which is all that a QP solver needs
for a small model. Here each product has a factor that is data, or that only picks entries of x.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.graph import codes, numbers, operations, pattern, positions, steps

# A longer graph is read faster through its tape.
_MAX_NODES = 60
_OPERATIONS = codes(
    "INPUT OUTPUT CONST ADD SUB NEG TWICE MUL DIV SQ RESHAPE VERTCAT VERTSPLIT GETNONZEROS PROJECT "
    "MTIMES DOT BILIN"
)
_NONE = np.zeros(0, np.intp)


class _Unusual(Exception):
    """The graph is not of this kind."""


class _Terms(NamedTuple):
    """Nonzero k of a node is offset[k], plus weight * x[i] * x[j] for each term that it owns.

    In a linear term j is -1.
    """

    offset: Floats
    owners: Indices = _NONE
    i: Indices = _NONE
    j: Indices = _NONE
    weights: Floats = np.zeros(0)

    @property
    def is_data(self) -> bool:
        return not len(self.owners)

    @property
    def is_curved(self) -> bool:
        return bool((self.j >= 0).any())

    @property
    def is_pick(self) -> bool:
        """Whether each nonzero has one term, which is linear."""
        return np.array_equal(self.owners, np.arange(len(self.offset))) and not self.is_curved

    def take(self, where: Indices) -> _Terms:
        if self.is_data:
            return _Terms(self.offset[where])
        if not self.is_pick:
            raise _Unusual
        terms = self.i[where], self.j[where], self.weights[where]
        return _Terms(self.offset[where], np.arange(len(where)), *terms)

    def scaled(self, factors: Floats) -> _Terms:
        weights = self.weights * factors[self.owners]
        return self._replace(offset=self.offset * factors, weights=weights)

    def summed(self, targets: Indices, size: int) -> _Terms:
        offset = np.bincount(targets, self.offset, size).astype(float)
        return self._replace(offset=offset, owners=targets[self.owners])


def _join(offset: Floats, *parts: _Terms) -> _Terms:
    parts = tuple(part for part in parts if len(part[1])) or parts[:1]
    if len(parts) == 1:
        return _Terms(offset, *parts[0][1:])
    return _Terms(offset, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))


def _times(a: _Terms, b: _Terms) -> _Terms:
    if a.is_data or b.is_data:
        return b.scaled(a.offset) if a.is_data else a.scaled(b.offset)
    if not a.is_pick:
        a, b = b, a
    if not a.is_pick or b.is_curved:
        raise _Unusual
    curved = b._replace(j=a.i[b.owners], weights=b.weights * a.weights[b.owners])
    linear = (u.scaled(v.offset) for u, v in [(a, b), (b, a)] if v.offset.any())
    return _join(a.offset * b.offset, curved, *linear)


def _entrywise(op: int, size: int, a: _Terms, b: _Terms) -> _Terms:
    if op in (ca.OP_NEG, ca.OP_TWICE):
        return a.scaled(np.full(size, -1.0 if op == ca.OP_NEG else 2.0))
    a, b = (t if len(t.offset) == size else t.take(np.zeros(size, np.intp)) for t in (a, b))
    if op == ca.OP_SUB:
        b = b.scaled(np.full(size, -1.0))
    if op in (ca.OP_ADD, ca.OP_SUB):
        return _join(a.offset + b.offset, a, b)
    if op == ca.OP_DIV and not b.is_data:
        raise _Unusual
    return _times(a, _Terms(1 / b.offset) if op == ca.OP_DIV else b)


def _product(matrix: ca.MX, data: _Terms, vector: _Terms, *, left: bool = False) -> _Terms:
    """matrix @ vector, or with `left`, vector @ matrix."""
    rows, columns = pattern(matrix)[:: -1 if left else 1]
    return _times(data, vector.take(columns)).summed(rows, matrix.shape[left])


def _places(matrix: ca.MX) -> Indices:
    rows, columns = pattern(matrix)
    return columns * matrix.size1() + rows


def _matrix_product(node: ca.MX, left: _Terms, right: _Terms) -> _Terms:
    a, b = node.dep(1), node.dep(2)
    row, column = a.is_row() and a.is_dense(), b.is_column() and b.is_dense()
    if not (row or column):
        raise _Unusual
    if row and column:
        return _times(left, right).summed(np.zeros(a.nnz(), np.intp), 1)
    found = _product(a, left, right) if column else _product(b, right, left, left=True)
    if node.is_dense():
        return found
    kept, owners = _places(node), np.full(node.numel(), -1)
    owners[kept] = np.arange(len(kept))
    if (owners[found.owners] < 0).any():
        raise _Unusual
    return found._replace(offset=found.offset[kept], owners=owners[found.owners])


def _node(op: int, node: ca.MX, given: list[_Terms]) -> _Terms:
    if op == ca.OP_CONST:
        return _Terms(numbers(node))
    if not all(len(terms.offset) for terms in given):
        raise _Unusual
    if op == ca.OP_MTIMES:
        found = _matrix_product(node, *given[1:])
        return _join(given[0].offset + found.offset, given[0], found)
    if not (node.is_dense() or op == ca.OP_VERTCAT):
        raise _Unusual
    match op:
        case ca.OP_PROJECT:
            return given[0].summed(_places(node.dep(0)), node.nnz())
        case ca.OP_RESHAPE:
            return given[0]
        case ca.OP_GETNONZEROS if (where := positions(node.info())).min() >= 0:
            return given[0].take(where)
        case ca.OP_VERTCAT:
            starts = np.cumsum([0, *(len(terms.offset) for terms in given[:-1])])
            moved = (t._replace(owners=t.owners + k) for t, k in zip(given, starts, strict=True))
            return _join(np.concatenate([terms.offset for terms in given]), *moved)
        case ca.OP_DOT:
            return _times(*given).summed(np.zeros(len(given[0].offset), np.intp), 1)
        case ca.OP_BILIN:
            found = _times(given[1], _product(node.dep(0), given[0], given[2]))
            return found.summed(np.zeros(len(found.offset), np.intp), 1)
        case ca.OP_GETNONZEROS:
            raise _Unusual
    return _entrywise(op, node.nnz(), given[0], given[-1])


def _by_columns(
    rows: Indices, columns: Indices, values: Floats, shape: tuple[int, int]
) -> sp.csc_array:
    if (np.diff(columns * shape[0] + rows) > 0).all() and values.all():
        return sp.csc_array(
            (values, rows, np.searchsorted(columns, np.arange(shape[1] + 1))), shape
        )
    matrix = sp.csc_array((values, (rows, columns)), shape)
    matrix.eliminate_zeros()
    return matrix


@np.errstate(all="ignore")
def read_matrices(function: ca.Function) -> tuple[sp.csc_array, sp.csc_array, Mask] | None:
    """For (x, p) -> (f, g): the upper triangle of f's Hessian, g's Jacobian, and the x in f.

    None unless it is a QP of this kind in which p has no part.
    """
    if not function.is_a("MXFunction") or function.n_instructions() > _MAX_NODES:
        return None
    if not _OPERATIONS.issuperset(operations(function).tolist()):
        return None
    n, m = function.nnz_in(0), function.nnz_out(1)
    slots: dict[int, _Terms] = {-1: _Terms(np.zeros(0))}
    outputs: list[list[_Terms]] = [[slots[-1]], [slots[-1]]]
    try:
        for op, inputs, results, node in steps(function):
            given = [slots[slot] for slot in inputs] if op != ca.OP_INPUT else []
            if op == ca.OP_INPUT:
                if (info := node.info())["ind"]:
                    return None
                own = np.arange(node.nnz())
                found = [_Terms(0.0 * own, own, own + info["offset"], 0 * own - 1, 0.0 * own + 1)]
            elif op == ca.OP_OUTPUT:
                info = node.info()
                moved = given[0]._replace(owners=given[0].owners + info["offset"])
                outputs[info["ind"]].append(moved)
                continue
            elif op == ca.OP_VERTSPLIT:
                found = [
                    given[0].take(np.arange(*ends)) for ends in pairwise(node.info()["offset"])
                ]
            else:
                found = [_node(op, node, given)]
            slots.update(pair for pair in zip(results, found, strict=True) if pair[0] >= 0)
    except _Unusual:
        return None
    f, g = (_join(np.zeros(0), *parts) for parts in outputs)
    if g.is_curved:
        return None
    i, j, weights = (part[f.j >= 0] for part in f[2:])
    hessian = _by_columns(np.minimum(i, j), np.maximum(i, j), weights * (1 + (i == j)), (n, n))
    support = np.zeros(n + 1, bool)  # The last takes the -1 of the linear terms.
    support[f.i[f.weights != 0]] = support[f.j[f.weights != 0]] = True
    return hessian, _by_columns(g.owners, g.i, g.weights, (m, n)), support[:n]
