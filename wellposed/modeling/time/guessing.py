"""A first path and a first mesh."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import LSODA

from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.declaration import export
from wellposed.declaration.declaration import Declaration, join
from wellposed.declaration.labels import Values
from wellposed.expressions.bridge import Buffered
from wellposed.modeling.time.declaring import tabulated
from wellposed.modeling.time.mesh import Mesh
from wellposed.modeling.time.scanning import Scan
from wellposed.modeling.time.system import System
from wellposed.nlp.point import jitter, ratio
from wellposed.nlp.tolerances import WIDE

FIRST_INTERVALS = 16
_SAMPLES = 200  # Up to this many times of samples become edges of the first mesh.
_STEPS, _STRIDE = 2000, 6  # A simulation takes at most so many steps, and every few make an edge.
_CLOSE = 1e-6  # Edges this close are one.
_RUNAWAY = 1e12  # times its first values, at which a simulation is given up


def _between(shares: Floats, table: Floats, at: Floats) -> Floats:
    return np.array([np.interp(at, shares, entry) for entry in table.T]).reshape(-1, len(at)).T


class Guess:
    """A state follows its own guess, or else a line between its ends.

    Where nothing is controlled, the equations are integrated from the initial values instead.
    """

    def __init__(self, declared: Declaration, start: Values | None, p: Floats) -> None:
        self._system = system = System.of(declared)
        dynamics, layout, start = system.dynamics, system.layout, start or {}
        given = _stored(declared, start) if export.is_document(start) else declared.by_name(start)
        x = declared.flat_point({k: v for k, v in given.items() if k not in system.counts})
        self._ends = np.tile(
            join(x[declared.columns.slices[name]] for name in layout.slices), (2, 1)
        )
        v = self._ends[0, layout.size - system.v.numel() :]
        begin, end = system.horizon(v, p)
        if not begin < end:
            raise ValueError(
                f"At the start the horizon runs from {begin:g} to {end:g}. It must end after it "
                "begins: give a free end a start, such as start=1."
            )
        for is_final, places, end_value, _ in sorted(system.ends, key=lambda pair: pair[0]):
            self._ends[int(is_final) :, places] = end_value(v, p)
        self._tables = {}
        for name, table in (dynamics.states | dynamics.controls).items():
            value, part = given.get(name), declared.variables[name]
            if isinstance(value, pd.Series | pd.DataFrame) and value.index.name == dynamics.time:
                value = _followed(value, begin, end)
            if (table := table if value is None else tabulated(value, name, part)) is not None:
                self._tables[name] = np.linspace(0, 1, len(table)), table
        rows = [declared.constraints[name] for name in system.paths]
        self._p, self._sides = p, join(1.0 * np.isinf(r.lower) - np.isinf(r.upper) for r in rows)
        self._simulated = None if dynamics.controls else self._simulation(p)

    def __call__(self, shares: Floats) -> Floats:
        system, w = self._system, _between(np.arange(2.0), self._ends, shares)
        if self._simulated is not None:
            w[:, : system.n] = _between(*self._simulated, shares)
        for name, table in self._tables.items():
            w[:, system.layout.slices[name]] = _between(*table, shares)
        return w

    def _simulation(self, p: Floats) -> tuple[Floats, Floats] | None:
        system, w, own = self._system, self._ends[0].copy(), Buffered(self._system.along.function)
        for name, (_, table) in self._tables.items():
            w[system.layout.slices[name]] = table[0]
        own.inputs[0][:], own.inputs[1][1:], n = w, p, system.n

        def rates(share: float, x: Floats) -> Floats:
            own.inputs[0][:n], own.inputs[1][0] = x, share
            own.call()
            return own.outputs[0][:n].copy()

        size = np.abs(w[:n]).max() or 1.0
        stepper, shares, states = (
            LSODA(rates, 0, w[:n], 1, rtol=1e-5, atol=1e-9 * size),
            [0.0],
            [w[:n]],
        )
        with warnings.catch_warnings(action="ignore"):
            while stepper.status == "running" and len(shares) < _STEPS:
                checkpoint()
                stepper.step()
                if not np.abs(stepper.y).max() < _RUNAWAY * size:
                    return None
                shares.append(stepper.t)
                states.append(stepper.y)
        return (np.array(shares), np.array(states)) if stepper.status == "finished" else None

    @np.errstate(all="ignore")
    def sizes(self, mesh: Mesh, p: Floats) -> Floats:
        """Of each entry of w, or 0 if nothing tells.

        A rate that starts at 0 gets the size at which it would change a state over the horizon.
        """
        system, w = self._system, self(mesh.nodes)
        sizes, n = np.abs(w).max(axis=0), system.n
        fixed = np.arange(len(sizes)) >= len(sizes) - system.v.numel()
        if n and (unknown := fixed & (sizes == 0)).any():
            states = np.where(sizes[:n] > 0, sizes[:n], sizes[:n].max() or 1)
            typical = np.append(states, w[len(w) // 2, n:])
            slopes = system.along.slopes(typical, np.append(0.5, p)).full()[:n, unknown]
            found = 1 / np.abs(slopes / states[:, None]).max(axis=0)
            sizes[unknown] = np.nan_to_num(found, posinf=0)
        return np.asarray(sizes)

    def _jumps(self) -> Floats:
        """Where the equations jump or bend. On a free horizon those shares are not known."""
        system, w = self._system, self(np.array([0.5]))[0]
        if system.horizon.function.sparsity_jac(0, 0).nnz():
            return np.zeros(0)
        w += WIDE * np.where(w == 0, 1, np.abs(w)) * np.abs(jitter(len(w)))
        scan = Scan(system, w, self._p)
        jumps, corners = (
            scan.jumps(np.append(np.zeros(system.increments), self._sides)),
            scan.corners(),
        )
        corners = corners[np.diff(corners, prepend=-1) > _CLOSE]
        return np.append(
            jumps, corners[np.abs(corners[:, None] - jumps).min(axis=1, initial=1) > _CLOSE]
        )

    def mesh(self) -> Mesh:
        """Even intervals, with edges at samples, at jumps, and where a simulation slowed."""
        edges = np.union1d(join(sample.shares for sample in self._system.samples), [0, 1])
        edges = np.array([0.0, 1.0]) if len(edges) > _SAMPLES else edges
        jumps = self._jumps()
        edges = edges[np.append(np.diff(edges) > _CLOSE, True) | (edges == 0)]
        jumps = jumps[(jumps > _CLOSE) & (jumps < 1 - _CLOSE)]
        edges = np.union1d(
            edges[np.abs(edges[:, None] - jumps).min(axis=1, initial=1) > _CLOSE], jumps
        )
        mesh = Mesh(edges)
        mesh = mesh.split(np.ceil(mesh.widths * FIRST_INTERVALS - 0.3).clip(1).astype(np.intp))
        if self._simulated is None:
            return mesh
        shares, states = self._simulated
        # An integrator sets out with short steps, whether or not anything happens in them.
        moved = ratio(np.abs(states - states[0]), np.abs(states).max(axis=0)).max(axis=1) > WIDE**2
        steps = shares[np.logical_or.accumulate(moved)][:-1:_STRIDE]
        cell = np.searchsorted(mesh.edges, steps) - 1
        room = np.minimum(steps - mesh.edges[cell], mesh.edges[cell + 1] - steps)
        return Mesh(np.union1d(mesh.edges, steps[room > np.diff(steps, prepend=0) / 3]))


def _followed(
    table: pd.Series | pd.DataFrame, begin: float, end: float
) -> Callable[[float], object]:
    """A table by time, as a function of the share of the horizon."""
    times, values = table.index.to_numpy(float), table.to_numpy(float).reshape(len(table), -1)

    def at(share: float) -> object:
        row = _between(times, values, np.array([begin + share * (end - begin)]))[0]
        labelled = isinstance(table, pd.DataFrame) and not isinstance(table.columns, pd.RangeIndex)
        return pd.Series(row, table.columns) if labelled else row.squeeze()

    return at


def _stored(declared: Declaration, document: Any) -> dict[str, Any]:
    """The values in `Solution.to_dict`, whose first axis is the time for states and controls."""
    varying = System.of(declared).counts.keys() & document["variables"].keys()
    axes = {n: (None,) * (n in varying) + own for n, own in declared.columns.axes.items()}
    found: dict[str, Any] = export.stored(document, "variables", axes)
    times = {name: np.array(document["variables"][name]["labels"][0], float) for name in varying}
    every = join(times.values())

    def at(own: Floats, values: Floats, share: float) -> Floats:
        time = np.array([every.min() + share * np.ptp(every)])
        return _between(own, values.reshape(len(own), -1), time).reshape(values.shape[1:])

    return found | {name: partial(at, times[name], found[name]) for name in varying}
