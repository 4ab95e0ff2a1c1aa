"""Name the term or constraint whose value or derivative is not a number, or is wrong."""

from collections.abc import Callable, Iterator

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.expressions.differentiate import gradient, hessian
from wellposed.expressions.graph import nodes
from wellposed.expressions.operations import TABLE
from wellposed.nlp.differences import with_boxes
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem

_ORDERS = ("value", "gradient", "Hessian")
_SEARCHED = 200  # operations, for one that is outside its domain


def _finite(values: ArrayLike) -> bool:
    return bool(np.isfinite(values).all())


def _first_failing(count: int, fails: Callable[[slice], bool]) -> int | None:
    """Bisect for the first item of a failing range, so that many items cost few evaluations."""
    low, high = 0, count
    if not count or not fails(slice(low, high)):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(slice(low, middle)) else (middle, high)
    return low


def _culprits(declared: Declaration, problem: Problem, x: Floats, order: int) -> Iterator[str]:
    def fails(expressions: list[ca.MX]) -> bool:
        # With a numeric weight, CasADi may simplify away the 0/0 that the solver met.
        weight = ca.MX.sym("weight")
        total = weight * sum(ca.sum1(ca.vec(expression)) for expression in expressions)
        if order:
            total = (gradient if order == 1 else hessian)(total, declared.x)
        function = ca.Function("check", [declared.x, declared.p, weight], [total])
        return not _finite(function(x, problem.p, 1).nonzeros())

    if order and (own := with_boxes(problem)):  # CasADi has no derivatives of these.
        there = Point(problem, x)
        if order == 1 and not (_finite(there.gradient) and _finite(there.normals.data)):
            yield f"a formula or the black box {own.boxes.names[0]!r}"
        return
    for name in declared.derivatives:
        if not _finite(getattr(declared.structured(name), _ORDERS[order].lower())(x, problem.p)):
            yield f"term {name!r}"
    names = [name for name in declared.terms if name not in declared.derivatives]
    terms = [declared.terms[name] for name in names]
    if (at := _first_failing(len(terms), lambda part: fails(terms[part]))) is not None:
        yield "the objective" if names[at] == "objective" else f"term {names[at]!r}"
    if order == 0:
        for row in np.flatnonzero(~np.isfinite(problem.constraints(x))):
            yield f"constraint {declared.rows.label(int(row))!r}"
    bodies = [constraint.body for constraint in declared.constraints.values()]
    if (at := _first_failing(len(bodies), lambda part: fails(bodies[part]))) is not None:
        yield f"constraint {list(declared.constraints)[at]!r}"


def _beyond_domain(declared: Declaration, x: Floats, p: Floats) -> str:
    """A sentence on the first function whose operand is at or past an end of its domain."""
    bodies = [*declared.terms.values(), *(part.body for part in declared.constraints.values())]
    edged = {code: op for op in TABLE if op.edge and op.arity == 1 for code in op.codes}
    found = nodes(bodies, edged)[:_SEARCHED]
    operands = declared.evaluate([node.dep(0) for node in found], x, p) if found else []
    for node, values in zip(found, operands, strict=True):
        op = edged[node.op()]
        if (outside := values[(values <= op.domain[0]) | (values >= op.domain[1])]).size:
            return f" There the model takes {op.name}({outside[0] + 0.0:.3g})."
    return ""


def not_a_number(declared: Declaration, problem: Problem, x: Floats, *, hessians: bool) -> str:
    """A sentence on the first part that cannot be evaluated at x or at the start; else ''."""
    for point, where in [(x, "where the solver stopped"), (problem.x0, "at the start")]:
        if _finite(point):
            where = "at the start" if np.array_equal(point, problem.x0) else where
            for order, what in enumerate(_ORDERS[: 2 + hessians]):
                for culprit in _culprits(declared, problem, point, order):
                    cause = _beyond_domain(declared, point, problem.p)
                    return f"The {what} of {culprit} is NaN or infinite {where}.{cause}"
    if own := with_boxes(problem):  # Its fit reaches further than its differences.
        return f"The black box {own.boxes.names[0]!r} may be NaN close to where the solver stopped."
    return ""


def derivative_error(declared: Declaration, name: str, x: Floats, p: Floats) -> float:
    """The largest relative error of a term's own value, gradient and Hessian against CasADi's."""
    term = declared.structured(name)
    slopes, curvature = (of(term.expression, declared.x) for of in (gradient, hessian))
    where = term.columns.tolist()
    exact = declared.evaluate([term.expression, slopes[where], curvature[where, where]], x, p)
    own: list[ArrayLike] = [term.value(x, p), term.gradient(x, p), term.hessian(x, p)]
    errors = [
        np.abs(np.ravel(ours) - theirs.ravel()).max() / max(np.abs(theirs).max(), 1e-12)
        for ours, theirs in zip(own, exact, strict=True)
    ]
    return float(np.max(errors))
