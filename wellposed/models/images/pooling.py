"""Spatial-pyramid pooling: one vector for each image."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from wellposed.files.images import UnreadableImageError
from wellposed.models.images.stream import Images, Stream, as_patches, report
from wellposed.models.lcc.blocks import check_count

MAX_CELLS = 1024
MAX_BYTES = 32 * 2**30


@dataclass(repr=False, eq=False)
class PyramidPooling(TransformerMixin, BaseEstimator):
    """Pool the magnitudes of an image's codes over the cells of several grids. It needs no fitting.

    The result is the square root of the pooled values, scaled so that each grid has the same weight
    and the whole has length 1. Its order is grid, cell (row by row), anchor.

    Args:
        pooling: "max" or "mean".
        levels: The number of cells along a side, for each grid.
        n_jobs: Jobs on joblib's active back end. They also do the earlier steps for each image.
        progress: Show a progress bar.
    """

    pooling: str = "max"
    levels: Sequence[int] = (1, 2, 4)
    _: KW_ONLY
    n_jobs: int | None = None
    progress: bool = False

    def fit(self, X: Images | None = None, y: None = None) -> Self:
        """Check the settings. `X` and `y` are ignored."""
        self._levels()
        return self

    def transform(self, X: Images) -> NDArray[np.float32]:
        """Return a row for each of the `Patches` in `X`: NaN, with a warning, if unreadable."""
        features, unreadable = self.features(X)
        report(list(unreadable.values()), len(features))
        return features

    def stream(self, X: Images) -> Stream:
        """The rows of `transform(X)`, each computed when it is used."""
        return Stream.of(X).then(partial(_pool, self.pooling, self._levels()))

    def features(self, X: Images) -> tuple[NDArray[np.float32], dict[int, str]]:
        """The features of `X`, and the error of each row that could not be read."""
        images = self.stream(X)
        features = np.empty((len(images), 0), np.float32)
        unreadable = {}
        for row, pooled in enumerate(images.run(self.n_jobs, self.progress, "features")):
            if isinstance(pooled, UnreadableImageError):
                unreadable[row] = str(pooled)
                continue
            if not features.size:
                self.check_size(len(images), len(pooled) // self.cells())
                features = np.full((len(images), len(pooled)), np.nan, np.float32)
            if len(pooled) != features.shape[1]:
                raise ValueError(f"The codes of image {row} differ in length from those before.")
            features[row] = pooled
        return features, unreadable

    def _levels(self) -> list[int]:
        if self.pooling not in ("max", "mean"):
            raise ValueError(f"pooling must be 'max' or 'mean', not {self.pooling!r}.")
        levels = [check_count("A level", n, 1) for n in np.ravel(self.levels).tolist()]
        if not 1 <= sum(n * n for n in levels) <= MAX_CELLS:
            raise ValueError(f"levels must give 1 to {MAX_CELLS:,} cells in all, unlike {levels}.")
        return levels

    def cells(self) -> int:
        """The number of cells in all the grids."""
        return sum(n * n for n in self._levels())

    def check_size(self, images: int, anchors: int) -> None:
        """Refuse so many `images` and `anchors` that the features would not fit in memory."""
        if (size := 4 * images * anchors * self.cells()) > MAX_BYTES:
            raise ValueError(
                f"The features of {images:,} images would take {size / 2**30:.0f} GiB, and the "
                f"limit is {MAX_BYTES // 2**30}. Use fewer anchors, levels or images."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        return tags


def _pool(pooling: str, levels: list[int], item: object) -> NDArray[np.float32]:
    values, positions = as_patches(item)
    codes = sparse.coo_matrix(values)
    magnitudes = np.abs(codes.data.astype(float))
    if not np.isfinite(magnitudes).all():
        raise ValueError("The codes hold NaN or infinite values.")
    grids = []
    for n in levels:
        column, row = np.minimum((positions * n).astype(int), n - 1).T
        cell = row * n + column
        pooled = np.zeros((n * n, codes.shape[1]))
        slots = cell[codes.row] * codes.shape[1] + codes.col
        (np.maximum if pooling == "max" else np.add).at(pooled.reshape(-1), slots, magnitudes)
        if pooling == "mean":
            pooled /= np.maximum(np.bincount(cell, minlength=n * n), 1)[:, None]
        grids.append(np.sqrt(pooled.ravel() / (len(levels) * pooled.sum() or 1)))
    return np.concatenate(grids, dtype=np.float32)
