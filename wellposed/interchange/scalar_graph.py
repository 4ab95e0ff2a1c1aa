"""Scalar operations, listed one by one, as CasADi expressions.

A few become one node each, and typeset as they were written. Many are grouped by their depth and
their operation into vectors, since each CasADi node costs time in every later step.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed.declaration import shapes
from wellposed.expressions.graph import folded
from wellposed.expressions.operations import BY_NAME, TABLE
from wellposed.expressions.tape import CONSTANT, SUM

_ONE_BY_ONE = 400  # operands in one batch
_NARROW = 8  # A group of fewer operations is quicker as scalars.
# Differentiating one entry of a vector takes the vector's length. Past this many, it is split once.
_PICKS = 50


class ScalarGraph:
    """Nodes are numbers. A leaf gets its value from `bind`, and the others theirs from `build`."""

    def __init__(self) -> None:
        self._ops: list[int] = []
        self._operands: list[Sequence[int]] = []
        self._numbers: list[Any] = []  # a constant's value, or a sum's weights
        self._depths: list[int] = []
        self._places: dict[int, tuple[int, int]] = {}  # which vector, and which entry of it
        self._vectors: list[ca.MX] = []
        self._picks: dict[int, int] = defaultdict(int)
        self._split: dict[int, list[ca.MX]] = {}
        self._built = 0

    def __len__(self) -> int:
        return len(self._ops)

    def add(self, op: int, operands: Sequence[int] = (), numbers: Any = None) -> int:
        """A new node: an INPUT, a CONSTANT, a weighted SUM, or another of the table by number."""
        self._ops.append(op)
        self._operands.append(operands)
        self._numbers.append(numbers)
        self._depths.append(1 + max(map(self._depths.__getitem__, operands)) if operands else 0)
        return len(self._ops) - 1

    def constant(self, value: float) -> int:
        return self.add(CONSTANT, (), value)

    def bind(self, nodes: Sequence[int], vector: ca.MX, positions: Sequence[int] = ()) -> None:
        """Say which entries of a vector these nodes are; by default all, in order."""
        number = len(self._vectors)
        self._vectors.append(vector)
        places = ((number, k) for k in positions or range(len(nodes)))
        self._places.update(zip(nodes, places, strict=True))

    def build(self, end: int, wanted: Sequence[int]) -> ca.MX:
        """Build the nodes before `end`, and return the wanted ones as a column."""
        batch = [k for k in range(self._built, end) if self._operands[k]]
        self._built = end
        small = sum(len(self._operands[k]) for k in batch) + len(wanted) <= _ONE_BY_ONE
        groups: dict[tuple[int, int], list[int]] = defaultdict(list)
        for k in batch:
            groups[self._depths[k], self._ops[k]].append(k)
        for (_, op), nodes in sorted(groups.items()):
            operands = [self._operands[k] for k in nodes]
            if small or sum(map(len, operands)) < _NARROW:
                for k in nodes:
                    self.bind([k], self._one(k))
            elif op == SUM:
                self.bind(nodes, self._sums(nodes, operands))
            else:
                self.bind(nodes, _apply(op, [self._gather(c) for c in zip(*operands, strict=True)]))
        return ca.vcat([self._scalar(k) for k in wanted]) if small else self._gather(wanted)

    def _scalar(self, node: int) -> ca.MX:
        if self._ops[node] == CONSTANT:
            return ca.MX(self._numbers[node])
        number, position = self._places[node]
        if (vector := self._vectors[number]).is_scalar():
            return vector
        self._picks[number] += 1
        if self._picks[number] <= _PICKS:
            return vector.get_nz(False, position)
        if number not in self._split:
            self._split[number] = ca.vertsplit(vector)
        return self._split[number][position]

    def _one(self, node: int) -> ca.MX:
        operands = [self._scalar(k) for k in self._operands[node]]
        if self._ops[node] != SUM:
            return _apply(self._ops[node], operands)
        pairs = zip(self._numbers[node], operands, strict=True)
        terms = [term if w == 1 else BY_NAME["mul"].build(ca.MX(w), term) for w, term in pairs]
        return ca.densify(folded(BY_NAME["add"].build, terms))

    def _gather(self, nodes: Sequence[int]) -> ca.MX:
        numbers, positions = np.array([self._places.get(k, (-1, k)) for k in nodes]).T
        order, parts = np.argsort(numbers, kind="stable"), []
        for group in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            own, number = positions[group].tolist(), numbers[group[0]]
            if number < 0:
                parts.append(ca.MX(ca.DM([self._numbers[k] for k in own])))
            elif len(own) == 1:
                parts.append(self._scalar(nodes[group[0]]))
            else:
                parts.append(ca.vec(self._vectors[number].get_nz(False, own)))
        stacked = ca.vcat(parts)
        in_order = (order[1:] > order[:-1]).all()
        return stacked if in_order else stacked.get_nz(False, np.argsort(order).tolist())

    def _sums(self, nodes: list[int], operands: list[Sequence[int]]) -> ca.MX:
        terms, columns = np.unique(list(chain.from_iterable(operands)), return_inverse=True)
        weights = list(chain.from_iterable(self._numbers[k] for k in nodes))
        starts = np.cumsum([0, *map(len, operands)])
        matrix = sp.csr_array((weights, columns, starts), (len(nodes), len(terms)))
        return ca.densify(shapes.constant(matrix, "A coefficient") @ self._gather(terms.tolist()))


def _apply(op: int, operands: list[ca.MX]) -> ca.MX:
    return ca.densify(TABLE[op].build(*operands))
