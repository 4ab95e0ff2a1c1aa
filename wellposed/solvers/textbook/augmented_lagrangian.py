"""The method of multipliers for min f(x) subject to h(x) = 0 and c(x) <= 0.

Shift each constraint by its multiplier estimate over ρ, penalize it, and update the estimates from
the minimizer. As they converge the shifts do the work, so ρ can stay finite.
"""

from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np

from wellposed.nlp.problem import Problem, Result
from wellposed.solvers.run import Run
from wellposed.solvers.textbook import outer

TRAITS = replace(outer.TRAITS, warm_duals=True)
PROGRESS = 0.25  # ρ stays as it is while each step leaves at most this share of the error.


def augmentation(h: Any, c: Any, rho: Any, nu: Any, lam: Any) -> Any:
    equalities = ca.dot(nu, h) + rho / 2 * ca.sumsqr(h)
    inequalities = (ca.sumsqr(ca.fmax(lam + rho * c, 0)) - ca.sumsqr(lam)) / (2 * rho)
    return equalities + inequalities


def solve(problem: Problem, run: Run) -> Result:
    rho, factor = outer.options(run, rho=1.0, factor=10.0)
    loop = outer.Loop(problem, run, "ρ")
    x, (nu, lam), before = loop.begin(), loop.first_multipliers(), np.inf
    while loop.goes_on(rho):
        if (found := loop.minimize(augmentation, x, rho, nu, lam)) is None:
            rho *= outer.TOO_WEAK  # The objective fell faster than the penalty rose.
            continue
        x, h, c = found
        error = outer.largest(h, np.maximum(c, -lam / rho))  # violation and complementarity
        nu, lam = nu + rho * h, np.maximum(lam + rho * c, 0)
        loop.record(x, rho, nu, lam)
        if error <= run.tol:
            return loop.converged()
        if error > PROGRESS * before:
            rho *= factor
        before = error
    return loop.stopped()
