"""Pictures that are not made to keep minima, judged by the same report as LME."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.linalg import eigh
from sklearn.linear_model import RidgeCV

from wellposed._types import Floats
from wellposed.models.lme.maps import Kernel, LinearMap, Map, nystrom, spread_out
from wellposed.models.lme.picture import Pair, Picture
from wellposed.models.lme.report import inspect
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.start import trial_rows
from wellposed.models.lme.surface import SmoothFunction, Surface, box_around, gaussian, lattice

_SLICE_POINTS = 301


class Baseline(Picture):
    """A picture made by another method. `method` names it."""

    def __init__(self, method: str) -> None:
        self.method = method


def baselines(
    lme: Picture,
    *,
    objective: Callable[[Floats], float] | None = None,
    held_out: Pair | None = None,
    seed: int = 0,
) -> dict[str, Baseline]:
    """Draw the samples of a fitted LME by kernel PCA, by kernel LPP and along a random slice.

    The first two embed the samples without looking at f, in as many dimensions as `lme`, and
    then fit g by least squares, with its width and ridge chosen by leave-one-out error.

    Args:
        lme: A fitted LME.
        objective: The true f. With it, the slice shows f itself along a random line through the
            lowest minimum, as loss-landscape tools do. Without it, g is fitted along that line.
        held_out: `(X_new, f_new)`, for the reports' held-out R².
        seed: Seeds the slice's direction.
    """
    samples, q, rng = lme.drawing().samples, lme.embedding_.shape[1], np.random.default_rng(seed)
    trial = samples.take(trial_rows(samples, rng, 3000))
    origin, scale = samples.X.mean(axis=0), samples.per_spread
    X = trial.X - origin
    per_width = scale[None] / samples.spread
    sites = X[spread_out(X * scale, trial.minima, 300)]
    features = nystrom(Kernel(origin, per_width, np.ones(1), sites, samples.period))

    P = features(trial.X)
    variance = np.cov(P.T)
    degree = P @ P.sum(axis=0)
    mass = np.cov(P.T, aweights=np.maximum(degree, 1e-12))
    # A little ridge keeps kernel LPP off the directions that are constant on the samples.
    laplacian = (P.T @ (degree[:, None] * P) - P.T @ P @ P.T @ P) / degree.sum()  # for Kx = P P'
    roughness = laplacian + 1e-6 * np.trace(mass) * np.eye(len(mass))
    leading = np.arange(-1, -1 - q, -1) % len(mass)
    pictures = {
        "kernel PCA": _least_squares(trial, features.times(eigh(variance)[1][:, leading])),
        "kernel LPP": _least_squares(trial, features.times(eigh(mass, roughness)[1][:, leading])),
        "random slice": _slice(trial, objective, rng),
    }
    return {
        method: Baseline(method).keep(inspect(samples, *picture, margin=0.2), held_out)
        for method, picture in pictures.items()
    }


def _least_squares(samples: LabelledSamples, embedding: Map) -> tuple[Map, SmoothFunction]:
    """Stretch z to the length that predicts left-out samples best, and fit g along it."""
    Z = embedding(samples.X)
    unit = 1 / np.maximum(np.ptp(Z, axis=0), 1e-300)
    fits = []
    for length in (4, 8, 16, 32) if Z.shape[1] == 1 else (4, 8, 14):
        places = Z * unit * length
        centres = lattice(box_around(places, 1.0), 1.0)
        ridge = RidgeCV(np.logspace(-4, 2, 7)).fit(gaussian(places, centres), samples.f)
        fits.append((ridge.best_score_, length, Surface(centres, ridge.coef_, ridge.intercept_)))
    _, length, g = max(fits, key=lambda fit: fit[0])
    return embedding.times(np.diag(unit * length)), g


def _slice(
    samples: LabelledSamples, objective: Callable[[Floats], float] | None, rng: np.random.Generator
) -> tuple[Map, SmoothFunction]:
    scale = samples.per_spread
    lowest = samples.X[samples.minima[samples.f[samples.minima].argmin()]]
    direction = rng.standard_normal(len(scale)) * (scale > 0)
    direction /= np.linalg.norm(direction)
    projection = LinearMap(lowest, scale, direction[:, None])
    if objective is None:
        return _least_squares(samples, projection)
    z = projection(samples.X)[:, 0]
    step = np.ptp(z) / (_SLICE_POINTS - 1)
    along = step * np.arange(np.floor(z.min() / step) - 1, np.ceil(z.max() / step) + 2)
    line = lowest + along[:, None] * direction / np.where(scale > 0, scale, 1)
    inside = np.all((samples.lower <= line) & (line <= samples.upper), axis=1)
    values = np.full(len(line), np.nan)
    values[inside] = [objective(x) for x in line[inside]]
    known = np.isfinite(values)
    if known.sum() < 3:  # the line leaves the box at once, as it may from a corner
        return _least_squares(samples, projection)
    return projection, _Profile(PchipInterpolator(along[known], values[known]), np.ptp(z) / 16)


class _Profile:
    """Values along a line, joined without adding a turning point, and level beyond its ends."""

    def __init__(self, curve: PchipInterpolator, width: float) -> None:
        self.curve, self.width = curve, width

    def __call__(self, Z: Floats) -> Floats:
        return self.curve(np.clip(Z[:, 0], *self.curve.x[[0, -1]]))

    def gradient(self, Z: Floats) -> Floats:
        return np.nan_to_num(self.curve(Z, 1, extrapolate=False))
