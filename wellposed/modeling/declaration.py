"""A model frozen at one moment, and its translation to the solvers' standard form."""

from __future__ import annotations

import bisect
import math
import pickle
import uuid
import weakref
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from wellposed.expressions.bridge import Array
from wellposed.modeling.parts import Constraint, Derivatives, Parameter, Variable
from wellposed.modeling.shapes import Shape, flatten, label, unflatten
from wellposed.modeling.structured import structured_term
from wellposed.solvers.form import Problem
from wellposed.solvers.functions import Functions, column
from wellposed.solvers.sizes import declared_size


class Layout:
    """Where each named block lies in a flat vector."""

    def __init__(self, parts: Mapping[str, Variable | Parameter | Constraint]) -> None:
        self.shapes: dict[str, Shape] = {name: part.shape for name, part in parts.items()}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)
        self._names = list(self.shapes)

    def take(self, flat: Array, name: str) -> Any:
        """One block, in its declared shape."""
        return unflatten(flat[self.slices[name]], self.shapes[name])

    def split(self, flat: Array) -> dict[str, Any]:
        """Every block by name, in its declared shape."""
        return {name: self.take(flat, name) for name in self.shapes}

    def owner(self, index: int) -> str:
        """The name of the block that holds an entry."""
        after = bisect.bisect(self._names, index, key=lambda name: self.slices[name].start)
        return self._names[after - 1]

    def label(self, index: int) -> str:
        """An entry as a user would write it, such as 'links[3]'."""
        name = self.owner(index)
        return label(name, self.shapes[name], index - self.slices[name].start)


@dataclass(eq=False)
class Parts:
    """Everything that has been declared. `sign` is 1 to minimize and -1 to maximize."""

    name: str
    sign: int = 1
    variables: dict[str, Variable] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    terms: dict[str, Any] = field(default_factory=dict)
    constraints: dict[str, Constraint] = field(default_factory=dict)
    latex: dict[str, str] = field(default_factory=dict)
    derivatives: dict[str, Derivatives] = field(default_factory=dict)

    def copied(self) -> dict[str, Any]:
        """The fields, with dicts of their own."""
        items = ((part.name, getattr(self, part.name)) for part in fields(Parts))
        return {key: dict(value) if isinstance(value, dict) else value for key, value in items}

    def symbol_part(self, symbol: Any) -> Variable | Parameter | None:
        """The variable or parameter that this very symbol is, if any."""
        part = self.variables.get(symbol.name()) or self.parameters.get(symbol.name())
        return part if part is not None and hash(part.symbol) == hash(symbol) else None

    def symbols_in(self, expression: Any, what: str) -> list[Variable | Parameter]:
        """The variables and parameters that an expression uses, all of which must be ours."""
        used = []
        for symbol in ca.symvar(expression):
            if (part := self.symbol_part(symbol)) is None:
                raise ValueError(
                    f"{what} uses the symbol {symbol.name()!r}, which belongs to another model, "
                    f"not to {self.name!r}."
                )
            used.append(part)
        return used


# Unpickling gives back the declaration that this process already holds, if it does. So a worker
# builds derivatives once, and the solutions that it returns understand the caller's own symbols.
_alive: weakref.WeakValueDictionary[str, Declaration] = weakref.WeakValueDictionary()
_recently_unpickled: deque[Declaration] = deque(maxlen=2)


def _restore(token: str, graph: bytes, derivatives: dict[str, Derivatives]) -> Declaration:
    if (known := _alive.get(token)) is not None:
        return known
    with ca.global_unpickle_context():
        parts = Parts(**pickle.loads(graph), derivatives=derivatives)
    _recently_unpickled.append(Declaration(parts, token))
    return _recently_unpickled[-1]


def join(arrays: Iterable[Array]) -> Array:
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
        self._token = token or uuid.uuid4().hex
        _alive[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        # The user's callables are left to the caller's pickler, which may be cloudpickle.
        content = self.copied()
        derivatives = content.pop("derivatives")
        with ca.global_pickle_context():
            return _restore, (self._token, pickle.dumps(content), derivatives)

    @cached_property
    def functions(self) -> Functions:
        if not self.variables:
            raise ValueError(f"Model {self.name!r} has no variables.")
        plain = [term for name, term in self.terms.items() if name not in self.derivatives]
        objective = ca.densify(self.sign * ca.sum1(column(plain)))
        bodies = [constraint.body for constraint in self.constraints.values()]
        structured = [structured_term(self, name, self.sign) for name in self.derivatives]
        return Functions(self.x, self.p, objective, bodies, structured)

    @cached_property
    def _bounds(self) -> list[Array]:
        arrays = [
            join(getattr(part, side) for part in parts.values())
            for parts in (self.variables, self.constraints)
            for side in ("lower", "upper")
        ]
        for array in arrays:
            array.flags.writeable = False
        return arrays

    def _flat(
        self, layout: Layout, defaults: dict[str, Any], given: Any, kind: str, role: str
    ) -> Array:
        if not isinstance(given, Mapping | None):
            raise TypeError(
                f"Give the {role}s as a dict by {kind} name, not {type(given).__name__}."
            )
        for key, value in (given or {}).items():
            name = key
            if isinstance(key, ca.MX) and key.is_symbolic():
                self.symbols_in(key, f"A {role}")
                name = key.name()
            if name not in defaults:
                known = ", ".join(list(defaults)[:20]) or "none"
                raise ValueError(f"Model {self.name!r} has no {kind} {name!r}. It has: {known}.")
            defaults[name] = flatten(value, layout.shapes[name], f"The {role} of {name!r}")
        for name, value in defaults.items():
            if value is None:
                raise ValueError(
                    f"Parameter {name!r} has no value. Declare it with value=, or pass "
                    f"parameters={{{name!r}: ...}}."
                )
        return join(defaults.values())

    def flat_point(self, values: Mapping[Any, Any] | None = None) -> Array:
        """x from values by name; other variables keep their declared starts."""
        starts = {name: part.start for name, part in self.variables.items()}
        return self._flat(self.columns, starts, values, "variable", "start")

    def flat_parameters(self, values: Mapping[Any, Any] | None = None) -> Array:
        """p from values by name; other parameters keep their declared values."""
        declared = {name: part.value for name, part in self.parameters.items()}
        return self._flat(self.inputs, declared, values, "parameter", "value")

    def problem(self, x0: Array, p: Array) -> Problem:
        """The standard form with this start and these parameter values."""
        return Problem(self.functions, x0, p, *self._bounds, typical=self._typical)

    @cached_property
    def _typical(self) -> Array:
        return declared_size(self.flat_point(), *self._bounds[:2])

    def evaluate(self, expressions: list[Any], x: Array, p: Array) -> list[Array]:
        """The dense values of expressions in this model's symbols."""
        function = ca.Function("evaluate", [self.x, self.p], expressions)
        return [value.full() for value in function.call([x, p])]
