"""From a declared model to a Pyomo model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import casadi as ca
import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.indexed_component import normalize_index

from wellposed.declaration import labels
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.parts import Constraint, Parameter, Variable
from wellposed.interchange.pyomo_writing import Unwritable, translate
from wellposed.interchange.spelling import objective_name
from wellposed.nlp.evaluators import column


@dataclass(frozen=True, eq=False)
class Exported:
    """A Pyomo model, with its variables and its constraints in the order of the flat vectors.

    A row without bounds says nothing, and is None.
    """

    model: Any
    columns: list[Any]
    rows: list[Any]


def component_names(declared: Declaration) -> dict[str, str]:
    """Each part's name in Pyomo, where a block's own attributes, such as `load`, are taken."""
    reserved = set(dir(pyo.ConcreteModel()))
    own = [*declared.variables, *declared.parameters, *declared.constraints]
    taken, names = {*reserved, *own}, {}
    for name in own:
        names[name] = _unused(name, taken) if name in reserved else name
    return names


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def keys(part: Variable | Parameter | Constraint) -> list[Any]:
    """Each entry's index in Pyomo, column by column."""
    if not part.shape:
        return [None]
    return [normalize_index(key) for key in labels.entries(part.shape, part.axes)]


def _index(part: Variable | Parameter | Constraint) -> list[Any]:
    """What a component is indexed by: nothing, or the entries in NumPy's order."""
    if not part.shape:
        return []
    listed = keys(part)
    order = np.arange(len(listed)).reshape(part.shape, order="F").ravel()
    return [pyo.Set(initialize=[listed[k] for k in order], dimen=None)]


def _finite(bounds: Any) -> list[float | None]:
    return [bound if math.isfinite(bound) else None for bound in bounds.tolist()]


def _add_variable(model: Any, name: str, part: Variable) -> list[Any]:
    model.add_component(name, component := pyo.Var(*_index(part)))
    entries = [component[key] for key in keys(part)]
    whole = np.zeros(len(entries), bool) if part.integer is None else part.integer
    given = _finite(part.lower), _finite(part.upper), part.start.tolist(), whole
    for entry, low, high, start, integer in zip(entries, *given, strict=True):
        if integer:
            entry.domain = pyo.Binary if (low, high) == (0, 1) else pyo.Integers
        entry.bounds = low, high
        entry.set_value(start, skip_validation=True)
    return entries


def _add_parameter(model: Any, name: str, part: Parameter, values: Any) -> list[Any]:
    by_key = dict(zip(keys(part), values.tolist(), strict=True))
    component = pyo.Param(*_index(part), initialize=by_key, mutable=True, within=pyo.Reals)
    model.add_component(name, component)
    return [component[key] for key in by_key]


def _add_constraint(model: Any, name: str, part: Constraint, bodies: list[Any]) -> list[Any]:
    given = zip(keys(part), _finite(part.lower), bodies, _finite(part.upper), strict=True)
    rows = {
        key: body == low if low == high else (low, body, high)
        for key, low, body, high in given
        if (low, high) != (None, None)
    }
    component = pyo.Constraint(*_index(part), rule=lambda _, *key: _row(rows, key))
    model.add_component(name, component)
    return [component[key] if key in rows else None for key in keys(part)]


def _row(rows: dict[Any, Any], key: tuple[Any, ...]) -> Any:
    return rows.get(key if len(key) > 1 else key[0] if key else None, pyo.Constraint.Skip)


def export(declared: Declaration, parameters: Mapping[Any, Any] | None, mutable: bool) -> Exported:
    """Unless they are to be `mutable`, parameters become plain numbers."""
    declared.functions  # noqa: B018 (It refuses a model that cannot be solved either.)
    model, names = pyo.ConcreteModel(name=declared.name), component_names(declared)
    taken, p = {*dir(model), *names.values()}, declared.flat_parameters(parameters)
    columns, inputs = [], [] if mutable else p.tolist()
    for name, variable in declared.variables.items():
        columns += _add_variable(model, names[name], variable)
    for name, parameter in declared.parameters.items() if mutable else ():
        inputs += _add_parameter(model, names[name], parameter, p[declared.inputs.slices[name]])
    goal_name = _unused(objective_name(declared), taken)
    model.add_component(_unused("shared", taken), shared := pyo.Expression(pyo.NonNegativeIntegers))

    def share(expression: Any) -> Any:
        return shared.add(len(shared), expression)

    expressions = [ca.sum1(column([ca.MX(0), *declared.terms.values()]))]
    expressions += [constraint.body for constraint in declared.constraints.values()]
    goal, *bodies = translate([declared.x, declared.p], columns + inputs, expressions, share)
    for k, body in enumerate([goal, *bodies]):
        if isinstance(body, Unwritable):
            what = f"Constraint {declared.rows.label(k - 1)!r}" if k else "The objective"
            raise ValueError(f"{what} uses {body.cause}, which Pyomo and .nl files cannot hold.")
    sense = pyo.minimize if declared.sign > 0 else pyo.maximize
    model.add_component(goal_name, pyo.Objective(expr=goal, sense=sense))
    # Pyomo takes a comparison of plain numbers for a mistake.
    bodies = [share(body) if isinstance(body, float) else body for body in bodies]
    rows = []
    for name, constraint in declared.constraints.items():
        rows += _add_constraint(model, names[name], constraint, bodies[declared.rows.slices[name]])
    return Exported(model, columns, rows)


def values_in(source: Any, declared: Declaration) -> list[float | None]:
    """The flat x that an exported model holds now."""
    found, names = [], component_names(declared)
    for name, part in declared.variables.items():
        component, wanted = source.component(names[name]), keys(part)
        if not isinstance(component, pyo.Var) or not all(key in component for key in wanted):
            raise ValueError(f"The Pyomo model has no variable {name!r} with all of its entries.")
        found += [component[key].value for key in wanted]
    return found
