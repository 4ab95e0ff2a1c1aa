"""Recognize a second-order cone program, and read off its matrices."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices
from wellposed.expressions import intervals, norms
from wellposed.expressions.linear import Linear, TooLarge
from wellposed.expressions.semidefinite import ROUNDING, semidefinite
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import NO_BOUND

_LONG = 8  # A square of more terms than this gets a variable, which keeps P sparse,
_FILL = 4  # unless a dense P has no more than this many times the entries of the squares.


class _Unusual(Exception):
    """The model is not of this kind."""


@dataclass(eq=False)
class Cones:
    """min ½ v'Pv + q'v subject to b - Av in a cone: `zeros` zeros, `signs` entries that are not
    negative, and blocks of the lengths `sizes` whose first entry is at least the norm of the rest.
    """

    P: sp.csc_array
    q: Floats
    A: sp.csc_array
    b: Floats
    zeros: int
    signs: int
    sizes: Indices

    @cached_property
    def heads(self) -> Indices:
        """The first row of each block."""
        return self.zeros + self.signs + self.sizes.cumsum() - self.sizes

    def tails(self, s: Floats) -> Floats:
        """The norm of each block without its first entry."""
        squares = s**2
        squares[self.heads] = 0
        return np.sqrt(np.add.reduceat(squares, self.heads)) if len(self.sizes) else np.zeros(0)


def _selection(columns: Indices, width: int, values: Floats | float = 1.0) -> sp.csr_array:
    count = len(columns)
    return sp.csr_array(
        (np.full(count, values, float), columns, np.arange(count + 1)), (count, width)
    )


class ConeProgram:
    """A problem as `cones`, whose v is x and then a variable for each norm, for the squares of each
    row and for each long square of the objective. Affine functions are rows on (v, 1).

    `duals` takes the cone's multipliers to those of the problem's rows and bounds. `certificate` is
    a solver's latest v and multipliers, which bound the objective whichever point is asked about.
    """

    certificate: tuple[Floats, Floats] | None = None

    def __init__(self, problem: Problem) -> None:
        tape, n, free = problem.functions.tape, problem.n, np.full(problem.n, np.inf)
        roots = (stage.first for stage in tape.stages if stage.op == norms.ROOT)
        if any(problem.functions.entry_degrees[operands].max() > 2 for operands in roots):
            raise _Unusual
        ranges = intervals.ranges(tape, np.append(-free, problem.p), np.append(free, problem.p))
        self._linear, self._n, self._one = Linear(tape, ranges), n, len(tape)
        terms = self._linear.expand(tape.outputs).tocoo()
        lower, upper = (
            np.where(np.abs(side) < NO_BOUND, side, np.nan) for side in problem.all_bounds()
        )
        side = np.append(1, np.isfinite(upper[: problem.m]) * 1 - np.isfinite(lower[: problem.m]))
        curved = (n <= terms.col) & (terms.col < self._one)
        rows, atoms, weights = terms.row[curved], terms.col[curved], terms.data[curved]
        left, right = norms.factors(tape, atoms)
        is_norm, wanted = left < 0, weights * side[rows] > 0
        squares, general = (left == right) & ~is_norm & wanted, ~is_norm & (rows == 0)
        entries, which = np.unique(atoms[is_norm], return_inverse=True)
        inside = norms.members(self._linear, entries)
        if not (inside.is_norm.all() and (is_norm & wanted | squares | general).all()):
            raise _Unusual
        self.norms, self._width = len(entries), n + 1  # until the new variables are counted
        held = squares & ~general
        bounded, group = np.unique(rows[held], return_inverse=True)
        plain = bool(squares[general].all())
        long = general & plain
        bases = self._affine(left[long])
        fills = np.count_nonzero(np.bincount(bases.indices)) ** 2 > _FILL * bases.nnz
        long[long] = fills & (np.diff(bases.indptr) > _LONG)
        firsts = np.cumsum([n, self.norms, len(bounded), long.sum()])
        self._width, short = firsts[-1] + 1, general & ~long

        values = np.concatenate([terms.data[~curved], weights[is_norm], side[bounded]])
        places = (
            np.concatenate([terms.row[~curved], rows[is_norm], bounded]),
            np.concatenate(
                [
                    np.where(terms.col < n, terms.col, firsts[-1])[~curved],
                    n + which,
                    np.arange(*firsts[1:3]),
                ]
            ),
        )
        self.outputs = sp.csr_array((values, places), (problem.m + 1, self._width))
        named = _selection(np.arange(*firsts[2:]), self._width)
        half = self._affine(left[short], weights[short]).T @ self._affine(right[short])
        half = half + named.T @ sp.diags_array(weights[long]) @ named
        self.hessian = sp.csc_array(half + half.T)
        P = self.hessian[:-1, :-1]
        if not (plain or semidefinite(sp.csr_array(P), ROUNDING).all()):
            raise _Unusual
        q = (self.outputs[[0]].toarray()[0] + self.hessian[:, [-1]].toarray()[:, 0])[:-1]

        # Each row of `slacks` is to lie in the cone.
        every, one = (
            sp.vstack([self.outputs[1:], _selection(np.arange(n), self._width)], "csr"),
            firsts[-1],
        )
        equal = lower == upper
        chosen = [
            np.flatnonzero(mask)
            for mask in (equal, np.isfinite(upper) & ~equal, np.isfinite(lower) & ~equal)
        ]
        signs = np.repeat([1.0, 1, -1], list(map(len, chosen)))
        pick = _selection(np.concatenate(chosen), len(lower), signs)
        limits = np.concatenate(
            [side[k] for side, k in zip((upper, upper, lower), chosen, strict=True)]
        )
        self._long = self._affine(left[long])
        flat = sp.vstack(
            [
                self._long - named,
                _selection(np.full(len(signs), one), self._width, signs * limits) - pick @ every,
            ]
        )
        # u >= |r|² is u / c + c >= |(u / c - c, 2 r)|, for any c of about the size of r.
        limit = np.where(side[1:] > 0, upper[: problem.m], lower[: problem.m])[bounded - 1]
        c = np.sqrt(np.abs(limit - self.outputs[bounded][:, [-1]].toarray()[:, 0]))
        c = np.where(c > 0, c, 1)
        u, shift = (
            _selection(np.arange(*firsts[1:3]), self._width, 1 / c),
            _selection(np.full(len(c), one), self._width, c),
        )
        self._members = sp.vstack(
            [
                self._affine(inside.operands, inside.weights),
                self._affine(left[held], np.sqrt(np.abs(weights[held]))),
            ],
            "csr",
        )
        self._owners, count = np.append(inside.owners, self.norms + group), self.norms + len(c)
        doubled = sp.diags_array(np.where(self._owners < self.norms, 1.0, 2)) @ self._members
        blocks = sp.vstack(
            [_selection(np.arange(*firsts[:2]), self._width), u + shift, u - shift, doubled], "csr"
        )
        owners = np.concatenate([np.arange(count), np.arange(self.norms, count), self._owners])
        slacks = sp.vstack([flat, blocks[np.argsort(owners, kind="stable")]], "csc")
        zeros, b = int(long.sum() + equal.sum()), slacks[:, [-1]].toarray()[:, 0]
        self.cones = Cones(
            P, q, -slacks[:, :-1], b, zeros, flat.shape[0] - zeros, np.bincount(owners)
        )
        self.duals = sp.hstack(
            [
                sp.csr_array((len(lower), long.sum())),
                pick.T,
                sp.csr_array((len(lower), len(owners))),
            ],
            "csr",
        )
        if not all(np.isfinite(part).all() for part in (P.data, q, slacks.data)):
            raise _Unusual

    def _affine(self, entries: Indices, weights: Floats | float = 1.0) -> sp.csr_array:
        found = self._linear.expand(entries)
        if ((self._n <= found.indices) & (found.indices < self._one)).any():
            raise _Unusual
        columns = np.where(found.indices < self._n, found.indices, self._width - 1)
        values = found.data * np.broadcast_to(weights, len(entries)).repeat(np.diff(found.indptr))
        return sp.csr_array((values, columns, found.indptr), (len(entries), self._width))

    def point(self, x: Floats) -> Floats:
        """v, with each new variable at the value that it stands for."""
        given = np.concatenate([x, np.zeros(self._width - self._n - 1), [1]])
        sums = np.bincount(self._owners, (self._members @ given) ** 2, len(self.cones.sizes))
        return np.concatenate(
            [x, np.sqrt(sums[: self.norms]), sums[self.norms :], self._long @ given]
        )


def extract(problem: Problem) -> ConeProgram | None:
    """The problem as a cone program, if it is one. It is kept for the latest numbers."""
    key = np.concatenate([problem.p, *problem.all_bounds()]).tobytes()
    if (kept := problem.functions.cache.get("cones")) is None or kept[0] != key:
        kept = problem.functions.cache["cones"] = [key, None]
        with suppress(_Unusual, TooLarge), np.errstate(all="ignore"):
            kept[1] = ConeProgram(problem)
    found: ConeProgram | None = kept[1]
    return found
