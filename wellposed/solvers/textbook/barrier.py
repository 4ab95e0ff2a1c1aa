"""The logarithmic barrier method for min f(x) subject to h(x) = 0 and c(x) <= 0.

Minimize f - μ Σ log(-c) + ‖h‖² / 2μ for ever smaller μ, from a point with c < 0. Bounds are among
the c. The minimizers form the central path, on which each multiplier times its slack is μ.
"""

from typing import Any

import casadi as ca

from wellposed._types import Floats
from wellposed.nlp.problem import Problem, Result
from wellposed.solvers.run import Run
from wellposed.solvers.textbook import outer

TRAITS = outer.TRAITS
MARGINS = (1e-1, 1e-3, 1e-5, 1e-7)  # how far inside phase one aims, until the region has room


def barrier(h: Any, c: Any, mu: Any) -> Any:
    return -mu * ca.sum1(ca.log(-c)) + ca.sumsqr(h) / (2 * mu)


def shortfall(h: Any, c: Any, margin: Any) -> Any:
    return ca.sumsqr(ca.fmax(c / margin + 1, 0))


def phase_one(loop: outer.Loop, x: Floats) -> Floats | None:
    """A point with c < 0, if one can be found."""
    for margin in MARGINS:
        if (loop.values(x)[1] < 0).all():
            break
        found = loop.minimize(shortfall, x, margin, objective=False)
        x = x if found is None else found[0]
    return x if (loop.values(x)[1] < 0).all() else None


def solve(problem: Problem, run: Run) -> Result:
    mu, factor = outer.options(run, mu=1.0, factor=10.0)
    loop = outer.Loop(problem, run, "μ", bounds_as_rows=True)
    if (x := phase_one(loop, loop.begin())) is None:
        return loop.without_interior()
    while loop.goes_on(1 / mu):
        if (found := loop.minimize(barrier, x, mu)) is None:
            mu /= outer.TOO_WEAK  # The objective fell faster than the penalty on h rose.
            continue
        x, h, c = found
        nu, lam = h / mu, -mu / c
        loop.record(x, mu, nu, lam)
        if outer.largest(h, lam * c) <= run.tol:
            return loop.converged()
        mu /= factor
    return loop.stopped()
