"""How an optimum moves with the parameters, by differentiating the KKT conditions."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
import pandas as pd

from wellposed._display import MAX_ROWS, Captioned, Tabulated
from wellposed._interrupt import interruptible
from wellposed._types import Floats
from wellposed.analysis.naming import named_dual, tabled
from wellposed.analysis.ranges import ranges
from wellposed.analysis.wording import listing
from wellposed.declaration.declaration import Declaration
from wellposed.expressions import boxes
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import gradient, jtimes
from wellposed.frontend.display import summary
from wellposed.frontend.solution import Solution
from wellposed.frontend.trajectory import Trajectory
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.nlp.point import jitter
from wellposed.nlp.tolerances import EXACT, TOLERANCE
from wellposed.reductions.reformulation import bodies, source
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.verdict import Verdict

MAX_ENTRIES = 100_000_000  # in the derivatives with respect to one parameter
_COLUMNS = 6
_REGULAR = (Reason.VERTEX, Reason.CURVED, Reason.CURVED_ON_CONE, Reason.RIGID)


class Sensitivity(Tabulated):
    """Derivatives with respect to the parameters, each worked out when it is first asked for.

    `objective["p"]` is that of the optimal value, `self["x", "p"]` that of a variable, and
    `dual("row", "p")` that of a dual. A derivative's shape is its quantity's, then the parameter's.
    With labels it is a Series or a DataFrame, whose rows are the quantity's entries.
    """

    def __init__(
        self, solution: Solution, declared: Declaration, found: Finding, local: QuadraticModel
    ) -> None:
        self._solution = solution
        self._declared, self._found, self._local = declared, found, local
        fixed = "" if declared.integer is None else ", with the integers fixed"
        self.title = f"Sensitivity of {declared.name!r}{fixed}"
        self._moves: dict[str, tuple[Floats, Floats]] = {}
        functions, m = local.problem.functions, local.problem.m
        y = type(functions.x).sym("y", functions.m)
        self._inputs = [functions.x, functions.p, y]
        self._values = [local.at.x, local.problem.p, (local.y + local.step[1])[:m]]
        self._lagrangian = functions.f + ca.dot(y, functions.g)
        # The envelope theorem: only the Lagrangian's direct dependence on p counts.
        slopes = Compiled(self._inputs, ca.densify(gradient(self._lagrangian, functions.p)))
        known = slopes(*self._values[:2], found.known(local.y + local.step[1])[:m])
        self._unseen = np.zeros(len(known))  # NaN for the data whose effect a mesh hides
        if isinstance(solution, Trajectory) and (moving := solution.movers[1]).any():
            self._unseen[moving] = np.nan
            names = listing(declared.inputs.labels(np.flatnonzero(moving)))
            warnings.warn(
                f"The derivatives by {names} are NaN: the time of a jump in the equations depends "
                "on that. Solve again with other values, as wp.sweep does.",
                stacklevel=4,
            )
        known = declared.sign * known + self._unseen
        self.objective: dict[str, Any] = declared.inputs.split(known)
        if doubt := self._doubt_about_value():
            warnings.warn(doubt, stacklevel=3)

    def __reduce__(self) -> tuple[object, ...]:
        return sensitivity, (self._solution,)  # Factorizations do not pickle.

    def __getitem__(self, names: tuple[str, str]) -> Any:
        declared = source(self._declared)
        if not (isinstance(names, tuple) and len(names) == 2):
            raise KeyError("Name a variable and a parameter, as in sensitivity['x', 'p'].")
        variable, parameter = names
        where = declared.columns.block(variable, "variable")
        block = self._move(parameter)[0][where]
        return tabled(block, declared.variables[variable], declared.parameters[parameter])

    def dual(self, name: str, parameter: str) -> Any:
        """The derivative of `solution.dual(name)` with respect to `parameter`."""
        dy, by = self._move(parameter)[1], self._declared.parameters[parameter]
        return named_dual(self._declared, dy, self._local.side, name, by)

    @cached_property
    def ranges(self) -> pd.DataFrame:
        """Of an LP: how far each right-hand side and each cost can move, one at a time.

        A row for each entry of a constraint, and of a variable, has its `kind`, its `value`, and
        the `lower` and `upper` ends between which the duals, or for a cost the point, stay optimal.
        `degenerate` says, as a warning does, that the point or the duals may not be unique.
        """
        return ranges(self._solution)

    @cached_property
    def _forcing(self) -> Compiled:
        """How the stationarity and the rows change as p moves along a direction."""
        functions = self._local.problem.functions
        conditions = ca.vertcat(gradient(self._lagrangian, functions.x), functions.g)
        along = type(functions.p).sym("along", functions.p.numel())
        change = ca.densify(jtimes(conditions, functions.p, along))
        return Compiled([*self._inputs, along], change)

    def _move(self, parameter: str) -> tuple[Floats, Floats]:
        if parameter not in self._moves:
            self._moves[parameter], doubt = self._differentiate(parameter)
            if doubt:
                warnings.warn(doubt, stacklevel=3)
        return self._moves[parameter]

    @interruptible()
    def _differentiate(self, parameter: str) -> tuple[tuple[Floats, Floats], str]:
        declared, local, at = self._declared, self._local, self._local.at
        where = declared.inputs.block(parameter, "parameter")
        if self._found.reason not in _REGULAR:
            raise ValueError(
                "The solution has no derivative, since it is not a unique, nondegenerate optimum. "
                "`objective` still gives that of the optimal value."
            )
        n, m, size = local.problem.n, local.problem.m, where.stop - where.start
        if size * (2 * n + m) > MAX_ENTRIES:
            raise ValueError(
                f"The derivatives with respect to {parameter!r} have {size * (2 * n + m):,} "
                f"entries, and the limit is {MAX_ENTRIES:,}. Split the parameter."
            )
        dx, dy = np.zeros((n, size)), np.zeros((m + n, size))
        torn, kinked = np.zeros((2, m + n), bool)
        for k in range(size):
            along = np.zeros(len(local.problem.p))
            along[where.start + k] = 1
            change = self._forcing(*self._values, along)
            g, c = change[:n], np.concatenate([change[n:], np.zeros(n)])
            dx[:, k], dy[:, k] = local.solve(g, c[local.held])
            # Once more on the remainder, since the sparse factors are regularized.
            left = g + local.H @ dx[:, k] + dy[:, k] @ at.normals
            again = local.solve(left, (c + at.normals @ dx[:, k])[local.held])
            dx[:, k], dy[:, k] = dx[:, k] + again[0], dy[:, k] + again[1]
            # Where nothing moves, the forcing tells how large a move would have counted.
            unit, _, columns = local.scales
            length = max(at.length(dx[:, k]), at.length(g * columns**2 / unit))
            reach = at.steepness * length + np.abs(c)
            leaves = np.abs(c + at.normals @ dx[:, k]) > TOLERANCE * reach
            forces = np.abs(g * at.size).max() + np.abs(dy[:, k] * at.steepness).max()
            torn |= local.held & leaves
            kinked |= leaves | (np.abs(dy[:, k]) * at.steepness > TOLERANCE * forces)
        doubt = ""
        if torn.any():
            doubt = f"the dependent rows {self._names(torn)} cannot all stay active"
        elif (kinked := kinked & self._found.weak).any():
            doubt = f"the active set changes here, at {self._names(kinked)}"
        if doubt:
            doubt = f"Derivatives by {parameter!r} hold on one side at most: {doubt}."
        return (dx + self._unseen[where], dy + self._unseen[where]), doubt

    def _doubt_about_value(self) -> str:
        """With dependent rows the duals are not unique, and so the envelope may have a corner."""
        local, m = self._local, self._local.problem.m
        if self._found.verdict is Verdict.UNDECIDED:
            return "The audit cannot confirm this optimum, so its derivatives may not exist."
        assert self._found.weak is not None
        active = QuadraticModel(local.at, local.y, np.where(self._found.weak, 1, local.side))
        reduced = (active if self._found.weak.any() else local).reduced
        change = self._forcing(*self._values, jitter(len(local.problem.p), 0))
        c = np.concatenate([change[-m:] if m else [], np.zeros(local.problem.n)])[active.held]
        c *= active.scales[1]
        torn = np.zeros(len(local.y), bool)
        torn[active.held] = np.abs(reduced.torn_part(c)) > TOLERANCE * np.abs(c).max(initial=0)
        if not torn.any():
            return ""
        return (
            f"The optimal value may have a corner here: the dependent rows {self._names(torn)} "
            "cannot all stay active as the parameters move."
        )

    def _names(self, mask: np.ndarray) -> str:
        declared, m = self._declared, self._declared.rows.size
        bounds = declared.columns.labels(np.flatnonzero(mask[m:]))
        return listing(declared.rows.labels(np.flatnonzero(mask[:m])) + bounds)

    def _tables(self) -> list[Captioned]:
        """A table with a row for each entry where that is short, and else a summary."""
        declared = source(self._declared)
        columns, inputs = declared.columns, declared.inputs
        big_m = {f"{row}.M" for each in declared.conditions.values() for row in each.rows.values()}
        data = [name for name in declared.parameters if name not in big_m]
        names = data[:_COLUMNS]
        by = inputs.positions(names)
        if 0 < len(by) <= 2 * _COLUMNS and names == data and columns.size < MAX_ROWS:
            own, slopes = columns.positions(declared.variables), np.zeros(inputs.size)
            moves = np.zeros((self._local.problem.n, inputs.size))
            for name in names:
                slopes[inputs.slices[name]] = np.ravel(self.objective[name], order="F")
            table = [["objective", *_rounded(slopes[by]).tolist()]]
            try:
                for name in names:
                    moves[:, inputs.slices[name]] = self._move(name)[0]
                cells = _rounded(moves[own][:, by]).tolist()
            except ValueError:
                cells = [["not unique"] * len(by)] * len(own)
            table += [[name, *row] for name, row in zip(columns.labels(own), cells, strict=True)]
            return [(self.title, ["derivative of", *(f"by {n}" for n in inputs.labels(by))], table)]
        rows = [["objective", *(summary(self.objective[name]) for name in names)]]

        def cell(variable: str, parameter: str) -> str:
            if declared.parameters[parameter].symbol.numel() > 100:
                return "..."
            try:
                return summary(_rounded(self[variable, parameter]))
            except ValueError:
                return "not unique"

        for i, variable in enumerate(declared.variables):
            rows.append([variable, *(cell(variable, p) if i < MAX_ROWS else "" for p in names)])
        return [(self.title, ["derivative of", *(f"by {name}" for name in names)], rows)]


def _rounded(values: Any) -> Any:
    """Zero for what is rounding error beside the largest value in its column."""
    return (
        values * (abs(values) > EXACT * np.abs(np.atleast_1d(values)).max(axis=0, initial=0)) + 0.0
    )


@interruptible()
def sensitivity(solution: Solution) -> Sensitivity:
    """The derivatives of the optimal value, the variables and the duals by each parameter.

    They hold while the active set stays the same, and a warning says where it is about to change.
    `solution` must be an optimum; if it is not a unique one, only the value has derivatives.
    Integer variables stay fixed, so the derivatives hold while the same whole numbers are best.

    >>> print(round(wp.sensitivity(wp.problems.tin_can().solve()).objective["volume"], 3))
    0.534
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"sensitivity takes a Solution, not a {type(solution).__name__}.")
    if not (solution.declaration.parameters or solution.problem.is_linear):
        raise ValueError(
            f"Model {solution.model.name!r} has no parameters. Declare one with model.data or "
            "model.parameter, or read solution.dual for the effect of a constraint's bound."
        )
    boxes.refuse(bodies(solution.declaration), "sensitivity")
    declared, found = solution.examined()
    if found.reason is Reason.DUALITY:
        raise ValueError(
            "Sensitivities take a model with 2-norms only if it is small, and its optimum is "
            "unique. Read solution.dual, or solve again with other parameters."
        )
    flat = found.reason is Reason.FLAT and found.direction is None
    if found.local is None or not (found.verdict is Verdict.LOCAL_OPTIMUM or flat):
        raise ValueError(
            f"Sensitivities need an optimum, and the audit's verdict here is {found.verdict}. "
            "wp.audit(solution) says why."
        )
    return Sensitivity(solution, declared, found, found.local)
