"""Follow up g's extra minima on the true objective, and feed the real ones back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from wellposed._interrupt import interruptible
from wellposed._types import Floats
from wellposed.landscapes import Landscape
from wellposed.landscapes.space import MAX_MINIMA, Angles, radii
from wellposed.models.lme.estimator import LME
from wellposed.models.lme.picture import Pair
from wellposed.models.lme.samples import LabelledSamples, label_samples

_NEIGHBOURS = 20


@dataclass(frozen=True)
class Lead:
    """What came of one extra minimum of g.

    Attributes:
        z: Where it was in the picture of its round.
        start: Its pre-image.
        x: Where descent on the objective from there ended.
        f: The objective at that point.
        verdict: "new" for a minimum that was not known, "known" for one that was, and "none" if
            the lead ended in no strict minimum.
        reason: The verdict in words.
        round: The fit that suggested it, counted from 0.
    """

    z: Floats
    start: Floats
    x: Floats
    f: float
    verdict: str
    reason: str
    round: int


@dataclass(frozen=True)
class Discovery:
    """The leads that were followed, and a picture that has the confirmed minima in it.

    Attributes:
        lme: A fit with the new minima and their neighbours appended to the samples. If none was
            found, it is the estimator that was passed in.
        candidates: One for each extra minimum of each round.
    """

    lme: LME
    candidates: list[Lead]

    @property
    def table(self) -> pd.DataFrame:
        """The candidates, one a row."""
        columns = ["round", "verdict", "f", "x", "reason"]
        return pd.DataFrame([vars(each) for each in self.candidates], columns=columns)


@interruptible()
def discover(
    lme: LME,
    objective: Callable[[Floats], float],
    *,
    rounds: int = 3,
    held_out: Pair | None = None,
    seed: int = 0,
) -> Discovery:
    """Map each extra minimum of g back, descend on the objective, and refit with what is new.

    Args:
        lme: A fit with `extra_minima=True`. It is not changed.
        objective: The true f: a `Landscape`, or a function of one point, which is then searched
            within the fit's `bounds`.
        rounds: The most refits. The search ends sooner when a round confirms nothing.
        held_out: Passed on to each refit.
        seed: Seeds the neighbours that are drawn around a new minimum.
    """
    samples = lme.drawing().samples
    if not lme.extra_minima:
        raise ValueError("discover needs a fit with extra_minima=True; any other forbids the leads")
    if isinstance(objective, Landscape):
        land, real_edges = objective, True
    else:
        angles = np.flatnonzero(samples.period).tolist()
        land = Landscape(objective, samples.lower, samples.upper, periodic=angles)
        corners = [samples.X.min(axis=0), samples.X.max(axis=0)]
        real_edges = not np.array_equal([samples.lower, samples.upper], corners)
    samples = replace(samples, lower=land.lower, upper=land.upper)

    candidates = []
    for turn in range(rounds):
        before = len(samples.minima)
        for z in lme.extra_minima_:
            found = lme.preimage([z])
            x, f = land.descend(found.X[0]) if found.reached[0] else (found.X[0], np.nan)
            if found.reached[0]:
                x = samples.folded(x[None])[0]
                verdict, reason, samples = _judge(samples, land, x, f, real_edges, seed + turn)
            else:
                verdict, reason = "none", "no point of the box maps to it"
            candidates.append(Lead(z, found.X[0], x, f, verdict, reason, turn))
        if len(samples.minima) == before:
            break
        names = getattr(lme, "feature_names_in_", None)
        lme = clone(lme).fit(samples, held_out=held_out)
        if names is not None:
            lme.feature_names_in_ = names
    return Discovery(lme, candidates)


def _judge(
    samples: LabelledSamples, land: Landscape, x: Floats, f: float, real_edges: bool, seed: int
) -> tuple[str, str, LabelledSamples]:
    """Return the verdict on the end of a descent, the reason, and the samples with it if new."""
    if not np.isfinite(f):
        return "none", "the descent did not finish", samples
    sites, period = samples.X[samples.minima], samples.period
    apart = radii(sites, x, samples.radius, period)
    if apart.min() <= 1:
        row = samples.minima[apart.argmin()]
        return "known", f"descends into the neighbourhood of the minimum in row {row}", samples
    room = np.minimum(x - land.lower, land.upper - x) - 1e-6 * (land.upper - land.lower)
    if not real_edges and np.any(room < 0):
        return "none", "f still falls at the edge of the samples; pass bounds to fit", samples
    if len(samples.minima) == MAX_MINIMA:
        return "none", f"the picture already holds {MAX_MINIMA} minima", samples

    # The known neighbourhoods give way, so that the new one fits between them.
    known = samples.radius * np.minimum(1, 0.45 * apart)[:, None]
    radius = known[apart.argmin()]
    radius = radius * min(1, 0.45 * radii(sites, x, radius, period).min())
    for _ in range(5):
        ball = land.around([x], seed=seed, radius=radius, n_neighbours=_NEIGHBOURS, n_others=0)
        X, values = np.vstack([samples.X, samples.folded(ball.X)]), np.append(samples.f, ball.f)
        inside = values[radii(X, x, radius, period) <= 1 + 1e-9]
        if inside.min() >= ball.f[0] and np.median(inside) > ball.f[0]:
            minima, axes = np.append(samples.minima, len(samples.f)), np.vstack([known, radius])
            turns: Angles = {j: turn for j, turn in enumerate(period) if turn}
            box = samples.lower, samples.upper
            grown = label_samples(X, values, minima=minima, radius=axes, periodic=turns, bounds=box)
            kept = ("complete", "region", "negated", "symmetry", "cover", "names", "thin", "lost")
            grown = replace(grown, **{name: getattr(samples, name) for name in kept})
            return "new", f"lower than {len(ball.f) - 1} fresh points around it", grown
        radius = radius / 2
    return "none", "a saddle or a plateau: points around it are no higher", samples
