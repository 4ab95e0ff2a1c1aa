"""Slopes and curvatures of an objective along the walls of its cube, and a model's constraints."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import nnls

from wellposed._types import Floats, Mask
from wellposed.landscapes.descent import SAME, gradients
from wellposed.landscapes.probe import Probe

_NUDGE = 3e-4  # for differences of gradients, which may themselves be differences
_ON = 1e-7  # a point this close to a constraint, in the cube, lies on it
_CORRECTIONS = 12  # Newton steps back onto the constraints

Rows = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Terrain:
    """The feasible part of the unit cube.

    `rows(x)` gives values that must not be negative, and their Jacobian. An equality is two rows.
    """

    probe: Probe
    rows: Rows | None = None

    def project(self, U: Floats, held: Mask | bool = False) -> Floats:
        """Move each point to a feasible one nearby, with no room left in the rows that are held."""
        U = self.probe.box.clip(U)
        for u in U if self.rows else ():
            for _ in range(_CORRECTIONS):
                room, normals = self._room(u)
                off = (room < 0) | held
                if not np.isfinite(room).all() or np.abs(room[off]).max(initial=0) < _ON / 1000:
                    break
                step = np.linalg.lstsq(normals[off], -room[off], rcond=1e-8)[0]
                u += step / max(1, 4 * np.linalg.norm(step))
            u[:] = self.probe.box.clip(u)
        return U

    def walk(self, strings: Floats) -> tuple[Floats, Floats]:
        """Return feasible points along strings, and f there: infinity where a path breaks."""
        paths = self.project(strings.reshape(-1, strings.shape[2]))
        f = self.probe.in_bulk(paths).reshape(strings.shape[:2])
        paths = paths.reshape(strings.shape)
        links, even = (np.linalg.norm(np.diff(each, axis=1), axis=2) for each in (paths, strings))
        f[:, 1:][links > 4 * even.max(axis=1, keepdims=True)] = np.inf
        return paths, f

    def landed(self, u: Floats) -> Floats:
        """Return a feasible point near u, on the nearby constraints towards which f falls."""
        u = self.project(u[None])[0]
        if self.rows is None:
            return u
        (room, normals), (g,) = self._room(u), gradients(self.probe, u[None])[1]
        held = (room < SAME) & (room > _ON) & (normals @ g > 0)
        return self.project(u[None].copy(), held)[0]

    def moved(self, u: Floats, steps: Floats, ways: Floats) -> Floats:
        """Return where steps along some open ways lead from u, without leaving what binds there."""
        if self.rows is None:
            return self.project(u + steps)
        room, normals = self._room(u)
        return self.project(u + steps, (room <= _ON) & (np.abs(normals @ ways).max(axis=1) < 1e-6))

    def slopes(self, U: Floats) -> tuple[Floats, Floats]:
        """Return f, and its gradient less the part that walls and constraints hold back."""
        f, G = gradients(self.probe, U)
        if self.rows is None:
            held = (self.probe.box.period == 0) & np.where(G > 0, U <= 0, U >= 1)
            return f, np.where(held, 0, G)
        return f, np.array([self._held(u, g)[0] for u, g in zip(U, G, strict=True)])

    def tangents(self, u: Floats, still: Floats | None = None) -> tuple[float, Floats, Floats]:
        """Return f, its slope, and orthonormal columns that span the ways left open at u.

        The rows of `still` are ways to leave out, since a symmetry keeps f level along them.
        """
        (f,), (g,) = gradients(self.probe, u[None])
        g, normals = self._held(u, g)
        normals = normals if still is None else np.vstack([normals, still])
        return f, g, null_space(normals, rcond=1e-6) if len(normals) else np.eye(len(u))

    def curvature(self, u: Floats, g: Floats, ways: Floats) -> Floats:
        """Return the Hessian of the Lagrangian along some ways, from the slope g at u."""
        steps = max(_NUDGE, self.probe.step) * ways.T
        signs = np.where(np.all(np.abs(u + steps - 0.5) <= 0.5, axis=1), 1, -1)[:, None]
        change = self.slopes(self.moved(u, signs * steps, ways))[1] - g
        H = signs * change @ ways / max(_NUDGE, self.probe.step)
        return (H + H.T) / 2

    def _room(self, u: Floats) -> tuple[Floats, Floats]:
        """Return the distance to each wall and constraint, to first order, and its normal."""
        box = self.probe.box
        walls = np.eye(len(u))[box.period == 0]
        room, normals = np.append(walls @ u, 1 - walls @ u), np.vstack([walls, -walls])
        if self.rows is not None:
            values, J = self.rows(box.from_unit(u[None])[0])
            J = J[:, box.free] * box.width
            size = np.maximum(np.linalg.norm(J, axis=1), 1e-150)
            room, normals = np.append(room, values / size), np.vstack([normals, J / size[:, None]])
        return room, normals

    def _held(self, u: Floats, g: Floats) -> tuple[Floats, Floats]:
        """Return what is left of a gradient, and the normals of the constraints that bind."""
        room, normals = self._room(u)
        normals = normals[room <= _ON]
        if not len(normals):
            return g, normals
        multipliers = nnls(normals.T, g, maxiter=100 * len(normals))[0]
        equality = (normals @ normals.T).min(axis=1) < 1e-9 - 1
        return g - multipliers @ normals, normals[equality | (multipliers > 0)]
