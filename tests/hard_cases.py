"""Families of problems on which an audit is easily fooled. Each takes a seed and yields Cases."""

from typing import Any, NamedTuple

import casadi as ca
import numpy as np
from scipy.optimize import least_squares

import wellposed as wp


class Case(NamedTuple):
    """An audit, and whether its point is truly a local optimum and a global one."""

    kind: str
    where: str
    audit: Any
    optimum: bool
    best: bool


def _judged(kind, m, points, error, least, noise):
    """Cases of a fit. A point with an error 1 % above the least, and above noise, is no optimum."""
    for where, subject in points.items():
        solved = isinstance(subject, wp.Solution)
        audit = wp.audit(subject) if solved else wp.audit(m, {"c": subject})
        good = error(subject["c"] if solved else subject) <= 1.01 * least + noise
        yield Case(f"{kind}, {'at' if good else 'above'} its least error", where, audit, good, good)


def linear_fit(seed):
    """Polynomials in raw powers, against NumPy's least squares in an orthogonal basis."""
    rng = np.random.default_rng(seed)
    first, degree = rng.choice([0, 0, 1, 30]), rng.integers(3, 15)
    degree = degree if first < 2 else min(degree, 6)
    t = (first + np.linspace(0, 1, 60)) * 10 ** rng.uniform(-2, 2)
    u = np.linspace(-1, 1, 60)
    y = (
        np.sin(rng.uniform(2, 8) * u) + rng.choice([0, 1e-3]) * rng.normal(size=60)
    ) * 10 ** rng.uniform(-6, 3)
    A, basis = np.vander(t, degree + 1), np.polynomial.legendre.legvander(u, degree)
    least = np.sum((basis @ np.linalg.lstsq(basis, y)[0] - y) ** 2)
    m = wp.Model(f"seed {seed}")
    m.minimize(ca.sumsqr(A @ m.variable("c", degree + 1) - y))
    norms = np.linalg.norm(A, axis=0)
    points = {
        f"rcond {r:g}": np.linalg.lstsq(A / norms, y, r)[0] / norms for r in (1e-16, 1e-9, 1e-6)
    }
    points |= {name: m.solve(name, max_iter=200) for name in ("ipopt", "slsqp", "piqp")}
    noise = 1e-20 * (y @ y)
    yield from _judged("linear fit", m, points, lambda c: np.sum((A @ c - y) ** 2), least, noise)


def nonlinear_fit(seed):
    """Sums of exponentials with close rates, against SciPy's descent from the same point."""
    rng = np.random.default_rng(seed)
    k, t, unit = rng.integers(1, 4), np.linspace(0, 3, 40), 10 ** rng.uniform(-9, 3)
    truth = np.r_[unit * rng.uniform(1, 2, k), 1 + np.cumsum(10 ** rng.uniform(-1.5, 0.3, k))]

    def curve(c, exp=np.exp):
        return sum(c[i] * exp(-c[k + i] * t) for i in range(k))

    y = curve(truth) + rng.choice([0, 1e-4]) * unit * rng.normal(size=40)
    start = truth * rng.uniform(0.7, 1.4, 2 * k)
    m = wp.Model(f"seed {seed}")
    declared = start if rng.random() < 0.7 else None
    m.minimize(ca.sumsqr(curve(m.variable("c", 2 * k, start=declared), ca.exp) - y))

    def descend(c, tol):
        """Where SciPy ends within a box of half the point's size, and the error there."""
        size = np.abs(c) + 1e-9 * np.abs(truth)
        found = least_squares(
            lambda d: (curve(c + d * size) - y) / unit,
            np.zeros(2 * k),
            "cs",
            (-0.5, 0.5),
            **dict.fromkeys(["xtol", "ftol", "gtol"], tol),
            max_nfev=200,
        )
        return c + found.x * size, 2 * found.cost * unit**2

    points = {"start": start, "truth": truth} | {
        f"tol {e:g}": descend(start, e)[0] for e in (1e-6, 1e-15)
    }
    points |= {name: m.solve(name, start={"c": start}, max_iter=100) for name in ("ipopt", "slsqp")}
    for where, subject in points.items():
        c = subject["c"] if isinstance(subject, wp.Solution) else subject
        if np.abs(c[k:]).max() < 100:
            (end, least), error = descend(c, 1e-15), lambda c: np.sum((curve(c) - y) ** 2)
            # Any error is many times that of an exact fit, so there the coefficients decide.
            beside = least <= 1e-20 * (y @ y) and np.allclose(c, end, 1e-3, 0)
            noise = np.inf if beside else 1e-12 * (y @ y)
            for case in _judged("nonlinear fit", m, {where: subject}, error, least, noise):
                # A slow descent proves no optimum, so only a confirmation can be wrong here.
                if not (case.optimum and case.audit.verdict == "NOT_OPTIMUM"):
                    yield case._replace(best=False)


