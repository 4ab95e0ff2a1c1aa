"""The Model: declare a problem once, and solve it with any solver."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from wellposed._interrupt import interruptible
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Values
from wellposed.declaration.parts import Parts
from wellposed.frontend import display
from wellposed.frontend.solution import Solution
from wellposed.frontend.trajectory import Trajectory
from wellposed.modeling import integrality
from wellposed.modeling.evaluation_errors import derivative_error
from wellposed.modeling.solving import Earlier, Iterate, solve
from wellposed.modeling.time import refining
from wellposed.modeling.time.declaring import DynamicBuilder
from wellposed.reductions.kinks.smooth import smoothed, standalone
from wellposed.solvers import registry
from wellposed.typeset.kkt_page import kkt_page, lagrangian_page
from wellposed.typeset.model_page import model_page
from wellposed.typeset.page import Page


class Model(DynamicBuilder):
    """A constrained optimization problem with named parts. Its own `name` is a title for displays.

    `continuous` and `data` return Arrays, which follow NumPy and pandas. `variable` and `parameter`
    return CasADi symbols, which follow CasADi. A name is used once among variables, parameters,
    constants and constraints; the objective's terms have names of their own. Declaring the same
    thing again changes nothing, and `replace=True` declares another under a taken name.

    >>> m = wp.Model("fence")
    >>> side = m.continuous("side", 2, lower=0, start=1)
    >>> m.maximize(side.prod())
    >>> m.constraint("length", 2 * side.sum() <= 40)
    >>> m.solve()["side"].round(6)
    array([10., 10.])
    """

    @classmethod
    @interruptible()
    def from_pyomo(cls, model: Any, *, labels: bool = True) -> Model:
        """Translate a Pyomo `model`, keeping its names.

        Mutable parameters and fixed variables become parameters, and integer variables stay
        integer. Pyomo's indices become the labels of Arrays. With `labels=False`, entries go by
        position and the symbols are CasADi's. `Solution.to_pyomo` writes a solution back.
        """
        from wellposed.interchange.pyomo_import import translate

        translated = cls(getattr(model, "name", ""))
        translate(model, translated, labels)
        return translated

    @interruptible()
    def to_pyomo(self, *, parameters: Values | None = None) -> Any:
        """This model as a Pyomo ConcreteModel, with the same names and labels.

        Data become mutable, with any values in `parameters`. `read_point` brings a solution back.
        """
        self.declaration.check_static()
        from wellposed.interchange.pyomo_export import export

        exported = export(self.declaration, parameters, mutable=True).model
        self._warn_of_kinks(parameters)
        return exported

    @interruptible()
    def write(self, path: str | PathLike[str], *, parameters: Values | None = None) -> None:
        """Write to `path` an .nl file with its .row and .col names, or an .mps or .lp file.

        The last two take linear constraints and a linear or quadratic objective. Parameters are
        written as their values, or those in `parameters`. `read_point` brings a solution back.
        """
        self.declaration.check_static()
        from wellposed.interchange.writing import write

        write(self.declaration, Path(path), parameters)
        self._warn_of_kinks(parameters)

    def _warn_of_kinks(self, parameters: Values | None) -> None:
        declared = self.declaration
        try:
            p = declared.flat_parameters(parameters)
        except ValueError:  # Pyomo takes a parameter that has no value yet.
            return
        if (smooth := smoothed(declared, p)) is not None and smooth.rewriting.has_extremes:
            warnings.warn(
                "A max or min was written with abs, which hides its convexity, and solvers may "
                "then fail. Export model.reformulated() instead.",
                stacklevel=4,
            )

    def read_point(self, source: Any) -> dict[str, Any]:
        """Another tool's answer as values by variable, for `wp.audit(model, point)` or `start=`.

        `source` is the model from `to_pyomo`, or a dict of numbers under the names in a file from
        `write`.
        """
        from wellposed.interchange.writing import point

        return point(self.declaration, source)

    def check_derivatives(
        self,
        point: Values | None = None,
        *,
        parameters: Values | None = None,
    ) -> dict[str, float]:
        """For each term with its own derivatives, their largest relative error against CasADi's.

        They are compared at `point`, by default the start, with any data changed by `parameters`.
        """
        declared = self.declaration
        x, p = declared.flat_point(point), declared.flat_parameters(parameters)
        return {name: derivative_error(declared, name, x, p) for name in declared.derivatives}

    @interruptible()
    def solve(
        self,
        solver: registry.Choice | None = None,
        *,
        start: Values | Solution | None = None,
        parameters: Values | None = None,
        tol: float = 1e-8,
        max_iter: int | None = None,
        time_limit: float | None = None,
        hessian: str = "exact",
        options: Mapping[str, Any] | None = None,
        verbose: bool = False,
        callback: Callable[[Iterate], Any] | None = None,
        reformulate: bool = True,
        intervals: int | None = None,
    ) -> Solution:
        """Solve, and return a Solution however the solver ended.

        Without a `solver`, or with "auto", it chooses one, audits the answer, and tries other ways
        until the audit is satisfied. A named solver runs alone. So does Ipopt if there are
        `options` and no name or, with integers, the first of HiGHS, SCIP and Bonmin that fits.

        `start` and `parameters` map names to values and hold for this solve only; `start` can also
        be an earlier Solution, whose duals are then used too. `time_limit` is in seconds. `hessian`
        is "exact" or "limited-memory". `options` are the solver's own. `callback` sees each
        iterate, and stops the solve by returning True. A wrong model or call raises.
        `tol` is the solver's tolerance, `max_iter` its most iterations; `verbose` shows its log.

        A built-in solver gets the model of `reformulated` if it takes that, unless `reformulate`
        is False. The Solution is in this model's terms either way.

        With differential equations, the mesh is refined until it passes our checks, unless
        `intervals` fixes it at so many even ones.

        >>> s = wp.problems.tin_can().solve(parameters={"volume": 500})
        >>> print(s.verdict, round(s["r"], 2))
        LOCAL_OPTIMUM 4.3
        """
        settings: dict[str, Any] = {
            "tol": tol,
            "max_iter": max_iter,
            "time_limit": time_limit,
            "hessian": hessian,
        }
        settings |= {
            "options": options,
            "verbose": verbose,
            "callback": callback,
            "reformulate": reformulate,
        }
        declared = self.declaration
        if declared.dynamics is not None:
            if isinstance(start, Solution) and not isinstance(start, Trajectory):
                start = start.values
            first = start.on_mesh if isinstance(start, Trajectory) else start
            found = refining.solve(declared, solver, first, parameters, intervals, **settings)
            return Trajectory(self.copy(), found, is_fixed=intervals is not None)
        if intervals is not None:
            raise ValueError(
                f"intervals is for differential equations, and {self.name!r} has none."
            )
        earlier = (
            Earlier(start.declaration, start.outcome) if isinstance(start, Solution) else start
        )
        problem, outcome, assembly = solve(declared, solver, earlier, parameters, **settings)
        return Solution(self.copy(), problem.x0, problem.p, outcome, assembly)

    def discretized(self, intervals: int = 20, *, parameters: Values | None = None) -> Model:
        """The ordinary model that Radau collocation makes of one with differential equations.

        Args:
            intervals: How many even intervals the mesh has. Each has three nodes.
            parameters: The data for which its start is worked out.
        """
        declared = self.declaration
        if declared.dynamics is None:
            raise ValueError(f"Model {self.name!r} has no differential equations.")
        found = refining.discretized(
            declared, intervals, None, declared.flat_parameters(parameters)
        )
        return self._of(Declaration(found))

    def copy(self) -> Model:
        """An independent model with the same symbols, to add to or remove from."""
        return self._of(self.declaration)

    @classmethod
    def _of(cls, declared: Declaration) -> Model:
        twin = cls.__new__(cls)
        twin.__setstate__(declared)
        return twin

    def relaxed(self) -> Model:
        """A copy in which every integer variable is continuous, within the same bounds."""
        variables = {name: integrality.marked(part, False) for name, part in self.variables.items()}
        return self._of(self.declaration.with_numbers(replace(self._parts, variables=variables)))

    def reformulated(self, *, parameters: Values | None = None) -> Model:
        """A copy in which each abs, max and min in a convex position is a variable with rows.

        A position can depend on the bounds, and on the signs of the parameters, which the copy
        takes from `parameters`; it warns if it is solved with others that do not suit. The variable
        for the abs in the term 'fit' is named 'fit.abs'.
        """
        declared = self.declaration
        declared.check_static()
        p = declared.flat_parameters(parameters)
        smooth = smoothed(declared, p)
        parts = Parts(**declared.copied()) if smooth is None else standalone(smooth)
        for name, part in declared.parameters.items():
            parts.parameters[name] = replace(part, value=p[declared.inputs.slices[name]])
        return self._of(Declaration(parts))

    def latex(self, *, document: bool = False) -> str:
        """The model as LaTeX: display mathematics for amsmath, or a whole `document`."""
        return model_page(self.declaration).source(document=document)

    def lagrangian(self) -> Page:
        """The Lagrangian, typeset. A notebook shows it, and `.source()` gives its LaTeX."""
        self.declaration.check_static()
        return lagrangian_page(self.declaration)

    def kkt(self) -> Page:
        """The KKT conditions, typeset. A notebook shows them, and `.source()` gives their LaTeX."""
        self.declaration.check_static()
        return kkt_page(self.declaration)

    def _ipython_key_completions_(self) -> list[str]:
        return [*self.variables, *self.parameters, *self.declaration.constants]

    def _repr_latex_(self) -> str:
        return model_page(self.declaration)._repr_latex_()

    def __repr__(self) -> str:
        return display.model_text(self.declaration)
