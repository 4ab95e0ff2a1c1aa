"""QDLDL as Ipopt's linear solver, behind the four routines that Ipopt would take from MA27.

QDLDL does not pivot, which makes it several times as fast as MUMPS where there is little fill. A
small shift of the diagonal keeps its pivots from zero, and each solution is refined against the
matrix as it was given. Its inertia may be wrong, so it steers Ipopt and decides no verdict.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from wellposed._types import Floats, Indices
from wellposed.expressions.graph import grouped
from wellposed.solvers.adapters.qdldl_routines import Factors, ordering

# The shifts of the variables' diagonal and of the rows', against sums of 1. A row's pivot is
# often the shift alone, and costs the entries after it the digits that it lacks of 1. With the
# variables' below zero, a flat direction spoils the inertia, so Ipopt regularizes it as with MUMPS.
_SHIFTS = -1e-13, -1e-8
_SWEEPS = 2  # of equilibration
# Refinement ends at this residual or after so many steps, and has failed above the last residual.
_GOAL, _STEPS, _POOR = 1e-7, 12, 1e-3
_PATIENCE = 6  # It gives up once the failures outnumber the successes since by this many.

# Ipopt::Ma27TSolverInterface::SetFunctions. The name also fixes the routines' number types.
_SETTER = (
    "_ZN5Ipopt20Ma27TSolverInterface12SetFunctionsEPFvPiS1_PKiS3_S1_S1_S1_S1_S1_S1_S1_PdS1_S4_EPFv"
    "S1_S1_S3_S3_S4_S1_S1_S1_S1_S1_S1_S1_S1_S4_S1_EPFvS1_S4_S1_S1_S1_S4_S1_S4_S1_S1_S1_S1_EPFvS1_S4_E"
)
_SINGULAR, _FATAL = 3, -1  # MA27's flags
_MEMORY: Any = ctypes.c_char * (sys.maxsize // 2)  # Making a type for each length takes long.


class System:
    """Symmetric matrices with one pattern, whose last `rows` pivots should be negative."""

    def __init__(self, i: Indices, j: Indices, size: int, rows: int) -> None:
        # All else is kept in the order of elimination.
        self._given, self._order, every = (i, j), ordering(i, j, size).order, np.arange(size)
        self._turn = np.empty(size, np.intp)
        self._turn[self._order] = every
        i, j = self._turn[i], self._turn[j]
        keys = np.append(np.maximum(i, j) * size + np.minimum(i, j), every * (size + 1))
        keys, order, starts = grouped(keys)
        places = np.empty(len(order), np.intp)
        places[order] = np.arange(len(keys)).repeat(np.diff(starts))
        self._places, self._diagonal = places[: len(i)], places[len(i) :]
        pattern = keys % size, np.append(0, self._diagonal + 1)
        self._factors = Factors(*pattern[::-1])
        # Each entry's number, from 1, tells where it lies once both triangles are written out.
        lower = sp.csr_array((np.arange(1.0, len(keys) + 1), *pattern), (size, size))
        self._matrix = lower.maximum(lower.T)
        self._matrix.indices, self._matrix.indptr = sp.safely_cast_index_arrays(self._matrix)
        self._sources = self._matrix.data.astype(np.intp) - 1
        self._sizes = self._matrix.copy()
        self._shift, self._scale = np.where(self._order < size - rows, *_SHIFTS), np.ones(size)

    def has_pattern(self, i: Indices, j: Indices, size: int) -> bool:
        return size == len(self._diagonal) and all(map(np.array_equal, self._given, (i, j)))

    def factorize(self, entries: Floats) -> int | None:
        """The number of negative pivots, or None if one is zero."""
        values = self._factors.values
        values[:] = 0
        np.add.at(values, self._places, entries)
        np.abs(values.take(self._sources, out=self._matrix.data, mode="clip"), out=self._sizes.data)
        # Scaling changes no digit of the factors. It only tells each row's shift and weight.
        self._scale = scale = np.ones(len(self._diagonal))
        for _ in range(_SWEEPS):
            sums = self._sizes @ scale
            sums[sums == 0] = 1
            np.sqrt(scale / sums, out=scale)
        np.add.at(values, self._diagonal, self._shift / (scale * scale))
        return self._factors.factorize()

    def solve(self, right: Floats) -> tuple[Floats, float]:
        """The solution and its relative residual, by GCR with the factors as preconditioner."""
        x, left = np.zeros(len(right)), right.take(self._order) * self._scale
        taken = list[tuple[Floats, Floats]]()
        first = now = float(left @ left)
        while now > _GOAL**2 * first and len(taken) < _STEPS:
            step = self._factors.solve(left / self._scale)
            effect = (self._matrix @ step) * self._scale
            for earlier, known in taken:
                share = (effect @ known) / (known @ known)
                step -= share * earlier
                effect -= share * known
            if not 0 < (size := effect @ effect) < np.inf:
                break
            share = (left @ effect) / size
            x += share * step
            left -= share * effect
            now = float(left @ left)
            taken.append((step, effect))
        return x.take(self._turn), (now / first) ** 0.5 if first else 0.0


class Session:
    """One run of Ipopt on a problem with so many rows. It `gave_up` if its solutions were poor.

    `system` is its last, whose ordering the next run on that problem can start with.
    """

    def __init__(self, rows: int, system: System | None = None) -> None:
        self._rows, self._failures, self.system = rows, 0, system
        self._systems: dict[int, System] = {}  # by the address of their settings
        self.error: BaseException | None = None

    @property
    def gave_up(self) -> bool:
        return self._failures >= _PATIENCE

    def analyse(self, n: int, count: int, i: int, j: int, *rest: int) -> None:
        (steps, _, settings, _, info), size = rest[4:9], _number(count)
        rows, columns = (_integers(part, size).astype(np.intp) - 1 for part in (i, j))
        pattern = rows, columns, _number(n)
        if self._systems or not (self.system and self.system.has_pattern(*pattern)):
            self.system = System(*pattern, self._rows)
        self._systems[settings] = self.system
        # Ipopt sizes its work arrays by these.
        _integers(steps)[0], _integers(info, 6)[:] = 1, (0, 0, 0, 0, 1, 1)

    def factorize(self, _: int, count: int, i: int, j: int, entries: int, *rest: int) -> None:
        front, _, settings, _, info = rest[5:]
        if not self.gave_up:
            negative = self._systems[settings].factorize(_reals(entries, _number(count)))
            _integers(front)[0], flags = 1, _integers(info, 20)
            flags[0], flags[14] = (_SINGULAR, 0) if negative is None else (0, negative)

    def solve(self, n: int, *rest: int) -> None:
        right, settings = _reals(rest[6], _number(n)), rest[9]
        right[:], residual = self._systems[settings].solve(right)
        if not self.gave_up:
            self._failures = max(self._failures + (-1 if residual <= _POOR else 2), 0)


def _number(address: int) -> int:
    return ctypes.c_int.from_address(address).value


def _integers(address: int, size: int = 1) -> NDArray[np.intc]:
    return np.frombuffer(_MEMORY.from_address(address), np.intc, size)


def _reals(address: int, size: int) -> Floats:
    return np.frombuffer(_MEMORY.from_address(address), float, size)


class _Current(threading.local):
    session: Session | None = None


_current = _Current()


def _routine(method: Callable[..., None], arguments: int, info: int) -> Any:
    """A C function that reports a fatal error unless the session's method gets to its end."""

    def call(*addresses: int) -> None:
        flags, session = _integers(addresses[info], 20), _current.session
        flags[:], flags[0] = 0, _FATAL
        if session is not None and session.error is None:
            try:
                method(session, *addresses)
            except BaseException as error:  # ctypes would print it and go on.
                session.error = error

    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(call)


