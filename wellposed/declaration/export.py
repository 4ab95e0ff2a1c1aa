"""A solution's numbers as a table and as plain data, and that data back as a point."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wellposed.declaration import labels
from wellposed.declaration.labels import Axes, Shape

FORMAT = "wellposed solution 1"


class Record(NamedTuple):
    """One variable, constraint or parameter. Each column is flat, column by column."""

    kind: str
    name: str
    shape: Shape
    axes: Axes
    columns: dict[str, np.ndarray]


def frame(records: list[Record]) -> pd.DataFrame:
    """One row for each entry, in NumPy's order."""
    columns: dict[str, list[object]] = {"kind": [], "name": [], "label": []}
    names, numbers = [], []
    for kind, name, shape, axes, own in records:
        order = labels.numpy_order(shape)
        entries = labels.entries(shape, axes)
        names += labels.entry_names(name, shape, axes, order)
        columns["kind"] += [kind] * len(order)
        columns["name"] += [name] * len(order)
        columns["label"] += [
            e if len(e) > 1 else e[0] if e else None for e in map(entries.__getitem__, order)
        ]
        numbers.append(np.column_stack(list(own.values()))[order])
    table = pd.DataFrame(np.vstack(numbers), columns=list(records[0].columns))
    described = pd.DataFrame(columns | {"label": pd.Series(columns["label"], dtype=object)})
    return pd.concat([described, table], axis=1).set_axis(pd.Index(names, name="entry"))


def plain(value: object) -> Any:
    """What JSON can hold: null for a number that is not finite, and text for an unusual label."""
    if isinstance(value, np.ndarray) and value.dtype == float:
        return np.where(np.isfinite(value), value, None).tolist()  # type: ignore[call-overload]
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list | pd.Index):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else labels.text(value)


def document(facts: Mapping[str, object], records: list[Record]) -> dict[str, Any]:
    content: dict[str, Any] = {
        "format": FORMAT,
        **facts,
        "variables": {},
        "constraints": {},
        "parameters": {},
    }
    for kind, name, shape, axes, columns in records:
        own = {key: flat.reshape(shape, order="F") for key, flat in columns.items()}
        content[f"{kind}s"][name] = own | ({"labels": axes} if axes else {})
    return dict(plain(content))


def is_document(given: object) -> bool:
    mark = given.get("format") if isinstance(given, Mapping) else None
    return isinstance(mark, str) and mark == FORMAT


def _keys(axis: Sequence[object]) -> pd.Index:
    """Labels as they compare after a trip through JSON."""
    items = plain(axis)
    return pd.Index([json.dumps(k) if isinstance(k, list) else k for k in items], dtype=object)


def stored(
    content: Mapping[str, Any], kind: str, declared: Mapping[str, Axes]
) -> dict[str, np.ndarray]:
    """The values in a document, of the declared parts of a kind, in the order of their axes."""
    values = {}
    for name, entry in content[kind].items():
        if name in declared:
            values[name] = np.array(entry["value"], float)
            for k, pair in enumerate(zip(entry.get("labels", ()), declared[name], strict=False)):
                if pair[0] is not None and pair[1] is not None:
                    order = labels.order(_keys(pair[0]), _keys(pair[1]), f"The stored {name!r}")
                    values[name] = values[name] if order is None else values[name].take(order, k)
    return values
