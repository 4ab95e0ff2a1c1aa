"""Declaring and editing a model's parts. `Model` adds what can be done with them."""

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from types import MappingProxyType
from typing import Any, TypeAlias

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from wellposed._types import SparseMatrix
from wellposed.declaration import labels, shapes
from wellposed.declaration.conditions import Indicator
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Axes, Axis, Numbers, Shape
from wellposed.declaration.parts import Constraint, Derivatives, Parameter, Parts, Variable
from wellposed.declaration.symbols import new_symbol, note_layout, note_varying, same_graph
from wellposed.modeling import bounding, integrality, logic
from wellposed.modeling.arrays import Array
from wellposed.modeling.arrays.array import wrap
from wellposed.modeling.arrays.block import as_block, noting_labels, symbolic
from wellposed.modeling.comparisons import expression_of, is_comparison, read_constraint

_KEEP: Any = type("Unchanged", (), {"__repr__": lambda _: "unchanged"})()


Part: TypeAlias = Variable | Parameter | Constraint
Term: TypeAlias = Array | ca.MX | float


def _same_layout(old: Part, new: Part) -> bool:
    return old.shape == new.shape and labels.same_axes(old.axes, new.axes)


def _same_numbers(old: Part, new: Part, *names: str) -> bool:
    return all(np.array_equal(getattr(old, name), getattr(new, name)) for name in names)


def _same_rows(old: Constraint, new: Constraint) -> bool:
    alike = _same_layout(old, new) and _same_numbers(old, new, "lower", "upper")
    return alike and same_graph(old.body, new.body)


def declared_axes(shape: Axis | tuple[Axis, ...], what: str) -> tuple[Shape, Axes]:
    size, axes = labels.read_axes(shape, what)
    return shapes.limited(size, what), axes


def new_variable(
    name: str,
    shape: Shape,
    axes: Axes,
    lower: Numbers | None = None,
    upper: Numbers | None = None,
    start: Numbers | None = None,
    *,
    is_array: bool = True,
) -> Variable:
    """A continuous variable with checked bounds and start. `Builder.add` gives it its symbol."""
    low, high = shapes.bounds(lower, upper, name, shape, axes)
    if start is None:
        first = np.minimum(np.maximum(low, 0.0), high)
    else:
        first = shapes.flatten(start, shape, f"The start of {name!r}", axes)
    return Variable(None, shape, low, high, first, axes, is_array)


