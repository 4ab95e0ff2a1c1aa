"""A model with more variables and rows that stands for another, and the tools to make one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from typing import TypeVar, cast

import casadi as ca
import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.declaration.declaration import Declaration, join
from wellposed.declaration.parts import Constraint, Parts, Variable
from wellposed.declaration.shapes import shape_of
from wellposed.declaration.symbols import new_symbol
from wellposed.expressions import graph, intervals
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.operations import BY_NAME, Operation, operation_at
from wellposed.expressions.record import record
from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Reduction

Built = TypeVar("Built")
Bound = Floats | float
_KEPT = 4  # reformulations of one kind for one model, each with its derivatives


class Reformulated(Declaration):
    """Its variables and rows are those of `before`, and then the new ones.

    `source` is the declared model, at the head of the chain. `skips_nan` says that it may be a
    number at points where this is not. `extended` takes a point of `before` to one of this model.
    """

    def __init__(
        self, before: Declaration, parts: Parts, extended: Callable[[Floats], Floats]
    ) -> None:
        super().__init__(parts)
        self.before, self.extended, self.source = before, extended, source(before)
        self.skips_nan: bool = isinstance(before, Reformulated) and before.skips_nan

    def point(self, x: Floats) -> Floats:
        """The point that stands for one of the source."""
        return self.extended(self.before.point(x) if isinstance(self.before, Reformulated) else x)

    def reduction(self, source: Problem, inner_y: Floats | None = None) -> Reduction:
        """From a standard form of the source to one of this model, warm if `multipliers` are."""
        posed = self.problem(self.point(source.x0), source.p)
        multipliers = self.multipliers(source.multipliers, inner_y)
        return Reduction.extension(source, replace(posed, multipliers=multipliers))

    def multipliers(self, both: Floats | None, inner_y: Floats | None) -> Floats | None:
        """Those of the source's rows and bounds, with the new rows' from a solve of this model."""
        m = self.source.rows.size
        if both is None or inner_y is None or len(inner_y) != self.rows.size:
            return None
        unbounded = np.zeros(self.columns.size - self.source.columns.size)
        return np.concatenate([both[:m], inner_y[m:], both[m:], unbounded])

    def narrowed(self, holding: Mask) -> Declaration:
        """With only those kinks rewritten that one of these rows bounds."""
        return self

    @property
    def of_objective(self) -> Mask:
        """For each row, whether it only bounds a kink of the objective."""
        known = self.before.of_objective if isinstance(self.before, Reformulated) else np.zeros(0)
        return np.append(known, np.zeros(self.rows.size - len(known))).astype(bool)


def source(declared: Declaration) -> Declaration:
    """The model that the user declared."""
    return declared.source if isinstance(declared, Reformulated) else declared


def kept(declared: Declaration, kind: str, key: Hashable, build: Callable[[], Built]) -> Built:
    """What follows from a model's expressions and a key, built once. The latest are kept."""
    known = declared.built.setdefault(kind, {})
    if key not in known:
        if len(known) == _KEPT:
            del known[next(iter(known))]
        known[key] = build()
    return cast(Built, known[key])


def bodies(declared: Parts) -> list[ca.MX]:
    """The terms without derivatives of their own, and then the constraints."""
    terms = (term for name, term in declared.terms.items() if name not in declared.derivatives)
    return [*terms, *(row.body for row in declared.constraints.values())]


def wishes(declared: Declaration) -> Mask:
    """For each entry of the bodies, whether the model wants it smaller, and whether larger."""
    rows, terms = declared.constraints.values(), len(declared.terms) - len(declared.derivatives)
    lower, upper = join(row.lower for row in rows), join(row.upper for row in rows)
    own = np.repeat([[declared.sign > 0], [declared.sign < 0]], terms, axis=1)
    return np.hstack([own, np.isfinite([upper, lower])])


def applied(declared: Declaration) -> list[tuple[ca.MX, Operation, list[ca.MX]]]:
    """Each node of the bodies that is a marked operation, a rounding or may be a 2-norm."""

    def whole(node: ca.MX) -> tuple[Operation, list[ca.MX]] | None:
        return (BY_NAME["hypot"], given) if (given := graph.under_root(node)) else None

    def search() -> list[tuple[ca.MX, Operation, list[ca.MX]]]:
        found = (
            (node, operation_at(node) or whole(node)) for node in graph.notable(bodies(declared))
        )
        return [(node, *pair) for node, pair in found if pair and node.nnz()]

    return kept(declared, "applied", None, search)


