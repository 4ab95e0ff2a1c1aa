"""A Pyomo solver for strictly convex QPs with bounds only, which keeps its factorization."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.opt import SolverResults
from pyomo.repn import generate_standard_repn
from scipy import sparse

from wellposed.models.lcc.direct import SharedHessian

NAME = "wellposed_cholesky"


@pyo.SolverFactory.register(NAME, doc="Strictly convex QPs with bounds, factorized once")
class CholeskySolver:
    """Solves a model again at the cost of two triangular solves, while its Hessian is unchanged.

    Mutable parameters and bounds may change between solves. The objective is read again if it is
    replaced, or if a variable is fixed or freed.
    """

    def __init__(self, **_: Any) -> None:
        self._expression: Any = None
        self._fixed: list[bool] = []
        self._everything: list[Any] = []
        self._hessian: SharedHessian | None = None
        self._moving: list[float] = []

    def available(self, exception_flag: bool = True) -> bool:
        """It needs nothing but SciPy."""
        return True

    def solve(self, model: Any, **_: Any) -> Any:
        """Minimize, load the solution into the model, and return Pyomo's results."""
        objectives = list(model.component_data_objects(pyo.Objective, active=True))
        if len(objectives) != 1 or not objectives[0].is_minimizing():
            raise ValueError(f"{NAME} needs exactly one objective, to be minimized.")
        for row in model.component_data_objects(pyo.Constraint, active=True):
            raise ValueError(f"{NAME} takes bounds only, not the constraint {row.name!r}.")
        expression = objectives[0].expr
        if expression is not self._expression or self._fixed != [v.fixed for v in self._everything]:
            self._read(model, expression)
        moving = [pyo.value(self._quadratic[at]) for at in self._mutable]
        if self._hessian is None or moving != self._moving:
            self._hessian, self._moving = self._factorize(), moving
        r = np.zeros((len(self._variables), 1))
        r[self._linear_at, 0] = [-0.5 * pyo.value(term) for term in self._linear]
        bounds = np.array([variable.bounds for variable in self._variables], float)
        lower = np.nan_to_num(bounds[:, :1], nan=-np.inf)
        upper = np.nan_to_num(bounds[:, 1:], nan=np.inf)
        results, ended = SolverResults(), pyo.TerminationCondition.infeasible
        if (lower <= upper).all():
            b, converged = self._hessian.minimize(r, lower, upper)
            for variable, value in zip(self._variables, b[:, 0].tolist(), strict=True):
                variable.set_value(value, skip_validation=True)
            ended = pyo.TerminationCondition["optimal" if converged else "maxIterations"]
        results.solver.termination_condition = ended
        results.solver.status = pyo.TerminationCondition.to_solver_status(ended)
        return results

    def _read(self, model: Any, expression: Any) -> None:
        parts = generate_standard_repn(expression, compute_values=False)
        if not parts.is_quadratic():
            raise ValueError(f"{NAME} needs a quadratic objective.")
        paired = [variable for pair in parts.quadratic_vars for variable in pair]
        self._variables = list({id(v): v for v in [*parts.linear_vars, *paired]}.values())
        if not all(variable.is_continuous() for variable in self._variables):
            raise ValueError(f"{NAME} needs continuous variables.")
        number = {id(variable): j for j, variable in enumerate(self._variables)}
        self._pairs = np.reshape([number[id(variable)] for variable in paired], (-1, 2)).T
        self._linear_at = np.array([number[id(v)] for v in parts.linear_vars], int)
        self._linear, self._quadratic = parts.linear_coefs, parts.quadratic_coefs
        self._mutable = [at for at, h in enumerate(self._quadratic) if type(h) is not float]
        self._hessian = None
        self._everything = list(model.component_data_objects(pyo.Var))
        self._expression, self._fixed = expression, [v.fixed for v in self._everything]

    def _factorize(self) -> SharedHessian:
        halves = 0.5 * np.array([h if type(h) is float else pyo.value(h) for h in self._quadratic])
        H = sparse.csr_matrix((halves, self._pairs), shape=(len(self._variables),) * 2)
        try:
            return SharedHessian(H + H.T)
        except np.linalg.LinAlgError:
            raise ValueError(f"{NAME} needs a strictly convex objective.") from None
