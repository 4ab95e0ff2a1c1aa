"""The default solve on models in random units, and on fits from poor starts beside SciPy's.

Usage: python benchmarks/restated.py [FIRST_SEED]
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from _report import table, target
from scipy.optimize import least_squares

import wellposed as wp

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.transformed_models import CURVES, KINDS, noisy_curve, outcome

CASES = FITS = 200


def restated(first: int) -> list[bool]:
    seeds = range(first, first + CASES)
    counts = {
        kind: Counter(outcome(make(np.random.default_rng(seed))) for seed in seeds)
        for kind, make in KINDS.items()
    }
    words = "right", "unsolved", "wrong"
    table([{"kind": kind} | {word: c[word] for word in words} for kind, c in counts.items()])
    total = sum(counts.values(), Counter())
    return [
        target("share right", total["right"] / total.total(), at_least=0.98),
        target("wrong, yet converged or confirmed", total["wrong"], at_most=0),
    ]


def fits(first: int) -> list[bool]:
    """Starts are up to 30 times off. Half of the fits have bounds."""
    reached = Counter[str]()
    for seed in range(first, first + FITS):
        rng = np.random.default_rng(seed)
        residuals, truth = noisy_curve(rng, list(CURVES)[seed % len(CURVES)])
        start, lower = truth * 30 ** rng.uniform(-1, 1, len(truth)), rng.choice([0, -np.inf])
        m = wp.Model()
        m.minimize((residuals(m.continuous("p", len(truth), lower=lower, start=start)) ** 2).sum())
        with warnings.catch_warnings(action="ignore"):
            theirs, best = (
                2 * least_squares(residuals, x0, bounds=(lower, np.inf)).cost
                for x0 in (start, truth)
            )
        ends = {"default": m.solve(), "ipopt": m.solve("ipopt")}
        values = {name: s.objective for name, s in ends.items()} | {"least_squares": theirs}
        reached.update(name for name, f in values.items() if f <= 1.0001 * min(best, theirs))
    table([{"fits": FITS} | reached])
    ratio = reached["default"] / reached["least_squares"]
    return [target("fits that reach SciPy's best, over its own", ratio, at_least=1)]


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 1000
    sys.exit(not all(restated(first) + fits(first)))
