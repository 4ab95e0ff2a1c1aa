"""LME on large samples of the camel.

python benchmarks/lme_scale.py size       10,000 to 500,000 samples: time and memory
python benchmarks/lme_scale.py ad         structured derivatives against CasADi's own
python benchmarks/lme_scale.py held-out   R² on new points, from 10,000 samples
"""

import argparse

import numpy as np
from _report import peak_memory_gb, table, target, timed

import wellposed as wp
from wellposed._parallel import OneThread
from wellposed.models.lme.fitting import run_solver
from wellposed.models.lme.shape import lme_model


def fit(n: int, seed: int) -> dict:
    s = wp.problems.camel(seed, n_samples=n)
    held_out = s.held_out(1000)
    seconds, lme = timed(lambda: wp.LME().fit(s, held_out=held_out, progress=False))
    return {
        "samples": n,
        "seed": seed,
        "seconds": seconds,
        "iterations": lme.solution_.iterations,
        "checks passed": lme.report_.passed,
        "training R²": lme.report_.r2,
        "held-out R²": lme.report_.held_out_r2,
        "peak GB so far": peak_memory_gb(),
    }


def size(seeds: int = 3) -> None:
    fit(200, 0)  # loads the libraries
    runs = [[fit(n, seed) for seed in range(seeds)] for n in (10_000, 100_000)]
    table(runs[0] + runs[1])
    small, large = (np.median([run["seconds"] for run in same]) for same in runs)
    target("median time for 100,000 samples over that for 10,000", large / small, at_most=12)
    target("peak memory, GB", peak_memory_gb(), at_most=2)
    table([most := fit(500_000, 0)])
    target("time for 500,000 samples over that for 100,000", most["seconds"] / large, at_most=6)


def held_out(seeds: int = 20) -> None:
    runs = [fit(10_000, seed) for seed in range(seeds)]
    table(runs)
    target("median held-out R²", np.median([run["held-out R²"] for run in runs]), at_least=0.7)


@OneThread.held()  # as in LME.fit
def ad(seeds: int = 1) -> None:
    fit(200, 0)  # loads the libraries
    for seed in range(seeds):
        s, lme, rows = wp.problems.camel(seed, n_samples=10_000), wp.LME(embedding="kernel"), []
        lme.formulate(s)
        for name in ("structured", "generic AD"):
            model = lme_model(lme._posed[1], structured=name == "structured")
            seconds, solution = timed(lambda model=model: run_solver(model, "ipopt"))
            rows.append({
                "derivatives": name,
                "status": solution.status.name,
                "iterations": solution.iterations,
                "objective": f"{solution.objective:.8f}",
                "seconds": seconds,
            })  # fmt: skip
        table(rows)
        target("generic AD over structured", rows[1]["seconds"] / rows[0]["seconds"], at_least=50)


if __name__ == "__main__":
    parts = {"size": size, "ad": ad, "held-out": held_out}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    parts[arguments.part](*([arguments.seeds] if arguments.seeds else []))
