"""How well a solution on a mesh obeys the equations, by an integrator that shares nothing with it.

The integrator restarts on each interval, since an unstable system cannot be followed over the whole
horizon. All intervals are integrated at once, as one system with a banded Jacobian.
"""

import warnings

import numpy as np
from scipy.integrate import odeint

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Mask
from wellposed.declaration.declaration import join
from wellposed.expressions.bridge import Buffered, raise_pending
from wellposed.modeling.time.discretized import Discretized
from wellposed.modeling.time.mesh import JUMP, NARROW, POINTS, SUPPORT, WEIGHTS, Mesh, basis
from wellposed.modeling.time.scanning import Scan
from wellposed.nlp.point import jitter, positive, ratio
from wellposed.nlp.tolerances import BETWEEN_NODES, MESH, SETTLED, TINY, TOLERANCE, WIDE

_CHECKED = np.array([0, 0.07, 0.4, 0.84, 1])  # in each interval, where its polynomials stray most
_DENSE = np.linspace(0, 1, 33)  # for constraints, whose peaks may lie close beside a node
_RUNAWAY = 1e3  # times a state's size, at which it is followed no further
_STEPS = 2000
# An error falls with this power of the width. An interval is cut into at most so many parts, which
# aim this far below the tolerance.
_ORDER, _MOST, _SPARE = 4, 8, 2


