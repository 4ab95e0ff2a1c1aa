"""Read CasADi's expression graphs as formulas, at matrix level and under the user's names."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import casadi as ca
import numpy as np

from wellposed._types import Expression
from wellposed.declaration.parts import FUNCTIONALS, Parts
from wellposed.declaration.symbols import layout_of
from wellposed.expressions.graph import NAMES, positions
from wellposed.expressions.operations import is_a, operation_at
from wellposed.typeset import formula as fm
from wellposed.typeset.formula import Formula
from wellposed.typeset.idioms import RENAMED, entrywise, paired, unfilled
from wellposed.typeset.subscripts import unshuffled

MAX_WEIGHT = 300  # nodes of a formula that is still written out
MAX_TERMS = 16
MAX_STACK = 8
_MAX_DEPTH = 60
_MAX_SUMMANDS = 50_000
_MAX_SCALAR_WORK = 3000

_PLAIN = {"mmin", "mmax", "logsumexp", "kron", "diagcat", *RENAMED}
_MADE_UP = re.compile(r"(fwd|adj|asens|jac|map|mapaccum)\d*(_|$)")  # names that CasADi gives


class Unreadable(Exception):
    """An expression is too long, or has no notation."""


def _selection(indices: np.ndarray, length: int) -> range | tuple[int, ...] | None:
    """Indices along one axis as None (all), a range, or a tuple."""
    first, last = int(indices[0]), int(indices[-1])
    step = int(indices[1]) - first if len(indices) > 1 else 1
    if step > 0 and np.array_equal(indices, np.arange(first, last + 1, step)):
        return None if len(indices) == length else range(first, last + 1, step)
    return tuple(indices.tolist())


def _is_dense(node: Expression) -> bool:
    return bool(node.is_dense() and node.dep(0).is_dense())


def _is_sum(node: ca.MX) -> bool:
    return (applied := operation_at(node)) is not None and len(applied[0].weights) == 2


class Reader:
    """Reads the expressions of one model. `unnamed` gets the shape of each name that it invents."""

    def __init__(self, parts: Parts, symbols: Sequence[ca.MX] = ()) -> None:
        self.unnamed: dict[str, fm.Size] = {}
        self._dynamics = parts.dynamics
        named: dict[str, Any] = {**parts.variables, **parts.parameters}
        layouts = {symbol.name(): layout_of(symbol) for symbol in symbols}
        layouts |= {name: (part.shape, part.axes) for name, part in named.items()}
        self._axes = {name: axes for name, (_, axes) in layouts.items()}
        self._taken = {*layouts, *parts.constants}
        self._constants = dict(parts.constants)
        self._known: dict[int, tuple[Expression, Formula]] = {
            hash(value): (value, Formula("name", value.shape, data=name))
            for name, value in parts.constants.items()
        }
        self._folded = {name: shape for name, (shape, _) in layouts.items() if len(shape) > 2}
        self._index_sets: dict[tuple[int, ...], str] = {}

    def read(self, expression: Expression) -> Formula | None:
        """The formula at matrix level, or else entry by entry; None if neither is short."""
        for attempt in (self._read, self._by_entry):
            try:
                return attempt(expression)
            except Unreadable:
                continue
        return None

    def summary(self, name: str, expression: Expression) -> Formula:
        """An expression as a function of the symbols that it uses."""
        used = {symbol.name() for symbol in ca.symvar(expression)}
        names = [n for n in self._axes if n in used]
        args = [Formula("name", data=name) for name in names[: MAX_STACK + 1]]
        if len(args) > MAX_STACK:
            args[2:] = fm.dots(), Formula("name", data=names[-1])
        return fm.call(name, expression.shape, *args)

    def matched(self, *sides: Formula) -> list[Formula]:
        """The sides of a relation, without the subscripts that only pair equal labels."""
        nodes = [node for side in sides for node in side.nodes()]
        if not any(n.kind == "index" and not n.scalar and n.args[0].axes for n in nodes):
            return list(sides)
        return unshuffled(sides, {name: axis for axis, name in self._index_sets.items()})

    def array(self, values: Any) -> Formula:
        """Numbers as one number if they are all alike, else written out or by name."""
        first = values.flat[0]
        return fm.number(first) if (values == first).all() else self._constant(ca.MX(ca.DM(values)))

    def entries(self, whole: Formula, mask: np.ndarray) -> Formula:
        """The entries that a mask marks, which runs column by column, as one column."""
        return self._index(whole, np.flatnonzero(mask)[:, None])

    def _invent(self, letter: str, shape: fm.Size) -> str:
        name = next(n for k in itertools.count(1) if (n := f"{letter}{k}") not in self._taken)
        self._taken.add(name)
        self.unnamed[name] = shape
        return name

    def _constant(self, e: Expression) -> Formula:
        value = e.to_DM()
        if value.is_empty():
            return Formula("name", (1, 1), data="nothing")
        if value.nnz() == 0 or (value.is_dense() and ca.mmin(value) == ca.mmax(value)):
            return fm.filled(float(value[0]), e.shape)
        for name, known in self._constants.items():
            for turned in (False, True):
                if known.shape == (e.shape[::-1] if turned else e.shape) and ca.is_equal(
                    ca.sparsify(known.to_DM()), ca.sparsify(value.T if turned else value)
                ):
                    named = Formula("name", known.shape, data=name)
                    return fm.transpose(named) if turned else named
        if e.is_row():
            return fm.transpose(self._constant(ca.MX(value.T)))
        if e.size1() <= 4 and e.size2() <= 4:
            return self._matrix([[fm.number(v) for v in row] for row in value.full()])
        name = self._invent("b" if e.is_column() else "A", e.shape)
        self._constants[name] = e
        return Formula("name", e.shape, data=name)

    def _matrix(self, rows: list[list[Formula]]) -> Formula:
        width = len(rows[0])
        lines = [
            r[0] if width == 1 else Formula("stack", (1, width), (*r,), "columns") for r in rows
        ]
        return (
            lines[0] if len(rows) == 1 else Formula("stack", (len(rows), width), (*lines,), "rows")
        )

    def _by_entry(self, e: Expression) -> Formula:
        symbols = ca.symvar(e)
        if max(e.shape) > MAX_STACK or ca.n_nodes(e) > _MAX_SCALAR_WORK:
            raise Unreadable
        function = ca.Function("entries", symbols, [ca.densify(e)])
        if function.nnz_in() + function.sz_w() > _MAX_SCALAR_WORK:
            raise Unreadable
        scalars = [ca.SX.sym("entry", symbol.sparsity()) for symbol in symbols]
        for symbol, entries in zip(symbols, scalars, strict=True):
            for k, entry in enumerate(entries.nonzeros()):
                taken = self._index(self._read(symbol), np.array([[k]]))
                self._known[entry.element_hash()] = entry, taken
        try:
            result = ca.SX(function.call(scalars)[0])
        except RuntimeError as error:  # Some operations have no scalar form.
            raise Unreadable from error
        rows = [[self._read(result[i, j]) for j in range(e.size2())] for i in range(e.size1())]
        if (matrix := self._matrix(rows)).weight > MAX_WEIGHT:
            raise Unreadable
        return matrix

    def _read(self, e: Expression, depth: int = 0) -> Formula:
        key = e.element_hash() if isinstance(e, ca.SX) else hash(e)
        if key not in self._known:
            if depth > _MAX_DEPTH:
                raise Unreadable
            found = self._node(e, lambda child: self._read(child, depth + 1))
            if found.weight > MAX_WEIGHT:
                raise Unreadable
            self._known[key] = e, found  # Holding e keeps its address from being used again.
        return self._known[key][1]

    def _node(self, e: Expression, read: Callable[[Expression], Formula]) -> Formula:
        if e.is_constant():
            return fm.number(float(e)) if isinstance(e, ca.SX) else self._constant(e)
        if e.is_symbolic():
            return Formula("name", e.shape, data=e.name(), axes=self._axes.get(e.name(), ()))
        if isinstance(e, ca.SX) and (e.is_output() or e.is_call()):
            raise Unreadable  # Entry by entry, a call has lost the shapes of its arguments.
        if e.is_output():
            return self._output(e, read)
        op = NAMES[e.op()]
        if _is_sum(e):
            return self._sum(e, read)
        if applied := operation_at(e):
            return entrywise(applied[0], e.shape, unfilled(list(map(read, applied[1]))))
        if op in ("vertcat", "horzcat"):
            blocks = _ends([e.dep(k) for k in range(min(e.n_dep(), MAX_STACK + 1))], MAX_STACK)
            blocks[-1] = e.dep(e.n_dep() - 1)
            parts = tuple(fm.dots(e) if block is None else read(block) for block in blocks)
            return Formula("stack", e.shape, parts, "rows" if op == "vertcat" else "columns")
        if (
            op == "reshape"
            and NAMES.get((taken := e.dep(0)).op()) == "getnonzeros"
            and _is_dense(taken)
        ):
            places = positions(taken.info()).reshape(e.shape, order="F")
            return self._index(read(taken.dep(0)), places)
        args = [read(e.dep(k)) for k in range(e.n_dep())]
        if isinstance(e, ca.SX) or e.is_unary() or e.is_binary():
            return fm.call(op, e.shape, *args)
        return self._structural(op, e, args)

    def _sum(self, e: Expression, read: Callable[[Expression], Formula]) -> Formula:
        summands, pending = [], [(e, 1)]
        while pending:
            node, sign = pending.pop()
            if sign > 0 and _is_sum(node):
                pending += [(node.dep(1), -1 if is_a(node, "sub") else 1), (node.dep(0), 1)]
            else:
                summands.append((node, sign))
            if len(summands) > _MAX_SUMMANDS:
                raise Unreadable
        terms = [
            fm.dots(e) if kept is None else fm.product([fm.number(kept[1]), read(kept[0])])
            for kept in _ends(summands, MAX_TERMS)
        ]
        return fm.total(unfilled(paired(terms)))

    def _output(self, e: Expression, read: Callable[[Expression], Formula]) -> Formula:
        source, which = e.dep(0), e.which_output()
        op = NAMES[source.op()]
        if op == "call":
            return self._call(source, which, e.shape, read)
        if op in ("vertsplit", "horzsplit") and source.dep(0).is_dense():
            first = source.info()["offset"][which] if which else 0
            taken = np.arange(first, first + e.numel()).reshape(e.shape, order="F")
            return self._index(read(source.dep(0)), taken)
        raise Unreadable

    def _call(
        self, node: Expression, which: int, shape: fm.Size, read: Callable[[Expression], Formula]
    ) -> Formula:
        """One output of a CasADi function. Where inputs are left out, the others go by name."""
        function = node.which_function()
        if _MADE_UP.match(name := function.name()):
            raise Unreadable
        if name in FUNCTIONALS.values() and self._dynamics is not None:
            operand, time = read(node.dep(0)), read(node.dep(1))
            begin, end = read(self._dynamics.begin), read(self._dynamics.end)
            if (kind := name.removeprefix("time_")) in ("rate", "integral"):
                ends = (begin, end) * (kind == "integral")
                return Formula(kind, shape, (operand, time, *ends), kind)
            when = read(node.dep(2)) if kind == "at" else begin if kind == "initial" else end
            return Formula("at", shape, (operand, time, when), "at")
        if function.n_out() > 1:
            name += f".{function.name_out(which)}"
        inputs = {key: node.dep(k) for k, key in enumerate(function.name_in())}
        if not any(given.is_empty() for given in inputs.values()):
            return fm.call(name, shape, *map(read, inputs.values()))
        named = [
            Formula("keyword", given.shape, (read(given),), key)
            for k, (key, given) in enumerate(inputs.items())
            if not (given.is_constant() and (given.to_DM().full() == function.default_in(k)).all())
        ]
        return fm.call(name, shape, *named)

    def _structural(self, op: str, e: Expression, args: list[Formula]) -> Formula:
        first, source = args[0], e.dep(0)
        match op:
            case "mtimes":
                return fm.total([first, fm.matmul(args[1:])])
            case "transpose":
                return fm.transpose(first)
            case "reshape" if e.is_vector() and source.is_vector():
                return fm.transpose(first)
            case "reshape" if e.is_column():
                return fm.call("vec", e.shape, first)
            case "reshape":
                return fm.call("reshape", e.shape, first, *map(fm.number, e.shape))
            case "dot" if first == args[1]:
                return fm.call("sumsqr", e.shape, first)
            case "dot":
                return fm.inner(*args)
            case "normf":
                return fm.call("norm_2" if source.is_vector() else "norm_fro", e.shape, first)
            case "bilin":
                return fm.matmul([fm.transpose(args[1]), first, args[2]])
            case "solve":
                matrix = fm.transpose(args[1]) if e.info()["tr"] else args[1]
                inverse = fm.call("inv", matrix.shape, matrix)
                identity = e.dep(0).is_constant() and ca.sparsify(e.dep(0).to_DM()).is_eye()
                return inverse if identity else fm.matmul([inverse, first])
            case "project" if source.sparsity().is_subset(e.sparsity()):
                return first
            case "sparsity_cast" if source.is_dense() and e.sparsity() == _diagonal(source):
                return fm.call("diag", e.shape, first)
            case "horzrepmat" if source.is_column():
                return fm.matmul([first, fm.ones((1, e.size2()))])
            case "getnonzeros" if _is_dense(e):
                return self._index(first, positions(e.info()).reshape(e.shape, order="F"))
            case _ if op in _PLAIN:
                return fm.call(RENAMED.get(op, op), e.shape, *args)
        raise Unreadable

    def _index(self, whole: Formula, taken: np.ndarray) -> Formula:
        """The entries of `whole` at these column-by-column positions."""
        if taken.min() < 0:
            raise Unreadable
        if whole.scalar:
            return fm.product([whole, fm.ones(taken.shape)])
        if taken.size > 1 and (taken == taken.flat[0]).all():
            return fm.product([self._index(whole, taken[:1, :1]), fm.ones(taken.shape)])
        if whole.kind == "name" and whole.data in self._folded:
            return self._unfolded(whole, taken)
        columns, rows = np.divmod(taken, whole.shape[0])
        if (rows == rows[:, :1]).all() and (columns == columns[:1]).all():
            axes = [_selection(rows[:, 0], whole.shape[0]), _selection(columns[0], whole.shape[1])]
            if axes == [None, None]:
                return whole
            if whole.shape[1] == 1 and taken.shape[1] > 1:  # a column, repeated by broadcasting
                return fm.matmul([self._index(whole, taken[:, :1]), fm.ones((1, taken.shape[1]))])
            chosen = axes[: 1 if whole.shape[1] == 1 == taken.shape[1] else 2]
            return Formula("index", taken.shape, (whole,), tuple(map(self._short, chosen)))
        if (rows == rows[:1]).all() and (columns == columns[:, :1]).all():
            return fm.transpose(self._index(whole, taken.T))
        if taken.shape[1] > 1:
            raise Unreadable
        on_diagonal = whole.shape == (len(taken),) * 2 and (rows == columns).all()
        if on_diagonal and _selection(rows[:, 0], len(taken)) is None:
            return fm.call("diag", taken.shape, whole)
        return self._index(fm.call("vec", (whole.shape[0] * whole.shape[1], 1), whole), taken)

    def _unfolded(self, whole: Formula, taken: np.ndarray) -> Formula:
        """Entries of a symbol with over two axes, which CasADi holds as a matrix."""
        shape, flat = self._folded[whole.data], taken.ravel(order="F")
        along = [np.array(list(dict.fromkeys(k))) for k in np.unravel_index(flat, shape, "F")]
        if math.prod(map(len, along)) == len(flat):
            block = np.ravel_multi_index(np.ix_(*along), shape, order="F")
            if (block.ravel(order="F") == flat).all():
                axes = map(self._short, map(_selection, along, shape))
                return Formula("index", taken.shape, (whole,), tuple(axes))
        matrix = fm.call("reshape", whole.shape, whole, *map(fm.number, whole.shape))
        return self._index(matrix, taken)

    def _short(self, axis: range | tuple[int, ...] | None) -> range | tuple[int, ...] | str | None:
        if not isinstance(axis, tuple) or len(axis) <= MAX_STACK:
            return axis
        if axis not in self._index_sets:
            self._index_sets[axis] = self._invent("I", (len(axis), 0))
        return self._index_sets[axis]


def _diagonal(vector: Expression) -> ca.Sparsity:
    return ca.Sparsity.diag(vector.numel()) if vector.is_vector() else ca.Sparsity()


def _ends(items: Sequence[Any], limit: int) -> list[Any]:
    """All of a short list; of a long one the first two, None and the last."""
    return list(items) if len(items) <= limit else [*items[:2], None, items[-1]]
