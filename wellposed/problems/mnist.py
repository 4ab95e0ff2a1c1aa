"""The MNIST digits of LeCun, Cortes and Burges, from idx files or by download."""

import gzip
import hashlib
import math
import os
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MAX_BYTES = 2**31

# The SHA-256 of each file's values, which does not depend on how it was compressed.
_FILES = {
    "train-images-idx3-ubyte": "741c988805d008ac6e4c904b69001ba184c24b2c540a4ef403f4c71b676cf757",
    "train-labels-idx1-ubyte": "1feba77c54802fa5339a11837ea4b2866434b83314ec45192930f1df69120c13",
    "t10k-images-idx3-ubyte": "6d87418db22cc8025d05968bec9bd5c3932904b23485740db143a061a2c9d161",
    "t10k-labels-idx1-ubyte": "ddeff807876a9661a1110d45c266c86239a3a1b7d37da0c3716a7a683c852ff5",
}


@dataclass(frozen=True)
class Digits:
    """Images as n × height × width arrays of bytes, and their labels."""

    train_images: NDArray[np.uint8]
    train_labels: NDArray[np.uint8]
    test_images: NDArray[np.uint8]
    test_labels: NDArray[np.uint8]


def load_mnist(folder: str | os.PathLike[str] | None = None) -> Digits:
    """Read the four idx files from a `folder`, gzipped or not.

    With no folder they are downloaded once (11 MB), checked, and kept in the user's cache.
    """
    paths = [_download(name) if folder is None else _find(Path(folder), name) for name in _FILES]
    digits = Digits(*(_read(path, 1 if at % 2 else 3) for at, path in enumerate(paths)))
    arrays = list(vars(digits).values())
    for at in (0, 2):
        if len(arrays[at]) != len(arrays[at + 1]):
            raise ValueError(
                f"{paths[at]} has {len(arrays[at]):,} images, but {paths[at + 1]} has "
                f"{len(arrays[at + 1]):,} labels."
            )
    if digits.train_images.shape[1:] != digits.test_images.shape[1:]:
        raise ValueError(f"The images in {paths[0]} and {paths[2]} differ in size.")
    return digits


def _find(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    # Unpacking tools turn "-idx" into ".idx" or make a folder of each file, and torchvision nests.
    spellings = [s + end for s in (name, name.replace("-idx", ".idx")) for end in ("", ".gz")]
    for place in (folder, folder / name, folder / "raw", folder / "MNIST" / "raw"):
        for spelling in spellings:
            if (place / spelling).is_file():
                return place / spelling
    raise ValueError(f"{folder} has no {name} or {name}.gz.")


def _read(path: Path, ndim: int) -> NDArray[np.uint8]:
    with path.open("rb") as raw:
        # Browsers unpack a download and keep its name, so the content decides.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            if file.read(4) != bytes([0, 0, 8, ndim]):
                kind = "labels" if ndim == 1 else "images"
                raise ValueError(f"{path} is not an idx file of {kind}.")
            shape = struct.unpack(f">{ndim}I", file.read(4 * ndim))
            if not 0 < (size := math.prod(shape)) <= MAX_BYTES:
                raise ValueError(f"{path} declares {size:,} values; 1 to {MAX_BYTES:,} are read.")
            values = file.read(size + 1)
        except (EOFError, gzip.BadGzipFile, struct.error, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged ({error}).") from error
    if len(values) != size:
        raise ValueError(f"{path} is truncated or damaged: it does not hold its {size:,} values.")
    return np.frombuffer(values, np.uint8).reshape(shape)


def _download(name: str) -> Path:
    import pooch

    from wellposed.files.atomic import replacing

    path = Path(pooch.os_cache("wellposed")) / "mnist" / f"{name}.gz"
    if not path.is_file():
        with replacing(path) as temporary:
            try:
                pooch.HTTPDownloader()(f"{URL}{name}.gz", str(temporary), None)
                values = _read(temporary, 3 if "images" in name else 1)
                if hashlib.sha256(values.data).hexdigest() != _FILES[name]:
                    raise ValueError("its checksum is wrong")
            except (OSError, ValueError) as error:
                raise OSError(
                    f"Could not download {URL}{name}.gz ({error}). Put the four MNIST files in a "
                    "folder, and name that folder."
                ) from error
    return path
