"""Black boxes: Python functions that stand in a graph as calls, and have no formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from wellposed._types import Floats
from wellposed.expressions import graph
from wellposed.expressions.bridge import NumpyCallback

Code = Callable[..., ArrayLike]
Shapes = tuple[tuple[int, ...], ...]
_REMEMBERED = 20_000_000  # numbers among the arguments and results of one function

# CasADi keeps no Python object alive, so these do. Calls go by the hash of their function.
_boxes: dict[str, BlackBox] = {}
_calls: dict[int, Call] = {}


def black_box(
    token: str, name: str, code: Code, gradient: Code | None, shape: tuple[int, ...]
) -> BlackBox:
    """The box of this token, which this process may hold already."""
    return _boxes.setdefault(token, BlackBox(token, name, code, gradient, shape))


class BlackBox:
    """It remembers its results until `forget`, since the code may read what changes in between."""

    def __init__(
        self, token: str, name: str, code: Code, gradient: Code | None, shape: tuple[int, ...]
    ) -> None:
        self.token, self.name, self.code, self.gradient, self.shape = (
            token,
            name,
            code,
            gradient,
            shape,
        )
        self.calls: dict[Shapes, Call] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return black_box, (self.token, self.name, self.code, self.gradient, self.shape)

    def call(self, shapes: Shapes) -> Call:
        if shapes not in self.calls:
            self.calls[shapes] = found = Call(self, shapes)
            _calls[hash(found)] = found
        return self.calls[shapes]


class Call(NumpyCallback):
    """A box for arguments of some shapes. All are flat here, column by column."""

    def __init__(self, box: BlackBox, shapes: Shapes) -> None:
        self.box, self.shapes, self.known = box, shapes, dict[tuple[bool, bytes], Floats]()
        sizes = list(map(math.prod, shapes))
        super().__init__(self.values, sizes, (math.prod(box.shape), 1), box.name)

    def _remembered(self, slopes: bool, flats: Sequence[Floats]) -> Floats:
        box, key = self.box, (slopes, (np.concatenate(flats) + 0.0).tobytes())
        if key not in self.known:
            pairs = zip(flats, self.shapes, strict=True)
            given = [a.reshape(s, order="F").copy() if s else float(a[0]) for a, s in pairs]
            if not np.isfinite(np.concatenate(flats)).all():
                return np.full(
                    (math.prod(box.shape), sum(map(len, flats)) if slopes else 1), np.nan
                )
            if slopes and box.gradient:
                found = box.gradient(*given)
                parts = [found] if len(given) == 1 else list(found)  # type: ignore[arg-type]
                if len(parts) != len(given):
                    raise ValueError(
                        f"The gradient of {box.name!r} must give one array for each argument."
                    )
                result = np.hstack(
                    list(map(self._checked, parts, self.shapes, [True] * len(parts)))
                )
            else:
                result = self._checked(box.code(*given), (), False)
            if len(self.known) * (result.size + len(key[1]) // 8) > _REMEMBERED:
                del self.known[next(iter(self.known))]
            self.known[key] = result
        return self.known[key]

    def _checked(self, found: object, more: tuple[int, ...], slopes: bool) -> Floats:
        array, wanted = np.array(found), (*self.box.shape, *more)
        what = f"The {'gradient of' if slopes else 'function'} {self.box.name!r}"
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{what} must give real numbers, not {found!r:.60}.")
        if array.squeeze().shape != tuple(n for n in wanted if n != 1):
            cure = "" if slopes else f" Write wp.function(..., shape={array.shape})."
            raise ValueError(f"{what} gave shape {array.shape}, where {wanted} is needed.{cure}")
        return array.astype(float).reshape(math.prod(self.box.shape), -1, order="F")

    def values(self, *flats: Floats) -> Floats:
        return self._remembered(False, flats)

    def slopes(self, *flats: Floats) -> Floats:
        """The user's derivative of each result in each entry of the arguments."""
        return self._remembered(True, flats)


def calls_in(expressions: Sequence[ca.MX]) -> list[tuple[ca.MX, Call]]:
    """Each call of a box, inner ones first."""
    if not _calls:
        return []
    nodes = graph.nodes(expressions, graph.CALLS)
    return [(node, _calls[key]) for node in nodes if (key := hash(node.which_function())) in _calls]


def called_by(function: ca.Function) -> list[str]:
    """The names of the boxes that a function calls, directly or not."""
    keys = map(hash, function.find_functions() if _calls else [])
    return list(dict.fromkeys(_calls[key].box.name for key in keys if key in _calls))


def refuse(expressions: Sequence[ca.MX], what: str) -> None:
    if _calls and (names := called_by(graph.as_function(expressions))):
        raise ValueError(f"{what} cannot take the black box {names[0]!r}, which has no formula.")


def names_in(expressions: Sequence[ca.MX]) -> list[str]:
    """Those of the boxes that are called, which must not be from inside another function."""
    if not _calls:
        return []
    whole = graph.as_function(expressions)
    for names in filter(None, map(called_by, whole.find_functions())):
        raise ValueError(
            f"The black box {names[0]!r} cannot be used over time, or inside a CasADi function."
        )
    return called_by(whole)


def replaced(
    expressions: Sequence[ca.MX], make: Callable[[ca.MX, list[ca.MX]], ca.MX | None]
) -> list[ca.MX]:
    """The expressions with what `make` gives for a call and its operands, unless that is None."""

    def edit(node: ca.MX, operands: list[ca.MX]) -> list[ca.MX] | None:
        return None if (found := make(node, operands)) is None else [found]

    return graph.edited(expressions, graph.CALLS, edit)


def stand_ins(expressions: Sequence[ca.MX]) -> tuple[list[ca.MX], list[tuple[BlackBox, Shapes]]]:
    """CasADi cannot serialize a callback, so each is swapped for a function with its number."""
    if not (calls := list({id(call): call for _, call in calls_in(expressions)}.values())):
        return list(expressions), []
    blanks = {}
    for k, call in enumerate(calls):
        inputs = [ca.MX.sym("a", call.sparsity_in(j)) for j in range(call.n_in())]
        blank = ca.MX(call.sparsity_out(0), math.nan) + ca.sum1(ca.vertcat(*inputs))
        blanks[hash(call)] = ca.Function(f"wellposed_box_{k}", inputs, [blank])

    def blanked(node: ca.MX, operands: list[ca.MX]) -> ca.MX | None:
        blank = blanks.get(hash(node.which_function()))
        return None if blank is None else blank(*operands)

    return replaced(expressions, blanked), [(call.box, call.shapes) for call in calls]


def restored(expressions: Sequence[ca.MX], boxes: Sequence[tuple[BlackBox, Shapes]]) -> list[ca.MX]:
    """Undo `stand_ins`."""
    calls = {f"wellposed_box_{k}": box.call(shapes) for k, (box, shapes) in enumerate(boxes)}

    def filled(node: ca.MX, operands: list[ca.MX]) -> ca.MX | None:
        call = calls.get(node.which_function().name())
        return None if call is None else call(*operands)

    return replaced(expressions, filled) if calls else list(expressions)
