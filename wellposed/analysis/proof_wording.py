"""A proof, or the lack of one, in plain sentences."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

from wellposed._types import Indices
from wellposed.analysis.wording import listing
from wellposed.declaration.declaration import Declaration
from wellposed.frontend.display import count
from wellposed.verify.proof.failure import OBJECTIVE, Cause, NoProof
from wellposed.verify.proof.kkt import MAX_UNKNOWNS
from wellposed.verify.proof.prove import Proof
from wellposed.verify.proof.sweep import MAX_OPERANDS

_DIGITS = 15  # A double holds this many whole decimal digits.

_RESTATE = "Restate a kink with constraints, as model.reformulated() does."
_FAILURES = {
    Cause.TOO_LARGE: f"The model is too large: a proof takes at most {MAX_UNKNOWNS:,} variables "
    "and active constraints together.",
    Cause.TOO_LONG: "The model's expressions are too long: a proof takes at most "
    f"{MAX_OPERANDS:,} operands, and about a minute's work on second derivatives.",
    Cause.BLACK_BOX: "The black box {operation!r} cannot be evaluated in interval arithmetic.",
    Cause.FRACTIONAL: "The point is not a whole number in {names}.",
    Cause.INFEASIBLE: "The point is not feasible: it violates {rows}.",
    Cause.NOT_A_NUMBER: "The model or a derivative of it is not a finite number at this point.",
    Cause.NOT_STATIONARY: "The point is not stationary, or not nearly enough to find a KKT point "
    "beside it. Solve further or, if it was rounded, raise the tolerance.",
    Cause.NOT_OPTIMUM: "The audit finds better feasible points beside this one.",
    Cause.ROUGH: f"The point may lie on a kink or a domain's edge of {{rows}}. {_RESTATE}",
    Cause.OPAQUE: "An operation in {rows} cannot be evaluated in interval arithmetic: {operation}.",
    Cause.KINK: "Right beside the point lies a kink or a jump of {operation} in {rows}, "
    f"where there are no derivatives to bound. {_RESTATE}",
    Cause.EDGE: "Right beside the point lies the edge of the domain of {operation} in {rows}, "
    "where a value or a derivative is not finite.",
    Cause.DEPENDENT: "The gradients of {rows} are linearly dependent, or too nearly so to tell. "
    "Then the multipliers are not unique, and the proof needs them to be.",
    Cause.FLAT: "The second derivative is zero, or too close to it to tell, along a direction "
    "that moves {names}. An optimum here is degenerate, or one of many.",
    Cause.ZERO_MULTIPLIER: "The multiplier of {rows} is zero, or too close to it to prove its "
    "sign: the constraint is active, but loosening it gains nothing.",
    Cause.TOUCHING: "The point lies on {rows}, so rounding hides whether that holds. It is active, "
    "but has a zero multiplier or depends on other active constraints.",
    Cause.WRONG_SIGN: "In exact arithmetic the multiplier of {rows} has the wrong sign, so the "
    "objective improves away from it.",
    Cause.VIOLATED: "In exact arithmetic the stationary point violates {rows}, if only slightly.",
    Cause.CURVATURE: "In exact arithmetic the Lagrangian curves the wrong way along the active "
    "constraints: the KKT point beside this one is a saddle.",
    Cause.FAR: "Newton's method leads away from this point, so it is not beside an optimum that "
    "can be proved. Solve with a smaller tol.",
}


def digits(lower: float, upper: float) -> str:
    """The leading digits to which every number of an enclosure rounds."""
    if lower == upper and Decimal(text := f"{lower + 0.0:.{_DIGITS}g}") == Decimal(lower):
        return f"{text} exactly"
    if not lower <= 0 <= upper:
        for number in range(_DIGITS, 0, -1):
            if (text := f"{lower:#.{number}g}") == f"{upper:#.{number}g}":
                return text.replace(".e", "e").rstrip(".")
    return f"0 ± {Context(1, ROUND_CEILING).create_decimal(max(-lower, upper)):.0e}"


def names(declared: Declaration, indices: Sequence[int] | Indices) -> list[str]:
    """The names of entries among the objective, the rows and the variables."""
    m = declared.rows.size
    return [
        "the objective"
        if k == OBJECTIVE
        else declared.rows.label(k)
        if k < m
        else declared.columns.label(k - m)
        for k in map(int, indices)
    ]


def rows(declared: Declaration, indices: Sequence[int] | Indices) -> list[str]:
    """The same, where a variable stands for its bound."""
    found = zip(names(declared, indices), indices, strict=True)
    return [name if k < declared.rows.size else f"the bound on {name}" for name, k in found]


def failure(found: NoProof, declared: Declaration) -> str:
    cause = _FAILURES[found.cause].format(
        names=listing(names(declared, found.rows)),
        rows=listing(rows(declared, found.rows)),
        operation=found.operation,
    )
    return f"{cause} This is no verdict; the audit gives one."


def _optimum(declared: Declaration) -> str:
    return "minimum" if declared.sign > 0 else "maximum"


def claim(proof: Proof, declared: Declaration, fixed: Sequence[str]) -> str:
    optimum = _optimum(declared)
    text = (
        "tiny box of values around the answer, given by its .box, holds exactly one "
        f"KKT point, and it is a strict local {optimum}"
    )
    if fixed:
        return (
            f"With the integer variables ({listing(fixed)}) fixed at their values, a {text} of "
            "the model that is left. Other whole numbers may be better."
        )
    if proof.convex:
        return f"A {text}. The model is convex, so it is the only global one."
    return f"A {text}. The model is not proved to be convex, so a better one may lie elsewhere."


def steps(proof: Proof, declared: Declaration, fixed: Sequence[str]) -> list[str]:
    point, m = proof.point, declared.rows.size
    active = rows(declared, np.flatnonzero(point.side[:m]))
    held = names(declared, m + np.flatnonzero(point.side[m:] * ~point.fixed))
    constant = names(declared, m + np.flatnonzero(point.fixed))
    guess = [f"{listing(active)} as active"] * bool(active)
    guess += [f"{listing(held)} at {'its bound' if len(held) == 1 else 'their bounds'}"] * bool(
        held
    )
    guess += [f"{listing(constant)} as fixed"] * bool(constant)
    found = [f"Take {' and '.join(guess) or 'no constraint or bound as active'}."]
    if unknowns := point.free + point.active:
        kinds = [count(point.free, "free variable")]
        kinds += [count(point.active, "multiplier")] * bool(point.active)
        found[0] += f" The KKT conditions are then {count(unknowns, 'equation')} in "
        found[0] += f"{' and '.join(kinds)}."
        found.append(
            "In suitable coordinates, a Newton step maps a cube inside the box into itself, and at "
            "least halves every distance in the box (Krawczyk's test). So the equations have "
            "exactly one solution there."
        )
    found.append(
        "At that point each active inequality has a multiplier strictly above zero, and every "
        "other constraint and bound holds. So it is a KKT point."
    )
    if point.free == point.active:
        curvature = "The active constraints are independent, and leave no direction free."
    else:
        curvature = (
            f"Every KKT matrix over the box has {point.free:,} positive and {point.active:,} "
            "negative eigenvalues (Sylvester's law of inertia), so the Lagrangian"
            f"{'' if declared.sign > 0 else ' of the negated objective'} curves upwards in every "
            "direction that the active constraints allow."
        )
    found.append(f"{curvature} So it is a strict local {_optimum(declared)}.")
    if proof.convex and not fixed:
        shape = "convex" if declared.sign > 0 else "concave"
        found.append(
            f"By the rules of composition, the objective is {shape} and the feasible set is "
            "convex. So no other point is as good."
        )
    return found
