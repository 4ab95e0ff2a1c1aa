"""The basin of a new point: its nearest minimum, corrected by kernel logistic regression."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from wellposed._types import Floats, Indices, Mask
from wellposed.landscapes.space import wrapped
from wellposed.models.lme.maps import Kernel, KernelMap, nystrom, spread_out
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.surface import in_blocks

_ROWS = 3000  # beyond this many, the labels' own errors limit what is learnt
_LANDMARKS = 200
_WIDTHS = np.array([0.4, 0.16])  # of the two Gaussians, as shares of the box's diagonal
_SHARES = np.array([1, 0.1])
_SHARPNESS = 70.0  # the log-odds lost by being farther from a minimum by a typical gap
_FREEDOM = 150.0  # the prior variance of the correction, in squared log-odds
_JOINED = 0.1  # the weight of a sample that really descends to a minimum that is not drawn
_AT_HOME = 1e5  # log-odds for each radius, by which a neighbourhood belongs to its minimum
_SCORED = 500  # samples, after which cross-validation stops
_SURE = 30.0  # log-odds beyond which another basin is as good as impossible


@dataclass(frozen=True)
class Classifier:
    """Scores that are continuous in x, of which the highest names the basin."""

    sites: Floats  # the minima, (k, p)
    radius: Floats  # their neighbourhoods' semi-axes, (k, p)
    per_side: Floats  # one over the range of each input
    sharpness: float
    correction: KernelMap

    def __call__(self, X: Floats) -> Indices:
        """Return the position among the minima of each point's basin."""
        return self.scores(X).argmax(axis=1)

    def steps(self, X: Floats, basin: Indices | int) -> Floats:
        """Return the way from a minimum to each point."""
        return wrapped(X - self.sites[basin], np.asarray(self.correction.basis.period))

    def scores(self, X: Floats) -> Floats:
        """Return the log-odds of the basins, (n, k)."""
        return in_blocks(self.prior, X) + self.correction(X)

    def prior(self, X: Floats) -> Floats:
        """Return the log-odds by distance alone."""
        scales = [np.transpose([self.per_side, 1 / radius]) ** 2 for radius in self.radius]
        both = [self.steps(X, b) ** 2 @ scale for b, scale in enumerate(scales)]
        distance, radii = np.sqrt(both).T
        return _AT_HOME * np.maximum(1.01 - radii, 0) - self.sharpness * distance


def classifier(samples: LabelledSamples, without: Mask | None = None) -> Classifier:
    """Learn the samples' basins, leaving out those that are flagged."""
    scale, period, sites = samples.per_side, samples.period, samples.X[samples.minima]
    rows = samples.others if without is None else samples.others[~without[samples.others]]
    rows = np.append(samples.minima, np.random.default_rng(0).permutation(rows)[:_ROWS])
    X, k, origin = samples.X[rows], len(sites), sites[0]
    apart = np.linalg.norm(wrapped(sites[:, None] - sites, period) * scale, axis=2)
    gap = np.median(np.sort(apart)[:, 1]) if k > 1 else 1.0
    per_width = scale / _WIDTHS[:, None] / samples.spread
    landmarks = X[spread_out(X * scale, np.arange(k), _LANDMARKS)] - origin
    features = nystrom(Kernel(origin, per_width, _SHARES, landmarks, period))
    found = Classifier(sites, samples.radius, scale, _SHARPNESS / gap, features)

    P, prior, wanted = features(X), found.prior(X), np.eye(k)[samples.basins[rows]]
    weights = np.where(samples.joined[rows], _JOINED, 1.0)[:, None]
    # In these units the loss curves about evenly, and L-BFGS needs few steps.
    values, vectors = np.linalg.eigh(P.T @ (weights * P))
    unit = (1 / _FREEDOM + 0.02 / k * values.clip(0))[:, None] ** -0.5
    P = P @ vectors

    def loss(flat: Floats) -> tuple[float, Floats]:
        W = unit * flat.reshape(-1, k)
        logs = log_softmax(prior + P @ W, axis=1)
        slope = P.T @ (weights * (np.exp(logs.clip(-_SURE)) - wanted)) + W / _FREEDOM
        value = np.sum(W**2) / (2 * _FREEDOM) - np.sum(weights * wanted * logs)
        return value, np.ravel(unit * slope)

    options = {"maxiter": 300, "ftol": 1e-9 if without is None else 1e-5}
    best = minimize(loss, np.zeros(unit.size * k), jac=True, method="L-BFGS-B", options=options).x
    return replace(found, correction=features.times(vectors @ (unit * best.reshape(-1, k))))


def left_out(samples: LabelledSamples) -> tuple[Mask, Mask]:
    """Return which samples a classifier gets right without seeing them, and which were tried."""
    folds = samples.folds(0)
    tried = np.asarray(~folds.any(axis=0))
    right = tried.copy()
    for out in filter(np.any, folds):
        if tried[samples.others].sum() < _SCORED:
            right[out] = classifier(samples, out)(samples.X[out]) == samples.basins[out]
            tried |= out
    return right, tried
