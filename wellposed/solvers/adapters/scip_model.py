"""A problem in SCIP's own expressions."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._extras import require
from wellposed._interrupt import checkpoint
from wellposed.expressions.algebra import Algebra, operation_name
from wellposed.expressions.intervals import POWERS
from wellposed.expressions.linear import TooLarge
from wellposed.nlp.problem import Problem
from wellposed.solvers.adapters import branching

# SCIP takes trees, in which a shared part is repeated. Past this many operations a shared part,
# and past this depth any, becomes a variable with an equation.
_REPEATED, _DEEP = 16, 40
# It multiplies products of sums out. A factor of more terms than this becomes a variable too.
_TERMS = 30
_PRODUCTS = (ca.OP_MUL, ca.OP_DIV, ca.OP_SQ, ca.OP_HYPOT, *POWERS)
_INFINITY = 1e20
_AT_POLE = 1e-7  # a divisor that is as small as SCIP lets it be, with room for its tolerance
# SCIP could do nothing with more nonlinear operations.
MAX_OPERATIONS = 500_000


@cache
def library() -> Any:
    return require("pyscipopt", extra="global").scip


def _exp(a: Any) -> Any:
    return library().exp(a)


def _log(a: Any) -> Any:
    return library().log(a)


_FORMULAS: dict[int, Callable[..., Any]] = {
    ca.OP_MUL: lambda a, b: a * b,
    ca.OP_DIV: lambda a, b: a * b**-1,
    ca.OP_INV: lambda a: a**-1,
    ca.OP_SQ: lambda a: a**2,
    ca.OP_SQRT: lambda a: a**0.5,
    **dict.fromkeys(POWERS, lambda a, b: a**b if isinstance(b, float) else _exp(b * _log(a))),
    ca.OP_EXP: _exp,
    ca.OP_EXPM1: lambda a: _exp(a) - 1,
    ca.OP_LOG: _log,
    ca.OP_LOG1P: lambda a: _log(1 + a),
    ca.OP_SIN: lambda a: library().sin(a),
    ca.OP_COS: lambda a: library().cos(a),
    ca.OP_TAN: lambda a: library().sin(a) / library().cos(a),
    ca.OP_SINH: lambda a: (_exp(a) - _exp(-a)) / 2,
    ca.OP_COSH: lambda a: (_exp(a) + _exp(-a)) / 2,
    ca.OP_ACOSH: lambda a: _log(a + (a**2 - 1) ** 0.5),
    ca.OP_ATANH: lambda a: (_log(1 + a) - _log(1 - a)) / 2,
    ca.OP_FABS: abs,
    ca.OP_FMIN: lambda a, b: (a + b - abs(a - b)) / 2,
    ca.OP_FMAX: lambda a, b: (a + b + abs(a - b)) / 2,
    ca.OP_HYPOT: lambda a, b: (a**2 + b**2) ** 0.5,
}
# These are a variable y, within the function's range, that meets some conditions.
_IMPLICIT: dict[int, Callable[[Any, Any], list[Any]]] = {
    ca.OP_ASIN: lambda y, a: [library().sin(y) - a == 0],
    ca.OP_ACOS: lambda y, a: [library().cos(y) - a == 0],
    ca.OP_ATAN: lambda y, a: [library().sin(y) - a * library().cos(y) == 0],
    ca.OP_ASINH: lambda y, a: [(_exp(y) - _exp(-y)) / 2 - a == 0],
    # Unlike its usual formulas, this cannot overflow. The last two give y the sign of a.
    ca.OP_TANH: lambda y, a: [
        abs(y) - 2 / (1 + _exp(-2 * abs(a))) == -1,
        2 * y - a - abs(a) <= 0,
        2 * y - a + abs(a) >= 0,
    ],
}
# The formulas that use an operand twice.
_TWICE = (ca.OP_TAN, ca.OP_SINH, ca.OP_COSH, ca.OP_ACOSH, ca.OP_ATANH, ca.OP_FMIN, ca.OP_FMAX)


def refusal(problem: Problem) -> str | None:
    """What SCIP has no formula for, if anything."""
    try:
        found = branching.algebra(problem)
    except TooLarge:
        return "the model is too large to be written out term by term"
    if not found.finite:
        return None  # The solve names the culprit.
    if len(found.ops) > MAX_OPERATIONS:
        return f"it stops at {MAX_OPERATIONS:,} nonlinear operations"
    if np.abs(np.append(found.outputs.data, found.operands.data)).max(initial=0) >= _INFINITY:
        return f"it takes numbers from {_INFINITY:g} on for infinite, and the model has one"
    if unknown := {operation_name(op) for op in {*found.ops.tolist()} - {*_FORMULAS, *_IMPLICIT}}:
        return f"it has no formula for {' or for '.join(sorted(unknown))}"
    bases = found.edges[:-1][np.isin(found.ops, POWERS)]
    varies = np.diff(found.operands[bases + 1][:, :-1].indptr) > 0
    if (varies & ~(found.operand_floors[bases] > 0)).any():
        return "a power whose exponent varies needs a base that its bounds keep above zero"
    return None


def _poles(found: Algebra, values: Any) -> tuple[Any, Any]:
    """The operations that have a pole, and for each what is zero there, at the atoms' values."""
    operands = found.operands @ np.append(values, 1)
    first, last = operands[found.edges[:-1]], operands[found.edges[1:] - 1]
    powers = np.isin(found.ops, POWERS) & (last < 0)
    has_pole = powers | np.isin(found.ops, (ca.OP_DIV, ca.OP_INV, ca.OP_TAN))
    return has_pole, np.where(found.ops == ca.OP_TAN, np.cos(first), np.where(powers, first, last))


