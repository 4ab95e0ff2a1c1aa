"""Dual models against their primals, on seeded random LPs and convex QPs.

python benchmarks/dual_models.py [COUNT]
"""

import sys

import numpy as np
from _report import table, target

import wellposed as wp

# The pair is solved by different methods, so that they share no error.
PRIMAL_SOLVER, DUAL_SOLVER, TOL = "highs", "ipopt", 1e-10
AGREEMENT = 1e-5


def random_program(seed, quadratic):
    """Up to 30 variables with every kind of row and bound, around a feasible point."""
    rng, m = np.random.default_rng(seed), wp.Model(f"seed {seed}")
    sizes = rng.integers(2, 11, 3)
    positive = m.continuous("positive", sizes[0], lower=0)
    boxed = m.continuous("boxed", sizes[1], lower=-1, upper=2)
    x = np.concatenate([positive, boxed, m.continuous("free", sizes[2])])
    n, sign = sizes.sum(), rng.choice([-1, 1])
    inside = rng.uniform(0.1, 1, n)
    A, B, C = (rng.normal(size=(rng.integers(1, n // 2), n)) for _ in range(3))
    m.constraint("below", A @ x <= A @ inside + rng.uniform(0.1, 1, len(A)))
    m.constraint("above", B @ x >= m.data("b", B @ inside - rng.uniform(0.1, 1, len(B))))
    m.constraint("equal", C @ x == C @ inside)
    m.constraint("range", x, lower=-5, upper=5)
    cost = rng.normal(size=n) @ x + rng.normal()
    if quadratic:  # of any rank
        cost = cost + ((rng.normal(size=(rng.integers(1, n + 1), n)) @ x) ** 2).sum() / n
    (m.minimize if sign > 0 else m.maximize)(sign * cost)
    return m


def errors(model):
    """Of the objective and of the multipliers: relative, or absolute below 1."""
    s, d = model.solve(PRIMAL_SOLVER, tol=TOL), wp.dual(model).solve(DUAL_SOLVER, tol=TOL)
    if not s.status is d.status is wp.Status.CONVERGED:
        return np.inf, np.inf
    names = [name.partition(".") for name in d.values if name not in model.variables]
    ours = np.concatenate([d["".join(name)] for name in names])
    theirs = np.concatenate([s.dual(name, side=side or None) for name, _, side in names])
    pairs = (d.objective, s.objective), (ours, theirs)
    return [np.max(np.abs(a - b) / np.maximum(1, np.abs(b))) for a, b in pairs]


def main(count=100):
    rows = []
    for kind, quadratic in [("LP", False), ("QP", True)]:
        found = np.array([errors(random_program(seed, quadratic)) for seed in range(int(count))])
        rows.append(
            {"kind": kind, "models": len(found), "agree": (found <= AGREEMENT).all(axis=1).sum()}
            | {"worst objective": found[:, 0].max(), "worst multiplier": found[:, 1].max()}
        )
    table(rows)
    met = [target(f"{r['kind']}s that agree", r["agree"], at_least=r["models"]) for r in rows]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
