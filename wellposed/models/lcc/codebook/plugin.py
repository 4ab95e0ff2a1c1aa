"""A Pyomo solver for strictly convex QPs with bounds only, which keeps its factorization.

Importing this module registers it as `SolverFactory("wellposed_cholesky")`.
"""

from collections.abc import Iterator

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.var import VarData
from pyomo.core.expr import (
    LinearExpression,
    MonomialTermExpression,
    NumericValue,
    ProductExpression,
    SumExpression,
)
from pyomo.opt import SolverResults
from pyomo.repn import generate_standard_repn
from scipy import sparse

from wellposed.models.lcc.codebook.direct import SharedHessian

NAME = "wellposed_cholesky"


@pyo.SolverFactory.register(NAME, doc="Strictly convex QPs with bounds, factorized once")
class CholeskySolver:
    """Solves a model again at the cost of two triangular solves, while its Hessian is unchanged.

    The model may be edited in any way between solves.
    """

    def __init__(self, **_: object) -> None:
        self._objective: _Objective | None = None
        self._key: object = None
        self._hessian: SharedHessian

    def available(self, exception_flag: bool = True) -> bool:
        """True, whatever Pyomo's `exception_flag` is: it needs nothing but SciPy."""
        return True

    def solve(self, model: pyo.ConcreteModel, **_: object) -> SolverResults:
        """Minimize, load the solution into `model`, and return Pyomo's results."""
        objectives = list(model.component_data_objects(pyo.Objective, active=True))
        if len(objectives) != 1 or not objectives[0].is_minimizing():
            raise ValueError(f"{NAME} needs exactly one objective, to be minimized.")
        for row in model.component_data_objects((pyo.Constraint, pyo.SOSConstraint), active=True):
            raise ValueError(f"{NAME} takes bounds only, not the constraint {row.name!r}.")
        if self._objective is None or self._objective.expression is not objectives[0].expr:
            self._objective, self._key = _Objective(objectives[0].expr), None

        variables, r, products = self._objective.now()
        fixed = [variable.fixed for variable in variables]
        free = np.logical_not(fixed)
        if (key := (fixed, products)) != self._key:
            H = self._objective.hessian(len(variables), products)[free]
            self._hessian, self._coupling, self._key = _factorized(H[:, free]), H[:, ~free], key
        r = r[free]
        if any(fixed):
            r -= self._coupling @ [pyo.value(variable) for variable in variables if variable.fixed]
        ended = self._minimize([variable for variable in variables if not variable.fixed], r)
        results = SolverResults()
        results.solver.termination_condition = ended
        results.solver.status = pyo.TerminationCondition.to_solver_status(ended)
        return results

    def _minimize(self, variables: list[VarData], r: np.ndarray) -> pyo.TerminationCondition:
        if not all(variable.is_continuous() for variable in variables):
            raise ValueError(f"{NAME} needs continuous variables.")
        if not np.isfinite(r).all():
            raise ValueError(f"{NAME} needs finite coefficients.")
        bounds = np.array([variable.bounds for variable in variables], float).reshape(-1, 2)
        lower, upper = np.fmax(bounds[:, :1], -np.inf), np.fmin(bounds[:, 1:], np.inf)
        if (lower > upper).any():
            return pyo.TerminationCondition.infeasible
        b, converged = self._hessian.minimize(r[:, None], lower, upper)
        for variable, value in zip(variables, b[:, 0].tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        return pyo.TerminationCondition["optimal" if converged else "maxIterations"]


class _Objective:
    """An expression as bᵀHb - 2rᵀb.

    A variable times a sum of plain multiples of variables cannot be edited, so such terms are read
    once. Any other may hold a parameter or a named expression, and is read at every solve.
    """

    def __init__(self, expression: NumericValue) -> None:
        self.expression, self._others = expression, []
        left, right, self._weights = [], [], []
        for term in _terms(expression):
            if _is_plain_product(term):
                variable, row = term.args
                left += [variable] * row.nargs()
                right += [part.args[1] for part in row.args]
                self._weights += [part.args[0] for part in row.args]
            else:
                self._others.append(term)
        self._variables = {id(variable): variable for variable in left + right}
        number = {key: j for j, key in enumerate(self._variables)}
        self._pairs = [[number[id(variable)] for variable in side] for side in (left, right)]

    def now(self) -> tuple[list[VarData], np.ndarray, list[tuple[int, int, float]]]:
        """The variables, r, and the products beyond those that were read once."""
        parts = generate_standard_repn(SumExpression(self._others))
        if parts.nonlinear_expr is not None:
            raise ValueError(f"{NAME} needs a quadratic objective.")
        paired = [variable for pair in parts.quadratic_vars for variable in pair]
        variables = self._variables | {id(v): v for v in [*parts.linear_vars, *paired]}
        number = {key: j for j, key in enumerate(variables)}
        r = np.zeros(len(variables))
        r[[number[id(variable)] for variable in parts.linear_vars]] = parts.linear_coefs
        products = zip(parts.quadratic_vars, parts.quadratic_coefs, strict=True)
        numbered = [(number[id(u)], number[id(v)], h) for (u, v), h in products]
        return list(variables.values()), -0.5 * r, numbered

    def hessian(self, size: int, products: list[tuple[int, int, float]]) -> sparse.csr_matrix:
        kept = *self._pairs, self._weights
        rows, columns, weights = (kept[i] + [entry[i] for entry in products] for i in range(3))
        H = sparse.csr_matrix((weights, (rows, columns)), shape=(size, size), dtype=float)
        return 0.5 * (H + H.T)


def _terms(expression: NumericValue) -> Iterator[NumericValue]:
    waiting = [expression]
    while waiting:
        if type(term := waiting.pop()) is SumExpression:
            waiting += reversed(term.args)
        else:
            yield term


def _is_plain_product(term: NumericValue) -> bool:
    if type(term) is not ProductExpression:
        return False
    variable, row = term.args
    return (
        isinstance(variable, VarData)
        and type(row) is LinearExpression
        and all(type(p) is MonomialTermExpression and type(p.args[0]) is float for p in row.args)
    )


def _factorized(H: sparse.csr_matrix) -> SharedHessian:
    try:
        return SharedHessian(H)
    except np.linalg.LinAlgError:
        raise ValueError(f"{NAME} needs a strictly convex objective.") from None
