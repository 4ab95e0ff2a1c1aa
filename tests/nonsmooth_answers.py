"""Random models with norms, tables and black boxes, at a point whose nature is built in.

Each maker gives the objective, and whether the point is a local and a global minimum. It is written
in d, the move from that point, whose entries have random units.
"""

import zlib

import numpy as np

import wellposed as wp


def _rotation(rng, n):
    return np.linalg.qr(rng.normal(size=(n, n)))[0]


def _norms(rng, m, d):
    """Two norms at their corners, pulled on with a share of their weights, and one free way."""
    u, pull, bend = (
        _rotation(rng, 5) @ d,
        rng.choice([0, 0.5, 0.99, 1, 1.05, 2]),
        rng.choice([-1, 1], 2),
    )
    way, weights = _rotation(rng, 2)[0], 10 ** rng.uniform(-1, 1, 2)
    f = weights[0] * (np.linalg.norm(u[:2]) - pull * way @ u[:2])
    f += weights[1] * (np.hypot(u[2], u[3]) - 0.5 * u[2])
    f += bend[0] * (u[:4] ** 2).sum() + bend[1] * (
        u[4] ** 2 if rng.random() < 0.5 else np.cosh(u[4])
    )
    local = bend[1] > 0 and (pull < 1 or (pull == 1 and bend[0] > 0))
    return f, local, local and bend[0] > 0


def _tables(rng, m, d):
    """Three tables on knots, each in the objective or behind an equation."""
    u, knots = _rotation(rng, 5) @ d, np.array([-3, -1, 0, 0.5, 2])
    f, local = (u[3:] ** 2).sum(), True
    for k in range(3):
        heights, slope = (
            rng.uniform(0.2, 2, 5) * rng.choice([1, -1], 5, p=[0.85, 0.15]),
            rng.normal(),
        )
        heights[2] = 0
        local = local and heights[[1, 3]].min() > 0
        value = np.interp(u[k], knots, heights - slope * knots)
        if rng.random() < 0.5:
            m.constraint(f"curve{k}", m.continuous(f"y{k}") == value)
            value = m[f"y{k}"]
        f += value + slope * u[k]
    return f, local, False  # The slopes go on where the tables end, so it is unbounded.


def _boxes(rng, m, d):
    """A bowl with one odd way: a saddle, a slope, a cubic, a kink, or a wall that holds or not."""
    turn, weights, noise = (
        _rotation(rng, 4),
        10 ** rng.uniform(-1, 1, 4),
        rng.choice([0, 1e-12, 1e-8, 1e-5]),
    )
    odd, local = [
        (lambda t: t**2, True),
        (np.cosh, True),
        (lambda t: -(t**2), False),
        (lambda t: t**2 + 0.1 * t, False),
        (lambda t: t**3, False),
        (lambda t: -(t**4), False),
        (lambda t: t**2 - abs(t), False),
    ][rng.integers(7)]
    push = rng.choice([1, -0.1], p=[0.8, 0.2])

    def code(d):
        u, shake = turn @ d[:4], zlib.crc32(d.tobytes()) / 2**31 - 1
        smooth = weights[:3] @ u[:3] ** 2 + u[0] ** 2 * u[1] + push * d[4] + d[4] * u[2]
        return smooth + weights[3] * odd(u[3]) + noise * shake

    m.constraint("wall", d[4] >= 0)
    return wp.function(code)(d), local and push > 0, False


def audits(seed):
    """The kind of each model, the audit of its point, and any claim of that which is false."""
    for make in (_norms, _tables, _boxes):
        rng, m = np.random.default_rng(seed), wp.Model()
        units, centre = 10 ** rng.uniform(-3, 3, 5), rng.uniform(0.5, 1, 5)
        x = m.continuous("x", 5, start=units)
        f, local, best = make(rng, m, x / units - centre)
        m.minimize(10 ** rng.uniform(-3, 3) * f)
        audit = wp.audit(m, dict.fromkeys(m.variables, 0) | {"x": centre * units})
        false = {
            "LOCAL_OPTIMUM": audit.verdict is wp.Verdict.LOCAL_OPTIMUM and not local,
            "NOT_OPTIMUM": audit.verdict.name.startswith(("NOT_", "INFEASIBLE")) and local,
            "global": audit.scope == "global" and not best,
        }
        kind = f"{make.__name__[1:]}: {'minimum' if local else 'no minimum'}"
        yield kind, audit, next((claim for claim, wrong in false.items() if wrong), None)
