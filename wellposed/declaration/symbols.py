"""Which CasADi symbols belong to our models, and how expressions in them pass between processes."""

import io
import pickle
import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import casadi as ca

from wellposed.declaration.labels import Axes, Shape
from wellposed.expressions import boxes, graph
from wellposed.expressions.operations.table import BY_TAG

# The content, its graph, the symbols' tokens, the black boxes and the tables. The last two are
# left to the caller's pickler, which may be cloudpickle.
Stored = tuple[bytes, str, list[str], list[tuple[boxes.BlackBox, boxes.Shapes]], list[object]]

_by_node: weakref.WeakValueDictionary[int, ca.MX] = weakref.WeakValueDictionary()
_by_token: weakref.WeakValueDictionary[str, ca.MX] = weakref.WeakValueDictionary()


def new_symbol(name: str, size: tuple[int, int]) -> ca.MX:
    """A symbol that counts as ours for as long as the returned object lives."""
    symbol = ca.MX.sym(name, *size)
    _by_node[hash(symbol)] = symbol
    return symbol


def uses_ours(expression: ca.MX) -> bool:
    return any(hash(symbol) in _by_node for symbol in ca.symvar(expression))


def note_layout(symbol: ca.MX, shape: Shape, axes: Axes) -> None:
    vars(_by_node.get(hash(symbol), symbol))["layout"] = shape, axes


def layout_of(symbol: ca.MX) -> tuple[Shape, Axes]:
    """The shape and the labels that a symbol was declared with. Both are empty if unknown."""
    return vars(_by_node.get(hash(symbol), symbol)).get("layout", ((), ()))


def note_varying(symbol: ca.MX) -> None:
    vars(_by_node.get(hash(symbol), symbol))["varying"] = True


def uses_varying(expression: ca.MX) -> bool:
    """Whether an expression holds a state, a control or the time."""
    return any("varying" in vars(_by_node.get(hash(s), s)) for s in ca.symvar(expression))


def uses_labelled(expression: ca.MX) -> bool:
    """Whether an expression depends on a variable or data that has labels."""
    return any(layout_of(symbol)[1] for symbol in ca.symvar(expression))


def same_graph(first: ca.MX, second: ca.MX) -> bool:
    """Whether two expressions were built by the same steps from the same symbols."""
    if hash(first) == hash(second):
        return True
    if (first.shape, first.op()) != (second.shape, second.op()):
        return False
    symbols = ca.symvar(first)
    if list(map(hash, symbols)) != list(map(hash, ca.symvar(second))):
        return False
    try:
        texts = {_fingerprint(ca.Function("graph", symbols, [e])) for e in (first, second)}
    except RuntimeError:  # Some functions have no serial form.
        return False
    return len(texts) == 1


def _fingerprint(function: ca.Function) -> tuple[object, ...]:
    """The serial form of a Python callback holds its name and shapes, but not its code."""
    callbacks = (f for f in function.find_functions() if f.class_name() == "CallbackInternal")
    return function.serialize(), *map(hash, callbacks)


def _token(symbol: ca.MX) -> str:
    own = _by_node.get(hash(symbol), symbol)
    token: str = vars(own).setdefault("_token", uuid.uuid4().hex)
    _by_token[token] = own
    return token


def dumps(content: object) -> Stored:
    """Anything that holds expressions, which CasADi alone would give new symbols on each load."""
    expressions: list[ca.MX] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            if not isinstance(item, ca.MX):
                return None
            expressions.append(item)
            return len(expressions) - 1

    Pickler(file := io.BytesIO()).dump(content)
    symbols = ca.symvar(ca.veccat(ca.MX(), *expressions))
    tables = [BY_TAG[tag].source for tag in graph.tags(expressions) if tag in BY_TAG]
    expressions, called = boxes.stand_ins(expressions)
    serializer = ca.StringSerializer()
    serializer.pack([ca.MX(), *symbols, *expressions])
    return file.getvalue(), serializer.encode(), list(map(_token, symbols)), called, tables


def loads(
    content: bytes,
    text: str,
    tokens: list[str],
    called: Sequence[tuple[boxes.BlackBox, boxes.Shapes]] = (),
    _: object = None,
) -> tuple[Any, list[ca.MX]]:
    """The content and its symbols, which are the ones that this process holds already, if any."""
    loaded = ca.StringDeserializer(text).unpack()[1:]
    fresh, expressions = loaded[: len(tokens)], loaded[len(tokens) :]
    symbols = [_by_token.setdefault(t, symbol) for t, symbol in zip(tokens, fresh, strict=True)]
    for token, symbol in zip(tokens, symbols, strict=True):
        vars(symbol)["_token"], _by_node[hash(symbol)] = token, symbol
    if any(known is not new for known, new in zip(symbols, fresh, strict=True)):
        expressions = ca.graph_substitute(expressions, fresh, symbols)
    expressions = boxes.restored(expressions, called)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> ca.MX:
            return _by_node.get(hash(expressions[position]), expressions[position])

    return Unpickler(io.BytesIO(content)).load(), symbols
