"""How a function of ours stands in for one of NumPy's."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from wellposed.modeling.arrays.array import FUNCTIONS, Array, wrap
from wellposed.modeling.arrays.block import Block, Operand, as_block


def implements(*functions: Any) -> Callable[[Any], Any]:
    """Register a function for NumPy's, and name any argument that it does not take."""

    def register(own: Callable[..., Any]) -> Any:
        def checked(*args: Any, **kwargs: Any) -> Any:
            if kwargs:
                # These say nothing that we do not do anyway.
                idle = {"dtype": (None, float, np.float64), "out": (None,)}
                kwargs = {
                    k: v for k, v in kwargs.items() if not any(v is i for i in idle.get(k, ()))
                }
                if not open_ended and (unknown := kwargs.keys() - parameters.keys()):
                    name = getattr(functions[0], "__name__", functions[0])
                    raise TypeError(f"On unknowns, write np.{name} without {min(unknown)}=.")
            return own(*args, **kwargs)

        parameters = inspect.signature(own).parameters
        open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        FUNCTIONS.update(dict.fromkeys(functions, checked))
        return own

    return register


def array(value: Operand) -> Array:
    return value if isinstance(value, Array) else wrap(as_block(value))


def view(block: Block) -> Array:
    return wrap(block, frozen=True)
