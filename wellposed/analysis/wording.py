"""An audit's findings in plain sentences."""

import re
from collections.abc import Sequence

import numpy as np

from wellposed._display import some
from wellposed.declaration.declaration import Declaration
from wellposed.frontend.display import count
from wellposed.modeling.evaluation_errors import not_a_number
from wellposed.verify.conflict import Relaxation
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.verdict import Verdict

_SHOWN = 6
_ENTRY = re.compile(r"(\[[^][]*\])?( [<>=]= \S+)?$")  # what follows a name in a label
AT_A_KINK = (
    "The slope reverses within a tiny step, so the point sits on a kink (as of abs or a norm) and "
    "may still be an optimum."
)
ONE_OF_MANY = "It is one of many: other feasible points beside it are exactly as good."
RESTATE = "Restate the kink with constraints: for |x|, minimize t with t >= x and t >= -x."
STOPPED_EARLY = (
    "The solver was stopped by a limit. To look for conflicting constraints all the same, call "
    "audit(model, solution.values)."
)

UNBOUNDED = (
    "The model is unbounded: the objective improves without limit along feasible points. Look for "
    "a missing bound or constraint, or a wrong sign."
)
ROUNDED = "If the point was rounded to a few digits, raise the tolerance."

_GROUNDS = {
    Reason.VERTEX: "This is a {scope} {optimum}: the active constraints leave no direction in "
    "which to improve.",
    Reason.CURVED: "This is a {scope} {optimum}: the KKT conditions hold, and the {curved} curves "
    "{worse} along every direction that the active constraints allow.",
    Reason.CURVED_ON_CONE: "This is a {scope} {optimum}: the KKT conditions hold, and the {curved} "
    "curves {worse} along every direction that the active constraints allow, even where one with "
    "a dual of zero is left.",
    Reason.CONVEX: "This is a {scope} {optimum}: the KKT conditions hold, and that is enough, "
    "since the objective and the active constraints form a convex problem. Other points may be "
    "just as good.",
    Reason.FLOOR: "This is a {scope} {optimum}: second derivatives cannot tell, but the objective "
    "has the best value that its form allows, as a sum of even powers has at zero.",
    Reason.MANIFOLD: "This is a {scope} {optimum}, and one of many: it lies on a curve or surface "
    "of equally good points, and the {curved} curves {worse} away from that.",
    Reason.VALLEY: "This is a {scope} {optimum}: the second derivative is zero in one direction, "
    "but the best points to either side along it are worse.",
    Reason.DUALITY: "This is a {scope} {optimum}: it is feasible, and a solution of the dual "
    "problem, which we have checked, has the same value.",
    Reason.NOISE: "Differences cannot tell whether this is a {optimum}: the black boxes are too "
    "noisy, too flat or not smooth here, or have too many variables.",
    Reason.ILL_CONDITIONED: "The KKT errors are small, but the model is too ill-conditioned to "
    "tell whether this is a {optimum}: in some direction, rounding errors hide the second "
    "derivative. Restate the model, as by subtracting the mean from the data of a fit.",
    Reason.NEGATIVE: "This is not a {optimum}: the KKT conditions hold, but the {curved} curves "
    "{better} along a direction that the active constraints allow. Solve again from a little way "
    "along it.",
    Reason.FLAT: "The KKT conditions hold, but the second derivative is zero in some direction, as "
    "that of x**3 is at 0, or too small beside the others to tell from rounding. So derivatives "
    "cannot tell whether this is a {optimum}.",
    Reason.PLATEAU: "The KKT conditions hold, but only because a variable has gone so far that "
    "its effect rounds to zero, as that of k does in exp(-k). This is probably no {optimum}: "
    "bound it, or call solve() with no solver.",
    Reason.KINK: "The model is not smooth here, so its derivatives cannot tell whether this is a "
    "{optimum}.",
    Reason.FAR: "The KKT errors are small, but only because the model is nearly flat or badly "
    "scaled: Newton's method still has a way to go, most of all in {variable}. Solve with a "
    "smaller tol.",
    Reason.CONE_TOO_LARGE: "The KKT conditions hold, but too many active constraints have a dual "
    "of zero to check the second derivative along every direction that they allow.",
    Reason.UNCONFIRMED: "The KKT conditions hold and the {curved} curves {better} along a tangent "
    "to the active constraints, but no better feasible point was found that way.",
}

REMARKED = Reason.COARSE_MESH, Reason.JUMP  # The remark of the finding says it all.


