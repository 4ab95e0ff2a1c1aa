"""Copies that skip a constructor, whose checks or set-up would cost more than the copy's use."""

from typing import TypeVar

import numpy as np
import scipy.sparse as sp

Thing = TypeVar("Thing")


def altered(thing: Thing, *stale: str, **attributes: object) -> Thing:
    """A shallow copy with these attributes, and without the cached properties named as `stale`."""
    twin = object.__new__(type(thing))
    vars(twin).update(vars(thing), **attributes)
    for name in stale:
        vars(twin).pop(name, None)
    return twin


def with_data(matrix: sp.csr_array, data: np.ndarray) -> sp.csr_array:
    """Other numbers in the same pattern."""
    return altered(matrix, data=data, indices=matrix.indices.copy(), indptr=matrix.indptr.copy())
