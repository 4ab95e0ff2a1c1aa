"""Local descent on the unit cube, for an objective that may have kinks and holes."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from wellposed._types import Floats
from wellposed.landscapes.probe import OutOfBudgetError, Probe

SAME = 2e-3  # two minima closer than this are one
_CELLS = 2_000_000  # of an array of nudged points, beyond which it is made in parts
_FIRST_MOVE = 0.01  # short, so that a descent stays in the basin where it starts


class End(NamedTuple):
    """Where a descent stopped, and whether it is a minimum or the budget ran out."""

    u: Floats
    f: float
    finished: bool


class _ArrivedError(Exception):
    """The descent has reached a minimum that is already known."""


def descend(
    probe: Probe, start: Floats, known: tuple[End, ...] = (), tolerance: float = 0.0
) -> End:
    """Go downhill from `start`, and stop early on arriving at one of the `known` minima.

    L-BFGS-B does the work. Where it stalls on a slope (a kink, or the edge of a region where the
    objective fails), Nelder-Mead takes over. Gains smaller than `tolerance` are not pursued.
    """
    walk = _Walk(probe, start, known, tolerance)
    try:
        if not np.isfinite(walk.value(start)):
            return End(start, np.inf, False)
        for _ in range(5):
            walk.follow_gradient()
            if walk.has_settled():
                break
            before = walk.u
            walk.crawl(max(SAME, 2 * probe.step))
            if np.linalg.norm(walk.u - before) < SAME / 10:
                break
    except _ArrivedError as arrival:
        return known[arrival.args[0]]
    except OutOfBudgetError:
        return End(walk.u, walk.f, False)
    return End(walk.u, walk.f, True)


def step_over_ripples(probe: Probe, end: End, tolerance: float) -> End:
    """Look for lower ground around a minimum, with first steps too long for ripples to hold."""
    walk = _Walk(probe, end.u, (), tolerance)
    walk.f = end.f
    with suppress(OutOfBudgetError):
        for size in (10 * SAME, 5 * SAME):
            walk.crawl(size)
    return End(walk.u, walk.f, True)


def gradients(probe: Probe, U: Floats) -> tuple[Floats, Floats]:
    """Return f and its gradient at each row: the user's, or differences, one-sided at an edge."""
    n, p = U.shape
    if probe.gradient is not None:
        f, G = probe.in_bulk(U), np.zeros((n, p))
        if (defined := np.isfinite(f)).any():
            G[defined] = probe.slopes(U[defined], probe.gradient)
        return f, G
    if n > 1 and n * p * p > _CELLS:
        halves = [gradients(probe, half) for half in np.array_split(U, 2)]
        return np.concatenate([f for f, _ in halves]), np.vstack([G for _, G in halves])
    points = probe.box.clip(U[:, None] + probe.step * np.vstack([0 * U[0], np.eye(p), -np.eye(p)]))
    f = probe.in_bulk(points.reshape(-1, p)).reshape(n, -1)
    usable = np.isfinite(f[:, 1:]) & np.isfinite(f[:, :1])
    rise = np.subtract(f[:, 1:], f[:, :1], out=np.zeros((n, 2 * p)), where=usable)
    run = usable * np.abs(points[:, 1:] - U[:, None]).sum(axis=2)
    span = np.maximum(run[:, :p] + run[:, p:], probe.step / 2)
    return f[:, 0], (rise[:, :p] - rise[:, p:]) / span


