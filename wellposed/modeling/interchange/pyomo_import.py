"""From a Pyomo model to a Model, and a solution back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import casadi as ca
import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import ActiveComponent

from wellposed.modeling.answer import Answer
from wellposed.modeling.builder import Builder
from wellposed.modeling.interchange.pyomo_expressions import Translator

_UNDERSTOOD = (pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix)


def _active(source: Any, kind: Any) -> list[Any]:
    return list(source.component_data_objects(kind, active=True))


def _by_component(items: Iterable[Any]) -> dict[str, list[Any]]:
    """Group the entries of indexed components under their components' full names."""
    groups: dict[int, list[Any]] = {}
    for item in items:
        groups.setdefault(id(item.parent_component()), []).append(item)
    return {group[0].parent_component().name: group for group in groups.values()}


def _shape(entries: list[Any]) -> tuple[int, ...]:
    return (len(entries),) if entries[0].parent_component().is_indexed() else ()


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


class _Symbols:
    """Declares each Pyomo variable and mutable parameter in the Model when it is first used.

    A component becomes one vector in index order. A fixed entry among free ones is pinned by its
    bounds, and a variable that is fixed throughout becomes a parameter.
    """

    def __init__(self, target: Builder) -> None:
        self.target = target
        self.moving_bounds: list[Any] = []
        self._symbols: dict[int, Any] = {}

    def __call__(self, entry: Any) -> Any:
        if id(entry) not in self._symbols:
            component = entry.parent_component()
            entries = list(component.values())
            if entry.is_variable_type() and not all(item.fixed for item in entries):
                symbol = self._variable(component.name, entries)
            else:
                values = [pyo.value(item, exception=False) for item in entries]
                known = None if None in values else values
                symbol = self.target.parameter(component.name, _shape(entries), value=known)
            self._symbols.update(zip(map(id, entries), ca.vertsplit(symbol), strict=True))
        return self._symbols[id(entry)]

    def _variable(self, name: str, entries: list[Any]) -> Any:
        rows = []
        for entry in entries:
            if entry.fixed:
                if entry.value is None:
                    raise ValueError(f"Variable {entry.name!r} is fixed but has no value.")
                rows.append([entry.value] * 3)
                continue
            if not (entry.is_continuous() or entry.is_integer()):
                raise ValueError(
                    f"Variable {entry.name!r} has the domain {entry.domain}, which is neither an "
                    "interval nor a range of whole numbers. Fix it, or restate it with binaries."
                )
            low, high = entry.bounds
            if not all(
                side is None or pyo.is_constant(side) for side in (entry.lower, entry.upper)
            ):
                self.moving_bounds.append(entry)
                low, high = entry.domain.bounds()
            nearest = np.clip(0.0, *_numbers(*entry.bounds))
            rows.append([*_numbers(low, high), nearest if entry.value is None else entry.value])
        lower, upper, start = np.array(rows, dtype=float).T
        symbol = self.target.variable(name, _shape(entries), lower=lower, upper=upper, start=start)
        self.target._set_integer(name, [e.is_integer() and not e.fixed for e in entries])
        return symbol


def _numbers(low: Any, high: Any) -> tuple[float, float]:
    return -np.inf if low is None else low, np.inf if high is None else high


def _moves(side: Any) -> bool:
    return side is not None and not pyo.is_constant(side)


def _split(low: Any, high: Any) -> list[tuple[Any, Any]]:
    """A range with a mutable end takes two rows, since a row's bounds are numbers."""
    both = low is not None and high is not None and low is not high
    return [(low, None), (None, high)] if both and (_moves(low) or _moves(high)) else [(low, high)]


def _add_rows(target: Builder, read: Translator, name: str, ranges: list[tuple[Any, ...]]) -> None:
    """One constraint from (low, body, high) triples. Upper rows of split ranges come last."""
    first: list[tuple[Any, ...]] = []
    second: list[tuple[Any, ...]] = []
    for low, expression, high in ranges:
        body = read.translate(expression, f"Constraint {name!r}")
        for rows, sides in zip((first, second), _split(low, high), strict=False):
            moving = next(filter(_moves, sides), None)
            if moving is None:
                limits = [side if side is None else pyo.value(side) for side in sides]
                rows.append((body, *_numbers(*limits)))
            else:
                shifted = body - read.translate(moving, f"Constraint {name!r}")
                rows.append((shifted, *_numbers(*(side if side is None else 0 for side in sides))))
    bodies, lower, upper = zip(*first, *second, strict=True)
    # Not Model.constraint: a row on fixed variables alone is legal in Pyomo.
    target._add_rows(name, ca.vertcat(*bodies), np.array(lower), np.array(upper))


def translate(source: Any, target: Builder) -> None:
    """Declare a Pyomo model's active objective and constraints in an empty Model."""
    _check(source)
    objectives = _active(source, pyo.Objective)
    if len(objectives) > 1:
        names = ", ".join(repr(objective.name) for objective in objectives)
        raise ValueError(f"The model has several active objectives ({names}). Keep one active.")
    symbols = _Symbols(target)
    read = Translator(symbols)
    for objective in objectives:
        term = {objective.name: read.translate(objective.expr, f"Objective {objective.name!r}")}
        (target.minimize if objective.is_minimizing() else target.maximize)(term)
    for name, entries in _by_component(_active(source, pyo.Constraint)).items():
        _add_rows(target, read, name, [entry.to_bounded_expression() for entry in entries])
    for name, entries in _by_component(symbols.moving_bounds).items():
        _add_rows(target, read, f"{name}.bounds", [(v.lower, v, v.upper) for v in entries])


def write_back(solution: Answer, source: Any) -> None:
    """Set the free variables' values, and the `dual` Suffix if there is one."""
    _check(source)
    values: list[tuple[Any, float]] = []
    for name, found in solution.values.items():
        component = source.model().find_component(name)
        if component is None or component.ctype is not pyo.Var or len(component) != np.size(found):
            raise ValueError(f"{source.name!r} has no variable {name!r} of size {np.size(found)}.")
        values += zip(component.values(), np.ravel(found).tolist(), strict=True)
    duals: list[tuple[Any, float]] = []
    suffix, declared = source.component("dual"), solution._declared
    if isinstance(suffix, pyo.Suffix) and suffix.import_enabled():
        for name, entries in _by_component(_active(source, pyo.Constraint)).items():
            if name not in declared.constraints:
                continue
            # Pyomo's dual is the objective's slope in the right-hand side.
            slopes = -declared.sign * solution._outcome.y[declared.rows.slices[name]]
            ranges = (entry.to_bounded_expression() for entry in entries)
            split = [k for k, (low, _, high) in enumerate(ranges) if len(_split(low, high)) == 2]
            if len(slopes) != len(entries) + len(split):
                raise ValueError(f"Constraint {name!r} has changed since it was translated.")
            slopes[split] += slopes[len(entries) :]
            duals += zip(entries, slopes.tolist(), strict=False)
    for entry, number in values:
        if not entry.fixed:
            entry.set_value(number, skip_validation=True)
    for entry, number in duals:
        suffix[entry] = number
