"""Models and solutions as tables. Large ones are summarized."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from wellposed._display import MAX_ROWS, Captioned, Cells, text_table
from wellposed.declaration import labels
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.shapes import unflatten
from wellposed.frontend.rounding import Rounded
from wellposed.modeling.answer import Answer, ChangedCodeError
from wellposed.nlp.residuals import Residuals
from wellposed.nlp.status import Status
from wellposed.typeset.formula import Formula
from wellposed.typeset.statement import Statement
from wellposed.typeset.text import text
from wellposed.verify.finding import Reason
from wellposed.verify.uniqueness import is_one_of_many
from wellposed.verify.verdict import Verdict

_ENTRIES = 12  # of an array that is shown entry by entry
_WIDTH = 140


def summary(value: Any) -> str:
    """A number, a short array, or the range of a long one."""
    if isinstance(value, pd.Series) and value.size <= 8:
        return ", ".join(f"{labels.text(key)}: {number + 0.0:.6g}" for key, number in value.items())
    if isinstance(value, pd.DataFrame) and value.size <= 8:
        return "; ".join(f"{labels.text(key)} ({summary(row)})" for key, row in value.iterrows())
    array = np.asarray(value) + 0.0
    if array.ndim == 0:
        return f"{array:.6g}"
    if array.size <= 8:
        return f"[{', '.join(map(summary, array))}]"
    return f"{array.size:,} values from {array.min():.4g} to {array.max():.4g}"


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) or "scalar"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _line(items: list[Formula | str]) -> str:
    line = " ".join(item if isinstance(item, str) else text(item) for item in items)
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 30]} ... {line[-25:]}"


def _rows(parts: dict[str, Any], row: Any) -> list[list[Any]]:
    """A row for each part. Those that a table would cut are not worked out."""
    rows = [[name, *row(name, part)] for name, part in islice(parts.items(), MAX_ROWS)]
    return rows + rows[:1] * (len(parts) - len(rows))


def model_text(model: Declaration) -> str:
    def value(name: str, part: Any) -> str:
        return (
            "no value"
            if part.value is None
            else summary(unflatten(part.value, part.shape, part.axes))
        )

    def condition(name: str, part: Any) -> list[str]:
        chain, time = statement.condition(name).chain(), model.dynamics
        if time and name == time.time:
            ends = (text(statement.formula(name, end)) for end in (time.begin, time.end))
            return ["time", f"from {' to '.join(ends)}"]
        kind = part.kind if name in model.variables else ""
        bounds = _line(chain) if len(chain) > 1 and kind != "binary" else ""
        if time and name in time.varying:
            kind = "state" if name in time.states else "control"
        return [_size(part.shape), ", ".join(filter(None, [bounds, kind])) or "free"]

    statement = Statement(model)
    terms = _rows(model.terms, lambda name, _: [_line([statement.term(name)])])
    sections = {
        "minimize" if model.sign > 0 else "maximize": (
            [row[1:] for row in terms] if list(model.terms) == ["objective"] else terms
        ),
        "subject to": _rows(model.constraints, condition),
        "variables": _rows(model.variables, condition),
    }
    for title, is_array in [("data", True), ("parameters", False)]:
        parts = {name: p for name, p in model.parameters.items() if p.is_array == is_array}
        sections[title] = _rows(parts, lambda name, p: [_size(p.shape), value(name, p)])
    whole = "" if model.integer is None else f" ({model.integer.sum():,} integer)"
    sizes = f"{count(model.columns.size, 'variable')}{whole}, "
    sizes += count(model.rows.size, "constraint")
    lines = [f"Model {model.name!r}: {sizes}"]
    lines += [f"{title}\n{text_table([], rows)}" for title, rows in sections.items() if rows]
    return "\n".join(lines)


def _advice(s: Answer) -> str:
    if s.status is Status.LOCALLY_INFEASIBLE and _is_infeasible(s):
        return "No point meets all the constraints. wp.audit(s) names those that conflict."
    if s.outcome.automatic or s.status in (Status.UNBOUNDED, Status.TIME_LIMIT):
        return s.status.explain()
    return f"{s.status.explain()} Or call solve() with no solver, which tries other ways by itself."


def _is_infeasible(s: Answer) -> bool:
    """Linear constraints that cannot hold near one point cannot hold anywhere."""
    linear = (s.problem.functions.degrees[1] <= 1).all() and not s.problem.discrete.any()
    return bool(s.status is Status.LOCALLY_INFEASIBLE and linear)


def _facts(s: Answer, shown: Rounded) -> Cells:
    r, declared = s.residuals, s.declaration
    facts: list[list[Any]] = [["verdict", s.verdict], ["status", s.status]]
    facts.append(["objective", f"{shown.objective:.10g}"])
    if len(declared.terms) > 1:
        facts += [[f"· {name}", value] for name, value in islice(shown.terms().items(), _ENTRIES)]
    if s.bound is not None:
        facts.append(["bound", f"{s.bound:.10g}, as {s.solver} claims; gap {s.gap:.3g}"])
    facts += [
        ["KKT errors", errors(r)],
        ["solver", f"{s.solver}, {count(s.iterations, 'iteration')}: {s.message}"],
        ["time", f"{s.build_time:.3f} s to build, {s.solve_time:.3f} s to solve"],
    ]
    if len(s.attempts) > 1:
        facts.append(["attempts", f"{len(s.attempts)}; see s.attempts"])
    if s.status is not Status.CONVERGED:
        facts.append(["advice", _advice(s)])
    return facts


def errors(r: Residuals) -> str:
    """The residuals, under the names of the conditions that they measure."""
    found = {"feasibility": r.primal, "stationarity": r.dual, "complementarity": r.complementarity}
    return ", ".join(
        f"{name} {value:.1e}" if value else f"{name} 0" for name, value in found.items()
    )


def _grid(name: str, value: Any) -> Captioned:
    table = pd.DataFrame(value)
    rows = [[labels.text(key), *row] for key, row in zip(table.index, table.values, strict=True)]
    return "", [name, *map(labels.text, table.columns)], rows


def _constraints(s: Answer, shown: Rounded) -> Captioned:
    """A row for each entry if they are few. Violated constraints come first, and are never cut."""
    declared, violated = s.declaration, s.violations(by_label=False)
    names = [name for name in violated if name in declared.constraints]
    names += [name for name in declared.constraints if name not in violated]
    rows: list[list[Any]] = []
    for name in names[:MAX_ROWS]:
        part, places = declared.constraints[name], declared.rows.positions([name])
        duals = unflatten(shown.duals(name), part.shape, part.axes)
        if 0 < len(places) <= _ENTRIES and declared.rows.size <= MAX_ROWS:
            states = map(shown.state, places)
            rows += map(
                list, zip(declared.rows.labels(places), states, np.ravel(duals), strict=True)
            )
        elif name in violated:
            rows.append([name, f"violated by {violated[name]:.3g}", summary(duals)])
        else:
            tight = f"{shown.active[places].sum():,} of {len(places):,} active"
            rows.append([name, "holds" if part.kind == "equality" else tight, summary(duals)])
    rows += rows[:1] * (len(names) - MAX_ROWS)
    header = ["constraint", "state", "dual" + ", integers fixed" * (declared.integer is not None)]
    # Without an optimum, a solver's multipliers mean nothing.
    width = 3 if s.status is Status.CONVERGED else 2
    return "", header[:width], [row[:width] for row in rows]


def solution_tables(s: Answer) -> list[Captioned]:
    try:
        s.check_boxes()
    except ChangedCodeError as error:
        facts = [["status", s.status.name], ["objective", f"{s.objective:.10g}"]]
        facts.append(["note", str(error)])
        values = [[name, summary(value)] for name, value in s.values.items()][:MAX_ROWS]
        return [
            (f"Solution of {s.declaration.name!r}", [], facts),
            ("", ["variable", "value"], values),
        ]
    shown, declared = Rounded(s), s.declaration
    grids: list[Captioned] = []

    def variable(name: str, part: Any) -> list[str]:
        value, shape = declared.columns.take(shown.x, name), part.shape
        if len(shape) == 2 and 0 < shape[0] <= _ENTRIES and 0 < shape[1] <= 8 and len(grids) < 4:
            grids.append(_grid(name, value))
            return [f"{_size(shape)}, below"]
        return [summary(value)]

    tables: list[Captioned] = [
        (_title(s), [], _facts(s, shown)),
        ("", ["variable", "value"], _rows(declared.variables, variable)),
        *grids,
        _constraints(s, shown),
    ]
    return [table for table in tables if table[2]]


def _plainly(s: Answer) -> str:
    """The verdict in a few words."""
    found, claim = s.examined().found, s.outcome.claim
    optimum = "minimum" if s.declaration.sign > 0 else "maximum"
    if s.status is Status.UNBOUNDED:
        return f"no {optimum}, since the objective improves without limit"
    if s.status is Status.EVALUATION_ERROR and found.reason is Reason.NOT_A_NUMBER:
        return "a value or a derivative is not a number here"
    if _is_infeasible(s):
        return "infeasible"
    if found.convex:
        return f"a global {optimum}"
    if claim and found.meets(claim) and found.direction is None:
        return f"a global {optimum}, by the bound of {claim.solver}"
    if found.verdict is Verdict.LOCAL_OPTIMUM and s.problem.discrete.any():
        return "feasible, but other whole numbers may do better"
    return {
        Verdict.LOCAL_OPTIMUM: f"a local {optimum}" + ", by differences" * bool(found.differences),
        Verdict.NOT_OPTIMUM: f"not a {optimum}",
        Verdict.UNDECIDED: f"feasible, but not confirmed as a {optimum}",
        Verdict.NOT_STATIONARY: f"feasible, but not shown to be a {optimum}",
        Verdict.INFEASIBLE: "no feasible point was found",
    }[found.verdict]


def _title(solution: Answer) -> str:
    declared, found = solution.declaration, solution.examined().found
    many = found.reason is Reason.MANIFOLD or is_one_of_many(
        found, solution.outcome.tolerance, declared.columns.size
    )
    return f"Solution of {declared.name!r}: {_plainly(solution)}" + ", one of many" * many


def headline(solution: Answer) -> str:
    """The verdict, and the objective if the point is feasible, in one line."""
    shown = solution.status is not Status.UNBOUNDED and not solution.violations()
    return _plainly(solution) + f", objective {Rounded(solution).objective:.6g}" * shown
