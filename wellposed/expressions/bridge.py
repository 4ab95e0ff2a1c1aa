"""Calls between NumPy and CasADi through raw buffers, which cost about a microsecond."""

import threading
from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from wellposed._types import Expression, Floats


class _Pending(threading.local):
    """The exception of a Python callback, which CasADi would swallow or reword."""

    error: BaseException | None = None


_pending = _Pending()


def callback_failed() -> bool:
    """Whether a `NumpyCallback` has an exception that is still to be raised."""
    return _pending.error is not None


def raise_pending() -> None:
    """Raise what a `NumpyCallback` raised, if anything."""
    error, _pending.error = _pending.error, None
    if error is not None:
        raise error


class Buffered:
    """A CasADi function on arrays of its own: fill `inputs`, `call()`, and read `outputs`.

    `failed()` then tells whether it broke off. Nothing is copied, checked or locked.
    """

    def __init__(self, function: ca.Function) -> None:
        self.buffer, self.call = function.buffer()
        self.failed = self.buffer.ret
        self.inputs = [np.zeros(function.nnz_in(k)) for k in range(function.n_in())]
        self.outputs = [np.zeros(function.nnz_out(k)) for k in range(function.n_out())]
        for index, array in enumerate(self.inputs):
            self.buffer.set_arg(index, array.data)
        for index, array in enumerate(self.outputs):
            self.buffer.set_res(index, array.data)


def dense_values(function: ca.Function, *values: np.ndarray) -> list[Floats]:
    """One call of a function with dense outputs. CasADi's own converts each number in turn."""
    own = Buffered(function)
    for array, value in zip(own.inputs, values, strict=True):
        array[:] = value
    own.call()
    raise_pending()
    if own.failed():
        raise RuntimeError("The expression cannot be evaluated at this point.")
    return [flat.reshape(function.size_out(k), order="F") for k, flat in enumerate(own.outputs)]


class Compiled:
    """A CasADi expression as a NumPy function that returns the expression's nonzeros."""

    def __init__(self, inputs: Sequence[Expression], output: Expression) -> None:
        self.function = ca.Function("evaluate", list(inputs), [output])
        self._own: Buffered | None = None
        self._lock = threading.Lock()

    def __call__(self, *values: ArrayLike) -> Floats:
        with self._lock:
            own = self._own = self._own or Buffered(self.function)
            for array, value in zip(own.inputs, values, strict=True):
                array[:] = value
            own.call()
            raise_pending()
            return np.full_like(own.outputs[0], np.nan) if own.failed() else own.outputs[0].copy()


class NumpyCallback(ca.Callback):
    """A NumPy function of flat arrays as a CasADi function with one dense output."""

    def __init__(
        self,
        function: Callable[..., ArrayLike],
        sizes: Sequence[int],
        shape: tuple[int, int],
        name: str = "numpy",
    ) -> None:
        ca.Callback.__init__(self)
        self.function, self._sizes, self._shape = function, sizes, shape
        self.construct(name, {})

    def get_n_in(self) -> int:
        return len(self._sizes)

    def get_sparsity_in(self, index: int) -> ca.Sparsity:
        return ca.Sparsity.dense(self._sizes[index], 1)

    def get_sparsity_out(self, index: int) -> ca.Sparsity:
        return ca.Sparsity.dense(*self._shape)

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, arguments: Sequence[memoryview], results: Sequence[memoryview]) -> int:
        value: ArrayLike = np.nan
        try:
            if _pending.error is None:
                value = self.function(*(np.frombuffer(b) if b else np.zeros(0) for b in arguments))
        except BaseException as error:
            _pending.error = error
        if results[0]:
            np.frombuffer(results[0])[:] = np.ravel(value, order="F")
        return 0
