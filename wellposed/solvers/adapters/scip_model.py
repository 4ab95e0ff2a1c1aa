"""A problem in SCIP's own expressions."""

from __future__ import annotations

import math
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from wellposed._extras import require
from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.expressions.algebra import Algebra
from wellposed.expressions.linear import TooLarge
from wellposed.expressions.operations import TABLE
from wellposed.expressions.operations.table import LAST
from wellposed.nlp.problem import Problem
from wellposed.solvers.adapters import branching

if TYPE_CHECKING:
    from pyscipopt.scip import Expr, GenExpr, Model, Variable

# SCIP takes trees, in which a shared part is repeated. Past this many operations a shared part,
# and past this depth any, becomes a variable with an equation.
_REPEATED, _DEEP = 16, 40
# It multiplies products of sums out. A factor of more terms than this becomes a variable too.
_TERMS = 30
_INFINITY = 1e20
_AT_POLE = 1e-7  # a divisor that is as small as SCIP lets it be, with room for its tolerance
# SCIP could do nothing with more nonlinear operations.
MAX_OPERATIONS = 500_000


@cache
def library() -> ModuleType:
    return require("pyscipopt", extra="global").scip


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
    used = [TABLE[op] for op in np.unique(found.ops)]
    if unknown := {op.description for op in used if not (op.scip or op.implicit)}:
        return f"it has no formula for {' or for '.join(sorted(unknown))}"
    bases = found.edges[:-1][np.isin(found.ops, [op.number for op in used if LAST in op.exponents])]
    varies = np.diff(found.operands[bases + 1][:, :-1].indptr) > 0
    if (varies & ~(found.operand_floors[bases] > 0)).any():
        return "a power whose exponent varies needs a base that its bounds keep above zero"
    return None


def _poles(found: Algebra, values: Floats) -> Floats:
    """For each operation what is zero at its pole, at the atoms' values; inf if it has none."""
    operands, zeros = found.operands @ np.append(values, 1), np.full(len(found.ops), np.inf)
    first, last = operands[found.edges[:-1]], operands[found.edges[1:] - 1]
    for op in np.unique(found.ops):
        if pole := TABLE[op].pole:
            zeros[found.ops == op] = np.nan_to_num(pole(first, last), posinf=np.inf, nan=1)[
                found.ops == op
            ]
    return zeros


def at_a_pole(problem: Problem, x: Floats) -> bool:
    """Whether a term blows up at x. SCIP does not search within 1e-9 of a pole."""
    found = branching.algebra(problem)
    near = np.abs(_poles(found, values := found.values(x))) <= _AT_POLE
    return bool((near & (np.abs(values[problem.n :]) >= _AT_POLE**-0.5)).any())


def may_fall_at_a_pole(problem: Problem) -> bool:
    """Whether the objective has a pole in the box, and no floor that we can find."""
    found = branching.algebra(problem)
    wild = np.isinf(found.upper - found.lower)[problem.n :] & found.in_objective()
    floor = problem.functions.objective_floor(problem.p, problem.lower, problem.upper)
    return bool(
        (wild & (_poles(found, found.values(problem.x0)) < np.inf)).any() and floor == -np.inf
    )


