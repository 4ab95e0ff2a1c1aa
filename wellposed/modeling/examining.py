"""Examine a point of a model with kinks through its smooth model, which has the same optima."""

from dataclasses import replace

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.modeling import own_derivatives
from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import reach
from wellposed.reductions.chain import reformulated
from wellposed.reductions.kinks.advice import advice
from wellposed.reductions.reformulation import Reformulated, source
from wellposed.strategy import staged
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.staged.stages import Examined
from wellposed.verify.constraint_qualification import activity
from wellposed.verify.finding import Reason
from wellposed.verify.verdict import Verdict


def own_entries(declared: Declaration) -> Mask:
    """Among the rows and then the variables, those that the user declared."""
    own = source(declared)
    pairs = (declared.rows, own.rows), (declared.columns, own.columns)
    return np.concatenate([np.arange(every.size) < some.size for every, some in pairs])


def kinks_near(examined: Examined, tolerance: float) -> str:
    """Advice that names the kinks which are left beside the point."""
    at = examined.found.at
    margin = reach(tolerance) * at.size
    return advice(examined.declared, at.problem.p, at.x - margin, at.x + margin, rewrote=True)


def _through(
    declared: Declaration, problem: Problem, x: Floats, y: Floats | None, tolerance: float
) -> Examined:
    if not isinstance(declared, Reformulated):
        return staged.examined(declared, problem, x, y, tolerance)
    posed = declared.reduction(problem).problem
    model, found = staged.examined(declared, posed, declared.point(x), y, tolerance)
    return Examined(model, replace(found, convex="") if declared.skips_nan else found)


def examined_outcome(
    declared: Declaration, problem: Problem, outcome: Outcome, tolerance: float
) -> Examined:
    """Examine where a solve ended, unless it has done so itself."""
    known = tolerance == outcome.tolerance and reformulated(declared, problem.p) is None
    if known and outcome.finding is not None:
        return Examined(declared, outcome.finding)
    y = np.append(outcome.y, outcome.z)
    given = y if np.isfinite(y).all() else None
    declared, found = examined(declared, problem, outcome.x, given, tolerance, outcome)
    if outcome.status is Status.UNBOUNDED and found.verdict is Verdict.LOCAL_OPTIMUM:
        found = replace(found, reason=Reason.UNBOUNDED, convex="")
    return Examined(declared, found)


def examined(
    declared: Declaration,
    problem: Problem,
    x: Floats,
    y: Floats | None,
    tolerance: float,
    outcome: Outcome | None = None,
) -> Examined:
    """Examine x, with the multipliers `y` of the declared rows and bounds if there are any."""
    if outcome is None:
        declared.forget()
    declared, problem = own_derivatives.trusted(declared, problem, x)
    if (smooth := reformulated(declared, problem.p)) is None:
        return _through(declared, problem, x, y, tolerance)
    inner = outcome.inner if outcome else None
    if inner and inner.finding and inner.finding.isolated and tolerance == inner.tolerance:
        found = inner.finding
        return Examined(smooth, replace(found, convex="") if smooth.skips_nan else found)
    first = _through(
        smooth, problem, x, smooth.multipliers(y, inner.y if inner else None), tolerance
    )
    found = first.found
    if (
        found.isolated
        or (found.local is None and found.convex)
        or found.verdict not in (Verdict.LOCAL_OPTIMUM, Verdict.UNDECIDED)
    ):
        return first
    # A variable for a kink that nothing presses on is free to rise, which looks like a flat
    # optimum. Such a kink is best left as it was declared.
    with np.errstate(all="ignore"):
        _, active, weak = activity(found, tolerance)
    narrow = smooth.narrowed(active & ~weak) if first.declared is smooth else smooth
    if narrow is smooth:
        return first
    second = _through(narrow, problem, x, None, tolerance)
    if found.verdict is Verdict.UNDECIDED:
        return second if second.found.settled else first
    if not second.found.isolated:
        return first
    return Examined(
        second.declared, replace(second.found, convex=found.convex or second.found.convex)
    )
