"""One solve at a time in a process, and no fork in the middle of a native call.

CasADi's solvers, MUMPS and HiGHS crash or hang when threads share them. A forked child has none of
the other threads, so whatever locks they held, ours or a library's, would stay held for ever.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A fork goes ahead after so many seconds, since the solve may itself be waiting for the child.
_PATIENCE = 5.0


class _Turns:
    def __init__(self) -> None:
        self.solving, self.forking = threading.RLock(), threading.Lock()
        self.paused = self.borrowed = False


_turns = _Turns()


@contextmanager
def turn() -> Iterator[None]:
    """Wait until no other thread is solving."""
    with _turns.solving:
        yield


def make_way() -> None:
    """Let another thread fork now. A solve calls this between iterations, where that is safe."""
    turns = _turns
    if turns.forking.locked():
        turns.paused = True
        with turns.forking:
            turns.paused = False


def _before_fork() -> None:
    turns, end = _turns, time.perf_counter() + _PATIENCE
    turns.forking.acquire()
    turns.borrowed = False
    while not (turns.borrowed or turns.paused or time.perf_counter() > end):
        turns.borrowed = turns.solving.acquire(timeout=1e-3)


def _in_parent() -> None:
    if _turns.borrowed:
        _turns.solving.release()
    _turns.forking.release()


def _in_child() -> None:
    global _turns
    _turns = _Turns()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
