"""The KKT points of a small model, case by case, as one finds them on paper."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog

from wellposed._display import Captioned, Enumerated
from wellposed._interrupt import interruptible
from wellposed._types import Floats
from wellposed.analysis.naming import named_dual, row_labels
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Values
from wellposed.frontend.display import count
from wellposed.frontend.model import Model
from wellposed.kkt.quadratic_model import curved_rows, is_qp
from wellposed.nlp.point import Point, jitter, positive
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.tolerances import CLEAR, DEPENDENT, EXACT, ROUNDING, TOLERANCE, WIDE
from wellposed.teaching.active_sets import Case, Root, choices, same, scattered
from wellposed.verify.finding import Finding
from wellposed.verify.optimality import examine
from wellposed.verify.verdict import Verdict

MAX_VARIABLES, MAX_CASES = 12, 1000
_SEARCHES, _FEWEST, _MOST = 600, 5, 30  # in all, and for one case
_NOTHING = "no solution found"
_ITERATIONS = 100  # of a solve that only suggests a start
_ALTERNATIVES = 3  # other cases whose multipliers are displayed beside a point's own
_SLOPES = np.geomspace(10 * TOLERANCE, WIDE, 25)  # where a descent is checked, in the sizes


@dataclass(frozen=True, eq=False)
class Candidate:
    """One solution of the equations of one case.

    Attributes:
        active: The inequalities and bounds that the case holds active. At a KKT point they are all
            that hold with equality there.
        values: The point, by variable.
        duals: The multipliers of every constraint and bounded variable, with the signs of
            `Solution.dual`. It is empty for a point that has none.
        objective: The objective's value.
        verdict: The audit's `Verdict` on the point, or NOT_OPTIMUM where that is undecided and the
            objective falls all along a feasible line from it.
        reason: Why it is, or is not, an optimum, and whether it has other multipliers too.
    """

    active: list[str]
    values: dict[str, Any]
    duals: dict[str, Any]
    objective: float
    verdict: Verdict
    reason: str


_Line = tuple[Candidate, list[object]]


class KKTPoints(Enumerated[Candidate]):
    """The KKT points, best first. It displays with every other case below them.

    Attributes:
        rejected: The solutions of a case that are infeasible, or have a negative multiplier.
        irregular: Feasible points without multipliers, where the active gradients are dependent.
            Such a point can be the optimum.
        unsolved: The active sets whose equations gave no solution.
        complete: Whether there is certainly no other KKT point.
        note: Why the list is complete, or why it may not be.
    """

    def __init__(
        self,
        name: str,
        groups: list[list[_Line]],
        unsolved: list[list[str]],
        complete: bool,
        note: str,
    ) -> None:
        self._items, self.irregular, self.rejected = ([c for c, _ in rows] for rows in groups)
        self.unsolved, self.complete, self.note = unsolved, complete, note
        self.title = f"{count(len(self), 'KKT point')} of {name!r}"
        self.remark = textwrap.fill(note, 96, initial_indent="  ", subsequent_indent="  ")
        self._rows = [[cells for _, cells in rows] for rows in groups]
        self._rows[2] += [[", ".join(case) or "none", "", "", "", _NOTHING] for case in unsolved]

    def _tables(self) -> list[Captioned]:
        header = ["active", "point", "multipliers", "objective", "conclusion"]
        titles = self.title, "Feasible points without multipliers", "Cases that give no KKT point"
        tables = zip(titles, self._rows, strict=True)
        return [(t, header * bool(rows), rows) for t, rows in tables if rows or t == self.title]


@interruptible()
@np.errstate(all="ignore")
def kkt_points(model: Model, *, parameters: Values | None = None) -> KKTPoints:
    """Solve the KKT equations of `model` for each set of active inequalities, and judge them.

    It takes up to 12 variables and 1,000 active sets. The equations of an LP or a QP are linear,
    and are solved exactly. Others are searched from many starts, and `complete` and `note` say
    whether a point may be missing. `parameters` changes the data.
    """
    if not isinstance(model, Model):
        raise TypeError(f"kkt_points takes a Model, not a {type(model).__name__}.")
    declared = model.declaration
    problem = declared.posed(parameters)
    if problem.discrete.any():
        raise ValueError("The KKT conditions do not apply to integers. Pass model.relaxed().")
    if problem.n > MAX_VARIABLES or (cases := choices(problem, MAX_CASES)) is None:
        raise ValueError(
            f"{model.name!r} is too large to go through case by case: the limits are "
            f"{MAX_VARIABLES} variables and {MAX_CASES:,} active sets. Try wp.multistart."
        )
    starts = scattered(problem, int(np.clip(_SEARCHES / len(cases), _FEWEST, _MOST)))
    ends = (
        [] if is_qp(problem) else [_descend(model, start, parameters) for start in starts[:_FEWEST]]
    )
    points: list[tuple[Root, Floats, Finding]] = []
    rejected: list[_Line] = []
    unsolved, suspects = [], []
    valid: list[tuple[Root, Floats]] = []
    for side in cases:
        case = Case(problem, side)
        # A solver finds minima that Newton's method may miss, so its ends are starts too.
        near = [end.x for end in ends if (np.abs(end.room()[1][side != 0]) <= WIDE).all()]
        if not (roots := case.roots(np.vstack([starts, *near]))):
            unsolved.append(_active(declared, case.origin, side))
        for root in roots:
            if fault := _fault(declared, root, side):
                verdict = examine(problem, root.at.x, None, TOLERANCE).verdict
                rejected.append(_row(declared, root, side, verdict, fault))
                continue
            valid.append((root, side))
            if root.family or not any(_repeats(root, old) for old, _, _ in points):
                points.append((root, side, examine(problem, root.at.x, root.y, TOLERANCE)))
        suspects += [(root, side) for root in case.irregular(starts[:_FEWEST])]

    irregular: list[_Line] = []
    seen = [root.at for root, _, _ in points]
    for root, side in suspects:
        feasible = infeasibility(root.at, TOLERANCE).max() <= TOLERANCE
        if feasible and not any(same(at, root.at.x) for at in seen):
            seen.append(root.at)
            found = examine(problem, root.at.x, None, TOLERANCE)
            if not found.settled:
                why = "the constraint qualification fails: no KKT point, yet it may be an optimum"
                irregular.append(_row(declared, root, side, found.verdict, why))
    points.sort(key=lambda point: point[0].at.objective)
    rows = [_point_row(declared, *point, valid) for point in points]
    complete, note = _completeness(points, len(cases), len(starts), case.origin)
    return KKTPoints(model.name, [rows, irregular, rejected], unsolved, complete, note)


def _repeats(root: Root, old: Root) -> bool:
    """Whether two cases have led to one point. Linear equations leave no blur."""
    return same(old.at, root.at.x) and (
        not is_qp(root.at.problem) or old.at.length(root.at.x - old.at.x) <= DEPENDENT
    )


def _descend(model: Model, start: Floats, parameters: Values | None) -> Point:
    values = model.declaration.columns.split(start)
    found = model.solve("ipopt", start=values, parameters=parameters, max_iter=_ITERATIONS)
    return Point(found.problem, found.outcome.x)


def _active(declared: Declaration, at: Point, side: Floats) -> list[str]:
    return row_labels(declared, at, np.flatnonzero((side != 0) & ~at.equal), side)


def _tidy(root: Root) -> tuple[Floats, Floats | None]:
    """The point and its multipliers, with zeros where only rounding error is left."""
    at, y = root.at, root.y
    if y is not None:
        force = (
            at.forces(y) + np.abs(at.problem.hessian(at.x, y[: at.problem.m])) @ at.size
        ) @ at.size
        y = np.where(np.abs(y) * at.steepness > EXACT * np.nan_to_num(force, posinf=0), y, 0)
    return np.where(np.abs(at.x) > EXACT * at.size, at.x, 0), y


def _fault(declared: Declaration, root: Root, side: Floats) -> str:
    """Why a root is no KKT point, or nothing."""
    at, y = root.at, _tidy(root)[1]
    outside = infeasibility(at, DEPENDENT)
    if outside.max() > DEPENDENT:
        worst = outside.argmax()
        (name,) = row_labels(declared, at, np.array([worst]), at.room()[0])
        return f"infeasible: it violates {name} by {at.violation[worst]:.3g}"
    if y is not None and len(wrong := np.flatnonzero((y * side < 0) & ~at.equal)):
        return f"negative multiplier on {', '.join(row_labels(declared, at, wrong, side))}"
    return ""


def _has_other_multipliers(root: Root, side: Floats) -> bool:
    """Whether they can move without changing their pull, or making one of them negative."""
    (x, y), held = _tidy(root), side != 0
    if y is None or not held.any():
        return False
    normals = Point(root.at.problem, x).normals[held].toarray() * root.at.size
    normals = np.nan_to_num(normals, posinf=0, neginf=0) * side[held, None]
    moves = null_space(normals.T / positive(np.abs(normals).max(axis=1)), DEPENDENT)
    if not moves.size:
        return False
    walls, aim = -moves[((y == 0) & ~root.at.equal)[held]], jitter(moves.shape[1])
    ends = (linprog(s * aim, walls, np.zeros(len(walls)), bounds=(-1, 1)) for s in (1, -1))
    return any(end.status == 0 and end.fun < -TOLERANCE for end in ends)


def _falls(found: Finding) -> bool:
    """Whether the audit's improving direction is feasible and downhill at every length."""
    at, direction = found.at, found.direction
    if direction is None or found.verdict is not Verdict.UNDECIDED:
        return False
    direction = direction / at.length(direction)
    return all(
        (there.excess <= at.violation).all()
        and (terms := there.gradient * direction).sum() < -CLEAR * ROUNDING * np.abs(terms).sum()
        for there in (at.moved(length * direction, clip=False) for length in _SLOPES)
    )


