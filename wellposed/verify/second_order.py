"""The sufficient conditions, and the refutation, at the KKT point beside a stationary one."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Mask
from wellposed.expressions.properties import Convexity
from wellposed.expressions.tape import OPAQUE
from wellposed.kkt.critical_cone import Least, least_curvature
from wellposed.kkt.quadratic_model import QuadraticModel, curved_rows, is_qp
from wellposed.kkt.reduced_hessian import plus, row_max, row_numbers, rows_of, scaled
from wellposed.nlp.point import Point, jitter, positive
from wellposed.nlp.residuals import Balance
from wellposed.nlp.tolerances import (
    CANCELLING,
    CLEAR,
    DOUBT,
    EXACT,
    FLAT,
    PROBE,
    ROUNDING,
    SOFT,
    TOLERANCE,
    WIDE,
    reach,
    shortfall,
)
from wellposed.verify import flat_directions, perturbations
from wellposed.verify.distance import Distance
from wellposed.verify.finding import Finding, Reason


class SecondOrder:
    """The tests, in the order that `finding` tries them.

    `local` is the polished point, which counts only if it is near the given one. `relaxed` is the
    same without its weak rows: what is optimal without them is optimal with them.
    """

    def __init__(self, first: Finding, local: QuadraticModel, tolerance: float) -> None:
        self.first, self.local, self.at, self.tolerance = first, local, local.at, tolerance
        self.near = Distance(first.at, local, tolerance)
        nearer, distance = self.at.room()
        push = local.y * local.side
        strong = local.held & (self.at.equal | (push > local.noise))
        self.weak = (local.held | (distance <= PROBE)) & ~strong & ~self.at.equal
        self.side = np.where(self.weak & ~local.held, nearer, local.side)
        self.relaxed = local.releasing(~strong)
        # The polish may have run out of rounds, or be creeping up on a degenerate point.
        blur = CLEAR * (EXACT + min(local.error, PROBE))
        self.is_kkt = bool(
            distance.min() >= -blur
            and np.abs(distance[local.held]).max(initial=0) <= blur
            and (push >= -local.noise)[~self.at.equal].all()
            and not self._is_torn()
        )

    @cached_property
    def convexity(self) -> Convexity:
        problem = self.first.at.problem
        return problem.functions.convexity(problem.p, problem.lower, problem.upper)

    def _is_torn(self) -> bool:
        """Whether held linear rows cannot all be tight, by a slack that matters to the objective.

        Beside large offsets such a slack is too small a share of the variables to be seen.
        """
        local, at = self.local, self.at
        rows = (~at.equal & ~curved_rows(local.problem))[local.held]
        weights = np.abs(local.y[local.held]) * rows
        slack = np.abs(local.miss(at) + local.A @ local.step[0])
        noise = CLEAR * np.maximum(at.rounding, ROUNDING * at.steepness)[local.held]
        allowed = shortfall(self.tolerance) * at.problem.magnitude(at.objective)
        return bool(weights @ (slack - noise) > allowed)

    def finding(self) -> Finding:
        found = replace(self.first, near=self.near, exact=self.is_kkt, weak=self.weak)
        if self.is_kkt and self.near.within() and not self._leans_on_rounding():
            if flat_directions.underflows(self.local):
                return replace(found, reason=Reason.PLATEAU)
            can_relax = self._is_balanced_without(self.weak)
            if can_relax and self._is_regular():
                if not self.near.is_in_basin:
                    return replace(found, reason=Reason.FAR, direction=self._hint(Reason.FAR))
                softest = self.relaxed.reduced.lowest_in(self.relaxed.scales[2])
                curvature = self._curvature(softest)
                reason = Reason.VERTEX if curvature is None else Reason.CURVED
                return self._optimum(replace(found, curvature=curvature), reason, isolated=True)
            if self._is_convex_here and self._has_minimizer():
                return self._optimum(replace(found, curvature=0.0), Reason.CONVEX)
            settled = self._is_convex_here and is_qp(self.local.problem)
            if can_relax and not settled and (ground := self._degenerate_optimum()) is not None:
                level = ground is Reason.MANIFOLD
                curvature = 0.0 if level else self._curvature(self.least.direction)
                found = replace(found, curvature=curvature)
                strict = ground in (Reason.CURVED_ON_CONE, Reason.VALLEY)
                return self._optimum(found, ground, isolated=strict)
        if not self._is_convex_here:
            if (v := self._way_down()) is not None:
                found = replace(found, curvature=self._curvature(v))
                return replace(found, reason=Reason.NEGATIVE, direction=v * self.relaxed.scales[2])
            found = replace(found, curvature=self._curvature(self.least.direction))
        reason = self._doubt()
        return replace(found, reason=reason, direction=self._hint(reason))

    def _optimum(self, found: Finding, reason: Reason, isolated: bool = False) -> Finding:
        problem, why = self.local.problem, ""
        if is_qp(problem) or not self._shows_no_convexity():
            rows = self.convexity
            below = (rows.convex | (problem.row_upper == np.inf)).all()
            above = (rows.concave | (problem.row_lower == -np.inf)).all()
            why = rows.why if rows.objective and below and above else ""
        isolated = isolated and not self.relaxed.idle.any()
        return replace(found, reason=reason, isolated=isolated, convex=why)

    def _shows_no_convexity(self) -> bool:
        """Whether second derivatives spare us the search for a proof that the model is convex."""
        local, at = self.local, self.at
        two_sided = np.isfinite(at.upper - at.lower) & curved_rows(local.problem)
        if two_sided.any() and local.hessian(at, two_sided * jitter(len(two_sided)), 0).nnz:
            return True
        if self._is_indefinite:
            return True
        there = at.shaken(WIDE * at.size, 0)
        return there.finite and self._has_negative_minor(
            local.hessian(there, local.signed_multipliers)
        )

    @cached_property
    def _is_indefinite(self) -> bool:
        return self._has_negative_minor(self.local.H)

    def _has_negative_minor(self, H: sp.csr_array) -> bool:
        """Whether a Hessian of the Lagrangian has a clearly negative minor of order one or two."""
        at = self.at
        H = scaled(H, at.size, at.size)
        slack = SOFT * np.abs(np.append(H.data, at.gradient * at.size)).max()
        diagonal = H.diagonal() + slack
        minors = diagonal[row_numbers(H)] * diagonal[H.indices] - H.data**2
        return bool((diagonal < 0).any() or (minors < 0).any())

    def _leans_on_rounding(self) -> bool:
        """Whether huge multipliers balance the gradient through rows that are all but dependent."""
        local, (unit, rows, columns) = self.local, self.local.scales
        weights = local.y[local.held] / rows / unit
        steepest = np.abs(self.at.gradient * columns / unit).max()
        if not (largest := np.abs(weights).max(initial=0)) > CANCELLING * max(steepest, 1):
            return False
        if not curved_rows(local.problem)[local.held].any():  # These need no qualification.
            return bool(CANCELLING * ROUNDING * largest > steepest)
        needed = local.reduced.solve(self.at.gradient * columns / unit, np.zeros(len(rows)))[1]
        return bool(np.abs((weights - needed) @ local.reduced.A).max() > steepest / CANCELLING)

    def _norm(self, H: sp.csr_array) -> float:
        """An upper bound on the equilibrated matrix's eigenvalues."""
        sizes = np.abs(self.relaxed.equilibrated(H).data)
        return float(np.bincount(row_numbers(H), sizes, 1).max())

    @cached_property
    def _floor(self) -> float:
        """The curvature that could be due to rounding, or to what Newton's method has left."""
        if is_qp(self.local.problem):
            return FLAT
        after = self.relaxed.hessian(self._next, self.local.y + self.local.step[1])
        return FLAT + 10 * self._norm(plus(after, self.relaxed.H, -1))

    @cached_property
    def _next(self) -> Point:
        # Beside a large offset the step may be lost in the last digits of x, which count too.
        step = self.local.step[0]
        return self.at.moved(step + ROUNDING * np.abs(self.at.x) * jitter(len(step)))

    def _exceeds(self, model: QuadraticModel, floor: float) -> bool:
        """Whether the curvature is above a floor, though the rows' gradients are not yet exact."""
        if model.reduced.exact or not curved_rows(model.problem)[model.held].any():
            return model.reduced.exceeds(floor)
        change = plus(rows_of(self._next.normals, model.held), model.A, -1)
        change = abs(scaled(change, *model.scales[1:]))
        tilt = np.sqrt(change.sum(axis=0).max() * change.sum(axis=1).max())  # above its norm
        return bool(np.isfinite(tilt)) and model.reduced.exceeds(floor, DOUBT * tilt)

    def _curvature(self, v: Floats | None) -> float | None:
        """The Lagrangian's second derivative along an equilibrated direction, per unit length."""
        if v is None or np.linalg.norm(v[~self.relaxed.idle]) < SOFT * np.linalg.norm(v):
            return None
        d = v * self.relaxed.scales[2]
        return float(d @ self.relaxed.H @ d / (d @ d))

    @cached_property
    def _is_smooth(self) -> bool:
        """Whether no kink lies on the way to the point, nor shows in evaluations around it."""
        problem, at = self.local.problem, self.at
        if not problem.functions.has_kinks:
            return True
        # A kink on a bound, as of x**1.5 at 0, has only one side that counts.
        inset = CLEAR * ROUNDING * at.size * (problem.lower < problem.upper)
        blur = CLEAR * np.abs(self.local.step[0]) + PROBE * at.size + np.abs(self.near.step)
        box = np.clip([at.x - blur, at.x + blur], problem.lower + inset, problem.upper - inset)
        objective, rows = problem.functions.kinked(problem.p, *box)
        kinked = objective or (rows & (self.side[: problem.m] != 0)).any()
        # Only evaluations can tell of an integrator, a spline or a callback.
        opaque = any(stage.op == OPAQUE for stage in problem.functions.tape.stages)
        return bool(opaque or not kinked) and perturbations.is_smooth(self.relaxed)

    @cached_property
    def _repeated(self) -> Mask:
        # Dense algebra finds such directions for less than it costs to look for them.
        relaxed = self.relaxed
        return relaxed.kept if relaxed.reduced.exact else flat_directions.repeated(relaxed)

    def _is_regular(self) -> bool:
        """Whether the curvature is positive on the tangent space, here and in the surroundings."""
        relaxed = self.relaxed
        if is_qp(relaxed.problem) and self._is_convex_here:  # No curvature is negative.
            curved = (
                flat_directions.flat_direction(self.local)
                is flat_directions.flat_direction(relaxed)
                is None
            )
        else:
            # A flat direction shows in the factors at hand, which spares those of a shifted matrix.
            flat = self._repeated.any() or flat_directions.flat_direction(relaxed) is not None
            curved = not flat and self._exceeds(relaxed, self._floor)
        return (
            curved
            and self._is_smooth
            and relaxed.error <= max(PROBE, reach(self.tolerance) / CLEAR)
            and (is_qp(relaxed.problem) or perturbations.contracts(relaxed))
        )

    @cached_property
    def _is_convex_here(self) -> bool:
        """Whether the Lagrangian is convex, so that flat directions do no harm."""
        if not is_qp(self.local.problem) and self._is_indefinite:
            return False
        local, rows, m = self.local, self.convexity, self.local.problem.m
        bent = np.zeros(len(local.y), bool)
        bent[:m] = (local.y[:m] > 0) & ~rows.convex | (local.y[:m] < 0) & ~rows.concave
        noise = (np.abs(local.y) <= local.noise)[bent].all()
        return bool(rows.objective and noise and self._is_balanced_without(bent))

    def _is_balanced_without(self, rows: Mask) -> bool:
        """Whether these multipliers are idle. A huge one is also no larger than its noise."""
        y = self.local.y
        if not y[rows].any():
            return True
        return Balance(self.at, np.where(rows, 0, y), self.tolerance).worst <= self.tolerance

    def _has_minimizer(self) -> bool:
        """Whether a convex model's slope ends here. That of exp(x) only fades."""
        local, at, length = self.local, self.at, reach(self.tolerance)
        slope, signal = local.slope(at, local.y)
        if not self._is_smooth:  # Beside a norm's corner, a huge curvature would excuse any slope.
            here = at.stationarity(local.y)
            change = np.abs(at.shaken(WIDE * at.size, 0).stationarity(local.y) - here)
            if (np.abs(here) > length * (np.nan_to_num(change) + at.strain(local.y))).any():
                return False
        if not flat_directions.is_straight(local) or flat_directions.fades(
            local, flat_directions.flat_direction(local)
        ):
            return False
        if is_qp(local.problem):
            return signal <= CLEAR and local.error <= length / CLEAR
        if signal > CLEAR and not flat_directions.turns_back(
            local, -slope * local.scales[2], length
        ):
            return False
        # What only restores the rows is no slope.
        step = local.solve(at.stationarity(local.y), np.zeros(local.held.sum()))[0]
        if at.length(step) <= CLEAR * ROUNDING * max(1, at.length(at.x)):
            return True
        return CLEAR * local.error <= length and flat_directions.turns_back(
            local, step, CLEAR * at.length(step)
        )

    def _degenerate_optimum(self) -> Reason | None:
        """A sufficient condition that needs less than positive curvature on the tangent space."""
        local, relaxed, length = self.local, self.relaxed, reach(self.tolerance)
        if CLEAR * local.error > length or not self._is_smooth:
            return None
        if (kept := self._repeated).any():
            view = QuadraticModel(self.at, local.y, relaxed.side, H=local.H, kept=kept)
            if self._exceeds(view, self._floor) and perturbations.contracts(view):
                return Reason.MANIFOLD
        if relaxed.reduced.exact and self.weak.any() and self._holds_on_cone():
            return Reason.CURVED_ON_CONE
        least = 0 if self._is_semidefinite else self.least.value
        if least > -SOFT and flat_directions.is_at_floor(local):
            return None if flat_directions.fades(local, local.reduced.lowest[1]) else Reason.FLOOR
        if least < -max(SOFT, self._floor):  # Steep surroundings must not hide it.
            return None
        for soft in (10 * FLAT, SOFT):
            view = QuadraticModel(self.at, local.y, relaxed.side, soft=soft, H=local.H, kept=kept)
            if self._exceeds(view, -soft) and perturbations.contracts(view):
                if flat_directions.fills_null_space(view):
                    return Reason.MANIFOLD
                if flat_directions.rises_both_ways(view, length):
                    return Reason.MANIFOLD if kept.any() else Reason.VALLEY
        return None

    @cached_property
    def _is_semidefinite(self) -> bool:
        """Sparse factors bound the curvature on no cone, but tell at once that none is negative."""
        return not self.relaxed.reduced.exact and self.relaxed.reduced.exceeds(-2 * FLAT)

    @cached_property
    def least(self) -> Least:
        """The least curvature on the critical cone."""
        columns, tangent = self.relaxed.scales[2], self.relaxed.reduced
        if self._is_semidefinite:
            return Least(*tangent.lowest, -np.inf)
        walls = scaled(self.at.normals[self.weak], self.side[self.weak], columns)
        walls = scaled(walls, 1 / positive(row_max(walls)), np.ones(len(columns)))
        return least_curvature(tangent, walls)

    def _holds_on_cone(self) -> bool:
        """Whether the curvature on the cone is positive by more than the point's error can undo."""
        at, relaxed, margin = self.at, self.relaxed, self.least.bound - self._floor
        unit, _, columns = relaxed.scales
        pull = np.linalg.norm(at.stationarity(relaxed.y * relaxed.held) * columns / unit)
        if not (margin > 0 and at.length(pull / margin * columns) <= reach(self.tolerance)):
            return False
        pinned = QuadraticModel(at, self.local.y, self.side, H=self.local.H)
        lengths = max(PROBE, 10 * pinned.error) * at.size
        around = (relaxed.hessian(at.shaken(lengths, 6, sign), relaxed.y) for sign in (1, -1))
        steady = all(self._norm(H - relaxed.H) < margin / 2 for H in around)
        return steady and perturbations.contracts(pinned)

    def _way_down(self) -> Floats | None:
        """An equilibrated direction of negative curvature along which the objective does fall."""
        if not (self.least.value < -FLAT and self._is_smooth) or self._leans_on_rounding():
            return None
        base, columns = self.relaxed, self.relaxed.scales[2]
        steepest = [] if self.weak.any() else [base.reduced.lowest_in(columns)]
        # Without a qualification a tangent need not be feasible, and only a longer step shows it.
        torn = np.abs(base.reduced.torn_part(jitter(base.held.sum()))).max(initial=0) > SOFT
        shortest = TOLERANCE * (100 if self.weak.any() or torn else 1)
        polished = self.near.within() and self.near.is_in_basin
        at, y = (self.at, base.y) if polished else (self.first.at, self.first.y)
        base = QuadraticModel(at, np.where(base.held, y, 0), base.side)
        for v in (*steepest, self.least.direction):
            if v is None or not base.finite:
                continue
            # Short of a KKT point a slope is left, and what lies beyond its rise does not count.
            if not polished and at.stationarity(base.y) @ (v * columns) > 0:
                v = -v
            if perturbations.descends(base, v * columns, shortest):
                return v
        return None

    def _doubt(self) -> Reason:
        """Why no test was conclusive."""
        local, length = self.local, reach(self.tolerance)
        if not self._is_smooth:
            return Reason.KINK
        # Newton's method creeps up on a degenerate point, but jumps to one that is just elsewhere.
        creeping = EXACT < local.error < length and local.at is not self.first.at
        if not self.near.within() and not (creeping and self.near.distance <= CLEAR):
            return Reason.FAR
        if self._is_convex_here:
            return Reason.ILL_CONDITIONED if is_qp(local.problem) else Reason.FLAT
        least = self.least
        if least.value < -SOFT and local.error <= PROBE:
            return Reason.UNCONFIRMED
        if self.weak.any() and least.bound == -np.inf and least.value > SOFT:
            return Reason.CONE_TOO_LARGE
        return Reason.FLAT

    def _hint(self, reason: Reason) -> Floats | None:
        """A direction that improves the objective, though not in a way that proves anything."""
        offset, relaxed = self.near.step, self.relaxed
        if reason is Reason.FAR:
            feasible = self.at.room(self.local.step[0])[1].min() >= -TOLERANCE
            return offset if feasible and self.first.at.gradient @ offset < 0 else None
        ways = [-relaxed.slope(self.at, relaxed.y)[0]]
        if not self._is_convex_here and self.least.direction is not None:
            ways.append(self.least.direction)
        ways = [offset, *(way * relaxed.scales[2] for way in ways)]
        better = (perturbations.better_nearby(relaxed, way) for way in ways)
        return next((way for way in better if way is not None), None)

    @property
    def is_the_only_optimum(self) -> bool:
        """Whether a polish from any other active set could only end here too."""
        exact = self.is_kkt and self.local.error <= PROBE and is_qp(self.local.problem)
        return bool(exact and self._is_convex_here and self._is_regular())

    @property
    def may_be_reweighed(self) -> bool:
        """Whether other multipliers, if there are any, would give another Hessian or cone."""
        curved = (curved_rows(self.local.problem) & (self.side != 0)).any()
        near = self.is_kkt and self.near.within() and not self._is_convex_here
        return bool(near and (curved or self.weak.any()) and self._is_smooth)
