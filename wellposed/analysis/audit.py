"""An independent judgement of any point, under the model's own names."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from wellposed._display import html_table, text_table
from wellposed._interrupt import interruptible
from wellposed._types import Floats, Mask
from wellposed.analysis import hand_check, scope, wording
from wellposed.analysis.integer_conflict import integer_conflict
from wellposed.analysis.naming import named_dual, row_labels
from wellposed.analysis.scaling import assumed_sizes, scaling_remarks
from wellposed.analysis.subject import Subject
from wellposed.declaration.declaration import Declaration
from wellposed.frontend.display import errors, summary
from wellposed.frontend.model import Model
from wellposed.frontend.rounding import Rounded
from wellposed.frontend.solution import Solution
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.modeling.examining import Examined, examined, kinks_near, own_entries
from wellposed.nlp.point import Point, ratio
from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, ROUNDING, TOLERANCE, reach
from wellposed.reductions.reformulation import source
from wellposed.reductions.tables import outside_tables
from wellposed.verify import integers
from wellposed.verify.conflict import relax
from wellposed.verify.constraint_qualification import classify
from wellposed.verify.dual_bound import DualBound
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.perturbations import meets_kink
from wellposed.verify.uniqueness import is_one_of_many
from wellposed.verify.verdict import Verdict

# After a limit, a model of more variables is not solved again in search of a conflict.
_SEARCHED = 1000


class Audit:
    """What `audit` found. Rows are named like 'links[3]', and bounds like 'x[0] >= 1'.

    Attributes:
        verdict: A `Verdict`.
        scope: "global" for an optimum of a model that is known to be convex, or one that meets a
            solver's bound and passes our checks; else "local".
        summary: The verdict and its causes, in a few sentences.
        objective: The objective's value.
        residuals: The scaled `.primal`, `.dual` and `.complementarity` residuals.
        estimated: Whether the multipliers are our estimates rather than the solver's.
        violated: The amount by which each violated row is violated, worst first.
        active: The rows that sit on a bound, equalities included.
        weakly_active: The active inequalities whose multiplier is zero.
        dependent: The active rows whose gradients are linearly dependent.
        vanishing: The active or violated rows whose gradient is zero, or close to a zero.
        curvature: The second derivative of the Lagrangian along the critical direction where it
            is least favourable, signed so that positive means worse. None if there is no such
            direction, or the point is not stationary.
        direction: By variable, a unit direction along which the objective improves, or None.
        scaling: A sentence for each sign of bad scaling.
        conflict: For an infeasible point, a small set of rows that cannot all hold near it.
        feasible_point: For an infeasible point, a feasible one by variable, if any was found.
        duals: If multipliers were given, whether they are `.correct`, the conditions that they have
            `.broken`, and the `.slips` that explain it. Otherwise None.
    """

    def __init__(
        self,
        declared: Declaration,
        found: Finding,
        tolerance: float,
        search: bool,
        claim: DualBound | None = None,
        solved: Solution | None = None,
    ) -> None:
        self._unbounded = solved is not None and solved.status is Status.UNBOUNDED
        converged = solved is not None and solved.status is Status.CONVERGED
        self._shown = Rounded(solved).objective if solved and converged else None
        self._declared, self._y = declared, found.known(found.y)
        self._hopeless = bool(claim and claim.bound == np.inf and not claim.refuted)
        self._own, columns = own_entries(declared), source(declared).columns
        at = found.at
        problem = declared.problem(at.x, at.problem.p)
        whole = np.append(np.zeros(problem.m, bool), problem.discrete)
        self.verdict, self.objective = found.verdict, declared.sign * at.objective + 0.0
        self.scope = "global" if found.convex else "local"
        self.residuals, self.estimated = found.residuals, found.estimated
        self.curvature = found.curvature
        self.direction: dict[str, Any] | None = None
        if found.direction is not None:
            real = np.abs(found.direction / at.size) > CLEAR * ROUNDING * at.length(found.direction)
            unit = np.where(real, found.direction / np.abs(found.direction).max(), 0)
            if (unit := unit[: columns.size]).any():
                self.direction = columns.split(unit / np.linalg.norm(unit))
        own = found.reason is Reason.FRACTIONAL
        self.violated = {} if own else self._violations(found, found.violated)
        self.violated |= scope.fractions(declared, problem, at.x)

        rows = classify(found, list(declared.rows.slices.values()), tolerance, self._own)
        self.active, self.weakly_active, self.dependent, self.vanishing, constant = (
            self._labels(found.at, np.flatnonzero(mask & ~whole), rows.side)
            for mask in (rows.active, rows.weak, rows.dependent, rows.vanishing, rows.constant)
        )
        self.scaling = scaling_remarks(found, declared, rows.vanishing)
        self.scaling += assumed_sizes(found, declared, tolerance)
        self.duals: hand_check.HandCheck | None = None
        self.conflict: list[str] = []
        self.feasible_point: dict[str, Any] | None = None
        sentences = [self._grounds(found, problem), *wording.basis(found, declared)]
        sentences += filter(
            None, [outside_tables(source(declared), at.x[: columns.size], at.problem.p)]
        )
        sentences += [found.remark] * bool(found.remark and found.reason not in wording.REMARKED)
        if self.verdict is Verdict.INFEASIBLE:
            if found.reason is not Reason.FRACTIONAL or self._hopeless:
                sentences += (
                    self._explain(at, problem, tolerance) if search else [wording.STOPPED_EARLY]
                )
        elif excused := self._violations(found, at.excess > tolerance):
            sentences.append(wording.excused(excused))
        if self.verdict is Verdict.LOCAL_OPTIMUM and found.near is not None and found.near.gain:
            gain, size = found.near.improvement, problem.magnitude(at.objective)
            # An objective that is a date hides much in its last digits.
            if min(1, 10 * tolerance * size) < gain < reach(tolerance) * size:
                sentences.append(wording.left_to_gain(gain))
        if found.reason is not Reason.MANIFOLD and is_one_of_many(found, tolerance, columns.size):
            sentences.append(wording.ONE_OF_MANY)
        if found.reason is Reason.SLOPE and found.direction is not None:
            sentences += self._check_direction(found, found.direction)
        if found.reason is Reason.KINK or wording.AT_A_KINK in sentences:
            sentences.append(kinks_near(Examined(declared, found), tolerance) or wording.RESTATE)
        claimed, said = scope.assess(found, declared, problem, claim, self.direction is not None)
        self._claimant = claim.solver if claim and claimed and self.scope == "local" else ""
        self.scope = "global" if claimed else self.scope
        sentences += said
        missed = tolerance < max(asdict(self.residuals).values()) < reach(tolerance)
        if self.estimated and missed and not self.conflict:
            sentences.append(wording.ROUNDED)
        if not self._hopeless:
            sentences += wording.qualification(found, self.vanishing, self.dependent)
        if constant:
            sentences.append(f"No variable appears in {wording.listing(constant)}: leave them out.")
        if self._unbounded and self.verdict is not Verdict.INFEASIBLE:
            sentences, self.scaling = [wording.UNBOUNDED], []
        self._sentences = sentences + self.scaling
        self.summary = " ".join(self._sentences)

    def _grounds(self, found: Finding, problem: Problem) -> str:
        if own := scope.grounds(found, self._declared, problem):
            return own
        sentence = wording.grounds(found, self._declared, self.violated)
        fixed = problem.discrete.any() and self.verdict is not Verdict.INFEASIBLE
        return scope.with_integers_fixed(sentence) if fixed else sentence

    def _violations(self, found: Finding, mask: Mask) -> dict[str, float]:
        amounts, rows = found.at.violation, np.flatnonzero(mask & self._own)
        rows = rows[np.argsort(-amounts[rows], kind="stable")]
        names = self._labels(found.at, rows, found.at.room()[0])
        return dict(zip(names, amounts[rows].tolist(), strict=True))

    def _labels(self, at: Point, rows: np.ndarray, side: Floats) -> list[str]:
        return row_labels(self._declared, at, rows[self._own[rows]], side)

    def _check_direction(self, found: Finding, direction: Floats) -> list[str]:
        """Withdraw a direction of steepest descent that leads nowhere."""
        at = found.at
        if at.problem.functions.has_kinks and meets_kink(at, found.y, direction):
            self.direction = None
            return [wording.AT_A_KINK]
        # Without a qualification, the linearized rows may allow what the true ones forbid.
        ahead = at.moved(reach(TOLERANCE) * direction / at.length(direction))
        if (self.dependent or self.vanishing) and not (ahead.excess <= at.violation).all():
            self.direction = None
        return []

    def _explain(self, at: Point, problem: Problem, tolerance: float) -> list[str]:
        """Look for a conflict. One in the relaxation holds for any choice of the integers."""
        if not problem.discrete.any():
            return self._relax(at, tolerance)
        sentences = self._relax(Point(integers.relaxed(problem), at.x), tolerance)
        self.feasible_point = None
        if self._hopeless and not self.conflict:
            rows, minimal = integer_conflict(problem)
            self.conflict = self._labels(at, rows, at.room()[0])
            return [wording.integer_conflict(self.conflict, minimal)]
        if self.conflict or integers.fractional(problem, at.x).any():
            return sentences if self.conflict else [scope.NOT_THE_ROWS_ALONE]
        first, *others = self._relax(at, tolerance)
        if self.feasible_point is None:
            return [scope.with_integers_fixed(first), *others]
        if integers.is_feasible(problem, self._declared.flat_point(self.feasible_point), tolerance):
            return [first]
        self.feasible_point = None
        return [scope.NOT_THE_ROWS_ALONE]

    def _relax(self, at: Point, tolerance: float) -> list[str]:
        declared, problem = self._declared, at.problem
        relaxed = relax(at, list(declared.rows.slices.values()), tolerance)
        if relaxed is not None and relaxed.feasible:
            self.feasible_point = source(declared).columns.split(relaxed.x)
        if relaxed is None or relaxed.feasible or not relaxed.side.any():
            return [wording.relaxation(relaxed, [], False)]
        members, closest = relaxed.side != 0, Point(problem, relaxed.x)
        self.conflict = self._labels(at, np.flatnonzero(members), relaxed.side)
        linear = not curved_rows(problem)[members].any()
        sentences = [wording.relaxation(relaxed, self.conflict, linear)]
        share = ratio(closest.violation, closest.change(np.abs(closest.x)))[members].max()
        if 0 < share <= reach(tolerance) / CLEAR:
            sentences.append(wording.narrow_miss(closest.violation[members].max(), share))
        return sentences

    def dual(self, name: str) -> Any:
        """The multiplier of `name` behind `residuals`, signed and shaped as `Solution.dual`."""
        return named_dual(self._declared, self._y, np.sign(self._y), name)

    def to_dict(self) -> dict[str, Any]:
        """Every attribute, as plain data and arrays."""
        content = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        first = {"verdict": self.verdict.name, "scope": self.scope, "summary": self.summary}
        content["duals"] = self.duals and asdict(self.duals)
        return first | content | first | {"residuals": asdict(self.residuals)}

    def _facts(self) -> list[list[Any]]:
        moves = [(name, d) for name, d in (self.direction or {}).items() if np.asarray(d).any()]
        moves.sort(key=lambda move: -np.abs(np.asarray(move[1])).max())
        facts = {
            "objective": f"{self.objective if self._shown is None else self._shown:.10g}",
            "KKT errors": errors(self.residuals) + " (multipliers estimated)" * self.estimated,
            "violated": wording.listing(list(self.violated)),
            "conflict": wording.listing(self.conflict),
            "active": wording.listing(self.active) or "none",
            "active, with a dual of 0": wording.listing(self.weakly_active),
            "dependent gradients": wording.listing(self.dependent),
            "zero gradient": wording.listing(self.vanishing),
            "least curvature": "" if self.curvature is None else f"{self.curvature + 0.0:.4g}",
            "improving direction": "; ".join(f"{name}: {summary(d)}" for name, d in moves[:4])
            + ("; ..." if len(moves) > 4 else ""),
        }
        return [[key, value] for key, value in facts.items() if value]

    def _title(self) -> str:
        found = f"unbounded ({self.verdict})" if self._unbounded else str(self.verdict)
        if self.scope == "global":
            by = f", by the bound of {self._claimant}" * bool(self._claimant)
            found = f"global optimum{by} ({found})"
        return f"Audit of {self._declared.name!r}: {found}"

    def __repr__(self) -> str:
        sentences = textwrap.fill(self.summary, 96, initial_indent="  ", subsequent_indent="  ")
        if self.duals is not None:
            sentences += f"\n\n{self.duals}"
        return f"{self._title()}\n{sentences}\n\n{text_table([], self._facts())}"

    def _repr_html_(self) -> str:
        rows = [["" if i else "finding", text] for i, text in enumerate(self._sentences)]
        given = self.duals.sentences if self.duals else []
        rows += [["" if i else "your multipliers", text] for i, text in enumerate(given)]
        return html_table([], rows + self._facts(), caption=self._title())


@interruptible()
def audit(
    subject: Solution | Model,
    point: Mapping[Any, Any] | None = None,
    *,
    parameters: Mapping[Any, Any] | None = None,
    tolerance: float | None = None,
    duals: Mapping[Any, Any] | None = None,
) -> Audit:
    """Judge `subject`: a Solution, or a Model at a `point` that gives every variable by name.

    `parameters` changes a Model's data, as in `Model.solve`.

    `tolerance` bounds the scaled residuals. It is 1e-6, or for a Solution the one that decided its
    status. `LOCAL_OPTIMUM` means that an optimum lies within its square root, relative to each
    variable's size. Raise it for a point that was rounded to a few digits.

    `duals` are multipliers to be checked, by name and with the signs of `Solution.dual`. They have
    no say in the verdict. A constraint that is left out has a zero, and a bound what it needs.

    >>> print(wp.audit(wp.problems.tin_can().solve()).verdict)
    LOCAL_OPTIMUM
    """
    given = Subject.of("audit", subject, point, parameters, tolerance)
    search, claim, solved, tolerance = True, None, None, given.tolerance
    if isinstance(subject, Solution):
        solved = subject if tolerance == subject.outcome.tolerance else None
        declared, found = subject.examined(tolerance)
        claim = subject.outcome.claim
        # A re-solve would take longer than the limit that was set on this large model.
        limited = subject.status in (Status.ITERATION_LIMIT, Status.TIME_LIMIT)
        search = not (limited and declared.columns.size > _SEARCHED)
    else:
        declared, found = examined(given.declared, given.problem, given.x, None, tolerance)
    with np.errstate(all="ignore"):
        result = Audit(declared, found, tolerance, search, claim, solved)
    if duals is not None:
        if declared is not source(declared):
            raise ValueError(
                "A kink has no gradient for these duals to balance. Audit model.reformulated(), "
                "with the duals of its new rows too."
            )
        result.duals = hand_check.check(declared, found, duals, tolerance)
    return result
