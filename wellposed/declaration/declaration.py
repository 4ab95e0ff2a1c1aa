"""A model frozen at one moment, and its translation to the solvers' standard form."""

from __future__ import annotations

import uuid
import weakref
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any, cast

import casadi as ca
import numpy as np

from wellposed._types import Floats, Mask
from wellposed.declaration import export, symbols
from wellposed.declaration.labels import Values
from wellposed.declaration.layout import Layout
from wellposed.declaration.parts import Constraint, Derivatives, Parts, Variable
from wellposed.declaration.shapes import flatten
from wellposed.expressions.boxes import names_in
from wellposed.expressions.bridge import dense_values
from wellposed.nlp import differences
from wellposed.nlp.evaluators import UserTerm, column
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem, UnsupportedModelError

# Unpickling gives back the declaration that this process already holds, if it does. So a worker
# builds derivatives once, and the solutions that it returns understand the caller's own symbols.
_alive: weakref.WeakValueDictionary[str, Declaration] = weakref.WeakValueDictionary()
_recently_unpickled: deque[Declaration] = deque(maxlen=2)


def _restore(
    token: str, stored: symbols.Stored, derivatives: dict[str, Derivatives]
) -> Declaration:
    if (known := _alive.get(token)) is not None:
        return known
    parts = Parts(**symbols.loads(*stored)[0], derivatives=derivatives)
    _recently_unpickled.append(Declaration(parts, token))
    return _recently_unpickled[-1]


def join(arrays: Iterable[Floats]) -> Floats:
    return np.concatenate([np.zeros(0), *arrays])


