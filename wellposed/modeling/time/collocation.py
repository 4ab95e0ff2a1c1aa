"""Radau collocation: the ordinary model that stands for a system on a mesh.

Its rows are linear in the variables x and in the values V of a few pointwise functions, but for the
system's small outer function. So only those are differentiated, once for all meshes.
"""

from __future__ import annotations

from dataclasses import replace

import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp

from wellposed._types import Floats, Indices, SparseMatrix
from wellposed.declaration import shapes
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.layout import Layout
from wellposed.declaration.parts import Constraint, Parts, Variable
from wellposed.declaration.symbols import new_symbol
from wellposed.modeling.time import functionals
from wellposed.modeling.time.chain_rule import ChainRule, Site
from wellposed.modeling.time.mesh import Mesh
from wellposed.modeling.time.system import Differentiated, System
from wellposed.nlp.evaluators import column
from wellposed.nlp.functions import Functions

MAX_VARIABLES = 500_000
SHARE = "share of the horizon"  # the name of the time axis, unless both ends are numbers
_ODE = r"\textstyle\sum_k D_{jk}\, x_{ik} = h_i\, f(x_{ij}, u_{ij}, t_{ij})"


def _matrix(rows: Indices, columns: Indices, values: Floats | float, *shape: int) -> sp.csr_array:
    rows, columns, values = (a.ravel() for a in np.broadcast_arrays(rows, columns, values))
    return sp.csr_array((values.astype(float), (rows, columns)), shape)


def _constant(matrix: SparseMatrix) -> ca.MX:
    return shapes.constant(matrix, "A weight of the mesh")


def time_labels(times: Floats, name: str) -> pd.Index:
    """With just the digits that tell them well apart."""
    gap = np.abs(np.diff(times)).min(initial=abs(times[-1] - times[0]) or 1)
    digits = 3 - int(np.floor(np.log10(gap))) if 0 < gap < np.inf else 15
    return pd.Index(times.round(digits), name=name)


