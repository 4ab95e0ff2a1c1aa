"""What every benchmark prints and measures."""

import multiprocessing
import resource
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows as a Markdown table."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[row.get(column, "") for column in columns] for row in rows]
    for line in [columns, ["---"] * len(columns), *cells]:
        text = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in line)
        print("| " + " | ".join(text) + " |")
    print(flush=True)


def target(
    label: str, measured: float, *, at_least: float | None = None, at_most: float | None = None
) -> bool:
    """Print whether a measured figure meets its target."""
    met = (at_least is None or measured >= at_least) and (at_most is None or measured <= at_most)
    goal = f"at least {at_least:g}" if at_least is not None else f"at most {at_most:g}"
    print(f"{'met' if met else 'MISSED'}: {label} = {measured:.4g} (target: {goal})", flush=True)
    return met


def peak_memory_gb() -> float:
    """This process's largest resident size so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def timed(function: Callable[[], T]) -> tuple[float, T]:
    """Wall-clock seconds of one call, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def cpu_timed(function: Callable[[], T]) -> tuple[float, T]:
    """CPU seconds of one call, and its result. Other processes disturb them less."""
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def isolated(function: Callable[..., dict], *arguments: Any, seconds: float) -> dict:
    """The result of a call in a forked process, or {"crash": why} if it raised, died or hung."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)

    def call() -> None:
        try:
            theirs.send(function(*arguments))
        except Exception:
            theirs.send({"crash": traceback.format_exc(-2)})

    child = context.Process(target=call)
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds) else {"crash": f"no answer in {seconds} s"}
    except EOFError:
        return {"crash": "the process died"}
    finally:
        child.kill()
        child.join()