def listing(labels: Sequence[str]) -> str:
    """A few labels, or how many entries each name has among them."""
    if len(labels) <= _SHOWN:
        return ", ".join(labels)
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(_ENTRY.sub("", label, count=1), []).append(label)
    parts = [
        group[0] if len(group) == 1 else f"{name} ({len(group):,} entries, first {group[0]})"
        for name, group in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
    return some(parts, _SHOWN)


def grounds(found: Finding, declared: Declaration, violated: dict[str, float]) -> str:
    """The sentence that gives the verdict and its reason."""
    at, sign = found.at, declared.sign
    if found.verdict is Verdict.INFEASIBLE:
        (worst, amount), others = next(iter(violated.items())), len(violated) - 1
        more = f", and {count(others, 'other constraint')} by less" if others else ""
        return f"The point is infeasible: it violates {worst} by {amount:.3g}{more}."
    if found.reason in REMARKED:
        return found.remark
    if not np.isfinite(at.x).all():
        return "The point cannot be judged: it is itself NaN or infinite."
    if found.reason is Reason.NOT_A_NUMBER:
        culprit = not_a_number(declared, declared.problem(at.x, at.problem.p), at.x, hessians=True)
        culprit = culprit.replace("at the start", "here")
        return f"The point cannot be judged. {culprit or 'A derivative is not a number close by.'}"
    if found.reason is Reason.SLOPE:
        slope = at.stationarity(found.y)
        entry = int(np.abs(slope * at.size).argmax())
        if found.residuals.dual < found.residuals.complementarity:
            return "The point is feasible but not stationary: it stops short of a constraint."
        return (
            "The point is feasible but not stationary: no multipliers balance the objective's "
            f"gradient, which is off by {abs(slope[entry]):.3g} in {declared.columns.label(entry)}."
        )
    optimum, worse, better = ("minimum", "up", "down") if sign > 0 else ("maximum", "down", "up")
    variable = ""
    if found.reason is Reason.FAR and found.near is not None:
        farthest = np.fmax(found.near.distances, found.near.harms).argmax()
        variable = declared.columns.label(int(farthest))
    scope = "global" if found.convex else "local"
    curved = "Lagrangian" if at.problem.m else "objective"
    text = _GROUNDS[found.reason].format(
        curved=curved, optimum=optimum, worse=worse, better=better, scope=scope, variable=variable
    )
    if found.convex:
        text += f" No point anywhere is better, because the model is {found.convex}."
    if found.direction is not None and found.reason not in (Reason.NEGATIVE, Reason.FAR):
        text += " Probably not: better feasible points lie along the improving direction."
    return text


def basis(found: Finding, declared: Declaration) -> list[str]:
    """What else the verdict rests on."""
    sentences = []
    if found.corners:
        sentences.append(
            f"It has {count(found.corners, '2-norm')} at zero, and no slope leads out of that "
            "corner."
        )
    if found.differences:
        sentences.append(
            f"This rests on differences of {some([repr(name) for name in declared.boxes])}, with a "
            f"tolerance of {found.differences:.0e} for their noise."
        )
    return sentences


def excused(violations: dict[str, float]) -> str:
    """A violation that counts as none, though it is not small as a number."""
    worst, amount = next(iter(violations.items()))
    return (
        f"The point is {amount:.3g} outside {worst}, which is within the tolerance for terms of "
        "that constraint's size. If so little matters, lower the tolerance."
    )


def left_to_gain(amount: float) -> str:
    return (
        f"The exact optimum beside this point differs by {amount:.3g} in the objective, which is "
        "within the tolerance. If so little matters, lower the tolerance."
    )


def narrow_miss(amount: float, share: float) -> str:
    return (
        f"The model misses feasibility by very little: those constraints can hold to within "
        f"{amount:.2g}, which is {share:.0e} of their terms. Look for rounded data or a limit that "
        "is just short."
    )


def qualification(found: Finding, vanishing: Sequence[str], dependent: Sequence[str]) -> list[str]:
    """What breaks the constraint qualification, and what follows from that here."""
    causes = [f"the gradient vanishes, or nearly, in {listing(vanishing)}"] if vanishing else []
    if dependent:
        causes.append(f"the gradients of {listing(dependent)} are linearly dependent")
    if not causes:
        return []
    if found.settled:
        effect = "The verdict stands, but their duals are not well determined."
    elif found.verdict is Verdict.INFEASIBLE:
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


def integer_conflict(conflict: Sequence[str], minimal: bool) -> str:
    needed = " Without any one of them, the others can." * (minimal and len(conflict) > 1)
    return (
        "By the solver's search, these cannot all hold for whole numbers within their bounds: "
        f"{listing(conflict)}.{needed}"
    )
