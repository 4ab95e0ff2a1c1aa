"""Turn a photo, from a file or an array, into upright grey pixels."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

# Pillow reads HEIC only with a plugin. It is listed so that such photos are named, not passed over.
SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
MAX_FILE_BYTES = 2**30
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BITS, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF's tags, and values of the last two
_WHITE_IS_ZERO, _UNSIGNED, _SIGNED = 0, 1, 2


class UnreadableImageError(ValueError):
    """An image file that is missing, damaged or too large. The message names it."""


@dataclass(frozen=True)
class ImageFile:
    """A file's undecoded bytes, which can go to a machine that does not see the file."""

    name: str
    content: bytes

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> ImageFile:
        """Read the bytes, or raise `UnreadableImageError`."""
        name = os.fspath(path)
        try:
            if os.stat(name).st_size > MAX_FILE_BYTES:
                raise UnreadableImageError(f"{name}: larger than {MAX_FILE_BYTES // 2**30} GiB")
            return cls(name, Path(name).read_bytes())
        except OSError as error:
            raise UnreadableImageError(f"{name}: {error.strerror}") from None


def read_grey(image: Any, max_side: int | None = None) -> NDArray[np.uint8]:
    """Return an image as upright grey levels, stretched to run from 0 to 255.

    The stretch makes 8-bit, 16-bit and floating-point copies of a photo agree. What is transparent
    becomes white.

    Args:
        image: A path, a PIL image, or an array of height × width, with 1 to 4 channels or none.
        max_side: A larger image is shrunk until its longer side has this many pixels.
    """
    if isinstance(image, str | os.PathLike):
        image = ImageFile.read(image)
    if isinstance(image, ImageFile):
        grey = _decode(image, max_side)
    else:
        grey = _grey(pixels_of(image) if isinstance(image, Image.Image) else np.asarray(image))
    if max_side is not None and max(grey.shape) > max_side:
        height, width = (max(1, round(side * max_side / max(grey.shape))) for side in grey.shape)
        grey = np.asarray(Image.fromarray(grey).resize((width, height), Image.Resampling.BICUBIC))
    return np.rint(255 * _stretched(grey)).astype(np.uint8)


def _decode(file: ImageFile, max_side: int | None) -> NDArray[np.float32]:
    known = Image.registered_extensions()
    formats = sorted({known[suffix] for suffix in SUFFIXES & known.keys()})
    try:
        with Image.open(io.BytesIO(file.content), formats=formats) as opened:
            if max_side is not None:
                opened.draft(None, (max_side, max_side))  # a JPEG decodes faster at a smaller size
            return _grey(pixels_of(opened))
    except UnidentifiedImageError:
        cause = "not an image in a format that Pillow reads" if file.content else "an empty file"
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = str(error) or type(error).__name__
    raise UnreadableImageError(f"{file.name}: {cause}")


def pixels_of(image: Image.Image) -> np.ndarray:
    """Return upright pixels at their full depth, with black lowest and any alpha last."""
    tags = getattr(image, "tag_v2", {})
    # Pillow scales greys of 2 and 4 bits, and colours of 16, to 8 bits, but not their key.
    tiles = getattr(image, "tile", None)
    stored = tiles[0][3] if image.format == "PNG" and tiles else None
    upright = ImageOps.exif_transpose(image)
    key = upright.info.get("transparency")
    if key is not None and stored == "RGB;16B":
        upright.info["transparency"] = tuple(level >> 8 for level in key)
    if upright.mode in ("La", "LA"):
        return np.asarray(upright.convert("LA"))
    if not upright.mode.startswith(("I", "F")) and upright.mode != "L":
        return np.asarray(upright.convert("RGBA" if upright.has_transparency_data else "RGB"))
    grey = _as_tagged(np.asarray(upright), tags) if tags else np.asarray(upright)
    if not isinstance(key, int):
        return grey
    if stored in ("L;2", "L;4"):
        most = 2 ** int(str(stored)[-1]) - 1
        key = (key & most) * 255 // most
    opaque = 255 if upright.mode == "L" else 65535
    return np.dstack([grey, np.where(grey == key, 0, opaque)]).astype(np.min_scalar_type(opaque))


def _as_tagged(grey: np.ndarray, tags: Any) -> np.ndarray:
    """Obey the two TIFF tags that Pillow passes over for some depths."""
    bits, kind = tags.get(_BITS, (1,))[0], tags.get(_SAMPLE_FORMAT, (_UNSIGNED,))[0]
    if (bits, kind) in [(32, _UNSIGNED), (8, _SIGNED)]:
        grey = grey.view(np.uint32 if kind == _UNSIGNED else np.int8)
    if bits > 8 and tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        return grey.max() - grey if grey.dtype.kind == "f" else ~grey
    return grey


def _grey(pixels: np.ndarray) -> NDArray[np.float32]:
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(
            "An image must have the shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {pixels.shape}."
        )
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"An image must hold real numbers, not {pixels.dtype}.")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("An image holds NaN or infinite values.")
    channels = pixels.shape[2]
    if channels == 1 and pixels.dtype.itemsize >= 4:  # float32 would lose a narrow range far from 0
        pixels = pixels - np.float64(pixels.min())
    grey = pixels[..., 0].astype(np.float32)
    if channels > 2:
        # As differences from red, so that grey stored as colour keeps its exact levels.
        grey += sum(_LUMA[c] * (pixels[..., c].astype(np.float32) - grey) for c in (1, 2))
    if channels in (2, 4):
        brightest = float(pixels.max())
        white = next((level for level in (1, 255, 65535) if brightest <= level), brightest)
        grey += (white - grey) * (1 - pixels[..., -1].astype(np.float32) / white)
    return _stretched(grey)


def _stretched(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    return (grey - grey.min()) / (np.ptp(grey) or np.float32(1))
