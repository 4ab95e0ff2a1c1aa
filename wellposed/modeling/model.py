"""The Model: declare a problem once, and solve it with any solver."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from types import MappingProxyType
from typing import Any

import casadi as ca
import numpy as np

from wellposed._interrupt import interruptible
from wellposed.modeling import display, shapes
from wellposed.modeling.comparisons import COMPARISONS, read_constraint
from wellposed.modeling.declaration import Declaration, Parts
from wellposed.modeling.launch import Iterate, launch
from wellposed.modeling.parts import Constraint, Derivatives, Parameter, Variable
from wellposed.modeling.solution import Solution
from wellposed.modeling.structured import derivative_error
from wellposed.modeling.typeset.kkt_page import kkt_page, lagrangian_page
from wellposed.modeling.typeset.model_page import model_page
from wellposed.modeling.typeset.page import Page
from wellposed.solvers import registry


class Model:
    """A constrained optimization problem with named parts.

    Variables and parameters are CasADi MX symbols, so expressions are written with operators and
    CasADi's functions. A name is used once among variables, parameters, constants and
    constraints; the objective's terms have names of their own.
    """

    def __init__(self, name: str = "model") -> None:
        self._parts = Parts(str(name))
        self._frozen: Declaration | None = None

    @classmethod
    @interruptible()
    def from_pyomo(cls, model: Any) -> Model:
        """Translate a continuous Pyomo model, keeping its names.

        Mutable parameters and fixed variables become parameters, and integer variables are
        refused. `Solution.to_pyomo` writes a solution back.
        """
        from wellposed.modeling.interchange.pyomo_import import translate

        translated = cls(getattr(model, "name", ""))
        translate(model, translated)
        return translated

    @property
    def name(self) -> str:
        """The model's name."""
        return self._parts.name

    @property
    def sense(self) -> str:
        """'minimize' or 'maximize'."""
        return "minimize" if self._parts.sign > 0 else "maximize"

    @property
    def variables(self) -> Mapping[str, Variable]:
        """The variables by name, read-only."""
        return MappingProxyType(self._parts.variables)

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """The parameters by name, read-only."""
        return MappingProxyType(self._parts.parameters)

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        """The constraints by name, read-only."""
        return MappingProxyType(self._parts.constraints)

    @property
    def terms(self) -> Mapping[str, Any]:
        """The objective's terms by name, read-only."""
        return MappingProxyType(self._parts.terms)

    def __getitem__(self, name: str) -> Any:
        """The symbol of a variable, parameter or constant."""
        if part := self._parts.variables.get(name) or self._parts.parameters.get(name):
            return part.symbol
        if name in self._parts.constants:
            return self._parts.constants[name]
        raise KeyError(f"Model {self.name!r} has no variable, parameter or constant {name!r}.")

    def variable(
        self,
        name: str,
        shape: int | Sequence[int] = (),
        *,
        lower: Any = None,
        upper: Any = None,
        start: Any = None,
    ) -> Any:
        """Add a scalar, vector or matrix unknown, and return its symbol.

        Bounds and the start broadcast as in NumPy. The default start is the point of the box
        nearest to zero.
        """
        self._check_new(name)
        size = shapes.as_shape(shape, f"variable {name!r}")
        low, high = shapes.bounds(lower, upper, name, size)
        if start is None:
            first = np.clip(0.0, low, high)
        else:
            first = shapes.flatten(start, size, f"The start of {name!r}")
        self._edit().variables[name] = Variable(ca.MX.sym(name, *size), size, low, high, first)
        return self[name]

    def parameter(
        self, name: str, shape: int | Sequence[int] | None = None, *, value: Any = None
    ) -> Any:
        """Add a number or array that `solve(parameters=...)` can change without a rebuild.

        Its shape is that of `value` unless given.
        """
        self._check_new(name)
        what = f"The value of {name!r}"
        if shape is None:
            shape = () if value is None else shapes.numbers(value, what).shape
        size = shapes.as_shape(shape, f"parameter {name!r}")
        flat = None if value is None else shapes.flatten(value, size, what)
        self._edit().parameters[name] = Parameter(ca.MX.sym(name, *size), size, flat)
        return self[name]

    def constant(self, name: str, value: Any) -> Any:
        """Name a dense or SciPy sparse array of data, which then typesets under that name."""
        self._check_new(name)
        self._edit().constants[name] = shapes.constant(value, f"Constant {name!r}")
        return self[name]

    def minimize(self, objective: Any) -> None:
        """Set the objective: a scalar expression, or a dict of named terms to be summed."""
        self._set_objective(objective, 1)

    def maximize(self, objective: Any) -> None:
        """Set the objective: a scalar expression, or a dict of named terms to be summed."""
        self._set_objective(objective, -1)

    def constraint(
        self, name: str, expression: Any, *, lower: Any = None, upper: Any = None
    ) -> None:
        """Add `lhs <= rhs`, `lhs >= rhs` or `lhs == rhs`, or `lower <= expression <= upper`.

        Vectors and matrices are constrained entry by entry.
        """
        self._check_new(name)
        what = f"Constraint {name!r}"
        if isinstance(expression, bool | np.bool_ | np.ndarray | ca.DM | Real):
            used = []
        else:
            used = self._parts.symbols_in(self._symbolic(expression, what), what)
        if not any(isinstance(part, Variable) for part in used):
            raise ValueError(
                f"{what} is constant: it depends on no variable. (CasADi reduces a comparison "
                "that always holds, such as x**2 >= 0, to a number.)"
            )
        self._add_rows(name, expression, lower, upper)

    def remove(self, name: str) -> None:
        """Drop a constraint or, if no constraint has this name, a term of the objective."""
        parts = self._edit()
        if parts.constraints.pop(name, None) is None:
            if parts.terms.pop(name, None) is None:
                raise ValueError(f"Model {self.name!r} has no constraint or term {name!r}.")
            parts.derivatives.pop(name, None)
        parts.latex.pop(name, None)

    def set_latex(self, name: str, latex: str) -> None:
        """Typeset a term, constraint, variable, parameter or constant with this LaTeX."""
        if name not in self.terms and self._kind_of(name) is None:
            raise ValueError(f"Model {self.name!r} has nothing named {name!r}.")
        self._edit().latex[name] = str(latex)

    def set_derivatives(
        self,
        term: str,
        symbols: Sequence[Any],
        *,
        value: Callable[..., Any],
        gradient: Callable[..., Any],
        hessian: Callable[..., Any],
    ) -> None:
        """Give a term NumPy code that solvers run in place of CasADi's differentiation.

        Each function receives the values of `symbols`, in their declared shapes. The gradient and
        the dense Hessian run over the variables among them, in that order, each raveled as NumPy
        does. `check_derivatives` compares them with the declared expression.
        """
        if term not in self.terms:
            raise ValueError(f"The objective has no term {term!r}; it has {list(self.terms)}.")
        what = f"The list of symbols for term {term!r}"
        if not all(isinstance(symbol, ca.MX) and symbol.is_symbolic() for symbol in symbols):
            raise ValueError(f"{what} must hold whole variables and parameters.")
        listed = [self._parts.symbols_in(symbol, what)[0] for symbol in symbols]
        if len(set(listed)) < len(listed) or not any(isinstance(p, Variable) for p in listed):
            raise ValueError(f"{what} must hold a variable, and no symbol twice.")
        for part in self._parts.symbols_in(self.terms[term], what):
            if part not in listed:
                raise ValueError(f"{what} lacks {part.symbol.name()!r}, which the term uses.")
        names = tuple(symbol.name() for symbol in symbols)
        self._edit().derivatives[term] = Derivatives(names, value, gradient, hessian)

    def check_derivatives(
        self,
        point: Mapping[Any, Any] | None = None,
        *,
        parameters: Mapping[Any, Any] | None = None,
    ) -> dict[str, float]:
        """For each term with its own derivatives, their largest relative error against CasADi's."""
        declared = self._declared()
        x, p = declared.flat_point(point), declared.flat_parameters(parameters)
        return {name: derivative_error(declared, name, x, p) for name in declared.derivatives}

    @interruptible()
    def solve(
        self,
        solver: str | registry.Solver = "ipopt",
        *,
        start: Mapping[Any, Any] | Solution | None = None,
        parameters: Mapping[Any, Any] | None = None,
        tol: float = 1e-8,
        max_iter: int | None = None,
        time_limit: float | None = None,
        hessian: str = "exact",
        options: Mapping[str, Any] | None = None,
        verbose: bool = False,
        callback: Callable[[Iterate], Any] | None = None,
    ) -> Solution:
        """Solve, and return a Solution however the solver ended.

        `start` and `parameters` map names to values and hold for this solve only; `start` can also
        be an earlier Solution, whose duals are then used too. `time_limit` is in seconds. `hessian`
        is "exact" or "limited-memory". `options` are the solver's own. `callback` sees each
        iterate, and stops the solve by returning True. A wrong model or call raises.
        """
        problem, outcome, assembly = launch(
            self._declared(),
            solver,
            start._earlier() if isinstance(start, Solution) else start,
            parameters,
            callback,
            tol=tol,
            max_iter=max_iter,
            time_limit=time_limit,
            hessian=hessian,
            options=options,
            verbose=verbose,
        )
        return Solution(self.copy(), problem.x0, problem.p, outcome, assembly)

    def copy(self) -> Model:
        """An independent model with the same symbols, to add to or remove from."""
        twin = type(self).__new__(type(self))
        twin.__setstate__(self._declared())
        return twin

    def latex(self, *, document: bool = False) -> str:
        """The model as LaTeX: display mathematics for amsmath, or a whole document."""
        return model_page(self._declared()).source(document=document)

    def lagrangian(self) -> Page:
        """The Lagrangian, typeset. A notebook shows it, and `.source()` gives its LaTeX."""
        return lagrangian_page(self._declared())

    def kkt(self) -> Page:
        """The KKT conditions, typeset. A notebook shows them, and `.source()` gives their LaTeX."""
        return kkt_page(self._declared())

    def _repr_latex_(self) -> str:
        return model_page(self._declared())._repr_latex_()

    def __repr__(self) -> str:
        return display.model_text(self._declared())

    def __getstate__(self) -> Declaration:
        return self._declared()

    def __setstate__(self, declared: Declaration) -> None:
        self._parts, self._frozen = Parts(**declared.copied()), declared

    def _declared(self) -> Declaration:
        if self._frozen is None:
            self._frozen = Declaration(self._parts)
        return self._frozen

    def _edit(self) -> Parts:
        self._frozen = None
        return self._parts

    def _add_rows(self, name: str, expression: Any, lower: Any, upper: Any) -> None:
        self._edit().constraints[name] = read_constraint(name, expression, lower, upper)

    def _kind_of(self, name: str) -> str | None:
        kinds = ("variable", "parameter", "constant", "constraint")
        return next((kind for kind in kinds if name in getattr(self._parts, f"{kind}s")), None)

    def _check_new(self, name: str) -> None:
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"The first argument must be a name, not {name!r}.")
        if kind := self._kind_of(name):
            raise ValueError(f"Model {self.name!r} already has a {kind} named {name!r}.")

    def _symbolic(self, expression: Any, what: str) -> Any:
        if not isinstance(expression, ca.MX):
            raise TypeError(
                f"{what} must be an expression in this model's symbols, not a "
                f"{type(expression).__name__}. (To stack several, use casadi.vertcat.)"
            )
        return expression

    def _set_objective(self, objective: Any, sign: int) -> None:
        terms = dict(objective) if isinstance(objective, Mapping) else {"objective": objective}
        for name, given in terms.items():
            what = f"Term {name!r}" if isinstance(objective, Mapping) else "The objective"
            if not isinstance(name, str):
                raise TypeError(f"{what} needs a name that is text.")
            number = isinstance(given, Real | ca.DM)
            term = shapes.constant(given, what) if number else self._symbolic(given, what)
            if not term.is_scalar():
                raise ValueError(f"{what} has shape {term.shape}, but must be a scalar. Sum it.")
            if term.op() in COMPARISONS:
                raise ValueError(f"{what} is a comparison. Pass that to constraint().")
            self._parts.symbols_in(term, what)
            terms[name] = term
        parts = self._edit()
        # A term that comes back unchanged keeps its LaTeX and its derivatives.
        for name, old in parts.terms.items():
            if name not in terms or hash(terms[name]) != hash(old):
                parts.derivatives.pop(name, None)
                if self._kind_of(name) is None:
                    parts.latex.pop(name, None)
        parts.terms, parts.sign = terms, sign
