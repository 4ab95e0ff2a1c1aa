"""Models with known answers, restated in ways that must not change them.

The answers come from SciPy, from enumeration or from a bracketed root, in the plain statement.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, least_squares, linprog

import wellposed as wp


class Case(NamedTuple):
    model: wp.Model
    is_right: object  # a function of the solution


def decades(rng, size=None, span=9):
    return 10.0 ** rng.uniform(-span, span, size)


def _linear(rng, cost, A, b, equal, upper, whole, best):
    """min cost x subject to A x <= b, or == b, in other units, origins and orders."""
    (m, n), model = A.shape, wp.Model()
    unit = np.where(whole, 1, decades(rng, n))
    shift = np.where(whole | (rng.random(n) < 0.7), 0, np.round(decades(rng, n, 2) * 10))
    u = [None] * n
    for j in rng.permutation(n):
        declare = model.integer if whole[j] else model.continuous
        u[j] = declare(f"x{j}", lower=shift[j] * unit[j], upper=(shift[j] + upper[j]) * unit[j])
    x = np.stack(u) / unit - shift
    for i in rng.permutation(m):
        factor = decades(rng)
        left, right = factor * A[i] @ x, factor * b[i]
        model.constraint(f"row{i}", left == right if equal[i] else left <= right)
    factor = decades(rng)
    model.minimize(factor * cost @ x + factor * rng.choice([0, 1e4, -1e9]))

    def is_right(s):
        found = s.value(x)
        miss = np.where(equal, np.abs(A @ found - b), A @ found - b)
        holds = (miss <= 1e-5 * (1 + np.abs(b))).all()
        return holds and abs(cost @ found - best) <= 1e-5 * (1 + abs(best))

    return Case(model, is_right)


def lp(rng):
    n, m = rng.integers(3, 9), rng.integers(2, 7)
    A = np.round(rng.uniform(-1, 4, (m, n)), 1) * (rng.random((m, n)) < 0.7)
    A[np.arange(m), rng.integers(n, size=m)] = 1
    A[0], equal = rng.uniform(1, 2, n), np.arange(m) == 1 + rng.integers(m)
    b = A @ rng.uniform(0, 5, n) + rng.uniform(0, 3, m) * ~equal
    cost, upper = rng.uniform(-5, 3, n), rng.choice([np.inf, 8], n)
    bounds = [(0, limit) for limit in upper]
    best = linprog(cost, A[~equal], b[~equal], A[equal], b[equal], bounds).fun
    return _linear(rng, cost, A, b, equal, upper, np.zeros(n, bool), best)


def milp(rng):
    """Plants with fixed costs serve two towns. M is a capacity, or just a large number."""
    k = rng.integers(3, 6)
    need, capacity = rng.uniform(10, 50, 2), rng.uniform(40, 90, k)
    cost = np.append(rng.uniform(20, 200, k), rng.uniform(1, 6, 2 * k))
    A = np.zeros((k + 2, 3 * k))
    A[:k, k:], A[k:, k:] = np.kron(np.eye(k), [1, 1]), -np.tile(np.eye(2), k)
    if big := rng.random() < 0.5:
        capacity[:] = need.sum()
    best = np.inf
    for opened in itertools.product([0, 1], repeat=k):
        found = linprog(cost[k:], A[:, k:], np.append(capacity * opened, -need))
        best = min(best, cost[:k] @ opened + found.fun) if found.success else best
    A[:k, :k] = -np.diag(capacity * (10 ** rng.uniform(2, 10) if big else 1))
    whole, b = np.arange(3 * k) < k, np.append(np.zeros(k), -need)
    return _linear(rng, cost, A, b, np.zeros(k + 2, bool), np.where(whole, 1, np.inf), whole, best)


CURVES = {  # each with its true parameters
    "decay": (lambda t, p: p[0] * np.exp(-p[1] * t), [2.5, 1.3]),
    "saturation": (lambda t, p: p[0] * t / (p[1] + t), [3.0, 0.8]),
    "logistic": (lambda t, p: p[0] / (1 + np.exp(-p[1] * (t - p[2]))), [2.0, 3.0, 1.8]),
    "peak": (lambda t, p: p[0] * np.exp(-(((t - p[1]) / p[2]) ** 2)), [1.5, 2.0, 0.9]),
    "two exponentials": (
        lambda t, p: p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t),
        [3.0, 4.0, 1.0, 0.5],
    ),
    "rational": (
        lambda t, p: (p[0] + p[1] * t) / (1 + p[2] * t + p[3] * t**2),
        [1.0, 4.0, 0.5, 1.5],
    ),
}


def noisy_curve(rng, name):
    curve, truth = CURVES[name]
    t, truth = np.linspace(0, 4, 40), truth * rng.uniform(0.7, 1.4, len(truth))
    y = curve(t, truth) + 0.02 * rng.normal(size=40)
    return (lambda p: curve(t, p) - y), truth


def fit(rng):
    residuals, truth = noisy_curve(rng, rng.choice(list(CURVES)))
    best = 2 * least_squares(residuals, truth, xtol=1e-14, ftol=1e-14, gtol=1e-14).cost
    unit, factor, model = decades(rng, len(truth)), decades(rng), wp.Model()
    start = truth * rng.uniform(0.7, 1.4, len(truth)) * unit
    p = model.continuous("p", len(truth), lower=rng.choice([0, -np.inf]), start=start) / unit
    model.minimize(((factor * residuals(p)) ** 2).sum() + factor**2 * rng.choice([0, 1e4]))
    return Case(model, lambda s: (residuals(s.value(p)) ** 2).sum() <= best * (1 + 1e-4))


def _species(rng, amounts, equations):
    """Concentrations, each in a unit of its own. All start at one value in mol/L, or at none."""
    model, start = wp.Model(), rng.choice([0, 1e-3, 0.1, 1.0])
    c = {}
    for name in rng.permutation(list(amounts)).tolist():
        unit = decades(rng) if start else 1.0
        c[name] = model.continuous(name, lower=0, start=start * unit) / unit
    pairs = equations(**c)
    for k in rng.permutation(len(pairs)):
        factor = decades(rng)
        model.constraint(f"row{k}", factor * pairs[k][0] == factor * pairs[k][1])
    return Case(model, lambda s: all(abs(s.value(c[k]) / v - 1) < 1e-2 for k, v in amounts.items()))


def acid_base(rng):
    strong = rng.choice([-1, 0, 1]) * 10 ** rng.uniform(-5, -1)
    total, ka = 10 ** rng.uniform(-4, -1), 10 ** rng.uniform(-10, -2)

    def charge(ph):
        return 10**-ph + strong - 10 ** (ph - 14) - total * ka / (ka + 10**-ph)

    h = 10 ** -brentq(charge, -1, 15, xtol=1e-13)
    amounts = {"h": h, "oh": 1e-14 / h, "a": total * ka / (ka + h), "ha": total * h / (ka + h)}
    return _species(
        rng,
        amounts,
        lambda h, oh, a, ha: [
            (h * oh, 1e-14),
            (h * a, ka * ha),
            (a + ha, total),
            (h + strong, oh + a),
        ],
    )


def solubility(rng):
    """A salt M X_k with a common ion, and a complex M X."""
    k, product = int(rng.integers(1, 3)), 10 ** rng.uniform(-20, -6)
    added, beta = rng.choice([0, 1]) * 10 ** rng.uniform(-4, -1), 10 ** rng.uniform(0, 4)

    def balance(exponent):
        x = 10**exponent
        metal = product / x**k
        return x - added - k * metal - (k - 1) * beta * metal * x

    x = 10 ** brentq(balance, -15, 2, xtol=1e-13)
    amounts = {"x": x, "metal": product / x**k, "mx": beta * product / x ** (k - 1)}
    return _species(
        rng,
        amounts,
        lambda x, metal, mx: [
            (metal * x**k, product),
            (mx, beta * metal * x),
            (x, added + k * metal + (k - 1) * mx),
        ],
    )


KINDS = {kind.__name__: kind for kind in (lp, milp, fit, acid_base, solubility)}


def outcome(case, solver=None):
    """'right', 'unsolved' where the solution says so, or 'wrong' where it claims an answer."""
    s = case.model.solve(solver)
    claims = s.status is wp.Status.CONVERGED or s.verdict is wp.Verdict.LOCAL_OPTIMUM
    if not claims:
        return "unsolved"
    return "right" if case.is_right(s) else "wrong"
