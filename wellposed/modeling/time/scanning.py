"""How the equations depend on time itself: pulses, jumps and kinks, which a mesh could miss."""

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.expressions.bridge import Buffered, raise_pending
from wellposed.modeling.time.mesh import Mesh
from wellposed.modeling.time.system import System
from wellposed.nlp.tolerances import CLEAR, EXACT, MESH, WIDE

# An integrator takes at least so many steps over the horizon: the second number if a scan at that
# many times is further than `_SMOOTH` of its range from one at the first.
_COARSE, _FINE, _SMOOTH = 100, 10_000, 2e-3
_JUMPS, _HALVINGS = 500, 30  # the most that get an edge, each within 1e-13 of the horizon


class Scan:
    """The pointwise function over the horizon, at one `w`."""

    def __init__(self, system: System, w: Floats, p: Floats) -> None:
        self._function, self._w, self._p = system.along.function, w, p
        self._shares, self._values = np.linspace(0, 1, _FINE + 1), None
        if 0 in self._function.sparsity_jac(1, 0).get_col():
            self._values = np.nan_to_num(self._at(self._shares), posinf=0, neginf=0)

    def _at(self, shares: Floats, at: Floats | None = None) -> Floats:
        mapped = Buffered(self._function.map(len(shares)))
        w, q = (array.reshape(len(shares), -1) for array in mapped.inputs)
        w[:], q[:, 0], q[:, 1:] = self._w if at is None else at, shares, self._p
        mapped.call()
        raise_pending()
        return mapped.outputs[0].reshape(len(shares), -1).copy()

    def longest_step(self) -> float:
        """For an integrator, as a share of the horizon."""
        if self._values is None:
            return 1.0
        for values in self._values.T:
            line = np.interp(
                self._shares, self._shares[:: _FINE // _COARSE], values[:: _FINE // _COARSE]
            )
            if np.abs(values - line).max() > _SMOOTH * np.ptp(values):
                return 1 / _FINE
        return 1 / _COARSE

    def missed_by(self, mesh: Mesh, other: Floats, count: int) -> Mask:
        """The intervals whose nodes miss much of what a change from `other` to w does in them.

        A dose of 0 has no pulse for an integrator to see, and yet its derivative needs one. Only
        the first `count` results are looked at.
        """
        missed = np.zeros(mesh.intervals, bool)
        if self._values is None:
            return missed
        shares, support = self._shares[1:], mesh.support(3)
        fine, nodes = (
            np.nan_to_num(values - self._at(where, other), posinf=0, neginf=0)[:, :count]
            for values, where in [(self._values[1:], shares), (self._at(support), support)]
        )
        places, weights = mesh.stencil(3, shares)
        apart = np.abs(fine - np.einsum("ik,ikn->in", weights, nodes[places]))
        allowed = WIDE * np.ptp(fine, axis=0) + EXACT * np.abs(self._values[:, :count]).max(axis=0)
        missed[places[(apart > allowed).any(axis=1), 0] // 3] = True
        return missed & (mesh.widths > 2 / _FINE)

    def jumps(self, sides: Floats) -> Floats:
        """Edges for the jumps. An interval's last node lies on its edge, so that comes just before.

        It comes just after where only a constraint jumps, and tightens. `sides` is 1 for each entry
        that has only an upper limit, -1 for only a lower one, and else 0.
        """
        if self._values is None:
            return np.zeros(0)
        steps = np.diff(self._values, axis=0)
        beside = np.pad(np.abs(steps), ((1, 1), (0, 0)), constant_values=np.inf)
        sudden = np.abs(steps) > CLEAR * np.minimum(beside[2:], beside[:-2])
        sudden &= np.abs(steps) > MESH * np.abs(self._values).max(axis=0)
        if not 0 < len(cells := np.flatnonzero(sudden.any(axis=1))) <= _JUMPS:
            return np.zeros(0)
        low, high, which = (
            self._shares[cells],
            self._shares[cells + 1],
            (np.arange(len(cells)), sudden[cells].argmax(axis=1)),
        )
        before, step = self._values[cells][which], steps[cells][which]
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            passed = (self._at(middle)[which] - before) / step > 0.5
            low, high = np.where(passed, low, middle), np.where(passed, middle, high)
        real = (self._at(high) - self._at(low))[which] / step > 0.5  # A kink has no such step.
        return np.asarray(np.where(sides[which[1]] * step > 0, high, low)[real])

    def corners(self) -> Floats:
        """Edges for the kinks, such as knots of a table. Each bends the scan at two times."""
        if self._values is None:
            return np.zeros(0)
        bends = np.diff(self._values, 2, axis=0)
        pairs, size = bends[1:] + bends[:-1], np.pad(np.abs(bends), ((2, 2), (0, 0)))
        sudden = np.abs(pairs) > CLEAR * np.maximum(size[1:-4], size[4:-1])
        sudden &= np.abs(pairs) > np.maximum(np.abs(bends[1:]), np.abs(bends[:-1])) / 2  # no jump
        cells, entries = np.nonzero(
            sudden & (np.abs(pairs) > MESH**2 * np.abs(self._values).max(axis=0))
        )
        places = (cells + 1 + bends[cells + 1, entries] / pairs[cells, entries]) / _FINE
        places = np.unique(places.round(12))
        return places if len(places) <= _JUMPS else np.zeros(0)
