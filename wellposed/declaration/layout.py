"""Between flat vectors and named, labelled blocks."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wellposed._types import Floats
from wellposed.declaration.labels import Axes, Shape, entry_names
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
        name = self.owner(index)
        own = index - self.slices[name].start
        return entry_names(name, self.shapes[name], self.axes[name], [own])[0]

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
