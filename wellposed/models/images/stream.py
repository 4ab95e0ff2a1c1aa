"""What passes between the image transformers: a sequence that computes each image on demand."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellposed._parallel import progress_bar, run_all
from wellposed.files.images import ImageFile, UnreadableImageError

Stage = Callable[[Any], Any]
Images = Iterable[object]  # paths, arrays or PIL images, or the `Patches` of each
_NAMED = 10


class Patches(NamedTuple):
    """The patches of one image.

    Attributes:
        values: A row for each patch: its descriptor, or its sparse code.
        positions: Each patch's centre (x, y), as fractions of the image's width and height.
    """

    values: Any
    positions: NDArray[np.floating]


class Stream(Sequence[Any]):
    """Images and the steps to apply to each. Nothing is computed until asked for, or kept after."""

    def __init__(self, sources: Any, steps: tuple[Stage, ...] = ()) -> None:
        self.sources, self.steps = sources, steps

    @classmethod
    def of(cls, images: Any) -> Stream:
        """Wrap a collection with an item for each image."""
        if isinstance(images, cls):
            return images
        if isinstance(images, str | bytes | os.PathLike | Patches) or not hasattr(
            images, "__iter__"
        ):
            raise ValueError(
                "Give a list with an item for each image. For one image, write [image]; for a "
                "folder, see wellposed.models.images.read_folder."
            )
        if getattr(images, "ndim", 1) == 2:
            if images.shape[1] != 1:
                raise ValueError(
                    f"An array of shape {images.shape} is one image, or flattened ones. Give a "
                    "list of images, or an array of shape (n, height, width)."
                )
            images = np.asarray(images)[:, 0]
        return cls(images if isinstance(images, Sequence | np.ndarray) else list(images))

    def then(self, step: Stage) -> Stream:
        """The same images, with one more step."""
        return Stream(self.sources, (*self.steps, step))

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Stream(self.sources[index], self.steps)
        if np.ndim(index):
            return Stream([self.sources[i] for i in np.arange(len(self))[index]], self.steps)
        return _apply(self.steps, self.sources[index])

    def __repr__(self) -> str:
        return f"<patches of {len(self):,} images, computed on demand>"

    def run(self, n_jobs: int | None, progress: bool, label: str) -> Iterator[Any]:
        """Yield each image's result, or an `UnreadableImageError` in its place."""
        results = run_all(partial(_attempt, self.steps), enumerate(self._loaded()), n_jobs=n_jobs)
        with progress_bar(results, total=len(self), label=label, show=progress) as bar:
            yield from bar

    def _loaded(self) -> Iterator[Any]:
        """Files are read here, so that workers need not see this machine's disk."""
        for source in self.sources:
            try:
                yield ImageFile.read(source) if isinstance(source, str | os.PathLike) else source
            except UnreadableImageError as error:
                yield error


def _apply(steps: tuple[Stage, ...], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value


def _attempt(steps: tuple[Stage, ...], numbered: tuple[int, Any]) -> Any:
    number, source = numbered
    try:
        return source if isinstance(source, UnreadableImageError) else _apply(steps, source)
    except UnreadableImageError as error:
        return error.with_traceback(None)
    except ValueError as error:
        name = source.name if isinstance(source, ImageFile) else f"Image {number}"
        raise ValueError(f"{name}: {error}") from error


def describe(unreadable: Sequence[object]) -> str:
    """Count unreadable images, and name the first few."""
    lines = [f"{len(unreadable):,} image(s) could not be read:", *map(str, unreadable[:_NAMED])]
    more = [f"... and {len(unreadable) - _NAMED:,} more"] if len(unreadable) > _NAMED else []
    return "\n  ".join(lines + more)


def report(unreadable: Sequence[object], total: int) -> None:
    """Warn of the images that are left out. It is an error if none remains."""
    if len(unreadable) == total:
        raise ValueError(describe(unreadable) if total else "There are no images.")
    if unreadable:
        warnings.warn(describe(unreadable), stacklevel=4)


def as_patches(item: object) -> Patches:
    """Check one image's (values, positions)."""
    if not isinstance(item, tuple | list) or len(item) != 2 or np.ndim(item[0]) != 2:
        raise ValueError("Expected Patches(values, positions), as DenseSIFT gives them.")
    values, positions = item[0], np.asarray(item[1], dtype=float)
    values = values if hasattr(values, "tocsr") else np.asarray(values)
    if positions.shape != (values.shape[0], 2) or not ((positions >= 0) & (positions <= 1)).all():
        raise ValueError("Each patch needs a position (x, y), with both between 0 and 1.")
    return Patches(values, positions)
