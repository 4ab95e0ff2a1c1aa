"""An audit's findings in plain sentences."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from wellposed.analysis.conflict import Relaxation
from wellposed.analysis.finding import Finding, Reason
from wellposed.modeling.culprits import not_a_number
from wellposed.modeling.declaration import Declaration
from wellposed.modeling.display import count

_SHOWN = 6

AT_A_KINK = (
    "The slope reverses within a tiny step, so the point sits on a kink (as of abs or a norm) and "
    "may still be an optimum. Restate the kink with constraints."
)
STOPPED_EARLY = (
    "The solver was stopped by a limit. To look for conflicting constraints all the same, call "
    "audit(model, solution.values)."
)

_GROUNDS = {
    Reason.VERTEX: "This is a local {optimum}: the active constraints leave no direction in which "
    "to improve.",
    Reason.CURVED: "This is a local {optimum}: the first-order conditions hold, and the objective "
    "curves {worse} along every direction that the active constraints allow.",
    Reason.CURVED_ON_CONE: "This is a local {optimum}: the objective curves {worse} along every "
    "direction that the active constraints allow, the weakly active ones included.",
    Reason.CONVEX: "This is a local {optimum}: the first-order conditions hold, and here the "
    "problem is a convex LP or QP. Other points may be just as good.",
    Reason.NEGATIVE: "This is not a {optimum}: the first-order conditions hold, but the objective "
    "curves {better} along a feasible direction. Solve again from a little way along it.",
    Reason.FLAT: "The first-order conditions hold, but the point is degenerate: second derivatives "
    "cannot tell whether it is a {optimum}.",
    Reason.KINK: "The model is not smooth here (abs, fmin, fmax, if_else or the like), so its "
    "derivatives cannot tell whether this is a {optimum}. Restate the kink with constraints.",
    Reason.FAR: "The residuals are small, but only because the model is nearly flat or badly "
    "scaled: no point close by meets the first-order conditions exactly. Rescale, or solve with a "
    "smaller tol.",
    Reason.CONE_TOO_LARGE: "The first-order conditions hold, but there are too many weakly active "
    "rows to check the curvature along every direction that they allow.",
    Reason.UNCONFIRMED: "The first-order conditions hold and the objective curves {better} along "
    "a tangent, but no better feasible point was found that way.",
}


def listing(labels: Sequence[str]) -> str:
    """A few labels, or how many rows each name has among them."""
    if len(labels) <= _SHOWN:
        return ", ".join(labels)
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(re.sub(r"(\[[^][]*\])?( [<>=]= \S+)?$", "", label, count=1), []).append(
            label
        )
    sizes = Counter({name: len(group) for name, group in groups.items()})
    parts = [
        groups[name][0] if size == 1 else f"{name} ({size:,} rows, first {groups[name][0]})"
        for name, size in sizes.most_common(_SHOWN)
    ]
    more = f" and {len(groups) - _SHOWN:,} more" if len(groups) > _SHOWN else ""
    return ", ".join(parts) + more


def grounds(found: Finding, declared: Declaration, violated: dict[str, float]) -> str:
    """The sentence that gives the verdict and its reason."""
    at, sign = found.at, declared.sign
    if found.reason is Reason.VIOLATED:
        (worst, amount), others = next(iter(violated.items())), len(violated) - 1
        more = f", and {count(others, 'other row')} by less" if others else ""
        return f"The point is infeasible: it violates {worst} by {amount:.3g}{more}."
    if not np.isfinite(at.x).all():
        return "The point cannot be judged: it is itself NaN or infinite."
    if found.reason is Reason.NOT_A_NUMBER:
        culprit = not_a_number(declared, declared.problem(at.x, at.problem.p), at.x, hessians=True)
        culprit = culprit.replace("at the start", "here")
        return f"The point cannot be judged. {culprit or 'A derivative is not a number close by.'}"
    if found.reason is Reason.SLOPE:
        slope = at.stationarity(found.y)
        worst = declared.columns.label(int(np.abs(slope).argmax()))
        if found.residuals.dual < found.residuals.complementarity:
            return "The point is feasible but not stationary: it stops short of a constraint."
        return (
            "The point is feasible but not stationary: no multipliers balance the objective's "
            f"gradient, which is off by {np.abs(slope).max():.3g} in {worst}."
        )
    words = ("minimum", "up", "down") if sign > 0 else ("maximum", "down", "up")
    text = _GROUNDS[found.reason].format(
        **dict(zip(("optimum", "worse", "better"), words, strict=True))
    )
    if found.direction is not None and found.reason not in (Reason.NEGATIVE, Reason.FAR):
        text += " Probably not: better feasible points lie along the improving direction."
    return text


def qualification(found: Finding, vanishing: Sequence[str], dependent: Sequence[str]) -> list[str]:
    """What breaks the constraint qualification, and what follows from that here."""
    causes = [f"the gradient vanishes, or nearly, in {listing(vanishing)}"] if vanishing else []
    if dependent:
        causes.append(f"the gradients of {listing(dependent)} are linearly dependent")
    if not causes:
        return []
    if found.settled:
        effect = "The verdict stands, but their duals are not well determined."
    elif found.reason is Reason.VIOLATED:
        effect = "Solvers tend to stall at such points."
    else:
        effect = (
            "Solvers tend to stall at such points, and even an optimum may have no multipliers."
        )
    return [f"The constraint qualification fails: {'; '.join(causes)}. {effect}"]


def relaxation(found: Relaxation | None, conflict: Sequence[str], linear: bool) -> str:
    """What the search for a feasible point came to."""
    if found is None or not (found.feasible or conflict):
        return "A search for the least violation did not converge."
    if found.feasible:
        return "The model itself is feasible: solve again with start=audit.feasible_point."
    where = "" if linear else " near here"
    if len(conflict) == 1:
        return f"{conflict[0]} cannot hold{where}, even alone."
    needed = " Without any one of them, the others can." if found.minimal else ""
    return f"These cannot all hold{where}: {listing(conflict)}.{needed}"
