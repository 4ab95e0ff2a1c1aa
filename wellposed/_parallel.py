"""Parallel loops and progress bars.

joblib does the distribution. This module adds two things: a job keeps to one thread, and on Dask's
back end a run survives a lost worker and reports every failure.
"""

import functools
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, TypeVar

import threadpoolctl
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from tqdm import tqdm

Item = TypeVar("Item")
Out = TypeVar("Out")


def progress_bar(
    iterable: Iterable[Any] | None = None, *, total: int | None = None, label: str, show: bool
) -> tqdm:
    """A bar on standard error that appears once the work has taken a second."""
    return tqdm(iterable, total=total, desc=label, disable=not show, delay=1, leave=False)


def _is_dask(backend: object) -> bool:
    return type(backend).__name__ == "DaskDistributedBackend"


def workers(n_jobs: int | None) -> int:
    """How many calls `run_all` makes at once. It is 1 only if they run in this process."""
    if n_jobs != 1 and _is_dask(get_active_backend()[0]):
        return max(2, effective_n_jobs(-1))
    return 1 if n_jobs == 1 else effective_n_jobs(n_jobs)


def run_all(
    function: Callable[[Item], Out],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
    progress: bool = False,
    label: str = "",
    threads: bool = False,
) -> Iterator[Out]:
    """Yield `function(item)` in order, computed on joblib's active back end.

    `n_jobs=1` is a plain loop in this process, whatever the back end. Otherwise each call keeps
    to one thread, and parallel loops inside it run serially. A call may be repeated if its worker
    is lost, so `function` should have no side effects. `threads` prefers threads to processes,
    for a function that releases the GIL.
    """
    total = len(items) if isinstance(items, Sized) else None
    prefer = "threads" if threads else None
    backend, _ = get_active_backend(prefer=prefer)
    results: Iterable[Out]
    if n_jobs != 1 and _is_dask(backend):
        results = _on_dask(function, items, backend)
    elif workers(n_jobs) == 1:
        results = map(function, items)
    else:
        kind = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(n_jobs, return_as=kind, prefer=prefer)
        results = parallel(delayed(_job)(function, item) for item in items)
    with progress_bar(results, total=total, label=label, show=progress) as bar:
        yield from bar


def _job(function: Callable[[Item], Out], item: Item) -> Out:
    with OneThread.held(), parallel_config(backend="sequential"):
        return function(item)


class _CasadiBlas(threadpoolctl.OpenBLASController):
    """The OpenBLAS under CasADi's solvers, which threadpoolctl does not know by that name."""

    filename_prefixes = ("libcasadi-tp-openblas",)


threadpoolctl.register(_CasadiBlas)


@functools.lru_cache(maxsize=1)
def _pools(modules: int, second: int) -> threadpoolctl.ThreadpoolController:
    """The native thread pools. The search is slow, so it waits for an import or a new second."""
    return threadpoolctl.ThreadpoolController()


class OneThread:
    """Limits BLAS, OpenMP, numba and OpenCV to one thread while any job runs in this process."""

    _lock = threading.Lock()
    _jobs = 0
    # The limits of BLAS and OpenCV hold for the whole process, so the last job to end lifts them.
    _shared: ClassVar[ExitStack] = ExitStack()

    @classmethod
    @contextmanager
    def held(cls) -> Iterator[None]:
        with ExitStack() as own:
            with cls._lock:
                cls._jobs += 1
                own.callback(cls._release)
                for stack, module, getter, setter in [
                    (own, "numba", "get_num_threads", "set_num_threads"),
                    (cls._shared, "cv2", "getNumThreads", "setNumThreads"),
                ]:
                    # Another thread may be half way through importing it.
                    names = getattr(sys.modules.get(module), "__dict__", {})
                    if getter in names and setter in names:
                        _limit(stack, names[getter], names[setter])
                for pool in _pools(len(sys.modules), int(time.monotonic())).lib_controllers:
                    stack = own if pool.user_api == "openmp" else cls._shared
                    _limit(stack, pool.get_num_threads, functools.partial(_resize, pool))
            yield

    @classmethod
    def _release(cls) -> None:
        with cls._lock:
            cls._jobs -= 1
            if not cls._jobs:
                cls._shared.close()


def _limit(undo: ExitStack, get: Callable[[], int], put: Callable[[int], object]) -> None:
    if (threads := get()) != 1:
        put(1)
        undo.callback(put, threads)


def _resize(pool: threadpoolctl.LibController, threads: int) -> None:
    # threadpoolctl 3.8 lets only the thread that first resized OpenBLAS do so again.
    disown = getattr(pool, "clear_controlling_thread", lambda force: None)
    disown(force=True)
    pool.set_num_threads(threads)
    disown(force=True)


def _on_dask(
    function: Callable[[Item], Out], items: Iterable[Item], configured: Any
) -> Iterator[Out]:
    """Run on Dask with everything sent as bytes.

    joblib scatters arrays that it finds among the arguments, and scattered data dies with its
    worker; bytes stay on the scheduler, which can hand them out again. It also waits for ever if
    Dask fails to pickle or unpickle something, whereas here that is an ordinary exception.
    """
    import cloudpickle

    backend = _dask_backend(configured.__class__)(
        client=configured.client,
        wait_for_workers_timeout=configured.wait_for_workers_timeout,
        **configured.submit_kwargs,
    )
    job = delayed(_PickledJob(cloudpickle.dumps(function)))
    calls = (job(cloudpickle.dumps(item)) for item in items)
    yield from map(pickle.loads, Parallel(-1, backend=backend, return_as="generator")(calls))


class _PickledJob:
    """A job from bytes to bytes. Its function is unpickled once for each batch of calls."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._function: Any = None

    def __call__(self, item: bytes) -> bytes:
        import cloudpickle

        if self._function is None:
            self._function = pickle.loads(self._pickled)
        return cloudpickle.dumps(_job(self._function, pickle.loads(item)))


@functools.cache
def _dask_backend(base: Any) -> Any:
    class Reporting(base):
        def effective_n_jobs(self, n_jobs: int) -> int:
            # At 1, joblib would run the work here and leave the cluster's only worker idle.
            return max(2, super().effective_n_jobs(n_jobs))

        def submit(self, func: Any, callback: Any = None) -> Future[Any]:
            # The base class never calls back for a task that Dask itself gave up on.
            future = super().submit(func, callback=lambda _: None)
            # A callback draws the next item, which must not block Dask's event loop.
            future.add_done_callback(
                lambda done: threading.Thread(target=callback, args=[done], daemon=True).start()
            )
            return future

        def retrieve_result_callback(self, future: Future[Any]) -> Any:
            if isinstance(result := future.result(), CancelledError):
                raise ConnectionError(f"The Dask scheduler dropped the work: {result}")
            return super().retrieve_result_callback(result)

    return Reporting
