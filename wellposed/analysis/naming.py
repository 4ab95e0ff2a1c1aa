"""From the standard form's flat vectors back to the model's names."""

from typing import Any

import numpy as np

from wellposed._types import Floats
from wellposed.declaration import labels as tables
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.layout import Layout
from wellposed.declaration.parts import is_held
from wellposed.nlp.point import Point


def labels(layout: Layout, indices: np.ndarray) -> list[str]:
    """`layout.label` of many entries at once."""
    return layout.labels(indices)


def row_labels(declared: Declaration, at: Point, rows: np.ndarray, side: Floats) -> list[str]:
    """Rows like 'links[3]', and the bounds that follow them like 'x[0] >= 1'."""
    m = declared.rows.size
    bounds = rows[rows >= m]
    relations = np.where(at.equal[bounds], "==", np.where(side[bounds] < 0, ">=", "<="))
    named = zip(
        labels(declared.columns, bounds - m), relations, at.target(side)[bounds], strict=True
    )
    both = (
        iter(labels(declared.rows, rows[rows < m])),
        (f"{name} {relation} {value:.10g}" for name, relation, value in named),
    )
    return [next(both[is_bound]) for is_bound in (rows >= m).tolist()]


def shaped(block: Floats, shape: tuple[int, ...]) -> Any:
    """A float or an array, from entries that run column by column along each group of axes."""
    return block.reshape(shape, order="F") + 0.0 if shape else float(block.item()) + 0.0


def tabled(block: Floats, *parts: Any) -> Any:
    """`shaped`, with the shapes and the labels of these parts one after another.

    Past two axes, a derivative's rows are its quantity's entries, and its columns the parameter's.
    """
    values = shaped(block, tuple(size for part in parts for size in part.shape))
    axes = tables.kept([axis for part in parts for axis in part.axes or [None] * len(part.shape)])
    if len(axes) > 2 and len(parts) == 2 and all(part.shape for part in parts):
        axes = tuple(tables.product(part.shape, part.axes) for part in parts)
        axes = tuple(axis if axis.nlevels > 1 else axis.get_level_values(0) for axis in axes)
        values = values.reshape([len(axis) for axis in axes])
    return tables.to_pandas(values, axes)


def named_dual(declared: Declaration, y: Floats, side: Floats, name: str, *by: Any) -> Any:
    """One constraint's or variable's part of y, in the sign convention of `Solution.dual`.

    For a derivative, `by` is the parameter.
    """
    if name in declared.constraints:
        part: Any = declared.constraints[name]
        where = declared.rows.slices[name]
    elif name in declared.variables:
        part, own = declared.variables[name], declared.columns.slices[name]
        where = slice(own.start + declared.rows.size, own.stop + declared.rows.size)
    else:
        known = ", ".join(list(declared.constraints)[:20]) or "none"
        raise KeyError(f"There is no constraint or variable {name!r}. Constraints: {known}.")
    signs = np.where(is_held(part), 1, side[where])
    return tabled((y[where].T * signs).T, part, *by)
