"""From a Pyomo model to a Model, and a solution back."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import ActiveComponent
from pyomo.core.expr.numvalue import native_types

from wellposed.declaration import labels
from wellposed.declaration.labels import Axes, Shape
from wellposed.declaration.parts import Parameter
from wellposed.declaration.shapes import flatten
from wellposed.interchange.listing import SOS_SUFFIXES
from wellposed.interchange.pyomo_export import keys
from wellposed.interchange.pyomo_expressions import Translator, undiscretized
from wellposed.modeling.answer import Answer
from wellposed.modeling.arrays import Array
from wellposed.modeling.builder import Builder, new_variable
from wellposed.modeling.comparisons import read_constraint
from wellposed.modeling.integrality import marked

_UNDERSTOOD = (pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix)
Range = tuple[Any, Any, Any]  # lower, body, upper


def _active(source: Any, kind: Any) -> list[Any]:
    return list(source.component_data_objects(kind, active=True))


def _by_component(items: Iterable[Any]) -> dict[str, list[Any]]:
    """Group the entries of indexed components under their components' full names."""
    groups: dict[int, list[Any]] = {}
    for item in items:
        groups.setdefault(id(item.parent_component()), []).append(item)
    return {group[0].parent_component().name: group for group in groups.values()}


def _index(entries: list[Any]) -> Any:
    """The entries' indices, with each level named after its set; None for a scalar component."""
    if not (component := entries[0].parent_component()).is_indexed():
        return None
    index = labels.as_index([entry.index() for entry in entries])
    sets = list(component.index_set().subsets())
    names = [s.local_name if s.parent_block() is not None else None for s in sets]
    given = [name for name in names if name is not None]
    fits = len(names) == index.nlevels and len(set(given)) == len(given)
    return index.set_names(names) if fits else index


def _check(source: Any) -> None:
    if not isinstance(source, BlockData):
        raise TypeError(f"from_pyomo takes a Pyomo ConcreteModel, not a {type(source).__name__}.")
    if not source.parent_component().is_constructed():
        raise ValueError(f"{source.name!r} is abstract. Pass its create_instance() instead.")
    for component in source.component_objects(active=True):
        if isinstance(component, ActiveComponent) and component.ctype not in _UNDERSTOOD:
            raise ValueError(
                f"{component.name!r} is a {component.ctype.__name__}, which cannot be "
                "translated. Transform or deactivate it first."
            )
        marks = component.ctype is pyo.Suffix and component.local_name in SOS_SUFFIXES
        if marks and component.export_enabled() and any(component.values()):
            raise ValueError(
                f"The suffix {component.name!r} declares SOS constraints, which cannot be "
                "translated. Restate them with binary variables."
            )


def _numbers(low: Any, high: Any) -> tuple[float, float]:
    return -np.inf if low is None else low, np.inf if high is None else high


def _moves(side: Any) -> bool:
    """Whether a bound holds a mutable parameter or a fixed variable."""
    if type(side) in native_types:
        return False
    return any(map(_moves, side.args)) if side.is_expression_type() else not side.is_constant()


def _split(low: Any, high: Any) -> list[tuple[Any, Any]]:
    """A range with a mutable end takes two rows, since a row's bounds are numbers."""
    both = low is not None and high is not None and low is not high
    return [(low, None), (None, high)] if both and (_moves(low) or _moves(high)) else [(low, high)]


class _Rows(NamedTuple):
    """A constraint whose bodies are nodes of the graph, all of them before `end`."""

    name: str
    index: Any
    end: int
    rows: list[tuple[int, float, float]]


