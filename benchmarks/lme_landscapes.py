"""LME's basins, heights and minima on every landscape, judged by true descents from fresh points.

python benchmarks/lme_landscapes.py PART [NAME ...] [--seeds 10] [--first 0] [--cache FOLDER]

curves      the default, with its passes, the merge tree's basins, widths and shares
smooth      embedding="kernel"
surfaces    n_components=2
baselines   kernel PCA, kernel LPP and a random slice
tables      3,000 uniform rows with no labels, in up to four inputs
template    template matching from 500 samples
"""

import argparse
import time
import warnings
from functools import cache

import numpy as np
import pandas as pd
from _report import table, target
from joblib import Memory
from lme_truth import (
    BUILT_IN,
    CLASSIC,
    OTHERS,
    agreement,
    descents,
    flooded,
    nearest,
    sample,
    true_basins,
)

import wellposed as wp
from wellposed.models.lme import baselines

OPTIONS = {"smooth": {"embedding": "kernel"}, "surfaces": {"n_components": 2}}
# Fresh points, and steps of descent. Few of the network's points end at a minimum that is drawn.
FRESH = {"network_loss": (3000, 200), "template_matching": (400, 200)}
TABLES = ["camel", "himmelblau", "six_hump_camel", "muller_brown", "rastrigin", "hartmann_3"]
TABLES += ["shekel_5", "styblinski_tang"]


def judged(picture, basin, X, f) -> dict:
    report = picture.report_
    return {
        "minima": report.minima,
        "exact": report.minima_kept == report.minima and not report.extra_minima,
        "passed": report.passed,
        "agreement": agreement(picture.predict_basin(X), basin),
        "reported": np.nan if report.basin_agreement is None else report.basin_agreement,
        "held-out R²": picture.score(X, f),
    }


@cache
def flood(name: str) -> tuple:
    s = sample(name, 0)
    return s.X[s.minima], flooded(s)


def profile(lme, s, name: str, basin, X, f) -> dict:
    """Judge a curve's peaks, its lakes, and what it reports, against the truth."""
    homes, tops = lme.embedding_[lme.minima_, 0], lme.g(lme.peaks_)
    z, wells = lme.transform(X)[:, 0], np.searchsorted(lme.peaks_, homes)
    joins = np.array(
        [[tops[min(a, b) : max(a, b)].max(initial=-np.inf) for b in wells] for a in wells]
    )
    row, (sites, passes) = {"estimated": sum(lme.report_.estimated)}, flood(name)
    if passes is not None:
        same = nearest(s.X[s.minima], sites, s.upper - s.lower)
        passes, apart = passes[np.ix_(same, same)], ~np.eye(len(same), dtype=bool)
        row["pass error"] = np.abs(joins[apart] - passes[apart]).max() / (passes.max() - s.f.min())
        joins = passes
    # At its own height, a point must be in one lake with the minimum in whose well it is drawn.
    drawn = np.argsort(wells)[np.searchsorted(lme.peaks_, z)]
    row["tree's basins"] = np.mean((joins[basin, drawn] <= f)[basin >= 0])
    along, errors = np.linspace(*lme.extent_[:, 0], 20_000), []
    for a, well in enumerate(wells):
        rim = np.delete(joins[a], a).min(initial=np.inf)
        wet = along[(np.searchsorted(lme.peaks_, along) == well) & (lme.g(along) <= rim)]
        width = np.ptp(lme.share_left_of([homes[a], *wet]))
        errors.append(abs(width - np.mean((basin == a) & (f <= rim))))
    row["width error"] = max(errors)
    if lme.report_.share_margin is not None:
        true = np.bincount(basin[basin >= 0], minlength=len(homes)) / len(basin)
        row["share error"] = np.abs(lme.basin_volumes_ - true).max()
        row["report's error"] = abs(
            lme.report_.basin_agreement - agreement(lme.predict_basin(X), basin)
        )
        margins = lme.report_.share_margin, lme.report_.agreement_margin
        off = np.array([row["share error"], row["report's error"]])
        row["honest"] = bool(np.all(off <= np.maximum(margins, 0.1)))
    return {"honest": True} | row


