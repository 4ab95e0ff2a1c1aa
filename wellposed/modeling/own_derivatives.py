"""A user's own derivatives, checked against the term that they claim to be of."""

from dataclasses import replace

import casadi as ca
import numpy as np

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.parts import Parts
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import directional
from wellposed.nlp.point import jitter
from wellposed.nlp.problem import Problem
from wellposed.nlp.sizes import size_at
from wellposed.nlp.tolerances import HIDDEN_ROUNDING, TOLERANCE

_AGREE = 10 * TOLERANCE  # Finite differences are good to this share, and a slip is not.


def _along(declared: Declaration, name: str) -> Compiled:
    """A term with its first and second derivative along a direction, which needs no matrix."""
    if (key := f"along {name}") not in declared.built:
        term, v = ca.densify(declared.terms[name]), ca.MX.sym("v", declared.columns.size)
        slope = directional(term, declared.x, v)
        found = ca.vertcat(term, slope, directional(slope, declared.x, v))
        declared.built[key] = Compiled([declared.x, declared.p, v], ca.densify(found))
    along: Compiled = declared.built[key]
    return along


@np.errstate(all="ignore")
def mismatches(declared: Declaration, problem: Problem, x: Floats) -> dict[str, str]:
    """For each term whose own functions disagree with it at x, the first of them that does."""
    wrong = {}
    for name in declared.derivatives:
        term, move = declared.structured(name), size_at(problem, x) * jitter(len(x), 7)
        exact, v = _along(declared, name)(x, problem.p, move), move[term.columns]
        g, H = term.gradient(x, problem.p), term.hessian(x, problem.p)
        change = np.abs(g) @ np.abs(v) + abs(exact[2])
        allowed = _AGREE * np.array([change + abs(exact[0]), change, change])
        own = np.array([term.value(x, problem.p), g @ v, v @ H @ v])
        off = np.abs(own - exact) > allowed + HIDDEN_ROUNDING * abs(exact[0])
        if off.any():
            wrong[name] = ("value", "gradient", "hessian")[off.argmax()]
    return wrong


def check(declared: Declaration, problem: Problem, x: Floats) -> bool:
    """Raise if a value or a gradient is wrong at x. Return whether the Hessians are exact too."""
    wrong = mismatches(declared, problem, x)
    for name, what in wrong.items():
        if what != "hessian":
            raise ValueError(
                f"The {what} that was set for the term {name!r} is not that of the term. "
                "model.check_derivatives() gives the error."
            )
    return not wrong


def trusted(declared: Declaration, problem: Problem, x: Floats) -> tuple[Declaration, Problem]:
    """The model with CasADi's derivatives in place of the user's, if those are wrong at x."""
    if not mismatches(declared, problem, x):
        return declared, problem
    plain = Declaration(replace(Parts(**declared.copied()), derivatives={}))
    return plain, plain.problem(problem.x0, problem.p)
