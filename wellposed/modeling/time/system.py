"""A model with differential equations, sorted into what depends on time and what does not."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from wellposed._types import Expression, Floats, Indices
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.layout import Layout
from wellposed.expressions import boxes
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import hessian, jacobian
from wellposed.modeling import bounding
from wellposed.modeling.time import functionals
from wellposed.nlp.evaluators import column

_INNER = " functional"  # the name of a symbol that stands for one


class Differentiated:
    """A column of (w, q), with its Jacobian in w and the Hessian of a weighted sum."""

    def __init__(self, w: ca.MX, q: ca.MX, value: ca.MX, *, scalars: bool = True) -> None:
        boxes.refuse([value], "A model over time")
        self.function = ca.Function("f", [w, q], [ca.densify(value)])
        if scalars:
            with suppress(RuntimeError):  # Splines and callbacks have no scalar form.
                self.function = self.function.expand()
        self.size: int = value.numel()

    @cached_property
    def _symbols(self) -> tuple[Expression, Expression, Expression]:
        own = self.function
        w, q = own.sx_in() if own.is_a("SXFunction") else own.mx_in()
        return w, q, own.call([w, q], True, False)[0]

    @cached_property
    def slopes(self) -> ca.Function:
        w, q, value = self._symbols
        return ca.Function("slopes", [w, q], [jacobian(value, w)])

    @cached_property
    def curvature(self) -> ca.Function:
        w, q, value = self._symbols
        weights = type(w).sym("weights", self.size)
        return ca.Function("curvature", [w, q, weights], [hessian(ca.dot(weights, value), w)])


class Sampled(NamedTuple):
    """A functional that takes a pointwise function at these shares of the horizon."""

    symbol: ca.MX
    pointwise: Differentiated
    shares: Floats


class System:
    """It holds expressions alone, so it outlasts a change of bounds or data.

    A pointwise function takes w, the states, controls and other variables at one time, and q, the
    share of the horizon followed by the data. `along` gives the rates and integrands, per share of
    the horizon, and then the constraints that depend on time. `outer` gives the objective and the
    other constraints, from the integrals, the samples and the variables that are fixed in time.
    """

    def __init__(self, declared: Declaration) -> None:
        assert declared.dynamics is not None
        declared.check_whole()
        self.dynamics = dynamics = declared.dynamics
        self.p, parts = declared.p, declared.variables
        self.statics = [name for name in parts if name not in dynamics.varying]
        self.layout = Layout(
            {n: parts[n] for n in (*dynamics.states, *dynamics.controls, *self.statics)}
        )
        self._symbols = {name: parts[name].symbol for name in parts}
        self._w = column([self._symbols[name] for name in self.layout.slices])
        self.v = column([self._symbols[name] for name in self.statics])
        self.n = sum(len(parts[name].start) for name in dynamics.states)
        if not dynamics.states and not dynamics.controls:
            raise ValueError(f"Model {declared.name!r} has a horizon, but no state or control.")
        self.horizon = Compiled([self.v, self.p], ca.vertcat(dynamics.begin, dynamics.end))
        self.equations, rates = self._equations(declared)
        self.integrals: list[tuple[ca.MX, ca.MX]] = []  # each symbol, and its integrand
        self.samples: list[Sampled] = []
        bodies = {k: c.body for k, c in declared.constraints.items() if k not in self.equations}
        found = functionals.replaced([*declared.terms.values(), *bodies.values()], self._stand_in)
        self.terms = dict(zip(declared.terms, found, strict=False))
        for name, term in self.terms.items():
            if self.varies(term):
                raise ValueError(
                    f"The objective's term {name!r} still depends on time. Take its integral, its "
                    "final value, or its values at some times: m.integral, m.final or m.at. For "
                    "its peak, minimize a variable that a constraint keeps above it."
                )
        rows = dict(zip(bodies, found[len(self.terms) :], strict=True))
        self.paths = {name: bodies[name] for name, body in rows.items() if self.varies(body)}
        self.rows = {name: body for name, body in rows.items() if name not in self.paths}
        span = dynamics.end - dynamics.begin
        if ca.depends_on(span, self.v):
            self.rows[f"{dynamics.time}.horizon"] = span
        # A constraint on states alone also holds at the first node, where no control has a value.
        self.from_start = {
            name: self.pointwise(body)
            for name, body in self.paths.items()
            if not self._uses(body, dynamics.controls)
        }
        increments = span * column([rates, *(integrand for _, integrand in self.integrals)])
        self.increments: int = increments.numel()
        self.along = self.pointwise(column([increments, *self.paths.values()]))
        self.counts = dict.fromkeys(dynamics.states, 4) | self._control_counts(declared)
        inner = column([*(s for s, _ in self.integrals), *(s.symbol for s in self.samples), self.v])
        objective = declared.sign * ca.sum1(column(list(self.terms.values())))
        self.outer = Differentiated(
            inner, self.p, column([objective, *self.rows.values()]), scalars=False
        )
        self.named = ca.Function(
            "named", [inner, self.p], [*self.terms.values(), *self.rows.values()]
        )
        self.ends = self._ends(declared)

    @classmethod
    def of(cls, declared: Declaration) -> System:
        if "system" not in declared.built:
            declared.built["system"] = cls(declared)
        system: System = declared.built["system"]
        return system

    def _uses(self, expression: ca.MX, names: Container[str]) -> bool:
        return any(symbol.name() in names for symbol in ca.symvar(expression))

    def varies(self, expression: ca.MX) -> bool:
        return self._uses(expression, self.dynamics.varying)

    def pointwise(self, expression: ca.MX) -> Differentiated:
        if functionals.holds_any(expression):
            raise ValueError(
                "An integral, an end value or a sample stands inside something that depends on "
                "time. Declare a variable in its place, and a constraint that equates the two."
            )
        dynamics, share = self.dynamics, ca.MX.sym("share")
        time = dynamics.begin + share * (dynamics.end - dynamics.begin)
        (value,) = ca.graph_substitute([ca.vec(expression)], [self._symbols[dynamics.time]], [time])
        return Differentiated(self._w, ca.vertcat(share, self.p), value)

    def shares(self, kind: str, times: Floats | None) -> Floats:
        """Those at which an end value or a sample is taken."""
        if times is None:
            return np.array([float(kind == "final")])
        dynamics = self.dynamics
        if not (dynamics.begin.is_constant() and dynamics.end.is_constant()):
            raise ValueError("at needs a horizon whose ends are numbers. Use initial and final.")
        return dynamics.shares(times, float(dynamics.begin), float(dynamics.end))

    def _stand_in(self, kind: str, operand: ca.MX, times: Floats | None) -> ca.MX:
        if self._uses(operand, [_INNER]):
            operand = functionals.applied(kind, operand, operand[0])  # which `pointwise` refuses
        if kind == "integral":
            self.integrals.append((ca.MX.sym(_INNER, *operand.shape), operand))
            return self.integrals[-1][0]
        shares = self.shares(kind, times)
        shape = operand.shape if times is None else (len(shares), operand.numel())
        self.samples.append(Sampled(ca.MX.sym(_INNER, *shape), self.pointwise(operand), shares))
        return self.samples[-1].symbol

    def _equations(self, declared: Declaration) -> tuple[dict[str, Indices], ca.MX]:
        """The entries of w that each equation is for, and the rates in the order of the states."""
        places, rates = {}, []
        for key, (name, entries) in self.dynamics.equations.items():
            if (part := declared.constraints.get(key)) and part.sides:
                declared.symbols_in(part.body, f"The equation {key!r}")
                places[key] = self.layout.slices[name].start + entries
                rates.append(part.sides[2])
        order = np.concatenate([np.zeros(0, np.intp), *places.values()])
        if len(missing := np.setdiff1d(np.arange(self.n), order)):
            raise ValueError(
                f"The state {self.layout.label(missing[0])!r} has no differential equation. Add "
                "one with m.ode, or declare it as a control."
            )
        return places, column(rates)[np.argsort(order).tolist(), 0]

    def _control_counts(self, declared: Declaration) -> dict[str, int]:
        """A bounded control that enters linearly is constant on each interval.

        It is bang-bang or singular, and with more values it would gain by chattering between them.
        """
        free = all(declared.constraints[name].kind != "equality" for name in self.from_start)
        counts, own = {}, self.along.curvature.sparsity_out(0)
        for name in self.dynamics.controls:
            part, where = declared.variables[name], self.layout.slices[name]
            straight = not ca.DM.ones(own)[where, where].nnz()
            bounded = (np.isfinite(part.lower) | np.isfinite(part.upper)).all()
            in_rows = any(self._uses(body, [name]) for body in self.paths.values())
            counts[name] = 1 if free and straight and bounded and not in_rows else 3
        return counts

    def _ends(self, declared: Declaration) -> list[tuple[bool, Indices, Compiled, bool]]:
        """Each end that is set: if it is final, its entries, its value, and if that is a number."""
        ends = []
        for part in declared.constraints.values():
            if part.sides is None or part.sides[1] != "==":
                continue
            for call, value in (part.sides[::2], part.sides[::-2]):
                kind = functionals.kind_of(call) if call.is_output() else None
                if kind in ("initial", "final") and not self.varies(value):
                    with suppress(TypeError):
                        chosen = bounding.selection(declared, call.dep(0).dep(0))
                        if chosen.name in self.dynamics.states:
                            places = self.layout.slices[chosen.name].start + chosen.places
                            known = not ca.symvar(value)
                            numbers = Compiled([self.v, self.p], ca.densify(value))
                            ends.append((kind == "final", places, numbers, known))
        return ends
