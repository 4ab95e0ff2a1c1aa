"""First anchors. With fewer distinct points than anchors, some repeat and stay unused."""

import functools
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from wellposed._types import Floats
from wellposed.models.lcc.dataset import Dataset

_SAMPLE, _SAMPLE_PER_ANCHOR = 20_000, 10
_CHEAP = 2e9  # rows × columns × anchors up to which k-means++ and many rounds take little time


@functools.cache
def _openmp() -> ThreadpoolController:
    """The search for these libraries takes longer than a small k-means."""
    return ThreadpoolController().select(user_api="openmp")


def random_rows(rows: Dataset, count: int, rng: np.random.Generator) -> Floats:
    """Points of the data."""
    return np.resize(rows.sample(count, rng), (count, rows.width))


def k_means(rows: Dataset, count: int, rng: np.random.Generator) -> Floats:
    """The centres of a sample of the data."""
    sample = rows.sample(max(_SAMPLE, _SAMPLE_PER_ANCHOR * count), rng)
    if len(sample) <= count:
        return np.resize(sample, (count, rows.width))
    cheap = sample.size * count <= _CHEAP
    clusters = KMeans(
        count,
        init="k-means++" if cheap else "random",
        n_init=1,
        max_iter=50 if cheap else 10,
        copy_x=False,
        random_state=rng.integers(2**31),
    )
    # One thread, since threads add their sums in an order that changes from run to run.
    with _openmp().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # about repeated points
        return clusters.fit(sample).cluster_centers_
