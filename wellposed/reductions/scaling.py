"""Units in which a solver's absolute tolerances mean what our relative ones do."""

import numpy as np

from wellposed.nlp import sizes
from wellposed.nlp.equilibration import linear_units
from wellposed.nlp.point import Point, positive
from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Units
from wellposed.nlp.residuals import Balance
from wellposed.nlp.tolerances import ORDINARY, VISIBLE
from wellposed.solvers.run import Run
from wellposed.verify.first_order import model_at


@np.errstate(all="ignore")
def first_units(problem: Problem) -> Units | None:
    """Units for a first attempt, where the model's own are known to be far from its sizes."""
    if (units := linear_units(problem)) or problem.nominal is None:
        return units
    known = problem.nominal[problem.nominal > 0]
    if ((ORDINARY[0] <= known) & (known <= 1 / ORDINARY[0])).all():
        return None
    # They are kept, so that a loop of solves can keep the solver that works in them.
    key, units = problem.functions.cache.get("nominal units", (None, None))
    if key != problem.nominal.tobytes():
        at, columns = Point(problem, problem.x0), sizes.size_at(problem, problem.x0)
        objective = float(np.nan_to_num(np.abs(at.gradient) @ columns, posinf=0)) or 1.0
        units = Units(objective, columns, positive(at.change(columns))[: problem.m])
        problem.functions.cache["nominal units"] = problem.nominal.tobytes(), units
    return units


@np.errstate(all="ignore")
def units_at(balance: Balance, run: Run, *, zoom: bool = True) -> Units | None:
    """The units that equilibrate the derivatives at a point; None where these are not numbers.

    With `zoom` they are then made smaller together, until what is left to do there is large
    enough for a solver to see. That leaves the Hessian and the Jacobian as they are.
    """
    at, m = balance.at, balance.at.problem.m
    local = model_at(balance, np.repeat([1.0, 0.0], [m, len(at.x)]), run)
    if not local.finite:
        return None
    unit, _, columns = local.scales
    rows = at.change(columns)
    rows = np.where(rows > 0, rows, positive(at.violation))
    if zoom:
        level, outside = np.abs(at.x / columns).max(), (at.excess / rows).max()
        left = max(np.abs(balance.imbalance * columns).max() / unit, outside)
        gap = np.sqrt(balance.gaps.max() / unit)
        wanted = max(left / VISIBLE, gap / VISIBLE**0.5, VISIBLE * level)
        # They grow only where a row needs a move that is far longer than the variables' sizes.
        factor = min(max(1.0, outside), wanted, max(level, left, gap)) or 1.0
        unit, columns, rows = unit * factor**2, columns * factor, rows * factor
    every = np.concatenate([[unit], columns, rows])
    return Units(unit, columns, rows[:m]) if (np.isfinite(every) & (every > 0)).all() else None
