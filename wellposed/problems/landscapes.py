"""Objectives with several local minima, sampled for LME.

Each function returns `Samples`, which also hold the objective and its box, and draw held-out
points. `n_samples` sets the total number of samples.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from wellposed._types import Floats
from wellposed.landscapes import Landscape, Samples
from wellposed.landscapes.space import MAX_SAMPLES


def camel(seed: int = 0, *, n_samples: int | None = None) -> Samples:
    """Sample the three-hump camel function as Kim and De la Torre do in "Local Minima Embedding".

    There are 3 minima, 20 neighbours within 0.4 of each, and 30 other points. Another `n_samples`
    keeps those proportions. `seed` fixes the points.
    """
    n_samples = 93 if n_samples is None else n_samples
    _check_count(n_samples, 12)
    x = np.sqrt(2.1 + np.sqrt(0.91))  # the gradient vanishes where y = x/2 and x^4 - 4.2x^2 = -3.5
    n_neighbours = 2 * (n_samples - 3) // 9
    return Landscape(_camel, [-2.2, -1.5], [2.2, 1.5], vectorized=True).around(
        [[0, 0], [x, x / 2], [-x, -x / 2]],
        seed=seed,
        radius=0.4,
        n_neighbours=n_neighbours,
        n_others=n_samples - 3 - 3 * n_neighbours,
    )


def himmelblau(seed: int = 0, *, n_samples: int | None = None) -> Samples:
    """Draw `n_samples` of Himmelblau's function by `seed`: four minima of equal height."""
    return searched(Landscape(_himmelblau, [-5, -5], [5, 5], vectorized=True), seed, n_samples)


def six_hump_camel(seed: int = 0, *, n_samples: int | None = None) -> Samples:
    """Draw `n_samples` of the six-hump camel by `seed`: three pairs of minima, one shallow."""
    landscape = Landscape(_six_hump_camel, [-2, -1.1], [2, 1.1], vectorized=True)
    return searched(landscape, seed, n_samples)


def muller_brown(seed: int = 0, *, n_samples: int | None = None) -> Samples:
    """Draw `n_samples` of the Müller-Brown surface below 0 by `seed`: three minima on a curve."""
    landscape = Landscape(
        _muller_brown, [-1.5, -0.3], [1.1, 2], names=["x", "y"], vectorized=True, ceiling=0
    )
    return searched(landscape, seed, n_samples)


def rastrigin(seed: int = 0, *, n_samples: int | None = None) -> Samples:
    """Draw `n_samples` of Rastrigin's function by `seed`: a 5 by 4 lattice of minima."""
    landscape = Landscape(_rastrigin, [-2.5, -1.5], [2.5, 2.5], vectorized=True)
    return searched(landscape, seed, n_samples)


def network_loss(seed: int = 0, *, n_samples: int | None = None) -> Samples:
    """Sample the loss of a network with three tanh units and ten weights, with weight decay.

    The target wiggles more than three units can follow, so there are several ways to fit it.
    Swapping or negating units makes 48 copies of each minimum, of which one is kept, for
    the five deepest minima that the search finds. `seed` and `n_samples` are as in `camel`.
    """
    names = [f"{part}{unit}" for part in ("slope", "bias", "weight") for unit in (1, 2, 3)]
    landscape = Landscape(
        _network_loss, [-6] * 10, [6] * 10, names=[*names, "offset"], vectorized=True
    )
    return searched(landscape, seed, n_samples, symmetric=True, max_minima=5, budget=100_000)


def searched(landscape: Landscape, seed: int, n_samples: int | None, **options: Any) -> Samples:
    """Find a landscape's minima, and bring the samples up or down to `n_samples` in all."""
    with warnings.catch_warnings():
        if "max_minima" in options:  # these have dozens, and promise only the deepest found
            warnings.filterwarnings("ignore", "the budget")
        first = landscape.sample(seed, **{"progress": False, **options})
    if n_samples is None:
        return first
    k = len(first.minima)
    _check_count(n_samples, 4 * k)
    n_neighbours = max(n_samples // (10 * k), min(20, n_samples // (2 * k)))
    samples = landscape.around(
        first.X[first.minima],
        seed=seed,
        n_neighbours=n_neighbours,
        n_others=n_samples - k * (1 + n_neighbours),
        n_jobs=options.get("n_jobs"),
        undrawn=first.undrawn,
        symmetry=first.symmetry,
    )
    spent = first.evaluations + samples.evaluations
    return replace(samples, found=first.found, evaluations=spent, complete=first.complete)


def _check_count(n_samples: int, least: int) -> None:
    if not least <= n_samples <= MAX_SAMPLES:
        raise ValueError(
            f"the number of samples must be {least} to {MAX_SAMPLES:,}, not {n_samples:,}"
        )


def _camel(X: Floats) -> Floats:
    x, y = X.T
    return x**6 / 6 - 1.05 * x**4 + 2 * x**2 + y**2 - x * y


def _himmelblau(X: Floats) -> Floats:
    x, y = X.T
    return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2


def _six_hump_camel(X: Floats) -> Floats:
    x, y = X.T
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + 4 * (y**2 - 1) * y**2


# Each column is one term, A exp(a dx^2 + b dx dy + c dy^2), around (x0, y0).
_MULLER_BROWN = np.array(
    [
        [-200, -100, -170, 15],
        [-1, -1, -6.5, 0.7],
        [0, 0, 11, 0.6],
        [-10, -10, -6.5, 0.7],
        [1, 0, -0.5, -1],
        [0, 0.5, 1.5, 1],
    ]
)


def _muller_brown(X: Floats) -> Floats:
    A, a, b, c, x0, y0 = _MULLER_BROWN
    dx, dy = X[:, :1] - x0, X[:, 1:] - y0
    return (A * np.exp(a * dx**2 + b * dx * dy + c * dy**2)).sum(axis=1)


def _rastrigin(X: Floats) -> Floats:
    return (10 + X**2 - 10 * np.cos(2 * np.pi * X)).sum(axis=1)


_INPUTS = np.linspace(-3, 3, 30)
_TARGETS = 2 * np.sin(2.5 * _INPUTS + 0.4) + 0.3 * _INPUTS


def _network_loss(W: Floats) -> Floats:
    slope, bias, weight = W[:, :9].reshape(-1, 3, 3, 1).swapaxes(0, 1)
    outputs = (weight * np.tanh(slope * _INPUTS + bias)).sum(axis=1) + W[:, 9:]
    return ((outputs - _TARGETS) ** 2).mean(axis=1) + 0.004 * (W**2).sum(axis=1)
