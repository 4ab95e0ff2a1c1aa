"""As in NumPy, a view of an Array that can be assigned to shares its entries.

Nothing is worked out until one of them changes. NumPy then says, on an array of the entries'
places, whether the steps that led to the view share memory, and which entries they reach.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np

from wellposed.modeling.arrays.block import as_block

Step = Callable[[Any], Any]

_NAMES = (
    "reshape ravel transpose swapaxes moveaxis matrix_transpose flip flipud fliplr rot90 squeeze "
    "expand_dims diag diagonal broadcast_to split array_split hsplit vsplit dsplit unstack"
)
FUNCTIONS = {getattr(np, name) for name in _NAMES.split()}
FUNCTIONS.add(np.lib.stride_tricks.sliding_window_view)


def is_basic(key: object) -> bool:
    """Whether NumPy gives a view for this index."""
    items = key if type(key) is tuple else (key,)
    return all(i is None or i is Ellipsis or isinstance(i, slice | int | np.integer) for i in items)


class Link:
    """The Array that a view was taken of, and the steps from there."""

    def __init__(self, base: Any, steps: tuple[Step, ...]) -> None:
        self.base, self.steps = base, steps

    @cached_property
    def places(self) -> np.ndarray | None:
        """Where the view's entries lie in its base, or None if NumPy would have made a copy."""
        whole = np.array(as_block(self.base).places, order="C")
        found: np.ndarray = reduce(lambda array, step: step(array), self.steps, whole)
        return found if np.may_share_memory(found, whole) else None
