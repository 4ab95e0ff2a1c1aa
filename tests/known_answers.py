"""Random problems whose answer is known by construction.

A problem is a sum of pieces in coordinates (u, v) of their own, and the origin is a local minimum
exactly if it is one of every piece. A random smooth change of variables mixes the pieces, and the
objective, rows and variables get random scales and offsets. None of that changes the answer.
Beside these come the families of hard_cases.py, whose answers NumPy or SciPy gives.
"""

from weakref import WeakSet

import casadi as ca
import numpy as np
import scipy.sparse as sp

import wellposed as wp
from tests.hard_cases import FAMILIES, Case

_only_the_centre = WeakSet()  # Models of which nothing is known where a solver may end.


def trough(u, v):
    """A saddle at the origin, but a true minimum wherever u = 0 and v > 0, as a solver may find."""
    return u**2 * v, [], []


# A piece gives its objective, its rows that are >= 0, and its rows that are == 0.
REGULAR = [
    lambda u, v: (u**2 + v**2, [], []),
    lambda u, v: (u - u**2 + v**2, [u], []),
    lambda u, v: (-u - 3 * u**2 + v**2, [], [u]),
    lambda u, v: (u + v - u * v, [u, v], []),
    lambda u, v: (v - u**2, [v - 2 * u**2], []),
    lambda u, v: (u**2 + v**2, [1 - u], []),
]
KINDS = {
    "strict minimum": REGULAR,
    "minimum, weakly active or repeated rows": [
        lambda u, v: (u**2 + v**2, [u], []),
        lambda u, v: (u**2 + v**2 + 4 * u * v, [u, v], []),
        lambda u, v: (u + v**2, [u, 2 * u], []),
        lambda u, v: (u + v**2, [], [u, 3 * u]),
        lambda u, v: (u + v, [u, v, u + v], []),
        lambda u, v: (v, [v - u**2, v + 3 * u**2], []),
    ],
    "degenerate minimum": [
        lambda u, v: (u**4 + v**2, [], []),
        lambda u, v: (v**2, [], []),
        lambda u, v: (u**4 + v**4, [], []),
        lambda u, v: ((v - u**2) ** 2, [], []),
        lambda u, v: ((v - u**2) ** 2 + u**6, [], []),
        lambda u, v: (v - u**2, [v - u**2], []),
        lambda u, v: (u**3 + v**2, [u], []),
        lambda u, v: (u * v, [u, v], []),
        lambda u, v: (v**2 - u**2, [-(u**2)], []),
        lambda u, v: (-(u**2), [v - u**2, -v - u**2], []),
        lambda u, v: (u, [u**3 - v, v], []),
        lambda u, v: (ca.fabs(u) - u**2 + v**2, [], []),
    ],
    "saddle": [
        lambda u, v: (v**2 - u**2, [], []),
        lambda u, v: (v**2 - 1e-3 * u**2, [], []),
        lambda u, v: (v + u**2, [v + 2 * u**2], []),
        lambda u, v: (v, [], [v + u**2]),
        lambda u, v: (v**2 - u**2, [u], []),
        lambda u, v: (v, [v + u**2, v + 3 * u**2], []),
        lambda u, v: (u**2 + v**2 - 4 * u * v, [u, v], []),
    ],
    "degenerate saddle": [
        lambda u, v: (u**3 + v**2, [], []),
        lambda u, v: (u**5 + v**2, [], []),
        lambda u, v: (v**2 - u**4, [], []),
        lambda u, v: (v**2 - u**8, [], []),
        lambda u, v: ((v - u**2) ** 2 - u**6, [], []),
        lambda u, v: (u**4 - v**6, [], []),
        trough,
        lambda u, v: (u**3 + u**4 + v**2, [], []),
        lambda u, v: (u**4 + v**4 - 3 * u**2 * v**2, [], []),
        lambda u, v: (u**3 - 3 * u * v**2, [], []),
        lambda u, v: ((v - u**2) * (v - 2 * u**2), [], []),
        lambda u, v: (v**2 - u**3, [u], []),
        lambda u, v: (v, [v - u**3], []),
        lambda u, v: (v - u**2, [v - u**2 + u**4], []),
    ],
    "kink with a way down": [
        lambda u, v: (u**2 - ca.fabs(u) + v**2, [], []),
        lambda u, v: (u**2 + 2 * u * ca.fabs(u) + v**2, [], []),
        lambda u, v: (u**2 + v**2 + ca.fmin(u, 0), [], []),
        lambda u, v: (u - 2 * ca.fabs(u) + v**2, [u], []),
        lambda u, v: (u**2 + v**2 - ca.fmax(0, u - 1e3 * ca.fabs(v)), [], []),
        lambda u, v: (v + u**2, [v + ca.fabs(u)], []),
        lambda u, v: (u**2 + v**2 + ca.if_else(u < 0, 3 * u, 0), [], []),
    ],
    "stiff saddle": [
        lambda u, v, k=k: (10.0**k * v**2 - 1e-2 * u**2, [], []) for k in (6, 9, 12, 14)
    ],
    "slope that is slight, or hidden by a failed qualification": [
        lambda u, v: (1e-7 * u + v**2, [], []),
        lambda u, v: (v**2 - 1e-7 * u, [u], []),
        lambda u, v: (u + v**2, [u**2], []),
        lambda u, v: (u, [u**2 - v, v], []),
        lambda u, v: (u, [u**4 - v, v], []),
        lambda u, v: (-u, [u**3 - v, v], []),
    ],
}


