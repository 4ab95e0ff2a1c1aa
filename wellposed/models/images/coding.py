"""Four ways to code descriptors on learned anchors."""

from __future__ import annotations

import math
import warnings
import zlib
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from wellposed.files.images import UnreadableImageError
from wellposed.models.images.stream import Patches, Stream, as_patches, report
from wellposed.models.lcc.blocks import check_count, check_weight
from wellposed.models.lcc.coder.coding import MAX_ANCHORS
from wellposed.models.lcc.estimator import LCC
from wellposed.models.lcc.sparse_coding import SparseCoding

CODINGS = ("vq", "sparse", "lcc", "mixture")
Array = NDArray[Any]


class DescriptorCoder(TransformerMixin, BaseEstimator):
    """Learn anchors from a sample of the images' descriptors, and give each one a sparse code.

    Args:
        coding: "vq" marks the nearest anchor. "sparse" is the lasso of `SparseCoding`, and "lcc"
            the weighted lasso of `LCC`. "mixture" partitions the descriptors by k-means, and gives
            each part its own LCC, whose codes sum to 1.
        n_anchors: The length of a code. A mixture shares them out by the sizes of its parts.
        locality: The penalty of "lcc" and "mixture".
        sparsity: The penalty of "sparse".
        n_parts: The parts of a mixture.
        max_descriptors: The size of the sample, to which all images contribute equally.
        max_iter: The most codebook updates after k-means.
        n_jobs: Jobs on joblib's active back end, for `fit`.
        progress: Show progress bars.
        random_state: Seeds the sample and the anchors.

    Attributes:
        components_: The anchors.
        centres_: The centre of each part. All codings but "mixture" have one part.
        parts_: The part of each anchor.
    """

    def __init__(
        self,
        coding: str = "lcc",
        n_anchors: int = 1024,
        *,
        locality: float = 0.1,
        sparsity: float = 0.15,
        n_parts: int = 8,
        max_descriptors: int = 100_000,
        max_iter: int = 10,
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.coding = coding
        self.n_anchors = n_anchors
        self.locality = locality
        self.sparsity = sparsity
        self.n_parts = n_parts
        self.max_descriptors = max_descriptors
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the anchors from a sequence of `Patches`, leaving out unreadable images."""
        self._check()
        return self._learn(self._sample(Stream.of(X))[0])

    def transform(self, X: Any) -> Stream:
        """Return a sequence of `Patches` with sparse codes as values, each computed when used."""
        check_is_fitted(self)
        encoders = []
        for part in range(len(self.centres_)):
            anchors = self.components_[self.parts_ == part]
            if self.coding == "vq":
                encoders.append(partial(_quantize, anchors))
            else:
                encoders.append(partial(self._learner()._coder_for(anchors).encode, n_jobs=1))
        return Stream.of(X).then(partial(_encode, self.centres_, encoders))

    def _check(self) -> None:
        if self.coding not in CODINGS:
            names = ", ".join(map(repr, CODINGS))
            raise ValueError(f"coding must be one of {names}, not {self.coding!r}.")
        if check_count("n_anchors", self.n_anchors, 1) > MAX_ANCHORS:
            raise ValueError(f"n_anchors can be at most {MAX_ANCHORS:,}, not {self.n_anchors:,}.")
        check_weight("locality", self.locality)
        check_weight("sparsity", self.sparsity)
        check_count("max_descriptors", self.max_descriptors, self.n_anchors)
        check_count("max_iter", self.max_iter, 0)
        if check_count("n_parts", self.n_parts, 1) > self.n_anchors and self.coding == "mixture":
            raise ValueError(f"{self.n_parts} parts need at least as many anchors.")

    def _sample(self, images: Stream) -> tuple[Array, dict[int, str]]:
        """The sample, and the error of each image that could not be read."""
        quota = math.ceil(self.max_descriptors / max(len(images), 1))
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        drawn = images.then(partial(_draw, quota, seed)).run(self.n_jobs, self.progress, "sample")
        rows, unreadable = [], {}
        for number, result in enumerate(drawn):
            if isinstance(result, UnreadableImageError):
                unreadable[number] = str(result)
            else:
                rows.append(result)
        report(list(unreadable.values()), len(images))
        sample = np.vstack(rows)
        if not sample.any():
            raise ValueError("There is nothing to learn from: every sampled patch is flat.")
        return sample, unreadable

    def _learn(self, sample: Array) -> Self:
        random = check_random_state(self.random_state)
        centres = sample.mean(axis=0, keepdims=True)
        if self.coding == "mixture":
            centres = _k_means(sample, self.n_parts, random)
            centres = centres[np.unique(_nearest(centres, sample))]  # no part is empty
        part_of = _nearest(centres, sample)
        # One anchor for each part, and the rest in proportion.
        reached = np.bincount(part_of).cumsum() * (self.n_anchors - len(centres)) // len(sample)
        counts = 1 + np.diff(reached, prepend=0)
        anchors = [
            self._anchors(sample[part_of == part], count, random)
            for part, count in enumerate(counts)
        ]
        self.components_, self.centres_ = np.vstack(anchors, dtype=np.float32), centres
        self.parts_ = np.repeat(np.arange(len(centres)), counts)
        return self

    def _anchors(self, points: Array, count: int, random: np.random.RandomState) -> Array:
        start = _k_means(points, count, random)
        if self.coding == "vq":
            return start
        learner = self._learner().set_params(
            init=start, max_iter=self.max_iter, n_jobs=self.n_jobs, progress=self.progress
        )
        return learner.fit(points).components_

    def _learner(self) -> LCC | SparseCoding:
        if self.coding == "sparse":
            return SparseCoding(sparsity=self.sparsity)
        return LCC(locality=self.locality, sum_to_one=self.coding == "mixture", solver="direct")


def _descriptors(item: Any) -> Patches:
    values, positions = as_patches(item)
    if sparse.issparse(values) or not np.isfinite(values).all():
        raise ValueError("Descriptors must be a dense array of finite numbers.")
    return Patches(np.ascontiguousarray(values, np.float32), positions)


def _draw(quota: int, seed: int, item: Any) -> Array:
    """Some of an image's descriptors. The choice depends on the image, not on its worker."""
    values = _descriptors(item).values
    rng = np.random.default_rng([seed, zlib.crc32(values)])
    return values[rng.permutation(len(values))[:quota]]


def _k_means(points: Array, count: int, random: np.random.RandomState) -> Array:
    if len(points) <= count:
        return np.resize(points, (count, points.shape[1]))
    clusters = KMeans(count, init="random", n_init=1, max_iter=20, random_state=random)
    # On several threads, the centres differ from run to run.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # repeated points leave spare anchors
        return clusters.fit(points).cluster_centers_


def _nearest(centres: Array, points: Array) -> Array:
    half = (centres**2).sum(axis=1) / 2
    blocks = np.array_split(points, 1 + len(points) * len(centres) // 2**20)
    return np.concatenate([(block @ centres.T - half).argmax(axis=1) for block in blocks])


def _quantize(anchors: Array, points: Array) -> sparse.csr_matrix:
    count = len(points)
    entries = np.ones(count, np.float32), _nearest(anchors, points), np.arange(count + 1)
    return sparse.csr_matrix(entries, shape=(count, len(anchors)))


def _encode(centres: Array, encoders: list[Any], item: Any) -> Patches:
    values, positions = _descriptors(item)
    if values.shape[1] != centres.shape[1]:
        raise ValueError(
            f"The descriptors have {values.shape[1]} columns, and the anchors {centres.shape[1]}."
        )
    part_of = _nearest(centres, values)
    codes = [encode(values[part_of == j]) for j, encode in enumerate(encoders)]
    if len(codes) == 1:
        return Patches(codes[0], positions)
    rows = np.argsort(np.argsort(part_of, kind="stable"))
    return Patches(sparse.block_diag(codes, format="csr")[rows], positions)
