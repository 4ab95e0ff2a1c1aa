"""From the standard form's flat vectors back to the model's names."""

from typing import Any

import numpy as np

from wellposed.expressions.bridge import Array
from wellposed.modeling.declaration import Declaration, Layout


def labels(layout: Layout, indices: np.ndarray) -> list[str]:
    """`layout.label` of many entries at once."""
    names, starts = list(layout.slices), [where.start for where in layout.slices.values()]
    owners = np.searchsorted(starts, indices, side="right") - 1
    result = []
    for index, owner in zip(indices.tolist(), owners.tolist(), strict=True):
        name, position = names[owner], index - starts[owner]
        shape = layout.shapes[name]
        if len(shape) == 2:
            result.append(f"{name}[{position % shape[0]}, {position // shape[0]}]")
        else:
            result.append(f"{name}[{position}]" if shape else name)
    return result


def shaped(block: Array, shape: tuple[int, ...]) -> Any:
    """A float or an array, from entries that run column by column along each group of axes."""
    return block.reshape(shape, order="F") + 0.0 if shape else float(block.item()) + 0.0


def named_dual(
    declared: Declaration, y: Array, side: Array, name: str, extra: tuple[int, ...] = ()
) -> Any:
    """One constraint's or variable's part of y, in the sign convention of `Solution.dual`."""
    if name in declared.constraints:
        part: Any = declared.constraints[name]
        where = declared.rows.slices[name]
    elif name in declared.variables:
        part, own = declared.variables[name], declared.columns.slices[name]
        where = slice(own.start + declared.rows.size, own.stop + declared.rows.size)
    else:
        known = ", ".join(list(declared.constraints)[:20]) or "none"
        raise KeyError(f"There is no constraint or variable {name!r}. Constraints: {known}.")
    signs = np.where(part.lower == part.upper, 1, side[where])
    return shaped((y[where].T * signs).T, part.shape + extra)
