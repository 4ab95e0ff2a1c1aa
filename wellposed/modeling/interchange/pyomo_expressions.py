"""Pyomo expressions as CasADi expressions."""

import operator
from collections.abc import Callable
from typing import Any

import casadi as ca
from pyomo.core import expr as nodes
from pyomo.core.expr import numeric_expr
from pyomo.core.expr.numvalue import native_types
from pyomo.environ import value

_NAMES = "exp log log10 sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_FUNCTIONS = {name: getattr(ca, name) for name in _NAMES.split()} | {"abs": ca.fabs}


def _fold(function: Callable[[Any, Any], Any], items: Any) -> Any:
    """Combine in pairs, which keeps the graph shallow however long a sum is."""
    items = list(items)
    while len(items) > 1:
        items = [*map(function, items[::2], items[1::2]), *items[len(items) // 2 * 2 :]]
    return items[0] if items else 0.0


def _between(node: Any, low: Any, middle: Any, high: Any) -> Any:
    first, second = (operator.lt if strict else operator.le for strict in node.strict)
    return ca.logic_and(first(low, middle), second(middle, high))


_OPERATIONS: list[tuple[type, Callable[..., Any]]] = [
    (nodes.SumExpression, lambda _, *terms: _fold(operator.add, terms)),
    (nodes.ProductExpression, lambda _, a, b: a * b),
    (nodes.DivisionExpression, lambda _, a, b: a / b),
    (nodes.PowExpression, lambda _, a, b: a**b),
    (nodes.NegationExpression, lambda _, a: -a),
    (numeric_expr.MaxExpression, lambda _, *items: _fold(ca.fmax, items)),
    (numeric_expr.MinExpression, lambda _, *items: _fold(ca.fmin, items)),
    (nodes.Expr_ifExpression, lambda _, test, a, b: ca.if_else(test, a, b)),
    (nodes.InequalityExpression, lambda node, a, b: a < b if node.strict else a <= b),
    (nodes.EqualityExpression, lambda _, a, b: a == b),
    (nodes.RangedExpression, _between),
]


class Translator(nodes.StreamBasedExpressionVisitor):
    """Walks an expression. `symbol_of` gives the symbol of a variable or mutable parameter."""

    def __init__(self, symbol_of: Callable[[Any], Any]) -> None:
        super().__init__()
        self._symbol_of = symbol_of
        self._named: dict[int, Any] = {}
        self._where = ""

    def translate(self, expression: Any, where: str) -> Any:
        self._where = where
        descend, result = self.beforeChild(None, expression, 0)
        return ca.MX(self.walk_expression(expression) if descend else result)

    def beforeChild(self, node: Any, child: Any, index: int) -> tuple[bool, Any]:
        if child is None:
            raise ValueError(f"{self._where} uses an expression that has no value.")
        if type(child) in native_types:
            return False, float(child)
        if child.is_expression_type():
            return id(child) not in self._named, self._named.get(id(child))
        if child.is_variable_type() or (child.is_parameter_type() and not child.is_constant()):
            return False, self._symbol_of(child)
        return False, float(value(child))

    def exitNode(self, node: Any, data: list[Any]) -> Any:
        if node.is_named_expression_type():
            self._named[id(node)] = data[0]
            return data[0]
        for kind, operation in _OPERATIONS:
            if isinstance(node, kind):
                return operation(node, *data)
        name = node.getname()
        if isinstance(node, nodes.UnaryFunctionExpression):
            if name in _FUNCTIONS:
                return _FUNCTIONS[name](data[0])
            if name in ("ceil", "floor") and not node.is_potentially_variable():
                return getattr(ca, name)(data[0])
        raise ValueError(
            f"{self._where} uses {name!r}, which is not a continuous function we know."
        )