_ROUTINES = (
    _routine(Session.analyse, 14, -2),
    _routine(Session.factorize, 15, -1),
    _routine(Session.solve, 12, -1),
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: None),
)
_NONE = (None,) * len(_ROUTINES)


@cache
def has_hsl(library: str) -> bool:
    """Whether this library is linked with HSL's own MA27, which is then Ipopt's default."""
    with suppress(OSError):
        return hasattr(ctypes.CDLL(library), "ma27ad_")
    return False


@cache
def setter(library: str) -> Callable[..., object] | None:
    """What hands the routines to the Ipopt that this library is linked with, if that has it."""
    try:
        return ctypes.CDLL(library)[_SETTER]
    except (OSError, AttributeError):
        return None


@contextmanager
def serving(library: str, session: Session | None) -> Iterator[None]:
    """Answer Ipopt's calls of MA27 with this session; with None, leave them to a user's own HSL.

    The routines are the whole process's, so they are taken back afterwards.
    """
    outer = _current.session
    if (outer or session) is None or (install := setter(library)) is None:
        yield
        return
    try:
        _current.session = session
        install(*(_ROUTINES if session else _NONE))
        yield
    finally:
        install(*(_ROUTINES if outer else _NONE))
        _current.session = outer
        if session is not None and session.error is not None:
            raise session.error