class _Import:
    """Reads every expression, declares the components that they use, and then builds them.

    A component becomes one vector in index order. A fixed entry among free ones is held as by
    `Model.fix`, and a variable that is fixed throughout becomes a parameter.
    """

    def __init__(self, target: Builder, labelled: bool) -> None:
        self.target, self.labelled, self.read = target, labelled, Translator()
        self.constraints: list[_Rows] = []

    def add_rows(self, name: str, entries: list[Any], ranges: list[Range]) -> None:
        """The upper rows of split ranges come last or, with labels, under a name of their own."""
        where, first, second, split = f"Constraint {name!r}", [], [], []
        moving = (side for low, _, high in ranges for side in (low, high) if _moves(side))
        endless = any(pyo.value(side, exception=False) in (math.inf, -math.inf) for side in moving)
        for entry, (low, expression, high) in zip(entries, ranges, strict=True):
            body, (sides, *upper) = self.read.translate(expression, where), _split(low, high)
            first.append(self._row(body, *sides, where, endless))
            if upper:
                second.append(self._row(body, *upper[0], where, endless))
                split.append(entry)
        groups = [(name, entries, first + second)]
        if self.labelled:
            groups = [(name, entries, first), (f"{name}.upper", split, second)]
        for own, members, rows in groups:
            if rows:
                index = _index(members) if self.labelled else None
                self.constraints.append(_Rows(own, index, len(self.read.graph), rows))

    def _row(
        self, body: int, low: Any, high: Any, where: str, endless: bool
    ) -> tuple[Any, float, float]:
        """With `endless`, the row simply holds while its mutable side is infinite."""
        if not (_moves(low) or _moves(high)):
            return body, *_numbers(*(s if s is None else pyo.value(s) for s in (low, high)))
        read, sign = self.read, 1.0 if low is None else -1.0
        side = read.translate(high if low is None else low, where)
        row = read.total([(1.0, body), (-1.0, side)])
        if endless and (low is None or high is None):
            row = read.choice(read.less((sign, side), (math.inf, None), True), row, (-sign, None))
        return row[1], *_numbers(*(s if s is None else 0.0 for s in (low, high)))

    def declare(self) -> None:
        """Each component that is used, and the rows for mutable bounds, which may use more."""
        done: dict[str, tuple[list[Any], Any]] = {}
        leaves, seen = self.read.leaves, 0
        while fresh := [entry for entry, _ in islice(leaves.values(), seen, None)]:
            seen = len(leaves)
            for name, (first, *_) in _by_component(fresh).items():
                if name not in done:
                    entries = list(first.parent_component().values())
                    free = first.is_variable_type() and not all(e.fixed for e in entries)
                    (self._variable if free else self._parameter)(name, entries)
                    parts = self.target.variables if free else self.target.parameters
                    done[name] = entries, parts[name].symbol
        for entries, symbol in done.values():
            used = [k for k, entry in enumerate(entries) if id(entry) in leaves]
            self.read.graph.bind([leaves[id(entries[k])][1] for k in used], symbol, used)

    def _layout(self, entries: list[Any]) -> tuple[Shape, Axes]:
        if not entries[0].parent_component().is_indexed():
            return (), ()
        return (len(entries),), (_index(entries),) if self.labelled else ()

    def _parameter(self, name: str, entries: list[Any]) -> None:
        values = [pyo.value(entry, exception=False) for entry in entries]
        lacking = (entry for entry, value in zip(entries, values, strict=True) if value is None)
        needed = any(id(entry) in self.read.leaves for entry in lacking)
        (shape, axes), known = self._layout(entries), [value or 0.0 for value in values]
        flat = None if needed else flatten(known, shape, f"The value of {name!r}", finite=False)
        self.target.add(name, Parameter(None, shape, flat, axes, self.labelled))

    def _variable(self, name: str, entries: list[Any]) -> None:
        if entries[0].parent_component().ctype is not pyo.Var:
            raise ValueError(undiscretized(name))
        rows, moving, kinds = [], [], {}
        for entry in entries:
            used, start, domain = id(entry) in self.read.leaves, entry.value, entry.domain
            if id(domain) not in kinds:
                kinds[id(domain)] = entry.is_continuous(), entry.is_integer()
            known, integer = any(kinds[id(domain)]), used and kinds[id(domain)][1]
            if entry.fixed:
                if start is None and used:
                    raise ValueError(f"Variable {entry.name!r} is fixed but has no value.")
                start = start or 0.0  # Pyomo lets it lie outside the bounds and the domain.
                low, high = _numbers(*entry.bounds) if known else (start, start)
                integer = integer and start == round(start)
                rows.append([min(low, start), max(high, start), start, integer, True])
                continue
            if used and not known:
                raise ValueError(
                    f"Variable {entry.name!r} has the domain {domain}, which is neither an "
                    "interval nor a range of whole numbers. Fix it, or restate it with binaries."
                )
            low, high = _numbers(*entry.bounds)
            start = min(max(low, 0.0), high) if start is None else start
            if _moves(entry.lower) or _moves(entry.upper):
                moving.append(entry)
                low, high = _numbers(*domain.bounds())
            rows.append([low, high, start, integer, False])
        *given, whole, fixed = np.array(rows, dtype=float).T
        part = new_variable(name, *self._layout(entries), *given, is_array=self.labelled)
        self.target.add(name, marked(part, whole))
        if (held := np.flatnonzero(fixed)).size:
            self.target.fix(self.target.variables[name].symbol[held.tolist()], given[2][held])
        if moving:
            self.add_rows(f"{name}.bounds", moving, [(v.lower, v, v.upper) for v in moving])

    def build_rows(self) -> None:
        for name, index, end, rows in self.constraints:
            bodies, lower, upper = zip(*rows, strict=True)
            body = self.read.graph.build(end, bodies)
            if index is not None:
                body = Array(Array(body).reshape(-1), index)
            # Not Model.constraint: a row on fixed variables alone is legal in Pyomo.
            self.target.add(name, read_constraint(name, body, np.array(lower), np.array(upper)))