def _side(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


class Translation:
    """Declares a problem in a SCIP model, in `units`.

    `variables` are those of the problem. Its objective lacks the `constant`, which no gap counts.
    """

    def __init__(self, problem: Problem, model: Model) -> None:
        self._model, self._scip, self._algebra = model, library(), branching.algebra(problem)
        found, self.constant = self._algebra, problem.constant
        self.units = units = branching.nonlinear_units(problem)
        wide = sp.diags_array(np.append(units.columns, np.ones(len(found.ops) + 1)))
        tall = sp.diags_array(1 / np.append(units.objective, units.rows))
        self._outputs = sp.csr_array(tall @ found.outputs @ wide)
        box = problem.lower / units.columns, problem.upper / units.columns, problem.discrete
        self.variables = [self._variable(*entry) for entry in zip(*box, strict=True)]
        self._terms = [self._scip.Term(variable) for variable in self.variables]
        self._atoms = [self._scip.VarExpr(variable) for variable in self.variables]
        self._named: dict[int, Variable] = {}  # the atoms that have become variables
        self._add_operations(sp.csr_array(found.operands @ wide))
        self._top = self._add_objective()
        for k, sides in enumerate(
            zip(problem.row_lower / units.rows, problem.row_upper / units.rows, strict=True)
        ):
            self._add_row(*_row(self._outputs, k + 1), *sides)

    def _variable(self, lower: float, upper: float, whole: bool = False) -> Variable:
        kind = "C" if not whole else "B" if lower >= 0 and upper <= 1 else "I"
        if whole and np.ceil(lower) > upper:  # SCIP would refuse these bounds once it rounded them.
            variable = self._model.addVar(vtype="I", lb=None)
            self._model.addCons(self._scip.ExprCons(variable + 0, lower, upper))
            return variable
        return self._model.addVar(vtype=kind, lb=_side(lower), ub=_side(upper))

    def _sum(self, atoms: list[int], weights: list[float], constant: float) -> GenExpr | float:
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

    def _linear(self, atoms: list[int], weights: list[float]) -> Expr:
        return self._scip.Expr({self._terms[k]: w for k, w in zip(atoms, weights, strict=True)})

    def _add_operations(self, operands: sp.csr_array) -> None:
        found, n = self._algebra, len(self.variables)
        uses = np.bincount(np.append(operands.indices, self._outputs.indices)).tolist()
        library = SimpleNamespace(**vars(self._scip), fabs=abs)
        # Those whose formulas multiply operands, or square them.
        products = np.array(
            [op.exponents not in ((), (-1,), (0.5,)) or op.kink_name == "2-norm" for op in TABLE]
        )
        in_products = products[found.ops].repeat(np.diff(found.edges))
        factors = set(operands[in_products].indices.tolist())
        nodes, depths, terms = [0] * n, [0] * n, [1] * n
        for k, op in enumerate(found.ops.tolist()):
            checkpoint()
            operation = TABLE[op]
            sums = [_row(operands, row) for row in range(found.edges[k], found.edges[k + 1])]
            arguments = [self._sum(*parts) for parts in sums]
            below = [atom for parts in sums for atom in parts[0]]
            size = 1 + (1 + operation.repeats) * sum(nodes[atom] for atom in below)
            depth = 1 + max((depths[atom] for atom in below), default=0)
            copies = uses[n + k] + operation.repeats
            longest = [sum(terms[atom] for atom in parts[0]) + (parts[2] != 0) for parts in sums]
            count = longest[0] ** 2 if products[op] else 1
            count = math.prod(longest) if operation.exponents == (1, 1) else count
            unwieldy = (copies > 1 and size > _REPEATED) or (count > _TERMS and n + k in factors)
            value = (
                None
                if operation.implicit
                else operation.written(operation.scip, library, *arguments)
            )
            if value is None or depth > _DEEP or unwieldy:
                variable = self._named[n + k] = self._variable(
                    found.lower[n + k], found.upper[n + k]
                )
                atom, size, depth, count = self._scip.VarExpr(variable), 1, 0, 1
                implicit = operation.implicit and operation.implicit(library, atom, *arguments)
                for condition in implicit or [value - atom == 0]:
                    self._model.addCons(condition)
            else:
                atom = self._scip.buildGenExprObj(value)
            self._atoms.append(atom)
            nodes.append(size)
            depths.append(depth)
            terms.append(count)

    def _add_objective(self) -> Variable | None:
        """SCIP's objective is linear, so a variable above the nonlinear terms stands in."""
        atoms, weights, constant = _row(self._outputs, 0)
        edge = int(np.searchsorted(atoms, len(self.variables)))
        constant -= self.constant / self.units.objective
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

    def assignment(self, x: Floats) -> list[tuple[Variable, float]]:
        """The value of each of SCIP's variables at a point, those that we added included."""
        values, n = self._algebra.values(x), len(self.variables)
        pairs = list(zip(self.variables, (x / self.units.columns).tolist(), strict=True))
        pairs += [(variable, float(values[k])) for k, variable in self._named.items()]
        if self._top is not None:
            pairs.append((self._top, float((self._outputs[:1, n:-1] @ values[n:])[0])))
        return pairs


def _row(sums: sp.csr_array, k: int) -> tuple[list[int], list[float], float]:
    """A sum's atoms in ascending order, their weights, and its constant."""
    sums.sort_indices()
    where = slice(sums.indptr[k], sums.indptr[k + 1])
    atoms, weights = sums.indices[where].tolist(), sums.data[where].tolist()
    if atoms and atoms[-1] == sums.shape[1] - 1:
        return atoms[:-1], weights[:-1], weights[-1]
    return atoms, weights, 0.0
