"""Models and solutions as tables. Large ones are summarized."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from wellposed._display import MAX_ROWS, html_table, text_table
from wellposed.declaration import labels
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.parts import Constraint
from wellposed.declaration.shapes import unflatten
from wellposed.modeling import integrality
from wellposed.modeling.answer import Answer
from wellposed.nlp.status import Status
from wellposed.typeset.formula import Formula
from wellposed.typeset.statement import Statement
from wellposed.typeset.text import text
from wellposed.verify.finding import Reason
from wellposed.verify.uniqueness import is_one_of_many
from wellposed.verify.verdict import Verdict

Table = tuple[list[str], list[list[Any]]]
_WIDTH = 140


def summary(value: Any) -> str:
    """A number, a short array, or the range of a long one."""
    if isinstance(value, pd.Series) and value.size <= 8:
        return ", ".join(f"{labels.text(key)}: {number + 0.0:.6g}" for key, number in value.items())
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
        kind = integrality.kind(part) if name in model.variables else ""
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
        "parameters": _rows(model.parameters, lambda name, p: [_size(p.shape), value(name, p)]),
    }
    whole = "" if model.integer is None else f" ({model.integer.sum():,} integer)"
    sizes = f"{count(model.columns.size, 'variable')}{whole}, "
    sizes += count(model.rows.size, "constraint row")
    lines = [f"Model {model.name!r}: {sizes}"]
    lines += [f"{title}\n{text_table([], rows)}" for title, rows in sections.items() if rows]
    return "\n".join(lines)


def _advice(s: Answer) -> str:
    if s.outcome.automatic or s.status in (Status.UNBOUNDED, Status.TIME_LIMIT):
        return s.status.explain()
    return f"{s.status.explain()} Or call solve() with no solver, which tries other ways by itself."


def _solution_tables(s: Answer) -> list[Table]:
    r, declared = s.residuals, s.declaration
    facts: list[list[Any]] = [["verdict", s.verdict], ["status", s.status]]
    facts.append(["objective", f"{s.objective:.10g}"])
    if len(declared.terms) > 1:
        facts += [[f"· {name}", value] for name, value in list(s.terms.items())[:12]]
    if s.bound is not None:
        facts.append(["bound", f"{s.bound:.10g}, as {s.solver} claims; gap {s.gap:.3g}"])
    facts += [
        [
            "residuals",
            f"primal {r.primal:.1e}, dual {r.dual:.1e}, complementarity {r.complementarity:.1e}",
        ],
        ["solver", f"{s.solver}, {count(s.iterations, 'iteration')}: {s.message}"],
        ["time", f"{s.build_time:.3f} s to build, {s.solve_time:.3f} s to solve"],
    ]
    if len(s.attempts) > 1:
        facts.append(["attempts", f"{len(s.attempts)}, which `attempts` lists"])
    if s.status is not Status.CONVERGED:
        facts.append(["advice", _advice(s)])
    violated = s.violations(by_label=False)

    def constraint(name: str, part: Constraint) -> list[str]:
        state = f"violated by {violated[name]:.3g}" if name in violated else "holds"
        return [part.kind, state, summary(s.dual(name))]

    # Violated constraints come first, so that they are never among those cut.
    ordered = {
        name: declared.constraints[name] for name in violated if name in declared.constraints
    }
    tables: list[Table] = [
        ([], facts),
        (["variable", "value"], _rows(declared.variables, lambda name, _: [summary(s[name])])),
        (
            [
                "constraint",
                "kind",
                "state",
                "dual" + ", integers fixed" * (declared.integer is not None),
            ],
            _rows(ordered | declared.constraints, constraint),
        ),
    ]
    return [table for table in tables if table[1]]


def _plainly(s: Answer) -> str:
    """The verdict in a few words."""
    found, claim = s.examined().found, s.outcome.claim
    optimum = "minimum" if s.declaration.sign > 0 else "maximum"
    if s.status is Status.UNBOUNDED:
        return f"no {optimum}, since the objective improves without limit"
    if s.status is Status.EVALUATION_ERROR and found.reason is Reason.NOT_A_NUMBER:
        return "a value or a derivative is not a number here"
    if found.convex:
        return f"a global {optimum}"
    if claim and found.meets(claim) and found.direction is None:
        return f"a global {optimum}, by the bound of {claim.solver}"
    if found.verdict is Verdict.LOCAL_OPTIMUM and s.problem.discrete.any():
        return "feasible, but other whole numbers may do better"
    return {
        Verdict.LOCAL_OPTIMUM: f"a local {optimum}",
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


def solution_text(solution: Answer) -> str:
    tables = "\n\n".join(text_table(*table) for table in _solution_tables(solution))
    return f"{_title(solution)}\n{tables}"


def solution_html(solution: Answer) -> str:
    first, *others = _solution_tables(solution)
    return html_table(*first, caption=_title(solution)) + "".join(html_table(*t) for t in others)


def headline(solution: Answer) -> str:
    """The verdict, and the objective if the point is feasible, in one line."""
    shown = solution.status is not Status.UNBOUNDED and not solution.violations()
    return _plainly(solution) + f", objective {solution.objective:.6g}" * shown
