"""Terms that bring their own derivatives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from wellposed.expressions.bridge import Array
from wellposed.expressions.differentiate import gradient, hessian
from wellposed.solvers.functions import StructuredTerm

if TYPE_CHECKING:
    from wellposed.modeling.declaration import Declaration


def structured_term(declared: Declaration, name: str, sign: int = 1) -> StructuredTerm:
    """Adapt a user's functions of named arrays in NumPy's order to the flat x and p."""
    given, columns, inputs = declared.derivatives[name], declared.columns, declared.inputs
    positions = np.arange(columns.size)
    listed = np.concatenate([
        positions[columns.slices[key]].reshape(columns.shapes[key], order="F").ravel()
        for key in given.arguments
        if key in columns.slices
    ])  # fmt: skip
    order, size = np.argsort(listed), len(listed)

    def call(what: str, shape: tuple[int, ...], x: Array, p: Array) -> Array:
        arguments = (
            columns.array(x, key) if key in columns.slices else inputs.array(p, key)
            for key in given.arguments
        )
        result = np.asarray(getattr(given, what)(*arguments), dtype=float)
        if result.size != np.prod(shape):
            raise ValueError(f"The {what} of term {name!r} has shape {result.shape}, not {shape}.")
        return sign * result.reshape(shape)

    return StructuredTerm(
        sign * declared.terms[name],
        listed[order],
        lambda x, p: float(call("value", (), x, p)),
        lambda x, p: call("gradient", (size,), x, p)[order],
        lambda x, p: call("hessian", (size, size), x, p)[np.ix_(order, order)],
    )


def derivative_error(declared: Declaration, name: str, x: Array, p: Array) -> float:
    """The largest relative error of a term's own value, gradient and Hessian against CasADi's."""
    term = structured_term(declared, name)
    slopes, curvature = (of(term.expression, declared.x) for of in (gradient, hessian))
    where = term.columns.tolist()
    exact = declared.evaluate([term.expression, slopes[where], curvature[where, where]], x, p)
    own: list[Any] = [term.value(x, p), term.gradient(x, p), term.hessian(x, p)]
    errors = [
        np.abs(np.ravel(ours) - theirs.ravel()).max() / max(np.abs(theirs).max(), 1e-12)
        for ours, theirs in zip(own, exact, strict=True)
    ]
    return float(np.max(errors))