def _point_row(
    declared: Declaration,
    root: Root,
    side: Floats,
    found: Finding,
    valid: list[tuple[Root, Floats]],
) -> _Line:
    """A KKT point with all its active rows, and the multipliers of the other cases that gave it."""
    nearer, distance = root.at.room()
    side = np.where((side == 0) & (np.abs(distance) <= DEPENDENT), nearer, side)
    falls = _falls(found)
    verdict = Verdict.NOT_OPTIMUM if falls else found.verdict
    reason = _conclusion(found, declared.sign, falls)
    if not _has_other_multipliers(root, side):
        return _row(declared, root, side, verdict, reason)
    twins = [replace(root, y=other.y) for other, _ in valid if _repeats(other, root)]
    sets = list(dict.fromkeys(_multipliers(declared, twin, side) for twin in [root, *twins]))
    shown = "; or ".join(sets[: 1 + _ALTERNATIVES]) + "; ..." * (len(sets) > 1 + _ALTERNATIVES)
    reason += "; its multipliers are not unique"
    return _row(declared, root, side, verdict, reason, shown)


def _conclusion(found: Finding, sign: int, falls: bool) -> str:
    optimum, better = ("minimum", "down") if sign > 0 else ("maximum", "up")
    if found.verdict is Verdict.LOCAL_OPTIMUM:
        return f"a global {optimum}: the model is convex" if found.convex else f"a local {optimum}"
    if found.verdict is Verdict.NOT_OPTIMUM:
        curved = "Lagrangian" if found.y.any() else "objective"
        return f"no {optimum}: the {curved} curves {better} along an allowed direction"
    if falls:
        return f"no {optimum}: the objective is flat here, but goes {better} along a feasible line"
    hint = ", but better points lie nearby" * (found.direction is not None)
    return f"undecided: derivatives cannot tell{hint}"


