"""Ctrl-C that is never lost, and the points at which long work can be cut short.

CasADi discards a KeyboardInterrupt raised while it converts an argument, and compiled solvers lose
one raised in a callback. So each press is also noted, and delivered again if it went astray.
"""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _State(threading.local):
    """Only the main thread receives signals, so only `deadline` changes in the others."""

    previous: Any = None  # the handler that ours stands in for
    deferring = False
    waiting = False
    deadline = math.inf


_state = _State()


def _handle(*arguments: Any) -> None:
    _state.waiting = True
    if not _state.deferring:
        _state.previous(*arguments)
        _state.waiting = False  # A handler that returns has dealt with it.


def pressed() -> bool:
    """Whether a Ctrl-C is still to be delivered."""
    return _state.waiting


@contextmanager
def interruptible(*, defer: bool = False) -> Iterator[None]:
    """Deliver Ctrl-C on leaving at the latest; with `defer`, only then. Also a decorator."""
    outermost, was_deferring = _state.previous is None, _state.deferring
    previous = signal.getsignal(signal.SIGINT) if outermost else _state.previous
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    try:
        _state.previous, _state.deferring = previous, defer or was_deferring
        if outermost:
            signal.signal(signal.SIGINT, _handle)
        yield
    except KeyboardInterrupt:
        _state.waiting = False
        raise
    finally:
        _state.deferring = True  # so that a press cannot cut the tidying short
        if outermost:
            signal.signal(signal.SIGINT, previous)
            _state.previous = None
        _state.deferring = was_deferring
        if _state.waiting and not was_deferring:
            _state.waiting = False
            previous(signal.SIGINT, None)


class OutOfTime(BaseException):
    """A checkpoint was reached after the deadline. Whoever set the deadline catches this."""


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Let the checkpoints inside raise `OutOfTime` after so many seconds from now."""
    outer, _state.deadline = _state.deadline, time.perf_counter() + seconds
    try:
        yield
    finally:
        _state.deadline = outer


def checkpoint() -> None:
    """Deliver a Ctrl-C that went astray, or raise `OutOfTime` if the deadline has passed."""
    if _state.waiting and not _state.deferring:
        _state.waiting = False
        _state.previous(signal.SIGINT, None)
    if time.perf_counter() > _state.deadline:
        raise OutOfTime
