"""Between flat vectors and named, labelled blocks."""

import bisect
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from wellposed._types import Floats, Indices
from wellposed.declaration.labels import (
    Axes,
    Shape,
    as_index,
    entry_names,
    find,
    numpy_order,
    product,
)
from wellposed.declaration.parts import Constraint, Parameter, Variable
from wellposed.declaration.shapes import unflatten


class Layout:
    """Where each named block lies in a flat vector."""

    def __init__(self, parts: Mapping[str, Variable | Parameter | Constraint]) -> None:
        self.shapes: dict[str, Shape] = {name: part.shape for name, part in parts.items()}
        self.axes: dict[str, Axes] = {name: part.axes for name, part in parts.items()}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)
        self._names = list(self.shapes)

    def block(self, name: str, kind: str) -> slice:
        """Where a block lies. If there is none, the error says which of this kind there are."""
        if name not in self.slices:
            known = ", ".join(self._names[:20]) or "none"
            raise KeyError(f"There is no {kind} {name!r}. The model has: {known}.")
        return self.slices[name]

    def positions(self, names: Iterable[str]) -> Indices:
        """The entries of these blocks, each block in NumPy's order."""
        blocks = (self.slices[name].start + numpy_order(self.shapes[name]) for name in names)
        return np.concatenate([np.zeros(0, np.intp), *blocks])

    def take(self, flat: Floats, name: str) -> Any:
        """One block: a float, an array of its declared shape, or a table with its labels."""
        return unflatten(flat[self.slices[name]], self.shapes[name], self.axes[name], name)

    def array(self, flat: Floats, name: str) -> Any:
        """One block in its declared shape, without labels."""
        return unflatten(flat[self.slices[name]], self.shapes[name])

    def split(self, flat: Floats) -> dict[str, Any]:
        """Every block by name, in its declared shape."""
        return {name: self.take(flat, name) for name in self.shapes}

    def owner(self, index: int) -> str:
        """The name of the block that holds an entry."""
        after = bisect.bisect(self._names, index, key=lambda name: self.slices[name].start)
        return self._names[after - 1]

    def label(self, index: int) -> str:
        """An entry as a user would write it, such as 'links[3]'."""
        return self.labels(np.array([index]))[0]

    def labels(self, indices: np.ndarray) -> list[str]:
        """`label` of many entries at once."""
        starts = [where.start for where in self.slices.values()]
        owners = np.searchsorted(starts, indices, side="right") - 1
        order, found = np.argsort(owners, kind="stable"), np.empty(len(indices), object)
        for group in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if len(group):
                name, start = self._names[owners[group[0]]], starts[owners[group[0]]]
                own = indices[group] - start
                found[group] = entry_names(name, self.shapes[name], self.axes[name], own)
        return list(found.tolist())

    def position(self, label: str, kind: str) -> int:
        """Undo `label`, for a scalar such as 'r', 'X[1, 2]' or 'ship[Seattle, Chicago]'."""
        for name, where in self.slices.items():
            positions = np.arange(where.start, where.stop)
            if label == name and len(positions) == 1:
                return where.start
            if not label.startswith(f"{name}["):
                continue
            if self.axes[name]:
                names = [text.replace(", ", ",") for text in self.labels(positions)]
                if names.count(wanted := label.replace(", ", ",")) == 1:
                    return where.start + names.index(wanted)
                continue
            with suppress(ValueError, IndexError):
                index = [int(part) for part in label[len(name) + 1 :].removesuffix("]").split(",")]
                return int(positions.reshape(self.shapes[name], order="F")[*index].item())
        known = ", ".join(map(repr, self.labels(np.arange(min(self.size, 6))))) or "none"
        raise ValueError(f"{label!r} is not one scalar {kind}. The first ones are: {known}.")

    def some_entries(self, name: str, given: object) -> list[int] | None:
        """The places in a block of a dict's keys, if they are some of its labels but not all."""
        shape, axes = self.shapes[name], self.axes[name]
        if not (axes and isinstance(given, dict) and 0 < len(given) < math.prod(shape)):
            return None
        found = find(axes[0] if len(shape) == 1 else product(shape, axes), as_index(given))
        return numpy_order(shape)[found].tolist() if (found >= 0).all() else None