class Errors:
    """By interval: `states` against their sizes, and `rows` for constraints between the nodes."""

    @np.errstate(all="ignore")
    def __init__(self, model: Discretized, x: Floats, duals: Floats, p: Floats) -> None:
        self._model, self._x, system, mesh = model, x, model.system, model.mesh
        self._call = Buffered(system.along.function.map(mesh.intervals))
        self._w, self._q = (array.reshape(mesh.intervals, -1) for array in self._call.inputs)
        self._q[:, 1:], n = p, system.n
        # Each entry of w is a cubic on each interval, here by its values at four places.
        self._cubics = np.empty((4, *self._w.shape))
        for name, where in system.layout.slices.items():
            values, count = x[model.columns.slices[name]], system.counts.get(name)
            if count is not None:
                own = values.reshape(where.stop - where.start, -1).T[mesh.places(count)]
                values = np.einsum("jk,ikn->jin", basis(count, SUPPORT[4]), own)
            self._cubics[:, :, where] = values
        paths = np.array([self._polynomials(local) for local in _CHECKED])
        self.sizes = model.extents(x)
        along = np.array(
            [self._values(local, w[:, :n]) for local, w in zip(_CHECKED, paths, strict=True)]
        )
        # What the rates, integrands and rows owe to their terms, which may cancel.
        nudged = [self._values(0.4, paths[2], seed) - along[2] for seed in (0, 1)]
        terms = np.nan_to_num(np.abs(nudged).max(axis=(0, 1)) / MESH)
        sums = np.abs(along[1:4, :, n : system.increments]).mean(axis=0).T @ mesh.widths
        scale = positive(np.append(self.sizes[:n], sums) + MESH**2 * terms[: system.increments])
        middle = paths[2, len(paths[2]) // 2]
        move = WIDE * np.maximum(self.sizes, positive(model.nominal)) * jitter(len(middle))
        blocked = np.clip(middle + move, *model.limits) != middle + move
        scan = Scan(system, np.clip(middle + np.where(blocked, -move, move), *model.limits), p)
        self.missed = scan.missed_by(mesh, middle, system.increments)
        integrated = self._integrated(paths[0, :, :n], scale, scan.longest_step())
        misses = np.abs(integrated[:, :, :n] - paths[:, :, :n]).max(axis=0)
        quadrature = sum(
            w * self._values(c, None)[:, n : system.increments]
            for c, w in zip(POINTS, WEIGHTS, strict=True)
        )
        misses = np.hstack(
            [misses, np.abs(integrated[-1, :, n:] - mesh.widths[:, None] * quadrature)]
        )
        self.states: Floats = np.nan_to_num(misses / scale, nan=np.inf).max(axis=1, initial=0)
        rows = [model.dynamic.constraints[name] for name in system.paths]
        lower = np.append(model.limits[0, :n], join(row.lower for row in rows))
        upper = np.append(model.limits[1, :n], join(row.upper for row in rows))
        values = np.einsum("jk,kin->jin", basis(4, _DENSE), self._cubics[:, :, :n])
        if rows:
            between = [self._values(local, None)[:, system.increments :] for local in _DENSE]
            values = np.concatenate([values, between], axis=2)
        spread = np.ptp(values[:, :, n:], axis=(0, 1)) + terms[system.increments :]
        size = np.append(scale[:n], spread + TOLERANCE * np.abs(values[:, :, n:]).max(axis=(0, 1)))
        outside = np.nan_to_num(np.abs(values - np.clip(values, lower, upper)), nan=np.inf).max(
            axis=0
        )
        objective = model.problem(x, p).magnitude(model.problem(x, p).objective(x))
        # A violation also counts for what it buys of the objective.
        bought = self._prices(duals) * outside / (SETTLED / BETWEEN_NODES * objective + TINY)
        outside = ratio(outside, size)
        bought = np.where(outside > TOLERANCE * WIDE**2, bought, 0)
        self.rows: Floats = np.fmax(outside, bought).max(axis=1, initial=0)
        self._switches = self._find_switches(paths, duals[model.rows.size :], objective)

    def _prices(self, duals: Floats) -> Floats:
        """By interval, the duals on its nodes of each state's bounds and of each constraint."""
        model, found = self._model, [np.zeros((0, self._model.mesh.intervals))]
        for name in (*model.system.dynamics.states, *model.system.paths):
            part, where = model.dual_of(name)
            own = np.nan_to_num(np.abs(duals[where])).reshape(-1, part.shape[0])
            own = np.pad(own, ((0, 0), (len(model.mesh.nodes) - part.shape[0], 0)))
            found.append(own[:, model.mesh.places(4)].sum(axis=2))
        return np.vstack(found).T

    def _polynomials(self, local: float) -> Floats:
        w = np.tensordot(basis(4, np.array([local]))[0], self._cubics, 1)
        n = self._model.system.n
        w[:, n:] = np.clip(w[:, n:], *self._model.limits[:, n:])
        return w

    def _values(self, local: float, states: Floats | None, seed: int | None = None) -> Floats:
        """The system's pointwise function at one place in each interval, with these states."""
        mesh, n = self._model.mesh, self._model.system.n
        self._w[:] = self._polynomials(local)
        # Just inside, so that an input which jumps at an edge counts for the right side.
        self._q[:, 0] = mesh.edges[:-1] + np.clip(local, MESH**2, 1 - MESH**2) * mesh.widths
        if states is not None:
            self._w[:, :n] = np.clip(states[:, :n], *self._model.limits[:, :n])
        if seed is not None:
            self._w += MESH * self.sizes * jitter(len(self.sizes), seed)
        self._call.call()
        raise_pending()
        return self._call.outputs[0].reshape(mesh.intervals, -1).copy()

    def _integrated(self, first: Floats, scale: Floats, longest: float) -> Floats:
        """The states, followed by the integrals, at the checked places; NaN where that fails."""
        widths, count, n = self._model.mesh.widths[:, None], len(scale), first.shape[1]
        offset = np.hstack([first, np.zeros((len(first), count - n))])
        y0 = np.zeros(offset.shape)
        if not count:
            return np.zeros((len(_CHECKED), len(first), 0))

        def rates(flat: Floats, local: float) -> Floats:
            checkpoint()
            y = flat.reshape(y0.shape)
            found = widths * self._values(local, offset + y * scale)[:, :count] / scale
            return np.nan_to_num(found * (np.abs(y) < _RUNAWAY), posinf=0, neginf=0).ravel()

        band = {"ml": count - 1, "mu": count - 1, "rtol": MESH / 300, "atol": MESH / 300}
        band["hmax"] = longest / widths.max()
        with warnings.catch_warnings(action="ignore"):
            y, report = odeint(
                rates,
                y0.ravel(),
                _CHECKED,
                tcrit=[1.0],
                mxstep=_STEPS + int(1 / band["hmax"]),
                full_output=True,
                **band,
            )
        reached = "successful" in report["message"]
        return np.asarray(offset + y.reshape(-1, *y0.shape) * scale * (1 if reached else np.nan))

    def _find_switches(self, paths: Floats, z: Floats, objective: float) -> Floats:
        """New edges beside each switch of a control whose time is not yet known well enough."""
        model, widths, found = self._model, self._model.mesh.widths[:, None], []
        for name in model.system.dynamics.controls:
            where = model.system.layout.slices[name]
            u = paths[:, :, where]
            span = positive(np.maximum(np.ptp(u, axis=(0, 1)), JUMP * model.nominal[where]))
            steps, wider = u[0, 1:] - u[-1, :-1], np.maximum(widths[1:], widths[:-1])
            loose = wider > NARROW
            if model.system.counts[name] == 1:
                # The bounds' duals give the switching function, whose slope gives what a switch
                # that is half an interval off would cost.
                push = np.abs(z[model.columns.slices[name]]).reshape(-1, len(widths)).T / widths
                slope = 2 * (push[1:] + push[:-1]) / (widths[1:] + widths[:-1])
                loose = slope * np.abs(steps) * wider**2 / 8 > SETTLED / 2 * objective
                loose &= wider > NARROW**2
            found += _beside(model.mesh, steps, loose & (np.abs(steps) > JUMP * span), span)
        return join(found)

    @property
    def passes(self) -> bool:
        within = self.states.max() <= MESH and self.rows.max() <= BETWEEN_NODES
        return bool(within and not len(self._switches) and not self.missed.any())

    def refined(self, *, before_halving: bool) -> Mesh | None:
        """A mesh that is finer where it must be, or None if it need not be."""
        gains = (2**_ORDER / 2, 4) if before_halving else (1, 1)
        excess = np.maximum(self.states / MESH / gains[0], self.rows / BETWEEN_NODES / gains[1])
        if excess.max() <= 1 and not len(self._switches) and not self.missed.any():
            return None
        parts = np.ceil(np.minimum((_SPARE * excess) ** (1 / _ORDER), _MOST)).astype(np.intp)
        # A large error spoils the solution all around it, so the small ones there must wait.
        parts[excess <= max(np.nan_to_num(excess.max(), posinf=1 / MESH) * NARROW, 1 / _SPARE)] = 1
        parts[self.missed], mesh = _MOST, self._model.mesh
        cell = np.searchsorted(mesh.edges, self._switches) - 1
        return Mesh(np.union1d(mesh.split(parts).edges, self._switches[parts[cell] == 1]))


def _beside(mesh: Mesh, steps: Floats, jumps: Mask, span: Floats) -> list[Floats]:
    """New edges around the `jumps` among a control's `steps`, one at each inner edge."""
    steps, jumps = np.pad(steps, ((1, 1), (0, 0))), np.pad(jumps, ((1, 1), (0, 0)))
    (before, after), left, right = (steps[:-1], steps[1:]), jumps[:-1], jumps[1:]
    # A value between its neighbours' stands for a switch at the share that gives its mean.
    between = (before * after > 0) & (np.minimum(abs(before), abs(after)) > NARROW * span)
    between &= left | right
    cell, share = np.nonzero(between)[0], (after / (before + after))[between]
    around = np.round(16 * share[:, None] + [-1.5, 1.5]) / 16
    inside = (around > 0) & (around < 1)
    found = [(mesh.edges[cell, None] + around * mesh.widths[cell, None])[inside]]
    for jumped, local in [(left, 0.25), (right, 0.75)]:
        found.append((mesh.edges[:-1] + local * mesh.widths)[(jumped & ~between).any(axis=1)])
    return found
