"""Compile with numba, and keep the result on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


class _Cache(FunctionCache):
    """A full disk, or an entry that belongs to another user, costs only the compiling."""

    def load_overload(self, *args: object) -> Any:
        with suppress(OSError):
            return super().load_overload(*args)

    def save_overload(self, *args: object) -> None:
        with suppress(OSError):
            super().save_overload(*args)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit(cache=True)`, which would raise in a read-only install without a home folder."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel: Any = njit(nogil=True, fastmath={"reassoc", "contract"}, **options)(function)
        with suppress(RuntimeError):  # numba's word for having no folder to write to
            kernel._cache = _Cache(function)  # noqa: SLF001 (numba has no public way)
        return kernel

    return decorate
