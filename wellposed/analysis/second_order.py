"""The second-order conditions at the KKT point beside a stationary one."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from wellposed.analysis import evidence
from wellposed.analysis.cone import Least, least_curvature
from wellposed.analysis.finding import Finding, Reason
from wellposed.analysis.local import PROBE, Local, positive, row_max, scaled
from wellposed.analysis.reduced import FLAT, jitter
from wellposed.expressions.bridge import Array


class SecondOrder:
    """The tests, in the order that `finding` tries them.

    `local` is the polished point, which counts only within `reach` of the given one. `relaxed` is
    the same without its weak rows: what is optimal without them is optimal with them.
    """

    def __init__(self, first: Finding, local: Local, reach: float) -> None:
        self.first, self.local, self.at, self.reach = first, local, local.at, reach
        nearer, distance = self.at.room()
        strong = local.held & (self.at.equal | (local.y * local.side > local.noise))
        self.weak = (local.held | (distance <= PROBE)) & ~strong & ~self.at.equal
        self.side = np.where(self.weak & ~local.held, nearer, local.side)
        self.relaxed = local.releasing(~strong)
        # Weak rows that push the right way still do so; the others are let go.
        self.pushing = np.where(strong | (local.y * local.side > 0), local.y, 0)
        self.offset = self.at.x + local.step[0] - first.at.x
        self.near = self.at.spread(self.offset) <= reach
        self.feasible = distance.min() >= -max(PROBE, reach**2)

    def finding(self) -> Finding:
        found = replace(self.first, local=self.local, weak=self.weak)
        if not self.relaxed.finite:
            return replace(found, reason=Reason.NOT_A_NUMBER)
        relaxed, columns = self.relaxed, self.relaxed.scales[2]
        isolated = not relaxed.idle.any()
        close = self.near and self.feasible and self._is_as_good() and not self._leans_on_rounding()
        curved = relaxed.reduced.exceeds(self._floor)
        if close and curved and self._is_stable():
            curvature = self._curvature(relaxed.reduced.lowest_in(columns))
            reason = Reason.CURVED if curvature else Reason.VERTEX
            return replace(found, reason=reason, curvature=curvature, isolated=isolated)
        if close and not curved and self._is_convex():
            return replace(found, reason=Reason.CONVEX, curvature=0.0)
        if (v := self._way_down()) is not None:
            found = replace(found, curvature=self._curvature(v), direction=v * columns)
            return replace(found, reason=Reason.NEGATIVE)
        found = replace(found, curvature=self._curvature(self._least.direction))
        if close and self.weak.any() and self._holds_on_cone():
            return replace(found, reason=Reason.CURVED_ON_CONE, isolated=isolated)
        reason = self._doubt(curved)
        return replace(found, reason=reason, direction=self._hint(reason))

    def _is_as_good(self) -> bool:
        """Whether the residuals explain how much better the KKT point is; at a saddle, not."""
        given, y = self.first.at, self.first.y
        explained = given.gap(y) + np.abs(given.stationarity(y)) @ np.abs(self.offset)
        noise = 1e-9 * max(1, abs(given.objective)) + 1000 * evidence.rounding(self.local)
        return bool(given.objective - self.at.objective <= 4 * explained + noise)

    def _leans_on_rounding(self) -> bool:
        """Whether huge multipliers balance the gradient through rows that are all but dependent."""
        relaxed, (unit, rows, columns) = self.relaxed, self.relaxed.scales
        g = self.at.gradient * columns / unit
        if not np.abs(relaxed.y[relaxed.held] / rows / unit).max(initial=0) > 1e4 * np.abs(g).max():
            return False
        left = g + relaxed.reduced.fit(g) @ relaxed.reduced.A
        return bool(np.abs(left).max() > 1e-3 * np.abs(g).max())

    def _norm(self, H: sp.sparray) -> float:
        """An upper bound on the equilibrated matrix's eigenvalues."""
        return float(abs(self.relaxed.equilibrated(H)).sum(axis=1).max())

    @cached_property
    def _floor(self) -> float:
        """The curvature that could be due to rounding, or to what Newton's method has left."""
        step, change = self.local.step
        after = Local(self.at.moved(step), self.pushing + change, self.relaxed.side)
        return FLAT + 10 * self._norm(after.H - self.relaxed.H)

    def _curvature(self, v: Array | None) -> float | None:
        """The Lagrangian's second derivative along an equilibrated direction, per unit length."""
        if v is None or np.linalg.norm(v[~self.relaxed.idle]) < 1e-6 * np.linalg.norm(v):
            return None
        d = v * self.relaxed.scales[2]
        return float(d @ self.relaxed.H @ d / (d @ d))

    def _stays(self, step: Array) -> bool:
        return self.at.spread(self.at.x + step - self.first.at.x) <= self.reach

    def _is_stable(self) -> bool:
        """Whether positive curvature here says something about the surroundings."""
        relaxed = self.relaxed
        error = relaxed.newton(self.at, self.pushing)[0]
        return (
            self._stays(error)
            and evidence.is_smooth(relaxed)
            and evidence.contracts(relaxed, error)
        )

    def _is_convex(self) -> bool:
        """Whether the rows that matter make a convex QP, in which flat directions do no harm."""
        local, problem = self.local, self.local.problem
        quadratic, affine = problem.functions.is_quadratic
        bent = np.concatenate([~np.array(affine, bool), np.zeros(problem.n, bool)])
        if not quadratic or (bent & (np.abs(local.y) > local.noise)).any():
            return False
        # Without the nonlinear rows the Hessian is the objective's own, and constant.
        plain = self.relaxed.releasing(bent)
        if not (plain.reduced.exceeds(-FLAT) and evidence.is_smooth(plain)):
            return False
        return self._stays(plain.newton(self.at, np.where(bent, 0, self.pushing))[0])

    @cached_property
    def _least(self) -> Least:
        columns = self.relaxed.scales[2]
        walls = scaled(self.at.normals[self.weak], self.side[self.weak], columns)
        walls = scaled(walls, 1 / positive(row_max(walls)), np.ones(len(columns)))
        return least_curvature(self.relaxed.reduced, walls)

    def _way_down(self) -> Array | None:
        """An equilibrated direction of negative curvature along which the objective does fall."""
        if not self._least.value < -FLAT:
            return None
        base, columns = self.relaxed, self.relaxed.scales[2]
        steepest = [] if self.weak.any() else [base.reduced.lowest_in(columns)]
        # Without a qualification a tangent need not be feasible, and only a longer step shows it.
        shortest = 1e-4 if self.weak.any() or base.reduced.dependent().any() else 1e-6
        if not self.near:  # What holds there may not hold at the given point.
            base = Local(self.first.at, np.where(base.held, self.first.y, 0), base.side)
        for v in (*steepest, self._least.direction):
            if v is not None and base.finite and evidence.descends(base, v * columns, shortest):
                return v
        return None

    def _holds_on_cone(self) -> bool:
        """Whether the curvature on the cone is positive by more than the point's error can undo."""
        at, relaxed, margin = self.at, self.relaxed, self._least.bound - self._floor
        unit, _, columns = relaxed.scales
        pull = np.linalg.norm(at.stationarity(relaxed.y) * columns / unit)
        if not (margin > 0 and at.length(pull / margin * columns) <= self.reach):
            return False
        pinned = Local(at, self.local.y, self.side)
        move = max(PROBE, 10 * pinned.error) * at.size * jitter(len(columns), 6)
        around = (Local(at.moved(sign * move), relaxed.y, relaxed.side) for sign in (1, -1))
        return (
            all(self._norm(there.H - relaxed.H) < margin / 2 for there in around)
            and evidence.is_smooth(relaxed)
            and evidence.is_smooth(pinned)
            and evidence.contracts(pinned, pinned.step[0])
        )

    def _doubt(self, curved: bool) -> Reason:
        """Why no test was conclusive."""
        error, least = self.local.error, self._least
        if evidence.has_kink(self.relaxed):
            return Reason.KINK
        # Newton's method creeps up on a degenerate point, but jumps to one that is just elsewhere.
        if not self.near and (error > 10 * self.reach or error < self.at.length(self.offset) / 1e3):
            return Reason.FAR
        if least.value < -1e-6 and error <= PROBE:
            return Reason.UNCONFIRMED
        if self.weak.any() and not curved and least.bound == -np.inf and least.value > 1e-6:
            return Reason.CONE_TOO_LARGE
        return Reason.FLAT

    def _hint(self, reason: Reason) -> Array | None:
        """A direction that improves the objective, though not in a way that proves anything."""
        if reason is Reason.FAR:
            downhill = self.feasible and self.first.at.gradient @ self.offset < 0
            return self.offset if downhill else None
        softest = self._least.direction
        ways = [self.offset, *([] if softest is None else [softest * self.relaxed.scales[2]])]
        better = (evidence.better_nearby(self.relaxed, way) for way in ways)
        return next((way for way in better if way is not None), None)
