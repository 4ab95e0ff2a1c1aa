"""The thread on which SCIP runs while ours listens for Ctrl-C, and the silencing of its output."""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

# What SoPlex and SCIP write to the standard error, whatever they are told.
_CHATTER = re.compile(rb"Cannot set \w+ tolerance to small.*\n?|\[\w+\.c\w*:\d+\] ERROR.*\n?")


class Worker:
    """Runs jobs in order. Unlike an executor's thread, it does not hold up the program's exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="scip", daemon=True).start()

    def _serve(self) -> None:
        for future, job in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, job))
        return future

    def retire(self) -> None:
        """Leave it to finish its jobs by itself. Later solves get another."""
        self._jobs.put(None)
        _of_process.cache_clear()


@cache
def _of_process(process: int) -> Worker:
    return Worker()


def worker() -> Worker:
    """Always the same: SCIP's derivative code numbers each thread it meets, and can run out."""
    return _of_process(os.getpid())


@contextmanager
def hushed(verbose: bool) -> Iterator[Callable[[], None]]:
    """Catch the standard error, and give a function that passes on all but SCIP's own lines."""
    if verbose:
        yield lambda: None
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stderr")
        with path.open("ab") as caught, path.open("rb") as unread, open(os.dup(2), "wb", 0) as real:

            def pass_on(last: bool = False) -> None:
                text = unread.read()
                whole = len(text) if last else text.rfind(b"\n") + 1  # A line comes in pieces.
                unread.seek(whole - len(text), os.SEEK_CUR)
                real.write(_CHATTER.sub(b"", text[:whole]))

            os.dup2(caught.fileno(), 2)
            try:
                yield pass_on
            finally:
                os.dup2(real.fileno(), 2)
                pass_on(last=True)