class Survey:
    """A tape of the bodies and of some groups of nodes, whose entries on it are `entries`."""

    def __init__(self, declared: Declaration, groups: Sequence[Sequence[ca.MX]]) -> None:
        shown = bodies(declared)
        outputs = list(map(ca.densify, chain(shown, *groups)))
        self.tape = record(ca.Function("survey", [declared.x, declared.p], outputs))
        self.degrees = self.tape.degrees(declared.columns.size)
        found = iter(np.split(self.tape.outputs, np.cumsum([e.nnz() for e in outputs])))
        self.used: Mask = self.tape.reached(np.concatenate([next(found) for _ in shown]))
        self.entries: list[list[Indices]] = [[next(found) for _ in group] for group in groups]

    def ranges(self, problem: Problem) -> intervals.Ranges:
        box = np.append(problem.lower, problem.p), np.append(problem.upper, problem.p)
        return intervals.ranges(self.tape, *box)


class Lifting:
    """Replaces nodes of a model by expressions in new variables, which new rows tie to the rest.

    It holds only what follows from the expressions, and so serves for any bounds and parameters.
    """

    def __init__(self, before: Declaration) -> None:
        self._inputs, self._bodies = [before.x, before.p], bodies(before)
        self._taken = {*before.variables, *before.parameters, *before.constraints}
        self._makers: dict[int, tuple[ca.MX, Callable[[ca.MX], ca.MX]]] = {}
        self._values: list[ca.MX] = []
        self._built: dict[object, object] = {}
        self.variables: dict[str, Variable] = {}
        self.rows: dict[str, Constraint] = {}

    def _fresh(self, stem: str) -> str:
        name = next(name for k in count(1) if (name := f"{stem}.{k}") not in self._taken)
        self._taken.add(name)
        return name

    def variable(self, stem: str, value: ca.MX, *, whole: bool = False) -> ca.MX:
        """A free variable that stands for a value of the model before."""
        name, free = self._fresh(stem), np.full(value.numel(), np.inf)
        symbol, integer = new_symbol(name, value.shape), (free > 0) if whole else None
        self.variables[name] = Variable(
            symbol, shape_of(value), -free, free, np.zeros(len(free)), integer=integer
        )
        self._values.append(ca.vec(ca.densify(value)))
        return symbol

    def row(self, stem: str, body: ca.MX, lower: Bound = 0, upper: Bound = 0) -> str:
        sides = (np.full(body.numel(), side, float) for side in (lower, upper))
        self.rows[name := self._fresh(stem)] = Constraint(ca.densify(body), shape_of(body), *sides)  # type: ignore[arg-type]
        return name

    def replace(self, node: ca.MX, make: Callable[[ca.MX], ca.MX]) -> None:
        """`make` gets the node as it is once those inside it have been replaced."""
        self._makers[hash(node)] = node, make

    @cached_property
    def _edited(self) -> list[ca.MX]:
        def edit(node: ca.MX, operands: list[ca.MX]) -> list[ca.MX] | None:
            if hash(node) not in self._makers:
                return None
            now = node.eval_mx(operands)[0] if operands else node
            return [
                ca.project(
                    ca.reshape(self._makers[hash(node)][1](now), *node.shape), node.sparsity()
                )
            ]

        return graph.edited(self._bodies, {node.op() for node, _ in self._makers.values()}, edit)

    @cached_property
    def _tight(self) -> Compiled:
        return Compiled(self._inputs, ca.vertcat(ca.MX(0, 1), *self._values))

    def model(
        self, before: Declaration, p: Floats, numbers: Sequence[tuple[Bound, ...]] = ()
    ) -> Reformulated:
        """`numbers` are each new variable's bounds and start. By default it starts at its value."""

        def extended(x: Floats) -> Floats:
            return np.append(x, np.nan_to_num(self._tight(x, p), posinf=0, neginf=0))

        parts, new = Parts(**before.copied()), zip(self._edited, self._bodies, strict=True)
        terms = [name for name in before.terms if name not in before.derivatives]
        for k, (name, (body, old)) in enumerate(
            zip([*terms, *before.constraints], new, strict=True)
        ):
            if body is not old:
                parts.latex.pop(name, None)
                if k < len(terms):
                    parts.terms[name] = body
                else:
                    parts.constraints[name] = replace(
                        parts.constraints[name], body=ca.densify(body), sides=None
                    )
        if not numbers:
            ends = np.cumsum([len(part.start) for part in self.variables.values()], dtype=int)
            starts = np.split(extended(before.flat_point())[before.columns.size :], ends)
            numbers = [(-np.inf, np.inf, start) for start in starts]
        for (name, part), given in zip(self.variables.items(), numbers, strict=False):
            lower, upper, start = (
                np.broadcast_to(np.ravel(a, "F"), part.start.shape) + 0.0 for a in given
            )
            parts.variables[name] = replace(part, lower=lower, upper=upper, start=start)
        parts.constraints |= self.rows
        found = Reformulated(before, parts, extended)
        found.built = self._built
        return found


def operands(node: ca.MX) -> list[ca.MX]:
    """Those of a node that applies an operation of the table."""
    found = operation_at(node)
    assert found is not None
    return found[1]