def schedule(seed):
    """Jobs in a row, at times that are huge beside their lengths, with a second too few or not."""
    rng = np.random.default_rng(seed)
    jobs, unit = rng.integers(1, 6), 10.0 ** rng.integers(-9, 4)
    epoch, lengths = unit * 10 ** rng.uniform(6, 12), unit * rng.integers(10, 100, jobs)
    spare = rng.choice([-1, 20]) * unit
    m = wp.Model(f"seed {seed}")
    t = m.variable("t", jobs + 1, start=epoch)
    m.minimize(t[-1] - t[0])
    m.constraint("opens", t[0] >= epoch)
    m.constraint("lasts", ca.diff(t) >= lengths)
    m.constraint("closes", t[-1] <= epoch + lengths.sum() + spare)
    tight = epoch + np.r_[0, lengths.cumsum()]
    for where, last in [("tight", 0), ("short", -unit), ("long", 10 * unit)]:
        good = spare > 0 and last == 0
        audit = wp.audit(m, {"t": tight + np.eye(jobs + 1)[-1] * last})
        yield Case(f"large offset, {'optimal' if good else 'not'}", where, audit, good, good)
    for solver in ("ipopt", "highs"):
        s = m.solve(solver, max_iter=100)
        good = spare > 0 and abs(s.objective / lengths.sum() - 1) < 2e-3
        yield Case(f"large offset, {'optimal' if good else 'not'}", solver, wp.audit(s), good, good)


def one_among_many(seed):
    """Thousands of variables, of which one hardly counts and is off its optimum, or is not."""
    rng = np.random.default_rng(seed)
    n, weight = rng.integers(1000, 4000), 10 ** rng.uniform(-9, -3)
    m, best = wp.Model(f"seed {seed}"), rng.choice([0, 1]) * rng.uniform(1, 2, n)
    d = m.variable("x", n) - best
    shape = [lambda u: u**2, lambda u: u**4, lambda u: ca.cosh(u) - 1, lambda u: u**2 - u**4]
    own = weight * shape[which := rng.integers(4)](d[0])
    m.minimize(ca.sumsqr(d[1:]) + own + rng.choice([0, 1e6]))
    if rng.random() < 0.5:
        m.constraint("sum", ca.sum1(d) == 0)
    for off in (0, 0.04):
        point, kind = (
            best + np.r_[off, np.full(n - 1, -off / (n - 1)) * bool(m.constraints)],
            "thousands of variables",
        )
        audit = wp.audit(m, {"x": point})
        yield Case(
            f"{kind}, {'one wrong' if off else 'optimal'}",
            str(off),
            audit,
            not off,
            not off and which < 3,
        )


def no_minimizer(seed):
    """Slopes that only fade, convex ones among them. No point of these is an optimum."""
    rng = np.random.default_rng(seed)
    unit, m = 10 ** rng.uniform(-4, 4), wp.Model(f"seed {seed}")
    x = m.variable("x", 2, lower=[unit, -np.inf], start=2 * unit) / unit
    fading = [ca.exp(-x[0]), 1 / x[0], ca.log1p(ca.exp(-x[0])), ca.exp(-x[0]) ** 2, 1 / x[0] ** 4]
    rest = (x[1] - rng.choice([0, 1]) * x[0]) ** int(rng.choice([2, 4]))
    m.minimize((fading[rng.integers(5)] + rest) * 10 ** rng.uniform(-6, 3) + rng.choice([0, 5]))
    for solver in ("ipopt", "slsqp"):
        s = m.solve(solver, max_iter=150)
        if s["x"][0] / unit < 300:  # Further out, the slope underflows to zero.
            yield Case("no minimizer", solver, wp.audit(s), False, False)


def nearly_convex(seed):
    """Local optima that a better point far away keeps from being global."""
    rng = np.random.default_rng(seed)
    m, small = wp.Model(f"seed {seed}"), 10 ** rng.uniform(-12, -1)
    x = m.variable("x", 2, lower=[-1, -2], upper=[3, 2], start=[-0.9, 0.1])
    u, v = x[0], x[1]
    which = rng.integers(6)
    objectives = [
        v**2 - small * u**2,
        v**2 + small * ((u + 1) - (u + 1) ** 3),
        v**2 + (u + 1) * ca.exp(-3 * u) - small * (u + 1) ** 2,
        v**2 + ca.fmin((u + 1) ** 2, (u - 2) ** 2 - small),
        v**2 + (u - small) ** 2 - 0.5 * u,
        v**2 + ca.sqrt(u + 1 + small) - 0.6 * (u + 1),
    ]
    m.minimize(objectives[which] * 10 ** rng.uniform(-6, 3))
    if which == 4:
        m.constraint("outside", u**2 >= 1)
    yield Case(
        "local optimum that is not global", "corner", wp.audit(m, {"x": [-1, 0]}), True, False
    )


FAMILIES = [linear_fit, nonlinear_fit, schedule, one_among_many, no_minimizer, nearly_convex]