def check_gradient(probe: Probe) -> None:
    """Raise if the gradient disagrees with differences of f at most of a few points."""
    rng, shape = np.random.default_rng(0), (9, len(probe.box.width))
    U, way = rng.uniform(0.1, 0.9, shape), rng.uniform(-1e-4, 1e-4, shape)
    f, G = gradients(probe, U)
    ahead, behind, again = (probe(U + side * way) for side in (1, -1, 0))
    with np.errstate(invalid="ignore"):
        seen, told = (ahead - behind) / 2, (G * way).sum(axis=1)
        # Noise, a kink or single precision can explain this much.
        excuse = 10 * np.abs(again - f) + np.abs(ahead + behind - 2 * f) + 1e-6 * np.abs(f)
        wrong = np.abs(seen - told) > 0.02 * np.abs(seen) + excuse
    if wrong.sum() > np.isfinite(seen).sum() / 2:
        i = wrong.argmax()
        x = np.array2string(probe.box.from_unit(U)[i], precision=4, threshold=8)
        raise ValueError(
            f"gradient is not that of the objective: over a short step from {x} it predicts a "
            f"change of {told[i]:.4g}, but the objective changes by {seen[i]:.4g}"
        )


class _StalledError(Exception):
    """The last few steps have gained nothing."""


class _Walk:
    """The lowest point seen so far, and the ways to improve on it."""

    def __init__(
        self, probe: Probe, start: Floats, known: tuple[End, ...], tolerance: float
    ) -> None:
        self.probe, self.u, self.f = probe, start, np.inf
        self.known, self.tolerance = known, tolerance
        self.known_points = np.reshape([end.u for end in known], (-1, len(start)))
        self.box = probe.box
        self.walls = np.where(self.box.period[:, None], [-np.inf, np.inf], [0, 1])
        self.axes = np.vstack([np.eye(len(start)), -np.eye(len(start))])

    def value(self, u: Floats) -> float:
        f = self.probe.at(u)
        self._visit(u, f)
        return f

    def _visit(self, u: Floats, f: float) -> None:
        if f < self.f:
            self.u, self.f = u.copy(), f
            for i in np.flatnonzero(self.box.apart(self.known_points, u) < SAME):
                if self.known[i].f <= f:
                    raise _ArrivedError(i)

    def _gradient(self, u: Floats) -> tuple[float, Floats]:
        (f,), (slope,) = gradients(self.probe, u[None])
        self._visit(u, f)
        return f, slope

    def follow_gradient(self) -> None:
        top, slope = self._gradient(self.u)
        unit = _FIRST_MOVE * float(np.linalg.norm(slope))
        if unit == 0:
            return

        recent = deque([np.inf], maxlen=6)

        def scaled(y: Floats) -> tuple[float, Floats]:
            f, gradient = self._gradient(self.box.clip(y * _FIRST_MOVE))
            recent.append(self.f)
            if recent[0] - self.f < self.tolerance:
                raise _StalledError
            return (f - top) / unit if np.isfinite(f) else 1.0, gradient * _FIRST_MOVE / unit

        with suppress(_StalledError):
            minimize(
                scaled,
                self.u / _FIRST_MOVE,
                jac=True,
                method="L-BFGS-B",
                bounds=self.walls / _FIRST_MOVE,
                options={"ftol": 1e-14, "gtol": 1e-9, "maxls": 12, "maxcor": 30, "maxiter": 2000},
            )

    def has_settled(self) -> bool:
        """Check that f rises along every axis, and as a smooth function does at its minimum."""
        reach = min(10 * self.probe.step, 0.05)
        points = self.box.clip(self.u + reach * np.vstack([self.axes, 2 * self.axes]))
        rise = (self.probe(points) - self.f).reshape(2, 2, -1)
        if not np.isfinite(rise).all() or rise.min() < -self.tolerance - 1e-12 * abs(self.f):
            return False
        near, far = rise.sum(axis=1)[:, (self.u[:, None] != self.walls).all(axis=1)]
        return bool(far.sum() >= 3 * near.sum())  # twice as far: 4 times as high, or 2 at a kink

    def crawl(self, size: float) -> None:
        inward = np.diag(np.where(self.u > 0.5, -1.0, 1.0))
        minimize(
            self.value,
            self.u,
            method="Nelder-Mead",
            bounds=self.walls,
            options={
                "initial_simplex": np.vstack([self.u, self.u + size * inward]),
                "xatol": self.probe.step * (10 if self.tolerance else 0.01),
                "fatol": np.inf,
                "adaptive": len(self.u) > 2,
            },
        )
