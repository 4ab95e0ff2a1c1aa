"""Find labelled photos: in a folder for each class, or in the layout of PASCAL VOC."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wellposed.files.images import SUFFIXES

_VOC_LISTS = Path("ImageSets", "Main")
_VOC_FLAGS = {"1": 1.0, "+1": 1.0, "-1": 0.0, "0": np.nan}


def _visible(folder: Path) -> list[Path]:
    """A folder's entries by name, without those that operating systems and notebooks leave."""
    litter = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}
    entries = (p for p in folder.iterdir() if not p.name.startswith(".") and p.name not in litter)
    return sorted(entries, key=lambda path: path.name)


def _is_photo(path: Path) -> bool:
    # A dangling link counts, so that it is named as unreadable.
    return path.suffix.lower() in SUFFIXES and (path.is_file() or not path.exists())


def subfolders(folder: str | os.PathLike[str]) -> list[Path]:
    """The folders in a folder, by name, without hidden ones."""
    return [path for path in _visible(Path(folder)) if path.is_dir()]


def find_images(folder: str | os.PathLike[str]) -> list[Path]:
    """The photos in a folder and below it, in a fixed order. Other files are passed over."""
    found: list[Path] = []
    seen: set[Path] = set()
    waiting = [Path(folder)]
    while waiting:
        here = waiting.pop()
        if here.resolve() not in seen:  # links can form a loop
            seen.add(here.resolve())
            entries = _visible(here)
            found += filter(_is_photo, entries)
            waiting += filter(Path.is_dir, reversed(entries))
    return found


def read_folder(folder: str | os.PathLike[str]) -> tuple[list[Path], NDArray[np.str_]]:
    """List the photos of a `folder` that has one subfolder for each class.

    Returns:
        The paths, and the label of each, which is the name of its subfolder.
    """
    root = Path(folder)
    paths: list[Path] = []
    labels: list[str] = []
    empty = []
    for subfolder in subfolders(root):
        photos = find_images(subfolder)
        paths += photos
        # macOS writes é as e and an accent, and other systems as one letter.
        name = unicodedata.normalize("NFC", subfolder.name)
        labels += [name.encode(errors="backslashreplace").decode()] * len(photos)
        empty += [] if photos else [subfolder.name]
    if not paths:
        raise ValueError(
            f"{root} has no subfolder with photos. Put those of each class in a folder of its "
            f"own, as in {root / 'cats' / '1.jpg'}."
        )
    if empty:
        warnings.warn(f"{root}: no photos in {', '.join(empty)}.", stacklevel=2)
    if loose := list(filter(_is_photo, _visible(root))):
        warnings.warn(
            f"{root}: left out {len(loose)} photo(s) in no class folder, such as {loose[0].name}.",
            stacklevel=2,
        )
    return paths, np.array(labels)


def voc_root(folder: str | os.PathLike[str]) -> Path | None:
    """The VOC data set at a folder, or the only one up to two levels below, as in VOCdevkit."""
    for pattern in (_VOC_LISTS, "*" / _VOC_LISTS, "VOCdevkit/*" / _VOC_LISTS):
        roots = [p.parents[1] for p in sorted(Path(folder).glob(str(pattern)))]
        roots = [root for root in roots if root.name != "__MACOSX"]
        if len(roots) > 1:
            raise ValueError(f"Name one of these VOC data sets: {', '.join(map(str, roots))}")
        if roots:
            return roots[0]
    return None


def voc_lists(root: Path, split: str) -> dict[str, Path]:
    """Each class's list for a split."""
    end = f"_{split}.txt"
    lists = _visible(root / _VOC_LISTS)
    return {path.name.removesuffix(end): path for path in lists if path.name.endswith(end)}


def read_voc(
    folder: str | os.PathLike[str], split: str = "trainval"
) -> tuple[list[Path], pd.DataFrame]:
    """List one `split` of a `folder` in the layout of PASCAL VOC's classification task.

    Each line of `ImageSets/Main/CLASS_SPLIT.txt` names a photo in `JPEGImages` and gives 1
    (present), -1 (absent) or 0 (only objects marked "difficult").

    Returns:
        The paths, and a table with a row for each and a column for each class: 1 for present, 0
        for absent, and NaN for difficult, which training and average precision both pass over.
        Its `attrs["year"]` is the challenge's year, or None, and sets the average precision's rule.
    """
    root = voc_root(folder)
    if root is None:
        raise ValueError(f"{folder} is not in the VOC layout: it has no {_VOC_LISTS}.")
    lists = voc_lists(root, split)
    if not lists:
        raise ValueError(f"{root / _VOC_LISTS} has no list named CLASS_{split}.txt.")
    flags = {name: _read_list(path) for name, path in lists.items()}
    listed = Counter(photo for column in flags.values() for photo in column)
    for name, column in flags.items():
        if missing := [photo for photo in listed if photo not in column]:
            raise ValueError(f"{lists[name]} has no line for {missing[0]}, but other lists do.")
    labels = pd.DataFrame({name: [flags[name][photo] for photo in listed] for name in flags})
    photos = root / "JPEGImages"
    by_stem = {path.stem: path for path in _visible(photos) if _is_photo(path)}
    by_stem |= {path.stem: path for path in photos.glob("*.jpg")}
    paths = [
        by_stem.get(photo) or photos / (photo if _is_photo(photos / photo) else f"{photo}.jpg")
        for photo in listed
    ]
    labels = labels.set_axis(list(listed))
    labels.attrs["year"] = _year(root, list(listed))
    return paths, labels


def _year(root: Path, photos: list[str]) -> int | None:
    """The year in a folder's name such as VOC2012, or else the latest in names like 2010_000001."""
    if named := re.search(r"VOC\W?_?(20(?:0[5-9]|1[0-2]))", root.resolve().name, re.IGNORECASE):
        return int(named[1])
    dated = (re.fullmatch(r"(20(?:0[7-9]|1[0-2]))_\d{6}", photo) for photo in photos)
    return max((int(found[1]) for found in dated if found), default=None)


def _read_list(path: Path) -> dict[str, float]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    flags: dict[str, float] = {}
    for number, line in enumerate(lines, 1):
        match line.strip().rsplit(maxsplit=1):
            case []:
                pass
            case [photo, _] if photo in flags:
                raise ValueError(f"{path}, line {number}: {photo} is listed twice.")
            case [photo, flag] if flag in _VOC_FLAGS:
                flags[photo] = _VOC_FLAGS[flag]
            case _:
                raise ValueError(
                    f"{path}, line {number}: expected a photo's name and then 1, -1 or 0, "
                    f"not {line[:60]!r}."
                )
    if not flags:
        raise ValueError(f"{path} is empty.")
    return flags
