"""Minima and barriers of the Müller-Brown surface, from a table with no labels."""

import argparse
from pathlib import Path

import numpy as np
from _report import table, target

import wellposed as wp
from wellposed.files.tables import read_table

PASSES = np.array([-72.25, -40.66])


def picture(X: np.ndarray, f: np.ndarray, seed: int, held_out: tuple) -> tuple[wp.LME, float]:
    """Return a fit, and how far the peaks of its g are from the published passes."""
    lme = wp.LME(barriers=True, random_state=seed).fit(X, f, held_out=held_out)
    peaks = np.sort(lme.g(lme.peaks_))
    return lme, float(np.abs(peaks - PASSES).max()) if len(peaks) == 2 else np.inf


def main() -> None:
    """Fit the given table, and then fresh tables of the same size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with samples/muller-brown.csv")
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    groups = {}
    if arguments.data:
        file = read_table(arguments.data / "samples" / "muller-brown.csv")
        given = file.numbers(["x", "y"]), file.numbers("energy")
        groups["muller-brown.csv"] = [given] * arguments.seeds
    surface = wp.problems.muller_brown()
    groups["fresh tables"] = [surface.held_out(5000, seed=seed) for seed in range(arguments.seeds)]
    rows, worst, held_out = [], {}, surface.held_out()
    for name, tables in groups.items():
        runs = [picture(X, f, seed, held_out) for seed, (X, f) in enumerate(tables)]
        fits, errors = zip(*runs, strict=True)
        worst[name] = max(errors)
        rows.append(
            {
                "table": name,
                "runs": len(fits),
                "three minima": sum(len(lme.minima_) == 3 for lme in fits),
                "passed": sum(lme.report_.passed for lme in fits),
                "median barrier error": f"{np.median(errors):.2f}",
                "worst": f"{max(errors):.2f}",
                "median held-out R²": f"{np.median([m.report_.held_out_r2 for m in fits]):.2f}",
            }
        )
    table(rows)
    for name, error in worst.items():
        target(f"{name}: worst barrier error", error, at_most=3)


if __name__ == "__main__":
    main()
