"""Declaring time, states, controls and differential equations."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wellposed._types import Floats
from wellposed.declaration import shapes
from wellposed.declaration.labels import Axis, Numbers
from wellposed.declaration.parts import Constraint, Dynamics, Parts, Variable
from wellposed.declaration.symbols import note_varying, same_graph
from wellposed.modeling import bounding
from wellposed.modeling.arrays import Array, block
from wellposed.modeling.arrays.array import wrap
from wellposed.modeling.builder import Builder, Term, declared_axes, new_variable
from wellposed.modeling.time import functionals

Guess: TypeAlias = Numbers | Callable[[float], Numbers]
_GUESSED = np.linspace(0, 1, 201)  # the shares of the horizon at which a guess is kept


def tabulated(guess: Guess, name: str, part: Variable) -> Floats:
    """A guess as rows of flat values, at evenly spaced shares of the horizon."""
    values = [guess(share) for share in _GUESSED.tolist()] if callable(guess) else [guess] * 2
    what = f"The start of {name!r}"
    return np.array([shapes.flatten(value, part.shape, what, part.axes) for value in values])


class DynamicBuilder(Builder):
    """The calls that make a model one of functions of time."""

    def time(self, begin: Term, end: Term, *, name: str = "t", replace: bool = False) -> Array:
        """Set the horizon, and return the time.

        Args:
            begin, end: Numbers, data, variables, or expressions in those.
            name: What displays call the time.
            replace: Whether it may replace another horizon.
        """
        ends = [block.as_block(side).mx for side in (begin, end)]
        old = self._parts.dynamics
        for side in ends:
            used = {part.symbol.name() for part in self._parts.symbols_in(side, "The horizon")}
            if not side.is_scalar() or (old and used & old.varying):
                raise ValueError(
                    "Each end of the horizon must be one number that is fixed in time."
                )
        if all(side.is_constant() for side in ends) and not 0 < float(ends[1] - ends[0]) < np.inf:
            raise ValueError(
                f"The horizon must be finite, and end after it begins: {begin}, {end}."
            )
        if old is None:
            note_varying(self.continuous(name).__MX__())
            self.edit().dynamics = Dynamics(name, *ends)
        elif old.time != name or not all(map(same_graph, ends, (old.begin, old.end))):
            if old.time != name or not replace:
                raise ValueError(
                    f"Model {self.name!r} has its time {old.time!r} already. To change the "
                    "horizon, pass replace=True."
                )
            self._change(begin=ends[0], end=ends[1])
        time: Array = self[name]
        return time

    def state(
        self,
        name: str,
        shape: Axis | tuple[Axis, ...] = (),
        *,
        lower: Numbers | None = None,
        upper: Numbers | None = None,
        initial: Numbers | Array | None = None,
        final: Numbers | Array | None = None,
        start: Guess | None = None,
        replace: bool = False,
    ) -> Array:
        """Add a function of time that obeys a differential equation, which `ode` gives.

        Args:
            name, shape, lower, upper, replace: As for `continuous`. The bounds hold at all times.
            initial, final: Numbers, data or variables. A value that is left out is free, and so is
                an entry that is None or missing from a dict. They become the constraints
                `NAME.initial` and `NAME.final`.
            start: A guess: a value, or a function of the share of the horizon, from 0 to 1.
        """
        with self._all_or_nothing():
            x = self._varying("states", name, shape, lower, upper, start, replace)
            self._end_value(name, "initial", initial, replace)
            self._end_value(name, "final", final, replace)
        return x

    def _end_value(self, name: str, side: str, value: Any, replace: bool) -> None:
        key, chosen = f"{name}.{side}", self[name]
        if isinstance(value, Mapping):
            value = {label: entry for label, entry in value.items() if entry is not None}
            chosen, value = chosen.loc[list(value)], list(value.values())
        elif isinstance(value, list | tuple) and any(entry is None for entry in value):
            places = [k for k, entry in enumerate(value) if entry is not None]
            chosen, value = chosen.iloc[places], [value[k] for k in places] or None
        if value is not None:
            given = block.conformed(
                block.as_block(value), chosen.shape, block.as_block(chosen).axes
            )
            if np.broadcast_shapes(given.shape, chosen.shape) != chosen.shape:
                raise ValueError(f"The {side} value of {name!r} must have shape {chosen.shape}.")
            self.constraint(key, self._applied(side, chosen) == wrap(given), replace=replace)
        elif key in self.constraints:
            if not replace:
                raise ValueError(
                    f"State {name!r} has its {side} value already. To free it, pass replace=True."
                )
            self.remove(key)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        parts, frozen = Parts(**self._parts.copied()), self._frozen
        try:
            yield
        except Exception:
            self._parts, self._frozen = parts, frozen
            raise

    def control(
        self,
        name: str,
        shape: Axis | tuple[Axis, ...] = (),
        *,
        lower: Numbers | None = None,
        upper: Numbers | None = None,
        start: Guess | None = None,
        replace: bool = False,
    ) -> Array:
        """Add a function of time that is free to choose, or that an equality determines.

        Args:
            name, shape, lower, upper, start, replace: As for `state`.
        """
        return self._varying("controls", name, shape, lower, upper, start, replace)

    def ode(self, state: Array, rate: Term | ArrayLike, *, replace: bool = False) -> None:
        """Add d(state)/dt = rate, as the constraint `NAME.ode`, whose dual is the costate.

        Args:
            state: A state, or a selection from one such as `x[0]`, which is then named `x[0].ode`.
            rate: An expression of its shape, in the time, states, controls, variables and data.
            replace: Whether it may replace another equation for the same state.

        >>> m = wp.Model()
        >>> _ = m.time(0, 1)
        >>> x, speed = m.state("x", initial=0, final=2), m.control("speed")
        >>> m.ode(x, speed)
        >>> m.minimize(m.integral(speed**2))
        >>> print(round(m.solve().objective, 6))
        4.0
        """
        dynamics, parts = self._dynamics("ode"), self._parts
        try:
            chosen = bounding.selection(parts, state)
        except TypeError:
            chosen = None
        if chosen is None or chosen.name not in dynamics.states:
            raise ValueError("The first argument of ode must be a state, or some of its entries.")
        part, whole = chosen.part, len(chosen.places) == len(chosen.part.start)
        label = shapes.label(chosen.name, part.shape, int(chosen.places[0]), part.axes)
        key = f"{chosen.name if whole else label}.ode"
        left = self._applied("rate", self[state] if isinstance(state, str) else state)
        right = block.conformed(block.as_block(rate), chosen.shape, chosen.axes)
        try:
            right = block.broadcast(right, chosen.shape)
        except ValueError:
            raise ValueError(
                f"The rate of {key!r} has shape {right.shape}, not {chosen.shape}."
            ) from None
        parts.symbols_in(right.mx, f"The rate of {chosen.name!r}")
        for other, (name, places) in dynamics.equations.items():
            shared = name == chosen.name and np.intersect1d(places, chosen.places).size
            if shared and other in parts.constraints and other != key:
                raise ValueError(
                    f"{label!r} has an equation already, {other!r}. Remove that first."
                )
        sides, zero = (left.__MX__(), "==", right.mx), np.zeros(len(chosen.places))
        new = Constraint(sides[0] - sides[2], chosen.shape, zero, zero, sides, chosen.axes)
        if old := parts.constraints.get(key):
            if same_graph(old.body, new.body):
                return
            if not replace:
                raise ValueError(
                    f"{key[:-4]!r} has an equation already. To replace it, pass replace=True."
                )
            self.remove(key)
        self.add(key, new)
        self._change(equations={**dynamics.equations, key: (chosen.name, chosen.places)})

    def integral(self, expression: Term) -> Array:
        """The integral of `expression` over the horizon, entry by entry."""
        return self._applied("integral", expression)

    def initial(self, expression: Term) -> Array:
        """The value of `expression` where the horizon begins."""
        return self._applied("initial", expression)

    def final(self, expression: Term) -> Array:
        """The value of `expression` where the horizon ends."""
        return self._applied("final", expression)

    def at(self, expression: Term, times: ArrayLike) -> Array:
        """The values of `expression` at given times, which make the first axis.

        Args:
            expression: What depends on time.
            times: A number, or a list of numbers within a horizon whose ends are numbers.
                A pandas Index labels the first axis, and so does the index of a Series.
        """
        dynamics, given = self._dynamics("at"), block.as_block(expression)
        if not (dynamics.begin.is_constant() and dynamics.end.is_constant()):
            raise ValueError("at needs a horizon whose ends are numbers. Use initial and final.")
        samples = shapes.numbers(times, "The times")
        if samples.ndim > 1 or not samples.size:
            raise ValueError(f"The times must be a number or a list, not of shape {samples.shape}.")
        dynamics.shares(samples, float(dynamics.begin), float(dynamics.end))
        found = functionals.applied("at", given.mx, self[dynamics.time].__MX__(), samples.ravel())
        index = times.index if isinstance(times, pd.Series) else times
        axes = (*[index if isinstance(index, pd.Index) else None] * samples.ndim, *given.every_axis)
        return wrap(block.symbolic(found, (*samples.shape, *given.shape), axes))

    def _dynamics(self, call: str) -> Dynamics:
        if self._parts.dynamics is None:
            raise ValueError(f"{call} needs a horizon. First call time(begin, end).")
        return self._parts.dynamics

    def _change(self, **changes: object) -> None:
        self.edit().dynamics = replace(self._dynamics("This"), **changes)  # type: ignore[arg-type]

    def _applied(self, kind: str, expression: Term) -> Array:
        time, given = self[self._dynamics(kind).time], block.as_block(expression)
        found = functionals.applied(kind, given.mx, time.__MX__())
        return wrap(block.symbolic(found, given.shape, given.axes))

    def _varying(
        self,
        kind: str,
        name: str,
        shape: Axis | tuple[Axis, ...],
        lower: Numbers | None,
        upper: Numbers | None,
        start: Guess | None,
        replace: bool,
    ) -> Array:
        dynamics = self._dynamics(kind[:-1])
        if name in self.variables and name not in getattr(dynamics, kind):
            raise ValueError(f"Model {self.name!r} has a variable named {name!r} already.")
        first = start(0.0) if callable(start) else start
        new = new_variable(name, *declared_axes(shape, f"variable {name!r}"), lower, upper, first)
        guess = None if start is None else tabulated(start, name, new)
        x: Array = self._declare_variable(name, new, replace, varying=True)
        note_varying(self.variables[name].symbol)
        self._change(**{kind: {**getattr(dynamics, kind), name: guess}})
        return x
