"""LME and its baselines on every landscape, in one and two dimensions, with pre-images.

python benchmarks/lme_landscapes.py [NAME ...] [--seeds 20] [--components 1 2] [--jobs N]
python benchmarks/lme_landscapes.py --others     landscapes that are not in wellposed.problems
"""

import argparse
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from _report import table, target
from joblib import Memory, Parallel, delayed

import wellposed as wp
from wellposed.models.lme import baselines

NAMES = ["camel", "himmelblau", "six_hump_camel", "muller_brown", "rastrigin", "network_loss"]
NAMES += ["template_matching"]


def ackley(X):
    ripple = np.cos(2 * np.pi * X).mean(axis=1)
    return -20 * np.exp(-0.2 * np.sqrt((X**2).mean(axis=1))) - np.exp(ripple)


def branin(X):
    x, y = X.T
    valley = y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x)


def goldstein_price(X):
    x, y = X.T
    first = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    second = 18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2
    return first * (30 + (2 * x - 3 * y) ** 2 * second)


def rosenbrock(X):
    return (100 * (X[:, 1:] - X[:, :-1] ** 2) ** 2 + (1 - X[:, :-1]) ** 2).sum(axis=1)


def narrow_wells(X):
    centres = np.random.default_rng(0).uniform(1, 9, (7, 4))
    return -(1 / (((X[:, None] - centres) ** 2).sum(axis=2) + np.linspace(0.1, 0.7, 7))).sum(axis=1)


def two_cones(X):
    return np.minimum(np.abs(X - 0.3).sum(axis=1), 0.2 + np.abs(X + 0.4).sum(axis=1))


OTHERS = {
    "ackley": (ackley, [-1.6] * 2, [1.6] * 2),
    "branin": (branin, [-5, 0], [10, 15]),
    "goldstein_price": (goldstein_price, [-2] * 2, [2] * 2),
    "rosenbrock": (rosenbrock, [-2] * 5, [2] * 5),
    "styblinski_tang": (lambda X: (X**4 - 16 * X**2 + 5 * X).sum(axis=1), [-5] * 4, [5] * 4),
    "narrow_wells": (narrow_wells, [0] * 4, [10] * 4),
    "two_cones": (two_cones, [-1] * 3, [1] * 3),
    "two_sines": (lambda X: np.sin(X[:, 0]) + np.sin(10 / 3 * X[:, 0]), [-2.7], [7.5]),
}


def run(name: str, seed: int, q: int) -> list[dict]:
    warnings.simplefilter("ignore")
    if name in OTHERS:
        s = wp.Landscape(*OTHERS[name], vectorized=True).sample(seed, progress=False)
    else:
        s = getattr(wp.problems, name)(seed)
    X_new, _ = held_out = s.held_out(1000)
    known = {"minima": s.minima, "radius": s.radius, "bounds": (s.lower, s.upper)}
    began = time.process_time()
    lme = wp.LME(q).fit(s.X, s.f, held_out=held_out, **known)
    own = {"seconds": time.process_time() - began}
    # The images of fresh points are reachable, and the search is not told where they are from.
    own["residual"] = lme.preimage(lme.transform(X_new[:5])).residual.max()
    others = baselines(lme, objective=s.objective, held_out=held_out, seed=seed)
    return [
        {"landscape": name, "q": q, "method": method, "seed": seed}
        | picture.report_.to_dict()
        | (own if picture is lme else {})
        for method, picture in {"LME": lme, **others}.items()
        if picture.embedding_.shape[1] == q
    ]


def summarize(runs: pd.DataFrame) -> None:
    runs["all kept"] = runs.minima_kept == runs.minima
    runs["exact"] = runs["all kept"] & (runs.extra_minima == 0)
    for q, same_q in runs.groupby("q"):
        print(f"q = {q}; counts of runs, and medians\n")
        table([
            {
                "landscape": name,
                "method": method,
                "minima": f"{group.minima_kept.median():g} of {group.minima.median():g}",
                "all kept": int(group["all kept"].sum()),
                "and none extra": int(group.exact.sum()),
                "all checks": int(group.passed.sum()),
                "training R²": f"{group.r2.median():.2f}",
                "held-out R²": f"{group.held_out_r2.median():.2f}",
                "CPU seconds": f"{group.seconds.median():.1f}" if method == "LME" else "",
            }
            for (name, method), group in same_q.groupby(["landscape", "method"], sort=False)
        ])  # fmt: skip
    ours = runs[runs.method == "LME"]
    for row in ours[~ours.passed].itertuples():
        print(f"flagged: {row.landscape}, q = {row.q}, seed {row.seed}: {'; '.join(row.problems)}")
    for (name, q), group in ours.groupby(["landscape", "q"], sort=False):
        if q == 1:
            target(f"{name}, q = 1: all kept and none extra", group.exact.mean(), at_least=0.95)
        else:
            target(f"{name}, q = 2: all kept", group["all kept"].mean(), at_least=1)
        if (name, q) == ("camel", 2):
            target("camel, q = 2: median held-out R²", group.held_out_r2.median(), at_least=0.9)
    target("largest residual of a pre-image", ours.residual.max(), at_most=1e-6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--others", action="store_true")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--components", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", help="a folder of finished runs, to resume from")
    arguments = parser.parse_args()
    names = arguments.names or (list(OTHERS) if arguments.others else NAMES)
    work = Memory(arguments.cache, verbose=0).cache(run)
    jobs = product(arguments.components, range(arguments.seeds), names)
    results = Parallel(arguments.jobs)(delayed(work)(name, seed, q) for q, seed, name in jobs)
    summarize(pd.DataFrame([row for rows in results for row in rows]))


if __name__ == "__main__":
    main()
