"""The quadratic penalty method for min f(x) subject to h(x) = 0 and c(x) <= 0.

Minimize f + ρ/2 (‖h‖² + ‖max(c, 0)‖²) for ever larger ρ. Each minimizer violates a constraint by
about its multiplier over ρ, so ρ must grow without limit, and the Hessian's condition with it.
"""

from typing import Any

import casadi as ca
import numpy as np

from wellposed.nlp.problem import Problem, Result
from wellposed.solvers.run import Run
from wellposed.solvers.textbook import outer

TRAITS = outer.TRAITS


def penalty(h: Any, c: Any, rho: Any) -> Any:
    return rho / 2 * (ca.sumsqr(h) + ca.sumsqr(ca.fmax(c, 0)))


def solve(problem: Problem, run: Run) -> Result:
    rho, factor = outer.options(run, rho=1.0, factor=10.0)
    loop = outer.Loop(problem, run, "ρ")
    x = loop.begin()
    while loop.goes_on(rho):
        if (found := loop.minimize(penalty, x, rho)) is None:
            rho *= outer.TOO_WEAK  # The objective fell faster than the penalty rose.
            continue
        x, h, c = found
        nu, lam = rho * h, rho * np.maximum(c, 0)
        loop.record(x, rho, nu, lam)
        if outer.largest(h, np.maximum(c, 0)) <= run.tol:
            return loop.converged()
        rho *= factor
    return loop.stopped()
