"""From the standard form's flat vectors back to the model's names."""

from typing import Any

import numpy as np

from wellposed._types import Floats
from wellposed.declaration import labels as tables
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.parts import Constraint, Parameter, Variable, is_held
from wellposed.declaration.shapes import unflatten
from wellposed.nlp.point import Point


def row_labels(declared: Declaration, at: Point, rows: np.ndarray, side: Floats) -> list[str]:
    """Rows like 'links[3]', and the bounds that follow them like 'x[0] >= 1'."""
    m = declared.rows.size
    bounds = rows[rows >= m]
    relations = np.where(at.equal[bounds], "==", np.where(side[bounds] < 0, ">=", "<="))
    named = zip(
        declared.columns.labels(bounds - m), relations, at.target(side)[bounds], strict=True
    )
    both = (
        iter(declared.rows.labels(rows[rows < m])),
        (f"{name} {relation} {value:.10g}" for name, relation, value in named),
    )
    return [next(both[is_bound]) for is_bound in (rows >= m).tolist()]


def tabled(block: Floats, *parts: Variable | Parameter | Constraint) -> Any:
    """A float, an array or a table, with the axes of these parts one after another.

    Past two axes, a derivative's rows are its quantity's entries, and its columns the parameter's.
    """
    values = unflatten(
        block.ravel(order="F") + 0.0, tuple(size for part in parts for size in part.shape)
    )
    axes = tables.kept([axis for part in parts for axis in part.axes or [None] * len(part.shape)])
    if len(axes) > 2 and len(parts) == 2 and all(part.shape for part in parts):
        axes = tuple(tables.product(part.shape, part.axes) for part in parts)
        axes = tuple(axis if axis.nlevels > 1 else axis.get_level_values(0) for axis in axes)
        values = values.reshape([len(axis) for axis in axes])
    return tables.to_pandas(values, axes)


def named_dual(declared: Declaration, y: Floats, side: Floats, name: str, *by: Parameter) -> Any:
    """One constraint's or variable's part of y, in the sign convention of `Solution.dual`.

    For a derivative, `by` is the parameter.
    """
    part, where = declared.dual_of(name)
    signs = np.where(is_held(part), 1, side[where])
    return tabled((y[where].T * signs).T, part, *by)
