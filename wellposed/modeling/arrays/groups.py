"""What `Array.groupby` returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, NoReturn, TypeVar

import numpy as np
import pandas as pd

from wellposed._types import Floats, Indices
from wellposed.declaration import labels
from wellposed.modeling.arrays import entrywise, indexing, reductions
from wellposed.modeling.arrays.block import (
    Block,
    Operand,
    as_block,
    check_size,
    gather,
    numeric,
    reordered,
)

Wrapped = TypeVar("Wrapped")  # Array, which lies above this module


class GroupBy(Generic[Wrapped]):
    """The entries of an Array in groups, as `Array.groupby` gives them."""

    def __init__(
        self, block: Block, by: object, level: object, axis: int, wrap: Callable[[Block], Wrapped]
    ) -> None:
        self._block, self._axis, self._wrap = block, axis, wrap
        self._numbers, self._index = indexing.grouped(block, by, level, axis)

    def _weighted(self, weights: Floats) -> Wrapped:
        parts = self._block, self._axis, self._numbers, self._index
        return self._wrap(indexing.group_sums(*parts, weights))

    def _counts(self) -> Indices:
        """For a result that pandas would give as NaN for an empty group."""
        counts = np.bincount(self._numbers, minlength=len(self._index))
        if not counts.all():
            raise ValueError(
                f"The group {labels.listing(self._index[counts == 0])} has no entries. Group by "
                "a function of the labels, such as x.index.to_period('M'), which skips it."
            )
        return counts

    def sum(self) -> Wrapped:
        """Each group's sum, labelled by group."""
        return self._weighted(np.ones(len(self._numbers)))

    def mean(self) -> Wrapped:
        """Each group's mean, labelled by group."""
        return self._weighted(1 / self._counts()[self._numbers])

    def _extreme(self, ufunc: np.ufunc) -> Wrapped:
        """A table with a row for each group, in which a short one repeats its last entry."""
        counts, k = self._counts(), self._axis % self._block.ndim
        axes, shape = self._block.every_axis, self._block.shape
        check_size((len(counts), int(counts.max()), *shape[:k], *shape[k + 1 :]))
        steps = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        members = np.argsort(self._numbers, kind="stable")[
            (counts.cumsum() - counts)[:, None] + steps
        ]
        own = [*axes[:k], self._index, None, *axes[k + 1 :]]
        table = gather(self._block, self._block.places.take(members, k), own)
        return self._wrap(reductions.reduce(ufunc, table, k + 1))

    def max(self) -> Wrapped:
        """Each group's largest entry, labelled by group."""
        return self._extreme(np.maximum)

    def min(self) -> Wrapped:
        """Each group's smallest entry, labelled by group."""
        return self._extreme(np.minimum)

    def _shifted(self, block: Block, periods: int, fill_value: Operand) -> Block:
        places = pd.Series(np.arange(len(self._numbers))).groupby(self._numbers)
        positions, k = places.shift(periods, fill_value=-1).to_numpy(), self._axis
        return indexing.filled_in(block, k, positions, block.every_axis[k], fill_value)

    def shift(self, periods: int = 1, *, fill_value: Operand | None = None) -> Wrapped:
        """The entries moved within each group, with a number, or each group's own, in the gap."""
        if fill_value is None:
            raise TypeError("An expression cannot hold NaN. Write shift(1, fill_value=0).")
        if not (first := as_block(fill_value)).ndim:
            return self._wrap(self._shifted(self._block, periods, first))
        if not first.axes or first.ndim != 1 or self._block.ndim != 1:
            raise TypeError("fill_value is a scalar or, for a vector, a Series labelled by group.")
        first = reordered(first, 0, self._index, "fill_value")
        gaps = self._shifted(numeric(np.zeros(len(self._numbers))), periods, 1)
        each = gather(first, self._numbers).labelled(self._block.axes)
        return self._wrap(entrywise.where(gaps, each, self._shifted(self._block, periods, 0)))

    def cumsum(self) -> Wrapped:
        """The running sum within each group, under the same labels."""
        total, step = entrywise.apply(np.multiply, self._block, 1.0), 1
        while step < np.bincount(self._numbers).max():  # Each pass doubles every entry's reach.
            total, step = entrywise.apply(np.add, total, self._shifted(total, step, 0)), 2 * step
        return self._wrap(total)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"Groups of unknowns have no {name!r}. Write it with sum, mean, max, min, cumsum or "
            "shift."
        )