def _multipliers(declared: Declaration, root: Root, side: Floats) -> str:
    at, y, held = root.at, _tidy(root)[1], np.flatnonzero(side)
    if y is None:
        return "none"
    signed = np.where(at.equal, y, y * side)[held] + 0.0
    pairs = zip(row_labels(declared, at, held, side), signed, strict=True)
    return ", ".join(f"{name}: {value:.6g}" for name, value in pairs)


def _row(
    declared: Declaration, root: Root, side: Floats, verdict: Verdict, reason: str, shown: str = ""
) -> _Line:
    at, (x, y) = root.at, _tidy(root)
    reason += " (one of a continuum)" * root.family
    duals, shown = {}, shown or _multipliers(declared, root, side)
    if y is not None:
        variables = declared.variables.items()
        bounded = [name for name, v in variables if np.isfinite([v.lower, v.upper]).any()]
        duals = {n: named_dual(declared, y, side, n) for n in [*declared.constraints, *bounded]}
    active = _active(declared, at, side)
    objective = declared.sign * at.problem.objective(x) + 0.0
    names = declared.columns.labels(np.arange(len(x)))
    point = ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, x, strict=True))
    candidate = Candidate(active, declared.columns.split(x), duals, objective, verdict, reason)
    return candidate, [", ".join(active) or "none", point, shown, objective, reason]


def _completeness(
    points: list[tuple[Root, Floats, Finding]], cases: int, starts: int, origin: Point
) -> tuple[bool, str]:
    problem, tried = origin.problem, count(cases, "active set")
    if any(root.family for root, _, _ in points):
        return False, "The list is incomplete: there is a continuum of KKT points."
    if is_qp(problem):
        return True, (
            f"The list is complete: the equations are linear, and were solved for {tried}. "
            + (
                "If the model has an optimum, it is the first point."
                if points
                else "There is no optimum."
            )
        )
    if len(points) == 1 and points[0][2].convex and points[0][2].isolated:
        return True, "The list is complete: a convex model with a strict optimum has no other."
    note = (
        f"The list may be incomplete: the equations are not linear, and were searched from "
        f"{starts} starts for each of {tried}."
    )
    if any(
        np.any(part) for part in problem.functions.kinked(problem.p, problem.lower, problem.upper)
    ):
        note += " An optimum on a kink solves no such equations."
    if curved_rows(problem).any():
        note += " An optimum where the active gradients are dependent need not be a KKT point."
    return False, note
