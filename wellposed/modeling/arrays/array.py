"""The Array that users hold: operators, NumPy's protocols, and the methods of NumPy and pandas."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import casadi as ca
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from wellposed.declaration import labels as labelling
from wellposed.declaration import symbols
from wellposed.declaration.shapes import MASKED, XARRAY
from wellposed.modeling.arrays import entrywise, indexing, instead, products, reductions, views
from wellposed.modeling.arrays.block import (
    Block,
    Holder,
    Operand,
    as_block,
    expanded,
    gather,
    transposed,
)
from wellposed.modeling.arrays.groups import GroupBy
from wellposed.typeset.expression import brief, typeset

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # NumPy's functions; functions/ fills this in.
RELATIONS = {np.less_equal: "<=", np.greater_equal: ">=", np.equal: "=="}
RELATIONS |= {np.less: "<", np.greater: ">", np.not_equal: "!="}


class ChainedComparisonError(ValueError, RuntimeError):
    """Python asked whether a symbolic comparison is true. CasADi raises RuntimeError for that."""


def wrap(block: Block, *, frozen: bool = False) -> Array:
    """An Array around a block. A frozen one refuses assignment."""
    array = Array.__new__(Array)
    array._block, array._frozen, array._sides, array._locator = block, frozen, None, None
    array._link = array._views = None
    return array


def sides_of(array: Array) -> tuple[Block, str, Block] | None:
    """Those of a comparison, around its sign."""
    return array._sides


def _linked(view: Array, source: Array, *steps: views.Step) -> Array:
    """A view that shares its entries with its source, if that can change. Tables share none."""
    link = source._link
    if (link or not source._frozen) and view.shape and not source._block.axes:
        base = link.base if link else source
        view._link = views.Link(base, link.steps + steps if link else steps)
        if base._views is None:
            base._views = WeakValueDictionary()
        base._views[id(view)] = view
    return view


def call(ufunc: np.ufunc, *operands: Operand) -> Array:
    """A ufunc of anything. A comparison remembers its sides, which CasADi would rearrange."""
    if ufunc is np.matmul:
        return wrap(products.matmul(*operands))
    blocks, shape, axes = entrywise.matched(operands)
    if ufunc not in RELATIONS:
        return wrap(entrywise.combine(ufunc, blocks, shape, axes))
    left, right = entrywise.spread(blocks, shape)
    result = wrap(entrywise.combine(ufunc, [left, right], shape, axes))
    result._sides = left, RELATIONS[ufunc], right
    return result


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[..., Array]:
    def method(self: Array, *other: Operand) -> Array:
        if other and (other[0] is None or isinstance(other[0], str)):
            return NotImplemented
        return call(ufunc, *other, self) if reflected else call(ufunc, self, *other)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Array], ...]:
    """`a + b`, `b + a` and `a += b`."""

    def in_place(self: Array, other: Operand) -> Array:
        result = call(ufunc, self, other)
        if not self.shape or result.shape != self.shape:
            return result
        if (shared := self._shared()) is not None:
            shared[0]._assign(shared[1], (), result)
        elif self._frozen:
            return result
        else:
            self._become(result._block)
        return self

    return _operator(ufunc), _operator(ufunc, reflected=True), in_place


def _method(function: Any) -> Callable[..., Array]:
    def method(self: Array, *args: object, **kwargs: object) -> Array:
        return function(self, *args, **kwargs)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return method


def _spread(function: Any) -> Callable[..., Array]:
    def method(
        self: Array, axis: Any = None, *, ddof: int | None = None, **kwargs: object
    ) -> Array:
        if ddof is None and self._block.axes:
            raise TypeError("NumPy divides by n here, and pandas by n - 1. Pass ddof=0 or ddof=1.")
        return function(self, axis, ddof=ddof or 0, **kwargs)

    method.__doc__ = f"As `numpy.{function.__name__}`. With labels, `ddof` must be given."
    return method


def _flexible(ufunc: np.ufunc) -> Callable[..., Array]:
    def method(
        self: Array,
        other: Operand,
        axis: int | str = -1,
        fill_value: Operand | None = None,
        *,
        level: object = None,
    ) -> Array:
        own, block = self._block, as_block(other)
        if level is not None:
            block = indexing.over_level(block, own, axis_number(self, axis), level, fill_value)
        if block.ndim == 1 < own.ndim:
            for _ in range(own.ndim - 1 - axis_number(self, axis) % own.ndim):
                block = expanded(block, -1)
        for k in range(-min(len(own.axes), len(block.axes)), 0) if fill_value is not None else ():
            if own.axes[k] is not None and block.axes[k] is not None:
                both = own.axes[k].union(block.axes[k])
                own, block = (indexing.reindexed(b, both, k, fill_value) for b in (own, block))
        return call(ufunc, own, block)

    method.__doc__ = (
        f"`numpy.{ufunc.__name__}` as pandas has it: a vector runs along `axis` or a `level` "
        "of it, and `fill_value` stands in for a label that one side lacks."
    )
    return method


def axis_number(array: Array, axis: Any) -> Any:
    """An axis given as in NumPy, as "index" or "columns", or by the name of its labels."""
    if isinstance(axis, tuple):
        return tuple(axis_number(array, one) for one in axis)
    if not isinstance(axis, str):
        return axis
    names = [getattr(index, "name", None) for index in array._block.axes]
    if names.count(axis) == 1:
        return names.index(axis)
    if axis not in ("index", "columns"):
        raise ValueError(f"{axis!r} is not the name of one axis. The names are {names}.")
    return int(axis == "columns")


class Array(Holder):
    """An expression with NumPy's rules and, where its axes have labels, pandas' alignment.

    `Model.continuous` and `Model.data` return one. `Array(value)` wraps numbers, a Series, a
    DataFrame, a CasADi expression or a list of these, and `labels` lists axes as `continuous` does.
    """

    __slots__ = ("__weakref__", "_frozen", "_link", "_locator", "_sides", "_symbols", "_views")
    __array_priority__ = 2000.0  # above CasADi's, so that its operators defer to ours
    __pandas_priority__ = 5000  # likewise, above a DataFrame's
    _frozen: bool
    _symbols: list[ca.MX]
    _link: views.Link | None
    _views: WeakValueDictionary[int, Array] | None
    _locator: indexing.Locator | None
    _sides: tuple[Block, str, Block] | None

    def __init__(self, value: Operand, labels: Any = None) -> None:
        block = as_block(value)
        if labels is not None:
            shape, axes = labelling.read_axes(labels, "the Array")
            if shape != block.shape:
                raise ValueError(f"The labels have shape {shape}, and the value {block.shape}.")
            block = block.labelled(axes)
        self._frozen, self._link, self._views = False, None, None
        self._become(block)

    def _become(self, block: Block, places: np.ndarray | None = None) -> None:
        """Take other entries, at these places or everywhere, and pass them on to the views."""
        self._block, self._sides, self._locator = block, None, None
        if self._views:
            changed = np.zeros(block.size, bool)
            changed[slice(None) if places is None else places] = True
            for view in list(self._views.values()):
                own = view._link.places if view._link else None
                if own is not None and changed[own].any():
                    view._become(gather(block, own))

    def _shared(self) -> tuple[Array, np.ndarray] | None:
        """For a view that NumPy would write through: its base, and its entries' places there."""
        if self._link and (places := self._link.places) is not None and places.flags.writeable:
            return self._link.base, places
        return None

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._block.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._block.ndim

    @property
    def size(self) -> int:
        """The number of entries."""
        return self._block.size

    @property
    def dtype(self) -> np.dtype[Any]:
        """bool for a comparison, else float."""
        return np.dtype(bool if self._block.boolean else float)

    @property
    def axes(self) -> list[pd.Index | None]:
        """For each axis its labels as a pandas Index, or None."""
        return [axis if axis is None else axis.copy() for axis in self._block.every_axis]

    @property
    def index(self) -> pd.Index | None:
        """The labels of the first axis, or None."""
        return self.axes[0] if self.ndim else None

    @property
    def columns(self) -> pd.Index | None:
        """The labels of the second axis, or None."""
        return self.axes[1] if self.ndim > 1 else None

    @property
    def values(self) -> Array:
        """The same entries without labels, which then pair by position."""
        return wrap(self._block.labelled(()), frozen=True)

    @property
    def T(self) -> Array:
        """With the axes reversed."""
        turned = wrap(transposed(self._block, range(self.ndim)[::-1]), frozen=True)
        return _linked(turned, self, np.transpose)

    mT, real = property(np.matrix_transpose), property(np.real)

    @property
    def loc(self) -> _Selector:
        """Select by label, as in pandas."""
        return _Selector(self, self._locate)

    @property
    def iloc(self) -> _Selector:
        """Select by position, as in pandas: two lists give a block."""
        return _Selector(self, lambda key: indexing.select_each(self._block, key))

    def _locate(self, key: object) -> tuple[np.ndarray, labelling.Axes]:
        self._locator = self._locator or indexing.Locator(self._block)
        return self._locator(key)

    def __getitem__(self, key: object) -> Array:
        if isinstance(key, int | float | slice):
            reductions.check_not_over_time(self._block)
        part = wrap(gather(self._block, *indexing.select(self._block, key)), frozen=True)
        return _linked(part, self, itemgetter(key)) if part.shape and views.is_basic(key) else part

    def __setitem__(self, key: object, value: Operand) -> None:
        self._assign(*indexing.select(self._block, key), value)

    def _assign(self, places: np.ndarray, axes: labelling.Axes, value: Operand) -> None:
        if (shared := self._shared()) is not None:
            return shared[0]._assign(shared[1].ravel(order="F")[places], (), value)
        given = value._shared() if isinstance(value, Array) else None
        if given and given[0] is self and np.array_equal(given[1], places):
            return None  # as in y[1:] += 1, where the view has written already
        if self._frozen:
            raise TypeError(
                "A variable, data, or this part of another Array cannot be assigned to. Write "
                "y = x.copy() and then y[i, j] = value. To hold a variable at a value, use m.fix."
            )
        return self._become(indexing.assigned(self._block, places, axes, value), places)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar Array has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        block, count = self._block, len(self)
        if block.ndim > 1 and sys._getframe(1).f_globals.get("__name__", "").startswith("pandas."):
            raise TypeError(
                "pandas cannot hold this Array. In place of table.sub(X), write table - X or "
                "wp.Array(table).sub(X)."
            )
        return self._rows(count)

    def _rows(self, count: int) -> Iterator[Array]:
        """Each row as it is when its turn comes, since the loop may assign to later ones."""
        first = self._block
        entries = ca.vertsplit(first.mx) if first.ndim == 1 and first.value is None else None
        for k in range(count):
            if (block := self._block) is first and entries:
                yield wrap(Block(entries[k], (), (), block.boolean))
            else:
                row = wrap(gather(block, block.places[k], block.axes[1:]), frozen=True)
                yield _linked(row, self, itemgetter(k))

    def __contains__(self, item: object) -> NoReturn:
        raise TypeError("`in` cannot search unknowns. For a label, write `label in x.index`.")

    def items(self) -> Iterator[tuple[Hashable, Array]]:
        """Each label of a vector with its entry."""
        if self.ndim != 1:
            raise TypeError("items() is for vectors. Write zip(x.index, x) for the rows.")
        return zip(range(len(self)) if self.index is None else self.index, self, strict=True)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __neg__, __pos__, __abs__, __invert__ = map(
        _operator, (np.negative, np.positive, np.absolute, np.invert)
    )
    __le__, __ge__, __eq__, __lt__, __gt__, __ne__ = map(_operator, RELATIONS)  # type: ignore[assignment]

    add, sub, mul, div, pow = map(
        _flexible, (np.add, np.subtract, np.multiply, np.divide, np.power)
    )
    le, ge, eq = map(_flexible, (np.less_equal, np.greater_equal, np.equal))
    sum, prod, mean, max, min = map(_method, (np.sum, np.prod, np.mean, np.max, np.min))
    cumsum, cumprod, all, any = map(_method, (np.cumsum, np.cumprod, np.all, np.any))
    dot, trace, diagonal = map(_method, (np.dot, np.trace, np.diagonal))
    ravel, squeeze, swapaxes, repeat = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat))
    abs, round, copy = map(_method, (np.absolute, np.round, np.copy))
    var, std = map(_spread, (np.var, np.std))

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        """As `numpy.reshape`. The labels are dropped."""
        return self._viewed(np.reshape, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Array:
        """As `numpy.transpose`."""
        return self._viewed(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def _viewed(self, function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
        """One of NumPy's functions that may give a view, or several."""
        found = FUNCTIONS[function](self, *args, **kwargs)

        def step(array: Any) -> Any:
            return function(array, *args, **kwargs)

        if isinstance(found, Array):
            return _linked(found, self, step) if found._frozen and not found._link else found
        return type(found)(_linked(part, self, step, itemgetter(k)) for k, part in enumerate(found))

    def take(self, indices: ArrayLike, axis: int | str | None = None, **options: str) -> Array:
        """As `numpy.take`. With labels it is pandas' `take`, whose default axis is the first."""
        axis = axis_number(self, 0 if axis is None and self._block.axes else axis)
        return FUNCTIONS[np.take](self, indices, axis, **options)

    def flatten(self, order: str = "C") -> Array:
        """The entries as a new vector."""
        return self.ravel(order).copy()

    def clip(
        self, lower: Operand | None = None, upper: Operand | None = None, **sides: Operand | None
    ) -> Array:
        """As `numpy.clip`."""
        return FUNCTIONS[np.clip](self, lower, upper, **sides)

    def astype(self, dtype: DTypeLike) -> Array:
        """As real numbers, which is the only conversion."""
        if np.dtype(dtype).kind != "f":
            raise TypeError("Unknowns are real. Write np.trunc(x) or x != 0, or use m.integer.")
        return call(np.multiply, self, 1.0)

    def stack(self) -> Array:
        """The entries as a vector, labelled by the labels of all axes together."""
        block = self._block
        return wrap(
            gather(block, block.places.ravel(), [labelling.product(self.shape, block.axes)])
        )

    def item(self) -> float:
        """The only entry as a Python number, which an unknown is not. Write `reshape(())`."""
        if self._block.value is None:  # CasADi calls item() on its own result until that fails.
            raise TypeError("An unknown is no Python number. For a scalar, write x.reshape(()).")
        return float(self._block.value.item())

    def tolist(self) -> Any:
        """The entries as nested lists of scalars."""
        return [row.tolist() for row in self] if self.shape else self

    def to_numpy(self) -> Array:
        """The same as `values`."""
        return self.values

    def reindex(
        self,
        labels: Any = None,
        *,
        index: Any = None,
        columns: Any = None,
        axis: int | str = 0,
        fill_value: Operand | None = None,
    ) -> Array:
        """With these labels along an axis. Those that it lacks need a `fill_value`."""
        block = self._block
        for wanted, k in [(labels, axis_number(self, axis)), (index, 0), (columns, 1)]:
            block = block if wanted is None else indexing.reindexed(block, wanted, k, fill_value)
        return wrap(block)

    def shift(
        self, periods: int = 1, *, axis: int | str = 0, fill_value: Operand | None = None
    ) -> Array:
        """The entries moved along an axis under the same labels, with `fill_value` in the gap."""
        if fill_value is None:
            raise TypeError("An expression cannot hold NaN. Write shift(1, fill_value=0).")
        block, k = self._block, axis_number(self, axis)
        positions = np.arange(block.shape[k]) - periods
        positions[(positions < 0) | (positions >= block.shape[k])] = -1
        return wrap(indexing.filled_in(block, k, positions, block.every_axis[k], fill_value))

    def groupby(self, by: object = None, *, level: object = None, axis: int | str = 0) -> GroupBy:
        """Group by a level of the labels (its name or number), or by a Series, dict or function."""
        return GroupBy(self._block, by, level, axis_number(self, axis), wrap)

    def __getattr__(self, name: str) -> Any:
        if entrywise.has_ufunc(name) and hasattr(np, name):  # NumPy's way with an array of objects
            return partial(getattr(np, name), self)
        raise instead.missing(name)

    def __divmod__(self, other: Operand) -> tuple[Array, Array]:
        return self // other, self % other

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Operand, **options: Any
    ) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("xarray") and getattr(inputs[0], "ndim", 0):
            raise TypeError(XARRAY)  # It has taken its own labels off already.
        if "out" in options:
            raise TypeError(
                "A NumPy array cannot hold unknowns. Write a = a + x, not a += x, and no out=."
            )
        if options.get("dtype") in (None, float):
            options.pop("dtype", None)
        if method == "__call__" and not options:
            if ufunc.__name__ in ("vecdot", "matvec", "vecmat"):
                return FUNCTIONS[ufunc.__name__](*inputs)
            return call(ufunc, *inputs)
        block = as_block(inputs[0])
        if method == "outer" and not options:
            other = as_block(inputs[1])
            for _ in other.shape:
                block = expanded(block, -1)
            return call(ufunc, block, other)
        if method == "reduce" and options.keys() <= {"axis", "keepdims"}:
            return wrap(reductions.reduce(ufunc, block, options.pop("axis", 0), **options))
        if method == "accumulate" and options.keys() <= {"axis"}:
            return wrap(reductions.accumulate(ufunc, block, options.get("axis", 0)))
        raise TypeError(
            f"np.{ufunc.__name__}.{method} with {list(options)} does not take unknowns. Write it "
            "with the plain function, np.where, np.sum or groupby."
        )

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> Any:
        if function not in FUNCTIONS:
            raise TypeError(
                f"{function.__module__}.{function.__name__} does not take unknowns. Write it with "
                "arithmetic, indexing, @, np.where and reductions, or apply it after the solve."
            )
        if function in views.FUNCTIONS and args and args[0] is self:
            return self._viewed(function, *args[1:], **kwargs)
        return FUNCTIONS[function](*args, **kwargs)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """The entries, as objects. pandas and SciPy come here from `@`, and must not get them."""
        caller, block = sys._getframe(1).f_globals.get("__name__", ""), self._block
        if caller.startswith("numpy.ma"):
            raise TypeError(MASKED)
        if block.value is not None and not caller.startswith(("pandas.", "scipy.sparse")):
            return np.array(block.value, dtype)
        if caller.startswith("scipy.interp") or (dtype is not None and np.dtype(dtype) != object):
            self.__float__()
        if not self.shape or caller.startswith("scipy.sparse"):
            box = np.empty((), object)  # Given this, SciPy defers to our own operator.
            box[()] = self
            return box
        if caller.startswith("pandas."):
            raise TypeError(
                "pandas would pair these entries by position, and ignore the labels. In place of "
                "series @ x, write x @ series or m.data(name, table) @ x; in place of a pandas "
                "method, write an operator such as table * x. A table cannot hold unknowns: keep "
                "them in a Python variable, or store solution.value(x)."
            )
        if block.axes:
            raise TypeError(
                "A NumPy array would lose these labels. Use the Array as it is, join several with "
                "np.stack, or write x.values to drop the labels."
            )
        entries = np.fromiter(self.ravel(), object, self.size)
        return entries.reshape(self.shape)

    def __MX__(self) -> ca.MX:
        """What CasADi's functions see: a column for a vector, and no labels."""
        return self._block.mx

    def __bool__(self) -> bool:
        if self._block.value is not None:
            return bool(self._block.value)
        raise ChainedComparisonError(
            "An expression in unknowns is neither true nor false. A chained comparison "
            "(a <= x <= b), `and`, `if`, max() and min() all ask for that. For two sides, write "
            "model.constraint(name, expression, lower=a, upper=b). For a choice, write np.where, "
            "np.maximum or np.minimum. For a constraint that holds only if a binary z is 1, pass "
            "when=z."
        )

    def __float__(self) -> float:
        if self._block.value is not None:
            return float(self._block.value)
        raise TypeError(
            "An expression in unknowns is not a number. Write np.exp in place of math.exp, and "
            "np.stack or np.zeros_like(x) in place of filling np.zeros. For its value after a "
            "solve, write solution.value(expression). For a spline of SciPy's, or for code that "
            "takes only numbers, write wp.function(f)(x)."
        )

    def __round__(self, digits: int = 0) -> Array:
        return self.round(digits)

    def __hash__(self) -> int:
        return id(self)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[object, ...]:
        block = self._block
        content = block.mx if block.value is None else block.value
        sides = self._sides and [(side.mx, side.shape) for side in self._sides[::2]]
        relation = self._sides and self._sides[1]
        state = (content, block.shape, block.axes, block.boolean), self._frozen, sides, relation
        return _restore, symbols.dumps(state)

    def _written(self) -> list[ca.MX | str]:
        """The expression, or a comparison's sides and sign as the user wrote them."""
        parts = self._sides or [self._block]
        return [part if isinstance(part, str) else part.with_gaps(None).mx for part in parts]

    def _repr_latex_(self) -> str | None:
        block = self._block
        if block.value is not None or not block.size:
            return None
        return typeset(self._written(), block.shape, block.every_axis)

    def __repr__(self) -> str:
        block = self._block
        content = brief(*self._written()) if block.value is None else np.array2string(block.value)
        axes = "".join(
            f"\n  axis {k}: {labelling.listing(axis)}"
            for k, axis in enumerate(block.axes)
            if axis is not None
        )
        return f"Array({content}, shape={self.shape}){axes}"


def _restore(*stored: Any) -> Array:
    (content, frozen, sides, relation), used = symbols.loads(*stored)
    array = wrap(Block(*content), frozen=frozen)
    array._symbols = used  # They stay alive, for their model if that is loaded next.
    if sides:
        array._sides = Block(*sides[0]), relation, Block(*sides[1])
    return array


class _Selector:
    def __init__(
        self, array: Array, select: Callable[[object], tuple[np.ndarray, labelling.Axes]]
    ) -> None:
        self._array, self._select = array, select

    def __getitem__(self, key: object) -> Array:
        return wrap(gather(self._array._block, *self._select(key)), frozen=True)

    def __setitem__(self, key: object, value: Operand) -> None:
        self._array._assign(*self._select(key), value)
