"""The smooth model: t stands for max(a, b), with the rows t >= a and t >= b."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, count
from typing import Any

import casadi as ca
import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.parts import Constraint, Variable
from wellposed.declaration.shapes import shape_of
from wellposed.declaration.symbols import new_symbol
from wellposed.expressions import graph
from wellposed.expressions.bridge import Compiled
from wellposed.reductions.kinks import editing
from wellposed.reductions.kinks.sites import Site, Sites


def _take(expression: ca.MX, places: Indices) -> ca.MX:
    """These nonzeros. All of them keep their shape, and one that repeats stays a scalar."""
    whole = len(places) == expression.numel() and (places == np.arange(len(places))).all()
    if whole and expression.is_dense():
        return expression
    first = places[0]
    return editing.column(expression)[int(first) if (places == first).all() else places.tolist()]


class Rewriting:
    """The expressions of a model in which the `chosen` kinks have become variables.

    There is one variable for the kinks of one kind in one term or constraint. `variables` and
    `rows` are the new parts, and `bodies` and `sides` replace those of `Sites`. `root` gives each
    kink's entry among the new variables, or -1, and `row_roots` the entry that each row bounds.
    """

    def __init__(self, declared: Declaration, sites: Sites, chosen: Mask) -> None:
        self.sites, self.chosen = sites, chosen
        self._taken = {*declared.variables, *declared.parameters, *declared.constants}
        self._taken |= {*declared.constraints, *declared.terms}
        own = np.arange(len(chosen))
        top = np.where(chosen & chosen[sites.parent], sites.parent, own)
        while (top[top] != top).any():
            top = top[top]
        self._joined = top != own
        self._declare(chosen & ~self._joined)
        self.root: Indices = self._own_root[top]
        self.values = Compiled([declared.x, declared.p], ca.veccat(*self._values))
        self._by_node = {hash(site.node): site for site in sites.sites}
        self._bounded: dict[tuple[int, str, int], list[tuple[Indices, ca.MX]]] = defaultdict(list)
        new = graph.edited([*sites.bodies, *sites.sides], editing.EXTREMES, self._replace)
        self.bodies, self.sides = new[: len(sites.bodies)], new[len(sites.bodies) :]
        self._bound()

    @property
    def has_extremes(self) -> bool:
        """Whether a max or a min is among the kinks that were rewritten."""
        return any(site.word != "abs" for _, site in self._groups)

    @property
    def of_objective(self) -> Mask:
        """For each new row, whether it bounds a kink of the objective."""
        owners = np.array([site.owner for _, site in self._groups])
        return owners[self._group(self.row_roots)] < self.sites.terms

    def _fresh(self, stem: str, numbers: Iterable[object]) -> str:
        name = next(name for k in numbers if (name := f"{stem}{k}") not in self._taken)
        self._taken.add(name)
        return name

    def _declare(self, standing: Mask) -> None:
        groups: dict[tuple[int, str], list[tuple[Site, Indices]]] = defaultdict(list)
        for site in self.sites.sites:
            if len(places := np.flatnonzero(standing[site.kinks])):
                groups[site.owner, site.word].append((site, places))
        self.variables: dict[str, Variable] = {}
        self._own_root: Indices = np.full(len(standing), -1)
        self._groups: list[tuple[ca.MX, Site]] = []
        self._values: list[ca.MX] = []
        self._starts = np.zeros(len(groups) + 1, np.intp)
        for k, ((owner, word), members) in enumerate(groups.items()):
            kinks = np.concatenate([site.kinks[places] for site, places in members])
            values = [_take(site.node, places) for site, places in members]
            value = values[0] if len(values) == 1 else ca.veccat(*values)
            name = self._fresh(f"{self.sites.names[owner]}.{word}", chain([""], count(1)))
            symbol = new_symbol(name, value.shape)
            free = np.full(len(kinks), np.inf)
            lower = np.where(self.sites.guarded[kinks] & (word == "abs"), 0, -free)
            self.variables[name] = Variable(
                symbol, shape_of(value), lower, free, np.zeros(len(free))
            )
            self._starts[k + 1] = self._starts[k] + len(kinks)
            self._own_root[kinks] = np.arange(*self._starts[k : k + 2])
            self._groups.append((symbol, members[0][0]))
            self._values.append(value)

    def _group(self, roots: Indices) -> Indices:
        return self._starts.searchsorted(roots, "right") - 1

    def _stand_ins(self, roots: Indices) -> ca.MX:
        """These entries of the new variables, which all lie in one."""
        k = self._group(roots[0])
        return _take(self._groups[k][0], roots - self._starts[k])

    def _replace(self, node: ca.MX, operands: list[ca.MX]) -> list[ca.MX] | None:
        site = self._by_node.get(hash(node))
        if site is None or not (chosen := self.chosen[site.kinks]).any():
            return None
        operands = [ca.project(a, node.dep(k).sparsity()) for k, a in enumerate(operands)]
        for number, piece in enumerate(site.pieces):
            inner = self.sites.kink_of[piece.entries]
            kept = self.chosen[piece.kinks] & ~((inner >= 0) & self._joined[inner])
            roots, places = self.root[piece.kinks[kept]], piece.places[kept]
            operand = operands[number % len(operands)]
            operand = operand if operand.nnz() else piece.operand
            groups = self._group(roots)
            for k in set(groups.tolist()):
                value = _take(operand, places[groups == k])
                pair = roots[groups == k], value if piece.sign > 0 else -value
                self._bounded[k, site.word, number].append(pair)
        # Nothing reads an entry that has joined another kink, or that the model does not use.
        standing = chosen & ~self._joined[site.kinks]
        if standing.all():
            return [editing.like(self._stand_ins(self.root[site.kinks]), node)]
        entries = ca.MX.zeros(len(chosen))
        if (left := np.flatnonzero(~chosen & self.sites.used[site.kinks])).size:
            given = [_take(a, left % a.nnz()) if a.nnz() else ca.MX(0) for a in operands]
            entries[left.tolist()] = ca.vec(site.operation.build(*given))
        if standing.any():
            where = np.flatnonzero(standing)
            entries[where.tolist()] = ca.vec(self._stand_ins(self.root[site.kinks[where]]))
        return [editing.like(entries, node)]

    def _bound(self) -> None:
        self.rows: dict[str, Constraint] = {}
        every, counters = [], defaultdict(lambda: count(1))  # type: ignore[var-annotated]
        for (k, *_), pairs in sorted(self._bounded.items()):
            roots, site = np.concatenate([pair[0] for pair in pairs]), self._groups[k][1]
            t, value = self._stand_ins(roots), pairs[0][1]
            if len(pairs) > 1:
                spread = (v if v.numel() == len(r) else ca.repmat(v, len(r)) for r, v in pairs)
                value = ca.veccat(*spread)
            if not (t.shape == value.shape or t.is_scalar() or value.is_scalar()):
                t, value = ca.vec(t), ca.vec(value)
            body = ca.densify(t - value)
            roots = roots[: body.numel()]  # Both sides may be one scalar, many times over.
            zero, free = np.zeros(len(roots)), np.full(len(roots), np.inf)
            lower, upper, relation = (-free, zero, "<=") if site.is_least else (zero, free, ">=")
            name = self._fresh(f"{self._groups[k][0].name()}.", counters[k])
            self.rows[name] = Constraint(body, shape_of(body), lower, upper, (t, relation, value))
            every.append(roots)
        self.row_roots = np.concatenate(every)

    def tight(self, x: Floats, p: Floats) -> Floats:
        """A point of the declared model, then the value of each kink there; 0 if it has none."""
        return np.append(x, np.nan_to_num(self.values(x, p), posinf=0, neginf=0))

    def parts(self, declared: Declaration, p: Floats) -> dict[str, Any]:
        """The fields of the smooth model. The new variables start at the values of their kinks."""
        parts, sites = declared.copied(), self.sites
        starts = self.tight(declared.flat_point(), p)[declared.columns.size :]
        used = {name.rstrip("_0123456789") for name in self._taken}
        letter = next((letter for letter in "tuvs" if letter not in used), r"\tau")
        for k, (name, part) in enumerate(self.variables.items()):
            parts["latex"][name] = letter + f"_{{{k + 1}}}" * (len(self.variables) > 1)
            parts["variables"][name] = replace(part, start=starts[slice(*self._starts[k : k + 2])])
        pairs = dict(zip(sites.compared, zip(*[iter(self.sides)] * 2, strict=True), strict=True))
        for k, (name, body) in enumerate(zip(sites.names, self.bodies, strict=True)):
            if body is sites.bodies[k]:
                continue
            parts["latex"].pop(name, None)
            if k < sites.terms:
                parts["terms"][name] = body
                continue
            row = declared.constraints[name]
            sides = row.sides and (pairs[name][0], row.sides[1], pairs[name][1])
            parts["constraints"][name] = replace(row, body=ca.densify(body), sides=sides)
        parts["constraints"] |= self.rows
        return parts
