"""The evaluator of a collocation, which differentiates nothing but pointwise functions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import casadi as ca

from wellposed.expressions.bridge import Compiled
from wellposed.expressions.graph import pattern
from wellposed.modeling.time.system import Differentiated, System
from wellposed.nlp.evaluators import Derivative, Evaluate


class Site(NamedTuple):
    """A pointwise function at some shares of the horizon, whose w's are `linear @ x`."""

    pointwise: Differentiated
    linear: ca.MX
    inputs: list[ca.MX]

    def mapped(self, function: ca.Function, *more: ca.MX) -> ca.MX:
        return function.map(self.inputs[0].size2())(*self.inputs, *more)

    def blocks(self, function: ca.Function, *more: ca.MX) -> ca.MX:
        """A matrix for each share, along the diagonal of one."""
        diagonal = ca.kron(ca.Sparsity.diag(self.inputs[0].size2()), function.sparsity_out(0))
        return (
            ca.sparsity_cast(self.mapped(function, *more), diagonal)
            if diagonal.nnz()
            else ca.MX(*diagonal.shape)
        )


@dataclass(eq=False)
class ChainRule:
    """With V the sites' values, the rows are `linear @ [x, V]` and then those of `outer`.

    `outer` is the system's outer function of the `arguments`, which are `inner @ [x, V]`.
    """

    x: ca.MX
    system: System
    sites: list[Site]
    linear: ca.MX
    inner: ca.MX
    arguments: ca.MX
    outer: ca.MX
    first_rows: ca.MX

    def _compiled(self, value: ca.MX, *more: ca.MX) -> Compiled:
        return Compiled([self.x, self.system.p, *more], value)

    @cached_property
    def value(self) -> Evaluate:
        return self._compiled(self.outer[0])

    @cached_property
    def rows(self) -> Evaluate:
        return self._compiled(ca.densify(ca.vertcat(self.first_rows, self.outer[1:, 0])))

    @cached_property
    def _stacked_slopes(self) -> ca.MX:
        own = (site.blocks(site.pointwise.slopes) @ site.linear for site in self.sites)
        return ca.vertcat(ca.MX.eye(self.x.numel()), *own)

    @cached_property
    def _outer_slopes(self) -> ca.MX:
        return self.system.outer.slopes(self.arguments, self.system.p) @ self.inner

    @cached_property
    def gradient(self) -> Evaluate:
        return self._compiled(ca.densify(self._outer_slopes[0, :] @ self._stacked_slopes).T)

    @cached_property
    def jacobian(self) -> Derivative:
        matrix = ca.vertcat(self.linear, self._outer_slopes[1:, :]) @ self._stacked_slopes
        return Derivative.at(*pattern(matrix), self._compiled(matrix))

    @cached_property
    def hessian(self) -> Derivative:
        first, outer = self.linear.size1(), self.system.outer
        sigma, y = ca.MX.sym("sigma"), ca.MX.sym("y", first + outer.size - 1)
        weights = ca.vertcat(sigma, y[first:, 0])
        pulls = ca.densify(self.linear.T @ y[:first, 0] + self._outer_slopes.T @ weights)
        matrix, start = ca.MX(self.x.numel(), self.x.numel()), self.x.numel()
        if outer.curvature.nnz_out(0):
            slopes = self.inner @ self._stacked_slopes
            matrix += slopes.T @ (outer.curvature(self.arguments, self.system.p, weights) @ slopes)
        for site in self.sites:
            size, count = site.pointwise.size, site.inputs[0].size2()
            own, start = pulls[start : start + size * count], start + size * count
            if site.pointwise.curvature.nnz_out(0):
                blocks = site.blocks(site.pointwise.curvature, ca.reshape(own, size, count))
                matrix += site.linear.T @ (blocks @ site.linear)
        matrix = ca.triu(matrix)
        return Derivative.at(*pattern(matrix), self._compiled(matrix, sigma, y))
