"""Which of a folder's photos to train on, and which to test on."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wellposed.models.images import folders

_FRACTION = 0.25
_TRAIN, _TEST = ("train", "training"), ("test", "testing", "val", "valid", "validation")


@dataclass
class Photos:
    """Paths, their labels (a vector or VOC's table), and where they come from."""

    paths: list[Path]
    labels: Any
    origin: str

    def __str__(self) -> str:
        return f"{len(self.paths):,} photos ({self.origin})"

    @property
    def classes(self) -> set[str]:
        return set(self.labels.columns if self.labels.ndim == 2 else self.labels.tolist())

    def where(self, mask: Any, origin: str | None = None) -> Photos:
        paths = [self.paths[i] for i in np.flatnonzero(mask)]
        return Photos(paths, self.labels[np.asarray(mask)], origin or self.origin)


def read_splits(
    folder: Path, test: Path | None, fraction: float | None, seed: int, ignore: Sequence[Path]
) -> tuple[Photos, Photos]:
    """Return the training and test photos, without the files in `ignore`."""
    if fraction is not None and not 0 < fraction < 1:
        raise ValueError(f"--test-fraction must lie between 0 and 1, unlike {fraction:g}")
    if root := folders.voc_root(folder):
        train, held = _voc(root, test)
    else:
        inside = {path.name.lower(): path for path in folders.subfolders(folder)}
        # Not a class of railway trains: a training folder has classes inside it.
        if inside.keys() <= {*_TRAIN, *_TEST} or len(inside.keys() & {*_TRAIN, *_TEST}) > 1:
            start = next((inside[name] for name in _TRAIN if name in inside), None)
            if start is not None and folders.subfolders(start):
                folder = start
                test = test or next((inside[name] for name in _TEST if name in inside), None)
        train, held = _folder(folder, ignore), _folder(test, ignore) if test else None
    if held is None:
        return _split(train, fraction or _FRACTION, seed)
    if fraction is not None:
        raise ValueError(f"--test-fraction does not apply, since {held.origin} has the test photos")
    if unknown := sorted(held.classes - train.classes):
        raise ValueError(f"{held.origin} has classes that training lacks: {', '.join(unknown)}")
    if held.labels.ndim == 2:
        held.labels = held.labels.reindex(columns=train.labels.columns)
    return train, held


def count_copies(train: Photos, test: Photos) -> int:
    """Count the test files that have the same bytes as a training file."""

    def digest(path: Path) -> bytes | None:
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest() if path.stat().st_size else None
        return None

    seen = set(map(digest, train.paths)) - {None}
    return sum(digest(path) in seen for path in test.paths)


def _folder(folder: Path, ignore: Sequence[Path]) -> Photos:
    photos = Photos(*folders.read_folder(folder), str(folder))
    names, own = {path.name for path in ignore}, {path.resolve() for path in ignore}
    return photos.where([not (p.name in names and p.resolve() in own) for p in photos.paths])


def _voc(root: Path, test: Path | None) -> tuple[Photos, Photos | None]:
    def first(folder: Path, *splits: str) -> Photos | None:
        for split in splits:
            if folders.voc_lists(folder, split):
                photos = Photos(*folders.read_voc(folder, split), f"{split} of {folder}")
                if photos.labels.notna().any(axis=None):  # a withheld test set is all zeros
                    return photos
        return None

    if test is None:
        held = first(root, "test")
    elif not (other := folders.voc_root(test)) or not (held := first(other, "test", "val")):
        raise ValueError(f"{test} has no labelled VOC lists named CLASS_test.txt or CLASS_val.txt")
    if held is None and (train := first(root, "train")) and (held := first(root, "val")):
        return train, held
    if not (train := first(root, "trainval", "train")):
        raise ValueError(f"{root} has no lists named CLASS_trainval.txt or CLASS_train.txt")
    return train, held


def _split(photos: Photos, fraction: float, seed: int) -> tuple[Photos, Photos]:
    """Hold out the same share of each class, but never its last photo."""
    groups = np.asarray(photos.labels)
    if groups.ndim == 2:  # a photo counts with its rarest class
        present = groups == 1
        rarity = np.where(present, present.sum(axis=0), np.inf)
        groups = np.where(present.any(axis=1), rarity.argmin(axis=1), -1)
    rng, held = np.random.default_rng(seed), np.zeros(len(groups), bool)
    for group in np.unique(groups):
        members = rng.permutation(np.flatnonzero(groups == group))
        held[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
    if not held.any():
        raise ValueError(f"{photos.origin} has one photo in each class, so none is left to test on")
    return photos.where(~held), photos.where(held, "held out")