def run(part: str, name: str, seed: int, truth: tuple) -> list[dict]:
    X, f, ends = truth
    s = (
        wp.problems.template_matching(seed, n_samples=500)
        if part == "template"
        else sample(name, seed)
    )
    side, sites = s.upper - s.lower, s.X[s.minima]
    basin = true_basins(s.symmetry.fold(ends) if s.symmetry else ends, sites, side)
    lme, began = wp.LME(**OPTIONS.get(part, {})), time.process_time()
    if part == "tables":
        lme.fit(*s.held_out(3000), held_out=(X, f), progress=False)
        # An inferred minimum stands for the true one nearest to it. If several do, the lowest.
        sites = lme.samples_.X[lme.minima_]
        stands = nearest(sites, s.X[s.minima], side)
        position = np.full(len(s.minima), len(sites))
        position[stands[::-1]] = np.arange(len(sites))[::-1]
        basin = np.where(basin >= 0, position[basin], -1)
    else:
        lme.fit(s, held_out=(X, f), progress=False)
    seconds = time.process_time() - began
    if part == "baselines":
        others = baselines(lme, objective=s.objective, seed=seed)
        return [
            {"landscape": f"{name}, {key}"} | judged(b, basin, X, f) for key, b in others.items()
        ]
    row = {"landscape": name} | judged(lme, basin, X, f)
    row |= {
        "nearest": agreement(nearest(X, sites, side), basin),
        "converged": lme.solution_.status is wp.Status.CONVERGED,
        "iterations": lme.solution_.iterations,
        "CPU seconds": seconds,
        # The image of a fresh point is reachable, and the search is not told where it is from.
        "residual": lme.preimage(lme.transform(X[:2])).residual.max(),
    }
    return [row | (profile(lme, s, name, basin, X, f) if part == "curves" else {})]


def summarize(part: str, runs: pd.DataFrame) -> None:
    groups = runs.groupby("landscape", sort=False)
    summary = groups.median().round(3).drop(columns="residual", errors="ignore")
    for counted in {"exact", "passed", "converged", "honest"} & set(runs):
        summary[counted] = groups[counted].sum()
    print("Counts of runs, and medians\n")
    table(summary.assign(runs=groups.size()).reset_index().to_dict("records"))
    if part == "baselines":
        return
    right, r2 = summary["agreement"], summary["held-out R²"]
    target("share of runs with exactly the minima asked for", runs.exact.mean(), at_least=1)
    target("largest residual of a pre-image", runs.residual.max(), at_most=1e-6)
    if part == "template":
        target("median held-out R²", r2.median(), at_least=0.6)
    elif part == "tables":
        target("median agreement", right.median(), at_least=0.9)
    elif part == "curves":
        target("share of solves that converge", runs.converged.mean(), at_least=1)
        target("largest error of a pass, over the relief", runs["pass error"].max(), at_most=0.02)
        target("median held-out R²", r2.median(), at_least=0.97)
        target("median agreement", right.median(), at_least=0.95)
        target(
            "median of the merge tree's basins", summary["tree's basins"].median(), at_least=0.97
        )
        target("median of the worst width's error", summary["width error"].median(), at_most=0.05)
        target("largest error of a share", runs["share error"].max(), at_most=0.1)
        target("largest error of a reported agreement", runs["report's error"].max(), at_most=0.1)
        target("runs within 0.1 or their stated margins", runs.honest.mean(), at_least=1)
    elif part != "smooth":
        target("median agreement", right.median(), at_least=0.92)
        target("median held-out R²", r2.median(), at_least=0.9)
        lead = (right - summary.nearest).min()
        target("worst lead over the nearest minimum", lead, at_least=-0.02)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["curves", *OPTIONS, "baselines", "tables", "template"])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"also {', '.join(OTHERS)}")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cache", help="a folder of finished runs, to resume from")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    part, keep = arguments.part, Memory(arguments.cache, verbose=0).cache
    usual = {"tables": TABLES, "template": ["template_matching"]}.get(part, [*BUILT_IN, *CLASSIC])
    truth = cache(lambda name: keep(descents)(name, *FRESH.get(name, (2000, 1000))))
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    jobs = [(name, seed) for seed in seeds for name in arguments.names or usual]
    rows = [row for name, seed in jobs for row in keep(run)(part, name, seed, truth(name))]
    summarize(part, pd.DataFrame(rows))


if __name__ == "__main__":
    main()
