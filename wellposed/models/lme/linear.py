"""The start for the linear embedding of the paper's equation (9), Z = X B."""

import numpy as np
from scipy.linalg import eigh, polar
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

from wellposed._types import Floats
from wellposed.models.lme.layout import Curve, PictureLayout, heights, lay_out, least_depth
from wellposed.models.lme.maps import LinearMap
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.smooth import regressed_layout
from wellposed.models.lme.start import Start, trial_rows

_LENGTH = {1: (16.0, 90.0), 2: (10.0, 20.0)}  # the samples' least and greatest range in z
_GAP = {1: 5.0, 2: 3.0}  # the distance wanted between the closest two minima


def linear_start(
    samples: LabelledSamples, s: Settings, rng: np.random.Generator, _: float
) -> Start:
    """Search for a projection that keeps the neighbourhoods apart, and sketch g along it."""
    features = LinearMap(samples.X.mean(axis=0), samples.per_spread, np.eye(samples.X.shape[1]))
    P = features(samples.X)
    q, rows = s.n_components, trial_rows(samples, rng, 600)
    B = _search(samples.take(rows), P[rows], q, rng)
    length = np.ptp(P @ B, axis=0).max()
    gap = np.min(pdist(P[samples.minima] @ B), initial=length)
    B *= np.clip(_GAP[q] * length / max(gap, 1e-9), *_LENGTH[q]) / length
    if q == 1:
        layout = _along(samples, (P @ B)[:, 0], extra_minima=s.extra_minima)
    else:
        layout = regressed_layout(samples, P @ B, rng)
    error = float(np.mean((layout.g(P @ B) - heights(samples)) ** 2))
    return Start(layout, features, P, B, 1e-3, samples.spread, error, features.rays(P))


def _search(samples: LabelledSamples, P: Floats, q: int, rng: np.random.Generator) -> Floats:
    """Return the best of some natural and some random projections, improved by random steps."""
    y, near, p = heights(samples), samples.neighbours, P.shape[1]
    varies = (samples.per_spread > 0)[:, None]

    def cost(B: Floats) -> float:
        Z = P @ B
        length = np.ptp(Z, axis=0).max()
        if length == 0:
            return np.inf
        # Where f is a function of z, samples that are close in z are close in f.
        closest = KDTree(Z).query(Z, 4)[1][:, 1:]
        scatter = np.mean((y[:, None] - y[closest]) ** 2) / 2
        if len(samples.minima) == 1:
            return float(scatter)
        distance = cdist(Z[near], Z[samples.minima])
        own = distance[np.arange(len(near)), samples.owner[near]]
        strays = np.sum(1.8 * own > np.partition(distance, 1, axis=1)[:, 1]) / max(len(near), 1)
        crowding = 1 - pdist(Z[samples.minima]).min() / length * _LENGTH[q][1] / _GAP[q]
        return float(scatter + (strays > 0) + 3 * strays + 3 * max(crowding, 0))

    sites = P[samples.minima] - P[samples.minima].mean(axis=0)
    offsets = P[near] - P[samples.minima][samples.owner[near]]
    # Fisher's directions part the neighbourhoods. The others are where f bends or slopes most.
    within = offsets.T @ offsets + 1e-6 * np.eye(p)
    bends, axes = eigh(P.T @ ((y - y.mean())[:, None] * P))
    natural = [eigh(sites.T @ sites, within)[1], axes[:, np.argsort(np.abs(bends))]]
    natural.append(np.column_stack([natural[0], P.T @ (y - y.mean())]))
    starts = [vectors[:, ::-1][:, np.arange(q) % p] for vectors in natural]
    starts += list(rng.standard_normal((200, p, q)))
    best = min((polar(varies * B)[0] for B in starts), key=cost)  # the nearest orthonormal B
    lowest = cost(best)
    for size in np.geomspace(0.5, 0.02, 400):
        trial = polar(varies * (best + size * rng.standard_normal((p, q)) / p**0.5))[0]
        if (value := cost(trial)) < lowest:
            best, lowest = trial, value
    return best * varies


def _along(samples: LabelledSamples, z: Floats, *, extra_minima: bool) -> PictureLayout:
    """Return a curve with a well at each projected minimum, and a peak halfway to the next."""
    y, order = heights(samples), np.argsort(z[samples.minima], kind="stable")
    wells = samples.minima[order]
    # Minima that no projection parts still get a place each; the checks will show the loss.
    places = z[wells[0]] + np.append(0, np.cumsum(np.maximum(np.diff(z[wells]), 1.0)))
    knots = np.zeros((2, 2 * len(wells) + 1))
    knots[:, 1::2] = places, y[wells]
    knots[0, [0, -1]] = z.min() - 3, max(z.max(), places[-1]) + 3
    knots[0, 2:-1:2] = middles = (places[1:] + places[:-1]) / 2
    brim = np.minimum(y[wells] + least_depth(samples, y)[order], y.max() / 2)
    seen = y[KDTree(z[:, None]).query(middles[:, None], 5)[1]].mean(axis=1)
    knots[1, 2:-1:2] = np.max([seen, brim[1:], brim[:-1]], axis=0)
    return lay_out(Curve(*knots), np.argsort(order), share=0.05, extra_minima=extra_minima)
