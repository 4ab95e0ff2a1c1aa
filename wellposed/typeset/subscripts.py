"""Subscripts that a reader does not need, and those that a reader would rather have."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from wellposed.expressions.operations import BY_NAME
from wellposed.typeset import formula as fm
from wellposed.typeset.formula import Formula

Order = tuple[Hashable, ...] | None


def unshuffled(sides: Sequence[Formula], sets: Mapping[str, tuple[int, ...]]) -> list[Formula]:
    """Drop each subscript that only puts an axis's labels in the order of another symbol's.

    They all stay if an array without labels, or a third order, would then seem to pair otherwise.
    `sets` has the long subscripts that go by a name.
    """

    def orders(f: Formula) -> Iterator[tuple[Any, Order]]:
        """Each axis's subscript, and the order of the labels if it takes each of them once."""
        for axis, labels in f.subscripts() if f.args else zip_longest((), f.axes):
            if labels is None or axis is None:
                yield axis, None if labels is None else tuple(labels)
            else:
                whole = sorted(taken := sets.get(axis, axis)) == list(range(len(labels)))
                yield axis, tuple(labels[list(taken)]) if whole else None

    def is_labelled(f: Formula) -> bool:
        return bool(f.axes or (f.kind == "index" and f.args[0].axes))

    def leaves(f: Formula) -> Iterator[Formula]:
        if is_labelled(f) or f.kind in ("name", "stack", "index"):
            yield f
        else:
            yield from (leaf for arg in f.args for leaf in leaves(arg))

    arrays = [leaf for side in sides for leaf in leaves(side) if not leaf.scalar]
    if not all(map(is_labelled, arrays)):
        return list(sides)
    seen = {(axis is None, order) for f in arrays for axis, order in orders(f) if order}
    rivals = [frozenset(order) for order in {order for _, order in seen}]
    paired = {order for own, order in seen if own and rivals.count(frozenset(order)) == 1}

    def plain(f: Formula) -> Formula:
        if f.kind == "call" and f.data not in BY_NAME and not f.scalar:
            return f  # The order matters to it, as to diff.
        if f.kind != "index":
            return replace(f, args=tuple(map(plain, f.args)))
        kept = tuple(None if order in paired else axis for axis, order in orders(f))
        return f.args[0] if all(axis is None for axis in kept) else replace(f, data=kept)

    return list(map(plain, sides))


def by_entry(chain: Sequence[Formula | str]) -> list[Formula | str] | None:
    """A relation between matrices for its entry (i, j), if it spreads a vector over a matrix."""
    spread = False

    def entry(f: Formula, letters: tuple[str, str]) -> Formula:
        nonlocal spread
        kinds = [arg.kind for arg in f.args]
        if f.scalar:
            return f
        if f.kind == "ones":
            return fm.ONE
        if f.kind in ("name", "stack"):
            used = tuple(letter for letter, size in zip(letters, f.shape, strict=True) if size > 1)
            return Formula("index", fm.SCALAR, (f,), used)
        if f.kind == "transpose":
            return entry(f.args[0], (letters[1], letters[0]))
        if f.kind == "matmul" and len(kinds) == 2 and "ones" in kinds and f.args[0].shape[1] == 1:
            spread = True
            return entry(f.args[kinds[0] == "ones"], letters)
        if f.kind in ("sum", "product", "power", "divide"):
            return replace(f, shape=fm.SCALAR, args=tuple(entry(arg, letters) for arg in f.args))
        raise LookupError

    try:
        found = [item if isinstance(item, str) else entry(item, ("i", "j")) for item in chain]
    except LookupError:
        return None
    formulas = [item for item in chain if isinstance(item, Formula)]
    names = {node.data for f in formulas for node in f.nodes() if node.kind == "name"}
    is_matrix = min(fm.broadcast(formulas)) > 1
    return found if spread and is_matrix and not names & {"i", "j"} else None
