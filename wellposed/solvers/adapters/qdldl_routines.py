"""The C routines of AMD and QDLDL, which the qdldl package holds.

Its Python class cannot predict the fill, and copies the whole factor to tell the pivots' signs.
Their integers have 64 bits, as the `l` in `amd_l_order` says.
"""

import ctypes
from functools import cache
from typing import NamedTuple

import numpy as np
import qdldl
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices
from wellposed.nlp.problem import Problem

_INTEGER, _ADDRESS = ctypes.c_int64, ctypes.c_void_p
_ARRAYS = {"amd_l_order": 5, "QDLDL_etree": 5, "QDLDL_factor": 13, "QDLDL_solve": 5}
_INFO, _NONZEROS, _MULTIPLICATIONS = 20, 9, 11  # AMD's statistics: their number, and two of them


@cache
def library() -> ctypes.CDLL | None:
    """None for a build that hides the routines."""
    try:
        found = ctypes.CDLL(qdldl.__file__)
        for name, count in _ARRAYS.items():
            routine = getattr(found, name)
            routine.argtypes, routine.restype = [_INTEGER, *[_ADDRESS] * count], _INTEGER
    except (OSError, AttributeError):
        return None
    return found


def _addresses(*arrays: np.ndarray) -> list[int]:
    return [array.ctypes.data for array in arrays]


class Ordering(NamedTuple):
    """The order of elimination, and a slight overestimate of the factor's size and cost."""

    order: Indices
    nonzeros: float
    multiplications: float


def ordering(i: np.ndarray, j: np.ndarray, size: int) -> Ordering:
    """For a symmetric pattern, whose entries may lie in either triangle and repeat."""
    pattern = sp.csc_array((np.ones(len(i), bool), (i, j)), (size, size))
    starts, rows = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
    order, info, routines = np.empty(size, np.int64), np.zeros(_INFO), library()
    assert routines is not None
    if routines.amd_l_order(size, *_addresses(starts, rows, order), None, *_addresses(info)) < 0:
        raise MemoryError("AMD has no room to order the KKT matrix.")
    return Ordering(order, info[_NONZEROS], info[_MULTIPLICATIONS])


def work(problem: Problem, hessian: bool = True) -> float:
    """The multiplications for each entry of the KKT matrix's factor, or 0 if that cannot be told.

    A factorization with dense kernels, as that of MUMPS, gains the more the larger this is.
    """
    functions, key = problem.functions, f"work, {hessian}"
    if key not in functions.cache and library():
        rows, columns = functions.jacobian_pattern
        i, j = functions.hessian_pattern if hessian else (rows[:0], rows[:0])
        checkpoint()
        pattern = np.append(i, problem.n + rows), np.append(j, columns)
        found = ordering(*pattern, problem.n + problem.m)
        functions.cache[key] = found.multiplications / max(found.nonzeros, 1)
    return float(functions.cache.get(key, 0))


class Factors:
    """LDLᵀ in the given order, of an upper triangle by sorted columns that has a full diagonal.

    Fill `values`, and call `factorize`.
    """

    def __init__(self, starts: Indices, rows: Indices) -> None:
        routines, self._size = library(), len(starts) - 1
        assert routines is not None
        self._routines, size, self.values = routines, self._size, np.zeros(len(rows))
        pattern = starts.astype(np.int64), rows.astype(np.int64)
        counts, tree, marks, work = (np.zeros(k * size, np.int64) for k in (1, 1, 1, 3))
        count = routines.QDLDL_etree(size, *_addresses(*pattern, work, counts, tree))
        if count < 0:
            raise ValueError("The pattern is not an upper triangle with a full diagonal.")
        lower = np.zeros(size + 1, np.int64), np.zeros(count, np.int64), np.zeros(count)
        pivots, inverses, self._right = np.zeros((3, size))
        self._arrays = *pattern, self.values, *lower, pivots, inverses, counts, tree, marks, work
        self._factor = _addresses(*self._arrays, self._right)
        self._solve = _addresses(*lower, inverses, self._right)

    def factorize(self) -> int | None:
        """The number of pivots that are not positive, or None if one is zero."""
        positive = self._routines.QDLDL_factor(self._size, *self._factor)
        return None if positive < 0 else int(self._size - positive)

    def solve(self, right: Floats) -> Floats:
        self._right[:] = right
        self._routines.QDLDL_solve(self._size, *self._solve)
        return self._right.copy()
