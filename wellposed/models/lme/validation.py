"""R² on samples that a fit did not see."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wellposed.models.lme.report import r_squared
from wellposed.models.lme.samples import Floats, LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.solving import prepare, solve

_FOLDS = 5


def cross_validate(
    samples: LabelledSamples, settings: Settings, passes: Floats | None
) -> tuple[float | None, str]:
    """Return R² on samples left out of whole new fits, and which samples those were.

    Neighbours crowd around the minima, where the picture is pinned, and would flatter it. So the
    samples that are scored are the others, if there are enough of them.
    """
    twin = np.unique(samples.X, axis=0, return_inverse=True)[1].ravel()  # copies share a fold
    free = np.flatnonzero(~np.isin(twin, twin[samples.minima]))
    far = np.intersect1d(free, samples.others)
    scored = far if len(np.unique(twin[far])) >= 10 else free
    if len(np.unique(twin[scored])) < 10 or np.ptp(samples.f[scored]) == 0:
        return None, "too few samples to hold any out"
    groups = np.random.default_rng(settings.random_state).permutation(np.unique(twin[scored]))
    settings = replace(settings, centres="grid")
    rows, predicted = np.empty(0, dtype=np.intp), np.empty(0)
    for fold in np.array_split(groups, _FOLDS):
        out = np.isin(twin, fold)
        rest = samples.take(np.flatnonzero(~out))
        if np.ptp(rest.f) == 0:
            return None, "too few samples to hold any out"
        outcome = solve(prepare(rest, settings, passes), settings.solver, rounds=1)
        rows = np.append(rows, np.flatnonzero(out))
        predicted = np.append(predicted, outcome.g(outcome.embedding(samples.X[out])))
        if len(rows) >= 200 and np.ptp(samples.f[rows]):
            break
    which = "samples outside the neighbourhoods" if scored is far else "samples"
    return r_squared(samples.f[rows], predicted), f"cross-validated on {len(rows):,} {which}"