class Declaration(Parts):
    """Parts that no longer change, so that what is derived from them can be kept."""

    def __init__(self, parts: Parts, token: str | None = None) -> None:
        super().__init__(**parts.copied())
        self.columns = Layout(self.variables)
        self.rows = Layout(self.constraints)
        self.inputs = Layout(self.parameters)
        self.x = column([part.symbol for part in self.variables.values()])
        self.p = column([part.symbol for part in self.parameters.values()])
        self.built: dict[object, Any] = {}  # What follows from the expressions alone.
        self._own_built: dict[object, Any] = {}
        self._token = token or uuid.uuid4().hex
        _alive[self._token] = self

    def __reduce__(self) -> tuple[object, ...]:
        # The user's callables are left to the caller's pickler, which may be cloudpickle.
        content = self.copied()
        derivatives = content.pop("derivatives")
        return _restore, (self._token, symbols.dumps(content), derivatives)

    def with_numbers(self, parts: Parts) -> Declaration:
        """The declaration of parts that differ from these in bounds, starts and values alone."""
        twin = Declaration(parts)
        twin.x, twin.p, twin.built = self.x, self.p, self.built
        return twin

    def check_static(self) -> None:
        if self.dynamics is not None:
            raise UnsupportedModelError(
                f"Model {self.name!r} has differential equations, which this call does not take. "
                "Give it the ordinary model on a mesh, model.discretized(intervals=...)."
            )

    def structured(self, name: str, sign: int = 1) -> UserTerm:
        """A term that brings its own derivatives, as functions of the flat x and p."""
        given, columns = self.derivatives[name], self.columns
        listed = columns.positions(key for key in given.arguments if key in self.variables)
        order, size = np.argsort(listed), len(listed)

        def call(what: str, shape: tuple[int, ...], x: Floats, p: Floats) -> Floats:
            arguments = (
                columns.array(x, key) if key in self.variables else self.inputs.array(p, key)
                for key in given.arguments
            )
            found = np.asarray(getattr(given, what)(*arguments), dtype=float)
            if found.size != np.prod(shape):
                raise ValueError(
                    f"The {what} of term {name!r} has shape {found.shape}, not {shape}."
                )
            return sign * found.reshape(shape)

        return UserTerm(
            sign * self.terms[name],
            listed[order],
            lambda x, p: float(call("value", (), x, p)),
            lambda x, p: call("gradient", (size,), x, p)[order],
            lambda x, p: call("hessian", (size, size), x, p)[np.ix_(order, order)],
        )

    def dual_of(self, name: str) -> tuple[Variable | Constraint, slice]:
        """A constraint or a variable, and where its duals lie among the rows' and the bounds'."""
        if name in self.variables:
            own, m = self.columns.slices[name], self.rows.size
            return self.variables[name], slice(m + own.start, m + own.stop)
        where = self.rows.block(name, "constraint or variable")
        return self.constraints[name], where

    @property
    def functions(self) -> Functions:
        # Black boxes are evaluated only within the bounds, and so their evaluator has those.
        own = self._own_built if self.boxes else self.built
        if "functions" not in own:
            own["functions"] = self._functions()
        return cast(Functions, own["functions"])

    @property
    def boxes(self) -> list[str]:
        """The names of the black boxes that the model calls."""
        if "boxes" not in self.built:
            bodies = [*self.terms.values(), *(row.body for row in self.constraints.values())]
            self.built["boxes"] = names_in(bodies)
        return cast(list[str], self.built["boxes"])

    def forget(self) -> None:
        """Drop what is remembered of the black boxes, whose code may read what has changed."""
        if self.boxes and (own := differences.with_boxes(self.problem(self._origin, np.zeros(0)))):
            own.boxes.forget()

    def _functions(self) -> Functions:
        self.check_static()
        self.check_whole()
        plain = [term for name, term in self.terms.items() if name not in self.derivatives]
        objective = ca.densify(self.sign * ca.sum1(column(plain)))
        bodies = [constraint.body for constraint in self.constraints.values()]
        structured = [self.structured(name, self.sign) for name in self.derivatives]
        if not self.boxes:
            return Functions(self.x, self.p, objective, bodies, structured)
        if structured:
            raise ValueError(
                f"The black box {self.boxes[0]!r} cannot stand beside set_derivatives."
            )
        free, problem = self._bounds[0] < self._bounds[1], partial(self.problem, self._origin)
        evaluator = differences.evaluator(self.x, self.p, [objective, *bodies], problem, free)
        return Functions(self.x, self.p, objective, bodies, evaluator=evaluator)

    def check_whole(self) -> None:
        """Raise if there is no variable, or a part uses something that has been replaced."""
        if not self.variables:
            raise ValueError(f"Model {self.name!r} has no variables.")
        for (kind, name), constant in self.outdated.items():
            if name in (self.terms if kind == "Term" else self.constraints):
                raise ValueError(
                    f"{kind} {name!r} may hold the values that the constant {constant!r} had "
                    "before it was replaced. Declare it again, or use m.data for what changes."
                )
        if self.reshaped:
            for name, term in self.terms.items():
                self.symbols_in(term, f"Term {name!r}")
            for name, constraint in self.constraints.items():
                self.symbols_in(constraint.body, f"Constraint {name!r}")
            if self.dynamics:
                self.symbols_in(self.dynamics.end - self.dynamics.begin, "The horizon")

    @cached_property
    def _bounds(self) -> list[Floats]:
        arrays = [
            join(getattr(part, side) for part in parts.values())
            for parts in (self.variables, self.constraints)
            for side in ("lower", "upper")
        ]
        for array in arrays:
            array.flags.writeable = False
        return arrays

    def by_name(self, values: Values, what: str = "A value") -> dict[str, Any]:
        """Values under names, from values under names or symbols, or from `Solution.to_dict`."""
        if export.is_document(values):
            return export.stored(values, "variables", self.columns.axes)
        named = {}
        for key, value in values.items():
            symbol = key.__MX__() if hasattr(key, "__MX__") else key
            if isinstance(symbol, ca.MX) and symbol.is_symbolic():
                key = self.symbols_in(symbol, what)[0].symbol.name()
            named[key] = value
        return named

    def saved_parameters(self, point: Values) -> dict[str, Floats]:
        """Those with which a point from `Solution.to_dict` was found. Any other point has none."""
        if not export.is_document(point):
            return {}
        saved = export.stored(point, "parameters", self.inputs.axes)
        for name, value in saved.items():  # JSON has no infinity, which only Pyomo's data can hold.
            if (own := self.parameters[name].value) is not None and np.isnan(value).any():
                saved[name] = np.where(np.isnan(value), own.reshape(value.shape, order="F"), value)
        return saved

    def _flat(
        self, layout: Layout, defaults: dict[str, Any], given: Values | None, kind: str, role: str
    ) -> Floats:
        if not isinstance(given, Mapping | None):
            raise TypeError(
                f"Give the {role}s as a dict by {kind} name, not {type(given).__name__}."
            )
        named = self.by_name(given or {}, f"A {role}")
        for key in sorted(named, key=lambda key: key not in defaults):  # Entries come last.
            name, value, what = key, named[key], f"The {role} of {key!r}"
            places = None
            if key not in defaults:
                if not any(str(key).startswith(f"{name}[") for name in defaults):
                    known = ", ".join(list(defaults)[:20]) or "none"
                    raise ValueError(f"Model {self.name!r} has no {kind} {key!r}. It has: {known}.")
                name = layout.owner(position := layout.position(key, kind))
                places, value = [position - layout.slices[name].start], flatten(value, (), what)
            elif kind == "parameter" and (places := layout.some_entries(name, value)):
                value = flatten(list(value.values()), (len(places),), what)
            old, shape, axes = defaults[name], layout.shapes[name], layout.axes[name]
            if not places:
                # A parameter that Pyomo declared with an infinite value, as a bound, may keep one.
                finite = old is None or bool(np.isfinite(old).all())
                defaults[name] = flatten(value, shape, what, axes, finite=finite)
            elif old is None:
                raise ValueError(f"Parameter {name!r} has no value, so give all of its entries.")
            else:
                defaults[name] = old.copy()
                defaults[name][places] = value
        for name, value in defaults.items():
            if value is None:
                raise ValueError(
                    f"Parameter {name!r} has no value. Declare it with value=, or pass "
                    f"parameters={{{name!r}: ...}}."
                )
        return join(defaults.values())

    def flat_point(self, values: Values | None = None, role: str = "start") -> Floats:
        """x from values by name; other variables keep their declared starts."""
        starts = {name: part.start for name, part in self.variables.items()}
        x = self._flat(self.columns, starts, values, "variable", role)
        return np.clip(x, *self._bounds[:2]) if role == "start" and self.boxes else x

    def flat_parameters(self, values: Values | None = None) -> Floats:
        """p from values by name, or by an entry's name; all else keeps its declared value."""
        declared = {name: part.value for name, part in self.parameters.items()}
        p = self._flat(self.inputs, declared, values, "parameter", "value")
        if self.conditions:
            given = {name: p[where] for name, where in self.inputs.slices.items()}
            for condition in self.conditions.values():
                for name, M in condition.big_m(self, given).items():
                    given[name][:] = M
        return p

    def problem(self, x0: Floats, p: Floats) -> Problem:
        """The standard form with this start and these parameter values."""
        return Problem(
            self.functions, x0, p, *self._bounds, origin=self._origin, integer=self.integer
        )

    def posed(self, parameters: Values | None = None) -> Problem:
        """The standard form at the declared start, with these parameters changed."""
        return self.problem(self.flat_point(), self.flat_parameters(parameters))

    @cached_property
    def _origin(self) -> Floats:
        return self.flat_point()

    @cached_property
    def integer(self) -> Mask | None:
        """Which entries of x must be whole numbers; None if none must."""
        parts = self.variables.values()
        if all(part.integer is None for part in parts):
            return None
        return np.concatenate(
            [np.zeros(len(v.start), bool) if v.integer is None else v.integer for v in parts]
        )

    def evaluate(self, expressions: list[ca.MX], x: Floats, p: Floats) -> list[Floats]:
        """The dense values of expressions in this model's symbols."""
        function = ca.Function("evaluate", [self.x, self.p], [*map(ca.densify, expressions)])
        return dense_values(function, x, p)
