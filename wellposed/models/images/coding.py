"""Four ways to code descriptors on learned anchors."""

import math
import warnings
import zlib
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from wellposed.files.images import UnreadableImageError
from wellposed.models.images.stream import Images, Patches, Stage, Stream, as_patches, report
from wellposed.models.lcc.blocks import Seed, check_count, check_weight, seed_of
from wellposed.models.lcc.coder.coding import MAX_ANCHORS
from wellposed.models.lcc.estimator import LCC
from wellposed.models.lcc.sparse_coding import SparseCoding

CODINGS = ("vq", "sparse", "lcc", "mixture")


@dataclass(repr=False, eq=False)
class CoderSettings:
    """The settings of `DescriptorCoder`, which `ImageClassifier` has too."""

    coding: str = "lcc"
    n_anchors: int = 1024
    _: KW_ONLY
    locality: float = 0.1
    sparsity: float = 0.15
    n_parts: int = 8
    max_descriptors: int = 100_000
    max_iter: int = 10
    n_jobs: int | None = None
    progress: bool = False
    random_state: Seed = None


class DescriptorCoder(CoderSettings, TransformerMixin, BaseEstimator):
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

    def fit(self, X: Images, y: None = None) -> Self:
        """Learn the anchors from `X`, a sequence of `Patches`, if readable. `y` is ignored."""
        self.check()
        return self.learn(self.sample(Stream.of(X))[0])

    def transform(self, X: Images) -> Stream:
        """Return the `Patches` of `X` with sparse codes as values, each computed when used."""
        check_is_fitted(self)
        encoders: list[Stage] = []
        for part in range(len(self.centres_)):
            anchors = self.components_[self.parts_ == part]
            if self.coding == "vq":
                encoders.append(partial(_quantize, anchors))
            else:
                encoders.append(partial(self._learner().coder_for(anchors).encode, n_jobs=1))
        return Stream.of(X).then(partial(_encode, self.centres_, encoders))

    def check(self) -> None:
        """Refuse bad settings."""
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

    def sample(self, images: Stream) -> tuple[np.ndarray, dict[int, str]]:
        """The sample of `images`, and the error of each that could not be read."""
        quota = math.ceil(self.max_descriptors / max(len(images), 1))
        seed = seed_of(self.random_state)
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

    def learn(self, sample: np.ndarray) -> Self:
        """Learn the anchors from a `sample` of descriptors."""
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

    def _anchors(self, points: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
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


def _descriptors(item: object) -> Patches:
    values, positions = as_patches(item)
    if sparse.issparse(values) or not np.isfinite(values).all():
        raise ValueError("Descriptors must be a dense array of finite numbers.")
    return Patches(np.ascontiguousarray(values, np.float32), positions)


def _draw(quota: int, seed: int, item: object) -> np.ndarray:
    """Some of an image's descriptors. The choice depends on the image, not on its worker."""
    values = _descriptors(item).values
    rng = np.random.default_rng([seed, zlib.crc32(values)])
    return values[rng.permutation(len(values))[:quota]]


def _k_means(points: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    if len(points) <= count:
        return np.resize(points, (count, points.shape[1]))
    clusters = KMeans(count, init="random", n_init=1, max_iter=20, random_state=random)
    # On several threads, the centres differ from run to run.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # repeated points leave spare anchors
        return clusters.fit(points).cluster_centers_


def _nearest(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    half = (centres**2).sum(axis=1) / 2
    blocks = np.array_split(points, 1 + len(points) * len(centres) // 2**20)
    return np.concatenate([(block @ centres.T - half).argmax(axis=1) for block in blocks])


def _quantize(anchors: np.ndarray, points: np.ndarray) -> sparse.csr_matrix:
    count = len(points)
    entries = np.ones(count, np.float32), _nearest(anchors, points), np.arange(count + 1)
    return sparse.csr_matrix(entries, shape=(count, len(anchors)))


def _encode(centres: np.ndarray, encoders: list[Stage], item: object) -> Patches:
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