class Collocation:
    """The expressions of a system on a mesh. What depends on time has that as its first axis."""

    def __init__(self, declared: Declaration, mesh: Mesh) -> None:
        self.system = system = System.of(declared)
        self.mesh, self.variables = mesh, dict[str, Variable]()
        if 3 * mesh.intervals * system.layout.size > MAX_VARIABLES:
            raise ValueError(
                f"{mesh.intervals:,} intervals would take over {MAX_VARIABLES:,} variables."
            )
        for name in system.layout.slices:
            part = declared.variables[name]
            if name in system.counts:
                shape, axes = self._timed(mesh.support(system.counts[name]), part)
                symbol = new_symbol(name, shapes.matrix_size(shape))
                part = Variable(symbol, shape, part.lower, part.upper, part.start, axes, True)
            self.variables[name] = part
        self.columns = Layout(self.variables)
        self.x = column([part.symbol for part in self.variables.values()])
        pointwise = [
            (system.along, mesh.nodes[1:]),
            *((s.pointwise, s.shares) for s in system.samples),
        ]
        pointwise += [(function, np.zeros(1)) for function in system.from_start.values()]
        self.sites = [self._site(*pair) for pair in pointwise]
        values = [ca.vec(site.mapped(site.pointwise.function)) for site in self.sites]
        self._starts = self.columns.size + np.cumsum([0, *(value.numel() for value in values)])
        self._stacked = ca.vertcat(self.x, *values)
        self._linear, self._inner = self._linear_rows(), _constant(self._outer_arguments())
        self._arguments = self._inner @ self._stacked
        self._rows = _constant(
            sp.vstack([sp.csr_array((0, self._starts[-1])), *self._linear.values()])
        )
        self.built: dict[object, object] = {}  # what its declarations share
        self.terms, self.constraints = self._named(declared)

    def _timed(
        self, shares: Floats, part: Variable | Constraint
    ) -> tuple[tuple[int, ...], tuple[pd.Index | None, ...]]:
        dynamics = self.system.dynamics
        times, name = shares, SHARE
        if dynamics.begin.is_constant() and dynamics.end.is_constant():
            begin, end = float(dynamics.begin), float(dynamics.end)
            times, name = begin + shares * (end - begin), dynamics.time
        index = time_labels(times, name)
        return (len(shares), *part.shape), (index, *(part.axes or [None] * len(part.shape)))

    def stencil(self, shares: Floats) -> tuple[Indices, Floats]:
        """For each share and each entry of w, four entries of x and their weights."""
        system = self.system
        places = np.zeros((len(shares), system.layout.size, 4), np.intp)
        weights = np.zeros(places.shape)
        known = {count: self.mesh.stencil(count, shares) for count in set(system.counts.values())}
        for name, where in system.layout.slices.items():
            own, parts = known.get(
                system.counts.get(name, 0), (np.zeros((1, 1), np.intp), np.ones((1, 1)))
            )
            block, count = self.columns.slices[name], own.shape[1]
            firsts = np.arange(
                block.start,
                block.stop,
                self.variables[name].shape[0] if name in system.counts else 1,
            )
            places[:, where, :count] = own[:, None] + firsts[:, None]
            weights[:, where, :count] = parts[:, None]
        return places, weights

    def _site(self, pointwise: Differentiated, shares: Floats) -> Site:
        (places, weights), p = self.stencil(shares), self.system.p
        used, size = np.flatnonzero(weights), weights.size // 4
        linear = _constant(
            _matrix(used // 4, places.flat[used], weights.flat[used], size, self.columns.size)
        )
        q = ca.vertcat(shapes.to_casadi(shares).T, ca.repmat(p, 1, len(shares)))
        return Site(pointwise, linear, [ca.reshape(linear @ self.x, -1, len(shares)), q])

    def along(self, expression: ca.MX, shares: Floats) -> ca.MX:
        """An expression in the system's symbols, with a row for each share."""
        site = self._site(self.system.pointwise(expression), shares)
        return site.mapped(site.pointwise.function).T

    def translated(self, expression: ca.MX) -> ca.MX:
        """With each integral, end value and sample written in the variables of the mesh."""
        system, mesh = self.system, self.mesh

        def written(kind: str, operand: ca.MX, times: Floats | None) -> ca.MX:
            if kind != "integral":
                found = self.along(operand, system.shares(kind, times))
                return found if times is not None else ca.reshape(found, *operand.shape)
            scaled = operand * (system.dynamics.end - system.dynamics.begin)
            total = self.along(scaled, mesh.nodes[1:]).T @ shapes.to_casadi(mesh.weights)
            return ca.reshape(total, *operand.shape)

        return functionals.replaced([expression], written)[0]

    def _values(self, site: int, entries: Indices) -> Indices:
        """Where a site's values lie in [x, V]: a row for each entry, a column for each share."""
        size = self.sites[site].pointwise.size
        return np.add.outer(entries, np.arange(self._starts[site], self._starts[site + 1], size))

    def _linear_rows(self) -> dict[str, sp.csr_array]:
        """Each equation and each constraint that depends on time, as a matrix on [x, V]."""
        system, mesh, rows, width = self.system, self.mesh, {}, self._starts[-1]
        slopes, count = mesh.slopes, len(mesh.weights)
        for name, entries in system.equations.items():
            own, size = np.arange(len(entries))[:, None] * count, len(entries) * count
            states = entries[:, None] * (count + 1) + slopes.col
            rates = own + np.arange(count), self._values(0, entries), mesh.weights
            rows[name] = _matrix(own + slopes.row, states, slopes.data, size, width) - _matrix(
                *rates, size, width
            )
        first, site = system.increments, 1 + len(system.samples)
        for name, body in system.paths.items():
            places = self._values(0, first + np.arange(body.numel()))
            if name in system.from_start:
                places, site = (
                    np.hstack([self._values(site, np.arange(body.numel())), places]),
                    site + 1,
                )
            rows[name] = _matrix(np.arange(places.size), places.ravel(), 1, places.size, width)
            first += body.numel()
        return rows

    def _outer_arguments(self) -> sp.csr_array:
        """The matrix on [x, V] that gives the integrals, the samples and the fixed variables."""
        system, width = self.system, self._starts[-1]
        integrands = self._values(0, np.arange(system.n, system.increments))
        sums = np.arange(len(integrands))[:, None], integrands, self.mesh.weights
        sizes = (np.arange(sample.pointwise.size) for sample in system.samples)
        taken = [self._values(1 + k, entries).ravel() for k, entries in enumerate(sizes)]
        picked = np.concatenate(
            [*taken, np.arange(self.columns.size - system.v.numel(), self.columns.size)]
        )
        singles = _matrix(np.arange(len(picked)), picked, 1, len(picked), width)
        return sp.csr_array(sp.vstack([_matrix(*sums, len(integrands), width), singles]))

    def _named(self, declared: Declaration) -> tuple[dict[str, ca.MX], dict[str, Constraint]]:
        system, constraints = self.system, {}
        sizes = np.cumsum([0, *(matrix.shape[0] for matrix in self._linear.values())])
        bodies = ca.vertsplit(self._rows @ self._stacked, sizes.tolist()) if self._linear else []
        for name, body in zip(self._linear, bodies, strict=True):
            part, shares = (
                declared.constraints[name],
                self.mesh.nodes[name not in system.from_start :],
            )
            shape, axes = self._timed(shares, part)
            limits = part.lower.repeat(len(shares)), part.upper.repeat(len(shares))
            constraints[name] = Constraint(
                ca.reshape(body, *shapes.matrix_size(shape)), shape, *limits, None, axes
            )
        found = system.named.call([self._arguments, system.p], True, False)
        ordered = Constraint(ca.MX(), (), np.zeros(1), np.full(1, np.inf))
        for name, body in zip(system.rows, found[len(system.terms) :], strict=True):
            constraints[name] = replace(
                declared.constraints.get(name, ordered), body=body, sides=None
            )
        return dict(zip(system.terms, found, strict=False)), constraints

    def parts(self, declared: Declaration, variables: dict[str, Variable]) -> Parts:
        """The ordinary model, with these bounds and starts."""
        latex = {
            k: v for k, v in declared.latex.items() if k in variables or k in declared.parameters
        }
        own = variables, declared.parameters, declared.constants, self.terms, self.constraints
        return Parts(
            declared.name, declared.sign, *own, latex | dict.fromkeys(self.system.equations, _ODE)
        )

    def functions(self) -> Functions:
        """Those of the ordinary model."""
        rows, outer = (
            self._rows @ self._stacked,
            self.system.outer.function(self._arguments, self.system.p),
        )
        chain = ChainRule(
            self.x, self.system, self.sites, self._rows, self._inner, self._arguments, outer, rows
        )
        return Functions(self.x, self.system.p, outer[0], [rows, outer[1:, 0]], evaluator=chain)