class Builder:
    """The named parts of a model, and the calls that change them."""

    def __init__(self, name: str = "model") -> None:
        self._parts = Parts(str(name))
        self._frozen: Declaration | None = None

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
    def terms(self) -> Mapping[str, ca.MX]:
        """The objective's terms by name, read-only."""
        return MappingProxyType(self._parts.terms)

    def __getitem__(self, name: str) -> Any:
        """A variable, parameter or constant, as its declaration returned it."""
        if part := self._parts.variables.get(name) or self._parts.parameters.get(name):
            if part.is_array:
                return wrap(symbolic(part.symbol, part.shape, part.axes), frozen=True)
            return part.symbol
        if name in self._parts.constants:
            return self._parts.constants[name]
        raise KeyError(f"Model {self.name!r} has no variable, parameter or constant {name!r}.")

    def continuous(
        self,
        name: str,
        shape: Axis | tuple[Axis, ...] = (),
        *,
        lower: Numbers | None = None,
        upper: Numbers | None = None,
        start: Numbers | None = None,
        replace: bool = False,
    ) -> Array:
        """Add an array of real unknowns, and return it.

        Args:
            name: What solutions and displays call it.
            shape: One axis or a tuple of axes. An axis is a length, a pandas Index or a list of
                labels.
            lower, upper, start: Numbers, which broadcast as in NumPy, or a Series, DataFrame or
                dict, which is matched by label. The default start is the allowed value nearest 0.
            replace: Whether it may replace a different declaration of this name.

        >>> wp.Model().continuous("ship", (["Seattle", "Austin"], 3), lower=0).shape
        (2, 3)
        """
        new = new_variable(name, *declared_axes(shape, f"variable {name!r}"), lower, upper, start)
        return self._declare_variable(name, new, replace)

    def integer(
        self,
        name: str,
        shape: Axis | tuple[Axis, ...] = (),
        *,
        lower: Numbers | None = None,
        upper: Numbers | None = None,
        start: Numbers | None = None,
        replace: bool = False,
    ) -> Array:
        """Add an array of whole numbers. It has no default bounds.

        `name`, `shape`, `lower`, `upper`, `start` and `replace` are as for `continuous`.
        """
        new = new_variable(name, *declared_axes(shape, f"variable {name!r}"), lower, upper, start)
        return self._declare_variable(name, integrality.declared(name, new, start), replace)

    def binary(
        self,
        name: str,
        shape: Axis | tuple[Axis, ...] = (),
        *,
        start: Numbers | None = None,
        replace: bool = False,
    ) -> Array:
        """Add 0-or-1 unknowns. `name`, `shape`, `start` and `replace` are as for `continuous`."""
        new = new_variable(name, *declared_axes(shape, f"variable {name!r}"), 0, 1, start)
        return self._declare_variable(name, integrality.declared(name, new, start), replace)

    def data(
        self,
        name: str,
        value: Numbers | None = None,
        *,
        shape: Axis | tuple[Axis, ...] | None = None,
        replace: bool = False,
    ) -> Array:
        """Add a number, array, Series, DataFrame or dict that `solve(parameters=...)` can change.

        It has the shape and the labels of `value`, unless `shape` gives axes as for `continuous`.
        `name` and `replace` are as there too.

        >>> m = wp.Model()
        >>> m.minimize((m.continuous("x") - m.data("target", 3)) ** 2)
        >>> print(round(m.solve(parameters={"target": 5})["x"], 6))
        5.0
        """
        if shape is None:
            shape = () if value is None else shapes.axes_of(value, f"The value of {name!r}")
        return self._declare_parameter(
            name, *declared_axes(shape, f"data {name!r}"), value, replace, True
        )

    def variable(
        self,
        name: str,
        shape: int | Sequence[int] = (),
        *,
        lower: Numbers | None = None,
        upper: Numbers | None = None,
        start: Numbers | None = None,
        replace: bool = False,
    ) -> ca.MX:
        """Add a scalar, vector or matrix unknown, and return its CasADi symbol.

        `name`, `shape`, `lower`, `upper`, `start` and `replace` are as for `continuous`, but there
        are no labels and at most two axes.
        """
        size = shapes.as_shape(shape, f"variable {name!r}")
        new = new_variable(name, size, (), lower, upper, start, is_array=False)
        return self._declare_variable(name, new, replace)

    def parameter(
        self,
        name: str,
        shape: int | Sequence[int] | None = None,
        *,
        value: Numbers | None = None,
        replace: bool = False,
    ) -> ca.MX:
        """Add a number or array that `solve(parameters=...)` can change, as a CasADi symbol.

        Its `shape` is that of `value` unless given. `name` and `replace` are as for `continuous`.
        """
        if shape is None:
            shape = () if value is None else shapes.numbers(value, f"The value of {name!r}").shape
        size = shapes.as_shape(shape, f"parameter {name!r}")
        return noting_labels(self._declare_parameter(name, size, (), value, replace, False), value)

    def constant(
        self, name: str, value: ArrayLike | SparseMatrix, *, replace: bool = False
    ) -> ca.MX:
        """Give `value`, a dense or SciPy sparse array, a `name` under which it typesets.

        Expressions keep its numbers, so after `replace=True` what uses it must be declared again.
        """
        old = self._earlier(name, "constant")
        new = shapes.constant(value, f"Constant {name!r}")
        if old is None or not same_graph(old, new):
            self._check_free(name, "constant", replace)
            parts = self.edit()
            parts.constants[name] = new
            parts.outdated |= {} if old is None else dict.fromkeys(parts.users_of(old), name)
        return noting_labels(self[name], value)

    def minimize(self, objective: Term | Mapping[str, Term]) -> None:
        """Set or replace the `objective`: a scalar, or a dict of named terms to be summed."""
        self._set_objective(objective, 1)

    def maximize(self, objective: Term | Mapping[str, Term]) -> None:
        """Set or replace the `objective`: a scalar, or a dict of named terms to be summed."""
        self._set_objective(objective, -1)

    def constraint(
        self,
        name: str,
        expression: Any = None,
        *,
        lower: Numbers | None = None,
        upper: Numbers | None = None,
        when: Array | ca.MX | None = None,
        replace: bool = False,
    ) -> None:
        """Add `lhs <= rhs`, `lhs >= rhs` or `lhs == rhs`, or `lower <= expression <= upper`.

        Arrays are constrained entry by entry. A dict or a list of these is one family of
        constraints, labelled by its keys. `name` and `replace` are as for `continuous`.

        With `when`, a binary variable or 1 minus one, each entry holds only where that is 1. The
        variables then need bounds, from which every solve works out the parameter 'NAME.M'. An
        equality or a range becomes the two constraints 'NAME.lower' and 'NAME.upper'.

        >>> m = wp.Model()
        >>> x = m.continuous("x", 2)
        >>> m.minimize(x @ x)
        >>> m.constraint("total", x.sum() >= 4)
        >>> m.solve()["x"].round(6)
        array([2., 2.])
        """
        if expression is None:
            missing = "expression" if isinstance(name, str) else "name"
            raise TypeError(f"The constraint has no {missing}. Write constraint('limit', x <= 1).")
        old, what = self._earlier(name, "constraint"), f"Constraint {name!r}"
        if isinstance(expression, np.ndarray) and expression.dtype == object:
            expression = expression.tolist()
        elif isinstance(expression, Iterator):
            expression = list(expression)
        number = isinstance(expression, bool | np.bool_ | np.ndarray | ca.DM | Real)
        number = number or (isinstance(expression, ca.MX) and expression.is_constant())
        new = None if number else read_constraint(name, expression, lower, upper)
        used = [] if new is None else self._parts.symbols_in(new.body, what)
        # An empty selection, or a sum of nothing, leaves an Array of numbers.
        empty = isinstance(expression, Array) and as_block(expression).value is not None
        if new is None or not (empty or any(isinstance(part, Variable) for part in used)):
            raise ValueError(
                f"{what} is constant: it depends on no variable. (CasADi reduces a comparison "
                "that always holds, such as x**2 >= 0, to a number.)"
            )
        if when is not None:
            return self._conditional(logic.read_condition(self._parts, name, new, when), replace)
        if old is not None and _same_rows(old, new):
            return self._up_to_date("Constraint", name)
        self._clear(name, replace)
        self.edit().constraints[name] = new

    def _clear(self, name: str, replace: bool) -> None:
        """Make way for a constraint. A plain one keeps its place among the others."""
        if name in self._parts.conditions or name in self._parts.constraints:
            if not replace:
                raise ValueError(
                    f"Model {self.name!r} already has a constraint named {name!r}, and this one "
                    "differs. To replace it, pass replace=True."
                )
            self._parts.latex.pop(name, None)
        self._up_to_date("Constraint", name)
        if name in self._parts.conditions:
            self._up_to_date("Constraint", *self._parts.conditions[name].rows)
            logic.drop(self.edit(), name)

    def _conditional(self, new: Indicator, replace: bool) -> None:
        name, old = new.name, self._parts.conditions.get(new.name)
        if old is not None and _same_rows(old.row, new.row) and same_graph(old.switch, new.switch):
            return self._up_to_date("Constraint", *old.rows)
        parameters, rows = logic.parts_of(self._parts, new)
        own = {name, *(n for row in (old.rows.values() if old else ()) for n in (row, f"{row}.M"))}
        for taken in filter(self.kind_of, {*parameters, *rows} - own):
            raise ValueError(f"Constraint {name!r} needs the name {taken!r}, which is taken.")
        self._clear(name, replace)
        parts = self.edit()
        parts.constraints.pop(name, None)
        parts.constraints |= rows
        parts.parameters |= parameters
        parts.conditions[name] = new

    def fix(self, variable: str | Array | ca.MX, value: Numbers) -> None:
        """Hold a variable at `value` until `unfix`. No derivative is built again.

        `variable` is a name, a variable, or a selection from one such as `x[0]` or `x.loc["a"]`.
        """
        self._rebound(bounding.fixed, variable, value)

    def unfix(self, variable: str | Array | ca.MX) -> None:
        """Give a `variable`, or a selection from one, its bounds back."""
        self._rebound(bounding.unfixed, variable)

    def set_bounds(
        self,
        variable: str | Array | ca.MX,
        *,
        lower: Numbers | None = _KEEP,
        upper: Numbers | None = _KEEP,
    ) -> None:
        """Set the `lower` and `upper` bounds of a `variable` or a selection. Derivatives stay.

        A side that is not given stays, and None removes one. Fixed entries stay fixed.
        """
        sides = {"lower": lower, "upper": upper}
        self._rebound(
            bounding.bounded, variable, {k: v for k, v in sides.items() if v is not _KEEP}
        )

    def remove(self, name: str) -> None:
        """Drop the constraint `name` or, if there is none, that term of the objective."""
        parts = self.edit()
        if name in parts.conditions:
            logic.drop(parts, name)
        elif parts.constraints.pop(name, None) is None:
            if parts.terms.pop(name, None) is None:
                raise ValueError(f"Model {self.name!r} has no constraint or term {name!r}.")
            parts.derivatives.pop(name, None)
        parts.latex.pop(name, None)

    def set_latex(self, name: str, latex: str) -> None:
        """Typeset the term, constraint, variable, parameter or constant `name` as `latex`."""
        if name not in self.terms and self.kind_of(name) is None:
            raise ValueError(f"Model {self.name!r} has nothing named {name!r}.")
        if self._parts.latex.get(name) != str(latex):
            self._parts.latex[name] = str(latex)
            self._renumbered()

    def set_derivatives(
        self,
        term: str,
        symbols: Sequence[Array | ca.MX],
        *,
        value: Callable[..., ArrayLike],
        gradient: Callable[..., ArrayLike],
        hessian: Callable[..., ArrayLike],
    ) -> None:
        """Give a `term` NumPy functions for its `value`, `gradient` and `hessian`.

        Each function receives the values of `symbols`, as NumPy arrays of their declared shapes.
        The gradient and the dense Hessian run over the variables among them, in that order, each
        raveled as NumPy does. `check_derivatives` compares them with the declared expression.
        """
        if term not in self.terms:
            raise ValueError(f"The objective has no term {term!r}; it has {list(self.terms)}.")
        what = f"The list of symbols for term {term!r}"
        symbols = [s.__MX__() if isinstance(s, Array) else s for s in symbols]
        if not all(isinstance(symbol, ca.MX) and symbol.is_symbolic() for symbol in symbols):
            raise ValueError(f"{what} must hold whole variables and parameters.")
        listed = [self._parts.symbols_in(symbol, what)[0] for symbol in symbols]
        if len(set(listed)) < len(listed) or not any(isinstance(p, Variable) for p in listed):
            raise ValueError(f"{what} must hold a variable, and no symbol twice.")
        for part in self._parts.symbols_in(self.terms[term], what):
            if part not in listed:
                raise ValueError(f"{what} lacks {part.symbol.name()!r}, which the term uses.")
        names = tuple(symbol.name() for symbol in symbols)
        self.edit().derivatives[term] = Derivatives(names, value, gradient, hessian)

    def __getstate__(self) -> Declaration:
        return self.declaration

    def __setstate__(self, declared: Declaration) -> None:
        self._parts, self._frozen = Parts(**declared.copied()), declared
        for part in (declared.variables | declared.parameters).values():
            note_layout(part.symbol, part.shape, part.axes)
            if declared.dynamics and part.symbol.name() in declared.dynamics.varying:
                note_varying(part.symbol)

    @property
    def declaration(self) -> Declaration:
        """The parts as they stand, frozen, with the derivatives that have been built for them."""
        if self._frozen is None:
            self._frozen = Declaration(self._parts)
        return self._frozen

    def edit(self) -> Parts:
        """For code that rewrites a model: its parts, to change unchecked. Drops derivatives."""
        self._frozen = None
        return self._parts

    def _up_to_date(self, kind: str, *names: str) -> None:
        for name in names:
            if (kind, name) in self._parts.outdated:
                del self.edit().outdated[kind, name]

    def _renumbered(self) -> None:
        """After a change that leaves every expression as it was."""
        if self._frozen is not None:
            self._frozen = self._frozen.with_numbers(self._parts)

    def _rebound(
        self, change: Callable[..., Variable], variable: str | Array | ca.MX, *given: object
    ) -> None:
        chosen = bounding.selection(self._parts, variable)
        self._parts.variables[chosen.name] = change(chosen, *given)
        self._renumbered()

    def add(self, name: str, part: Part) -> None:
        """For code that translates a model: add `part` as `name`. Its rows may be constant."""
        if taken := self.kind_of(name):
            raise ValueError(f"Model {self.name!r} already has a {taken} named {name!r}.")
        if isinstance(part, Constraint):
            self.edit().constraints[name] = part
        else:
            self._place(name, None, part, False)

    def kind_of(self, name: str) -> str | None:
        """'variable', 'parameter', 'constant' or 'constraint'; None if `name` is free."""
        kinds = ("variable", "parameter", "constant", "constraint")
        return next((kind for kind in kinds if name in getattr(self._parts, f"{kind}s")), None)

    def _earlier(self, name: str, kind: str) -> Any:
        """The part of this kind that has the name already, if any."""
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"The first argument must be a name, not {name!r}.")
        if (taken := self.kind_of(name)) not in (None, kind):
            raise ValueError(
                f"Model {self.name!r} already has a {taken} named {name!r}. Choose another name "
                f"for the {kind}: replace=True replaces only a part of the same kind."
            )
        return getattr(self._parts, f"{kind}s").get(name)

    def _check_free(self, name: str, kind: str, replace: bool, how: str = "") -> None:
        if not replace and self.kind_of(name):
            raise ValueError(
                f"Model {self.name!r} already has a {kind} named {name!r}, and this one "
                f"differs{how}. To replace it, pass replace=True."
            )

    def _place(self, name: str, old: Any, new: Variable | Parameter, replace: bool) -> None:
        """A replacement of the same shape and labels keeps the symbol, and so all that uses it."""
        kind = "variable" if isinstance(new, Variable) else "parameter"
        kept = old is not None and _same_layout(old, new)
        how = "" if kept else " in its shape, its labels or their order (see reindex)"
        self._check_free(name, kind, replace, how)
        symbol = old.symbol if kept else new_symbol(name, shapes.matrix_size(new.shape))
        note_layout(symbol, new.shape, new.axes)
        getattr(self._parts, f"{kind}s")[name] = dataclasses.replace(new, symbol=symbol)
        if kept:
            self._renumbered()
        else:
            self.edit().reshaped |= old is not None

    def _check_role(self, name: str, new: Variable) -> None:
        """A replacement must still suit what the model uses the variable for."""
        dynamics, whole = self._parts.dynamics, new.integer is not None and np.all(new.integer)
        if dynamics and name in dynamics.varying:
            raise ValueError(f"{name!r} is a function of time. Give this variable another name.")
        for condition in () if whole else self._parts.conditions.values():
            if any(symbol.name() == name for symbol in ca.symvar(condition.switch)):
                raise ValueError(
                    f"{name!r} is the condition of {condition.name!r}, and must stay a binary. "
                    "For the relaxation, use model.relaxed()."
                )

    def _declare_variable(
        self, name: str, new: Variable, replace: bool, *, varying: bool = False
    ) -> Any:
        old = self._earlier(name, "variable")
        if old is not None and not varying:
            self._check_role(name, new)
        alike = old is not None and old.is_array == new.is_array and _same_layout(old, new)
        if (
            alike
            and not replace
            and _same_numbers(old.original or old, new, "lower", "upper", "start", "integer")
        ):
            warnings.warn(
                f"Variable {name!r} is declared already, and this is the same unknown. In a loop, "
                "give each its own name, or declare one array.",
                stacklevel=3 + varying,
            )
        else:
            self._place(name, old, new, replace)
        return self[name]

    def _declare_parameter(
        self,
        name: str,
        shape: Shape,
        axes: Axes,
        value: Numbers | None,
        replace: bool,
        is_array: bool,
    ) -> Any:
        old, what = self._earlier(name, "parameter"), f"The value of {name!r}"
        flat = None if value is None else shapes.flatten(value, shape, what, axes)
        new = Parameter(None, shape, flat, axes, is_array)
        alike = old is not None and old.is_array == new.is_array and _same_layout(old, new)
        if not (alike and _same_numbers(old, new, "value")):
            self._place(name, old, new, replace)
        return self[name]

    def _set_objective(self, objective: Term | Mapping[str, Term], sign: int) -> None:
        terms: dict[str, Any] = (
            dict(objective) if isinstance(objective, Mapping) else {"objective": objective}
        )
        before = self._parts.terms
        for name, given in terms.items():
            what = f"Term {name!r}" if isinstance(objective, Mapping) else "The objective"
            if not isinstance(name, str):
                raise TypeError(f"{what} needs a name that is text.")
            number = isinstance(given, Real | ca.DM)
            term = shapes.constant(given, what) if number else expression_of(given, what)
            if not term.is_scalar():
                raise ValueError(f"{what} has shape {given.shape}, but must be a scalar. Sum it.")
            if is_comparison(given) or is_comparison(term):
                raise ValueError(f"{what} is a comparison. Pass that to constraint().")
            self._parts.symbols_in(term, what)
            terms[name] = (
                before[name] if name in before and same_graph(before[name], term) else term
            )
        self._up_to_date("Term", *before)
        # A term that comes back unchanged keeps its LaTeX and its derivatives.
        changed = [name for name in before if terms.get(name) is not before[name]]
        if changed or list(terms) != list(before) or sign != self._parts.sign:
            parts = self.edit()
            for name in changed:
                parts.derivatives.pop(name, None)
                if self.kind_of(name) is None:
                    parts.latex.pop(name, None)
            parts.terms, parts.sign = terms, sign
