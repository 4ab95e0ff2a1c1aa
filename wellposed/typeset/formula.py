"""Formulas as people write them. The constructors undo the noise of an expression graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any

from wellposed.declaration.labels import Axes

Size = tuple[int, int]
SCALAR = (1, 1)


@dataclass(frozen=True)
class Formula:
    """One node. What `data` holds depends on `kind`:

    number, name: the value or the name. product (entry by entry): the numeric factor. call: the
    function's name. relation: its sign. index: a range, tuple, name or None (all) for each axis.
    stack: "rows" or "columns". keyword: an argument's name. The others have none: ones, dots, sum,
    matmul, transpose, power, divide, cases (test, then, otherwise) and gradient (variable, scalar).
    rate, integral and at take an expression, the time, and then the ends or the time of the value.
    """

    kind: str
    shape: Size = SCALAR
    args: tuple[Formula, ...] = ()
    data: Any = None
    axes: Axes = field(default=(), compare=False)  # the labels of a name

    @cached_property
    def weight(self) -> int:
        """The number of nodes when written out."""
        return 1 + sum(arg.weight for arg in self.args)

    @cached_property
    def kinds(self) -> set[str]:
        """The kinds of all its nodes."""
        return {self.kind}.union(*(arg.kinds for arg in self.args))

    def nodes(self) -> Iterator[Formula]:
        yield self
        for arg in self.args:
            yield from arg.nodes()

    def subscripts(self) -> Iterator[tuple[Any, Any]]:
        """Of an index: for each axis what is taken, and that axis's labels or None."""
        return zip_longest(self.data, self.args[0].axes)

    @property
    def scalar(self) -> bool:
        return self.shape == SCALAR

    @property
    def negative(self) -> bool:
        return self.kind in ("number", "product") and self.data < 0


def dots(source: object = None) -> Formula:
    """What is left out of `source`. It cancels nothing that was left out elsewhere."""
    return Formula("dots", data=id(source))


def number(value: float) -> Formula:
    return Formula("number", data=float(value) + 0.0)


ZERO, ONE = number(0), number(1)


def filled(value: float, shape: Size) -> Formula:
    return product([number(value), ones(shape)])


def ones(shape: Size) -> Formula:
    return ONE if shape == SCALAR else Formula("ones", shape)


def broadcast(parts: Iterable[Formula]) -> Size:
    return max((part.shape for part in parts), default=SCALAR)


def _factors(formula: Formula) -> tuple[float, tuple[Formula, ...]]:
    if formula.kind in ("number", "product"):
        return formula.data, formula.args
    return 1.0, (formula,)


def _constant_power(formula: Formula) -> tuple[Formula, float]:
    if formula.kind == "power" and formula.args[1].kind == "number":
        exponent = formula.args[1].data
        if exponent > 0 and exponent.is_integer():
            return formula.args[0], exponent
    return formula, 1.0


def power(base: Formula, exponent: Formula) -> Formula:
    if exponent == ONE:
        return base
    if exponent.kind == "number" and exponent.data.is_integer():
        base, inner = _constant_power(base)
        exponent = number(inner * exponent.data)
    return Formula("power", broadcast([base, exponent]), (base, exponent))


def product(parts: Iterable[Formula]) -> Formula:
    """Entry by entry, with numbers first, then scalars, and repeated factors as powers."""
    coefficient, exponents = 1.0, dict[Formula, float]()
    for part in parts:
        factor, others = _factors(part)
        coefficient *= factor
        for base, exponent in map(_constant_power, others):
            exponents[base] = 1.0 if base.kind == "ones" else exponents.get(base, 0) + exponent
    factors = sorted((power(b, number(e)) for b, e in exponents.items()), key=lambda f: f.shape)
    shape = broadcast(factors)
    if any(not factor.scalar and factor.kind != "ones" for factor in factors):
        factors = [factor for factor in factors if factor.kind != "ones"]
    if not factors:
        return number(coefficient)
    if coefficient == 1 and len(factors) == 1:
        return factors[0]
    return Formula("product", shape, tuple(factors), coefficient)


def negated(formula: Formula) -> Formula:
    return product([number(-1), formula])


def total(parts: Iterable[Formula]) -> Formula:
    """A sum with like terms gathered and its number last, unless that would start with a minus."""
    parts = list(parts)
    like: dict[frozenset[Formula], tuple[float, tuple[Formula, ...]]] = {}
    for part in parts:
        for term in part.args if part.kind == "sum" else (part,):
            factor, others = _factors(term)
            earlier, others = like.get(frozenset(others), (0.0, others))
            like[frozenset(others)] = earlier + factor, others
    terms = [product([number(factor), *others]) for factor, others in like.values() if factor]
    shape = broadcast(parts)
    if broadcast(terms) != shape:
        return product([total(terms), ones(shape)])
    terms.sort(key=lambda term: term.kind == "number")
    if len(terms) == 2 and terms[0].negative and not terms[1].negative:
        terms.reverse()
    if len(terms) < 2:
        return terms[0] if terms else ZERO
    return Formula("sum", shape, tuple(terms))


def transpose(formula: Formula) -> Formula:
    rows, columns = formula.shape
    if formula.scalar:
        return formula
    if formula.kind == "transpose":
        return formula.args[0]
    if formula.kind == "ones":
        return ones((columns, rows))
    if formula.kind == "product" and sum(not arg.scalar for arg in formula.args) == 1:
        return product([number(formula.data), *map(transpose, formula.args)])
    if formula.kind == "matmul" and rows == 1:
        return matmul(map(transpose, reversed(formula.args)))
    return Formula("transpose", (columns, rows), (formula,))


def matmul(parts: Iterable[Formula]) -> Formula:
    """A chain of matrix products, with its scalar factors moved to the front."""
    scalars, chain = list[Formula](), list[Formula]()
    for part in parts:
        factor, others = _factors(part)
        scalars += [number(factor), *(other for other in others if other.scalar)]
        matrix = product(other for other in others if not other.scalar)
        chain += [] if matrix == ONE else matrix.args if matrix.kind == "matmul" else [matrix]
    if len(chain) > 1:
        chain = [Formula("matmul", (chain[0].shape[0], chain[-1].shape[1]), tuple(chain))]
    return product([*scalars, *chain])


def call(name: str, shape: Size, *args: Formula) -> Formula:
    return Formula("call", shape, args, name)


def inner(left: Formula, right: Formula) -> Formula:
    """The sum of the entrywise product."""
    if left.scalar:
        return product([left, right])
    if left.shape[1] == 1:
        return matmul([transpose(left), right])
    return call("dot", SCALAR, left, right)


def relation(left: Formula, sign: str, right: Formula) -> Formula:
    return Formula("relation", broadcast([left, right]), (left, right), sign)
