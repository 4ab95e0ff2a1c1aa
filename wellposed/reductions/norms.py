"""2-norms in a convex position: with their corners rounded, or held at them by equations."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import casadi as ca
import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.expressions import graph, norms
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.linear import Linear, TooLarge
from wellposed.nlp.point import jitter
from wellposed.nlp.problem import Problem
from wellposed.nlp.sizes import size_at
from wellposed.reductions.kinks.positions import LARGER, Positions
from wellposed.reductions.reformulation import Lifting, Reformulated, Survey, applied, kept, wishes

# A norm of more entries and variables than this becomes t >= |r|² / t, whose Hessian is sparse.
_LONG = 500


def candidates(declared: Declaration) -> list[ca.MX]:
    """The nodes that are written as 2-norms."""

    def search() -> list[ca.MX]:
        nodes = (node for node, op, _ in applied(declared) if op.name in ("sqrt", "hypot"))
        return [node for node in nodes if graph.under_root(node)]

    return kept(declared, "norms", None, search)


def _vector(node: ca.MX) -> ca.MX:
    return ca.densify(ca.veccat(*graph.under_root(node)))


class Held(NamedTuple):
    """A model with some norms held at zero. Each has a fixed variable in its place, and rows r = 0.

    `owners` gives the place of each of those rows' norm among the `variables`.
    """

    model: Reformulated
    variables: Indices
    rows: Indices
    owners: Indices


class Norms:
    """The entries of the nodes written as norms. Those `chosen` are in a convex position."""

    def __init__(self, declared: Declaration, problem: Problem) -> None:
        self.declared, self.problem, self._nodes = declared, problem, candidates(declared)
        groups = [[node, _vector(node)] for node in self._nodes]
        survey = kept(declared, "norm tape", None, partial(Survey, declared, groups))
        entries, ranges = np.concatenate([own for own, _ in survey.entries]), survey.ranges(problem)
        self._ends = np.cumsum([0, *(node.numel() for node in self._nodes)])
        self._vectors, self._linear = [r for _, r in survey.entries], Linear(survey.tape, ranges)
        self.chosen: Mask = np.zeros(len(entries), bool)
        self.long: Mask = self.chosen.copy()
        with suppress(TooLarge):
            self._inside = inside = norms.members(self._linear, entries)
            long = np.minimum(np.bincount(inside.owners, minlength=len(entries)), problem.n) > _LONG
            chosen = inside.is_norm & survey.used[entries] & ~self._linear.known[entries]
            chosen &= long | ~(ranges.lower[entries] > 0)  # or it has no corner
            if chosen.any():
                found = Positions(survey.tape, survey.degrees, ranges, wishes(declared), entries)
                chosen &= ~found.wanted[LARGER, entries]
            self.chosen, self.long = chosen, chosen & long

    @cached_property
    def _values(self) -> Compiled:
        return Compiled([self.declared.x, self.declared.p], ca.densify(ca.veccat(*self._nodes)))

    def values(self, x: Floats) -> Floats:
        return self._values(x, self.problem.p)

    def sizes(self, x: Floats, share: float) -> Floats:
        """How large each norm gets in a move of this share of the variables' sizes."""
        problem, steps = self.problem, share * size_at(self.problem, x)
        moved = (x + sign * steps * jitter(len(x), seed) for seed in (0, 1) for sign in (1, -1))
        return np.fmax.reduce(
            [self.values(np.clip(there, problem.lower, problem.upper)) for there in moved]
        )

    def _root(self, lifting: Lifting, k: int, long: Mask) -> partial[ca.MX]:
        """The root of an expression for node k, by a variable where it is long."""
        own = long[self._ends[k] : self._ends[k + 1]]
        t = lifting.variable("norm", ca.vec(self._nodes[k])) if own.all() else None

        def root(t: ca.MX | None, squares: ca.MX) -> ca.MX:
            if t is not None:
                lifting.row("norm", squares / t - t, -np.inf)
            return ca.sqrt(squares) if t is None else t

        return partial(root, t)

    def _numbers(self, x: Floats, fixed: Floats, long: Mask) -> list[tuple[Floats | float, ...]]:
        numbers, sizes = (
            list[tuple[Floats | float, ...]](),
            self.values(x) + fixed if long.any() else fixed,
        )
        for start, stop in zip(self._ends, self._ends[1:], strict=False):
            numbers += [(0.0, np.inf, sizes[start:stop])] * bool(long[start:stop].all())
            numbers.append((fixed[start:stop],) * 3)
        return numbers

    def rounded(self, x: Floats, radii: Floats) -> Reformulated:
        """The model with √(|r|² + ε²) - ε, which is no larger, for each chosen norm."""

        def make(root: partial[ca.MX], radius: ca.MX, now: ca.MX) -> ca.MX:
            return root(ca.vec(graph.square(now)) + radius**2) - radius

        def build() -> Lifting:
            lifting = Lifting(self.declared)
            for k, node in enumerate(self._nodes):
                root, radius = (
                    self._root(lifting, k, self.long),
                    lifting.variable("radius", ca.MX.zeros(node.numel())),
                )
                lifting.replace(node, partial(make, root, radius))
            return lifting

        lifting = kept(self.declared, "rounded norms", self.long.tobytes(), build)
        return lifting.model(
            self.declared, self.problem.p, self._numbers(x, radii * self.chosen, self.long)
        )

    def held(self, x: Floats, corners: Mask) -> Held:
        """The model in which these norms are zero."""
        inside, long = self._inside, self.long & ~corners
        taken = corners[inside.owners] & ~np.append(self._linear.known, True)[inside.operands]
        owners, operands, weights = (part[taken] for part in inside[:3])
        sites = self._ends.searchsorted(owners, "right") - 1
        key = corners.tobytes(), operands.tobytes(), weights.tobytes()

        def build() -> tuple[Lifting, list[str], dict[int, str]]:
            def make(k: int, root: partial[ca.MX], t: ca.MX, now: ca.MX) -> ca.MX:
                zero, own = corners[self._ends[k] : self._ends[k + 1]], sites == k
                if own.any():
                    order = np.argsort(self._vectors[k])
                    places = order[self._vectors[k].searchsorted(operands[own], sorter=order)]
                    r = _vector(now if _vector(now).numel() == len(order) else self._nodes[k])
                    rows[k] = lifting.row("corner", ca.DM(weights[own]) * r[places.tolist()])
                if zero.all():
                    return t
                return root(ca.vec(graph.square(now)) + ca.DM(1.0 * zero)) * ca.DM(1.0 - zero) + t

            lifting, names, rows = Lifting(self.declared), list[str](), dict[int, str]()
            for k, node in enumerate(self._nodes):
                root, t = (
                    self._root(lifting, k, long),
                    lifting.variable("corner", ca.MX.zeros(node.numel())),
                )
                lifting.replace(node, partial(make, k, root, t))
                names.append(t.name())
            return lifting, names, rows

        lifting, names, rows = kept(self.declared, "corners", key, build)
        model = lifting.model(
            self.declared, self.problem.p, self._numbers(x, np.zeros(len(long)), long)
        )
        places = [model.rows.positions([rows[k]]) for k in sorted(rows)]
        ranks = corners.cumsum()[owners[np.argsort(sites, kind="stable")]] - 1
        return Held(
            model,
            model.columns.positions(names)[corners],
            np.concatenate([ranks[:0], *places]),
            ranks,
        )