def at_a_pole(problem: Problem, x: Any) -> bool:
    """Whether a term blows up at x. SCIP does not search within 1e-9 of a pole."""
    found = branching.algebra(problem)
    has_pole, zero = _poles(found, values := found.values(x))
    blown = (np.abs(zero) <= _AT_POLE) & (np.abs(values[problem.n :]) >= _AT_POLE**-0.5)
    return bool((has_pole & blown).any())


def may_fall_at_a_pole(problem: Problem) -> bool:
    """Whether the objective has a pole in the box, and no floor that we can find."""
    found, n = branching.algebra(problem), problem.n
    used = np.zeros(found.outputs.shape[1], bool)
    used[found.outputs[:1].indices] = True
    starts = found.operands.indptr[found.edges]
    for k in reversed(range(len(found.ops))):
        used[found.operands.indices[starts[k] : starts[k + 1]]] |= used[n + k]
    wild = np.isinf(found.upper - found.lower)[n:] & _poles(found, found.values(problem.x0))[0]
    floor = problem.functions.objective_floor(problem.p, problem.lower, problem.upper)
    return bool((wild & used[n:-1]).any() and floor == -np.inf)


def _side(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


class Translation:
    """Declares a problem in a SCIP model, in `units`.

    `variables` are those of the problem.
    """

    def __init__(self, problem: Problem, model: Any) -> None:
        self._model, self._scip, self._algebra = model, library(), branching.algebra(problem)
        found = self._algebra
        self.units = units = branching.nonlinear_units(problem)
        wide = sp.diags_array(np.append(units.columns, np.ones(len(found.ops) + 1)))
        tall = sp.diags_array(1 / np.append(units.objective, units.rows))
        self._outputs = sp.csr_array(tall @ found.outputs @ wide)
        box = problem.lower / units.columns, problem.upper / units.columns, problem.discrete
        self.variables = [self._variable(*entry) for entry in zip(*box, strict=True)]
        self._terms = [self._scip.Term(variable) for variable in self.variables]
        self._atoms = [self._scip.VarExpr(variable) for variable in self.variables]
        self._named: dict[int, Any] = {}  # the atoms that have become variables
        self._add_operations(sp.csr_array(found.operands @ wide))
        self._top = self._add_objective()
        for k, sides in enumerate(
            zip(problem.row_lower / units.rows, problem.row_upper / units.rows, strict=True)
        ):
            self._add_row(*_row(self._outputs, k + 1), *sides)

    def _variable(self, lower: float, upper: float, whole: bool = False) -> Any:
        kind = "C" if not whole else "B" if lower >= 0 and upper <= 1 else "I"
        if whole and np.ceil(lower) > upper:  # SCIP would refuse these bounds once it rounded them.
            variable = self._model.addVar(vtype="I", lb=None)
            self._model.addCons(self._scip.ExprCons(variable + 0, lower, upper))
            return variable
        return self._model.addVar(vtype=kind, lb=_side(lower), ub=_side(upper))

    def _sum(self, atoms: list[int], weights: list[float], constant: float) -> Any:
        if not atoms:
            return constant
        terms = [
            self._atoms[k] if w == 1 else w * self._atoms[k]
            for k, w in zip(atoms, weights, strict=True)
        ]
        if len(terms) == 1 and constant == 0:
            return terms[0]
        total = self._scip.SumExpr()  # Adding one term at a time would copy all that came before.
        total.children, total.constant = terms, constant
        return total

    def _linear(self, atoms: list[int], weights: list[float]) -> Any:
        return self._scip.Expr({self._terms[k]: w for k, w in zip(atoms, weights, strict=True)})

    def _add_operations(self, operands: Any) -> None:
        found, n = self._algebra, len(self.variables)
        uses = np.bincount(np.append(operands.indices, self._outputs.indices)).tolist()
        in_products = np.isin(found.ops, _PRODUCTS).repeat(np.diff(found.edges))
        factors = set(operands[in_products].indices.tolist())
        nodes, depths, terms = [0] * n, [0] * n, [1] * n
        for k, op in enumerate(found.ops.tolist()):
            checkpoint()
            sums = [_row(operands, row) for row in range(found.edges[k], found.edges[k + 1])]
            arguments = [self._sum(*parts) for parts in sums]
            below = [atom for parts in sums for atom in parts[0]]
            size = 1 + (1 + (op in _TWICE)) * sum(nodes[atom] for atom in below)
            depth = 1 + max((depths[atom] for atom in below), default=0)
            copies = uses[n + k] + (op in _TWICE)
            longest = [sum(terms[atom] for atom in parts[0]) + (parts[2] != 0) for parts in sums]
            count = (
                math.prod(longest) if op == ca.OP_MUL else longest[0] ** 2 if op in _PRODUCTS else 1
            )
            unwieldy = (copies > 1 and size > _REPEATED) or (count > _TERMS and n + k in factors)
            if op in _IMPLICIT or depth > _DEEP or unwieldy:
                variable = self._variable(found.lower[n + k], found.upper[n + k])
                atom, size, depth, count = self._scip.VarExpr(variable), 1, 0, 1
                if op in _IMPLICIT:
                    for condition in _IMPLICIT[op](atom, *arguments):
                        self._model.addCons(condition)
                else:
                    self._model.addCons(_FORMULAS[op](*arguments) - atom == 0)
                self._named[n + k] = variable
            else:
                atom = self._scip.buildGenExprObj(_FORMULAS[op](*arguments))
            self._atoms.append(atom)
            nodes.append(size)
            depths.append(depth)
            terms.append(count)

    def _add_objective(self) -> Any:
        """SCIP's objective is linear, so a variable above the nonlinear terms stands in."""
        atoms, weights, constant = _row(self._outputs, 0)
        edge = int(np.searchsorted(atoms, len(self.variables)))
        objective, top = self._linear(atoms[:edge], weights[:edge]) + constant, None
        if atoms[edge:]:
            top = self._variable(-np.inf, np.inf)
            self._model.addCons(self._sum(atoms[edge:], weights[edge:], 0.0) - top <= 0)
            objective += top
        self._model.setObjective(objective)
        return top

    def _add_row(
        self, atoms: list[int], weights: list[float], constant: float, lower: float, upper: float
    ) -> None:
        checkpoint()
        if lower > -np.inf or upper < np.inf:
            curved = atoms and atoms[-1] >= len(self.variables)
            body = self._sum(atoms, weights, 0.0) if curved else self._linear(atoms, weights)
            sides = _side(lower - constant), _side(upper - constant)
            self._model.addCons(self._scip.ExprCons(body, *sides))

    def assignment(self, x: Any) -> list[tuple[Any, float]]:
        """The value of each of SCIP's variables at a point, those that we added included."""
        values, n = self._algebra.values(x), len(self.variables)
        pairs = list(zip(self.variables, (x / self.units.columns).tolist(), strict=True))
        pairs += [(variable, float(values[k])) for k, variable in self._named.items()]
        if self._top is not None:
            pairs.append((self._top, float((self._outputs[:1, n:-1] @ values[n:])[0])))
        return pairs


def _row(sums: Any, k: int) -> tuple[list[int], list[float], float]:
    """A sum's atoms in ascending order, their weights, and its constant."""
    sums.sort_indices()
    where = slice(sums.indptr[k], sums.indptr[k + 1])
    atoms, weights = sums.indices[where].tolist(), sums.data[where].tolist()
    if atoms and atoms[-1] == sums.shape[1] - 1:
        return atoms[:-1], weights[:-1], weights[-1]
    return atoms, weights, 0.0
