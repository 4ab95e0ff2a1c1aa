"""Check that the arrays of a saved model fit together."""

from typing import Any

import numpy as np


class Shapes:
    """Sizes by name. The first array with a size sets it, and every later one must agree.

    An estimator's `_from_saved` checks each of its arrays, and `load` turns the ValueError into
    one that names the file.
    """

    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes

    def check(
        self, name: str, value: Any, *shape: int | str, kinds: str = "fiu", finite: bool = True
    ) -> None:
        """Require this shape, one of these NumPy kinds of type and, of floats, finite values."""
        if shape and not isinstance(value, np.ndarray):
            raise ValueError(f"{name} is not an array")
        array = np.asarray(value)
        if array.dtype.kind not in kinds:
            raise ValueError(f"{name} holds {array.dtype}")
        for size, found in zip(shape, array.shape, strict=False):
            if isinstance(size, str):
                self.sizes.setdefault(size, found)
        wanted = tuple(self.sizes.get(s, s) if isinstance(s, str) else s for s in shape)
        if array.shape != wanted:
            raise ValueError(f"{name} has the shape {array.shape}, where {wanted} would fit")
        if finite and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity")
