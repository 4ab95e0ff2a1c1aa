"""Every method on the Swiss roll, as the mean of five seeds."""

import numpy as np
from _report import table, target

import wellposed as wp

errors, rows = {}, {}
for noisy, roll in [(False, "clean"), (True, "noisy")]:
    studies = [
        wp.problems.compare_on_swiss_roll(noisy=noisy, baselines=True, seed=seed)
        for seed in range(5)
    ]
    print(roll, "LCC by seed:", [round(study.errors["LCC"], 3) for study in studies], flush=True)
    for name in studies[0].errors:
        errors[roll, name] = np.mean([study.errors[name] for study in studies])
        row = rows.setdefault(name, {"method": name})
        row[f"RMSE / std, {roll}"] = f"{errors[roll, name]:.3f}"
        if name in studies[0].class_errors:
            wrong = np.mean([study.class_errors[name] for study in studies])
            row[f"classes wrong, {roll}"] = f"{100 * wrong:.1f} %"
table(list(rows.values()))
target("LCC, clean", errors["clean", "LCC"], at_most=0.07)
target("LCC, noisy", errors["noisy", "LCC"], at_most=0.20)
smoothing = min(errors["noisy", name] for name in ("local linear smoothing", "kernel smoothing"))
target("the better smoother over LCC, noisy", smoothing / errors["noisy", "LCC"], at_least=2)
