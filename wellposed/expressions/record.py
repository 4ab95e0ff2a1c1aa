"""Turn an MX or SX function into a tape, with the functions that it calls written out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import casadi as ca
import numpy as np

from wellposed._types import Floats, Indices
from wellposed.expressions.graph import callee, codes, numbers, pattern, positions, spans, steps
from wellposed.expressions.operations.table import BY_CODE, BY_TAG
from wellposed.expressions.tape import CONSTANT, INPUT, LINEAR, OPAQUE, SMOOTH, SUM, Tape

# A product or a call that would take more operands than this is not written out (about 1 GB).
MAX_OPERANDS = 20_000_000

# A node's nonzeros: their entries (integers) or, for data that needs no entries yet, their values.
Nonzeros = np.ndarray


_SAME = codes("ASSIGN LIFT PRINTME RESHAPE SPARSITY_CAST MONITOR ASSERTION DUMP")
_JOINS = codes("VERTCAT HORZCAT DIAGCAT")
_SPLITS = codes("VERTSPLIT HORZSPLIT DIAGSPLIT")
_NOT, _COPYSIGN = BY_CODE[ca.OP_NOT].number, BY_CODE[ca.OP_COPYSIGN].number


def record(function: ca.Function) -> Tape:
    """The tape of a function that has no free symbols."""
    return _Recorder(function, {}).tape


def _is_data(values: Nonzeros) -> bool:
    return values.dtype.kind == "f"


def _locate(matrix: ca.MX, rows: Indices, columns: Indices) -> Indices:
    """Which nonzero of a matrix lies at each of these places; -1 if none does."""
    keys = columns * matrix.size1() + rows
    if matrix.is_dense():
        return keys
    own_rows, own_columns = pattern(matrix)
    own = np.append(own_columns * matrix.size1() + own_rows, np.iinfo(np.intp).max)
    found = np.searchsorted(own, keys)
    return np.where(own[found] == keys, found, -1)


def _unmarked(tape: Tape) -> Tape:
    """With one entry for each operation that `graph.mark` has marked, and its body unused."""
    ops, tests = tape.ops, np.flatnonzero(tape.ops == _NOT)
    if not len(tests := tests[ops[tape.operand(tests)] == _COPYSIGN]):
        return tape
    root, length, links = tape.operand(tests), np.zeros(len(tests), np.intp), []
    for _ in range(3):  # from the last operand back to the value
        on = ops[root] == _COPYSIGN
        links.append(np.zeros_like(root))
        links[-1][on], root[on] = tape.operand(root[on], 1), tape.operand(root[on])
        length += on
    tags, zero = tape.values[root], (ops[root] == CONSTANT) & (tape.values[root] != 0)
    which = np.full(len(tape), -1)
    which[tests[zero]] = np.flatnonzero(zero)
    sums = np.flatnonzero((ops == SUM) & (tape.counts == 2))
    sums = sums[(which[tape.operand(sums, 1)] >= 0) & (tape.weights[tape.starts[sums]] == 1)]
    own, starts = which[tape.operand(sums, 1)], tape.starts[sums]
    kept = np.ones(len(tape.operands), bool)
    for tag in np.unique(tags[own]).tolist():
        if (operation := BY_TAG.get(tag)) is not None and not operation.is_note:
            arity = operation.arity
            fits = (tags[own] == tag) & (length[own] == arity + 1)
            fits &= links[arity][own] == tape.operands[starts]
            for k in range(arity):
                tape.operands[starts[fits] + k] = links[arity - 1 - k][own[fits]]
            kept[starts[fits] + 1], tape.weights[starts[fits] + 1] = arity == 2, 1
            ops[sums[fits]], tape.counts[sums[fits]] = operation.number, arity
    # Where CasADi has simplified the value away, or the record is missing, the mark is plain zero.
    tests = tests[zero]
    kept[tape.starts[tests]] = False
    ops[tests], tape.values[tests], tape.counts[tests] = CONSTANT, 0, 0
    return replace(tape, operands=tape.operands[kept], weights=tape.weights[kept])


class _Recorder:
    def __init__(self, function: ca.Function, called: dict[int, tuple[ca.Function, Tape]]) -> None:
        self._called, self._size = called, 0
        self._parts: list[tuple[np.ndarray, ...]] = []
        self._edges = np.cumsum([0, *map(function.nnz_in, range(function.n_in()))]).tolist()
        self._results = np.cumsum([0, *map(function.nnz_out, range(function.n_out()))]).tolist()
        self._zero = self._edges[-1]
        self._leaves(INPUT, np.full(self._zero, np.nan))
        self._leaves(CONSTANT, np.zeros(1))
        self._outputs = np.full(self._results[-1], self._zero)
        (self._scalars if function.is_a("SXFunction") else self._matrices)(function)
        ops, values, counts, operands, weights = map(np.concatenate, zip(*self._parts, strict=True))
        tape = Tape(self._zero, ops, values, counts, operands, weights, self._outputs)
        self.tape = _unmarked(tape).fused().with_squares()

    def _append(self, *columns: np.ndarray) -> Indices:
        """New entries, from their ops, values, counts, operands and weights."""
        self._parts.append(columns)
        self._size += len(columns[0])
        return np.arange(self._size - len(columns[0]), self._size)

    def _leaves(self, op: int, values: Nonzeros) -> Indices:
        none = np.zeros(len(values), np.intp)
        return self._append(none + op, values, none, none[:0], values[:0])

    def _new(
        self, op: int, counts: Indices, operands: Indices, weights: Floats | None = None
    ) -> Indices:
        size, weights = len(counts), np.ones(len(operands)) if weights is None else weights
        return self._append(np.full(size, op), np.full(size, np.nan), counts, operands, weights)

    def _entries(self, values: Nonzeros) -> Indices:
        return self._leaves(CONSTANT, values) if _is_data(values) else values

    def _apply(self, code: int, *arguments: Nonzeros) -> Indices:
        """One of CasADi's operations entry by entry. A scalar stands for as many as needed."""
        operation, size = BY_CODE[code], max(map(len, arguments)) * all(map(len, arguments))
        operands = np.empty((size, len(arguments)), np.intp)
        for k, argument in enumerate(arguments):
            operands[:, k] = self._entries(argument)
        counts, weights = np.full(size, len(arguments)), np.empty(operands.shape)
        weights[:] = operation.weights or 1
        op = SUM if operation.weights else operation.number
        return self._new(op, counts, operands.ravel(), weights.ravel())

    def _sums(
        self, size: int, targets: Indices, terms: Nonzeros, weights: Floats | None = None
    ) -> Indices:
        """`size` sums, where each term goes to the one that `targets` names."""
        terms = self._entries(terms)
        weights = np.ones(len(terms)) if weights is None else weights
        kept = (weights != 0) & (terms != self._zero) & (targets >= 0)
        if not kept.all():
            targets, terms, weights = targets[kept], terms[kept], weights[kept]
        if (targets[1:] < targets[:-1]).any():
            order = np.argsort(targets, kind="stable")
            terms, weights = terms[order], weights[order]
        counts, found = np.bincount(targets, minlength=size), np.full(size, self._zero)
        found[counts > 0] = self._new(SUM, counts[counts > 0], terms, weights)
        return found

    def _total(self, terms: Nonzeros) -> Indices:
        return self._sums(1, np.zeros(len(terms), np.intp), terms)

    def _products(self, size: int, targets: Indices, left: Nonzeros, right: Nonzeros) -> Indices:
        if _is_data(left):
            return self._sums(size, targets, right, left)
        if _is_data(right):
            return self._sums(size, targets, left, right)
        kept = (left != self._zero) & (right != self._zero)
        return self._sums(size, targets[kept], self._apply(ca.OP_MUL, left[kept], right[kept]))

    def _plus(self, base: Nonzeros, more: Indices) -> Indices:
        return more if _is_data(base) and not base.any() else self._apply(ca.OP_ADD, base, more)

    def _unknown(self, op: int, size: int, *arguments: Nonzeros) -> Indices:
        """`size` entries, each of which may depend on all of the arguments."""
        operands = np.concatenate([[self._zero], *(a for a in arguments if not _is_data(a))])
        hub = self._new(op, np.array([len(operands)]), operands)
        return self._new(LINEAR, np.ones(size, np.intp), hub.repeat(size))

    def _unknown_product(self, op: int, size: int, left: Nonzeros, right: Nonzeros) -> Indices:
        factors = self._unknown(LINEAR, 1, left), self._unknown(LINEAR, 1, right)
        return self._unknown(LINEAR, size, self._apply(op, *factors))

    def _take(self, values: Nonzeros, where: Indices) -> Nonzeros:
        if len(where) and where.min() < 0:
            values = np.append(values, 0.0 if _is_data(values) else self._zero)
        return values[where]

    def _scalars(self, function: ca.Function) -> None:
        slots: dict[int, int] = {}
        ops: list[int] = []
        counts: list[int] = []
        operands: list[int] = []
        weights: list[float] = []
        constants: dict[int, float] = {}
        for op, inputs, outputs, node in steps(function):
            if op == ca.OP_INPUT:
                slots[outputs[0]] = self._edges[node[0]] + node[1]
            elif op == ca.OP_OUTPUT:
                self._outputs[self._results[node[0]] + node[1]] = slots[inputs[0]]
            elif op in _SAME:
                slots[outputs[0]] = slots[inputs[0]]
            else:
                read, signs = [slots[slot] for slot in inputs], tuple[float, ...]()
                if op == ca.OP_CONST:
                    op, constants[len(ops)] = CONSTANT, node
                elif (operation := BY_CODE.get(op)) is None:
                    op, read = OPAQUE, [self._zero, *read]
                else:
                    op = SUM if (signs := operation.weights) else operation.number
                for slot in outputs:
                    slots[slot] = self._size + len(ops)
                    ops.append(op)
                    counts.append(len(read))
                    operands += read
                    weights += signs or [1.0] * len(read)
        values = np.full(len(ops), np.nan)
        values[list(constants)] = list(constants.values())
        kinds, sizes, reads = (np.array(part, np.intp) for part in (ops, counts, operands))
        self._append(kinds, values, sizes, reads, np.array(weights, float))

    def _matrices(self, function: ca.Function) -> None:
        slots: dict[int, Nonzeros] = {-1: np.zeros(0)}
        for op, inputs, outputs, node in steps(function):
            if op == ca.OP_INPUT:
                info = node.info()
                start = self._edges[info["ind"]] + info["offset"]
                slots[outputs[0]] = np.arange(start, start + node.nnz())
                continue
            arguments = [slots[slot] for slot in inputs]
            if op == ca.OP_OUTPUT:
                info = node.info()
                start = self._results[info["ind"]] + info["offset"]
                self._outputs[start : start + len(arguments[0])] = self._entries(arguments[0])
                continue
            if op == ca.OP_CALL:
                results = self._call(node.which_function(), arguments)
            elif op in _SPLITS:
                results = [arguments[0][a:b] for a, b in pairwise(node.info()["offset"])]
            else:
                results = [self._matrix(op, node, arguments)]
            slots.update(pair for pair in zip(outputs, results, strict=True) if pair[0] >= 0)

    def _call(self, function: ca.Function, arguments: Sequence[Nonzeros]) -> list[Nonzeros]:
        sizes = [function.nnz_out(k) for k in range(function.n_out())]
        if (found := callee(function)) is not None:
            inner, copies = found
            if (key := hash(inner)) not in self._called:
                self._called[key] = inner, _Recorder(inner, self._called).tape
            tape = self._called[key][1]
            if copies * len(tape.operands) + self._size <= MAX_OPERANDS:
                given = [
                    self._entries(a) if len(a) else np.full(function.nnz_in(k), self._zero)
                    for k, a in enumerate(arguments)
                ]
                results = self._embed(tape, copies, given)
                edges = np.cumsum([0, *sizes]) // copies
                return [results[:, a:b].ravel() for a, b in pairwise(edges)]
        return [self._unknown(OPAQUE, size, *arguments) for size in sizes]

    def _embed(self, tape: Tape, copies: int, arguments: Sequence[Indices]) -> Indices:
        """Copy another tape onto this one, and return the outputs of each copy."""
        own = slice(tape.inputs + 1, None)
        count = len(tape) - tape.inputs - 1
        renamed = np.hstack([
            *(argument.reshape(copies, len(argument) // copies) for argument in arguments),
            np.full((copies, 1), self._zero),
            self._size + np.arange(copies * count).reshape(copies, count),
        ])  # fmt: skip
        ops, values, counts = (
            np.tile(a[own], copies) for a in (tape.ops, tape.values, tape.counts)
        )
        operands = renamed[:, tape.operands].ravel()
        self._append(ops, values, counts, operands, np.tile(tape.weights, copies))
        return renamed[:, tape.outputs]

    def _matrix(self, op: int, node: ca.MX, arguments: list[Nonzeros]) -> Nonzeros:
        if op == ca.OP_CONST:
            return numbers(node)
        first, size = arguments[0], node.nnz()
        if op in BY_CODE:
            if not size:
                return np.zeros(0)
            found = self._apply(op, *(a if len(a) else np.zeros(1) for a in arguments))
            return found if len(found) == size else found.repeat(size)
        if op in _SAME:
            return first
        if op in _JOINS:
            same = all(map(_is_data, arguments))
            return np.concatenate(arguments if same else [self._entries(a) for a in arguments])
        match op:
            case ca.OP_GETNONZEROS:
                return self._take(first, positions(node.info()))
            case ca.OP_SETNONZEROS:
                where, found = positions(node.info()), self._entries(first).copy()
                found[where[where >= 0]] = self._entries(arguments[1])[where >= 0]
                return found
            case ca.OP_ADDNONZEROS:
                return self._plus(first, self._sums(size, positions(node.info()), arguments[1]))
            case ca.OP_TRANSPOSE if node.is_dense():
                return first.reshape(node.shape).ravel("F")
            case ca.OP_TRANSPOSE:
                return first[np.argsort(pattern(node.dep(0))[0], kind="stable")]
            case ca.OP_PROJECT:
                return self._take(first, _locate(node.dep(0), *pattern(node)))
            case ca.OP_HORZREPMAT:
                return np.tile(first, size // max(len(first), 1))
            case ca.OP_HORZREPSUM if size and len(first) == size * (
                node.dep(0).size2() // node.size2()
            ):
                return self._sums(size, np.arange(len(first)) % size, first)
            case ca.OP_MTIMES:
                return self._plus(first, self._matrix_product(node, *arguments[1:]))
            case ca.OP_DOT:
                return self._products(1, np.zeros(len(first), np.intp), *arguments)
            case ca.OP_BILIN:
                rows, columns = pattern(node.dep(0))
                _, left, right = arguments
                inner = self._products(len(right), columns, first, left[rows])
                return self._products(1, np.zeros(len(right), np.intp), inner, right)
            case ca.OP_RANK1:
                rows, columns = pattern(node)
                left = self._apply(ca.OP_MUL, arguments[1], arguments[2])[rows]
                return self._plus(first, self._apply(ca.OP_MUL, left, arguments[3][columns]))
            case ca.OP_KRON:
                (rows, columns), (height, width) = pattern(node), node.dep(1).shape
                left = first[_locate(node.dep(0), rows // height, columns // width)]
                right = arguments[1][_locate(node.dep(1), rows % height, columns % width)]
                return self._products(size, np.arange(size), left, right)
            case ca.OP_NORM1:
                return self._total(self._apply(ca.OP_FABS, first))
            case ca.OP_NORMF:
                return self._apply(ca.OP_SQRT, self._total(self._apply(ca.OP_SQ, first)))
            case ca.OP_NORMINF if len(first):
                return self._extreme(ca.OP_FMAX, self._apply(ca.OP_FABS, first))
            case ca.OP_MMAX | ca.OP_MMIN if len(first):
                among = self._entries(first)
                among = among if node.dep(0).is_dense() else np.append(among, self._zero)
                return self._extreme(ca.OP_FMAX if op == ca.OP_MMAX else ca.OP_FMIN, among)
            case ca.OP_LOGSUMEXP:
                return self._apply(ca.OP_LOG, self._total(self._apply(ca.OP_EXP, first)))
            case ca.OP_SOLVE:
                return self._unknown_product(ca.OP_DIV, size, *arguments)
            case ca.OP_EINSTEIN:
                return self._plus(first, self._unknown_product(ca.OP_MUL, size, *arguments[1:]))
            case ca.OP_INVERSE | ca.OP_DETERMINANT:
                return self._unknown(SMOOTH, size, first)
            case ca.OP_GETNONZEROS_PARAM:
                where = self._unknown(OPAQUE, 1, *arguments[1:])
                return self._unknown_product(ca.OP_MUL, size, first, where)
        return self._unknown(OPAQUE, size, *arguments)

    def _extreme(self, op: int, among: Indices) -> Indices:
        while (half := len(among) // 2) > 0:
            among = np.append(self._apply(op, among[:half], among[-half:]), among[half:-half])
        return among

    def _matrix_product(self, node: ca.MX, left: Nonzeros, right: Nonzeros) -> Indices:
        a, b, size = node.dep(1), node.dep(2), node.nnz()
        (height, inner), width = a.shape, b.size2()
        if a.is_dense() and b.is_dense() and node.is_dense():
            if size * inner > MAX_OPERANDS:
                return self._unknown_product(ca.OP_MUL, size, left, right)
            shape = width, height, inner
            left = np.broadcast_to(left.reshape(inner, height).T, shape).ravel()
            right = np.broadcast_to(right.reshape(width, 1, inner), shape).ravel()
            return self._products(size, np.arange(size).repeat(inner), left, right)
        (a_rows, a_columns), (b_rows, b_columns) = pattern(a), pattern(b)
        lengths = np.bincount(a_columns, minlength=inner)
        counts = lengths[b_rows]
        if counts.sum() > MAX_OPERANDS:
            return self._unknown_product(ca.OP_MUL, size, left, right)
        taken = spans((lengths.cumsum() - lengths)[b_rows], counts)
        targets = _locate(node, a_rows[taken], b_columns.repeat(counts))
        return self._products(size, targets, left[taken], right.repeat(counts))
