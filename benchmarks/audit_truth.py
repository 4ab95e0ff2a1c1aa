"""The audit's verdicts on random problems whose answer is known by construction.

    python benchmarks/audit_truth.py [PROBLEMS [FIRST_SEED]]

A problem is a sum of pieces in coordinates (u, v) of their own, and the origin is a local minimum
exactly if it is one of every piece. A random smooth change of variables mixes the pieces, and the
objective, rows and variables get random scales. None of that changes the answer.
"""

import sys
from collections import Counter

import casadi as ca
import numpy as np
import scipy.sparse as sp
from _report import table, target

import wellposed as wp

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
    ],
    "degenerate minimum": [
        lambda u, v: (u**4 + v**2, [], []),
        lambda u, v: (v**2, [], []),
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
        lambda u, v: (u**2 + v**2 - 4 * u * v, [u, v], []),
    ],
    "degenerate saddle": [
        lambda u, v: (u**3 + v**2, [], []),
        lambda u, v: (u**5 + v**2, [], []),
        lambda u, v: (v**2 - u**4, [], []),
        lambda u, v: (u**3 - 3 * u * v**2, [], []),
        lambda u, v: ((v - u**2) * (v - 2 * u**2), [], []),
        lambda u, v: (v**2 - u**3, [u], []),
        lambda u, v: (v, [v - u**3], []),
        lambda u, v: (v - u**2, [v - u**2 + u**4], []),
        lambda u, v: (u**2 - ca.fabs(u) + v**2, [], []),
        lambda u, v: (u**2 + 2 * u * ca.fabs(u) + v**2, [], []),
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
        pieces = 150 if rng.random() < 0.1 else rng.integers(1, 5)
    n = 2 * pieces
    scale = 10 ** rng.uniform(-1, 1, n)
    centre = scale * rng.standard_normal(n) * (rng.random() < 0.8)
    m = wp.Model(f"seed {seed}")
    w = (m.variable("x", n, start=centre) - centre) / scale
    if rng.random() < 0.8:  # Two layers of rotations, and then a bend.
        for shift in (1, 0):
            turns = [np.linalg.qr(rng.standard_normal((2, 2)))[0] for _ in range(pieces)]
            w = m.constant(f"Q{shift}", sp.block_diag(turns)) @ w[np.roll(range(n), shift).tolist()]
        w = w + rng.uniform(-0.3, 0.3, n) * ca.vertcat(0, ca.sin(w[:-1]) ** 2)
    chosen = np.r_[-1, rng.integers(len(REGULAR), size=pieces - 1)]
    objective = rng.standard_normal()
    for number in np.unique(chosen):
        piece = REGULAR[number] if number >= 0 else KINDS[kind][rng.integers(len(KINDS[kind]))]
        where = 2 * np.flatnonzero(chosen == number)
        f, above, zero = piece(w[where.tolist()], w[(where + 1).tolist()])
        objective += ca.dot(10 ** rng.uniform(-1, 1, len(where)), f)
        for i, row in enumerate(above + zero):
            row = 10 ** rng.uniform(-2, 2, len(where)) * row
            m.constraint(f"c{number}.{i}", row, lower=0, upper=None if i < len(above) else 0)
    objective *= 10 ** rng.uniform(-3, 3)
    m.minimize(objective) if rng.random() < 0.5 else m.maximize(-objective)
    return kind, "minimum" in kind, m, centre, scale


def audits(m, centre, scale, seed):
    """Audit the centre, points beside it, and wherever solvers stop close to it."""
    rng = np.random.default_rng(seed)
    yield "centre", wp.audit(m, {"x": centre})
    for distance in (1e-10, 1e-7, 1e-5):
        point = centre + distance * scale * rng.standard_normal(len(scale))
        yield "beside", wp.audit(m, {"x": point})
    for solver in ("ipopt", "slsqp") if len(scale) < 100 else ("ipopt",):
        start = centre + rng.choice([0, 1e-2]) * scale * rng.standard_normal(len(scale))
        solution = m.solve(solver, start={"x": start}, max_iter=60)
        if np.abs((solution["x"] - centre) / scale).max() < 0.02:
            yield solver, wp.audit(solution)


def main(problems=1200, first=10_000):
    counts = {kind: Counter() for kind in KINDS}
    wrong = Counter()
    for seed in range(first, first + problems):
        kind, minimum, m, centre, scale = known_problem(seed)
        for where, audit in audits(m, centre, scale, seed):
            counts[kind][audit.verdict] += 1
            if audit.verdict == ("NOT_OPTIMUM" if minimum else "LOCAL_OPTIMUM"):
                wrong[audit.verdict] += 1
                print(f"wrong: seed {seed}, {kind}, {where}: {audit.verdict}", file=sys.stderr)
    table([{"truth": kind} | {v: row[v] for v in wp.Verdict} for kind, row in counts.items()])
    print(f"{sum(row.total() for row in counts.values()):,} audits of {problems:,} problems")
    names = ("LOCAL_OPTIMUM", "NOT_OPTIMUM")
    return all([target(f"false {name}", wrong[name], at_most=0) for name in names])  # noqa: C419


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
