"""A global optimum of a cone program, by weak duality.

For any w, any z in the dual cone and every feasible u, with s = b - Av and r = Pw + q + A'z,

    f(v) - f(u) <= z's + ½ (v - w)'P(v - w) + r'(v - u).
"""

import numpy as np

from wellposed._types import Floats
from wellposed.nlp.cones import ConeProgram
from wellposed.nlp.point import Point, ratio
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import Residuals, infeasibility
from wellposed.nlp.tolerances import CLEAR, EXACT, HIDDEN_ROUNDING, MARGIN, ROUNDING, shortfall
from wellposed.verify.finding import Finding, Reason


def _agrees(program: ConeProgram, at: Point, v: Floats) -> bool:
    """Whether the matrices give the values that the model's own code does."""
    whole = np.append(v, 1)
    found, terms = program.outputs @ whole, abs(program.outputs) @ np.abs(whole)
    found[0] += whole @ program.hessian @ whole / 2
    terms[0] += np.abs(whole) @ abs(program.hessian) @ np.abs(whole)
    terms += np.append(np.nan_to_num(np.abs(at.gradient)) @ np.abs(at.x), at.terms[: at.problem.m])
    return bool(
        (
            np.abs(found - np.append(at.objective, at.values[: at.problem.m]))
            <= CLEAR * EXACT * terms
        ).all()
    )


@np.errstate(all="ignore")
def by_duality(
    problem: Problem, program: ConeProgram, x: Floats, tolerance: float
) -> Finding | None:
    """That x is a global optimum, if it is feasible and the certificate leaves no gap."""
    if program.certificate is None:
        return None
    at, form, v, (w, z) = Point(problem, x), program.cones, program.point(x), program.certificate
    z, flat = z.copy(), form.zeros + form.signs
    z[form.zeros : flat] = np.maximum(z[form.zeros : flat], 0)
    z[form.heads] = np.maximum(z[form.heads], form.tails(z))
    A, blocks = abs(form.A), np.append(np.arange(flat), form.heads)
    products = np.add.reduceat(z * (form.b - form.A @ v), blocks) if len(blocks) else np.zeros(0)
    gap = np.abs(products).sum() + abs((v - w) @ form.P @ (v - w)) / 2
    rest = np.abs(form.P @ w + form.q + form.A.T @ z)
    forces, terms = (
        abs(form.P) @ np.abs(w) + np.abs(form.q) + A.T @ np.abs(z),
        A @ np.abs(v) + np.abs(form.b),
    )
    # A force that is not balanced may act over as long a move as any row takes to notice.
    lengths, entries = np.append(at.size, np.zeros(len(v) - len(x))), A.tocoo()
    np.maximum.at(
        lengths, entries.col, ratio(terms[entries.row] * (entries.data > 0), entries.data)
    )
    unmet = (rest + ROUNDING * forces) @ np.maximum(
        np.abs(v), lengths * (rest > tolerance * forces)
    )
    # An optimum of zero has no size of its own, and is known up to the rounding of its terms.
    inner = np.add.reduceat(terms, form.heads) @ z[form.heads] if len(form.sizes) else 0
    floor = CLEAR * HIDDEN_ROUNDING * (np.abs(form.q) @ np.abs(v) + inner)
    unit = max(MARGIN * shortfall(tolerance) * problem.magnitude(at.objective), floor) / tolerance
    primal = float(infeasibility(at, tolerance).max())
    residuals = Residuals(primal, *ratio(np.array([unmet, gap]), np.array(unit)).tolist())
    if not (residuals.within(tolerance) and _agrees(program, at, v)):
        return None
    none = np.zeros(len(at.lower), bool)
    return Finding(
        Reason.DUALITY,
        at,
        program.duals @ z,
        residuals,
        False,
        none,
        convex="a second-order cone program",
    )
