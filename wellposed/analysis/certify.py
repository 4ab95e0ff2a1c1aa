"""A proof of optimality, under the model's own names."""

import textwrap
from typing import Any

import numpy as np

from wellposed._display import MAX_ROWS, html_table, text_table
from wellposed._interrupt import interruptible
from wellposed.analysis import proof_wording as wording
from wellposed.analysis.naming import named_dual
from wellposed.analysis.subject import Subject
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Numbers, Values
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.frontend.trajectory import Trajectory
from wellposed.nlp.problem import Problem, UnsupportedModelError
from wellposed.verify.optimality import examine
from wellposed.verify.proof.failure import NoProof
from wellposed.verify.proof.prove import Proof, check_size, prove, with_integers_fixed


class Certificate:
    """What `certify` proved. It is truthy if it did. Each enclosure is a pair (lower, upper).

    Attributes:
        proved: Whether the box holds exactly one KKT point, and that is a strict local optimum.
        scope: "global" if the model is also proved to be convex, else "local"; None without proof.
        reason: What was proved, or why nothing was. The lack of a proof is no verdict.
        box: By name, the enclosure of each variable, in its shape. It is empty without a proof.
        objective: The enclosure of the optimal value, or None.
        fixed: The integer variables that were held at their values. If there are any, the proof is
            about the model that is left, and its scope is never "global".
    """

    def __init__(self, declared: Declaration, problem: Problem, found: Proof | NoProof) -> None:
        self._declared, self._steps = declared, list[str]()
        self._point = found.point if isinstance(found, Proof) else None
        self.proved = isinstance(found, Proof)
        self.scope: str | None = None
        self.box: dict[str, tuple[Numbers, Numbers]] = {}
        self.objective: tuple[float, float] | None = None
        discrete = problem.discrete
        self.fixed = [name for name, at in declared.columns.slices.items() if discrete[at].any()]
        if isinstance(found, NoProof):
            self.reason = wording.failure(found, declared)
            return
        self.scope = "global" if found.convex and not self.fixed else "local"
        lower, upper = map(declared.columns.split, found.point.x)
        self.box = {name: (lower[name], upper[name]) for name in lower}
        least, most = sorted(declared.sign * end + 0.0 for end in found.point.objective)
        self.objective = least, most
        self.reason = wording.claim(found, declared, self.fixed)
        self._steps = wording.steps(found, declared, self.fixed)

    def __bool__(self) -> bool:
        return self.proved

    def dual(self, name: str) -> tuple[Numbers, Numbers]:
        """The enclosure of `Solution.dual(name)`, with the same signs and shape."""
        if self._point is None:
            raise ValueError(f"There is no proof, and so no enclosure. {self.reason}")
        side, ends = self._point.side, self._point.y
        flipped = np.where(side < 0, ends[::-1], ends)
        lower, upper = (named_dual(self._declared, end, side, name) for end in flipped)
        return lower, upper

    def to_dict(self) -> dict[str, Any]:
        """Every attribute, and the constraints' `duals`, as plain data and arrays."""
        content = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        names = self._declared.constraints if self.proved else ()
        return content | {"duals": {name: self.dual(name) for name in names}}

    def _values(self) -> list[list[str]]:
        """The objective, then as many variables and multipliers as a table shows."""
        point, declared = self._point, self._declared
        if point is None or self.objective is None:
            return []
        active = np.flatnonzero(point.side * np.append(np.ones(declared.rows.size), ~point.fixed))
        duals = np.sort(point.y[:, active] * point.side[active], axis=0)
        rows, room = [["objective", wording.digits(*self.objective)]], MAX_ROWS // 2 - 2
        for kind, indices, ends in [
            ("variable", declared.rows.size + np.arange(declared.columns.size), point.x),
            ("multiplier", active, duals),
        ]:
            names = wording.names(declared, indices[:room])
            if kind == "multiplier":
                names = [f"dual of {name}" for name in wording.rows(declared, indices[:room])]
            rows += [[name, wording.digits(*ends[:, k].tolist())] for k, name in enumerate(names)]
            if len(indices) > room:
                rows.append(["...", f"and {wording.count(len(indices) - room, f'more {kind}')}"])
        return rows

    def _title(self) -> str:
        sense = "minimum" if self._declared.sign > 0 else "maximum"
        found = "no proof"
        if self.proved:
            found = f"the global {sense}" if self.scope == "global" else f"a strict local {sense}"
            found = f"proved, {found}" + ", with its integers fixed" * bool(self.fixed)
        return f"Certificate of {self._declared.name!r}: {found}"

    def __repr__(self) -> str:
        numbered = [f"{number}. {step}" for number, step in enumerate(self._steps, 1)]
        lines = [
            textwrap.fill(text, 96, initial_indent="  ", subsequent_indent=" " * indent)
            for text, indent in [(self.reason, 2), *((step, 5) for step in numbered)]
        ]
        parts = [f"{self._title()}\n{lines[0]}", "\n".join(lines[1:])]
        return "\n\n".join([*parts, text_table([], self._values())]) if self.proved else parts[0]

    def _repr_html_(self) -> str:
        steps = [[f"step {number}", step] for number, step in enumerate(self._steps, 1)]
        first = ["claim" if self.proved else "reason", self.reason]
        argument = html_table([], [first, *steps], caption=self._title())
        return argument + (html_table([], self._values()) if self.proved else "")


@interruptible()
def certify(
    subject: Solution | Model,
    point: Values | None = None,
    *,
    parameters: Values | None = None,
    tolerance: float | None = None,
) -> Certificate:
    """Prove, in interval arithmetic, that a strict optimum lies in a tiny box beside an answer.

    `subject` is a Solution, or a Model with a `point` and `parameters`, as for `audit`.
    `tolerance` only says how far from the box the answer may lie. The proof holds for the model's
    double-precision constants, taken as exact.

    >>> wp.certify(wp.problems.tin_can().solve()).proved
    True
    """
    if isinstance(subject, Trajectory):
        raise UnsupportedModelError(
            "certify has no proofs for differential equations. It can prove an optimum of the "
            "ordinary model on a mesh, model.discretized(intervals=...)."
        )
    given = Subject.of("certify", subject, point, parameters, tolerance)
    found: Proof | NoProof
    try:
        problem, x = with_integers_fixed(given.problem, given.x, given.tolerance)
        check_size(problem)
        # Not the audit's finding, which may be of a model whose kinks were rewritten.
        y = given.y if problem is given.problem else None
        found = prove(examine(problem, x, y, given.tolerance), given.tolerance)
    except NoProof as failure:
        found = failure
    return Certificate(given.declared, given.problem, found)
