"""The solution of a model with differential equations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wellposed._display import some
from wellposed._types import Floats, Mask
from wellposed.declaration import export, labels, shapes
from wellposed.frontend.solution import Solution, Solved
from wellposed.modeling.arrays import Array, block
from wellposed.modeling.examining import Examined
from wellposed.modeling.time import functionals, jumps
from wellposed.modeling.time.collocation import SHARE, time_labels
from wellposed.modeling.time.refining import OnMesh, Refinement
from wellposed.verify.finding import Reason
from wellposed.verify.verdict import Verdict

_PLAIN = dict.fromkeys(("callback", "max_iter", "time_limit", "options")) | {
    "reformulate": True,
    "tol": 1e-8,
}
_JUMP = (
    "Nothing is decided: the equations jump at a time that depends on %s, and derivatives on a "
    "mesh do not see that. Smooth the jump, as with np.tanh, or fix its time and sweep over that."
)


class Trajectory(Solution[Solved]):
    """A Solution in which states, controls and their duals are tables indexed by time.

    Attributes:
        on_mesh: The solve of the ordinary model on the last mesh.
    """

    def __init__(self, model: Solved, found: OnMesh, *, is_fixed: bool) -> None:
        outcome = replace(found.outcome, claim=None)  # A bound holds for the mesh alone.
        super().__init__(model, found.x0, found.p, outcome, found.assembly, found.model)
        self.on_mesh, self._is_fixed = found, is_fixed

    @property
    def mesh(self) -> Floats:
        """The times at which the intervals of the mesh meet, both ends included."""
        return self._times(self.on_mesh.model.mesh.edges)

    @property
    def mesh_error(self) -> float:
        """The most by which an independent integrator departs from a state on any interval.

        It is a share of that state's largest value, or of ten times its range if that is less. A
        confirmed solution has at most 1e-5.
        """
        return float(self.on_mesh.errors.states.max())

    @cached_property
    def movers(self) -> tuple[Mask, Mask]:
        """The unknowns, and the data, on which the time of a jump in the equations depends."""
        return jumps.movers(self.on_mesh.model, self.outcome.x, self._p)

    @cached_property
    def _mesh_check(self) -> tuple[bool, str]:
        """Whether the mesh is fine enough, and a sentence on that."""
        found, other = self.on_mesh, self.on_mesh.coarse
        if self._is_fixed and found.converged and found.errors.passes:
            work = Refinement(found.model.dynamic, None, self.parameters, _PLAIN)
            other = work.after(found, found.model.mesh.halved())
        mesh = f"mesh of {found.model.mesh.intervals} intervals"
        if (doubt := found.doubt(other)) or other is None:
            cure = (
                "Leave out intervals=, or raise it."
                if self._is_fixed
                else "No finer mesh that we could solve did better."
            )
            return False, f"The {mesh} is too coarse to tell: {doubt}. {cure}"
        return True, (
            f"On the {mesh}, an independent integrator agrees to {self.mesh_error:.1g} of each "
            "state's size, the constraints hold between the nodes, and the objective changes by "
            f"{found.change(other):.1g} of its size when the intervals are halved."
        )

    def examined(self, tolerance: float | None = None) -> Examined:
        """As for any solution at this `tolerance`, but an optimum needs a fine enough mesh."""
        declared, found = super().examined(tolerance)
        if found.verdict not in (Verdict.LOCAL_OPTIMUM, Verdict.UNDECIDED) or not found.at.finite:
            remark = f"This is about the mesh of {self.on_mesh.model.mesh.intervals} intervals."
            return Examined(declared, replace(found, remark=remark))
        model = self.on_mesh.model
        if (moving := self.movers[0] & (model.limits[0] < model.limits[1])).any():
            names = some(model.system.layout.labels(np.flatnonzero(moving)))
            return Examined(
                declared, replace(found, reason=Reason.JUMP, convex="", remark=_JUMP % names)
            )
        passes, remark = self._mesh_check
        reason = found.reason if passes else Reason.COARSE_MESH
        return Examined(declared, replace(found, reason=reason, convex="", remark=remark))

    def _times(self, shares: Floats) -> Floats:
        begin, end = self.on_mesh.model.horizon(self.outcome.x, self._p)
        return np.asarray(np.where(shares == 1, end, begin + shares * (end - begin)))

    def _table(
        self,
        rows: Floats,
        shape: labels.Shape,
        axes: labels.Axes,
        times: Floats,
        name: str | None = None,
    ) -> Any:
        """Flat values, with a row for each time, as a Series or a DataFrame."""
        index = pd.Index(times, name=self.on_mesh.model.system.dynamics.time)
        if not shape:
            return pd.Series(rows[:, 0], index, name=name)
        columns = (
            labels.product(shape, axes or (None,) * len(shape))
            if len(shape) > 1
            else axes[0]
            if axes
            else None
        )
        return pd.DataFrame(rows[:, labels.numpy_order(shape)], index, columns)

    def _along(
        self, given: str | Array | ca.MX, shares: Floats
    ) -> tuple[Floats, labels.Shape, labels.Axes]:
        model, source = self.on_mesh.model, self.on_mesh.model.dynamic
        w = model.path(self.outcome.x)(shares)
        if isinstance(given, str) and given in model.system.layout.slices:
            part = source.variables[given]
            return w[:, model.system.layout.slices[given]], part.shape, part.axes
        own = block.as_block(self.model[given] if isinstance(given, str) else given)
        source.symbols_in(own.mx, "The expression")
        # Integrals and end values are numbers by now.
        (expression,) = functionals.replaced([own.mx], self._functional)
        q = np.vstack([shares, np.tile(self._p[:, None], len(shares))])
        values = model.system.pointwise(expression).function.map(len(shares))(w.T, q)
        return values.full().T, own.shape, own.axes

    def _functional(self, kind: str, operand: ca.MX, times: Floats | None) -> ca.MX:
        time = self.model[self.on_mesh.model.system.dynamics.time].__MX__()
        written = self.on_mesh.model.collocation.translated(
            functionals.applied(kind, operand, time, times)
        )
        return ca.MX(ca.DM(self.declaration.evaluate([written], self.outcome.x, self._p)[0]))

    def at(self, what: str | Array | ca.MX, times: ArrayLike) -> Any:
        """The values at any times within the horizon.

        Args:
            what: The name of a state or a control, or an expression.
            times: A list, which gives a table, or one number, which gives the value itself.
        """
        model, given = self.on_mesh.model, shapes.numbers(times, "The times")
        shares = model.system.dynamics.shares(
            given.ravel(), *model.horizon(self.outcome.x, self._p)
        )
        rows, shape, axes = self._along(what, shares)
        name = what if isinstance(what, str) else None
        if not given.ndim:
            return shapes.unflatten(rows[0], shape, axes, name)
        return self._table(rows, shape, axes, given.ravel(), name)

    def _on_nodes(self, what: str | Array | ca.MX) -> Any:
        nodes = self.on_mesh.model.mesh.nodes
        return self._table(
            *self._along(what, nodes), self._times(nodes), what if isinstance(what, str) else None
        )

    def __getitem__(self, name: str) -> Any:
        """A state or a control as a table indexed by time. Anything else is as in any solution."""
        varying = isinstance(name, str) and name in self.on_mesh.model.system.dynamics.varying
        return self._on_nodes(name) if varying else super().__getitem__(name)

    @property
    def values(self) -> dict[str, Any]:
        """Every variable's value, by name."""
        return {name: self[name] for name in self.declaration.variables}

    def _records(self) -> list[export.Record]:
        """With times as labels, where the mesh has only shares of a horizon that is no number."""

        def timed(record: export.Record) -> export.Record:
            shares = record.axes[0] if record.axes else None
            if shares is None or shares.name != SHARE:
                return record
            name = self.on_mesh.model.system.dynamics.time
            times = time_labels(self._times(shares.to_numpy(float)), name)
            return record._replace(axes=(times, *record.axes[1:]))

        return list(map(timed, super()._records()))

    def own(self, expression: ca.MX, what: str) -> ca.MX:
        model = self.on_mesh.model
        model.dynamic.symbols_in(expression, what)
        if model.system.varies(functionals.replaced([expression], self._functional)[0]):
            raise ValueError(
                f"{what} must not depend on time. Take values at some times with m.at."
            )
        return model.collocation.translated(expression)

    def value(self, expression: Any) -> Any:
        """Any `expression`, evaluated here. One that depends on time is a table indexed by time."""
        if isinstance(expression, str | Mapping):
            return super().value(expression)
        given = Array(expression) if not isinstance(expression, ca.MX) else expression
        mx = block.as_block(given).mx
        self.on_mesh.model.dynamic.symbols_in(mx, "The expression")
        if self.on_mesh.model.system.varies(functionals.replaced([mx], self._functional)[0]):
            return self._on_nodes(given)
        return super().value(given)

    def dual(self, name: str, *, side: str | None = None) -> Any:
        """As `Solution.dual(name, side=)`. What holds at all times has a table, per unit of time.

        The dual of `NAME.ode` is the costate: how much the objective improves per unit of that
        state that is added at each time.
        """
        found, model = super().dual(name, side=side), self.on_mesh.model
        if (weighted := model.weighted(name)) is None:
            return found
        source, (shares, weights) = model.dynamic, weighted
        part, times = source.constraints.get(name) or source.variables[name], self._times(shares)
        if name not in model.system.equations:
            weights = weights * np.ptp(self.mesh)
        rows = (
            np.asarray(found).reshape(len(shares), *part.shape).reshape(len(shares), -1, order="F")
        )
        return self._table(rows / weights[:, None], part.shape, part.axes, times, name)
