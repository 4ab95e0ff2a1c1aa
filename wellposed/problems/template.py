"""Template matching: the error of aligning a patch with a frame, over four parameters.

This is section 5.2 of Kim and De la Torre, "Local Minima Embedding".
"""

import os
import warnings
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage
from skimage import color, data, feature, transform, util

from wellposed._types import Floats
from wellposed.files.images import pixels_of
from wellposed.landscapes import Landscape, Samples
from wellposed.problems.landscapes import searched

ImageSource = ArrayLike | str | os.PathLike[str]

MAX_PIXELS = 50_000_000
_GRID = 48  # a larger template is compared on a grid of at most this many points a side


class TemplateMatching(Landscape):
    """The sum of squared differences between a template and a warped patch of a frame.

    The inputs are the patch's centre (x, y) in pixels, its scale, and its rotation in degrees,
    clockwise on the screen. Grey levels run from 0 to 1.

    Args:
        frame: An image or its path. By default, the template in the middle of a background of its
            own mean grey.
        template: An image or its path. By default, the face in `skimage.data.astronaut`, at 48 by
            48 pixels.
        scale: The least and greatest scale.
        rotation: The greatest rotation either way.
    """

    def __init__(
        self,
        frame: ImageSource | None = None,
        template: ImageSource | None = None,
        *,
        scale: tuple[float, float] = (0.7, 1.4),
        rotation: float = 120.0,
    ) -> None:
        if template is None:
            if frame is not None:
                raise ValueError("a frame needs a template to look for in it")
            template = _face()
        self.template = _grey(template, "the template")
        size = np.array(self.template.shape)
        framed = frame is None
        if frame is None:
            margins = np.column_stack([size * 5 // 6] * 2)
            frame = np.pad(self.template, margins, constant_values=self.template.mean())
        self.frame = _grey(frame, "the frame")
        if (size > self.frame.shape).any():
            raise ValueError(
                f"the template ({size[1]} by {size[0]} pixels) must fit inside the frame "
                f"({self.frame.shape[1]} by {self.frame.shape[0]})"
            )
        if np.ptp(self.template) == 0 or np.ptp(self.frame) == 0:
            raise ValueError("the frame and the template must not be one flat grey")
        peaks = sorted(np.abs(image).max() for image in (self.frame, self.template))
        if peaks[0] <= 1 and peaks[1] > 100:
            raise ValueError(
                "the frame and the template have grey levels on different scales; give both as "
                "8-bit images, or both from 0 to 1"
            )
        self._stride = int(np.ceil(size.max() / _GRID))
        self._frame, self._template = (
            ndimage.gaussian_filter(image, (self._stride - 1) / 2)
            for image in (self.frame, self.template)
        )
        coarse = np.s_[:: self._stride, :: self._stride]
        error = partial(
            _error,
            self._frame,
            self._template[coarse].ravel(),
            _offsets(self.template.shape)[coarse].ravel(),
            self._stride**2,
        )
        # In a frame that is blank around the template, keep the patch mostly on the template.
        first = (size[::-1] - 1) / 2 + framed * (size[::-1] // 2)
        last = np.array(self.frame.shape[::-1]) - 1 - first
        super().__init__(
            error,
            [*first, scale[0], -rotation],
            [*last, scale[1], rotation],
            names=["x", "y", "scale", "rotation"],
        )

    def patch(self, x: ArrayLike) -> Floats:
        """Return the part of the frame that the parameters `x` pick out, at the template's size."""
        return _sampled(self.frame, _warped(_offsets(self.template.shape), x))

    def outline(self, x: ArrayLike) -> Floats:
        """Return the corners of the patch at `x` as (x, y) rows, clockwise from its top left."""
        height, width = self.template.shape
        corners = np.array([-1, 1, 1, -1]) * width / 2 + 1j * np.array([-1, -1, 1, 1]) * height / 2
        points = _warped(corners, x)
        return np.column_stack([points.real, points.imag])

    def likely_places(self) -> Floats:
        """Return the best upright, unscaled matches: a large frame hides them from a survey."""
        coarse = np.s_[:: self._stride, :: self._stride]
        match = feature.match_template(self._frame[coarse], self._template[coarse])
        peaks = feature.peak_local_max(match, min_distance=3, num_peaks=8, exclude_border=False)
        centres = peaks[:, ::-1] * self._stride + (np.array(self.template.shape[::-1]) - 1) / 2
        return np.column_stack([centres, np.ones(len(peaks)), np.zeros(len(peaks))])


def template_matching(
    seed: int = 0,
    *,
    frame: ImageSource | None = None,
    template: ImageSource | None = None,
    n_samples: int | None = None,
    max_minima: int = 5,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Samples:
    """Search the alignment error for its minima, and sample around the deepest.

    As in the paper there are 5 minima, 8 neighbours of each, and 20 other points. The error has
    dozens of shallow minima, so those after the best depend on the seed. The result's `landscape`
    is a `TemplateMatching`, which cuts out the patch for any parameters.
    `frame` and `template` are as there. `n_samples` sets another total, and `max_minima`, `seed`,
    `n_jobs` and `progress` are as in `Landscape.sample`.
    """
    landscape = TemplateMatching(frame, template)
    return searched(
        landscape,
        seed,
        n_samples,
        starts=landscape.likely_places(),
        max_minima=max_minima,
        # Interpolating between pixels leaves ripples that are no minima of the match itself.
        min_depth=0.003 * landscape.template.size * landscape.template.var(),
        n_neighbours=8,
        n_others=20,
        n_jobs=n_jobs,
        progress=progress,
    )


def _face() -> Floats:
    with warnings.catch_warnings():
        # skimage.data loads pooch, and so tqdm.auto, which warns in a notebook without ipywidgets.
        warnings.filterwarnings("ignore", "IProgress not found")
        photo = data.astronaut()
    return transform.resize(_grey(photo, "")[68:172, 172:276], (48, 48))


def _grey(image: ImageSource, role: str) -> Floats:
    if isinstance(image, str | os.PathLike):
        try:
            with Image.open(image) as opened:
                _check_size(opened.size, role)
                stored = pixels_of(opened)
                image = stored[..., [0, 0, 0, 1]] if stored.shape[2:] == (2,) else stored
        except Image.DecompressionBombError as error:
            raise ValueError(f"{role} is too large: {error}") from None
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (3,), (4,)):
        raise ValueError(f"{role} must be a grey or colour image, not of shape {pixels.shape}")
    _check_size(pixels.shape[:2], role)
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2:
        pixels = util.img_as_float(pixels)
    pixels = pixels.astype(float)
    if not np.isfinite(pixels).all():
        raise ValueError(f"{role} holds NaN or infinite values")
    if pixels.shape[2:] == (4,):
        pixels = color.rgba2rgb(pixels)
    return color.rgb2gray(pixels) if pixels.ndim == 3 else pixels


def _check_size(shape: tuple[int, ...], role: str) -> None:
    if min(shape) < 4 or shape[0] * shape[1] > MAX_PIXELS:
        raise ValueError(f"{role} must have 4 by 4 to {MAX_PIXELS:,} pixels, not {shape}")


def _offsets(shape: tuple[int, ...]) -> np.ndarray:
    """Return each pixel's place relative to the centre as x + iy, so that a warp is a product."""
    y, x = np.indices(shape)
    return x - (shape[1] - 1) / 2 + 1j * (y - (shape[0] - 1) / 2)


def _warped(offsets: np.ndarray, parameters: ArrayLike) -> np.ndarray:
    x, y, scale, degrees = np.asarray(parameters, dtype=float)
    return complex(x, y) + scale * np.exp(1j * np.radians(degrees)) * offsets


def _sampled(frame: Floats, points: np.ndarray) -> Floats:
    return ndimage.map_coordinates(frame, [points.imag, points.real], order=1, mode="nearest")


def _error(frame: Floats, target: Floats, offsets: np.ndarray, area: int, x: Floats) -> float:
    difference = _sampled(frame, _warped(offsets, x)) - target
    return area * float(difference @ difference)
