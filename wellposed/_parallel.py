"""Parallel loops and progress bars."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

Item = TypeVar("Item")
Out = TypeVar("Out")


def progress_bar(
    iterable: Iterable[Any] | None = None, *, total: int | None = None, label: str, show: bool
) -> tqdm:
    """A bar on standard error that appears once the work has taken a second."""
    return tqdm(iterable, total=total, desc=label, disable=not show, delay=1, leave=False)


def run_all(
    function: Callable[[Item], Out],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
    progress: bool = False,
    label: str = "",
) -> Iterator[Out]:
    """Yield `function(item)` in order, computed on joblib's active back end."""
    total = len(items) if isinstance(items, Sized) else None
    results = Parallel(n_jobs, return_as="generator")(delayed(function)(item) for item in items)
    with progress_bar(results, total=total, label=label, show=progress) as bar:
        yield from bar
