"""Sparse derivatives by the chain rule on a tape, a whole stage at a time.

The sums and constant factors between nonlinear operations are multiplied out once. What is left
are the *arguments* of those operations, each a weighted sum of inputs and earlier results. With
g the gradient of an argument, d the operation's derivative by it, and λ the operation's adjoint:

    g        = Σ weight · d · g      over the arguments of the earlier operations in its sum
    Hessian  = Σ λ · d² · g gᵀ       over the pairs of arguments of each operation

Each sum is one sparse product whose pattern is found once. No pattern is coloured, so the cost is
that of the nonzeros, however long a row is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._copies import altered
from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices, Mask, SparseMatrix
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.dense import SparseFunction
from wellposed.expressions.differentiate import jtimes
from wellposed.expressions.graph import grouped, spans
from wellposed.expressions.linear import TooLarge
from wellposed.expressions.operations.table import BY_NAME, TABLE
from wellposed.expressions.tape import CONSTANT, SUM, Stage, Tape

# A product may have this many terms for each operand of the tape, and this many in all (1 GB).
# Past that, many operations share long gradients, and sweeps in a few directions cost less.
_TERMS_EACH, _TERMS = 12, 20_000_000

Rule = Callable[..., Sequence[Floats | float] | Floats]

_MUL, _DIV, _SQ, _POW = (BY_NAME[name].number for name in ("mul", "div", "sq", "pow"))
# For f(a, b): f, its derivatives by a and by b, and those by a and b and twice by b.
_BINARY: dict[int, Rule] = {
    _MUL: lambda a, b: (a * b, b, a, 1.0, 0.0),
    _DIV: lambda a, b: (v := a / b, d := 1 / b, -v * d, -d * d, 2 * v * d * d),
}


def _rule(op: int, last: Floats, curved: bool) -> Rule:
    """An operation's values and, if `curved`, its first and second derivatives by its arguments.

    `last` has the last operand's values, where they are constants.
    """
    size, power = len(last), float(last[0])
    if op == _POW and (last == power).all() and power not in (0, 1):
        factors = enumerate([1, power, power * (power - 1)])
        return lambda a, _, terms=tuple(factors): [c * a ** (power - k) for k, c in terms]
    if op in _BINARY:
        return _BINARY[op] if curved else lambda a, b: [a * b if op == _MUL else a / b]
    if op == _SQ:
        return lambda a: (a * a, 2 * a, 2.0)
    operands = [ca.MX.sym("operand", size) for _ in range(TABLE[op].arity)]
    parts = [TABLE[op].build(*operands)]
    for _ in range(2 * curved):
        parts.append(jtimes(parts[-1], operands[0], ca.MX.ones(size)))
    compiled = Compiled(operands, ca.vertcat(*map(ca.densify, parts)))
    return lambda *values: compiled(*values).reshape(len(parts), size)


def is_differentiable(tape: Tape, varies: Mask) -> bool:
    """Whether each operation is a sum, a product, a quotient or a function of one argument."""

    def is_known(stage: Stage) -> bool:
        operation = stage.operation
        fixed = operation.arity == 1 or not varies[stage.last].any()
        return bool(fixed and (operation.codes or operation.body))

    return all(stage.op in (SUM, *_BINARY) or is_known(stage) for stage in tape.stages)


def _matrix(data: Floats, columns: Indices, starts: Indices, width: int) -> SparseMatrix:
    parts = data, columns.astype(np.int32), starts.astype(np.int32)
    return sp.csr_array(parts, (len(starts) - 1, width))


def _starts(counts: Indices) -> Indices:
    return np.append(0, counts.cumsum())


class _Step(NamedTuple):
    """It gives some entries from their operands, and the derivatives by these `arguments`."""

    rule: Rule
    entries: Indices | slice
    operands: list[Indices | slice]
    arguments: list[slice]


class _Sweep(NamedTuple):
    """At one point: by argument, d and d²; and the nonzeros of each g, and of each d · g."""

    point: Floats
    first: Floats
    second: Floats
    gradients: Floats
    products: Floats


def _run(indices: Indices) -> Indices | slice:
    """The same indices as a slice, where they are one."""
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    even = step > 0 and (np.diff(indices) == step).all()
    return slice(int(indices[0]), int(indices[-1]) + 1, step) if even else indices


class ChainRule:
    """The derivatives of a tape's outputs, f and then the rows, by its first `n` inputs.

    Raises `TooLarge`, here or when the Hessian is first asked for, if another way is cheaper.
    The inputs count as the first `n` arguments, with d = 1.
    """

    def __init__(self, tape: Tape, varies: Mask, n: int) -> None:
        self._tape, self._n, self._last = tape, n, list[_Sweep]()
        self._most = min(_TERMS_EACH * len(tape.operands), _TERMS)
        owners, entries, edges, links = self._read(varies)
        # Each operation's result stands for its one or two arguments.
        count = len(owners)
        own = sp.csr_array((np.ones(count), (owners, np.arange(count))), (len(tape), count))
        sums = self._multiplied_out(links, np.append(entries, tape.outputs)) @ own
        self._outputs = sums[count - n :]
        self._columns, self._ends = np.arange(n), np.arange(n + 1)  # the pattern of each g
        self._levels: list[tuple[slice, SparseMatrix, slice, SparseMatrix, Indices]] = []
        for a, b in pairwise(edges):
            level = sums[a - n : b - n]
            rows, columns, product = self._spread(level, by_column=False)
            nonzeros = slice(len(self._columns), len(self._columns) + len(rows))
            self._levels.append((slice(a, b), level.T, nonzeros, product, rows + a))
            self._columns = np.append(self._columns, columns)
            lengths = np.bincount(rows, minlength=b - a)
            self._ends = np.append(self._ends, nonzeros.start + lengths.cumsum())
        _, self._support, self._gradient = self._spread(self._outputs[:1], by_column=False)
        rows, columns, jacobian = self._spread(self._outputs[1:], by_column=True)
        self.jacobian = SparseFunction(
            rows, columns, lambda x, p: jacobian @ self._sweep(x, p).products
        )

    def _read(self, varies: Mask) -> tuple[Indices, Indices, list[int], SparseMatrix]:
        """Plan the evaluation, and number the arguments so that each needs only earlier levels.

        Return each argument's operation and its entry, the levels' edges, and a matrix that takes
        a linear entry to its operands and any other to itself.
        """
        tape, size = self._tape, len(self._tape)
        operands, weights = tape.operands.copy(), tape.weights.copy()
        known = np.isfinite(tape.values) & (tape.ops == CONSTANT)
        depth, self._atoms = np.zeros(size, np.intp), np.arange(size) < self._n
        parts = []
        for stage in tape.stages:
            entries, below = stage.entries, np.maximum.reduceat(depth[stage.operands], stage.starts)
            curved = varies[entries] & (stage.op != SUM)
            if stage.op in _BINARY:
                (a, b), at = (stage.first, stage.last), tape.starts[entries]
                by_a, by_b = known[a] & (stage.op == _MUL), known[b] & (tape.values[b] != 0)
                factor = tape.values[b] ** (1 if stage.op == _MUL else -1)
                by_b = known[b] if stage.op == _MUL else by_b & np.isfinite(factor)
                weights[at], weights[at + 1] = factor, tape.values[a]
                curved &= ~(by_a | by_b)
            depth[entries], self._atoms[entries] = below + curved, curved
            if stage.op == SUM or not curved.all():
                parts.append((0, stage, entries[~curved]))
            if curved.any():
                parts.append((int(below[curved].max()) + 1, stage, entries[curved]))
                depth[entries[curved]] = parts[-1][0]

        owners, arguments, edges, places = [np.arange(self._n)], [], [self._n], {}
        self._pairs: list[tuple[Indices, Indices]] = []
        for k in sorted((k for k, part in enumerate(parts) if part[0]), key=lambda k: parts[k][0]):
            level, stage, entries = parts[k]
            edges += edges[-1:] * (level + 1 - len(edges))
            sides = range(1 + (stage.op in _BINARY))
            ends = edges[-1] + len(entries) * np.arange(len(sides) + 1)
            places[k], edges[-1] = [slice(*pair) for pair in pairwise(ends.tolist())], ends[-1]
            owners += [entries for _ in sides]
            arguments += [tape.operand(entries, side) for side in sides]
            # The first argument's d² is by itself and the last argument, which may be the same.
            first, last = np.arange(*ends[:2]), np.arange(*ends[-2:])
            self._pairs += [(first, last), *[(last, last)] * (stage.op == _DIV)]
        needed = tape.reached(np.flatnonzero(self._atoms))
        self._steps = [
            self._step(stage.op, entries[needed[entries]], places.get(k, []))
            for k, (_, stage, entries) in enumerate(parts)
            if needed[entries].any()
        ]
        linear = varies & ~self._atoms
        kept = linear.repeat(tape.counts) & varies[operands]
        links = _matrix(np.where(kept, weights, 0), operands, _starts(tape.counts), size)
        links = links + sp.diags_array(1.0 * self._atoms, format="csr")
        return np.concatenate(owners), np.concatenate([owners[0][:0], *arguments]), edges, links

    def _step(self, op: int, entries: Indices, arguments: list[slice]) -> _Step:
        tape, counts = self._tape, self._tape.counts[entries]
        if op != SUM:
            operands = [_run(tape.operand(entries, side)) for side in range(counts[0])]
            last = tape.values[operands[-1]]
            return _Step(_rule(op, last, bool(arguments)), _run(entries), operands, arguments)
        edges = spans(tape.starts[entries], counts)
        sums = _matrix(tape.weights[edges], tape.operands[edges], _starts(counts), len(tape))
        return _Step(lambda values: [sums @ values], _run(entries), [slice(None)], [])

    def _multiplied_out(self, links: SparseMatrix, entries: Indices) -> SparseMatrix:
        found, lengths = links[entries], np.diff(links.indptr)
        while not self._atoms[found.indices].all():
            self._afford(lengths[found.indices])
            found = found @ links
        return found

    def _afford(self, counts: Indices, held: int = 0) -> None:
        checkpoint()
        if counts.sum() + held > self._most:
            raise TooLarge

    def _spread(self, sums: SparseMatrix, by_column: bool) -> tuple[Indices, Indices, SparseMatrix]:
        """The pattern of the gradients of these sums, and what makes their nonzeros from d · g."""
        counts, height = np.diff(self._ends)[sums.indices], max(sums.shape[0], 1)
        self._afford(counts, len(self._columns))
        sources = spans(self._ends[sums.indices], counts)
        rows = np.arange(sums.shape[0]).repeat(np.diff(sums.indptr)).repeat(counts)
        columns = self._columns[sources]
        keys = columns * height + rows if by_column else rows * self._n + columns
        keys, order, starts = grouped(keys)
        product = _matrix(sums.data.repeat(counts)[order], sources[order], starts, self._ends[-1])
        rows, columns = np.divmod(keys, height)[::-1] if by_column else np.divmod(keys, self._n)
        return rows, columns, product

    @cached_property
    def _slopes(self) -> Floats:
        """The gradients of the first level, whose arguments are linear."""
        return np.asarray(self._levels[0][3] @ np.ones(self._n))

    @np.errstate(all="ignore")
    def _sweep(self, x: Floats, p: Floats) -> _Sweep:
        point = np.concatenate([x, p])
        for last in self._last:
            if np.array_equal(last.point, point):
                return last
        values, (first, second) = self._tape.values.copy(), np.empty((2, len(self._ends) - 1))
        values[: len(point)] = point
        for rule, entries, operands, arguments in self._steps:
            values[entries], *derivatives = rule(*(values[k] for k in operands))
            for k, place in enumerate(arguments):
                first[place], second[place] = derivatives[k :: len(arguments)]
        gradients, products = np.empty((2, len(self._columns)))
        gradients[: self._n] = products[: self._n] = 1
        for k, (_, _, nonzeros, product, owners) in enumerate(self._levels):
            gradients[nonzeros] = product @ products[: nonzeros.start] if k else self._slopes
            np.multiply(gradients[nonzeros], first.take(owners), out=products[nonzeros])
        self._last = [sweep := _Sweep(point, first, second, gradients, products)]
        return sweep

    def gradient(self, x: Floats, p: Floats) -> Floats:
        """The gradient of f."""
        dense = np.zeros(self._n)
        dense[self._support] = self._gradient @ self._sweep(x, p).products
        return dense

    @cached_property
    def hessian(self) -> SparseFunction:
        """The upper triangle for sigma f + y'g, as a function of (x, p, sigma, y)."""
        none, ends, lengths = np.zeros(0, np.intp), self._ends, np.diff(self._ends)
        a, b = (np.concatenate([none, *(pair[k] for pair in self._pairs)]) for k in (0, 1))
        # Each nonzero of a's gradient meets those of b's, or those from itself on if b is a.
        left, pair = spans(ends[a], lengths[a]), a.repeat(lengths[a])
        other = b.repeat(lengths[a])
        begins = np.where(pair == other, left, ends[other])
        counts = ends[other + 1] - begins
        self._afford(counts)
        right, term = spans(begins, counts), np.arange(len(left)).repeat(counts)
        i, j = self._columns[left][term], self._columns[right]
        if len(twice := np.flatnonzero((i == j) & (pair != other)[term])):
            i, j, right, term = (np.append(part, part[twice]) for part in (i, j, right, term))
        keys, order, starts = grouped(np.maximum(i, j) * self._n + np.minimum(i, j))
        right, sums = right[order], _matrix(np.zeros(len(order)), term[order], starts, len(left))
        outputs = self._outputs.T

        @np.errstate(all="ignore")
        def evaluate(x: Floats, p: Floats, sigma: float, y: Floats) -> Floats:
            sweep, adjoint = self._sweep(x, p), outputs @ np.append(sigma, y)
            for arguments, level, *_ in self._levels[:0:-1]:
                adjoint += level @ (adjoint[arguments] * sweep.first[arguments])
            weights = (adjoint * sweep.second).take(pair)
            weights *= sweep.gradients.take(left)
            return np.asarray(altered(sums, data=sweep.gradients.take(right)) @ weights)

        return SparseFunction(*np.divmod(keys, self._n)[::-1], evaluate)
