"""Symmetry, the cost of passes, and `discover` beside random restarts.

python benchmarks/lme_studies.py clusters|passes|discover|figure [--seeds 3]
"""

import argparse
import warnings

import numpy as np
from _report import table, target
from lme_truth import BUILT_IN, CLASSIC, cluster, nearest, sample
from scipy.special import logsumexp

import wellposed as wp
from wellposed.models.lme import discover
from wellposed.plots import style


class Counted:
    """An objective that counts its points, and has a gradient that counts as one more."""

    def __init__(self, land: wp.Landscape) -> None:
        self.land, self.used = land, 0

    def __call__(self, X):
        self.used += len(X)
        return self.land.evaluate(X)

    def gradient(self, X):
        self.used += len(X)
        steps, at = 1e-6 * np.diag(self.land.upper - self.land.lower), self.land.evaluate
        return np.column_stack([(at(X + h) - at(X - h)) / (2 * h.sum()) for h in steps])

    def landscape(self, **options) -> wp.Landscape:
        return wp.Landscape(self, self.land.lower, self.land.upper, vectorized=True, **options)


def clusters(seeds: int) -> None:
    rows = []
    for atoms, known in {6: 2, 7: 4, 8: 8}.items():
        for seed in range(seeds):
            s = cluster(atoms).sample(seed, symmetric=True, progress=False)
            report = wp.LME().fit(s, progress=False).report_
            rows.append({
                "atoms": atoms,
                "minima": len(s.minima),
                "right": len(s.minima) == known and report.passed,
                "solver": report.status,
                "estimated": sum(report.estimated),
                "passes": np.sort(report.passes).round(3),
            })  # fmt: skip
    table(rows)
    target("share of runs with all minima", np.mean([row["right"] for row in rows]), at_least=1)


def figure(seed: int) -> None:
    """Write symmetry.png: three means of a Gaussian mixture, and seven atoms."""
    rng = np.random.default_rng(seed)
    data = np.concatenate(
        [rng.normal(m, 0.7, n) for m, n in [(-5, 45), (-2.5, 30), (2, 20), (5, 15)]]
    )

    def loss(means):
        return -logsumexp(-((data[:, None] - means[:, None]) ** 2), axis=2).mean(axis=1)

    mixture = wp.Landscape(loss, [-7] * 3, 7, vectorized=True)
    drawn, axes = style.panels(1, 2, figsize=(11.5, 4.8))
    for ax, land, name in zip(axes, [mixture, cluster(7)], ["loss", "energy"], strict=True):
        lme = wp.LME().fit(land.sample(seed, symmetric=True, progress=False), progress=False)
        wp.plots.lme_embedding(lme, target=name, legend=False, ax=ax)
    style.save(drawn, "symmetry.png")


def passes(_: int) -> None:
    rows = []
    for name in [*BUILT_IN[:5], *CLASSIC]:
        s, row = sample(name, 0), {"landscape": name}
        for kind in ("differences", "gradient"):
            f = Counted(s.landscape)
            land = f.landscape(gradient=f.gradient if kind == "gradient" else None)
            again, f.used = land.around(s.X[s.minima], n_others=0), 0
            again.passes()
            row[kind] = f.used
        rows.append(row)
    table(rows)


def restarts(seeds: int) -> None:
    """Hide the higher half of the minima, and spend as many descents on leads as on chance."""
    rows = []
    for name in ["himmelblau", "six_hump_camel", "rastrigin", "shekel_5", "styblinski_tang"]:
        row = {"landscape": name, "descents": 0, "discover": 0, "restarts": 0}
        for seed in range(seeds):
            s = sample(name, seed)
            land, sites, given = s.landscape, s.X[s.minima], len(s.minima) // 2
            lme = wp.LME(extra_minima=True).fit(
                land.around(sites[:given], seed=seed), progress=False
            )
            leads = [
                c
                for c in discover(lme, land, seed=seed, held_out=s.fresh).candidates
                if np.isfinite(c.f)
            ]
            starts = np.random.default_rng(seed).uniform(
                s.lower, s.upper, (len(leads), len(s.lower))
            )
            ends = {
                "discover": [c.x for c in leads],
                "restarts": [land.descend(x)[0] for x in starts],
            }
            row["descents"] += len(leads)
            for kind, X in ends.items() if leads else ():
                row[kind] += int(
                    np.sum(np.unique(nearest(np.array(X), sites, s.upper - s.lower)) >= given)
                )
        rows.append(row)
    table(rows)


if __name__ == "__main__":
    parts = {"clusters": clusters, "passes": passes, "discover": restarts, "figure": figure}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[arguments.part](arguments.seeds)
