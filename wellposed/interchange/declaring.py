"""Declare a file's listing in a Model."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed.declaration import shapes
from wellposed.interchange.listing import Listing
from wellposed.modeling import integrality
from wellposed.modeling.builder import Builder, new_variable
from wellposed.modeling.comparisons import read_constraint

# With no more coefficients than this, sums are written term by term, and so typeset as such.
_WRITTEN_OUT = 200


def _check(listing: Listing) -> None:
    if not len(listing.lower):
        raise ValueError("the model has no variables")
    names = listing.column_names
    for kind, marked in listing.kinds.items():
        if kind != "integer" and marked.any():
            first = names[marked.argmax()] if names else f"x[{marked.argmax()}]"
            raise ValueError(
                f"{kind} variables are not supported, and the model has {marked.sum():,}, "
                f"such as {first!r}"
            )
    for what, given in [("variables", names), ("rows", listing.row_names)]:
        for name, count in Counter(given or []).most_common(1):
            if count > 1:
                raise ValueError(f"{count} {what} are named {name!r}")
    squares = [] if listing.quadratic is None else listing.quadratic.data
    if not np.isfinite(np.r_[listing.cost, listing.offset, listing.matrix.data, squares]).all():
        raise ValueError("a coefficient is not a finite number")


def _unused(name: str, taken: Any) -> str:
    """Files may give a row the name of a variable, which a Model does not allow."""
    while name in taken:
        name += ".row"
    return name


class _Unknowns:
    """The variables, as one vector and entry by entry."""

    def __init__(self, model: Builder, listing: Listing) -> None:
        low, high, start = listing.lower, listing.upper, listing.start
        whole = listing.kinds.get("integer", np.zeros(len(low), bool))
        if listing.column_names is None:
            model.add(
                "x", integrality.marked(new_variable("x", (len(low),), (), low, high, start), whole)
            )
            self.vector = model.variables["x"].symbol
            self.entries = ca.vertsplit(self.vector)
        else:
            columns = listing.column_names, low.tolist(), high.tolist(), start.tolist(), whole
            for name, a, b, first, integer in zip(*columns, strict=True):
                part = new_variable(name, (), (), a, b, first)
                model.add(name, integrality.marked(part, True) if integer else part)
            self.entries = [part.symbol for part in model.variables.values()]
            self.vector = ca.vcat(self.entries)

    def product(self, matrix: sp.csr_array) -> Any:
        """matrix @ x."""
        matrix = matrix.copy()
        matrix.eliminate_zeros()
        if matrix.nnz > _WRITTEN_OUT:
            return ca.densify(ca.mtimes(shapes.constant(matrix, "A matrix"), self.vector))
        pairs = zip(matrix.data.tolist(), matrix.indices.tolist(), strict=True)
        terms = [value * self.entries[column] for value, column in pairs]
        zero = ca.MX(0)
        return ca.vcat([sum(terms[a:b], zero) for a, b in pairwise(matrix.indptr.tolist())])

    def half_square(self, matrix: sp.csr_array) -> Any:
        """½ x' matrix x, of a symmetric matrix."""
        if matrix.nnz > _WRITTEN_OUT:
            return ca.dot(self.vector, self.product(matrix)) / 2
        upper, x = sp.triu(matrix).tocoo(), self.entries
        triples = zip(upper.row.tolist(), upper.col.tolist(), upper.data.tolist(), strict=True)
        return sum(((q / 2 if i == j else q) * (x[i] * x[j]) for i, j, q in triples), ca.MX(0))


def _add_rows(model: Builder, listing: Listing, x: _Unknowns, curved: dict[int, Any]) -> None:
    """Not through Model.constraint, since a row without variables is legal in a file."""
    low, high = listing.row_lower, listing.row_upper
    # Files put their nonlinear rows first. Kept apart, the others have a constant Jacobian.
    edge = max(curved, default=-1) + 1
    blocks = {}
    if edge:
        linear = ca.vertsplit(x.product(listing.matrix[:edge]))
        rows = [curved[k] + row if k in curved else row for k, row in enumerate(linear)]
        blocks["nonlinear"] = ca.vcat(rows), slice(edge)
    if edge < len(low):
        blocks["linear"] = x.product(listing.matrix[edge:]), slice(edge, None)
    if listing.row_names is None:
        for name, (body, where) in blocks.items():
            name = _unused(name, model.variables)
            model.add(name, read_constraint(name, body, low[where], high[where]))
        return
    taken = {*model.variables, *listing.row_names}
    bodies = [row for body, _ in blocks.values() for row in ca.vertsplit(body)]
    variables = model.variables
    for name, body, a, b in zip(
        listing.row_names, bodies, low.tolist(), high.tolist(), strict=True
    ):
        if name in variables:
            taken.add(name := _unused(name, taken))
        model.add(name, read_constraint(name, body, a, b))


def declare(listing: Listing, model: Builder) -> None:
    """Fill an empty model: a part for each name, or vectors where the file has no names."""
    _check(listing)
    x = _Unknowns(model, listing)
    goal, curved = listing.nonlinear(x.entries) if listing.nonlinear else (None, {})
    terms = [] if goal is None else [goal]
    if listing.quadratic is not None:
        terms.append(x.half_square(listing.quadratic))
    terms += [x.product(sp.csr_array(listing.cost[None])), ca.MX(listing.offset)]
    objective = {listing.objective_name: sum(terms[1:], terms[0])}
    (model.maximize if listing.maximize else model.minimize)(objective)
    _add_rows(model, listing, x, curved)
