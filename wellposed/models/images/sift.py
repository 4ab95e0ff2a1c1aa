"""SIFT descriptors on a regular grid."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from wellposed._extras import require
from wellposed.files.images import read_grey
from wellposed.models.images.stream import Images, Patches, Stream
from wellposed.models.lcc.blocks import check_count

MAX_PATCHES = 1_000_000
MAX_PATCH_SIZE = 512
_PER_CALL = 20_000  # OpenCV does not see Ctrl-C during a call


@dataclass(repr=False, eq=False)
class DenseSIFT(TransformerMixin, BaseEstimator):
    """Describe each image by upright grey SIFT descriptors on a grid. It needs no fitting.

    A descriptor is the square root of OpenCV's, scaled to length 1; that of a flat patch is 0.

    Args:
        patch_sizes: The side of a patch in pixels, or several for several scales.
        step: The distance between patches in pixels.
        max_side: A larger image is first shrunk to this many pixels on its longer side. None keeps
            every image's size.
    """

    patch_sizes: int | Sequence[int] = 16
    step: int = 8
    _: KW_ONLY
    max_side: int | None = 320

    def fit(self, X: Images | None = None, y: None = None) -> Self:
        """Check the settings. `X` and `y` are ignored."""
        self.transform([])
        return self

    def transform(self, X: Images) -> Stream:
        """Return a sequence of `Patches`, one for each path, array or PIL image in `X`.

        An image is read and described only when its item is used.
        """
        require("cv2", extra="vision")
        given = np.ravel(self.patch_sizes).tolist()
        sizes = [check_count("A patch size", size, 4) for size in given]
        if not sizes or max(sizes) > MAX_PATCH_SIZE:
            raise ValueError(f"patch_sizes needs sizes from 4 to {MAX_PATCH_SIZE}, not {given}.")
        step = check_count("step", self.step, 1)
        side = None if self.max_side is None else check_count("max_side", self.max_side, max(sizes))
        return Stream.of(X).then(partial(_describe, sizes, step, side))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        return tags


def _describe(sizes: list[int], step: int, max_side: int | None, image: object) -> Patches:
    grey = read_grey(image, max_side)
    if len(sizes) * grey.size > MAX_PATCHES * step**2:
        raise ValueError(
            f"{grey.shape[1]} by {grey.shape[0]} pixels give over {MAX_PATCHES:,} patches. Lower "
            "max_side or raise step."
        )
    scales = [_at_scale(grey, size, step) for size in sizes]
    values = np.vstack([scale.values for scale in scales])
    values /= np.maximum(values.sum(axis=1, keepdims=True), 1)
    return Patches(np.sqrt(values, out=values), np.vstack([scale.positions for scale in scales]))


def _at_scale(grey: NDArray[np.uint8], size: int, step: int) -> Patches:
    cv2 = require("cv2", extra="vision")
    if min(grey.shape) < size:
        short = np.maximum(size - np.array(grey.shape), 0)
        grey = np.pad(grey, np.column_stack([short // 2, short - short // 2]), mode="edge")
    spare = [side - size for side in grey.shape[::-1]]
    grid = np.meshgrid(*(size // 2 + np.arange(n % step // 2, n + 1, step) for n in spare))
    centres = np.stack(grid, axis=-1).reshape(-1, 2)
    # sigma is the blur before gradients are taken. OpenCV's own 1.6 wipes out the fine texture.
    sift = cv2.SIFT_create(nOctaveLayers=1, sigma=size / 32)
    values = []
    for start in range(0, len(centres), _PER_CALL):
        # A descriptor has 4 by 4 cells, each 1.5 times as wide as the keypoint's size.
        block = centres[start : start + _PER_CALL].tolist()
        values.append(sift.compute(grey, [cv2.KeyPoint(x, y, size / 6, 0) for x, y in block])[1])
    return Patches(np.vstack(values), centres / grey.shape[::-1])
