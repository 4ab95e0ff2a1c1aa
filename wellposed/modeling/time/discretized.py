"""A collocation with its numbers: bounds, a start, and the size of each function of time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from wellposed._types import Floats, Indices
from wellposed.declaration.declaration import Declaration, join
from wellposed.declaration.labels import Values
from wellposed.modeling.time.collocation import Collocation
from wellposed.modeling.time.mesh import JUMP, NARROW, Mesh
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import TOLERANCE, WIDE

_PASSES = 4  # along a chain of states that drive one another
_KEPT = 8  # collocations of one model, each with its derivatives

# From shares of the horizon to a row of w for each.
Path = Callable[[Floats], Floats]


def collocation(source: Declaration, mesh: Mesh) -> Collocation:
    kept: dict[bytes, Collocation] = source.built.setdefault("collocations", {})
    key = mesh.edges.tobytes()
    kept[key] = kept.pop(key) if key in kept else Collocation(source, mesh)
    if len(kept) > _KEPT:
        del kept[next(iter(kept))]
    return kept[key]


class Discretized(Declaration):
    """The ordinary model for `source` on a mesh.

    `start` is a flat point, and `nominal` has the size of each entry of w, or 0 if it is unknown.
    """

    def __init__(
        self, source: Declaration, mesh: Mesh, start: Floats | Path, nominal: Floats
    ) -> None:
        self.dynamic, self.mesh, self.nominal = source, mesh, nominal
        self.collocation = own = collocation(source, mesh)
        self.system = system = own.system
        self.limits = np.array([
            join(getattr(source.variables[name], side) for name in system.layout.slices)
            for side in ("lower", "upper")
        ])  # fmt: skip
        lower, upper = self.limits[:, self.entries]
        for is_final, places, value, is_known in system.ends:
            # Where a number within the bounds sets an end, those would only repeat that row.
            if is_known:
                given = value(0, 0)
                inside = (self.limits[0, places] <= given) & (given <= self.limits[1, places])
                at = places[inside] * len(mesh.nodes) + is_final * (len(mesh.nodes) - 1)
                lower[at], upper[at] = -np.inf, np.inf
        self.start = np.clip(self.sampled(start) if callable(start) else start, lower, upper)
        variables = {}
        for name, part in own.variables.items():
            where = own.columns.slices[name]
            part = part if name in system.counts else source.variables[name]
            variables[name] = replace(
                part, lower=lower[where], upper=upper[where], start=self.start[where]
            )
        super().__init__(own.parts(source, variables))
        self.x, self.built = own.x, own.built

    def __reduce__(self) -> tuple[object, ...]:
        return Discretized, (self.dynamic, self.mesh, self.start, self.nominal)

    def flat_parameters(self, values: Values | None = None) -> Floats:
        return self.dynamic.flat_parameters(values)

    def _functions(self) -> Functions:
        return self.collocation.functions()

    @cached_property
    def _places(self) -> tuple[Indices, Floats]:
        system, entries, shares = self.system, [], []
        for name, where in system.layout.slices.items():
            own = self.mesh.support(system.counts[name]) if name in system.counts else np.zeros(1)
            entries.append(np.arange(where.start, where.stop).repeat(len(own)))
            shares.append(np.tile(own, where.stop - where.start))
        return np.concatenate(entries), join(shares)

    @property
    def entries(self) -> Indices:
        """For each entry of x, the entry of w that it is a value of."""
        return self._places[0]

    def sampled(self, path: Path) -> Floats:
        """The flat point that follows a path."""
        shares, which = np.unique(self._places[1], return_inverse=True)
        return np.asarray(path(shares)[which, self.entries])

    def path(self, x: Floats) -> Path:
        """The polynomials through a flat point, cut off at the bounds.

        A parabola overshoots where a control switches, so there it is cut off at its own values.
        """
        spans, edges = np.subtract(*self._extremes(x)), self.mesh.edges
        spans[: self.system.n] = np.inf

        def along(shares: Floats) -> Floats:
            places, weights = self.collocation.stencil(shares)
            found, own = (x[places] * weights).sum(axis=2), x[places[..., :3]]
            low, high = own.min(axis=2), own.max(axis=2)
            widths = self.mesh.widths[np.searchsorted(edges[1:-1], shares)]
            switches = (widths <= NARROW)[:, None] & (high - low > JUMP * spans)
            found = np.where(switches, np.clip(found, low, high), found)
            return np.asarray(np.clip(found, *self.limits))

        return along

    def _extremes(self, x: Floats) -> tuple[Floats, Floats]:
        """The highest and the lowest value of each entry of w."""
        starts = np.flatnonzero(np.diff(self.entries, prepend=-1))
        return np.maximum.reduceat(x, starts), np.minimum.reduceat(x, starts)

    def extents(self, x: Floats) -> Floats:
        """The largest value of each entry of w or, for a state with an offset, how far it moves."""
        high, low = self._extremes(x)
        found, n = np.maximum(high, -low), self.system.n
        found[:n] = np.minimum(found, np.maximum((high - low) / WIDE, TOLERANCE * found))[:n]
        return np.asarray(found)

    def sizes(self, x: Floats, p: Floats) -> Floats:
        """The extents, but an entry that is no more than a solver's noise keeps the size it had."""
        found, n, known = self.extents(x), self.system.n, self.nominal > 0
        if known.all() and (found > TOLERANCE * self.nominal).all():
            return found
        # A barrier keeps an entry off its bound, and passes that on to the states that it drives.
        limits = np.where(np.isfinite(self.limits), np.abs(self.limits), np.nan)
        usual = np.where(np.isnan(limits).all(axis=0), TOLERANCE, np.nan_to_num(limits).max(axis=0))
        usual = np.where(known, self.nominal, np.where(usual > 0, usual, 1))
        w = self.path(x)(np.array([0.5]))[0]
        drives = np.abs(self.system.along.slopes(w, np.append(0.5, p)).full()[:n])
        np.fill_diagonal(drives, 0)
        for _ in range(_PASSES):
            sizes = np.where(found > TOLERANCE * usual, found, usual)
            usual[:n] = np.where(known[:n], usual[:n], np.nan_to_num(drives @ sizes))
        return np.where(found > TOLERANCE * usual / 2, found, self.nominal)

    def horizon(self, x: Floats, p: Floats) -> Floats:
        return self.system.horizon(x[len(x) - self.system.v.numel() :], p)

    def weighted(self, name: str) -> tuple[Floats, Floats] | None:
        """For a dual that depends on time: its shares, and the weight of each."""
        system, mesh = self.system, self.mesh
        if name in system.equations:  # Its rows are weighted already.
            return mesh.nodes[1:], np.ones(len(mesh.weights))
        if (
            count := 4
            if name in system.from_start
            else 3
            if name in system.paths
            else system.counts.get(name)
        ) is None:
            return None
        weights = {4: np.append(mesh.weights[0], mesh.weights), 3: mesh.weights, 1: mesh.widths}
        return mesh.support(count), weights[count]

    def duals_from(self, other: Discretized, duals: Floats) -> Floats:
        """Those on another mesh, of the rows and then the bounds, carried over to this one."""
        found = np.zeros(self.rows.size + self.columns.size)
        for name in (*self.constraints, *self.variables):
            given, own = duals[other.dual_of(name)[1]], self.dual_of(name)[1]
            if (old := other.weighted(name)) and (new := self.weighted(name)):
                nearest = np.searchsorted((old[0][1:] + old[0][:-1]) / 2, new[0])
                given = ((given.reshape(-1, len(old[0])) / old[1])[:, nearest] * new[1]).ravel()
            found[own] = given
        return found

    @cached_property
    def _stages(self) -> Indices | None:
        if self.system.statics:
            return None
        return np.searchsorted(self.mesh.edges, self._places[1])

    def problem(self, x0: Floats, p: Floats) -> Problem:
        return replace(
            super().problem(x0, p), nominal=self.nominal[self.entries], stages=self._stages
        )
