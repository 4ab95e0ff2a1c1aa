"""Pyomo expressions as nodes of a scalar graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyomo.core import expr as nodes
from pyomo.core.expr import numeric_expr
from pyomo.core.expr.numvalue import native_types
from pyomo.environ import value

from wellposed.expressions.graph import folded
from wellposed.expressions.operations import BY_NAME, TABLE
from wellposed.expressions.tape import INPUT, SUM
from wellposed.interchange.scalar_graph import ScalarGraph

# A node of the graph, or a weight with a node. The weight stands alone for a number.
Term = tuple[float, int | None]

_FUNCTIONS = {op.pyomo: op for op in TABLE if isinstance(op.pyomo, str)} | {"abs": BY_NAME["fabs"]}


class Translator(nodes.StreamBasedExpressionVisitor):
    """Walks expressions into `graph`. `leaves` has each variable and mutable parameter it met."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = ScalarGraph()
        self.leaves: dict[int, tuple[Any, int]] = {}  # by id: the entry, and its node
        self._named: dict[int, Term] = {}
        self._where = ""
        self._rules: dict[type, Callable[..., Term]] = {}

    def translate(self, expression: Any, where: str) -> int:
        self._where = where
        descend, result = self.beforeChild(None, expression, 0)
        return self._node(self.walk_expression(expression) if descend else result)

    def _node(self, term: Term) -> int:
        weight, node = term
        if node is None:
            return self.graph.constant(weight)
        return node if weight == 1 else self.graph.add(SUM, [node], [weight])

    def _apply(self, name: str, *terms: Term) -> Term:
        return 1.0, self.graph.add(BY_NAME[name].number, [self._node(term) for term in terms])

    def _leaf(self, entry: Any) -> int:
        if (known := self.leaves.get(id(entry))) is None:
            known = self.leaves[id(entry)] = entry, self.graph.add(INPUT)
        return known[1]

    def beforeChild(self, node: Any, child: Any, index: int) -> tuple[bool, Any]:
        if child is None:
            raise ValueError(f"{self._where} uses an expression that has no value.")
        if type(child) in native_types:
            return False, (float(child), None)
        if type(child) is nodes.MonomialTermExpression and type(child.args[0]) in native_types:
            weight, variable = child.args
            return False, (float(weight), self._leaf(variable))
        if child.is_expression_type():
            return id(child) not in self._named, self._named.get(id(child))
        if child.is_variable_type() or (child.is_parameter_type() and not child.is_constant()):
            return False, (1.0, self._leaf(child))
        return False, (float(value(child)), None)

    def exitNode(self, node: Any, data: list[Term]) -> Term:
        if node.is_named_expression_type():
            if getattr(node.ctype, "__name__", "") == "Integral":  # Importing pyomo.dae is slow.
                raise ValueError(undiscretized(node.name))
            self._named[id(node)] = data[0]
            return data[0]
        if (kind := type(node)) not in self._rules:
            self._rules[kind] = self._rule(node)
        return self._rules[kind](node, *data)

    def _rule(self, node: Any) -> Callable[..., Term]:
        rules: list[tuple[type, Callable[..., Term]]] = [
            (nodes.SumExpression, lambda _, *terms: self.total(terms)),
            (nodes.ProductExpression, self._product),
            (nodes.DivisionExpression, lambda _, a, b: self._apply("div", a, b)),
            (nodes.PowExpression, self._power),
            (nodes.NegationExpression, lambda _, a: (-a[0], a[1])),
            (numeric_expr.MaxExpression, lambda _, *items: self._fold("fmax", items)),
            (numeric_expr.MinExpression, lambda _, *items: self._fold("fmin", items)),
            (nodes.Expr_ifExpression, lambda _, *parts: self.choice(*parts)),
            (nodes.InequalityExpression, lambda node, a, b: self.less(a, b, node.strict)),
            (nodes.EqualityExpression, lambda _, a, b: self._apply("eq", a, b)),
            (nodes.RangedExpression, self._between),
        ]
        return next((rule for kind, rule in rules if isinstance(node, kind)), self._function)

    def total(self, terms: Sequence[Term]) -> Term:
        pairs = [(1.0, self._node(term)) if term[1] is None else term for term in terms]
        if not pairs:
            return 0.0, None
        weights, operands = zip(*pairs, strict=True)
        return 1.0, self.graph.add(SUM, operands, weights)

    def less(self, a: Term, b: Term, strict: bool) -> Term:
        return self._apply("lt" if strict else "le", a, b)

    def choice(self, test: Term, a: Term, b: Term) -> Term:
        test = 1.0, self._node(test)
        branches = (test, a), (self._apply("logic_not", test), b)
        return self.total([self._apply("if_else_zero", *branch) for branch in branches])

    def _product(self, node: Any, a: Term, b: Term) -> Term:
        if a[1] is None or b[1] is None:
            return a[0] * b[0], b[1] if a[1] is None else a[1]
        return a[0] * b[0], self.graph.add(BY_NAME["mul"].number, [a[1], b[1]])

    def _power(self, node: Any, a: Term, b: Term) -> Term:
        if b == (2, None):
            return self._apply("sq", a)
        return self._apply("pow", a, b)

    def _fold(self, name: str, terms: Sequence[Term]) -> Term:
        return folded(partial(self._apply, name), terms)

    def _between(self, node: Any, low: Term, middle: Term, high: Term) -> Term:
        first, second = node.strict
        return self._apply(
            "logic_and", self.less(low, middle, first), self.less(middle, high, second)
        )

    def _function(self, node: Any, *terms: Term) -> Term:
        name = node.getname()
        op = _FUNCTIONS.get(name) if isinstance(node, nodes.UnaryFunctionExpression) else None
        if op and not (op.kink_name == "rounding" and node.is_potentially_variable()):
            return self._apply(op.name, *terms)
        raise ValueError(
            f"{self._where} uses {name!r}, which is not a continuous function we know."
        )


def undiscretized(name: str) -> str:
    return (
        f"{name!r} is a derivative or an integral that was never discretized. Apply "
        "TransformationFactory('dae.collocation') or 'dae.finite_difference' to each of its sets."
    )
