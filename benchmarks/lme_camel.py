"""LME on the three-hump camel, beside the paper's equation (11) as printed.

python benchmarks/lme_camel.py [--seeds 100] [--literal 2]
"""

import argparse
import warnings

import numpy as np
from _report import table, target, timed

import wellposed as wp
from wellposed.models.lme import LiteralLME, LMEWarning


def fit(seed: int) -> dict:
    s = wp.problems.camel(seed)
    held_out = s.held_out(1000)
    seconds, lme = timed(lambda: wp.LME().fit(s, held_out=held_out, progress=False))
    report, heights = lme.report_, lme.predict(s.X[s.minima])
    right = (report.minima_kept, report.extra_minima) == (3, 0) and heights.argmin() == 0
    return {
        "good": right and report.passed and lme.solution_.status is wp.Status.CONVERGED,
        "training R²": report.r2,
        "held-out R²": report.held_out_r2,
        "reported agreement": report.basin_agreement,
        "iterations": lme.solution_.iterations,
        "seconds": seconds,
    }


def literal(seed: int) -> dict:
    s, printed = wp.problems.camel(seed), LiteralLME(random_state=seed)
    model = printed.formulate(s.X, s.f, minima=s.minima, radius=s.radius)
    seconds, solution = timed(lambda: model.solve("ipopt", max_iter=1000))
    report = printed.adopt(solution).report_
    return {
        "seed": seed,
        "status": report.status,
        "iterations": solution.iterations,
        "seconds": seconds,
        "minima kept": report.minima_kept,
        "extra minima": report.extra_minima,
        "training R²": report.r2,
        "checks passed": report.passed,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--literal", type=int, default=2, help="seeds for the printed equation")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", LMEWarning)

    runs = [fit(seed) for seed in range(arguments.seeds)]
    columns = {key: [run[key] for run in runs] for key in runs[0] if key != "good"}
    table([
        {"": name} | {key: float(of(values)) for key, values in columns.items()}
        for name, of in [("least", np.min), ("median", np.median), ("greatest", np.max)]
    ])  # fmt: skip
    good = sum(run["good"] for run in runs)
    target("converged with exactly three minima, the global one lowest", good, at_least=len(runs))
    target("median training R²", np.median(columns["training R²"]), at_least=0.7)
    target("median held-out R²", np.median(columns["held-out R²"]), at_least=0.5)

    if printed := [literal(seed) for seed in range(arguments.literal)]:
        table(printed)
        thousand = np.median([1000 * run["seconds"] / run["iterations"] for run in printed])
        ratio = thousand / np.median(columns["seconds"])
        target("1,000 iterations as printed over our median fit", ratio, at_least=10)


if __name__ == "__main__":
    main()