def known_problem(seed, pieces=None):
    """Return (kind, whether the centre is a minimum, model, centre, the variables' scales)."""
    rng = np.random.default_rng(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    if pieces is None:
        pieces = rng.choice([1, 2, 3, 4, 150, 1500], p=[0.23, 0.23, 0.23, 0.23, 0.07, 0.01])
    n = 2 * pieces
    scale = 10 ** (rng.choice([1, 6]) * rng.uniform(-1, 1, n))
    centre = scale * rng.standard_normal(n) * rng.choice([0, 1, 1, 1, 1e4])
    width = rng.choice([np.inf, np.inf, 3, 1e4]) * scale
    m = wp.Model(f"seed {seed}")
    x = m.variable("x", n, start=centre, lower=centre - width, upper=centre + width)
    w = (x - centre) / scale
    if rng.random() < 0.8:  # Two layers of rotations, and then a bend.
        for shift in (1, 0):
            turns = [np.linalg.qr(rng.standard_normal((2, 2)))[0] for _ in range(pieces)]
            w = m.constant(f"Q{shift}", sp.block_diag(turns)) @ w[np.roll(range(n), shift).tolist()]
        w = w + rng.uniform(-0.3, 0.3, n) * ca.vertcat(0, ca.sin(w[:-1]) ** 2)
    chosen = np.r_[-1, rng.integers(len(REGULAR), size=pieces - 1)]
    objective = rng.standard_normal() * rng.choice([0, 1, 1e9])
    for number in np.unique(chosen):
        piece = REGULAR[number] if number >= 0 else KINDS[kind][rng.integers(len(KINDS[kind]))]
        if piece is trough:
            _only_the_centre.add(m)
        where = 2 * np.flatnonzero(chosen == number)
        f, above, zero = piece(w[where.tolist()], w[(where + 1).tolist()])
        objective += ca.dot(10 ** rng.uniform(-1, 1, len(where)), f)
        for i, row in enumerate(above + zero):
            row = 10 ** rng.uniform(-2, 2, len(where)) * row
            m.constraint(f"c{number}.{i}", row, lower=0, upper=None if i < len(above) else 0)
    objective *= 10 ** rng.uniform(-8, 4)
    m.minimize(objective) if rng.random() < 0.5 else m.maximize(-objective)
    return kind, "minimum" in kind, m, centre, scale


def audits(m, centre, scale, seed):
    """Audit the centre, points beside it, and wherever solvers stop close to it."""
    rng = np.random.default_rng(seed)
    yield "centre", wp.audit(m, {"x": centre})
    for distance in (1e-10, 1e-7, 1e-5):
        point = centre + distance * scale * rng.standard_normal(len(scale))
        yield "beside", wp.audit(m, {"x": point})
    if m in _only_the_centre:
        return
    for solver in ("ipopt", "slsqp") if len(scale) < 100 else ("ipopt",):
        start = centre + rng.choice([0, 1e-2]) * scale * rng.standard_normal(len(scale))
        solution = m.solve(solver, start={"x": start}, max_iter=60)
        if np.abs((solution["x"] - centre) / scale).max() < 0.02:
            yield solver, wp.audit(solution)


def pieced(seed):
    kind, minimum, m, centre, scale = known_problem(seed)
    for where, audit in audits(m, centre, scale, seed):
        yield Case(kind, where, audit, minimum, best=minimum)


def cases(seed):
    family = FAMILIES[seed // 3 % len(FAMILIES)] if seed % 3 == 0 else pieced
    return family(seed)


def mistake(case):
    """The claim of this audit that is false, if any."""
    if case.audit.verdict == ("NOT_OPTIMUM" if case.optimum else "LOCAL_OPTIMUM"):
        return case.audit.verdict.name
    if case.audit.conflict and "near here" not in case.audit.summary and "offset" not in case.kind:
        return "conflict"
    return "global" if case.audit.scope == "global" and not case.best else None
