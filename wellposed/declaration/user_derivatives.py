"""Terms that bring their own derivatives."""

from __future__ import annotations

import numpy as np

from wellposed._types import Floats
from wellposed.declaration.layout import Layout
from wellposed.declaration.parts import Parts
from wellposed.nlp.evaluators import UserTerm


def structured_term(
    parts: Parts, columns: Layout, inputs: Layout, name: str, sign: int
) -> UserTerm:
    """Adapt a user's functions of named arrays in NumPy's order to the flat x and p."""
    given = parts.derivatives[name]
    positions = np.arange(columns.size)
    listed = np.concatenate([
        positions[columns.slices[key]].reshape(columns.shapes[key], order="F").ravel()
        for key in given.arguments
        if key in columns.slices
    ])  # fmt: skip
    order, size = np.argsort(listed), len(listed)

    def call(what: str, shape: tuple[int, ...], x: Floats, p: Floats) -> Floats:
        arguments = (
            columns.array(x, key) if key in columns.slices else inputs.array(p, key)
            for key in given.arguments
        )
        result = np.asarray(getattr(given, what)(*arguments), dtype=float)
        if result.size != np.prod(shape):
            raise ValueError(f"The {what} of term {name!r} has shape {result.shape}, not {shape}.")
        return sign * result.reshape(shape)

    return UserTerm(
        sign * parts.terms[name],
        listed[order],
        lambda x, p: float(call("value", (), x, p)),
        lambda x, p: call("gradient", (size,), x, p)[order],
        lambda x, p: call("hessian", (size, size), x, p)[np.ix_(order, order)],
    )