def translate(source: Any, target: Builder, labelled: bool) -> None:
    """Declare a Pyomo model's active objective and constraints in an empty Model."""
    _check(source)
    objectives = _active(source, pyo.Objective)
    if len(objectives) > 1:
        names = ", ".join(repr(objective.name) for objective in objectives)
        raise ValueError(f"The model has several active objectives ({names}). Keep one active.")
    with PauseGC():  # Each full collection would walk the whole Pyomo model.
        job = _Import(target, labelled)
        goals = [job.read.translate(goal.expr, f"Objective {goal.name!r}") for goal in objectives]
        end = len(job.read.graph)
        for name, entries in _by_component(_active(source, pyo.Constraint)).items():
            job.add_rows(name, entries, [entry.to_bounded_expression() for entry in entries])
        job.declare()
        for goal in objectives:
            term = {goal.name: job.read.graph.build(end, goals)}
            (target.minimize if goal.is_minimizing() else target.maximize)(term)
        job.build_rows()


def _places(entries: list[Any], part: Any, count: int) -> np.ndarray | None:
    """Where these entries lie in a part of `count` entries; None if they are not the same ones."""
    if len(entries) != count:
        return None
    if not part.axes and len(part.shape) < 2:
        return np.arange(count)
    if len(part.axes) == 1 and part.axes[0].equals(labels.as_index(e.index() for e in entries)):
        return np.arange(count)  # also with an index of None, which pandas holds as NaN
    known = {key: k for k, key in enumerate(keys(part))}
    found = [known.get(entry.index()) for entry in entries]
    return None if None in found else np.array(found)


def _duals(solution: Answer, name: str, entries: list[Any]) -> list[float]:
    """Pyomo's dual is the objective's slope in the right-hand side."""
    declared = solution.declaration
    slopes = -declared.sign * solution.outcome.y[declared.rows.slices[name]]
    ranges = (entry.to_bounded_expression() for entry in entries)
    split = [k for k, (low, _, high) in enumerate(ranges) if len(_split(low, high)) == 2]
    if split and (upper := f"{name}.upper") in declared.constraints:
        more = -declared.sign * solution.outcome.y[declared.rows.slices[upper]]
        second = _places([entries[k] for k in split], declared.constraints[upper], len(more))
    else:
        slopes, more = np.split(slopes, [max(len(slopes) - len(split), 0)])
        second = np.arange(len(split))
    first = _places(entries, declared.constraints[name], len(slopes))
    if first is None or second is None:
        raise ValueError(f"Constraint {name!r} has changed since it was translated.")
    slopes = slopes[first]
    slopes[split] += more[second]
    return list(slopes.tolist())


def write_back(solution: Answer, source: Any) -> None:
    """Set the values of the free variables that are used, and the `dual` Suffix if there is one."""
    _check(source)
    declared, tape = solution.declaration, solution.declaration.functions.tape
    used = tape.reached(tape.outputs)
    values: list[tuple[Any, float]] = []
    for name, part in declared.variables.items():
        component, size = source.model().find_component(name), len(part.start)
        entries = list(component.values()) if getattr(component, "ctype", None) is pyo.Var else []
        if (places := _places(entries, part, size)) is None:
            labelled = " with these labels" * bool(part.axes)
            raise ValueError(f"{source.name!r} has no variable {name!r} of size {size}{labelled}.")
        places = places + declared.columns.slices[name].start
        found = zip(entries, solution.outcome.x[places].tolist(), used[places], strict=True)
        values += [(entry, number) for entry, number, is_used in found if is_used]
    duals: list[tuple[Any, float]] = []
    suffix = source.component("dual")
    if isinstance(suffix, pyo.Suffix) and suffix.import_enabled():
        for name, entries in _by_component(_active(source, pyo.Constraint)).items():
            if name in declared.constraints:
                duals += zip(entries, _duals(solution, name, entries), strict=True)
    for entry, number in values:
        if not entry.fixed:
            entry.set_value(number, skip_validation=True)
    for entry, number in duals:
        suffix[entry] = number
